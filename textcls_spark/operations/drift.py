"""How a run's documents differ from the training set, from counts that travel with its rows."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from textcls_spark.arrays import Array, hash_to_uniform
from textcls_spark.evaluation.predictions import LOW_CONFIDENCE, STATUSES
from textcls_spark.io.committer import Record
from textcls_spark.model.model import Model, ScoredBatch
from textcls_spark.text.hashing import hash_strings
from textcls_spark.text.strings import StringArray
from textcls_spark.text.tokens import WORD

SAMPLE_SIZE = 1000  # the expected number of excerpts that the driver receives
_EXCERPT_BYTES = 600
_OFF_TOPIC_PROBABILITY = 0.5
_MAX_LISTED = 20
_MIN_TERM_DOCUMENTS, _MIN_TERM_RATIO, _MIN_G_STATISTIC = 5, 2, 20
_MIN_COMPLETE_VOCABULARY = 100_000  # A smaller limit may have left out common terms.
_STANDARD_ERRORS = 3


def count_predictions(model: Model, scored: ScoredBatch) -> dict[str, int]:
    """A document in review, or with only a parent class, counts for its most probable class."""
    predictions, class_count = scored.predictions, len(model.labels.names)
    statuses, classes = np.bincount(predictions.status), predictions.predicted[:, :class_count]
    is_scored = predictions.is_scored
    unassigned = predictions.best_classes[is_scored & ~classes.any(axis=1)]
    class_counts = classes.sum(axis=0) + np.bincount(unassigned, minlength=class_count)
    return {
        **{f"status:{STATUSES[n]}": int(statuses[n]) for n in np.flatnonzero(statuses)},
        **{f"class:{n}": int(class_counts[n]) for n in np.flatnonzero(class_counts)},
        "scored": int(is_scored.sum()),
        "low_confidence": int((is_scored & (predictions.confidence < LOW_CONFIDENCE)).sum()),
        "off_topic": int((is_scored & (predictions.on_topic < _OFF_TOPIC_PROBABILITY)).sum()),
        "terms": int(scored.counts.lengths.sum()),
        "known_terms": int(scored.counts.occurrences.sum()),
    }


def sample_excerpts(texts: StringArray, rate: float) -> Counter[str]:
    """Return the openings of the texts that their hashes select, as keys of the counts."""
    rows = np.flatnonzero(hash_to_uniform(hash_strings(texts), 11) < rate)
    excerpts = (texts.data[texts.offsets[row] : texts.offsets[row + 1]] for row in rows)
    return Counter(
        "excerpt:" + data[:_EXCERPT_BYTES].tobytes().decode(errors="ignore") for data in excerpts
    )


def select_counts(counts: Counter[str], prefix: str) -> dict[str, int]:
    items = ((key.removeprefix(prefix), n) for key, n in counts.items() if key.startswith(prefix))
    return dict(sorted(items, key=lambda item: (-item[1], item[0])))


def describe_drift(model: Model, counts: Counter[str]) -> Record:
    """`score` is the largest of three shares, each less what sampling noise could explain."""
    names, sizes = model.labels.names, model.metadata["class_sizes"]
    scored_count, unknown_count = max(counts["scored"], 1), counts["status:no_known_terms"]
    document_count = max(counts["scored"] + unknown_count, 1)
    labelled_count = model.metadata["documents"] if model.is_multilabel else sum(sizes.values())
    current = {
        "class_shares": {
            str(model.decision_rule.values[int(index)]): count / scored_count
            for index, count in select_counts(counts, "class:").items()
        },
        "unknown_term_share": (counts["terms"] - counts["known_terms"]) / max(counts["terms"], 1),
        "low_confidence_share": counts["low_confidence"] / scored_count,
        "off_topic_share": (counts["off_topic"] + unknown_count) / document_count,
    }
    training = {
        **(model.metadata["validation"] or {}),
        "class_shares": {name: size / max(labelled_count, 1) for name, size in sizes.items()},
    }
    if (validation := model.validation_scores) and model.off_topic_detector:
        is_off_topic = validation.get_on_topic() < _OFF_TOPIC_PROBABILITY
        training["off_topic_share"] = float(np.mean(is_off_topic * validation.weights))
    class_counts = np.array([counts[f"class:{index}"] for index in range(len(names))])
    class_shift, moved_classes = _compare_classes(model, class_counts)
    parts = {"classes": class_shift} | {
        name: _compute_excess(current[name], training.get(name) or 0.0, document_count)  # type: ignore[arg-type]
        for name in ("off_topic_share", "unknown_term_share")
        if name in training
    }
    return {
        "score": max(parts.values()),
        "cause": max(parts, key=parts.__getitem__) if any(parts.values()) else None,
        **{key: {"now": value, "training": training.get(key)} for key, value in current.items()},
        "moved_classes": moved_classes,
        "rising_terms": _find_rising_terms(model, select_counts(counts, "excerpt:")),
    }


def _compute_excess(share: float, baseline: float, document_count: int) -> float:
    """Return the share of all that lies beyond `baseline` and its noise."""
    noise = math.sqrt(max(baseline * (1 - baseline), 0.01) / document_count)
    return max(share - baseline - _STANDARD_ERRORS * noise, 0) / max(1 - baseline, 0.01)


def _compare_classes(model: Model, class_counts: Array) -> tuple[float, list[Record]]:
    """Return the total variation distance beyond noise, and the classes that clearly moved.

    The baseline is what the model predicted on validation, since a weak model's shares differ
    from the labels' even without drift.
    """
    expected = model.vectorizer.statistics.class_sizes.astype(float)
    baseline_count = expected.sum()
    if (validation := model.validation_scores) and not model.is_multilabel:
        weights = validation.weights.astype(float)
        expected = np.bincount(validation.scores.argmax(axis=1), weights, len(expected))
        baseline_count = weights.sum() ** 2 / np.square(weights).sum()
    if not (class_counts.any() and expected.any()):
        return 0.0, []
    shares, expected = class_counts / class_counts.sum(), expected / expected.sum()
    pooled = (class_counts + expected * baseline_count) / (class_counts.sum() + baseline_count)
    errors = np.sqrt(pooled * (1 - pooled) * (1 / class_counts.sum() + 1 / baseline_count))
    changes = np.abs(shares - expected)
    moved = [
        {"class": model.labels.names[n], "now": float(shares[n]), "expected": float(expected[n])}
        for n in np.argsort(-changes, kind="stable")[:_MAX_LISTED]
        if changes[n] > max(_STANDARD_ERRORS * errors[n], 0.01)
    ]
    # A normal error's absolute value has the mean 0.8 and the standard deviation 0.6.
    noise = 0.8 * errors.sum() + 2 * 0.6 * np.linalg.norm(errors)
    return max(float(changes.sum() - noise) / 2, 0.0), moved


def _find_rising_terms(model: Model, excerpts: dict[str, int]) -> list[Record]:
    """Rank words by the G statistic of their share of distinct excerpts against training's."""
    training_count = model.vectorizer.statistics.document_count
    texts = StringArray.from_texts(sorted(excerpts))
    if not (excerpts and training_count):
        return []
    analyzer = replace(model.analyzer, char_ngrams=False)
    counts, terms = analyzer.count_all_terms(texts, analyzer.build_index())
    df = np.bincount(counts.terms, minlength=terms.term_count)
    indices = np.flatnonzero((df >= _MIN_TERM_DOCUMENTS) & (terms.kinds == WORD))
    terms, df = terms.take_terms(indices), df[indices]
    training_df, shares = model.get_document_frequencies(terms), df / len(excerpts)
    expected = (training_df + 1) / (training_count + 2)
    # Both shares are estimates, so the effective count is below either sample's size.
    count = 1 / (1 / len(excerpts) + 1 / training_count)
    statistics = 2 * count * (shares * np.log(shares / expected) - shares + expected)
    is_rising = (shares > _MIN_TERM_RATIO * expected) & (statistics > _MIN_G_STATISTIC)
    if model.settings.selection.terms <= model.metadata["terms"] < _MIN_COMPLETE_VOCABULARY:
        is_rising &= training_df > 0
    ranked = np.flatnonzero(is_rising)[np.argsort(-statistics[is_rising], kind="stable")]
    ranked = ranked[:_MAX_LISTED]
    return [
        {"term": term, "now": float(shares[n]), "training": float(training_df[n] / training_count)}
        for term, n in zip(terms.take_terms(ranked).to_display_strings(), ranked, strict=True)
    ]
