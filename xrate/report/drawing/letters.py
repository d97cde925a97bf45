"""Grids of letters: their colours, and drawing thousands of them at once."""

from collections import Counter
from functools import cache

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
from xrate.report.drawing.sheet import BLUE, FAINT, GREEN, GREY, INK, NORMAL, ORANGE, PALETTE, PURPLE, SKY, plain

LETTER_WIDTH, LETTER_HEIGHT = 0.09, 0.145  # inches
Key = dict[str, tuple[str, str]]  # each name's letters and colour

_BASE_KEY: Key = {"A": ("a", GREEN), "C": ("c", BLUE), "G": ("g", ORANGE), "T or U": ("tu", PURPLE)}
_AMINO_KEY: Key = {name: (letters, COLOURS[name]) for name, letters in AMINO_ACIDS.items()}
_DIGITS = "0123456789"
_BACKGROUND, _BACKGROUND_MARKS = "#c4c4c4", "n=L"  # neutral, filler and loop should not catch the eye


def lighter(colour: str) -> str:
    """Light enough to read black letters on."""
    red, green, blue = (0.5 + 0.5 * part for part in to_rgb(colour))
    return to_hex((red, green, blue))


def _one_each(letters: list[str]) -> Key:
    return {letter: (letter, colour) for letter, colour in zip(sorted(letters), PALETTE, strict=False)}


def residue_key(alignment: Alignment) -> Key:
    """For letters in lower case. The kind of sequence is judged from the start of each row."""
    counts = Counter("".join(row[:2000] for row in list(alignment.rows.values())[:200]).lower())
    for blank in alignment.gaps + NO_DATA:
        del counts[blank]
    if sum(counts[base] for base in "acgtun") >= 0.9 * counts.total():
        return _BASE_KEY
    return _one_each(list(counts)) if len(counts) <= len(PALETTE) else _AMINO_KEY


def label_key(row: str, others: str = "") -> Key:
    """Colours for the marks of an annotation row, and for `others` that it might have had. Empty if it has too many."""
    marks = set(row + others) - set("._-" if "+" not in row + others else "._")
    if is_structure(row + others):
        knots = "".join(mark for mark in marks if mark.isalpha() and mark.swapcase() in marks)
        key = {"opens": (OPENERS, SKY), "closes": (CLOSERS, ORANGE)}
        return key | ({"pseudoknot": (knots, PURPLE)} if knots else {})
    if marks <= set(_DIGITS) and not marks <= set("123"):  # a scale, unless they are codon positions
        shades = {
            digit: 0.1 + 0.8 * int(digit) / max(int(max(marks & set(others), default="9")), 1)
            for digit in sorted(marks)
        }
        return {digit: (digit, to_hex(colormaps["Blues"](shade))) for digit, shade in shades.items()}
    background = [mark for mark in _BACKGROUND_MARKS if mark in marks][:1]
    key = _one_each(list(marks - set(background))) | {mark: (mark, _BACKGROUND) for mark in background}
    return key if len(key) == len(marks) else {}


def as_grid(rows: list[str]) -> np.ndarray:
    return np.array([code_points(row) for row in rows])


def painted(grid: np.ndarray, key: Key, blanks: str, is_light: bool) -> np.ndarray:
    """An image with a pixel for each letter."""
    table = np.full((128, 3), to_rgb(FAINT), np.float32)
    for letters, colour in [*key.values(), (blanks, "white")]:
        points = code_points(letters)
        table[points[points < 127]] = to_rgb(lighter(colour) if is_light else colour)
    return table[np.minimum(grid, 127)]


def consensus(grid: np.ndarray, blanks: str) -> np.ndarray:
    """Each column's commonest letter, or the first of `blanks` if it has none."""
    letters = np.setdiff1d(np.flatnonzero(np.bincount(grid.ravel())), code_points(blanks))
    best, most = np.full(grid.shape[1], ord(blanks[0]), np.uint32), np.zeros(grid.shape[1])
    for letter in letters.tolist():
        count = (grid == letter).sum(axis=0)
        best, most = np.where(count > most, letter, best), np.maximum(count, most)
    return best


@cache
def _outline(point: int) -> Path:
    """In inches, centred on the origin."""
    letter = plain(chr(point)) if point < 0x250 else "?"
    glyph = TextPath((-0.3 * NORMAL, -0.36 * NORMAL), letter, NORMAL, FontProperties(family="DejaVu Sans Mono"))
    return glyph.transformed(Affine2D().scale(1 / 72))


def draw_letters(axes: Axes, grid: np.ndarray, first_x: float, first_y: float = 0, blanks: str = "") -> None:
    """One collection for each distinct letter, with rows and columns one unit apart."""
    for point in np.setdiff1d(grid, [ord(" ")]).tolist():
        places = np.argwhere(grid == point)[:, ::-1] + (first_x, first_y)
        copies = PathCollection([_outline(point)], offsets=places, offset_transform=axes.transData)
        copies.set(transform=axes.figure.dpi_scale_trans, linewidth=0, clip_on=False, label=f"letter {chr(point)}")
        copies.set(facecolor=GREY if chr(point) in blanks else INK, in_layout=False, snap=False)
        axes.add_collection(copies, autolim=False)
