"""A grammar made ready to be a factor of a product: one column at a time, with its own names for its parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from xrate.model.chain import Chain
from xrate.model.errors import GrammarError
from xrate.model.expression import Expression, parameters_in, renamed
from xrate.model.grammar import Emission, Grammar, Nonterminal, ParameterGroup
from xrate.model.tape import Tape

Place = tuple[int, int]  # a side of the span, and an offset from it
LEFT, RIGHT = (0, 0), (1, -1)


@dataclass(frozen=True, eq=False)
class Contribution:
    """What a state says of the columns at `places`: `initial` has an axis for each, and `rates` two."""

    places: tuple[Place, ...]
    initial: np.ndarray
    rates: np.ndarray | None


def _require_plain(grammar: Grammar) -> None:
    emissions = [each.emission for each in grammar.nonterminals if each.emission]
    unfit = {
        "hybrid chains or hidden classes": grammar.hybrids or any(chain.space.classes for chain in grammar.chains),
        "votes, features or tracks": grammar.reporting.tracks
        or any(each.votes or each.features for each in grammar.nonterminals),
        "rules about gaps": any(each.gaps != "gaps-ok" or each.gap_model or each.min_rows for each in emissions),
        "probabilistic labels": any(note.probabilistic for each in emissions for note in each.annotations),
        "a residue error or an emission power": grammar.reading.residue_error != 0
        or grammar.prediction.emission_power != 1,
    }
    for what in (what for what, found in unfit.items() if found):
        raise GrammarError(f"{grammar.name} has {what}, so it cannot be part of a product", grammar.origin)


class Factor:
    """`readings` and `labels` are keyed by the name of an emitting nonterminal; a label's key is a row and a place."""

    def __init__(self, grammar: Grammar) -> None:
        _require_plain(grammar)
        self.grammar, self.prefix = grammar, f"{grammar.name}."
        used = {name for each in grammar.nonterminals for rule in each.rules.values() for name in parameters_in(rule)}
        groups = [group for group in grammar.parameters.groups if used & set(group.names)]
        self.groups = [replace(group, names=tuple(self.prefix + name for name in group.names)) for group in groups]
        self.counted = [group for group in grammar.parameters.counted if used & set(group.words)]
        self.values = {self.prefix + name: grammar.parameters.values[name] for group in groups for name in group.names}
        self.pseudocounts = {
            self.prefix + name: pair
            for name, pair in grammar.parameters.pseudocounts.items()
            if self.prefix + name in self.values
        }
        self.readings: dict[str, Contribution] = {}
        self.labels: dict[str, dict[tuple[str, Place], str]] = {}
        self._known: dict[tuple, list[Contribution]] = {}
        self.nonterminals = {step.name: step for each in grammar.nonterminals for step in self._steps(each)}

    def _rules(self, nonterminal: Nonterminal) -> dict[str | None, Expression]:
        """A rule stands in many places of the product, so a number that training may change gets a name."""
        rules = {to: renamed(weight, self.prefix) for to, weight in nonterminal.rules.items() if weight != 0}
        if self.grammar.training.parametric or not self.grammar.training.update_rules or len(rules) < 2:
            return rules
        names: dict = {to: f"{self.prefix}{nonterminal.name}>{to or ''}" for to in rules}
        self.groups.append(ParameterGroup(tuple(names.values()), is_rate=False))
        self.values |= {names[to]: float(weight) for to, weight in rules.items()}  # type: ignore[arg-type]
        return names

    def _steps(self, nonterminal: Nonterminal) -> Iterator[Nonterminal]:
        rules, emission = self._rules(nonterminal), nonterminal.emission
        if not emission:
            yield replace(nonterminal, rules=rules)
            return
        if (emission.left, emission.right) not in self._known:
            self._known[emission.left, emission.right] = self._by_column(emission, nonterminal)
        readings = self._known[emission.left, emission.right]
        names = [nonterminal.name, *(f"{nonterminal.name}+{k}" for k in range(1, len(readings)))]
        marks = [(note.row, next(iter(note.labels))) for note in emission.annotations]
        places = [emission.offsets[slot] for slot in emission.emitted]
        for k, (name, reading) in enumerate(zip(names, readings, strict=True)):
            columns = {LEFT: k} if len(readings) > 1 else {place: column for column, place in enumerate(places)}
            self.readings[name] = reading
            self.labels[name] = {(row, place): label[columns[place]] for row, label in marks for place in columns}
            step = Nonterminal(name, origin=nonterminal.origin) if k else nonterminal
            yield replace(step, emission=None, rules={names[k + 1]: 1.0} if name != names[-1] else rules)

    def _whole(self, emission: Emission) -> Contribution:
        """With the axes in the order of the columns, and complements taken."""
        grammar, chain = self.grammar, self.grammar.chain_of(emission)
        assert isinstance(chain, Chain)
        tape = Tape([*chain.initial.values(), *chain.rates.values()], list(grammar.parameters.values))
        values, size = tape.run(np.array(list(grammar.parameters.values.values()))).values, chain.space.size
        shape, slots = (len(grammar.alphabet.tokens),) * chain.space.width, emission.slots
        states = np.arange(size).reshape(shape).T.transpose([chain.terminals.index(slot.terminal) for slot in slots])
        for axis in (axis for axis, slot in enumerate(slots) if slot.complemented):
            states = states.take(grammar.alphabet.complements[: shape[0]], axis)
        initial, rates = np.zeros(size), None
        initial[list(chain.initial)] = values[: len(chain.initial)]
        if chain.rates:
            matrix = np.zeros((size, size))
            matrix[tuple(np.array(list(chain.rates)).T)] = values[len(chain.initial) :]
            rates = matrix[np.ix_(states.ravel(), states.ravel())].reshape(shape * 2)
        return Contribution(tuple(emission.offsets[slot] for slot in slots), initial[states], rates)

    def _by_column(self, emission: Emission, nonterminal: Nonterminal) -> list[Contribution]:
        """In a single sequence, a word's chance is that of each letter given those before it."""
        whole, width = self._whole(emission), emission.widths[0]
        if max(emission.widths) == 1:
            return [whole]
        if emission.right or whole.rates is not None:
            cause = "to emit several columns on one side, it must emit only on the left, from a chain with no rates"
            raise GrammarError(f"{nonterminal.name} cannot be part of a product: {cause}", nonterminal.origin)
        before = len(whole.places) - width
        return [
            Contribution(
                tuple((0, offset) for offset in range(-before - k, 1)),
                whole.initial.sum(axis=tuple(range(before + k + 1, before + width))),
                None,
            )
            for k in range(width)
        ]
