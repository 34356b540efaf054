"""Learning from the pool of unlabelled documents, where validation says that it helps."""

from typing import Any, NamedTuple

import numpy as np

from textcls_spark.features.documents import Documents, RowMetadata, segment_batches
from textcls_spark.features.keywords import find_keyword_classes
from textcls_spark.progress import StageTimer
from textcls_spark.settings import Settings
from textcls_spark.text.strings import StringArray
from textcls_spark.training.corpus import Corpus
from textcls_spark.training.sampling import compute_pool_rate
from textcls_spark.training.self_training import PoolPlan
from textcls_spark.training.spec import TrainingSpec
from textcls_spark.training.tuning import list_candidates


class PoolOutcome(NamedTuple):
    spec: TrainingSpec
    metadata: dict[str, Any]


def select_labelled_rows(block: Documents) -> Documents:
    return block.filter_rows(block.rows.is_labelled)


def learn_from_pool(
    corpus: Corpus,
    plain: TrainingSpec | None,
    terms_only: TrainingSpec | None,
    settings: Settings,
    timer: StageTimer,
) -> PoolOutcome:
    """`plain` uses the labelled rows, and `terms_only` their terms; None if no row has a label."""
    statistics = corpus.statistics
    variants = plain.tuning_result.variants if plain else list_candidates(settings, statistics)[0]
    sampling = plain.sampling if plain else corpus.plan_sampling(None, settings)
    if not plain:
        sampling = sampling._replace(statistics=statistics._replace(document_count=0))
    row_nnz, pool_size = corpus.nnz / statistics.document_count, statistics.unlabelled_count
    rate = compute_pool_rate(pool_size, row_nnz, corpus.dense_row_nnz, statistics.class_count)
    seeds = _build_seeds(corpus, settings)
    pool_plan = PoolPlan(corpus.labels.names, variants[0], corpus.dense, seeds, rate)
    with timer("self-training"):
        spec = TrainingSpec.from_pool(corpus, sampling.with_pool(pool_plan), variants)
    metadata: dict[str, Any] = {"documents": pool_size}
    if settings.dense.distill:
        teacher = _choose_spec(spec, plain)
        metadata["teacher_measure"] = teacher.tuning_result.score
        pool_plan = pool_plan._replace(
            settings=teacher.tuning_result.settings, self_trains=teacher is spec, distills=True
        )
        with timer("distilling"):
            spec.corpus.documents.release_cache()
            spec = TrainingSpec.from_pool(corpus, sampling.with_pool(pool_plan), variants)
        plain = terms_only
    chosen = _choose_spec(spec, plain)
    metadata |= {
        "used": chosen.corpus.statistics.document_count - int(statistics.class_sizes.sum()),
        "measure_with": spec.tuning_result.score,
        "measure_without": plain and plain.tuning_result.score,
    }
    return PoolOutcome(chosen, metadata)


def _choose_spec(with_pool: TrainingSpec, plain: TrainingSpec | None) -> TrainingSpec:
    score, plain_score = with_pool.tuning_result.score, plain and plain.tuning_result.score
    return plain if plain and plain_score and plain_score > (score or 0) else with_pool


def _build_seeds(corpus: Corpus, settings: Settings) -> Documents | None:
    if not (words := settings.keywords.words):
        return None
    classes = find_keyword_classes(settings, corpus.labels.names)
    features = np.full((len(words), corpus.dense_row_nnz), np.nan, np.float32)
    texts = StringArray.from_texts(["\n".join(class_words) for class_words in words.values()])
    rows = RowMetadata.build_unlabelled(classes, classes).with_labels(classes)
    (seeds,) = segment_batches(corpus.analyzer, [(texts, rows._replace(features=features))])
    return seeds
