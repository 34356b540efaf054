"""What the final fit uses: which rows, terms, dense features and settings, by validation."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from textcls_spark.errors import TextclsError
from textcls_spark.features.contingency import TermCounts
from textcls_spark.settings import Settings
from textcls_spark.training.corpus import Corpus
from textcls_spark.training.sampling import SamplingPlan, broadcast_sample, fit_pool_labeller
from textcls_spark.training.tuning import tune_settings
from textcls_spark.training.validation import TuningResult

_ENCODER_WEIGHTS, _COLUMN_WEIGHTS = (1, 0.5, 2), (0.5, 1, 0.2, 0)  # The defaults are first.


class TrainingSpec(NamedTuple):
    corpus: Corpus  # the rows of the final fit
    vocabulary: TermCounts
    tuning_result: TuningResult
    source: Corpus  # the rows that validation samples, with the unlabelled ones
    sampling: SamplingPlan

    @classmethod
    def from_terms(cls, corpus: Corpus, vocabulary: TermCounts, settings: Settings) -> TrainingSpec:
        """Choose the settings for the terms alone."""
        plan = corpus.plan_tuning(vocabulary, settings)._replace(dense=None)
        tuning_result = tune_settings(corpus.documents, plan)
        return cls(replace(corpus, dense=None), vocabulary, tuning_result, corpus, plan.sampling)

    @classmethod
    def from_pool(
        cls, source: Corpus, sampling: SamplingPlan, variants: list[Settings]
    ) -> TrainingSpec:
        """Label the unlabelled rows of `source` as `sampling.pool_plan` says."""
        (labeller,) = source.documents.group_and_apply(
            partial(broadcast_sample, sampling, 1), partial(fit_pool_labeller, sampling), 1
        ).collect()
        corpus = source.map_documents(labeller.label_block)
        if not corpus.statistics.class_sizes.all():
            name = corpus.labels.names[corpus.statistics.class_sizes.argmin()]
            raise TextclsError(
                f"The keywords of the class {name} select none of the unlabelled documents. Add "
                "keywords that occur in them, give more documents, or remove that class."
            )
        if sampling.pool_plan and sampling.pool_plan.distills:
            corpus = replace(corpus, dense=None)
        vocabulary = corpus.select_vocabulary(variants[0])
        untuned = cls(corpus, vocabulary, TuningResult(variants[0], variants), source, sampling)
        return untuned._validate_candidates([variants])

    def add_dense_features(self, settings: Settings) -> TrainingSpec:
        """Choose the weight of the encoder, and then of the columns, unless `settings` has it."""
        dense, explicit_values = self.source.dense, settings.get_explicit_values()
        spec = self._replace(corpus=replace(self.corpus, dense=dense))
        for name, weights, is_used in (
            ("dense.encoder_weight", _ENCODER_WEIGHTS, dense and dense.encoder),
            ("dense.column_weight", _COLUMN_WEIGHTS, dense and dense.columns),
        ):
            if is_used:
                candidates = [
                    [
                        variant.with_changes({name: weight})
                        for variant in spec.tuning_result.variants
                    ]
                    for weight in ([explicit_values[name]] if name in explicit_values else weights)
                ]
                spec = spec._validate_candidates(candidates)
        return spec

    def remove_dense_features(self) -> TrainingSpec:
        spec = self._replace(corpus=replace(self.corpus, dense=None))
        return spec._validate_candidates([self.tuning_result.variants])

    def _validate_candidates(self, candidates: list[list[Settings]]) -> TrainingSpec:
        plan = self.corpus.plan_tuning(self.vocabulary, self.sampling.settings)
        plan = plan._replace(sampling=self.sampling, candidates=candidates)
        return self._replace(tuning_result=tune_settings(self.source.documents, plan))
