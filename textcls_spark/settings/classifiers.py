"""Settings of the classifiers other than `svm`, and of LSI."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from textcls_spark.settings.section import Section, declare_setting, split_commas

# The classifier registry. Each name's learner is the LEARNER of its module in `classifiers`.
BaseLearnerName = Literal[
    "svm", "naive-bayes", "centroid", "least-squares", "perceptron", "mlp", "tree"
]
# These others are valid in voting, but not in bagging or boosting.
MemberLearnerName = Literal[BaseLearnerName, "knn", "keywords", "rules", "genetic"]
ClassifierName = Literal[MemberLearnerName, "bagging", "boosting", "voting"]
_MIN_WEIGHT_HELP = "A document has a term if the term has this much weight in its unit vector."
_LIST_VALIDATOR = BeforeValidator(split_commas)
_WORDS_VALIDATOR = BeforeValidator(lambda words: split_commas(words, "[,，、]"))


class NaiveBayesSettings(Section):
    """The `naive-bayes` classifier."""

    kind: Literal["multinomial", "complement", "bernoulli"] = declare_setting(
        "multinomial", "The event model."
    )
    alpha: float = declare_setting(0.01, "Additive smoothing.", tuned=True, gt=0)
    unlabelled_weight: float = declare_setting(
        0.0, "The weight of an unlabelled document in EM.", tuned=True, ge=0, le=1
    )
    rounds: int = declare_setting(3, "Rounds of EM.", ge=1)


class KnnSettings(Section):
    """The `knn` classifier."""

    k: int = declare_setting(15, "The number of neighbours.", tuned=True, ge=1)


class LeastSquaresSettings(Section):
    """The `least-squares` classifier. Its solver takes the `svm` section's limits."""

    ridge: float = declare_setting(0.3, "The weight of the ridge term.", tuned=True, gt=0)


class PerceptronSettings(Section):
    """The `perceptron` classifier."""

    passes: int = declare_setting(10, "Passes over the rows.", ge=1)


class MlpSettings(Section):
    """The `mlp` classifier."""

    hidden: Annotated[tuple[Annotated[int, Field(ge=1, le=4096)], ...], _LIST_VALIDATOR] = (
        declare_setting((64,), "The size of each hidden layer.", min_length=1)
    )
    passes: int = declare_setting(8, "Passes over the rows.", ge=1)
    rate: float = declare_setting(0.05, "AdaGrad's learning rate.", gt=0)


class TreeSettings(Section):
    """The `tree` classifier."""

    kind: Literal["c4.5", "id3"] = declare_setting(
        "c4.5", "Gain ratio, thresholds and pruning; or information gain on presence."
    )
    window: float = declare_setting(
        1.0, "The initial fraction of rows; misclassified rows are then added.", gt=0, le=1
    )
    smallest_leaf: int = declare_setting(
        2, "The minimum weight, in rows, on each side of a split.", ge=1
    )
    deepest: int = declare_setting(2000, "The maximum depth.", ge=1)


class RulesSettings(Section):
    """The `rules` classifier."""

    terms: int = declare_setting(1000, "The top terms of each class that are mined.", ge=1, le=5000)
    combined_terms: int = declare_setting(
        100, "Of those, the top ones that form pairs and triples.", ge=0, le=300
    )
    min_support: float = declare_setting(
        0.002, "The least share of its class's documents that a rule matches.", ge=0, le=1
    )
    min_documents: int = declare_setting(2, "The least number of them.", ge=1)
    min_confidence: float = declare_setting(0.3, "The least confidence of a rule.", ge=0, le=1)
    coverage: int = declare_setting(
        3, "A document needs no further rule once so many match it.", ge=1
    )
    min_weight: float = declare_setting(0.06, _MIN_WEIGHT_HELP, ge=0)
    vote_power: float = declare_setting(3.0, "The exponent of confidence in a vote.", gt=0)


class GeneticSettings(Section):
    """The `genetic` classifier."""

    terms: int = declare_setting(
        400, "Candidate terms for each class; half as many are against it.", ge=1, le=5000
    )
    min_weight: float = declare_setting(0.06, _MIN_WEIGHT_HELP, ge=0)
    population: int = declare_setting(16, "The number of individuals.", ge=2, le=200)
    generations: int = declare_setting(500, "Children per individual.", ge=1, le=20_000)
    term_cost: float = declare_setting(
        0.3, "A term must raise F1 by this much over the class's size.", ge=0
    )


class EnsembleSettings(Section):
    """The `bagging`, `boosting` and `voting` classifiers."""

    base: BaseLearnerName = declare_setting("tree", "The base learner of `bagging` and `boosting`.")
    rounds: int = declare_setting(10, "The number of base learners.", ge=1, le=1000)
    members: Annotated[tuple[MemberLearnerName, ...], _LIST_VALIDATOR] = declare_setting(
        ("svm", "naive-bayes", "least-squares"), "The member classifiers of `voting`.", min_length=2
    )


class KeywordsSettings(Section):
    """The `keywords` classifier, and the seeds of self-training."""

    file: str | None = declare_setting(
        None, "A YAML file that maps classes to keywords.", flag="--keywords"
    )
    words: dict[str, Annotated[tuple[str, ...], _WORDS_VALIDATOR]] = declare_setting(
        {}, "An inline mapping of classes to keywords."
    )


class LsiSettings(Section):
    """Latent semantic indexing, before any classifier."""

    kind: Literal["none", "plain", "class-aware"] = declare_setting(
        "none", "`class-aware` favours small classes and keeps the centroids.", flag="--lsi"
    )
    dimensions: int = declare_setting(200, "The number of dimensions.", tuned=True, ge=1, le=2000)
