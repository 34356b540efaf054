import argparse
import os
from pathlib import Path

from benchmarks import (
    accuracy,
    classifiers,
    confidence,
    engines,
    few_labels,
    interfaces,
    lake,
    lifecycle,
    scale,
    speed,
    sweep,
)

BENCHMARKS = {
    "fudan": speed.measure_fudan_training,
    "engines": engines.compare_engines,
    "large": speed.measure_large_training,
    "short": speed.measure_short_text_training,
    "classes": speed.measure_many_class_training,
    "predict": speed.measure_spark_prediction,
    "local": speed.measure_local_prediction,
    "segment": speed.measure_segmentation,
    "accuracy": accuracy.measure_accuracy,
    "multilabel": accuracy.measure_multilabel_accuracy,
    "remedies": accuracy.compare_dag_variants,
    "special": accuracy.measure_special_cases,
    "reposts": confidence.measure_reposts,
    "thresholds": confidence.measure_thresholds,
    "off-topic": confidence.measure_off_topic,
    "audit": confidence.measure_audit,
    "review": confidence.measure_review,
    "classifiers": classifiers.compare_classifiers,
    "readable": classifiers.compare_readable_models,
    "others": classifiers.measure_bayes_and_centroid,
    "lsi": classifiers.compare_lsi_variants,
    "unlabelled": few_labels.measure_self_training,
    "pool": few_labels.measure_pool_scaling,
    "encoder": few_labels.measure_encoder,
    "sweep": sweep.run_sweep,
    "interfaces": interfaces.compare_interfaces,
    "files": scale.measure_small_file_reading,
    "cluster": scale.measure_cluster_training,
    "selection": lake.compare_selection_guard,
    "sharded": lake.measure_sharded_fit,
    "linear": lake.measure_linear_scaling,
    "backfill": lifecycle.measure_backfill,
    "sql": lifecycle.measure_sql_function,
    "poets": lake.measure_poets,
    "size": lake.measure_model_size,
    "partitions": lake.measure_partition_count,
    "neighbours": scale.measure_knn_memory,
    "compare": scale.measure_compare_job,
}

parser = argparse.ArgumentParser(
    prog="python -m benchmarks",
    formatter_class=argparse.RawDescriptionHelpFormatter,
    epilog="\n".join(f"{name:12}{benchmark.__doc__}" for name, benchmark in BENCHMARKS.items()),
)
parser.add_argument("names", nargs="*", default=["fudan"], metavar="BENCHMARK")
parser.add_argument(
    "--corpora",
    type=Path,
    default=os.environ.get("TEXTCLS_CORPORA"),
    required="TEXTCLS_CORPORA" not in os.environ,
    help="the corpora directory (or set TEXTCLS_CORPORA)",
)
parser.add_argument("--work", type=Path, default=Path("build/benchmarks"), help="working directory")
parser.add_argument(
    "--skip", nargs="+", default=[], choices=["sklearn", "mllib", "fasttext", "cleanlab", "omikuji"]
)
parser.add_argument(
    "--only", nargs="+", help="run only the rows whose names contain one of these strings"
)
parser.add_argument(
    "--times",
    nargs="+",
    type=int,
    default=[1, 10],
    choices=[1, 10],
    help="scale factors of the Fudan corpus",
)
parser.add_argument(
    "--megabytes", nargs="+", type=int, default=[14, 140], help="input sizes, at most 1400"
)
parser.add_argument("--master", help="a Connect URL, for `sweep` or `classifiers`")
parser.add_argument(
    "--lake-jars", type=Path, help="the directory of the Delta and Iceberg jars, for `sweep`"
)
options = parser.parse_args()
if unknown_names := set(options.names) - BENCHMARKS.keys():
    parser.error(
        f"unknown benchmark {', '.join(unknown_names)}; choose from {', '.join(BENCHMARKS)}"
    )
options.work = options.work.absolute()
options.work.mkdir(parents=True, exist_ok=True)
for name in options.names:
    BENCHMARKS[name](options)
