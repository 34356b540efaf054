"""The commands and their flags. A setting's flag comes from its declaration."""

import argparse
from typing import Any, NamedTuple

from textcls_spark.settings import DECLARED, get_choices, get_declared_option, is_list, is_mapping
from textcls_spark.version import __version__

_COMMON_SETTINGS = (
    "input.text_col", "input.format", "input.encoding", "input.columns", "input.options",
    "input.where", "input.bad_records", "input.label_col", "input.id_col", "input.label_from_file",
    "output.overwrite",
    "run.engine", "run.master", "run.spark", "run.day", "run.date_format", "run.record",
    "run.scratch_dir",
)  # fmt: skip
_ENGINE_SETTINGS = ("run.engine", "run.master", "run.spark")
_LABEL_SETTINGS = ("input.label_separator", "input.literal_labels", "input.label_map")
_SELECTION_SETTINGS = (*_LABEL_SETTINGS, "text.", "selection.")
_TRAINING_SETTINGS = (
    *_SELECTION_SETTINGS, "classifier.", "keywords.", "lsi.", "input.level_separator",
    "input.weight_col", "input.time_col", "input.group_col", "input.feature_cols",
    "dense.encoder",
)  # fmt: skip
_TABLE_SETTINGS = ("output.format", "output.partition_by")
_SCORING_SETTINGS = (
    *_TABLE_SETTINGS,
    "output.keep_cols",
    "output.prefix",
    "output.stamp_version",
    "input.allow_empty",
    "run.date_col",
    "run.model_version",
)


class Command(NamedTuple):
    help: str
    required: tuple[str, ...]
    optional: tuple[str, ...]
    settings: tuple[str, ...]  # setting names or their prefixes


COMMANDS = {
    "train": Command(
        "train a model on labelled documents",
        ("model",),
        ("input", "gate", "unlabelled", "candidate"),
        (
            *_COMMON_SETTINGS,
            *_TRAINING_SETTINGS,
            "dense.",
            "decision.",
            "run.gate_",
            "run.model_version",
        ),
    ),
    "predict": Command(
        "add a prediction to every row",
        ("input", "model", "output"),
        ("review", "drift_report"),
        (*_COMMON_SETTINGS, *_SCORING_SETTINGS, "decision.", "dense.encoder", "run.max_drift"),
    ),
    "evaluate": Command(
        "evaluate a model on labelled documents",
        ("input", "model"),
        ("output", "train_input"),
        (
            *_COMMON_SETTINGS,
            *_LABEL_SETTINGS,
            "decision.",
            "run.model_version",
            "dense.encoder",
            "output.excerpts",
            "input.slice_col",
        ),
    ),
    "features": Command(
        "select terms, and write their tables and scores",
        ("input", "output"),
        (),
        (*_COMMON_SETTINGS, *_SELECTION_SETTINGS, *_TABLE_SETTINGS),
    ),
    "vectorize": Command(
        "add a TF-IDF vector to every row",
        ("input", "model", "output"),
        (),
        (*_COMMON_SETTINGS, *_SCORING_SETTINGS),
    ),
    "search": Command(
        "find the most similar documents",
        ("input", "model"),
        ("query", "queries", "output"),
        (
            *_COMMON_SETTINGS,
            *_TABLE_SETTINGS,
            "search.",
            "output.keep_cols",
            "output.prefix",
            "run.model_version",
        ),
    ),
    "compare": Command(
        "compare several classifiers or settings, with one pass over the text",
        ("input", "output"),
        ("test",),
        (*_COMMON_SETTINGS, *_TRAINING_SETTINGS, "compare."),
    ),
    "audit": Command(
        "rank the rows whose label is probably wrong",
        ("input", "output"),
        (),
        (
            *_COMMON_SETTINGS,
            *_SELECTION_SETTINGS,
            "classifier.",
            "input.weight_col",
            "input.group_col",
            *_TABLE_SETTINGS,
        ),
    ),
    "explain": Command(
        "explain a prediction, or describe the model",
        ("model",),
        ("json", "feature"),
        ("run.engine", "run.model_version", "dense.encoder"),
    ),
    "versions": Command("list the versions of a model", ("model",), ("json",), _ENGINE_SETTINGS),
    "promote": Command(
        "make a version current: a candidate, or an earlier one to roll back",
        ("model",),
        (),
        (*_ENGINE_SETTINGS, "run.model_version", "run.record"),
    ),
}

_SOURCE_OPTIONS: dict[str, Any] = {"metavar": "SRC", "nargs": "+", "action": "extend"}
_ARGUMENTS: dict[str, dict[str, Any]] = {
    "input": {**_SOURCE_OPTIONS, "help": "a file, a directory, a URI or table:NAME"},
    "model": {"metavar": "DIR", "help": "the model directory"},
    "output": {"metavar": "DST", "help": "the output destination"},
    "gate": {**_SOURCE_OPTIONS, "help": "save the model only if it does no worse on this test set"},
    "train_input": {
        **_SOURCE_OPTIONS,
        "help": "count the documents that are also in this training set",
    },
    "unlabelled": {**_SOURCE_OPTIONS, "help": "documents without labels to learn from too"},
    "test": {**_SOURCE_OPTIONS, "help": "evaluate on this set instead of cross-validating"},
    "query": {"metavar": "TEXT", "action": "append", "help": "a query text; may be repeated"},
    "queries": {**_SOURCE_OPTIONS, "help": "a table whose text column contains queries"},
    "candidate": {"action": "store_true", "help": "save the model without making it current"},
    "drift_report": {"metavar": "FILE.html", "help": "also write a page of each date's drift"},
    "feature": {"metavar": "NAME=VALUE", "action": "append", "help": "a feature column's value"},
    "json": {"action": "store_true", "help": "print JSON"},
    "review": {"metavar": "FILE.xlsx", "help": "also write a sheet of rows to label"},
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="textcls", description="Classify Chinese text on Spark.")
    parser.add_argument("--version", action="version", version=f"textcls-spark {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=command.help, description=command.help, allow_abbrev=False
        )
        for argument in (*command.required, *command.optional):
            flag = "--" + argument.replace("_", "-")
            subparser.add_argument(
                flag, required=argument in command.required, **_ARGUMENTS[argument]
            )
        if name == "explain":
            subparser.add_argument(
                "text", nargs="*", metavar="TEXT", help="with none, describe the model"
            )
        subparser.add_argument("--config", metavar="FILE.yaml", help="settings by section")
        subparser.add_argument(
            "--set", action="append", metavar="SECTION.KEY=VALUE", help="any setting"
        )
        subparser.add_argument(
            "--verbose", action="store_true", help="show Spark's log and stack traces"
        )
        group = subparser.add_argument_group("settings")
        for setting in DECLARED:
            if get_declared_option(setting, "flag") and setting.startswith(command.settings):
                group.add_argument(
                    get_declared_option(setting, "flag"), **_build_flag_options(setting)
                )
    return parser


def _build_flag_options(setting: str) -> dict[str, Any]:
    field = DECLARED[setting]
    help_text = (field.description or "").replace("%", "%%")
    options: dict[str, Any] = {"dest": setting, "default": argparse.SUPPRESS, "help": help_text}
    if field.annotation is bool:
        return {**options, "action": "store_true"}
    if is_mapping(setting):
        return {**options, "action": "append", "metavar": "KEY=VALUE"}
    if is_list(setting):
        return {**options, "action": "extend", "nargs": "+", "metavar": "NAME"}
    options["help"] += (
        f" One of: {', '.join(get_choices(setting))}." if get_choices(setting) else ""
    )
    options["help"] += f" Default: {field.default}.".replace("%", "%%") if field.default else ""
    return {**options, "metavar": setting.rpartition(".")[2].upper()}
