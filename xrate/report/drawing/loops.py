"""Places in the plane for the residues of a nested RNA structure.

Every loop is a polygon on a circle, whose sides are the backbone and the pairs. Two stacked pairs are then a rectangle.
"""

import math
from itertools import pairwise

import numpy as np

from xrate.model.structure import Pairs

PAIR_LENGTH = 1.7  # where a step along the backbone is 1

_TOO_CLOSE = 0.8
_SPREADS = (0.0, 0.05, 0.15, 0.3, 0.6, 1.0)


def _arcs(sides: np.ndarray) -> tuple[np.ndarray, float]:
    """The angle that each side subtends, and the radius at which those make a full turn."""
    low, high = sides.max() / 2, sides.sum()
    for _ in range(30):
        radius = (low + high) / 2
        if np.arcsin(sides / (2 * radius)).sum() > math.pi:
            low = radius
        else:
            high = radius
    return 2 * np.arcsin(sides / (2 * high)), high


def _corners(partner: dict[int, int], left: int, right: int) -> list[int]:
    """Those of the loop that a pair closes."""
    corners = [left, left + 1]
    while corners[-1] < right:
        last = corners[-1]
        corners.append(partner.get(last, last + 1))
    return corners


def _sides(corners: list[int], partner: dict[int, int], spread: float) -> np.ndarray:
    """With a `spread`, the backbone is stretched: beside a large branch, and on the inside of a bend."""
    sizes = np.array([end - start if partner.get(start) == end else 0 for start, end in pairwise(corners)])
    steps = np.ones(len(sizes))
    branches = np.flatnonzero(sizes)
    if len(branches) > 1:
        room = np.sqrt(np.pad(sizes, 1, constant_values=sizes.mean())) * spread
        steps += room[:-2] + room[2:]
    elif len(branches) == 1 and spread:
        shorter, longer = sorted((steps[: branches[0]], steps[branches[0] + 1 :]), key=len)
        shorter *= math.sqrt(len(longer) / len(shorter))
    return np.where(sizes > 0, PAIR_LENGTH, steps)


def _places(pairs: Pairs, count: int, spread: float) -> np.ndarray:
    """As complex numbers. The ends are held by a pair that is not drawn."""
    partner = {left + 1: right + 1 for left, right in pairs}
    places = np.zeros(count + 2, complex)
    places[-1] = 1.0
    for left, right in [(0, count + 1), *sorted(partner.items())]:
        corners = _corners(partner, left, right)
        closing = places[right] - places[left]
        arcs, radius = _arcs(np.append(_sides(corners, partner, spread), abs(closing)))
        turns = np.cumsum(arcs[:-1]) * (2 * math.pi - arcs[-1]) / arcs[:-1].sum()
        centre = places[left] + closing / 2 + 1j * closing / abs(closing) * radius * math.cos(arcs[-1] / 2)
        places[corners[1:]] = centre + (places[left] - centre) * np.exp(-1j * turns)
    return places[1:-1]


def _collisions(places: np.ndarray) -> int:
    from scipy.spatial import KDTree

    return len(KDTree(np.column_stack([places.real, places.imag])).query_pairs(_TOO_CLOSE))


def structure_layout(pairs: Pairs, count: int) -> np.ndarray:
    """The most compact of some layouts with the fewest collisions, as complex numbers."""
    return min((_places(pairs, count, spread) for spread in _SPREADS), key=_collisions)
