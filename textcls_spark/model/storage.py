"""One stored model or stage: its arrays, and a manifest that is written last."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import datetime, timezone
from typing import Any

from textcls_spark.errors import TextclsError
from textcls_spark.files import FileSystem
from textcls_spark.model import serialization
from textcls_spark.model.schema import FORMAT, migrate_manifest
from textcls_spark.version import __version__

MANIFEST_FILE, _ARRAYS_FILE = "manifest.json", "arrays.npz"


def write_parts(
    files: FileSystem, directory: str, parts: dict[str, Any], manifest_fields: dict[str, Any]
) -> None:
    descriptions, arrays, spooled_arrays = serialization.serialize_parts(parts)
    manifest = {
        "format": FORMAT,
        "written_by": f"textcls-spark {__version__}",
        "created": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        **manifest_fields,
        **descriptions,
    }
    manifest["sha256"] = _compute_checksum(json.loads(json.dumps(manifest)), arrays)
    files.create_file(f"{directory}/{_ARRAYS_FILE}", arrays)
    for spooled_file in spooled_arrays:
        files.create_file(f"{directory}/{spooled_file.path.name}", spooled_file.read_bytes())
    text = json.dumps(manifest, ensure_ascii=False, indent=1)
    files.write_atomically(f"{directory}/{MANIFEST_FILE}", text.encode())


def read_parts(
    files: FileSystem, directory: str, names: Sequence[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the parts listed in `names`, and the manifest."""
    try:
        manifest = json.loads(files.read_bytes(f"{directory}/{MANIFEST_FILE}"))
        if manifest["format"] > FORMAT:
            raise TextclsError(
                f"The model {directory} has format {manifest['format']}, which is newer than this "
                f"release reads ({FORMAT}). Upgrade textcls-spark."
            )
        arrays = files.read_bytes(f"{directory}/{_ARRAYS_FILE}")
        expected_checksum = manifest.pop("sha256")
        with ThreadPoolExecutor(1) as pool:  # Hashing takes as long as unpacking.
            checksum = pool.submit(_compute_checksum, deepcopy(manifest), arrays)
            try:
                migrate_manifest(manifest)
                parts = serialization.deserialize_parts(
                    {name: manifest[name] for name in names},
                    arrays,
                    lambda name: files.read_bytes(f"{directory}/{name}"),
                )
            finally:
                if checksum.result() != expected_checksum:
                    raise ValueError("its checksum does not match")
        return parts, manifest
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise TextclsError(
            f"The model {directory} is damaged ({error}). Restore it from a backup, pin an earlier "
            "version with --model-version, or train again."
        ) from None


def _compute_checksum(manifest: dict[str, Any], arrays: bytes) -> str:
    digest = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode())
    digest.update(arrays)
    return digest.hexdigest()
