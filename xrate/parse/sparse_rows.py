"""Sparse matrices of posteriors, and the best alignment that one of them allows.

SciPy's sparse products cannot drop small entries as they go, and cost more for each call than most of these take.
"""

from typing import NamedTuple

import numpy as np

from xrate.runtime.jit import kernel
from xrate.runtime.simd import fetch

Array = np.ndarray


class SparseRows(NamedTuple):
    """Row r has the entries from `starts[r]` up to `starts[r + 1]`, in any order. Repeated entries add."""

    starts: Array
    columns: Array
    values: Array
    width: int

    @staticmethod
    def of(rows: Array, columns: Array, values: Array, shape: tuple[int, int]) -> "SparseRows":
        found = SparseRows.empty(*shape, len(rows))
        _sort_by_row(np.asarray(rows, np.int32), np.asarray(columns, np.int32), np.asarray(values, np.float32), found)
        return found

    @staticmethod
    def empty(height: int, width: int, room: int) -> "SparseRows":
        return SparseRows(np.zeros(height + 1, np.int64), np.empty(room, np.int32), np.empty(room, np.float32), width)

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    def rows(self) -> Array:
        """That of each entry."""
        return np.repeat(np.arange(self.height, dtype=np.int32), np.diff(self.starts))

    def between(self, first: int, last: int) -> "SparseRows":
        """The rows from `first` up to `last`."""
        starts = self.starts[first : last + 1]
        entries = slice(starts[0], starts[-1])
        return SparseRows(starts - starts[0], self.columns[entries], self.values[entries], self.width)

    def above(self, other: "SparseRows") -> "SparseRows":
        """These rows, and then the other's."""
        starts = np.append(self.starts, other.starts[1:] + self.starts[-1])
        return SparseRows(
            starts, np.append(self.columns, other.columns), np.append(self.values, other.values), self.width
        )

    def transposed(self) -> "SparseRows":
        return SparseRows.of(self.columns, self.rows(), self.values, (self.width, self.height))

    def times(self, other: "SparseRows", least: float = 0.0) -> "SparseRows":
        """The product, less its entries of at most `least`."""
        found = SparseRows.empty(self.height, other.width, 8 * len(self.values) + other.width)
        sums = np.zeros(other.width, np.float32)
        touched = np.empty(other.width + 1, np.int32)
        row = 0
        while (row := _multiply(self, other, least, row, found, sums, touched)) < self.height:
            room = 2 * len(found.values)
            found = found._replace(columns=np.resize(found.columns, room), values=np.resize(found.values, room))
        used = found.starts[-1]
        return found._replace(columns=found.columns[:used].copy(), values=found.values[:used].copy())


@kernel
def _sort_by_row(rows: Array, columns: Array, values: Array, found: SparseRows) -> None:
    """A counting sort: each row's entries go downwards from the number in it and all earlier rows."""
    starts = found.starts
    for entry in range(len(rows)):
        starts[np.uint32(fetch(rows, entry))] += 1
    for later in range(1, len(starts)):
        starts[later] += starts[later - 1]
    for entry in range(len(rows) - 1, -1, -1):
        row = np.uint32(fetch(rows, entry))
        starts[row] -= 1
        place = np.uint64(starts[row])
        found.columns[place] = fetch(columns, entry)
        found.values[place] = fetch(values, entry)


@kernel
def _multiply(
    left: SparseRows, right: SparseRows, least: float, first_row: int, found: SparseRows, sums: Array, touched: Array
) -> int:
    """found[r, c] = the sum over m of left[r, m] * right[m, c], for values that are positive (Gustavson 1978).

    Returns the row reached, which is early if there may be no room for it.
    """
    for row in range(first_row, len(left.starts) - 1):
        filled = found.starts[row]
        if filled + right.width > len(found.values):
            return row
        count = 0
        for entry in range(left.starts[row], left.starts[row + 1]):
            middle = fetch(left.columns, entry)
            weight = fetch(left.values, entry)
            for other in range(fetch(right.starts, middle), fetch(right.starts, middle + 1)):
                column = np.uint32(fetch(right.columns, other))
                touched[np.uint64(count)] = column
                count += int(sums[column] == 0)
                sums[column] += weight * fetch(right.values, other)
        for rank in range(count):
            column = np.uint32(fetch(touched, rank))
            found.columns[np.uint64(filled)] = column
            found.values[np.uint64(filled)] = sums[column]
            filled += int(sums[column] > least)
            sums[column] = 0
        found.starts[row + 1] = filled
    return len(left.starts) - 1


@kernel
def _chain(scores: SparseRows, totals: Array, earlier: Array, best_totals: Array, best_entries: Array) -> int:
    """total[entry] = its score + the largest total in an earlier row and column, whose entry is its `earlier` one.

    `best_totals` is a Fenwick tree of the largest total in each run of columns. Returns the length of the best chain,
    which is left in `best_entries`, last first.
    """
    for row in range(len(scores.starts) - 1):
        for entry in range(scores.starts[row], scores.starts[row + 1]):
            best = 0.0
            best_entry = -1
            node = np.int64(fetch(scores.columns, entry))
            while node > 0:
                if fetch(best_totals, node) > best:
                    best = fetch(best_totals, node)
                    best_entry = fetch(best_entries, node)
                node &= node - 1
            totals[entry] = best + fetch(scores.values, entry)
            earlier[entry] = best_entry
        for entry in range(scores.starts[row], scores.starts[row + 1]):
            node = np.int64(fetch(scores.columns, entry)) + 1
            while node <= scores.width and fetch(totals, entry) > fetch(best_totals, node):
                best_totals[node] = totals[entry]
                best_entries[node] = entry
                node += node & -node
    entry = -1
    for other in range(len(totals)):
        if entry < 0 or totals[other] > totals[entry]:
            entry = other
    length = 0
    while entry >= 0:
        best_entries[length] = entry
        entry = earlier[entry]
        length += 1
    return length


def heaviest_chain(scores: SparseRows) -> tuple[Array, Array]:
    """The rows and columns, both rising, of the entries with the largest sum. A repeated entry counts only once."""
    count = len(scores.values)
    entries = np.empty(scores.width + 1, np.int64)
    length = _chain(scores, np.empty(count), np.empty(count, np.int64), np.zeros(scores.width + 1), entries)
    chain = entries[:length][::-1]
    return np.searchsorted(scores.starts, chain, "right") - 1, scores.columns[chain].astype(np.int64)
