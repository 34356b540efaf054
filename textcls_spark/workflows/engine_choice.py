"""Whether a job runs on the local engine or on Spark. Deciding it imports no pyspark."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from textcls_spark.errors import TextclsError, UsageError
from textcls_spark.files import is_remote
from textcls_spark.io.columns import find_column
from textcls_spark.io.formats import COLUMNAR_FORMATS, get_compression, parse_table_name
from textcls_spark.io.listing import Listing
from textcls_spark.io.local.columnar_reader import ASSUMED_COMPRESSION_RATIO, summarize_files
from textcls_spark.io.sinks import get_output_format, is_table_output
from textcls_spark.io.sources import list_spark_options
from textcls_spark.io.spark_configuration import get_conf_directory
from textcls_spark.io.table_logs import SPARK_FORMATS
from textcls_spark.workflows.inputs import InputReader

MAX_LOCAL_BYTES = 500_000_000
MAX_STREAMED_BYTES = 10_000_000_000  # for the jobs whose memory does not grow with the input

_MASTER_VARIABLES = ("PYSPARK_GATEWAY_PORT", "SPARK_REMOTE", "MASTER", "PYSPARK_SUBMIT_ARGS")
# The settings in each of Spark's and Hadoop's configuration files that the local engine ignores.
_CONFIGURED_PATTERNS = {
    "spark-defaults.conf": r"spark\.(master|remote|sql\.session\.timeZone|hadoop\.fs\.default)",
    "spark-env.sh": r"\b(MASTER|SPARK_REMOTE|HADOOP_CONF_DIR|YARN_CONF_DIR)=",
    "core-site.xml": r"fs\.default(FS|\.name)\s*</name>\s*<value>(?!\s*file:)",
}


def find_reason_for_spark(inputs: InputReader, has_remote_config: bool) -> str | None:
    """Return why the job runs on Spark, or None. `inputs` is on the local engine."""
    engine = inputs.settings.run.engine
    if engine == "spark":
        return "run.engine is spark"
    if not engine and (reason := next(_list_configured_reasons(inputs), None)):
        return reason
    feature = "a remote --config" if has_remote_config else None
    with suppress(TextclsError, OSError):  # The job meets this error again, and records it.
        feature = feature or next(_list_spark_features(inputs), None)
        if not (engine or feature):
            byte_count = sum(map(_estimate_bytes, filter(None, inputs.list_sources().values())))
            max_bytes = MAX_STREAMED_BYTES if inputs.request.is_streamed else MAX_LOCAL_BYTES
            if byte_count > max_bytes:
                return f"the inputs hold {byte_count // 10**6:,} MB, over {max_bytes // 10**6:,}"
    if feature and engine:
        raise UsageError(f"This job has {feature}, which needs Spark. Leave --engine local out.")
    return feature and f"the job has {feature}"


def _list_configured_reasons(inputs: InputReader) -> Iterator[str]:
    run = inputs.settings.run
    if run.master or run.spark:
        yield "--master or --conf is given"
    yield from (f"{name} is set" for name in _MASTER_VARIABLES if os.environ.get(name))
    if (module := sys.modules.get("pyspark.sql")) and module.SparkSession.getActiveSession():
        yield "a session is active"
    hadoop_directories = filter(None, map(os.environ.get, ("HADOOP_CONF_DIR", "YARN_CONF_DIR")))
    for directory in [get_conf_directory(), *map(Path, hadoop_directories)]:
        for name, pattern in _CONFIGURED_PATTERNS.items():
            with suppress(OSError):
                content = (directory / name).read_text(errors="replace")
                if re.search(pattern, re.sub(r"(?m)^\s*#.*|(?s:<!--.*?-->)", "", content)):
                    yield f"{directory / name} configures it"


def _list_spark_features(inputs: InputReader) -> Iterator[str]:
    request, settings = inputs.request, inputs.settings
    if settings.input.where:
        yield "--where"
    yield from (f"the reader option {name}" for name in list_spark_options(settings.input))
    other_paths = (
        settings.run.record,
        settings.input.bad_records,
        settings.input.label_map,
        settings.text.user_dictionary,
        settings.text.stop_words,
        settings.keywords.file,
    )
    paths = [*request.list_paths(), *filter(None, other_paths)]
    yield from (f"the URI {path}" for path in paths if is_remote(path))
    if output := settings.run.substitute_date(request.output):
        if is_table_output(inputs.engine, output, settings.output.format):
            yield f"the table {output}"
        if request.job == "vectorize" and get_output_format(output, settings.output) == "orc":
            yield "a vector column in ORC"
    for path in (path for paths in request.list_sources().values() for path in paths):
        if parse_table_name(path, settings.input.format) and not path.lower().endswith(".xlsx"):
            yield f"the table {path}"
    for path, listing in inputs.list_sources().items():
        if listing and listing.format in SPARK_FORMATS.values():
            yield f"the {listing.format} table {path}"
        elif listing and listing.format == "orc" and _has_timestamps(listing):
            yield f"ORC timestamps in {path}"  # Spark reads them in the JVM's zone, Arrow in none.
    keeps_columns = request.is_streamed or request.job == "search"
    if output and keeps_columns and get_output_format(output, settings.output) == "orc":
        listing = inputs.list_sources()[request.input[0]]
        if listing and _has_timestamps(listing, settings.output.keep_cols):
            yield f"timestamps in the ORC output {output}"


def _has_timestamps(listing: Listing, names: Sequence[str] | None = None) -> bool:
    """Return whether a column among `names` (by default, all) has timestamps, at any depth."""
    return listing.format in COLUMNAR_FORMATS and any(
        "timestamp[" in str(field.type) and (names is None or find_column(names, field.name))
        for summary in summarize_files(listing)
        for field in summary.schema
    )


def _estimate_bytes(listing: Listing) -> int:
    """Return the decompressed size, which only Parquet states."""
    stored_bytes = sum(member.size for member in listing.members)
    if listing.format in COLUMNAR_FORMATS and stored_bytes <= MAX_STREAMED_BYTES:
        return sum(summary.byte_count for summary in summarize_files(listing))
    compressed = (m for m in listing.members if listing.format == "xlsx" or get_compression(m.path))
    return stored_bytes + (ASSUMED_COMPRESSION_RATIO - 1) * sum(m.size for m in compressed)
