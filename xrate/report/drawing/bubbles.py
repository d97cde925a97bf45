"""Substitution rates as bubbles, and the rates of two grammars against each other."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from xrate.infer.model import Model
from xrate.model.chain import Chain
from xrate.model.errors import GrammarError, Origin, some_of, suggestion
from xrate.model.grammar import Grammar
from xrate.report.drawing.changes import COLOURS, Changes, joint_name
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

MOST_STATES = 256
_PAGE_WIDTH = 12.0
_CELL_BUDGET = 3 * 64**2  # three codon matrices
_MOST_PANELS = 12
_FULL_CELL = 0.98  # the largest bubble's diameter, in cells
_DECADES = 6  # training leaves a rate that was never seen near zero, which would squeeze the rest of a scatter


class Subject(NamedTuple):
    title: str
    grammar: Grammar
    genetic_code: str


def _is_wanted(chain: Chain, wanted: Sequence[str]) -> bool:
    return not wanted or bool({joint_name(chain.terminals), *chain.terminals} & set(wanted))


def _chosen(subject: Subject, wanted: Sequence[str]) -> list[Changes]:
    grammar = subject.grammar
    drawable = [
        (chain, process)
        for chain, process in zip(grammar.chains, Model(grammar).as_written.processes, strict=True)
        if _is_wanted(chain, wanted) and chain.space.size <= MOST_STATES and process.initial.any()
    ]
    if not drawable:
        what = f"called {some_of(wanted)} " if wanted else ""
        raise GrammarError(f"there is no chain {what}of at most {MOST_STATES} states", Origin(grammar.origin.path))
    if not wanted:
        cells = np.cumsum([chain.space.size**2 for chain, _ in drawable])
        drawable = drawable[: np.clip(np.count_nonzero(cells <= _CELL_BUDGET), 1, _MOST_PANELS)]
    return [Changes.of(grammar, chain, process, subject.genetic_code) for chain, process in drawable]


def _panels(subjects: Sequence[Subject], wanted: Sequence[str]) -> tuple[list[list[Changes]], dict[Changes, str], str]:
    """Each grammar's chains, their titles, and a note of any that were left out."""
    chains = [chain for subject in subjects for chain in subject.grammar.chains]
    for name in (name for name in wanted if not any(_is_wanted(chain, [name]) for chain in chains)):
        known = dict.fromkeys(joint_name(chain.terminals) for chain in chains)
        raise GrammarError(
            f"no chain is called {name!r}{suggestion(name, known) or '; there are ' + some_of(known, 12)}"
        )
    found, titles, notes = [_chosen(subject, wanted) for subject in subjects], dict[Changes, str](), []
    for (title, grammar, _), own in zip(subjects, found, strict=True):
        titles |= {chain: plain(title, 28) + f": {plain(chain.name, 24)}" * (len(grammar.chains) > 1) for chain in own}
        if len(own) < (total := sum(_is_wanted(chain, wanted) for chain in grammar.chains)):
            notes.append(f"{len(own)} of the {total:,} chains of {plain(title)}")
    return found, titles, f"Shown: {'; '.join(notes)}." if notes else ""


def _matched(first: Sequence[Changes], second: Sequence[Changes]) -> Iterator[tuple[Changes, Changes]]:
    """Each chain with the other grammar's of the same kind: the one of its name, or else the next in order."""
    for kind in dict.fromkeys(chain.scheme.name for chain in first):
        ours, theirs = ([chain for chain in side if chain.scheme.name == kind] for side in (first, second))
        if len(ours) == 1 or len(theirs) == 1:
            yield from ((one, other) for one in ours for other in theirs)
        elif namesakes := [(one, other) for one in ours for other in theirs if one.name == other.name]:
            yield from namesakes
        else:
            yield from zip(ours, theirs, strict=False)


def _cell_size(states: int) -> float:
    return 0.32 if states <= 5 else 0.19 if states <= 16 else 0.155 if states <= 24 else 0.125


def _bubbles(axes: Axes, places: np.ndarray, shares: np.ndarray, colours: Sequence[str] | str, role: str) -> None:
    """A share of 1 fills a cell."""
    diameters = _FULL_CELL * np.sqrt(shares)
    circles = EllipseCollection(
        diameters, diameters, 0, units="xy", offsets=places, offset_transform=axes.transData, zorder=3
    )
    circles.set(facecolor=colours, linewidth=0, clip_on=False, label=role)
    axes.add_collection(circles, autolim=False)


def _runs(names: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    start = 0
    for name, members in groupby(names):
        end = start + len(list(members))
        yield name, start, end
        start = end


def _distributions(chain: Changes) -> dict[str, np.ndarray]:
    is_stationary = np.allclose(chain.initial, chain.equilibrium, rtol=0.01, atol=1e-4)
    return {"equilibrium": chain.equilibrium} | ({} if is_stationary else {"initial": chain.initial})


def _label_states(axes: Axes, chain: Changes, cell: float) -> float:
    """Name the rows and columns, and rule off their groups. Returns how many cells the names take above."""
    count, size = len(chain.states), NORMAL if cell > 0.15 else SMALL
    is_long = max(map(len, chain.labels)) > 1
    for k, label in enumerate(map(plain, chain.labels)):
        write(axes, -0.5 - 0.04 / cell, k, label, size, ha="right", family="monospace")
        write(
            axes,
            k,
            -0.5 - 0.04 / cell,
            label,
            size,
            ha="center",
            va="bottom",
            family="monospace",
            rotation=90 * is_long,
        )
    classes = [state.hidden for state in chain.states]
    groups = [chain.scheme.group(state.word) for state in chain.states]
    for names, colour in ((groups, FAINT), (classes, GREY)):
        cuts = [start - 0.5 for _, start, _ in _runs(names)][1:] + ([-0.5, count - 0.5] if names is classes else [])
        lines = [[(cut, -0.5), (cut, count - 0.5)] for cut in cuts]
        lines += [[point[::-1] for point in line] for line in lines]
        axes.add_collection(LineCollection(lines, colors=colour, linewidths=0.6, clip_on=False), autolim=False)
    margin = 0.5 + (0.08 + 0.065 * max(map(len, chain.labels)) + 0.04 * (not is_long)) / cell
    outer = classes if any(classes) else groups if chain.scheme.name == "codons" else []
    for name, start, end in _runs(outer):
        middle, text = (start + end - 1) / 2, f"class {plain(name, 12)}" if outer is classes else name
        write(axes, middle, -margin, text, size, ha="center", va="bottom", weight="bold")
        write(axes, -margin, middle, text, size, ha="right", weight="bold", rotation=90 * (outer is classes))
    return margin + bool(outer) * 0.14 / cell


def _draw_matrix(axes: Axes, chain: Changes, title: str, cell: float, largest: float, commonest: float) -> None:
    count = len(chain.states)
    axes.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
    sources, targets = np.nonzero(chain.rates)
    colours = [COLOURS[kind] for kind in chain.kinds[sources, targets]]
    _bubbles(axes, np.column_stack([targets, sources]), chain.rates[sources, targets] / largest, colours, "rates")
    for k, (name, shares) in enumerate(_distributions(chain).items()):
        row = count + k + 0.08 / cell
        _bubbles(axes, np.column_stack([np.arange(count), np.full(count, row)]), shares / commonest, INK, name)
        write(axes, -0.5 - 0.04 / cell, row, name, SMALL, ha="right")
    write(axes, 0, row + 0.5, " ", 1)  # trimming sees text, but not the extent of circles
    margin = _label_states(axes, chain, cell)
    write(axes, -0.5, -margin - 0.2 / cell, title, LARGE, va="bottom")
    write(axes, -0.5, -margin - 0.04 / cell, f"mean rate {chain.mean_rate:.3g}", SMALL, va="bottom")


def _kinds_key(chains: Sequence[Changes]) -> dict[str, str]:
    used = {kind for chain in chains for kind in chain.kinds.flat}
    return {kind: colour for kind, colour in COLOURS.items() if kind in used}


def _draw_key(axes: Axes, chains: Sequence[Changes], cell: float, largest: float, commonest: float) -> None:
    """The axes are one cell square."""
    axes.set(xlim=(-0.5, 0.5), ylim=(0.5, -0.5))
    step = max(1, 0.17 / cell)
    for k, (name, most) in enumerate((("rate", largest), ("frequency", commonest))):
        scale = round_down(most)
        _bubbles(axes, np.array([[0, k * step]]), np.array([scale / most]), GREY, f"{name} scale")
        write(axes, 0.5 + 0.05 / cell, k * step, f"{name} {scale:g}")
    if colours := _kinds_key(chains):
        add_key(axes, colours, bbox_to_anchor=(0, -step - 0.1 / cell), borderpad=0)
    write(axes, -0.5, -0.5 - 0.1 / cell, "from row to column", SMALL)


def _draw_family(sheet: Sheet, top: float, panels: Sequence[tuple[str, Changes]], across: int | None) -> float:
    """Chains of one kind, on one scale and with one key. Returns where they end."""
    chains = [chain for _, chain in panels]
    count = max(len(chain.states) for chain in chains)
    cell = _cell_size(count)
    largest = max(chain.rates.max() for chain in chains) or 1.0
    commonest = max(shares.max() for chain in chains for shares in _distributions(chain).values())
    pitch = max(count * cell + 0.8, *(text_width(title, LARGE) + 0.3 for title, _ in panels))
    across = min(across or max(int(_PAGE_WIDTH // pitch), 1), len(panels))
    height = count * cell + 2 * cell + 0.85 + 0.2 * (cell < 0.15)
    for k, (title, chain) in enumerate(panels):
        side = len(chain.states) * cell
        axes = sheet.panel(k % across * pitch, top + k // across * height, side, side, bare=True)
        _draw_matrix(axes, chain, title, cell, largest, commonest)
    key = sheet.panel((across - 1) * pitch + count * cell + 0.25, top + 0.17, cell, cell, bare=True)
    _draw_key(key, chains, cell, largest, commonest)
    return top + math.ceil(len(panels) / across) * height + 0.15


def _with_note(sheet: Sheet, top: float, note: str) -> Sheet:
    if note:
        write(sheet.panel(0, top, 0.1, 0.1, bare=True), 0, 0, note)
    return sheet.trimmed()


def draw_rates(subjects: Sequence[Subject], wanted: Sequence[str]) -> Figure:
    found, titles, note = _panels(subjects, wanted)
    sheet, top = Sheet(), 0.0
    for kind in dict.fromkeys(chain.scheme.name for own in found for chain in own):
        columns = [family for own in found if (family := [chain for chain in own if chain.scheme.name == kind])]
        is_table = len(columns) > 1 and len(set(map(len, columns))) == 1
        ordered = [chain for line in (zip(*columns, strict=True) if is_table else columns) for chain in line]
        top = _draw_family(
            sheet, top, [(titles[chain], chain) for chain in ordered], len(columns) if is_table else None
        )
    return _with_note(sheet, top - 0.8, note)


def _draw_points(axes: Axes, one: Changes, other: Changes) -> None:
    shared = [state for state in one.states if state in other.states]
    ours, theirs = (np.ix_(*[[chain.states.index(state) for state in shared]] * 2) for chain in (one, other))
    x, y, kinds = one.rates[ours], other.rates[theirs], one.kinds[ours]
    floor = max(x.max(), y.max()) * 10.0**-_DECADES
    both = (x > floor) & (y > floor)
    colours = [COLOURS[kind] for kind in kinds[both]]
    axes.scatter(x[both], y[both], 24 if both.sum() < 50 else 9, colours, alpha=0.7, linewidths=0, label="rates")
    shown = np.concatenate([x[both], y[both]]) if both.any() else np.ones(1)
    limits = min(shown.min() / 1.5, shown.max() / 10), shown.max() * 1.5
    axes.plot(limits, limits, color=GREY, linewidth=0.6, zorder=0)
    axes.set(xscale="log", yscale="log", xlim=limits, ylim=limits)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if limits[1] < 100 * limits[0] else (1,), numticks=12))
        axis.set_major_formatter("{x:g}")
    axes.tick_params(which="minor", labelbottom=False, labelleft=False)
    lacking = np.count_nonzero((x > floor) != (y > floor))
    summary = f"{both.sum():,} rates" + (f"; {lacking:,} more are near zero in one" if lacking else "")
    write(axes, 0, 1.04, summary, SMALL, transform=axes.transAxes)
    add_key(axes, _kinds_key([one]))


def draw_scatter(subjects: Sequence[Subject], wanted: Sequence[str]) -> Figure:
    found, titles, note = _panels(subjects, wanted)
    pairs = [(one, other) for one, other in _matched(*found) if set(one.states) & set(other.states)]
    if not pairs:
        raise GrammarError(f"{subjects[0].title} and {subjects[1].title} have no chains with the same states")
    sheet = Sheet()
    for k, (one, other) in enumerate(pairs):
        axes = sheet.panel(k % 2 * 5.4, k // 2 * 3.8, 3, 3)
        _draw_points(axes, one, other)
        axes.set(xlabel=f"rate in {titles[one]}", ylabel=f"rate in {titles[other]}")
    return _with_note(sheet, math.ceil(len(pairs) / 2) * 3.8 - 0.2, note)
