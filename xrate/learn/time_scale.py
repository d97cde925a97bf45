"""The unit of time: which parameters set it, and the scale at which a tree suits the data.

A tree may come in years or in substitutions. Where its branches are so long that every site is saturated, the
likelihood is flat and no gradient leads anywhere, so the scale is found by a search before anything else is fitted.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from xrate.learn.parameter_space import ParameterSpace

UNSATURATED = 0.3  # substitutions per site on a branch
_SATURATED = 4.0
_STEP = 4.0
_LEAST_GAIN = 0.01
_MOST_SOLVED_FOR = 60


def best_scale(log_likelihood: Callable[[float], float], typical_length: float) -> float:
    """The best power of four to multiply a tree by, whose typical branch is this many substitutions per site long."""
    scale = _STEP ** min(math.floor(math.log(UNSATURATED / typical_length, _STEP)), 0)
    best = log_likelihood(scale)
    for factor in (_STEP, 1 / _STEP):
        start = scale
        while scale * factor * typical_length <= _SATURATED:
            trial = log_likelihood(scale * factor)
            if not trial > best + _LEAST_GAIN:
                break
            best = trial
            scale *= factor
        if scale != start:
            break
    return scale


class RateResponse:
    """How the substitution rates answer to changes in the free values, tried away from any special values."""

    def __init__(self, space: ParameterSpace) -> None:
        self.space = space
        coordinates = space.coordinates
        self.values = coordinates.allowed(space.free_values(space.as_written()) + 0.1)
        self.trace = space.run(self.values)
        self.is_unbounded = ~coordinates.grouped & (coordinates.lower == 0) & (coordinates.upper == math.inf)

        weights = space.model.weights
        self.chain_of = np.full(self.trace.values.shape[1], -1)
        self.is_compared = np.arange(len(self.chain_of)) < weights.power.stop
        for chain, (part, (sources, targets)) in enumerate(zip(weights.rates, weights.rate_pairs, strict=True)):
            is_substitution = (sources != targets) & (self.trace.values[0, part] > 0)
            self.chain_of[part] = np.where(is_substitution, chain, -1)
            self.is_compared[part] = is_substitution
        self.chains = set(self.chain_of[self.chain_of >= 0].tolist())

    def _log_changes(self, exponents: np.ndarray) -> np.ndarray:
        """In the first unit's weights, to base 2, when each free value is multiplied by 2 to its exponent."""
        before = self.trace.values[0, self.is_compared]
        after = self.space.run(self.values * 2.0**exponents).values[0, self.is_compared]
        return np.log2(np.maximum(after, 1e-300) / np.maximum(before, 1e-300))

    def chains_doubled(self, exponents: np.ndarray) -> set[int]:
        """The chains whose every rate doubles; none if anything else changes too."""
        changes = self._log_changes(exponents)
        chain_of = self.chain_of[self.is_compared]
        doubled = set(chain_of[changes > 0.5].tolist()) - {-1}
        return doubled if np.allclose(changes, np.isin(chain_of, list(doubled)), rtol=0, atol=1e-9) else set()

    def copies_of(self, number: int) -> np.ndarray:
        """An exponent of 1 for every copy of one parameter."""
        return (self.space.numbers == number) * 1.0

    def _guesses(self) -> Iterator[np.ndarray]:
        """One parameter that is in every rate; all that are in any; or else a solution of the linear equations."""
        space = self.space
        is_rate = self.chain_of >= 0
        seeds = is_rate / np.maximum(self.trace.values, 1e-300)
        degrees = space.gather(self.trace.pull_back(seeds), power=1) * self.values / space.sharers
        for number in np.unique(space.numbers[self.is_unbounded & np.isclose(degrees, is_rate.sum())]):
            yield self.copies_of(number)
        is_in_rates = self.is_unbounded & (degrees > 0)
        yield is_in_rates * 1.0
        candidates = np.unique(space.numbers[is_in_rates])
        if 1 < len(candidates) <= _MOST_SOLVED_FOR:
            basis = np.array([self.copies_of(number) for number in candidates])
            responses = np.column_stack([self._log_changes(exponents) for exponents in basis])
            yield np.linalg.lstsq(responses, is_rate[self.is_compared] * 1.0)[0].round(12) @ basis

    def time_exponents(self) -> np.ndarray | None:
        """Multiplying each free value by s to its exponent multiplies the substitution rates, alone, by s."""
        if not self.chains:
            return None
        return next((each for each in self._guesses() if self.chains_doubled(each) == self.chains), None)
