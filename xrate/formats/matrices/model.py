"""A substitution model as other programs' files hold it, and what those files have in common."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from xrate.model.tree import Tree

BASES = tuple("acgt")
AMINO_ACIDS = tuple("arndcqeghilkmfpstwyv")  # in PAML's order
CODONS = tuple(map("".join, product("tcag", repeat=3)))  # likewise

SUM_TOLERANCE = 0.01  # files carry rounded numbers
_BALANCE_TOLERANCE = 1e-3
_LEADING_NUMBERS = re.compile(r"(?:\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\S))*")


class RateClass(NamedTuple):
    share: float
    speed: float


@dataclass(frozen=True, eq=False)
class SubstitutionModel:
    """One chain for independent sites. `rates[i, j]` is the rate from state i to state j, and its diagonal is zero.

    `states` are spelt in small letters; there are none if a file of codons does not list them. Sites have
    `gamma_classes` speeds from a gamma distribution with the shape `alpha`, or else those of `rate_classes`.
    """

    kind: Literal["dna", "protein", "codon", "other"]
    states: tuple[str, ...]
    frequencies: np.ndarray
    rates: np.ndarray
    gamma_classes: int = 1
    alpha: float = 1.0
    rate_classes: tuple[RateClass, ...] = ()
    tree: Tree | None = None

    @property
    def mean_rate(self) -> float:
        return float(self.frequencies @ self.rates.sum(axis=1))

    @property
    def is_reversible(self) -> bool:
        """Whether it has detailed balance, to the few digits that files carry."""
        flux = self.frequencies[:, None] * self.rates
        return bool(np.abs(flux - flux.T).sum() <= _BALANCE_TOLERANCE * flux.sum())

    @property
    def exchange_rates(self) -> np.ndarray:
        """The symmetric matrix s of a reversible chain, in which `rates[i, j]` is s[i, j] times the frequency of j."""
        both_frequencies = self.frequencies[:, None] + self.frequencies
        both_rates = self.rates + self.rates.T
        return np.divide(both_rates, both_frequencies, out=np.zeros_like(both_rates), where=both_frequencies > 0)


def split_numbers(text: str) -> tuple[np.ndarray, str]:
    """The numbers that a text begins with, and the rest of it."""
    found = _LEADING_NUMBERS.match(text)
    assert found
    return np.array(found[0].split(), float), text[found.end() :]


def numbers_text(numbers: Iterable[float], separator: str = " ") -> str:
    return separator.join(f"{number:.12g}" for number in numbers)


def scale_notes(model: SubstitutionModel, name: str) -> list[str]:
    """For a file that has no tree to scale with the matrix."""
    notes = [f"The matrix of the xrate grammar {name}, scaled to one substitution per site per unit time."]
    if abs(model.mean_rate - 1) > 1e-6:
        notes.append(f"To use the grammar's trees with it, multiply their lengths by {model.mean_rate:.12g}.")
    return notes
