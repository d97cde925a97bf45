"""Unconstrained coordinates for bounded rates and for probabilities that sum to one.

A coordinate is about the square root of its value. Counts then have the same precision everywhere, and a best value
on a bound is an ordinary maximum, which quasi-Newton steps reach quickly. On a log scale they would never arrive.
A parameter with a distant upper bound, such as dN/dS or a shape, matters ever less as it grows. So above a few units
its coordinate is about the square root of its reciprocal, and the bound is near.
"""

from typing import Any

import numpy as np

from xrate.learn.ascent import Point

_WIDEST_RANGE = 1e40  # stands for that of a value with no upper bound
_LARGE_PARAMETER = 5.0
_INSIDE = 1e-12  # on a bound itself the gradient vanishes


class Coordinates:
    """value = lower + unit * s / (1 - s + s * unit / range), where s = sin(position / sqrt(unit))^2.

    Then probabilities are divided by their group's sum. `groups` gives each probability the number of its group, and
    each rate -1. A value's unit is its range, or the size above which it is large.
    """

    def __init__(
        self, lower: np.ndarray, upper: np.ndarray, groups: np.ndarray, units: np.ndarray | None = None
    ) -> None:
        self.lower = lower
        self.upper = upper
        self.groups = groups
        self.grouped = groups >= 0
        self._ranges = np.minimum(upper - lower, _WIDEST_RANGE)
        if units is None:
            units = np.where(upper < np.inf, np.minimum(self._ranges, _LARGE_PARAMETER), self._ranges)
        self.units = units
        self._root_units = np.sqrt(units)
        self._squeeze = 1 - units / self._ranges
        self._has_large_values = bool(self._squeeze.any())
        self._has_groups = bool(self.grouped.any())

    def __len__(self) -> int:
        return len(self.lower)

    @staticmethod
    def for_rates(count: int, lower: float, upper: float) -> "Coordinates":
        """In any unit, so that none of them is large."""
        units = np.full(count, min(upper - lower, _WIDEST_RANGE))
        return Coordinates(np.full(count, lower), np.full(count, upper), np.full(count, -1), units)

    def joined(self, other: "Coordinates") -> "Coordinates":
        """These and then `other`, which must have no groups."""
        return Coordinates(
            np.concatenate([self.lower, other.lower]),
            np.concatenate([self.upper, other.upper]),
            np.concatenate([self.groups, other.groups]),
            np.concatenate([self.units, other.units]),
        )

    def group_sums(self, amounts: np.ndarray, for_rates: float) -> np.ndarray | float:
        if not self._has_groups:
            return for_rates
        return np.where(self.grouped, np.bincount(self.groups + 1, amounts)[self.groups + 1], for_rates)

    def position(self, values: np.ndarray) -> np.ndarray:
        values = np.where(self.grouped, np.maximum(values, 1e-100), values)
        above_lower = np.maximum(values / self.group_sums(values, 1.0) - self.lower, _INSIDE**2)
        sines = np.sqrt(above_lower / (self.units + self._squeeze * above_lower))
        highest = 1 - 1e-6 * self.units / self._ranges
        return self._root_units * np.arcsin(np.minimum(sines, highest))

    def _stretch(self, position: np.ndarray) -> np.ndarray | float:
        """1 / (1 - s + s * unit / range)"""
        if not self._has_large_values:
            return 1.0
        return 1 / (self._squeeze * np.cos(position / self._root_units) ** 2 + self.units / self._ranges)

    def _unnormalised(self, position: np.ndarray) -> np.ndarray:
        return self.lower + (self._root_units * np.sin(position / self._root_units)) ** 2 * self._stretch(position)

    def _derivative(self, position: np.ndarray) -> np.ndarray:
        return self._root_units * np.sin(2 * position / self._root_units) * self._stretch(position) ** 2

    def values(self, position: np.ndarray) -> np.ndarray:
        unnormalised = self._unnormalised(position)
        return unnormalised / self.group_sums(unnormalised, 1.0)

    def allowed(self, values: np.ndarray) -> np.ndarray:
        """Within their bounds, and with each group's probabilities summing to one."""
        return self.values(self.position(values))

    def point(
        self, position: np.ndarray, value: float, slopes: np.ndarray, information: np.ndarray, details: Any = None
    ) -> Point:
        """Carry the objective's `slopes` and Fisher `information` in the values over to the coordinates."""
        unnormalised = self._unnormalised(position)
        sums = self.group_sums(unnormalised, 1.0)
        slopes = (slopes - self.group_sums(slopes * unnormalised / sums, 0.0)) / sums
        information = information / sums**2
        derivative = self._derivative(position)
        curvature = information * derivative**2 + self._own_curvature(position, slopes)
        off_bounds = self._step_off_bounds(position, unnormalised - self.lower, slopes, information)
        return Point(position, value, slopes * derivative, curvature, off_bounds, details)

    def _own_curvature(self, position: np.ndarray, slopes: np.ndarray) -> np.ndarray | float:
        """What the change of variable adds."""
        return 2 * np.abs(slopes) * self._stretch(position) ** 2

    def _step_off_bounds(
        self, position: np.ndarray, above_lower: np.ndarray, slopes: np.ndarray, information: np.ndarray
    ) -> np.ndarray:
        """For any value that ought to grow, but is so near its lower bound that it would move too slowly to show."""
        dwell_times = information * above_lower
        ought_to_grow = (slopes > 0.02 * dwell_times) & (slopes > 1e-6)
        is_negligible = (slopes * above_lower < 1e-3) & (dwell_times * above_lower < 0.01)
        stuck = ought_to_grow & is_negligible
        step = np.zeros(len(position))
        step[stuck] = np.copysign(np.sqrt(np.minimum(0.05 / (slopes + dwell_times)[stuck], 0.01)), position[stuck])
        return step


class LogCoordinates(Coordinates):
    """Logs, or log odds between two bounds. They suit a penalty on the logs, which keeps values off their bounds."""

    def position(self, values: np.ndarray) -> np.ndarray:
        ranges = self._ranges
        above_lower = np.clip(values / self.group_sums(values, 1.0) - self.lower, _INSIDE, (1 - 1e-6) * ranges)
        return np.log(above_lower) - np.log1p(-above_lower / ranges)

    def _unnormalised(self, position: np.ndarray) -> np.ndarray:
        return self.lower + 1 / (np.exp(-np.clip(position, -200, 200)) + 1 / self._ranges)

    def _derivative(self, position: np.ndarray) -> np.ndarray:
        above_lower = self._unnormalised(position) - self.lower
        return above_lower * (1 - above_lower / self._ranges)

    def _own_curvature(self, position: np.ndarray, slopes: np.ndarray) -> np.ndarray | float:
        return 1e-3

    def _step_off_bounds(
        self, position: np.ndarray, above_lower: np.ndarray, slopes: np.ndarray, information: np.ndarray
    ) -> np.ndarray:
        return np.zeros(len(position))
