"""The one listing of an input: which files are read, in what format, with what partition values."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from textcls_spark.errors import TextclsError
from textcls_spark.files import DirectoryEntry, FileSystem, is_system_file
from textcls_spark.io import formats, table_logs
from textcls_spark.io.locations import Location, is_within, match_glob
from textcls_spark.io.partitions import PartitionValues, is_partition_name, parse_partition_values
from textcls_spark.progress import log
from textcls_spark.settings.jobs import InputSettings

# Returns, for each partition, whether it can hold a row that the job reads.
PartitionFilter = Callable[[Sequence[PartitionValues]], Sequence[bool]]

_MARKER = re.compile(r"_(SUCCESS|temporary|spark_metadata|runs|.*\.json)$")
_HAN = re.compile("[\u4e00-\u9fff]")
_LISTING_THREADS = 16
_MAX_DEPTH = 30  # of links that lead to one another


class SourceFile(NamedTuple):
    path: str  # relative to the listing's root
    name: str  # `path`, decoded where the file system's names are not UTF-8
    size: int
    values: PartitionValues  # columns that follow from the path


@dataclass
class Listing:
    files: FileSystem
    location: Location
    format: str | None = None  # None if there is no file to tell it by
    members: list[SourceFile] = field(default_factory=list)  # none for Delta and Iceberg
    link_targets: list[str] = field(default_factory=list)
    exists: bool = False

    def get_path(self, member: SourceFile) -> str:
        return f"{self.location.root}/{member.path}"

    def get_locations(self) -> list[Location]:
        return [self.location, *map(Location, self.link_targets)]


def list_source(
    files: FileSystem,
    path: str,
    settings: InputSettings,
    partition_filter: PartitionFilter | None = None,
) -> Listing:
    location = Location.parse_path(files, path)
    root = location.root
    if location.pattern and files.exists(path):
        table = table_logs.find_enclosing_log(files, f"{root}/{path.rpartition('/')[2]}")
    else:
        kind = table_logs.detect_log(
            files, root, [entry.name for entry in files.list_directory(f"{root}/")]
        )
        table_format = table_logs.SPARK_FORMATS.get(kind or "") or settings.format
        if not location.pattern and table_format in table_logs.SPARK_FORMATS.values():
            return Listing(files, location, table_format, exists=files.exists(root))
        table = (root, kind) if kind else table_logs.find_enclosing_log(files, root)
    walk = _Walk(files, path, location, settings, partition_filter, reads_underscores=False)
    format = _choose_format(walk, settings)
    if format in ("folders", None) and walk.ignored:  # A document or a class may start with _.
        documents = _Walk(files, path, location, settings, partition_filter, reads_underscores=True)
        if _choose_format(documents, settings) == "folders":
            walk, format = documents, "folders"
    _apply_log(walk, format, table)
    _check_members(walk, format, settings)
    members = _describe_members(walk, settings)
    exists = bool(members) or files.exists(path)
    return Listing(files, location, format, members, list(walk.links.values()), exists)


class _Walk:
    """Lists one level at a time, so that the partitions that are ruled out are never listed."""

    def __init__(
        self,
        files: FileSystem,
        path: str,
        location: Location,
        settings: InputSettings,
        partition_filter: PartitionFilter | None,
        reads_underscores: bool,
    ) -> None:
        self.files, self.path, self.root, self.pattern = files, path, *location
        self.sizes: dict[str, int] = {}  # by relative path
        self.links: dict[str, str] = {}  # the target of each symbolic link
        self.ignored: list[str] = []  # names that start with _ and are no known marker
        self.null_values: PartitionValues = {}  # for each key that the filter has seen
        self._reads_underscores = reads_underscores
        self._name_filter = settings.options.get("pathGlobFilter")
        self._tables: dict[str, str] = {}  # the kind of each table below the root
        if self.pattern and files.exists(path):
            self._add_entry(
                "", DirectoryEntry(path.rpartition("/")[2], False, files.get_size(path), True)
            )
        else:
            self._list_levels(partition_filter)
        for directory, kind in self._tables.items():
            if any(member.startswith(directory) for member in self.sizes):
                raise table_logs.build_log_error(path, f"{self.root}/{directory[:-1]}", kind)

    def _list_levels(self, partition_filter: PartitionFilter | None) -> None:
        files, directories = self.files, [""]
        with ThreadPoolExecutor(_LISTING_THREADS) as pool:
            while directories:
                paths = [f"{self.root}/{directory}" for directory in directories]
                listed = (map if files.is_local else pool.map)(files.list_directory, paths)
                children = map(self._visit_directory, directories, listed)
                directories = [child for group in children for child in group]
                if partition_filter and any(
                    is_partition_name(d.split("/")[-2]) for d in directories
                ):
                    partitions = list(map(parse_partition_values, directories))
                    self.null_values |= {key: None for values in partitions for key in values}
                    is_selected = partition_filter(partitions)
                    directories = [
                        d for d, keep in zip(directories, is_selected, strict=True) if keep
                    ]
        self.sizes = dict(sorted(self.sizes.items(), key=lambda item: item[0].split("/")))

    def _visit_directory(self, directory: str, entries: list[DirectoryEntry]) -> list[str]:
        """Record its files, and return its subdirectories."""
        names, depth = [entry.name for entry in entries], directory.count("/")
        if directory and (
            kind := table_logs.detect_log(self.files, f"{self.root}/{directory[:-1]}", names)
        ):
            self._tables[directory] = kind
        included = [entry for entry in entries if self._is_included(entry, directory, depth)]
        for entry in included:
            self._add_entry(directory, entry)
        return [f"{directory}{entry.name}/" for entry in included if entry.is_directory]

    def _add_entry(self, directory: str, entry: DirectoryEntry) -> None:
        path = directory + entry.name
        if entry.is_link:
            self.links[path] = target = self.files.resolve_path(f"{self.root}/{path}")
            parent = self.files.resolve_path(f"{self.root}/{directory}")
            if is_within(parent, target) or directory.count("/") > _MAX_DEPTH:
                raise TextclsError(f"The link {self.root}/{path} is a loop. Remove it.")
            if not self.files.exists(target):
                raise TextclsError(f"The link {self.root}/{path} is broken. Restore or remove it.")
        if not entry.is_directory:
            self.sizes[path] = entry.size

    def _is_included(self, entry: DirectoryEntry, directory: str, depth: int) -> bool:
        name, glob = entry.name, self.pattern[depth] if depth < len(self.pattern) else "*"
        if glob != "*" and not match_glob(name, glob):
            return False
        if not entry.is_directory and (
            depth + 1 < len(self.pattern)
            or (self._name_filter and not match_glob(name, self._name_filter))
        ):
            return False
        if glob[0] not in "*?":  # The glob names it explicitly.
            return True
        if is_system_file(name) or _MARKER.match(name) or name.endswith("._COPYING_"):
            return False
        is_partition = entry.is_directory and is_partition_name(name)
        if name[0] == "_" and not (self._reads_underscores or is_partition):
            self.ignored.append(directory + name + "/" * entry.is_directory)
            return False
        return True


def _choose_format(walk: _Walk, settings: InputSettings) -> str | None:
    if not walk.sizes:
        return settings.format
    ((format, _),) = Counter(map(formats.get_format, walk.sizes)).most_common(1)
    sample = max(
        (p for p in walk.sizes if formats.get_format(p) == format), key=walk.sizes.__getitem__
    )
    if settings.format:  # A review sheet may come beside inputs of any format.
        is_workbook = format == "xlsx" and _read_head(walk, sample) in formats.WORKBOOK_SIGNATURES
        return "xlsx" if is_workbook else settings.format
    if formats.is_part_file(sample):
        return format or formats.detect_part_format(_read_head(walk, sample))
    if format in ("txt", None) and settings.label_from_file:
        return "txt"
    if format in ("txt", None) and not walk.pattern:
        return "folders"
    if format is None:
        raise TextclsError(f"The name of {walk.path} does not tell its format. Give --format.")
    return format


def _read_head(walk: _Walk, path: str) -> bytes:
    return walk.files.read_bytes(f"{walk.root}/{path}", 0, 4)


def _apply_log(walk: _Walk, format: str | None, table: tuple[str, str] | None) -> None:
    """Drop what a streaming sink has not committed, and refuse the files of other tables."""
    if table is None:
        return
    root, kind = table
    if kind != table_logs.STREAM:
        if format in formats.COLUMNAR_FORMATS or (root == walk.root and not walk.pattern):
            raise table_logs.build_log_error(walk.path, root, kind)
        return
    committed = table_logs.read_stream_log(walk.files, root)
    walk.sizes = {
        path: size
        for path, size in walk.sizes.items()
        if path.rpartition("/")[2] in committed or not formats.is_part_file(path)
    }


def _check_members(walk: _Walk, format: str | None, settings: InputSettings) -> None:
    if not settings.format:
        allowed_formats = {"txt" if format == "folders" else format}
        allowed_formats |= (
            {None} if format in ("folders", "txt", *formats.COLUMNAR_FORMATS) else set()
        )
        if mismatched_path := next(
            (p for p in walk.sizes if formats.get_format(p) not in allowed_formats), None
        ):
            raise TextclsError(
                f"{walk.path} holds {mismatched_path} among files of the format {format}. "
                "Move it, or select files with --option 'pathGlobFilter=*.EXTENSION'."
            )
    if walk.links and format != "folders":
        first_paths: dict[str, str] = {}
        for path in walk.sizes:
            first = first_paths.setdefault(walk.files.resolve_path(f"{walk.root}/{path}"), path)
            if first != path:
                raise TextclsError(
                    f"{walk.path} reaches one file as {first} and as {path}, so its rows would be "
                    "read twice. Remove the link, or choose files with a pattern."
                )
    if ignored := [p for p in walk.ignored if p.endswith("/") or formats.get_format(p) == format]:
        log.warning(f"{walk.path}: names that start with _ are not read: {', '.join(ignored[:5])}")


def _describe_members(walk: _Walk, settings: InputSettings) -> list[SourceFile]:
    members, values_by_directory = [], dict[str, PartitionValues]()
    for (path, size), name in zip(walk.sizes.items(), _decode_names(walk, settings), strict=True):
        directory = name.rpartition("/")[0]
        if (values := values_by_directory.get(directory)) is None:
            values = values_by_directory[directory] = walk.null_values | parse_partition_values(
                directory
            )
        if settings.label_from_file:
            values = values | {settings.label_col: formats.get_stem(name)}
        members.append(SourceFile(path, name, size, values))
    return members


def _decode_names(walk: _Walk, settings: InputSettings) -> list[str]:
    """An archive from Windows can leave names that are GBK bytes."""

    def decode_name(name: str) -> str:
        if not _has_surrogates(name) and _HAN.search(name):
            return name
        try:
            return os.fsencode(name).decode(settings.encoding)
        except UnicodeDecodeError:
            raise TextclsError(
                f"{walk.path} holds the name {os.fsencode(name)!r}, which is not in the encoding "
                f"{settings.encoding}. Give --encoding gb18030 for GBK, or rename it."
            ) from None

    if not _has_surrogates("".join(walk.sizes)):
        return list(walk.sizes)
    return ["/".join(map(decode_name, path.split("/"))) for path in walk.sizes]


def _has_surrogates(text: str) -> bool:
    return re.search("[\udc80-\udcff]", text) is not None
