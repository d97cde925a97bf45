"""Quasi-Newton ascent (L-BFGS), preconditioned by the curvature that EM's counts imply.

Its first step is close to an EM step, and later ones learn what EM leaves out. No accepted step lowers the objective.
SciPy's L-BFGS takes no preconditioner, and importing it costs more than most fits.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from xrate.runtime.jit import kernel

_MEMORY = 60
_MAX_BACKTRACKS = 12


@dataclass
class Point:
    """`curvature` guesses minus the Hessian's diagonal. `revival` is a step that frees coordinates stuck at a bound."""

    position: np.ndarray
    value: float
    gradient: np.ndarray
    curvature: np.ndarray
    revival: np.ndarray
    details: Any = None

    @staticmethod
    def impossible(position: np.ndarray) -> "Point":
        return Point(position, -math.inf, *np.zeros((3, len(position))))


Evaluate = Callable[[np.ndarray], Point]


@kernel
def _direction(
    moves: np.ndarray, changes: np.ndarray, count: int, scales: np.ndarray, direction: np.ndarray, shares: np.ndarray
) -> None:
    """The two-loop recursion, in place on the gradient. Each pair is scaled so that move . change = 1."""
    memory, size = moves.shape
    for age in range(min(count, memory)):
        k, share = (count - 1 - age) % memory, 0.0
        for i in range(size):
            share += moves[k, i] * direction[i]
        for i in range(size):
            direction[i] -= share * changes[k, i]
        shares[k] = share
    for i in range(size):
        direction[i] *= scales[i]
    for age in range(min(count, memory) - 1, -1, -1):
        k, share = (count - 1 - age) % memory, 0.0
        for i in range(size):
            share += changes[k, i] * direction[i]
        for i in range(size):
            direction[i] += (shares[k] - share) * moves[k, i]


def _search(evaluate: Evaluate, point: Point, direction: np.ndarray, slope: float) -> Point | None:
    step = 1.0
    for _ in range(_MAX_BACKTRACKS):
        trial = evaluate(point.position + step * direction)
        gain = trial.value - point.value
        if gain > 1e-4 * step * slope:
            return trial
        peak = slope * step / (2 * (slope * step - gain)) if math.isfinite(gain) else 0.0
        step *= min(max(peak, 0.1), 0.5)
        if step * slope < 1e-14 * abs(point.value):
            break
    return None


def _revive(evaluate: Evaluate, point: Point, tolerance: float) -> Point | None:
    for step in (1.0, 0.2) if point.revival.any() else ():
        trial = evaluate(point.position + step * point.revival)
        if trial.value > point.value + tolerance * 1e-3:
            return trial
    return None


def climb(evaluate: Evaluate, point: Point, tolerance: float) -> Iterator[Point]:
    """Yield ever better points, until what is left to gain is well below `tolerance`."""
    memory = min(_MEMORY, 2 * len(point.position) + 1)
    moves, changes = np.empty((2, memory, len(point.position)))
    shares, count, values = np.empty(memory), 0, [point.value]
    while math.isfinite(point.value):
        scales = 1 / np.maximum(point.curvature, 1e-300)
        if count:
            change = changes[(count - 1) % memory]
            scales /= min(max(float(change @ (scales * change)), 1e-4), 1e4)
        direction = point.gradient.copy()
        _direction(moves, changes, count, scales, direction, shares)
        slope = float(direction @ point.gradient)

        # A slow climb needs a longer look back before small gains can be trusted to mean the top.
        recent = values[-1] - values[-min(len(values), 3 + len(values) // 8)]
        settled = slope < tolerance * 1e-5 or (len(values) > 2 and slope < tolerance / 20 and recent < tolerance / 5)
        better = None if settled else _search(evaluate, point, direction, slope)
        if better is None and count and not settled:
            count = 0
            continue
        if better is None:
            better, count, values = _revive(evaluate, point, tolerance), 0, []
            if better is None:
                return
        else:
            move, change = better.position - point.position, point.gradient - better.gradient
            if (bend := float(move @ change)) > 1e-8 * slope:
                moves[count % memory], changes[count % memory] = move / math.sqrt(bend), change / math.sqrt(bend)
                count += 1
        point = better
        values.append(point.value)
        yield point


def summit(evaluate: Evaluate, point: Point, tolerance: float, max_steps: int | None = None) -> Point:
    """The last point of `climb`."""
    steps = climb(evaluate, point, tolerance)
    while max_steps is None or (max_steps := max_steps - 1) >= 0:
        if (better := next(steps, None)) is None:
            break
        point = better
    return point
