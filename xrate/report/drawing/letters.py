"""Grids of letters: their colours, and drawing thousands of them at once. A grid is an array of code points."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex, to_rgb
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from xrate.model.alignment import NO_DATA, Alignment
from xrate.model.structure import CLOSERS, OPENERS, is_structure
from xrate.model.text import code_points
from xrate.report.drawing.changes import AMINO_ACIDS, COLOURS
from xrate.report.drawing.sheet import (
    BLUE,
    FAINT,
    GREEN,
    GREY,
    INK,
    NORMAL,
    ORANGE,
    PALETTE,
    POINTS_PER_INCH,
    PURPLE,
    SILVER,
    SKY,
    plain,
)

LETTER_WIDTH = 0.09  # inches
LETTER_HEIGHT = 0.145

_DIGITS = set("0123456789")
_CODON_POSITIONS = set("123")
_QUIET_MARKS = "n=L"  # neutral, filler and loop should not catch the eye
_LAST_ASCII = 127
_END_OF_LATIN = 0x250  # the font has every letter below this


class Paint(NamedTuple):
    letters: str
    colour: str


Key = dict[str, Paint]  # by the name that a legend shows

BASE_KEY: Key = {"A": Paint("a", GREEN), "C": Paint("c", BLUE), "G": Paint("g", ORANGE), "T or U": Paint("tu", PURPLE)}
_AMINO_ACID_KEY: Key = {name: Paint(letters, COLOURS[name]) for name, letters in AMINO_ACIDS.items()}


def lighter(colour: str) -> str:
    """Light enough to read black letters on."""
    red, green, blue = (0.5 + 0.5 * part for part in to_rgb(colour))
    return to_hex((red, green, blue))


def _one_colour_each(letters: Iterable[str]) -> Key:
    """For as many as the palette has colours."""
    return {letter: Paint(letter, colour) for letter, colour in zip(sorted(letters), PALETTE, strict=False)}


def residue_key(alignment: Alignment) -> Key:
    """For letters in lower case. The kind of sequence is judged from the starts of the first rows."""
    sample = "".join(row[:2000] for row in islice(alignment.rows.values(), 200))
    counts = Counter(sample.lower())
    for blank in alignment.gaps + NO_DATA:
        del counts[blank]
    if sum(counts[base] for base in "acgtun") >= 0.9 * counts.total():
        return BASE_KEY
    if len(counts) <= len(PALETTE):
        return _one_colour_each(counts)
    return _AMINO_ACID_KEY


def _structure_key(marks: Collection[str]) -> Key:
    key = {"opens": Paint(OPENERS, SKY), "closes": Paint(CLOSERS, ORANGE)}
    knots = "".join(mark for mark in marks if mark.isalpha() and mark.swapcase() in marks)
    if knots:
        key["pseudoknot"] = Paint(knots, PURPLE)
    return key


def _scale_key(digits: Iterable[str], darkest: int) -> Key:
    key = {}
    for digit in sorted(digits):
        shade = 0.1 + 0.8 * int(digit) / max(darkest, 1)
        key[digit] = Paint(digit, to_hex(colormaps["Blues"](shade)))
    return key


def label_key(row: str, possible: str, colours: dict[str, str]) -> Key:
    """Colours for the marks of an annotation row, and for others that were `possible`. Empty if there are too many.

    `colours` has those that marks got in the figure's other rows, and gains this row's.
    """
    marks = set(row + possible) - set("._")
    if "+" not in marks:  # with a plus, a minus is a strand
        marks.discard("-")
    if is_structure(row + possible):
        return _structure_key(marks)
    if marks <= _DIGITS and not marks <= _CODON_POSITIONS:
        darkest = max(marks & set(possible), default="9")
        return _scale_key(marks, int(darkest))
    quiet = next((mark for mark in _QUIET_MARKS if mark in marks), None)
    loud = sorted(marks - {quiet})
    if len(loud) > len(PALETTE):
        return {}
    if quiet:
        colours.setdefault(quiet, SILVER)
    for mark in loud:
        taken_here = {colours.get(other) for other in marks}
        free = [colour for colour in PALETTE if colour not in taken_here]
        if mark not in colours:
            colours[mark] = min(free, key=list(colours.values()).count)
    return {mark: Paint(mark, colours[mark]) for mark in [*loud, *filter(None, [quiet])]}


def as_grid(rows: list[str]) -> np.ndarray:
    return np.array([code_points(row) for row in rows])


def painted(grid: np.ndarray, key: Key, blanks: str, is_light: bool) -> np.ndarray:
    """An image with a pixel for each letter. Blanks are white, and letters that the key lacks are faint."""
    pixel_of = np.full((_LAST_ASCII + 1, 3), to_rgb(FAINT), np.float32)
    for letters, colour in [*key.values(), Paint(blanks, "white")]:
        points = code_points(letters)
        pixel_of[points[points < _LAST_ASCII]] = to_rgb(lighter(colour) if is_light else colour)
    return pixel_of[np.minimum(grid, _LAST_ASCII)]


def consensus(grid: np.ndarray, blanks: str) -> np.ndarray:
    """Each column's commonest letter, or the first of `blanks` if it has none."""
    present = np.flatnonzero(np.bincount(grid.ravel()))
    commonest = np.full(grid.shape[1], ord(blanks[0]), np.uint32)
    highest_counts = np.zeros(grid.shape[1])
    for letter in np.setdiff1d(present, code_points(blanks)).tolist():
        counts = (grid == letter).sum(axis=0)
        commonest[counts > highest_counts] = letter
        highest_counts = np.maximum(counts, highest_counts)
    return commonest


@cache
def _outline(point: int) -> Path:
    """In inches, centred on the origin."""
    letter = plain(chr(point)) if point < _END_OF_LATIN else "?"
    glyph = TextPath((-0.3 * NORMAL, -0.36 * NORMAL), letter, NORMAL, FontProperties(family="DejaVu Sans Mono"))
    return glyph.transformed(Affine2D().scale(1 / POINTS_PER_INCH))


def draw_letters(axes: Axes, grid: np.ndarray, first_x: float, first_y: float = 0, blanks: str = "") -> None:
    """One collection for each distinct letter, with rows and columns one unit apart."""
    for point in np.setdiff1d(grid, [ord(" ")]).tolist():
        rows, columns = np.nonzero(grid == point)
        places = np.column_stack([first_x + columns, first_y + rows])
        copies = PathCollection([_outline(point)], offsets=places, offset_transform=axes.transData)
        copies.set(
            transform=axes.figure.dpi_scale_trans,
            facecolor=GREY if chr(point) in blanks else INK,
            linewidth=0,
            label=f"letter {chr(point)}",
            clip_on=False,
            in_layout=False,
            snap=False,
        )
        axes.add_collection(copies, autolim=False)
