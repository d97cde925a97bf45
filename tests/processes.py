"""Rate matrices for tests, and chains made straight from them."""

import numpy as np

from xrate.phylo.process import Process

CYCLE = np.roll(np.diag([1.0, 2.0, 1.5, 0.5]), 1, axis=1)
JORDAN = np.diag([1.0, 1.0, 1.0], 1)
DEFECTIVE = JORDAN + 0.25  # irreducible, with the defective eigenvalue -2


def dense(size, seed):
    return np.random.default_rng(seed).gamma(2, 0.5 / size, (size, size))


def sparse(size, seed):
    """Each state can reach the next one, and about six others."""
    is_listed = np.roll(np.eye(size), 1, axis=1) + (np.random.default_rng(seed).random((size, size)) < 6 / size)
    return dense(size, seed) * (is_listed > 0) * 8


def process(rates, exit_rates=None):
    """With a uniform initial distribution."""
    pairs = np.nonzero(rates)
    exit_rates = rates if exit_rates is None else exit_rates
    initial = np.full(len(rates), 1 / len(rates))
    return Process(initial, np.array(pairs), rates[pairs], exit_rates[pairs])
