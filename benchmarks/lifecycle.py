"""Backfills, the SQL function and drift."""

import json
import random
import sys
from argparse import Namespace
from statistics import median

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.corpora import read_split
from benchmarks.measuring import (
    measure_min_seconds,
    measure_process,
    print_header,
    print_row,
    remove_path,
)
from benchmarks.running import share_spark_session, time_command
from benchmarks.speed import TEXTCLS


def measure_backfill(options: Namespace) -> None:
    """Thirty dates of titles on Spark, and the drift of those and of a day that is half iflytek."""
    lake, model, output = (options.work / name for name in ("days", "days.model", "days.out"))
    titles, apps = (read_split(options.corpora / n / "test")[0] for n in ("titles", "iflytek"))
    for day in range(1, 32):
        rng = random.Random(day)
        texts = rng.sample(titles, 150) + rng.sample(apps if day == 31 else titles, 150)
        (directory := lake / f"dt=2027-01-{day:02d}").mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"text": texts}), directory / "part.parquet")
    TEXTCLS.train_model(options.corpora / "titles/train", model)
    remove_path(output)
    command = [sys.executable, "-m", "textcls_spark", "predict", "--engine=spark"]
    command += [f"--input={lake}", f"--model={model}", f"--output={output}"]
    backfill = measure_process([*command, "--run-date=2027-01-01..2027-01-30"]).seconds
    single = median(
        measure_process([*command, f"--run-date=2027-01-{day}"]).seconds for day in (29, 30, 31)
    )
    print_header("Seconds on Spark", "30 dates", "One date", "Share of 30 runs")
    print_row(backfill, single, f"{backfill / (30 * single):.2f}")
    records = (json.loads(path.read_text()) for path in sorted(output.glob("*/_run.json")))
    *scores, mixed_score = (record["drift"]["score"] for record in records)
    print(f"\nDrift: at most {max(scores):.3f} on titles, and {mixed_score:.3f} on the mixed day")


@share_spark_session
def measure_sql_function(options: Namespace) -> None:
    """`register_udf` beside `predict`, in one session, from Parquet to Parquet."""
    from pyspark.sql import SparkSession

    from textcls_spark.ml import register_udf

    spark, model, output = SparkSession.active(), options.work / "sql.model", options.work / "sql"
    print_header("Seconds", "Corpus", "predict", "SQL", "Ratio")
    for name in ("fudan", "shopping"):
        source = options.corpora / name / "train"
        TEXTCLS.train_model(options.corpora / name / "test", model)

        def run_predict(source=source):
            remove_path(output)
            time_command("predict", "--input", source, "--model", model, "--output", output)

        def run_query(source=source):
            remove_path(output)
            register_udf(spark, "topic", model)
            rows = spark.read.parquet(str(source)).selectExpr("*", "topic(text) AS result")
            rows.write.parquet(str(output))

        predict_seconds, sql_seconds = map(measure_min_seconds, (run_predict, run_query))
        print_row(name, predict_seconds, sql_seconds, f"{sql_seconds / predict_seconds:.2f}")
