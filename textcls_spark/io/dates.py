"""Dates and times as people write them, year first."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, timezone
from typing import Any

import pyarrow as pa

from textcls_spark.errors import TextclsError
from textcls_spark.io.batches import encode_distinct, is_text
from textcls_spark.io.columns import PADDING
from textcls_spark.settings.jobs import RunSettings

TIME_OF_DAY = r"[ T][0-9][0-9]?:.*"  # after a date; Java reads this pattern too

_TIMESTAMP = re.compile(
    r"(\d{4})[-/.年](\d\d?)月?(?:[-/.]?(\d\d?)日?)?"
    r"(?:[ T]*(\d\d?)(?::(\d\d?))?(?::(\d\d?)(?:\.\d+)?)?)?"
    r" ?(?:Z|UTC|GMT)?(?:([-+])(\d\d?):?(\d\d)?)?",
    re.ASCII,
)


def list_day_spellings(day: date, run: RunSettings) -> list[str]:
    """A value is on `day` if it is one of these without its TIME_OF_DAY. The usual ones lead."""
    padded, short = (f"{day:%m}", f"{day:%d}"), (day.month, day.day)
    layouts = ("{}-{}-{}", "{}/{}/{}", "{}.{}.{}", "{}年{}月{}日")
    spellings = [layout.format(day.year, *parts) for layout in layouts for parts in (padded, short)]
    return list(dict.fromkeys([day.strftime(run.date_format), *spellings, f"{day:%Y%m%d}"]))


def list_matched_spellings(run: RunSettings, is_listed: bool) -> list[str]:
    """A metastore joins its tables once for each comparison, so a table gets only two."""
    assert run.day
    return list_day_spellings(run.day, run) if is_listed else [run.day_text, str(run.day)]


def is_on_day(value: str, day: date, run: RunSettings) -> bool:
    return not {value, re.sub(TIME_OF_DAY, "", value)}.isdisjoint(list_day_spellings(day, run))


def is_other_day(value: str, run: RunSettings) -> bool:
    """Whether `value` is surely a date other than the run's."""
    for text in dict.fromkeys([value, re.sub(TIME_OF_DAY, "", value)]):
        for layout in (
            run.date_format,
            "%Y-%m-%d",
            "%Y/%m/%d",
            "%Y.%m.%d",
            "%Y年%m月%d日",
            "%Y%m%d",
        ):
            with suppress(ValueError, re.error):
                day = datetime.strptime(text, layout).date()
                return day != run.day and day.strftime(run.date_format) != run.day_text
    return False


def compute_time_keys(column: pa.Array, name: str, source: str) -> pa.Array:
    """Return integers that grow with time. A missing time is 0."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("s", column.type.tz), safe=False).cast(pa.int64())
    if pa.types.is_integer(column.type):
        return column.cast(pa.int64()).fill_null(0)
    values, indices = encode_distinct(column.cast(pa.string()) if is_text(column.type) else column)
    keys = list(map(_parse_time, values))
    if None in keys:
        raise TextclsError(
            f"{source} has a value in {name!r} that is no number or ISO date: "
            f"{str(values[keys.index(None)])[:40]}. Write it as in 2027-01-31 08:00."
        )
    return pa.array(keys, pa.int64()).take(indices)


def _parse_time(value: Any) -> int | None:
    text = "" if value is None else str(value).strip(PADDING)
    if text.lower() in ("", "nan", "nat", "null", "\\n"):
        return 0
    with suppress(ValueError, OverflowError):
        return number if abs(number := math.floor(float(text))) < 2**63 else None
    if match := _TIMESTAMP.fullmatch(text):
        *fields, sign, offset_hours, offset_minutes = match.groups()
        year, month, day, hour, minute, second = (int(field or 0) for field in fields)
        offset = 3600 * int(offset_hours or 0) + 60 * int(offset_minutes or 0)
        with suppress(ValueError):
            moment = datetime(year, month, day or 1, hour, minute, second, tzinfo=timezone.utc)
            return int(moment.timestamp()) + (offset if sign == "-" else -offset)
    return None
