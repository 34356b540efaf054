import random

import numpy as np
import pytest

from tests import samples
from textcls_spark.engine.blocks import InMemoryBlocks
from textcls_spark.features import minhash
from textcls_spark.features.documents import Documents
from textcls_spark.settings import Settings
from textcls_spark.training import near_duplicates, splitting


def assign_folds(texts, labels, split_keys=None, changes=None, blocks=1):
    corpus = samples.build_corpus(texts, labels, blocks=blocks)
    documents, merged = corpus.documents, Documents.concatenate_parts(corpus.documents.collect())
    if split_keys is not None:
        merged = merged._replace(rows=merged.rows._replace(split_keys=split_keys))
        documents = InMemoryBlocks([merged])
    splitter = splitting.Splitter.fit(
        documents, corpus.statistics, Settings.from_changes(changes or {})
    )
    return splitter.assign_folds(merged.rows)


def test_folds_are_stratified_and_a_copy_shares_its_fold():
    texts = samples.generate_distinct_texts(111)
    folds = assign_folds(texts + texts[105:106], ["a"] * 100 + ["b"] * 10 + ["c", "b"])
    assert np.bincount(folds[:100]).tolist() == [20] * 5
    assert np.bincount(folds[100:110]).tolist() == [2] * 5
    assert folds[110:].tolist() == [-1, folds[105]]


@pytest.mark.parametrize("max_groups", [1000, 30])
def test_reposts_share_a_fold_for_any_blocks_and_tasks(monkeypatch, max_groups):
    monkeypatch.setattr(splitting, "_MAX_STRATIFIED_GROUPS", max_groups)
    texts, labels = samples.add_reposts(samples.generate_distinct_texts(200)), ["a", "b"] * 300
    folds = assign_folds(texts, labels)
    assert (folds.reshape(3, 200) == folds[:200]).all()
    assert np.bincount(folds).min() > 70
    monkeypatch.setattr(near_duplicates, "_MAX_TASK_ROWS", 250)
    assert np.array_equal(assign_folds(texts[::-1], labels[::-1], blocks=7)[::-1], folds)


def test_a_shared_footer_makes_no_near_duplicates():
    footer, *texts = samples.generate_distinct_texts(101)
    folds = assign_folds([f"{text[:24]} {footer}" for text in texts], ["a", "b"] * 50)
    assert np.bincount(folds).tolist() == [20] * 5


def test_a_class_that_follows_one_template_is_still_validated():
    templates = samples.generate_distinct_texts(2)
    texts = [templates[index % 2] + "！" * index for index in range(100)]
    assert np.bincount(assign_folds(texts, ["a", "b"] * 50)).tolist() == [20] * 5


def test_a_group_shares_a_fold_with_the_group_of_a_repost():
    texts = samples.generate_distinct_texts(100)
    texts[99] = f"转载 {texts[0]}"
    folds = assign_folds(texts, ["a", "b"] * 50, np.arange(100) // 5).reshape(20, 5)
    assert (folds == folds[:, :1]).all()
    assert (len(np.unique(folds)), folds[0, 0]) == (5, folds[19, 0])


def test_a_time_split_validates_on_the_latest_rows_that_repeat_no_earlier_one():
    texts = samples.generate_distinct_texts(100)
    texts, labels = [f"转载 {texts[99]}", *texts], ["b"] + ["a", "b"] * 50
    folds = assign_folds(texts, labels, -np.arange(101), {"input.time_col": "day"})
    assert np.flatnonzero(folds == 0).tolist() == list(range(1, 21))


def test_signatures_estimate_the_jaccard_similarity_of_equal_weights():
    words = [f"w{index}x" for index in range(6000)]
    texts = [
        " ".join(words[start + shift : start + shift + 40])
        for start in range(0, 6000, 60)
        for shift in (0, 20)
    ]
    (block,) = samples.build_corpus(texts, ["a", "b"] * 100).documents.collect()
    df_table = np.ones_like(minhash.count_hashed_df(block))
    signatures = minhash.compute_signatures(block, df_table, 200)
    assert (signatures[::2] == signatures[1::2]).mean() == pytest.approx(20 / 60, abs=0.02)
    assert (signatures[2:] == signatures[:-2]).mean() < 0.002


def test_reposts_do_not_inflate_validation_or_its_sample_size():
    texts = samples.generate_distinct_texts(300)
    labels = random.Random(0).choices("ab", k=300)
    validation = samples.train_in_memory(samples.add_reposts(texts), labels * 3).metadata[
        "validation"
    ]
    low, high = validation["interval"]
    assert validation["measure"] < 0.6
    assert high - low == pytest.approx(2 * 1.96 * 0.5 / 300**0.5, rel=0.1)
