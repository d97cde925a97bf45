"""Parameters that no data could determine, given which branches use which chains."""

from collections.abc import Mapping

import numpy as np

from xrate.learn.parameter_space import ParameterSpace
from xrate.learn.time_scale import RateResponse
from xrate.model.expression import names_in
from xrate.model.grammar import Grammar

# The numbers of the chains that run on a branch, and whether the lengths of all such branches are fitted.
BranchKinds = Mapping[frozenset[int], bool]


def is_unmarked(grammar: Grammar, kinds: BranchKinds) -> bool:
    """Whether every branch uses the first component of every hybrid chain."""
    firsts = {next(iter(hybrid.components.values())) for hybrid in grammar.hybrids}
    return len(kinds) == 1 and firsts <= next(iter(kinds))


def unused_parameters(space: ParameterSpace, kinds: BranchKinds) -> list[str]:
    """Those that occur in chains, but only in ones that no branch uses."""
    by_chain = space.source.names_by_chain()
    in_any = set().union(*by_chain)
    in_used = set().union(*(by_chain[chain] for chains in kinds for chain in chains))
    return [name for name in dict.fromkeys(space.names) if name in in_any - in_used]


def only_in_rates(space: ParameterSpace) -> list[str]:
    """Those that matter only along a branch, and so not to single sequences."""
    weights = space.model.weights
    expressions = space.source.expressions[: weights.parameters.start]
    is_rate = np.zeros(len(expressions), bool)
    for rates in weights.rates:
        is_rate[rates] = True
    if not is_rate.any():
        return []
    in_rates = names_in([expressions[k] for k in np.flatnonzero(is_rate)])
    elsewhere = names_in([expressions[k] for k in np.flatnonzero(~is_rate)])
    return [name for name in dict.fromkeys(space.names) if name in in_rates and name not in elsewhere]


def lineage_speeds(space: ParameterSpace, kinds: BranchKinds) -> list[str]:
    """Those that only speed up some of the branches, whose fitted lengths can do the same."""
    response = RateResponse(space)
    found = []
    for number in np.unique(space.numbers[response.is_unbounded]):
        doubled = response.chains_doubled(response.copies_of(number))
        touched = [chains for chains in kinds if chains & doubled]
        if 0 < len(touched) < len(kinds) and all(chains <= doubled and kinds[chains] for chains in touched):
            found.append(space.source.names[number])
    return found
