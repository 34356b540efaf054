"""Rows read = rows used + rows skipped."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from textcls_spark.errors import TextclsError


@dataclass
class RowCounts:
    used_count: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    replaced_count: int = 0  # invalid bytes

    @property
    def read_count(self) -> int:
        return self.used_count + self.skipped.total()

    def to_record(self) -> dict[str, Any]:
        rows = {"read": self.read_count, "used": self.used_count, "skipped": +self.skipped}
        return {"rows": rows, "stray_bytes_replaced": self.replaced_count}

    def format_summary(self) -> str:
        reasons = "".join(
            f", {n:,} skipped ({reason})" for reason, n in sorted((+self.skipped).items())
        )
        return f"Rows: {self.read_count:,} read, {self.used_count:,} used{reasons}"


def check_row_count(source: str, expected: int | None, actual: int) -> None:
    """Compare two independent counts of the same rows. `expected` is None if there is only one."""
    if expected is not None and expected != actual:
        raise TextclsError(
            f"{source} had {expected:,} rows in one pass and {actual:,} in another, so nothing was "
            "written. Run the job again when its input is not changing, with a --where that "
            "always gives the same rows."
        )
