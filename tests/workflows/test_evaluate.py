import json
import os
import re
import shutil
import subprocess

import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from tests import samples

HTML_INJECTION = "<script>document.title='broken'</script><img src=//example.invalid/x>"


@pytest.fixture
def evaluate(textcls, tmp_path):
    def run_evaluate(model_path, *flags, **columns):
        source, output_directory = (
            samples.write_parquet(tmp_path / "test.parquet", **columns),
            tmp_path / "report",
        )
        textcls(
            "evaluate",
            "--model",
            model_path,
            "--input",
            source,
            "--output",
            output_directory,
            "--overwrite",
            *flags,
        )
        return json.loads((output_directory / "metrics.json").read_text()), (
            output_directory / "report.html"
        ).read_text()

    return run_evaluate


def test_metrics_match_scikit_learn(evaluate, model, model_path, tmp_path):
    texts, labels = samples.generate_documents(300, seed=1, purity=0.2)
    texts, labels = [*texts, "", "zzz", "足球", "足球"], [*labels, "体育", "财经", "新类", "科技"]
    training_source = samples.write_parquet(
        tmp_path / "train.parquet", text=texts[:40], label=labels[:40]
    )
    actual, report_html = evaluate(
        model_path,
        "--focus",
        "科技",
        "--train-input",
        training_source,
        text=[*texts, "足球"],
        label=[*labels, None],
    )
    predictions = [prediction or "none" for prediction in model.predict(texts)]
    class_names = actual["confusion"]["labels"]
    assert (actual["documents"], actual["unseen_labels"], actual["also_in_training"]) == (
        304,
        {"新类": 1},
        40,
    )
    assert actual["accuracy"] == pytest.approx(metrics.accuracy_score(labels, predictions))
    assert actual["not_in_training"]["accuracy"] == pytest.approx(
        metrics.accuracy_score(labels[40:], predictions[40:])
    )
    for average in ("macro", "micro"):
        assert actual[f"{average}_f1"] == pytest.approx(
            metrics.f1_score(labels, predictions, labels=class_names, average=average)
        )
    assert (
        actual["confusion"]["matrix"]
        == metrics.confusion_matrix(labels, predictions, labels=class_names).tolist()
    )
    expected = metrics.precision_recall_fscore_support(
        labels, predictions, labels=class_names, zero_division=0
    )
    for name, expected_scores in zip(class_names, zip(*expected, strict=True), strict=True):
        assert tuple(actual["per_class"][name].values()) == pytest.approx(expected_scores)
    focus_probabilities = [
        result["focus_probability"] or 0 for result in model.deciding(focus="科技").classify(texts)
    ]
    expected_pr_auc = metrics.average_precision_score(
        [label == "科技" for label in labels], focus_probabilities
    )
    assert actual["focus"]["pr_auc"] == pytest.approx(expected_pr_auc, abs=1e-3)
    for warning in (
        "40 test documents are also in",
        "1 texts appear under more than one",
        "was lost against",
    ):
        assert warning in report_html
    assert not any(text in report_html for text in texts[:300])


def test_hierarchical_multilabel_metrics_match_scikit_learn(evaluate, tmp_path):
    texts, labels = samples.generate_documents(200)
    label_lists = [
        [f"类-{label}"] + ["特-北京"] * ("北京" in text)
        for text, label in zip(texts, labels, strict=True)
    ]
    model = samples.train_in_memory(texts, label_lists, {"input.level_separator": "-"})
    actual, _ = evaluate(
        samples.save_model(model, tmp_path / "model"), text=texts, label=label_lists
    )
    binarizer = MultiLabelBinarizer().fit(label_lists)
    predictions = binarizer.transform(
        [
            [name for name in predicted_labels or [] if "-" in name]
            for predicted_labels in model.predict(texts)
        ]
    )
    assert actual["micro_f1"] == pytest.approx(
        metrics.f1_score(binarizer.transform(label_lists), predictions, average="micro")
    )
    assert actual["accuracy"] == pytest.approx(
        metrics.accuracy_score(binarizer.transform(label_lists), predictions)
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_report_renders_in_a_browser_with_html_escaped(evaluate, tmp_path):
    texts, labels = samples.generate_documents(100)
    model = samples.train_in_memory(
        texts, [label.replace("体育", HTML_INJECTION) for label in labels]
    )
    columns = {
        "id": [HTML_INJECTION] * 100,
        "text": [HTML_INJECTION + text for text in texts],
        "label": labels,
    }
    _, report_html = evaluate(
        samples.save_model(model, tmp_path / "model"), "--excerpts", **columns
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --dump-dom"
    flags += " --disable-background-networking --disable-component-update --disable-sync"
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    rendered_dom = subprocess.check_output(
        [*command, (tmp_path / "report/report.html").as_uri()], text=True, timeout=120
    )
    assert "<title>Evaluation</title>" in rendered_dom
    assert (
        rendered_dom.count("<svg"),
        rendered_dom.count("<script"),
        rendered_dom.count("<img"),
    ) == (2, 0, 0)
    assert "&lt;script&gt;" in rendered_dom
    assert "财经" in rendered_dom
    assert not re.search(r'https?://|href="[^#]', report_html)


def test_near_duplicates_of_the_training_input_are_counted(textcls, model_path, tmp_path):
    texts = [f"足球{text}" for text in samples.generate_distinct_texts(100)]
    test_texts = [*samples.add_reposts(texts[:10]), *texts[60:]]
    training = samples.write_parquet(tmp_path / "a.parquet", text=texts[:60], label=["体育"] * 60)
    labels = ["体育"] * 60 + ["财经"] * 10
    test = samples.write_parquet(tmp_path / "b.parquet", text=test_texts, label=labels)
    flags = ["--input", test, "--train-input", training, "--output", tmp_path / "out"]
    outcome = textcls("evaluate", "--model", model_path, *flags)
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert (metrics["also_in_training"], metrics["near_training"]) == (10, 30)
    assert metrics["not_near_training"]["accuracy"] == 30 / 40
    assert "near-duplicates of training: 30 documents (42.9%)" in outcome.out
