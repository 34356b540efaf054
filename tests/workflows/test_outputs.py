"""Overwrite protection, and redaction in run records and messages."""

import json
import os
import signal
import stat
import subprocess
import sys

import openpyxl
import pytest

from tests import samples
from tests.integration.processes import list_child_pids, start_process, wait_for_log
from tests.samples import write_text
from textcls_spark.errors import TextclsError
from textcls_spark.io.review_sheet import build_review_sheet
from textcls_spark.spark import catalog
from textcls_spark.workflows import predict as predict_workflow

DAY = "2027-01-02"


@pytest.fixture
def source(tmp_path):
    return samples.write_parquet(tmp_path / "in.parquet", text=["足球", "股票"])


def test_bad_records_inside_the_output_are_rejected_at_the_start(predict, source, tmp_path):
    flags = ["--bad-records", tmp_path / "out/bad"]
    assert "is inside the output" in predict(source, tmp_path / "out", *flags, status=1).err
    assert not (tmp_path / "out").exists()


def test_a_dated_output_that_the_input_pattern_matches_is_rejected(predict, tmp_path):
    write_text(tmp_path / "a.csv", "text\n足球\n")
    paths = [tmp_path / "*.csv", tmp_path / "p-{date}.csv"]
    assert "overlaps" in predict(*paths, "--run-date", DAY, status=1).err


def test_a_review_sheet_labelled_during_the_run_is_preserved(
    predict, source, monkeypatch, tmp_path
):
    flags, sheet = [source, tmp_path / "out", "--overwrite", "--review"], tmp_path / "review.xlsx"
    predict(*flags, sheet)

    def fill_and_build(*arguments):
        workbook = openpyxl.load_workbook(sheet)
        workbook["review"]["F2"] = "体育"
        workbook.save(sheet)
        return build_review_sheet(*arguments)

    monkeypatch.setattr(predict_workflow, "build_review_sheet", fill_and_build)
    assert "holds labels" in predict(*flags, sheet, status=1).err
    assert openpyxl.load_workbook(sheet)["review"]["F2"].value == "体育"


@pytest.mark.parametrize("is_encrypted", [False, True])
def test_an_unreadable_review_sheet_is_preserved(predict, source, tmp_path, is_encrypted):
    workbook, sheet = openpyxl.Workbook(), tmp_path / "review.xlsx"
    workbook.active.title = "已复核"
    workbook.save(sheet)
    if is_encrypted:
        sheet.write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600))
    assert (
        "holds labels"
        in predict(source, tmp_path / "out", "--overwrite", "--review", sheet, status=1).err
    )


def test_the_umask_is_applied_to_outputs(predict, source, tmp_path):
    original_umask = os.umask(0o077)
    try:
        predict(source, tmp_path / "a/out", "--partition-by=prediction")
    finally:
        os.umask(original_umask)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "a").rglob("*")} == {
        0o600,
        0o700,
    }


def test_hadoop_output_compression_does_not_apply_to_a_single_csv(predict, spark, source, tmp_path):
    spark.conf.set(key := "mapreduce.output.fileoutputformat.compress", "true")
    try:
        predict(source, tmp_path / "out.csv")
    finally:
        spark.conf.unset(key)
    assert (tmp_path / "out.csv").read_text().splitlines()[1].startswith("足球,体育,")


def test_a_dated_run_does_not_overwrite_user_rows_or_values(predict, spark, source):
    columns = "text string, prediction string, confidence double, status string, note string"
    spark.sql(f"CREATE TABLE shared ({columns}, dt string) USING parquet PARTITIONED BY (dt)")
    spark.sql("INSERT INTO shared VALUES ('a', NULL, NULL, NULL, NULL, '2027-01-01')")
    spark.sql(f"INSERT INTO shared VALUES ('a', 'b', 1, 'ok', 'mine', '{DAY}')")
    for day, name in ("2027-01-01", "status"), (DAY, "note"):
        assert (
            f"rows whose {name} this job did not write"
            in predict(source, "table:shared", "--run-date", day, status=1).err
        )
    assert spark.table("shared").count() == 2


@pytest.mark.parametrize("flags", [["--overwrite"], ["--run-date", DAY]])
def test_dynamic_overwrite_leaves_no_stale_partition(predict, spark, source, flags):
    table, key = f"dynamic{len(flags)}", "spark.sql.sources.partitionOverwriteMode"
    spark.conf.set(key, "dynamic")
    try:
        for where in ("true", "text = '股票'"):
            predict(source, f"table:{table}", "--partition-by=prediction", "--where", where, *flags)
        assert spark.conf.get(key).lower() == "dynamic"
    finally:
        spark.conf.unset(key)
    assert [row.prediction for row in spark.table(table).collect()] == ["财经"]


def test_an_invalid_output_is_rejected_before_processing(predict, textcls, spark, source):
    spark.sql(
        "CREATE TABLE second (status string, k string, dt string) USING orc PARTITIONED BY (k, dt)"
    )
    stderr = predict(source, "table:second", "--run-date", DAY, status=1).err
    assert ("only if dt comes first" in stderr, "predicting" in stderr) == (True, False)
    stderr = textcls("train", "--input", source, "--model=/proc/model", status=1).err
    assert ("/proc/model cannot be written" in stderr, "reading" in stderr) == (True, False)


def test_a_table_in_a_non_persistent_catalog_is_rejected(spark):
    with pytest.raises(TextclsError, match=r"spark\.sql\.catalogImplementation=hive"):
        catalog.check_persistent(spark, "db.topics")


def test_an_invalid_input_uri_is_recorded_with_its_password_redacted(predict, spark, tmp_path):
    flags = ["--record", tmp_path / "run.json", "--conf", "spark.executorEnv.DB_PASS=hunter3"]
    stderr = predict("nosuch://user:hunter2@lake/in", tmp_path / "out", *flags, status=1).err
    record = (tmp_path / "run.json").read_text()
    assert "nosuch://user:***@lake/in cannot be read" in stderr
    assert (json.loads(record)["status"], "hunter" in stderr + record) == ("failed", False)


def test_drift_class_shares_sum_to_one(predict, tmp_path):
    texts = [*samples.generate_documents(100, seed=1, purity=0.1)[0], ""]
    predict(
        samples.write_parquet(tmp_path / "in.parquet", text=texts),
        tmp_path / "out",
        "--min-confidence=0.9",
    )
    record = json.loads((tmp_path / "out/_run.json").read_text())
    assert record["set_aside_rate"] > 0.1
    assert [
        sum(shares.values()) for shares in record["drift"]["class_shares"].values()
    ] == pytest.approx([1, 1])


def test_a_local_configuration_is_read_once(
    predict, spark, source, remote_root, model_path, tmp_path
):
    config = write_text(tmp_path / "run.yaml", "decision: {top_k: 2}")
    spark.conf.set("fs.defaultFS", remote_root.removesuffix("/data"))
    try:
        predict(
            source.as_uri(),
            (tmp_path / "out").as_uri(),
            "--config",
            config,
            f"--model={model_path.as_uri()}",
        )
    finally:
        spark.conf.unset("fs.defaultFS")
    assert len(samples.read_rows(tmp_path / "out")[0]["top_labels"]) == 2


def test_a_process_omits_secrets_from_command_lines_and_records_sigterm(tmp_path):
    properties = {
        "spark.hadoop.fs.s3a.secret.key": "hunter2",
        "spark.driver.extraJavaOptions": "-Ddb.password=hunter2",
    }
    config = write_text(tmp_path / "run.yaml", json.dumps({"run": {"spark": properties}}))
    record = write_text(tmp_path / "run.json", '{"textcls": "0.1.0", "status": "done"}')
    flags = ["--input", samples.write_labelled_parquet(tmp_path / "in.parquet"), "--config", config]
    command = [
        sys.executable,
        "-m",
        "textcls_spark",
        "train",
        *flags,
        "--model=m",
        "--record",
        record,
    ]
    with start_process(command, log := tmp_path / "log", {"PYTHONPATH": samples.ROOT}) as process:
        wait_for_log("counting the classes", log)
        (jvm_pid,) = list_child_pids(process.pid)
        with open(f"/proc/{jvm_pid}/cmdline") as file:
            command_line = file.read()
        assert json.loads(record.read_text())["status"] == "running"
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 1
    assert ("SparkSubmit" in command_line, "hunter2" in command_line + record.read_text()) == (
        True,
        False,
    )
    assert json.loads(record.read_text())["status"] == "failed"
    assert "Traceback" not in log.read_text()


@pytest.mark.spark
def test_a_keywords_model_needs_no_worker_and_exits_cleanly(tmp_path):
    keywords_path = write_text(tmp_path / "words.yaml", "体育: [足球]\n财经: [股票]\n")
    flags = [
        "train",
        "--engine=spark",
        "--classifier=keywords",
        f"--keywords={keywords_path}",
        f"--model={tmp_path}/m",
    ]
    program = (
        "from textcls_spark.cli import main; from textcls_spark.spark import launching; "
        "warm_up_calls = []; launching.warm_up_workers = warm_up_calls.append; "
        f"print(main({flags}), warm_up_calls)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("0 []\n")
