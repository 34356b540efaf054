"""Serialization and distribution of functions, and the models they reference, to executors."""

import copyreg
import hashlib
import io
import pickle
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from textcls_spark.spark.scratch import ScratchDirectory
from textcls_spark.spark.session import is_connect
from textcls_spark.spool import SpooledArrays
from textcls_spark.version import __version__

BatchFunction = Callable[[Iterator[pa.RecordBatch]], Iterator[pa.RecordBatch]]

_MAX_INLINE_BYTES = 1 << 19
_function_cache: dict[str, Any] = {}  # in a worker: the latest large function, by content hash
# In the driver: files added to a session, kept alive because a new executor may still fetch them.
_files_by_session: WeakKeyDictionary[Any, dict[str, SpooledArrays]] = WeakKeyDictionary()


def map_batches(
    frame: DataFrame,
    function: BatchFunction,
    schema: StructType | str,
    scratch: ScratchDirectory | None = None,
) -> DataFrame:
    get_function, names = ship_function(frame.sparkSession, function, scratch), frame.columns
    has_small_batches = frame.sparkSession.version.startswith("3.")  # See `SessionScope`.
    if any("." in name or "`" in name for name in names):  # mapInArrow cannot find such columns.
        frame = frame.toDF(*(f"c{index}" for index in range(len(names))))

    def run_function(batches: Iterator[Any]) -> Iterator[Any]:
        loaded_function = get_function()
        from textcls_spark.io.batches import coalesce_batches

        renamed = (type(batch).from_arrays(batch.columns, names) for batch in batches)
        yield from loaded_function(coalesce_batches(renamed) if has_small_batches else renamed)
        for _ in batches:  # Spark discards a worker that leaves input unread.
            pass

    return frame.mapInArrow(run_function, schema)


def ship_function(
    spark: SparkSession, function: Callable[..., Any], scratch: ScratchDirectory | None = None
) -> Callable[[], Any]:
    """Return a small closure that gives a worker `function`."""
    (digest, fetch_payload), version = _distribute_function(spark, function, scratch), __version__

    # This closure is pickled by value, so it can report that the package is missing.
    def get_function() -> Any:
        hint = "Ship the driver's with --archives or --py-files, or install it on every worker."
        try:
            import textcls_spark.version as installed
        except ImportError:
            message = "An executor's Python lacks the textcls_spark package."
            raise RuntimeError(f"TextclsError: {message} {hint}") from None
        if installed.__version__ != version:
            message = f"An executor has textcls_spark {installed.__version__}, not {version}."
            raise RuntimeError(f"TextclsError: {message} {hint}")
        from textcls_spark.spark.shipping import load_function

        return load_function(digest, fetch_payload)

    return get_function


def load_function(digest: str | None, fetch_payload: Callable[[], bytes]) -> Any:
    if digest is None:
        return pickle.loads(fetch_payload())
    if digest not in _function_cache:
        _function_cache.clear()
        _function_cache[digest] = pickle.loads(fetch_payload())
    return _function_cache[digest]


def _distribute_function(
    spark: SparkSession, function: Callable[..., Any], scratch: ScratchDirectory | None
) -> tuple[str | None, Callable[[], bytes]]:
    """Pickle `function`, and return its digest (None if inline) and a payload getter.

    A closure is unpickled for every task and Connect limits its size, so a large payload is sent
    as a broadcast, a scratch file or an artifact, which lasts as long as the Connect session.
    """
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {
        **copyreg.dispatch_table,
        SpooledArrays: partial(_reduce_spooled_arrays, spark),
    }
    pickler.dump(function)
    payload = buffer.getvalue()
    if len(payload) < _MAX_INLINE_BYTES:
        return None, lambda: payload
    digest = hashlib.sha256(payload).hexdigest()
    if not is_connect(spark):
        broadcast = spark.sparkContext.broadcast(payload)
        return digest, lambda: broadcast.value
    if path := scratch and scratch.store_payload(digest, payload):
        return digest, Path(path).read_bytes
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, digest).write_bytes(payload)
        spark.addArtifacts(str(Path(directory, digest)), file=True)
    return digest, lambda: _get_distributed_path(digest).read_bytes()


def _reduce_spooled_arrays(spark: SparkSession, spooled: SpooledArrays) -> tuple[Any, ...]:
    """Send the file of `spooled` to the executors once, and return a pickle reduce tuple."""
    added_files = _files_by_session.setdefault(
        spark if is_connect(spark) else spark.sparkContext, {}
    )
    if spooled.path.name not in added_files:
        if is_connect(spark):
            spark.addArtifacts(str(spooled.path), file=True)
        else:
            spark.sparkContext.addFile(spooled.path.as_uri())
        added_files[spooled.path.name] = spooled
    return _load_spooled_arrays, (spooled.path.name,)


def _load_spooled_arrays(name: str) -> SpooledArrays:
    return SpooledArrays(_get_distributed_path(name))


def _get_distributed_path(name: str) -> Path:
    from pyspark import SparkFiles

    return Path(SparkFiles.get(name))
