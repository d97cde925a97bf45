"""Counts of the tokens and words of alignments. Gaps, ambiguity codes and foreign letters are not counted."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from xrate.model.alignment import NO_DATA, Alignment
from xrate.model.alphabet import Alphabet
from xrate.model.text import code_points

_LETTERS_PER_BATCH = 1 << 18


class Counts(NamedTuple):
    """What to count: the tokens at each position of a `period`, or else the words of that length.

    `spellings` holds, for each token, all the letters that stand for it.
    """

    spellings: tuple[str, ...]
    period: int
    of_words: bool = False


def spellings_of(alphabet: Alphabet) -> tuple[str, ...]:
    spellings = [""] * len(alphabet.tokens)
    for letter, symbol in alphabet.symbols.items():
        if symbol < len(spellings) and len(letter) == 1:
            spellings[symbol] += letter
    return tuple(spellings)


@cache
def _token_numbers(spellings: tuple[str, ...]) -> np.ndarray:
    """By code point. Every other letter, such as the last of the table, has the number after the last token's."""
    table = np.full(max(map(ord, "".join(spellings))) + 2, len(spellings))
    for number, letters in enumerate(spellings):
        table[code_points(letters)] = number
    return table


def _batches(rows: list[str], spellings: tuple[str, ...]) -> Iterator[np.ndarray]:
    """[row, column] token numbers of equally long rows, a few rows at a time."""
    if not rows or not rows[0]:
        return
    width = len(rows[0])
    step = max(_LETTERS_PER_BATCH // width, 1)
    for first in range(0, len(rows), step):
        letters = code_points("".join(rows[first : first + step]))
        yield _token_numbers(spellings).take(letters, mode="clip").reshape(-1, width)


def _tally(numbers: np.ndarray, size: int, alignment: Alignment, period: int = 1) -> np.ndarray:
    """How often each number occurs in some rows, which have one for every `period` columns."""
    if alignment.counted is None:
        return np.bincount(numbers.ravel(), minlength=size)
    weights = alignment.counted.weights[period - 1 :: period]
    return np.bincount(numbers.ravel(), np.tile(weights, numbers.size // len(weights)), size).astype(np.int64)


class _TokenCounter:
    """Gives [position, token] counts."""

    def __init__(self, wanted: Counts) -> None:
        self.wanted = wanted
        self.radix = len(wanted.spellings) + 1
        self.totals = np.zeros(wanted.period * self.radix, np.int64)

    def add(self, alignment: Alignment, columns_before: int) -> None:
        positions = (columns_before + np.arange(alignment.width)) % self.wanted.period
        for tokens in _batches(list(alignment.rows.values()), self.wanted.spellings):
            tokens += positions * self.radix
            self.totals += _tally(tokens, len(self.totals), alignment)

    def result(self) -> np.ndarray:
        return self.totals.reshape(-1, self.radix)[:, :-1]


class _WordCounter:
    """Gives counts with an axis for each letter of a word."""

    def __init__(self, wanted: Counts) -> None:
        self.wanted = wanted
        self.shape = (len(wanted.spellings) + 1,) * wanted.period
        self.totals = np.zeros(np.prod(self.shape), np.int64)
        self.unfinished: dict[str, str] = {}  # each row's letters after its last whole word

    def add(self, alignment: Alignment, columns_before: int) -> None:
        length = self.wanted.period
        carried = columns_before % length
        earlier = self.unfinished if carried else {}
        end = (carried + alignment.width) // length * length
        rows = {name: earlier.get(name, NO_DATA * carried) + row for name, row in alignment.rows.items()}
        self.unfinished = {name: row[end:] for name, row in rows.items()}
        for tokens in _batches([row[:end] for row in rows.values()], self.wanted.spellings):
            words = np.ravel_multi_index(tuple(tokens.reshape(-1, length).T), self.shape)
            self.totals += _tally(np.asarray(words), len(self.totals), alignment, length)

    def result(self) -> np.ndarray:
        only_tokens = (slice(-1),) * self.wanted.period
        return self.totals.reshape(self.shape)[only_tokens]


def count(alignments: Iterable[Alignment], wanted: Iterable[Counts]) -> dict[Counts, np.ndarray]:
    """Take one pass. Each alignment starts a period, unless it is a fragment that continues the one before."""
    counters = {each: _WordCounter(each) if each.of_words else _TokenCounter(each) for each in wanted}
    columns_before = 0
    for alignment in alignments:
        if not (alignment.locus and alignment.locus.continues):
            columns_before = 0
        for part in alignment.in_parts():
            for counter in counters.values():
                counter.add(part, columns_before)
            columns_before += part.width
    return {each: counter.result() for each, counter in counters.items()}
