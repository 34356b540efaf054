"""The interface that every learner implements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from textcls_spark.classifiers.base import ClassifierModel
from textcls_spark.features.contingency import ClassStatistics
from textcls_spark.features.examples import TrainingSet
from textcls_spark.settings import Changes, Settings


class FitResult(NamedTuple):
    model: ClassifierModel
    warnings: tuple[str, ...] = ()


class SearchSpace(NamedTuple):
    """The candidates for validation: the product of `feature_configs` and `variants`.

    The first item of each is the default.
    """

    feature_configs: Sequence[Changes] = ({},)  # Each is vectorized separately.
    variants: Sequence[Changes] = ({},)  # These are fitted together, and may share work.
    # The cost per non-zero, as the number of SVMs that process it. It bounds the fold count.
    relative_cost: float = 1.0


FitVariants = Callable[[TrainingSet, Sequence[Settings]], list[FitResult]]


@dataclass(frozen=True)
class Learner:
    fit_variants: FitVariants
    build_search_space: Callable[[Settings, ClassStatistics], SearchSpace] = (
        lambda settings, statistics: SearchSpace()
    )
    defaults: Changes = field(default_factory=dict)  # for settings that apply before fitting
    supports_multilabel: bool = False
    uses_unlabelled: bool = False  # in its own fit
    self_trains: bool = False  # It fits on the labels that `training.unlabelled` gives such rows.
    supports_dense: bool = False

    def fit(self, data: TrainingSet, settings: Settings) -> FitResult:
        return self.fit_variants(data, [settings])[0]

    def apply_default_candidate(self, settings: Settings, statistics: ClassStatistics) -> Settings:
        search_space = self.build_search_space(settings, statistics)
        return settings.with_defaults(
            {**search_space.variants[0], **search_space.feature_configs[0]}
        )

    def fit_untuned(self, data: TrainingSet, settings: Settings) -> FitResult:
        return self.fit(data, self.apply_default_candidate(settings, data.statistics))


def fit_separately(fit: Callable[[TrainingSet, Settings], FitResult]) -> FitVariants:
    """Return a `FitVariants` that calls `fit` per variant, for variants that share no work."""
    return lambda data, variants: [fit(data, settings) for settings in variants]
