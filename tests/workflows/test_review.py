"""Review sheets, from `predict` and from `audit`, and their way back into `train`."""

import json
from collections import Counter

import numpy as np
import openpyxl
import pytest

import textcls_spark
from tests import samples
from textcls_spark.operations import review


def read_sheet(path):
    header, *rows = openpyxl.load_workbook(path)["review"].values
    return [dict(zip(header, row, strict=True)) for row in rows]


def fill_sheet(path, labels):
    workbook = openpyxl.load_workbook(path)
    for cells, label in zip(workbook["review"].iter_rows(min_row=2), labels, strict=False):
        cells[-1].value = label
    workbook.save(path)


@pytest.fixture
def write_sheet(predict, tmp_path):
    def run_review(row_count, **columns):
        source, sheet = (
            samples.write_parquet(tmp_path / "in.parquet", **columns),
            tmp_path / "r.xlsx",
        )
        predict(
            source, tmp_path / "out", "--review", sheet, f"--set=output.review_rows={row_count}"
        )
        return source, sheet

    return run_review


def test_a_filled_sheet_corrects_the_next_model(write_sheet, train):
    texts, labels = samples.generate_documents(30)
    ids, texts[7] = [str(10**18 + index) for index in range(30)], "=1+1 新词"
    source, sheet = write_sheet(30, id=ids, text=texts, label=labels)
    (cells,) = (row for row in openpyxl.load_workbook(sheet)["review"] if row[0].value == ids[7])
    assert (cells[1].value, cells[1].data_type) == (texts[7], "s")
    fill_sheet(sheet, ["其他"])
    metadata = train(source, sheet, "--id-col=id")[1].metadata
    assert (metadata["documents"], metadata["class_sizes"]["其他"]) == (30, 1)


def test_a_sheet_mixes_its_kinds_and_has_no_reposts(write_sheet, model):
    texts, _ = samples.generate_documents(300, seed=3, purity=0.3)
    texts = [a + b for a, b in zip(texts, samples.generate_distinct_texts(300), strict=True)]
    _, sheet = write_sheet(90, id=list(range(300)) * 3, text=samples.add_reposts(texts))
    rows = read_sheet(sheet)
    assert len({row["id"] for row in rows}) == 90
    kinds = Counter(row["selection"] for row in rows[:30])
    assert kinds == {"random": 10, "uncertain": 10, "diverse": 10}
    confidences = {
        kind: np.mean(
            [
                model.classify([texts[int(row["id"])].split(" w")[0]])[0]["confidence"]
                for row in rows
                if row["selection"] == kind
            ]
        )
        for kind in kinds
    }
    assert confidences["uncertain"] < confidences["random"] - 0.1


def test_a_sheet_is_filled_from_an_input_of_mostly_copies(write_sheet, monkeypatch):
    monkeypatch.setattr(review, "_MIN_POOL_SIZE", 10)
    _, sheet = write_sheet(6, text=[*samples.generate_distinct_texts(8), None, ""] * 2000)
    assert len({row["text"] for row in read_sheet(sheet)}) == 6


@pytest.mark.parametrize("is_pool_an_input", [False, True])
def test_only_random_rows_are_validated_and_evaluated(
    write_sheet, textcls, model_path, tmp_path, is_pool_an_input
):
    texts, labels = samples.generate_documents(300, seed=3)
    source, sheet = write_sheet(60, id=range(1000, 1300), text=texts, label=[None] * 300)
    fill_sheet(sheet, [labels[int(row["id"]) - 1000] for row in read_sheet(sheet)])
    inputs = [
        samples.write_labelled_parquet(tmp_path / "a.parquet", 100),
        *[source] * is_pool_an_input,
    ]
    textcls("train", "--input", *inputs, sheet, "--id-col=id", "--model", tmp_path / "model")
    metadata = textcls_spark.load(tmp_path / "model").metadata
    assert (metadata["documents"], metadata["validation"]["documents"]) == (160, 120)
    outcome = textcls("evaluate", "--input", sheet, "--model", model_path)
    assert "60 read, 20 used, 40 skipped (not chosen at random)" in outcome.err


@pytest.fixture
def flipped_columns():
    texts, labels = samples.generate_documents(400, purity=0.7)
    given = [{"体育": "财经"}.get(label, "体育") for label in labels[:8]] + labels[8:]
    return {"id": [*range(400)], "text": texts, "label": given, "truth": labels}


def test_audit_ranks_flipped_labels_first(textcls, flipped_columns, tmp_path):
    flipped_columns["text"][20], flipped_columns["label"][21] = "zzz", None
    source = samples.write_parquet(tmp_path / "in.parquet", **flipped_columns)
    outcome = textcls("audit", "--input", source, "--output", tmp_path / "out")
    rows = samples.read_rows(tmp_path / "out")
    assert list(rows[0]) == ["id", "label", "suggestion", "error_probability"]
    assert sorted((row["id"], row["suggestion"]) for row in rows[:8]) == list(
        enumerate(flipped_columns["truth"][:8])
    )
    errors = [row["error_probability"] for row in rows[:-1]]
    assert errors == sorted(errors, reverse=True)
    assert (len(rows), rows[-1]["id"], rows[-1]["error_probability"]) == (399, 20, None)
    assert "8 have an error probability of 0.5 or more" in outcome.out


def test_audit_finds_a_flipped_label_that_its_reposts_share(textcls, flipped_columns, tmp_path):
    texts = map(str.__add__, flipped_columns["text"], samples.generate_distinct_texts(400))
    columns = {"text": samples.add_reposts(list(texts)), "label": flipped_columns["label"] * 3}
    source = samples.write_parquet(tmp_path / "in.parquet", **columns)
    textcls("audit", "--input", source, "--output", tmp_path / "out")
    top_rows = {
        columns["text"].index(row["text"]) for row in samples.read_rows(tmp_path / "out")[:30]
    }
    assert len({row for row in top_rows if row % 400 < 8}) >= 21


@pytest.mark.parametrize("id_flags", [[], ["--id-col=key"]])
def test_an_audit_sheet_corrects_the_next_model(
    textcls, train, flipped_columns, tmp_path, id_flags
):
    columns = {"key": flipped_columns.pop("id"), "title": ["=标题"] * 400, **flipped_columns}
    source, sheet = samples.write_parquet(tmp_path / "in.parquet", **columns), tmp_path / "a.xlsx"
    flags = ["--text-col=title,text", *id_flags]
    textcls("audit", "--input", source, "--output", sheet, *flags)
    truth_by_text = dict(zip(columns["text"], columns["truth"], strict=True))
    texts = [row["title"].removeprefix("=标题\n") for row in read_sheet(sheet)[:20]]
    fill_sheet(sheet, map(truth_by_text.get, texts))
    assert train(source, sheet, *flags)[1].metadata["class_sizes"] == Counter(columns["truth"])
    stderr = textcls("audit", "--input", source, "--output", sheet, "--overwrite", status=1).err
    assert "labels that someone filled in" in stderr


def test_audit_finds_a_missing_label_among_several(textcls, tmp_path):
    (first, first_labels), (second, second_labels) = (
        samples.generate_documents(300, seed, purity=0.9) for seed in (0, 1)
    )
    labels = [sorted({*pair}) for pair in zip(first_labels, second_labels, strict=True)]
    row = next(index for index, names in enumerate(labels) if len(names) == 2)
    expected, labels[row] = labels[row], labels[row][:1]
    columns = {"id": range(300), "text": list(map(str.__add__, first, second)), "label": labels}
    source = samples.write_parquet(tmp_path / "in.parquet", **columns)
    textcls("audit", "--input", source, "--output", tmp_path / "out.jsonl")
    top_row = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])
    assert (top_row["id"], top_row["label"], top_row["suggestion"]) == (row, labels[row], expected)


def test_audit_refuses_an_input_with_nothing_to_hold_out(textcls, tmp_path):
    source = samples.write_parquet(tmp_path / "in.parquet", text=["足球", "股票"], label=["a", "b"])
    stderr = textcls("audit", "--input", source, "--output", tmp_path / "out", status=1).err
    assert "needs a class with two documents" in stderr
