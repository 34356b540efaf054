"""The off-topic detector's fit, on the familiarity of each fold's validation rows."""

from functools import partial

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.engine.thread_blocks import ThreadBlocks
from textcls_spark.features.documents import RowMetadata
from textcls_spark.features.off_topic import OffTopicDetector, TermScores
from textcls_spark.text.terms import TermIndex
from textcls_spark.training.splitting import Fold


def fit_off_topic_detector(
    thread_count: int, folds: list[Fold], classes: Array, vocabulary_keys: Array, class_sizes: Array
) -> tuple[OffTopicDetector | None, Array]:
    """Return the detector, and its probability for each validation row.

    `classes` are their predictions. `vocabulary_keys` and `class_sizes` are the final model's.
    """
    fold_classes = np.split(
        classes, np.cumsum([fold.validation.row_count for fold in folds[:-1]], dtype=int)
    )
    work = ThreadBlocks.from_blocks(thread_count, list(zip(folds, fold_classes, strict=True)))
    familiarities = np.concatenate(
        work.map(partial(_score_fold, TermIndex(vocabulary_keys))).collect()
    )
    rows = RowMetadata.concatenate_parts([fold.validation_rows for fold in folds])
    lengths = np.concatenate([fold.validation.lengths for fold in folds])
    is_used = np.concatenate([fold.validation.row_nnz > 0 for fold in folds]) & ~rows.is_targeted
    detector = OffTopicDetector.fit(
        familiarities[is_used],
        classes[is_used],
        lengths[is_used],
        rows.weights[is_used],
        np.mean([fold.statistics.class_sizes for fold in folds], axis=0),
        class_sizes,
    )
    if detector is None:
        return None, np.ones(len(classes))
    return detector, detector.compute_probabilities(familiarities, classes, lengths)


def _score_fold(final_terms: TermIndex, work: tuple[Fold, Array]) -> Array:
    """A term that the final model lacks is unknown here too."""
    fold, classes = work
    vocabulary = fold.vocabulary.prune_cells(fold.statistics)
    is_kept = final_terms.find_indices(vocabulary.terms.keys) >= 0
    scales = is_kept.repeat(np.diff(vocabulary.offsets))
    return TermScores.from_counts(vocabulary, scales).compute_familiarities(
        fold.validation, classes
    )
