import os
import signal
import sys
from functools import partial
from pathlib import Path

import pyspark
import pytest

from tests import samples
from tests.integration import processes
from tests.integration.processes import ROOT, list_child_pids, run, start_process, wait_for_log

SPARK_ENGINE_VARIABLES = {"TEXTCLS_TEST_ENGINE": "spark"}


def get_interpreter(name):
    return sys.executable if name == "newest" else processes.get_python(name)


def test_spark_35_end_to_end():
    test_ids = [
        "tests/workflows/test_train.py::test_the_model_is_independent_of_row_order_and_partitioning",
        "tests/workflows/test_evaluate.py::test_metrics_match_scikit_learn",
        "tests/workflows/test_predict.py::test_the_predict_job_matches_the_python_api",
        "tests/workflows/test_layouts.py::test_long_rows_do_not_overflow_an_arrow_batch",
    ]
    assert "4 passed" in run(
        [processes.get_python("spark35"), "-m", "pytest", "-q", *test_ids], SPARK_ENGINE_VARIABLES
    )


def test_lake_formats():
    assert "failed" not in run(
        [processes.get_python("spark35"), "-m", "pytest", "-q", "tests/integration/lake_cases.py"]
    )


@pytest.mark.extended
@pytest.mark.parametrize(
    ("name", "ansi", "marker_expression"),
    [
        ("spark35", "false", "not integration and not exhaustive"),
        ("spark35", "true", "spark"),
        ("spark41", "true", "not integration and not exhaustive"),
        ("spark41", "false", "spark"),
        ("newest", "false", "spark"),
    ],
    ids=lambda value: value.split()[-1],
)
def test_the_suite_passes_on_each_spark_version(name, ansi, marker_expression):
    assert " passed" in run(
        [get_interpreter(name), "-m", "pytest", "-q", "-m", marker_expression],
        {"TEXTCLS_TEST_ANSI": ansi, **SPARK_ENGINE_VARIABLES},
    )


@pytest.mark.extended
@pytest.mark.parametrize("name", ["spark35", "newest"])
def test_a_killed_jvm_is_reported_and_no_model_is_saved(name, tmp_path):
    source, log = samples.write_labelled_parquet(tmp_path / "in.parquet", 50_000), tmp_path / "log"
    command = [
        get_interpreter(name),
        "-m",
        "textcls_spark",
        "train",
        f"--input={source}",
        "--model=m",
    ]
    command.append("--engine=spark")
    with start_process(
        command, log, {"PYTHONPATH": ROOT, "PYSPARK_PYTHON": get_interpreter(name)}
    ) as driver:
        wait_for_log("choosing settings", log)
        (jvm_pid,) = list_child_pids(driver.pid)
        os.kill(jvm_pid, signal.SIGKILL)
        assert driver.wait(120) == 1
    assert "The JVM has stopped" in log.read_text().splitlines()[-1]
    assert "Traceback" not in log.read_text()
    assert not list(tmp_path.glob("m/v*"))


@pytest.mark.extended
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_outside_the_checkout(origin, tmp_path):
    requirement = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT])
        (requirement,) = tmp_path.glob("*.whl")
    run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"])
    uv = processes.ENVIRONMENTS / "tools/bin/uv"
    run(
        [
            uv,
            "pip",
            "install",
            "-q",
            "--python",
            tmp_path / "env/bin/python",
            requirement,
        ],
        cwd=tmp_path,
    )
    scripts = tmp_path / "env/bin"
    variables = {"PYSPARK_PYTHON": scripts / "python", "PATH": f"{scripts}:{os.environ['PATH']}"}
    run_here = partial(run, cwd=tmp_path)

    # A CSV file from Excel, with few labels and a pool, and no Java.
    texts, labels = samples.generate_documents(600)
    rows = map(",".join, [("内容", "类别"), *zip(texts[:40], labels[:40], strict=True)])
    (tmp_path / "标注.csv").write_bytes("\r\n".join(rows).encode("gbk"))
    (tmp_path / "全部.csv").write_bytes("\r\n".join(["内容", *texts[40:]]).encode("gbk"))
    flags = ["--input=标注.csv", "--model=model", "--text-col=内容", "--label-col=类别"]
    train_command, no_java = [scripts / "textcls", "train", *flags], {"JAVA_HOME": "/no-java"}
    assert "--encoding" in run_here(train_command, no_java, status=1)
    log_text = run_here([*train_command, "--encoding=gb18030", "--unlabelled=全部.csv"], no_java)
    assert "With the unlabelled documents" in log_text

    # A daily job by spark-submit.
    texts, labels = samples.generate_documents(200, seed=1)
    samples.write_parquet(tmp_path / "lake/dt=2027-01-02/a.parquet", 内容=texts, 类别=labels)
    flags = ["--input=lake", "--model=model"]
    submit_command = [scripts / "spark-submit", scripts / "textcls.py", "predict", *flags]
    run_here([*submit_command, "--output=out", "--run-date=2027-01-02"], variables)
    assert sum(r["prediction"] == r["类别"] for r in samples.read_rows(tmp_path / "out")) > 170
    command = [scripts / "textcls", "evaluate", *flags, "--output=report", "--engine=spark"]
    log_text = run_here(command, variables)
    assert not any(log_marker in log_text for log_marker in ("WARN", "INFO", "Warning", "log4j"))
    assert "<svg" in (tmp_path / "report/report.html").read_text()


@pytest.mark.extended
def test_a_pipeline_loads_in_a_new_process(tmp_path):
    setup_code = (
        "from pyspark.sql import SparkSession; from pyspark.ml import *; "
        "from textcls_spark.ml import *; "
        "spark = SparkSession.builder.config('spark.ui.enabled', False).getOrCreate(); "
        f"rows = spark.read.parquet('{samples.write_labelled_parquet(tmp_path / 'in.parquet')}'); "
    )
    save_code = "Pipeline(stages=[TextClassifier(predictionCol='p')]).fit(rows).save('saved')"
    load_code = (
        "print(PipelineModel.load('saved').transform(rows).where('p = label').count() > 190)"
    )
    run([sys.executable, "-c", setup_code + save_code], cwd=tmp_path)
    assert "True" in run([sys.executable, "-c", setup_code + load_code], cwd=tmp_path)


@pytest.mark.extended
def test_spark_submit_without_a_locale_names_the_variable(model_path, tmp_path):
    source = samples.write_parquet(tmp_path / "in.parquet", text=["足球"])
    flags = [
        f"--input={source}",
        f"--model={model_path}",
        "--output=out",
        "--partition-by=prediction",
    ]
    variables = processes.build_spark_variables("spark41") | {
        "PYTHONPATH": ROOT,
        "LC_ALL": "C",
        "LANG": "C",
    }
    command = ["spark-submit", ROOT / "jobs/predict.py", *flags]
    assert "LC_ALL=C.UTF-8" in run(command, variables, status=1, cwd=tmp_path)
    run(command, variables | {"LC_ALL": "C.UTF-8"}, cwd=tmp_path)
    assert (tmp_path / "out/prediction=体育").is_dir()


def test_executor_loss_in_a_sharded_fit_on_the_newest_spark(tmp_path):
    source, log = samples.write_labelled_parquet(tmp_path / "in.parquet", 5000), tmp_path / "log"
    command = [sys.executable, "-m", "textcls_spark", "train", f"--input={source}"]
    command += ["--set=svm.largest_task=9000", "--set=svm.most_rounds=4", "--set=svm.gap=0.001"]
    run([*command, "--model=local"], cwd=tmp_path)
    variables = {"PYTHONPATH": ROOT, "SPARK_HOME": Path(pyspark.__file__).parent}
    command += ["--model=cluster", "--master=local-cluster[2,1,1024]"]
    with start_process(command, log, variables) as driver:
        wait_for_log("round 2:", log)
        (jvm_pid,) = list_child_pids(driver.pid)
        os.kill(list_child_pids(jvm_pid)[0], signal.SIGKILL)
        assert driver.wait(300) == 0, log.read_text()
    cluster, local = (next(tmp_path.glob(f"{name}/*/arrays.npz")) for name in ("cluster", "local"))
    assert cluster.read_bytes() == local.read_bytes()
