"""Serialization of model parts to JSON and arrays. Only `schema.RECORDS` can be deserialized."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.model.schema import RECORDS
from textcls_spark.spool import SpooledArrays

_RECORD_NAMES = {schema.type: name for name, schema in RECORDS.items()}


def serialize_parts(parts: dict[str, Any]) -> tuple[dict[str, Any], bytes, list[SpooledArrays]]:
    """Return manifest descriptions of `parts`, their arrays as .npz, and their spooled files."""
    leaves: dict[str, Any] = {}
    descriptions = {name: _serialize_value(part, name, leaves) for name, part in parts.items()}
    buffer = io.BytesIO()
    arrays = {path: leaf for path, leaf in leaves.items() if type(leaf) is not SpooledArrays}
    np.savez(buffer, **arrays)
    spooled_arrays = [leaf for leaf in leaves.values() if type(leaf) is SpooledArrays]
    return descriptions, buffer.getvalue(), spooled_arrays


def deserialize_parts(
    descriptions: dict[str, Any], npz_bytes: bytes, read_file: Callable[[str], bytes]
) -> dict[str, Any]:
    with np.load(io.BytesIO(npz_bytes), allow_pickle=False) as arrays:
        return {
            name: _deserialize_value(part, arrays, read_file) for name, part in descriptions.items()
        }


def _serialize_value(value: Any, path: str, leaves: dict[str, Array | SpooledArrays]) -> Any:
    if isinstance(value, SpooledArrays):
        leaves[path] = value
        return {"file": value.path.name}
    if isinstance(value, np.ndarray):
        leaves[path] = _narrow_integers(value)
        return {"array": path, "dtype": value.dtype.name}
    if record_name := _RECORD_NAMES.get(type(value)):
        fields = {
            name: _serialize_value(getattr(value, attribute), f"{path}.{name}", leaves)
            for name, attribute in RECORDS[record_name].attributes.items()
        }
        return {"record": record_name, **fields}
    if isinstance(value, tuple):
        return [
            _serialize_value(item, f"{path}.{index}", leaves) for index, item in enumerate(value)
        ]
    return value.item() if isinstance(value, np.generic) else value


def _narrow_integers(array: Array) -> Array:
    """Return non-negative integers in the smallest type that holds them."""
    if array.dtype.kind not in "iu" or array.min(initial=0) < 0:
        return array
    return array.astype(np.min_scalar_type(array.max(initial=0)), copy=False)


def _deserialize_value(value: Any, arrays: Any, read_file: Callable[[str], bytes]) -> Any:
    if isinstance(value, list):
        return tuple(_deserialize_value(item, arrays, read_file) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        array = arrays[value["array"]]
        return array.astype(value.get("dtype", array.dtype), copy=False)
    if "file" in value:  # Copy it: the directory may be remote, or be replaced during the run.
        spooled = SpooledArrays.from_bytes(read_file(value["file"]))
        if spooled.path.name != value["file"]:
            raise ValueError(f"the checksum of {value['file']} does not match")
        return spooled
    schema = RECORDS[value["record"]]
    stored_fields = {name: item for name, item in value.items() if name != "record"}
    return schema.construct(
        **{
            schema.attributes[name]: _deserialize_value(item, arrays, read_file)
            for name, item in stored_fields.items()
        }
    )
