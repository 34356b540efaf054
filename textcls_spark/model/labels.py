"""The classes of a model, with the names and the type of the input labels."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.errors import UsageError

MAX_CLASSES = 5000
MAX_LABEL_LENGTH = 200  # characters

_PARSERS: dict[str, Any] = {
    "string": str,
    "boolean": lambda name: {"true": True, "false": False}[name.lower()],
    **dict.fromkeys(("tinyint", "smallint", "int", "bigint"), int),
    **dict.fromkeys(("float", "double"), float),
}
LABEL_TYPES = tuple(_PARSERS)
_INTEGRAL_FLOAT_PATTERN = re.compile(r"^(-?[0-9]+)\.0+$")


class Labels(NamedTuple):
    names: tuple[str, ...]
    type: str = "string"  # a Spark SQL type name
    level_separator: str | None = None

    @classmethod
    def from_names(
        cls, names: Sequence[str], type: str, level_separator: str | None = None
    ) -> Labels:
        """Return `names` sorted by value, as strings if any does not parse as `type`."""
        by_value = {_parse_key(name, type): name for name in sorted(names, key=len, reverse=True)}
        if None in by_value:
            return cls.from_names(names, "string", level_separator)
        sorted_names = tuple(by_value[value] for value in sorted(by_value))
        return cls(sorted_names, type, level_separator if type == "string" else None)

    @property
    def values(self) -> list[Any]:
        return [_parse_value(name, self.type) for name in self.names]

    def find_indices(self, names: Iterable[str]) -> list[int]:
        """Return the class index of each of `names`, or -1.

        "7" and "7.0" are equivalent; for integer types, so is "07".
        """
        by_name = {name: index for index, name in enumerate(self.names)}
        by_key = {_parse_key(name, self.type): index for name, index in by_name.items()}
        return [
            by_name[name] if name in by_name else by_key.get(_parse_key(name, self.type), -1)
            for name in names
        ]


class Hierarchy(NamedTuple):
    """The classes and their ancestors. A class's node index equals its class index."""

    nodes: list[str]
    paths: Array  # [classes, levels] node indices from the root, padded with -1
    members: Array  # [classes, nodes] whether the class is that node or its descendant
    parents: Array  # [nodes], -1 for a root
    depths: Array  # [nodes]

    @classmethod
    def from_names(cls, names: tuple[str, ...], separator: str) -> Hierarchy:
        node_indices = {name: index for index, name in enumerate(names)}
        split_names = [name.split(separator) for name in names]
        paths = np.full((len(names), max(map(len, split_names))), -1)
        for class_index, segments in enumerate(split_names):
            for depth in range(len(segments)):
                ancestor = separator.join(segments[: depth + 1])
                paths[class_index, depth] = node_indices.setdefault(ancestor, len(node_indices))
        members = np.zeros((len(names), len(node_indices) + 1), np.float32)
        np.put_along_axis(members, paths, 1, axis=1)
        depths = np.array([name.count(separator) for name in node_indices])
        partitions = [name.rpartition(separator) for name in node_indices]
        parents = np.array(
            [node_indices[parent] if delimiter else -1 for parent, delimiter, _ in partitions]
        )
        return cls(list(node_indices), paths, members[:, :-1], parents, depths)

    def find_ancestors(self, node_mask: Array) -> Array:
        """Return a [rows, nodes] mask of the proper ancestors of the nodes in `node_mask`."""
        ancestor_mask = np.zeros_like(node_mask)
        rows, nodes = np.nonzero(node_mask)
        while len(nodes):
            rows, nodes = rows[self.parents[nodes] >= 0], self.parents[nodes]
            nodes = nodes[nodes >= 0]
            ancestor_mask[rows, nodes] = True
        return ancestor_mask


def _parse_key(name: str, type: str) -> Any:
    """Return a key that is equal for all string representations of one class."""
    return _parse_value(_INTEGRAL_FLOAT_PATTERN.sub(r"\1", name), type)


def _parse_value(name: str, type: str) -> Any:
    try:
        return _PARSERS[type](_INTEGRAL_FLOAT_PATTERN.sub(r"\1", name) if "int" in type else name)
    except (ValueError, KeyError):
        return None


def build_keyword_labels(names: Iterable[str], level_separator: str | None) -> Labels:
    labels = Labels.from_names(list(names), "string", level_separator)
    if len(labels.names) < 2:
        raise UsageError("The keywords name only one class. At least two are needed.")
    return labels
