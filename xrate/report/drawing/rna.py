"""RNA structures: arcs over the columns, and a dot plot of pair probabilities."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from xrate.infer.pairs import Pairs
from xrate.model.alignment import NO_DATA, Alignment
from xrate.model.errors import AlignmentError
from xrate.model.structure import OPENERS, all_pairs, is_structure, nested_pairs
from xrate.report.drawing.letters import LETTER_WIDTH, as_grid, consensus, draw_letters
from xrate.report.drawing.sheet import BLUE, FAINT, GREY, INK, RED, SMALL, Sheet, add_key, plain, write
from xrate.report.drawing.tracks import number_positions

LEAST_PROBABILITY = 0.01
_MOST_PAIRS = 20_000
_WIDEST, _LARGEST_SQUARE, _HIGHEST_ARC = 10.0, 7.5, 2.2  # inches
_SHADES = LinearSegmentedColormap.from_list("pairs", ["#dcebf5", BLUE, "#00263d"])
_NO_PAIRS = Pairs(np.zeros(0, int), np.zeros(0, int), np.zeros(0))


class Structure(NamedTuple):
    """The [pair, side] columns of a row's pairs, and whether each is a pseudoknot."""

    tag: str
    pairs: np.ndarray
    is_knot: np.ndarray

    @property
    def key(self) -> dict[str, str]:
        nested = {plain(self.tag): INK} if len(self.pairs) else {}
        return nested | ({"pseudoknot": RED} if self.is_knot.any() else {})

    @property
    def colours(self) -> list[str]:
        return np.where(self.is_knot, RED, INK).tolist()


def structure_tags(alignment: Alignment) -> list[str]:
    """The row with the most brackets comes first, since others may use a few to mark regions."""
    tags = [tag for tag, row in alignment.gc.items() if is_structure(row)]
    return sorted(tags, key=lambda tag: -sum(map(alignment.gc[tag].count, OPENERS)))


def read_structure(alignment: Alignment, tag: str) -> Structure:
    row = alignment.gc.get(tag, "")
    if (pairs := all_pairs(row)) is None:
        raise AlignmentError(f"the brackets of #=GC {tag} do not balance in {alignment.name}", alignment.origin)
    return Structure(tag, np.array(pairs, int).reshape(-1, 2), np.arange(len(pairs)) >= len(nested_pairs(row) or ()))


def _worth_drawing(pairs: Pairs) -> Pairs:
    """The likeliest come last, so that they lie on top."""
    order = np.argsort(pairs.posteriors, kind="stable")[-_MOST_PAIRS:]
    return Pairs(*(part[order[pairs.posteriors[order] >= LEAST_PROBABILITY]] for part in pairs))


def _consensus(alignment: Alignment) -> np.ndarray:
    rows = [row.upper() if row.isascii() else row for row in alignment.rows.values()]
    return consensus(as_grid(rows), alignment.gaps + NO_DATA)[None]


def _arcs(left: np.ndarray, right: np.ndarray, base: float, rise: float) -> list[np.ndarray]:
    """Half ellipses that stand on `base`, and are `rise` high for each column that they span."""
    angles, spans = np.linspace(0, np.pi, 41), (right - left)[:, None]
    x = (left + right)[:, None] / 2 + 1 - spans / 2 * np.cos(angles)
    return list(np.stack([x, base + rise * spans * np.sin(angles)], axis=2))


def draw_arcs(alignment: Alignment, structure: Structure, probable: Pairs | None) -> Figure:
    """The structure above the consensus sequence and, if they are known, the probable pairs below it."""
    pairs, (left, right) = _worth_drawing(probable or _NO_PAIRS), structure.pairs.T
    column = min(max(LETTER_WIDTH, 4.5 / alignment.width), _WIDEST / alignment.width, 0.2)
    width, has_letters = column * alignment.width, column >= 0.8 * LETTER_WIDTH
    above, below = (int(np.max(spans, initial=1)) for spans in (right - left, pairs.right - pairs.left))
    rise, base = min(column / 2, _HIGHEST_ARC / max(above, below)), 0.09 if has_letters else 0.01
    top, bottom = base + rise * above + 0.05, base + rise * below + 0.05
    thickness = min(max(column * 20, 0.35), 1.6)

    sheet = Sheet()
    axes = sheet.panel(0, 0, width, top + bottom, plain(alignment.name, 80))
    axes.set(xlim=(0.5, alignment.width + 0.5), ylim=(-bottom, top), yticks=[], xlabel="column")
    axes.spines["left"].set_visible(False)
    number_positions(axes.xaxis, width * 1.5)
    arcs = _arcs(left, right, base, rise)
    axes.add_collection(LineCollection(arcs, colors=structure.colours, linewidths=thickness, label="structure"))
    if has_letters:
        draw_letters(axes, _consensus(alignment), 1)
    else:
        axes.axhline(0, color=GREY, linewidth=0.6)
    if structure.key:
        add_key(axes, structure.key)
    if probable is not None:
        lines = LineCollection(_arcs(pairs.left, pairs.right, -base, -rise), cmap=_SHADES, norm=Normalize(0, 1))
        lines.set(array=pairs.posteriors, linewidth=thickness, label="probabilities")
        axes.add_collection(lines)
        scale = sheet.panel(width + 0.15, max(top + bottom - 0.8, 0.5), 0.1, 0.8)
        sheet.colorbar(lines, scale, ticks=(0, 0.5, 1), label="P(pair)").outline.set_visible(False)
    return sheet.trimmed()


def _squares(axes: Axes, x: np.ndarray, y: np.ndarray, sides: np.ndarray, colours: str | list[str], role: str) -> None:
    corners = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)]) / 2
    squares = PolyCollection(list(np.column_stack([x, y])[:, None] + 1 + sides[:, None, None] * corners))
    squares.set(facecolor=colours, linewidth=0, label=role)
    axes.add_collection(squares, autolim=False)


def draw_dots(alignment: Alignment, structure: Structure, probable: Pairs) -> Figure:
    """Above the diagonal, a square's area is a pair's probability. Below it is the structure."""
    count, pairs = alignment.width, _worth_drawing(probable)
    side = min(max(count * 0.13, 2.0), _LARGEST_SQUARE)
    # In a long alignment a column is too narrow to see, so all squares are enlarged alike.
    full = max(0.95, 0.025 * count / side)
    sheet = Sheet()
    axes = sheet.panel(0, 0, side, side)
    axes.set(xlim=(0.5, count + 0.5), ylim=(count + 0.5, 0.5), xlabel="column", ylabel="column", axisbelow=True)
    axes.spines[:].set_visible(True)
    for axis in (axes.xaxis, axes.yaxis):
        number_positions(axis, side * 1.5)
    axes.grid(color=FAINT, linewidth=0.5)
    axes.plot([0.5, count + 0.5], [0.5, count + 0.5], color=GREY, linewidth=0.6)
    _squares(axes, pairs.right, pairs.left, full * np.sqrt(pairs.posteriors), BLUE, "probabilities")
    left, right = structure.pairs.T
    _squares(axes, left, right, np.full(len(left), full), structure.colours, "structure")
    has_letters = side / count >= 0.8 * LETTER_WIDTH
    if has_letters:
        draw_letters(axes, _consensus(alignment), 1, 0.5 - 0.08 * count / side)
    if has_letters and side / count >= 0.095:
        draw_letters(axes, _consensus(alignment).T, count + 0.5 + 0.08 * count / side, 1)
    sheet.panel(0, -0.18 * has_letters, side, 0.01, plain(alignment.name, 80), bare=True)
    key = sheet.panel(side + 0.2, 0, 0.1, 0.2, bare=True)
    write(key, 0, 0.7, "area is probability", SMALL)
    add_key(key, {"probable pairs": BLUE} | structure.key, bbox_to_anchor=(0, 0.2), borderpad=0)
    return sheet.trimmed()
