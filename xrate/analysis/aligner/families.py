"""The sequences that are to be aligned, and what kind they are."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xrate.analysis.arguments import PathLike
from xrate.formats.alignments import read_families
from xrate.formats.files import STANDARD_STREAM, file_stem
from xrate.formats.rows import row_name
from xrate.model.alignment import Alignment
from xrate.model.alphabet import DEFAULT_GAPS, Alphabet
from xrate.model.errors import AlignmentError, XrateError
from xrate.model.text import code_points, kind_of_letters

FamilyLike = PathLike | Mapping[str, str] | Alignment

_NOT_LETTERS = "~!"  # other aligners pad fragments and frameshifts with these


class Family(NamedTuple):
    """`given` has the rows as they came, which may differ in length, and `sequences` has them without gaps."""

    given: Alignment
    sequences: dict[str, str]

    @staticmethod
    def of(given: Alignment) -> "Family":
        if not given.rows:
            raise AlignmentError("there is no sequence to align", given.origin)
        blanks = dict.fromkeys(map(ord, given.gaps + _NOT_LETTERS))
        sequences = {name: row.translate(blanks) for name, row in given.rows.items()}
        for name, sequence in sequences.items():
            if not sequence:
                raise AlignmentError(f"sequence {name} is empty", given.origin_of(name, 0))
        return Family(given, sequences)

    @property
    def kind(self) -> str:
        """One of "protein", "rna" and "dna"."""
        return kind_of_letters("".join(self.sequences.values()))

    def encoded(self, alphabet: Alphabet) -> list[np.ndarray]:
        found = []
        for name, row in self.given.rows.items():
            alone = replace(self.given, rows={name: row}, gaps=self.given.gaps + _NOT_LETTERS)
            (symbols,) = alone.encode(alphabet)
            found.append(symbols[symbols != alphabet.gap])
        return found

    def joined_up(self) -> Alignment:
        """For a grammar's macros, which count letters: the sequences, each filled out with gaps."""
        longest = max(map(len, self.sequences.values()))
        return Alignment({name: each.ljust(longest, DEFAULT_GAPS[0]) for name, each in self.sequences.items()})

    def presence(self) -> np.ndarray:
        """[row, column] whether there is a letter, if the rows were given aligned."""
        given = self.given
        if len(set(map(len, given.rows.values()))) > 1:
            raise AlignmentError("these sequences are not aligned; to train on them, say --unaligned", given.origin)
        return ~np.isin([code_points(row) for row in given.rows.values()], code_points(given.gaps + _NOT_LETTERS))


def _outcomes(source: FamilyLike, format: str | None, gaps: str) -> Iterator[Alignment | XrateError]:
    if isinstance(source, Alignment):
        yield source
    elif isinstance(source, Mapping):
        yield Alignment({str(name): str(sequence) for name, sequence in source.items()}, gaps=gaps)
    elif isinstance(source, str | os.PathLike):
        path = os.fspath(source)
        try:
            found = list(read_families(path, gaps, format))
        except XrateError as problem:
            found = [problem]
        if len(found) == 1 and isinstance(found[0], Alignment) and path != STANDARD_STREAM:
            found = [found[0].with_default_name(row_name(file_stem(path)))]
        yield from found
    else:
        raise TypeError(f"expected a path, or a mapping from names to sequences, not {type(source).__name__}")


def families_in(
    sources: FamilyLike | Iterable[FamilyLike], format: str | None = None, gaps: str = DEFAULT_GAPS
) -> Iterator[Family | XrateError]:
    """A FASTA file is one family, and so is each alignment of any other file."""
    is_one = isinstance(sources, str | os.PathLike | Mapping | Alignment)
    listed: Iterable = [sources] if is_one else sources  # type: ignore[assignment]
    outcomes = (outcome for source in listed for outcome in _outcomes(source, format, gaps))
    for number, outcome in enumerate(outcomes, 1):
        try:
            yield outcome if isinstance(outcome, XrateError) else Family.of(replace(outcome, number=number))
        except XrateError as problem:
            yield problem
