"""Directories named `key=value`, as Hive names them."""

import re
from urllib.parse import unquote

PartitionValues = dict[str, str | None]

_NULL = "__HIVE_DEFAULT_PARTITION__"
_RESERVED = re.compile(r"""[\x00-\x1f"#%'*/:=?\\\x7f{\[\]^]""")


def parse_partition_values(directory: str) -> PartitionValues:
    pairs = [name.split("=", 1) for name in directory.split("/") if is_partition_name(name)]
    return {unquote(key): None if value in (_NULL, "") else unquote(value) for key, value in pairs}


def is_partition_name(name: str) -> bool:
    return "=" in name[1:]


def format_partition_name(key: str, value: str | None) -> str:
    """Escape only what Hive escapes: Spark does not decode %XX as UTF-8."""
    parts = key, value or _NULL
    return "=".join(_RESERVED.sub(lambda match: f"%{ord(match[0]):02X}", part) for part in parts)
