"""Pairs of columns: those of the parse, their posteriors, and pseudoknots that no single parse can hold."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xrate.infer.inference import Inference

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
    sides = (side for state, _, cells in inference.emissions_used for side in _facing(inference, state, cells))
    return [pair for left, right in sides for pair in zip(left.tolist(), right.tolist(), strict=True)]


def pair_posteriors(inference: Inference, threshold: float) -> Pairs:
    """Summed over the states that can make each pair, in order of columns."""
    chart, width = inference.counted, inference.alignment.width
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


def pseudoknots(inference: Inference, nested: list[tuple[int, int]], threshold: float) -> list[Pairs]:
    """Helices that cross the nested pairs, and are likely when the other columns are folded alone.

    In the first parse the two compete, so a real knot's posterior is near zero there.
    """
    if not nested:
        return []
    lefts, rights = np.array(nested).T
    rest = np.setdiff1d(inference.problem.kept, np.concatenate([lefts, rights]))
    found = pair_posteriors(Inference(inference.setting, inference.alignment.with_columns(rest)), max(threshold, 0.5))
    found = Pairs(rest[found.left], rest[found.right], found.posteriors)
    places = np.searchsorted(inference.problem.kept, found.left), np.searchsorted(inference.problem.kept, found.right)
    breaks = np.flatnonzero((np.diff(places[0]) != 1) | (np.diff(places[1]) != -1)) + 1
    helices = [Pairs(*parts) for parts in zip(*(np.split(part, breaks) for part in found), strict=True)]

    def crosses(left: int, right: int) -> bool:
        return bool((((left < lefts) & (lefts < right)) != ((left < rights) & (rights < right))).any())

    return [helix for helix in helices if len(helix.left) >= _SHORTEST_KNOT and crosses(helix.left[0], helix.right[0])]
