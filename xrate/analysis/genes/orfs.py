"""Open reading frames, with every start that each could have."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xrate.analysis.genes.genome import Genome
from xrate.language.context import stop_codons
from xrate.model.alignment import NO_DATA
from xrate.model.alphabet import Alphabet
from xrate.runtime.jit import kernel

START_CODONS = ("atg", "gtg", "ttg")
SHORTEST = 63
_START, _STOP, _EDGE = 1, 2, 3


@dataclass(frozen=True)
class Candidates:
    """Stretches of a genome's text from a start codon through a stop codon, those of one stop together, longest first.

    Where a frame runs off what is known, a codon of missing data stands for its start or its stop.
    """

    genome: Genome
    starts: np.ndarray
    ends: np.ndarray
    open_starts: np.ndarray
    open_ends: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Candidates":
        parts = self.starts, self.ends, self.open_starts, self.open_ends
        return Candidates(self.genome, *(part[chosen] for part in parts))

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.ends - self.starts

    @cached_property
    def longest(self) -> np.ndarray:
        """The first candidate of each stop."""
        return np.flatnonzero(np.diff(self.ends, prepend=-1))

    @cached_property
    def frames(self) -> np.ndarray:
        """For each candidate, the number of its stop."""
        return np.cumsum(np.diff(self.ends, prepend=-1) != 0) - 1

    def best_of_frame(self, scores: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(scores, self.longest)[self.frames] if len(self) else scores

    def known(self) -> tuple[np.ndarray, np.ndarray]:
        """Starts and ends without the codons that only stand in."""
        return self.starts + 3 * self.open_starts, self.ends - 3 * self.open_ends

    def texts(self) -> list[str]:
        text, blank, (starts, ends) = self.genome.text, NO_DATA * 3, self.known()
        found = [text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
        for k in np.flatnonzero(self.open_starts | self.open_ends).tolist():
            found[k] = blank * int(self.open_starts[k]) + found[k] + blank * int(self.open_ends[k])
        return found


def _codon_kinds(alphabet: Alphabet, genetic_code: str) -> np.ndarray:
    """[symbol, symbol, symbol] An ambiguous codon is a start or a stop only if all its readings are."""
    shown = (alphabet.weights > 0) * 1
    kinds = np.zeros((len(shown),) * 3, np.uint8)
    for kind, codons in ((_START, START_CODONS), (_STOP, stop_codons(genetic_code))):
        others = np.ones((len(alphabet.tokens),) * 3, int)
        others[
            tuple(np.array([[alphabet.symbols[base] for base in codon] for codon in codons], int).reshape(-1, 3).T)
        ] = 0
        kinds[np.einsum("ai,bj,ck,ijk->abc", shown, shown, shown, others, optimize=True) == 0] = kind
    kinds[alphabet.missing], kinds[:, alphabet.missing], kinds[:, :, alphabet.missing] = _EDGE, _EDGE, _EDGE
    return kinds


@kernel
def _mark_codons(kinds: np.ndarray, symbols: np.ndarray, marks: np.ndarray) -> None:
    for k in range(len(marks)):
        marks[k] = kinds[symbols[3 * k], symbols[3 * k + 1], symbols[3 * k + 2]]


def find_candidates(genome: Genome, genetic_code: str, shortest: int = SHORTEST) -> Candidates:
    kinds, symbols, parts = _codon_kinds(genome.alphabet, genetic_code), genome.symbols, []
    for frame in range(3):
        _mark_codons(kinds, symbols[frame:], marks := np.empty((len(symbols) - frame) // 3, np.uint8))
        places = np.flatnonzero(marks > 0)
        marks = marks[places]
        closing, opening = np.flatnonzero(marks != _START), np.flatnonzero(marks[:-1] != _STOP)
        stops = closing[np.cumsum(marks != _START)[opening]]
        open_starts, open_ends = marks[opening] == _EDGE, marks[stops] == _EDGE
        kept = 3 * (places[stops] + 1 - places[opening] - open_starts - open_ends) >= shortest
        found = frame + 3 * places[opening], frame + 3 * places[stops] + 3, open_starts, open_ends
        parts.append([part[kept] for part in found])
    return Candidates(genome, *map(np.concatenate, zip(*parts, strict=True)))
