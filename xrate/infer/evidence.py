"""Annotation rows in the input, read as evidence."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xrate.model.alignment import Alignment
from xrate.model.errors import AlignmentError
from xrate.model.grammar import UNLABELLED, Grammar
from xrate.model.structure import CLOSERS, OPENERS, UNPAIRED, enclosing_pairs, is_structure, nested_pairs
from xrate.model.text import code_points, from_code_points
from xrate.parse.spans import Spans
from xrate.runtime.numbering import number_columns, number_distinct


def labels_used(grammar: Grammar, row: str) -> set[str]:
    """The characters that the grammar can write in a `#=GC` row."""
    letters: set[str] = set()
    for nonterminal in grammar.nonterminals:
        if nonterminal.emission is None:
            continue
        for annotation in nonterminal.emission.annotations:
            if annotation.row == row:
                letters.update(*annotation.labels)
    return letters


def evidence_tags(*grammars: Grammar) -> set[str]:
    """The `#=GC` rows that constrain a parse by any of them, if the input has those rows."""
    return {tag for grammar in grammars for tag in (*grammar.annotation_rows, grammar.reading.fold_string_tag)}


def _bracket_rows(grammar: Grammar) -> list[str]:
    return [tag for tag in grammar.annotation_rows if is_structure(labels_used(grammar, tag))]


def structure_tags(grammar: Grammar) -> set[str]:
    """The rows of evidence whose brackets stand for pairs."""
    return {*_bracket_rows(grammar), grammar.reading.fold_string_tag}


def structure_row(grammar: Grammar) -> str:
    """The first row in which the grammar labels pairs with brackets, or "" if there is none."""
    rows = _bracket_rows(grammar)
    return rows[0] if rows else ""


def without_annotation(alignment: Alignment, grammars: Iterable[Grammar]) -> Alignment:
    """Less the rows that would be evidence to these grammars."""
    tags = evidence_tags(*grammars)
    return replace(alignment, gc={tag: row for tag, row in alignment.gc.items() if tag not in tags})


def _without_crossings(structure: str) -> str:
    """No nested parse can hold a pseudoknot, so brackets that cross others count as unpaired."""
    pairs = nested_pairs(structure)
    if pairs is None:
        return structure
    marks = code_points(structure)
    crossing = np.isin(marks, code_points(OPENERS + CLOSERS))
    crossing[np.array(pairs, int).ravel()] = False
    return from_code_points(np.where(crossing, ord(UNPAIRED), marks))


def is_nested(structure: str) -> bool:
    """Whether the brackets balance, and none cross."""
    pairs = nested_pairs(structure)
    return pairs is not None and len(pairs) == sum(map(structure.count, OPENERS))


def _bracket_kind(mark: str) -> str:
    if mark in OPENERS:
        return "opening"
    if mark in CLOSERS:
        return "closing"
    return "unpaired"


class MarkedWords(NamedTuple):
    """The distinct words of marks that an emission can cover, as `marks[column, word]`, and the one at each cell."""

    word_at: np.ndarray
    marks: np.ndarray


class EvidenceRow:
    """A `#=GC` row that the grammar annotates.

    If the grammar labels pairs with brackets, a mark that it does not use stands for any label of the same kind:
    opening, closing or unpaired. So any bracket style will do.
    """

    def __init__(self, text: str, labels: set[str], spans: Spans) -> None:
        self.labels = labels
        self.spans = spans
        self.is_structure = is_structure(labels)
        if self.is_structure:
            text = _without_crossings(text)
        numbers, firsts = number_distinct(code_points(text))
        # One more mark stands for whatever lies past the last column.
        self.marks = [text[first] for first in firsts] + [UNLABELLED]
        self._mark_at = np.append(numbers, len(firsts))
        self._words: dict[tuple[int, int], MarkedWords] = {}

    def _agrees(self, label: str, mark: str) -> bool:
        if label == mark or UNLABELLED in (label, mark):
            return True
        return self.is_structure and mark not in self.labels and _bracket_kind(label) == _bracket_kind(mark)

    def words(self, widths: tuple[int, int]) -> MarkedWords:
        """For an emission of these widths on the left and on the right."""
        if widths not in self._words:
            left, right = widths
            columns = [self.spans.starts + offset for offset in range(left)]
            columns += [self.spans.ends + offset for offset in range(-right, 0)]
            marks = np.array([self._mark_at.take(each, mode="clip") for each in columns])
            word_at, firsts = number_columns(marks, len(self.marks))
            self._words[widths] = MarkedWords(word_at, marks[:, firsts])
        return self._words[widths]

    def agreement(self, labels: Iterable[str], widths: tuple[int, int]) -> np.ndarray:
        """[label, word] whether they agree."""
        words = self.words(widths).marks
        table = []
        for label in labels:
            agrees = np.ones(words.shape[1], bool)
            for letter, marks in zip(label, words, strict=True):
                by_mark = np.array([self._agrees(letter, mark) for mark in self.marks])
                agrees &= by_mark[marks]
            table.append(agrees)
        return np.array(table)


def balanced_cells(alignment: Alignment, tag: str, spans: Spans) -> np.ndarray:
    """Whether each span holds both or neither of the columns of every pair in the row `tag`."""
    pairs = nested_pairs(alignment.gc[tag])
    if pairs is None:
        raise AlignmentError(f"the brackets of #=GC {tag} in {alignment.name} do not balance", alignment.origin)
    loops = enclosing_pairs(pairs, alignment.width)
    return loops[spans.starts] == loops[spans.ends]
