import itertools
import json
import os
import stat
from contextlib import suppress
from pathlib import Path

import pytest

from textcls_spark.errors import TextclsError
from textcls_spark.files import LocalFileSystem
from textcls_spark.io.committer import DirectoryCommitter, FileCommitter

USER_FILES = {"notes.txt": b"beside", "out/mine.txt": b"inside"}


class ObjectStore(LocalFileSystem):
    """Renames by copying and deleting one file at a time, and never over an existing file."""

    is_local = False

    def rename_path(self, source, target):
        assert not self.exists(target)
        paths = [path for path, _ in self.walk_files(source)] if self.is_directory(source) else [""]
        for path in paths:
            self.create_file(f"{target}/{path}", self.read_bytes(f"{source}/{path}"))
        for path in paths:
            self.delete_path(f"{source}/{path}")
        self.delete_path(source)


def inject_fault(files, step, interrupt):
    """Patch `files` to call `interrupt` instead of the file operation with index `step`."""
    step_counter = itertools.count()

    def wrap_operation(operation):
        return lambda *arguments: (
            interrupt() if next(step_counter) == step else operation(*arguments)
        )

    for name in ("create_file", "rename_path", "delete_path"):
        setattr(files, name, wrap_operation(getattr(files, name)))
    return files


def list_contents(version):
    return {"report.html": version, f"k=a/part-{version.decode()}": version, "k=b/part": version}


def write_output(path, version, files=None, overwrite=True, before_commit=lambda: None):
    is_file = path.suffix == ".csv"
    committer = (FileCommitter if is_file else DirectoryCommitter)(
        files or LocalFileSystem(), str(path)
    )
    committer.check_output(overwrite)
    with committer.stage_output() as staging_path:
        for name, data in ({"": version} if is_file else list_contents(version)).items():
            committer.files.create_file(f"{staging_path}/{name}", data)
        before_commit()
        committer.commit_output({"version": version.decode()})


def read_tree(directory):
    return {
        str(path.relative_to(directory)): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }


def read_version(path):
    """Return the output's version. Assert that it is complete and matches its run record."""
    if path.suffix == ".csv":
        version = json.loads((path.parent / f"_{path.name}.run.json").read_text())[
            "version"
        ].encode()
        assert path.read_bytes() == version
        return version
    contents = {name: data for name, data in read_tree(path).items() if name != "mine.txt"}
    version = json.loads(contents.pop("_run.json"))["version"].encode()
    assert contents == {**list_contents(version), "_SUCCESS": b""}
    return version


def kill_at_each_step(tmp_path, name, file_system_type):
    """For each file operation, yield a directory whose commit was killed at that operation."""
    for step in itertools.count():
        directory = tmp_path / str(step)
        write_output(directory / name, b"old")
        (directory / "notes.txt").write_bytes(b"beside")
        if not (pid := os.fork()):
            try:
                files = inject_fault(file_system_type(), step, lambda: os._exit(9))
                write_output(directory / name, b"newer", files)
                os._exit(0)
            finally:
                os._exit(1)
        exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert exit_code in (0, 9)
        yield directory
        if not exit_code:
            assert step > 8
            return


pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
FILE_SYSTEMS = pytest.mark.parametrize("file_system_type", [LocalFileSystem, ObjectStore])


@FILE_SYSTEMS
@pytest.mark.parametrize("name", ["out", "out.csv"])
def test_the_next_run_recovers_a_complete_output_after_a_kill_at_any_operation(
    tmp_path, name, file_system_type
):
    versions = []
    for directory in kill_at_each_step(tmp_path, name, file_system_type):
        with pytest.raises(TextclsError, match="--overwrite to replace"):
            write_output(directory / name, b"refused", file_system_type(), overwrite=False)
        versions.append(read_version(directory / name))
        write_output(directory / name, b"again", file_system_type())
        assert read_version(directory / name) == b"again"
        assert (directory / "notes.txt").read_bytes() == b"beside"
        assert not list(directory.rglob(".*"))
    assert [version for version, _ in itertools.groupby(versions)] == [b"old", b"newer"]


@FILE_SYSTEMS
def test_a_user_file_added_after_a_kill_is_preserved(tmp_path, file_system_type):
    for directory in kill_at_each_step(tmp_path, "out", file_system_type):
        file_system_type().create_file(f"{directory}/out/mine.txt", b"inside")
        with pytest.raises(TextclsError, match=r"mine\.txt, which textcls did not write"):
            write_output(directory / "out", b"refused", file_system_type())
        assert read_version(directory / "out") in (b"old", b"newer")
        assert read_tree(directory).items() >= USER_FILES.items()


def test_a_run_for_another_date_recovers_an_interrupted_partition(tmp_path):
    for directory in kill_at_each_step(tmp_path, "dt=1", LocalFileSystem):
        write_output(directory / "dt=2", b"other")
        assert read_version(directory / "dt=1") in (b"old", b"newer")


def test_a_run_for_another_date_does_not_affect_a_running_commit(tmp_path):
    files = LocalFileSystem()
    rename = files.rename_path

    def rename_and_run_other_date(source, target):
        rename(source, target)
        write_output(tmp_path / "dt=2", b"other")

    write_output(tmp_path / "dt=1", b"old")
    files.rename_path = rename_and_run_other_date
    write_output(tmp_path / "dt=1", b"newer", files)
    assert read_version(tmp_path / "dt=1") == b"newer"


@FILE_SYSTEMS
@pytest.mark.parametrize("name", ["out", "out.csv"])
def test_an_error_at_any_operation_names_the_path_and_leaves_a_complete_output(
    tmp_path, name, file_system_type
):
    def raise_disk_full():
        raise OSError(28, "No space left on device")

    messages = set()
    for step in range(60):
        path = tmp_path / str(step) / name
        write_output(path, b"old")
        try:
            write_output(path, b"newer", inject_fault(file_system_type(), step, raise_disk_full))
        except TextclsError as error:
            messages.add(str(error).removeprefix(str(path)).partition(".")[0])
        assert read_version(path) in (b"old", b"newer")
    assert messages == {" cannot be written: No space left on device"}


@pytest.mark.parametrize(
    "foreign_path", [".env", ".git/config", "k=a/notes.txt", "k=a/.hidden", "empty/"]
)
@pytest.mark.parametrize("is_added_during_run", [False, True])
def test_paths_missing_from_the_manifest_are_not_replaced(
    tmp_path, foreign_path, is_added_during_run
):
    def add_foreign_path():
        (tmp_path / "out" / foreign_path.rpartition("/")[0]).mkdir(exist_ok=True)
        (tmp_path / "out" / foreign_path).touch()

    write_output(tmp_path / "out", b"old")
    if not is_added_during_run:
        add_foreign_path()
    with pytest.raises(TextclsError, match=f"holds {foreign_path}, which textcls did not write"):
        write_output(tmp_path / "out", b"newer", before_commit=add_foreign_path)
    assert (tmp_path / "out" / foreign_path).exists()
    assert (tmp_path / "out/report.html").read_bytes() == b"old"


def test_a_directory_of_only_hidden_files_is_rejected(tmp_path):
    LocalFileSystem().create_file(f"{tmp_path}/out/.env", b"")
    with pytest.raises(TextclsError, match=r"holds \.env"):
        write_output(tmp_path / "out", b"new")


@pytest.mark.parametrize(("name", "edited"), [("out", "out/report.html"), ("out.csv", "out.csv")])
def test_a_modified_output_is_not_replaced(tmp_path, name, edited):
    write_output(tmp_path / name, b"old")
    with pytest.raises(TextclsError, match="changed after textcls wrote it"):
        write_output(
            tmp_path / name,
            b"newer",
            before_commit=lambda: (tmp_path / edited).write_text("edited"),
        )
    assert (tmp_path / edited).read_text() == "edited"


def test_a_single_file_is_replaced_only_if_empty_or_written_by_textcls(tmp_path):
    (tmp_path / "day.csv").write_text("someone else's")
    with pytest.raises(TextclsError, match="did not write"):
        write_output(tmp_path / "day.csv", b"new")
    (tmp_path / "day.csv").write_text("")
    write_output(tmp_path / "day.csv", b"new")
    assert read_version(tmp_path / "day.csv") == b"new"


def test_outputs_of_release_0_1_are_recognised(tmp_path):
    part = "part-00000-5d0c2a0e-8c0f-4f6e-9d3b-0a1b2c3d4e5f.c000.snappy.parquet"
    for name in (f"k=a/{part}", f"k=a/.{part}.crc", "._SUCCESS.crc", "../out.csv"):
        LocalFileSystem().create_file(f"{tmp_path}/.out.textcls/earlier/{name}", b"old")
    (tmp_path / ".out.textcls/out.csv").rename(tmp_path / "out.csv")
    (tmp_path / ".out.textcls/earlier/_run.json").write_text('{"files": ["k=a"]}')
    (tmp_path / "_out.csv.run.json").write_text('{"textcls": "0.1.0"}')
    with suppress(TextclsError):
        write_output(tmp_path / "out", b"new", overwrite=False)
    assert (tmp_path / f"out/k=a/{part}").exists()
    for name in ("out", "out.csv"):
        write_output(tmp_path / name, b"new")
        assert read_version(tmp_path / name) == b"new"


def test_the_umask_is_applied_to_all_committed_files(tmp_path):
    def widen_permissions():
        for path in tmp_path.glob(".out.textcls/*/data/**/*"):
            Path(path).chmod(0o755)

    original_umask = os.umask(0o077)
    try:
        write_output(tmp_path / "out", b"new", before_commit=widen_permissions)
    finally:
        os.umask(original_umask)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o600, 0o700}
