"""The pass that counts and checks the labels, before the long work starts."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from textcls_spark.engine.blocks import Blocks
from textcls_spark.features.contingency import ClassStatistics
from textcls_spark.io.accounting import check_row_count
from textcls_spark.io.classes import check_label_cells, resolve_classes
from textcls_spark.io.label_statistics import LabelStatistics
from textcls_spark.io.labelled import CorpusRules
from textcls_spark.io.labelled_reader import LabelledInput
from textcls_spark.model.labels import Labels
from textcls_spark.progress import log
from textcls_spark.settings.jobs import InputSettings


class ClassSummary(NamedTuple):
    labels: Labels
    statistics: ClassStatistics
    label_statistics: LabelStatistics
    rules: CorpusRules
    warnings: list[str]


def summarize_classes(
    labelled: LabelledInput,
    settings: InputSettings,
    batches: Blocks[pa.RecordBatch] | None = None,
    keyword_classes: Sequence[str] = (),
) -> ClassSummary:
    """Resolve the classes of `labelled`. `batches` are its rows, if they are already cached."""
    batches = batches or labelled.build_rows("digest").to_blocks()
    label_statistics, rules, warnings = compute_label_statistics(batches, labelled, settings)
    labels, statistics, class_warnings = resolve_classes(
        label_statistics, labelled.description, settings, keyword_classes
    )
    for warning in class_warnings:
        log.warning(warning)
    return ClassSummary(labels, statistics, label_statistics, rules, warnings + class_warnings)


def compute_label_statistics(
    batches: Blocks[pa.RecordBatch], labelled: LabelledInput, settings: InputSettings
) -> tuple[LabelStatistics, CorpusRules, list[str]]:
    """It takes one pass, or two if the first shows that the rows need other rules."""

    def sum_batches(rules: CorpusRules) -> LabelStatistics:
        parts = batches.map(partial(LabelStatistics.from_batch, rules, labelled.name))
        return parts.tree_reduce(partial(LabelStatistics.merge_parts, labelled.name))

    statistics = sum_batches(CorpusRules())
    if (rules := statistics.derive_rules(settings.literal_labels)) != CorpusRules():
        statistics = sum_batches(rules)
    check_row_count(labelled.name, labelled.row_count, statistics.row_count)
    warnings = check_label_cells(statistics, labelled.name, settings)
    for warning in warnings:
        log.warning(warning)
    return statistics, rules, warnings
