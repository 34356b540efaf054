"""Sessions that the job does not own, refused features, and other operating systems."""

import os
import runpy
import sys

import pytest
from pyspark.errors import PySparkNotImplementedError

from tests import samples
from textcls_spark.engine import machine
from textcls_spark.spark.engine import SparkEngine

SHARDED_FLAGS = ("--set=svm.largest_task=300", "--set=svm.most_rounds=2", "--set=tuning.folds=0")


def test_a_sharded_model_is_the_same_locally_on_spark_and_without_persist(
    spark, textcls, tmp_path, monkeypatch, remote_root
):
    def train_arrays(name, *flags, status=0):
        outcome = textcls(
            "train", *SHARDED_FLAGS, source, f"--model={tmp_path / name}", *flags, status=status
        )
        return outcome.err if status else next(tmp_path.glob(f"{name}/*/arrays.npz")).read_bytes()

    def refuse_persist(*_):
        raise PySparkNotImplementedError("PERSIST TABLE is not supported")

    source = f"--input={samples.write_labelled_parquet(tmp_path / 'in.parquet')}"
    expected = train_arrays("local", "--engine=local")
    assert train_arrays("spark") == expected
    monkeypatch.setattr(type(spark.range(1)), "persist", refuse_persist)
    assert "--scratch-dir" in train_arrays("refused", status=1)
    users_file = samples.write_text(tmp_path / "scratch/notes.txt", "kept")
    assert train_arrays("stored", f"--scratch-dir={tmp_path}/scratch") == expected
    assert train_arrays("remote", f"--scratch-dir={remote_root}/scratch") == expected
    assert list((tmp_path / "scratch").iterdir()) == [users_file]


def test_an_active_session_takes_conf_for_the_job_and_names_what_it_cannot(
    spark, predict, tmp_path
):
    key, source = "spark.sql.parquet.compression.codec", tmp_path / "in.parquet"
    flags = f"--conf={key}=gzip", "--conf=spark.executor.cores=7", "--master=yarn"
    outcome = predict(samples.write_labelled_parquet(source, 5), tmp_path / "out", *flags)
    assert list(tmp_path.glob("out/*.gz.parquet"))
    assert "cannot change spark.executor.cores, --master" in outcome.err
    assert spark.conf.get(key) == "snappy"


def test_an_active_session_has_our_defaults_only_during_the_job(spark):
    key = "spark.sql.parquet.columnarReaderBatchSize"
    original = spark.conf.get(key)
    spark.conf.unset(key)
    with SparkEngine(spark):
        assert spark.conf.get(key) == "256"
    assert spark.conf.get(key) == "4096"
    spark.conf.set(key, original)


def test_a_job_script_returns_on_success_and_raises_on_failure(tmp_path, monkeypatch):
    source = samples.write_labelled_parquet(tmp_path / "in.parquet", 20)
    arguments = ["train.py", "--engine=local", f"--model={tmp_path}/model"]
    monkeypatch.setattr(sys, "argv", [*arguments, f"--input={source}"])
    assert runpy.run_path(str(samples.ROOT / "jobs/train.py"))["status"] == 0
    monkeypatch.setattr(sys, "argv", [*arguments, f"--input={tmp_path}/missing.csv"])
    with pytest.raises(SystemExit, match="1"):
        runpy.run_path(str(samples.ROOT / "jobs/train.py"))


def test_memory_is_assumed_without_sysconf(monkeypatch):
    monkeypatch.delattr(os, "sysconf")
    assert 0 < machine.get_memory_megabytes() <= 8192
