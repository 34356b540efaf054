"""Parquet footers, which give each file's schema and row count before any row is read."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from textcls_spark.errors import TextclsError
from textcls_spark.io.listing import Listing, SourceFile

_TRAILER_SIZE = 8  # the footer's length, and PAR1
_FOOTER_THREADS = 16


class SchemaGroup(NamedTuple):
    members: list[SourceFile]
    nanosecond_columns: dict[str, bool]  # timestamps, and whether each has a time zone
    null_columns: set[str]  # They have no type, as pandas writes a column without values.


class Footers(NamedTuple):
    groups: list[SchemaGroup]
    row_count: int | None  # None unless every footer was read
    row_group_count: int


class _Footer(NamedTuple):
    signature: tuple[tuple[str, str, str], ...]  # each column's path, physical and logical type
    row_count: int
    row_group_count: int


def read_footers(listing: Listing) -> Footers:
    """Group the files by schema. On a remote file system, one file stands for its directory."""
    members = [member for member in listing.members if member.size]
    keys = [m.path if listing.files.is_local else m.path.rpartition("/")[0] for m in members]
    samples = dict(zip(keys, members, strict=True))
    with ThreadPoolExecutor(_FOOTER_THREADS) as pool:
        footers = dict(
            zip(samples, pool.map(partial(_read_footer, listing), samples.values()), strict=True)
        )
    groups: dict[object, SchemaGroup] = {}
    for key, member in zip(keys, members, strict=True):
        if (signature := footers[key].signature) not in groups:
            nanosecond_columns = {
                name: "isAdjustedToUTC=true" in logical_type
                for name, _, logical_type in signature
                if logical_type.startswith("Timestamp") and "nanoseconds" in logical_type
            }
            null_columns = {name for name, _, logical_type in signature if logical_type == "Null"}
            groups[signature] = SchemaGroup([], nanosecond_columns, null_columns)
        groups[signature].members.append(member)
    row_count = sum(footer.row_count for footer in footers.values())
    return Footers(
        list(groups.values()),
        row_count if len(samples) == len(members) and () not in groups else None,
        sum(footer.row_group_count for footer in footers.values()),
    )


def _read_footer(listing: Listing, member: SourceFile) -> _Footer:
    path, end = listing.get_path(member), member.size - _TRAILER_SIZE
    trailer = listing.files.read_bytes(path, max(end, 0))
    length = int.from_bytes(trailer[:4], "little")
    if trailer.endswith(b"PARE"):  # Only Spark has the keys of an encrypted footer.
        return _Footer((), 0, 0)
    try:
        if not trailer.endswith(b"PAR1") or length > end:
            raise ValueError("it does not end in a footer")
        metadata = pq.read_metadata(
            pa.BufferReader(b"PAR1" + listing.files.read_bytes(path, end - length))
        )
    except (ValueError, OSError) as error:
        raise TextclsError(
            f"{path} is not a Parquet file ({error}). Remove or restore it, or give --format."
        ) from None
    signature = tuple((c.path, c.physical_type, str(c.logical_type)) for c in metadata.schema)
    return _Footer(signature, metadata.num_rows, metadata.num_row_groups)
