"""Maximum-likelihood distances between all pairs of rows."""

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


@step
def _slope(slopes: np.ndarray, point: int, pairs: np.ndarray, tallies: np.ndarray, count: int) -> float:
    found = 0.0
    for k in range(count):
        found += fetch(tallies, k) * fetch(slopes, (point, fetch(pairs, k)))
    return found


@step
def _shared_bits(planes: np.ndarray, one: int, code: int, other: int, other_code: int) -> float:
    count = 0
    for word in range(planes.shape[2]):
        count += count_bits(fetch(planes, (one, code, word)) & fetch(planes, (other, other_code, word)))
    return float(count)


@kernel
def _fill_distances(
    codes: np.ndarray,
    weights: np.ndarray,
    planes: np.ndarray,
    radix: int,
    grid: np.ndarray,
    slopes: np.ndarray,
    informative: np.ndarray,
    first: int,
    last: int,
    distances: np.ndarray,
    tallies: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """Bisect the grid for the time at which the log-likelihood's slope crosses zero, then interpolate.

    Pairs of codes are counted site by site or, given `planes`, sixty-four columns at a time.
    """
    for other in range(last):
        for one in range(max(first, other + 1), last):
            for site in range(0 if len(planes) else len(weights)):
                tallies[np.uint64(fetch(codes, (one, site)) * radix + fetch(codes, (other, site)))] += fetch(
                    weights, site
                )
            count = 0
            for pair in range(len(tallies)):
                tally, tallies[pair] = tallies[pair], 0.0
                if len(planes) and informative[pair]:
                    tally = _shared_bits(planes, one, pair // radix, other, pair % radix)
                if tally and informative[pair]:
                    tallies[count], pairs[count] = tally, pair
                    count += 1
            low, high = 0, len(grid) - 1
            rising, falling = _slope(slopes, low, pairs, tallies, count), _slope(slopes, high, pairs, tallies, count)
            if rising <= 0:
                distance = grid[low] if count else np.nan
            else:
                while high - low > 1:
                    middle = (low + high) // 2
                    slope = _slope(slopes, middle, pairs, tallies, count)
                    if slope > 0:
                        low, rising = middle, slope
                    else:
                        high, falling = middle, slope
                distance = (
                    grid[high] if falling >= 0 else grid[low] + (grid[high] - grid[low]) * rising / (rising - falling)
                )
            distances[one, other] = distances[other, one] = distance
            for k in range(count):
                tallies[k] = 0.0


def _bit_planes(codes: np.ndarray, weights: np.ndarray, known: np.ndarray) -> np.ndarray:
    """[row, code, word] a bit for each column where the row shows the code; empty unless counting bits is quicker."""
    words = -(-int(weights.sum()) // 64)
    if len(codes) < _FEWEST_ROWS_FOR_BITS or known.sum() ** 2 * (words + 8) > 2 * len(weights):
        return np.zeros((0, 0, 0), np.uint64)
    planes = np.zeros((len(codes), len(known), 8 * words), np.uint8)
    for row, own in zip(codes, planes, strict=True):
        bits = np.packbits(row.repeat(weights.astype(int)) == np.arange(len(known))[:, None], axis=1)
        own[:, : bits.shape[1]] = bits
    return planes.view(np.uint64)


class DistanceModel:
    """Tabulates a chain's joint probabilities once, for any number of alignments."""

    def __init__(self, process: Process, states: int, longest: float) -> None:
        self.states = states
        self.grid = longest * np.geomspace(_SHORTEST_SHARE, 1.0, _GRID_POINTS)
        joint = process.initial[:, None] * process.exponential.transitions(self.grid)
        change = joint @ process.generator * self.grid[:, None, None]
        self.joint, self.change = joint + joint.transpose(0, 2, 1), change + change.transpose(0, 2, 1)

    @staticmethod
    def table_bytes(states: int) -> int:
        """Two tables are kept, and three more of their size are made for each alignment."""
        return 5 * 8 * _GRID_POINTS * states**2

    def distances(self, sites: Sites, weights: np.ndarray) -> np.ndarray:
        """Rows that share no informative site are put at the mean of the other distances."""
        vectors = sites.vectors(self.states)
        joint, change = ((vectors @ table @ vectors.T).reshape(_GRID_POINTS, -1) for table in (self.joint, self.change))
        slopes = np.divide(change, joint, out=np.zeros_like(joint), where=joint > 0)
        known = np.ptp(vectors[:, : self.states], axis=1) > 0
        informative = np.outer(known, known).ravel()
        codes = np.ascontiguousarray(sites.codes(slice(-1), slice(None)), np.uint16)
        count, planes = len(codes), _bit_planes(codes, weights, known)
        distances = np.zeros((count, count))
        batch = max(1, _TASK_WORK // (count * (len(weights) + len(informative) + 1)))

        def fill(first: int) -> None:
            tallies, pairs = np.zeros(len(informative)), np.empty(len(informative), np.int64)
            span = first, min(first + batch, count)
            _fill_distances(
                codes, weights, planes, len(vectors), self.grid, slopes, informative, *span, distances, tallies, pairs
            )

        list(parallel_map(fill, range(0, count, batch)))
        if (unknown := np.isnan(distances)).any():
            others = distances > 0
            distances[unknown] = distances.mean(where=others) if others.any() else self.grid[0]
        return distances
