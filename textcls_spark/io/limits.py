"""The limits on input files. docs/input.md states them."""

MAX_RECORD_BYTES = 64_000_000  # a line, a quoted record, a JSON value, or a document's file
MAX_COLUMNS = 10_000
MAX_JSON_DEPTH = 100
MAX_JSON_VALUES = 2_000_000  # in one record
MAX_SHEET_CELLS = 25_000_000  # rows times columns, from A1 to the last value
# A compressed file may expand to DECOMPRESSION_ALLOWANCE plus this many times its stored size.
MAX_COMPRESSION_RATIO = 200
DECOMPRESSION_ALLOWANCE = 256_000_000


def get_max_decompressed_size(stored_size: int) -> int:
    return DECOMPRESSION_ALLOWANCE + MAX_COMPRESSION_RATIO * stored_size


def describe_decompression_limit(name: str) -> str:
    return (
        f"{name} expands past the limit of {DECOMPRESSION_ALLOWANCE:,} bytes plus "
        f"{MAX_COMPRESSION_RATIO} times its stored size."
    )
