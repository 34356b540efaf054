"""The registry of learners, by classifier name."""

from dataclasses import replace
from importlib import import_module
from typing import get_args

from textcls_spark.classifiers import ensembles
from textcls_spark.classifiers.learner import Learner
from textcls_spark.classifiers.mapping import wrap_with_lsi
from textcls_spark.errors import UsageError
from textcls_spark.features.contingency import ClassStatistics
from textcls_spark.settings import Settings
from textcls_spark.settings.classifiers import MemberLearnerName

LEARNERS: dict[str, Learner] = {
    name: import_module(f"{__package__}.{name.replace('-', '_')}").LEARNER
    for name in get_args(MemberLearnerName)
}
LEARNERS |= {
    "bagging": ensembles.build_ensemble_learner(LEARNERS, ensembles.fit_bagging),
    "boosting": ensembles.build_ensemble_learner(LEARNERS, ensembles.fit_boosting),
    "voting": ensembles.build_ensemble_learner(LEARNERS, ensembles.fit_voting),
}


def get_learner(settings: Settings) -> Learner:
    learner = LEARNERS[settings.classifier.name]
    if settings.classifier.name in ("bagging", "boosting"):
        learner = replace(learner, defaults=LEARNERS[settings.ensemble.base].defaults)
    return learner if settings.lsi.kind == "none" else wrap_with_lsi(learner)


def apply_learner_defaults(settings: Settings) -> Settings:
    """Return `settings` with the learner's defaults that apply before the input is read.

    An example is a lower `selection.terms`.
    """
    defaults = dict(get_learner(settings).defaults)
    if settings.selection.scope == "per-class":
        defaults.pop("selection.score", None)
    return settings.with_defaults(defaults)


def check_learner_support(settings: Settings, statistics: ClassStatistics) -> None:
    name, learner = settings.classifier.name, get_learner(settings)
    if statistics.is_multilabel and not learner.supports_multilabel:
        supported_names = ", ".join(
            other_name for other_name in LEARNERS if LEARNERS[other_name].supports_multilabel
        )
        raise UsageError(
            f"{name} predicts one label per document. For multi-label data, use one of: "
            f"{supported_names}."
        )


def check_learner_options(settings: Settings, has_pool: bool) -> None:
    """Refuse, before any work, what the chosen classifier cannot use."""
    name, learner = settings.classifier.name, get_learner(settings)
    if has_pool and not (learner.uses_unlabelled or learner.self_trains):
        raise UsageError(
            f"{name} cannot learn from --unlabelled. Use --classifier svm or naive-bayes."
        )
    if settings.has_dense_features and not (
        learner.supports_dense and settings.svm.kernel == "linear"
    ):
        flag = "--encoder" if settings.dense.encoder else "--feature-cols"
        raise UsageError(f"{flag} needs --classifier svm, with the linear kernel and no --lsi.")
    if settings.dense.distill and not (has_pool and settings.has_dense_features):
        raise UsageError(
            "--distill needs a teacher from --encoder or --feature-cols, and documents for it to "
            "label from --unlabelled."
        )
    has_encoder = settings.dense.encoder and not settings.dense.distill
    if settings.decision.encode_below is not None and not has_encoder:
        raise UsageError("--encode-below needs --encoder, and no --distill.")
