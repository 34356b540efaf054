from dataclasses import replace

import numpy as np
import pytest

from tests import samples
from textcls_spark.engine.blocks import InMemoryBlocks
from textcls_spark.errors import UsageError
from textcls_spark.settings import Settings
from textcls_spark.training import comparison, splitting


def test_parallel_and_distributed_trials_have_equal_scores():
    corpus = samples.build_corpus(*samples.generate_documents(300), blocks=3)
    trials = comparison.build_grid(
        Settings.from_changes({"compare.grid": {"selection.terms": "4,50", "svm.c": "0.1,1"}})
    )
    parallel_scores, distributed_scores = (
        comparison.compare_trials(variant, trials, 3)
        for variant in (corpus, replace(corpus, max_task_nnz=10))
    )
    assert np.array_equal(parallel_scores, distributed_scores)
    assert parallel_scores[0].accuracy < parallel_scores[2].accuracy - 0.2
    assert parallel_scores[0].documents == 300


def test_per_fold_selection_has_chance_accuracy_on_noise():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{index}x" for index in rng.integers(0, 3000, 60)) for _ in range(1000)]
    trials = comparison.build_grid(
        Settings.from_changes({"compare.grid": {"selection.terms": "200"}})
    )
    (score,) = comparison.compare_trials(samples.build_corpus(texts, ["a", "b"] * 500), trials, 5)
    assert score.accuracy < 0.55


def test_the_grid_rejects_text_settings():
    with pytest.raises(UsageError, match=r"cannot vary text\.fold_case"):
        comparison.build_grid(
            Settings.from_changes({"compare.grid": {"text.fold_case": "true,false"}})
        )


@pytest.mark.parametrize("sample_size", [1000, 250])
def test_a_time_column_holds_out_the_latest_documents(monkeypatch, sample_size):
    monkeypatch.setattr(splitting, "_MAX_STRATIFIED_GROUPS", sample_size)
    texts, labels = samples.generate_documents(500, classes=2)
    texts = list(map(str.__add__, texts, samples.generate_distinct_texts(500)))
    labels[400:] = [{"体育": "财经", "财经": "体育"}[label] for label in labels[400:]]
    corpus = samples.build_corpus(texts, labels)
    (block,) = corpus.documents.collect()
    block = block._replace(rows=block.rows._replace(split_keys=np.arange(500)))
    settings = Settings.from_changes({"compare.grid": {"svm.c": "1"}, "input.time_col": "day"})
    (score,) = comparison.compare_trials(
        replace(corpus, documents=InMemoryBlocks([block])), comparison.build_grid(settings), 5
    )
    assert score.documents == pytest.approx(100, abs=2 if sample_size > 500 else 25)
    assert score.accuracy < 0.25
