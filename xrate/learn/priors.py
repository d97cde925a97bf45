"""Pseudocounts, as counts and dwell times that add to those from the data."""

from typing import NamedTuple

from xrate.infer.counts import Expectation
from xrate.learn.parameter_space import ParameterSpace


class Pseudocounts(NamedTuple):
    """For numeric chains, and for the parameters of a grammar that has no `pseudocounts` of its own."""

    initial: float = 1e-9
    mutate: float = 0.0
    time: float = 1e-4


def prior_counts(space: ParameterSpace, defaults: Pseudocounts, on_parameters: bool = False) -> Expectation:
    """With `on_parameters`, a numeric chain's prior is put on the parameters behind its rates instead of on them.

    Units that share a parameter share its prior too.
    """
    declared = space.model.grammar.parameters
    prior = Expectation.zeros(len(space.units), len(space.source.expressions))
    sharers = {}
    for output, number, slots in zip(space.outputs, space.free, space.slots.T, strict=True):
        name = space.source.names[number]
        is_probability = space.coordinates.grouped[slots[0]]
        sharers[name] = space.sharers[slots]
        count, time = (defaults.initial, 0.0) if is_probability else (defaults.mutate, defaults.time)
        if name in declared.values:
            if declared.pseudocounts:
                count, time = declared.pseudocounts.get(name, (0.0, 0.0))
        elif not on_parameters or name.startswith("rule "):
            continue
        prior.counts[:, output] = count / sharers[name]
        prior.dwell_times[:, output] = 0.0 if is_probability else time / sharers[name]
    if not on_parameters:
        weights = space.model.weights
        for chain in space.source.numeric_chains:
            first_name = space.source.expressions[weights.initial[chain].start]
            share = 1 / sharers[str(first_name)][:, None]
            prior.counts[:, weights.initial[chain]] = defaults.initial * share
            prior.counts[:, weights.rates[chain]] = defaults.mutate * share
            prior.dwell_times[:, weights.rates[chain]] = defaults.time * share
    return prior
