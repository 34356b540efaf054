"""Every setting, by section."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping
from typing import Any, Literal, get_args, get_origin

from pydantic import Field, ValidationError
from pydantic.fields import FieldInfo

from textcls_spark.errors import UsageError
from textcls_spark.settings.classifiers import (
    EnsembleSettings,
    GeneticSettings,
    KeywordsSettings,
    KnnSettings,
    LeastSquaresSettings,
    LsiSettings,
    MlpSettings,
    NaiveBayesSettings,
    PerceptronSettings,
    RulesSettings,
    TreeSettings,
)
from textcls_spark.settings.features import (
    DenseSettings,
    EmphasisSettings,
    SelectionSettings,
    TextSettings,
    WeightingSettings,
)
from textcls_spark.settings.jobs import (
    CompareSettings,
    InputSettings,
    OutputSettings,
    RunSettings,
    SearchSettings,
)
from textcls_spark.settings.learning import (
    ClassifierSettings,
    DecisionSettings,
    SvmSettings,
    TuningSettings,
)
from textcls_spark.settings.section import Section

Changes = Mapping[str, Any]  # by dotted name, such as "svm.c"


class Settings(Section):
    input: InputSettings = Field(default_factory=InputSettings)
    output: OutputSettings = Field(default_factory=OutputSettings)
    run: RunSettings = Field(default_factory=RunSettings)
    text: TextSettings = Field(default_factory=TextSettings)
    selection: SelectionSettings = Field(default_factory=SelectionSettings)
    weighting: WeightingSettings = Field(default_factory=WeightingSettings)
    emphasis: EmphasisSettings = Field(default_factory=EmphasisSettings)
    dense: DenseSettings = Field(default_factory=DenseSettings)
    classifier: ClassifierSettings = Field(default_factory=ClassifierSettings)
    svm: SvmSettings = Field(default_factory=SvmSettings)
    naive_bayes: NaiveBayesSettings = Field(default_factory=NaiveBayesSettings)
    knn: KnnSettings = Field(default_factory=KnnSettings)
    least_squares: LeastSquaresSettings = Field(default_factory=LeastSquaresSettings)
    perceptron: PerceptronSettings = Field(default_factory=PerceptronSettings)
    mlp: MlpSettings = Field(default_factory=MlpSettings)
    tree: TreeSettings = Field(default_factory=TreeSettings)
    rules: RulesSettings = Field(default_factory=RulesSettings)
    genetic: GeneticSettings = Field(default_factory=GeneticSettings)
    ensemble: EnsembleSettings = Field(default_factory=EnsembleSettings)
    keywords: KeywordsSettings = Field(default_factory=KeywordsSettings)
    lsi: LsiSettings = Field(default_factory=LsiSettings)
    tuning: TuningSettings = Field(default_factory=TuningSettings)
    decision: DecisionSettings = Field(default_factory=DecisionSettings)
    search: SearchSettings = Field(default_factory=SearchSettings)
    compare: CompareSettings = Field(default_factory=CompareSettings)

    @classmethod
    def from_changes(cls, changes: Changes) -> Settings:
        sections: dict[str, dict[str, Any]] = {}
        for name, value in changes.items():
            section, key, *entry = _require_declared_name(name).split(".", 2)
            values = sections.setdefault(section, {})
            values[key] = {**values.get(key, {}), entry[0]: value} if entry else value
        try:
            return cls.model_validate(sections)
        except ValidationError as error:
            raise UsageError("\n".join(map(_format_validation_error, error.errors()))) from None

    def get_explicit_values(self) -> dict[str, Any]:
        """Return the explicitly set values by dotted name, even those equal to their defaults."""
        return flatten_sections(self.model_dump(mode="json", exclude_unset=True))

    def with_changes(self, changes: Changes) -> Settings:
        return Settings.from_changes({**self.get_explicit_values(), **changes})

    def with_defaults(self, changes: Changes) -> Settings:
        """Return a copy with `changes` applied to the settings that are not explicitly set."""
        return Settings.from_changes({**changes, **self.get_explicit_values()})

    @property
    def has_dense_features(self) -> bool:
        return bool(self.dense.encoder or self.input.feature_cols)

    def list_active_sections(self) -> list[str]:
        """Return the sections that affect a model trained with `classifier.name`."""
        name, ensemble = self.classifier.name, self.ensemble
        members = {
            "voting": ensemble.members,
            "bagging": [ensemble.base],
            "boosting": [ensemble.base],
        }
        names = ["ensemble", *members[name]] if name in members else [name]
        active_sections = {name.replace("-", "_") for name in names}
        active_sections |= {"lsi"} if self.lsi.kind != "none" else set()
        active_sections |= {"dense"} if self.has_dense_features else set()
        active_sections |= {"text", "selection", "weighting", "emphasis", "classifier"}
        return [section for section in LEARNING_SECTIONS if section in active_sections]

    def get_value(self, name: str) -> Any:
        section, key = name.split(".")
        return getattr(getattr(self, section), key)


def iterate_sections() -> Iterator[tuple[str, type[Section]]]:
    for name, field in Settings.model_fields.items():
        section: Any = field.annotation
        yield name, section


DECLARED: dict[str, FieldInfo] = {
    f"{name}.{key}": field
    for name, section in iterate_sections()
    for key, field in section.model_fields.items()
}


_JOB_SECTIONS = ("input", "output", "run", "decision", "search", "compare")
LEARNING_SECTIONS = [name for name, _ in iterate_sections() if name not in _JOB_SECTIONS]


def get_declared_option(name: str, option: str) -> Any:
    """Return the `option` ("flag" or "tuned") declared for the setting `name`."""
    extra: Any = DECLARED[name].json_schema_extra
    return extra[option]


def is_mapping(name: str) -> bool:
    return any(
        get_origin(member_type) is dict
        for member_type in _flatten_annotation(DECLARED[name].annotation)
    )


def is_list(name: str) -> bool:
    return not is_mapping(name) and any(
        get_origin(member_type) is tuple
        for member_type in _flatten_annotation(DECLARED[name].annotation)
    )


def get_choices(name: str) -> list[str]:
    literals = [
        member_type
        for member_type in _flatten_annotation(DECLARED[name].annotation)
        if get_origin(member_type) is Literal
    ]
    return [choice for member_type in literals for choice in get_args(member_type)]


def flatten_sections(nested: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for section, values in nested.items():
        if isinstance(values, Mapping):
            flat |= {f"{section}.{key}": value for key, value in values.items()}
        elif values is not None:
            flat[str(section)] = values
    return flat


def _flatten_annotation(annotation: Any) -> list[Any]:
    """Return `annotation` and its type arguments, recursively."""
    return [
        annotation,
        *(
            member_type
            for part in get_args(annotation)
            for member_type in _flatten_annotation(part)
        ),
    ]


def _require_declared_name(name: str) -> str:
    declared = ".".join(name.split(".")[:2])
    if declared in DECLARED and (declared == name or is_mapping(declared)):
        return name
    same_key_names = [
        candidate for candidate in DECLARED if candidate.endswith("." + name.split(".")[-1].lower())
    ]
    closest_names = difflib.get_close_matches(
        name.lower(), same_key_names or list(DECLARED), n=1, cutoff=0
    )
    raise UsageError(f"Unknown setting {name}. Did you mean {closest_names[0]}?")


def _format_validation_error(error: Any) -> str:
    name = ".".join(map(str, error["loc"]))
    # The values of run.spark and input.options may contain secrets.
    is_shown = len(error["loc"]) > 1 and not name.startswith(("run.spark", "input.options"))
    value = f" = {error['input']!r}" if is_shown else ""
    return f"Setting {name}{value}: {error['msg'].removeprefix('Value error, ')}."
