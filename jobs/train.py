"""spark-submit jobs/train.py, with the flags of `textcls train`."""

import sys

from textcls_spark.cli import main

if status := main(["train", *sys.argv[1:]]):
    sys.exit(status)  # Databricks takes even sys.exit(0) for a failure.
