import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency
from sklearn.metrics import mutual_info_score

from tests import samples
from textcls_spark.features import chi_ig
from textcls_spark.features.selection import (
    SelectionConfig,
    compute_global_scores,
    count_terms,
    select_vocabulary,
)
from textcls_spark.features.table import build_term_table
from textcls_spark.settings.features import SelectionSettings

COUNTS = st.integers(1, 10**7)


def run_selection(texts, labels, block_count=1, reducer_count=1, **options):
    corpus = samples.build_corpus(texts, labels, blocks=block_count)
    config = SelectionConfig(SelectionSettings(**options))
    return select_vocabulary(
        count_terms(corpus.documents), corpus.statistics, config, reducer_count
    ), corpus


def build_term_rows(texts, labels, **options):
    counts, corpus = run_selection(texts, labels, **options)
    batches = build_term_table(
        pa.array(corpus.labels.names), corpus.statistics, SelectionSettings(**options), counts
    )
    return [row for batch in batches for row in batch.to_pylist()]


@given(COUNTS, COUNTS, COUNTS, COUNTS)
def test_chi_equals_scipy(a, b, c, d):
    expected = chi2_contingency([[a, b], [c, d]], correction=False)[0]
    assert chi_ig.compute_chi(
        chi_ig.ContingencyTables(*np.array([a, b, c, d], float))
    ) == pytest.approx(expected, abs=1e-6)


def test_term_table_matches_brute_force_counts():
    texts, labels = samples.generate_documents(150)
    for row in build_term_rows(texts, labels)[::7]:
        has_term = np.array([row["term"] in text.split("，") for text in texts])
        in_class = np.array(labels) == row["label"]
        cells = [int((x & y).sum()) for x in (has_term, ~has_term) for y in (in_class, ~in_class)]
        assert [row[name] for name in "abcd"] == cells
        assert row["ig"] == pytest.approx(mutual_info_score(labels, has_term) / np.log(2))
        assert np.exp(row["mi"]) == pytest.approx(
            (has_term & in_class).mean() / has_term.mean() / in_class.mean()
        )


def test_uniform_priors_match_a_balanced_corpus():
    texts, labels = ["x y", "x", "y z", "z", "x z", "y"], list("aabbbb")
    uniform = build_term_rows(texts, labels, priors="uniform")
    doubled = build_term_rows(texts + texts[:2], labels + labels[:2])
    assert [row["ig"] for row in uniform] == pytest.approx([row["ig"] for row in doubled])


def test_multilabel_df_counts_documents_once_and_ig_is_averaged():
    labels = [["a", "b"], ["a"], ["b"], []]
    (a, b) = [row for row in build_term_rows(["x", "x", "y", "y"], labels) if row["term"] == "x"]
    assert (a["df"], a["a"], b["a"], a["ig"]) == (2, 2, 1, pytest.approx(0.5))


@pytest.mark.parametrize(("score", "expected_term"), [("chi", "once"), ("chi-tf", "often")])
def test_chi_tf_reverses_the_chi_ranking(score, expected_term):
    texts = ["once " + "often " * 10] * 99 + ["once"] + [""] * 100
    counts, _ = run_selection(texts, ["c"] * 100 + ["d"] * 100, score=score, terms=1)
    assert counts.terms.to_display_strings() == [expected_term]


def test_chi_includes_classes_without_the_term():
    counts, corpus = run_selection(["x", "x", "y", "y"], list("abcc"))
    expected = {"max": 4, "mean": (4 / 3 + 4 / 3 + 2 * 4) / 4}
    for combine, expected_score in expected.items():
        selection = SelectionSettings(combine=combine)
        scores = compute_global_scores(counts, corpus.statistics, selection)
        assert scores[0] == pytest.approx(expected_score)


def test_per_class_scope_selects_only_positively_correlated_terms():
    texts = ["apple", "apple", "pear", "plum"]
    counts, _ = run_selection(texts, list("aabb"), scope="per-class", terms_per_class=1)
    assert counts.terms.to_display_strings() == ["apple", "pear"]


def test_ties_are_broken_by_df_then_by_code_point():
    counts, _ = run_selection(["b c a z", "z"], ["p", "q"], terms=2, guard_rare_terms=False)
    assert counts.terms.to_display_strings() == ["a", "b"]
    counts, _ = run_selection(["a z z2", "a z", "z"], ["p", "q", "q"], score="df", terms=2)
    assert counts.terms.to_display_strings() == ["a", "z"]


def test_mi_applies_min_df_and_tfidf_uses_the_maximum():
    texts, labels = ["rare common"] + ["common"] * 4 + ["other"] * 5, list("aaaaabbbbb")
    assert run_selection(texts, labels, score="mi")[0].terms.to_display_strings() == [
        "common",
        "other",
    ]
    counts, corpus = run_selection(texts, labels)
    expected = [np.log10(2), np.log10(2), 0.5]
    assert compute_global_scores(
        counts, corpus.statistics, SelectionSettings(score="tfidf")
    ) == pytest.approx(expected)


@pytest.mark.parametrize("scope", ["global", "per-class"])
@pytest.mark.parametrize("score", ["chi", "chi-tf", "mi", "df", "tfidf", "random"])
def test_map_reduce_selection_matches_a_single_block(score, scope):
    texts, labels = samples.generate_documents(200)
    options = {"score": score, "scope": scope, "terms": 20, "terms_per_class": 4}
    single_block, _ = run_selection(texts, labels, **options)
    multi_block, _ = run_selection(
        texts[::-1], labels[::-1], block_count=11, reducer_count=3, **options
    )
    assert single_block.terms.to_display_strings() == multi_block.terms.to_display_strings()
    assert np.array_equal(single_block.cells.document_counts, multi_block.cells.document_counts)


def test_information_gain_matches_published_values_on_fudan(corpora):
    table = pq.read_table(corpora / "fudan/train").to_pydict()
    gains = {
        row["term"]: row["ig"]
        for row in build_term_rows(table["text"], table["label"], score="ig", terms=300)
    }
    published_gains = {"原文": 0.5294, "参考文献": 0.2888, "计算机": 0.1613}
    assert {term: gains[term] for term in published_gains} == pytest.approx(
        published_gains, abs=0.02
    )
