import csv
import json
from datetime import date

import openpyxl
import pytest

import textcls_spark
from tests import samples


def test_the_predict_job_matches_the_python_api(predict, model, tmp_path):
    texts = [*samples.generate_documents(50, seed=1)[0], None, "", "zzz", "足" * 7_000_000]
    source = samples.write_parquet(
        tmp_path / "in.parquet", text=texts, **{"a.b": range(54), "day": [date(2027, 1, 2)] * 54}
    )
    predict(source, tmp_path / "out", "--top-k", "2")
    expected = zip(samples.read_rows(source), model.deciding(top_k=2).classify(texts), strict=True)
    assert samples.read_rows(tmp_path / "out") == [row | result for row, result in expected]
    run_record = json.loads((tmp_path / "out/_run.json").read_text())
    assert run_record["statuses"] == {"ok": 50, "empty": 2, "no_known_terms": 1, "too_long": 1}
    assert (
        0
        == run_record["drift"]["unknown_term_share"]["training"]
        < run_record["drift"]["unknown_term_share"]["now"]
    )
    assert "--overwrite" in predict(source, tmp_path / "out", status=1).err
    assert (
        "input of this job"
        in predict(tmp_path / "out", tmp_path / "out", "--overwrite", status=1).err
    )
    assert "--prefix" in predict(tmp_path / "out", tmp_path / "again", status=1).err
    predict(tmp_path / "out", tmp_path / "again", "--prefix", "new_", "--keep-cols", "A.B,status")
    assert list(samples.read_rows(tmp_path / "again")[0]) == [
        "a.b",
        "status",
        "new_prediction",
        "new_confidence",
        "new_status",
    ]


@pytest.mark.parametrize(("name", "flags"), [("out.csv", []), ("out", ["--output-format", "csv"])])
def test_csv_output_escapes_excel_formulas(predict, tmp_path, name, flags):
    texts = ['=HYPERLINK("足球")', "-1", ' @股票,"引"\n行\\', "+火锅"]
    predict(
        samples.write_parquet(tmp_path / "in.parquet", **{"=id": range(4), "text": texts}),
        tmp_path / name,
        "--top-k",
        "1",
        *flags,
    )
    (file,) = (tmp_path / name).glob("part*") if flags else [tmp_path / name]
    assert file.read_bytes().startswith(b"\xef\xbb\xbf'=id,")
    with file.open(encoding="utf-8-sig", newline="") as lines:
        rows = list(csv.DictReader(lines))
    assert [row["text"] for row in rows] == [text if text == "-1" else f"'{text}" for text in texts]
    assert json.loads(rows[0]["top_labels"]) == ["体育"]


def test_json_lines_output_supports_partition_by(predict, tmp_path):
    source = samples.write_parquet(tmp_path / "in.parquet", text=["足球", ""])
    predict(source, tmp_path / "out", "--output-format", "jsonl", "--partition-by", "status")
    (part,) = (tmp_path / "out/status=empty").glob("part*")
    assert json.loads(part.read_text()) == {"text": "", "prediction": None, "confidence": None}


def test_a_dated_run_replaces_exactly_its_partition(predict, model_path, tmp_path):
    input_directory, output_directory = tmp_path / "articles", tmp_path / "topics"
    for day, text in ("2027-01-01", "足球，冠军"), ("2027-01-02", "股票，银行"):
        samples.write_parquet(input_directory / f"dt={day}/part.parquet", id=[day], text=[text])
    daily_flags = ["--config", samples.ROOT / "conf/daily.yaml", "--run-date"]
    predict(input_directory, output_directory, *daily_flags, "2027-01-01")
    original_files = sorted((output_directory / "dt=2027-01-01").iterdir())
    for _ in range(2):
        predict(input_directory, output_directory, *daily_flags, "2027-01-02")
    assert sorted((output_directory / "dt=2027-01-01").iterdir()) == original_files
    version = textcls_spark.load(model_path).version
    assert [
        (row["prediction"], row["model_version"]) for row in samples.read_rows(output_directory)
    ] == [
        ("体育", version),
        ("财经", version),
    ]

    (input_directory / "dt=2027-01-02/part.parquet").unlink()
    outcome = predict(
        input_directory,
        output_directory,
        *daily_flags,
        "2027-01-02",
        "--record",
        tmp_path / "run.json",
        status=1,
    )
    assert ("--allow-empty" in outcome.err, len(samples.read_rows(output_directory))) == (True, 2)
    assert json.loads((tmp_path / "run.json").read_text())["status"] == "failed"
    assert (
        "Give --run-date" in predict(input_directory, output_directory, "--overwrite", status=1).err
    )
    predict(input_directory, output_directory, *daily_flags, "2027-01-02", "--allow-empty")
    assert len(samples.read_rows(output_directory)) == 1


def test_run_date_is_substituted_into_paths_using_date_format(predict, tmp_path):
    samples.write_parquet(tmp_path / "in/20270102/part.parquet", text=["足球"])
    flags = [
        tmp_path / "in/{date}",
        tmp_path / "out/{date}",
        "--date-format",
        "%Y%m%d",
        "--run-date",
    ]
    predict(*flags, "2027-01-02")
    assert samples.read_rows(tmp_path / "out/20270102")[0]["prediction"] == "体育"
    assert "20270103 does not exist" in predict(*flags, "20270103", status=1).err


def test_columns_of_an_existing_table_are_matched_by_name(predict, spark):
    spark.createDataFrame(
        [("足球", "1"), ("股票", "2")], "text string, src string"
    ).write.saveAsTable("news")
    columns = "status string, dt date, confidence double, note string, PREDICTION string"
    spark.sql(f"CREATE TABLE scored ({columns}) USING orc PARTITIONED BY (dt)")
    for day in ("01", "02", "02"):
        predict(
            "table:news",
            "table:scored",
            "--keep-cols",
            "",
            "--where",
            f"src = '{day[1]}'",
            "--run-date",
            f"2027-01-{day}",
        )
    rows = sorted((row.dt.day, row.PREDICTION, row.note) for row in spark.table("scored").collect())
    assert rows == [(1, "体育", None), (2, "财经", None)]
    assert "--run-date" in predict("table:news", "table:scored", "--overwrite", status=1).err
    assert "input of this job" in predict("table:news", "table:news", "--overwrite", status=1).err


def test_a_run_record_does_not_overwrite_an_unrelated_file(predict, tmp_path):
    source, notes = (
        samples.write_parquet(tmp_path / "in.parquet", text=["足球"]),
        tmp_path / "notes.json",
    )
    notes.write_text("{}")
    assert "no run's record" in predict(source, tmp_path / "out", "--record", notes, status=1).err
    assert notes.read_text() == "{}"


def test_a_review_sheet_uses_the_training_columns_and_is_preserved_once_labelled(textcls, tmp_path):
    texts, labels = samples.generate_documents(60)
    columns = {"工单号": [f"{index:03d}" for index in range(60)], "text": texts, "类别": labels}
    source, sheet = (
        samples.write_parquet(tmp_path / "in.parquet", **columns),
        tmp_path / "复核.xlsx",
    )
    model_flags = ["--model", tmp_path / "model"]
    train_flags = [*model_flags, "--label-col=类别", "--id-col=工单号", "--set=tuning.folds=0"]
    textcls("train", "--input", source, *train_flags)
    predict_arguments = [
        "predict",
        "--input",
        source,
        *model_flags,
        "--output",
        tmp_path / "out",
        "--overwrite",
    ]
    for _ in range(2):
        textcls(*predict_arguments, "--review", sheet)
    workbook = openpyxl.load_workbook(sheet)
    workbook["review"].cell(2, workbook["review"].max_column, "其他")
    workbook.save(sheet)
    assert "holds labels" in textcls(*predict_arguments, "--review", sheet, status=1).err
    stderr = textcls("train", "--input", source, sheet, *train_flags).err
    assert "1 skipped (applied as a correction)" in stderr
