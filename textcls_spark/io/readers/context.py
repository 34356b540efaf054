"""The options passed to every reader, and its counters of skipped records."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from textcls_spark.errors import TextclsError
from textcls_spark.io.decoding import Decoder
from textcls_spark.io.limits import MAX_COLUMNS
from textcls_spark.io.redaction import redact_text
from textcls_spark.settings.jobs import InputSettings


class ReadOptions(NamedTuple):
    format: str
    settings: InputSettings
    model_text_col: str | None = None  # It marks a header too.


@dataclass
class ReadContext:
    decoder: Decoder  # named after the current file
    settings: InputSettings
    text_names: tuple[str, ...]  # A row that has one of these is the header.
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    malformed: list[dict[str, Any]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.decoder.name

    def reject_record(self, line: int, cause: str, record: str, remedy: str = "") -> None:
        if self.settings.bad_records is None:
            raise TextclsError(
                f"{self.name}, line {line}: {cause}. {remedy}Correct that record, or name a "
                "directory to keep such records in with --bad-records."
            )
        self.skipped["malformed"] += 1
        position = {"file": redact_text(self.name), "line": line}
        self.malformed.append({**position, "cause": cause, "record": record})

    def check_column_count(self, count: int) -> None:
        if count > MAX_COLUMNS:
            raise TextclsError(
                f"{self.name} has more than the limit of {MAX_COLUMNS:,} columns. "
                "Check --format and the separator, or export fewer columns."
            )
