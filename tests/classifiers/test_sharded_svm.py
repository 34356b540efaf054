from dataclasses import replace

import numpy as np
import pytest

from tests import samples
from tests.classifiers.test_svm import fit_svm, get_dense_weights
from textcls_spark.classifiers.svm import shard_round
from textcls_spark.engine.thread_blocks import ThreadBlocks

SHARDED = {"svm.largest_task": 200, "tuning.folds": 0}


@pytest.fixture
def partition_calls(monkeypatch):
    """The round number and the shards of each task of a sharded fit."""
    calls, solve_partition = [], shard_round.Round.solve_partition

    def record_call(current, shards):
        calls.append((current.number, list(shards)))
        return solve_partition(current, iter(calls[-1][1]))

    monkeypatch.setattr(shard_round.Round, "solve_partition", record_call)
    return calls


def test_weights_stored_by_class_terms_reach_the_exact_solution():
    texts, labels = samples.generate_documents(120)
    texts = [f"{text} w{index}x w{index // 2}y" for index, text in enumerate(texts)]
    changes = {"svm.prune": 0, "svm.tolerance": 1e-4, "svm.gap": 1e-5, "svm.most_rounds": 300}
    exact, sharded = (
        samples.train_in_memory(texts, labels, changes | SHARDED | limit).classifier
        for limit in ({"svm.largest_task": 10**9}, {})
    )
    for name in ("svms", "class_model"):
        assert get_dense_weights(getattr(sharded, name)) == pytest.approx(
            get_dense_weights(getattr(exact, name)), abs=0.01
        )


def test_least_squares_and_one_vs_rest_reach_the_exact_solution():
    data = samples.build_training_set(*samples.build_tfidf_matrix(100, classes=3))
    options = {"strategy": "one-vs-rest", "loss": "squared", "intercept": True, "gap": 1e-6}
    assert get_dense_weights(fit_svm(data, largest_task=50, **options).model) == pytest.approx(
        get_dense_weights(fit_svm(data, **options).model), abs=0.01
    )


def test_the_model_is_independent_of_row_order_blocks_and_threads():
    x, y = samples.build_tfidf_matrix()
    data, weights = samples.build_training_set(x, y, blocks=11), []
    for thread_count, step in (1, 1), (3, -1), (8, 1):
        blocks = ThreadBlocks.from_blocks(thread_count, data.blocks.collect()[::step])
        options = {"largest_task": 100, "gap": 0.1, "one_vs_rest": 1}
        model = fit_svm(replace(data, blocks=blocks), **options).model
        weights.append(np.hstack([get_dense_weights(m) for m in (model.svms, model.class_model)]))
    assert np.array_equal(weights[0], weights[1])
    assert np.array_equal(weights[0], weights[2])


@pytest.mark.parametrize("class_count", [2, 12])
def test_each_round_is_one_pass_on_every_core_for_any_class_count(class_count, partition_calls):
    x, _ = samples.build_tfidf_matrix(600)
    data = samples.build_training_set(x, np.arange(600) % class_count)
    blocks = ThreadBlocks.from_blocks(4, data.blocks.collect())
    (warning,) = fit_svm(replace(data, blocks=blocks), largest_task=200, most_rounds=3).warnings
    assert sorted(number for number, _ in partition_calls) == [0] * 4 + [1] * 4 + [2] * 4
    shard_nnz = [len(shard.block.x.values) for _, shards in partition_calls for shard in shards]
    assert sum(shard_nnz) == 3 * x.nnz
    assert np.mean(shard_nnz) <= 200
    assert "did not converge" in warning
    assert "svm.most_rounds" in warning


def test_a_smaller_gap_takes_more_rounds(partition_calls):
    round_counts = []
    for gap in (0.3, 0.01):
        model = samples.train_in_memory(
            *samples.generate_documents(200), SHARDED | {"svm.gap": gap}
        )
        assert "converge" not in str(model.metadata["warnings"])
        round_counts.append(partition_calls[-1][0] + 1)
    assert round_counts[0] < round_counts[1] < 30
