"""The multi-class SVM learner: one-vs-one (DAG or voting), one-vs-rest or Crammer-Singer."""

from collections.abc import Sequence

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.classifiers.learner import FitResult, Learner
from textcls_spark.classifiers.linear import LinearModel
from textcls_spark.classifiers.mapping import fit_mapped, fit_nystroem
from textcls_spark.classifiers.svm import class_scores, crammer_singer, pairing
from textcls_spark.classifiers.svm.dag import PairwiseModel
from textcls_spark.classifiers.svm.negatives import NegativeSampler
from textcls_spark.classifiers.svm.problems import REST, SAMPLED_REST, stack_solutions
from textcls_spark.classifiers.svm.search_space import build_search_space, is_pairwise
from textcls_spark.classifiers.svm.solving import list_warnings, solve_problems
from textcls_spark.features.examples import TrainingSet
from textcls_spark.settings import Settings


def fit_variants(data: TrainingSet, variants: Sequence[Settings]) -> list[FitResult]:
    if variants[0].svm.kernel == "rbf":
        return fit_mapped(fit_nystroem(data, variants[0]), _fit_linear, data, variants)
    return _fit_linear(data, variants)


LEARNER = Learner(
    fit_variants,
    build_search_space,
    supports_multilabel=True,
    self_trains=True,
    supports_dense=True,
)


def _fit_linear(data: TrainingSet, variants: Sequence[Settings]) -> list[FitResult]:
    """Fit `variants`, which differ only in C (warm-started) and the blend (no refit needed)."""
    svm = variants[0].svm
    if is_pairwise(variants[0], data.statistics):
        return _fit_pairs(data, variants)
    if svm.strategy == "crammer-singer" and not data.statistics.is_multilabel:
        return [crammer_singer.fit_crammer_singer(data, settings) for settings in variants]
    class_pairs = _pair_each_class(data.class_count, REST)
    fits = {
        c: FitResult(
            stack_solutions(solutions, data.feature_count),
            list_warnings(data.labels, class_pairs, solutions, svm),
        )
        for c, solutions in solve_problems(data, class_pairs, variants).items()
    }
    return [fits[variant.svm.c] for variant in variants]


def _fit_pairs(data: TrainingSet, variants: Sequence[Settings]) -> list[FitResult]:
    def add_score_cache(model: LinearModel) -> LinearModel:
        return model.with_score_cache() if len(variants) > 1 else model

    svm, centroids = variants[0].svm, class_scores.prune_centroids(data.profile.centroids)
    similarity = class_scores.compute_similarities(centroids)
    pairs = class_pairs = pairing.select_nearest_pairs(similarity, svm.rivals)
    has_all_pairs = len(pairs) == data.class_count * (data.class_count - 1) // 2
    cosines, sampler, bayes = class_scores.build_cosine_model(centroids), None, None
    fallback = None if has_all_pairs else add_score_cache(cosines)
    if any(variant.svm.one_vs_rest for variant in variants):
        sampler = NegativeSampler.from_cosines(cosines, data, variants[0].classifier.seed)
        class_pairs = np.vstack([pairs, _pair_each_class(data.class_count, SAMPLED_REST)])
    if any(variant.svm.bayes for variant in variants):
        bayes = class_scores.build_bayes_model(centroids)
        bayes = bayes and add_score_cache(bayes)
    fits = {}
    for c, solutions in solve_problems(data, class_pairs, variants, sampler).items():
        warnings = list_warnings(data.labels, class_pairs, solutions, svm)
        svms, rest_svms = (
            add_score_cache(stack_solutions(part, data.feature_count)) if part else None
            for part in (solutions[: len(pairs)], solutions[len(pairs) :])
        )
        assert svms
        order = pairing.compute_dag_order(svm, pairs, similarity, solutions[: len(pairs)])
        for index, variant in enumerate(variant.svm for variant in variants):
            if variant.c != c:
                continue
            members = [(variant.bayes, bayes), (variant.one_vs_rest, rest_svms)]
            members.append((1.0, rest_svms and fallback))  # It evens out paired and other classes.
            class_model = class_scores.blend_models(members, is_shared=len(variants) > 1)
            biases = class_scores.compute_biases(data.statistics, variant.prior)
            model = PairwiseModel(
                pairs, svms, class_model, 1.0, biases, fallback, order, svm.doubt,
                uses_voting=svm.strategy == "vote",
            )  # fmt: skip
            fits[index] = FitResult(model, warnings)
    return [fits[index] for index in range(len(variants))]


def _pair_each_class(class_count: int, negative_class: int) -> Array:
    return np.column_stack([np.arange(class_count), np.full(class_count, negative_class)])
