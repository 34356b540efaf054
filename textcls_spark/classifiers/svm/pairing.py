"""Selection of the class pairs that get an SVM, and of the DAG's evaluation order."""

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.classifiers.svm.problems import Solution
from textcls_spark.settings.learning import SvmSettings

_MAX_FULLY_PAIRED_CLASSES, _MIN_RIVALS = 33, 3


def get_rival_count(rivals: int | None, class_count: int) -> int:
    """By default the number of pairs stops growing with `class_count`, down to _MIN_RIVALS."""
    max_ordered_pairs = _MAX_FULLY_PAIRED_CLASSES * (_MAX_FULLY_PAIRED_CLASSES - 1)
    return rivals or max(max_ordered_pairs // class_count, _MIN_RIVALS)


def select_nearest_pairs(similarity: Array, rivals: int | None) -> Array:
    neighbour_count = get_rival_count(rivals, len(similarity))
    off_diagonal = np.where(np.eye(len(similarity), dtype=bool), -np.inf, similarity)
    is_neighbour = np.zeros(similarity.shape, np.bool_)
    np.put_along_axis(
        is_neighbour, np.argsort(-off_diagonal, kind="stable")[:, :neighbour_count], True, axis=1
    )
    return np.argwhere(np.triu(is_neighbour | is_neighbour.T, 1))


def compute_dag_order(
    svm: SvmSettings, pairs: Array, similarity: Array, solutions: list[Solution]
) -> Array:
    """Return the class order: the most separable pair at the two ends, and so on inwards."""
    if svm.order == "labels":
        return np.arange(len(similarity))
    errors = np.zeros_like(similarity)
    errors[tuple(pairs.T)] = [1 - solution.accuracy for solution in solutions]
    first, second = np.triu_indices(len(similarity), 1)
    sorted_pairs = np.lexsort((similarity[first, second], errors[first, second]))
    left, right, is_unassigned = [], [], np.ones(len(similarity), np.bool_)
    for batch in np.array_split(sorted_pairs, len(similarity)):
        for pair in batch[is_unassigned[first[batch]] & is_unassigned[second[batch]]]:
            if is_unassigned[first[pair]] and is_unassigned[second[pair]]:
                left.append(first[pair])
                right.append(second[pair])
                is_unassigned[[first[pair], second[pair]]] = False
    return np.array([*left, *np.flatnonzero(is_unassigned), *reversed(right)])
