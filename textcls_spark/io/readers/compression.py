"""Opening a compressed file, with a limit on how far it expands."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import pyarrow as pa

from textcls_spark.errors import TextclsError
from textcls_spark.files import is_system_file
from textcls_spark.io.limits import describe_decompression_limit, get_max_decompressed_size

READ_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    NotImplementedError,
)
_CHUNK_SIZE = 1 << 20
_PRESCAN_BYTES = 8_000_000  # as stored


def open_decompressed(open_stored: Callable[[], IO[bytes]], compression: str, name: str) -> Any:
    """The start is decompressed once without parsing, which finds most bombs in seconds."""
    with _LimitedReader(open_stored(), compression, name) as prescan:
        while prescan.stored_position < _PRESCAN_BYTES and prescan.read(_CHUNK_SIZE):
            pass
    return _LimitedReader(open_stored(), compression, name)


class _LimitedReader(io.BufferedIOBase):
    def __init__(self, stored: IO[bytes], compression: str, name: str) -> None:
        self._stored, self._name, self._byte_count = stored, name, 0
        self._stream = _DECOMPRESSORS[compression](stored)
        self.stored_position = 0

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(partial(self.read, _CHUNK_SIZE), b""))
        data = self._stream.read(size)
        self._byte_count, self.stored_position = self._byte_count + len(data), self._stored.tell()
        if self._byte_count > get_max_decompressed_size(self.stored_position):
            remedy = "If it is genuine, decompress it first."
            raise TextclsError(f"{describe_decompression_limit(self._name)} {remedy}")
        return bytes(data)

    def close(self) -> None:
        self._stored.close()


class _ZlibReader:
    def __init__(self, stored: IO[bytes]) -> None:
        self._stored, self._decompressor = stored, zlib.decompressobj()

    def read(self, size: int) -> bytes:
        while not self._decompressor.eof:
            stored = self._decompressor.unconsumed_tail or self._stored.read(1 << 16)
            if data := self._decompressor.decompress(stored, size):
                return data
            if not stored:
                raise EOFError("it ends within its compressed data")
        return b""


def _open_only_member(stored: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(stored)
    members = [
        member
        for member in archive.infolist()
        if not (member.is_dir() or any(map(is_system_file, member.filename.split("/"))))
    ]
    if len(members) != 1:
        raise OSError(f"it holds {len(members)} files and not one; unpack it first")
    if members[0].flag_bits & 1:
        raise OSError("it has a password; unpack it first")
    return archive.open(members[0])


_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": partial(pa.CompressedInputStream, compression="zstd"),
    "deflate": _ZlibReader,
    "zip": _open_only_member,
}
