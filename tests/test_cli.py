import os
import subprocess
import sys

import pytest

from tests import samples
from textcls_spark.cli import main
from textcls_spark.cli.arguments import COMMANDS, build_parser
from textcls_spark.cli.configuration import load_settings
from textcls_spark.files import get_local_file_system
from textcls_spark.settings import reference

TRAIN_ARGUMENTS = ["train", "--input", "in", "--model", "model"]


def test_flags_override_the_config_file_which_overrides_defaults(tmp_path):
    config = tmp_path / "run.yaml"
    config.write_text(
        "\ufeffsvm: {c: 3, class_weights: {007: 2}}\nselection:\n  score: ig\n  terms: 5\n"
    )
    flags = [
        "--config",
        str(config),
        "--set",
        "selection.terms=9",
        "--score",
        "df",
        "--text-col",
        "a,b",
        "c",
    ]
    settings = load_settings(
        build_parser().parse_args(TRAIN_ARGUMENTS + flags), get_local_file_system
    )
    assert (settings.svm.c, settings.selection.terms, settings.selection.score) == (3, 9, "df")
    assert (settings.svm.class_weights, settings.input.text_col) == ({"007": 2}, ("a", "b", "c"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "selection.scor=ig"], "Did you mean selection.score?"),
        (["--set", "svm.C=1"], "Did you mean svm.c?"),
        (["--set", "svm.c=-1"], "svm.c = '-1': Input should be greater than 0"),
        (["--set", "svm.c"], "has no value"),
        (["--classifier", "bert"], "'naive-bayes'"),
        (["--encoding", "chinese-ish"], "not an encoding"),
        (["--config", "nowhere.yaml"], "no file nowhere.yaml"),
        (["--run-date", "soon"], "the date soon"),
    ],
)
def test_invalid_settings_are_rejected_before_spark_starts(flags, message, capsys):
    assert main(TRAIN_ARGUMENTS + flags) == 2
    stderr = capsys.readouterr().err
    assert message in stderr
    assert "Spark" not in stderr


def test_missing_java_produces_an_error_without_a_traceback(tmp_path):
    command = [sys.executable, "-m", "textcls_spark", *TRAIN_ARGUMENTS, "--engine=spark"]
    result = subprocess.run(
        command, env={**os.environ, "JAVA_HOME": str(tmp_path)}, capture_output=True, text=True
    )
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].endswith("Install Java 17.")
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_every_spark_job_a_script(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert "--config" in capsys.readouterr().out
    assert (samples.ROOT / f"jobs/{command}.py").exists() == (command != "explain")


@pytest.mark.parametrize(
    "config", sorted((samples.ROOT / "conf").glob("*.yaml")), ids=lambda path: path.name
)
def test_the_example_configurations_are_valid(config):
    assert load_settings(
        build_parser().parse_args([*TRAIN_ARGUMENTS, "--config", str(config)]),
        get_local_file_system,
    ).get_explicit_values()


def test_the_settings_page_is_current():
    assert (samples.ROOT / "docs/settings.md").read_text() == reference.render_page() + "\n"
