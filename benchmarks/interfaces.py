"""Each job through each interface, as a whole process, with its peak memory.

`python -m benchmarks.interfaces NAME SOURCE MODEL OUTPUT` runs one of PROGRAMS.
"""

import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import textcls_spark

_TEXTCLS = [sys.executable, "-m", "textcls_spark"]


def _read_columns(source: str) -> list[list[str]]:
    return [column.to_pylist() for column in pq.read_table(source, columns=["text", "label"])]


def _read_frame(source: str):
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.config("spark.ui.enabled", False)
    builder = builder.config("spark.driver.host", "127.0.0.1").config("spark.driver.memory", "4g")
    return builder.getOrCreate().read.parquet(source)


def _fit_sklearn(source: str, *_: str) -> None:
    from textcls_spark.sklearn import TextClassifier

    TextClassifier().fit(*_read_columns(source))


def _fit_ml(source: str, *_: str) -> None:
    from textcls_spark.ml import TextClassifier

    TextClassifier().fit(_read_frame(source))


def _transform_ml(source: str, model: str, output: str) -> None:
    from textcls_spark.ml import TextClassifierModel

    frame = _read_frame(source)
    TextClassifierModel.load(model).transform(frame).write.parquet(output)


def _query_sql(source: str, model: str, output: str) -> None:
    from textcls_spark.ml import register_udf

    register_udf((frame := _read_frame(source)).sparkSession, "topic", model)
    frame.selectExpr("*", "topic(text) AS topic").write.parquet(output)


PROGRAMS = {
    "Python, train": lambda source, *_: textcls_spark.train_model(*_read_columns(source)),
    "Python, predict": lambda source, model, _: textcls_spark.load(model).classify(
        _read_columns(source)[0]
    ),
    "scikit-learn, train": _fit_sklearn,
    "pyspark.ml, train": _fit_ml,
    "pyspark.ml, predict": _transform_ml,
    "SQL, predict": _query_sql,
}


def compare_interfaces(options: Namespace) -> None:
    """Each job on each engine, by spark-submit and from Python; see --megabytes and --only."""
    import pyspark

    from benchmarks import inputs
    from benchmarks.measuring import measure_process, print_header, print_row, remove_path
    from benchmarks.sweep import Corpus

    def write_with_columns(table, path: Path) -> None:
        rng, count = np.random.default_rng(0), len(table)
        table = table.append_column("number", [rng.random(count)])
        inputs.write_parts(table.append_column("array", [list(rng.random((count, 64)))]), path)

    def write_labels(table, path: Path) -> None:
        inputs.write_parts(table.take(np.linspace(0, len(table) - 1, 200, dtype=int)), path)

    def list_jobs(corpus: Corpus) -> dict[str, list]:
        source = f"--input={corpus.articles}"
        scoring = [source, f"--model={model}-{corpus.megabytes}", f"--output={output}"]
        training = ["train", f"--model={output}"]
        labels, columns = (
            f"--input={corpus.prepare_input(function.__name__, function)}"
            for function in (write_labels, write_with_columns)
        )
        return {
            "train": ["train", *scoring[:2]],
            "predict": ["predict", *scoring],
            "evaluate": ["evaluate", *scoring],
            "vectorize": ["vectorize", *scoring],
            "search": ["search", *scoring, "--query=足球决赛"],
            "features": ["features", source, scoring[2], "--terms=20000"],
            "audit": ["audit", source, scoring[2]],
            "compare": ["compare", source, scoring[2]],
            "train --unlabelled": [*training, labels, f"--unlabelled={corpus.articles}"],
            "train --feature-cols": [*training, columns, "--feature-cols=number,array"],
            "train --classifier rules": [*training, source, "--classifier=rules"],
            "train --classifier genetic": [*training, source, "--classifier=genetic"],
        }

    def measure_row(name: str, commands: list[list]) -> None:
        if options.only and not any(part in name for part in options.only):
            return
        costs = []
        for command in commands:
            remove_path(output)
            costs.append(measure_process(command, {"PYSPARK_PYTHON": sys.executable}))
        print_row(name, *(f"{cost.seconds:.1f} ({cost.gigabytes:.1f})" for cost in costs))

    model, output = options.work / "interfaces-model", options.work / "outputs"
    corpora = [Corpus(options, megabytes) for megabytes in options.megabytes]
    jobs_by_size = list(map(list_jobs, corpora))
    print_header("Seconds (peak GB)", "Work", *(f"{size} MB" for size in options.megabytes))
    for engine in ("local", "spark"):
        for name in jobs_by_size[0]:
            commands = [[*_TEXTCLS, *jobs[name], f"--engine={engine}"] for jobs in jobs_by_size]
            measure_row(f"{engine}, {name}", commands)
    submit = [Path(pyspark.__file__).parent / "bin/spark-submit", "--driver-memory=4g"]
    submit.append(Path(__file__).parents[1] / "jobs/textcls.py")
    for name in ("train", "predict"):
        measure_row(f"spark-submit, {name}", [[*submit, *jobs[name]] for jobs in jobs_by_size])
    for name in PROGRAMS:
        paths = ([corpus.articles, f"{model}-{corpus.megabytes}", output] for corpus in corpora)
        measure_row(name, [[sys.executable, "-m", __name__, name, *path] for path in paths])


if __name__ == "__main__":
    PROGRAMS[sys.argv[1]](*sys.argv[2:])
