"""Every feature at several input sizes, relative to a baseline: default `train` or `predict`."""

import json
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pyspark
from pyspark.ml import Pipeline

import textcls_spark
from benchmarks import corpora, inputs
from benchmarks.measuring import measure_min_seconds, print_header, print_row, remove_path
from benchmarks.running import share_spark_session, time_command, time_training
from benchmarks.speed import prepare_fudan
from textcls_spark import ml
from textcls_spark.settings import get_choices

_FUDAN_10X_MEGABYTES = 1400


class Case(NamedTuple):
    name: str
    baseline: str  # the name of the case that this one is compared with
    measure_seconds: Callable[[], float]
    get_byte_ratio: Callable[[], float] = lambda: 1.0  # input bytes / article bytes


class Corpus:
    """The first `megabytes` MB of the Fudan 10x corpus."""

    def __init__(self, options: Namespace, megabytes: int) -> None:
        self.options, self.megabytes = options, megabytes
        self.articles = self.prepare_input("articles", inputs.write_parts)

    def prepare_input(self, name: str, write_input: Callable[[pa.Table, Path], None]) -> Path:
        path = self.options.work / f"sweep-{self.megabytes}" / name
        if not path.exists():
            table = pq.read_table(prepare_fudan(self.options), columns=["label", "text"])
            staging_path = path.parent / "staging" / name
            staging_path.parent.mkdir(parents=True, exist_ok=True)
            remove_path(staging_path)
            write_input(
                table.slice(0, len(table) * self.megabytes // _FUDAN_10X_MEGABYTES), staging_path
            )
            staging_path.rename(path)
        return path

    def prepare_variant(self, name: str) -> Path:
        def write_input(table: pa.Table, path: Path) -> None:
            inputs.write_parts(inputs.VARIANTS[name](table, self.options.corpora), path)

        return self.prepare_input(name, write_input)

    def prepare_format(self, name: str) -> Path:
        return self.prepare_input(name, inputs.FORMATS[name])

    def compute_byte_ratio(self, variant: str) -> float:
        return _count_text_bytes(self.prepare_variant(variant)) / _count_text_bytes(self.articles)


@cache
def _count_text_bytes(path: Path) -> int:
    return pc.sum(pc.binary_length(pq.read_table(path)["text"])).as_py()


def _generate_cases(options: Namespace, corpus: Corpus, model: Path) -> Iterator[Case]:
    def time_job(
        command: str, get_source: Callable[[], Path], *flags: object, output: str = "out"
    ) -> float:
        remove_path(options.work / "outputs")
        model_flags = [] if command in ("features", "compare") else ["--model", model]
        output_flags = ["--output", options.work / "outputs" / output]
        return time_command(command, "--input", get_source(), *model_flags, *output_flags, *flags)

    def build_article_case(
        baseline: str, command: str, *flags: object, output: str = "out"
    ) -> Case:
        name = " ".join(map(str, [command, *flags, *([f"--output {output}"] * (output != "out"))]))
        measure_seconds = partial(time_job, command, lambda: corpus.articles, *flags, output=output)
        return Case(
            name.replace(f"{options.work}/", "").replace(f"{options.corpora}/", ""),
            baseline,
            measure_seconds,
        )

    yield Case("train", "train", partial(time_training, options, corpus.articles))
    yield build_article_case("predict", "predict")
    for variant in inputs.VARIANTS:
        get_source, get_byte_ratio = (
            partial(corpus.prepare_variant, variant),
            partial(corpus.compute_byte_ratio, variant),
        )
        yield Case(
            f"train, {variant}",
            "train",
            lambda get_source=get_source: time_training(options, get_source()),
            get_byte_ratio,
        )
        yield Case(
            f"predict, {variant}",
            "predict",
            partial(time_job, "predict", get_source),
            get_byte_ratio,
        )
    yield Case(
        "train, one.parquet",
        "train",
        lambda: time_training(options, corpus.prepare_format("one.parquet")),
    )
    for name in inputs.FORMATS:
        get_source, flags = (
            partial(corpus.prepare_format, name),
            ["--encoding=gb18030"] * ("gb" in name),
        )
        yield Case(f"predict, {name}", "predict", partial(time_job, "predict", get_source, *flags))
    for output in ("out.csv", "out.jsonl", "out.orc"):
        yield build_article_case("predict", "predict", output=output)
    yield Case(
        "predict --output table:", "predict", partial(_time_table_output, corpus.articles, model)
    )
    yield build_article_case("predict", "predict", "--top-k=3", "--top-terms=5")
    yield build_article_case("predict", "predict", f"--review={options.work}/outputs/unsure.xlsx")
    yield build_article_case("predict", "evaluate")
    yield build_article_case("predict", "vectorize")
    yield build_article_case("predict", "search", "--query=足球决赛")
    yield build_article_case(
        "predict", "search", f"--queries={options.corpora}/titles/test", "--keep-cols=label"
    )
    for score in get_choices("selection.score"):
        yield build_article_case("train", "features", f"--score={score}", "--terms=20000")
    yield build_article_case("train", "compare", f"--test={options.corpora}/fudan/test")
    yield from _generate_weak_supervision_cases(options, corpus)
    yield from _generate_python_cases(corpus, model, options.work / "outputs")
    if options.lake_jars:
        yield from _generate_lake_cases(corpus, model, options.work / "outputs")


def _generate_weak_supervision_cases(options: Namespace, corpus: Corpus) -> Iterator[Case]:
    def time_keyword_training() -> float:
        words = {"C39-Sports": ["比赛", "运动员"], "C34-Economy": ["市场", "企业"]}
        flags = "--classifier=keywords", f"--set=keywords.words={json.dumps(words)}"
        return time_training(options, corpus.articles, *flags)

    em_flags = "--classifier=naive-bayes", f"--unlabelled={corpus.articles}"
    yield Case("train --classifier=keywords", "train", time_keyword_training)
    yield Case(
        "train --unlabelled",
        "train",
        partial(time_training, options, options.corpora / "fudan/train", *em_flags),
    )


def _generate_lake_cases(corpus: Corpus, model: Path, output_directory: Path) -> Iterator[Case]:
    """Yield a write case for each table format, then a case that reads the written table."""
    time_prediction = partial(
        time_command, "predict", "--model", model, "--keep-cols", "label", "text"
    )
    tables = {
        "delta": output_directory / f"delta-{corpus.megabytes}",
        "iceberg": f"table:ice.db.swept{corpus.megabytes}",
    }
    for name, table in tables.items():
        write_flags = "--input", corpus.articles, "--output", table, "--output-format", name
        read_flags = "--input", table, "--output", output_directory / "back"
        yield Case(
            f"predict --output {name}",
            "predict",
            partial(time_prediction, *write_flags, "--overwrite"),
        )
        yield Case(
            f"predict, {name}", "predict", partial(time_prediction, *read_flags, "--overwrite")
        )


def _time_table_output(source: Path, model: Path) -> float:
    seconds = time_command("predict", "--input", source, "--model", model, "--output=table:swept")
    pyspark.sql.SparkSession.active().sql("DROP TABLE swept")
    return seconds


def _generate_python_cases(corpus: Corpus, model: Path, output: Path) -> Iterator[Case]:
    frame = pyspark.sql.SparkSession.active().read.parquet(str(corpus.articles))
    pipeline = Pipeline(stages=[ml.Segmenter(), ml.TermSelector(), ml.DagSvm()])

    def transform_frame() -> None:
        scored = ml.TextClassifierModel.load(str(model)).transform(frame)
        scored.write.mode("overwrite").parquet(str(output))

    def time_python_call(function: Callable[[object, list[str]], object], stride: int = 1) -> float:
        texts, loaded_model = (
            corpora.read_split(corpus.articles)[0][::stride],
            textcls_spark.load(model),
        )
        return stride * measure_min_seconds(partial(function, loaded_model, texts), 1)

    for name, baseline, function in (
        ("TextClassifier.fit", "train", lambda: ml.TextClassifier().fit(frame)),
        ("TextClassifierModel.transform", "predict", transform_frame),
        ("Segmenter, TermSelector, DagSvm", "train", lambda: pipeline.fit(frame)),
    ):
        yield Case(f"pyspark.ml: {name}", baseline, partial(measure_min_seconds, function, 1))
    for name, function, stride in (
        ("predict", lambda model, texts: model.predict(texts), 5),
        ("explain", lambda model, texts: list(map(model.explain, texts)), 50),
        ("cut", lambda _, texts: textcls_spark.cut(texts), 50),
    ):
        yield Case(
            f"Python, one core: {name}", "predict", partial(time_python_call, function, stride)
        )


@share_spark_session
def run_sweep(options: Namespace) -> None:
    """Each text variant, format, score and command in a running session; see --megabytes."""
    model = options.work / "sweep-model"
    remove_path(model)
    time_command("train", "--input", options.corpora / "fudan/train", "--model", model)
    cases_by_size = [
        _generate_cases(options, Corpus(options, megabytes), model)
        for megabytes in options.megabytes
    ]
    size_columns, baseline_seconds = [f"{megabytes:,} MB" for megabytes in options.megabytes], {}
    print_header("Seconds", "Work", *size_columns, "For each byte, times the main path")
    for cases in zip(*cases_by_size, strict=True):
        name, baseline, _, get_byte_ratio = cases[-1]
        if (
            name == baseline
            or not options.only
            or any(substring in name for substring in options.only)
        ):
            durations = [case.measure_seconds() for case in cases]
            print_row(
                name,
                *durations,
                durations[-1]
                / get_byte_ratio()
                / baseline_seconds.setdefault(baseline, durations[-1]),
            )
