"""For every input layout, each input row appears exactly once in the output."""

import csv
import gzip
import json
import tempfile
from datetime import datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests import samples
from tests.samples import write_text
from textcls_spark.cli import main
from textcls_spark.io import sources
from textcls_spark.io.listing import list_source
from textcls_spark.settings.jobs import InputSettings
from textcls_spark.spark.server_files import ServerFileSystem

DAY, OTHER_DAY = "2027-01-02", "2027-01-03"
EXTENSIONS = ["parquet", "orc", "csv", "tsv", "jsonl", "csv.gz"]
DIRECTORIES = st.lists(
    st.sampled_from(
        [f"dt={DAY}", f"dt={OTHER_DAY}", "k=007", "k=a+b %25", "old", "语料 [1]", "_k=1"]
    ),
    max_size=3,
    unique_by=lambda name: name.partition("=")[0],
)
FILES = st.lists(st.tuples(DIRECTORIES, st.integers(0, 3), st.booleans()), min_size=1, max_size=5)


def write_table(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in (".parquet", ".orc"):
        (pq if path.suffix == ".parquet" else pyarrow.orc).write_table(table, str(path))
        return
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in table.to_pylist())
        else:
            rows = [table.column_names, *(row.values() for row in table.to_pylist())]
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(rows)


def read_json_lines(path):
    return [
        json.loads(line) for part in path.rglob("part*") for line in part.read_text().splitlines()
    ]


def test_output_ids_equal_input_ids_or_the_job_fails(engine_name, model_path, tmp_path):
    statuses = []

    @settings(max_examples=40, phases=[Phase.generate])  # Shrinking would take minutes.
    @given(
        FILES, st.sampled_from(EXTENSIONS), st.sampled_from(["", "", "/*", "/*/*"]), st.booleans()
    )
    def check_layout(files, extension, pattern, is_dated):
        root, expected = Path(tempfile.mkdtemp(dir=tmp_path)), {}
        for index, (directories, row_count, has_note) in enumerate(files):
            ids = pa.array([f"-{index}.{row}x" for row in range(row_count)], pa.string())
            columns = {"text": pa.repeat('足球，"冠军"\n', row_count), "id": ids}
            table = pa.table({"note": ids, **columns} if has_note else columns)
            write_table(root.joinpath("in", *directories, f"{index}.{extension}"), table)
            if len(directories) + 1 >= pattern.count("/"):
                values = dict(name.split("=") for name in directories if "=" in name)
                expected[index] = (ids.to_pylist(), values, has_note)
        if is_dated and any("dt" in values for _, values, _ in expected.values()):
            expected = {index: file for index, file in expected.items() if file[1].get("dt") == DAY}
        paths = [f"--input={root}/in{pattern}", f"--output={root}/out", f"--model={model_path}"]
        flags = [
            f"--engine={engine_name}",
            "--output-format=jsonl",
            *[f"--run-date={DAY}"] * is_dated,
        ]
        statuses.append(main(["predict", *paths, *flags]))
        rows = [(row["id"], row.get("k"), row.get("note")) for row in read_json_lines(root / "out")]
        expected_rows = [
            (id, values.get("k") and values["k"].replace("%25", "%"), id if has_note else None)
            for ids, values, has_note in expected.values()
            for id in ids
        ]
        assert sorted(rows) == ([] if statuses[-1] else sorted(expected_rows))

    check_layout()
    assert statuses.count(0) > len(statuses) / 3


def test_a_subdirectory_is_read_after_a_hundred_files(predict, tmp_path):
    for index in range(101):
        samples.write_parquet(
            tmp_path / "in" / ("z" if index == 100 else "") / f"{index}.parquet",
            id=[index],
            text=["足球"],
        )
    predict(tmp_path / "in", tmp_path / "out")
    assert sorted(row["id"] for row in samples.read_rows(tmp_path / "out")) == list(range(101))


@pytest.mark.parametrize("pattern", ["", "/dt=*/*.parquet"])
def test_run_date_selects_the_rows_and_columns_of_its_partition(predict, tmp_path, pattern):
    samples.write_parquet(tmp_path / "in/dt=2027-01-01/a.parquet", id=[1], text=["足球"])
    samples.write_parquet(tmp_path / f"in/dt={DAY}/a.parquet", id=[2], text=["足球"], added=["x"])
    samples.write_parquet(tmp_path / "in/old/a.parquet", id=[3], text=["足球"])
    stderr = predict(f"{tmp_path}/in{pattern}", tmp_path / "out", "--run-date", DAY).err
    assert [(row["id"], row["added"]) for row in samples.read_rows(tmp_path / "out")] == [(2, "x")]
    assert ("1 skipped (no dt)" in stderr) == (not pattern)


TIMESTAMPS = [
    datetime(2027, 1, 2),
    datetime(2027, 1, 2, 8, 0, 0, 123456),
    datetime(2027, 1, 2, 23, 59),
    datetime(2027, 1, 3),
]


@pytest.mark.parametrize("name", ["in.parquet", "in.xlsx", "in.csv"])
def test_a_date_column_may_have_a_time_of_day(predict, tmp_path, name):
    frame, path = (
        pd.DataFrame({"text": "足球", "dt": TIMESTAMPS, "at": TIMESTAMPS}),
        tmp_path / name,
    )
    writers = {".parquet": frame.to_parquet, ".xlsx": frame.to_excel, ".csv": frame.to_csv}
    writers[path.suffix](path, index=False)
    predict(path, tmp_path / "out", "--run-date", DAY, "--allow-empty", "--output-format=jsonl")
    timestamps = [row["at"] for row in read_json_lines(tmp_path / "out")]
    assert len(timestamps) == 3
    assert name != "in.parquet" or timestamps[1] == "2027-01-02T08:00:00.123456"


def test_an_unparsable_date_fails_even_with_allow_empty(predict, tmp_path):
    source = write_text(tmp_path / "in.csv", "text,dt\n足球,01/02/2027\n")
    flags = [source, tmp_path / "out", "--run-date", DAY, "--allow-empty"]
    assert "'01/02/2027' in dt" in predict(*flags, status=1).err
    assert "Wrote 1 rows" in predict(*flags, "--date-format=%m/%d/%Y").out


def test_a_chinese_date_format_round_trips(predict, spark, tmp_path):
    source = samples.write_parquet(tmp_path / "in.parquet", text=["足球"])
    predict(source, tmp_path / "out", "--run-date", DAY, "--date-format=%Y年%m月%d日")
    assert spark.read.parquet(str(tmp_path / "out")).first().dt == "2027年01月02日"


def test_parquet_files_may_differ_in_a_columns_type(predict, tmp_path):
    samples.write_parquet(
        tmp_path / "in/a.parquet", text=["足球"], n=[1], tags=pa.nulls(1), code=[7]
    )
    samples.write_parquet(
        tmp_path / "in/b.parquet", text=["股票"], n=[1.5], tags=[["x"]], code=["y"]
    )
    predict(tmp_path / "in", tmp_path / "out")
    rows = [(row["n"], row["tags"], row["code"]) for row in samples.read_rows(tmp_path / "out")]
    assert sorted(rows) == [(1.0, None, "7"), (1.5, ["x"], "y")]


def test_one_large_csv_keeps_its_order_across_cores(predict, tmp_path):
    rows = "".join(f"{index},足球\n" for index in range(300_000))
    predict(write_text(tmp_path / "in.csv", f"id,text\n{rows}"), tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["id"].tolist() == list(range(300_000))


@pytest.mark.parametrize("format", ["parquet", "json"])
def test_a_streaming_sink_is_read_through_its_log(predict, spark, tmp_path, format):
    samples.write_parquet(tmp_path / "source/a.parquet", text=["足球"] * 20)
    stream = spark.readStream.schema("text string").parquet(str(tmp_path / "source")).writeStream
    stream = stream.trigger(availableNow=True).option("checkpointLocation", str(tmp_path / "state"))
    stream.start(str(tmp_path / "in"), format).awaitTermination()
    (part,) = (tmp_path / "in").glob("part*")
    part.with_name(part.name.replace("part-00000", "part-00001")).write_bytes(part.read_bytes())
    assert "Wrote 20 rows" in predict(tmp_path / "in", tmp_path / "out").out


def test_documents_on_a_remote_file_system_are_all_read(predict, remote_root, tmp_path):
    contents = {"a/_x.txt": "足球", "a/empty.txt": "", "a/y z.txt": "冠军", "_b/z.txt": "股票"}
    for name, text in contents.items():
        write_text(tmp_path / "in" / name, text)
    for _ in range(2):
        predict(f"{remote_root}/in", f"{remote_root}/out.jsonl", "--overwrite")
    rows = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert {row["path"]: row["text"] for row in rows} == contents


def test_the_connect_listing_detects_partitions_and_table_logs(engine, remote_root, tmp_path):
    for name in ("in/label=007/a.parquet", "in/label=8/a.parquet", "delta/dt=1/a.parquet"):
        samples.write_parquet(tmp_path / name, text=["足球"])
    write_text(tmp_path / "delta/_delta_log/0.json", "{}")

    def list_remote_source(path):
        return list_source(ServerFileSystem(engine.spark), f"{remote_root}/{path}", InputSettings())

    source = sources.read_source(engine, "in", list_remote_source("in"), InputSettings())
    assert sorted(row.label for row in source.rows.frame.collect()) == ["007", "8"]
    assert list_remote_source("delta").format == "delta"
    assert [member.path for member in list_remote_source("in/label=8/a.parquet").members] == [
        "a.parquet"
    ]
    for path in ("delta/dt=1", ""):
        with pytest.raises(Exception, match="plain files of the Delta table"):
            list_remote_source(path)


@pytest.mark.parametrize("header", ["", "Text,label\n"])
def test_named_columns_with_sparks_options_keep_every_row(predict, spark, tmp_path, header):
    source = write_text(tmp_path / "in.csv", f'{header}"足球\\"好\\"",a\n股票,b\n')
    predict(source, tmp_path / "out", "--columns=text,label", "--option", "escape=\\")
    assert [row["text"] for row in samples.read_rows(tmp_path / "out")] == ['足球"好"', "股票"]


def test_a_row_count_mismatch_between_passes_fails_the_job(predict, monkeypatch, tmp_path):
    monkeypatch.setattr(sources.Source, "count_rows", lambda _: 2)
    source = samples.write_parquet(tmp_path / "in.parquet", text=["足球"])
    assert "2 rows in one pass and 1 in another" in predict(source, tmp_path / "out", status=1).err
    assert [path.name for path in tmp_path.iterdir()] == ["in.parquet"]


def test_long_rows_do_not_overflow_an_arrow_batch(predict, spark, tmp_path):
    if not spark.version.startswith("3."):
        pytest.skip("Spark 4 limits a batch by its bytes")
    text = pa.DictionaryArray.from_arrays([0] * 2300, [" " * 1_000_000])
    pq.write_table(pa.table({"text": text}), tmp_path / "in.parquet", store_schema=False)
    assert (
        "Wrote 2,300 rows" in predict(tmp_path / "in.parquet", tmp_path / "out", "--keep-cols=").out
    )
