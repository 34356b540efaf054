"""--label-map: a file that merges, renames or drops classes, and its application to rows."""

import csv
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml

from textcls_spark.errors import UsageError
from textcls_spark.io.batches import set_columns
from textcls_spark.io.labels import clean_name, deduplicate_lists
from textcls_spark.model.labels import Labels
from textcls_spark.model.model import Model

LabelMap = dict[str, str | None]  # None drops the class.
_DROP_MARKERS = ("", "null", "~")


def parse_label_map(text: str, path: str) -> LabelMap:
    """Parse YAML or JSON of `old: new` entries, or a .csv or .tsv file of those two columns."""
    entries = _parse_entries(text, path.rpartition(".")[2].lower())
    if not entries:
        raise UsageError(
            f"{path} must have a line for each class that changes, as in 足球: 体育, or 广告: null "
            "to drop one. The colon is the English one, with a space after it. A .csv has those "
            "two columns."
        )
    label_map = LabelMap()
    for old, new in (map(clean_name, entry) for entry in entries):
        target = None if new in _DROP_MARKERS else new
        if label_map.setdefault(old, target) != target:
            raise UsageError(f"{path} maps the class {old!r} in two ways. Keep one.")
    return label_map


def map_names(label_map: LabelMap, names: Sequence[str]) -> list[str | None]:
    """Each name is mapped once, so a map can swap two classes."""
    targets, indices = list(label_map.values()), Labels(tuple(label_map)).find_indices(names)
    return [n if index < 0 else targets[index] for n, index in zip(names, indices, strict=True)]


def find_unapplied_entries(label_map: LabelMap, model: Model) -> LabelMap:
    """Return the entries of `label_map` that `model` was not trained under."""
    applied = model.metadata.get("label_map", {})
    return {old: new for old, new in label_map.items() if (old, new) not in applied.items()}


def map_labels(label_map: LabelMap, batch: pa.RecordBatch) -> pa.RecordBatch:
    """A row all of whose labels are dropped is skipped."""
    lists, encoded = batch["labels"], batch["labels"].flatten().dictionary_encode()
    names = pa.array(map_names(label_map, encoded.dictionary.to_pylist()), pa.string())
    names, lengths = names.take(encoded.indices), np.array(lists.value_lengths().fill_null(0))
    row_indices = np.repeat(np.arange(len(lists)), lengths)[np.array(names.is_valid(), np.bool_)]
    labels = deduplicate_lists(names.drop_null(), row_indices, np.array(lists.is_null(), np.bool_))
    is_dropped = (lengths > 0) & (np.bincount(row_indices, minlength=len(lists)) == 0)
    reasons = pc.coalesce(batch["skipped"], pc.if_else(is_dropped, "dropped by --label-map", None))
    return set_columns(batch, {"labels": labels, "skipped": reasons})


def _parse_entries(text: str, extension: str) -> list[Sequence[str]] | None:
    """Return None if `text` is no list of pairs. YAML nodes keep repeated keys, and "007"."""
    if extension in ("csv", "tsv"):
        rows = csv.reader(text.splitlines(), delimiter="," if extension == "csv" else "\t")
        entries: list[Sequence[str]] = [row for row in rows if any(row)]
        return entries if all(len(row) == 2 for row in entries) else None
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.YAMLError:
        return None
    if not isinstance(root, yaml.MappingNode):
        return None
    entries = [(key.value, value.value) for key, value in root.value]
    return entries if all(isinstance(item, str) for entry in entries for item in entry) else None
