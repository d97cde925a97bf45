"""Maximum-likelihood distances between all pairs of rows."""

from typing import NamedTuple

import numpy as np

from xrate.phylo.process import Process
from xrate.phylo.sites import Sites
from xrate.runtime.jit import kernel, step
from xrate.runtime.simd import count_bits, fetch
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
    by_pair: Array  # [point, pair]
    is_informative: Array  # [pair]


class _PairCounts(NamedTuple):
    """Scratch memory: a list of the pairs that two rows show, and how often. Unused counts are zero."""

    pairs: Array
    counts: Array


@step
def _shared_bits(planes: Array, one: int, code: int, other: int, other_code: int) -> float:
    count = 0
    for word in range(planes.shape[2]):
        count += count_bits(fetch(planes, (one, code, word)) & fetch(planes, (other, other_code, word)))
    return float(count)


@step
def _list_pairs(rows: _Rows, one: int, other: int, is_informative: Array, seen: _PairCounts) -> int:
    """Fill `seen` with the informative pairs that two rows show, and return their number.

    They are counted site by site or, given planes, sixty-four columns at a time.
    """
    by_bits = len(rows.planes) > 0
    if not by_bits:
        for site in range(len(rows.weights)):
            pair = fetch(rows.codes, (one, site)) * rows.radix + fetch(rows.codes, (other, site))
            seen.counts[np.uint64(pair)] += fetch(rows.weights, site)
    listed = 0
    for pair in range(len(seen.counts)):
        count = seen.counts[pair]
        seen.counts[pair] = 0.0
        if by_bits and is_informative[pair]:
            count = _shared_bits(rows.planes, one, pair // rows.radix, other, pair % rows.radix)
        if count and is_informative[pair]:
            seen.pairs[listed] = pair
            seen.counts[listed] = count
            listed += 1
    return listed


@step
def _slope(by_pair: Array, point: int, seen: _PairCounts, listed: int) -> float:
    slope = 0.0
    for k in range(listed):
        slope += fetch(seen.counts, k) * fetch(by_pair, (point, fetch(seen.pairs, k)))
    return slope


@step
def _best_distance(slopes: _Slopes, seen: _PairCounts, listed: int) -> float:
    """Bisect the grid for the distance at which the slope crosses zero, then interpolate. NaN with no data."""
    if not listed:
        return np.nan
    grid = slopes.grid
    low = 0
    high = len(grid) - 1
    low_slope = _slope(slopes.by_pair, low, seen, listed)
    high_slope = _slope(slopes.by_pair, high, seen, listed)
    if low_slope <= 0:
        return grid[low]
    while high - low > 1:
        middle = (low + high) // 2
        slope = _slope(slopes.by_pair, middle, seen, listed)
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
def _fill_distances(rows: _Rows, slopes: _Slopes, first: int, last: int, distances: Array, seen: _PairCounts) -> None:
    """Fill in the distances from each of the rows `first` up to `last` to all earlier rows. Each is the t for which

    the sum over pairs of count[pair] * d log joint[pair](t) / d log t = 0
    """
    for other in range(last):
        for one in range(max(first, other + 1), last):
            listed = _list_pairs(rows, one, other, slopes.is_informative, seen)
            distances[one, other] = distances[other, one] = _best_distance(slopes, seen, listed)
            for k in range(listed):
                seen.counts[k] = 0.0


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
        by_pair = np.divide(derivative, joint, out=np.zeros_like(joint), where=joint > 0)
        return _Slopes(self.grid, by_pair, np.outer(is_known, is_known).ravel())

    def distances(self, sites: Sites, weights: Array) -> Array:
        """Rows that share no informative site are put at the mean of the other distances."""
        vectors = sites.vectors(self.states)
        is_known = np.ptp(vectors[:, : self.states], axis=1) > 0  # missing data weigh all states alike
        slopes = self._slopes(vectors, is_known)
        codes = np.ascontiguousarray(sites.codes(slice(-1), slice(None)), np.uint16)
        rows = _Rows(codes, weights, _bit_planes(codes, weights, is_known), len(vectors))
        row_count = len(codes)
        pair_count = len(vectors) ** 2
        distances = np.zeros((row_count, row_count))
        batch = max(1, _TASK_WORK // (row_count * (len(weights) + pair_count + 1)))

        def fill(first: int) -> None:
            seen = _PairCounts(np.empty(pair_count, np.int64), np.zeros(pair_count))
            _fill_distances(rows, slopes, first, min(first + batch, row_count), distances, seen)

        list(parallel_map(fill, range(0, row_count, batch)))
        is_unknown = np.isnan(distances)
        if is_unknown.any():
            is_measured = distances > 0
            distances[is_unknown] = distances.mean(where=is_measured) if is_measured.any() else self.grid[0]
        return distances
