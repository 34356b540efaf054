"""spark-submit textcls.py JOB ..., which an installation puts beside the `textcls` command."""

import sys

from textcls_spark.cli import main

if status := main(sys.argv[1:]):
    sys.exit(status)  # Databricks takes even sys.exit(0) for a failure.
