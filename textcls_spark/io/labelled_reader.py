"""Labelled inputs in one schema, with later ones correcting earlier ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple

import pyarrow as pa

from textcls_spark.engine.table import Table
from textcls_spark.errors import TextclsError, UsageError
from textcls_spark.io.batches import is_list
from textcls_spark.io.classes import InputDescription
from textcls_spark.io.columns import find_column, require_column
from textcls_spark.io.corrections import apply_corrections
from textcls_spark.io.feature_columns import find_feature_columns
from textcls_spark.io.labelled import (
    CARRIED,
    MAX_BLANK_BYTES,
    SCHEMA,
    RowRules,
    SourceColumns,
    normalize_rows,
)
from textcls_spark.io.labels import LABEL_COLUMN_HINT, LabelRules
from textcls_spark.io.review_sheet import SELECTION, has_review_columns
from textcls_spark.io.sources import Source
from textcls_spark.model.columns import get_label_type
from textcls_spark.model.labels import LABEL_TYPES, Labels

_TYPE_NAMES = {get_label_type(Labels((), name)): name for name in LABEL_TYPES}

# What a pass needs of the text: all of it; its size, its hash and whether it is blank; or nothing.
TextDetail = Literal["full", "digest", "none"]


class LabelledInput(NamedTuple):
    build_rows: Callable[[TextDetail], Table]  # with the columns of `labelled.SCHEMA`
    description: InputDescription
    row_count: int | None  # counted at the sources
    id_field: pa.Field | None = None  # the source of `id`, if that is a column

    @property
    def name(self) -> str:
        return self.description.name

    def map_rows(
        self, function: Callable[[pa.RecordBatch], pa.RecordBatch], needs_hashes: bool = False
    ) -> LabelledInput:
        """`function` must keep the columns and the number of rows."""

        def build_rows(detail: TextDetail) -> Table:
            rows = self.build_rows("digest" if needs_hashes and detail == "none" else detail)
            return rows.map_batches(partial(map, function), rows.columns)

        return self._replace(build_rows=build_rows)

    def append_input(self, other: LabelledInput, is_correction: bool = False) -> LabelledInput:
        def build_rows(detail: TextDetail) -> Table:
            if not is_correction:
                return self.build_rows(detail).append_rows(other.build_rows(detail))
            detail = "digest" if detail == "none" else detail
            return apply_corrections(self.build_rows(detail), other.build_rows(detail), other.name)

        description = self.description._replace(
            name=f"{self.name}, {other.name}",
            has_label_lists=self.description.has_label_lists or other.description.has_label_lists,
            has_pool=self.description.has_pool or other.description.has_pool,
        )
        id_field = self.id_field
        if id_field and id_field != other.id_field:
            id_field = id_field.with_type(pa.string())
        if self.row_count is None or other.row_count is None:
            return LabelledInput(build_rows, description, None, id_field)
        return LabelledInput(build_rows, description, self.row_count + other.row_count, id_field)


class LabelledReader(NamedTuple):
    known_names: frozenset[str] = frozenset()  # a model's classes
    needs_ids: bool = False
    caches_tables: bool = True  # A table could change between two passes.
    needs_slices: bool = False
    feature_cols: tuple[str, ...] = ()

    def combine_sources(self, sources: Sequence[Source]) -> LabelledInput:
        """Without --id-col, only a review sheet corrects, and it finds its rows by their text."""
        has_ids = sources[0].settings.id_col is not None

        def is_correction(source: Source) -> bool:
            return has_ids or has_review_columns(source.columns)

        first, *others = sorted(sources, key=is_correction)
        is_corrected = any(map(is_correction, others))
        reader = self._replace(needs_ids=self.needs_ids or is_corrected)
        normalize = partial(reader.normalize_source, is_keyed_by_text=is_corrected and not has_ids)
        labelled = normalize(first)
        for source in others:
            labelled = labelled.append_input(
                normalize(source, is_later=True), is_correction(source)
            )
        return labelled

    def normalize_source(
        self,
        source: Source,
        is_later: bool = False,
        is_keyed_by_text: bool = False,
        is_unlabelled: bool = False,
    ) -> LabelledInput:
        settings = source.settings
        if is_unlabelled:
            features = self._find_features(source, is_optional=False)
            columns = SourceColumns(tuple(source.require_text_columns()), features=features)
            description = InputDescription(source.name, "string", False, has_pool=True)
        else:
            columns = self._find_columns(source, is_later)
            description = _describe_labels(source, str(columns.label))
        label_rules = LabelRules(
            settings.label_separator, settings.literal_labels, self.known_names
        )
        rules = RowRules(
            source.name,
            settings.encoding,
            label_rules,
            columns,
            is_later,
            is_keyed_by_text,
            not is_unlabelled and has_review_columns(source.columns),
        )
        carried = [CARRIED] * (CARRIED in source.columns)
        rows = source.rows.select_columns([*columns.list_names(), *carried])
        rows = rows.cache() if self.caches_tables and not source.listing else rows

        def build_rows(detail: TextDetail) -> Table:
            # A text column that has a second role, or gives the id, must not be digested.
            is_reducible = not is_keyed_by_text and set(columns.text).isdisjoint(
                columns.list_other_names()
            )
            pass_rows, pass_rules = rows, rules
            if detail == "digest" and is_reducible and columns.text:
                pass_rows = rows.digest_texts(columns.text, MAX_BLANK_BYTES)
            elif detail == "none" and is_reducible and columns.label:
                pass_rules = rules._replace(columns=columns._replace(text=()))
                pass_rows = rows.select_columns([*pass_rules.columns.list_names(), *carried])
            return pass_rows.map_batches(partial(normalize_rows, pass_rules), [*SCHEMA, *carried])

        id_field = None
        if columns.id and not is_keyed_by_text:
            id_field = pa.field(columns.id, source.rows.get_type(columns.id))
        return LabelledInput(build_rows, description, source.count_rows(), id_field)

    def _find_columns(self, source: Source, is_later: bool) -> SourceColumns:
        settings, present = source.settings, source.columns
        # A list of corrections needs only ids and labels.
        is_optional = is_later and (settings.id_col is not None or has_review_columns(present))

        def find_role(name: str | None, flag: str) -> str | None:
            if not name or (is_optional and not find_column(present, name)):
                return None
            return source.require_atomic_column(name, flag)

        has_text = not is_optional or all(find_column(present, name) for name in settings.text_col)
        text_cols = tuple(source.require_text_columns()) if has_text else ()
        if find_column(settings.text_col, settings.label_col):
            raise TextclsError(
                f"{settings.label_col!r} of {source.name} is both text and label. "
                + LABEL_COLUMN_HINT
            )
        label_col = require_column(present, settings.label_col, source.name, "--label-col")
        id_col = settings.id_col and source.require_atomic_column(settings.id_col, "--id-col")
        id_col = id_col or find_column(present, "id") or find_column(present, "path")
        return SourceColumns(
            text_cols,
            label_col,
            find_role(settings.weight_col, "--weight-col"),
            find_role(settings.time_col, "--time-col"),
            find_role(settings.group_col, "--group-col"),
            id_col if self.needs_ids else None,
            find_column(present, SELECTION) if has_review_columns(present) else None,
            find_role(settings.slice_col, "--slice-col") if self.needs_slices else None,
            self._find_features(source, is_optional),
        )

    def _find_features(self, source: Source, is_optional: bool) -> tuple[tuple[str, str], ...]:
        if find_column(self.feature_cols, label_col := source.settings.label_col):
            raise UsageError(f"{label_col!r} is the label. Leave it out of --feature-cols.")
        names = [n for n in self.feature_cols if not is_optional or find_column(source.columns, n)]
        return tuple(find_feature_columns(source.columns, names, source.name).items())


def _describe_labels(source: Source, label_col: str) -> InputDescription:
    kind, has_lists = source.rows.get_type(label_col), bool(source.settings.label_separator)
    if is_list(kind):
        kind, has_lists = kind.value_type, True
    elif has_lists and not pa.types.is_nested(kind):
        kind = pa.string()
    source.check_atomic_type(kind, label_col, "--label-col")
    has_directory_labels = source.listing is not None and source.listing.format == "folders"
    type_name = _TYPE_NAMES.get(kind, "string")
    return InputDescription(source.name, type_name, has_lists, has_directory_labels)
