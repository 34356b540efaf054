"""File system abstraction for models, outputs and settings."""

import os
import re
import shutil
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from textcls_spark.errors import TextclsError

SYSTEM_FILE_NAMES = ("Thumbs.db", "ehthumbs.db", "desktop.ini", "Desktop.ini", "__MACOSX", "Icon\r")


class DirectoryEntry(NamedTuple):
    name: str
    is_directory: bool
    size: int = 0  # file size in bytes
    is_link: bool = False


class FileSystem(ABC):
    """Failures are raised as OSError."""

    is_local = False  # If true, executors open paths themselves, and a rename replaces a file.

    @abstractmethod
    def resolve_path(self, path: str) -> str:
        """Return the canonical absolute form of `path`."""

    @abstractmethod
    def exists(self, path: str) -> bool: ...

    @abstractmethod
    def is_directory(self, path: str) -> bool: ...

    @abstractmethod
    def list_directory(self, directory: str) -> list[DirectoryEntry]:
        """Return the entries sorted by name, or an empty list if `directory` does not exist."""

    @abstractmethod
    def get_size(self, path: str) -> int: ...

    @abstractmethod
    def read_bytes(self, path: str, start: int = 0, length: int | None = None) -> bytes: ...

    @abstractmethod
    def create_file(self, path: str, head: bytes, parts: Iterable[str] = ()) -> None:
        """Write `head` to `path`, followed by the contents of the files in `parts`."""

    @abstractmethod
    def rename_path(self, source: str, target: str) -> None:
        """Rename `source` to `target`, which must not exist unless it is a file and `is_local`."""

    @abstractmethod
    def delete_path(self, path: str) -> None:
        """Delete `path` recursively, if it exists."""

    def to_spark_uri(self, path: str) -> str:
        """Return `path` with an explicit scheme, so Hadoop's default file system does not apply."""
        resolved_path = self.resolve_path(path)
        return resolved_path if get_scheme(resolved_path) else f"file:{resolved_path}"

    def write_atomically(self, path: str, data: bytes) -> None:
        """Create `path` with `data`, so that no reader sees a partial file."""
        staging_path = get_sibling_path(path, f".{uuid.uuid4().hex}.part")
        self.create_file(staging_path, data)
        self.rename_path(staging_path, path)

    def walk_files(self, directory: str) -> Iterator[tuple[str, int]]:
        """Yield each file's relative path and size. An empty directory's path ends in a slash."""
        for entry in self.list_directory(directory):
            if entry.is_directory and not entry.is_link:
                for path, size in list(self.walk_files(f"{directory}/{entry.name}")) or [("", 0)]:
                    yield f"{entry.name}/{path}", size
            else:
                yield entry.name, entry.size

    def check_writable(self, directory: str) -> None:
        """Raise unless files can be created in `directory`, which need not exist yet."""
        with explain_write_errors(directory):
            self._probe_directory(directory)

    def apply_umask(self, path: str) -> None:  # noqa: B027
        """Apply this process's umask to the files that Hadoop wrote at or below `path`."""

    def _probe_directory(self, directory: str) -> None:
        probe_path = f"{directory}/.{uuid.uuid4().hex}.part"
        self.create_file(probe_path, b"")
        self.delete_path(probe_path)

    def read_text(self, path: str) -> str:
        if not self.exists(path) or self.is_directory(path):
            raise TextclsError(f"There is no file {path}. Check the path.")
        try:
            return self.read_bytes(path).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise TextclsError(f"{path} is not valid UTF-8. Save it as UTF-8.") from None


class LocalFileSystem(FileSystem):
    is_local = True

    def resolve_path(self, path: str) -> str:
        return os.path.realpath(_to_local_path(path))

    def exists(self, path: str) -> bool:
        return _to_local_path(path).exists()

    def is_directory(self, path: str) -> bool:
        return _to_local_path(path).is_dir()

    def list_directory(self, directory: str) -> list[DirectoryEntry]:
        if not self.is_directory(directory):
            return []
        with os.scandir(_to_local_path(directory)) as entries:
            return sorted(map(_describe_entry, entries))

    def get_size(self, path: str) -> int:
        return _to_local_path(path).stat().st_size

    def read_bytes(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        with _to_local_path(path).open("rb") as file:
            if start:
                file.seek(start)
            return file.read(length)

    def create_file(self, path: str, head: bytes, parts: Iterable[str] = ()) -> None:
        _to_local_path(path).parent.mkdir(parents=True, exist_ok=True)
        with _to_local_path(path).open("wb") as file:
            file.write(head)
            for part_path in parts:
                with _to_local_path(part_path).open("rb") as source:
                    shutil.copyfileobj(source, file)
            file.flush()
            os.fsync(file.fileno())

    def rename_path(self, source: str, target: str) -> None:
        _to_local_path(target).parent.mkdir(parents=True, exist_ok=True)
        _to_local_path(source).replace(_to_local_path(target))

    def delete_path(self, path: str) -> None:
        if self.is_directory(path) and not _to_local_path(path).is_symlink():
            shutil.rmtree(_to_local_path(path))
        else:
            _to_local_path(path).unlink(missing_ok=True)

    def apply_umask(self, path: str) -> None:
        umask = get_umask()
        for entry_path in (_to_local_path(path), *_to_local_path(path).rglob("*")):
            with suppress(OSError):  # Executors may run as another user; some mounts have no modes.
                entry_path.chmod(
                    (0o777 if entry_path.is_dir() else 0o666) & ~umask
                    | entry_path.stat().st_mode & 0o2000
                )

    def _probe_directory(self, directory: str) -> None:
        path = _to_local_path(directory).absolute()
        existing_ancestor = next(
            ancestor for ancestor in (path, *path.parents) if ancestor.exists()
        )
        tempfile.TemporaryFile(dir=existing_ancestor).close()


@contextmanager
def explain_write_errors(path: str) -> Iterator[None]:
    try:
        yield
    except ConnectionError:  # The JVM connection was lost; this is not a write error.
        raise
    except OSError as error:
        raise TextclsError(
            f"{path} cannot be written: {error.strerror or error}. Check the free space and the "
            "permissions, or specify another path."
        ) from error


def get_umask() -> int:
    umask = os.umask(0o077)  # Setting it is the only portable way to read it.
    os.umask(umask)
    return umask


def get_scheme(path: str) -> str | None:
    match = re.match(r"([A-Za-z][A-Za-z0-9+.-]+):/", path)
    return match[1].lower() if match else None


def is_remote(path: str) -> bool:
    return get_scheme(path) not in (None, "file")


def get_local_file_system(path: str) -> LocalFileSystem:
    if is_remote(path):
        raise TextclsError(
            f"{path} cannot be accessed without a Spark driver's file systems. "
            "Use a local or mounted path, or run the job with spark-submit."
        )
    return LocalFileSystem()


def get_sibling_path(path: str, name: str) -> str:
    directory, slash, _ = path.rstrip("/").rpartition("/")
    return directory + slash + name


def is_system_file(name: str) -> bool:
    """Return whether `name` is a metadata or lock file of a file manager or office program."""
    return name.startswith((".", "~$")) or name in SYSTEM_FILE_NAMES


def _describe_entry(entry: os.DirEntry[str]) -> DirectoryEntry:
    size = 0
    with suppress(FileNotFoundError):  # a broken link, or a file that was just deleted
        size = 0 if entry.is_dir() else entry.stat().st_size
    return DirectoryEntry(entry.name, entry.is_dir(), size, entry.is_symlink())


def _to_local_path(path: str) -> Path:
    return Path(re.sub(r"^file:/+", "/", path)).expanduser()
