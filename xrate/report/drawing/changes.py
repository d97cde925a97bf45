"""A chain's rates in the order in which they are drawn, and the kind of each change."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from xrate.language.context import codon_table
from xrate.model.chain import Chain
from xrate.model.grammar import Grammar
from xrate.phylo.process import Process
from xrate.report.drawing.sheet import BLUE, GREEN, INK, ORANGE, PURPLE, RED, SKY

AMINO_ACIDS = {"aromatic": "hfwy", "hydrophobic": "milvcagp", "hydrophilic": "stnqdekr"}
_BASE_ORDER = "agct"  # purines, then pyrimidines
_BASE_PAIRS = ("at", "gc", "gt", "ta", "cg", "tg")
_AMINO_ACID_ORDER = "".join(AMINO_ACIDS.values())
_SQUARINGS = 50

# Of each kind of change.
COLOURS = {
    "transition": BLUE,
    "transversion": ORANGE,
    "several bases": PURPLE,
    "aromatic": RED,
    "hydrophobic": GREEN,
    "hydrophilic": BLUE,
    "between classes": INK,
    "keeps a pair": BLUE,
    "gains a pair": GREEN,
    "loses a pair": RED,
    "stays unpaired": INK,
    "synonymous": BLUE,
    "nonsynonymous": ORANGE,
    "to or from a stop": INK,
    "substitution": BLUE,
    "change of hidden class": SKY,
}


class Scheme(NamedTuple):
    """How to treat the states of one kind of chain. Except for plain tokens, words are in lower case, with t for u."""

    name: str
    sort_key: Callable[[str], Any]
    kind_of_change: Callable[[str, str], str]
    group: Callable[[str], str]  # a line is ruled between groups


def _base_order(word: str) -> list[int]:
    return [_BASE_ORDER.index(base) for base in word]


def _base_change(old: str, new: str) -> str:
    changes = [{before, after} for before, after in zip(old, new, strict=True) if before != after]
    if len(changes) > 1:
        return "several bases"
    return "transition" if changes[0] in ({"a", "g"}, {"c", "t"}) else "transversion"


def _amino_acid_class(letter: str) -> str:
    return next(name for name, letters in AMINO_ACIDS.items() if letter in letters)


def _amino_acid_change(old: str, new: str) -> str:
    old_class = _amino_acid_class(old)
    return old_class if old_class == _amino_acid_class(new) else "between classes"


def _pair_order(word: str) -> tuple[int, list[int]]:
    place = _BASE_PAIRS.index(word) if word in _BASE_PAIRS else len(_BASE_PAIRS)
    return place, _base_order(word)


def _pair_change(old: str, new: str) -> str:
    if old in _BASE_PAIRS:
        return "keeps a pair" if new in _BASE_PAIRS else "loses a pair"
    return "gains a pair" if new in _BASE_PAIRS else "stays unpaired"


_BASES = Scheme("bases", _base_order, _base_change, group=lambda word: word[:-1])
_PAIRS = Scheme("pairs", _pair_order, _pair_change, group=lambda word: "paired" if word in _BASE_PAIRS else "")
_AMINO_ACIDS = Scheme("amino acids", _AMINO_ACID_ORDER.index, _amino_acid_change, group=_amino_acid_class)
_TOKENS = Scheme("tokens", str, lambda old, new: "substitution", group=lambda word: "")
CODONS = "codons"


def _codon_scheme(genetic_code: str) -> Scheme:
    meanings = codon_table(genetic_code)

    def order(codon: str) -> tuple[int, list[int]]:
        return (_AMINO_ACID_ORDER + "*").index(meanings[codon].lower()), _base_order(codon)

    def change(old: str, new: str) -> str:
        if "*" in (meanings[old], meanings[new]):
            return "to or from a stop"
        return "synonymous" if meanings[old] == meanings[new] else "nonsynonymous"

    return Scheme(CODONS, order, change, group=lambda codon: meanings[codon])


def _emitted_widths(grammar: Grammar, chain: Chain) -> set[tuple[int, int]]:
    """The columns emitted on the left and on the right by each rule that uses the chain, itself or in a hybrid."""
    number = grammar.chains.index(chain)
    users = [chain, *(hybrid for hybrid in grammar.hybrids if number in hybrid.components.values())]
    emissions = [nonterminal.emission for nonterminal in grammar.nonterminals if nonterminal.emission]
    return {emission.widths for emission in emissions if grammar.chain_of(emission) in users}


def _scheme_for(grammar: Grammar, chain: Chain, genetic_code: str) -> Scheme:
    """Two bases are a pair if they are emitted on opposite sides, and three are a codon if none is context."""
    tokens = sorted(token.lower() for token in chain.space.tokens)
    width = chain.space.width
    if tokens == sorted(_AMINO_ACID_ORDER) and width == 1:
        return _AMINO_ACIDS
    if tokens not in (list("acgt"), list("acgu")):
        return _TOKENS
    emitted = _emitted_widths(grammar, chain)
    if width == 2 and (1, 1) in emitted:
        return _PAIRS
    if width == 3 and (not emitted or emitted & {(3, 0), (0, 3)}):
        return _codon_scheme(genetic_code)
    return _BASES


def joint_name(terminals: Sequence[str]) -> str:
    """The terminals, or their stem if they are only numbered, as in `Codon_1 Codon_2 Codon_3`."""
    stems = {re.sub(r"_?\d$", "", terminal) for terminal in terminals}
    if len(terminals) > 1 and len(stems) == 1:
        (stem,) = stems
        if len(stem) > 1:
            return stem
    return " ".join(terminals)


class State(NamedTuple):
    word: str  # as a Scheme takes it
    hidden_class: str


@dataclass(frozen=True, eq=False)
class Changes:
    """The states of a chain that can occur. `rates` is [from, to], with zeros on its diagonal."""

    name: str
    scheme: Scheme
    states: Sequence[State]
    labels: Sequence[str]
    rates: np.ndarray
    initial: np.ndarray

    @staticmethod
    def of(grammar: Grammar, chain: Chain, process: Process, genetic_code: str) -> "Changes":
        space = chain.space
        scheme = _scheme_for(grammar, chain, genetic_code)
        labels = {}
        states = {}
        for number in np.flatnonzero(process.support).tolist():
            spelling = space.spell(number)
            label = word = "".join(spelling[: space.width])
            if scheme is not _TOKENS:
                label = word.upper()
                word = word.lower().replace("u", "t")
            labels[number] = label
            states[number] = State(word, hidden_class="".join(spelling[space.width :]))

        order = sorted(states, key=lambda number: (space.class_of(number), scheme.sort_key(states[number].word)))
        initial = process.initial[order]
        return Changes(
            name=joint_name(chain.terminals),
            scheme=scheme,
            states=[states[number] for number in order],
            labels=[labels[number] for number in order],
            rates=np.maximum(process.generator[np.ix_(order, order)], 0),
            initial=initial / initial.sum(),
        )

    @cached_property
    def kinds(self) -> np.ndarray:
        """[from, to]: a key of COLOURS, or "" where the rate is zero."""
        kinds = np.full(self.rates.shape, "", object)
        for source, target in np.argwhere(self.rates > 0).tolist():
            old = self.states[source]
            new = self.states[target]
            if old.hidden_class != new.hidden_class:
                kinds[source, target] = "change of hidden class"
            else:
                kinds[source, target] = self.scheme.kind_of_change(old.word, new.word)
        return kinds

    @cached_property
    def equilibrium(self) -> np.ndarray:
        """The limit from the initial distribution, which is defined even if the chain falls into separate parts.

        It is that of the uniformised chain, whose transition matrix is squared again and again.
        """
        exit_rates = self.rates.sum(axis=1)
        generator = self.rates - np.diag(exit_rates)
        jump_rate = 2 * exit_rates.max() or 1
        transitions = np.eye(len(exit_rates)) + generator / jump_rate
        for _ in range(_SQUARINGS):
            transitions = transitions @ transitions
            transitions /= transitions.sum(axis=1, keepdims=True)
        return self.initial @ transitions

    @property
    def mean_rate(self) -> float:
        """At the root."""
        return float(self.initial @ self.rates.sum(axis=1))
