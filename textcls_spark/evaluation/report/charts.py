"""Charts as inline SVG. Labels and other user-supplied text appear only in the HTML tables."""

import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from textcls_spark.arrays import Array
from textcls_spark.evaluation.measures import ThresholdCurve

_BLUE, _GREY = "#2563eb", "#9ca3af"


def plot_calibration(total_counts: Array, correct_counts: Array, confidence_sums: Array) -> Markup:
    axes, is_nonempty = _create_axes("Confidence", "Share that is right"), total_counts > 0
    points = (
        confidence_sums[is_nonempty] / total_counts[is_nonempty],
        correct_counts[is_nonempty] / total_counts[is_nonempty],
    )
    axes.plot([0, 1], [0, 1], "--", color=_GREY, linewidth=1)
    axes.scatter(
        *points,
        10 + 300 * total_counts[is_nonempty] / max(total_counts.sum(), 1),
        _BLUE,
        alpha=0.8,
        clip_on=False,
    )
    axes.set(xlim=(0, 1), ylim=(0, 1.06))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _render_svg(axes)


def plot_precision_by_review_rate(curve: ThresholdCurve) -> Markup:
    axes = _create_axes("Share set aside", "Precision of the rest")
    review_rates = 1 - curve.accepted / max(curve.accepted[-1], 1)
    # Precision over few documents is noisy.
    is_stable = curve.accepted >= min(50, curve.accepted[-1] / 5)
    axes.plot(review_rates[is_stable], curve.precision[is_stable], color=_BLUE)
    axes.set(xlim=(0, 1), ylim=(None, 1.002))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _render_svg(axes)


def plot_heat_map(row_fractions: Array) -> Markup:
    axes = Figure((3.8, 3.7), layout="constrained").subplots()
    axis_limit = len(row_fractions) + 0.5
    axes.imshow(
        np.sqrt(row_fractions),
        cmap="Blues",
        interpolation="none",
        extent=(0.5, axis_limit, axis_limit, 0.5),
    )
    axes.set(xlabel="Predicted class, by its number", ylabel="True class")
    return _render_svg(axes)


def plot_accuracy_by_term_count(series: Mapping[str, Sequence[tuple[int, float]]]) -> Markup:
    axes = _create_axes("Terms", "Accuracy", (8, 4))
    for name, points in series.items():
        axes.plot(*zip(*sorted(points), strict=True), marker="o", label=name.replace("$", r"\$"))
    term_counts = sorted({term_count for points in series.values() for term_count, _ in points})
    axes.set_xscale("log")
    axes.set_xticks(term_counts, [f"{term_count:,}" for term_count in term_counts])
    axes.minorticks_off()
    axes.legend(frameon=False)
    return _render_svg(axes)


def _create_axes(x_label: str, y_label: str, figure_size: tuple[float, float] = (4.6, 3.3)) -> Any:
    axes = Figure(figure_size, layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes


def _render_svg(axes: Any) -> Markup:
    buffer = io.StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "textcls"}):
        axes.figure.savefig(
            buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    svg = buffer.getvalue()
    # HTML implies the XML namespaces; removing them leaves the page with no URLs.
    return Markup(re.sub(r' xmlns(:\w+)?="[^"]*"', "", svg[svg.index("<svg") :]))
