import numpy as np
import pytest
from scipy.stats import entropy
from sklearn.feature_extraction.text import TfidfVectorizer

from tests import samples
from textcls_spark.features.tfidf import TfidfTransformer, compute_concentration
from textcls_spark.settings import Settings
from textcls_spark.settings.features import EmphasisSettings, WeightingSettings
from textcls_spark.text.terms import TermIndex


def build_tfidf_inputs(texts, labels):
    corpus = samples.build_corpus(texts, labels)
    vocabulary = corpus.select_vocabulary(Settings())
    return (
        vocabulary,
        corpus.statistics,
        corpus.documents.collect()[0].reindex_counts(TermIndex(vocabulary.terms.keys)),
    )


@pytest.mark.parametrize("tf", ["count", "log", "binary"])
@pytest.mark.parametrize("idf", ["smooth", "none"])
@pytest.mark.parametrize("norm", ["l2", "none"])
def test_weights_match_scikit_learn(tf, idf, norm):
    texts, labels = samples.generate_documents(60)
    vocabulary, statistics, counts = build_tfidf_inputs(texts, labels)
    actual = TfidfTransformer.from_vocabulary(
        vocabulary, statistics, WeightingSettings(tf=tf, idf=idf, norm=norm)
    ).transform_counts(counts)
    reference_vectorizer = TfidfVectorizer(
        sublinear_tf=tf == "log",
        binary=tf == "binary",
        use_idf=idf == "smooth",
        norm={"l2": "l2"}.get(norm),
    )
    assert actual.to_scipy().toarray() == pytest.approx(
        reference_vectorizer.fit_transform(texts).toarray(), abs=1e-5
    )


def test_tfidf_matches_the_textbook_example():
    vocabulary, statistics, counts = build_tfidf_inputs(
        ["atom " * 5 + "filler " * 95, "filler"], ["a", "b"]
    )
    vocabulary = vocabulary._replace(df=np.array([100, 10**6]))
    statistics = statistics._replace(document_count=10**6)
    transformer = TfidfTransformer.from_vocabulary(
        vocabulary, statistics, WeightingSettings(tf="share", idf="plain", norm="none")
    )
    assert transformer.transform_counts(counts).values[0] == pytest.approx(0.2)


def test_concentration_is_one_minus_normalised_entropy():
    vocabulary, statistics, _ = build_tfidf_inputs(
        *samples.generate_documents(200, shares=[8, 4, 2, 1])
    )
    distribution = (
        vocabulary.to_dense(vocabulary.cells.document_counts, 4) / statistics.class_sizes + 2 / 200
    )
    assert compute_concentration(vocabulary, statistics, 2) == pytest.approx(
        1 - entropy(distribution, axis=1, base=4)
    )


def test_lead_vector_is_added_with_its_weight():
    vocabulary, statistics, counts = build_tfidf_inputs(
        ["early" + " " * 150 + "late", "other"], ["a", "b"]
    )
    transformer = TfidfTransformer.from_vocabulary(
        vocabulary, statistics, WeightingSettings(idf="none")
    )
    early, late, _ = (
        transformer.apply_emphasis(vocabulary, statistics, EmphasisSettings(concentration=0))
        .transform_counts(counts)
        .values
    )
    assert early / late == pytest.approx((0.5**0.5 + 0.4) / 0.5**0.5)
