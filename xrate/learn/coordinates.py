"""Unconstrained coordinates for bounded rates and for probabilities that sum to one.

A coordinate is about the square root of its value. Counts then have the same precision everywhere, and a best value
on a bound is an ordinary maximum, which quasi-Newton steps reach quickly. On a log scale they would never arrive.
"""

from typing import Any

import numpy as np

from xrate.learn.ascent import Point

_WIDE = 1e40  # the range of a value with no upper bound
_INSIDE = 1e-12  # on a bound itself the gradient vanishes


class Coordinates:
    """`groups` gives each probability the number of its group, and each rate -1."""

    def __init__(self, lower: np.ndarray, upper: np.ndarray, groups: np.ndarray) -> None:
        self.lower, self.groups = lower, groups
        self.root_range = np.sqrt(np.minimum(upper - lower, _WIDE))
        self.grouped = groups >= 0
        self._has_groups = bool(self.grouped.any())

    def __len__(self) -> int:
        return len(self.lower)

    @staticmethod
    def for_rates(count: int, lower: float, upper: float) -> "Coordinates":
        return Coordinates(np.full(count, lower), np.full(count, upper), np.full(count, -1))

    def joined(self, other: "Coordinates") -> "Coordinates":
        """These and then `other`, which must have no groups."""
        lower = np.concatenate([self.lower, other.lower])
        ranges = np.concatenate([self.root_range, other.root_range]) ** 2
        return Coordinates(lower, lower + ranges, np.concatenate([self.groups, other.groups]))

    def group_sums(self, amounts: np.ndarray, for_rates: float) -> np.ndarray | float:
        if not self._has_groups:
            return for_rates
        return np.where(self.grouped, np.bincount(self.groups + 1, amounts)[self.groups + 1], for_rates)

    def position(self, values: np.ndarray) -> np.ndarray:
        values = np.where(self.grouped, np.maximum(values, 1e-100), values)
        shares = np.sqrt(np.maximum(values / self.group_sums(values, 1.0) - self.lower, _INSIDE**2)) / self.root_range
        return self.root_range * np.arcsin(np.minimum(shares, 1 - 1e-6))

    def _raw(self, position: np.ndarray) -> np.ndarray:
        return self.lower + (self.root_range * np.sin(position / self.root_range)) ** 2

    def values(self, position: np.ndarray) -> np.ndarray:
        raw = self._raw(position)
        return raw / self.group_sums(raw, 1.0)

    def _stretch(self, position: np.ndarray) -> np.ndarray:
        return self.root_range * np.sin(2 * position / self.root_range)

    def point(
        self, position: np.ndarray, value: float, slopes: np.ndarray, information: np.ndarray, details: Any = None
    ) -> Point:
        """Carry the objective's `slopes` and Fisher `information` in the values over to the coordinates."""
        raw, stretch = self._raw(position), self._stretch(position)
        sums = self.group_sums(raw, 1.0)
        slopes, information = (slopes - self.group_sums(slopes * raw / sums, 0.0)) / sums, information / sums**2
        bend, revival = self._near_bounds(position, raw - self.lower, slopes, information)
        return Point(position, value, slopes * stretch, information * stretch**2 + bend, revival, details)

    def _near_bounds(
        self, position: np.ndarray, room: np.ndarray, slopes: np.ndarray, information: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The curvature that the change of variable adds; and a push for any value that ought to grow, but is so
        near its lower bound that it would move too slowly to show in the objective."""
        pull = information * room
        stuck = (slopes > 0.02 * pull) & (slopes * room < 1e-3) & (slopes > 1e-6) & (pull * room < 0.01)
        revival = np.zeros(len(position))
        revival[stuck] = np.copysign(np.sqrt(np.minimum(0.05 / (slopes + pull)[stuck], 0.01)), position[stuck])
        return 2 * np.abs(slopes), revival


class LogCoordinates(Coordinates):
    """Logs, or log odds between two bounds. They suit a penalty on the logs, which keeps values off their bounds."""

    def position(self, values: np.ndarray) -> np.ndarray:
        room = np.clip(values / self.group_sums(values, 1.0) - self.lower, _INSIDE, (1 - 1e-6) * self.root_range**2)
        return np.log(room) - np.log1p(-room / self.root_range**2)

    def _raw(self, position: np.ndarray) -> np.ndarray:
        return self.lower + 1 / (np.exp(-np.clip(position, -200, 200)) + self.root_range**-2)

    def _stretch(self, position: np.ndarray) -> np.ndarray:
        room = self._raw(position) - self.lower
        return room * (1 - room / self.root_range**2)

    def _near_bounds(
        self, position: np.ndarray, room: np.ndarray, slopes: np.ndarray, information: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return np.full(len(position), 1e-3), np.zeros(len(position))
