"""What training may change, as one vector of free values."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from xrate.infer.model import Model
from xrate.learn.coordinates import Coordinates, LogCoordinates
from xrate.learn.scopes import Unit, scope_of
from xrate.model.chain import Chain
from xrate.model.expression import PRODUCT, Expression, names_in
from xrate.model.grammar import Grammar, ParameterGroup
from xrate.model.tape import Tape, Trace

_LEAST_START = 1e-9

Compiled = Callable[[Grammar], Model]


def _completed(chain: Chain) -> Chain:
    """With a zero for each entry that the chain's policy lets training fill."""
    if chain.policy == "parametric":
        return chain
    pairs = [pair for pair, rate in chain.rates.items() if rate]
    starting = {state for state, weight in chain.initial.items() if weight}
    states = sorted(starting.union(*pairs))
    if chain.policy == "rev":
        pairs += [(target, source) for source, target in pairs]
    elif chain.policy == "rind":
        pairs = list(permutations(states, 2))
    initial = {state: chain.initial.get(state, 0.0) for state in states}
    return replace(chain, initial=initial, rates={pair: chain.rates.get(pair, 0.0) for pair in pairs})


class Parameterisation:
    """A grammar in which everything that can be trained is a parameter, so that one method fits it all.

    Plain numbers get parameters of their own, whose names hold a space, as no sensible grammar's do. `values` has
    every parameter, and `groups` those that can be trained. The tape's outputs are the grammar's weights and then
    the parameters, from `first_parameter` on, so that a parameter can have a prior like any weight.
    """

    def __init__(
        self, grammar: Grammar, band: int | None, discriminative: bool = False, compiled: Compiled | None = None
    ) -> None:
        """`compiled` may have a model ready that differs only in its values, as when many genes are fitted apart."""
        training = grammar.training
        if training.update_rates and any(chain.policy != "parametric" for chain in grammar.chains):
            grammar = replace(grammar, chains=tuple(map(_completed, grammar.chains)))
            compiled = None
        self.model = compiled(grammar).for_values_of(grammar) if compiled else Model(grammar, band)
        self.is_discriminative = discriminative
        weights = self.model.weights
        self.first_parameter = weights.parameters.start
        self.expressions = list(weights.expressions)
        self.values = dict(grammar.parameters.values)

        # Profiles and the emission power are not probabilities, so the likelihood alone would drive them to extremes.
        used = weights.generative_names
        if discriminative:
            used = used | names_in(self.expressions[weights.generative.stop : weights.power.stop], through_const=False)
        self.groups = [each for each in grammar.parameters.groups if not each.constant and used & set(each.names)]
        self.numeric_chains = [
            number
            for number, chain in enumerate(grammar.chains)
            if training.update_rates and chain.policy != "parametric"
        ]
        for number in self.numeric_chains:
            self._name_chain(number, grammar.chains[number])
        if training.update_rules and not training.parametric:
            self._name_rules(grammar)
        if discriminative:
            self._name_profiles(grammar)

        self.names = list(self.values)
        generated = self.names[len(grammar.parameters.values) :]
        self.expressions += generated
        self.tape = Tape(self.expressions, self.names) if generated else weights.tape
        if not training.update_rates:
            in_chains = set().union(*self.names_by_chain(), names_in(self.expressions[weights.reading]))
            self.model.chains_are_fixed = not any(in_chains.intersection(group.names) for group in self.groups)

    def scopable_names(self, fixed: Collection[str]) -> list[str]:
        """The parameters that are trained or counted."""
        trained = [name for group in self.groups for name in group.names if name not in fixed]
        counted = [name for group in self.model.grammar.parameters.counted for name in group.words]
        return trained + counted

    def names_by_chain(self) -> list[set[str]]:
        weights = self.model.weights
        found = list(weights.names_by_chain)
        for chain in self.numeric_chains:
            found[chain] = names_in(self.expressions[weights.initial[chain]] + self.expressions[weights.rates[chain]])
        return found

    def _new_group(self, values: dict[str, float], is_rate: bool) -> None:
        self.values |= values
        self.groups.append(ParameterGroup(tuple(values), is_rate))

    def _name_entries(self, names: dict[int, str], is_rate: bool) -> None:
        written = self.model.as_written.values
        self._new_group({name: float(written[entry]) for entry, name in names.items()}, is_rate)
        for entry, name in names.items():
            self.expressions[entry] = name

    def _name_rules(self, grammar: Grammar) -> None:
        reachable = {state.name for state in self.model.machine.states}
        for each in grammar.nonterminals:
            numbered = enumerate(each.rules.items(), self.model.weights.rules_of[each.name].start)
            live = {entry: f"rule {each.name} {target or 'end'}" for entry, (target, weight) in numbered if weight}
            if each.name not in reachable or not live:
                continue
            if grammar.training.penalty is None:
                self._name_entries(live, is_rate=False)
            elif len(live) > 1:
                # A grammar that is only ever trained discriminatively has no use for rules that sum to one.
                for entry, name in live.items():
                    self._name_entries({entry: name}, is_rate=True)

    def _name_profiles(self, grammar: Grammar) -> None:
        for name, part in self.model.weights.profiles.items():
            for entry, (word, weight) in enumerate(grammar.prediction.profiles[name].items(), part.start):
                if isinstance(weight, float):
                    self._name_entries({entry: f"profile {name} {word}"}, is_rate=True)

    def _name_chain(self, number: int, chain: Chain) -> None:
        weights = self.model.weights
        written = self.model.as_written.values
        terminals = " ".join(chain.terminals)
        spelt = {state: "".join(chain.space.spell(state)) for state in chain.initial}
        frequency_names = {state: f"initial {terminals} {text}" for state, text in spelt.items()}
        initial = np.maximum(written[weights.initial[number]], _LEAST_START)
        frequencies = dict(zip(chain.initial, (initial / initial.sum()).tolist(), strict=True))
        self._new_group({frequency_names[state]: share for state, share in frequencies.items()}, is_rate=False)
        self.expressions[weights.initial[number]] = frequency_names.values()

        # A parameter that several rates share starts where it gives them the flow that they have as written.
        flows: dict[str, float] = {}
        flows_per_unit: dict[str, float] = {}
        formulas: list[Expression] = []
        for (source, target), rate in zip(chain.rates, written[weights.rates[number]].tolist(), strict=True):
            if chain.policy == "irrev":
                name = f"rate {terminals} {spelt[source]} {spelt[target]}"
                formulas.append(name)
                flow_per_unit = frequencies[source]
            else:
                ends = sorted((source, target)) if chain.policy == "rev" else []
                name = " ".join(["exchange", terminals, *(spelt[end] for end in ends)])
                formulas.append((PRODUCT, name, frequency_names[target]))
                flow_per_unit = frequencies[source] * frequencies[target]
            flows[name] = flows.get(name, 0.0) + frequencies[source] * rate
            flows_per_unit[name] = flows_per_unit.get(name, 0.0) + flow_per_unit
        self.expressions[weights.rates[number]] = formulas
        for name, flow in flows.items():
            self._new_group({name: flow / flows_per_unit[name]}, is_rate=True)


class ParameterSpace:
    """The free values: a copy of each free parameter for each set of units that share it.

    `numbers[k]` is the parameter behind free value k, and `owners[k]` says whose copy it is. The free probabilities of
    a group sum to one, and are scaled to what its `fixed` members leave. `given` has each unit's own constants.
    """

    def __init__(
        self,
        source: Parameterisation,
        fixed: Collection[str] = (),
        scopes: Mapping[str, str] | None = None,
        units: Sequence[Unit] = (Unit(),),
        given: Sequence[Mapping[str, float]] = ({},),
    ) -> None:
        self.source = source
        self.model = source.model
        self.units = units
        self.start = np.array([[own.get(name, value) for name, value in source.values.items()] for own in given])
        number_of = {name: number for number, name in enumerate(source.names)}

        self.groups: list[ParameterGroup] = []
        self.owners: list[Unit] = []
        free: list[int] = []
        totals: list[float] = []
        slots: list[list[int]] = [[] for _ in units]
        for group in source.groups:
            names = tuple(name for name in group.names if name not in fixed)
            is_partly_fixed = len(names) < len(group.names)
            if not names or (is_partly_fixed and len(names) == 1):
                continue
            free += [number_of[name] for name in names]
            totals += [1 - sum(source.values[name] for name in group.names if name in fixed)] * len(names)
            scope = scope_of(group.names, scopes or {})
            first_slots: dict[Unit, int] = {}
            for unit, own in zip(units, slots, strict=True):
                owner = unit.under(scope)
                if owner not in first_slots:
                    first_slots[owner] = len(self.owners)
                    self.owners += [owner] * len(names)
                    self.groups.append(replace(group, names=names))
                own += range(first_slots[owner], first_slots[owner] + len(names))

        self.free = np.array(free, np.int64)
        self.outputs = source.first_parameter + self.free
        self._totals = np.array(totals)
        self.slots = np.array(slots, np.int64).reshape(len(units), len(free))
        self.sharers = np.bincount(self.slots.ravel(), minlength=len(self.owners))
        self.names = [name for group in self.groups for name in group.names]
        self.numbers = np.array([number_of[name] for name in self.names], np.int64)
        members = [(number, group) for number, group in enumerate(self.groups) for _ in group.names]
        self.coordinates = (LogCoordinates if source.is_discriminative else Coordinates)(
            lower=np.array([group.bounds[0] for _, group in members]),
            upper=np.array([group.bounds[1] for _, group in members]),
            groups=np.array([-1 if group.is_rate else number for number, group in members], np.int64),
        )

    def __len__(self) -> int:
        return len(self.names)

    def degrees_of_freedom(self) -> int:
        return sum(len(group.names) if group.is_rate else len(group.names) - 1 for group in self.groups)

    def parameters(self, free_values: np.ndarray) -> np.ndarray:
        """[unit, parameter]"""
        parameters = self.start.copy()
        parameters[:, self.free] = free_values[self.slots] * self._totals
        return parameters

    def run(self, free_values: np.ndarray) -> Trace:
        return self.source.tape.run(self.parameters(free_values))

    def as_written(self) -> np.ndarray:
        """The grammar's own weights, which need not be normalised or reversible as trained ones are."""
        named = len(self.model.grammar.parameters.values)
        return np.hstack([self.model.weights.tape.run(self.start[:, :named]).values, self.start[:, named:]])

    def free_values(self, weights: np.ndarray) -> np.ndarray:
        found = np.empty(len(self))
        found[self.slots] = weights[:, self.outputs] / np.maximum(self._totals, 1e-300)
        return found

    def gather(self, by_parameter: np.ndarray, power: int = 0) -> np.ndarray:
        """Add [unit, parameter] amounts over the units that share each free value.

        A slope has the `power` 1 and a curvature 2, for the chain rule through a group's scale.
        """
        amounts = by_parameter[:, self.free] * self._totals**power
        return np.bincount(self.slots.ravel(), amounts.ravel(), len(self)).astype(float)
