"""The cells that a parse of two or three sequences may pass through.

Cell (i, j, k) stands before letter i of the first tape, j of the second and k of the third. Cells are kept in lines:
line k * diagonals + i + j holds a run of values of i. No cell of a line can reach another, so a line fills the SIMD
lanes, and a move leads from all of its cells to one other line.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Array = np.ndarray

_EDGE = 4  # a match this close to the edge of a band may have lost a better path beyond it


class Band(NamedTuple):
    """For two sequences: the cells (i, j) with `lower[i] <= j <= upper[i]`. Neither bound ever falls."""

    lower: Array
    upper: Array

    @staticmethod
    def whole(rows: int, columns: int) -> "Band":
        return Band(np.zeros(rows + 1, np.int64), np.full(rows + 1, columns))

    @staticmethod
    def around(rows: int, columns: int, i: Array, j: Array, slack: int | None = None) -> "Band":
        """All the paths through the cells (i, j), which need not lie on one path.

        With `slack`, a path between two of them keeps that close to the diagonals on which they lie.
        """
        least = np.full(rows + 1, columns)
        most = np.zeros(rows + 1, np.int64)
        np.minimum.at(least, i, j)
        np.maximum.at(most, i, j)
        visited = np.flatnonzero(least <= most)
        row = np.arange(rows + 1)
        earlier = np.searchsorted(visited, row)
        later = np.searchsorted(visited, row, "right")
        lower = np.append(0, least[visited])[earlier]
        upper = np.append(most[visited], columns)[later]
        if slack is not None:
            leaving = lower + row - np.append(0, visited)[earlier]
            arriving = upper + row - np.append(visited, rows)[later]
            lower = np.maximum(lower, np.minimum(leaving, arriving) - slack)
            upper = np.minimum(upper, np.maximum(leaving, arriving) + slack)
        return Band(np.minimum(lower, least), np.maximum(upper, most))._closed(columns)

    def _closed(self, columns: int) -> "Band":
        lower = np.minimum.accumulate(self.lower[::-1])[::-1]
        return Band(np.maximum(lower, 0), np.minimum(np.maximum.accumulate(self.upper), columns))

    @property
    def shape(self) -> tuple[int, int]:
        """The lengths of the two sequences."""
        return len(self.lower) - 1, int(self.upper[-1])

    @property
    def cells(self) -> int:
        return int((self.upper - self.lower).sum()) + len(self.lower)

    def widened(self, margins: Array | int) -> "Band":
        """By so many cells along each anti-diagonal, on both sides. There may be a margin for each row."""
        rows, columns = self.shape
        row = np.arange(rows + 1)
        lower = self.lower[np.maximum(row - margins, 0)] - margins
        upper = self.upper[np.minimum(row + margins, rows)] + margins
        return Band(lower, upper)._closed(columns)

    def joined(self, other: "Band") -> "Band":
        return Band(np.minimum(self.lower, other.lower), np.maximum(self.upper, other.upper))

    def within(self, other: "Band") -> "Band":
        return Band(np.maximum(self.lower, other.lower), np.minimum(self.upper, other.upper))

    def diagonals(self) -> tuple[Array, Array]:
        """For each i + j, the first i in the band and the one after the last."""
        rows, columns = self.shape
        row = np.arange(rows + 1)
        diagonal = np.arange(rows + columns + 1)
        return np.searchsorted(self.upper + row, diagonal), np.searchsorted(self.lower + row, diagonal, "right")

    def near_edge(self, i: Array, j: Array) -> Array:
        """Whether each cell is close to an edge beyond which there are more cells."""
        rows, columns = self.shape
        above = np.minimum(np.minimum(i, columns - j), _EDGE)
        below = np.minimum(np.minimum(rows - i, j), _EDGE)
        return (j + above > self.upper[i - above]) | (j - below < self.lower[i + below])


class Lattice(NamedTuple):
    """Line n holds the cells with `low[n] <= i < high[n]`. There are `diagonals` lines for each value of k."""

    low: Array
    high: Array
    diagonals: int

    @staticmethod
    def of_pair(band: Band) -> "Lattice":
        low, high = band.diagonals()
        return Lattice(low, high, len(low))

    @staticmethod
    def of_triple(bands: Sequence[Band]) -> "Lattice":
        """The cells that lie in the bands of all three pairs of tapes: (1, 2), (1, 3) and (2, 3)."""
        first_two, *with_third = bands
        low, high = first_two.diagonals()
        diagonal = np.arange(len(low))
        k = np.arange(with_third[0].shape[1] + 1)[:, None]
        first_i, first_j = (np.searchsorted(band.upper, k) for band in with_third)
        after_i, after_j = (np.searchsorted(band.lower, k, "right") for band in with_third)
        low = np.maximum(np.maximum(low, first_i), diagonal - after_j + 1)
        high = np.minimum(np.minimum(high, after_i), diagonal - first_j + 1)
        return Lattice(low.ravel(), np.maximum(low, high).ravel(), len(diagonal))

    @property
    def cells(self) -> int:
        return int((self.high - self.low).sum())


def whole_lattice(rows: int, columns: int) -> Lattice:
    diagonal = np.arange(rows + columns + 1)
    return Lattice(np.maximum(diagonal - columns, 0), np.minimum(diagonal, rows) + 1, len(diagonal))
