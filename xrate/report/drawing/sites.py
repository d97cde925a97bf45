"""Selection at each codon, from the tracks of a site model."""

import textwrap
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from xrate.model.alignment import Alignment
from xrate.model.errors import GrammarError
from xrate.report.drawing.sheet import BLUE, GREY, RED, SMALL, Sheet, plain, write
from xrate.report.drawing.tracks import number_positions

OMEGA, POSITIVE = "omega", "positive_selection"
CONFIDENT = 0.95
_WIDTH, _MOST_LISTED = 8.0, 60


def _bars(axes: Axes, values: np.ndarray, is_marked: np.ndarray, level: float, role: str) -> None:
    """A bar for each codon, the marked ones on top, and a dashed line at `level`."""
    order = np.argsort(is_marked, kind="stable")
    bars = np.stack([[order + 1, np.zeros(len(order))], [order + 1, values[order]]]).transpose(2, 0, 1)
    thickness = float(np.clip(0.7 * _WIDTH * 72 / len(values), 0.4, 8))
    lines = LineCollection(list(bars), colors=np.where(is_marked[order], RED, BLUE).tolist(), linewidths=thickness)
    lines.set(capstyle="butt", label=role, rasterized=len(values) > 5000)
    axes.add_collection(lines)
    axes.axhline(level, color=GREY, linewidth=0.7, linestyle="--")
    axes.set(xlim=(0, len(values) + 1), ylim=(0, 1.05 * max(values.max(), 1)))
    number_positions(axes.xaxis, _WIDTH * 1.5)


def draw_selection(alignment: Alignment, tracks: Mapping[str, np.ndarray]) -> Figure:
    if OMEGA not in tracks or alignment.width < 3:
        raise GrammarError(f"selection needs codons, and a site model that writes the track {OMEGA}, such as m2a or m8")
    omega = tracks[OMEGA][::3]
    positive = tracks[POSITIVE][::3] if POSITIVE in tracks else np.zeros(len(omega))
    is_marked, sheet = positive > CONFIDENT, Sheet()
    axes = sheet.panel(0, 0, _WIDTH, 1.6, plain(alignment.name, 80))
    _bars(axes, omega, is_marked, 1, OMEGA)
    axes.set_ylabel("mean dN/dS")
    if POSITIVE in tracks:
        axes.tick_params(labelbottom=False)
        axes = sheet.panel(0, 1.75, _WIDTH, 1.1)
        _bars(axes, positive, is_marked, CONFIDENT, POSITIVE)
        axes.set_ylabel("P(positive)")
        sites = [str(site + 1) for site in np.flatnonzero(is_marked)]
        listed = ", ".join(sites[:_MOST_LISTED]) + f" and {len(sites) - _MOST_LISTED:,} more" * (
            len(sites) > _MOST_LISTED
        )
        note = f"Codons above {CONFIDENT} (naive empirical Bayes): {listed or 'none'}"
        write(sheet.panel(0, 3.3, 0.1, 0.1, bare=True), 0, 1, textwrap.fill(note, 140), SMALL, va="top")
    axes.set_xlabel("codon")
    return sheet.trimmed()
