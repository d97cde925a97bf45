"""What training may change. Plain numbers in a grammar get parameters of their own, so one method fits all."""

import math
from dataclasses import replace
from itertools import permutations

import numpy as np

from xrate.infer.model import Model
from xrate.learn.coordinates import Coordinates, LogCoordinates
from xrate.model.chain import Chain
from xrate.model.expression import PRODUCT, Expression, parameters_in
from xrate.model.grammar import Grammar, ParameterGroup
from xrate.model.tape import Tape, Trace


def _completed(chain: Chain) -> Chain:
    """With a zero for each entry that the chain's policy lets training fill."""
    if chain.policy == "parametric":
        return chain
    pairs = [pair for pair, rate in chain.rates.items() if rate]
    states = sorted(
        {state for state, weight in chain.initial.items() if weight} | {state for pair in pairs for state in pair}
    )
    if chain.policy == "rev":
        pairs += [(target, source) for source, target in pairs]
    elif chain.policy == "rind":
        pairs = list(permutations(states, 2))
    initial = {state: chain.initial.get(state, 0.0) for state in states}
    return replace(chain, initial=initial, rates={pair: chain.rates.get(pair, 0.0) for pair in pairs})


class Freedom:
    """`names` and `start` cover every parameter; `free` picks those that training moves, in coordinate order."""

    def __init__(self, grammar: Grammar, band: int | None, discriminative: bool = False) -> None:
        if grammar.training.update_rates:
            grammar = replace(grammar, chains=tuple(map(_completed, grammar.chains)))
        self.model = Model(grammar, band)
        weights = self.model.weights
        self.expressions = list(weights.expressions)
        self._values = dict(grammar.parameters.values)
        # Profiles and the emission power are not probabilities, so the likelihood alone would drive them to extremes.
        trained = self.expressions[: weights.power.stop if discriminative else weights.generative.stop]
        used = {name for expression in set(trained) for name in parameters_in(expression, through_const=False)}
        self.groups = [group for group in grammar.parameters.groups if not group.constant and used & set(group.names)]
        self.numeric_chains = [
            k
            for k, chain in enumerate(grammar.chains)
            if grammar.training.update_rates and chain.policy != "parametric"
        ]
        for number in self.numeric_chains:
            self._free_chain(number, grammar.chains[number])
        if grammar.training.update_rules and not grammar.training.parametric:
            self._free_rules(grammar)
        for name, part in weights.profiles.items() if discriminative else ():
            for entry, (word, weight) in enumerate(grammar.prediction.profiles[name].items(), part.start):
                if isinstance(weight, float):
                    self._free_entries({entry: f"profile {name} {word}"}, True)
        in_chains = [
            expression
            for part in (*weights.initial, *weights.rates, weights.reading)
            for expression in self.expressions[part]
        ]
        moving = {name for group in self.groups for name in group.names}
        self.model.chains_are_fixed = not grammar.training.update_rates and not any(
            moving.intersection(parameters_in(each)) for each in set(in_chains)
        )

        self.names = list(self._values)
        self.start = np.array(list(self._values.values()))
        # Every parameter is also an output of the tape, after the grammar's own weights, so that it can have a prior.
        self.expressions += self.names[len(grammar.parameters.values) :]
        self.tape = Tape(self.expressions, self.names)
        numbers = {name: number for number, name in enumerate(self.names)}
        members = [(numbers[name], k, group) for k, group in enumerate(self.groups) for name in group.names]
        self.free = np.array([number for number, _, _ in members], np.int64)
        self.outputs = weights.parameters.start + self.free
        self.coordinates = (LogCoordinates if discriminative else Coordinates)(
            np.array([group.bounds[0] for _, _, group in members]),
            np.array([group.bounds[1] for _, _, group in members]),
            np.array([-1 if group.is_rate else k for _, k, group in members], np.int64),
        )

    def _new_group(self, values: dict[str, float], is_rate: bool) -> None:
        """Generated names hold a space, which no sensible grammar's do."""
        self._values |= values
        self.groups.append(ParameterGroup(tuple(values), is_rate))

    def _free_rules(self, grammar: Grammar) -> None:
        reachable = {state.name for state in self.model.machine.states}
        for each in (each for each in grammar.nonterminals if each.name in reachable):
            first = self.model.weights.rules_of[each.name].start
            live = {
                first + k: f"rule {each.name} {to or 'end'}"
                for k, (to, weight) in enumerate(each.rules.items())
                if weight
            }
            # A grammar that is only ever trained discriminatively has no use for rules that sum to one.
            for entries in (
                [live]
                if grammar.training.penalty is None
                else [{entry: name} for entry, name in live.items() if len(live) > 1]
            ):
                self._free_entries(entries, grammar.training.penalty is not None)

    def _free_entries(self, names: dict[int, str], is_rate: bool) -> None:
        if names:
            self._new_group(
                {name: float(self.model.as_written.values[entry]) for entry, name in names.items()}, is_rate
            )
        for entry, name in names.items():
            self.expressions[entry] = name

    def _free_chain(self, number: int, chain: Chain) -> None:
        weights, written, prefix = self.model.weights, self.model.as_written.values, " ".join(chain.terminals)
        spelt = {state: "".join(chain.space.spell(state)) for state in chain.initial}
        shares = {state: f"initial {prefix} {text}" for state, text in spelt.items()}
        initial = np.maximum(written[weights.initial[number]], 1e-9)
        initial /= initial.sum()
        self._new_group(dict(zip(shares.values(), initial.tolist(), strict=True)), False)
        self.expressions[weights.initial[number]] = shares.values()

        share_of = dict(zip(chain.initial, initial.tolist(), strict=True))
        flows: dict[str, list[float]] = {}
        formulas: list[Expression] = []
        for (source, target), rate in zip(chain.rates, written[weights.rates[number]].tolist(), strict=True):
            ends = {"irrev": (source, target), "rev": sorted((source, target)), "rind": ()}[chain.policy]
            name = " ".join(["rate" if chain.policy == "irrev" else "exchange", prefix, *(spelt[end] for end in ends)])
            formulas.append(name if chain.policy == "irrev" else (PRODUCT, name, shares[target]))
            sums = flows.setdefault(name, [0.0, 0.0])
            sums[0] += share_of[source] * rate
            sums[1] += share_of[source] * (1.0 if chain.policy == "irrev" else share_of[target])
        self.expressions[weights.rates[number]] = formulas
        for name, (flow, chance) in flows.items():
            self._new_group({name: flow / chance}, True)

    def run(self, free_values: np.ndarray) -> Trace:
        parameters = self.start.copy()
        parameters[self.free] = free_values
        return self.tape.run(parameters)

    def count(self) -> int:
        """The number of values that can vary independently."""
        return sum(len(group.names) - (not group.is_rate) for group in self.groups)

    def time_scale(self) -> np.ndarray | None:
        """Free rates whose doubling doubles every substitution rate and nothing else, as a mask. The tree can do
        their job, so they cannot be told apart from it when branch lengths are fitted."""
        coordinates, weights = self.coordinates, self.model.weights
        values = coordinates.values(coordinates.position(self.start[self.free] + 0.1))
        trace, own = self.run(values), slice(weights.parameters.start)
        is_rate = np.zeros(len(trace.values), bool)
        for part, (sources, targets) in zip(weights.rates, weights.rate_pairs, strict=True):
            is_rate[part] = (sources != targets) & (trace.values[part] > 0)
        in_chain = np.zeros(len(trace.values), bool)
        in_chain[weights.rates[0].start : weights.rates[-1].stop] = True
        unbounded = ~coordinates.grouped & (coordinates.lower == 0) & (coordinates.root_range > math.sqrt(1e30))
        degrees = trace.pull_back(is_rate / np.maximum(trace.values, 1e-300))[self.free] * values
        singles = [np.arange(len(values)) == k for k in np.flatnonzero(unbounded & np.isclose(degrees, is_rate.sum()))]
        for mask in [*singles, unbounded & (degrees > 0)] if is_rate.any() else []:
            doubled = self.run(np.where(mask, 2 * values, values)).values
            checked = (is_rate | ~in_chain)[own]
            if np.allclose(doubled[own][checked], (trace.values * (1 + is_rate))[own][checked], rtol=1e-9, atol=0):
                return mask
        return None
