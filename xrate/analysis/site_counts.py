"""Counting the site patterns of a genome: in all its columns, in some intervals, or at fourfold degenerate sites."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from xrate.analysis.batch import OnError, settled
from xrate.analysis.intervals import PlacedIntervals, covered
from xrate.formats.annotation import Interval
from xrate.infer.model import Model
from xrate.language.context import codon_table
from xrate.model.alignment import Alignment
from xrate.model.alphabet import Alphabet
from xrate.model.errors import NOWHERE, AlignmentError, XrateError
from xrate.model.tree import Tree
from xrate.runtime.threads import parallel_map
from xrate.scale.pattern_counts import PatternCounter, context_of
from xrate.scale.windows import Plan, Window, cut_up

_WINDOWS = Plan(core=25_000, margin=60)  # the margin holds the rest of a codon, or a context
_BASES = "acgt"

# From an alignment, its alphabet and its symbols, to whether each column is wanted.
SiteChoice = Callable[[Alignment, Alphabet, np.ndarray], np.ndarray]


def in_intervals(intervals: PlacedIntervals, alignment: Alignment, _: Alphabet, symbols: np.ndarray) -> np.ndarray:
    return covered(*intervals.columns(alignment)[1:], alignment.width)


class FourfoldSites:
    """Third positions where any base gives the same amino acid, and where no species differs at the other two.

    A site is left out if an intron or any gap breaks its codon, or if another gene has it at a first or second place.
    """

    def __init__(self, exons: Sequence[Interval], coding: PlacedIntervals, genetic_code: str) -> None:
        self.exons = exons
        self.coding = coding
        table = codon_table(genetic_code)
        prefixes = list(product(_BASES, repeat=2))
        self.prefixes = [prefix for prefix in prefixes if len({table["".join(prefix) + base] for base in _BASES}) == 1]

    def _third_positions(self, alignment: Alignment, bases: int) -> dict[int, np.ndarray]:
        """Counted from the alignment's first base, for the directions +1 and -1."""
        origin = int(alignment.boundaries[0])
        is_third = {1: np.zeros(bases, bool), -1: np.zeros(bases, bool)}
        is_constrained = np.zeros(bases, bool)
        for number in self.coding.overlapping(alignment).tolist():
            exon = self.exons[number]
            positions = np.arange(max(exon.start, origin), min(exon.end, origin + bases))
            direction = -1 if exon.strand == "-" else 1
            offsets = exon.end - 1 - positions if direction < 0 else positions - exon.start
            ends_codon = (offsets - (exon.phase or 0)) % 3 == 2
            is_third[direction][positions[ends_codon & (offsets >= 2)] - origin] = True
            is_constrained[positions[~ends_codon] - origin] = True
        is_third[1][:2] = is_third[-1][-2:] = False
        return {direction: np.flatnonzero(marks & ~is_constrained) for direction, marks in is_third.items()}

    def __call__(self, alignment: Alignment, alphabet: Alphabet, symbols: np.ndarray) -> np.ndarray:
        assert alignment.locus
        reference = list(alignment.rows).index(alignment.locus.reference)
        columns = np.flatnonzero(alignment.reference_residues())
        is_wanted = np.zeros(alignment.width, bool)
        for direction, thirds in self._third_positions(alignment, len(columns)).items():
            symbol_of = dict(zip(_BASES[::direction], (alphabet.symbols[base] for base in _BASES), strict=True))
            is_fourfold = np.zeros((alphabet.gap + 1, alphabet.gap + 1), bool)
            for first, second in self.prefixes:
                is_fourfold[symbol_of[first], symbol_of[second]] = True
            places = columns[thirds - direction * np.array([[2], [1], [0]])]
            codons = symbols[:, places]  # [row, position, site]
            own = codons[reference, :2]
            agree = ((codons[:, :2] == own) | (codons[:, :2] >= len(alphabet.tokens))).all(axis=(0, 1))
            is_unbroken = (np.abs(places[2] - places[0]) == 2) & (codons != alphabet.gap).all(axis=(0, 1))
            is_wanted[places[2, agree & is_unbroken & is_fourfold[own[0], own[1]]]] = True
        return is_wanted


class CountedSites(NamedTuple):
    """The `alignment` may stand for only a sample of all the `sites`."""

    alignment: Alignment
    sites: int


class _Chosen(NamedTuple):
    window: Window
    symbols: np.ndarray
    sites: np.ndarray


def _chosen(choose: SiteChoice | None, alphabet: Alphabet, window: Window) -> _Chosen | XrateError:
    """Of the core's columns that have any data."""
    try:
        symbols = window.alignment.encode(alphabet)
    except AlignmentError as problem:
        return problem
    is_wanted = symbols.min(axis=0) < alphabet.missing
    if choose:
        is_wanted &= choose(window.alignment, alphabet, symbols)
    start, end = window.core
    return _Chosen(window, symbols, start + np.flatnonzero(is_wanted[start:end]))


def count_sites(
    fragments: Iterable[Alignment],
    species: Sequence[str],
    tree: Tree,
    models: Sequence[Model],
    choose: SiteChoice | None = None,
    most_letters: float = np.inf,
    seed: int = 0,
    on_error: OnError = None,
) -> CountedSites:
    """In one pass, and with the context that any of the `models` needs."""
    alphabet = models[0].grammar.alphabet
    before, after = np.max([context_of(model) for model in models], axis=0).tolist()
    counter = PatternCounter(species, alphabet, (before, after), most_letters, seed)
    origin = NOWHERE
    total = 0
    outcomes = parallel_map(partial(_chosen, choose, alphabet), cut_up(fragments, _WINDOWS))
    for window, symbols, sites in settled(outcomes, on_error):
        counter.add(window.alignment, symbols, sites)
        counter.records += not window.cuts[0]
        origin = origin if origin.path else window.alignment.origin._replace(line=0)
        total += len(sites)
    return CountedSites(counter.alignment(tree, origin), total)
