"""The product of two grammars: both derive the same columns, and each column's chain belongs to the two states at once.

The second grammar is an HMM. A nonterminal of the product is one of the first grammar's, with the HMM's states at the
two ends of its span (Bar-Hillel, Perles and Shamir 1961). The HMM is always in a state that is about to emit, or ended.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from xrate.language.chains import MAX_STATES
from xrate.language.clauses import Clauses, Warn
from xrate.language.counted_groups import independent_counts
from xrate.language.factors import LEFT, RIGHT, ColumnModel, Factor, Place, Rules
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


class _Span(NamedTuple):
    """A nonterminal of the product: the first grammar's `name`, while the HMM goes from state `entry` to `exit`.

    A state of None is the HMM's end. Two kinds of nonterminal first choose a state, and then take a second `step`:
    "/split" has the state between the halves in `middle`, and "/emit" has the one that emits the last column in `exit`.
    """

    name: str
    entry: str | None
    exit: str | None
    step: Literal["", "/split", "/emit"] = ""
    middle: str | None = None

    @property
    def full_name(self) -> str:
        parts = [self.name, self.entry or "", self.exit or "", self.middle or ""]
        return ".".join(parts).rstrip(".") + self.step


class _JointChain(NamedTuple):
    chain: Chain
    places: tuple[Place, ...]


def _times(one: Expression, other: Expression) -> Expression:
    if one == 1:
        return other
    if other == 1:
        return one
    return (PRODUCT, one, other)


def _joint_model(models: Sequence[ColumnModel], tokens: int) -> ColumnModel:
    """Chances multiply. So do the rates of a change that several see, each relative to that of a neutral change.

    The result has one axis for all its places, the first of which varies slowest.
    """
    places = sorted({place for model in models for place in model.places})
    size = tokens ** len(places)
    if size > MAX_STATES:
        raise GrammarError(f"a chain of this product would have more than {MAX_STATES:,} states")
    token_at = np.indices((tokens,) * len(places)).reshape(len(places), size)  # [place, joint state]
    initial = np.ones(size)
    rates = None
    if all(model.rates is not None for model in models):
        rates = (1 - np.eye(size)) / (tokens - 1)
    for model in models:
        own_tokens = token_at[[places.index(place) for place in model.places]]
        own_states = np.ravel_multi_index(tuple(own_tokens), model.initial.shape)
        initial *= model.initial.ravel()[own_states]
        if rates is not None and model.rates is not None:
            own_rates = model.rates.reshape(model.initial.size, -1)[np.ix_(own_states, own_states)]
            sees_no_change = own_states[:, None] == own_states
            rates *= np.where(sees_no_change, 1.0, (tokens - 1) * own_rates)
    return ColumnModel(tuple(places), initial / (initial.sum() or 1.0), rates)


class _Hmm:
    """The second factor's moves from one emitting state to the next."""

    def __init__(self, factor: Factor, origin: Origin) -> None:
        self.factor = factor
        self.origin = origin
        self.states = list(factor.models)
        self._arrivals: dict[str | None, Rules] = {None: {None: 1.0}}
        self._started: set[str] = set()
        for each in factor.nonterminals.values():
            looks_right = each.name in factor.models and factor.models[each.name].places[-1] != LEFT
            if each.split or looks_right or each.min_length or each.max_length is not None:
                cause = "must be an HMM that emits and looks only to the left, with no bounds on lengths"
                raise GrammarError(f"the second grammar of a product {cause}", each.origin)

    def arrivals(self, name: str | None) -> Rules:
        """The weight of each emitting state, or of the end, that the HMM comes to first from `name`."""
        if name in self.factor.models:
            return {name: 1.0}
        if name is not None and name not in self._arrivals:
            if name in self._started:
                cause = f"the second grammar of a product cannot have a null cycle, as {name} does"
                raise GrammarError(cause, self.origin)
            self._started.add(name)
            self._arrivals[name] = self.moves(name)
        return self._arrivals[name]

    def moves(self, name: str) -> Rules:
        """The same, after taking one of the rules of `name`."""
        moves: Rules = {}
        for target, weight in self.factor.nonterminals[name].rules.items():
            for state, onward in self.arrivals(target).items():
                path = _times(weight, onward)
                moves[state] = (SUM, moves[state], path) if state in moves else path
        return moves


class _Product:
    """Makes the nonterminals that can be reached from the start, and the `chains` that they need."""

    def __init__(self, first: Factor, second: Factor, origin: Origin) -> None:
        self.first = first
        self.second = second
        self.origin = origin
        self.hmm = _Hmm(second, origin)
        self.chains: dict[tuple[ColumnModel, ...], _JointChain] = {}
        self._names: dict[_Span, str] = {}
        self._waiting: list[_Span] = []

    def nonterminals(self, start_name: str) -> list[Nonterminal]:
        start_rule: Rules = {self.first.grammar.nonterminals[0].name: 1.0}
        entries = self.hmm.arrivals(self.second.grammar.nonterminals[0].name)
        made = [Nonterminal(start_name, rules=self._onward(start_rule, entries, None), origin=self.origin)]
        while self._waiting:
            made.append(self._nonterminal(self._waiting.pop()))
        return made

    def _name(self, span: _Span) -> str:
        """A nonterminal that is named for the first time waits to be made."""
        if span not in self._names:
            if len(self._names) > MAX_NONTERMINALS:
                raise GrammarError(f"this product has more than {MAX_NONTERMINALS:,} nonterminals", self.origin)
            self._names[span] = span.full_name
            self._waiting.append(span)
        return self._names[span]

    def _onward(self, rules: Mapping[str | None, Expression], entries: Rules, exit: str | None) -> Rules:
        """Each of the first grammar's `rules`, with each of the HMM's `entries`. A span can end only at its `exit`."""
        onward: Rules = {}
        for state, move in entries.items():
            for target, weight in rules.items():
                if target is not None:
                    onward[self._name(_Span(target, state, exit))] = _times(weight, move)
                elif state == exit:
                    onward[None] = _times(weight, move)
        return onward

    def _nonterminal(self, span: _Span) -> Nonterminal:
        source = self.first.nonterminals[span.name]
        blank = replace(source, name=self._names[span], rules={}, split=None)
        if source.split:
            return self._bifurcation(blank, span, source.split)
        if span.name not in self.first.models:
            return replace(blank, rules=self._onward(source.rules, {span.entry: 1.0}, span.exit))
        if span.entry is None:  # the HMM has ended, so nothing can be emitted
            return blank

        places = self.first.models[span.name].places
        if RIGHT in places and not span.step:
            return replace(blank, rules=self._choices_of_last_state(span))
        emitters = {}
        entries: Rules = {span.entry: 1.0}
        if LEFT in places:
            emitters[LEFT] = span.entry
            entries = self.hmm.moves(span.entry)
        if RIGHT in places:
            emitters[RIGHT] = str(span.exit)
        emission = self._emission(span.name, emitters)
        if emission is None:
            return blank
        return replace(blank, emission=emission, rules=self._onward(source.rules, entries, span.exit))

    def _bifurcation(self, blank: Nonterminal, span: _Span, halves: tuple[str, str]) -> Nonterminal:
        if span.step:
            left = self._name(_Span(halves[0], span.entry, span.middle))
            right = self._name(_Span(halves[1], span.middle, span.exit))
            return replace(blank, split=(left, right))
        middles: list[str | None] = list(self.hmm.states)
        if span.exit is None:
            middles.append(None)
        names = [self._name(span._replace(step="/split", middle=middle)) for middle in middles]
        return replace(blank, rules=dict.fromkeys(names, 1.0))

    def _choices_of_last_state(self, span: _Span) -> Rules:
        choices: Rules = {}
        for state in self.hmm.states:
            move = self.hmm.moves(state).get(span.exit)
            if move:
                choices[self._name(span._replace(step="/emit", exit=state))] = move
        return choices

    def _emission(self, name: str, emitters: dict[Place, str]) -> Emission | None:
        """The first grammar's `name` emits with the HMM's state at each place. None if no column suits them all."""
        chain, places = self._chain_for(name, emitters)
        if not chain.initial:
            return None
        left = []
        right = []
        for terminal, place in zip(reversed(chain.terminals), places, strict=True):
            slot = Slot(terminal, context=place not in emitters)
            if place.side == LEFT.side:
                left.append(slot)
            else:
                right.append(slot)
        return Emission(tuple(left), tuple(right), self._annotations(name, emitters))

    def _annotations(self, name: str, emitters: dict[Place, str]) -> tuple[Annotation, ...]:
        labels = dict(self.first.labels[name])
        for place, state in emitters.items():
            for (row, _), label in self.second.labels[state].items():
                labels[row, place] = label
        annotations = []
        for row in dict.fromkeys(row for row, _ in labels):
            label = "".join(labels.get((row, place), UNLABELLED) for place in emitters)
            annotations.append(Annotation(row, {label: 1.0}))
        return tuple(annotations)

    def _chain_for(self, name: str, emitters: dict[Place, str]) -> _JointChain:
        models = [self.first.models[name]]
        models += [self.second.models[state] for state in emitters.values()]
        key = tuple(models)
        if key not in self.chains:
            if RIGHT in emitters:
                if len(models[-1].places) > 1:
                    cause = "must emit single columns without context, because the first emits on the right"
                    raise GrammarError(f"the second grammar of this product {cause}", self.origin)
                models[-1] = replace(models[-1], places=(RIGHT,))
            self.chains[key] = self._new_chain(_joint_model(models, len(self.first.grammar.alphabet.tokens)))
        return self.chains[key]

    def _new_chain(self, joint: ColumnModel) -> _JointChain:
        """A chain's first terminal varies fastest, so its terminals are the places in reverse."""
        terminals = tuple(f"J{len(self.chains) + 1}_{k}" for k in range(len(joint.places), 0, -1))
        initial = {state: share for state, share in enumerate(joint.initial.tolist()) if share}
        rates = {}
        if joint.rates is not None:
            for source, target in np.argwhere(joint.rates).tolist():
                if source in initial and target in initial:
                    rates[source, target] = float(joint.rates[source, target])
        space = StateSpace(self.first.grammar.alphabet.tokens, len(terminals))
        return _JointChain(Chain(terminals, space, "irrev", initial, rates, origin=self.origin), joint.places)


def _able_to_end(nonterminals: Sequence[Nonterminal]) -> set[str | None]:
    """Their names, and None for the end itself."""
    able: set[str | None] = {None}

    def can_end(nonterminal: Nonterminal) -> bool:
        if nonterminal.split:
            return able.issuperset(nonterminal.split)
        return not able.isdisjoint(nonterminal.rules)

    while True:
        newly_able = [each.name for each in nonterminals if each.name not in able and can_end(each)]
        if not newly_able:
            return able
        able.update(newly_able)


def _useful(nonterminals: Sequence[Nonterminal]) -> list[Nonterminal]:
    """Those that can end, and that the first can then reach."""
    able_to_end = _able_to_end(nonterminals)
    by_name = {each.name: each for each in nonterminals}
    kept = {}
    waiting = [nonterminals[0].name]
    while waiting:
        nonterminal = by_name[waiting.pop()]
        if nonterminal.name in kept:
            continue
        rules = {target: weight for target, weight in nonterminal.rules.items() if target in able_to_end}
        kept[nonterminal.name] = replace(nonterminal, rules=rules)
        waiting += nonterminal.split or [target for target in rules if target is not None]
    return list(kept.values())


def _joint_parameters(first: Factor, second: Factor) -> Parameters:
    return Parameters(
        groups=tuple(first.groups + second.groups),
        values=first.values | second.values,
        pseudocounts=first.pseudocounts | second.pseudocounts,
        counted_count=independent_counts(first.counted + second.counted),
    )


def multiply(name: str, first: Grammar, second: Grammar, origin: Origin) -> Grammar:
    shared_rows = set(first.annotation_rows) & set(second.annotation_rows)
    if shared_rows:
        raise GrammarError(f"both grammars of this product annotate the row {min(shared_rows)}", origin)
    if first.genetic_code and second.genetic_code and first.genetic_code != second.genetic_code:
        raise GrammarError("the two grammars of this product have different genetic codes", origin)
    product = _Product(Factor(first), Factor(second), origin)
    nonterminals = _useful(product.nonterminals(f"{name}/start"))
    used_terminals = {each.emission.slots[0].terminal for each in nonterminals if each.emission}
    chains = [chain for chain, _ in product.chains.values() if used_terminals.intersection(chain.terminals)]
    fitted_trees = {**second.training.fitted_trees, **first.training.fitted_trees}
    return Grammar(
        name,
        first.alphabet,
        tuple(nonterminals),
        tuple(chains),
        parameters=_joint_parameters(product.first, product.second),
        training=Training(parametric=True, fitted_trees=fitted_trees),
        reading=Reading(fold_string_tag=first.reading.fold_string_tag, span_limit=first.reading.span_limit),
        prediction=Prediction(decoding=first.prediction.decoding),
        reporting=Reporting(segments=first.reporting.segments + second.reporting.segments),
        global_weights=True,
        genetic_code=first.genetic_code or second.genetic_code,
        origin=origin,
    )


def with_product(form: Form, grammars: list[Grammar], warn: Warn) -> list[Grammar]:
    """The product takes the place of its two factors."""
    clauses = Clauses(form, ("name", "of"), warn)
    by_name = {each.name: each for each in grammars}
    names = clauses.atoms("of")
    if len(names) != 2 or names[0] == names[1]:
        raise GrammarError("(of ...) names two different grammars of this file", form.origin)
    for name in names:
        if name not in by_name:
            raise GrammarError(f"this file has no grammar {name!r}{suggestion(name, by_name)}", form.origin)
    product = multiply("_".join(clauses.atom("name").split()), by_name[names[0]], by_name[names[1]], form.origin)
    others = [each for each in grammars if each.name not in names]
    return [*others, product]
