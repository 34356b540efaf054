import json

import numpy as np
import pytest
from pyspark.ml.classification import LogisticRegression
from pyspark.sql import functions as sql
from sklearn.feature_extraction.text import TfidfVectorizer

import textcls_spark
from tests import samples


def test_features_writes_the_table_and_prints_the_top_terms(textcls, tmp_path):
    texts, labels = ["apple"] * 8 + ["pear"] * 2 + ["apple"] * 3 + ["pear"] * 7, [1] * 10 + [2] * 10
    source = samples.write_parquet(tmp_path / "in.parquet", text=texts, label=labels)
    stdout = textcls("features", "--input", source, "--output", tmp_path / "terms").out
    rows = samples.read_rows(tmp_path / "terms")
    assert list(rows[0]) == ["term", "kind", "label", "a", "b", "c", "d", "df", "chi", "ig", "mi"]
    assert list(rows[0].values())[:9] == [
        "apple",
        "word",
        1,
        8,
        3,
        2,
        7,
        11,
        pytest.approx(5.05, abs=0.001),
    ]
    assert (len(rows), stdout) == (4, "1\tapple\n2\tpear\n")


def test_vectorize_writes_plain_tf_idf_that_mllib_accepts(textcls, spark, model_path, tmp_path):
    source = samples.write_labelled_parquet(tmp_path / "in.parquet", 400)
    textcls("vectorize", "--input", source, "--model", model_path, "--output", tmp_path / "out")
    # Spark 4.1 cannot serialise an MLlib summary in a session that has observed a query.
    frame = spark.newSession().read.parquet(str(tmp_path / "out"))
    rows = frame.collect()
    expected = (
        TfidfVectorizer(sublinear_tf=True).fit_transform([row.text for row in rows]).toarray()
    )
    assert np.array([row.features.toArray() for row in rows]) == pytest.approx(expected)
    frame = frame.withColumn("label", (sql.col("label") == "体育").cast("double"))
    assert LogisticRegression(maxIter=3).fit(frame).summary.accuracy > 0.9


def test_search_ranks_by_cosine(textcls, model_path, tmp_path):
    source = samples.write_labelled_parquet(tmp_path / "in.parquet", 400)
    texts, _ = samples.generate_documents(400)
    queries = samples.write_parquet(
        tmp_path / "queries.parquet", text=["足球，冠军", "股票", "zzz"]
    )
    flags = ["search", "--input", source, "--model", model_path, "--top", "3"]
    textcls(*flags, "--queries", queries, "--output", tmp_path / "matches")
    oracle = TfidfVectorizer(sublinear_tf=True).fit(texts)
    cosines = (oracle.transform(["足球，冠军", "股票"]) @ oracle.transform(texts).T).toarray()
    rows = samples.read_rows(tmp_path / "matches")
    assert [row["similarity"] for row in rows] == pytest.approx(
        -np.sort(-cosines)[:, :3].ravel(), abs=1e-5
    )
    stdout = textcls(*flags, "--query", texts[5]).out.splitlines()
    assert (len(stdout), stdout[1].split("\t")[3]) == (4, "005")


def test_search_merges_top_matches_across_batches_and_keeps_duplicates(
    textcls, model_path, tmp_path
):
    texts, queries = (
        samples.generate_documents(1500)[0] * 2,
        samples.generate_documents(3000, seed=1)[0],
    )
    source = samples.write_parquet(tmp_path / "in.parquet", _rank=list(range(3000)), text=texts)
    queries_path = samples.write_parquet(tmp_path / "queries.parquet", text=queries)
    flags = ["search", "--input", source, "--model", model_path, "--queries", queries_path]
    textcls(*flags, "--top", "3", "--output", tmp_path / "matches")
    oracle = TfidfVectorizer(sublinear_tf=True).fit(samples.generate_documents(400)[0])
    cosines = (oracle.transform(queries) @ oracle.transform(texts).T).toarray()
    rows = samples.read_rows(tmp_path / "matches")
    actual = [cosines[index // 3, row["_rank"]] for index, row in enumerate(rows)]
    assert actual == pytest.approx(-np.sort(-cosines)[:, :3].ravel(), abs=1e-5)
    assert len({(row["query"], row["_rank"]) for row in rows}) == 9000
    assert "limit of 1,000,000" in textcls(*flags, "--top", "500", status=1).err


def test_a_search_with_no_match_writes_an_empty_table(textcls, model_path, tmp_path):
    flags = [
        "--input",
        samples.write_labelled_parquet(tmp_path / "in.parquet"),
        "--model",
        model_path,
    ]
    textcls(
        "search", *flags, "--query=zzz", "--partition-by=label", "--output", tmp_path / "matches"
    )
    assert samples.read_rows(tmp_path / "matches") == []


def test_lsi_finds_documents_that_share_no_word_with_the_query(textcls, tmp_path):
    model = samples.train_in_memory(
        *samples.generate_documents(300), {"lsi.kind": "plain", "lsi.dimensions": 4}
    )
    source = samples.write_parquet(
        tmp_path / "in.parquet", text=["股票，银行", "教练，球迷", "火锅"]
    )
    flags = [
        "search",
        "--input",
        source,
        "--model",
        samples.save_model(model, tmp_path / "model"),
        "--query",
        "足球",
    ]
    assert textcls(*flags).out.splitlines()[1].endswith("教练，球迷")
    assert len(textcls(*flags, "--space", "tfidf").out.splitlines()) == 1


def test_compare_ranks_settings_and_train_accepts_the_best_config(textcls, tmp_path):
    train_path, test_path = (
        samples.write_labelled_parquet(tmp_path / f"{seed}.parquet", seed=seed) for seed in (0, 1)
    )
    grid = ["--vary", "selection.terms=3,500", "--vary", "classifier.name=centroid,naive-bayes"]
    stdout = textcls(
        "compare", "--input", train_path, "--test", test_path, "--output", tmp_path / "out", *grid
    ).out
    best, *_, worst = json.loads((tmp_path / "out/results.json").read_text())
    assert (best["settings"]["selection.terms"], worst["settings"]["selection.terms"]) == (500, 3)
    assert (len(stdout.splitlines()), "<svg" in (tmp_path / "out/report.html").read_text()) == (
        5,
        True,
    )
    flags = ["--config", tmp_path / "out/best.yaml", "--set", "tuning.folds=0"]
    textcls("train", "--input", train_path, "--model", tmp_path / "model", *flags)
    model = textcls_spark.load(tmp_path / "model")
    assert samples.compute_accuracy(
        model, *samples.generate_documents(200, seed=1)
    ) == pytest.approx(best["accuracy"])
