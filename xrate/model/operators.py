"""The value and the slopes of each operator and function that an expression may hold."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from xrate.model.expression import CONST, POWER, PRODUCT, QUOTIENT, SUM

Array = np.ndarray


def _gamma_class(shape: Array, number: Array, classes: Array) -> Array:
    """The mean of the given one of equally likely slices of a gamma distribution with mean 1 (Yang 1994)."""
    from scipy.special import gammainc, gammaincinv

    lower_edge = gammaincinv(shape, (number - 1) / classes)
    upper_edge = gammaincinv(shape, number / classes)
    return (gammainc(shape + 1, upper_edge) - gammainc(shape + 1, lower_edge)) * classes


def _beta_quantile(p: Array, q: Array, level: Array) -> Array:
    from scipy.special import betaincinv

    return betaincinv(p, q, level)


def _beta_share(p: Array, q: Array, number: Array, parts: Array) -> Array:
    """The probability of the given one of equally wide parts of the range from 0 to 1."""
    from scipy.special import betainc

    return np.maximum(betainc(p, q, number / parts) - betainc(p, q, (number - 1) / parts), 0.0)


def _fixation(old: Array, new: Array) -> Array:
    """S / (1 - exp(-S)), where S is the log of the ratio of two fitnesses (Yang and Nielsen 2008).

    That is a mutation's chance of becoming fixed, over a neutral one's. From a state that never occurs, it is 1.
    """
    selection = np.log(new / old)
    chance = np.where(selection == 0, 1.0, selection / -np.expm1(-selection))
    return np.where(old == 0, 1.0, np.where(new == 0, 0.0, chance))


def _fixation_slopes(result: Array, old: Array, new: Array) -> tuple[Array, Array]:
    selection = np.log(new / old)
    far_from_neutral = result * (1 + selection - result) / selection
    slope = np.where(np.abs(selection) < 1e-4, 0.5 + selection / 6, far_from_neutral)
    both_occur = (old > 0) & (new > 0)
    return np.where(both_occur, -slope / old, 0.0), np.where(both_occur, slope / new, 0.0)


def _slope_by_shape(function: Callable[[Array], Array], shape: Array) -> Array:
    """A central difference. A distribution changes ever less as its shape grows, so a large shape needs a wider step
    to keep the difference clear of rounding."""
    step = shape * np.clip(1e-6 * np.sqrt(shape), 1e-6, 1e-3)
    return (function(shape + step) - function(shape - step)) / (2 * step)


def _gamma_class_slopes(result: Array, shape: Array, number: Array, classes: Array) -> tuple[Array]:
    return (_slope_by_shape(lambda varied: _gamma_class(varied, number, classes), shape),)


def _beta_slopes(function: Callable[..., Array], result: Array, p: Array, q: Array, *rest: Array) -> tuple:
    by_p = _slope_by_shape(lambda varied: function(varied, q, *rest), p)
    by_q = _slope_by_shape(lambda varied: function(p, varied, *rest), q)
    return by_p, by_q


class _Operator(NamedTuple):
    value: Callable[..., Array]  # of the operands
    slopes: Callable[..., tuple]  # of the result and the operands; gives one slope for each varying operand
    varying: int  # how many operands, from the first, may depend on parameters; the rest are plain numbers


OPERATORS = {
    SUM: _Operator(np.add, lambda result, x, y: (1.0, 1.0), varying=2),
    PRODUCT: _Operator(np.multiply, lambda result, x, y: (y, x), varying=2),
    QUOTIENT: _Operator(np.divide, lambda result, x, y: (1 / y, -result / y), varying=2),
    POWER: _Operator(np.power, lambda result, x, y: (y * x ** (y - 1),), varying=1),
    CONST: _Operator(np.positive, lambda result, x: (1.0,), varying=1),
    "gamma-class": _Operator(_gamma_class, _gamma_class_slopes, varying=1),
    "beta-quantile": _Operator(_beta_quantile, partial(_beta_slopes, _beta_quantile), varying=2),
    "beta-share": _Operator(_beta_share, partial(_beta_slopes, _beta_share), varying=2),
    "fixation": _Operator(_fixation, _fixation_slopes, varying=2),
    "above": _Operator(lambda x, threshold: np.heaviside(x - threshold, 0.0), lambda *_: (0.0,), varying=1),
}
