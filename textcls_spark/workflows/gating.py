"""Saving a new version only if it beats the one in use, even while other runs save theirs."""

from dataclasses import dataclass, replace

import numpy as np

from textcls_spark.io.committer import Record
from textcls_spark.io.decoding import Decoder
from textcls_spark.io.labelled_reader import LabelledInput
from textcls_spark.model.directory import ModelDirectory
from textcls_spark.model.model import Model
from textcls_spark.model.training_hashes import compute_digests
from textcls_spark.operations.gate import Gate
from textcls_spark.operations.overlap import find_near_training_hashes
from textcls_spark.progress import log
from textcls_spark.training.corpus import Corpus
from textcls_spark.workflows.context import JobContext


def find_version_in_use(
    context: JobContext, directory: ModelDirectory, ignored_version: str | None = None
) -> str | None:
    if pinned_version := context.settings.run.model_version:
        return directory.resolve_version(pinned_version)
    return directory.find_current_version(ignored_version)


@dataclass
class GatedSave:
    """Creating it refuses an unfair gate, before the fit."""

    context: JobContext
    directory: ModelDirectory
    gate_set: LabelledInput
    training: LabelledInput | None
    corpus: Corpus
    _rival_version: str | None = None
    _gate: Gate | None = None  # against that version; built on demand

    def __post_init__(self) -> None:
        self._digests = np.empty(0, np.uint32)
        if self.training and self.corpus.training_hashes is not None:
            decoder = Decoder(self.gate_set.name, self.context.settings.input.encoding)
            near_hashes = find_near_training_hashes(
                self.gate_set.build_rows("full"), self.training, self.corpus.analyzer, decoder
            )
            self._digests = np.union1d(compute_digests(near_hashes), self.corpus.training_hashes)
        self._choose_rival(find_version_in_use(self.context, self.directory))

    def save_model(self, model: Model, is_candidate: bool) -> tuple[Model, Record]:
        """Return the model, which has a version if it was saved, and the last comparison."""
        result = self._compare_with_rival(model)
        while result["passed"] and self._detect_new_rival():
            result = self._compare_with_rival(model)
        if not result["passed"]:
            return model, result
        model = replace(model, metadata=model.metadata | {"gate": result})
        model = self.directory.save_version(model, is_candidate)
        # A version that arrived during the save is current until this one has beaten it too.
        while result["passed"] and not is_candidate and self._detect_new_rival(model.version):
            self.directory.promote_version(str(self._rival_version))
            if (result := self._compare_with_rival(model))["passed"]:
                self.directory.promote_version(str(model.version))
        return model, result

    def _detect_new_rival(self, ignored_version: str | None = None) -> bool:
        version = find_version_in_use(self.context, self.directory, ignored_version)
        if version in (self._rival_version, None):
            return False
        log.info(f"{version} became current during this run.")
        self._rival_version, self._gate = version, None
        return True

    def _choose_rival(self, version: str | None) -> Gate:
        gate = Gate.from_gate_set(
            self.gate_set,
            self._digests,
            self.corpus.labels,
            self.corpus.statistics.is_multilabel,
            self.directory.load_version(version) if version else None,
            self.context.inputs.label_map,
            self.context.settings,
        )
        self._rival_version, self._gate = version, gate
        return gate

    def _compare_with_rival(self, model: Model) -> Record:
        result = (self._gate or self._choose_rival(self._rival_version)).compare_models(model)
        comparison = "there is no current version to compare with"
        if self._rival_version:
            comparison = f"{self._rival_version} has {result['current']:.4f}"
        log.info(
            f"On {result['documents']:,} documents of {self.gate_set.name}, the new model's "
            f"{result['metric']} is {result['new']:.4f}; {comparison}. {result['left_out']:,} "
            "documents were left out, since they repeat or nearly repeat a training set."
        )
        return result
