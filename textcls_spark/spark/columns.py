"""Column expressions for names that may contain any character."""

from pyspark.sql import Column
from pyspark.sql import functions as sql

from textcls_spark.io.counts import COUNTS


def quote_name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def get_column(name: str) -> Column:
    return sql.col(quote_name(name))


def aggregate_counts() -> list[Column]:
    """Return aggregate expressions for the arguments of `parse_counts`.

    The cells are joined into one string: Spark 3.5 returns an observed array as a Java object.
    """
    cells = sql.concat_ws("\n", sql.collect_list(COUNTS))
    return [cells.alias("cells"), sql.count("*").alias("written")]
