"""Chinese text classification on Spark. The functions here need no JVM."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

from textcls_spark.errors import TextclsError
from textcls_spark.version import __version__

if TYPE_CHECKING:
    from textcls_spark.api import TrainedModel

__all__ = ["TextclsError", "__version__", "cut", "load", "train_model"]


def train_model(
    texts: Iterable[str | None],
    labels: Iterable[Any],
    settings: Mapping[str, Any] | None = None,
    unlabelled: Iterable[str | None] | None = None,
    *,
    columns: Mapping[str, Iterable[Any]] | None = None,
    unlabelled_columns: Mapping[str, Iterable[Any]] | None = None,
) -> TrainedModel:
    """Train, on all cores of this process, the model that `textcls train` gives.

    Parameters
    ----------
    texts : iterable of str or None
        The documents. Empty ones are skipped.
    labels : iterable
        A label, or a list of labels, for each text. A row whose label is None is skipped.
    settings : mapping, optional
        Settings by dotted name, such as ``{"svm.c": 1}``. Validation chooses the other tuned ones.
    unlabelled : iterable of str or None, optional
        Further documents, for a classifier that can learn from them.
    columns, unlabelled_columns : mapping or DataFrame, optional
        Feature columns by name, with a number, a category or an array for each of `texts`, and
        for each of `unlabelled`.

    Returns
    -------
    TrainedModel

    Examples
    --------
    >>> textcls_spark.train_model(["足球比赛", "股票基金"], ["体育", "财经"]).predict(["足球"])
    ['体育']
    """
    from textcls_spark.api import fit_model

    return fit_model(texts, labels, settings or {}, unlabelled, None, columns, unlabelled_columns)


def load(path: str | PathLike[str], version: str | int | None = None) -> TrainedModel:
    """Load one version from a model directory.

    Parameters
    ----------
    path : str or path
        A local model directory.
    version : str or int, optional
        A version's name or number. The default is the current version.

    Returns
    -------
    TrainedModel

    Examples
    --------
    >>> textcls_spark.load(model_path).predict(["球队赢得决赛"])
    ['体育']
    """
    from textcls_spark.api import TrainedModel
    from textcls_spark.files import get_local_file_system
    from textcls_spark.model.directory import ModelDirectory

    directory = ModelDirectory(get_local_file_system(fspath(path)), fspath(path))
    return TrainedModel.from_model(directory.load_version(version))


def cut(
    texts: Iterable[str | None], user_dictionary: str | PathLike[str] | None = None
) -> list[list[str]]:
    """Segment each text as `jieba.lcut` does.

    Parameters
    ----------
    texts : iterable of str or None
    user_dictionary : str or path, optional
        A UTF-8 file, as for `jieba.load_userdict`.

    Returns
    -------
    list of list of str
        The tokens of each text.

    Examples
    --------
    >>> textcls_spark.cut(["南京市长江大桥"])
    [['南京市', '长江大桥']]
    """
    from textcls_spark.files import LocalFileSystem
    from textcls_spark.text import dictionary

    entries = LocalFileSystem().read_text(fspath(user_dictionary)) if user_dictionary else ""
    return dictionary.cut_texts(texts, entries.splitlines())
