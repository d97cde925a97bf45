"""The course of training."""

import os
import re
from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from xrate.formats.files import read_lines
from xrate.model.errors import Origin, XrateError
from xrate.model.tree import unused_name
from xrate.report.drawing.sheet import INK, PALETTE, Sheet, add_key, plain

_LEAST_SHORTFALL = 1e-4  # logs have four decimals
_PROGRESS = re.compile(r"EM iteration #(\d+): ([a-z -]+) = (-?[\d.]+) bits")
_ENTRANT = re.compile(r"\bTraining (.+?)(?:</log>)?$")
_LOGGED = re.compile(r"\((em-update-iteration|em-bits) (-?[\d.]+)\)")

Curve = tuple[str, Sequence[float]]


def read_rounds(path: str) -> tuple[list[Curve], str]:
    """The runs in a training log or in a command's messages, and what their scores measure."""
    runs: list[tuple[str, list[float]]] = []
    name, measure, is_first = os.path.basename(path), "log-likelihood", True

    def add(score: float) -> None:
        if is_first or not runs:
            runs.append((name, []))
        runs[-1][1].append(score)

    for line in read_lines(path):
        if found := _PROGRESS.search(line):
            is_first, measure = found[1] == "1", found[2]
            add(float(found[3]))
        elif found := _ENTRANT.search(line):
            name = found[1]
        for key, number in _LOGGED.findall(line):
            if key == "em-bits":
                add(-float(number))
            else:
                is_first = number == "0"
    if not runs:
        raise XrateError("there are no rounds of training here; write some with -tlog or -logfile", Origin(path))
    return list(runs), measure


def draw_curves(runs: Sequence[Curve], measure: str) -> Figure:
    """The first few rounds make most of the gain, so only the second, logarithmic, panel shows convergence."""
    if not runs:
        raise XrateError("there are no rounds of training to draw")
    sheet = Sheet()
    scores_axes, shortfall_axes = sheet.panel(0, 0, 3.4, 2.3), sheet.panel(4.3, 0, 3.4, 2.3)
    taken: set[str] = set()
    colours = dict(zip((unused_name(plain(name), taken) for name, _ in runs), cycle([*PALETTE[:-1], INK])))
    for colour, (_, run) in zip(colours.values(), runs, strict=True):
        scores = np.asarray(run, float)
        shortfall = np.maximum(scores.max() - scores, _LEAST_SHORTFALL)
        for axes, values in ((scores_axes, scores), (shortfall_axes, shortfall)):
            axes.plot(values, color=colour, linewidth=1.1, marker="o", markersize=3 * (len(scores) <= 60))
    for axes in (scores_axes, shortfall_axes):
        axes.set_xlabel("round")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    in_full = ScalarFormatter(useOffset=False)
    in_full.set_scientific(False)
    scores_axes.yaxis.set_major_formatter(in_full)
    scores_axes.set_ylabel(f"{measure} (bits)")
    shortfall_axes.set(yscale="log", ylabel="below the best round (bits)")
    shortfall_axes.set_ylim(_LEAST_SHORTFALL / 2, max(2 * shortfall_axes.dataLim.y1, 1))
    add_key(shortfall_axes, colours)
    return sheet.trimmed()
