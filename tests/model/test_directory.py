import json
import pickle
import subprocess
import sys

import pandas as pd
import pytest

import textcls_spark
from tests import samples
from textcls_spark.errors import TextclsError
from textcls_spark.files import LocalFileSystem
from textcls_spark.model.directory import ModelDirectory


def test_loading_and_explaining_import_no_pyspark(model_path):
    program = (
        "import sys, textcls_spark; from textcls_spark.cli import main; "
        f"print(textcls_spark.load({str(model_path)!r}).predict(['足球'])); "
        f"main(['explain', '--model', {str(model_path)!r}, '股票']); "
        "assert not {'pyspark', 'py4j', 'jieba'} & set(sys.modules)"
    )
    stdout = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "['体育']" in stdout
    assert "Prediction: 财经" in stdout


def test_saving_adds_a_version_that_can_be_pinned(model, tmp_path):
    samples.save_model(model, tmp_path)
    samples.save_model(samples.train_in_memory(["足球", "股票"], ["a", "b"]), tmp_path)
    assert textcls_spark.load(tmp_path).predict(["足球"]) == ["a"]
    assert textcls_spark.load(tmp_path, version=1).predict(["足球"]) == ["体育"]
    with pytest.raises(TextclsError, match="no version 3"):
        textcls_spark.load(tmp_path, version=3)


def test_a_killed_save_leaves_the_previous_model(model, tmp_path):
    previous_version = textcls_spark.load(samples.save_model(model, tmp_path)).version
    program = (
        "import os, textcls_spark; from tests import samples; "
        "from textcls_spark.files import LocalFileSystem; "
        "LocalFileSystem.rename_path = lambda *_: os.kill(os.getpid(), 9); "
        f"samples.save_model(textcls_spark.load({str(tmp_path)!r}), {str(tmp_path)!r})"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=samples.ROOT).returncode == -9
    assert textcls_spark.load(tmp_path).version == previous_version
    assert textcls_spark.load(samples.save_model(model, tmp_path)).version.startswith("v0003")


@pytest.mark.parametrize(
    ("name", "corrupt_bytes", "message"),
    [
        ("arrays.npz", lambda data: data[:-100], "damaged"),
        ("arrays.npz", lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:], "damaged"),
        ("manifest.json", lambda data: data[:200], "damaged"),
        ("manifest.json", lambda data: data.replace("体育".encode(), b"x"), "damaged"),
        ("manifest.json", lambda data: json.dumps({"format": 99}).encode(), "Upgrade"),
    ],
)
def test_a_corrupt_or_newer_model_is_rejected(model, tmp_path, name, corrupt_bytes, message):
    (file,) = samples.save_model(model, tmp_path).glob(f"*/{name}")
    file.write_bytes(corrupt_bytes(file.read_bytes()))
    with pytest.raises(TextclsError, match=message):
        textcls_spark.load(tmp_path)


def test_knn_shards_are_checksummed_and_copied_on_load(tmp_path):
    texts, labels = samples.generate_documents(200)
    changes = {"classifier.name": "knn", "classifier.shard_entries": 900}
    model = samples.train_in_memory(texts, labels, changes)
    loaded = textcls_spark.load(samples.save_model(model, tmp_path))
    next(tmp_path.glob("*/*.npy")).write_bytes(b"other")
    with pytest.raises(TextclsError, match="damaged"):
        textcls_spark.load(tmp_path)
    assert pickle.loads(pickle.dumps(loaded)).classify(texts) == model.classify(texts)


def test_a_non_model_directory_is_rejected(model, tmp_path):
    (tmp_path / "thesis.docx").touch()
    with pytest.raises(TextclsError, match="not a model directory"):
        ModelDirectory(LocalFileSystem(), str(tmp_path)).save_version(model)
    with pytest.raises(TextclsError, match="no complete model"):
        textcls_spark.load(tmp_path)


@pytest.mark.parametrize(
    "model_name",
    sorted(path.name for path in (samples.ROOT / "tests/stored").glob("*/") if path.is_dir()),
)
def test_stored_models_reproduce_their_predictions(model_name):
    expected = json.loads((samples.ROOT / "tests/stored/answers.json").read_text())
    results = textcls_spark.load(samples.ROOT / "tests/stored" / model_name).classify(
        expected["texts"]
    )
    for result, (prediction, confidence) in zip(results, expected[model_name], strict=True):
        assert (result["prediction"], result["confidence"]) == (
            prediction,
            pytest.approx(confidence, abs=1e-4),
        )


def test_loading_a_version_directory_suggests_model_version(model_path):
    (version,) = model_path.glob("v*")
    with pytest.raises(TextclsError, match=f"--model-version {version.name}"):
        textcls_spark.load(version)


@pytest.mark.parametrize("texts", ["足球", {"text": ["足球"]}, pd.DataFrame({"text": ["足球"]})])
def test_input_that_is_not_a_list_of_texts_raises_type_error(model, texts):
    for function in model.predict, model.classify, textcls_spark.cut:
        with pytest.raises(TypeError, match="list of texts"):
            function(texts)


def test_a_forked_process_keeps_predicting_after_its_parent_exits(tmp_path):
    texts, labels = samples.generate_documents(200)
    model = samples.train_in_memory(
        texts, labels, {"classifier.name": "knn", "classifier.shard_entries": 900}
    )
    program = f"""
import os, time, textcls_spark
model = textcls_spark.load({str(samples.save_model(model, tmp_path))!r})
parent = os.getpid()
if not os.fork():
    while os.getppid() == parent:
        time.sleep(0.01)
    print(model.classifier.spooled_shards[0].path.exists(), model.predict(["足球，冠军"]))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False ['体育']\n"


def test_a_format_1_model_keeps_its_normalisation():
    model = textcls_spark.load(samples.ROOT / "tests/stored/pairwise")
    assert model.predict(["银行", "銀行", "银 行", "&#38134;&#34892;"]) == [
        "财经",
        None,
        None,
        None,
    ]
    assert model.describe()["settings"]["text"]["join_spaces"] is False


def test_a_disk_full_error_names_the_path_and_leaves_no_partial_version(
    model, tmp_path, monkeypatch
):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(LocalFileSystem, "rename_path", raise_disk_full)
    with pytest.raises(TextclsError, match=f"{tmp_path} cannot be written: No space left"):
        samples.save_model(model, tmp_path)
    assert list(tmp_path.iterdir()) == []
