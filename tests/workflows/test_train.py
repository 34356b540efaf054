import pyarrow as pa
import pytest

import textcls_spark
from tests import samples


def read_arrays(model_path):
    return [file.read_bytes() for file in sorted(model_path.glob("*/arrays.npz"))]


def test_the_model_is_independent_of_row_order_and_partitioning(textcls, spark, tmp_path):
    source = samples.write_labelled_parquet(tmp_path / "a.parquet", 300)
    for part_index, rows in enumerate(
        samples.read_rows(source)[::-1][offset::5] for offset in range(5)
    ):
        samples.write_parquet(
            tmp_path / f"parts/{part_index}.parquet", **pa.Table.from_pylist(rows).to_pydict()
        )
    spark.sparkContext.setJobGroup("train", "")
    stdout = textcls("train", "--input", source, "--model", tmp_path / "model").out
    assert len(spark.sparkContext.statusTracker().getJobIdsForGroup("train")) <= 6
    textcls("train", "--input", tmp_path / "parts", "--model", tmp_path / "model")
    first_arrays, second_arrays = read_arrays(tmp_path / "model")
    assert first_arrays == second_arrays
    assert "Chosen: emphasis" in stdout
    assert (
        samples.compute_accuracy(
            textcls_spark.load(tmp_path / "model"), *samples.generate_documents(200, seed=1)
        )
        > 0.9
    )


def test_row_counts_are_recorded_and_word_lists_are_saved_in_the_model(textcls, tmp_path):
    texts, labels = ["八一双鹿的比赛", "股票的价格", None, "\u3000", "足球"], [7, 8, 7, 8, None]
    source = samples.write_parquet(
        tmp_path / "a.parquet", text=texts, label=pa.array(labels, pa.int32()), w=[1, 2, 1, 1, 1]
    )
    (tmp_path / "words").write_text("八一双鹿\n")
    (tmp_path / "stop").write_text("\ufeff的\r\n")
    flags = [
        "--user-dict",
        tmp_path / "words",
        "--stop-words",
        tmp_path / "stop",
        "--weight-col",
        "w",
    ]
    textcls(
        "train",
        "--input",
        source,
        "--model",
        tmp_path / "model",
        *flags,
        "--conf",
        "my.secret.key=hunter2",
    )
    model, run_record = (
        textcls_spark.load(tmp_path / "model"),
        samples.read_last_record(tmp_path / "model"),
    )
    assert run_record["rows"] == {"read": 5, "used": 2, "skipped": {"empty text": 2, "no label": 1}}
    assert model.predict(["八一双鹿", "的"]) == [7, None]
    assert "八一双鹿" in model.vectorizer.vocabulary.terms.to_display_strings()
    assert not any(b"hunter2" in file.read_bytes() for file in (tmp_path / "model").rglob("*.json"))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"body": ["好"], "label": ["a"]}, "no column 'text'. Its columns are: body, label"),
        ({"text": ["好", "差"], "label": ["a", " a "]}, "only one class (a)"),
        ({"text": pa.array([], pa.string()), "label": pa.array([], pa.string())}, "is empty"),
        ({"text": ["好", "差"], "label": ["a", "长" * 201]}, "limit of 200 characters"),
        ({"text": ["好"] * 6000, "label": range(6000)}, "limit of 5,000 classes"),
        ({"text": ["好", "x" * 20_000_001], "label": ["a", "b"]}, "the limit is 20,000,000"),
        ({"text": ["很好吃的外卖".encode("gbk")] * 4, "label": list("abab")}, "--encoding"),
    ],
)
def test_invalid_input_produces_a_one_line_error(textcls, tmp_path, columns, message):
    source = samples.write_parquet(tmp_path / "a.parquet", **columns)
    error_line = textcls(
        "train", "--input", source, "--model", tmp_path / "model", status=1
    ).err.splitlines()[-1]
    assert message in error_line
    assert str(source) in error_line
    assert not (tmp_path / "model").exists()


def test_time_col_validates_on_the_latest_rows(textcls, tmp_path):
    texts, labels = samples.generate_documents(100, classes=2)
    days = [f"2026/{1 + index // 10}/{1 + index % 10}" for index in range(100)]
    labels[80:] = [{"体育": "财经", "财经": "体育"}[label] for label in labels[80:]]
    source = samples.write_parquet(tmp_path / "a.parquet", text=texts, label=labels, day=days)
    textcls("train", "--input", source, "--model", tmp_path / "model", "--time-col", "day")
    assert textcls_spark.load(tmp_path / "model").metadata["validation"]["measure"] < 0.5


@pytest.mark.parametrize(
    "flags",
    [
        ["--set", "svm.largest_task=900", "--set", "svm.tolerance=5"],
        [
            "--classifier",
            "bagging",
            "--set",
            "ensemble.rounds=2",
            "--set",
            "ensemble.base=centroid",
        ],
        ["--classifier", "knn", "--lsi", "class-aware", "--set", "lsi.dimensions=8"],
        ["--classifier", "mlp"],
    ],
    ids=lambda flags: flags[1],
)
def test_other_learners_give_the_local_model_on_spark(textcls, spark, tmp_path, flags):
    source = samples.write_labelled_parquet(tmp_path / "a.parquet", classes=2)
    texts, labels = samples.generate_documents(99, 1, 2)
    flags = ["--input", source, "--model", tmp_path / "model", "--set=tuning.folds=0", *flags]
    confidences = []
    for engine_name in ("spark", "local"):
        textcls("train", *flags, f"--engine={engine_name}")
        model = textcls_spark.load(tmp_path / "model")
        assert samples.compute_accuracy(model, texts, labels) > 0.9
        confidences.append([row["confidence"] for row in model.classify(texts)])
    assert confidences[0] == pytest.approx(confidences[1], abs=1e-3)


def test_sharded_knn_on_spark_matches_unsharded_knn_in_python(textcls, spark, tmp_path):
    source, (texts, _) = (
        samples.write_labelled_parquet(tmp_path / "a.parquet"),
        samples.generate_documents(200),
    )
    flags = ["--input", source, "--model", tmp_path / "model"]
    knn_flags = ["--classifier", "knn", "--set", "tuning.folds=0"]
    textcls("train", *flags, *knn_flags)
    unsharded_results = textcls_spark.load(tmp_path / "model").classify(texts)
    textcls("train", *flags, *knn_flags, "--set", "classifier.shard_entries=1500")
    assert len(textcls_spark.load(tmp_path / "model").classifier.spooled_shards) > 2
    for output in tmp_path / "once", tmp_path / "again":
        textcls("predict", *flags, "--output", output)
        confidences = [row["confidence"] for row in samples.read_rows(output)]
        assert confidences == pytest.approx(
            [result["confidence"] for result in unsharded_results], abs=1e-5
        )


def test_training_with_keywords_or_unlabelled_documents(textcls, tmp_path):
    (tmp_path / "words.yaml").write_text("体育: [足球, 冠军]\n财经: 股票，银行\n")
    textcls(
        "train",
        "--classifier",
        "keywords",
        "--keywords",
        tmp_path / "words.yaml",
        "--model",
        tmp_path / "listed",
    )
    assert textcls_spark.load(tmp_path / "listed").predict(["银行开门", "天气"]) == ["财经", None]
    labelled_source = samples.write_labelled_parquet(tmp_path / "a.parquet", 30)
    unlabelled_source = samples.write_parquet(
        tmp_path / "b.parquet", text=samples.generate_documents(500, seed=1)[0]
    )
    flags = [
        "--input",
        labelled_source,
        "--unlabelled",
        unlabelled_source,
        "--classifier",
        "naive-bayes",
    ]
    test_set, accuracies = samples.generate_documents(400, seed=2), []
    for weight in (0, 1):
        weight_flag = f"--set=naive_bayes.unlabelled_weight={weight}"
        output = textcls("train", *flags, weight_flag, "--model", tmp_path / "em").out
        accuracies.append(samples.compute_accuracy(textcls_spark.load(tmp_path / "em"), *test_set))
    assert accuracies[1] > accuracies[0] + 0.03
    assert "Without the unlabelled documents" in output


def test_a_correction_for_a_duplicate_id_is_rejected(textcls, tmp_path):
    texts, labels = samples.generate_documents(40)
    source = samples.write_parquet(
        tmp_path / "a.parquet", id=["2E+17"] * 40, text=texts, label=labels
    )
    corrections = samples.write_parquet(tmp_path / "b.parquet", id=["2E+17"], label=["体育"])
    flags = ["--input", source, corrections, "--id-col", "id", "--model", tmp_path / "model"]
    assert "the id 2E+17, which different" in textcls("train", *flags, status=1).err
