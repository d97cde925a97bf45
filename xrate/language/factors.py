"""A grammar made ready to be a factor of a product: one column at a time, with its own names for its parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from xrate.language.chains import chain_numbers
from xrate.model.chain import Chain
from xrate.model.errors import GrammarError
from xrate.model.expression import Expression, parameters_in, renamed
from xrate.model.grammar import Emission, Grammar, Nonterminal, ParameterGroup

Rules = dict[str | None, Expression]


class Place(NamedTuple):
    """A column: `offset` from the start of the span on side 0, or from its end on side 1."""

    side: int
    offset: int


LEFT = Place(side=0, offset=0)
RIGHT = Place(side=1, offset=-1)


@dataclass(frozen=True, eq=False)
class ColumnModel:
    """A chain in numbers for the columns at `places`: `initial` has an axis for each, and `rates` two."""

    places: tuple[Place, ...]
    initial: np.ndarray
    rates: np.ndarray | None


def _obstacle(grammar: Grammar) -> str:
    """What the grammar has that a product cannot, if anything."""
    emissions = [each.emission for each in grammar.nonterminals if each.emission]
    if grammar.tapes or any(each.context_distance > 1 for each in emissions):
        return "tapes, or context at a distance"
    if grammar.hybrids or any(chain.space.classes for chain in grammar.chains):
        return "hybrid chains or hidden classes"
    if grammar.reporting.tracks or any(each.votes or each.features for each in grammar.nonterminals):
        return "votes, features or tracks"
    if any(each.gaps != "gaps-ok" or each.gap_model or each.min_rows for each in emissions):
        return "rules about gaps"
    if any(annotation.probabilistic for each in emissions for annotation in each.annotations):
        return "probabilistic labels"
    if grammar.reading.residue_error != 0 or grammar.prediction.emission_power != 1:
        return "a residue error or an emission power"
    return ""


def _rule_parameters(grammar: Grammar) -> set[str]:
    names: set[str] = set()
    for nonterminal in grammar.nonterminals:
        for weight in nonterminal.rules.values():
            names.update(parameters_in(weight))
    return names


def _whole_emission(grammar: Grammar, emission: Emission) -> ColumnModel:
    """With the axes in the order of the columns, and complements taken."""
    chain = grammar.chain_of(emission)
    assert isinstance(chain, Chain)
    tokens = len(grammar.alphabet.tokens)
    shape = (tokens,) * chain.space.width
    states_by_terminal = np.arange(chain.space.size).reshape(shape).T  # the first terminal varies fastest
    states = states_by_terminal.transpose([chain.terminals.index(slot.terminal) for slot in emission.slots])
    for axis, slot in enumerate(emission.slots):
        if slot.complemented:
            states = states.take(grammar.alphabet.complements[:tokens], axis)
    places = tuple(Place(*emission.offsets[slot]) for slot in emission.slots)
    initial, rates = chain_numbers(grammar, chain)
    if not chain.rates:
        return ColumnModel(places, initial[states], None)
    in_order = states.ravel()
    return ColumnModel(places, initial[states], rates[np.ix_(in_order, in_order)].reshape(shape + shape))


def _column_by_column(grammar: Grammar, emission: Emission, nonterminal: Nonterminal) -> list[ColumnModel]:
    """In a single sequence, a word's chance is that of each letter given those before it."""
    whole = _whole_emission(grammar, emission)
    if max(emission.widths) == 1:
        return [whole]
    if emission.right or whole.rates is not None:
        cause = "to emit several columns on one side, it must emit only on the left, from a chain with no rates"
        raise GrammarError(f"{nonterminal.name} cannot be part of a product: {cause}", nonterminal.origin)
    context = len(whole.places) - len(emission.emitted)
    models = []
    for earlier in range(context, len(whole.places)):
        places = tuple(Place(side=0, offset=offset) for offset in range(-earlier, 1))
        later_axes = tuple(range(earlier + 1, len(whole.places)))
        models.append(ColumnModel(places, whole.initial.sum(axis=later_axes), None))
    return models


def _labels_at(emission: Emission, columns: dict[Place, int]) -> dict[tuple[str, Place], str]:
    """By row and place. `columns` says which of the emission's columns is at each place."""
    labels = {}
    for annotation in emission.annotations:
        (label,) = annotation.labels
        for place, column in columns.items():
            labels[annotation.row, place] = label[column]
    return labels


class Factor:
    """`models` and `labels` are keyed by the name of an emitting nonterminal. Only the rules keep their parameters."""

    def __init__(self, grammar: Grammar) -> None:
        obstacle = _obstacle(grammar)
        if obstacle:
            raise GrammarError(f"{grammar.name} has {obstacle}, so it cannot be part of a product", grammar.origin)
        self.grammar = grammar
        self.prefix = f"{grammar.name}."
        self.groups: list[ParameterGroup] = []
        self.values: dict[str, float] = {}
        self.pseudocounts: dict[str, tuple[float, float]] = {}
        used = _rule_parameters(grammar)
        self._copy_parameters(used)
        self.counted = [group for group in grammar.parameters.counted if used.intersection(group.words)]

        self.models: dict[str, ColumnModel] = {}
        self.labels: dict[str, dict[tuple[str, Place], str]] = {}
        self._models_of_slots: dict[tuple, list[ColumnModel]] = {}
        self.nonterminals: dict[str, Nonterminal] = {}
        for nonterminal in grammar.nonterminals:
            for step in self._steps(nonterminal):
                self.nonterminals[step.name] = step

    def _copy_parameters(self, used: set[str]) -> None:
        parameters = self.grammar.parameters
        for group in parameters.groups:
            if used.intersection(group.names):
                self.groups.append(replace(group, names=tuple(self.prefix + name for name in group.names)))
                self.values |= {self.prefix + name: parameters.values[name] for name in group.names}
        for name, pseudocount in parameters.pseudocounts.items():
            if self.prefix + name in self.values:
                self.pseudocounts[self.prefix + name] = pseudocount

    def _rules(self, nonterminal: Nonterminal) -> Rules:
        """A rule stands in many places of the product, so a number that training may change gets a name."""
        rules = {target: renamed(weight, self.prefix) for target, weight in nonterminal.rules.items() if weight != 0}
        training = self.grammar.training
        if training.parametric or not training.update_rules or len(rules) < 2:
            return rules
        names = {target: f"{self.prefix}{nonterminal.name}>{target or ''}" for target in rules}
        self.groups.append(ParameterGroup(tuple(names.values()), is_rate=False))
        self.values |= {names[target]: cast(float, weight) for target, weight in rules.items()}
        return dict(names)

    def _steps(self, nonterminal: Nonterminal) -> Iterator[Nonterminal]:
        """The nonterminal, and one more for each further column that it emits on the left."""
        rules = self._rules(nonterminal)
        emission = nonterminal.emission
        if not emission:
            yield replace(nonterminal, rules=rules)
            return
        slots = emission.left, emission.right
        if slots not in self._models_of_slots:
            self._models_of_slots[slots] = _column_by_column(self.grammar, emission, nonterminal)
        models = self._models_of_slots[slots]

        step = replace(nonterminal, emission=None)
        for column, model in enumerate(models):
            if len(models) > 1:
                columns = {LEFT: column}
            else:
                columns = {Place(*emission.offsets[slot]): k for k, slot in enumerate(emission.emitted)}
            self.models[step.name] = model
            self.labels[step.name] = _labels_at(emission, columns)
            following = Nonterminal(f"{nonterminal.name}+{column + 1}", origin=nonterminal.origin)
            is_last = column == len(models) - 1
            yield replace(step, rules=rules if is_last else {following.name: 1.0})
            step = following
