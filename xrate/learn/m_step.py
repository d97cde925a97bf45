"""The M-step: the parameters under which given counts are most likely, whatever formulas hold them."""

import numpy as np

from xrate.infer.counts import Expectation
from xrate.learn.ascent import Point, maximum
from xrate.learn.parameter_space import ParameterSpace
from xrate.model.tape import Trace

_TOLERANCE = 1e-6
_MAX_STEPS = 40


def information(space: ParameterSpace, trace: Trace, counts: np.ndarray) -> np.ndarray:
    """The diagonal of the Fisher information that the free values would have if the counts had been seen."""
    weights = np.maximum(trace.values, 1e-140)
    return space.gather(trace.pull_back(counts / weights / weights, power=2), power=2)


def by_parameter(
    space: ParameterSpace, trace: Trace, expectation: Expectation, through_const: bool = True
) -> Expectation:
    """Each parameter's share of the counts and of the dwell times, as [unit, parameter]."""
    weights = trace.values
    counts_per_weight = np.divide(expectation.counts, weights, out=np.zeros(weights.shape), where=weights > 0)
    parameters = weights[:, space.source.first_parameter :]
    counts = trace.pull_back(counts_per_weight, through_const=through_const) * parameters
    return Expectation(counts, trace.pull_back(expectation.dwell_times, through_const=through_const))


def _ratio_step(space: ParameterSpace, values: np.ndarray, expectation: Expectation) -> np.ndarray:
    """Count over time, or over the group's total: exact unless parameters are tied together."""
    shares = by_parameter(space, space.run(values), expectation)
    counts = np.maximum(space.gather(shares.counts), 0.0)
    coordinates = space.coordinates
    totals = np.where(coordinates.grouped, coordinates.group_sums(counts, 0.0), space.gather(shares.dwell_times))
    return np.divide(counts, totals, out=values.copy(), where=totals > 0)


def maximise(
    space: ParameterSpace,
    values: np.ndarray,
    expectation: Expectation,
    tolerance: float = _TOLERANCE,
    max_steps: int = _MAX_STEPS,
) -> np.ndarray:
    coordinates = space.coordinates

    def evaluate(position: np.ndarray) -> Point:
        trace = space.run(coordinates.values(position))
        if not np.isfinite(trace.values).all():
            return Point.impossible(position)
        slopes = space.gather(trace.pull_back(expectation.slopes(trace.values)), power=1)
        value = expectation.log_likelihood(trace.values)
        return coordinates.point(position, value, slopes, information(space, trace, expectation.counts))

    # Rates and probabilities may share a product, so each kind is also tried with the other held still.
    best = evaluate(coordinates.position(values))
    for moving in (np.ones(len(values), bool), coordinates.grouped, ~coordinates.grouped):
        values = coordinates.values(best.position)
        trial = evaluate(coordinates.position(np.where(moving, _ratio_step(space, values, expectation), values)))
        if trial.value >= best.value:
            best = trial
    return coordinates.values(maximum(evaluate, best, tolerance, max_steps).position)
