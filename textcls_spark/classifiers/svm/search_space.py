"""The SVM settings that validation chooses among."""

from itertools import product

from textcls_spark.classifiers.learner import SearchSpace
from textcls_spark.classifiers.svm.pairing import get_rival_count
from textcls_spark.features.contingency import ClassStatistics
from textcls_spark.settings import Changes, Settings

_WEAK_EMPHASIS: Changes = {
    "emphasis.concentration": 0.25,
    "emphasis.idf_power": 0.5,
    "emphasis.lead": 0,
}
_COMMON_TERMS: Changes = {"emphasis.idf_power": 0.5, "emphasis.smoothing": 5, "emphasis.lead": 0.8}
_NO_EMPHASIS: Changes = {"emphasis.concentration": 0, "emphasis.lead": 0}
_WITH_INTERCEPT: Changes = {"svm.intercept": True, "svm.balance": 0.5}


def is_pairwise(settings: Settings, statistics: ClassStatistics) -> bool:
    return settings.svm.strategy in ("dag", "vote") and not statistics.is_multilabel


def build_search_space(settings: Settings, statistics: ClassStatistics) -> SearchSpace:
    if settings.svm.kernel == "rbf":  # Sparse texts map to nearby points.
        return SearchSpace([_WITH_INTERCEPT], [{"svm.c": c} for c in (30, 10)], relative_cost=1000)
    class_count, sizes = statistics.class_count, statistics.class_sizes
    configs = [{}, _COMMON_TERMS, {"emphasis.lead": 0}, _WEAK_EMPHASIS]
    intercept_configs = [{**config, **_WITH_INTERCEPT} for config in configs]
    if not is_pairwise(settings, statistics):
        return SearchSpace(intercept_configs, [{"svm.c": c} for c in (1, 0.3, 3)], class_count)
    priors: tuple[float, ...]
    is_balanced = sizes.max() < 2 * sizes.min()
    if class_count == 2:
        priors = (0,) if is_balanced else (0, -0.03, 0.03, -0.08)
        variants = _build_grid(c=(0.3, 1, 3), bayes=(0.3, 0, 1), prior=priors)
        return SearchSpace(intercept_configs[::-1], variants)
    # A small class's new documents have smaller margins than a large one's. The prior offsets that.
    priors = (0,) if is_balanced else (-0.1, 0, -0.05, -0.16)
    # In the blend, a tighter tolerance costs a quarter more time and gains no accuracy.
    variants = _build_grid(tolerance=(0.5,), one_vs_rest=(1, 3), bayes=(0.6, 0, 2), prior=priors)
    pairs_per_row = min(class_count - 1, 1.5 * get_rival_count(settings.svm.rivals, class_count))
    configs = [*configs[:3], {**_NO_EMPHASIS, **_WITH_INTERCEPT}]
    return SearchSpace(
        # A second C for each config would double the cost, so the configs differ in it.
        [{**config, "svm.c": c} for config, c in zip(configs, (0.5, 2, 2, 2), strict=True)],
        variants,
        relative_cost=0.7 * (pairs_per_row + 1.5 * class_count**0.5),  # with only one C
    )


def _build_grid(**axes: tuple[float, ...]) -> list[Changes]:
    names = [f"svm.{name}" for name in axes]
    return [dict(zip(names, values, strict=True)) for values in product(*axes.values())]
