"""spark-submit jobs/evaluate.py, with the flags of `textcls evaluate`."""

import sys

from textcls_spark.cli import main

if status := main(["evaluate", *sys.argv[1:]]):
    sys.exit(status)  # Databricks takes even sys.exit(0) for a failure.
