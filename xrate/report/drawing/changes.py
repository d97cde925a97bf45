"""A chain's rates in the order in which they are drawn, and the kind of each change."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from xrate.language.context import codon_table
from xrate.model.chain import Chain
from xrate.model.grammar import Grammar
from xrate.phylo.process import Process
from xrate.report.drawing.sheet import BLUE, GREEN, INK, ORANGE, PURPLE, RED, SKY

BASES = "agct"  # purines, then pyrimidines
AMINO_ACIDS = {"aromatic": "hfwy", "hydrophobic": "milvcagp", "hydrophilic": "stnqdekr"}
BASE_PAIRS = ("at", "gc", "gt", "ta", "cg", "tg")
_AMINO_ORDER = "".join(AMINO_ACIDS.values())
_CLASS_OF_AMINO_ACID = {letter: name for name, letters in AMINO_ACIDS.items() for letter in letters}

COLOURS = {
    **{"transition": BLUE, "transversion": ORANGE, "several bases": PURPLE},
    **{"aromatic": RED, "hydrophobic": GREEN, "hydrophilic": BLUE, "between classes": INK},
    **{"keeps a pair": BLUE, "gains a pair": GREEN, "loses a pair": RED, "stays unpaired": INK},
    **{"synonymous": BLUE, "nonsynonymous": ORANGE, "to or from a stop": INK},
    **{"substitution": BLUE, "change of hidden class": SKY},
}


class Scheme(NamedTuple):
    """How to treat the states of one kind of chain. Each function takes words in lower case, with t for u."""

    name: str
    rank: Callable[[str], Any]
    kind: Callable[[str, str], str]
    group: Callable[[str], str] = lambda word: ""


def _base_rank(word: str) -> list[int]:
    return [BASES.index(letter) for letter in word]


def _base_change(old: str, new: str) -> str:
    changes = [{a, b} for a, b in zip(old, new, strict=True) if a != b]
    if len(changes) > 1:
        return "several bases"
    return "transition" if changes[0] in ({"a", "g"}, {"c", "t"}) else "transversion"


def _amino_change(old: str, new: str) -> str:
    return _CLASS_OF_AMINO_ACID[old] if _CLASS_OF_AMINO_ACID[old] == _CLASS_OF_AMINO_ACID[new] else "between classes"


def _pair_rank(word: str) -> tuple:
    return BASE_PAIRS.index(word) if word in BASE_PAIRS else len(BASE_PAIRS), _base_rank(word)


def _pair_change(old: str, new: str) -> str:
    return (("stays unpaired", "gains a pair"), ("loses a pair", "keeps a pair"))[old in BASE_PAIRS][new in BASE_PAIRS]


def _codon_change(code: dict[str, str], old: str, new: str) -> str:
    if "*" in (code[old], code[new]):
        return "to or from a stop"
    return "synonymous" if code[old] == code[new] else "nonsynonymous"


def _codon_scheme(genetic_code: str) -> Scheme:
    code = codon_table(genetic_code)
    return Scheme(
        "codons",
        lambda word: ((_AMINO_ORDER + "*").index(code[word].lower()), _base_rank(word)),
        partial(_codon_change, code),
        code.__getitem__,
    )


def _scheme_for(grammar: Grammar, chain: Chain, genetic_code: str) -> Scheme:
    """Two bases are a pair if they are emitted on opposite sides, and three are a codon if none is context."""
    tokens, width = sorted(token.lower() for token in chain.space.tokens), chain.space.width
    number = grammar.chains.index(chain)
    readers = [chain, *(hybrid for hybrid in grammar.hybrids if number in hybrid.components.values())]
    emissions = (each.emission for each in grammar.nonterminals if each.emission)
    shapes = {emission.widths for emission in emissions if grammar.chain_of(emission) in readers}
    if tokens in (list("acgt"), list("acgu")):
        if width == 2 and (1, 1) in shapes:
            return Scheme("pairs", _pair_rank, _pair_change, lambda word: "paired" * (word in BASE_PAIRS))
        if width == 3 and (not shapes or shapes & {(3, 0), (0, 3)}):
            return _codon_scheme(genetic_code)
        return Scheme("bases", _base_rank, _base_change, lambda word: word[:-1])
    if tokens == sorted(_AMINO_ORDER) and width == 1:
        return Scheme("amino acids", _AMINO_ORDER.index, _amino_change, _CLASS_OF_AMINO_ACID.__getitem__)
    return Scheme("tokens", str, lambda old, new: "substitution")


def joint_name(terminals: Sequence[str]) -> str:
    """The terminals, or their stem if they are only numbered, as in `Codon_1 Codon_2 Codon_3`."""
    stem, *others = {re.sub(r"_?\d$", "", terminal) for terminal in terminals} or {""}
    return stem if len(terminals) > 1 and len(stem) > 1 and not others else " ".join(terminals)


class State(NamedTuple):
    word: str  # as a Scheme takes it
    hidden: str


@dataclass(frozen=True, eq=False)
class Changes:
    """The states that can occur. `rates` is [from, to], with zeros on its diagonal."""

    name: str
    scheme: Scheme
    states: Sequence[State]
    labels: Sequence[str]
    rates: np.ndarray
    initial: np.ndarray

    @staticmethod
    def of(grammar: Grammar, chain: Chain, process: Process, genetic_code: str) -> "Changes":
        space, scheme = chain.space, _scheme_for(grammar, chain, genetic_code)
        labels, states = {}, {}
        for number in np.flatnonzero(process.support).tolist():
            spelling = space.spell(number)
            word = "".join(spelling[: space.width])
            labels[number] = word if scheme.name == "tokens" else word.upper()
            word = word if scheme.name == "tokens" else word.lower().replace("u", "t")
            states[number] = State(word, "".join(spelling[space.width :]))
        order = sorted(states, key=lambda number: (space.class_of(number), scheme.rank(states[number].word)))
        rates, initial = np.maximum(process.generator[np.ix_(order, order)], 0), process.initial[order]
        ordered = [states[number] for number in order], [labels[number] for number in order]
        return Changes(joint_name(chain.terminals), scheme, *ordered, rates, initial / initial.sum())

    @cached_property
    def kinds(self) -> np.ndarray:
        """[from, to]: a key of COLOURS, or "" where the rate is zero."""
        kinds = np.full(self.rates.shape, "", object)
        for source, target in np.argwhere(self.rates > 0).tolist():
            old, new = self.states[source], self.states[target]
            hidden = old.hidden != new.hidden
            kinds[source, target] = "change of hidden class" if hidden else self.scheme.kind(old.word, new.word)
        return kinds

    @cached_property
    def equilibrium(self) -> np.ndarray:
        """The limit from the initial distribution, which is defined even if the chain falls into separate parts."""
        exits = self.rates.sum(axis=1)
        steps = np.eye(len(exits)) + (self.rates - np.diag(exits)) / (2 * exits.max() or 1)
        for _ in range(50):
            steps = steps @ steps
            steps /= steps.sum(axis=1, keepdims=True)
        return self.initial @ steps

    @property
    def mean_rate(self) -> float:
        """At the root."""
        return float(self.initial @ self.rates.sum(axis=1))
