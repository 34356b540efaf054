"""How label values, corrections and weights determine a model's classes and scores."""

import json

import openpyxl
import pytest
import yaml

from tests import samples
from tests.samples import CASES, write_text
from textcls_spark.workflows import context

THREE_CLASSES = {"体育": 12, "财经": 12, "美食": 12}


@pytest.mark.parametrize(
    ("name", "flags", "sizes", "message"),
    [
        ("float-labels", [], {"0": 12, "1": 12}, "25 read"),
        ("list-labels.csv", [], None, "42 used"),
        ("doccano.jsonl", [], None, "skipped (no label)"),
        ("null-markers.tsv", [], None, "count as unlabelled: NULL"),
        ("fasttext.txt", ["--format=fasttext"], THREE_CLASSES, "36 used"),
        ("gbk-tsv.xls", ["--format=tsv", "--encoding=gbk"], THREE_CLASSES, "36 used"),
        (
            "tab-ids.csv",
            [CASES / "tab-ids-fixes.csv", "--id-col=id"],
            {"体育": 10, "财经": 14, "美食": 12},
            "2 skipped (applied",
        ),
    ],
)
def test_exported_files_produce_the_expected_classes(train, name, flags, sizes, message):
    outcome, model = train(CASES / name, *flags)
    actual = model.metadata["class_sizes"]
    assert actual == sizes if sizes else actual.keys() == THREE_CLASSES.keys()
    assert message in outcome.err
    assert all(f"{name} ({size})" in outcome.out for name, size in actual.items())


@pytest.mark.parametrize(
    ("name", "message"),
    [("multi-hot.jsonl", "vectors of 3 indicators"), ("split-folders", "split-folders/train.")],
)
def test_indicator_vectors_and_split_directories_are_rejected(train, name, message):
    assert message in train(CASES / name, status=1)[0].err


@pytest.mark.parametrize("name", ["ocr-spaces.csv", "html-entities.csv", "token-ids.tsv"])
def test_spaced_escaped_and_numeric_texts_are_tokenised(train, name):
    _, model = train(CASES / name)
    is_numeric = name == "token-ids.tsv"
    assert model.predict(["3116 6178 5206" if is_numeric else "足球比赛"]) == [
        "0" if is_numeric else "体育"
    ]


def test_secrets_are_excluded_from_the_model_and_the_term_table(train, textcls, tmp_path):
    train(CASES / "personal.csv")
    textcls("features", "--input", CASES / "personal.csv", "--output", tmp_path / "terms.csv")
    stored_bytes = b"".join(
        path.read_bytes() for path in tmp_path.rglob("*.*") if path.is_file()
    ).lower()
    assert "球票".encode() in stored_bytes
    for secret in ("1111", "2222", "3333"):
        assert secret not in (tmp_path / "terms.csv").read_text().replace("\n", ",").split(",")
    for secret in (b"coach", b"fans", b"qx7lm2zp9w", b"k3v9example", b"a1b2c3d4"):
        assert secret not in stored_bytes


def test_file_names_become_labels_with_label_from_file(train, tmp_path):
    for label, words in samples.WORDS.items():
        write_text(tmp_path / f"in/{label}.txt", "\n".join(words))
    assert "--label-from-file" in train(tmp_path / "in", status=1)[0].err
    _, model = train(tmp_path / "in", "--label-from-file")
    assert model.metadata["class_sizes"] == dict.fromkeys(samples.WORDS, 12)


def test_typos_and_unknown_ids_in_corrections_are_reported(train, tmp_path):
    source = write_text(tmp_path / "a.csv", "id,text,label\n1,一,平板\n2,二,手机\n'-3,三,平板\n")
    corrections = samples.write_parquet(
        tmp_path / "b.parquet", id=["-3", "9"], label=["平版", "手机"]
    )
    stderr = train(source, corrections, "--id-col=id")[0].err
    assert "平版 (1; nearest: 平板)" in stderr
    assert "1 corrections were not applied, since no document has their id: 9" in stderr
    assert "5 read, 3 used" in stderr


def test_a_review_sheet_corrects_without_an_id_column(train, predict, tmp_path):
    texts = ["足球\r\n冠军 ", "股票" * 20_000, "火锅"]
    source = samples.write_parquet(tmp_path / "in.parquet", text=texts, label=["a", "b", "c"])
    predict(source, tmp_path / "out", "--review", tmp_path / "review.xlsx")
    workbook = openpyxl.load_workbook(tmp_path / "review.xlsx")
    for row in list(workbook["review"].rows)[1:]:
        row[-1].value = None if row[0].value == "火锅" else "d"
    workbook.save(tmp_path / "review.xlsx")
    assert train(tmp_path / "review.xlsx", source)[1].metadata["class_sizes"] == {"c": 1, "d": 2}


def test_evaluate_applies_corrections(textcls, model_path, tmp_path):
    source = write_text(tmp_path / "a.csv", "id,text,label\n1,足球,财经\n2,股票,财经\n")
    corrections = write_text(tmp_path / "b.csv", "id,label\n1,体育\n")
    outcome = textcls(
        "evaluate", "--model", model_path, "--input", source, corrections, "--id-col=id"
    )
    assert outcome.out.startswith("documents  2\naccuracy   1.0000")
    assert "3 read, 2 used, 1 skipped (applied as a correction)" in outcome.err


def test_uniform_small_weights_produce_the_unweighted_model(train, tmp_path):
    texts, labels = samples.generate_documents(60)
    source = samples.write_parquet(tmp_path / "a.parquet", text=texts, label=labels, w=[1e-7] * 60)
    assert train(source, "--weight-col=w")[1].classify(texts) == train(source)[1].classify(texts)


def test_a_table_that_gains_a_label_during_the_run_is_read_once(
    train, spark, monkeypatch, tmp_path
):
    samples.write_labelled_parquet(tmp_path / "table/a.parquet", 40)
    spark.read.parquet(str(tmp_path / "table")).sample(0.9).createOrReplaceTempView("growing")
    load_corpus = context.load_corpus

    def change_and_load(*arguments):
        samples.write_parquet(tmp_path / "table/a.parquet", id=["x"], text=["新"], label=["新类"])
        return load_corpus(*arguments)

    monkeypatch.setattr(context, "load_corpus", change_and_load)
    assert train("table:growing")[1].labels.names == tuple(sorted(samples.WORDS))


def test_a_file_that_is_rewritten_during_the_run_is_rejected(train, monkeypatch, tmp_path):
    def write_source(labels):
        return samples.write_parquet(tmp_path / "a.parquet", text=["足球", "股票"], label=labels)

    load_corpus = context.load_corpus
    monkeypatch.setattr(
        context,
        "load_corpus",
        lambda *arguments: write_source(["a", "c"]) and load_corpus(*arguments),
    )
    assert "gained a label during the run" in train(write_source(["a", "b"]), status=1)[0].err


def test_a_model_stores_its_input_column_names(train, textcls, tmp_path):
    source = write_text(tmp_path / "a.csv", "review,类别\n足球,a\n股票,b\n")
    train(source, "--text-col=review", "--label-col=类别")
    flags = ["--model", tmp_path / "model", "--input", source]
    assert "accuracy   1.0000" in textcls("evaluate", *flags).out
    assert "2 ok" in textcls("predict", *flags, "--output", tmp_path / "out").out


def test_compare_and_evaluate_agree_on_multilabel_metrics(textcls, tmp_path):
    paths = []
    for seed in (0, 1):
        texts, labels = samples.generate_documents(150, seed, purity=0.25)
        label_lists = [
            [label] + ["北京"] * ("北京" in text) for text, label in zip(texts, labels, strict=True)
        ]
        paths.append(
            samples.write_parquet(
                tmp_path / f"{seed}.parquet", text=texts, label=label_lists, day=range(150)
            )
        )
    fixed_settings = {
        "emphasis": "concentration=0.5 smoothing=1 idf_power=1 lead=0.4",
        "svm": "balance=0.5 intercept=true",
    }
    flags = [
        f"--set={section}.{item}"
        for section, items in fixed_settings.items()
        for item in items.split()
    ]
    inputs = ["--input", paths[0], "--test", paths[1], "--group-col=day"]
    textcls("compare", *inputs, "--vary=svm.c=1", "--output", tmp_path / "out", *flags)
    best_config, model = tmp_path / "out/best.yaml", ["--model", tmp_path / "model"]
    textcls("train", "--input", paths[0], "--config", best_config, *model)
    textcls("evaluate", "--input", paths[1], *model, "--output", tmp_path / "report")
    (compare_metrics,) = json.loads((tmp_path / "out/results.json").read_text())
    evaluate_metrics = json.loads((tmp_path / "report/metrics.json").read_text())
    assert yaml.safe_load(best_config.read_text())["input"]["group_col"] == "day"
    for name in ("accuracy", "macro_f1"):
        assert compare_metrics[name] == pytest.approx(evaluate_metrics[name])
