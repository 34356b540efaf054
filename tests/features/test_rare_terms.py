"""The guard against rare terms, and the selection pressure that validation sees."""

import numpy as np
import pytest

import textcls_spark
from tests import samples
from textcls_spark.features.selection import SelectionConfig, count_terms, select_vocabulary
from textcls_spark.settings import Settings
from textcls_spark.training.sampling import SamplingPlan, build_folds


@pytest.fixture(scope="module")
def corpus():
    """Four classes with topic words, and twenty classes of one document with unique words."""
    texts, labels = samples.generate_documents(400, purity=0.3)
    rare_texts = samples.generate_distinct_texts(20)
    return samples.build_corpus(texts + rare_texts, labels + [f"rare{n}" for n in range(20)])


def select_words(corpus, reducer_count=1, **selection):
    config = SelectionConfig.from_settings(Settings(selection=selection))
    counts = count_terms(corpus.documents)
    vocabulary = select_vocabulary(counts, corpus.statistics, config, reducer_count)
    return set(vocabulary.terms.to_display_strings())


def test_terms_of_one_small_class_do_not_crowd_out_the_topic_words(corpus):
    topic_words = {word for words in samples.WORDS.values() for word in words}
    assert len(select_words(corpus, terms=40, guard_rare_terms=False) & topic_words) < 20
    assert select_words(corpus, terms=40) <= topic_words


@pytest.mark.parametrize("terms", [10, 55, 100])
def test_the_guarded_choice_is_independent_of_the_reducer_count(corpus, terms):
    assert select_words(corpus, 9, terms=terms) == select_words(corpus, terms=terms)


def test_a_fold_of_a_sample_keeps_the_corpuss_share_of_non_zeros():
    texts, labels = samples.generate_documents(2000)
    texts = [f"{text} w{index}x w{index}y w{index}z" for index, text in enumerate(texts)]
    corpus = samples.build_corpus(texts, labels)
    settings = Settings.from_changes({"selection.terms": 1500, "tuning.sample_entries": 3000})
    vocabulary = corpus.select_vocabulary(settings)
    plan = corpus.plan_sampling(vocabulary, settings)
    (sample,) = corpus.documents.map(plan.sample_block).collect()
    fold, *_ = build_folds(plan, [sample], 1)
    assert sample.terms.term_count < 1500
    assert fold.vocabulary.df.sum() / (0.8 * len(sample.counts.terms)) == pytest.approx(
        vocabulary.df.sum() / corpus.nnz, abs=0.02
    )


def test_the_sample_grows_to_five_hundred_documents_of_each_class(corpus):
    sizes = np.full(100, 3000)
    statistics = corpus.statistics._replace(document_count=300_000, class_sizes=sizes)
    vocabulary = corpus.select_vocabulary(Settings())
    plan = SamplingPlan.from_corpus(statistics, 300_000 * 600, 0, vocabulary, Settings())
    assert plan.sampling_rates[:-1] * sizes == pytest.approx(500)


@pytest.mark.parametrize(("name", "min_accuracy"), [("poets", 0.2), ("iflytek", 0.42)])
def test_few_terms_suffice_on_real_text(corpora, name, min_accuracy):
    rows = samples.read_rows(corpora / name / "train")[:20_000]
    training, test = (
        ([row["text"] for row in part], [row["label"] for row in part])
        for part in (rows[1::2], rows[::10])
    )
    model = textcls_spark.train_model(*training, {"selection.terms": 3000, "tuning.folds": 0})
    assert samples.compute_accuracy(model, *test) > min_accuracy
