"""The likeliest rates of each site. All sites are scored on one grid, and each one's peak is then interpolated."""

from functools import cache
from typing import NamedTuple

import numpy as np

from xrate.infer.site_grid import SiteGrid

_NEIGHBOURS = 7  # the points that a polynomial goes through
_FINE_STEPS = 32  # between two points
_DEEPEST = 1e4  # nats below a peak, beyond which a curve is taken to be flat
_LEAST_GAIN = 1e-9

_LOG_SUBSTITUTIONS = np.arange(-2.4, 8.0, 0.6)  # at a site, in the whole tree
_LOG_OMEGAS = 0.8 * np.arange(-11, 10)
_NEUTRAL = 11  # where omega is 1 among them


class Peaks(NamedTuple):
    """Where each curve is highest, in steps of its grid, and how high it is there."""

    places: np.ndarray
    heights: np.ndarray


@cache
def _interpolation() -> tuple[np.ndarray, np.ndarray]:
    """Fine places among the neighbours, and [fine place, neighbour] Lagrange's weights."""
    known = np.arange(_NEIGHBOURS)
    places = np.arange((_NEIGHBOURS - 1) * _FINE_STEPS + 1) / _FINE_STEPS
    weights = np.ones((len(places), _NEIGHBOURS))
    for own in known:
        for other in known[known != own]:
            weights[:, own] *= (places - other) / (own - other)
    return places, weights


def peaks(curves: np.ndarray) -> Peaks:
    """Of smooth `curves[point, site]` on an even grid. Each lies within a step of its highest point."""
    highest = curves.argmax(axis=0)
    tops = curves.max(axis=0)
    firsts = np.clip(highest - _NEIGHBOURS // 2, 0, len(curves) - _NEIGHBOURS)
    neighbours = np.take_along_axis(curves, firsts + np.arange(_NEIGHBOURS)[:, None], axis=0)
    places, weights = _interpolation()
    gains = weights @ np.maximum(neighbours - tops, -_DEEPEST)
    gains[np.abs(places[:, None] + firsts - highest) > 1] = -np.inf
    return Peaks(firsts + places[gains.argmax(axis=0)], tops + gains.max(axis=0))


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
