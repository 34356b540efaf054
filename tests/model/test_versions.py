"""Candidates and promotions, under concurrency and kills, on a disk and on an object store."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import textcls_spark
from tests import samples
from tests.io.test_committer import ObjectStore, inject_fault, read_tree
from textcls_spark.errors import TextclsError
from textcls_spark.files import LocalFileSystem
from textcls_spark.model.directory import ModelDirectory

pytestmark = pytest.mark.parametrize("file_system_type", [LocalFileSystem, ObjectStore])


class KilledError(BaseException):
    pass


def list_states(directory):
    return [row["state"] for row in directory.describe_versions()]


def test_promotion_changes_the_current_version_and_deletes_nothing(
    model, tmp_path, file_system_type
):
    directory = ModelDirectory(file_system_type(), str(tmp_path))
    first = directory.save_version(model, is_candidate=True).version
    with pytest.raises(TextclsError, match="only candidates"):
        directory.load_version()
    second = directory.save_version(model).version
    third = directory.save_version(model, is_candidate=True).version
    assert list_states(directory) == ["candidate", "current", "candidate"]
    released_names = [p.name for p in tmp_path.iterdir() if re.fullmatch(r"v\d+-\w{8}", p.name)]
    assert released_names == [second]
    files_before = read_tree(tmp_path)
    for version in (third, first, second, first):
        directory.promote_version(version)
        assert textcls_spark.load(tmp_path).version == version
    assert read_tree(tmp_path).items() > files_before.items()
    directory.save_version(model, is_candidate=True)
    assert list_states(directory) == ["current", "previous", "previous", "candidate"]
    assert directory.save_version(model).version == directory.find_current_version()


def test_a_kill_at_any_step_leaves_one_whole_current_version(model, tmp_path, file_system_type):
    for step in itertools.count():
        path = samples.save_model(model, tmp_path / str(step))
        first, files = textcls_spark.load(path).version, file_system_type()

        def kill_process(files=files):
            """After a kill, no clean-up runs either."""
            files.delete_path = lambda _: None
            raise KilledError

        directory = ModelDirectory(inject_fault(files, step, kill_process), str(path))
        try:
            directory.save_version(model)
            directory.promote_version(directory.save_version(model, is_candidate=True).version)
            directory.promote_version(first)
        except KilledError:
            assert list_states(directory).count("current") == 1
            assert textcls_spark.load(path).predict(["足球，冠军"]) == ["体育"]
        else:
            break
    assert step >= 8
    assert directory.find_current_version() == first


def test_concurrent_saves_and_promotions_leave_one_whole_current_version(
    model, tmp_path, file_system_type
):
    directory = ModelDirectory(file_system_type(), str(tmp_path))
    first = directory.save_version(model).version
    actions = [lambda: directory.save_version(model), lambda: directory.promote_version(first)] * 4
    with ThreadPoolExecutor(len(actions)) as pool:
        list(pool.map(lambda action: action(), actions))
    assert sorted(list_states(directory)) == ["current", *["previous"] * 4]
    assert directory.load_version().predict(["足球，冠军"]) == ["体育"]
