"""Selection at each codon, from a test of a gene or from the tracks of a site model."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from xrate.analysis.selection.results import CONFIDENT, SIGNIFICANT, GeneSelection, SelectionTest
from xrate.model.alignment import Alignment
from xrate.model.errors import GrammarError, XrateError, some_of
from xrate.report.drawing.sheet import BLUE, GREY, POINTS_PER_INCH, RED, SMALL, Sheet, plain, polylines, write
from xrate.report.drawing.tracks import number_positions

# The names of the tracks.
OMEGA = "omega"
POSITIVE = "positive_selection"

MOST_TESTS = 6  # in one figure
_WIDTH = 8.0  # inches
_HEIGHT = 4.1  # of one test
_HIGHEST_RATE = 10.0  # a site with a single change may have any rate above this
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


class _Series(NamedTuple):
    """The bars of one panel, with a dashed line at `level`."""

    values: np.ndarray
    level: float
    label: str
    role: str


def _draw_panels(
    sheet: Sheet, top: float, title: str, series: list[_Series], is_selected: np.ndarray, note: str
) -> None:
    """One panel or two, and a note below them."""
    for number, (values, level, label, role) in enumerate(series):
        height = 1.1 if number else 1.6
        axes = sheet.panel(0, top, _WIDTH, height, "" if number else title)
        _draw_bars(axes, values, is_selected, level, role)
        axes.set_ylabel(label)
        axes.tick_params(labelbottom=number == len(series) - 1)
        top += height + 0.15
    axes.set_xlabel("codon")
    if note:
        write(sheet.anchor(0, top + 0.3), 0, 1, textwrap.fill(note, 140), SMALL, va="top")


def _listed(is_selected: np.ndarray) -> str:
    return some_of([str(site + 1) for site in np.flatnonzero(is_selected)], _MOST_LISTED) or "none"


def draw_selection(alignment: Alignment, tracks: Mapping[str, np.ndarray], model: str = "") -> Figure:
    """The posteriors of positive selection get a panel only if the model gives any codon a chance of it."""
    if OMEGA not in tracks or alignment.width < 3:
        raise GrammarError(f"selection needs codons, and a site model that writes the track {OMEGA}, such as m2a or m8")
    omega = tracks[OMEGA][::3]
    positive = tracks[POSITIVE][::3] if POSITIVE in tracks else np.zeros(len(omega))
    is_selected = positive > CONFIDENT
    series = [_Series(omega, 1, "mean dN/dS", OMEGA)]
    note = ""
    if positive.any():
        series.append(_Series(positive, CONFIDENT, "P(positive)", POSITIVE))
        note = f"Codons above {CONFIDENT} (naive empirical Bayes): {_listed(is_selected)}"
    elif POSITIVE in tracks:
        note = "No codon is under positive selection: the model has no class of codons with dN/dS above 1."
    sheet = Sheet()
    title = f"{alignment.name} under {model}" if model else alignment.name
    _draw_panels(sheet, 0, plain(title, 80), series, is_selected, note)
    return sheet.trimmed()


def _title_of(gene: GeneSelection, test: SelectionTest) -> str:
    fit = test.alternative or test.null
    assert fit is not None
    model = fit.model if test.alternative else test.test
    where = f", on the branch to {plain(test.branch, 30)}" if test.branch else ""
    omegas = [f"{name} = {value:.3g}" for name, value in fit.estimates.items() if name.partition("_")[0] == OMEGA]
    return (
        f"{plain(gene.gene)} under {plain(model)}{where}: {', '.join([*map(plain, omegas[:3]), f'p = {test.p:.2g}'])}"
    )


def _series_of(test: SelectionTest) -> list[_Series]:
    sites = test.sites
    if "p" in sites:
        surprise = -np.log10(np.maximum(np.where(sites["beta"] > sites["alpha"], sites["p"], 1.0), 1e-300))
        return [
            _Series(np.minimum(sites["beta"], _HIGHEST_RATE), 1, "nonsynonymous rate", "beta"),
            _Series(surprise, -np.log10(SIGNIFICANT), "-log10 p, positive", "p"),
        ]
    series = [_Series(sites[OMEGA], 1, "mean dN/dS", OMEGA)] if OMEGA in sites else []
    if "probability" in sites:
        series.append(_Series(sites["probability"], CONFIDENT, "probability", "probability"))
    return series


def draw_site_tests(findings: Sequence[tuple[GeneSelection, SelectionTest]]) -> Figure:
    if not findings:
        raise XrateError("none of these tests says anything of sites, so there is nothing to draw")
    sheet = Sheet()
    for number, (gene, test) in enumerate(findings):
        is_selected = np.isin(np.arange(1, gene.codons + 1), test.selected)
        kind = f"with p < {SIGNIFICANT}" if "p" in test.sites else f"above {CONFIDENT}"
        note = f"Codons {kind}: {_listed(is_selected)}"
        _draw_panels(sheet, number * _HEIGHT, _title_of(gene, test), _series_of(test), is_selected, note)
    return sheet.trimmed()
