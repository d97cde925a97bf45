"""Variational Bayes (Beal 2003) and the Cheeseman-Stutz score: estimates of a grammar's marginal likelihood.

A probability with pseudocount c has a Dirichlet prior with exponent c + 1; a rate with pseudocounts (c, t) has a
gamma prior with shape c + 1 and rate t. Parameters for which these are not conjugate keep point estimates.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from xrate.infer.counts import Expectation
from xrate.learn.m_step import by_parameter, maximise
from xrate.learn.parameter_space import ParameterSpace
from xrate.learn.priors import Pseudocounts, prior_counts
from xrate.model.expression import factors_of, parameters_in

_VAGUE_TIME = 1e-4  # a gamma prior with no time would be improper


class Posterior(NamedTuple):
    """The weights' geometric and arithmetic means, and the posterior's divergence from the prior."""

    free_means: np.ndarray
    geometric: np.ndarray
    arithmetic: np.ndarray
    divergence: float


def _is_conjugate(space: ParameterSpace) -> np.ndarray:
    """Which free values occur only as plain factors, and at most once for each group in any rate."""
    expressions = space.source.expressions
    group_of = {name: group.names for group in space.groups for name in group.names}
    spoilt = {group.names for group in space.groups if group.bounds != (0.0, np.inf)}
    rates = {expression for part in space.model.weights.rates for expression in expressions[part]}
    for expression in set(expressions):
        plain: Counter[tuple[str, ...]] = Counter()
        for factor in factors_of(expression):
            groups = [group_of[name] for name in parameters_in(factor) if name in group_of]
            if isinstance(factor, tuple):
                spoilt.update(groups)
            else:
                plain.update(groups)
        if expression in rates:
            spoilt.update(group for group, uses in plain.items() if uses > 1)
    return np.array([group_of[name] not in spoilt for name in space.names], bool)


class MeanField:
    """Independent Dirichlet and gamma posteriors for the free values that are `random`."""

    def __init__(self, space: ParameterSpace, pseudocounts: Pseudocounts) -> None:
        self.space = space
        self.random = _is_conjugate(space)
        self.is_rate = ~space.coordinates.grouped
        self.prior = prior_counts(space, pseudocounts, on_parameters=True)
        share = (self.random / space.sharers)[space.slots]
        self.prior.counts[:, space.outputs] += share
        vague_time = min(pseudocounts.time, _VAGUE_TIME) or _VAGUE_TIME  # less beside a tree in a tiny unit
        least_times = vague_time * share * self.is_rate[space.slots]
        self.prior.dwell_times[:, space.outputs] = np.maximum(self.prior.dwell_times[:, space.outputs], least_times)
        self.prior_shapes = space.gather(self.prior.counts[:, space.source.first_parameter :])
        self.prior_times = space.gather(self.prior.dwell_times[:, space.source.first_parameter :])

    def update(self, free_means: np.ndarray, expectation: Expectation) -> Posterior:
        """The means solve the same problem as an M-step's; the counts alone give the shapes."""
        space = self.space
        total = expectation.plus(self.prior)
        means = maximise(space, free_means, total)
        trace = space.run(means)
        counts = space.gather(by_parameter(space, trace, total).counts)
        with np.errstate(all="ignore"):
            sums = space.coordinates.group_sums(counts, 1.0)
            shapes = np.where(self.is_rate, counts, sums * means)
            mean_logs = digamma(shapes) + np.where(self.is_rate, np.log(means / shapes), -digamma(sums))
            divergence = float(self._divergences(means, shapes, sums, mean_logs)[self.random].sum())
            geometric = space.run(np.where(self.random, np.exp(mean_logs), means)).values
        return Posterior(means, geometric, trace.values, divergence)

    def _divergences(
        self, means: np.ndarray, shapes: np.ndarray, sums: np.ndarray | float, mean_logs: np.ndarray
    ) -> np.ndarray:
        """Kullback-Leibler. A Dirichlet's is shared out among its members."""
        group_sums = self.space.coordinates.group_sums
        common = (shapes - self.prior_shapes) * mean_logs - gammaln(shapes) + gammaln(self.prior_shapes)
        of_gamma = shapes * np.log(shapes / means) - self.prior_shapes * np.log(self.prior_times)
        of_gamma += self.prior_times * means - shapes
        sizes = group_sums(np.ones(len(means)), 1.0)
        of_dirichlet = (gammaln(sums) - gammaln(group_sums(self.prior_shapes, 1.0))) / sizes
        return common + np.where(self.is_rate, of_gamma, of_dirichlet)

    def cheeseman_stutz(self, log_likelihood: float, weights: np.ndarray, expectation: Expectation) -> float:
        """The marginal likelihood of the expected complete data, corrected by the likelihood of the real data."""
        posterior = self.update(self.space.free_values(weights), expectation)
        marginal = expectation.log_likelihood(posterior.geometric, posterior.arithmetic) - posterior.divergence
        return marginal + log_likelihood - expectation.log_likelihood(weights)
