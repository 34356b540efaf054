"""Engine selection, and the guarantees of the local engine."""

import json
import os
import subprocess
import sys
from datetime import datetime

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import textcls_spark
from tests import samples
from textcls_spark.cli import precompile
from textcls_spark.engine import machine
from textcls_spark.io.local import LocalEngine
from textcls_spark.settings import Settings
from textcls_spark.training.pipeline import train_pipeline
from textcls_spark.workflows import engine_choice
from textcls_spark.workflows.inputs import InputReader
from textcls_spark.workflows.requests import PredictRequest, TrainRequest

HDFS_SITE = "<property><name>fs.defaultFS</name>\n<value>hdfs://lake</value></property>"


@pytest.fixture
def find_reason(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pyspark.sql", None)  # Other tests leave a session active.
    for name in (*engine_choice._MASTER_VARIABLES, "HADOOP_CONF_DIR", "YARN_CONF_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path / "conf"))
    monkeypatch.chdir(tmp_path)
    samples.write_labelled_parquet(tmp_path / "in.parquet")

    def find_spark_reason(changes=None, request_type=PredictRequest, **paths):
        request = request_type(
            **{"input": ["in.parquet"], "model": "model", "output": "out", **paths}
        )
        inputs = InputReader(LocalEngine(), request, Settings.from_changes(changes or {}))
        return engine_choice.find_reason_for_spark(inputs, has_remote_config=False)

    return find_spark_reason


@pytest.mark.parametrize(
    ("changes", "paths", "expected"),
    [
        ({"run.engine": "spark"}, {}, "run.engine"),
        ({"run.master": "yarn"}, {}, "--master"),
        ({"run.spark.spark.master": "yarn"}, {}, "--conf"),
        ({"input.where": "id > 1"}, {}, "--where"),
        ({"input.options.comment": "#"}, {}, "comment"),
        ({"text.stop_words": "s3a://lake/words"}, {}, "s3a://lake/words"),
        ({"output.format": "delta"}, {}, "the table out"),
        ({}, {"input": ["table:news"]}, "table:news"),
        ({}, {"output": "table:topics"}, "table:topics"),
        ({}, {"model": "hdfs:///models"}, "hdfs:///models"),
    ],
)
def test_a_master_or_a_feature_of_spark_selects_spark(find_reason, changes, paths, expected):
    assert find_reason() is None
    assert expected in find_reason(changes, **paths)


@pytest.mark.parametrize("name", ["PYSPARK_GATEWAY_PORT", "SPARK_REMOTE", "MASTER"])
def test_the_environment_selects_spark_unless_overridden(find_reason, monkeypatch, name):
    monkeypatch.setenv(name, "1")
    assert (find_reason(), find_reason({"run.engine": "local"})) == (f"{name} is set", None)


@pytest.mark.parametrize(
    ("name", "content", "selects_spark"),
    [
        ("spark-defaults.conf", "spark.master yarn", True),
        ("spark-defaults.conf", "# spark.master yarn\nspark.ui.enabled false", False),
        ("spark-env.sh", "export HADOOP_CONF_DIR=/etc/hadoop", True),
        ("core-site.xml", HDFS_SITE, True),
        ("core-site.xml", HDFS_SITE.replace("hdfs://lake", "file:///"), False),
    ],
)
def test_configuration_files_select_spark(find_reason, tmp_path, name, content, selects_spark):
    samples.write_text(tmp_path / "conf" / name, content)
    assert bool(find_reason()) == selects_spark


def test_a_delta_table_and_a_large_input_select_spark(find_reason, monkeypatch, tmp_path):
    samples.write_text(tmp_path / "delta/_delta_log/0.json", "{}")
    assert "delta table" in find_reason(input=["delta"])
    monkeypatch.setattr(engine_choice, "MAX_LOCAL_BYTES", 1000)
    assert "the inputs hold" in find_reason(request_type=TrainRequest)
    assert find_reason({"run.engine": "local"}, TrainRequest) is find_reason() is None


@pytest.mark.parametrize("value", [datetime(2027, 1, 31), [datetime(2027, 1, 31)]])
def test_orc_output_that_keeps_timestamps_selects_spark(find_reason, tmp_path, value):
    samples.write_parquet(tmp_path / "in.parquet", text=["足球"], created=[value])
    assert "timestamps in the ORC output" in find_reason({"output.format": "orc"})
    assert find_reason({"output.format": "orc", "output.keep_cols": ["text"]}) is None
    assert find_reason() is None


def test_the_local_engine_reports_features_that_require_spark(textcls, model_path, tmp_path):
    flags = ["--input=in", "--model", model_path, "--output", tmp_path / "out", "--where=id > 1"]
    stderr = textcls("predict", *flags, "--engine=local", status=2).err
    assert "--where, which needs Spark" in stderr


def run_program(program, *arguments):
    """Run `program` without Java or pyspark, and return its stdout."""
    variables = {"PATH": "/nonexistent", "PYTHONPATH": str(samples.ROOT)}
    variables |= {name: value for name, value in os.environ.items() if name.startswith("NUMBA")}
    preamble = "import sys; sys.modules['pyspark'] = None; from textcls_spark.cli import main\n"
    command = [sys.executable, "-c", preamble + program, *map(str, arguments)]
    return subprocess.check_output(command, env=variables, text=True)


def test_every_job_runs_by_default_without_java_or_pyspark(tmp_path):
    program = """
source, model, output = map("--{}={}".format, ("input", "model", "output"), sys.argv[1:])
jobs = [["train", model], ["features", output + "0"], ["audit", output + "2"]]
jobs += [["compare", output + "1", "--vary=svm.c=1"]]
jobs += [[job, model, output + job] for job in ("predict", "evaluate", "vectorize")]
print([main([*job, source]) for job in [*jobs, ["search", model, "--query=足球"]]])
"""
    paths = samples.ROOT / "examples/train.csv", tmp_path / "model", tmp_path / "out"
    assert run_program(program, *paths).endswith(f"{[0] * 8}\n")
    assert json.loads((tmp_path / "outpredict/_run.json").read_text())["engine"] == "local"


@pytest.mark.parametrize("extension", ["parquet", "csv"])
def test_the_memory_of_predict_does_not_grow_with_the_input(model_path, tmp_path, extension):
    program = """
import os, resource
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
for path in sys.argv[2:]:
    main(["predict", "--model", sys.argv[1], "--input", path, "--output", path + ".out"])
    print("peak", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
"""
    paths = [tmp_path / f"{megabytes}.{extension}" for megabytes in (50, 250)]
    for path in paths:
        table = pa.table(
            {"text": [f"足球{index}" + " " * 10_000 for index in range(100 * int(path.stem))]}
        )
        (pq.write_table if extension == "parquet" else pyarrow.csv.write_csv)(table, str(path))
    lines = run_program(program, model_path, *paths).splitlines()
    small_peak, large_peak = (int(line.split()[1]) for line in lines if line.startswith("peak"))
    assert large_peak - small_peak < 80


@pytest.mark.parametrize("name", ["svm", "naive-bayes", "tree", "voting"])
def test_the_model_is_the_same_on_any_number_of_threads(monkeypatch, name):
    texts, labels = samples.generate_documents(4000, purity=0.2)
    results = []
    for thread_count in (1, 7):
        monkeypatch.setattr(machine, "get_core_count", lambda count=thread_count: count)
        model = textcls_spark.train_model(
            texts, labels, {"classifier.name": name, "tuning.folds": 1}
        )
        results.append(model.classify(texts[:200]))
    assert results[0] == results[1]


def test_a_corrupt_parquet_file_is_named_in_the_error(predict, tmp_path):
    source = samples.write_labelled_parquet(tmp_path / "in.parquet")
    content = source.read_bytes()
    for corrupt_content in (content[:-20], content[:4] + bytes(500) + content[504:]):
        source.write_bytes(corrupt_content)
        stderr = predict(source, tmp_path / "out", "--engine=local", status=1).err
        assert f"{source} is not a Parquet file" in stderr
        assert not (tmp_path / "out").exists()


def test_the_default_training_imports_neither_pandas_nor_scipys_submodules(tmp_path):
    program = """
from textcls_spark.cli.process import run_process
run_process()
print({"pandas", "scipy.linalg", "scipy.sparse"} & sys.modules.keys())
"""
    flags = ["--input", samples.ROOT / "examples/train.csv", "--model", tmp_path / "model"]
    assert run_program(program, "train", *flags).endswith("set()\n")


def test_precompiling_trains_without_the_segmenter(monkeypatch):
    models = []
    monkeypatch.setattr(
        precompile, "train_pipeline", lambda *arguments: models.append(train_pipeline(*arguments))
    )
    precompile.compile_learning_kernels()
    assert models[0].metadata["validation"]["measure"] == 1
