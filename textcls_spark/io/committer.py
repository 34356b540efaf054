"""Replacement of an output as a unit, limited to the files that its manifest lists.

An output is staged in a hidden work directory beside it, which during a commit also holds:

    swap.json      which output is being replaced, and by which process; written first
    previous       the earlier output, set aside by a rename
    _SUCCESS       the earlier directory's marker, which leaves first and returns last
    pending.json   the new output's record and manifest; written before the output's final rename

`recover_commit` reads these to finish or undo a commit, after an error and after a kill alike.
It allows for an object store, which renames a directory file by file and a file by copying it.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import socket
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from textcls_spark.errors import TextclsError
from textcls_spark.files import FileSystem, explain_write_errors, get_sibling_path
from textcls_spark.io.partitions import is_partition_name

RECORD, SUCCESS = "_run.json", "_SUCCESS"
Record = dict[str, Any]

_MAX_COMMIT_SECONDS = 3600  # After this, a commit whose process cannot be seen counts as dead.
_MAX_HASHED_BYTES = 16_000_000
_THUMBNAIL_CACHES = (".DS_Store", "Thumbs.db", "ehthumbs.db", "desktop.ini")
_SPARK_PART = re.compile(r"part-\d{5,}-[0-9a-f-]{36}[-.]c\d{3}\..*")


class Committer(ABC):
    def __init__(self, files: FileSystem, path: str) -> None:
        self.files, self.path = files, files.resolve_path(path)
        self._name = self.path.rpartition("/")[2]
        self._work_directory = get_sibling_path(
            self.path, f".{self._name.replace('=', '-')}.textcls"
        )
        self._journal, self._previous, self._pending = (
            f"{self._work_directory}/{name}" for name in ("swap.json", "previous", "pending.json")
        )
        self._run_directory = f"{self._work_directory}/{uuid.uuid4().hex}"
        self.staging_path = f"{self._run_directory}/data"
        self.is_committed = self._overwrite = False

    def check_output(self, overwrite: bool) -> None:
        """Refuse now what a commit would refuse. `overwrite` allows replacing our output."""
        self._overwrite = overwrite
        parent = self.path.rpartition("/")[0] or "/"
        self.files.check_writable(parent)
        self.recover_commit()
        _recover_abandoned_commits(self.files, parent)
        self._check_target()

    @contextmanager
    def stage_output(self) -> Iterator[str]:
        """Yield the path to write the new output to. Call `commit_output` within the block."""
        with explain_write_errors(self.path):
            try:
                self.recover_commit()
                self.files.delete_path(self._work_directory)  # Of two runs at once, the later wins.
                self.files.create_file(f"{self._run_directory}/claim", b"")
                yield self.staging_path
            finally:
                with suppress(Exception):  # The next run completes the recovery.
                    if self.files.exists(f"{self._run_directory}/claim"):
                        self.recover_commit()
                        self.files.delete_path(self._work_directory)
                    else:
                        self.files.delete_path(self._run_directory)

    def commit_output(self, record: Record | None) -> None:
        if not self.files.exists(f"{self._run_directory}/claim"):
            raise TextclsError(f"Another run is writing {self.path}. Run one at a time.")
        self.files.apply_umask(self.staging_path)
        pending = self._prepare_commit(record)
        self._check_target()
        journal = {
            "name": self._name,
            "is_file": isinstance(self, FileCommitter),
            "staging_path": self.staging_path.removeprefix(self._work_directory),
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "time": time.time(),
        }
        self.files.write_atomically(self._journal, encode_json(journal))
        self._swap_output(pending)
        self.is_committed = True
        self.recover_commit()

    def recover_commit(self) -> None:
        """Finish a commit that passed its commit point, and undo any other."""
        if journal := read_json(self.files, self._journal):
            staging_path = self._work_directory + journal["staging_path"]
            self._finish_or_undo(read_json(self.files, self._pending), staging_path)
            self.files.delete_path(self._previous)
            self.files.delete_path(self._journal)

    @abstractmethod
    def _check_target(self) -> None: ...

    @abstractmethod
    def _prepare_commit(self, record: Record | None) -> Record:
        """Return the content of pending.json."""

    @abstractmethod
    def _swap_output(self, pending: Record) -> None: ...

    @abstractmethod
    def _finish_or_undo(self, pending: Record, staging_path: str) -> None: ...

    def _require_overwrite(self) -> None:
        if not self._overwrite:
            raise TextclsError(
                f"{self.path} exists. Give --overwrite to replace it, or a new path."
            )

    def _refuse_target(self, reason: str) -> NoReturn:
        raise TextclsError(
            f"{self.path} {reason}, so even --overwrite leaves it alone. Choose another path, or "
            "move that away."
        )

    def _restore_file(self, source: str, target: str) -> None:
        if not self.files.exists(target):
            self.files.rename_path(source, target)
        elif self.files.get_size(source) != self.files.get_size(target):
            raise TextclsError(
                f"An interrupted run set {target} aside as {source}, and another file has taken "
                "its name. Move one of them away."
            )


class DirectoryCommitter(Committer):
    """The manifest is in _run.json. The commit point is the creation of _SUCCESS."""

    def write_files(self, contents: dict[str, bytes], record: Record) -> None:
        with self.stage_output() as staging_path:
            for name, data in contents.items():
                self.files.create_file(f"{staging_path}/{name}", data)
            self.commit_output(record)

    def recover_commit(self) -> None:
        set_aside = f"{self._work_directory}/earlier"  # as release 0.1 leaves it when killed
        if self.files.exists(set_aside) and not self.files.exists(self.path):
            self.files.create_file(f"{set_aside}/{SUCCESS}", b"")
            self.files.rename_path(set_aside, self.path)
        super().recover_commit()

    def _check_target(self) -> None:
        if self.files.exists(self.path) and not self.files.is_directory(self.path):
            self._refuse_target("is a file and not a directory")
        if self._check_contents(self.path):
            self._require_overwrite()

    def _check_contents(self, directory: str) -> bool:
        """Refuse any file that the manifest does not list. Return whether there is an output."""
        record = read_json(self.files, f"{directory}/{RECORD}")
        contents = dict(self.files.walk_files(directory))
        for path, size in contents.items():
            parent, slash, name = path.rpartition("/")
            is_checksum = name.startswith(".") and name.endswith(".crc")  # Hadoop's, of a file
            if name in _THUMBNAIL_CACHES or (
                is_checksum and _is_listed(record, parent + slash + name[1:-4])
            ):
                continue
            if not _is_listed(record, path):
                top = path.partition("/")[0]
                if is_partition_name(top) and f"{top}/{RECORD}" in contents:
                    raise TextclsError(
                        f"{self.path} holds the partitions of dated runs, such as {top}. Give "
                        "--run-date to replace one of them, or choose another path."
                    )
                self._refuse_target(f"holds {path}, which textcls did not write")
            if size != record.get("manifest", {}).get(path, size):
                self._refuse_target(f"holds {path}, which was changed after textcls wrote it")
        return bool(record)

    def _prepare_commit(self, record: Record | None) -> Record:
        manifest = {}
        for path, size in list(self.files.walk_files(self.staging_path)):
            if path == SUCCESS or path.endswith(".crc"):
                self.files.delete_path(f"{self.staging_path}/{path}")
            else:
                manifest[path] = size
        data = encode_json({**(record or {}), "manifest": manifest})
        self.files.create_file(f"{self.staging_path}/{RECORD}", data)
        return {"manifest": {**manifest, RECORD: len(data)}}

    def _swap_output(self, pending: Record) -> None:
        if self.files.exists(f"{self.path}/{SUCCESS}"):
            self.files.rename_path(f"{self.path}/{SUCCESS}", f"{self._work_directory}/{SUCCESS}")
        if self.files.exists(self.path):
            self.files.rename_path(self.path, self._previous)
            self._check_contents(self._previous)  # A file may have arrived since the last check.
        self.files.write_atomically(self._pending, encode_json(pending))
        self.files.rename_path(self.staging_path, self.path)
        self.files.create_file(f"{self.path}/{SUCCESS}", b"")

    def _finish_or_undo(self, pending: Record, staging_path: str) -> None:
        if pending and self.files.exists(f"{self.path}/{SUCCESS}"):
            return
        if pending:
            for path, size in list(self.files.walk_files(self.path)):
                if pending["manifest"].get(path) == size:
                    self.files.delete_path(f"{self.path}/{path}")
            for directory in sorted({*_list_directories(pending["manifest"]), ""}, reverse=True):
                if not self.files.list_directory(f"{self.path}/{directory}"):
                    self.files.delete_path(f"{self.path}/{directory}")
            self.files.delete_path(self._pending)
        if self.files.exists(self._previous) and not self.files.exists(self.path):
            self.files.rename_path(self._previous, self.path)
        for path, _ in list(self.files.walk_files(self._previous)):
            self._restore_file(f"{self._previous}/{path}", f"{self.path}/{path}")
        if self.files.exists(marker := f"{self._work_directory}/{SUCCESS}"):
            self._restore_file(marker, f"{self.path}/{SUCCESS}")


class FileCommitter(Committer):
    """The manifest is in a record beside the file. The commit point is the file's rename.

    A file that has no such record is replaced only if it is empty or `is_disposable(content)`.
    """

    def __init__(
        self, files: FileSystem, path: str, is_disposable: Callable[[bytes], bool] | None = None
    ) -> None:
        super().__init__(files, path)
        self._is_disposable = is_disposable
        self._record_path = get_sibling_path(self.path, f"_{self._name}.run.json")

    def write_bytes(self, data: bytes, record: Record | None = None) -> None:
        with self.stage_output() as staging_path:
            self.files.create_file(staging_path, data)
            self.commit_output(record)

    def _check_target(self) -> None:
        if not self.files.exists(self.path):
            return
        if self.files.is_directory(self.path):
            self._refuse_target("is a directory and not a file")
        if record := read_json(self.files, self._record_path):
            fingerprint = self._compute_fingerprint(self.path)
            if record.get("manifest", fingerprint) != fingerprint:
                self._refuse_target("was changed after textcls wrote it")
        elif size := self.files.get_size(self.path):
            is_candidate = self._is_disposable and size <= _MAX_HASHED_BYTES
            if not (is_candidate and self._is_disposable(self.files.read_bytes(self.path))):  # type: ignore[misc]
                self._refuse_target("is a file that textcls did not write")
        self._require_overwrite()

    def _prepare_commit(self, record: Record | None) -> Record:
        return {**(record or {}), "manifest": self._compute_fingerprint(self.staging_path)}

    def _swap_output(self, pending: Record) -> None:
        self.files.write_atomically(self._pending, encode_json(pending))
        self._replace_file(self.staging_path, self.path, self._previous)

    def _finish_or_undo(self, pending: Record, staging_path: str) -> None:
        is_committed = (
            self.files.exists(self.path)
            and pending.get("manifest") == self._compute_fingerprint(self.path)
            and not (self.files.is_local and self.files.exists(staging_path))
        )
        if not is_committed and self.files.exists(self._previous):
            self._restore_file(self._previous, self.path)
        elif is_committed and len(pending) > 1:
            self.files.delete_path(self._previous)  # It must not outlive pending.json.
            self.files.delete_path(backup := f"{self._previous}.json")
            self._replace_file(self._pending, self._record_path, backup)

    def _replace_file(self, source: str, target: str, backup: str) -> None:
        if not self.files.is_local and self.files.exists(target):
            self.files.rename_path(target, backup)
        self.files.rename_path(source, target)

    def _compute_fingerprint(self, path: str) -> Record:
        size = self.files.get_size(path)
        digest = (
            size <= _MAX_HASHED_BYTES and hashlib.sha256(self.files.read_bytes(path)).hexdigest()
        )
        return {"size": size, "sha256": digest or None}


def encode_json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, indent=1).encode(errors="backslashreplace") + b"\n"


def read_json(files: FileSystem, path: str) -> Record:
    """Return the object in the file, or an empty one."""
    with suppress(ValueError):
        if files.exists(path) and isinstance(value := json.loads(files.read_bytes(path)), dict):
            return value
    return {}


def _is_listed(record: Record, path: str) -> bool:
    if "manifest" in record:
        return path in (RECORD, SUCCESS) or path in record["manifest"]
    # Release 0.1 lists only the top level. Spark named the files in its partitions.
    top, *levels = path.split("/")
    is_generated = not levels or _SPARK_PART.fullmatch(levels[-1]) is not None
    return is_generated and "files" in record and top in (RECORD, SUCCESS, *record["files"])


def _list_directories(paths: dict[str, int]) -> Iterator[str]:
    return (path[: slash.start()] for path in paths for slash in re.finditer("/", path))


def _recover_abandoned_commits(files: FileSystem, directory: str) -> None:
    """A run for one date also restores the partition of another whose run was killed."""
    for entry in files.list_directory(directory):
        if entry.name.startswith(".") and entry.name.endswith(".textcls"):
            journal = read_json(files, f"{directory}/{entry.name}/swap.json")
            if journal and not _is_running(journal):
                kind = FileCommitter if journal["is_file"] else DirectoryCommitter
                with suppress(TextclsError, OSError):  # The next run on that output reports it.
                    kind(files, f"{directory}/{journal['name']}").recover_commit()
                    files.delete_path(f"{directory}/{entry.name}")


def _is_running(journal: Record) -> bool:
    if journal["host"] == socket.gethostname() and os.name == "posix":
        try:
            os.kill(journal["pid"], 0)
        except ProcessLookupError:
            return False
        except PermissionError:  # It belongs to another user.
            pass
    return bool(time.time() - journal["time"] < _MAX_COMMIT_SECONDS)
