"""spark-submit jobs/compare.py, with the flags of `textcls compare`."""

import sys

from textcls_spark.cli import main

if status := main(["compare", *sys.argv[1:]]):
    sys.exit(status)  # Databricks takes even sys.exit(0) for a failure.
