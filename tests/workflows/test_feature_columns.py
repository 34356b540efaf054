import csv
import json

import numpy as np
import pandas as pd
import pytest

import textcls_spark
from tests import samples

NAMES = list(samples.WORDS)
FEATURES = "--feature-cols=price,site,embedding"


def build_columns(count, seed):
    """The text says little. Each column says more."""
    texts, labels = samples.generate_documents(count, seed, purity=0.1)
    rng, classes = np.random.default_rng(seed), np.array(list(map(NAMES.index, labels)))
    return {
        "text": texts,
        "label": labels,
        "price": [None, *np.round(10 ** (classes + rng.normal(0, 0.5, count)), 2)[1:].tolist()],
        "site": [f"站点{(index + (rng.random() < 0.3)) % 4}" for index in classes],
        "embedding": (np.round(4 * np.eye(4)[classes] + rng.normal(0, 2, (count, 4))) / 4).tolist(),
    }


TRAINING, TEST = build_columns(300, 0), build_columns(200, 1)


def train_in_python(names=("price", "site", "embedding"), columns=TRAINING):
    features = {name: columns[name] for name in names}
    return textcls_spark.train_model(columns["text"], columns["label"], columns=features)


def list_confidences(rows):
    return pytest.approx(sorted(row["confidence"] for row in rows), abs=1e-5)


@pytest.fixture(scope="module")
def column_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("columns") / "model"
    return train_in_python().save(path), path


@pytest.mark.parametrize("name", ["price", "site", "embedding"])
def test_each_kind_of_column_raises_accuracy(name):
    plain = textcls_spark.train_model(TRAINING["text"], TRAINING["label"])
    accuracy = train_in_python([name]).evaluate(TEST["text"], TEST["label"], TEST)["accuracy"]
    assert accuracy > plain.evaluate(TEST["text"], TEST["label"])["accuracy"] + 0.08


def test_validation_gives_noise_less_weight_than_signal():
    texts, labels = samples.generate_documents(300, purity=0.3)
    noise = np.random.default_rng(0).normal(size=(300, 200))
    noisy = train_in_python(["noise"], {"text": texts, "label": labels, "noise": noise})
    assert noisy.metadata["chosen"]["dense.column_weight"] < 0.5
    assert train_in_python(["embedding"]).metadata["chosen"]["dense.column_weight"] >= 0.5


def test_csv_and_parquet_give_the_model_of_plain_python(each_engine, column_model, tmp_path):
    with open(tmp_path / "train.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([TRAINING, *list(zip(*TRAINING.values(), strict=True))[::-1]])
    test, model = samples.write_parquet(tmp_path / "test.parquet", **TEST), tmp_path / "model"
    each_engine("train", "--input", tmp_path / "train.csv", "--model", model, FEATURES)
    flags = "--input", test, "--model", model
    each_engine("predict", *flags, "--output", tmp_path / "out", "--review", tmp_path / "r.xlsx")
    expected = column_model[0].classify(TEST["text"], pd.DataFrame(TEST))
    assert sorted(r["confidence"] for r in samples.read_rows(tmp_path / "out")) == list_confidences(
        expected
    )
    each_engine("evaluate", *flags, "--output", tmp_path / "report")
    metrics = json.loads((tmp_path / "report/metrics.json").read_text())
    assert metrics["accuracy"] == np.mean(
        np.equal([r["prediction"] for r in expected], TEST["label"])
    )


def test_the_estimator_and_the_sql_function_take_the_columns(spark, column_model):
    from pyspark.ml.functions import array_to_vector

    from textcls_spark.ml import TextClassifier, register_udf

    training, test = (
        spark.createDataFrame(list(zip(*columns.values(), strict=True)), list(columns))
        for columns in (TRAINING, TEST)
    )
    training = training.withColumn("embedding", array_to_vector("embedding"))
    fitted = TextClassifier(inputFeatureCols=["price", "site", "embedding"]).fit(training)
    register_udf(spark, "topic", column_model[1])
    expected = list_confidences(column_model[0].classify(TEST["text"], TEST))
    for frame in (
        fitted.transform(test),
        test.selectExpr("topic(text, price, site, embedding).confidence as confidence"),
    ):
        assert sorted(row.confidence for row in frame.collect()) == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"site": None}, "lacks the feature column 'site'"),
        ({"price": ["12元"] * 200}, "'price' has '12元' where the model expects a number"),
        ({"embedding": [[1.0]] * 200}, "an array of 1 where the model expects an array of 4"),
    ],
)
def test_predict_names_a_missing_or_changed_column(
    changes, message, textcls, column_model, tmp_path
):
    columns = {name: values for name, values in (TEST | changes).items() if values}
    source = samples.write_parquet(tmp_path / "a.parquet", **columns)
    flags = "--input", source, "--model", column_model[1], "--output", tmp_path / "out"
    assert message in textcls("predict", *flags, status=1).err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([None] * 300, "has no value"),
        ([f"id{index}" for index in range(300)], "has no value twice"),
        ([*map(str, range(299)), "1,200"], "has numbers, and also '1,200'"),
        ([[1.0]] * 299 + [[1.0, 2.0]], "has cells of 1 and 2 values"),
        ([{"a": 1}] * 300, "must hold numbers, categories or arrays"),
    ],
)
def test_an_unusable_column_is_refused(values, message):
    with pytest.raises(textcls_spark.TextclsError, match=message):
        train_in_python(["extra"], TRAINING | {"extra": values})


def test_an_explanation_adds_up_with_the_columns(column_model):
    values = {"price": 3, "site": "站点0", "embedding": [1, 0, 0, 0]}
    explanation = column_model[0].explain(TEST["text"][0], values)
    parts = [*explanation["features"].values(), *(t["contribution"] for t in explanation["terms"])]
    assert sum(parts) + explanation["constant"] == pytest.approx(explanation["margin"], abs=1e-4)
    assert explanation["best"] == NAMES[0]
    assert min(explanation["features"][name] for name in ("site", "embedding")) > 0


def test_the_gate_gives_each_model_its_own_columns(textcls, tmp_path):
    training = samples.write_parquet(tmp_path / "train.parquet", **TRAINING)
    flags = "--input", training, "--model", tmp_path / "model"
    textcls("train", *flags, FEATURES)
    gate = samples.write_parquet(tmp_path / "gate.parquet", **TEST)
    assert "was rejected" in textcls("train", *flags, "--gate", gate, status=1).err
