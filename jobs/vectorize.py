"""spark-submit jobs/vectorize.py, with the flags of `textcls vectorize`."""

import sys

from textcls_spark.cli import main

if status := main(["vectorize", *sys.argv[1:]]):
    sys.exit(status)  # Databricks takes even sys.exit(0) for a failure.
