"""Arrays spooled to local disk, for the parts of a model that may not fit in memory."""

from __future__ import annotations

import hashlib
import io
import mmap
import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.files import LocalFileSystem


class SpooledArrays:
    """A .npy file of one record, whose fields are the arrays. It is named by its SHA-256."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # A forked process inherits the descriptor, so it can read a file that its parent deleted.
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    @classmethod
    def from_arrays(cls, **arrays: Array) -> SpooledArrays:
        fields = [(name, array.dtype, array.shape) for name, array in arrays.items()]
        record, file = np.zeros((), np.dtype(fields, align=True)), io.BytesIO()
        for name, array in arrays.items():
            record[name] = array
        np.save(file, record)
        return cls.from_bytes(file.getvalue())

    @classmethod
    def from_bytes(cls, data: bytes) -> SpooledArrays:
        """Write `data` to a temporary directory, which is deleted with the returned object."""
        directory = tempfile.mkdtemp(prefix="textcls-")
        path = Path(directory, f"{hashlib.sha256(data).hexdigest()}.npy")
        try:
            LocalFileSystem().create_file(str(path), data)
        except OSError:
            _remove_directory(directory, os.getpid())
            raise
        spooled = cls(path)
        weakref.finalize(spooled, _remove_directory, directory, os.getpid())
        return spooled

    def map_arrays(self) -> dict[str, Array]:
        """Return the arrays by name, memory-mapped for as long as they are referenced."""
        memory_map = self._map_file()
        np.lib.format.read_magic(memory_map)
        _, _, record_dtype = np.lib.format.read_array_header_1_0(memory_map)
        record = np.frombuffer(memory_map, record_dtype, 1, memory_map.tell()).reshape(())
        return {name: record[name] for name in record_dtype.names or ()}

    def read_bytes(self) -> bytes:
        return self._map_file()[:]

    def __reduce__(self) -> tuple[Any, ...]:
        return SpooledArrays.from_bytes, (self.read_bytes(),)

    def _map_file(self) -> Any:
        return mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_COPY)


def _remove_directory(directory: str, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # A web server's forked worker must not delete it on exit.
        shutil.rmtree(directory, ignore_errors=True)
