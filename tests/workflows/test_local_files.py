"""The local engine's columnar input and part files, in any time zone and locale."""

import os
import subprocess
import sys
from datetime import date, datetime, time, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.orc
import pytest

from tests import samples
from textcls_spark.io.local import part_writer


@pytest.fixture
def predict_in_subprocess(model_path, tmp_path):
    """Predict from in.parquet to out, with extra environment `variables`."""

    def run_predict(*flags, stdout=subprocess.PIPE, **variables):
        command = [sys.executable, "-m", "textcls_spark", "predict", "--engine=local", *flags]
        command += ["--model", model_path, "--input", tmp_path / "in.parquet"]
        command += ["--output", tmp_path / "out"]
        result = subprocess.run(
            command, env=os.environ | variables, stdout=stdout, stderr=subprocess.PIPE, text=True
        )
        assert result.returncode == 0, result.stderr
        return result

    return run_predict


@pytest.mark.parametrize("max_buffered_bytes", [20_000, 1 << 26])
def test_each_partition_is_one_file_in_row_order(
    predict, monkeypatch, tmp_path, max_buffered_bytes
):
    monkeypatch.setattr(part_writer, "_MAX_BUFFERED_BYTES", max_buffered_bytes)
    columns = {"id": range(3000), "text": ["足球" * 50 + str(index) for index in range(3000)]}
    source = samples.write_parquet(tmp_path / "in.parquet", key=list(range(150)) * 20, **columns)
    predict(source, tmp_path / "out", "--partition-by", "key", "KEY", "--engine=local")
    for key in range(150):
        (part,) = (tmp_path / f"out/key={key}").iterdir()
        assert [row["id"] for row in samples.read_rows(part)] == list(range(key, 3000, 150))


def test_orc_is_written(predict, tmp_path):
    source = samples.write_parquet(tmp_path / "in.parquet", text=["足球", ""], empty=pa.nulls(2))
    predict(source, tmp_path / "out", "--output-format=orc", "--top-k=1", "--engine=local")
    (part,) = (tmp_path / "out").glob("part*.orc")
    assert pyarrow.orc.read_table(part)["top_labels"].to_pylist() == [["体育"], None]


def test_an_orc_write_error_is_reported(predict, monkeypatch, tmp_path):
    source, open_file = samples.write_labelled_parquet(tmp_path / "in.parquet"), pa.OSFile

    def open_full_file(path, mode="r"):
        return pa.FixedSizeBufferWriter(pa.allocate_buffer(9)) if mode == "wb" else open_file(path)

    monkeypatch.setattr(pa, "OSFile", open_full_file)
    outcome = predict(source, tmp_path / "out", "--output-format=orc", "--engine=local", status=1)
    assert f"{tmp_path / 'out'} cannot be written" in outcome.err


@pytest.mark.parametrize(
    ("column", "flag", "status", "expected"),
    [
        ([[time(1)]], "--output-format=orc", 1, "--keep-cols"),
        (pa.array([Decimal(1)], pa.decimal256(50)), "--output-format=orc", 1, "--keep-cols"),
        ([[1]], "--partition-by=extra", 2, "list, struct or map"),
    ],
)
def test_an_unsupported_column_is_named(predict, tmp_path, column, flag, status, expected):
    source = samples.write_parquet(tmp_path / "in.parquet", text=["足球"], extra=column)
    stderr = predict(source, tmp_path / "out", flag, "--engine=local", status=status).err
    assert "'extra'" in stderr
    assert expected in stderr


def test_times_of_day_are_unified_only_with_each_other(predict, tmp_path):
    for name, kind in ("a", pa.time32("ms")), ("b", pa.time64("us")):
        path = tmp_path / f"in/{name}.parquet"
        samples.write_parquet(path, text=["足球"], start=pa.array([time(1)], kind))
    predict(tmp_path / "in", tmp_path / "out", "--engine=local")
    assert [row["start"] for row in samples.read_rows(tmp_path / "out")] == [time(1)] * 2
    samples.write_parquet(tmp_path / "in/c.parquet", text=["足球"], start=[date(2027, 1, 31)])
    outcome = predict(tmp_path / "in", tmp_path / "other", "--engine=local", status=1)
    assert "date32[day] in different files" in outcome.err


@pytest.mark.parametrize("zone", ["CST-8", "IST-5:30"])
def test_a_time_zone_without_a_name_keeps_its_offset(predict_in_subprocess, tmp_path, zone):
    times = [datetime(2027, 1, 31, hour, tzinfo=timezone.utc) for hour in (15, 19)]
    samples.write_parquet(tmp_path / "in.parquet", text=["足球", "股票"], dt=times)
    predict_in_subprocess("--run-date=2027-02-01", TZ=zone)
    assert [row["text"] for row in samples.read_rows(tmp_path / "out")] == ["股票"]


def test_a_timestamp_past_the_year_9999_is_written_in_utc(predict_in_subprocess, tmp_path):
    last = datetime(9999, 12, 31, 23, 59, 59, tzinfo=timezone.utc)
    samples.write_parquet(tmp_path / "in.parquet", text=["足球"], end=[last], ends=[[{"a": last}]])
    predict_in_subprocess("--output-format=csv", TZ="Asia/Shanghai")
    (part,) = (tmp_path / "out").glob("part*")
    assert part.read_text().count("9999-12-31T23:59:59.000Z") == 2


def test_partition_names_are_utf8_in_any_locale(predict_in_subprocess, tmp_path):
    samples.write_parquet(tmp_path / "in.parquet", text=["足球"])
    variables = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for _ in range(2):
        predict_in_subprocess("--partition-by=prediction", "--overwrite", **variables)
        assert (tmp_path / "out/prediction=体育").is_dir()


def test_a_closed_stdout_pipe_is_no_error(predict_in_subprocess, tmp_path):
    samples.write_parquet(tmp_path / "in.parquet", text=["足球"])
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with open(write_descriptor, "wb") as stdout:
        assert "pipe" not in predict_in_subprocess(stdout=stdout).stderr
