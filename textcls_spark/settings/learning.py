"""Settings of the learners, and of how their scores become predictions."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from textcls_spark.settings.classifiers import ClassifierName
from textcls_spark.settings.section import Section, declare_setting


class ClassifierSettings(Section):
    """The choice of classifier."""

    name: ClassifierName = declare_setting("svm", "The classifier.", flag="--classifier")
    seed: int = declare_setting(
        0, "The seed of validation and of every learner.", flag="--seed", ge=0, lt=2**31
    )
    shard_entries: int = declare_setting(
        50_000_000,
        "Non-zeros in a shard of `perceptron`, `mlp`, `tree`, Crammer-Singer; caps `knn` blocks.",
        ge=1,
    )


class SvmSettings(Section):
    """The `svm` classifier."""

    strategy: Literal["dag", "vote", "one-vs-rest", "crammer-singer"] = declare_setting(
        "dag", "The multiclass strategy. Multilabel data always uses `one-vs-rest`."
    )
    c: float = declare_setting(1.0, "The cost of a margin violation.", tuned=True, gt=0)
    loss: Literal["squared-hinge", "hinge", "squared"] = declare_setting(
        "squared-hinge", "The loss."
    )
    kernel: Literal["linear", "rbf"] = declare_setting(
        "linear", "`rbf` applies a Nyström map first."
    )
    gamma: float = declare_setting(
        1.0, "The kernel is exp(-gamma times the squared distance).", gt=0
    )
    landmarks: int = declare_setting(
        1000, "Training rows that span the Nyström map.", ge=2, le=10_000
    )
    balance: float = declare_setting(
        1.0, "1 gives both sides the same total cost, 0 each document.", tuned=True, ge=0, le=2
    )
    intercept: bool = declare_setting(False, "Whether each SVM has an intercept.", tuned=True)
    class_weights: dict[str, Annotated[float, Field(gt=0)]] = declare_setting(
        {}, "Cost multipliers by class."
    )
    bayes: float = declare_setting(
        0.0, "The weight of naive Bayes scores in each pair's margin.", tuned=True, ge=0
    )
    one_vs_rest: float = declare_setting(
        0.0, "The weight of one-vs-rest scores in each pair's margin.", tuned=True, ge=0
    )
    prior: float = declare_setting(
        0.0, "The weight of the log class size in a class's margins.", tuned=True, ge=-1, le=1
    )
    order: Literal["labels", "distance", "accuracy"] = declare_setting(
        "distance", "The DAG starts with the outer labels, the farthest or the most accurate pair."
    )
    doubt: float = declare_setting(0.0, "The DAG follows both branches below this margin.", ge=0)
    rivals: int | None = declare_setting(
        None, "Nearest classes paired by an SVM. Unset: 1,056 / classes, and at least 3.", ge=1
    )
    prune: float = declare_setting(
        0.01, "The fraction of a pair's squared weights dropped, smallest first.", ge=0, lt=1
    )
    most_weights: int = declare_setting(
        10_000_000, "The maximum number of weights over all SVMs.", ge=1
    )
    tolerance: float = declare_setting(
        0.1, "Stop when projected gradients span less than this.", tuned=True, gt=0
    )
    most_passes: int = declare_setting(1000, "The maximum passes over the rows of one SVM.", ge=1)
    largest_task: int = declare_setting(
        100_000_000, "An SVM with more non-zeros than this is fitted over row shards.", ge=1
    )
    shard_groups: int | None = declare_setting(
        None,
        "Groups of shards that are solved in parallel. Unset: 8 per 200 million non-zeros, to 512.",
        ge=1,
        le=10_000,
    )
    gap: float = declare_setting(
        0.1, "A sharded fit stops at this mean duality gap, relative to the objectives.", gt=0, lt=1
    )
    most_rounds: int = declare_setting(30, "The maximum passes of a sharded fit.", ge=1)


class TuningSettings(Section):
    """Validation, which tunes settings and calibrates confidence."""

    folds: int = declare_setting(
        5, "The maximum number of the 5 folds to use. 0 skips tuning and calibration.", ge=0, le=5
    )
    sample_entries: int | None = declare_setting(
        None, "Non-zeros in the sample. Unset: a tenth of all, from 4 to 16 million.", ge=1
    )


TARGET_SETTINGS = ("min_precision", "min_class_precision", "focus_precision", "focus_recall")
# The settings of each group determine the same threshold: for abstention, or for the focus class.
EXCLUSIVE_SETTINGS = (
    ("min_confidence", "min_precision", "min_class_precision"),
    ("focus_precision", "focus_recall"),
)


class DecisionSettings(Section):
    """Decision rules on probabilities. Given to `train`, these become the model's defaults."""

    top_k: int | None = declare_setting(
        None, "Also output the k most probable labels.", flag="--top-k", ge=1
    )
    top_terms: int | None = declare_setting(
        None,
        "Also output the terms that contribute most to the prediction.",
        flag="--top-terms",
        ge=1,
    )
    min_confidence: float | None = declare_setting(
        None,
        "Mark documents below this confidence for review.",
        flag="--min-confidence",
        ge=0,
        le=1,
    )
    min_precision: float | None = declare_setting(
        None,
        "Mark the fewest documents for review with which validation supports this precision.",
        flag="--min-precision",
        gt=0,
        le=1,
    )
    min_class_precision: float | None = declare_setting(
        None,
        "As min_precision, for each class. A class that cannot support it is always marked.",
        flag="--min-class-precision",
        gt=0,
        le=1,
    )
    focus: str | None = declare_setting(
        None,
        "A class of interest: output its probability and its area under the PR curve.",
        flag="--focus",
    )
    focus_precision: float | None = declare_setting(
        None, "Predict the focus class at this precision.", flag="--focus-precision", gt=0, le=1
    )
    focus_recall: float | None = declare_setting(
        None, "Predict the focus class at this recall.", flag="--focus-recall", gt=0, le=1
    )
    bound_level: float = declare_setting(
        0.95,
        "The level of the lower bound that a precision or a recall must reach. 0 uses no bound.",
        ge=0,
        lt=1,
    )
    encode_below: float | None = declare_setting(
        None,
        "Encode only the documents for which the terms alone give less than this confidence.",
        flag="--encode-below",
        ge=0,
        le=1,
    )
    parent_below: float = declare_setting(
        0.5, "In a hierarchy, predict the parent below this confidence.", ge=0, le=1
    )

    @model_validator(mode="after")
    def _check_exclusive_targets(self) -> "DecisionSettings":
        if [self.min_confidence, self.min_precision, self.min_class_precision].count(None) < 2:
            raise ValueError(
                "give only one of min_confidence, min_precision and min_class_precision"
            )
        if self.encode_below is not None and any(getattr(self, name) for name in TARGET_SETTINGS):
            raise ValueError(
                "a precision or a recall is validated with every document encoded, so give it "
                "without encode_below"
            )
        if self.focus_precision and self.focus_recall:
            raise ValueError("give focus_precision or focus_recall, not both")
        return self
