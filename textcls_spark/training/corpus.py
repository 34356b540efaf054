"""Segmented documents, and the passes over them that training is made of."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, TypeVar

from textcls_spark.arrays import Array
from textcls_spark.engine.blocks import Blocks, InMemoryBlocks
from textcls_spark.features.contingency import ClassStatistics, TermCounts
from textcls_spark.features.dense import DenseTransformer
from textcls_spark.features.documents import Documents
from textcls_spark.features.examples import TrainingSet, sum_tuples
from textcls_spark.features.selection import SelectionConfig, count_terms, select_vocabulary
from textcls_spark.model.labels import Labels
from textcls_spark.model.vectorizer import Vectorizer
from textcls_spark.settings import Settings
from textcls_spark.text.analyzer import Analyzer
from textcls_spark.training.sampling import SamplingPlan
from textcls_spark.training.splitting import MarkedSplit, Splitter
from textcls_spark.training.tuning import TuningPlan, list_candidates, tune_settings
from textcls_spark.training.validation import TuningResult

Result = TypeVar("Result")
_TEXT_BYTES_PER_REDUCER = 200_000_000


@dataclass(frozen=True)
class Corpus:
    documents: Blocks[Documents]
    analyzer: Analyzer
    labels: Labels
    statistics: ClassStatistics
    text_bytes: int
    nnz: int
    max_task_nnz: int
    training_hashes: Array | None = None
    dense: DenseTransformer | None = None

    @property
    def reducer_count(self) -> int:
        """Return a count sublinear in `text_bytes`, as vocabulary size is (Heaps' law)."""
        return 1 + int((self.text_bytes / _TEXT_BYTES_PER_REDUCER) ** 0.7)

    @property
    def dense_row_nnz(self) -> int:
        return self.dense.row_nnz if self.dense else 0

    @property
    def fits_task(self) -> bool:
        """Whether `run_tasks` may be used: a task holds the counts, their vectors and a fold."""
        return (
            3 * (self.nnz + self.dense_row_nnz * self.statistics.document_count)
            <= self.max_task_nnz
        )

    def select_vocabulary(self, settings: Settings) -> TermCounts:
        return select_vocabulary(
            count_terms(self.documents),
            self.statistics,
            SelectionConfig.from_settings(settings),
            self.reducer_count,
        )

    def plan_sampling(self, vocabulary: TermCounts | None, settings: Settings) -> SamplingPlan:
        return SamplingPlan.from_corpus(
            self.statistics, self.nnz, self.dense_row_nnz, vocabulary, settings
        )

    def plan_tuning(self, vocabulary: TermCounts, settings: Settings) -> TuningPlan:
        return TuningPlan(
            self.plan_sampling(vocabulary, settings),
            list_candidates(settings, self.statistics),
            self.labels.names,
            self.dense,
            vocabulary.terms.keys,
            self.statistics,
        )

    def tune_settings(self, vocabulary: TermCounts, settings: Settings) -> TuningResult:
        return tune_settings(self.documents, self.plan_tuning(vocabulary, settings))

    def select_folds(self, split: Splitter | MarkedSplit, fold: int, is_kept: bool) -> Corpus:
        """Return only the rows of `fold` if `is_kept`, and otherwise all the others."""
        documents = self.documents.map(partial(_select_rows, split, fold, is_kept))
        return replace(self, documents=documents)

    def map_documents(self, function: Callable[[Documents], Documents]) -> Corpus:
        """Return the cached result of `function`, which may drop rows and change labels."""
        return replace(self, documents=self.documents.map(function).cache()).recount_classes()

    def recount_classes(self) -> Corpus:
        count_block = partial(_compute_class_totals, self.statistics.class_count)
        *totals, nnz = self.documents.map(count_block).tree_reduce(sum_tuples)
        statistics = ClassStatistics._make((*totals, self.statistics.is_multilabel))
        return replace(self, statistics=statistics, nnz=nnz)

    def vectorize_documents(
        self, vocabulary: TermCounts, settings: Settings
    ) -> tuple[Vectorizer, TrainingSet]:
        vectorizer = Vectorizer.from_vocabulary(vocabulary, self.statistics, settings, self.dense)
        examples = vectorizer.transform_documents(self.documents)
        return vectorizer, vectorizer.build_training_set(
            examples, self.labels.names, self.max_task_nnz
        )

    def run_tasks(self, function: Callable[[Corpus, int], Result], task_count: int) -> list[Result]:
        """Call `function` in parallel for each task index, on a copy of the corpus in memory."""
        run_task = partial(
            _run_task, function, replace(self, documents=InMemoryBlocks([]), training_hashes=None)
        )
        results = self.documents.group_and_apply(
            partial(_broadcast_block, task_count), run_task, task_count
        )
        return [result for _, result in sorted(results.collect(), key=itemgetter(0))]


def _select_rows(
    split: Splitter | MarkedSplit, fold: int, is_kept: bool, block: Documents
) -> Documents:
    return block.filter_rows((split.assign_folds(block.rows) == fold) == is_kept)


def _compute_class_totals(class_count: int, block: Documents) -> tuple[Any, ...]:
    """Return the additive fields of `ClassStatistics` for `block`, and its nnz."""
    return *ClassStatistics.from_rows(block.rows, class_count, False)[:-1], len(block.counts.terms)


def _broadcast_block(task_count: int, block: Documents) -> Iterator[tuple[int, Documents]]:
    return ((task_index, block) for task_index in range(task_count))


def _run_task(
    function: Callable[[Corpus, int], Result],
    corpus: Corpus,
    task_index: int,
    blocks: list[Documents],
) -> tuple[int, Result]:
    documents = InMemoryBlocks([Documents.concatenate_parts(blocks)])
    return task_index, function(replace(corpus, documents=documents), task_index)
