"""Comparison of settings on the same segmented documents.

If the corpus fits in one task, trials run in parallel. Otherwise they run sequentially, each
distributed over the cluster. Both modes use `_run_trials`.
"""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.classifiers.base import ClassifierModel, score_in_batches
from textcls_spark.classifiers.learners import (
    apply_learner_defaults,
    check_learner_options,
    check_learner_support,
    get_learner,
)
from textcls_spark.errors import TextclsError, UsageError
from textcls_spark.evaluation.measures import ClassCounts
from textcls_spark.evaluation.predictions import NO_KNOWN_TERMS, OK
from textcls_spark.features.contingency import ClassStatistics, TermCounts
from textcls_spark.features.examples import Examples, sum_tuples
from textcls_spark.features.selection import SelectionConfig, count_terms, select_vocabulary
from textcls_spark.model.decision import DecisionRule
from textcls_spark.settings import Changes, Settings
from textcls_spark.settings.learning import DecisionSettings
from textcls_spark.training.corpus import Corpus
from textcls_spark.training.pipeline import fit_calibration
from textcls_spark.training.splitting import MarkedSplit, Splitter

MAX_TRIALS = 500
_DEFAULT_GRID = {
    "classifier.name": ("svm", "naive-bayes"),
    "selection.score": ("chi", "ig"),
    "selection.terms": ("2000", "20000", "500000"),
}
_FIXED_PREFIXES = ("text.", "input.", "output.", "run.", "decision.", "keywords.", "compare.")
_FIXED_SETTINGS = ("dense.encoder", "dense.max_tokens", "dense.distill")


class Trial(NamedTuple):
    changes: Changes
    settings: Settings


class TrialScore(NamedTuple):
    """Metrics over all validation documents, as `evaluate` defines them."""

    documents: int
    accuracy: float
    macro_f1: float


class _ComparisonPlan(NamedTuple):
    trials: Sequence[Settings]
    fold_count: int  # 0 if a test set is marked by its split key


def build_grid(settings: Settings) -> list[Trial]:
    explicit_values = settings.get_explicit_values()
    axes = settings.compare.grid or {
        name: values for name, values in _DEFAULT_GRID.items() if name not in explicit_values
    }
    for name in axes:
        if name.startswith(_FIXED_PREFIXES) or name in _FIXED_SETTINGS:
            raise UsageError(f"compare reads and segments once, so it cannot vary {name}.")
    trial_count = np.prod([len(values) for values in axes.values()], dtype=float)
    if trial_count > MAX_TRIALS:
        raise UsageError(
            f"--vary produces {trial_count:,.0f} combinations; the maximum is {MAX_TRIALS}."
        )
    points = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    candidates = [(point, apply_learner_defaults(settings.with_changes(point))) for point in points]
    for _, trial_settings in candidates:
        check_learner_options(trial_settings, has_pool=False)
    return [
        Trial({name: trial_settings.get_explicit_values()[name] for name in point}, trial_settings)
        for point, trial_settings in candidates
    ]


def compare_trials(corpus: Corpus, trials: Sequence[Trial], fold_count: int) -> list[TrialScore]:
    """Return each trial's score. `fold_count` is 0 if a test set is marked by its split key."""
    for trial in trials:
        check_learner_support(trial.settings, corpus.statistics)
    plan = _ComparisonPlan([trial.settings for trial in trials], fold_count)
    has_one_fold = not fold_count or trials[0].settings.input.time_col
    work_items = list(product(range(1 if has_one_fold else fold_count), range(len(trials))))
    if not corpus.fits_task:
        results = _run_trials(corpus, plan, work_items)
    else:
        task_count = min(corpus.documents.parallelism, len(work_items))
        items_by_task = [part.tolist() for part in np.array_split(work_items, task_count)]
        task_results = corpus.run_tasks(partial(_run_task, plan, items_by_task), task_count)
        results = [result for task_result in task_results for result in task_result]
    if not results:
        raise TextclsError(
            "There are too few documents for a validation split. Add documents, or pass --test."
        )
    return [
        _compute_score(*sum_tuples([counts for index, counts in results if index == trial]))
        for trial in range(len(trials))
    ]


def _run_task(
    plan: _ComparisonPlan, items_by_task: list[Any], corpus: Corpus, task_index: int
) -> list[Any]:
    return _run_trials(corpus, plan, items_by_task[task_index])


def _run_trials(
    corpus: Corpus, plan: _ComparisonPlan, work_items: Sequence[Sequence[int]]
) -> list[tuple[int, Any]]:
    """Evaluate each (fold, trial index) pair in `work_items`.

    Terms are counted, selected and weighted on the fold's training split only.
    """
    results = []
    split: Splitter | MarkedSplit = MarkedSplit()
    if plan.fold_count:
        split = Splitter.fit(corpus.documents, corpus.statistics, plan.trials[0], plan.fold_count)
    for fold in sorted({fold for fold, _ in work_items}):
        training = corpus.select_folds(split, fold, is_kept=False).recount_classes()
        test, statistics = corpus.select_folds(split, fold, is_kept=True), training.statistics
        if np.count_nonzero(statistics.class_sizes) < 2:
            continue
        term_counts = count_terms(training.documents).cache()
        vocabularies: dict[SelectionConfig, TermCounts] = {}
        for trial_index in (trial for item_fold, trial in work_items if item_fold == fold):
            learner = get_learner(plan.trials[trial_index])
            settings = learner.apply_default_candidate(plan.trials[trial_index], statistics)
            selection_config = SelectionConfig.from_settings(settings)
            if selection_config not in vocabularies:
                vocabularies[selection_config] = select_vocabulary(
                    term_counts, statistics, selection_config, corpus.reducer_count
                )
            vocabulary, validation_scores = vocabularies[selection_config], None
            if statistics.is_multilabel:  # The threshold comes from validation, as in `train`.
                validation_scores = training.tune_settings(vocabulary, settings).validation_scores
            calibration = fit_calibration(validation_scores, statistics)
            decision_rule = DecisionRule(corpus.labels, calibration, None, DecisionSettings())
            vectorizer, training_set = training.vectorize_documents(vocabulary, settings)
            classifier = learner.fit(training_set, settings).model
            evaluate_block = partial(_evaluate_block, classifier, decision_rule, statistics)
            examples = vectorizer.transform_documents(test.documents)
            results.append((trial_index, examples.map(evaluate_block).tree_reduce(sum_tuples)))
    return results


def _evaluate_block(
    classifier: ClassifierModel,
    decision_rule: DecisionRule,
    statistics: ClassStatistics,
    block: Examples,
) -> tuple[Any, ...]:
    """Return the arguments of `_compute_score` for one block."""
    if block.rows.is_targeted.any():
        block = block.take_rows(np.flatnonzero(~block.rows.is_targeted))
    truth = block.rows.to_indicator_matrix(statistics.class_count)
    predicted, has_terms = np.zeros_like(truth), block.x.row_nnz > 0
    if block.x.row_count:
        scores = score_in_batches(classifier, block.x, statistics.class_count)
        if statistics.is_multilabel:
            status = np.where(has_terms, OK, NO_KNOWN_TERMS)
            predicted = decision_rule.apply_to_scores(scores, status).predicted[
                :, : statistics.class_count
            ]
        else:
            predicted[np.arange(block.x.row_count), scores.argmax(axis=1)] = has_terms
    correct_count = int(((predicted == truth).all(axis=1) & has_terms).sum())
    counts = (predicted & truth).sum(axis=0), predicted.sum(axis=0), truth.sum(axis=0)
    return block.x.row_count, correct_count, *counts


def _compute_score(document_count: int, correct_count: int, *counts: Array) -> TrialScore:
    accuracy = correct_count / max(document_count, 1)
    return TrialScore(document_count, accuracy, ClassCounts(*counts).macro_f1)
