"""Settling the classes of a labelled input, and refusing or naming those that look wrong."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from textcls_spark.errors import TextclsError, UsageError
from textcls_spark.features.contingency import ClassStatistics
from textcls_spark.io.label_statistics import LabelStatistics
from textcls_spark.io.labelled import MAX_WEIGHT, UNMATCHED_CORRECTION
from textcls_spark.io.labels import LABEL_COLUMN_HINT, LITERAL_LABELS_HINT
from textcls_spark.model.labels import Labels, build_keyword_labels
from textcls_spark.settings.jobs import InputSettings
from textcls_spark.text.analyzer import MAX_DOCUMENT_BYTES

_LIST_SEPARATORS, _AMBIGUOUS_SEPARATORS = ",，;；|、\n", "/ +&"
_SPLIT_NAME = re.compile(
    r"(train(ing)?|test(ing)?|dev|val(id(ation)?)?|eval)([-_ ]?(set|data|corpus))?"
    r"|(训练|测试|验证)(集|语料)?",
    re.IGNORECASE,
)
_MAX_LISTED = 10
_MAX_TYPO_SIZE = 2  # documents


class InputDescription(NamedTuple):
    name: str
    label_type: str
    has_label_lists: bool  # by its schema or by --label-separator
    has_directory_labels: bool = False
    has_pool: bool = False  # whether it includes an input that has no label column


def check_label_cells(
    statistics: LabelStatistics, source: str, settings: InputSettings
) -> list[str]:
    """Refuse cells that are vectors, and return warnings about the rows that were skipped."""
    lengths = statistics.list_lengths.keys() - {0}
    is_vector = (
        len(lengths) == 1 and min(lengths) > 1 and all(map(_is_score, statistics.class_sizes))
    )
    if is_vector and not settings.literal_labels:
        raise TextclsError(
            f"The labels of {source} are vectors of {min(lengths)} indicators or scores, such as "
            "[1, 0, 0], and name no class. Replace each by the list of its classes' names."
        )
    warnings = []
    if markers := statistics.null_markers:
        listed = ", ".join(f"{marker} ({count:,})" for marker, count in markers.most_common())
        warnings.append(
            f"Rows with these null markers count as unlabelled: {listed}. {LITERAL_LABELS_HINT}"
        )
    if count := statistics.skipped[UNMATCHED_CORRECTION]:
        warnings.append(
            f"{count:,} corrections were not applied, since no document has their id: "
            + ", ".join(statistics.unmatched_ids)
            + (", ..." if count > len(statistics.unmatched_ids) else "")
        )
    return warnings


def resolve_classes(
    statistics: LabelStatistics,
    source: InputDescription,
    settings: InputSettings,
    keyword_classes: Sequence[str] = (),
) -> tuple[Labels, ClassStatistics, list[str]]:
    """Return the classes, their sizes and warnings. `keyword_classes` serve if no row has one."""
    is_multilabel = source.has_label_lists or bool(statistics.list_lengths)
    if source.has_pool:
        _check_pool(statistics, source.name, is_multilabel)
    _check_documents(statistics, source.name)
    if keyword_classes and not statistics.class_sizes:
        labels = build_keyword_labels(keyword_classes, settings.level_separator)
        sizes, count = np.zeros(len(labels.names), np.int64), statistics.document_count
        return labels, ClassStatistics(count, sizes, sizes * 1.0, statistics.weight_sum, False), []
    names = list(statistics.class_sizes)
    labels = Labels.from_names(names, source.label_type, settings.level_separator)
    if source.has_directory_labels:
        _check_directories(labels.names, source.name, settings)
    if len(labels.names) < 2:
        raise TextclsError(
            f"{source.name} has only one class ({', '.join(labels.names) or 'or none'}). "
            "At least two classes are needed: add documents of another, or check --label-col."
        )
    sizes, weights, first_input_sizes = (
        np.bincount(labels.find_indices(names), [counter[name] for name in names])
        for counter in (
            statistics.class_sizes,
            statistics.class_weights,
            statistics.first_input_sizes,
        )
    )
    if not weights.all():
        weightless = ", ".join(np.array(labels.names)[weights == 0][:_MAX_LISTED])
        raise TextclsError(
            f"In {source.name}, --weight-col is 0 for every row of the classes {weightless}. "
            "Give them a weight, or leave them out with --where."
        )
    class_statistics = ClassStatistics(
        statistics.document_count,
        sizes.astype(np.int64),
        weights,
        statistics.weight_sum,
        is_multilabel,
    )
    class_sizes = dict(zip(labels.names, class_statistics.class_sizes.tolist(), strict=True))
    later_names = [
        name for name, size in zip(labels.names, first_input_sizes, strict=True) if not size
    ]
    warnings = [
        *_check_joined_names(labels.names, source.name, settings),
        *_find_spelling_variants(class_sizes),
        *_find_typos(class_sizes, later_names),
    ]
    return labels, class_statistics, warnings


def format_class_sizes(class_sizes: dict[str, int]) -> str:
    """List all classes by size or, of many, the largest and the smallest."""
    items = [f"{name} ({size:,})" for name, size in Counter(class_sizes).most_common()]
    if len(items) > 3 * _MAX_LISTED:
        items[_MAX_LISTED:-_MAX_LISTED] = [f"... {len(items) - 2 * _MAX_LISTED:,} more ..."]
    return ", ".join(items)


def _check_pool(statistics: LabelStatistics, source: str, is_multilabel: bool) -> None:
    if is_multilabel:
        raise UsageError(
            f"{source} has lists of labels, and --unlabelled needs one label for each document. "
            "Leave --unlabelled out."
        )
    if not statistics.pool_count:
        raise TextclsError(
            f"Of {source}, the unlabelled input has no text. Check its path and --text-col."
        )


def _check_documents(statistics: LabelStatistics, source: str) -> None:
    if not statistics.document_count:
        reasons = ", ".join(f"{reason}: {count}" for reason, count in statistics.skipped.items())
        raise TextclsError(
            f"{source} is empty: no row has both a text and a label ({reasons or 'no rows'}). "
            "Check the path, the columns and --where. If each file is a class with a document on "
            "each line, give --label-from-file."
        )
    if (class_count := len(statistics.class_sizes)) > max(
        100, 0.9 * statistics.class_sizes.total()
    ):
        raise TextclsError(
            f"{source} has {class_count:,} classes for {statistics.document_count:,} documents. "
            + LABEL_COLUMN_HINT
        )
    size, label = statistics.max_document
    if size > MAX_DOCUMENT_BYTES:
        raise TextclsError(
            f"{source} has a document of {size:,} bytes in the class {label}; the "
            f"limit is {MAX_DOCUMENT_BYTES:,}. Split it, or leave it out with --where."
        )
    if count := statistics.invalid_weight_count:
        raise TextclsError(
            f"In {source}, --weight-col has {count} values that are missing, not numbers or "
            f"outside [0, {MAX_WEIGHT:g}). Correct them, or leave them out with --where."
        )


def _check_directories(names: Sequence[str], source: str, settings: InputSettings) -> None:
    """Refuse a level of directories, such as train/ and test/, above the classes."""
    children = defaultdict(set)
    for parent, _, child in (name.partition("/") for name in names):
        children[parent].add(child)
    splits = [parent for parent in children if _SPLIT_NAME.fullmatch(parent)]
    groups = sorted(children.values(), key=len)
    is_repeated = len(groups) > 1 and len(groups[-1] & groups[-2]) > max(len(groups[-1]) / 2, 1)
    is_split = len(splits) > 1 and (len(splits) == len(children) or "" not in children[splits[0]])
    if not settings.literal_labels and (is_split or (is_repeated and not settings.level_separator)):
        first = next(
            (name for name in splits if name.lower().startswith(("tr", "训"))), min(children)
        )
        raise TextclsError(
            f"{source} has the directories {', '.join(list(children)[:_MAX_LISTED])} above its "
            f"classes, which would give labels such as {names[0]}. Give one of them, as in --input "
            f"{source.rstrip('/')}/{first}. To keep such labels, give --literal-labels."
        )


def _check_joined_names(
    names: Sequence[str], source: str, settings: InputSettings
) -> Iterator[str]:
    """Find a name that is other classes' names with a separator between them."""
    known = set(names)
    for separator in "" if settings.literal_labels else _LIST_SEPARATORS + _AMBIGUOUS_SEPARATORS:
        if separator in (settings.level_separator or ""):
            continue
        split_names = {
            n: {part.strip() for part in n.split(separator)} - {""} for n in names if separator in n
        }
        joined = [name for name, parts in split_names.items() if parts and parts <= known]
        part_counts = Counter(part for parts in split_names.values() for part in parts)
        is_list_separator = separator in _LIST_SEPARATORS
        shared = [
            n
            for n, parts in split_names.items()
            if any(part_counts[p] > 1 or p in known for p in parts)
        ]
        if suspects := joined or (shared if is_list_separator else []):
            message = (
                f"{source} has labels such as {suspects[0]!r} that look like several classes in "
                f"one cell. If so, give --label-separator {separator!r}. {LITERAL_LABELS_HINT}"
            )
            if joined and is_list_separator:
                raise TextclsError(message)
            yield message


def _find_spelling_variants(class_sizes: dict[str, int]) -> Iterator[str]:
    from opencc import OpenCC

    converter, groups = OpenCC("t2s"), defaultdict(list)
    for name, size in class_sizes.items():
        key: object = converter.convert(unicodedata.normalize("NFKC", name).casefold())
        try:
            key = float(str(key))
        except ValueError:
            key = re.sub(r"[\W_]+", "", str(key)) or key
        groups[key].append(f"{name!r} ({size:,})")
    if variants := [" and ".join(group) for group in groups.values() if len(group) > 1]:
        listed = "; ".join(variants[:_MAX_LISTED])
        yield f"These labels differ only in spelling, and are separate classes: {listed}."


def _find_typos(class_sizes: dict[str, int], later_names: list[str]) -> Iterator[str]:
    """Name the classes that only a later input has, and tiny ones that resemble a large one."""
    later, large = (
        set(later_names),
        [n for n, size in class_sizes.items() if size >= 5 * _MAX_TYPO_SIZE],
    )
    earlier = [name for name in class_sizes if name not in later]
    tiny = [
        name for name in earlier if class_sizes[name] <= _MAX_TYPO_SIZE and not _is_number(name)
    ]
    for names, candidates, cutoff, problem in (
        (later_names, earlier, 0.0, "These classes are not in the first input"),
        (tiny, large, 0.5, "These classes have very few documents and resemble another"),
    ):
        nearest = {
            n: difflib.get_close_matches(n, candidates, 1, cutoff)
            for n in names[: 10 * _MAX_LISTED]
        }
        if suspects := [
            f"{n} ({class_sizes[n]:,}; nearest: {matches[0]})"
            for n, matches in nearest.items()
            if matches
        ]:
            yield f"{problem}; check them for typos: {', '.join(suspects[:_MAX_LISTED])}."


def _is_number(name: str) -> bool:
    with suppress(ValueError):
        return float(name) == float(name)
    return False


def _is_score(name: str) -> bool:
    return name.lower() in ("true", "false") or (_is_number(name) and abs(float(name)) <= 1)
