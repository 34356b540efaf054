"""Persistence of fitted stages: Params in Spark's format, and fitted state as plain data."""

from typing import Any, ClassVar

from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter

from textcls_spark.files import FileSystem
from textcls_spark.ml.params import ConfigurableStage, GuardedWriter
from textcls_spark.model.storage import read_parts, write_parts
from textcls_spark.spark.hadoop import get_file_system


class FittedStage(ConfigurableStage):
    stored_attributes: ClassVar[dict[str, str]] = {}  # by stored name
    is_versioned: ClassVar[bool] = False  # whether overwriting adds a version

    def write(self) -> DefaultParamsWriter:
        return _FittedStageWriter(self)

    @classmethod
    def read(cls) -> Any:
        return _FittedStageReader(cls)

    def _save_state(self, files: FileSystem, path: str) -> None:
        parts = {
            name: getattr(self, attribute) for name, attribute in self.stored_attributes.items()
        }
        write_parts(files, path, parts, {})

    def _load_state(self, files: FileSystem, path: str, version: str | int | None) -> None:
        parts, _ = read_parts(files, path, list(self.stored_attributes))
        vars(self).update({self.stored_attributes[name]: part for name, part in parts.items()})


class _FittedStageWriter(GuardedWriter):
    def saveImpl(self, path: str) -> None:
        stage: Any = self.instance
        files = get_file_system(self.sparkSession, path)
        if files.list_directory(path) and not self.shouldOverwrite:
            raise FileExistsError(f"{path} already exists. To replace it, use write().overwrite().")
        stage._save_state(files, path)
        files.delete_path(f"{path}/metadata")  # the Params of an earlier version
        super().saveImpl(path)


class _FittedStageReader(DefaultParamsReader):  # type: ignore[type-arg]
    def load(self, path: str, version: str | int | None = None) -> Any:
        """Load the stage at `path`. A directory from `textcls train` has no Params."""
        files = get_file_system(self.sparkSession, path)
        stage: Any = super().load(path) if files.exists(f"{path}/metadata") else self.cls()
        stage._load_state(files, path, version)
        return stage
