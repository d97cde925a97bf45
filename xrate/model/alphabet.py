"""The letters that a grammar reads, and the numbering of them that kernels use."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

DEFAULT_GAPS = "-._"


@dataclass(frozen=True)
class Alphabet:
    """Symbols are numbered: the tokens, then the ambiguity codes, then the wildcard, then the gap."""

    tokens: tuple[str, ...]
    name: str = ""
    complement: tuple[str, ...] = ()
    extensions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    wildcard: str = "*"

    def _complemented(self, tokens: frozenset[str]) -> frozenset[str]:
        partner = dict(zip(self.tokens, self.complement or self.tokens, strict=True))
        return frozenset(partner[token] for token in tokens)

    @cached_property
    def _meanings(self) -> list[frozenset[str]]:
        """The tokens that each symbol stands for, closed under complement."""
        meanings = [frozenset([token]) for token in self.tokens]
        meanings += [frozenset(tokens) for tokens in self.extensions.values()]
        meanings += [self._complemented(meaning) for meaning in meanings]
        return list(dict.fromkeys(meanings))

    @property
    def missing(self) -> int:
        return len(self._meanings)

    @property
    def gap(self) -> int:
        return len(self._meanings) + 1

    @cached_property
    def weights(self) -> np.ndarray:
        """[symbol, token]: 1/k for each token of a k-fold code; 1 throughout for the wildcard and the gap."""
        table = np.ones((self.gap + 1, len(self.tokens)))
        for symbol, meaning in enumerate(self._meanings):
            table[symbol] = [1 / len(meaning) if token in meaning else 0.0 for token in self.tokens]
        return table

    @cached_property
    def ambiguity_costs(self) -> np.ndarray:
        """What the 1/k of each symbol takes from a log-likelihood."""
        return -np.log(self.weights.max(axis=1))

    @cached_property
    def complements(self) -> np.ndarray:
        """The symbol that shows the complement of each symbol."""
        symbols = [self._meanings.index(self._complemented(meaning)) for meaning in self._meanings]
        return np.array([*symbols, self.missing, self.gap], np.uint8)

    @cached_property
    def symbols(self) -> dict[str, int]:
        """The symbol for each character but the gaps. Case is ignored unless the tokens tell cases apart."""
        table = {self.wildcard: self.missing}
        for code, tokens in self.extensions.items():
            table[code] = self._meanings.index(frozenset(tokens))
        for symbol, token in enumerate(self.tokens):
            table[token] = symbol
        case_matters = len({token.lower() for token in self.tokens}) < len(self.tokens)
        if case_matters:
            return table
        in_other_case = {letter.swapcase(): symbol for letter, symbol in table.items()}
        return in_other_case | table

    @cached_property
    def translations(self) -> dict[str, tuple[dict[int, int], bytes]]:
        """Where alignments keep their tables from letters to symbols, by their gap characters."""
        return {}

    def token_number(self, letter: str) -> int | None:
        """The number of the token that `letter` spells, directly or as an alias."""
        symbol = self.symbols.get(letter, self.missing)
        return symbol if symbol < len(self.tokens) else None
