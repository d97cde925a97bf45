"""Open reading frames, with every start that each could have."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xrate.analysis.genes.assembly import Assembly, Stretches, annotated_genes
from xrate.formats.annotation import read_intervals
from xrate.formats.files import display_path
from xrate.language.context import codon_table, stop_codons
from xrate.model.alignment import NO_DATA
from xrate.model.alphabet import Alphabet
from xrate.model.errors import Origin, XrateError, some_of
from xrate.runtime.jit import kernel

START_CODONS = ("atg", "gtg", "ttg")
SHORTEST_GENE = 63  # bases, with the stop codon

# Kinds of codon. An edge has missing data in it: it lies beyond a contig, or in a gap.
_ORDINARY, _START, _STOP, _EDGE = range(4)


@dataclass(frozen=True)
class Candidates:
    """Stretches of an assembly's text from a start codon through a stop codon.

    Those that share a stop codon are one open reading frame (ORF). They lie together, the longest first.
    Where a candidate is partial, a codon of missing data stands in for its start or its stop.
    """

    assembly: Assembly
    starts: np.ndarray
    ends: np.ndarray
    partial_starts: np.ndarray
    partial_stops: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Candidates":
        return Candidates(
            self.assembly,
            self.starts[chosen],
            self.ends[chosen],
            self.partial_starts[chosen],
            self.partial_stops[chosen],
        )

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.ends - self.starts

    @property
    def is_partial(self) -> np.ndarray:
        return self.partial_starts | self.partial_stops

    @cached_property
    def _is_longest(self) -> np.ndarray:
        return np.diff(self.ends, prepend=-1) != 0

    @cached_property
    def longest(self) -> np.ndarray:
        """For each ORF, the number of its longest candidate."""
        return np.flatnonzero(self._is_longest)

    @cached_property
    def orf_numbers(self) -> np.ndarray:
        """For each candidate, the number of its ORF."""
        return np.cumsum(self._is_longest) - 1

    def best_of_orf(self, scores: np.ndarray) -> np.ndarray:
        """For each candidate, the highest score in its ORF."""
        if not len(self):
            return scores
        return np.maximum.reduceat(scores, self.longest)[self.orf_numbers]

    def observed(self) -> Stretches:
        """Without the codons that only stand in."""
        return Stretches(self.starts + 3 * self.partial_starts, self.ends - 3 * self.partial_stops)

    def texts(self) -> list[str]:
        """Each one's bases. A codon that stands in may hold some real bases, which are hidden."""
        text = self.assembly.text
        starts, ends = self.observed()
        texts = [text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
        for number in np.flatnonzero(self.partial_starts).tolist():
            texts[number] = NO_DATA * 3 + texts[number]
        for number in np.flatnonzero(self.partial_stops).tolist():
            texts[number] += NO_DATA * 3
        return texts


def codon_symbols(alphabet: Alphabet, codon: str) -> tuple[int, ...]:
    return tuple(alphabet.symbols[base] for base in codon)


def _always_reads_as(alphabet: Alphabet, codons: Iterable[str]) -> np.ndarray:
    """[symbol, symbol, symbol]: whether every reading of a codon that may be ambiguous is one of `codons`."""
    is_other = np.ones((len(alphabet.tokens),) * 3, int)
    for codon in codons:
        is_other[codon_symbols(alphabet, codon)] = 0
    may_be = (alphabet.weights > 0).astype(int)  # [symbol, base]
    other_readings = np.einsum("ai,bj,ck,ijk->abc", may_be, may_be, may_be, is_other, optimize=True)
    return other_readings == 0


def _codon_kinds(alphabet: Alphabet, genetic_code: str) -> np.ndarray:
    """[symbol, symbol, symbol]."""
    kinds = np.full((len(alphabet.weights),) * 3, _ORDINARY, np.uint8)
    kinds[_always_reads_as(alphabet, START_CODONS)] = _START
    kinds[_always_reads_as(alphabet, stop_codons(genetic_code))] = _STOP
    kinds[alphabet.missing, :, :] = _EDGE
    kinds[:, alphabet.missing, :] = _EDGE
    kinds[:, :, alphabet.missing] = _EDGE
    return kinds


@kernel
def _fill_by_codon(table: np.ndarray, symbols: np.ndarray, entries: np.ndarray) -> None:
    """entries[k] = table[the three symbols of codon k]."""
    for k in range(len(entries)):
        entries[k] = table[symbols[3 * k], symbols[3 * k + 1], symbols[3 * k + 2]]


def _look_up_codons(table: np.ndarray, symbols: np.ndarray) -> np.ndarray:
    entries = np.empty(len(symbols) // 3, np.uint8)
    _fill_by_codon(table, symbols, entries)
    return entries


def _candidates_in_frame(assembly: Assembly, codon_kinds: np.ndarray, frame: int) -> Candidates:
    every_kind = _look_up_codons(codon_kinds, assembly.symbols[frame:])
    signals = np.flatnonzero(every_kind != _ORDINARY)  # as numbers of codons
    kinds = every_kind[signals]

    # A start or an edge opens a candidate, and the next stop or edge closes it. The text ends with an edge.
    closes = kinds != _START
    openers = np.flatnonzero(kinds[:-1] != _STOP)
    closers_so_far = np.cumsum(closes)[openers]
    closers = np.flatnonzero(closes)[closers_so_far]

    candidates = Candidates(
        assembly,
        starts=frame + 3 * signals[openers],
        ends=frame + 3 * signals[closers] + 3,
        partial_starts=kinds[openers] == _EDGE,
        partial_stops=kinds[closers] == _EDGE,
    )
    starts, ends = candidates.observed()
    return candidates[ends - starts >= SHORTEST_GENE]


def find_candidates(assembly: Assembly, genetic_code: str) -> Candidates:
    codon_kinds = _codon_kinds(assembly.alphabet, genetic_code)
    frames = [_candidates_in_frame(assembly, codon_kinds, frame) for frame in range(3)]
    return Candidates(
        assembly,
        np.concatenate([frame.starts for frame in frames]),
        np.concatenate([frame.ends for frame in frames]),
        np.concatenate([frame.partial_starts for frame in frames]),
        np.concatenate([frame.partial_stops for frame in frames]),
    )


def annotated_candidates(candidates: Candidates, path: str) -> Candidates:
    """Those that a GFF, GTF or BED file gives as genes, in genome order."""
    assembly = candidates.assembly
    intervals = read_intervals(path)
    annotated = assembly.stretches(annotated_genes(intervals, assembly.contig_numbers))

    def keys(stretches: Candidates | Stretches) -> np.ndarray:
        return stretches.starts * len(assembly.text) + stretches.ends

    genes = candidates[np.isin(keys(candidates), keys(annotated))]
    if not len(genes):
        given = some_of(assembly.contig_numbers)
        named = some_of(dict.fromkeys(interval.sequence for interval in intervals)) or "no sequence"
        cause = f"no CDS here is an open reading frame of {given}; the file annotates {named}"
        raise XrateError(cause, Origin(display_path(path)))
    lefts, _ = assembly.on_forward_strand(Stretches(genes.starts, genes.ends))
    return genes[np.argsort(lefts)]


def translate(genes: Candidates, genetic_code: str) -> list[str]:
    """Each one's protein. Any start codon reads as M, and an ambiguous codon as X unless all its readings agree."""
    alphabet = genes.assembly.alphabet
    amino_acids = np.full((len(alphabet.weights),) * 3, ord("X"), np.uint8)
    table = codon_table(genetic_code)
    for amino_acid in set(table.values()):
        codons = [codon for codon in table if table[codon] == amino_acid]
        amino_acids[_always_reads_as(alphabet, codons)] = ord(amino_acid)

    proteins = []
    for start, end, lacks_start in zip(genes.starts, genes.ends, genes.partial_starts, strict=True):
        inner_codons = genes.assembly.symbols[start + 3 : end - 3]
        residues = _look_up_codons(amino_acids, inner_codons).tobytes().decode()
        proteins.append(residues if lacks_start else "M" + residues)
    return proteins
