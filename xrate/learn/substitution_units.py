"""Fitted lengths in substitutions per site, on every branch, with rates that give the same likelihood."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from xrate.infer.counts import TreeScore
from xrate.infer.lineages import EVERY_BRANCH, Lineage, lineages
from xrate.learn.branch_lengths import SHORTEST
from xrate.learn.training import Round
from xrate.learn.training_set import TrainingSet


class Rescaling(NamedTuple):
    """For each tree: its `lengths` in substitutions per site, and the `branch_speeds` that go with them."""

    lengths: list[np.ndarray]
    branch_speeds: list[dict[Lineage, float]]


def _lineage_members(data: TrainingSet, tree: int) -> dict[Lineage, np.ndarray]:
    """A hybrid chain's first component is the norm, so it gets no speed of its own."""
    grammar = data.model.grammar
    norms = {(hybrid.row, next(iter(hybrid.components))) for hybrid in grammar.hybrids}
    members = lineages(grammar, data.corpus.trees[tree], data.corpus.alignments[tree])
    return {lineage: is_member for lineage, is_member in members.items() if lineage not in norms}


def _rate_factors(members: list[dict[Lineage, np.ndarray]], rates: list[TreeScore]) -> dict[Lineage, float]:
    """A factor for each lineage. A branch's rate of substitution is the product of those of its lineages."""
    totals: dict[tuple[bool, ...], np.ndarray] = defaultdict(lambda: np.zeros(2))
    for own, score in zip(members, rates, strict=True):
        if score.sites:
            kinds, firsts = np.unique(np.column_stack(list(own.values()))[1:], axis=0, return_index=True)
            for kind, rate in zip(kinds.tolist(), np.asarray(score.substitution_rates)[1:][firsts], strict=True):
                totals[tuple(kind)] += rate, score.sites
    log_rates = {kind: np.log(rate / sites) for kind, (rate, sites) in totals.items() if rate > 0}
    if not log_rates:
        return dict.fromkeys(members[0], 1.0)
    logs = np.linalg.lstsq(np.array(list(log_rates), float), np.array(list(log_rates.values())))[0]
    return dict(zip(members[0], np.exp(logs).tolist(), strict=True))


def in_substitutions(data: TrainingSet, reached: Round) -> tuple[Round, Rescaling]:
    """The parameters that set the unit of time take up the change where they can, and branch speeds do the rest.

    The round that is returned has the new parameters, with lengths for a grammar whose speeds have not changed.
    """
    trees = data.trees_with_branches
    rates = data.corpus.substitution_rates(reached.values)
    members = {tree: _lineage_members(data, tree) for tree in trees}
    differ_by_alignment = any(unit.alignment is not None for unit in data.space.units)
    factors = {}
    for group in [[tree] for tree in trees] if differ_by_alignment else [trees]:
        found = _rate_factors([members[tree] for tree in group], [rates[tree] for tree in group])
        factors.update(dict.fromkeys(group, found))

    values = data.space.free_values(reached.values)
    lengths = list(reached.estimate.lengths)
    taken_up = dict.fromkeys(trees, 1.0)
    for clock in data.idle_clocks:
        scale = float(np.mean([factors[tree][EVERY_BRANCH] for tree in clock.trees]))
        values = values / scale**clock.exponents
        for tree in clock.trees:
            lengths[tree] = lengths[tree] * scale
            taken_up[tree] = scale
    if data.idle_clocks:
        weights = data.space.run(values).values
        reached = Round(data.corpus.estimate(weights, lengths), reached.objective, weights)

    shortest = SHORTEST if data.options.min_branch is None else data.options.min_branch
    found_lengths = list(lengths)
    speeds = [dict(data.model.grammar.branch_speeds) for _ in lengths]
    for tree in trees:
        own = lengths[tree].copy()
        for lineage, factor in factors[tree].items():
            left_over = factor / taken_up[tree] if lineage == EVERY_BRANCH else factor
            if abs(left_over - 1) > 1e-9:
                own[members[tree][lineage]] *= left_over
                speeds[tree][lineage] = speeds[tree].get(lineage, 1.0) / left_over
        found_lengths[tree] = np.concatenate([data.corpus.trees[tree].lengths[:1], np.maximum(own[1:], shortest)])
    return reached, Rescaling(found_lengths, speeds)
