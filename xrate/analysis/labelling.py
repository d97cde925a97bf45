"""Turning a genome's annotation into the `#=GC` rows that train a grammar: the reverse of finding segments."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from xrate.formats.annotation import Interval
from xrate.model.alignment import Alignment
from xrate.model.errors import GrammarError, Origin, XrateError, some_of
from xrate.model.grammar import UNLABELLED, Grammar, Segment
from xrate.model.text import code_points, from_code_points

_UNSET = 0


def _background_label(grammar: Grammar, row: str) -> str:
    emission = next((each.emission for each in grammar.nonterminals if each.name == grammar.reporting.background), None)
    notes = emission.annotations if emission else ()
    return next((next(iter(note.labels)) for note in notes if note.row == row), UNLABELLED)


def _marks(interval: Interval, segment: Segment) -> np.ndarray:
    """A feature that lacks the strand or phase which its labels need is left for the grammar to work out."""
    labels, places = code_points(segment.labels), np.arange(interval.end - interval.start)
    unknown_phase = len(labels) > 1 and not (segment.phased and interval.phase is not None)
    if unknown_phase or segment.strand not in (".", interval.strand):
        return np.full(len(places), ord(UNLABELLED))
    return labels[((places[::-1] if segment.strand == "-" else places) - (interval.phase or 0)) % len(labels)]


class Labeller:
    """Outside the features, columns get the background's label. Where features disagree, they get none."""

    def __init__(self, grammar: Grammar, intervals: Sequence[Interval], path: str) -> None:
        if not grammar.reporting.segments:
            raise GrammarError("--labels needs (segment ...) forms that say which labels a feature has", grammar.origin)
        self.grammar, self.origin, self.used = grammar, Origin(path), False
        self.features: dict[str, list[tuple[Interval, Segment]]] = defaultdict(list)
        for interval in intervals:
            kind = interval.type or grammar.reporting.segments[0].type
            fitting = [segment for segment in grammar.reporting.segments if segment.type == kind]
            if fitting:
                segment = next((each for each in fitting if each.strand == interval.strand), fitting[0])
                self.features[interval.sequence].append((interval, segment))
        if not self.features:
            raise XrateError(
                f"no feature has the type {some_of({each.type: 0 for each in grammar.reporting.segments})}", self.origin
            )
        self.extents = {
            name: np.array([(each.start, each.end) for each, _ in found]).T for name, found in self.features.items()
        }

    def _labelled(self, alignment: Alignment) -> Alignment:
        names = [alignment.name, *([f"{alignment.locus.reference}.{alignment.name}"] if alignment.locus else [])]
        if (name := next((name for name in names if name in self.features), None)) is None:
            return alignment
        self.used, boundaries = True, alignment.boundaries
        first, last, (starts, ends) = boundaries[0], boundaries[-1], self.extents[name]
        rows = {segment.row: np.full(last - first + 1, _UNSET) for segment in self.grammar.reporting.segments}
        for number in np.flatnonzero((starts < last) & (ends > first)):
            interval, segment = self.features[name][number]
            start, end = max(interval.start, first), min(interval.end, last)
            new = _marks(interval, segment)[start - interval.start : end - interval.start]
            old = rows[segment.row][start - first : end - first]
            old[:] = np.where((old == _UNSET) | (old == new), new, ord(UNLABELLED))
        gc = dict(alignment.gc)
        for tag, marks in rows.items():
            marks = np.where(marks == _UNSET, ord(_background_label(self.grammar, tag)), marks)[boundaries[:-1] - first]
            gc[tag] = from_code_points(np.where(alignment.placed, marks, ord(UNLABELLED)))
        return replace(alignment, gc=gc)

    def apply(self, alignments: Iterable[Alignment]) -> Iterator[Alignment]:
        """A sequence with no feature at all is taken to be unannotated, and gets no labels."""
        yield from map(self._labelled, alignments)
        if not self.used:
            raise XrateError(
                f"no alignment is of the sequences that are annotated here: {some_of(self.features)}", self.origin
            )
