"""The manual's examples on the sample corpus."""

import re
import shlex
import subprocess
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest

import textcls_spark
from tests import samples
from tests.samples import ROOT
from textcls_spark.cli.arguments import COMMANDS
from textcls_spark.settings import DECLARED, Settings

NOT_RUN = "# not run"
PAGES = [
    "README.md",
    "README.zh-CN.md",
    *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md")),
]


def extract_code_blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def checkout(tmp_path):
    """Make example paths absolute, since the JVM keeps its initial working directory."""

    def resolve_paths(text):
        return re.sub(
            r"\b(examples|build)/",
            lambda match: f"{ROOT if match[1] == 'examples' else tmp_path}/{match[0]}",
            text,
        )

    return resolve_paths


def test_the_commands_and_programs_give_what_the_manual_says(textcls, spark, checkout, tmp_path):
    scripts = [script for page in PAGES for script in extract_code_blocks(page, "sh")]
    lines = dict.fromkeys(line for script in scripts for line in script.splitlines())
    commands = [line for line in lines if line.startswith("textcls ") and NOT_RUN not in line]
    assert {line.split()[1] for line in commands} == set(COMMANDS)
    for line in commands:
        job, *flags = shlex.split(checkout(line), comments=True)[1:]
        RESULT_CHECKS[job](textcls(job, "--engine=local", *flags).out, dict(pairwise(flags)))
    namespace, claim_count = {"spark": spark}, 0
    for program in extract_code_blocks("docs/python.md", "python"):
        # A comment that starts with a bracket states the value of its line.
        program, count = re.subn(r"(?m)^(.+?)  # (\[.*\]).*$", r"assert \1 == \2", program)
        exec(checkout(program), namespace)
        claim_count += count
    assert claim_count >= 2
    assert spark.sql("SELECT topic('球队赢得决赛').prediction").first()[0] == "体育"
    assert namespace["search"].predict(["股票"]).tolist() == ["财经"]
    assert textcls_spark.load(tmp_path / "build/demo/ml-model").predict(["球队夺冠"]) == ["体育"]


def check_model(_, options):
    """Chance is 0.25. Keywords and rules give no prediction for many of the 68 sentences."""
    rows = pd.read_csv(ROOT / "examples/train.csv")
    model = textcls_spark.load(options["--model"])
    predictions = pd.Series(model.predict(rows["text"])).dropna()
    assert len(predictions) > 20, options
    assert (predictions == rows["label"][predictions.index]).mean() > 0.5, options


def check_rows(column):
    def check_output(_, options):
        path = Path(options["--output"])
        read_table = {".csv": pd.read_csv, ".xlsx": pd.read_excel}.get(path.suffix, pd.read_parquet)
        assert read_table(path)[column].notna().mean() > 0.9

    return check_output


def check_text(pattern):
    def check_output(text, _):
        assert re.search(pattern, text), text

    return check_output


RESULT_CHECKS = {
    "train": check_model,
    "predict": check_rows("confidence"),
    "evaluate": check_text(r"(?i)accuracy\W+(0\.[6-9]|1\.0)"),
    "features": check_rows("chi"),
    "vectorize": check_rows("features"),
    "audit": check_rows("id"),
    "search": check_text("决赛"),
    "compare": check_text(r"1 +0\.[6-9]\d+ "),
    "explain": check_text("体育"),
    "versions": check_text("v0001"),
    "promote": check_text(r"v000\d"),
}


@pytest.mark.parametrize("page", PAGES)
def test_each_other_command_names_its_test_or_is_marked_as_not_run(page):
    for script in extract_code_blocks(page, "sh"):
        if all(line.startswith(("textcls ", "pip install")) for line in script.splitlines()):
            continue
        marker = re.search(rf"{NOT_RUN}|# tested by (\S+)", script)
        assert marker, script
        assert not marker[1] or (ROOT / marker[1]).exists()


def test_the_cron_example_predicts_the_previous_day(textcls, model_path, tmp_path):
    (line,) = re.findall(r"^30 2 \* \* \* (.*)", (ROOT / "docs/output.md").read_text(), re.M)
    line = line.replace("\\%", "%").replace("/lake/models/topics", str(model_path))
    line = line.replace("/etc/textcls", f"{ROOT}/conf").replace("/lake", str(tmp_path))
    for days_ago in (0, 1, 2):
        day = date.today() - timedelta(days_ago)
        samples.write_labelled_parquet(tmp_path / f"articles/dt={day}/a.parquet", 10 + days_ago)
    textcls(*subprocess.check_output(f"printf '%s\\n' {line}", shell=True, text=True).split()[1:])
    assert len(samples.read_rows(tmp_path / "topics")) == 11


@pytest.mark.parametrize("page", PAGES)
def test_link_targets_and_settings_exist(page):
    text = (ROOT / page).read_text()
    links = re.findall(r"\]\(([^)#:]+)[#)]", text)
    assert [link for link in links if not ((ROOT / page).parent / link).exists()] == []
    setting_names = re.findall(rf"[` ]((?:{'|'.join(Settings.model_fields)})\.[a-z_]+)[`=]", text)
    assert set(setting_names) <= set(DECLARED)
