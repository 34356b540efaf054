"""A model directory: immutable versions, and a log of promotions. Nothing in it is replaced.

The current version is the newest one that is no candidate, unless a promotion came after it. A
promotion is an empty file, so creating it is atomic on every file system. Its name holds its
number, the promoted version, and the newest version that it supersedes.
"""

import json
import re
import uuid
from contextlib import suppress
from dataclasses import replace
from typing import Any

from textcls_spark.errors import TextclsError
from textcls_spark.files import FileSystem, explain_write_errors, is_system_file
from textcls_spark.model.model import Model
from textcls_spark.model.schema import MODEL_PARTS, restore_settings
from textcls_spark.model.storage import MANIFEST_FILE, read_parts, write_parts

RUNS_DIRECTORY, _PROMOTIONS_DIRECTORY = "_runs", "_promotions"
_CANDIDATE_PREFIX = "candidate-"  # Releases that know no candidates ignore such a directory.
_VERSION = r"v\d+-[0-9a-f]{8}"
_DIRECTORY_PATTERN = re.compile(f"(?:{_CANDIDATE_PREFIX})?({_VERSION})")
_PROMOTION_PATTERN = re.compile(rf"(\d+)\.({_VERSION})\.({_VERSION})")
_NO_VERSION = "v0-00000000"


class ModelDirectory:
    def __init__(self, files: FileSystem, path: str) -> None:
        self.files, self.path = files, path.rstrip("/")

    def list_versions(self) -> list[str]:
        """Return the names of the complete versions and candidates, oldest first."""
        return list(self._map_complete_versions())

    def find_current_version(self, ignored_version: str | None = None) -> str | None:
        """Return the version that readers get, or would get without `ignored_version`."""
        directories = self._map_complete_versions()
        directories.pop(ignored_version or "", None)
        newest = _find_newest(directories)
        for _, version, superseded in reversed(self._list_promotions()):
            if version in directories and _get_sort_key(superseded) >= _get_sort_key(newest):
                return version
        return None if newest == _NO_VERSION else newest

    def describe_versions(self) -> list[dict[str, Any]]:
        current, promoted = self.find_current_version(), {v for _, v, _ in self._list_promotions()}
        descriptions = []
        for version, directory in self._require_versions().items():
            is_candidate = directory != version and version not in promoted
            state = "current" if version == current else "candidate" if is_candidate else "previous"
            manifest = self.read_manifest(version)
            metadata = manifest.get("facts", {})
            descriptions.append(
                {
                    "version": version,
                    "number": _get_sort_key(version)[0],
                    "state": state if metadata else "damaged",
                    "created": manifest.get("created"),
                    "format": manifest.get("format"),
                    "documents": metadata.get("documents"),
                    "classes": len(metadata.get("class_sizes", ())),
                    "validation": metadata.get("validation"),
                    "gate": metadata.get("gate"),
                }
            )
        return descriptions

    def read_manifest(self, version: str) -> dict[str, Any]:
        """Return the manifest as it is stored, unchecked; or an empty one if it is unreadable."""
        path = f"{self.path}/{self._map_directories()[version]}/{MANIFEST_FILE}"
        with suppress(ValueError, TypeError):
            return dict(json.loads(self.files.read_bytes(path)))
        return {}

    def check_writable(self) -> None:
        names = [entry.name for entry in self.files.list_directory(self.path)]
        unrelated_names = [n for n in names if n != RUNS_DIRECTORY and not is_system_file(n)]
        is_file = self.files.exists(self.path) and not self.files.is_directory(self.path)
        if is_file or (unrelated_names and not self._map_directories()):
            raise TextclsError(
                f"{self.path} exists and is not a model directory. "
                "Set --model to a new or empty directory."
            )
        self.files.check_writable(self.path)

    def save_version(self, model: Model, is_candidate: bool = False) -> Model:
        """Save `model` as a new version, and return a copy with `version` set."""
        self.check_writable()
        # A deleted version's number is not reused while a promotion refers to it.
        known = [*self._map_directories(), *(name for *_, name in self._list_promotions())]
        number, _ = max(map(_get_sort_key, [*known, _NO_VERSION]))
        # The random suffix distinguishes concurrent runs that compute the same number.
        version = f"v{number + 1:04d}-{uuid.uuid4().hex[:8]}"
        directory = f"{self.path}/{_CANDIDATE_PREFIX * is_candidate}{version}"
        manifest_fields = {
            "settings": model.settings.model_dump(mode="json", exclude={"output", "run"}),
            "facts": model.metadata,
        }
        parts = {name: getattr(model, attribute) for name, attribute in MODEL_PARTS.items()}
        with explain_write_errors(self.path):
            try:
                write_parts(self.files, directory, parts, manifest_fields)
            except BaseException:
                with suppress(Exception):  # Propagate the original error.
                    self.files.delete_path(directory)
                raise
        return replace(model, version=version)

    def promote_version(self, version: str) -> None:
        number = max((number for number, *_ in self._list_promotions()), default=0) + 1
        name = f"{number:06d}.{version}.{_find_newest(self._map_complete_versions())}"
        with explain_write_errors(self.path):
            self.files.create_file(f"{self.path}/{_PROMOTIONS_DIRECTORY}/{name}", b"")

    def load_version(self, requested_version: str | int | None = None) -> Model:
        version = self.resolve_version(requested_version)
        directory = f"{self.path}/{self._map_directories()[version]}"
        parts, manifest = read_parts(self.files, directory, list(MODEL_PARTS))
        attributes = {MODEL_PARTS[name]: part for name, part in parts.items()}
        settings = restore_settings(manifest["settings"])
        return Model(settings, metadata=manifest["facts"], version=version, **attributes)

    def resolve_version(self, requested_version: str | int | None) -> str:
        """Return the version with that name or number; by default, the current one."""
        versions, current = list(self._require_versions()), self.find_current_version()
        if requested_version is None and current:
            return current
        if requested_version is None:
            raise TextclsError(
                f"{self.path} has only candidates: {', '.join(versions)}. Run `textcls promote`, "
                "or name one with --model-version."
            )
        name = str(requested_version).removeprefix(_CANDIDATE_PREFIX)
        for version in reversed(versions):
            if name == version or name.lstrip("v0") == str(_get_sort_key(version)[0]):
                return version
        raise TextclsError(
            f"{self.path} has no version {requested_version}. "
            f"Available versions: {', '.join(versions)}."
        )

    def _require_versions(self) -> dict[str, str]:
        if versions := self._map_complete_versions():
            return versions
        parent_directory, _, name = self.path.rpartition("/")
        if match := _DIRECTORY_PATTERN.fullmatch(name):
            raise TextclsError(
                f"{self.path} names one version of a model. Pass its parent directory, as in "
                f"--model {parent_directory or '.'} --model-version {match[1]}."
            )
        raise TextclsError(
            f"There is no complete model in {self.path}. Pass the directory that "
            "`textcls train --model` wrote, or train again."
        )

    def _map_directories(self) -> dict[str, str]:
        """Return the directory's name of each version, complete or not, oldest first."""
        names = (entry.name for entry in self.files.list_directory(self.path))
        matches = filter(None, map(_DIRECTORY_PATTERN.fullmatch, names))
        return {m[1]: m[0] for m in sorted(matches, key=lambda match: _get_sort_key(match[1]))}

    def _map_complete_versions(self) -> dict[str, str]:
        return {
            version: directory
            for version, directory in self._map_directories().items()
            if self.files.exists(f"{self.path}/{directory}/{MANIFEST_FILE}")
        }

    def _list_promotions(self) -> list[tuple[int, str, str]]:
        entries = self.files.list_directory(f"{self.path}/{_PROMOTIONS_DIRECTORY}")
        matches = filter(None, (_PROMOTION_PATTERN.fullmatch(entry.name) for entry in entries))
        return sorted((int(match[1]), match[2], match[3]) for match in matches)


def _find_newest(directories: dict[str, str]) -> str:
    """Return the newest version that was not saved as a candidate."""
    return [_NO_VERSION, *(version for version, name in directories.items() if version == name)][-1]


def _get_sort_key(version: str) -> tuple[int, str]:
    return int(version[1:].partition("-")[0]), version
