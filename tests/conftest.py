import os
import sys
import uuid
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

import textcls_spark
from tests import samples

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
# Commands run on the local engine, unless a test uses the session or this variable is set.
IS_SPARK_FORCED = os.environ.get("TEXTCLS_TEST_ENGINE") == "spark"
SPARK_MARKS = pytest.mark.spark, pytest.mark.xdist_group("spark")  # One process starts the JVM.


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "spark" in item.fixturenames or (IS_SPARK_FORCED and "engine_name" in item.fixturenames):
            for mark in SPARK_MARKS:
                item.add_marker(mark)


@pytest.fixture(scope="session")
def corpora():
    if "TEXTCLS_CORPORA" not in os.environ:
        pytest.skip("TEXTCLS_CORPORA is not set")
    return Path(os.environ["TEXTCLS_CORPORA"])


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from textcls_spark.settings.jobs import RunSettings
    from textcls_spark.spark.session import open_spark_session

    properties = {"spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse"))}
    if ansi := os.environ.get("TEXTCLS_TEST_ANSI"):
        properties["spark.sql.ansi.enabled"] = ansi
    with open_spark_session("tests", RunSettings(master="local[2]", spark=properties)) as session:
        yield session


@pytest.fixture
def engine(spark):
    from textcls_spark.spark.engine import SparkEngine

    with SparkEngine(spark) as engine:
        yield engine


@pytest.fixture
def engine_name(request):
    if not (IS_SPARK_FORCED or "spark" in request.fixturenames):
        return "local"
    request.getfixturevalue("spark")
    return "spark"


@pytest.fixture(params=["local", pytest.param("spark", marks=SPARK_MARKS)])
def each_engine(request, textcls):
    """As `textcls`, once on each engine."""
    if request.param == "spark":
        request.getfixturevalue("spark")
    return lambda command, *flags, **options: textcls(
        command, f"--engine={request.param}", *flags, **options
    )


@pytest.fixture
def textcls(engine_name, capsys):
    """Run a command in this process, and assert its exit status."""
    from textcls_spark.cli import main

    def run_command(command, *arguments, status=0):
        capsys.readouterr()
        arguments = [command, f"--engine={engine_name}", *map(str, arguments)]
        outcome = Outcome(main(arguments), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        assert "Traceback" not in outcome.err
        return outcome

    return run_command


@pytest.fixture(scope="session")
def model():
    return samples.train_in_memory(*samples.generate_documents(400))


@pytest.fixture(scope="session")
def model_path(model, tmp_path_factory):
    return samples.save_model(model, tmp_path_factory.mktemp("models") / "topics")


@pytest.fixture
def predict(textcls, model_path):
    def run_predict(source, output, *flags, **options):
        paths = ["--model", model_path, "--input", source, "--output", output]
        return textcls("predict", *paths, *flags, **options)

    return run_predict


@pytest.fixture
def train(textcls, tmp_path):
    """Train without validation, and return the outcome and the model (None on failure)."""

    def run_train(*arguments, status=0):
        flags = ["--model", tmp_path / "model", "--set=tuning.folds=0", "--input", *arguments]
        outcome = textcls("train", *flags, status=status)
        return outcome, None if status else textcls_spark.load(tmp_path / "model")

    return run_train


@pytest.fixture
def remote_root(spark, tmp_path):
    """The URI of `tmp_path` on a non-local file system (viewfs)."""
    name = uuid.uuid4().hex
    spark.conf.set(f"fs.viewfs.mounttable.{name}.link./data", tmp_path.as_uri())
    return f"viewfs://{name}/data"
