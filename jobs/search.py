"""spark-submit jobs/search.py, with the flags of `textcls search`."""

import sys

from textcls_spark.cli import main

if status := main(["search", *sys.argv[1:]]):
    sys.exit(status)  # Databricks takes even sys.exit(0) for a failure.
