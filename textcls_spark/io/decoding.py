"""Bytes to text in the encoding that the user named, and a check that it was the right one."""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO

import pyarrow as pa

from textcls_spark.errors import TextclsError
from textcls_spark.io.limits import MAX_RECORD_BYTES
from textcls_spark.text.strings import StringArray

REPLACED = "stray bytes replaced"  # its key among a job's counts
_CHUNK_SIZE = 1 << 20
_PRIVATE_USE = re.compile("[\ue000-\uf8ff]")
_HAN_PAIR = re.compile("[\u4e00-\u9fff]{2}")
# No decoder produces a lone surrogate, so it distinguishes an invalid byte from a literal U+FFFD.
_INVALID_MARKER, _ERROR_HANDLER = "\udc80", "textcls-mark-invalid"
codecs.register_error(_ERROR_HANDLER, lambda error: (_INVALID_MARKER, error.end))  # type: ignore[attr-defined]


@dataclass
class Decoder:
    """Decodes the file or table `name`, and counts the invalid bytes that it replaces."""

    name: str
    encoding: str
    replaced_count: int = 0

    def decode_bytes(self, data: bytes) -> str:
        text = data.decode(self.encoding, _ERROR_HANDLER)
        self._check_text(data, text)
        return text.replace(_INVALID_MARKER, "\ufffd").removeprefix("\ufeff")

    def decode_stream(self, stream: IO[bytes]) -> Iterator[str]:
        decoder, is_first = codecs.getincrementaldecoder(self.encoding)(_ERROR_HANDLER), True
        while True:
            data = stream.read(_CHUNK_SIZE)
            try:
                text = decoder.decode(data, final=not data)
            except UnicodeError:  # UTF-16 without its byte-order mark
                raise self._build_encoding_error() from None
            if self._check_text(data, text):
                text = text.replace(_INVALID_MARKER, "\ufffd")
            if text:
                yield text.lstrip("\ufeff") if is_first else text
                is_first = False
            if not data:
                return

    def decode_column(self, column: pa.Array) -> pa.Array:
        """Return a string or binary column as valid UTF-8. Spark hands over unchecked bytes."""
        try:
            strings = column.cast(pa.string())
            strings.validate(full=True)
            return strings
        except pa.ArrowInvalid:
            cells = column.cast(pa.large_binary()).to_pylist()
        texts = [None if c is None else c.decode(self.encoding, _ERROR_HANDLER) for c in cells]
        self._check_text(b"\n".join(filter(None, cells)), "\n".join(filter(None, texts)))
        return pa.array(
            [text and text.replace(_INVALID_MARKER, "\ufffd") for text in texts], pa.string()
        )

    def decode_strings(self, column: pa.Array) -> StringArray:
        return StringArray.from_arrow(self.decode_column(column))

    def _check_text(self, data: bytes, text: str) -> int:
        """Return the number of invalid bytes. Raise TextclsError if `text` is garbled."""
        invalid_count = suspect_count = (
            text.count(_INVALID_MARKER) if _INVALID_MARKER in text else 0
        )
        if not self.encoding.startswith("utf"):
            if _is_chinese_utf8(data):
                raise self._build_encoding_error("utf-8")
            suspect_count += len(_PRIVATE_USE.findall(text))  # Big5 that is read as GB18030
        if suspect_count and _is_garbled(suspect_count, text):
            raise self._build_encoding_error()
        if "\0" in text and text.count("\0") > len(text) / 4:
            raise self._build_encoding_error("utf-16")
        self.replaced_count += invalid_count
        return invalid_count

    def _build_encoding_error(self, likely_encoding: str | None = None) -> TextclsError:
        alternatives = [
            name for name in ("utf-8", "gb18030", "big5", "utf-16") if name != self.encoding
        ]
        return TextclsError(
            f"{self.name} is not text in the encoding {self.encoding}. Name its encoding with "
            f"--encoding, such as {likely_encoding or ' or '.join(alternatives)}"
            + (
                " (gb18030 includes GBK)."
                if not likely_encoding and "gb18030" in alternatives
                else "."
            )
            + " All text files of a run must be saved in the same one."
        )


def align_to_lines(chunks: Iterable[str], name: str) -> Iterator[bytes]:
    """Yield the text as UTF-8 in chunks of complete lines, which may end in LF, CRLF or CR."""
    pending: list[bytes] = []
    for data in map(str.encode, chunks):
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        if end:
            yield b"".join([*pending, memoryview(data)[:end]])
            pending = []
        pending.append(data[end:])
        if sum(map(len, pending)) > MAX_RECORD_BYTES:
            raise TextclsError(
                f"{name} has a line longer than the limit of {MAX_RECORD_BYTES:,} bytes. "
                "Check --format, or split that line."
            )
    if any(pending):
        yield b"".join(pending)


def _is_garbled(suspect_count: int, text: str) -> bool:
    """Return whether `suspect_count` covers most of a short `text` or a passage of a long one."""
    non_ascii_count = len(text) - len(text.encode("ascii", "ignore"))
    if suspect_count >= 200:
        return suspect_count > non_ascii_count / 50
    if suspect_count >= 8:
        return suspect_count > non_ascii_count / 4
    return suspect_count > max(non_ascii_count / 2, len(text) / 10, 1)


def _is_chinese_utf8(data: bytes) -> bool:
    """Return whether `data` is Chinese UTF-8, which GBK would decode without an error."""
    text = data[:65536].decode("utf-8", "replace")
    invalid_count = text.strip("\ufffd").count("\ufffd")  # A chunk may split a character.
    return len(_HAN_PAIR.findall(text)) > 5 * invalid_count
