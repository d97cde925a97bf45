"""All the weights of a grammar as one vector: rules, labels, chains, profiles, and last the parameters themselves."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from xrate.model.errors import GrammarError, Origin
from xrate.model.expression import PRODUCT, SUM, Expression, names_in
from xrate.model.grammar import Grammar
from xrate.model.tape import Tape
from xrate.runtime.lazy import lazy

LARGEST_WEIGHT = 1e100


class Weights:
    """`expressions` holds the weights; the other fields are slices of it."""

    def __init__(self, grammar: Grammar) -> None:
        self.expressions: list[Expression] = []
        self._origins: list[tuple[int, Origin]] = []
        self._names = list(grammar.parameters.values)
        self.rules_of = {each.name: self._add(each.rules.values(), each.origin) for each in grammar.nonterminals}
        self.rules = slice(0, len(self.expressions))
        self.labels: dict[tuple[str, str], slice] = {}
        for each in grammar.nonterminals:
            if each.emission:
                for note in each.emission.annotations:
                    self.labels[each.name, note.row] = self._add(note.labels.values(), each.origin)
        self.initial = [self._add(chain.initial.values(), chain.origin) for chain in grammar.chains]
        self.rates = [self._add(chain.rates.values(), chain.origin) for chain in grammar.chains]
        misread = grammar.reading.residue_error
        read_rightly = (SUM, 1.0, (PRODUCT, -1.0, misread))
        self.reading = self._add([read_rightly, misread], grammar.origin)
        self.generative = slice(0, len(self.expressions))

        profiles = grammar.prediction.profiles
        self.profiles = {name: self._add(words.values(), grammar.origin) for name, words in profiles.items()}
        self.power = self._add([grammar.prediction.emission_power], grammar.origin)
        self.tracks = [
            self._add((part.weight for part in track.components), grammar.origin) for track in grammar.reporting.tracks
        ]
        self.parameters = self._add(self._names, grammar.origin)
        self.initial_states = [np.array(list(chain.initial), np.int64) for chain in grammar.chains]
        self.rate_pairs = [np.array(list(chain.rates), np.int64).reshape(-1, 2).T for chain in grammar.chains]

    def __len__(self) -> int:
        return len(self.expressions)

    def _add(self, expressions: Iterable[Expression], origin: Origin) -> slice:
        first = len(self.expressions)
        self.expressions += expressions
        self._origins.append((len(self.expressions), origin))
        return slice(first, len(self.expressions))

    @lazy
    def tape(self) -> Tape:
        return Tape(self.expressions, self._names)

    @lazy
    def names_by_chain(self) -> list[set[str]]:
        parts = zip(self.initial, self.rates, strict=True)
        return [names_in(self.expressions[initial] + self.expressions[rates]) for initial, rates in parts]

    @lazy
    def generative_names(self) -> set[str]:
        """The parameters through which training can change a likelihood."""
        return names_in(self.expressions[self.generative], through_const=False)

    def at(self, parameters: Mapping[str, float]) -> np.ndarray:
        values = self.tape.run(np.array([parameters[name] for name in self._names])).values
        is_usable = (values >= 0) & (values < LARGEST_WEIGHT)
        if not is_usable.all():
            wrong = is_usable.argmin()
            origin = next(origin for end, origin in self._origins if wrong < end)
            raise GrammarError(f"a weight here comes to {values[wrong]}; they must be from 0 to 1e100", origin)
        return values

    def written_into(self, grammar: Grammar, values: np.ndarray) -> Grammar:
        """The grammar with `values` for its parameters and its plain numbers. Formulas stay as they are."""

        def updated(entries: Mapping[Any, Expression], part: slice) -> dict[Any, Expression]:
            pairs = zip(entries.items(), values[part].tolist(), strict=True)
            return {key: value if isinstance(old, float) else old for (key, old), value in pairs}

        nonterminals = [
            replace(each, rules=updated(each.rules, self.rules_of[each.name])) for each in grammar.nonterminals
        ]
        chains = [
            replace(chain, initial=updated(chain.initial, initial), rates=updated(chain.rates, rates))
            for chain, initial, rates in zip(grammar.chains, self.initial, self.rates, strict=True)
        ]
        profiles = {name: updated(words, self.profiles[name]) for name, words in grammar.prediction.profiles.items()}
        prediction = replace(grammar.prediction, profiles=profiles)
        grammar = replace(grammar, nonterminals=tuple(nonterminals), chains=tuple(chains), prediction=prediction)
        return grammar.with_values(dict(zip(self._names, values[self.parameters].tolist(), strict=True)))
