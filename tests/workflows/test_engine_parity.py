"""Each job on Spark, with the local engine's result as the oracle."""

import json
import random
import re
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality
from pyspark.sql import functions as sql

import textcls_spark
from tests import samples
from textcls_spark.io.texts import hash_texts
from textcls_spark.settings import Settings
from textcls_spark.training import near_duplicates
from textcls_spark.training.splitting import Splitter

ENGINES = ("local", "spark")


@pytest.fixture
def run_on_both(textcls, spark, tmp_path):
    """Run a job on each engine, compare stdout and row counts, and return the output paths."""

    def run_job(job, *flags, output="out", output_flag="--output"):
        paths, summaries = [tmp_path / engine / output for engine in ENGINES], []
        for engine, path in zip(ENGINES, paths, strict=True):
            outcome = textcls(job, *flags, output_flag, path, f"--engine={engine}")
            assert f"engine: {engine}" in outcome.err.lower()
            (row_counts,) = (line for line in outcome.err.splitlines() if line.startswith("Rows:"))
            summaries.append((re.sub(rf"{path}[^:;]*", "", outcome.out), row_counts))
        assert summaries[0] == summaries[1]
        return paths

    return run_job


@pytest.fixture
def source(tmp_path):
    texts, labels = samples.generate_documents(300, seed=2, purity=0.25)
    texts[:4], labels[4] = [None, "", texts[10], "足球" * 600], None
    columns = {"id": range(300), "text": texts, "label": labels}
    return samples.write_parquet(tmp_path / "in.parquet", **columns)


def read_arrays(model_path):
    return next(model_path.glob("*/arrays.npz")).read_bytes()


def test_the_hash_is_sparks_xxhash64(spark):
    rng = random.Random(0)
    texts = [None, *("".join(rng.choices("a足😀é", k=length)) for length in range(120))]
    frame = spark.createDataFrame([(text,) for text in texts], "text string")
    expected = [row[0] for row in frame.select(sql.xxhash64("text")).collect()]
    assert hash_texts(pa.array(texts)).tolist() == expected


def test_train_produces_the_same_model_on_both_engines_and_in_python(run_on_both, source, tmp_path):
    local_path, spark_path = run_on_both("train", "--input", source, output_flag="--model")
    table = pq.read_table(source).to_pydict()
    textcls_spark.train_model(table["text"], table["label"]).save(tmp_path / "python")
    assert read_arrays(local_path) == read_arrays(spark_path) == read_arrays(tmp_path / "python")
    descriptions = [textcls_spark.load(path).describe() for path in (local_path, spark_path)]
    assert descriptions[0] == descriptions[1] | {"version": descriptions[0]["version"]}


def test_train_with_corrections_groups_weights_and_two_text_columns(run_on_both, tmp_path):
    texts, labels = samples.generate_documents(120)
    columns = {"id": range(120), "title": [None, "标题"] * 60, "text": texts, "label": labels}
    columns |= {"weight": [1, 2, 0.5] * 40, "author": [index // 3 * 1.5 for index in range(120)]}
    original = samples.write_parquet(tmp_path / "a.parquet", **columns)
    corrections = samples.write_text(
        tmp_path / "b.csv", "id,label\n3,体育\n4,财经\n4,财经\n999,科技\n"
    )
    flags = ["--id-col=id", "--text-col=title,text", "--weight-col=weight", "--group-col=author"]
    paths = run_on_both("train", "--input", original, corrections, *flags, output_flag="--model")
    assert read_arrays(paths[0]) == read_arrays(paths[1])


def test_train_with_a_timestamp_time_column(run_on_both, tmp_path):
    texts, labels = samples.generate_documents(120)
    times = pa.array(range(0, 120 * 10**9, 10**9), pa.timestamp("us", "UTC"))
    source = samples.write_parquet(tmp_path / "in.parquet", text=texts, label=labels, created=times)
    paths = run_on_both("train", "--input", source, "--time-col=created", output_flag="--model")
    assert read_arrays(paths[0]) == read_arrays(paths[1])


def test_a_spark_table_gives_the_type_of_nested_timestamps(engine):
    rows = engine.wrap_frame(engine.spark.sql("SELECT array(current_timestamp()) AS times"))
    assert rows.get_type("times").value_type == pa.timestamp("us", "UTC")


def test_partition_names_are_the_same(run_on_both, model_path, tmp_path):
    floats = [20270131.0, 1e7, 9999999.0, 0.001, -2.5e-4, 1e-7, 0.0, float("nan"), float("inf")]
    columns = {
        "double": floats,
        "single": pa.array(floats, pa.float32()),
        "price": pa.array([0, Decimal("1E-9"), None] * 3, pa.decimal128(20, 10)),
        "raw": ["体育".encode("gbk"), b"a", None] * 3,
    }
    source = samples.write_parquet(tmp_path / "in.parquet", text=["football"] * 9, **columns)
    flags = ["--input", source, "--model", model_path, "--encoding=gbk"]
    paths = run_on_both("predict", *flags, "--partition-by", *columns, "raw")
    layouts = [{str(p.parent.relative_to(path)) for p in path.rglob("part*")} for path in paths]
    assert layouts[0] == layouts[1]
    assert "double=2.0270131E7/single=2.0270132E7/price=0.0000000000/raw=体育" in layouts[0]


def test_schemas_are_unified_in_the_same_way(run_on_both, model_path, tmp_path):
    for name, prices in ("a", pa.array([1], pa.decimal128(20, 10))), ("b", [20270131]):
        path = tmp_path / f"in/key={name}/part.parquet"
        samples.write_parquet(path, text=["足球"], price=prices, key=[[1]])
    paths = run_on_both("predict", "--input", tmp_path / "in", "--model", model_path)
    actual, expected = (pq.read_table(p, columns=["key", "price"]).sort_by("key") for p in paths)
    assert (actual.schema.types, actual.to_pylist()) == (
        expected.schema.types,
        expected.to_pylist(),
    )


def write_typed_columns(path):
    timestamp = datetime(2027, 1, 2, 8, 0, 0, 123456)
    columns = {
        "text": pa.array(["=足球,\n冠军", "股票", None], pa.large_string()),
        "category": pa.array(["a/b", "", None]).dictionary_encode(),
        "small": pa.array([1, 255, None], pa.uint8()),
        "ratio": [1.0, 2.5e-9, float("nan")],
        "price": [Decimal("1.50"), Decimal("-2.25"), None],
        "flag": [True, False, None],
        "day": [date(2027, 1, 2)] * 3,
        "naive": pa.array([timestamp] * 3, pa.timestamp("ns")),
        "instant": [timestamp.replace(tzinfo=timezone(timedelta(hours=8)))] * 3,
        "tags": [["x"], [], None],
        "nested": [{"a": 1, "b": [1.5]}] * 3,
    }
    return samples.write_parquet(path, **columns)


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_predict_writes_the_same_bytes(run_on_both, model_path, tmp_path, name):
    flags = ["--input", write_typed_columns(tmp_path / "in.parquet"), "--model", model_path]
    local_path, spark_path = run_on_both("predict", *flags, "--top-k=2", output=name)
    assert local_path.read_bytes() == spark_path.read_bytes()


def test_vectorize_writes_the_same_partitions_types_and_vectors(
    run_on_both, textcls, spark, model_path, tmp_path
):
    flags = ["--input", write_typed_columns(tmp_path / "in.parquet"), "--model", model_path]
    paths = run_on_both("vectorize", *flags, "--partition-by=category,flag")
    layouts = [{part.parent.relative_to(path) for part in path.rglob("part*")} for path in paths]
    assert layouts[0] == layouts[1]
    # The local engine preserves Spark's INT96 timestamps and vector column.
    flags = ["--input", paths[1], "--model", model_path, "--prefix=new_", "--engine=local"]
    textcls("vectorize", *flags, "--output", tmp_path / "again")
    actual, expected, round_tripped = (
        spark.read.parquet(str(path)).orderBy("small") for path in [*paths, tmp_path / "again"]
    )
    assert_df_equality(actual, expected, allow_nan_equality=True)
    assert_df_equality(
        round_tripped.select("instant", "features"), expected.select("instant", "features")
    )


def test_predict_selects_the_same_day_and_review_rows(run_on_both, textcls, model_path, tmp_path):
    texts, _ = samples.generate_documents(90, purity=0.2)
    days = ["2027/1/2 8:00", "2027-01-03", None] * 30
    pyarrow.orc.write_table(pa.table({"text": texts, "dt": days}), str(tmp_path / "in.orc"))
    flags = ["--input", tmp_path / "in.orc", "--model", model_path, "--run-date=2027-01-02"]
    flags += ["--output-format=csv", "--set=output.review_rows=7"]
    results = []
    for engine in ENGINES:
        output, sheet = tmp_path / engine, tmp_path / f"{engine}.xlsx"
        outcome = textcls(
            "predict", *flags, "--output", output, "--review", sheet, f"--engine={engine}"
        )
        assert "60 read, 30 used, 30 skipped (no dt)" in outcome.err
        (part,) = output.glob("dt=2027-01-02/part*.csv")
        results.append((part.read_bytes(), list(openpyxl.load_workbook(sheet)["review"].values)))
    assert results[0] == results[1]


def test_evaluate_writes_the_same_metrics_and_report(run_on_both, source, model_path, tmp_path):
    table = pq.read_table(source).to_pydict()
    training_source = samples.write_parquet(
        tmp_path / "train.parquet", text=table["text"][:50], label=["体育"] * 50
    )
    paths = run_on_both(
        "evaluate", "--input", source, "--model", model_path, "--train-input", training_source
    )
    actual, expected = (json.loads((path / "metrics.json").read_text()) for path in paths)
    assert actual == expected
    assert (paths[0] / "report.html").read_text() == (paths[1] / "report.html").read_text()


def test_features_and_search_write_the_same_rows(run_on_both, source, model_path):
    paths = run_on_both("features", "--input", source, output="terms")
    assert samples.read_rows(paths[0]) == samples.read_rows(paths[1])
    repeated_text = samples.read_rows(source)[10]["text"]
    flags = ["--input", source, "--model", model_path, "--query", repeated_text, "--query=股票"]
    paths = run_on_both("search", *flags, "--top=4", output="matches")
    assert samples.read_rows(paths[0]) == samples.read_rows(paths[1])
    assert {row["id"] for row in samples.read_rows(paths[0])[:2]} == {2, 10}


def test_compare_gives_the_same_ranking(run_on_both, source):
    paths = run_on_both("compare", "--input", source, "--vary=selection.terms=5,500", "--folds=2")
    assert (paths[0] / "results.json").read_text() == (paths[1] / "results.json").read_text()


def test_audit_writes_the_same_ranking(run_on_both, source):
    local_path, spark_path = run_on_both("audit", "--input", source, output="audit.csv")
    assert local_path.read_bytes() == spark_path.read_bytes()


def test_the_splitter_gives_the_same_folds_on_spark(engine, monkeypatch):
    texts = samples.add_reposts(samples.generate_distinct_texts(100))
    corpus = samples.build_corpus(texts, ["a", "b"] * 150, blocks=3)
    blocks = corpus.documents.collect()
    expected = Splitter.fit(corpus.documents, corpus.statistics, Settings())
    monkeypatch.setattr(near_duplicates, "_MAX_TASK_ROWS", 200)
    distributed = engine.distribute_range(3, 1).map(np.ndarray.item).map(blocks.__getitem__)
    actual = Splitter.fit(distributed, corpus.statistics, Settings())
    np.testing.assert_equal(actual, expected)
