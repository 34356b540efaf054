"""A model outside the jobs: in SQL, in MLflow and in a web process."""

import http.client
import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from pyspark.sql import functions as sql

import textcls_spark
from tests import samples

TEXTS = ["足球，冠军", "股票基金", "", None, "abc"]


@pytest.fixture(params=["trained", "format 1"])
def directory(request, model_path, tmp_path):
    origin = model_path if request.param == "trained" else samples.ROOT / "tests/released/svm"
    return shutil.copytree(origin, tmp_path / "model")


@pytest.mark.parametrize("has_arrow_udf", [True, False])
def test_the_sql_function_matches_classify(spark, directory, monkeypatch, has_arrow_udf):
    from textcls_spark.ml import register_udf

    if not has_arrow_udf:
        monkeypatch.delattr(sql, "arrow_udf", raising=False)
    register_udf(spark, "topic", directory, top_k=2)
    spark.createDataFrame(list(enumerate(TEXTS)), "id int, text string").createOrReplaceTempView(
        "t"
    )
    rows = spark.sql("SELECT topic(text).prediction, topic(text) AS result FROM t").collect()
    expected = textcls_spark.load(directory).deciding(top_k=2).classify(TEXTS)
    assert [row.result.asDict() for row in rows] == expected
    assert [row[0] for row in rows] == ["体育", "财经", None, None, None]


def test_pyspark_ml_loads_any_version(spark, directory):
    from textcls_spark.ml import TextClassifierModel

    textcls_spark.train_model(["足球", "股票"], ["a", "b"]).save(directory)
    assert TextClassifierModel.load(str(directory)).labels == ["a", "b"]
    assert "体育" in TextClassifierModel.load(str(directory), version=1).labels


def test_a_logged_model_loads_as_a_pyfunc(directory, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    mlflow = pytest.importorskip("mlflow")
    from textcls_spark.mlflow import log_model

    mlflow.set_tracking_uri((tmp_path / "store").as_uri())
    mlflow.set_experiment("topics")
    model = textcls_spark.load(directory).deciding(top_k=2)
    with mlflow.start_run():
        uri = log_model(model).model_uri
    shutil.rmtree(directory)
    loaded = mlflow.pyfunc.load_model(uri)
    result = loaded.predict(pd.DataFrame({"text": TEXTS}))
    assert result["prediction"].tolist() == model.predict(TEXTS)
    assert result["confidence"][0] == model.classify(TEXTS)[0]["confidence"]
    assert loaded.metadata.get_input_schema().input_names() == ["text"]
    assert loaded.metadata.get_output_schema().input_names() == list(result.columns)
    assert not list(tmp_path.rglob("*.pkl"))


def test_the_web_recipe_answers_and_refuses(model, model_path):
    command = [sys.executable, samples.ROOT / "examples/serve.py", model_path, "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port, answers = int(server.stdout.readline().split()[-1]), []
            for body in (json.dumps({"texts": TEXTS}), '{"texts": "足球"}', "{"):
                connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
                connection.request("POST", "/", body.encode())
                response = connection.getresponse()
                answers.append((response.status, json.load(response)))
        finally:
            server.terminate()
    assert [status for status, _ in answers] == [200, 400, 400]
    assert answers[0][1]["results"] == model.classify(TEXTS)
