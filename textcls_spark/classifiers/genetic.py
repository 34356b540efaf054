"""For each class, a list of terms for it and a list against it, by a genetic algorithm.

A document belongs to the class if its terms for, less its terms against, reach a threshold
(Pietramala et al., 2008; Policicchio et al., 2012). A genome has a bit for each candidate term, and
its fitness is F1 at the best threshold, less a small cost for each term. Each step crosses two
winners of tournaments, mutates the child, and lets it replace the least fit.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.classifiers.by_class import ClassSample, fit_each_class
from textcls_spark.classifiers.learner import FitResult, Learner, SearchSpace, fit_separately
from textcls_spark.classifiers.rule_model import MAX_RULE_TERMS, RuleModel
from textcls_spark.evaluation.calibration import Sigmoid
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.examples import TrainingSet
from textcls_spark.jit import compile_inline, compile_kernel
from textcls_spark.settings import Settings
from textcls_spark.settings.classifiers import GeneticSettings

_MIN_SUPPORT = 2
_MAX_LEVEL = 64  # Larger sums of votes count as this.
_CROSSOVER_SHARE = 0.1  # of the genes, at most, which a child takes from its second parent


class TermLists(NamedTuple):
    terms: Array
    votes: Array  # 1 for the class, or -1 against it
    sigmoid: Sigmoid  # from the sum of votes to the class's probability


class _Problem(NamedTuple):
    postings: CsrMatrix  # [genes, rows]
    votes: Array  # [genes]
    is_positive: Array  # [rows]
    weights: Array
    term_cost: float


class _Population(NamedTuple):
    """The last individual is the child."""

    genomes: Array  # [individuals, genes]
    sums: Array  # [individuals, rows] of the votes
    histograms: Array  # [individuals, 2, levels] the weight of negative and positive rows by sum
    fitnesses: Array


def fit_genetic(data: TrainingSet, settings: Settings) -> FitResult:
    evolve_lists = partial(_evolve_lists, settings.genetic, settings.classifier.seed)
    terms, votes, sigmoids = zip(
        *fit_each_class(data, settings, settings.genetic.min_weight, evolve_lists), strict=True
    )
    classes = np.repeat(np.arange(data.class_count), list(map(len, terms)))
    rule_terms = np.concatenate(terms).repeat(MAX_RULE_TERMS).reshape(-1, MAX_RULE_TERMS)
    zeros, (slopes, intercepts) = np.zeros(len(classes)), np.array(sigmoids).T.copy()
    model = RuleModel(
        rule_terms,
        classes,
        np.concatenate(votes),
        zeros,
        zeros,
        slopes,
        intercepts,
        settings.genetic.min_weight,
        False,
    )
    return FitResult(model.count_supports(data.blocks))


LEARNER = Learner(
    fit_separately(fit_genetic),
    lambda settings, statistics: SearchSpace(relative_cost=1000),
    {"selection.terms": 20_000, "text.char_ngrams": False},
)


def _evolve_lists(options: GeneticSettings, seed: int, sample: ClassSample) -> TermLists:
    terms_for = sample.rank_terms(options.terms, _MIN_SUPPORT)
    if not len(terms_for):  # The class is too small, so its documents' own terms must serve.
        terms_for = sample.rank_terms(options.terms, 1)
    terms = np.concatenate([terms_for, sample.rank_terms(options.terms // 2, _MIN_SUPPORT, False)])
    votes = np.where(np.arange(len(terms)) < len(terms_for), 1, -1)
    is_positive = np.zeros(sample.x.row_count, np.int8)
    is_positive[sample.start : sample.stop] = 1
    if not len(terms_for):
        return TermLists(terms[:0], np.empty(0), Sigmoid(1.0, -20.0))
    term_cost = options.term_cost / (sample.stop - sample.start)
    postings = sample.rows_by_term.take_rows(terms)
    problem = _Problem(postings, votes, is_positive, sample.weights, term_cost)
    size, rng = options.population, np.random.default_rng(seed)
    population = _Population(
        np.zeros((size + 1, len(terms)), np.bool_),
        np.zeros((size + 1, len(is_positive)), np.int16),
        np.zeros((size + 1, 2, _MAX_LEVEL + 1)),
        np.zeros(size + 1),
    )
    population.histograms[:, :, 0] = np.bincount(is_positive, sample.weights, 2)
    # The first individuals are the top terms for the class, in lists of many lengths.
    lengths = np.geomspace(1, len(terms_for), size).round().astype(np.int64)
    draws = rng.random((options.generations * size, 10))
    _evolve_population(problem, population, lengths, draws)
    best = int(population.fitnesses[:-1].argmax())
    genome, weights = population.genomes[best], sample.weights / sample.weights.mean()
    sigmoid = Sigmoid.fit(population.sums[best], is_positive > 0, weights)
    return TermLists(terms[genome], votes[genome].astype(float), sigmoid)


@compile_kernel
def _evolve_population(
    problem: _Problem, population: _Population, lengths: Array, draws: Array
) -> None:
    genomes, fitnesses = population.genomes, population.fitnesses
    child, gene_count = len(lengths), len(problem.votes)
    for individual in range(child):
        for gene in range(lengths[individual]):
            _flip_gene(problem, population, individual, gene)
        fitnesses[individual] = _compute_fitness(problem, population, individual)
    for draw in draws:
        first = _run_tournament(fitnesses, int(draw[0] * child), int(draw[1] * child))
        second = _run_tournament(fitnesses, int(draw[2] * child), int(draw[3] * child))
        _copy_individual(population, first, child)
        start = int(draw[4] * gene_count)
        for gene in range(
            start, min(start + int(draw[5] * _CROSSOVER_SHARE * gene_count), gene_count)
        ):
            if genomes[child, gene] != genomes[second, gene]:
                _flip_gene(problem, population, child, gene)
        for mutation in range(1 + int(draw[6] ** 2 * 3)):
            _flip_gene(problem, population, child, int(draw[7 + mutation] * gene_count))
        fitnesses[child], worst = _compute_fitness(problem, population, child), 0
        for individual in range(child):
            worst = individual if fitnesses[individual] < fitnesses[worst] else worst
        if fitnesses[child] > fitnesses[worst]:
            _copy_individual(population, child, worst)


@compile_inline
def _run_tournament(fitnesses: Array, first: int, second: int) -> int:
    return first if fitnesses[first] >= fitnesses[second] else second


@compile_inline
def _copy_individual(population: _Population, source: int, target: int) -> None:
    _copy_items(population.genomes[source], population.genomes[target])
    _copy_items(population.sums[source], population.sums[target])
    for side in range(2):
        _copy_items(population.histograms[source, side], population.histograms[target, side])
    population.fitnesses[target] = population.fitnesses[source]


@compile_inline
def _copy_items(source: Array, target: Array) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@compile_inline
def _flip_gene(problem: _Problem, population: _Population, individual: int, gene: int) -> None:
    """Only the rows that have the gene's term change their level."""
    sums, histogram = population.sums[individual], population.histograms[individual]
    is_set = population.genomes[individual, gene] = not population.genomes[individual, gene]
    change, postings = problem.votes[gene] if is_set else -problem.votes[gene], problem.postings
    for row in postings.indices[postings.offsets[gene] : postings.offsets[gene + 1]]:
        side, weight = problem.is_positive[row], problem.weights[row]
        histogram[side, min(max(sums[row], 0), _MAX_LEVEL)] -= weight
        sums[row] += change
        histogram[side, min(max(sums[row], 0), _MAX_LEVEL)] += weight


@compile_inline
def _compute_fitness(problem: _Problem, population: _Population, individual: int) -> float:
    negatives, positives = (
        population.histograms[individual, 0],
        population.histograms[individual, 1],
    )
    actual, hits, predicted, best_f1 = positives.sum(), 0.0, 0.0, 0.0
    for level in range(_MAX_LEVEL, 0, -1):
        hits, predicted = hits + positives[level], predicted + positives[level] + negatives[level]
        best_f1 = max(best_f1, 2 * hits / (predicted + actual))
    return float(best_f1 - problem.term_cost * population.genomes[individual].sum())
