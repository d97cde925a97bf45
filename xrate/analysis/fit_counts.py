"""The expected counts at the end of a fit: as arrays for users, and as a written grammar records them."""

from typing import NamedTuple

import numpy as np

from xrate.analysis.arrays import Labelled
from xrate.analysis.grammars import state_names
from xrate.infer.model import Model
from xrate.language.writer import TrainingRecord
from xrate.learn.m_step import by_parameter
from xrate.learn.parameter_space import ParameterSpace
from xrate.model.counts import ChainCounts
from xrate.scale.corpus import Estimate


class Counts(NamedTuple):
    """One chain's expected history in the data: draws at the root, time in each state, and [from, to] changes."""

    terminals: tuple[str, ...]
    starts: Labelled
    waits: Labelled
    changes: Labelled


def _chain_counts(model: Model, estimate: Estimate) -> list[ChainCounts]:
    weights = model.weights
    counts = estimate.emitted.counts.sum(axis=0)
    found = []
    for number, chain in enumerate(model.grammar.chains):
        starts = np.zeros(chain.space.size)
        starts[weights.initial_states[number]] = counts[weights.initial[number]]
        by_pair = zip(chain.rates, counts[weights.rates[number]].tolist(), strict=True)
        changes = {(source, target): count for (source, target), count in by_pair if source != target}
        found.append(ChainCounts(starts, estimate.dwell_times[number], changes))
    return found


def labelled_counts(model: Model, estimate: Estimate) -> list[Counts]:
    found = []
    for chain, (starts, waits, changes) in zip(model.grammar.chains, _chain_counts(model, estimate), strict=True):
        names = state_names(chain)
        matrix = np.zeros((len(names), len(names)))
        for pair, count in changes.items():
            matrix[pair] = count
        found.append(
            Counts(
                terminals=chain.terminals,
                starts=Labelled(starts, (names,)),
                waits=Labelled(waits, (names,)),
                changes=Labelled(matrix, (names, names)),
            )
        )
    return found


def training_record(space: ParameterSpace, estimate: Estimate, notes: tuple) -> TrainingRecord:
    """A rate parameter has a count and a dwell time, and a probability only a count."""
    trace = space.run(space.free_values(estimate.values))
    shares = by_parameter(space, trace, estimate.emitted, through_const=False)
    counts = dict(zip(space.source.names, shares.counts.sum(axis=0).tolist(), strict=True))
    times = dict(zip(space.source.names, shares.dwell_times.sum(axis=0).tolist(), strict=True))
    by_name: dict[str, tuple[float, ...]] = {}
    for group in space.model.grammar.parameters.groups:
        if group.constant:
            continue
        for name in group.names:
            by_name[name] = (counts[name], times[name]) if group.is_rate else (counts[name],)
    return TrainingRecord(notes, by_name, _chain_counts(space.model, estimate))
