"""Spark's Python daemon for local sessions that textcls starts, with faster worker startup.

Spark puts pyspark on `sys.path` as a zip of sources, which each worker recompiles and whose
index it rereads before every task. The driver's installed pyspark is the same code.
"""

import importlib.machinery
import sys

if __name__ == "__main__":
    archive_suffixes = ("pyspark.zip", "-src.zip", ".jar")
    directories = [entry for entry in sys.path if not entry.endswith(archive_suffixes)]
    if importlib.machinery.PathFinder.find_spec("py4j", directories):
        sys.path[:] = directories
        sys.path_importer_cache.clear()
    # Workers are forked from this process, so it preloads their common modules.
    for module in (
        "pyspark.worker",
        "pandas",
        "scipy.sparse.csgraph",
        "textcls_spark.spark.table",
        "textcls_spark.operations.corpus",
    ):
        importlib.import_module(module)
    importlib.import_module("textcls_spark.spark.warm_up").load_kernels()
    importlib.import_module("pyspark.daemon").manager()
