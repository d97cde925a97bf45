"""A genome's two strands as one text, in which every gene reads from left to right."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xrate.formats.annotation import Interval
from xrate.model.alignment import NO_DATA, Alignment
from xrate.model.alphabet import Alphabet
from xrate.model.errors import NOWHERE, AlignmentError, Origin
from xrate.model.text import reverse_complement

MARGIN = 30  # of missing data round each strand: as far upstream as any model looks
_UNKNOWN_STRETCH = re.compile("N{20,}")
_PLAIN = str.maketrans("acgtunxrykmbdhvswUX?-._", "ACGTTNNRYKMBDHVSWTNNNNN")


class Contig(NamedTuple):
    name: str
    sequence: str
    origin: Origin = NOWHERE


class Places(NamedTuple):
    """Stretches of the contigs: half-open, and counted from 0 on the forward strand."""

    contigs: np.ndarray
    lefts: np.ndarray
    rights: np.ndarray
    reverse: np.ndarray


def places_of(intervals: Sequence[Interval], numbers: Mapping[str, int]) -> Places:
    """Of those that lie on the contigs which have `numbers`."""
    known = [each for each in intervals if each.sequence in numbers]
    rows = [(numbers[each.sequence], each.start, each.end, each.strand == "-") for each in known]
    contigs, lefts, rights, reverse = np.array(rows, np.int64).reshape(-1, 4).T
    return Places(contigs, lefts, rights, reverse > 0)


def annotated_genes(intervals: Sequence[Interval], numbers: Mapping[str, int]) -> Places:
    """Each place that a CDS may mean: it may leave out its stop codon, as in GTF, or its strand, as in BED."""
    meant = [
        each._replace(strand=strand, start=each.start - stop * (strand == "-"), end=each.end + stop * (strand == "+"))
        for each in intervals
        if each.type in ("CDS", "")
        for strand in (each.strand if each.strand in ("+", "-") else "+-")
        for stop in (0, 3)
    ]
    return places_of(meant, numbers)


class Genome:
    """`text` is the forward strands and then the reverse complement of all that. A gap of Ns hides the frame, so
    it becomes missing data, like what lies beyond a contig's end."""

    def __init__(self, contigs: Sequence[Contig], alphabet: Alphabet) -> None:
        self.contigs, self.alphabet, self.numbers = contigs, alphabet, dict[str, int]()
        for number, contig in enumerate(contigs):
            if self.numbers.setdefault(contig.name, number) != number:
                raise AlignmentError(f"more than one sequence is named {contig.name}", contig.origin)
        self.sizes = np.array([len(contig.sequence) for contig in contigs])
        self.firsts = np.cumsum(self.sizes + MARGIN) - self.sizes
        forward = (NO_DATA * MARGIN).join(["", *(contig.sequence for contig in contigs), ""]).translate(_PLAIN)
        if "N" * 20 in forward:
            forward = _UNKNOWN_STRETCH.sub(lambda found: NO_DATA * len(found[0]), forward)
        self.half, self.text = len(forward), forward + reverse_complement(forward)

    @cached_property
    def symbols(self) -> np.ndarray:
        try:
            return Alignment({"": self.text}).encode(self.alphabet)[0]
        except AlignmentError:
            for name, sequence, origin in self.contigs:  # to say where
                Alignment({name: sequence.translate(_PLAIN)}, origin=origin).encode(self.alphabet)
            raise

    def forward_ends(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Stretches of `text` as their left and right ends in its first half, and whether they were in the second."""
        reverse, size = starts >= self.half, len(self.text)
        return np.where(reverse, size - ends, starts), np.where(reverse, size - starts, ends), reverse

    def places(self, starts: np.ndarray, ends: np.ndarray) -> Places:
        lefts, rights, reverse = self.forward_ends(starts, ends)
        contigs = np.searchsorted(self.firsts, lefts, side="right") - 1
        return Places(contigs, lefts - self.firsts[contigs], rights - self.firsts[contigs], reverse)

    def stretches(self, places: Places) -> tuple[np.ndarray, np.ndarray]:
        """The reverse of `places`."""
        lefts, rights = (self.firsts[places.contigs] + side for side in (places.lefts, places.rights))
        size = len(self.text)
        return np.where(places.reverse, size - rights, lefts), np.where(places.reverse, size - lefts, rights)
