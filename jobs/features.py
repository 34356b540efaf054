"""spark-submit jobs/features.py, with the flags of `textcls features`."""

import sys

from textcls_spark.cli import main

if status := main(["features", *sys.argv[1:]]):
    sys.exit(status)  # Databricks takes even sys.exit(0) for a failure.
