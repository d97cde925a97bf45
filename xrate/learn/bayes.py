"""Variational Bayes (Beal 2003) and the Cheeseman-Stutz score: estimates of a grammar's marginal likelihood.

A probability with pseudocount c has a Dirichlet prior with exponent c + 1; a rate with pseudocounts (c, t) has a
gamma prior with shape c + 1 and rate t. Parameters for which these are not conjugate keep point estimates.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from xrate.infer.model import Expectation
from xrate.learn.freedom import Freedom
from xrate.learn.m_step import counts_and_times, maximise
from xrate.learn.priors import add, complete_log_likelihood
from xrate.model.expression import factors_of, parameters_in

_VAGUE_TIME = 1e-4  # a gamma prior with no time would be improper


class Posterior(NamedTuple):
    """The weights' geometric and arithmetic means, and the posterior's divergence from the prior."""

    free_means: np.ndarray
    geometric: np.ndarray
    arithmetic: np.ndarray
    divergence: float


def _conjugate(freedom: Freedom) -> np.ndarray:
    """Which free parameters occur only as plain factors, and at most once for each group in any rate."""
    weights = freedom.model.weights
    group_of = {name: k for k, group in enumerate(freedom.groups) for name in group.names}
    spoilt = {k for k, group in enumerate(freedom.groups) if group.bounds != (0.0, np.inf)}
    rates = {expression for part in weights.rates for expression in freedom.expressions[part]}
    for expression in set(freedom.expressions):
        factors = list(factors_of(expression))
        spoilt.update(
            group_of.get(name, -1) for part in factors if isinstance(part, tuple) for name in parameters_in(part)
        )
        if expression in rates:
            uses = Counter(group_of.get(part, -1) for part in factors if isinstance(part, str))
            spoilt.update(group for group, count in uses.items() if count > 1)
    return np.array([group_of[freedom.names[number]] not in spoilt for number in freedom.free], bool)


class MeanField:
    """Independent Dirichlet and gamma posteriors. `prior` must have been put on the parameters."""

    def __init__(self, freedom: Freedom, prior: Expectation) -> None:
        self.freedom, self.random = freedom, _conjugate(freedom)
        self.prior = Expectation(prior.counts.copy(), prior.exposures.copy())
        outputs, self.is_rate = freedom.outputs[self.random], ~freedom.coordinates.grouped
        self.prior.counts[outputs] += 1
        self.prior.exposures[outputs] = np.maximum(prior.exposures[outputs], _VAGUE_TIME) * self.is_rate[self.random]

    def update(self, free_means: np.ndarray, expectation: Expectation) -> Posterior:
        """The means solve the same problem as an M-step's; the counts alone give the shapes."""
        freedom, coordinates, total = self.freedom, self.freedom.coordinates, add(expectation, self.prior)
        means = maximise(freedom, free_means, total)
        trace = freedom.run(means)
        counts = counts_and_times(freedom, trace, total)[0][freedom.free]
        prior_shapes, prior_times = self.prior.counts[freedom.outputs], self.prior.exposures[freedom.outputs]
        with np.errstate(all="ignore"):
            sums, prior_sums = coordinates.group_sums(counts, 1.0), coordinates.group_sums(prior_shapes, 1.0)
            shapes = np.where(self.is_rate, counts, sums * means)
            sizes = coordinates.group_sums(np.ones(len(means)), 1.0)
            logs = digamma(shapes) + np.where(self.is_rate, np.log(means / shapes), -digamma(sums))
            shared = (shapes - prior_shapes) * logs - gammaln(shapes) + gammaln(prior_shapes)
            gamma = shapes * np.log(shapes / means) - prior_shapes * np.log(prior_times) - shapes + prior_times * means
            dirichlet = (gammaln(sums) - gammaln(prior_sums)) / sizes
            divergence = float((shared + np.where(self.is_rate, gamma, dirichlet))[self.random].sum())
            geometric = freedom.run(np.where(self.random, np.exp(logs), means)).values
        return Posterior(means, geometric, trace.values, divergence)

    def cheeseman_stutz(self, log_likelihood: float, values: np.ndarray, expectation: Expectation) -> float:
        """The marginal likelihood of the expected complete data, corrected by the likelihood of the real data."""
        posterior = self.update(values[self.freedom.outputs], expectation)
        marginal = (
            complete_log_likelihood(expectation, posterior.geometric, posterior.arithmetic) - posterior.divergence
        )
        return marginal + log_likelihood - complete_log_likelihood(expectation, values)
