import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from textcls_spark.errors import TextclsError
from textcls_spark.io.classes import (
    InputDescription,
    check_label_cells,
    format_class_sizes,
    resolve_classes,
)
from textcls_spark.io.decoding import Decoder
from textcls_spark.io.label_statistics import LabelStatistics
from textcls_spark.io.labelled import (
    CorpusRules,
    RowRules,
    SourceColumns,
    clean_ids,
    normalize_rows,
)
from textcls_spark.io.labels import LabelRules, clean_labels
from textcls_spark.settings.jobs import InputSettings

DECODER = Decoder("in.csv", "utf-8")


def clean_cells(cells, **rules):
    return clean_labels(pa.array(cells), LabelRules(**rules), DECODER).names.to_pylist()


def resolve_cells(cells, weights=None, is_directory=False, **options):
    """Return the class sizes, warnings and class statistics for the label values `cells`."""
    settings, row_count = InputSettings(**options), len(cells)
    raw_batch = pa.record_batch(
        {"text": ["好"] * row_count, "label": cells, "w": weights or [1.0] * row_count}
    )
    label_rules = LabelRules(settings.label_separator, settings.literal_labels)
    columns = SourceColumns(("text",), "label", "w")
    (batch,) = normalize_rows(RowRules("in.csv", "utf-8", label_rules, columns), [raw_batch])
    rules = LabelStatistics.from_batch(CorpusRules(), "in.csv", batch).derive_rules(
        settings.literal_labels
    )
    statistics = LabelStatistics.from_batch(rules, "in.csv", batch)
    warnings = check_label_cells(statistics, "in.csv", settings)
    description = InputDescription("in.csv", "string", False, is_directory)
    labels, class_statistics, class_warnings = resolve_classes(statistics, description, settings)
    return (
        dict(zip(labels.names, class_statistics.class_sizes, strict=True)),
        " ".join(warnings + class_warnings),
        class_statistics,
    )


@pytest.mark.parametrize(
    "cell",
    [
        "['体育', '财经']",
        '["\\u4f53\\u80b2","财经"]',
        "('体育', '财经', None)",
        "{'体育', '财经'}",
        "['体育' '财经']",
        "array(['体育', '财经'], dtype=object)",
        'c("体育", "财经")',
        "[u'体育', u' 财经', u'体育']",
        "__label__体育 __label__财经",
    ],
)
@pytest.mark.parametrize("separator", [None, ","])
def test_a_list_in_a_cell_is_parsed(cell, separator):
    assert clean_cells([cell], separator=separator) == [["体育", "财经"]]


@given(
    st.lists(st.text("体a'\"\\,[] ").map("x{}x".format), unique=True),
    st.sampled_from([repr, json.dumps]),
)
def test_any_serialised_list_round_trips(names, format_list):
    assert clean_cells([format_list(names)]) == [names]


@pytest.mark.parametrize(
    "cell",
    [
        '{"name": "体育"}',
        "[[0, 2, '体育']]",
        "[{'label': 'a'}]",
        "[体育, 财经]",
        "[体育，财经]",
        "{体育,财经}",
        "{a=1}",
    ],
)
def test_another_structure_is_rejected_unless_labels_are_literal(cell):
    with pytest.raises(TextclsError, match=r"in\.csv has the label.*--literal-labels"):
        clean_cells([cell])
    assert clean_cells([cell], is_literal=True) == [[cell]]


@pytest.mark.parametrize(
    "name",
    [
        "[微笑]",
        "(0, 10]",
        "[0.5, 1.0)",
        "(1)",
        "(一)总则(试行)",
        "C++",
        "none",
        "007",
        "-1",
        "it's",
        "10",
    ],
)
def test_a_label_with_punctuation_is_unchanged(name):
    assert clean_cells([name]) == [[name]]


def test_invisible_characters_and_formula_guards_are_removed():
    cells = ["体\u200b育", "\ufeff体育\u00a0", "\u202a体育\u202c", "'-abc", "e\u0301"]
    assert clean_cells(cells) == [["体育"]] * 3 + [["-abc"], ["é"]]


def test_null_markers_are_unlabelled_unless_they_are_a_models_class():
    cells = ["NULL", "\\N", "nan", "#N/A", " ", None, "None"]
    assert clean_cells(cells, known_names=frozenset({"None"})) == [None] * 6 + [["None"]]
    assert "NULL (2)" in resolve_cells(["a", "b", "NULL", "NULL"])[1]


def test_arrays_are_cleaned_item_by_item():
    assert clean_cells([["a", " a", None, "b"], [], None, ["NULL"]]) == [["a", "b"], [], None, []]


@pytest.mark.parametrize(
    "cells",
    [
        [[1, 0, 0], [0, 1, 1]],
        ["[1, 0]", "[0, 1]"],
        ["0 1 0", "1 0 0"],
        ["[0.9 0.1]", "[0.2 0.8]"],
        [[True, False]] * 2,
    ],
)
def test_indicator_vectors_are_rejected(cells):
    with pytest.raises(TextclsError, match="vectors of"):
        resolve_cells(cells)


def test_integral_floats_merge_with_integers_and_other_variants_are_reported():
    sizes, warnings, _ = resolve_cells(["1", "1.0", "2.0", "02", "Sport", "sport", "體育", "体育"])
    assert sizes == {"02": 1, "1": 2, "2.0": 1, "Sport": 1, "sport": 1, "体育": 1, "體育": 1}
    for expected_warning in (
        "'02' (1) and '2.0' (1)",
        "'Sport' (1) and 'sport' (1)",
        "'体育' (1) and '體育' (1)",
    ):
        assert expected_warning in warnings


def test_delimited_labels_in_a_cell_raise_an_error_or_a_warning():
    with pytest.raises(TextclsError, match="--label-separator '，'"):
        resolve_cells(["a", "b", "a，b"])
    assert "--label-separator '|'" in resolve_cells(["a|b", "a|c"])[1]
    assert resolve_cells(["a", "b", "a，b"], literal_labels=True)[:2] == (
        {"a": 1, "a，b": 1, "b": 1},
        "",
    )


def test_empty_lists_are_examples_only_where_some_row_has_two_labels():
    assert resolve_cells([["a"], ["b"], []])[2].document_count == 2
    assert resolve_cells([["a"], ["a", "b"], []])[2].document_count == 3


def test_a_rare_class_similar_to_a_frequent_one_is_reported():
    assert "平版 (1; nearest: 平板)" in resolve_cells(["平板"] * 20 + ["手机"] * 20 + ["平版"])[1]


@pytest.mark.parametrize("parents", [("train", "test"), ("2026", "2027")])
def test_a_level_of_directories_above_the_classes_is_rejected(parents):
    with pytest.raises(TextclsError, match=f"--input in.csv/{parents[0]}"):
        resolve_cells(
            [f"{parent}/{name}" for parent in parents for name in "ab"], is_directory=True
        )
    assert len(resolve_cells(["a/x", "a/其他", "b/y", "b/其他"], is_directory=True)[0]) == 4


def test_small_weights_are_rescaled_and_zero_class_weights_are_rejected():
    assert resolve_cells(["a", "b"], [1e-7, 5e-8])[2].class_weight_sums.tolist() == [1, 0.5]
    assert resolve_cells(["a", "b"], ["2", " 1e-9 "])[2].class_weight_sums.tolist() == [2, 2**-20]
    for weights, message in (
        ([0, 0], "classes a, b"),
        ([1, 0], "classes b"),
        (["1", "x"], "1 values"),
    ):
        with pytest.raises(TextclsError, match=message):
            resolve_cells(["a", "b"], weights)


@pytest.mark.parametrize("ids", [["7\t", '="7"', "'7", "7.0", "\ufeff7"], [7.0], [7]])
def test_excel_escapes_are_removed_from_ids(ids):
    assert set(clean_ids(pa.array(ids), DECODER).to_pylist()) == {"7"}


def test_a_long_class_list_shows_the_largest_and_smallest_classes():
    text = format_class_sizes({f"c{size}": size for size in range(1, 101)})
    assert text.startswith("c100 (100), c99 (99)")
    assert text.endswith("c2 (2), c1 (1)")
    assert "c91 (91), ... 80 more ..., c10 (10)" in text
