"""Sums over labelled rows, from which the classes are settled and checked."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, fields

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textcls_spark.errors import TextclsError
from textcls_spark.io.batches import encode_distinct
from textcls_spark.io.labelled import (
    UNMATCHED_CORRECTION,
    CorpusRules,
    apply_corpus_rules,
)
from textcls_spark.io.labels import LABEL_COLUMN_HINT
from textcls_spark.model.labels import MAX_CLASSES

_MAX_EXAMPLES = 5
_MIN_UNSCALED_WEIGHT = 1 / 16


@dataclass
class LabelStatistics:
    """Beyond `skipped`, `null_markers` and `unmatched_ids`, they cover the used rows alone."""

    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    null_markers: Counter[str] = field(default_factory=Counter)
    class_sizes: Counter[str] = field(default_factory=Counter)
    class_weights: Counter[str] = field(default_factory=Counter)
    first_input_sizes: Counter[str] = field(default_factory=Counter)  # by class
    list_lengths: Counter[int] = field(default_factory=Counter)  # rows, by their cell's length
    unmatched_ids: list[str] = field(default_factory=list)
    document_count: int = 0
    text_bytes: int = 0
    pool_count: int = 0  # the rows of an input that has no label column
    pool_bytes: int = 0
    weight_sum: float = 0.0
    invalid_weight_count: int = 0
    max_weight: float = 0.0  # before scaling
    max_label_count: int = 0
    max_document: tuple[int, str] = (0, "")  # its size and class

    @classmethod
    def from_batch(cls, rules: CorpusRules, source: str, raw: pa.RecordBatch) -> LabelStatistics:
        batch = apply_corpus_rules(rules, raw)
        is_used = batch["skipped"].is_null()
        used = batch.select(["labels", "list_length", "size", "weight", "is_later"]).filter(is_used)
        unmatched_ids = batch["id"].filter(pc.equal(batch["skipped"], UNMATCHED_CORRECTION))
        result = cls(
            skipped=_count_values(batch["skipped"]),
            null_markers=_count_values(batch["null_marker"]),
            list_lengths=_count_values(used["list_length"]),
            unmatched_ids=sorted(unmatched_ids.to_pylist())[:_MAX_EXAMPLES],
        )
        if len(used):
            result._add_used_rows(used)
            result.max_weight = pc.max(raw["weight"].filter(is_used)).as_py() or 0.0
        return cls.merge_parts(source, [result])

    @classmethod
    def merge_parts(cls, source: str, parts: list[LabelStatistics]) -> LabelStatistics:
        total = cls()
        for part in parts:
            for name in (item.name for item in fields(cls)):
                current, other = getattr(total, name), getattr(part, name)
                if isinstance(current, Counter):
                    current.update(other)
                else:
                    setattr(
                        total,
                        name,
                        max(current, other) if name.startswith("max_") else current + other,
                    )
        total.unmatched_ids = sorted(total.unmatched_ids)[:_MAX_EXAMPLES]
        if len(total.class_sizes) > MAX_CLASSES:
            raise TextclsError(
                f"{source} has more than the limit of {MAX_CLASSES:,} classes. {LABEL_COLUMN_HINT}"
            )
        return total

    @property
    def row_count(self) -> int:
        return self.document_count + self.skipped.total()

    def derive_rules(self, is_literal: bool) -> CorpusRules:
        """Where no row has two labels, [] is an annotation tool's mark for an unlabelled row.

        Tiny weights, such as shares that add up to 1, are scaled so that the largest is 1.
        """
        has_empty_lists = self.list_lengths[0] > 0 and not is_literal
        is_tiny = 0 < self.max_weight < _MIN_UNSCALED_WEIGHT
        return CorpusRules(
            has_empty_lists and self.max_label_count < 2, 1 / self.max_weight if is_tiny else 1.0
        )

    def _add_used_rows(self, used: pa.RecordBatch) -> None:
        weights, sizes = np.array(used["weight"], float), np.array(used["size"])
        label_counts = np.array(used["labels"].value_lengths())
        names, codes = encode_distinct(used["labels"].flatten())
        is_first = ~np.array(used["is_later"], np.bool_)
        for counter, values in (
            (self.class_sizes, np.ones(len(used), np.int64)),
            (self.class_weights, np.nan_to_num(weights)),
            (self.first_input_sizes, is_first.astype(np.int64)),
        ):
            sums = np.bincount(codes, np.repeat(values, label_counts), len(names))
            counter.update(dict(zip(names, sums.astype(values.dtype).tolist(), strict=True)))
        self.document_count, self.text_bytes = len(used), int(sizes.sum())
        self.weight_sum, self.invalid_weight_count = (
            float(np.nansum(weights)),
            int(np.isnan(weights).sum()),
        )
        is_pool = (label_counts == 0) & np.array(used["list_length"].is_null(), np.bool_)
        self.pool_count, self.pool_bytes = int(is_pool.sum()), int(sizes[is_pool].sum())
        self.max_label_count = int(label_counts.max())
        self.max_document = int(sizes.max()), ", ".join(used["labels"][int(sizes.argmax())].as_py())


def _count_values(column: pa.Array) -> Counter:  # type: ignore[type-arg]
    counts = pc.value_counts(column.drop_null()).to_pylist()
    return Counter({item["values"]: item["counts"] for item in counts})
