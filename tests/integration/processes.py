"""The environments that .ci/environments.sh installs, and servers on loopback."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.samples import ROOT

ENVIRONMENTS = Path(os.environ.get("TEXTCLS_ENVIRONMENTS", Path.home() / ".cache/textcls-spark"))


def get_python(name):
    return ENVIRONMENTS / name / "bin/python"


def get_spark_home(name):
    return next((ENVIRONMENTS / name).glob("lib/*/site-packages/pyspark"))


def build_spark_variables(name, interpreter=None):
    """Return the environment variables that select the Spark of the environment `name`."""
    home = get_spark_home(name)
    return {
        "SPARK_HOME": home,
        "PATH": f"{home}/bin:{os.environ['PATH']}",
        "PYSPARK_PYTHON": interpreter or get_python(name),
    }


def run(command, variables=None, status=0, cwd=ROOT):
    result = subprocess.run(
        list(map(str, command)),
        env=_build_environment(variables),
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1800,
    )
    assert result.returncode == status, result.stdout[-6000:]
    return result.stdout


@contextmanager
def start_process(command, log, variables=None):
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            env=_build_environment(variables),
            cwd=log.parent,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for_log(text, log, timeout=180):
    deadline = time.monotonic() + timeout
    while text not in (log_text := log.read_text(errors="replace")):
        assert time.monotonic() < deadline, log_text[-6000:]
        assert 'Exception in thread "main"' not in log_text, log_text[-6000:]
        time.sleep(0.1)


def list_child_pids(pid):
    thread_directories = Path(f"/proc/{pid}/task").iterdir()
    return [
        int(child)
        for thread_directory in thread_directories
        for child in (thread_directory / "children").read_text().split()
    ]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _build_environment(variables):
    inherited = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    return inherited | {key: str(value) for key, value in (variables or {}).items()}
