"""Describing a grammar, and finding what is probably wrong with it."""

from collections.abc import Iterator

import numpy as np

from xrate.infer.model import Model
from xrate.infer.weights import Weights
from xrate.learn.freedom import Freedom
from xrate.model.errors import GrammarError, Origin, plural, some_of
from xrate.model.expression import parameters_in
from xrate.model.grammar import Grammar
from xrate.parse.graphs import components
from xrate.parse.lengths import length_bounds, successors
from xrate.parse.machine import FIRST_HALF

_SUM_TOLERANCE = 0.005  # files carry rounded numbers


def _cost(model: Model) -> Iterator[str]:
    machine = model.machine
    per_branch = {1: 0, 2: 0}
    for chain, layout, _ in model.emitters:
        per_branch[len({place.side for place in layout if place}) or 1] += chain.space.size**2
    single, paired = (f"{plural(count, 'multiplication')} on each branch" for count in per_branch.values())
    yield f"cost per column: {single}, and {plural(len(machine.targets), 'rule')}"
    if not machine.direction:
        splits = int((machine.table[:, FIRST_HALF] >= 0).sum())
        yield f"cost per pair of columns: {paired}, and {plural(splits, 'bifurcation')} at each split point"
        yield f"time for L columns grows as L^{3 if splits else 2}, and memory as L^2; with -l both are linear in L"


def describe(grammar: Grammar) -> list[str]:
    lines = [f"alphabet: {grammar.alphabet.name or 'unnamed'}, {plural(len(grammar.alphabet.tokens), 'token')}"]
    lines.append(f"{plural(len(grammar.nonterminals), 'nonterminal')}, starting from {grammar.nonterminals[0].name}")
    for chain in grammar.chains:
        classes = f", {len(chain.space.classes)} hidden classes" if chain.space.classes else ""
        sizes = f"{plural(chain.space.size, 'state')}{classes}, {plural(len(chain.rates), 'mutation')}"
        lines.append(f"chain ({' '.join(chain.terminals)}): {chain.policy}, {sizes}")
    lines += [
        f"hybrid chain ({' '.join(each.terminals)}): {plural(len(each.components), 'component')}"
        for each in grammar.hybrids
    ]
    if grammar.annotation_rows:
        lines.append(f"annotates: {', '.join(grammar.annotation_rows)}")
    kind = "unusable"
    try:
        freedom = Freedom(grammar, None, discriminative=grammar.training.penalty is not None)
    except GrammarError:
        pass  # `problems` says why
    else:
        direction = freedom.model.machine.direction
        kind = f"HMM, emitting on the {direction}" if direction else "SCFG"
        lines += [f"free parameters: {freedom.count()}", *_cost(freedom.model)]
        if names := _free_ends(grammar, freedom.model.weights, freedom.model.as_written.values):
            lines.append(
                f"the rules of {some_of(names)} sum to 2: ending has the fixed weight 1, so length is not scored"
            )
    return [f"grammar {grammar.name}: {kind}", *("  " + line for line in lines)]


def _structure_problems(grammar: Grammar) -> Iterator[tuple[str, Origin]]:
    by_name = {each.name: each for each in grammar.nonterminals}
    groups = components([grammar.nonterminals[0].name], lambda name: filter(None, successors(by_name[name])))
    reached, bounds = {name for group in groups for name in group}, length_bounds(by_name)
    for each in grammar.nonterminals:
        if each.name not in reached:
            yield f"nonterminal {each.name} is unreachable from the start symbol", each.origin
        if each.name not in bounds or bounds[each.name][0] > bounds[each.name][1]:
            yield f"nonterminal {each.name} is never-ending: no parse from it can finish", each.origin


def _free_ends(grammar: Grammar, weights: Weights, values: np.ndarray) -> list[str]:
    """Nonterminals whose rules sum to one but for an end of fixed weight 1, which leaves the length unscored."""
    if grammar.training.update_rules and not grammar.training.parametric:
        return []
    ending = [each.name for each in grammar.nonterminals if each.rules.get(None) == 1]
    return [name for name in ending if abs(values[weights.rules_of[name]].sum() - 2) <= _SUM_TOLERANCE]


def _weight_problems(grammar: Grammar) -> Iterator[tuple[str, Origin]]:
    weights = Weights(grammar)
    values = weights.as_written()
    deliberate = _free_ends(grammar, weights, values)
    ruled = [
        each
        for each in grammar.nonterminals
        if each.rules
        and each.name not in deliberate
        and grammar.training.penalty is None
        and not grammar.global_weights
    ]
    sums = [(f"the rules of {each.name}", weights.rules_of[each.name], each.origin) for each in ruled]
    sums += [
        (f"the initial probabilities of ({' '.join(chain.terminals)})", part, chain.origin)
        for chain, part in zip(grammar.chains, weights.initial, strict=True)
    ]
    origins = {each.name: each.origin for each in grammar.nonterminals}
    sums += [
        (f"the labels of {name} for row {row}", part, origins[name]) for (name, row), part in weights.labels.items()
    ]
    totals = [(what, float(values[part].sum()), origin) for what, part, origin in sums]
    for group in (group for group in grammar.parameters.groups if not group.is_rate):
        totals.append(
            (
                f"the probabilities in the pgroup of {group.names[0]}",
                sum(map(grammar.parameters.values.__getitem__, group.names)),
                group.origin,
            )
        )
    yield from (
        (f"{what} sum to {total:.6g}, not 1", origin)
        for what, total, origin in totals
        if abs(total - 1) > _SUM_TOLERANCE
    )
    used = {
        name
        for expression in set(weights.expressions[: weights.parameters.start])
        for name in parameters_in(expression)
    }
    yield from (
        (f"parameter {group.names[0]} is never used", group.origin)
        for group in grammar.parameters.groups
        if not used & set(group.names)
    )


def problems(grammar: Grammar) -> list[str]:
    return [origin.locate(text) for text, origin in (*_structure_problems(grammar), *_weight_problems(grammar))]
