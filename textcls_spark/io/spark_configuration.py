"""Location of Spark's configuration files, without importing pyspark."""

import importlib.util
import os
from pathlib import Path


def get_conf_directory() -> Path:
    if directory := os.environ.get("SPARK_CONF_DIR"):
        return Path(directory)
    if home := os.environ.get("SPARK_HOME"):
        return Path(home, "conf")
    package = importlib.util.find_spec("pyspark")
    return Path((package and package.origin) or os.devnull).parent / "conf"
