import stat
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pytest

from textcls_spark.spark import starting


def test_local_workers_use_sockets_in_a_private_directory(spark):
    if tuple(map(int, spark.version.split(".")[:2])) < (4, 1):
        pytest.skip("Spark has only TCP before 4.1")
    if not starting._configure_unix_sockets():
        pytest.skip("the temporary directory's path is too long")
    directory = Path(spark.conf.get("spark.python.unix.domain.socket.dir"))
    assert spark.range(1).mapInArrow(lambda batches: batches, "id long").count() == 1
    assert any(path.is_socket() for path in directory.iterdir())
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700


def test_a_temporary_directory_too_long_for_a_socket_falls_back_to_tcp(tmp_path, monkeypatch):
    long_directory = tmp_path / ("d" * 60)
    long_directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long_directory))
    assert starting._configure_unix_sockets() == {}


def test_local_workers_are_forked_from_the_textcls_daemon(spark):
    def get_main_module(_):
        yield pa.record_batch({"name": [sys.modules["__main__"].__spec__.name]})

    row = spark.range(1).mapInArrow(get_main_module, "name string").first()
    assert row.name == "textcls_spark.spark.daemon"
