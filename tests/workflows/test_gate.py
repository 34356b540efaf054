"""Retraining: inherited decisions, label maps and the gate."""

import json
import shutil
from functools import partial

import pytest

import textcls_spark
from tests import samples
from textcls_spark.model.directory import ModelDirectory

UNTUNED = "--set=tuning.folds=0"


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def write_rows(tmp_path):
    def write_file(seed, count=200, **options):
        options = {"wrong_share": 0} | options
        return samples.write_noisy_parquet(
            tmp_path / f"{seed}.parquet", count, seed=seed, **options
        )

    return write_file


@pytest.fixture
def retrain(textcls, directory):
    return partial(textcls, "train", "--model", directory, "--input")


@pytest.fixture
def retrain_on_each_engine(each_engine, directory):
    return partial(each_engine, "train", "--model", directory, "--input")


def test_retraining_inherits_the_decision_settings(
    retrain, retrain_on_each_engine, write_rows, directory
):
    retrain(write_rows(1, 400), "--min-precision=0.9", "--top-k=2")
    assert "decision.min_precision=0.9" in retrain_on_each_engine(write_rows(2, 400)).err
    assert textcls_spark.load(directory).classify(["足球"])[0].keys() >= {
        "suggestion",
        "top_labels",
    }
    retrain(write_rows(3), "--min-confidence=0.6")
    decision = textcls_spark.load(directory).settings.decision
    assert (decision.min_precision, decision.min_confidence, decision.top_k) == (None, 0.6, 2)
    saved = textcls_spark.train_model(*samples.generate_documents(50)).save(directory)
    assert saved.settings.decision == decision
    retrain(write_rows(3), "--set=decision.min_confidence=null")
    assert not textcls_spark.load(directory).decision_rule.can_abstain


def test_changed_classes_are_compared_under_the_map_or_refused(
    retrain, retrain_on_each_engine, write_rows, directory, tmp_path
):
    retrain(write_rows(1, 400))
    gate, label_map = f"--gate={write_rows(2)}", tmp_path / "map.yaml"
    label_map.write_text("科技: 财经\n美食: null\n体育: 运动\n")
    outcome = retrain(write_rows(3, classes=3), gate, status=1)
    assert "(lost: 美食)" in outcome.err
    worse, flags = write_rows(4, wrong_share=0.45), (gate, f"--label-map={label_map}", UNTUNED)
    assert "rejected and not saved" in retrain_on_each_engine(worse, *flags, status=1).err

    current, mapping = textcls_spark.load(directory), {"科技": "财经", "体育": "运动"}
    rows = [row for row in samples.read_rows(tmp_path / "2.parquet") if row["label"] != "美食"]
    rankings = current.deciding(top_k=2).classify(row["text"] for row in rows)
    predictions = [next(n for n in row["top_labels"] if n != "美食") for row in rankings]
    is_correct = [
        mapping.get(prediction, prediction) == mapping.get(row["label"], row["label"])
        for prediction, row in zip(predictions, rows, strict=True)
    ]
    result = samples.read_last_record(directory)["gate"]
    assert result["documents"] + result["left_out"] == len(rows)
    assert result["scores"]["current"]["accuracy"] == pytest.approx(
        sum(is_correct) / len(rows), abs=0.01
    )
    assert result["new"] < result["current"]


def test_a_map_is_not_applied_twice_to_a_model(retrain, textcls, write_rows, directory, tmp_path):
    label_map = f"--label-map={tmp_path}/map.csv"
    samples.write_text(tmp_path / "map.csv", "体育,财经\r\n财经,体育\r\n")
    retrain(write_rows(1), UNTUNED)
    assert (
        "changes '体育'"
        in textcls(
            "evaluate", f"--model={directory}", f"--input={write_rows(2)}", label_map, status=1
        ).err
    )
    retrain(write_rows(1), UNTUNED, label_map)
    assert textcls_spark.load(directory).predict(["足球，冠军"]) == ["财经"]
    retrain(write_rows(1), UNTUNED, label_map, f"--gate={write_rows(2)}")
    result = samples.read_last_record(directory)["gate"]
    assert result["new"] == result["current"] > 0.85


def test_an_added_class_must_be_named_in_the_map(retrain, write_rows, directory, tmp_path):
    retrain(write_rows(1, classes=3), UNTUNED)
    flags = write_rows(2), UNTUNED, f"--gate={write_rows(3)}"
    assert "(gained: 美食)" in retrain(*flags, status=1).err
    retrain(*flags, "--label-map", samples.write_text(tmp_path / "map.json", '{"美食": "美食"}'))
    assert "美食" in textcls_spark.load(directory).labels.names


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("map.yaml", "体育：财经", "The colon is the English one"),
        ("map.yaml", "体育: [a, b]", "must have a line for each class"),
        ("map.yaml", "体育: a\n体育: b", "maps the class '体育' in two ways"),
        ("map.csv", "a,b,c", "two columns"),
    ],
)
def test_a_malformed_map_is_refused(retrain, write_rows, tmp_path, name, content, message):
    path = samples.write_text(tmp_path / name, content)
    assert message in retrain(write_rows(1, 20), f"--label-map={path}", status=2).err


def test_a_map_merges_and_drops_within_lists_of_labels(train, tmp_path):
    labels = [["a", "b"], ["c"], ["c", "d"], ["1"]]
    source = samples.write_parquet(tmp_path / "a.parquet", text=list("甲乙丙丁"), label=labels)
    label_map = samples.write_text(tmp_path / "map.yaml", "b: a\nc:\n1.0: d")
    outcome, model = train(source, f"--label-map={label_map}")
    assert model.metadata["class_sizes"] == {"a": 1, "d": 2}
    assert "1 skipped (dropped by --label-map)" in outcome.err


def test_documents_that_either_model_has_seen_are_left_out(
    retrain, retrain_on_each_engine, directory, tmp_path
):
    texts, labels = samples.generate_documents(500, seed=5)
    texts = list(map(str.__add__, texts, samples.generate_distinct_texts(500)))

    def write_range(name, start, stop, prefix=""):
        rows = {"text": [prefix + t for t in texts[start:stop]], "label": labels[start:stop]}
        return samples.write_parquet(tmp_path / f"{name}.parquet", **rows)

    retrain(write_range("old", 0, 50), UNTUNED)
    new, seen, reposts = (
        write_range("new", 50, 350),
        write_range("seen", 30, 60),
        write_range("reposts", 60, 70, "转"),
    )
    retrain_on_each_engine(new, UNTUNED, "--gate", write_range("fresh", 350, 500), seen, reposts)
    result = samples.read_last_record(directory)["gate"]
    assert (result["documents"], result["left_out"]) == (150, 40)
    outcome = retrain(new, UNTUNED, "--gate", new, seen, status=1)
    assert "repeat or nearly repeat a training set" in outcome.err
    assert "fitting" not in outcome.err


def test_without_a_current_version_the_gate_scores_and_applies_its_minimum(
    retrain, retrain_on_each_engine, write_rows, directory
):
    flags = write_rows(1, wrong_share=0.4), UNTUNED, f"--gate={write_rows(2)}"
    assert "under 0.95" in retrain(*flags, "--gate-minimum=0.95", status=1).err
    assert not list(directory.glob("v*"))
    assert "no current version" in retrain_on_each_engine(*flags).err
    result = samples.read_last_record(directory)["gate"]
    assert (result["current"], 0.3 < result["new"] < 0.95) == (None, True)


def test_the_gate_compares_with_the_pinned_or_promoted_version(
    retrain, retrain_on_each_engine, textcls, write_rows, directory
):
    retrain(write_rows(1, 400), UNTUNED)
    retrain(write_rows(2, wrong_share=1), UNTUNED)
    flags = write_rows(3, wrong_share=0.35), UNTUNED, f"--gate={write_rows(4)}"
    assert "v0001" in retrain_on_each_engine(*flags, "--model-version=1", status=1).err
    retrain(*flags, "--candidate")
    textcls("promote", f"--model={directory}", "--model-version=1")
    assert "v0001" in retrain(*flags, status=1).err


def test_a_threshold_adds_precision_and_review_rate_to_the_gate(retrain, write_rows, directory):
    retrain(write_rows(1, 600), "--min-confidence=0.9")
    outcome = retrain(write_rows(2, 600, wrong_share=0.2), f"--gate={write_rows(3, 400)}", status=1)
    assert "the review rate is" in outcome.err
    shutil.rmtree(directory)
    easy = write_rows(4, 600, purity=0.8)
    outcome = retrain(
        easy, "--min-precision=0.97", f"--gate={write_rows(5, wrong_share=0.2)}", status=1
    )
    assert "precision is 0." in outcome.err


@pytest.mark.parametrize("moment", ["load_version", "save_version"])
@pytest.mark.parametrize("is_rival_better", [True, False])
def test_of_two_gated_runs_at_once_the_better_stays_current(
    retrain, write_rows, directory, model, monkeypatch, moment, is_rival_better
):
    """The other run commits while this one fits, or just before its own save."""
    retrain(write_rows(1, wrong_share=1), UNTUNED)
    noisy_rows = samples.read_rows(write_rows(2, wrong_share=0.5))
    noisy = samples.train_in_memory(
        *([row[name] for row in noisy_rows] for name in ("text", "label"))
    )
    original = getattr(ModelDirectory, moment)

    def commit_rival_first(*arguments):
        monkeypatch.setattr(ModelDirectory, moment, original)
        samples.save_model(model if is_rival_better else noisy, directory)
        return original(*arguments)

    monkeypatch.setattr(ModelDirectory, moment, commit_rival_first)
    flags = write_rows(3, wrong_share=0.25), UNTUNED, f"--gate={write_rows(4)}"
    assert "became current during this run" in retrain(*flags, status=int(is_rival_better)).err
    assert textcls_spark.load(directory).version[:5] == ("v0002" if is_rival_better else "v0003")


def test_a_training_set_that_shrank_is_reported(retrain, write_rows, directory):
    retrain(write_rows(1), UNTUNED)
    assert "shrank" not in retrain(write_rows(2, 180), UNTUNED).err
    assert "shrank from 180 labels to 60" in retrain(write_rows(3, 60), UNTUNED).err
    assert samples.read_last_record(directory)["shrank"] == {"labels": 60, "previous_labels": 180}


def test_the_record_of_predict_has_the_models_settings(
    retrain, each_engine, write_rows, directory, tmp_path
):
    retrain(write_rows(1), UNTUNED, "--min-confidence=0.6", "--set=svm.c=7")
    each_engine(
        "predict",
        f"--model={directory}",
        f"--input={write_rows(2)}",
        f"--output={tmp_path}/out",
        "--top-k=2",
    )
    settings = json.loads((tmp_path / "out/_run.json").read_text())["settings"]
    decision = settings["decision"]
    assert (settings["svm"]["c"], decision["min_confidence"], decision["top_k"]) == (7, 0.6, 2)
