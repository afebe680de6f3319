"""A report's pictures, as PNG files. Names are drawn as they are, never as formulas."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from deeprl.analysis.comparison import Aggregate, Group
from deeprl.analysis.estimates import binned, margin
from deeprl.interfaces import Array

STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "font.size": 10,
}
WIDTH, LINE = 10, 0.19  # inches


def colours(methods: Sequence[str]) -> dict[str, Any]:
    if len(methods) > 10:
        return dict(zip(methods, matplotlib.colormaps["turbo"](np.linspace(0.05, 0.95, len(methods))), strict=True))
    return {method: matplotlib.colormaps["tab10"](place) for place, method in enumerate(methods)}


@matplotlib.rc_context(STYLE)
def curves(groups: Sequence[Group], colour: Mapping[str, Any]) -> bytes:
    """One environment: score against steps, and against minutes."""
    labels = [
        textwrap.fill(f"{group.method} ({len(group.runs)} seed{'s' * (len(group.runs) > 1)})", 120) for group in groups
    ]
    legend = LINE * (sum(label.count("\n") + 1 for label in labels) + 0.5)
    height = 3.9 + legend
    figure = Figure((WIDTH, height))
    place = {"left": 0.08, "right": 0.98, "top": 1 - 0.35 / height, "bottom": (0.55 + legend) / height, "wspace": 0.06}
    by_steps, by_minutes = figure.subplots(1, 2, sharey=True, gridspec_kw=place)
    seen = []
    for group in groups:
        runs = [run for run in group.runs if len(run.returns)]
        seen += _band(by_steps, [(run.steps, run.returns) for run in runs], colour[group.method])
        timed = [(run.seconds / 60, run.returns) for run in runs if run.seconds is not None]
        seen += _band(by_minutes, timed, colour[group.method])
    low, high = min(seen), max(seen)  # a few seeds' interval can be far wider than any score
    room = 0.08 * (high - low) or 1
    by_steps.set(xlabel="steps", ylabel="training score", ylim=(low - room, high + room))
    by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
    by_minutes.set(xlabel="minutes")
    figure.suptitle(groups[0].env, y=1 - 0.08 / height)
    handles = [Line2D([], [], color=colour[group.method], linewidth=3) for group in groups]
    figure.legend(handles, labels, loc="lower left", bbox_to_anchor=(0.07, 0), frameon=False, labelspacing=0.3)
    return _png(figure)


def _band(axes: Axes, runs: Sequence[tuple[Array, Array]], colour: Any) -> list[float]:
    """Solid, in its interval, where all runs have scores, and dotted where some do. Returns the lowest and highest."""
    if not runs:
        return []
    count = int(np.clip(max(len(scores) for _, scores in runs) // 10, 10, 100))
    edges = np.linspace(0, max(places.max() for places, _ in runs) or 1, count + 1)
    each = np.array([binned(places, scores, edges) for places, scores in runs])
    present = np.isfinite(each).sum(0)
    places, mean = (edges[1:] + edges[:-1]) / 2, np.nansum(each, 0) / np.where(present, present, np.nan)
    axes.plot(places, mean, ":o" if np.isfinite(mean).sum() == 1 else ":", color=colour)
    axes.plot(places, each.mean(0), color=colour)
    axes.fill_between(places, mean - margin(each), mean + margin(each), color=colour, alpha=0.18, linewidth=0)
    return [np.nanmin(each), np.nanmax(each)]


@matplotlib.rc_context(STYLE)
def aggregate(results: Sequence[Aggregate], scale: str, colour: Mapping[str, Any]) -> bytes:
    labels = [textwrap.fill(one.method, 45) for one in results]
    lines = max(label.count("\n") + 2 for label in labels)
    figure = Figure((WIDTH, 1 + LINE * lines * len(results)), layout="constrained")
    axes = figure.subplots()
    for row, one in enumerate(results):
        axes.barh(row, one.high - one.low, 0.6, one.low, color=colour[one.method], alpha=0.45)
        axes.plot([one.mean] * 2, [row - 0.3, row + 0.3], color=colour[one.method], linewidth=3)
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(results)), labels)
    axes.set(ylim=(len(results) - 0.5, -0.5), xlabel=f"Interquartile mean. {scale}")
    return _png(figure)


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110)
    return file.getvalue()
