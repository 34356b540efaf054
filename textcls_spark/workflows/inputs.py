"""A job's inputs: each is listed once, and read under the run's settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from textcls_spark.io.accounting import RowCounts
from textcls_spark.io.columns import find_column
from textcls_spark.io.engine import Engine
from textcls_spark.io.formats import parse_table_name
from textcls_spark.io.label_map import LabelMap, map_labels, parse_label_map
from textcls_spark.io.labelled_reader import LabelledInput, LabelledReader
from textcls_spark.io.listing import Listing
from textcls_spark.io.locations import Location
from textcls_spark.io.sources import Source, list_input, read_source
from textcls_spark.model.model import Model
from textcls_spark.settings import Settings
from textcls_spark.settings.jobs import DATE_PLACEHOLDER, InputSettings
from textcls_spark.workflows.requests import Request

Listings = dict[tuple[str, bool], Listing | None]  # by path, and whether it is a main input


@dataclass
class InputReader:
    """A main input is one that --input names. --where and the row counts apply only to those."""

    engine: Engine
    request: Request
    settings: Settings
    row_counts: RowCounts = field(default_factory=RowCounts)
    listings: Listings = field(default_factory=dict)

    @property
    def is_day_preselected(self) -> bool:
        return DATE_PLACEHOLDER in self.request.input[0] + (self.settings.input.where or "")

    @cached_property
    def label_map(self) -> LabelMap:
        if not (path := self.settings.input.label_map):
            return {}
        return parse_label_map(self.engine.get_file_system(path).read_text(path), path)

    def list_sources(self) -> dict[str, Listing | None]:
        """Return the listing of every input, or None for a table of a catalog."""
        return {
            path: self._get_listing(path, is_main=name == "input")
            for name, paths in self.request.list_sources().items()
            for path in paths
        }

    def locate_sources(self) -> list[Location]:
        self.list_sources()
        locations = []
        for (path, _), listing in self.listings.items():
            name = parse_table_name(
                self.settings.run.substitute_date(path), self.settings.input.format
            )
            locations += (
                listing.get_locations() if listing else self.engine.locate_table(name or "")
            )
        return locations

    def read_source(
        self,
        path: str,
        model: Model | None = None,
        is_main: bool = True,
        is_correction: bool = False,
    ) -> Source:
        """Corrections are filtered only if they have the columns that --where names."""
        uses_model_text = model and "text_col" not in self.settings.input.model_fields_set
        source = read_source(
            self.engine,
            self.settings.run.substitute_date(path),
            self._get_listing(path, is_main),
            self._get_input_settings(is_main),
            is_where_optional=is_correction,
            model_text_col=model.settings.input.text_col[0] if model and uses_model_text else None,
        )
        return _adopt_model_layout(source, model.settings.input) if model else source

    def read_labelled(
        self,
        paths: Sequence[str],
        model: Model | None = None,
        is_main: bool = True,
        needs_ids: bool = False,
        extra_feature_cols: Sequence[str] = (),
    ) -> LabelledInput:
        has_ids = bool(self.settings.input.id_col)
        sources = [
            self.read_source(path, model, is_main, is_correction=has_ids and index > 0)
            for index, path in enumerate(paths)
        ]
        for source in sources if is_main else ():
            self.count_skipped(source)
        known_names = frozenset(model.labels.names if model else ())
        needs_slices = is_main and self.request.job == "evaluate"
        feature_cols = model.feature_cols if model else self.settings.input.feature_cols
        reader = LabelledReader(
            known_names,
            needs_ids or bool(model),
            needs_slices=needs_slices,
            feature_cols=tuple(dict.fromkeys([*feature_cols, *extra_feature_cols])),
        )
        labelled = reader.combine_sources(sources)
        return (
            labelled.map_rows(partial(map_labels, self.label_map)) if self.label_map else labelled
        )

    def read_unlabelled(self, path: str) -> LabelledInput:
        reader = LabelledReader(feature_cols=self.settings.input.feature_cols)
        return reader.normalize_source(self.read_source(path, is_main=False), is_unlabelled=True)

    def count_skipped(self, source: Source) -> None:
        self.row_counts.skipped.update(source.skipped)
        self.row_counts.replaced_count += source.replaced_count

    def _get_input_settings(self, is_main: bool) -> InputSettings:
        run, settings = self.settings.run, self.settings.input
        where = run.substitute_date(settings.where) if settings.where and is_main else None
        bad_records = settings.bad_records and run.substitute_date(settings.bad_records)
        return settings.model_copy(update={"where": where, "bad_records": bad_records})

    def _get_listing(self, path: str, is_main: bool) -> Listing | None:
        if (path, is_main) not in self.listings:
            run = self.settings.run
            selects_day = is_main and self.request.is_streamed and not self.is_day_preselected
            self.listings[path, is_main] = list_input(
                self.engine,
                run.substitute_date(path),
                self._get_input_settings(is_main),
                run if selects_day and run.day else None,
            )
        return self.listings[path, is_main]


def _adopt_model_layout(source: Source, trained: InputSettings) -> Source:
    """A column that was not named, and is missing under its default name, has the model's name."""
    changes: dict[str, object] = {
        "label_separator": source.settings.label_separator or trained.label_separator
    }
    for setting, default in ("text_col", "text"), ("label_col", "label"):
        if not (
            setting in source.settings.model_fields_set or find_column(source.columns, default)
        ):
            changes[setting] = getattr(trained, setting)
    return replace(source, settings=source.settings.model_copy(update=changes))
