"""Settings for reading, writing and running."""

import codecs
from contextlib import suppress
from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, field_validator, model_validator

from textcls_spark.errors import UsageError
from textcls_spark.settings.section import Section, declare_setting, split_commas

DATE_PLACEHOLDER = "{date}"
MAX_BACKFILL_DAYS = 3660


Names = Annotated[tuple[str, ...], BeforeValidator(split_commas)]
SourceFormat = Literal[
    "parquet", "orc", "csv", "tsv", "json", "jsonl", "lines", "fasttext",
    "xlsx", "folders", "table", "delta", "iceberg",
]  # fmt: skip
SinkFormat = Literal["parquet", "orc", "csv", "jsonl", "table", "delta", "iceberg"]


class InputSettings(Section):
    """How documents are read."""

    text_col: Names = declare_setting(
        ("text",), "The text column, or several to be joined.", flag="--text-col", min_length=1
    )
    label_col: str = declare_setting("label", "The label column.", flag="--label-col")
    id_col: str | None = declare_setting(
        None,
        "Identifies a document: a later input's label replaces an earlier one's.",
        flag="--id-col",
    )
    feature_cols: Names = declare_setting(
        (), "Columns of numbers, categories or arrays to learn from too.", flag="--feature-cols"
    )
    weight_col: str | None = declare_setting(
        None, "A weight for each training row.", flag="--weight-col"
    )
    time_col: str | None = declare_setting(
        None, "Validate on the latest documents.", flag="--time-col"
    )
    group_col: str | None = declare_setting(None, "Validate on whole groups.", flag="--group-col")
    slice_col: str | None = declare_setting(
        None,
        "`evaluate` also scores each value of this column; dates by month.",
        flag="--slice-col",
    )
    label_map: str | None = declare_setting(
        None, "A file of `old: new` or `old: null` lines that change classes.", flag="--label-map"
    )
    label_separator: str | None = declare_setting(
        None, "Splits a cell into several labels.", flag="--label-separator", min_length=1
    )
    level_separator: str | None = declare_setting(
        None,
        "Splits a label into the levels of a hierarchy.",
        flag="--level-separator",
        min_length=1,
    )
    label_from_file: bool = declare_setting(
        False,
        "Label each row with its file's name, without the extension.",
        flag="--label-from-file",
    )
    literal_labels: bool = declare_setting(
        False, "Do not read label cells as null markers or as lists.", flag="--literal-labels"
    )
    format: SourceFormat | None = declare_setting(None, "Unset: from the path.", flag="--format")
    encoding: str = declare_setting("utf-8", "The encoding of text files.", flag="--encoding")
    columns: Names = declare_setting(
        (), "Column names for a table with no header.", flag="--columns"
    )
    options: dict[str, str] = declare_setting({}, "Options for Spark's reader.", flag="--option")
    where: str | None = declare_setting(
        None, "Keep the rows that meet this SQL condition.", flag="--where"
    )
    bad_records: str | None = declare_setting(
        None, "Write malformed records to this directory and continue.", flag="--bad-records"
    )
    allow_empty: bool = declare_setting(
        False, "Let `predict` succeed on an empty or missing input.", flag="--allow-empty"
    )

    @field_validator("encoding")
    @classmethod
    def _normalize_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError("not an encoding; try utf-8, gb18030, big5 or utf-16") from None


class OutputSettings(Section):
    """How results are written."""

    format: SinkFormat | None = declare_setting(
        None, "Unset: from the path, else Parquet.", flag="--output-format"
    )
    overwrite: bool = declare_setting(
        False, "Replace an earlier textcls output.", flag="--overwrite"
    )
    keep_cols: Names | None = declare_setting(
        None, "Keep only these input columns.", flag="--keep-cols"
    )
    prefix: str = declare_setting(
        "", "A prefix for the name of each added column.", flag="--prefix"
    )
    partition_by: Names = declare_setting((), "Partition by these columns.", flag="--partition-by")
    stamp_version: bool = declare_setting(False, "Add `model_version`.", flag="--stamp-version")
    excerpts: bool = declare_setting(False, "Quote documents in the report.", flag="--excerpts")
    review_rows: int = declare_setting(
        1000, "The maximum number of rows in a review sheet.", ge=1, le=100_000
    )


class SearchSettings(Section):
    """The `search` job."""

    top: int = declare_setting(
        10, "The number of results per query.", flag="--top", ge=1, le=10_000
    )
    space: Literal["tfidf", "lsi"] | None = declare_setting(
        None, "The space for cosine similarity. Unset: `lsi` if the model has it.", flag="--space"
    )


class CompareSettings(Section):
    """The `compare` job."""

    grid: dict[str, Names] = declare_setting(
        {}, "Values to try for each setting, as in svm.c=0.1,1,10.", flag="--vary"
    )
    folds: int = declare_setting(
        5, "Cross-validation folds, if there is no test set.", flag="--folds", ge=2, le=20
    )


class RunSettings(Section):
    """Where and when a job runs."""

    engine: Literal["local", "spark"] | None = declare_setting(
        None, "Unset: `local` for small local files where no master is named.", flag="--engine"
    )
    master: str | None = declare_setting(
        None, "Spark's master or a Connect URL. Unset: Spark's configuration.", flag="--master"
    )
    spark: dict[str, str] = declare_setting({}, "Spark properties.", flag="--conf")
    task_memory: int | None = declare_setting(
        None, "Megabytes of rows in a task. Unset: 400, or by the machine in local mode.", ge=1
    )
    scratch_dir: str | None = declare_setting(
        None,
        "On Spark, keep intermediate rows in this shared directory, not by persist().",
        flag="--scratch-dir",
        min_length=1,
    )
    day: date | None = declare_setting(
        None,
        "Fills {date} in paths and filters, and names the partition. FIRST..LAST backfills.",
        flag="--run-date",
    )
    last_day: date | None = declare_setting(None, "The last date of a backfill from `run.day`.")
    date_format: str = declare_setting(
        "%Y-%m-%d", "The strftime format of {date}.", flag="--date-format"
    )
    date_col: str = declare_setting("dt", "The output's date partition column.", flag="--date-col")
    model_version: str | None = declare_setting(
        None, "Use this version, not the current one.", flag="--model-version"
    )
    gate_metric: Literal["accuracy", "macro_f1", "micro_f1"] = declare_setting(
        "macro_f1", "The metric that must not decrease on the --gate test set."
    )
    gate_minimum: float | None = declare_setting(
        None, "The least `run.gate_metric` that passes --gate.", flag="--gate-minimum", ge=0, le=1
    )
    max_drift: float | None = declare_setting(
        None, "Fail `predict` above this drift score, such as 0.15.", flag="--max-drift", ge=0, le=1
    )
    record: str | None = declare_setting(None, "Also write the run's record here.", flag="--record")

    @property
    def day_text(self) -> str:
        return self.day.strftime(self.date_format) if self.day else ""

    def substitute_date(self, text: str) -> str:
        if DATE_PLACEHOLDER in text and not self.day:
            raise UsageError(f"{text} contains {DATE_PLACEHOLDER}. Give the date with --run-date.")
        return text.replace(DATE_PLACEHOLDER, self.day_text)

    @model_validator(mode="before")
    @classmethod
    def _parse_day(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Parse `day` in ISO format or in `date_format`; schedulers pass either."""
        date_format = str(values.get("date_format", "%Y-%m-%d"))
        if "%" not in date_format:
            raise ValueError(f"write date_format {date_format} with strftime's codes, as in %Y%m%d")
        days = {name: values[name] for name in ("day", "last_day") if values.get(name) is not None}
        if ".." in str(days.get("day")):
            days["day"], _, days["last_day"] = days["day"].partition("..")
        days = {name: _parse_date(value, date_format) for name, value in days.items()}
        if last := days.get("last_day"):
            if "day" not in days or last < days["day"]:
                raise ValueError(
                    "write a range of dates as FIRST..LAST, with the earlier one first"
                )
            if (last - days["day"]).days >= MAX_BACKFILL_DAYS:
                raise ValueError(f"a range may have at most {MAX_BACKFILL_DAYS:,} dates")
        return {**values, **days}


def _parse_date(value: Any, date_format: str) -> date:
    if isinstance(value, date):
        return value
    for candidate_format in ("%Y-%m-%d", date_format, "%Y%m%d"):
        with suppress(ValueError):
            return datetime.strptime(str(value).strip(), candidate_format).date()
    raise ValueError(f"the date {value} matches neither %Y-%m-%d nor {date_format}")
