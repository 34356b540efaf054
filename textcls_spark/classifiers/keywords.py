"""The keyword learner: predict the class whose keywords have the largest weight sum in a row."""

import numpy as np

from textcls_spark.classifiers.learner import FitResult, Learner, fit_separately
from textcls_spark.classifiers.linear import LinearModel
from textcls_spark.errors import UsageError
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.examples import TrainingSet
from textcls_spark.features.keywords import convert_to_terms, find_keyword_classes
from textcls_spark.settings import Settings
from textcls_spark.text.terms import TermIndex


def fit_keywords(data: TrainingSet, settings: Settings) -> FitResult:
    from scipy.sparse import lil_matrix

    if data.terms is None:
        raise UsageError("--classifier keywords needs terms, which LSI replaces. Remove --lsi.")
    term_index = TermIndex(data.terms.keys)
    weights = lil_matrix((data.feature_count, data.class_count), dtype=np.float32)
    classes = find_keyword_classes(settings, data.labels)
    for class_index, words in zip(classes, settings.keywords.words.values(), strict=True):
        weights[
            term_index.find_indices(convert_to_terms(words, settings.text).keys), class_index
        ] = 1
    return FitResult(LinearModel.from_weights(CsrMatrix.from_matrix(weights)))


_NO_EMPHASIS = {"emphasis.concentration": 0, "emphasis.idf_power": 0, "emphasis.lead": 0}
LEARNER = Learner(
    fit_separately(fit_keywords),
    defaults={**_NO_EMPHASIS, "text.char_ngrams": False},
    supports_multilabel=True,
)
