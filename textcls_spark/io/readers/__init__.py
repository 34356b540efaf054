"""Text files and workbooks to Arrow batches, with a count of everything else that they hold."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple

import pyarrow as pa

from textcls_spark.errors import TextclsError
from textcls_spark.io.batches import coalesce_batches, set_columns
from textcls_spark.io.columns import find_column
from textcls_spark.io.decoding import Decoder
from textcls_spark.io.formats import get_compression
from textcls_spark.io.limits import MAX_RECORD_BYTES
from textcls_spark.io.listing import SourceFile
from textcls_spark.io.partitions import PartitionValues, is_partition_name
from textcls_spark.io.readers import delimited
from textcls_spark.io.readers.compression import READ_ERRORS, open_decompressed
from textcls_spark.io.readers.context import ReadContext, ReadOptions
from textcls_spark.io.readers.json_files import read_json
from textcls_spark.io.readers.records import batch_records, describe_schema
from textcls_spark.io.readers.workbook import read_workbook

_READERS: dict[str, Callable[[IO[bytes], ReadContext], Iterator[pa.RecordBatch]]] = {
    "csv": delimited.read_table,
    "tsv": partial(delimited.read_table, default_delimiter="\t"),
    "txt": delimited.read_txt,
    "lines": delimited.read_lines,
    "fasttext": delimited.read_fasttext,
    "json": read_json,
    "jsonl": read_json,
    "xlsx": read_workbook,
}


class InputFile(NamedTuple):
    path: str
    member: SourceFile
    content: bytes | None = None  # None where this process can open `path`


class BlockSummary(NamedTuple):
    schema: pa.Schema
    row_count: int
    skipped: Counter[str]  # by reason
    replaced_count: int  # invalid bytes
    file_count: int


class ParsedBlock(NamedTuple):
    rows: pa.RecordBatch
    malformed: list[dict[str, Any]]
    summary: BlockSummary


def parse_files(options: ReadOptions, files: Iterable[InputFile]) -> Iterator[ParsedBlock]:
    """The last block has no rows, and holds the remaining counts."""
    settings, file_count = options.settings, 0
    text_names = tuple(filter(None, [settings.text_col[0], options.model_text_col]))
    context = ReadContext(Decoder("", settings.encoding), settings, text_names)

    def count_file(file: InputFile) -> InputFile:
        nonlocal file_count
        context.decoder.name, file_count = file.path, file_count + 1
        return file

    def build_block(rows: pa.RecordBatch, file_count: int) -> ParsedBlock:
        counts = +context.skipped, context.decoder.replaced_count, file_count
        block = ParsedBlock(
            rows, context.malformed, BlockSummary(describe_schema(rows), len(rows), *counts)
        )
        context.skipped, context.malformed, context.decoder.replaced_count = Counter(), [], 0
        return block

    files = map(count_file, files)
    if options.format == "folders":
        batches = batch_records((_read_document(file, context) for file in files), context)
    else:
        batches = (batch for file in files for batch in _read_rows(file, options.format, context))
    for batch in coalesce_batches(batches):
        yield build_block(batch, 0)
    yield build_block(pa.RecordBatch.from_pydict({}), file_count)


def _read_rows(file: InputFile, format: str, context: ReadContext) -> Iterator[pa.RecordBatch]:
    if not file.member.size:
        return
    with _open_file(file) as stream:
        for batch in _READERS[format](stream, context):
            yield add_path_values(batch, file.member.values)


def add_path_values(batch: pa.RecordBatch, values: PartitionValues) -> pa.RecordBatch:
    """Add the partition `values` as columns, overriding file columns of the same name."""
    constants = {
        find_column(batch.schema.names, name) or name: pa.repeat(
            pa.scalar(value, pa.string()), len(batch)
        )
        for name, value in values.items()
        if value is not None or not find_column(batch.schema.names, name)
    }
    return set_columns(batch, constants) if constants else batch


def _read_document(file: InputFile, context: ReadContext) -> dict[str, Any]:
    with _open_file(file) as stream:
        is_small = file.member.size <= MAX_RECORD_BYTES and not get_compression(file.member.path)
        data = stream.read(-1 if is_small else MAX_RECORD_BYTES + 1)
    if len(data) > MAX_RECORD_BYTES:
        raise TextclsError(
            f"{file.path} is one document, and larger than the limit of {MAX_RECORD_BYTES:,} "
            "bytes. If each line is a document, give --format lines."
        )
    directories = [name for name in file.member.name.split("/")[:-1] if not is_partition_name(name)]
    return {
        "path": file.member.name,
        context.settings.label_col: "/".join(directories) or None,
        context.settings.text_col[0]: context.decoder.decode_bytes(data),
        **file.member.values,
    }


@contextmanager
def _open_file(file: InputFile) -> Iterator[IO[bytes]]:
    def open_stored() -> IO[bytes]:
        return (
            open(file.path, "rb", buffering=0) if file.content is None else io.BytesIO(file.content)
        )

    try:
        compression = get_compression(file.member.path)
        with (
            open_decompressed(open_stored, compression, file.path)
            if compression
            else open_stored() as stream
        ):
            yield stream
    except READ_ERRORS as error:
        raise TextclsError(
            f"{file.path} cannot be read ({error}). Check that it is complete, and that every "
            "executor can reach it."
        ) from None
