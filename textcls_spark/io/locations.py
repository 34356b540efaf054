"""Where an input lies, and whether an output would overlap it."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from textcls_spark.errors import TextclsError
from textcls_spark.files import FileSystem, get_sibling_path

GLOB_CHARACTER = re.compile(r"[*?\[\]{}\\]")


class Location(NamedTuple):
    """Everything below the absolute path `root` whose first levels match the globs `pattern`."""

    root: str  # without a final slash, so empty for the top of the local file system
    pattern: tuple[str, ...] = ()

    @classmethod
    def parse_path(cls, files: FileSystem, path: str) -> Location:
        """A path that exists is taken literally, brackets and all."""
        root, pattern = path.rstrip("/"), list[str]()
        if files.exists(root) and not files.is_directory(root):
            directory = files.resolve_path(get_sibling_path(root, "") or ".")
            return cls(directory.rstrip("/"), (glob.escape(root.rpartition("/")[2]),))
        while GLOB_CHARACTER.search(root) and not files.exists(root):
            root, _, level = root.rpartition("/")
            pattern.insert(0, level)
        directory = files.resolve_path(f"{root}/" if root or path.startswith("/") else ".")
        return cls(directory.rstrip("/"), tuple(pattern))

    def overlaps_path(self, path: str, file_name: str = "") -> bool:
        """`file_name` is a typical file below `path`, if that is a directory."""
        if is_within(self.root, path):
            return True
        if not is_within(path, self.root):
            return False
        levels = f"{path}/{file_name}".removeprefix(self.root).strip("/").split("/")
        return len(levels) >= len(self.pattern) and all(map(match_glob, levels, self.pattern))


def check_disjoint(path: str, inputs: Iterable[Location], file_name: str = "") -> None:
    for location in inputs:
        if location.overlaps_path(path, file_name):
            raise TextclsError(
                f"The output {path} overlaps {'/'.join([location.root, *location.pattern])}, which "
                "is an input of this job and is never written to. Choose a path outside it."
            )


def is_within(path: str, directory: str) -> bool:
    return f"{path}/".startswith(f"{directory.rstrip('/')}/")


def match_glob(name: str, pattern: str) -> bool:
    if choice := re.search(r"\{([^{}]*,[^{}]*)\}", pattern):
        before, after = pattern[: choice.start()], pattern[choice.end() :]
        return any(match_glob(name, before + option + after) for option in choice[1].split(","))
    return fnmatchcase(name, pattern)
