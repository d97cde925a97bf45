"""The product of two grammars: both derive the same columns, and each column's chain belongs to the two states at once.

The second grammar is an HMM. A nonterminal of the product is one of the first grammar's, with the HMM's states at the
two ends of its span (Bar-Hillel, Perles and Shamir 1961). The HMM is always in a state that is about to emit, or ended.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xrate.language.chains import MAX_STATES
from xrate.language.clauses import Clauses, Warn
from xrate.language.counted_groups import independent_counts
from xrate.language.factors import LEFT, RIGHT, Contribution, Factor, Place
from xrate.language.sexpr import Form
from xrate.model.chain import Chain, StateSpace
from xrate.model.errors import GrammarError, Origin, suggestion
from xrate.model.expression import PRODUCT, SUM, Expression
from xrate.model.grammar import (
    UNLABELLED,
    Annotation,
    Emission,
    Grammar,
    Nonterminal,
    Parameters,
    Prediction,
    Reading,
    Reporting,
    Slot,
    Training,
)

MAX_NONTERMINALS = 50_000

Rules = dict[str | None, Expression]


def _times(one: Expression, other: Expression) -> Expression:
    return other if one == 1 else one if other == 1 else (PRODUCT, one, other)


def _joint(readings: Sequence[Contribution], tokens: int) -> Contribution:
    """Chances multiply. So do the rates of a change that several see, each beside that of a neutral change."""
    places = sorted({place for reading in readings for place in reading.places})
    if tokens ** len(places) > MAX_STATES:
        raise GrammarError(f"a chain of this product would have more than {MAX_STATES:,} states")
    words, initial = np.indices((tokens,) * len(places)).reshape(len(places), -1), np.ones(tokens ** len(places))
    rates = None if any(each.rates is None for each in readings) else (1 - np.eye(len(initial))) / (tokens - 1)
    for reading in readings:
        seen = np.ravel_multi_index(
            tuple(words[[places.index(each) for each in reading.places]]), reading.initial.shape
        )
        initial *= reading.initial.ravel()[seen]
        if rates is not None and reading.rates is not None:
            own = reading.rates.reshape(reading.initial.size, -1)[np.ix_(seen, seen)]
            rates *= np.where(seen[:, None] == seen, 1.0, (tokens - 1) * own)
    return Contribution(tuple(places), initial / (initial.sum() or 1.0), rates)


class _Product:
    def __init__(self, first: Factor, second: Factor, origin: Origin) -> None:
        self.first, self.second, self.origin = first, second, origin
        self.chains: dict[tuple, tuple[Chain, tuple[Place, ...]]] = {}
        self.names: dict[tuple, str] = {}
        self.waiting: list[tuple] = []
        self._arrivals: dict[str | None, Rules | None] = {None: {None: 1.0}}
        for each in second.nonterminals.values():
            on_right = each.name in second.readings and second.readings[each.name].places[-1] != LEFT
            if each.split or on_right or each.min_length or each.max_length is not None:
                cause = "must be an HMM that emits and looks only to the left, with no bounds on lengths"
                raise GrammarError(f"the second grammar of a product {cause}", each.origin)

    def arrivals(self, name: str | None) -> Rules:
        """The weight of each emitting state, or of the end, that the HMM comes to first from `name`."""
        if name in self.second.readings:
            return {name: 1.0}
        if name not in self._arrivals:
            self._arrivals[name] = None
            self._arrivals[name] = self.moves(str(name))
        if (found := self._arrivals[name]) is None:
            raise GrammarError(f"the second grammar of a product cannot have a null cycle, as {name} does", self.origin)
        return found

    def moves(self, name: str) -> Rules:
        found: Rules = {}
        for target, weight in self.second.nonterminals[name].rules.items():
            for state, onward in self.arrivals(target).items():
                found[state] = (SUM, found[state], _times(weight, onward)) if state in found else _times(weight, onward)
        return found

    def name(self, *key: str | None) -> str:
        """`key` is a kind, a nonterminal of the first grammar, and states of the HMM."""
        if key not in self.names:
            if len(self.names) > MAX_NONTERMINALS:
                raise GrammarError(f"this product has more than {MAX_NONTERMINALS:,} nonterminals", self.origin)
            self.names[key] = ".".join(part or "" for part in key[1:]).rstrip(".") + str(key[0])
            self.waiting.append(key)
        return self.names[key]

    def _onward(self, rules: Rules, entries: Rules, last: str | None) -> Rules:
        return {
            target and self.name("", target, state, last): _times(weight, move)
            for state, move in entries.items()
            for target, weight in rules.items()
            if target or state == last
        }

    def _emission(self, name: str, states: dict[Place, str]) -> Emission | None:
        """None if no column suits all the states."""
        first, second = self.first, self.second
        key = first.readings[name], *(second.readings[state] for state in states.values())
        if key not in self.chains:
            readings = list(key)
            if RIGHT in states:
                if len(key[-1].places) > 1:
                    cause = "must emit single columns without context, because the first emits on the right"
                    raise GrammarError(f"the second grammar of this product {cause}", self.origin)
                readings[-1] = replace(key[-1], places=(RIGHT,))
            self.chains[key] = self._chain(_joint(readings, len(first.grammar.alphabet.tokens)))
        chain, places = self.chains[key]
        slots = [
            Slot(terminal, False, place not in states)
            for terminal, place in zip(chain.terminals[::-1], places, strict=True)
        ]
        labels = first.labels[name] | {
            (row, place): label for place, state in states.items() for (row, _), label in second.labels[state].items()
        }
        notes = (
            Annotation(row, {"".join(labels.get((row, place), UNLABELLED) for place in states): 1.0})
            for row in dict.fromkeys(row for row, _ in labels)
        )
        left = sum(side == 0 for side, _ in places)
        return Emission(tuple(slots[:left]), tuple(slots[left:]), tuple(notes)) if chain.initial else None

    def _chain(self, joint: Contribution) -> tuple[Chain, tuple[Place, ...]]:
        """A chain's first terminal varies fastest, so its terminals are the places in reverse."""
        terminals = tuple(f"J{len(self.chains) + 1}_{k}" for k in range(len(joint.places), 0, -1))
        initial = {state: share for state, share in enumerate(joint.initial.tolist()) if share}
        pairs = () if joint.rates is None else np.argwhere(joint.rates).tolist()
        rates = {(i, j): float(joint.rates[i, j]) for i, j in pairs if i in initial and j in initial}  # type: ignore[index]
        space = StateSpace(self.first.grammar.alphabet.tokens, len(terminals))
        return Chain(terminals, space, "irrev", initial, rates, origin=self.origin), joint.places

    def nonterminal(self, kind: str, name: str, entry: str | None, last: str | None, *more: str | None) -> Nonterminal:
        source, states = self.first.nonterminals[name], list(self.second.readings)
        made = replace(source, name=self.names[kind, name, entry, last, *more], rules={}, split=None)
        places = self.first.readings[name].places if name in self.first.readings else ()
        if source.split and kind:
            halves = self.name("", source.split[0], entry, more[0]), self.name("", source.split[1], more[0], last)
            return replace(made, split=halves)
        if source.split:
            middles = [*states, *[None] * (last is None)]
            return replace(made, rules={self.name("/split", name, entry, last, middle): 1.0 for middle in middles})
        if not places:
            return replace(made, rules=self._onward(dict(source.rules), {entry: 1.0}, last))
        if entry is None:
            return made
        if RIGHT in places and not kind:  # choose the state that emits the last column
            moves = {state: self.moves(state).get(last) for state in states}
            return replace(
                made, rules={self.name("/emit", name, entry, to): move for to, move in moves.items() if move}
            )
        emitters = {place: str(state) for place, state in ((LEFT, entry), (RIGHT, last)) if place in places}
        if (emission := self._emission(name, emitters)) is None:
            return made
        entries: Rules = self.moves(entry) if LEFT in places else {entry: 1.0}
        return replace(made, emission=emission, rules=self._onward(dict(source.rules), entries, last))


def _useful(nonterminals: list[Nonterminal]) -> list[Nonterminal]:
    """Those that can end, and that the first can then reach."""
    ending: set[str | None] = {None}
    while more := [
        each.name
        for each in nonterminals
        if each.name not in ending
        and (ending.issuperset(each.split) if each.split else not ending.isdisjoint(each.rules))
    ]:
        ending.update(more)
    by_name, kept, waiting = {each.name: each for each in nonterminals}, {}, [nonterminals[0].name]
    while waiting:
        if (each := by_name[waiting.pop()]).name not in kept:
            kept[each.name] = replace(each, rules={to: weight for to, weight in each.rules.items() if to in ending})
            waiting += filter(None, each.split or kept[each.name].rules)
    return list(kept.values())


def multiply(name: str, first: Grammar, second: Grammar, origin: Origin) -> Grammar:
    if shared := set(first.annotation_rows) & set(second.annotation_rows):
        raise GrammarError(f"both grammars of this product annotate the row {min(shared)}", origin)
    if first.genetic_code and second.genetic_code and first.genetic_code != second.genetic_code:
        raise GrammarError("the two grammars of this product have different genetic codes", origin)
    one, other = Factor(first), Factor(second)
    product = _Product(one, other, origin)
    entries = product.arrivals(second.nonterminals[0].name)
    rules: Rules = {product.name("", first.nonterminals[0].name, state, None): move for state, move in entries.items()}
    made = [Nonterminal(f"{name}/start", rules=rules, origin=origin)]
    while product.waiting:
        made.append(product.nonterminal(*product.waiting.pop()))
    made = _useful(made)
    used = {each.emission.slots[0].terminal for each in made if each.emission}
    return Grammar(
        name,
        first.alphabet,
        tuple(made),
        tuple(chain for chain, _ in product.chains.values() if chain.terminals[-1] in used),
        parameters=Parameters(
            (*one.groups, *other.groups),
            one.values | other.values,
            one.pseudocounts | other.pseudocounts,
            counted_count=independent_counts(one.counted + other.counted),
        ),
        training=Training(
            parametric=True, fitted_trees={**second.training.fitted_trees, **first.training.fitted_trees}
        ),
        genetic_code=first.genetic_code or second.genetic_code,
        reading=Reading(fold_string_tag=first.reading.fold_string_tag, span_limit=first.reading.span_limit),
        prediction=Prediction(decoding=first.prediction.decoding),
        reporting=Reporting(segments=first.reporting.segments + second.reporting.segments),
        global_weights=True,
        origin=origin,
    )


def with_product(form: Form, grammars: list[Grammar], warn: Warn) -> list[Grammar]:
    """The product takes the place of its two factors."""
    clauses, by_name = Clauses(form, ("name", "of"), warn), {each.name: each for each in grammars}
    names = clauses.atoms("of")
    if len(names) != 2 or names[0] == names[1]:
        raise GrammarError("(of ...) names two different grammars of this file", form.origin)
    for name in (name for name in names if name not in by_name):
        raise GrammarError(f"this file has no grammar {name!r}{suggestion(name, by_name)}", form.origin)
    product = multiply("_".join(clauses.atom("name").split()), by_name[names[0]], by_name[names[1]], form.origin)
    return [*(each for each in grammars if each.name not in names), product]
