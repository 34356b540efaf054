"""The decision tree learners ID3 (Quinlan, 1986) and C4.5 (Quinlan, 1993).

ID3 splits only on a term's presence; C4.5 may also split at the quartiles of its values. With
several shards, each fits one tree, and the trees vote.
"""

from functools import partial

import numpy as np

from textcls_spark.arrays import Array, hash_to_uniform
from textcls_spark.classifiers.base import score_in_batches
from textcls_spark.classifiers.ensembles import EnsembleModel
from textcls_spark.classifiers.learner import FitResult, Learner, SearchSpace, fit_separately
from textcls_spark.classifiers.shards import build_shards, count_shards
from textcls_spark.classifiers.tree.model import LEAF, TreeModel
from textcls_spark.classifiers.tree.splits import SplitFinder
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.documents import RowMetadata
from textcls_spark.features.examples import Examples, TrainingSet
from textcls_spark.settings import Settings
from textcls_spark.settings.classifiers import TreeSettings

_CONFIDENCE = 0.25  # C4.5's default confidence factor


def fit_tree(data: TrainingSet, settings: Settings) -> FitResult:
    train_shard = partial(_train_shard, data.class_count, settings.tree, settings.classifier.seed)
    shard_count = count_shards(data, settings)
    trees = sorted(
        build_shards(data, shard_count).map(train_shard).collect(),
        key=lambda tree: tree.terms.tobytes(),
    )
    return FitResult(
        trees[0] if len(trees) == 1 else EnsembleModel(tuple(trees), np.ones(len(trees)))
    )


LEARNER = Learner(
    fit_separately(fit_tree),
    lambda settings, statistics: SearchSpace(relative_cost=1000),
    {"selection.terms": 5000, "selection.score": "ig"},
)


def _train_shard(class_count: int, options: TreeSettings, seed: int, shard: Examples) -> TreeModel:
    (x, rows), split_finder = shard, SplitFinder(shard, 4 if options.kind == "c4.5" else 1)
    has_weight = rows.weights > 0
    window = has_weight & (hash_to_uniform(rows.hashes, seed + 4) < options.window)
    while True:
        tree = _grow_tree(split_finder, rows, np.flatnonzero(window), class_count, options)
        remaining_rows = np.flatnonzero(has_weight & ~window)
        predictions = score_in_batches(tree, x.take_rows(remaining_rows), class_count).argmax(
            axis=1
        )
        if not len(misclassified := remaining_rows[predictions != rows.labels[remaining_rows]]):
            return tree
        window[misclassified] = True


def _grow_tree(
    split_finder: SplitFinder,
    rows: RowMetadata,
    window: Array,
    class_count: int,
    options: TreeSettings,
) -> TreeModel:
    node_weights, splits, children = list[Array](), list[tuple[int, float]](), list[list[int]]()
    # Each item is a node's rows, the rows to remove from its parent's (if it directly follows the
    # parent), its depth, its parent and its branch.
    stack: list[tuple[Array, Array | None, int, int, int]] = [(window, None, 0, 0, 0)]
    while stack:
        node_rows, removed_rows, depth, parent, branch = stack.pop()
        if node := len(node_weights):
            children[parent][branch] = node
        node_weights.append(
            np.bincount(rows.labels[node_rows], rows.weights[node_rows], class_count)
        )
        split = None
        if depth < options.deepest and np.count_nonzero(node_weights[-1]) > 1:
            split_finder.reset_rows(
                node_rows
            ) if removed_rows is None else split_finder.remove_rows(removed_rows)
            split = _find_best_split(split_finder, node_weights[-1], options)
        splits.append(split or (0, 0.0))
        children.append([LEAF, LEAF])
        if split:
            passes_split = split_finder.evaluate_split(*split, node_rows)
            smaller_branch = int(2 * passes_split.sum() < len(node_rows))
            smaller_rows, larger_rows = (
                node_rows[passes_split == smaller_branch],
                node_rows[passes_split != smaller_branch],
            )
            stack.append((smaller_rows, None, depth + 1, node, smaller_branch))
            stack.append((larger_rows, smaller_rows, depth + 1, node, 1 - smaller_branch))
    child_table, weight_table = np.array(children), np.array(node_weights)
    terms, thresholds = zip(*splits, strict=True)
    if options.kind == "c4.5":
        _prune_tree(child_table, weight_table)
    leaf_weights = CsrMatrix.from_matrix(weight_table * (child_table[:, :1] == LEAF))
    return TreeModel(np.array(terms), np.array(thresholds, np.float32), child_table, leaf_weights)


def _find_best_split(
    split_finder: SplitFinder, weight_sums: Array, options: TreeSettings
) -> tuple[int, float] | None:
    terms, gains, entropies = split_finder.compute_gains(weight_sums, options.smallest_leaf)
    if (max_gain := gains.max(initial=0)) < 1e-6:
        return None
    # Compare only splits of high gain, or the gain ratio would favour rare terms.
    indices, levels = np.nonzero(gains >= max_gain / 2)
    scores = gains[indices, levels] / (entropies[indices, levels] if options.kind == "c4.5" else 1)
    best_index = np.lexsort((terms[indices], scores < scores.max() * (1 - 1e-9)))[0]
    term = int(terms[indices[best_index]])
    return term, float(split_finder.thresholds[term, levels[best_index]])


def _prune_tree(children: Array, node_weights: Array) -> None:
    """Replace each subtree with a leaf, unless its pessimistic error estimate is lower."""
    from scipy.special import betaincinv

    totals, majority_weights = node_weights.sum(axis=1), np.maximum(node_weights.max(axis=1), 1e-9)
    errors = totals * betaincinv(
        np.maximum(totals - majority_weights, 0) + 1, majority_weights, 1 - _CONFIDENCE
    )
    for node in np.flatnonzero(children[:, 0] != LEAF)[::-1]:
        subtree_errors = errors[children[node]].sum()
        if errors[node] <= subtree_errors:
            children[node] = LEAF
        errors[node] = min(errors[node], subtree_errors)
