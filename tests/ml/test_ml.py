import json

import pytest
from chispa import assert_df_equality
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import BinaryClassificationEvaluator, MulticlassClassificationEvaluator
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

import textcls_spark
from tests import samples
from textcls_spark.ml import DagSvm, Segmenter, TermSelector, TextClassifier, TextClassifierModel


def build_labelled_frame(spark, row_count, numeric=False, **options):
    texts, labels = samples.generate_documents(row_count, **options)
    labels = [list(samples.WORDS).index(label) for label in labels] if numeric else labels
    return spark.createDataFrame(list(zip(texts, labels, strict=True)), ["text", "label"])


def test_params_are_documented_and_validated():
    estimator = TextClassifier(svmC=3).setSelectionScore("ig")
    assert (estimator.getSvmC(), estimator.copy().build_settings().selection.score) == (
        3,
        "ig",
    )
    assert "svmC: The cost of a margin violation." in estimator.explainParams()
    with pytest.raises(ValueError, match="greater than 0"):
        estimator.setSvmC(0)
    with pytest.raises(TypeError, match="Did you mean svmC"):
        TextClassifier(svmc=1)


def test_fitting_restores_the_session_state(spark, tmp_path):
    frame, initial_properties = (
        build_labelled_frame(spark, 200, numeric=True, classes=2),
        spark.sql("SET").collect(),
    )
    initial_cached_count = spark.sparkContext._jsc.getPersistentRDDs().size()
    fitted = TextClassifier(decisionTopK=2).fit(frame)
    assert (spark.sql("SET").collect(), spark.sparkContext._jsc.getPersistentRDDs().size()) == (
        initial_properties,
        initial_cached_count,
    )
    scored = fitted.transform(frame.union(spark.createDataFrame([("", 0)], frame.schema)))
    assert scored.collect()[-1].prediction == -1.0
    assert MulticlassClassificationEvaluator(metricName="accuracy").evaluate(scored) > 0.95
    assert BinaryClassificationEvaluator().evaluate(scored) > 0.95
    fitted.save(str(tmp_path / "model"))
    assert textcls_spark.load(tmp_path / "model").predict(["足球，冠军", "股票，银行"]) == [0, 1]
    assert TextClassifierModel.load(str(tmp_path / "model")).getDecisionTopK() == 2


def test_a_loaded_model_directory_transforms_a_stream(spark, model_path, tmp_path):
    samples.write_parquet(tmp_path / "in/part.parquet", text=["足球", None])
    stream = spark.readStream.schema("text string").parquet(str(tmp_path / "in"))
    scored = (
        TextClassifierModel.load(str(model_path)).transform(stream).select("prediction", "status")
    )
    writer = scored.writeStream.format("memory").queryName("streamed").trigger(availableNow=True)
    writer.option("checkpointLocation", str(tmp_path / "checkpoint")).start().awaitTermination()
    assert_df_equality(
        spark.table("streamed"),
        spark.createDataFrame([("体育", "ok"), (None, "empty")], scored.schema),
    )


def test_cross_validation(spark):
    estimator = TextClassifier(tuningFolds=0, classifierName="centroid")
    grid = ParamGridBuilder().addGrid(estimator.selectionTerms, [2, 500]).build()
    validator = CrossValidator(
        estimator=estimator,
        estimatorParamMaps=grid,
        evaluator=MulticlassClassificationEvaluator(),
        numFolds=2,
        seed=0,
    )
    assert (
        validator.fit(
            build_labelled_frame(spark, 120, numeric=True)
        ).bestModel.model.settings.selection.terms
        == 500
    )


def test_the_stages_compose_and_persist(spark, tmp_path):
    frame = build_labelled_frame(spark, 200)
    Pipeline(stages=[Segmenter(), TermSelector(selectionTerms=48), DagSvm()]).save(
        str(tmp_path / "unfitted")
    )
    Pipeline.load(str(tmp_path / "unfitted")).fit(frame).save(str(tmp_path / "fitted"))
    loaded = PipelineModel.load(str(tmp_path / "fitted"))
    rows = loaded.transform(frame).collect()
    assert all(row.terms == row.text.split("，") for row in rows)
    assert set(loaded.stages[1].vocabulary) == {
        word for words in samples.WORDS.values() for word in words
    }
    assert sum(row.prediction == row.label for row in rows) > 190


def test_the_svm_takes_dense_and_sparse_vectors_together(spark):
    rows = [
        (Vectors.dense([n, 1.0]) if n % 2 else Vectors.sparse(2, {0: n, 1: 1.0}), float(n > 3))
        for n in range(8)
    ]
    frame = spark.createDataFrame(rows, ["features", "label"])
    assert [row.prediction for row in DagSvm(svmC=100).fit(frame).transform(frame).collect()] == [
        0
    ] * 4 + [1] * 4


def test_overwriting_a_trained_directory_adds_a_version(spark, model, tmp_path):
    path = str(samples.save_model(model, tmp_path / "model"))
    for top_k in (2, 3):
        TextClassifierModel.load(path).setDecisionTopK(top_k).write().overwrite().save(path)
    with pytest.raises(textcls_spark.TextclsError, match="holds the versions of a model"):
        Segmenter().write().overwrite().save(path)
    top_ks = [textcls_spark.load(path, version).settings.decision.top_k for version in (1, 2, 3)]
    assert (top_ks, TextClassifierModel.load(path).getDecisionTopK()) == ([None, 2, 3], 3)


def test_a_label_of_minus_one_is_distinct_from_no_prediction(spark):
    frame = spark.createDataFrame([("足球", -1), ("股票", 1), ("", 1)], ["text", "label"])
    rows = TextClassifier().fit(frame).transform(frame).collect()
    assert [row.prediction for row in rows] == [-1, 1, -2]


def test_a_segmenter_saved_with_format_1_keeps_its_rules(spark, tmp_path):
    Segmenter().save(str(tmp_path / "new"))
    (part,) = (tmp_path / "new/metadata").glob("part*")
    metadata = json.loads(part.read_text())
    metadata["defaultParamMap"] = {
        "inputCol": "text",
        "outputCol": "terms",
        "textFoldTraditional": False,
    }
    samples.write_text(tmp_path / "old/metadata/part-00000", json.dumps(metadata))
    frame = spark.createDataFrame([("電 腦",)], ["text"])
    stages = [Segmenter.load(str(tmp_path / name)) for name in ("old", "new")]
    assert [stage.transform(frame).first().terms for stage in stages] == [["電", "腦"], ["电脑"]]
