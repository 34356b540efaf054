"""spark-submit jobs/versions.py, with the flags of `textcls versions`."""

import sys

from textcls_spark.cli import main

if status := main(["versions", *sys.argv[1:]]):
    sys.exit(status)  # Databricks takes even sys.exit(0) for a failure.
