"""Models and learners on dense feature maps: LSI before any learner, and the RBF kernel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from textcls_spark.arrays import Array, hash_to_uniform
from textcls_spark.classifiers.base import ClassifierModel
from textcls_spark.classifiers.learner import FitResult, FitVariants, Learner, SearchSpace
from textcls_spark.features.contingency import ClassStatistics
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.examples import ClassProfile, Examples, TrainingSet
from textcls_spark.features.lsi import Projection, compute_basis
from textcls_spark.settings import Settings


@dataclass(frozen=True, eq=False)
class NystroemMap:
    """A feature map whose dot products approximate the kernel exp(-gamma |x - y|^2)."""

    landmarks: CsrMatrix  # [features, landmarks]
    squared_norms: Array
    gamma: float
    normalization: Array

    def compute_kernel(self, x: CsrMatrix) -> Array:
        squared_distances = (
            x.compute_squared_norms()[:, None]
            + self.squared_norms
            - 2 * x.multiply_sparse(self.landmarks)
        )
        return np.exp(-self.gamma * np.maximum(squared_distances, 0)).astype(np.float32)

    def __call__(self, x: CsrMatrix) -> CsrMatrix:
        return CsrMatrix.from_dense(self.compute_kernel(x) @ self.normalization)


@dataclass(frozen=True, eq=False)
class MappedModel:
    mapping: Projection | NystroemMap
    inner: ClassifierModel

    def compute_scores(self, x: CsrMatrix) -> Array:
        return self.inner.compute_scores(self.mapping(x))


def wrap_with_lsi(inner: Learner) -> Learner:
    def fit_lsi_variants(data: TrainingSet, variants: Sequence[Settings]) -> list[FitResult]:
        dimension_counts = [variant.lsi.dimensions for variant in variants]
        data, first_variant = replace(data, blocks=data.blocks.cache()), variants[0]
        basis = compute_basis(
            data,
            max(dimension_counts),
            first_variant.lsi.kind == "class-aware",
            first_variant.classifier.seed,
        )
        return [
            fit_mapped(
                Projection(basis[:, :dimensions].copy()), inner.fit_variants, data, [variant]
            )[0]
            for dimensions, variant in zip(dimension_counts, variants, strict=True)
        ]

    def build_search_space(settings: Settings, statistics: ClassStatistics) -> SearchSpace:
        inner_space = inner.build_search_space(settings, statistics)
        variants = [
            {**inner_space.variants[0], "lsi.dimensions": dimensions}
            for dimensions in (200, 100, 400)
        ]
        return SearchSpace(inner_space.feature_configs[:1], variants, relative_cost=1000)

    defaults = {"selection.terms": 50_000, **inner.defaults}
    return replace(
        inner,
        fit_variants=fit_lsi_variants,
        build_search_space=build_search_space,
        defaults=defaults,
        supports_dense=False,
    )


def fit_nystroem(data: TrainingSet, settings: Settings) -> NystroemMap:
    """Fit a Nystroem map whose landmarks are the rows with the lowest hashes."""
    select_landmarks = partial(
        _select_lowest_hashes, settings.svm.landmarks, settings.classifier.seed
    )
    x = data.blocks.tree_reduce(select_landmarks).x
    unnormalized = NystroemMap(
        x.compute_transpose(), x.compute_squared_norms(), settings.svm.gamma, np.empty(0)
    )
    eigenvalues, eigenvectors = np.linalg.eigh(unnormalized.compute_kernel(x).astype(float))
    is_significant = eigenvalues > 1e-5 * eigenvalues[-1]
    return replace(
        unnormalized,
        normalization=(
            eigenvectors[:, is_significant] / np.sqrt(eigenvalues[is_significant])
        ).astype(np.float32),
    )


def fit_mapped(
    mapping: Projection | NystroemMap,
    fit_variants: FitVariants,
    data: TrainingSet,
    variants: Sequence[Settings],
) -> list[FitResult]:
    blocks = data.blocks.map(partial(_map_block, mapping)).cache()
    mapped_data = replace(
        data, blocks=blocks, profile=ClassProfile.from_vectors(blocks, data.statistics), terms=None
    )
    return [
        fit._replace(model=MappedModel(mapping, fit.model))
        for fit in fit_variants(mapped_data, variants)
    ]


def _map_block(mapping: Projection | NystroemMap, block: Examples) -> Examples:
    return Examples(
        CsrMatrix.concatenate_parts([mapping(batch) for batch in block.x.split_rows(2000)]),
        block.rows,
    )


def _select_lowest_hashes(row_count: int, seed: int, parts: list[Examples]) -> Examples:
    examples = Examples.concatenate_parts(list(parts))
    _, sorted_indices = np.unique(
        hash_to_uniform(examples.rows.hashes, seed + 2), return_index=True
    )
    return examples.take_rows(sorted_indices[:row_count])
