"""The likeliest rates of each site. All sites are scored on one grid, and each one's peak is then interpolated."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from xrate.infer.site_grid import SiteGrid

_NEIGHBOURS = 7  # the points that a polynomial goes through
_NEWTON_STEPS = 4
_DEEPEST = 1e9  # nats below a peak, beyond which a curve is taken to be flat
_LEAST_GAIN = 1e-9

_LOG_SUBSTITUTIONS = np.arange(-2.4, 8.0, 0.6)  # at a site, in the whole tree
_LOG_OMEGAS = 0.8 * np.arange(-11, 10)
_NEUTRAL = 11  # where omega is 1 among them

_AT_REST = 1e-9  # as good as a speed of zero, but nothing is impossible at it
_LEAST_SPEED_GAIN = 1e-6
_LEAST_SLOPE = 0.004  # nats for each unit of speed; about where phyloP stops


class Peaks(NamedTuple):
    """Where each curve is highest, in steps of its grid, and how high it is there."""

    places: np.ndarray
    heights: np.ndarray


@cache
def _to_coefficients() -> np.ndarray:
    """[power, neighbour] from the neighbours' values to the polynomial through them, with 0 at the middle one."""
    return np.linalg.inv(np.vander(np.arange(_NEIGHBOURS) - _NEIGHBOURS // 2, increasing=True))


def _polynomial(coefficients: np.ndarray, places: np.ndarray) -> np.ndarray:
    values = coefficients[-1].copy()
    for coefficient in coefficients[-2::-1]:
        values *= places
        values += coefficient
    return values


def _derivative(coefficients: np.ndarray) -> np.ndarray:
    return coefficients[1:] * np.arange(1, len(coefficients))[:, None]


def peaks(curves: np.ndarray, near: np.ndarray | None = None) -> Peaks:
    """Of smooth `curves[point, site]` on an even grid, by Newton's method.

    Each lies within a step of its highest point, or of the point that it is to be `near`.
    """
    highest = curves.argmax(axis=0) if near is None else near
    middles = np.clip(highest, _NEIGHBOURS // 2, len(curves) - 1 - _NEIGHBOURS // 2)
    offsets = np.arange(_NEIGHBOURS)[:, None] - _NEIGHBOURS // 2
    neighbours = np.take_along_axis(curves, middles + offsets, axis=0)
    tops = np.take_along_axis(curves, highest[None], axis=0)[0]
    gain = _to_coefficients() @ np.maximum(neighbours - tops, -_DEEPEST)
    slope = _derivative(gain)
    curvature = _derivative(slope)

    start = (highest - middles).astype(float)
    lowest_place = np.maximum(start - 1, offsets[0])
    highest_place = np.minimum(start + 1, offsets[-1])
    places = start
    for _ in range(_NEWTON_STEPS):
        steps = _polynomial(slope, places) / np.maximum(-_polynomial(curvature, places), _LEAST_GAIN)
        places = np.clip(places + np.clip(steps, -0.5, 0.5), lowest_place, highest_place)
    gains = _polynomial(gain, places)
    is_higher = gains > _LEAST_GAIN
    return Peaks(middles + np.where(is_higher, places, start), tops + gains * is_higher)


def _at(places: np.ndarray, grid: np.ndarray) -> np.ndarray:
    return np.interp(places, np.arange(len(grid)), grid)


class CodonRates(NamedTuple):
    """For each pattern: its synonymous rate `alpha` and its nonsynonymous rate `beta`, where the gene's synonymous rate
    is 1; and its log-likelihood with those, and with one `neutral` rate for both.
    """

    alpha: np.ndarray
    beta: np.ndarray
    log_likelihoods: np.ndarray
    neutral: np.ndarray


def codon_rates(grid: SiteGrid, parameter: str) -> CodonRates:
    """Under a grammar of one class, whose `parameter` is dN/dS (Kosakovsky Pond and Frost 2005)."""
    tree_length = max(float(grid.lengths[1:].sum()), 1e-6)
    log_alphas = []
    profile = []
    for log_omega in _LOG_OMEGAS:
        setting = grid.setting({parameter: np.exp(log_omega)})
        log_speeds = _LOG_SUBSTITUTIONS - np.log(tree_length * setting.processes[0].mean_rate)
        curves = np.concatenate([grid.log_likelihoods(setting, [0], speed) for speed in np.exp(log_speeds)])
        by_speed = peaks(curves)
        log_alphas.append(_at(by_speed.places, log_speeds))
        profile.append(by_speed.heights)
    best = peaks(np.array(profile))
    log_alpha = np.array([_at(place, own) for place, own in zip(best.places, np.transpose(log_alphas), strict=True)])

    # The grids stop short of zero, where the ends of a profile, and a site with no change at all, are best.
    alpha = np.exp(log_alpha) * (best.places < len(_LOG_OMEGAS) - 1)
    beta = np.exp(log_alpha + _at(best.places, _LOG_OMEGAS)) * (best.places > 0)
    (at_rest,) = grid.log_likelihoods(setting, [0], speed=0.0)
    moves = best.heights > at_rest + _LEAST_GAIN
    alternative = np.where(moves, best.heights, at_rest)
    return CodonRates(alpha * moves, beta * moves, alternative, np.maximum(profile[_NEUTRAL], at_rest))


class SpeedFit(NamedTuple):
    """The likeliest `speeds`, and the `gains` in log-likelihood over a speed of 1; there are no `lineage_speeds`.

    Or the likeliest for a lineage and for the other branches, and the gains over the best single speed.
    """

    speeds: np.ndarray
    lineage_speeds: np.ndarray
    gains: np.ndarray

    @property
    def is_faster(self) -> np.ndarray:
        return np.where(np.isnan(self.lineage_speeds), self.speeds > 1, self.lineage_speeds > self.speeds)


class _SpeedAxis:
    """Rest, and then speeds that are even in their logs, of which the one numbered `neutral` is 1.

    They run from a fraction of a substitution on branches of this total `length` to saturation. A sum of many sites
    can have its peak lower down, and that peak is sharper.
    """

    def __init__(self, length: float, for_sums: bool) -> None:
        step, least, most = (0.4, -8.0, 6.0) if for_sums else (0.6, -1.5, 7.6)
        log_length = math.log(max(length, 1e-6))
        first = min(math.floor((least - log_length) / step), -_NEIGHBOURS // 2)
        last = max(math.ceil((most - log_length) / step), _NEIGHBOURS // 2)
        self._logs = step * np.arange(first, last + 1)
        self.speeds = np.append(_AT_REST, np.exp(self._logs))
        self.neutral = 1 - first

    def best(self, curves: np.ndarray, near: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The speed and the height of each peak of `curves[speed, site]`."""
        found = peaks(curves[1:], near)
        moves = found.heights > curves[0] + _LEAST_GAIN
        return np.exp(_at(found.places, self._logs)) * moves, np.where(moves, found.heights, curves[0])

    def climb(self, curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same, but above the neutral speed it goes only as far as a curve keeps rising by the least slope.

        Beyond that the species' bases are all but unrelated, which says more of the alignment than of the speed.
        """
        tilted = curves - _LEAST_SLOPE * self.speeds[:, None]
        reached = tilted.copy()
        has_fallen = np.zeros(curves.shape[1], bool)
        for point in range(self.neutral + 1, len(curves)):
            has_fallen |= tilted[point] <= tilted[point - 1]
            reached[point, has_fallen] = -np.inf
        speeds, heights = self.best(tilted, reached[1:].argmax(axis=0))
        return speeds, heights + _LEAST_SLOPE * speeds


class SpeedGrid:
    """For a tree with these `lengths`, in substitutions per site.

    Each of the `points` has a speed outside any `lineage`, and one inside. In the first ones, the two are the same.
    """

    def __init__(self, lengths: np.ndarray, lineage: np.ndarray | None, for_sums: bool) -> None:
        self._whole = _SpeedAxis(lengths[1:].sum(), for_sums)
        self._lineage = lineage
        self.points = [(speed, speed) for speed in self._whole.speeds]
        if lineage is not None:
            self._outside = _SpeedAxis(lengths[1:][~lineage[1:]].sum(), for_sums)
            self._inside = _SpeedAxis(lengths[1:][lineage[1:]].sum(), for_sums)
            self.points += [(outside, inside) for outside in self._outside.speeds for inside in self._inside.speeds]

    def curves(self, log_likelihoods: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """[point, site], from a function of each branch's speed."""
        is_inside = False if self._lineage is None else self._lineage
        found = [log_likelihoods(np.where(is_inside, inside, outside)) for outside, inside in self.points]
        return np.maximum(found, -_DEEPEST)

    def fit(self, curves: np.ndarray) -> SpeedFit:
        if self._lineage is None:
            speeds, heights = self._whole.climb(curves)
            gains = heights - curves[self._whole.neutral]
            differs = gains > _LEAST_SPEED_GAIN
            return SpeedFit(np.where(differs, speeds, 1.0), np.full(len(gains), np.nan), np.where(differs, gains, 0.0))

        single = len(self._whole.speeds)
        speeds, heights = self._whole.best(curves[:single])
        by_pair = curves[single:].reshape(len(self._outside.speeds), len(self._inside.speeds), len(speeds))
        outside, highest = self._outside.best(np.array([self._inside.best(row)[1] for row in by_pair]))
        inside, _ = self._inside.best(np.array([self._outside.best(row)[1] for row in by_pair.swapaxes(0, 1)]))
        differs = highest - heights > _LEAST_SPEED_GAIN
        gains = np.where(differs, highest - heights, 0.0)
        return SpeedFit(np.where(differs, outside, speeds), np.where(differs, inside, speeds), gains)
