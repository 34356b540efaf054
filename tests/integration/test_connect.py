import json

import pytest

from tests import samples
from tests.integration import processes
from tests.integration.processes import ROOT, run, start_process, wait_for_log

CLIENT_SCRIPT = """
import sys
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from textcls_spark.cli import main
from textcls_spark.ml import Segmenter, TextClassifier, TextClassifierModel, register_udf

def refuse_call(*_, **__):
    raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS] PERSIST TABLE is not supported")

spark, root = SparkSession.builder.remote(sys.argv[1]).getOrCreate(), sys.argv[2]
rows = spark.read.parquet(root + "/in.parquet")
register_udf(spark, "topic", "model")
assert rows.where("topic(text).prediction = label").count() > 2850
add_artifacts = type(spark).addArtifacts
type(rows).persist = type(rows).cache = type(spark).addArtifacts = refuse_call
flags = ["train", "--input=in.parquet", "--set=svm.largest_task=9000", "--set=svm.most_rounds=2"]
assert main([*flags, "--model=refused"]) == 1
assert main([*flags, "--model=stored", "--scratch-dir=scratch"]) == 0
assert main([*flags, "--model=local", "--engine=local"]) == 0
mount = f"--conf=fs.viewfs.mounttable.scratch.link./data=file://{root}"
flags = ["train", "--input=in.parquet", "--terms=200", mount]
type(spark).addArtifacts = add_artifacts
assert main([*flags, "--model=remote", "--scratch-dir=viewfs://scratch/data/remote-scratch"]) == 0
assert main([*flags[:-1], "--model=remote-local", "--engine=local"]) == 0
type(spark).addArtifacts = refuse_call
fitted = TextClassifier(runScratchDir="scratch", tuningFolds=0).fit(rows)
for _ in range(2):
    fitted.write().overwrite().save(root + "/ml")
    Segmenter().write().overwrite().save(root + "/segmenter")
assert TextClassifierModel.load(root + "/ml").model.version.startswith("v0002")
"""


@pytest.fixture(scope="module")
def server_url(tmp_path_factory):
    port, log = processes.find_free_port(), tmp_path_factory.mktemp("connect") / "log"
    variables = processes.build_spark_variables("spark41") | {"PYTHONPATH": ROOT}
    properties = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
    }
    server_command = [
        "spark-submit",
        "--master",
        "local[2]",
        "--class",
        "org.apache.spark.sql.connect.service.SparkConnectServer",
    ]
    server_command += [
        argument for item in properties.items() for argument in ("--conf", "{}={}".format(*item))
    ]
    with start_process([*server_command, "spark-internal"], log, variables):
        wait_for_log("Spark Connect server started", log)
        yield f"sc://127.0.0.1:{port}"


@pytest.fixture
def run_client(tmp_path):
    """Run Python with pyspark-client and no Java, beside a corpus whose model is not inlined."""
    texts, labels = samples.generate_documents(3000)
    texts = [text + "".join(f" w{row}x{n}" for n in range(9)) for row, text in enumerate(texts)]
    samples.write_parquet(tmp_path / "in.parquet", text=texts, label=labels)
    variables = {"PYTHONPATH": ROOT, "JAVA_HOME": "/no-java"}
    python = processes.get_python("client")
    return lambda *arguments: run([python, *arguments], variables, cwd=tmp_path)


def test_sql_and_training_without_persist_or_artifacts(server_url, run_client, tmp_path):
    run_client("-m", "textcls_spark", "train", "--input=in.parquet", "--model=model")
    assert "refused persist()" in run_client("-c", CLIENT_SCRIPT, server_url, tmp_path)
    for names in ("stored", "local"), ("remote", "remote-local"):
        stored, local = (next(tmp_path.glob(f"{name}/*/arrays.npz")) for name in names)
        assert stored.read_bytes() == local.read_bytes()
    remaining = list(tmp_path.glob("remote-scratch/*/*/*.parquet"))
    assert remaining
    assert not any(map(samples.read_rows, remaining))
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.extended
def test_train_predict_and_evaluate_through_connect(server_url, run_client, tmp_path):
    def run_job(job, *flags, source="in.parquet"):
        common_flags = f"--master={server_url}", f"--input={source}", "--model=model"
        return run_client("-m", "textcls_spark", job, *common_flags, *flags)

    assert "on Spark Connect" in run_job("train")
    run_job("predict", "--output", "out")
    run_job("evaluate", "--output", "report")
    assert "足球" in run_job("search", "--query", "足球")
    for label, text in ("007", "足球"), ("8", "股票"):
        samples.write_parquet(tmp_path / f"parts/label={label}/a.parquet", text=[text])
    mount_flag = f"--conf=fs.viewfs.mounttable.lake.link./data={tmp_path.as_uri()}"
    for source in ("parts", "viewfs://lake/data/parts"):
        log_text = run_job("train", "--model=parts-model", mount_flag, source=source)
        assert "Classes: 007 (1), 8 (1)" in log_text
    run_job("train", "--classifier=knn", "--set=classifier.shard_entries=20000", "--model=knn")
    assert "3,000 ok" in run_job("predict", "--model=knn", "--output=neighbours")
    is_correct = [row["prediction"] == row["label"] for row in samples.read_rows(tmp_path / "out")]
    accuracy = json.loads((tmp_path / "report/metrics.json").read_text())["accuracy"]
    assert accuracy == sum(is_correct) / 3000 > 0.95
