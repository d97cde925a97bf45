"""Quasi-Newton ascent (L-BFGS), preconditioned by the curvature that EM's counts imply.

Its first step is close to an EM step, and later ones learn what EM leaves out. No accepted step lowers the objective.
SciPy's L-BFGS takes no preconditioner, and importing it costs more than most fits.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from xrate.runtime.jit import kernel

_MEMORY = 60
_MAX_BACKTRACKS = 12
_SUFFICIENT_GAIN = 1e-4  # Armijo's condition


@dataclass
class Point:
    """`curvature` guesses minus the Hessian's diagonal. `off_bounds` is a step that frees values stuck at a bound."""

    position: np.ndarray
    value: float
    gradient: np.ndarray
    curvature: np.ndarray
    off_bounds: np.ndarray
    details: Any = None

    @staticmethod
    def impossible(position: np.ndarray) -> "Point":
        zeros = np.zeros(len(position))
        return Point(position, -math.inf, zeros, zeros, zeros)


Evaluate = Callable[[np.ndarray], Point]


@kernel
def _two_loops(
    moves: np.ndarray, changes: np.ndarray, count: int, scales: np.ndarray, direction: np.ndarray, alphas: np.ndarray
) -> None:
    """Turn the gradient in `direction` into the quasi-Newton step (Nocedal 1980).

    From the newest pair (s, y) to the oldest: alpha = s . d, and d -= alpha y. Then d *= scales. From the oldest to the
    newest: d += (alpha - y . d) s. Each pair is scaled so that s . y = 1.
    """
    memory, size = moves.shape
    for age in range(min(count, memory)):
        k = (count - 1 - age) % memory
        alpha = 0.0
        for i in range(size):
            alpha += moves[k, i] * direction[i]
        for i in range(size):
            direction[i] -= alpha * changes[k, i]
        alphas[k] = alpha
    for i in range(size):
        direction[i] *= scales[i]
    for age in range(min(count, memory) - 1, -1, -1):
        k = (count - 1 - age) % memory
        beta = 0.0
        for i in range(size):
            beta += changes[k, i] * direction[i]
        for i in range(size):
            direction[i] += (alphas[k] - beta) * moves[k, i]


class _InverseHessian:
    """The latest moves, with the changes of gradient that they brought."""

    def __init__(self, size: int) -> None:
        self.memory = min(_MEMORY, 2 * size + 1)
        self.moves = np.empty((self.memory, size))
        self.changes = np.empty((self.memory, size))
        self.alphas = np.empty(self.memory)
        self.count = 0

    def direction(self, point: Point) -> np.ndarray:
        scales = 1 / np.maximum(point.curvature, 1e-300)
        if self.count:
            change = self.changes[(self.count - 1) % self.memory]
            scales /= min(max(float(change @ (scales * change)), 1e-4), 1e4)
        direction = point.gradient.copy()
        _two_loops(self.moves, self.changes, self.count, scales, direction, self.alphas)
        return direction

    def learn(self, before: Point, after: Point, slope: float) -> None:
        move = after.position - before.position
        change = before.gradient - after.gradient
        curvature = float(move @ change)
        if curvature > 1e-8 * slope:
            self.moves[self.count % self.memory] = move / math.sqrt(curvature)
            self.changes[self.count % self.memory] = change / math.sqrt(curvature)
            self.count += 1

    def forget(self) -> None:
        self.count = 0


def _line_search(evaluate: Evaluate, point: Point, direction: np.ndarray, slope: float) -> Point | None:
    step = 1.0
    for _ in range(_MAX_BACKTRACKS):
        trial = evaluate(point.position + step * direction)
        gain = trial.value - point.value
        if gain > _SUFFICIENT_GAIN * step * slope:
            return trial
        parabola_peak = slope * step / (2 * (slope * step - gain)) if math.isfinite(gain) else 0.0
        step *= min(max(parabola_peak, 0.1), 0.5)
        if step * slope < 1e-14 * abs(point.value):
            break
    return None


def _step_off_bounds(evaluate: Evaluate, point: Point, tolerance: float) -> Point | None:
    if point.off_bounds.any():
        for step in (1.0, 0.2):
            trial = evaluate(point.position + step * point.off_bounds)
            if trial.value > point.value + tolerance * 1e-3:
                return trial
    return None


def _has_converged(values: list[float], slope: float, tolerance: float) -> bool:
    """A slow climb needs a longer look back before small gains can be trusted to mean the top."""
    look_back = min(len(values), 3 + len(values) // 8)
    recent_gain = values[-1] - values[-look_back]
    return slope < tolerance * 1e-5 or (len(values) > 2 and slope < tolerance / 20 and recent_gain < tolerance / 5)


def ascend(evaluate: Evaluate, point: Point, tolerance: float) -> Iterator[Point]:
    """Yield ever better points, until what is left to gain is well below `tolerance`."""
    inverse_hessian = _InverseHessian(len(point.position))
    values = [point.value]
    while math.isfinite(point.value):
        direction = inverse_hessian.direction(point)
        slope = float(direction @ point.gradient)
        converged = _has_converged(values, slope, tolerance)
        better = None if converged else _line_search(evaluate, point, direction, slope)
        if better is not None:
            inverse_hessian.learn(point, better, slope)
        elif inverse_hessian.count and not converged:
            inverse_hessian.forget()
            continue
        else:
            inverse_hessian.forget()
            values = []
            better = _step_off_bounds(evaluate, point, tolerance)
            if better is None:
                return
        point = better
        values.append(point.value)
        yield point


def maximum(evaluate: Evaluate, point: Point, tolerance: float, max_steps: int | None = None) -> Point:
    """The last point of `ascend`."""
    best = point
    for better in islice(ascend(evaluate, point, tolerance), max_steps):
        best = better
    return best
