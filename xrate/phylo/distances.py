"""Maximum-likelihood distances between all pairs of rows."""

from typing import NamedTuple

import numpy as np

from xrate.phylo.process import Process
from xrate.phylo.sites import Sites
from xrate.runtime.jit import kernel, step
from xrate.runtime.simd import WIDTH, count_bits, fetch, load, splat, store, total
from xrate.runtime.threads import parallel_map

_GRID_POINTS = 96
_SHORTEST_SHARE = 1e-7  # of the longest distance
_TASK_WORK = 1 << 26
_FEWEST_ROWS_FOR_BITS = 40

Array = np.ndarray


class _Rows(NamedTuple):
    """An alignment. Two rows that show the codes a and b at a site show the pair `a * radix + b`."""

    codes: Array  # [row, site]
    weights: Array  # [site] how many columns show it
    planes: Array  # [row, code, word] the same data as bits, or empty
    radix: int


class _Slopes(NamedTuple):
    """The derivative of each pair's log-likelihood with respect to the log of the distance."""

    grid: Array  # [point] distances
    by_pair: Array  # [point, pair] padded with zeros, which is also what a pair with missing data has
    is_informative: Array  # [1, pair] as ones and zeros


@step
def _shared_bits(planes: Array, one: int, code: int, other: int, other_code: int) -> float:
    count = 0
    for word in range(planes.shape[2]):
        count += count_bits(fetch(planes, (one, code, word)) & fetch(planes, (other, other_code, word)))
    return float(count)


@step
def _count_pairs(rows: _Rows, one: int, other: int, is_informative: Array, counts: Array) -> None:
    """How often two rows show each pair. They are counted site by site or, given planes, 64 columns at a time."""
    if len(rows.planes):
        for code in range(rows.radix):
            for other_code in range(rows.radix):
                pair = code * rows.radix + other_code
                if is_informative[0, pair]:
                    counts[pair] = _shared_bits(rows.planes, one, code, other, other_code)
        return
    for pair in range(0, len(counts), WIDTH):
        store(counts, pair, splat(0.0))
    for site in range(len(rows.weights)):
        pair = fetch(rows.codes, (one, site)) * rows.radix + fetch(rows.codes, (other, site))
        counts[np.uint64(pair)] += fetch(rows.weights, site)


@step
def _summed(by_pair: Array, point: int, counts: Array) -> float:
    even = odd = splat(0.0)
    for pair in range(0, len(counts), 2 * WIDTH):
        even = even + load(counts, pair) * load(by_pair, (point, pair))
        odd = odd + load(counts, pair + WIDTH) * load(by_pair, (point, pair + WIDTH))
    return total(even + odd)


@step
def _best_distance(slopes: _Slopes, counts: Array) -> float:
    """Bisect the grid for the distance at which the slope crosses zero, then interpolate. NaN with no data."""
    grid = slopes.grid
    low = 0
    high = len(grid) - 1
    low_slope = _summed(slopes.by_pair, low, counts)
    high_slope = _summed(slopes.by_pair, high, counts)
    if low_slope <= 0:
        return grid[low] if _summed(slopes.is_informative, 0, counts) else np.nan
    while high - low > 1:
        middle = (low + high) // 2
        slope = _summed(slopes.by_pair, middle, counts)
        if slope > 0:
            low = middle
            low_slope = slope
        else:
            high = middle
            high_slope = slope
    if high_slope >= 0:
        return grid[high]
    return grid[low] + (grid[high] - grid[low]) * low_slope / (low_slope - high_slope)


@kernel
def _fill_distances(rows: _Rows, slopes: _Slopes, first: int, last: int, distances: Array, counts: Array) -> None:
    """Fill in the distances from each of the rows `first` up to `last` to all earlier rows. Each is the t for which

    the sum over pairs of count[pair] * d log joint[pair](t) / d log t = 0
    """
    for other in range(last):
        for one in range(max(first, other + 1), last):
            _count_pairs(rows, one, other, slopes.is_informative, counts)
            distances[one, other] = distances[other, one] = _best_distance(slopes, counts)


def _bit_planes(codes: Array, weights: Array, is_known: Array) -> Array:
    """[row, code, word] a bit for each column where the row shows the code; empty unless counting bits is quicker."""
    words = -(-int(weights.sum()) // 64)
    cost_by_bits = is_known.sum() ** 2 * (words + 8)
    cost_by_sites = 2 * len(weights)
    if len(codes) < _FEWEST_ROWS_FOR_BITS or cost_by_bits > cost_by_sites:
        return np.zeros((0, 0, 0), np.uint64)
    repeats = weights.astype(int)
    every_code = np.arange(len(is_known))[:, None]
    planes = np.zeros((len(codes), len(is_known), 8 * words), np.uint8)
    for row, row_planes in zip(codes, planes, strict=True):
        bits = np.packbits(row.repeat(repeats) == every_code, axis=1)
        row_planes[:, : bits.shape[1]] = bits
    return planes.view(np.uint64)


class DistanceModel:
    """Tabulates a chain's joint probabilities once, for any number of alignments.

    Distances are in the chain's own unit of time, from a ten-millionth of `longest` up to `longest`.
    """

    def __init__(self, process: Process, states: int, longest: float) -> None:
        self.states = states
        self.grid = longest * np.geomspace(_SHORTEST_SHARE, 1.0, _GRID_POINTS)
        joint = process.initial[:, None] * process.exponential.transitions(self.grid)
        derivative = joint @ process.generator * self.grid[:, None, None]  # with respect to log time
        # Either row may be the ancestor.
        self.joint = joint + joint.mT
        self.derivative = derivative + derivative.mT

    @staticmethod
    def table_bytes(states: int) -> int:
        """Two tables are kept, and three more of their size are made for each alignment."""
        return 5 * 8 * _GRID_POINTS * states**2

    def _slopes(self, vectors: Array, is_known: Array) -> _Slopes:
        joint = (vectors @ self.joint @ vectors.T).reshape(_GRID_POINTS, -1)
        derivative = (vectors @ self.derivative @ vectors.T).reshape(_GRID_POINTS, -1)
        is_informative = np.outer(is_known, is_known).ravel()
        pairs = len(is_informative)
        table = np.zeros((_GRID_POINTS + 1, pairs + -pairs % (2 * WIDTH)))
        np.divide(derivative, joint, out=table[:-1, :pairs], where=(joint > 0) & is_informative)
        table[-1, :pairs] = is_informative
        return _Slopes(self.grid, table[:-1], table[-1:])

    def distances(self, sites: Sites, weights: Array) -> Array:
        """Rows that share no informative site are put at the mean of the other distances."""
        vectors = sites.vectors(self.states)
        is_known = np.ptp(vectors[:, : self.states], axis=1) > 0  # missing data weigh all states alike
        slopes = self._slopes(vectors, is_known)
        codes = np.ascontiguousarray(sites.codes(slice(-1), slice(None)), np.uint16)
        rows = _Rows(codes, weights, _bit_planes(codes, weights, is_known), len(vectors))
        row_count = len(codes)
        pair_count = slopes.by_pair.shape[1]
        distances = np.zeros((row_count, row_count))
        batch = max(1, _TASK_WORK // (row_count * (len(weights) + pair_count + 1)))

        def fill(first: int) -> None:
            _fill_distances(rows, slopes, first, min(first + batch, row_count), distances, np.zeros(pair_count))

        list(parallel_map(fill, range(0, row_count, batch)))
        is_unknown = np.isnan(distances)
        if is_unknown.any():
            is_measured = distances > 0
            distances[is_unknown] = distances.mean(where=is_measured) if is_measured.any() else self.grid[0]
        return distances
