"""The names in the stored format. A rename in the code changes only the right-hand sides here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from textcls_spark.classifiers.ensembles import EnsembleModel
from textcls_spark.classifiers.knn import KnnModel
from textcls_spark.classifiers.linear import LinearModel
from textcls_spark.classifiers.mapping import MappedModel, NystroemMap
from textcls_spark.classifiers.mlp import MlpModel
from textcls_spark.classifiers.naive_bayes import NaiveBayesModel
from textcls_spark.classifiers.rule_model import RuleModel
from textcls_spark.classifiers.svm.dag import PairwiseModel
from textcls_spark.classifiers.tree.model import TreeModel
from textcls_spark.errors import UsageError
from textcls_spark.evaluation.calibration import (
    MulticlassCalibration,
    MultilabelCalibration,
    Sigmoid,
    ValidationScores,
)
from textcls_spark.features.contingency import Cells, ClassStatistics, TermCounts
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.dense import DenseTransformer, FeatureColumn
from textcls_spark.features.encoder import Encoder
from textcls_spark.features.lsi import Projection
from textcls_spark.features.off_topic import OffTopicDetector
from textcls_spark.features.tfidf import TfidfTransformer
from textcls_spark.model.labels import Labels
from textcls_spark.model.model import TextStage
from textcls_spark.model.vectorizer import Vectorizer
from textcls_spark.settings import Settings, flatten_sections
from textcls_spark.settings.features import FORMAT_1_TEXT
from textcls_spark.settings.learning import TARGET_SETTINGS
from textcls_spark.text.analyzer import Analyzer
from textcls_spark.text.strings import StringArray
from textcls_spark.text.terms import TermList

FORMAT = 5
Manifest = dict[str, Any]


class RecordSchema(NamedTuple):
    type: type
    attributes: dict[str, str]  # keyed by stored field name
    construct: Callable[..., Any]  # takes the attributes as keyword arguments


def _declare_record(
    record_type: type,
    stored_fields: str,
    construct: Callable[..., Any] | None = None,
    **attribute_names: str,
) -> RecordSchema:
    """Return a schema. `attribute_names` maps stored field names to attributes that differ."""
    attributes = {name: attribute_names.get(name, name) for name in stored_fields.split()}
    return RecordSchema(record_type, attributes, construct or record_type)


RECORDS = {
    "analyzer": _declare_record(
        Analyzer,
        "fold_width fold_case fold_traditional fold_compatibility unescape_html join_spaces "
        "mask_private revision char_ngrams user_dictionary stop_words",
    ),
    "bayes": _declare_record(NaiveBayesModel, "seen unseen presence", presence="is_binary"),
    "cells": _declare_record(
        Cells,
        "classes documents occurrences top_share",
        documents="document_counts",
        top_share="max_frequencies",
    ),
    "census": _declare_record(
        ClassStatistics,
        "documents class_sizes class_masses mass several_labels",
        documents="document_count",
        class_masses="class_weight_sums",
        mass="weight_sum",
        several_labels="is_multilabel",
    ),
    "column": _declare_record(FeatureColumn, "name array_width is_number categories"),
    "dense": _declare_record(
        DenseTransformer, "columns encoder means deviations column_weight encoder_weight"
    ),
    "encoder": _declare_record(Encoder, "name sha256 max_tokens width"),
    "ensemble": _declare_record(EnsembleModel, "members weights"),
    "held-out": _declare_record(ValidationScores, "scores truth weights group_weights on_topic"),
    "labels": _declare_record(Labels, "names type level_separator"),
    "linear": _declare_record(LinearModel, "weights intercepts"),
    "mapped": _declare_record(MappedModel, "mapping inner"),
    "neighbours": _declare_record(KnnModel, "by_term votes k others", others="spooled_shards"),
    "network": _declare_record(MlpModel, "weights biases"),
    "nystroem": _declare_record(
        NystroemMap,
        "landmarks squares gamma mixing",
        squares="squared_norms",
        mixing="normalization",
    ),
    "off-topic": _declare_record(
        OffTopicDetector, "count_scales class_means spread length_spread cutoff"
    ),
    "one-label": _declare_record(
        MulticlassCalibration, "sharpness top", sharpness="inverse_temperature", top="top_sigmoid"
    ),
    "pairwise": _declare_record(
        PairwiseModel,
        "pairs svms bayes bayes_weight biases fallback order doubt vote",
        bayes="class_model",
        bayes_weight="class_model_weight",
        doubt="branch_margin",
        vote="uses_voting",
    ),
    "projection": _declare_record(Projection, "basis"),
    "rules": _declare_record(
        RuleModel,
        "terms classes votes supports confidences slopes intercepts min_weight is_logarithmic",
    ),
    "several-labels": _declare_record(MultilabelCalibration, "slope offsets threshold"),
    "sigmoid": _declare_record(Sigmoid, "slope offset"),
    "space": _declare_record(
        Vectorizer, "vocabulary census weigher dense", census="statistics", weigher="transformer"
    ),
    "strings": _declare_record(StringArray, "data offsets"),
    "term-counts": _declare_record(TermCounts, "terms df offsets cells"),
    # Keys are not stored, so that the format is independent of the hash function.
    "terms": _declare_record(TermList, "kinds text", TermList.from_strings),
    "text-stage": _declare_record(TextStage, "classifier calibration"),
    "tree": _declare_record(TreeModel, "terms thresholds children masses", masses="leaf_weights"),
    "vectors": _declare_record(CsrMatrix, "offsets indices values width", width="column_count"),
    "weigher": _declare_record(TfidfTransformer, "term_weights groups tf normalise lead"),
}
# The top-level parts of a manifest, and the attribute of `Model` that each maps to.
MODEL_PARTS = {
    "labels": "labels",
    "analyzer": "analyzer",
    "space": "vectorizer",
    "shape": "classifier",
    "calibration": "calibration",
    "held_out": "validation_scores",
    "off_topic": "off_topic_detector",
    "trained_on": "training_hashes",
    "text_stage": "text_stage",
}
# The stored settings that predicting and explaining need. The others are metadata.
REQUIRED_SETTINGS = {
    "classifier": ("name",),
    "weighting": ("tf", "idf", "norm"),
    "decision": (
        "top_k", "top_terms", "min_confidence", "min_precision", "focus", "focus_precision",
        "focus_recall", "parent_below", "min_class_precision", "bound_level", "encode_below",
    ),
    "input": ("text_col", "label_col", "id_col", "label_separator"),
}  # fmt: skip


def migrate_manifest(manifest: Manifest) -> None:
    """Migrate `manifest` from an earlier format to `FORMAT`, in place."""
    if manifest["format"] == 1 and "analyzer" in manifest:  # excludes pyspark.ml stages
        manifest["analyzer"] |= FORMAT_1_TEXT
        manifest["settings"]["text"] |= FORMAT_1_TEXT
        manifest["settings"]["selection"]["drop_identifiers"] = False
    if manifest["format"] <= 4 and "analyzer" in manifest:
        manifest["text_stage"] = manifest["settings"]["decision"]["encode_below"] = None
    if manifest["format"] <= 3:
        manifest["trained_on"] = None
    if manifest["format"] <= 2 and "analyzer" in manifest:
        manifest["off_topic"], decision = None, manifest["settings"]["decision"]
        # Thresholds that were saved with the model stay where its point estimates put them.
        has_target = any(decision.get(name) for name in TARGET_SETTINGS)
        decision |= {"min_class_precision": None, "bound_level": 0.0 if has_target else 0.95}


def restore_settings(stored_settings: dict[str, dict[str, Any]]) -> Settings:
    """Return the stored settings, dropping metadata sections that this release rejects."""
    required = {
        f"{section}.{key}": stored_settings[section][key]
        for section, keys in REQUIRED_SETTINGS.items()
        for key in keys
    }
    accepted: dict[str, Any] = {}
    for section, values in stored_settings.items():
        metadata = flatten_sections({section: values})
        try:
            Settings.from_changes(metadata)
        except UsageError:
            continue
        accepted |= metadata
    return Settings.from_changes(accepted | required)
