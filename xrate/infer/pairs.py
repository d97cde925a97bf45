"""Pairs of columns: those of the parse, their posteriors, and pseudoknots that no single parse can hold."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xrate.infer.inference import Inference
from xrate.parse.chart import Chart, Lookup

_SHORTEST_KNOT = 3


class Pairs(NamedTuple):
    """Columns of the alignment, counted from 0."""

    left: np.ndarray
    right: np.ndarray
    posteriors: np.ndarray


def _facing(inference: Inference, state: int, cells: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """An emission on both sides pairs its columns from the outside in."""
    emission = inference.model.emissions[state]
    columns = inference.columns_of(emission, cells)
    return ((columns[:, k], columns[:, -1 - k]) for k in range(min(emission.widths)))


def parsed_pairs(inference: Inference) -> list[tuple[int, int]]:
    sides = (side for state, _, cells in inference.emissions_used() for side in _facing(inference, state, cells))
    return [pair for left, right in sides for pair in zip(left.tolist(), right.tolist(), strict=True)]


def pair_posteriors(inference: Inference, threshold: float, chart: Chart | None = None) -> Pairs:
    """Summed over the states that can make each pair, in order of columns."""
    chart, width = chart or inference.counted, inference.alignment.width
    keys, amounts = [np.zeros(0, np.int64)], [np.zeros(0)]
    for state, emission in inference.model.emissions.items():
        if all(emission.widths):
            seen = np.flatnonzero(chart.posteriors(state) > threshold * 1e-6)
            for left, right in _facing(inference, state, seen + inference.spans.lower[state]):
                keys.append(left * width + right)
                amounts.append(chart.posteriors(state)[seen])
    distinct, numbers = np.unique(np.concatenate(keys), return_inverse=True)
    sums = np.minimum(np.bincount(numbers, np.concatenate(amounts)), 1.0)
    return Pairs(*np.divmod(distinct[sums > threshold], max(width, 1)), sums[sums > threshold])


def _refolded(inference: Inference, taken: np.ndarray) -> Chart:
    """The chart in which none of the `taken` columns can pair."""
    problem, (first, factors, index) = inference.problem, inference.problem.factors.lookup
    free, rows, reads = ~taken[problem.kept], [index], np.split(factors, first[1:-1])
    row_of: dict[tuple[int, int], int] = {}
    for state, emission in inference.model.emissions.items():
        if all(emission.widths):
            if emission.widths not in row_of:
                row_of[emission.widths] = len(index) + len(row_of)
                columns = problem.emitted_columns(emission, slice(None))
                rows.append(np.all([free.take(each, mode="clip") for each in columns], axis=0)[None].astype(np.int32))
            reads[state] = np.vstack([reads[state], [row_of[emission.widths], len(inference.table)]])
    lookup = Lookup(np.cumsum([0, *map(len, reads)]), np.concatenate(reads), np.concatenate(rows))
    chart = problem.chart(np.append(inference.table, [-np.inf, 0.0]), inference.setting.summed_edges, lookup=lookup)
    chart.count()
    return chart


def pseudoknots(inference: Inference, nested: list[tuple[int, int]], threshold: float) -> list[Pairs]:
    """Helices that cross the nested pairs, and are likely once those are out of the way.

    In the first parse the two compete, so a real knot's posterior is near zero there.
    """
    if not nested:
        return []
    taken, (lefts, rights) = np.zeros(inference.alignment.width, bool), np.array(nested).T
    taken[lefts] = taken[rights] = True
    found = pair_posteriors(inference, max(threshold, 0.5), _refolded(inference, taken))
    positions = (
        np.searchsorted(inference.problem.kept, found.left),
        np.searchsorted(inference.problem.kept, found.right),
    )
    breaks = np.flatnonzero((np.diff(positions[0]) != 1) | (np.diff(positions[1]) != -1)) + 1
    helices = [Pairs(*parts) for parts in zip(*(np.split(part, breaks) for part in found), strict=True)]

    def crosses(left: int, right: int) -> bool:
        return bool((((left < lefts) & (lefts < right)) != ((left < rights) & (rights < right))).any())

    return [helix for helix in helices if len(helix.left) >= _SHORTEST_KNOT and crosses(helix.left[0], helix.right[0])]
