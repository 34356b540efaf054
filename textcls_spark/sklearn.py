"""A scikit-learn estimator. Only this module needs scikit-learn."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets, type_of_target
    from sklearn.utils.validation import check_is_fitted, column_or_1d
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"{error}. Install 'textcls-spark[sklearn]'.", name=error.name
    ) from None

from textcls_spark.api import fit_model, flatten_changes
from textcls_spark.arrays import Array
from textcls_spark.evaluation.calibration import MultilabelCalibration
from textcls_spark.io.decoding import Decoder
from textcls_spark.io.labels import LabelRules, clean_labels
from textcls_spark.io.local.python_values import convert_values
from textcls_spark.settings import DECLARED, LEARNING_SECTIONS

# Each learning setting by its parameter's name: `svm.c` is `svm_c`.
_SETTINGS = {
    name.replace(".", "_"): name for name in DECLARED if name.split(".")[0] in LEARNING_SECTIONS
}


class TextClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The whole pipeline, from raw texts to classes.

    Parameters
    ----------
    settings : mapping, optional
        Settings by dotted name, as for `textcls_spark.train_model`.
    **params
        Any learning setting with an underscore for its dot, such as `svm_c` or `classifier_name`.
        One that is not None takes precedence over `settings`.

    Attributes
    ----------
    classes_ : ndarray
        The classes, in the order of the columns of `predict_proba`.
    model_ : TrainedModel
        The fitted model, which `model_.save(path)` stores for `textcls predict`.

    Examples
    --------
    >>> from textcls_spark.sklearn import TextClassifier
    >>> estimator = TextClassifier(svm_c=2).fit(["足球比赛", "股票基金"], ["体育", "财经"])
    >>> estimator.predict(["足球"]).tolist()
    ['体育']
    """

    def __init__(self, settings: Mapping[str, Any] | None = None, **params: Any) -> None:
        if unknown := sorted(params.keys() - _SETTINGS.keys()):
            raise TypeError(f"TextClassifier has no parameter {unknown[0]}; svm.c is svm_c.")
        self.settings = settings
        self.__dict__.update(dict.fromkeys(_SETTINGS) | params)

    def fit(self, X: Any, y: Any, sample_weight: Iterable[float] | None = None) -> TextClassifier:
        """Train on texts.

        Parameters
        ----------
        X : iterable of str, or an array or DataFrame with one column
        y : array-like of shape (n_samples,), or an indicator matrix (n_samples, n_classes)
            Unlike the command, this takes labels such as "NA" literally.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        y = y.toarray() if hasattr(y, "toarray") else y
        check_classification_targets(y)
        if type_of_target(y) == "multilabel-indicator":
            self.classes_ = np.arange(np.shape(y)[1])
            labels: Any = list(map(np.flatnonzero, np.asarray(y)))
        else:
            self.classes_ = np.unique(labels := column_or_1d(y, warn=True))
        values = {name: getattr(self, parameter) for parameter, name in _SETTINGS.items()}
        changes = {"input.literal_labels": True, **flatten_changes(self.settings or {})}
        if changes.get("input.label_separator"):
            raise ValueError(
                "settings has input.label_separator, which TextClassifier does not support. "
                "Give y as an indicator matrix, as from MultiLabelBinarizer."
            )
        changes |= {name: value for name, value in values.items() if value is not None}
        self.model_ = fit_model(_get_texts(X), labels, changes, weights=sample_weight)
        self._reject_merged_classes()
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return calibrated probabilities.

        Parameters
        ----------
        X : iterable of str, or an array or DataFrame with one column

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A text with no known term gets the class frequencies of the training data.
        """
        check_is_fitted(self)
        model, class_count = self.model_, len(self.model_.labels.names)
        statistics = model.vectorizer.statistics
        total = statistics.weight_sum if model.is_multilabel else statistics.class_weight_sums.sum()
        priors, parts = statistics.class_weight_sums / total, [np.empty((0, class_count))]
        for scored in model.score_texts(_get_texts(X)):
            probabilities = scored.predictions.conditional_probabilities[:, :class_count]
            parts.append(np.where(scored.predictions.is_scored[:, None], probabilities, priors))
        class_indices = self._find_class_indices()
        return np.where(class_indices >= 0, np.concatenate(parts)[:, class_indices], 0)

    def predict(self, X: Any) -> Array:
        """Return a class for every text. `model_.predict` can abstain, and this does not.

        Parameters
        ----------
        X : iterable of str, or an array or DataFrame with one column

        Returns
        -------
        ndarray of shape (n_samples,), or an indicator matrix if `y` was one
        """
        probabilities = self.predict_proba(X)
        if isinstance(calibration := self.model_.calibration, MultilabelCalibration):
            return (probabilities >= calibration.threshold).astype(int)
        return self.classes_[probabilities.argmax(axis=1)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.classifier_tags.multi_label = True
        return tags

    def _reject_merged_classes(self) -> None:
        indices = self._find_class_indices()
        if (class_counts := np.bincount(indices[indices >= 0], minlength=1)).max() > 1:
            merged = self.classes_[indices == class_counts.argmax()].tolist()
            del self.model_, self.classes_
            raise ValueError(
                f"y has the labels {merged}, which normalize to one class. Use one spelling, or "
                "encode y with LabelEncoder."
            )

    def _find_class_indices(self) -> Array:
        """Return the model's index of each of `classes_`, or -1 for one that had no usable text."""
        rules, decoder = LabelRules(is_literal=True), Decoder("y", "utf-8")
        names = clean_labels(convert_values(self.classes_), rules, decoder).names.to_pylist()
        return np.array(self.model_.labels.find_indices(cell[0] if cell else "" for cell in names))


def _get_texts(X: Any) -> Any:
    return np.asarray(X)[:, 0] if getattr(X, "shape", ())[1:] == (1,) else X


# scikit-learn reads an estimator's parameters from this signature.
TextClassifier.__init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [
        *list(inspect.signature(TextClassifier.__init__).parameters.values())[:-1],
        *(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
            for name in _SETTINGS
        ),
    ]
)
