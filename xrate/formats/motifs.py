"""A binding site's matrix of base counts."""

import io
import os
import re
from typing import NamedTuple

import numpy as np

from xrate.formats.files import display_path, read_text
from xrate.model.errors import Origin, XrateError, some_of

_BASES = "ACGT"
_ASSUMED_SITES = 20  # behind a matrix of frequencies, as MEME assumes
_TOLERANCE = 0.02  # frequencies are rounded
_SEPARATORS = re.compile(r"[\s\[\]:|,;]+")
_EXPECTED = "expected a motif: counts of A, C, G and T, in four rows or in four columns"


class _Motif(NamedTuple):
    name: str
    counts: np.ndarray  # [position, base]


class _Table:
    """The lines of numbers below one title. `bases` holds the labels of its rows, or else of its columns."""

    def __init__(self, name: str, origin: Origin) -> None:
        self.name = name
        self.origin = origin
        self.rows: list[list[float]] = []
        self.bases = ""
        self.labels_columns = False

    def add(self, words: list[str], origin: Origin) -> None:
        letters = "".join(words[-4:]).upper().replace("U", "T")
        if sorted(letters) == list(_BASES) and not self.rows:
            self.bases = letters
            self.labels_columns = True
            return
        label = words[0].upper().replace("U", "T")
        if label in list(_BASES) and not self.labels_columns:
            self.bases += label
            words = words[1:]
        elif self.labels_columns and len(words) == 5:
            words = words[1:]  # the position's number
        try:
            self.rows.append([float(word) for word in words])
        except ValueError:
            raise XrateError(_EXPECTED, origin) from None

    def is_by_position(self) -> bool:
        """Where the shape allows both readings, the right one gives every position the same total."""
        if self.bases:
            return self.labels_columns
        if any(len(row) != 4 for row in self.rows):
            return False
        if len(self.rows) % 4:
            return True
        squares = np.array(self.rows).reshape(-1, 4, 4)
        by_position = _has_even_totals(np.array(self.rows))
        by_base = all(_has_even_totals(square.T) for square in squares)
        if by_position and by_base and not np.array_equal(np.array(self.rows), squares[0].T):
            cause = "this motif can be read in two ways; label its rows, or its columns, with A, C, G and T"
            raise XrateError(cause, self.origin)
        return by_position or (len(squares) > 1 and not by_base)

    def matrices(self) -> list[np.ndarray]:
        if not self.rows:
            raise XrateError(_EXPECTED, self.origin)
        if self.is_by_position():
            return [self._ordered(self._array(self.rows), self.bases)]
        starts = range(0, len(self.rows), 4)
        return [self._ordered(self._array(self.rows[k : k + 4]).T, self.bases[k : k + 4]) for k in starts]

    def _array(self, rows: list[list[float]]) -> np.ndarray:
        if len(set(map(len, rows))) > 1:
            raise XrateError("the rows of this motif differ in length", self.origin)
        return np.array(rows)

    def _ordered(self, counts: np.ndarray, bases: str) -> np.ndarray:
        bases = bases or _BASES
        if counts.shape[1] != 4 or sorted(bases) != list(_BASES):
            raise XrateError(_EXPECTED, self.origin)
        return counts[:, [bases.index(base) for base in _BASES]]


def _has_even_totals(counts: np.ndarray) -> bool:
    totals = counts.sum(axis=1)
    return bool(np.allclose(totals, totals[0], rtol=_TOLERANCE))


def _tabled_motifs(text: str, path: str) -> list[_Motif]:
    """JASPAR's, HOMER's and bare matrices. Biopython's readers would take a turned one without a word."""
    tables: list[_Table] = []
    for line, content in enumerate(text.split("\n"), 1):
        origin = Origin(path, line)
        words = [word for word in _SEPARATORS.split(content) if word]
        if not words or words[0].startswith("#"):
            continue
        if words[0].startswith(">"):
            title = content.strip()[1:].split()
            tables.append(_Table(title[0] if title else "", origin))
            continue
        if not tables:
            tables.append(_Table("", origin))
        tables[-1].add(words, origin)
    return [_Motif(table.name, counts) for table in tables for counts in table.matrices()]


def _biopython_motifs(text: str, format: str, path: str) -> list[_Motif]:
    from Bio import motifs

    found = []
    try:
        for motif in motifs.parse(io.StringIO(text), format, strict=False):
            name = motif.get("ID", "") if format == "transfac" else motif.name
            found.append(_Motif(name, np.array([motif.counts[base] for base in motif.alphabet], float).T))
    except Exception as problem:  # Biopython's parsers raise whatever the damage leads to
        raise XrateError(f"cannot read this file of motifs: {problem}", Origin(path)) from problem
    return found


def _motifs(text: str, path: str) -> list[_Motif]:
    if re.search(r"^MEME version", text, re.MULTILINE):
        return _biopython_motifs(text, "minimal", path)
    if re.search(r"^P[0O]\s", text, re.MULTILINE) and re.search(r"^//", text, re.MULTILINE):
        return _biopython_motifs(text, "transfac", path)
    return _tabled_motifs(text, path)


def _chosen(motifs: list[_Motif], wanted: str, path: str) -> _Motif:
    if not motifs:
        raise XrateError(_EXPECTED, Origin(path))
    if not wanted and len(motifs) == 1:
        return motifs[0]
    names = [motif.name or str(number) for number, motif in enumerate(motifs, 1)]
    if wanted in names:
        return motifs[names.index(wanted)]
    cause = f"no motif is named {wanted}" if wanted else f"the file holds {len(motifs)} motifs, and a run takes one"
    raise XrateError(f"{cause}; choose among {some_of(names)}, as in {path}:{names[0]}", Origin(path))


def read_motif(source: str) -> list[list[float]]:
    """[position][a, c, g, t]. Of a file with several motifs, `source` is `FILE:NAME`, or `FILE:2` if they have none."""
    path = source
    wanted = ""
    if not os.path.exists(source) and os.path.exists(source.rpartition(":")[0]):
        path, _, wanted = source.rpartition(":")
    shown = display_path(path)
    counts = _chosen(_motifs(read_text(path), shown), wanted, shown).counts
    if not counts.size or counts.shape[1] != 4:
        raise XrateError(_EXPECTED, Origin(shown))
    if not np.isfinite(counts).all() or counts.min() < 0:
        raise XrateError("a motif needs counts that are not negative", Origin(shown))
    are_frequencies = np.allclose(counts.sum(axis=1), 1, rtol=_TOLERANCE) and (counts % 1).any()
    if are_frequencies:
        counts = counts * _ASSUMED_SITES
    return counts.tolist()
