"""A standalone cluster on loopback, started by the commands in docker-compose.yml."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import textcls_spark
from tests import samples
from tests.integration import processes
from tests.integration.processes import ROOT, list_child_pids, run, start_process, wait_for_log


@pytest.fixture(scope="module")
def services():
    compose_directory = processes.ENVIRONMENTS / "compose"
    command = (
        [next(compose_directory.rglob("docker-compose"))]
        if compose_directory.exists()
        else ["docker", "compose"]
    )
    return json.loads(subprocess.check_output([*command, "config", "--format", "json"], cwd=ROOT))[
        "services"
    ]


def isolate_command(command):
    """If `unshare` is permitted, hide ROOT from `command` and mount ENVIRONMENTS read-only."""
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        return command
    mounts = 'mount -t tmpfs none "$1" && mount --bind -o ro "$2" "$2" && shift 2 && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", mounts, "sh", ROOT, processes.ENVIRONMENTS, *command]


class Cluster:
    def __init__(self, home, services, python):
        self.home, self.services, self.port = home, services, processes.find_free_port()
        self.workers = []
        self.url = f"spark://127.0.0.1:{self.port}"
        self.variables = processes.build_spark_variables("spark41", python)

    def build_service_command(self, name, directory):
        """Return the command and variables of service `name`, with local hosts, ports and paths."""
        replacements = {
            "master": "127.0.0.1",
            "submit": "127.0.0.1",
            "7077": str(self.port),
            "8080": "0",
            "/opt/textcls/demo.sh": f"{ROOT}/docker/demo.sh",
            "/opt/textcls": str(self.home),
            "/tmp/numba": f"{self.home}/numba",
            "/tmp/work": f"{directory}/work",
            "/data": str(directory),
        }
        pattern = re.compile(r"(?<![\w.])(" + "|".join(replacements) + r")(?![\w.])")
        command = [
            pattern.sub(lambda match: replacements[match[0]], argument)
            for argument in self.services[name]["command"]
        ]
        service_variables = {
            key: pattern.sub(lambda match: replacements[match[0]], value)
            for key, value in self.services[name]["environment"].items()
        }
        return command, self.variables | service_variables | {"HOME": "/proc/no-home"}

    def build_submit_command(self, job, *flags, options=()):
        submit_options = ["--master", self.url, "--conf", "spark.driver.host=127.0.0.1", *options]
        return ["spark-submit", *submit_options, ROOT / f"jobs/{job}.py", *flags]


@pytest.fixture(scope="module")
def cluster(services, image_python, tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"), services, image_python)
    for directory in ("jobs", "examples"):  # the same layout as the Docker image
        shutil.copytree(ROOT / directory, cluster.home / directory)
    with ExitStack() as stack:
        for name, ready_message in (
            ("master", "ALIVE"),
            *[("worker", "Successfully registered")] * 2,
        ):
            directory = tmp_path_factory.mktemp(name)
            command, variables = cluster.build_service_command(name, directory)
            process = stack.enter_context(
                start_process(isolate_command(command), directory / "log", variables)
            )
            cluster.workers += [process.pid] * (name == "worker")
            wait_for_log(ready_message, directory / "log")
        yield cluster


def read_arrays(model_path):
    return next(model_path.glob("*/arrays.npz")).read_bytes()


def test_ports_are_published_on_loopback_only(services):
    assert {
        port["host_ip"] for service in services.values() for port in service.get("ports", [])
    } == {"127.0.0.1"}


def test_the_demo_trains_the_same_model_as_local_mode(cluster, tmp_path):
    command, variables = cluster.build_service_command("submit", tmp_path)
    assert f"on {cluster.url}" in run(command, variables, cwd=tmp_path)
    assert json.loads((tmp_path / "report/metrics.json").read_text())["accuracy"] >= 0.9
    assert len((tmp_path / "predictions.csv").read_text().splitlines()) == 21
    local_command = [
        "spark-submit",
        ROOT / "jobs/train.py",
        "--input",
        cluster.home / "examples/train.csv",
        "--model",
        "local",
    ]
    assert "on local[*]" in run(local_command, variables, cwd=tmp_path)
    assert read_arrays(tmp_path / "local") == read_arrays(tmp_path / "model")


@pytest.mark.extended
def test_executors_fetch_the_blocks_of_a_knn_model(cluster, tmp_path):
    texts, labels = samples.generate_documents(300)
    changes = {"classifier.name": "knn", "classifier.shard_entries": 900}
    model = samples.train_in_memory(texts, labels, changes)
    flags = [
        "--input",
        samples.write_parquet(tmp_path / "in.parquet", text=texts),
        "--output",
        "out",
    ]
    command = cluster.build_submit_command(
        "predict", *flags, "--model", samples.save_model(model, tmp_path / "model")
    )
    run(command, cluster.variables, cwd=tmp_path)
    assert [row["prediction"] for row in samples.read_rows(tmp_path / "out")] == model.predict(
        texts
    )


def test_a_missing_package_on_executors_is_reported_once(cluster, image_python, tmp_path):
    variables = cluster.variables | {
        "PYSPARK_DRIVER_PYTHON": image_python,
        "PYSPARK_PYTHON": processes.get_python("spark41"),
    }
    flags = ["--input", cluster.home / "examples/train.csv", "--model", "model"]
    log_text = run(cluster.build_submit_command("train", *flags), variables, status=1, cwd=tmp_path)
    assert log_text.count("lacks the textcls_spark package") == 1
    assert "Traceback" not in log_text
    assert "reading" not in log_text


@pytest.mark.extended
@pytest.mark.skipif(sys.version_info < (3, 11), reason="the workers have this Python too")
def test_a_python_version_mismatch_on_executors_is_reported(cluster, image_python, tmp_path):
    variables = cluster.variables | {
        "PYSPARK_DRIVER_PYTHON": image_python,
        "PYSPARK_PYTHON": Path(sys.executable).resolve(),  # .venv is hidden from the workers.
    }
    flags = ["--input", cluster.home / "examples/train.csv", "--model", "model"]
    assert "at the same Python version" in run(
        cluster.build_submit_command("train", *flags), variables, 1, tmp_path
    )


@pytest.mark.extended
def test_the_package_can_be_distributed_with_py_files(cluster, tmp_path):
    run(["make", "zip"])
    options = ["--py-files", shutil.copy(ROOT / "dist/textcls_spark.zip", tmp_path)]
    command = cluster.build_submit_command(
        "train", "--input", cluster.home / "examples/train.csv", "--model", "model", options=options
    )
    run(
        command,
        cluster.variables | {"PYSPARK_PYTHON": processes.get_python("spark41")},
        cwd=tmp_path,
    )
    assert textcls_spark.load(tmp_path / "model").predict(["足球比赛"]) == ["体育"]


@pytest.mark.extended
def test_the_environment_can_be_distributed_with_archives(cluster, image_python, tmp_path):
    run(["sh", "docker/pack.sh", image_python.resolve(), tmp_path / "env.tar.gz"])
    options = ["--archives", f"{tmp_path}/env.tar.gz#environment"]
    command = cluster.build_submit_command(
        "train", "--input", cluster.home / "examples/train.csv", "--model", "model", options=options
    )
    variables = {
        "PYSPARK_DRIVER_PYTHON": image_python,
        "PYSPARK_PYTHON": "./environment/bin/python",
    }
    run(command, cluster.variables | variables, cwd=tmp_path)
    assert textcls_spark.load(tmp_path / "model").predict(["足球比赛"]) == ["体育"]


@pytest.mark.extended
def test_executor_loss_does_not_change_the_model(cluster, tmp_path):
    flags = ["--input", samples.write_labelled_parquet(tmp_path / "in.parquet", 50_000), "--model"]
    run(cluster.build_submit_command("train", *flags, "baseline"), cluster.variables, cwd=tmp_path)
    log = tmp_path / "log"
    with start_process(
        cluster.build_submit_command("train", *flags, "interrupted"), log, cluster.variables
    ) as driver:
        wait_for_log("choosing settings", log)
        os.kill(next(child for pid in cluster.workers for child in list_child_pids(pid)), 9)
        assert driver.wait(300) == 0, log.read_text()
    assert read_arrays(tmp_path / "baseline") == read_arrays(tmp_path / "interrupted")
