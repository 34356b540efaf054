"""The Spark properties that every job prefers, unless the user has set them."""

import re

DEFAULT_PROPERTIES = {
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",  # label=007 stays 007
    "spark.driver.maxResultSize": "4g",
    # Under Spark 3.5.4 and later, Iceberg before 1.7.2 uses freed vectors (SPARK-50235).
    "spark.sql.iceberg.vectorization.enabled": "false",
    # Spark's batches are sized for short rows, and documents can be long.
    "spark.sql.parquet.columnarReaderBatchSize": "256",
    "spark.sql.execution.arrow.maxBytesPerBatch": str(4 << 20),
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}


def is_single_process(master: str) -> bool:
    return re.fullmatch(r"local(\[.*\])?", master) is not None
