import csv
import io
import json
from datetime import date, datetime, timezone
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.io.test_readers import parse_content
from textcls_spark.errors import TextclsError
from textcls_spark.io import cells
from textcls_spark.io.dates import compute_time_keys
from textcls_spark.io.decoding import Decoder

DECODER = Decoder("in", "utf-8")
TEXTS = st.lists(st.text("-=+@'\"\\,1a好 \t\r\n\x01", min_size=1), min_size=1)


def format_csv(batch):
    lines = cells.format_csv_lines(batch, DECODER).to_pylist()
    return cells.format_csv_header(batch.schema.names) + "\n".join(lines).encode()


@given(TEXTS)
def test_csv_cells_round_trip_and_formulas_are_escaped(ids):
    data = format_csv(pa.record_batch({"id": ids, "text": ["好"] * len(ids)}))
    assert [row["id"] for row in parse_content(data)[0]] == ids
    for cell, _ in csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")):
        assert not cell.lstrip().startswith(tuple("=+-@")) or cell[1:].isdigit()


@given(TEXTS, st.floats(allow_nan=False, allow_infinity=False))
def test_json_lines_round_trip_through_the_json_module(texts, number):
    rows = [
        {"text": text, "n": number, "list": [text], "flag": True, "none": None} for text in texts
    ]
    lines = cells.format_json_lines(pa.RecordBatch.from_pylist(rows), DECODER).to_pylist()
    assert list(map(json.loads, lines)) == rows


TIMESTAMP = datetime(2027, 1, 2, 3, 4, 5, 123456, timezone.utc)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([TIMESTAMP]), "2027-01-02T03:04:05.123456Z"),
        (
            pa.array([TIMESTAMP], pa.timestamp("us", "GMT+08:00")),
            "2027-01-02T11:04:05.123456+08:00",
        ),
        (pa.array([TIMESTAMP.replace(microsecond=0, tzinfo=None)]), "2027-01-02T03:04:05.000"),
        (pa.array([date(2027, 1, 2)]), "2027-01-02"),
        (pa.array([float("-inf")]), "-Infinity"),
        (pa.array([1.0]), 1.0),
        (pa.array([Decimal("1.25")]), 1.25),
        (pa.array([2**63 - 1]), 2**63 - 1),
    ],
)
def test_values_are_written_without_loss_of_precision(column, expected):
    (line,) = cells.format_json_lines(pa.record_batch({"v": column}), DECODER).to_pylist()
    assert json.loads(line) == {"v": expected}
    assert cells.format_csv_cells(column, DECODER).to_pylist() == [str(expected)]


def test_time_keys_preserve_order_across_date_formats():
    times = [
        None,
        "2026/9/1",
        "2026年10月2日",
        "2026-10-02 08:00",
        "2026-10-02T17:00:00.5+08:00",
        "2026-11",
    ]
    keys = compute_time_keys(pa.array(times), "day", "in").to_pylist()
    assert keys == sorted(set(keys))
    assert keys[4] == datetime(2026, 10, 2, 9, tzinfo=timezone.utc).timestamp()
    with pytest.raises(TextclsError, match="01/02/2027"):
        compute_time_keys(pa.array(["01/02/2027"]), "day", "in")
