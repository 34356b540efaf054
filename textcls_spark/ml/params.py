"""Params generated from setting declarations: `svm.class_weights` becomes `svmClassWeights`."""

import difflib
from functools import partial
from typing import Any, ClassVar

from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable, DefaultParamsWriter

from textcls_spark.errors import TextclsError, UsageError
from textcls_spark.model.directory import ModelDirectory
from textcls_spark.settings import DECLARED, Settings
from textcls_spark.spark.hadoop import get_file_system

_COLUMN_DESCRIPTIONS = {
    "inputCol": "The input column.",
    "outputCol": "The output column.",
    "textCol": "The text column.",
    "featuresCol": "The vector column.",
    "labelCol": "The label column.",
    "weightCol": "A column of row weights; empty for none.",
    "predictionCol": "The prediction; for numeric labels a double, and negative where none.",
    "probabilityCol": "Each class's probability, in the order of `labels`; empty for none.",
    "rawPredictionCol": "Each class's score, in the order of `labels`; empty for none.",
}


class GuardedWriter(DefaultParamsWriter):
    """A writer that protects model versions, since Spark's overwrite deletes the path."""

    def save(self, path: str) -> None:
        files = get_file_system(self.sparkSession, path)
        if self.shouldOverwrite and not ModelDirectory(files, path).list_versions():
            files.delete_path(path)  # Spark's own overwrite needs a JVM, which Connect lacks.
        elif self.shouldOverwrite and not getattr(self.instance, "is_versioned", False):
            raise TextclsError(f"{path} holds the versions of a model. Save this stage elsewhere.")
        self.saveImpl(path)


class ConfigurableStage(Params, DefaultParamsReadable, DefaultParamsWritable):  # type: ignore[type-arg]
    """Base class of stages. A subclass declares its column Params and its setting prefixes."""

    columns: ClassVar[dict[str, str]] = {}
    setting_prefixes: ClassVar[tuple[str, ...]] = ()  # setting names or their prefixes
    defaults: ClassVar[dict[str, Any]] = {}  # overrides of the declared defaults

    def __init_subclass__(cls) -> None:
        for name in cls.columns:
            _declare_param(cls, name, _COLUMN_DESCRIPTIONS[name], TypeConverters.toString)
        for name, setting in cls._map_params_to_settings().items():
            _declare_param(
                cls, name, DECLARED[setting].description, partial(_validate_setting, setting)
            )

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(**self.columns)
        for name, setting in self._map_params_to_settings().items():
            self._setDefault(**{name: self.defaults.get(setting, DECLARED[setting].default)})
        self.setParams(**params)

    def setParams(self, **params: Any) -> Any:
        for name in params:
            if not self.hasParam(name):
                param_names = [param.name for param in self.params]
                closest_name = difflib.get_close_matches(name, param_names, n=1, cutoff=0)[0]
                raise TypeError(
                    f"{type(self).__name__} has no Param {name}. Did you mean {closest_name}?"
                )
        return self._set(**params)

    def set_settings(self, changes: dict[str, Any]) -> None:
        self._set(**{_to_camel_case(setting): value for setting, value in changes.items()})

    def write(self) -> DefaultParamsWriter:
        return GuardedWriter(self)

    def get_column_name(self, name: str) -> str:
        return str(self.getOrDefault(name))

    def build_settings(self) -> Settings:
        """Return the settings. Only Params that were set are explicit; others may be tuned."""
        names = self._map_params_to_settings().items()
        explicit_values = {
            setting: self.getOrDefault(name) for name, setting in names if self.isSet(name)
        }
        for name, setting in ("labelCol", "input.label_col"), ("weightCol", "input.weight_col"):
            if name in self.columns and self.get_column_name(name):
                explicit_values[setting] = self.get_column_name(name)
        return Settings.from_changes({**self.defaults, **explicit_values})

    @classmethod
    def _map_params_to_settings(cls) -> dict[str, str]:
        return {
            _to_camel_case(setting): setting
            for setting in DECLARED
            if setting.startswith(cls.setting_prefixes)
        }


def _declare_param(stage_class: type, name: str, description: str | None, converter: Any) -> None:
    setattr(stage_class, name, Param(Params._dummy(), name, description or "", converter))
    capitalized = name[0].upper() + name[1:]
    setattr(stage_class, f"get{capitalized}", lambda self: self.getOrDefault(name))
    setattr(stage_class, f"set{capitalized}", lambda self, value: self._set(**{name: value}))


def _validate_setting(setting: str, value: Any) -> Any:
    try:
        return Settings.from_changes({setting: value}).get_explicit_values()[setting]
    except UsageError as error:
        raise ValueError(str(error)) from None


def _to_camel_case(setting: str) -> str:
    first, *others = setting.replace(".", "_").split("_")
    return first + "".join(word.capitalize() for word in others)
