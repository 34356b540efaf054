"""rjieba in a pandas UDF, then CountVectorizer, IDF and OneVsRest over LinearSVC."""

import os
import sys

import pandas as pd
import rjieba
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LinearSVC, OneVsRest
from pyspark.ml.feature import IDF, CountVectorizer, IndexToString, Normalizer, StringIndexer
from pyspark.sql import SparkSession
from pyspark.sql.functions import pandas_udf


def segment_texts(texts: pd.Series) -> pd.Series:
    return texts.map(lambda text: rjieba.cut(text.lower()))


def main(action: str, source: str, model_path: str, output: str = "") -> None:
    os.environ["PYSPARK_PYTHON"] = sys.executable
    builder = SparkSession.builder.master("local[*]")
    for key, value in {
        "spark.driver.memory": "12g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "1000",
    }.items():
        builder = builder.config(key, value)
    spark = builder.getOrCreate()
    rows = spark.read.parquet(source)
    segmented_rows = rows.withColumn("words", pandas_udf(segment_texts, "array<string>")("text"))
    if action == "predict":
        predictions = PipelineModel.load(model_path).transform(segmented_rows)
        predictions.select(*rows.columns, "prediction").write.parquet(output)
        return
    segmented_rows = segmented_rows.select("label", "words").cache()
    indexer = StringIndexer(inputCol="label", outputCol="class").fit(segmented_rows)
    vectorizer = Pipeline(
        stages=[
            CountVectorizer(inputCol="words", outputCol="counts"),
            IDF(inputCol="counts", outputCol="weights"),
            Normalizer(inputCol="weights", outputCol="features"),
        ]
    ).fit(segmented_rows)
    # The checkpoint truncates the lineage, so later jobs do not serialise the vocabulary.
    vectors = vectorizer.transform(indexer.transform(segmented_rows)).select("class", "features")
    svms = OneVsRest(classifier=LinearSVC(regParam=1e-4), labelCol="class", predictionCol="number")
    label_decoder = IndexToString(inputCol="number", outputCol="prediction", labels=indexer.labels)
    PipelineModel(
        [vectorizer, svms.fit(vectors.coalesce(os.cpu_count()).localCheckpoint()), label_decoder]
    ).save(model_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
