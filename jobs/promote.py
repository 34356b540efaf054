"""spark-submit jobs/promote.py, with the flags of `textcls promote`."""

import sys

from textcls_spark.cli import main

if status := main(["promote", *sys.argv[1:]]):
    sys.exit(status)  # Databricks takes even sys.exit(0) for a failure.
