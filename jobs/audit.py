"""spark-submit jobs/audit.py, with the flags of `textcls audit`."""

import sys

from textcls_spark.cli import main

if status := main(["audit", *sys.argv[1:]]):
    sys.exit(status)  # Databricks takes even sys.exit(0) for a failure.
