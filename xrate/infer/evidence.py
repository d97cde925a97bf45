"""Annotation rows in the input, read as evidence."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from xrate.model.alignment import Alignment
from xrate.model.errors import AlignmentError
from xrate.model.grammar import UNLABELLED, Grammar
from xrate.model.structure import CLOSERS, OPENERS, UNPAIRED, enclosing_pairs, is_structure, nested_pairs
from xrate.model.text import code_points, from_code_points
from xrate.parse.spans import Spans
from xrate.runtime.numbering import number_columns, number_distinct


def labels_used(grammar: Grammar, row: str) -> set[str]:
    notes = (note for each in grammar.nonterminals if each.emission for note in each.emission.annotations)
    return {letter for note in notes if note.row == row for label in note.labels for letter in label}


def without_annotation(alignment: Alignment, grammars: Iterable[Grammar]) -> Alignment:
    """Less the rows that would be evidence to these grammars."""
    tags = {tag for grammar in grammars for tag in (*grammar.annotation_rows, grammar.reading.fold_string_tag)}
    return replace(alignment, gc={tag: row for tag, row in alignment.gc.items() if tag not in tags})


def structure_row(grammar: Grammar) -> str:
    """The first row in which the grammar labels pairs with brackets, or "" if there is none."""
    return next((tag for tag in grammar.annotation_rows if is_structure(labels_used(grammar, tag))), "")


def _without_crossings(structure: str) -> str:
    """No nested parse can hold a pseudoknot, so brackets that cross others count as unpaired."""
    if (pairs := nested_pairs(structure)) is None:
        return structure
    marks = code_points(structure)
    crossing = np.isin(marks, code_points(OPENERS + CLOSERS))
    crossing[np.array(pairs, int).ravel()] = False
    return from_code_points(np.where(crossing, ord(UNPAIRED), marks))


def is_nested(structure: str) -> bool:
    """Whether the brackets balance, and none cross."""
    pairs = nested_pairs(structure)
    return pairs is not None and len(pairs) == sum(map(structure.count, OPENERS))


def _bracket_kind(mark: str) -> int:
    return (mark in OPENERS) - (mark in CLOSERS)


class EvidenceRow:
    """A `#=GC` row that the grammar annotates.

    If the grammar labels pairs with brackets, a mark that it does not use stands for any label of the same kind:
    opening, closing or unpaired. So any bracket style will do.
    """

    def __init__(self, text: str, labels: set[str], spans: Spans) -> None:
        self.labels, self.spans = labels, spans
        self.is_structure = is_structure(labels)
        text = _without_crossings(text) if self.is_structure else text
        numbers, firsts = number_distinct(code_points(text))
        self.marks = [text[first] for first in firsts] + [UNLABELLED]
        self._mark_at = np.append(numbers, len(firsts))
        self._words: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = {}

    def _agrees(self, label: str, mark: str) -> bool:
        if label == mark or UNLABELLED in (label, mark):
            return True
        return self.is_structure and mark not in self.labels and _bracket_kind(label) == _bracket_kind(mark)

    def words(self, widths: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """For each cell, the number of the word of marks under an emission; and the words, as [column, word]."""
        if widths not in self._words:
            places = [(0, offset) for offset in range(widths[0])] + [(1, offset) for offset in range(-widths[1], 0)]
            seen = np.array([self._mark_at.take(self.spans.anchors(side) + k, mode="clip") for side, k in places])
            word_of, firsts = number_columns(seen, len(self.marks))
            self._words[widths] = word_of, seen[:, firsts]
        return self._words[widths]

    def agreement(self, labels: Iterable[str], widths: tuple[int, int]) -> np.ndarray:
        """[label, word] whether they agree."""
        words = self.words(widths)[1]

        def matches(label: str) -> np.ndarray:
            tables = (np.array([self._agrees(letter, mark) for mark in self.marks]) for letter in label)
            return np.all([table[marks] for table, marks in zip(tables, words, strict=True)], axis=0)

        return np.array([matches(label) for label in labels])


def balanced_cells(alignment: Alignment, tag: str, spans: Spans) -> np.ndarray:
    """Whether each span holds both or neither of the columns of every pair in the row `tag`."""
    pairs = nested_pairs(alignment.gc[tag])
    if pairs is None:
        raise AlignmentError(f"the brackets of #=GC {tag} in {alignment.name} do not balance", alignment.origin)
    loops = enclosing_pairs(pairs, alignment.width)
    return loops[spans.starts] == loops[spans.ends]
