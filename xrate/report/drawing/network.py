"""Laying out a small directed graph: boxes that do not overlap, and curves that go round them. Units are inches."""

from collections.abc import Sequence

import numpy as np

_ATTEMPTS, _ROUNDS = 12, 150
_BENDS = (0.0, 0.1, -0.1, 0.2, -0.2, 0.3, -0.3, 0.45, -0.45, 0.6, -0.6, 0.8, -0.8, 1.1, -1.1)
_WIDEST = 13.0
_STEPS = np.linspace(0, 1, 120)[:, None]

Edge = tuple[int, int]


def _distances(count: int, edges: Sequence[Edge]) -> np.ndarray:
    """Steps between nodes. An edge between nodes with many others is longer, which opens up dense parts."""
    from scipy.sparse.csgraph import shortest_path

    linked = np.zeros((count, count))
    for source, target in edges:
        linked[source, target] = linked[target, source] = 1
    degrees = linked.sum(axis=1)
    distances = shortest_path(linked * np.maximum(degrees[:, None] + degrees, 4) ** 0.4 / 4**0.4)
    return np.where(np.isinf(distances), distances[np.isfinite(distances)].max() * 0.7 + 1, distances)


def _least_stress(distances: np.ndarray) -> np.ndarray:
    """Stress majorisation (Gansner, Koren and North 2004), from several fixed starts at once."""
    count = len(distances)
    weights = np.divide(1, distances**2, out=np.zeros_like(distances), where=distances > 0)
    inverse = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)
    places = np.random.default_rng(0).normal(size=(_ATTEMPTS, count, 2))
    for _ in range(_ROUNDS):
        offsets = places[:, :, None] - places[:, None]
        apart = np.maximum(np.linalg.norm(offsets, axis=3), 1e-9)
        places = inverse @ np.einsum("aij,aijk->aik", weights * distances / apart, offsets)
    return places[np.argmin((weights * (apart - distances) ** 2).sum(axis=(1, 2)))]


def place_boxes(sizes: np.ndarray, edges: Sequence[Edge], gap: float) -> np.ndarray:
    """The centre of each box, at least `gap` from the others. Box 0 is towards the top left."""
    if len(sizes) == 1:
        return np.zeros((1, 2))
    places = _least_stress(_distances(len(sizes), edges))
    places = places @ np.linalg.svd(places)[2].T
    unit = np.median(sizes, axis=0) + 1.3 * gap
    if np.ptp(places[:, 0]) * unit[0] > _WIDEST:
        places = places[:, ::-1]
    places *= np.where(places[0] * (-1, 1) < 0, -1, 1) * unit
    needed = (sizes[:, None] + sizes) / 2 + gap
    while True:
        offsets = places[:, None] - places
        is_close = (np.abs(offsets) < needed).all(axis=2) & ~np.eye(len(sizes), dtype=bool)
        if not is_close.any():
            return places
        # The slight growth ensures that this ends even if the pushes cancel.
        pushes = offsets / np.maximum(np.linalg.norm(offsets, axis=2, keepdims=True), 1e-9)
        places = places * 1.001 + 0.02 * (pushes * is_close[..., None]).sum(axis=1)


def inside(points: np.ndarray, centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """[point, box]."""
    return (np.abs(points[:, None] - centres) < sizes / 2).all(axis=2)


def route(centres: np.ndarray, sizes: np.ndarray, edge: Edge, is_two_way: bool) -> np.ndarray:
    """Points from one box's rim to the other's, along the flattest curve that meets the fewest other boxes."""
    start, end = centres[list(edge)]
    sideways = (end - start)[::-1] * (1, -1)
    # An edge and its reverse would choose the same curve, so each is shifted to its own right.
    shift = is_two_way * sideways / np.linalg.norm(sideways)

    def curve(bend: float) -> np.ndarray:
        control = (start + end) / 2 + bend * sideways + 0.16 * shift
        return (1 - _STEPS) ** 2 * start + 2 * _STEPS * (1 - _STEPS) * control + _STEPS**2 * end + 0.02 * shift

    def obstacles(bend: float) -> int:
        return int(np.delete(inside(curve(bend), centres, sizes + 0.12), edge, axis=1).any(axis=0).sum())

    points = curve(min(_BENDS, key=obstacles))
    return points[~inside(points, centres[list(edge)], sizes[list(edge)] + 0.03).any(axis=1)]
