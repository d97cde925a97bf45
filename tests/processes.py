"""Rate matrices for tests, and chains made straight from them."""

import numpy as np

from xrate.phylo.process import Process

CYCLE = np.roll(np.diag([1.0, 2.0, 1.5, 0.5]), 1, axis=1)
JORDAN = np.diag([1.0, 1.0, 1.0], 1)
DEFECTIVE = JORDAN + 0.25  # irreducible, with the defective eigenvalue -2


def dense(size, seed):
    return np.random.default_rng(seed).gamma(2, 0.5 / size, (size, size))


def process(rates, exit_rates=None):
    """With a uniform initial distribution."""
    pairs = np.nonzero(rates)
    exit_rates = rates if exit_rates is None else exit_rates
    initial = np.full(len(rates), 1 / len(rates))
    return Process(initial, np.array(pairs), rates[pairs], exit_rates[pairs])
