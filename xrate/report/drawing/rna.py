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
_SHADES = LinearSegmentedColormap.from_list("pairs", ["#dcebf5", BLUE, "#00263d"])
_NO_PAIRS = Pairs(np.zeros(0, int), np.zeros(0, int), np.zeros(0))

# In inches.
_WIDEST_ARCS = 10.0
_HIGHEST_ARC = 2.2
_LARGEST_DOT_PLOT = 7.5
_NARROWEST_LETTER = 0.8 * LETTER_WIDTH
_LOWEST_LETTER = 0.095


class Structure(NamedTuple):
    """The pairs of one `#=GC` row."""

    tag: str
    left: np.ndarray
    right: np.ndarray
    is_knot: np.ndarray

    @property
    def key(self) -> dict[str, str]:
        key = {}
        if len(self.left):
            key[plain(self.tag)] = INK
        if self.is_knot.any():
            key["pseudoknot"] = RED
        return key

    @property
    def colours(self) -> list[str]:
        return np.where(self.is_knot, RED, INK).tolist()


def structure_tags(alignment: Alignment) -> list[str]:
    """The row with the most brackets comes first, since others may use a few to mark regions."""
    brackets = {tag: sum(map(row.count, OPENERS)) for tag, row in alignment.gc.items() if is_structure(row)}
    return sorted(brackets, key=lambda tag: -brackets[tag])


def read_structure(alignment: Alignment, tag: str) -> Structure:
    row = alignment.gc.get(tag, "")
    pairs = all_pairs(row)
    if pairs is None:
        raise AlignmentError(f"the brackets of #=GC {tag} do not balance in {alignment.name}", alignment.origin)
    left, right = np.array(pairs, int).reshape(-1, 2).T
    nested_count = len(nested_pairs(row) or ())  # they come first
    return Structure(tag, left, right, is_knot=np.arange(len(pairs)) >= nested_count)


def _worth_drawing(pairs: Pairs) -> Pairs:
    """The likeliest come last, so that they lie on top."""
    likeliest = np.argsort(pairs.posteriors, kind="stable")[-_MOST_PAIRS:]
    chosen = likeliest[pairs.posteriors[likeliest] >= LEAST_PROBABILITY]
    return Pairs(pairs.left[chosen], pairs.right[chosen], pairs.posteriors[chosen])


def _consensus_row(alignment: Alignment) -> np.ndarray:
    """A grid of one row. Outside ASCII, a change of case may change a row's length."""
    rows = [row.upper() if row.isascii() else row for row in alignment.rows.values()]
    return consensus(as_grid(rows), alignment.gaps + NO_DATA)[None]


def _arcs(left: np.ndarray, right: np.ndarray, base: float, rise: float) -> list[np.ndarray]:
    """Half ellipses that stand on `base`, and are `rise` high for each column that they span."""
    angles = np.linspace(0, np.pi, 41)
    spans = (right - left)[:, None]
    middles = (left + right)[:, None] / 2 + 1
    x = middles - spans / 2 * np.cos(angles)
    y = base + rise * spans * np.sin(angles)
    return list(np.stack([x, y], axis=2))


def draw_arcs(alignment: Alignment, structure: Structure, probable: Pairs | None) -> Figure:
    """The structure above the consensus sequence and, if they are known, the probable pairs below it."""
    pairs = _worth_drawing(probable or _NO_PAIRS)
    roomy_column = max(LETTER_WIDTH, 4.5 / alignment.width)
    column_width = min(roomy_column, _WIDEST_ARCS / alignment.width, 0.2)
    width = column_width * alignment.width
    has_letters = column_width >= _NARROWEST_LETTER
    thickness = float(np.clip(column_width * 20, 0.35, 1.6))

    # Heights are in inches from the line of letters.
    longest_above = int(np.max(structure.right - structure.left, initial=1))
    longest_below = int(np.max(pairs.right - pairs.left, initial=1))
    rise = min(column_width / 2, _HIGHEST_ARC / max(longest_above, longest_below))
    base = 0.09 if has_letters else 0.01
    above = base + rise * longest_above + 0.05
    below = base + rise * longest_below + 0.05

    sheet = Sheet()
    axes = sheet.panel(0, 0, width, above + below, plain(alignment.name, 80))
    axes.set(xlim=(0.5, alignment.width + 0.5), ylim=(-below, above), yticks=[], xlabel="column")
    axes.spines["left"].set_visible(False)
    number_positions(axes.xaxis, width * 1.5)
    arcs = _arcs(structure.left, structure.right, base, rise)
    axes.add_collection(LineCollection(arcs, colors=structure.colours, linewidths=thickness, label="structure"))
    if has_letters:
        draw_letters(axes, _consensus_row(alignment), first_x=1)
    else:
        axes.axhline(0, color=GREY, linewidth=0.6)
    if structure.key:
        add_key(axes, structure.key)
    if probable is not None:
        shaded = LineCollection(_arcs(pairs.left, pairs.right, -base, -rise), cmap=_SHADES, norm=Normalize(0, 1))
        shaded.set(array=pairs.posteriors, linewidth=thickness, label="probabilities")
        axes.add_collection(shaded)
        scale_axes = sheet.panel(width + 0.15, max(above + below - 0.8, 0.5), 0.1, 0.8)
        scale = sheet.colorbar(shaded, scale_axes, ticks=(0, 0.5, 1), label="P(pair)")
        scale.outline.set_visible(False)
    return sheet.trimmed()


def _draw_squares(
    axes: Axes, x: np.ndarray, y: np.ndarray, sides: np.ndarray, colours: str | list[str], role: str
) -> None:
    """At columns counted from 0, on axes that count from 1."""
    centres = np.column_stack([x, y]) + 1
    unit_square = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)]) / 2
    corners = centres[:, None] + sides[:, None, None] * unit_square
    squares = PolyCollection(list(corners))
    squares.set(facecolor=colours, linewidth=0, label=role)
    axes.add_collection(squares, autolim=False)


def draw_dots(alignment: Alignment, structure: Structure, probable: Pairs) -> Figure:
    """Above the diagonal, a square's area is a pair's probability. Below it is the structure."""
    side = float(np.clip(alignment.width * 0.13, 2.0, _LARGEST_DOT_PLOT))
    column_width = side / alignment.width
    start = 0.5
    end = alignment.width + 0.5

    sheet = Sheet()
    axes = sheet.panel(0, 0, side, side)
    axes.set(xlim=(start, end), ylim=(end, start), xlabel="column", ylabel="column", axisbelow=True)
    axes.spines[:].set_visible(True)
    for axis in (axes.xaxis, axes.yaxis):
        number_positions(axis, side * 1.5)
    axes.grid(color=FAINT, linewidth=0.5)
    axes.plot([start, end], [start, end], color=GREY, linewidth=0.6)

    # In a long alignment a column is too narrow to see, so all squares are enlarged alike.
    full_side = max(0.95, 0.025 / column_width)
    pairs = _worth_drawing(probable)
    _draw_squares(axes, pairs.right, pairs.left, full_side * np.sqrt(pairs.posteriors), BLUE, "probabilities")
    full_sides = np.full(len(structure.left), full_side)
    _draw_squares(axes, structure.left, structure.right, full_sides, structure.colours, "structure")

    title_top = 0.0
    if column_width >= _NARROWEST_LETTER:
        letters = _consensus_row(alignment)
        clearance = 0.08 / column_width
        draw_letters(axes, letters, first_x=1, first_y=start - clearance)
        if column_width >= _LOWEST_LETTER:
            draw_letters(axes, letters.T, first_x=end + clearance, first_y=1)
        title_top = -0.18
    sheet.panel(0, title_top, side, 0.01, plain(alignment.name, 80), bare=True)

    key_axes = sheet.panel(side + 0.2, 0, 0.1, 0.2, bare=True)
    write(key_axes, 0, 0.7, "area is probability", SMALL)
    add_key(key_axes, {"probable pairs": BLUE} | structure.key, bbox_to_anchor=(0, 0.2), borderpad=0)
    return sheet.trimmed()
