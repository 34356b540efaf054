"""spark-submit jobs/predict.py, with the flags of `textcls predict`."""

import sys

from textcls_spark.cli import main

if status := main(["predict", *sys.argv[1:]]):
    sys.exit(status)  # Databricks takes even sys.exit(0) for a failure.
