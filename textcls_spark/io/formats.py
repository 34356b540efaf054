"""What a file's name and first bytes say about its format."""

import re

_COMPRESSIONS = ("gz", "bz2", "xz", "zst", "deflate", "zip")
_FORMATS = {name: name for name in ("parquet", "orc", "csv", "tsv", "json", "xlsx", "txt")} | {
    "parq": "parquet", "pq": "parquet", "tab": "tsv", "jsonl": "json", "ndjson": "json",
    "xls": "xlsx", "xlsm": "xlsx", "ods": "xlsx",
}  # fmt: skip
TABLE_PREFIX = "table:"
COLUMNAR_FORMATS = ("parquet", "orc")
ZIP_SIGNATURE = b"PK\x03\x04"
WORKBOOK_SIGNATURES = (ZIP_SIGNATURE, b"\xd0\xcf\x11\xe0")


def parse_table_name(path: str, format: str | None) -> str | None:
    is_name = format == "table" or (format == "iceberg" and "/" not in path)
    return path.removeprefix(TABLE_PREFIX) if is_name or path.startswith(TABLE_PREFIX) else None


def get_compression(name: str) -> str | None:
    extension = name.rpartition(".")[2].lower()
    return extension if extension in _COMPRESSIONS else None


def get_format(name: str) -> str | None:
    return _FORMATS.get(_strip_compression(name).rpartition(".")[2].lower())


def get_stem(path: str) -> str:
    """Return the file's name without its directory and its extensions."""
    name = _strip_compression(path.rpartition("/")[2])
    return name.rpartition(".")[0] if get_format(name) else name


def is_part_file(path: str) -> bool:
    """Return whether `path` is named like a Spark or Hive part file."""
    return re.match(r"part-|\d{6}_\d", path.rpartition("/")[2]) is not None


def detect_part_format(head: bytes) -> str:
    """Return the format of a part file that has no extension."""
    return "parquet" if head.startswith(b"PAR1") else "orc" if head.startswith(b"ORC") else "txt"


def _strip_compression(name: str) -> str:
    return name.rpartition(".")[0] if get_compression(name) else name
