"""A model's year: daily runs, backfills, drift, slices, review, candidates and rollbacks."""

import json
import random
import shutil
from datetime import date, datetime
from functools import partial

import openpyxl
import pytest
from sklearn.metrics import accuracy_score, f1_score

import textcls_spark
from tests import samples
from textcls_spark.workflows import streaming

MERGE_MAP = "科技: 财经\n美食: 美食"  # The format 1 model lacks the last class.
STORM_TEXTS = [
    f"{place}台风暴雨，洪水预警{n}级" for n in range(20) for place in ("福建", "广东", "浙江")
]


def write_day(root, day, count=60, **options):
    return samples.write_labelled_parquet(
        root / f"lake/dt=2027-03-{day:02d}/a.parquet", count, seed=100 + day, **options
    )


def read_record(root, day):
    return json.loads((root / f"out/dt=2027-03-{day:02d}/_run.json").read_text())


@pytest.mark.parametrize("origin", ["trained", "format 1"])
def test_a_year_in_small(textcls, tmp_path, origin):
    directory, out = tmp_path / "model", tmp_path / "out"
    train = partial(textcls, "train", f"--model={directory}", "--input")
    predict = partial(
        textcls, "predict", f"--model={directory}", f"--input={tmp_path}/lake", f"--output={out}",
        "--stamp-version", "--max-drift=0.5", f"--drift-report={tmp_path}/drift.html",
    )  # fmt: skip

    def list_states():
        rows = json.loads(textcls("versions", f"--model={directory}", "--json").out)
        return [row["state"] for row in rows]

    def get_stamp(day):
        return samples.read_rows(out / f"dt=2027-03-{day:02d}")[0]["model_version"][:5]

    corpus = samples.write_labelled_parquet(tmp_path / "corpus.parquet", 600, seed=1)
    gate = f"--gate={samples.write_labelled_parquet(tmp_path / 'gate.parquet', 300, seed=2)}"
    if origin == "trained":
        train(samples.write_labelled_parquet(tmp_path / "first.parquet", 30), "--top-k=2")
    else:
        shutil.copytree(samples.ROOT / "tests/released/svm", directory)
    for day in range(1, 7):
        write_day(tmp_path, day)
    predict("--run-date=2027-03-05")
    predict("--run-date=2027-03-01..2027-03-04")
    predict("--run-date=2027-03-06", f"--review={tmp_path}/review.xlsx")
    assert {get_stamp(day) for day in range(1, 7)} == {"v0001"}
    assert (tmp_path / "drift.html").read_text().count("2027-03-0") == 12

    book = openpyxl.load_workbook(tmp_path / "review.xlsx")
    truth = {r["text"]: r["label"] for r in samples.read_rows(tmp_path / "lake/dt=2027-03-06")}
    for cells in book["review"].iter_rows(min_row=2, max_row=11):
        cells[-1].value = truth[cells[1].value]
    book.save(tmp_path / "review.xlsx")
    label_map = f"--label-map={samples.write_text(tmp_path / 'map.yaml', MERGE_MAP)}"
    train(corpus, tmp_path / "review.xlsx", gate, label_map)
    merged = textcls_spark.load(directory)
    assert (merged.labels.names, merged.metadata["documents"]) == (("体育", "美食", "财经"), 610)
    assert merged.settings.decision.top_k == 2

    train(samples.write_noisy_parquet(tmp_path / "noisy.parquet"), gate, label_map, status=1)
    train(corpus, label_map, "--candidate", "--classifier=centroid")
    assert list_states() == ["previous", "current", "candidate"]
    stamps = []
    for version in (None, 3, 1):
        if version:
            textcls("promote", f"--model={directory}", f"--model-version={version}")
        predict("--run-date=2027-03-06")
        stamps.append(get_stamp(6))
    assert stamps == ["v0002", "v0003", "v0001"]
    assert list_states() == ["current", "previous", "previous"]
    assert "macro_f1 0." in textcls("versions", f"--model={directory}").out.splitlines()[2]


def test_a_damaged_version_is_not_promoted(textcls, model, tmp_path):
    directory = samples.save_model(model, samples.save_model(model, tmp_path / "model"))
    next(directory.glob("v0001*/arrays.npz")).write_bytes(b"")
    flags = "promote", f"--model={directory}"
    assert "damaged" in textcls(*flags, "--model-version=1", status=1).err
    assert "needs --model-version" in textcls(*flags, status=2).err
    assert textcls_spark.load(directory).version.startswith("v0002")


def test_a_backfill_keeps_one_version_and_names_the_failed_dates(
    each_engine, model, tmp_path, monkeypatch
):
    directory, read_day = samples.save_model(model, tmp_path / "model"), streaming.read_day

    def retrain_and_read(*arguments):
        samples.save_model(model, directory)
        return read_day(*arguments)

    monkeypatch.setattr(streaming, "read_day", retrain_and_read)
    write_day(tmp_path, 1)
    write_day(tmp_path, 3)
    backfill = partial(
        each_engine,
        "predict",
        f"--model={directory}",
        f"--input={tmp_path}/lake",
        f"--output={tmp_path}/out",
        "--run-date=2027-03-01..2027-03-03",
        f"--record={tmp_path}/r.json",
    )
    assert "but 1 failed: 2027-03-02" in backfill(status=1).err
    assert {read_record(tmp_path, day)["model"]["version"][:5] for day in (1, 3)} == {"v0001"}
    record = json.loads((tmp_path / "r.json").read_text())
    assert record["status"] == "failed"
    assert [row["status"] for row in record["dates"].values()] == ["done", "failed", "done"]
    write_day(tmp_path, 2)
    assert "180 rows for 3 dates" in backfill().out
    assert len(samples.read_rows(tmp_path / "out")) == 180


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--run-date=2027-03-02..2027-03-01"], "the earlier one first"),
        (["--run-date=2007-03-01..2027-03-01"], "at most 3,660"),
        (["--run-date=2027-03-01..2027-03-02", "--review=a.xlsx"], "needs {date}"),
        (["--drift-report=a.html"], "Give --run-date"),
    ],
)
def test_an_unusable_range_is_refused(predict, tmp_path, flags, message):
    assert message in predict(tmp_path / "lake", tmp_path / "out", *flags, status=2).err


def test_drift_is_explained_and_stops_the_run_before_it_replaces_anything(
    each_engine, model_path, tmp_path
):
    directory, path = shutil.copytree(model_path, tmp_path / "model"), write_day(tmp_path, 1, 200)
    predict = partial(
        each_engine, "predict", f"--model={directory}", f"--input={tmp_path}/lake",
        f"--output={tmp_path}/out", "--run-date=2027-03-01", "--max-drift=0.15",
    )  # fmt: skip
    predict()
    record = read_record(tmp_path, 1)
    drift = record["drift"]
    assert (drift["score"], drift["moved_classes"], drift["rising_terms"]) == (0, [], [])
    samples.write_parquet(path, text=STORM_TEXTS + samples.generate_documents(90, 9, 1, 0.9)[0])
    assert "over --max-drift 0.15" in predict(status=1).err
    assert read_record(tmp_path, 1) == record
    drift = samples.read_last_record(directory)["drift"]
    assert drift["off_topic_share"]["now"] == pytest.approx(0.4, abs=0.02)
    assert drift["moved_classes"][0]["class"] == "体育"
    assert {"term": "台风", "now": 0.4, "training": 0} in drift["rising_terms"]


@pytest.mark.parametrize(
    ("output", "date_format"),
    [("out", "%Y-%m-%d"), ("o/p-{date}.csv", "%Y%m%d"), ("o/{date}/x", "%Y/%m/%d")],
)
def test_the_drift_page_has_every_date_as_text(textcls, tmp_path, output, date_format):
    texts, labels = samples.generate_documents(200)
    labels = [f"<script>{label}" for label in labels]
    directory = samples.save_model(samples.train_in_memory(texts, labels), tmp_path / "model")
    days = [date(2027, 3, day) for day in (1, 2, 3) for _ in range(60)]
    source = samples.write_parquet(
        tmp_path / "in.parquet", text=texts[:60] + STORM_TEXTS + texts[60:120], dt=days
    )
    predict = partial(
        textcls,
        "predict",
        f"--model={directory}",
        f"--input={source}",
        f"--output={tmp_path}/{output}",
        f"--date-format={date_format}",
        "--run-date=2027-03-01..2027-03-03",
        "--max-drift=0.15",
    )
    predict(f"--drift-report={tmp_path}/drift.html", status=1)
    page = (tmp_path / "drift.html").read_text()
    assert all(
        text in page for text in ("2027-03-01", "2027-03-02 <b>rejected", "2027-03-03", "台风")
    )
    assert "&lt;script&gt;体育" in page
    assert not any(text in page for text in ("<script", "http:", "https:"))
    notes = samples.write_text(tmp_path / "notes.html", "mine")
    assert "did not write" in predict(f"--drift-report={notes}", status=1).err


def test_the_documented_drift_limit_on_real_text(predict, corpora, textcls, tmp_path):
    titles, apps = (
        [row["text"] for row in samples.read_rows(corpora / name / "test")]
        for name in ("titles", "iflytek")
    )
    textcls("train", f"--input={corpora}/titles/train", f"--model={tmp_path}/model")
    flags = f"--model={tmp_path}/model", "--max-drift=0.15", "--run-date=2027-03-01..2027-03-31"
    for day, size in zip(range(1, 31), [50, 200, 1000] * 10, strict=True):
        path = tmp_path / f"lake/dt=2027-03-{day:02d}/a.parquet"
        samples.write_parquet(path, text=random.Random(day).sample(titles, size))
    samples.write_parquet(
        tmp_path / "lake/dt=2027-03-31/a.parquet", text=titles[::100] + apps[:100]
    )
    outcome = predict(tmp_path / "lake", tmp_path / "out", *flags, status=1)
    assert "30 dates, but 1 failed: 2027-03-31" in outcome.err


def test_slices_match_scikit_learn(each_engine, model, model_path, tmp_path):
    texts, labels = samples.generate_documents(120, seed=3, purity=0.2)
    times = [datetime(2027, 1 + n % 2, 10 + n % 9, 12) if n >= 10 else None for n in range(120)]
    source = samples.write_parquet(tmp_path / "in.parquet", text=texts, label=labels, time=times)
    flags = f"--model={model_path}", f"--input={source}", f"--output={tmp_path}/report"
    assert "2027-02" in each_engine("evaluate", *flags, "--slice-col=time").out
    slices = json.loads((tmp_path / "report/metrics.json").read_text())["slices"]
    assert list(slices) == ["(none)", "2027-01", "2027-02"]
    expected = labels[11::2], model.predict(texts[11::2])
    assert slices["2027-02"]["accuracy"] == pytest.approx(accuracy_score(*expected))
    assert slices["2027-02"]["macro_f1"] == pytest.approx(f1_score(*expected, average="macro"))
    assert "2027-02" in (tmp_path / "report/report.html").read_text()


def test_too_many_slices_are_refused(textcls, model_path, tmp_path):
    source = samples.write_labelled_parquet(tmp_path / "in.parquet", 1100)
    flags = f"--model={model_path}", f"--input={source}", "--slice-col=id"
    assert "limit of 1,000 values" in textcls("evaluate", *flags, status=1).err
