"""What each job is asked to do, apart from its settings. Fields are named after the flags."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

_SOURCE_FIELDS = ("input", "test", "gate", "train_input", "unlabelled", "queries")


@dataclass(frozen=True, kw_only=True)
class Request:
    job: ClassVar[str]
    is_streamed: ClassVar[bool] = False  # It extends each row, and may select one day's rows.
    input: Sequence[str] = ()
    model: str = ""
    output: str = ""

    def list_sources(self) -> dict[str, Sequence[str]]:
        """Return the paths of each kind of input that was given."""
        return {name: paths for name in _SOURCE_FIELDS if (paths := getattr(self, name, ()))}

    def list_paths(self) -> list[str]:
        sources = (path for paths in self.list_sources().values() for path in paths)
        pages = (getattr(self, name, "") for name in ("review", "drift_report"))
        return list(filter(None, [*sources, self.model, self.output, *pages]))


@dataclass(frozen=True, kw_only=True)
class TrainRequest(Request):
    job = "train"
    gate: Sequence[str] = ()
    unlabelled: Sequence[str] = ()
    candidate: bool = False


@dataclass(frozen=True, kw_only=True)
class PredictRequest(Request):
    job, is_streamed = "predict", True
    review: str = ""
    drift_report: str = ""


@dataclass(frozen=True, kw_only=True)
class EvaluateRequest(Request):
    job = "evaluate"
    train_input: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class FeaturesRequest(Request):
    job = "features"


@dataclass(frozen=True, kw_only=True)
class VectorizeRequest(Request):
    job, is_streamed = "vectorize", True


@dataclass(frozen=True, kw_only=True)
class SearchRequest(Request):
    job = "search"
    query: Sequence[str] = ()
    queries: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class CompareRequest(Request):
    job = "compare"
    test: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class AuditRequest(Request):
    job = "audit"


@dataclass(frozen=True, kw_only=True)
class ExplainRequest(Request):
    job = "explain"
    text: Sequence[str] = ()
    feature: Sequence[str] = ()
    json: bool = False


@dataclass(frozen=True, kw_only=True)
class VersionsRequest(Request):
    job = "versions"
    json: bool = False


@dataclass(frozen=True, kw_only=True)
class PromoteRequest(Request):
    job = "promote"


REQUEST_TYPES = {kind.job: kind for kind in Request.__subclasses__()}
