"""Distribution of listed files to the executors, where the textcls readers parse them."""

from collections.abc import Iterator
from functools import partial
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import functions as sql

from textcls_spark.errors import TextclsError
from textcls_spark.io.listing import Listing, SourceFile
from textcls_spark.io.readers import InputFile
from textcls_spark.spark.blocks import SparkBlocks
from textcls_spark.spark.hadoop import escape_glob, is_hidden_from_spark, strip_authority
from textcls_spark.spark.scope import SessionScope

_FILES_PER_TASK = 50_000
_MAX_DRIVER_BYTES = 200_000_000


def distribute_files(scope: SessionScope, listing: Listing) -> SparkBlocks[InputFile]:
    root, members = listing.location.root, listing.members
    if listing.files.is_local:  # Hadoop takes a millisecond to open a local file.
        task_count = min(len(members), max(scope.parallelism, len(members) // _FILES_PER_TASK))
        indices = scope.spark.range(len(members), numPartitions=task_count)
        return SparkBlocks(scope, indices).map_partitions(partial(_open_by_index, root, members))
    # Spark omits empty files and some names, so the driver sends those.
    omitted = {m.path: m for m in members if not m.size or is_hidden_from_spark(m.path)}
    if sum(member.size for member in omitted.values()) > _MAX_DRIVER_BYTES:
        raise TextclsError(
            f"In {root}, files whose names start with _ exceed the limit of "
            f"{_MAX_DRIVER_BYTES:,} bytes. Rename them."
        )
    contents = {
        p: listing.files.read_bytes(f"{root}/{p}") if m.size else b"" for p, m in omitted.items()
    }
    frame = scope.spark.range(1, numPartitions=1).selectExpr("'' AS uri", "binary('') AS content")
    if paths := [escape_glob(listing.get_path(m)) for m in members if m.path not in omitted]:
        loaded = scope.spark.read.load(paths, "binaryFile", recursiveFileLookup="true")
        frame = frame.union(loaded.select(sql.col("_metadata.file_path"), "content"))
    members_by_path = {member.path: member for member in members}
    return SparkBlocks(scope, frame).map_partitions(
        partial(_attach_contents, root, members_by_path, contents)
    )


def _open_by_index(
    root: str, members: list[SourceFile], batches: Iterator[pa.RecordBatch]
) -> Iterator[InputFile]:
    for batch in batches:
        for index in batch.column(0).to_pylist():
            yield InputFile(f"{root}/{members[index].path}", members[index])


def _attach_contents(
    root: str,
    members: dict[str, SourceFile],
    driver_contents: dict[str, bytes],
    batches: Iterator[pa.RecordBatch],
) -> Iterator[InputFile]:
    """Yield each file with its content. The row with an empty URI expands to `driver_contents`."""
    for batch in batches:
        for uri, content in zip(batch.column(0).to_pylist(), batch.column(1), strict=True):
            path = strip_authority(unquote(uri)).removeprefix(f"{strip_authority(root)}/")
            for member_path, data in [(path, content.as_py())] if uri else driver_contents.items():
                yield InputFile(f"{root}/{member_path}", members[member_path], data)
