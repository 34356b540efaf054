"""Training, evaluating and saving in plain Python, on the local engine."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from os import PathLike, fspath
from typing import Any

from textcls_spark.errors import UsageError
from textcls_spark.files import get_local_file_system
from textcls_spark.model.directory import ModelDirectory
from textcls_spark.model.inheritance import find_inherited_settings
from textcls_spark.model.model import Columns, Model
from textcls_spark.settings import LEARNING_SECTIONS, Settings, flatten_sections

_LAYOUT_SETTINGS = (
    "input.text_col",
    "input.label_col",
    "input.label_separator",
    "input.level_separator",
    "input.literal_labels",
    "run.task_memory",
)


@dataclass(frozen=True, eq=False)
class TrainedModel(Model):
    """What `textcls_spark.load` and `textcls_spark.train_model` return."""

    @classmethod
    def from_model(cls, model: Model) -> TrainedModel:
        return cls(**{field.name: getattr(model, field.name) for field in fields(model)})

    def evaluate(
        self, texts: Iterable[str | None], labels: Iterable[Any], columns: Columns | None = None
    ) -> dict[str, Any]:
        """Measure the model as `textcls evaluate` does.

        Parameters
        ----------
        texts : iterable of str or None
            The documents. An empty one counts as an error.
        labels : iterable
            A label, or a list of labels, for each text. A row whose label is None is skipped.
        columns : mapping or DataFrame, optional
            The values of each feature column, if the model has any.

        Returns
        -------
        dict
            The content of metrics.json.

        Examples
        --------
        >>> model.evaluate(["球队赢得决赛"], ["体育"])["accuracy"]
        1.0
        """
        from textcls_spark.io.labelled_reader import LabelledReader
        from textcls_spark.io.local.python_values import build_source
        from textcls_spark.operations.evaluation import evaluate_model

        _require_labels(labels)
        source = build_source("The test data", self.settings.input, texts, labels, None, columns)
        reader = LabelledReader(
            frozenset(self.labels.names), caches_tables=False, feature_cols=self.feature_cols
        )
        return evaluate_model(self, reader.normalize_source(source), self.settings).metrics

    def save(self, path: str | PathLike[str]) -> TrainedModel:
        """Add this model to a model directory as its current version, as `textcls train` does.

        Parameters
        ----------
        path : str or path
            A local directory that is new, empty or a model directory.

        Returns
        -------
        TrainedModel
            This model, with the new version's name as `version`, and the previous version's
            `decision` settings where it was given none.

        Examples
        --------
        >>> model.save(tmp_path / "topics").version[:5]
        'v0001'
        """
        if not fspath(path):
            raise UsageError("path is empty. Give the path of a model directory.")
        directory = ModelDirectory(get_local_file_system(fspath(path)), fspath(path))
        return self.save_into(directory)

    def save_into(self, directory: ModelDirectory) -> TrainedModel:
        inherited = find_inherited_settings(
            directory, directory.find_current_version(), self.settings
        )
        model = replace(self, settings=self.settings.with_changes(inherited))
        model.decision_rule  # noqa: B018 (An unreachable threshold is refused before saving.)
        return replace(model, version=directory.save_version(model).version)


def fit_model(
    texts: Iterable[str | None],
    labels: Iterable[Any],
    changes: Mapping[str, Any],
    unlabelled: Iterable[str | None] | None = None,
    weights: Iterable[float] | None = None,
    columns: Columns | None = None,
    unlabelled_columns: Columns | None = None,
) -> TrainedModel:
    """See `textcls_spark.train_model`. Its imports are deferred, so that `load` stays fast."""
    from textcls_spark.io.labelled_reader import LabelledReader
    from textcls_spark.io.local import LocalEngine
    from textcls_spark.io.local.python_values import WEIGHT_COLUMN, build_source
    from textcls_spark.operations.corpus import train_on_input

    settings = Settings.from_changes(flatten_changes(changes))
    if names := [n for n in settings.get_explicit_values() if _is_job_setting(n)]:
        raise UsageError(f"{names[0]} applies to the command's files and runs. Leave it out.")
    _require_labels(labels)
    if weights is not None:
        settings = settings.with_changes({"input.weight_col": WEIGHT_COLUMN})
    if columns is not None:
        settings = settings.with_changes({"input.feature_cols": list(columns)})
    reader = LabelledReader(caches_tables=False, feature_cols=settings.input.feature_cols)
    source = build_source("The training data", settings.input, texts, labels, weights, columns)
    labelled = reader.normalize_source(source)
    if unlabelled is not None:
        source = build_source(
            "the unlabelled data", settings.input, unlabelled, features=unlabelled_columns
        )
        labelled = labelled.append_input(reader.normalize_source(source, is_unlabelled=True))
    return TrainedModel.from_model(train_on_input(LocalEngine(), labelled, settings))


def _require_labels(labels: Iterable[Any] | None) -> None:
    if labels is None:
        raise TypeError("labels must have a label for each text, and is None.")


def _is_job_setting(name: str) -> bool:
    return (
        name.split(".")[0] not in (*LEARNING_SECTIONS, "decision") and name not in _LAYOUT_SETTINGS
    )


def flatten_changes(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Accept both {"svm.c": 1} and {"svm": {"c": 1}}, and path objects as values."""
    if not isinstance(changes, Mapping):
        raise TypeError(
            f"settings must be a mapping such as {{'svm.c': 1}}, not {type(changes).__name__}."
        )
    sections = {name: value for name, value in changes.items() if "." not in name}
    flat = flatten_sections(sections) | {name: changes[name] for name in changes if "." in name}
    return {
        name: fspath(value) if isinstance(value, PathLike) else value
        for name, value in flat.items()
    }
