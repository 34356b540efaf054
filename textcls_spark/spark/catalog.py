"""Tables in Spark's catalogs."""

import re

from pyspark.sql import SparkSession

from textcls_spark.errors import TextclsError
from textcls_spark.files import is_remote
from textcls_spark.io.locations import Location
from textcls_spark.spark.hadoop import get_file_system
from textcls_spark.spark.session import is_connect


def describe_table(spark: SparkSession, table: str) -> tuple[list[str], dict[str, str]]:
    """Return the partition columns of `table`, and details such as its Provider and Location."""
    partition_columns, details, heading = [], {}, ""
    for name, value, _ in spark.sql(f"DESCRIBE TABLE EXTENDED {table}").collect():
        if name.startswith("#"):
            heading = heading if name == "# col_name" else name
        elif name and heading == "# Partition Information":
            partition_columns.append(name)
        elif (
            name
            and heading == "# Partitioning"
            and not value.startswith(("bucket", "month", "year"))
        ):
            partition_columns += re.findall(r"(\w+)`?\)?$", value)  # a transform, such as days(dt)
        elif heading == "# Detailed Table Information":
            details[name] = value
    return partition_columns, details


def locate_table(spark: SparkSession, table: str) -> list[Location]:
    """Return the location of `table`, or an empty list if it does not exist or has none."""
    if not (
        spark.catalog.tableExists(table)
        and (path := describe_table(spark, table)[1].get("Location"))
    ):
        return []
    is_unreachable = is_connect(spark) and is_remote(path)
    return [Location(path if is_unreachable else get_file_system(spark, path).resolve_path(path))]


def check_persistent(spark: SparkSession, table: str) -> None:
    """Raise TextclsError if `table` would be lost when the session stops."""
    qualifier, dot, _ = table.replace("`", "").partition(".")
    has_catalog = dot and (
        qualifier == "spark_catalog" or spark.conf.get(f"spark.sql.catalog.{qualifier}", None)
    )
    catalog = qualifier if has_catalog else spark.conf.get("spark.sql.defaultCatalog")
    plugin = spark.conf.get(f"spark.sql.catalog.{catalog}", None) or "builtin"
    is_builtin = catalog == "spark_catalog" and plugin.endswith(("builtin", ".DeltaCatalog"))
    is_in_memory = spark.conf.get("spark.sql.catalogImplementation") == "in-memory"
    if is_builtin and is_in_memory and not table.startswith("delta.`"):
        raise TextclsError(
            f"The table {table} would be in Spark's in-memory catalog, which ends with this "
            "process. Give --conf spark.sql.catalogImplementation=hive, name a table of another "
            "catalog, or write to a path."
        )
