"""Arrow types as Spark reads and writes them, so that both engines give the same columns."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa

from textcls_spark.engine.table import SPARK_TYPE
from textcls_spark.io.batches import is_list

SPARK_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"

_REPLACEMENTS = {
    "large_string": pa.string(),
    "string_view": pa.string(),
    "large_binary": pa.binary(),
    "binary_view": pa.binary(),
    "fixed_size_binary": pa.binary(),
    "uint8": pa.int16(),
    "uint16": pa.int32(),
    "uint32": pa.int64(),
    "uint64": pa.decimal128(20),
    "halffloat": pa.float32(),
    "date64": pa.date32(),
    "duration": pa.int64(),
}
_INTEGER_PRECISIONS = {"int8": 3, "int16": 5, "int32": 10, "int64": 20}  # as Spark widens them
_SPARK_NAMES = {
    "bool": "boolean",
    "int8": "byte",
    "int16": "short",
    "int32": "integer",
    "int64": "long",
    "date32[day]": "date",
    "null": "integer",
}


def map_leaf_types(kind: pa.DataType, convert: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """Return `kind` with plain lists and no encodings, and with `convert` applied to its leaves."""
    if isinstance(kind, pa.BaseExtensionType):
        return map_leaf_types(kind.storage_type, convert)
    if pa.types.is_dictionary(kind):
        return map_leaf_types(kind.value_type, convert)
    if pa.types.is_map(kind):
        return pa.map_(*(map_leaf_types(part, convert) for part in (kind.key_type, kind.item_type)))
    if is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(map_leaf_types(kind.value_type, convert))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, map_leaf_types(field.type, convert)) for field in kind])
    return convert(kind)


def normalize_type(kind: pa.DataType, has_instants: bool = False) -> pa.DataType:
    """Return the type that Spark reads. `has_instants` says that zoneless timestamps are UTC."""

    def convert_leaf(leaf: pa.DataType) -> pa.DataType:
        if pa.types.is_timestamp(leaf):
            return pa.timestamp("us", get_local_zone() if leaf.tz or has_instants else None)
        return _REPLACEMENTS.get(str(leaf).partition("[")[0], leaf)

    return map_leaf_types(kind, convert_leaf)


def get_local_zone() -> str:
    """Return a Spark session's default time zone: the system's IANA name, or its UTC offset."""
    from zoneinfo import ZoneInfo

    from tzlocal import get_localzone_name

    now = datetime.now().astimezone()
    with suppress(LookupError, ValueError):  # The configured names conflict, or are unknown.
        name = get_localzone_name() or "UTC"
        if now.astimezone(ZoneInfo(name)).utcoffset() == now.utcoffset():
            return name
    hours, remainder = divmod(now.utcoffset() or timedelta(), timedelta(hours=1))
    # Older Arrow kernels accept only names. The sign of an Etc/GMT name is inverted.
    return now.isoformat()[-6:] if remainder else f"Etc/GMT{-hours:+}"


def find_common_type(kinds: Iterable[pa.DataType]) -> pa.DataType:
    """Return a type that holds all `kinds`. Types that conflict raise an ArrowException."""
    distinct = list(dict.fromkeys(kind for kind in kinds if kind != pa.null())) or [pa.null()]
    if len(distinct) == 1:
        return distinct[0]
    is_temporal = all(map(pa.types.is_temporal, distinct))
    if is_temporal and not any(map(pa.types.is_time, distinct)):
        return pa.timestamp("us", max(getattr(kind, "tz", None) or "" for kind in distinct) or None)
    if all(map(_is_numeric, distinct)):
        if any(map(pa.types.is_floating, distinct)):
            return pa.float64()
        if any(map(pa.types.is_decimal, distinct)):
            distinct = [
                pa.decimal128(_INTEGER_PRECISIONS[str(kind)]) if pa.types.is_integer(kind) else kind
                for kind in distinct
            ]
    elif not (is_temporal or any(map(pa.types.is_nested, distinct))):
        return pa.string()
    schemas = [pa.schema({"column": kind}) for kind in distinct]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type


def read_user_defined_types(schema: pa.Schema) -> dict[str, str]:
    """Return the JSON type of each column in which Spark stored a user-defined type."""
    fields = json.loads((schema.metadata or {}).get(SPARK_SCHEMA_KEY, "{}")).get("fields", ())
    types = {field["name"]: json.dumps(field["type"]) for field in fields}
    return {name: text for name, text in types.items() if '"type": "udt"' in text}


def add_spark_schema(schema: pa.Schema) -> pa.Schema:
    """Add the metadata from which Spark restores user-defined types, if `schema` has any."""
    if not any(SPARK_TYPE in (field.metadata or {}) for field in schema):
        return schema
    return schema.with_metadata({SPARK_SCHEMA_KEY: json.dumps(_describe_type(pa.struct(schema)))})


def _describe_type(kind: pa.DataType) -> Any:
    if pa.types.is_struct(kind):
        return {"type": "struct", "fields": list(map(_describe_field, kind))}
    if pa.types.is_map(kind):
        types = {
            "keyType": _describe_type(kind.key_type),
            "valueType": _describe_type(kind.item_type),
        }
        return {"type": "map", **types, "valueContainsNull": True}
    if is_list(kind):
        return {
            "type": "array",
            "elementType": _describe_type(kind.value_type),
            "containsNull": True,
        }
    if pa.types.is_timestamp(kind):
        return "timestamp" if kind.tz else "timestamp_ntz"
    if pa.types.is_decimal(kind):
        return f"decimal({kind.precision},{kind.scale})"
    return _SPARK_NAMES.get(str(kind), str(kind))


def _describe_field(field: pa.Field) -> dict[str, Any]:
    stored = (field.metadata or {}).get(SPARK_TYPE)
    kind = json.loads(stored) if stored else _describe_type(field.type)
    return {"name": field.name, "type": kind, "nullable": True, "metadata": {}}


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )
