"""Substitution rates as bubbles, and the rates of two grammars against each other."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from xrate.model.errors import GrammarError
from xrate.report.drawing.chains import Subject, by_scheme, choose_chains, matched_chains
from xrate.report.drawing.changes import CODONS, COLOURS, Changes
from xrate.report.drawing.sheet import (
    FAINT,
    GREY,
    INK,
    LARGE,
    NORMAL,
    SMALL,
    Sheet,
    add_key,
    plain,
    round_down,
    text_width,
    write,
)

_PAGE_WIDTH = 12.0  # inches
_FULL_DIAMETER = 0.98  # of the largest bubble, in cells
_DECADES = 6  # training leaves a rate that was never seen near zero, which would squeeze the rest of a scatter


class _Scale(NamedTuple):
    """Shared by the chains of one kind. A matrix's axes count cells, so inches are divided by `cell`."""

    cell: float  # inches
    highest_rate: float  # fills a cell
    highest_frequency: float  # fills a cell

    @property
    def is_cramped(self) -> bool:
        return self.cell < 0.15

    @property
    def label_edge(self) -> float:
        """Where the names of rows and columns end, just outside the matrix."""
        return -0.5 - 0.04 / self.cell


class _Run(NamedTuple):
    """Neighbouring states with one name."""

    name: str
    start: int
    end: int


def _runs(names: Sequence[str]) -> Iterator[_Run]:
    start = 0
    for name, members in groupby(names):
        end = start + len(list(members))
        yield _Run(name, start, end)
        start = end


def _distributions(chain: Changes) -> dict[str, np.ndarray]:
    """The initial distribution is shown only if it is not the equilibrium."""
    distributions = {"equilibrium": chain.equilibrium}
    if not np.allclose(chain.initial, chain.equilibrium, rtol=0.01, atol=1e-4):
        distributions["initial"] = chain.initial
    return distributions


def _cell_size(states: int) -> float:
    for most_states, inches in ((5, 0.32), (16, 0.19), (24, 0.155)):
        if states <= most_states:
            return inches
    return 0.125


def _scale_for(chains: Sequence[Changes]) -> _Scale:
    frequencies = [shares for chain in chains for shares in _distributions(chain).values()]
    return _Scale(
        cell=_cell_size(max(len(chain.states) for chain in chains)),
        highest_rate=max(chain.rates.max() for chain in chains) or 1.0,
        highest_frequency=max(shares.max() for shares in frequencies),
    )


def _draw_bubbles(axes: Axes, places: np.ndarray, shares: np.ndarray, colours: Sequence[str] | str, role: str) -> None:
    """A share of 1 fills a cell."""
    diameters = _FULL_DIAMETER * np.sqrt(shares)
    circles = EllipseCollection(diameters, diameters, 0, units="xy", offsets=places, offset_transform=axes.transData)
    circles.set(facecolor=colours, linewidth=0, clip_on=False, label=role, zorder=3)
    axes.add_collection(circles, autolim=False)


def _rule_off(axes: Axes, before_states: Sequence[int], count: int, colour: str) -> None:
    """A line down and a line across the matrix before each of these states."""
    cuts = [state - 0.5 for state in before_states]
    down = [[(cut, -0.5), (cut, count - 0.5)] for cut in cuts]
    across = [[(-0.5, cut), (count - 0.5, cut)] for cut in cuts]
    axes.add_collection(LineCollection(down + across, colors=colour, linewidths=0.6, clip_on=False), autolim=False)


def _label_states(axes: Axes, chain: Changes, scale: _Scale) -> float:
    """Name the rows and columns, and rule off their groups. Returns how many cells the names take above."""
    count = len(chain.states)
    longest_label = max(map(len, chain.labels))
    font: dict[str, Any] = {"size": SMALL if scale.is_cramped else NORMAL}
    turn = 90 if longest_label > 1 else 0
    for state, label in enumerate(map(plain, chain.labels)):
        write(axes, scale.label_edge, state, label, ha="right", family="monospace", **font)
        write(axes, state, scale.label_edge, label, ha="center", va="bottom", family="monospace", rotation=turn, **font)
    label_inches = 0.08 + 0.065 * longest_label
    if not turn:
        label_inches += 0.04
    margin = 0.5 + label_inches / scale.cell

    groups = list(_runs([chain.scheme.group(state.word) for state in chain.states]))
    classes = list(_runs([state.hidden_class for state in chain.states]))
    _rule_off(axes, [run.start for run in groups[1:]], count, FAINT)
    _rule_off(axes, [*(run.start for run in classes), count], count, GREY)

    # Beyond the states' own names go those of hidden classes, or else of amino acids.
    if any(run.name for run in classes):
        headings = [run._replace(name=f"class {plain(run.name, 12)}") for run in classes]
        turn = 90
    elif chain.scheme.name == CODONS:
        headings = groups
        turn = 0
    else:
        return margin
    for heading in headings:
        middle = (heading.start + heading.end - 1) / 2
        write(axes, middle, -margin, heading.name, ha="center", va="bottom", weight="bold", **font)
        write(axes, -margin, middle, heading.name, ha="right", weight="bold", rotation=turn, **font)
    return margin + 0.14 / scale.cell


def _draw_matrix(axes: Axes, chain: Changes, title: str, scale: _Scale) -> None:
    count = len(chain.states)
    axes.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
    sources, targets = np.nonzero(chain.rates)
    colours = [COLOURS[kind] for kind in chain.kinds[sources, targets]]
    shares = chain.rates[sources, targets] / scale.highest_rate
    _draw_bubbles(axes, np.column_stack([targets, sources]), shares, colours, "rates")

    for number, (name, frequencies) in enumerate(_distributions(chain).items()):
        row = count + number + 0.08 / scale.cell
        places = np.column_stack([np.arange(count), np.full(count, row)])
        _draw_bubbles(axes, places, frequencies / scale.highest_frequency, INK, name)
        write(axes, scale.label_edge, row, name, SMALL, ha="right")
    write(axes, 0, row + 0.5, " ", 1)  # trimming sees text, but not the extent of circles

    margin = _label_states(axes, chain, scale)
    write(axes, -0.5, -margin - 0.2 / scale.cell, title, LARGE, va="bottom")
    write(axes, -0.5, -margin - 0.04 / scale.cell, f"mean rate {chain.mean_rate:.3g}", SMALL, va="bottom")


def _colours_used(chains: Sequence[Changes]) -> dict[str, str]:
    used = {kind for chain in chains for kind in chain.kinds.flat}
    return {kind: colour for kind, colour in COLOURS.items() if kind in used}


def _draw_key(axes: Axes, chains: Sequence[Changes], scale: _Scale) -> None:
    """The axes are one cell square."""
    axes.set(xlim=(-0.5, 0.5), ylim=(0.5, -0.5))
    line = max(1, 0.17 / scale.cell)
    for y, name, highest in ((0, "rate", scale.highest_rate), (line, "frequency", scale.highest_frequency)):
        example = round_down(highest)
        _draw_bubbles(axes, np.array([[0, y]]), np.array([example / highest]), GREY, f"{name} scale")
        write(axes, 0.5 + 0.05 / scale.cell, y, f"{name} {example:g}")
    colours = _colours_used(chains)
    if colours:
        add_key(axes, colours, bbox_to_anchor=(0, -line - 0.1 / scale.cell), borderpad=0)
    write(axes, -0.5, -0.5 - 0.1 / scale.cell, "from row to column", SMALL)


def _draw_kind(sheet: Sheet, top: float, by_grammar: Sequence[list[Changes]], titles: Mapping[Changes, str]) -> float:
    """Chains of one kind, on one scale and with one key. Returns where they end.

    If the grammars have equally many, each grammar gets a column.
    """
    is_table = len(by_grammar) > 1 and len(set(map(len, by_grammar))) == 1
    lines = zip(*by_grammar, strict=True) if is_table else by_grammar
    chains = [chain for line in lines for chain in line]

    scale = _scale_for(chains)
    widest = max(len(chain.states) for chain in chains) * scale.cell
    longest_title = max(text_width(titles[chain], LARGE) for chain in chains)
    column_pitch = max(widest + 0.8, longest_title + 0.3)
    row_pitch = widest + 2 * scale.cell + 0.85
    if scale.is_cramped:
        row_pitch += 0.2
    fitting = max(int(_PAGE_WIDTH // column_pitch), 1)
    columns = len(by_grammar) if is_table else min(fitting, len(chains))

    for number, chain in enumerate(chains):
        row, column = divmod(number, columns)
        side = len(chain.states) * scale.cell
        axes = sheet.panel(column * column_pitch, top + row * row_pitch, side, side, bare=True)
        _draw_matrix(axes, chain, titles[chain], scale)
    key_left = (columns - 1) * column_pitch + widest + 0.25
    _draw_key(sheet.panel(key_left, top + 0.17, scale.cell, scale.cell, bare=True), chains, scale)
    return top + math.ceil(len(chains) / columns) * row_pitch + 0.15


def draw_rates(subjects: Sequence[Subject], wanted: Sequence[str]) -> Figure:
    chosen = choose_chains(subjects, wanted)
    by_kind: dict[str, list[list[Changes]]] = {}
    for chains in chosen.by_grammar:
        for kind, alike in by_scheme(chains).items():
            by_kind.setdefault(kind, []).append(alike)

    sheet = Sheet()
    top = 0.0
    for by_grammar in by_kind.values():
        top = _draw_kind(sheet, top, by_grammar, chosen.titles)
    if chosen.note:
        write(sheet.anchor(0, top - 0.8), 0, 0, chosen.note)
    return sheet.trimmed()


def _set_log_axes(axes: Axes, rates: np.ndarray) -> None:
    """Both alike, over at least a decade, with the line on which rates are equal."""
    if not len(rates):
        rates = np.ones(1)
    low = min(rates.min() / 1.5, rates.max() / 10)
    high = rates.max() * 1.5
    axes.plot([low, high], [low, high], color=GREY, linewidth=0.6, zorder=0)
    axes.set(xscale="log", yscale="log", xlim=(low, high), ylim=(low, high))
    ticks_in_decade = (1, 2, 5) if high < 100 * low else (1,)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=ticks_in_decade, numticks=12))
        axis.set_major_formatter("{x:g}")
    axes.tick_params(which="minor", labelbottom=False, labelleft=False)


def _draw_points(axes: Axes, one: Changes, other: Changes) -> None:
    shared = [state for state in one.states if state in other.states]
    in_one = [one.states.index(state) for state in shared]
    in_other = [other.states.index(state) for state in shared]
    x = one.rates[np.ix_(in_one, in_one)]
    y = other.rates[np.ix_(in_other, in_other)]
    kinds = one.kinds[np.ix_(in_one, in_one)]

    floor = max(x.max(), y.max()) * 10.0**-_DECADES
    is_shown = (x > floor) & (y > floor)
    count = np.count_nonzero(is_shown)
    colours = [COLOURS[kind] for kind in kinds[is_shown]]
    area = 24 if count < 50 else 9
    axes.scatter(x[is_shown], y[is_shown], area, colours, alpha=0.7, linewidths=0, label="rates")
    _set_log_axes(axes, np.concatenate([x[is_shown], y[is_shown]]))

    summary = f"{count:,} rates"
    only_in_one = np.count_nonzero((x > floor) != (y > floor))
    if only_in_one:
        summary += f"; {only_in_one:,} more are near zero in one"
    write(axes, 0, 1.04, summary, SMALL, transform=axes.transAxes)
    add_key(axes, _colours_used([one]))


def draw_scatter(subjects: Sequence[Subject], wanted: Sequence[str]) -> Figure:
    chosen = choose_chains(subjects, wanted)
    pairs = matched_chains(*chosen.by_grammar)
    if not pairs:
        raise GrammarError(f"{subjects[0].title} and {subjects[1].title} have no chains with the same states")
    columns = 2
    column_pitch = 5.4
    row_pitch = 3.8
    sheet = Sheet()
    for number, (one, other) in enumerate(pairs):
        row, column = divmod(number, columns)
        axes = sheet.panel(column * column_pitch, row * row_pitch, 3, 3)
        _draw_points(axes, one, other)
        axes.set(xlabel=f"rate in {chosen.titles[one]}", ylabel=f"rate in {chosen.titles[other]}")
    if chosen.note:
        bottom = math.ceil(len(pairs) / columns) * row_pitch
        write(sheet.anchor(0, bottom - 0.2), 0, 0, chosen.note)
    return sheet.trimmed()
