"""Selection at each codon, from the tracks of a site model."""

import textwrap
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from xrate.model.alignment import Alignment
from xrate.model.errors import GrammarError, some_of
from xrate.report.drawing.sheet import BLUE, GREY, POINTS_PER_INCH, RED, SMALL, Sheet, plain, polylines, write
from xrate.report.drawing.tracks import number_positions

# The names of the tracks.
OMEGA = "omega"
POSITIVE = "positive_selection"

CONFIDENT = 0.95
_WIDTH = 8.0  # inches
_MOST_LISTED = 60
_MOST_VECTOR_BARS = 5000


def _draw_bars(axes: Axes, values: np.ndarray, is_selected: np.ndarray, level: float, role: str) -> None:
    """A bar for each codon, the selected ones on top, and a dashed line at `level`."""
    order = np.argsort(is_selected, kind="stable")
    codons = order + 1
    feet = (codons, np.zeros(len(order)))
    tops = (codons, values[order])
    colours = np.where(is_selected[order], RED, BLUE).tolist()
    thickness = float(np.clip(0.7 * _WIDTH * POINTS_PER_INCH / len(values), 0.4, 8))
    bars = LineCollection(polylines(feet, tops), colors=colours, linewidths=thickness)
    bars.set(capstyle="butt", label=role, rasterized=len(values) > _MOST_VECTOR_BARS)
    axes.add_collection(bars)
    axes.axhline(level, color=GREY, linewidth=0.7, linestyle="--")
    axes.set(xlim=(0, len(values) + 1), ylim=(0, 1.05 * max(values.max(), 1)))
    number_positions(axes.xaxis, _WIDTH * 1.5)


def _selected_note(is_selected: np.ndarray) -> str:
    codons = [str(site + 1) for site in np.flatnonzero(is_selected)]
    listed = some_of(codons, _MOST_LISTED) or "none"
    return f"Codons above {CONFIDENT} (naive empirical Bayes): {listed}"


def draw_selection(alignment: Alignment, tracks: Mapping[str, np.ndarray]) -> Figure:
    """The posteriors of positive selection get a panel only if the model gives any codon a chance of it."""
    if OMEGA not in tracks or alignment.width < 3:
        raise GrammarError(f"selection needs codons, and a site model that writes the track {OMEGA}, such as m2a or m8")
    omega = tracks[OMEGA][::3]
    positive = tracks[POSITIVE][::3] if POSITIVE in tracks else np.zeros(len(omega))
    is_selected = positive > CONFIDENT

    sheet = Sheet()
    axes = sheet.panel(0, 0, _WIDTH, 1.6, plain(alignment.name, 80))
    _draw_bars(axes, omega, is_selected, 1, OMEGA)
    axes.set_ylabel("mean dN/dS")
    if positive.any():
        axes.tick_params(labelbottom=False)
        axes = sheet.panel(0, 1.75, _WIDTH, 1.1)
        _draw_bars(axes, positive, is_selected, CONFIDENT, POSITIVE)
        axes.set_ylabel("P(positive)")
        write(sheet.anchor(0, 3.3), 0, 1, textwrap.fill(_selected_note(is_selected), 140), SMALL, va="top")
    elif POSITIVE in tracks:
        note = "No codon is under positive selection: the model has no class of codons with dN/dS above 1."
        write(sheet.anchor(0, 2.05), 0, 1, note, SMALL, va="top")
    axes.set_xlabel("codon")
    return sheet.trimmed()
