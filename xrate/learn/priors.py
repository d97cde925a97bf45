"""Pseudocounts, as counts and exposures that add to those from the data."""

from typing import NamedTuple

import numpy as np

from xrate.infer.model import Expectation
from xrate.learn.freedom import Freedom


class Pseudocounts(NamedTuple):
    """For numeric chains, and for the parameters of a grammar that has no `pseudocounts` of its own."""

    initial: float = 1e-9
    mutate: float = 0.0
    time: float = 1e-4


def prior_counts(freedom: Freedom, defaults: Pseudocounts, on_parameters: bool = False) -> Expectation:
    """With `on_parameters`, a numeric chain's prior is put on the parameters behind its rates instead of on them."""
    grammar, weights = freedom.model.grammar, freedom.model.weights
    counts, exposures = np.zeros((2, len(freedom.expressions)))
    for output, number, grouped in zip(freedom.outputs, freedom.free, freedom.coordinates.grouped, strict=True):
        name = freedom.names[number]
        default = (defaults.initial, 0.0) if grouped else (defaults.mutate, defaults.time)
        if name in grammar.parameters.values:
            count, time = (
                grammar.parameters.pseudocounts.get(name, (0.0, 0.0)) if grammar.parameters.pseudocounts else default
            )
            counts[output], exposures[output] = count, 0.0 if grouped else time
        elif on_parameters and not name.startswith("rule "):
            counts[output], exposures[output] = default
    for number in () if on_parameters else freedom.numeric_chains:
        counts[weights.initial[number]] = defaults.initial
        counts[weights.rates[number]], exposures[weights.rates[number]] = defaults.mutate, defaults.time
    return Expectation(counts, exposures)


def add(one: Expectation, other: Expectation) -> Expectation:
    return Expectation(one.counts + other.counts, one.exposures + other.exposures)


def complete_log_likelihood(
    expectation: Expectation, values: np.ndarray, exit_values: np.ndarray | None = None
) -> float:
    """Of data in which everything was seen, with these counts. For pseudocounts it is the log prior."""
    used = expectation.counts > 0
    logs = np.log(np.maximum(values[used], 1e-300))
    return float(
        (expectation.counts[used] * logs).sum()
        - (expectation.exposures * (values if exit_values is None else exit_values)).sum()
    )
