"""Many single sequences side by side in one row, so that the work on each is all in kernels."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xrate.infer.evidence import evidence_tags, is_nested, structure_tags
from xrate.infer.model import Model
from xrate.model.alignment import NO_DATA, Alignment
from xrate.model.grammar import UNLABELLED
from xrate.model.pack import Pack
from xrate.model.text import sizes_of
from xrate.scale.windows import round_up

_MOST_COLUMNS = 150_000
_HMM_NODES = 8_000_000
_SCFG_NODES = 1_000_000
_PACKS_HELD = 8


def margin_needed(model: Model) -> int:
    """How many columns outside a sequence a context or a vote can read."""
    margin = 1
    for emission in model.emissions.values():
        margin = max(margin, emission.context_reach)
    for nonterminal in model.grammar.nonterminals:
        for vote in nonterminal.votes:
            for place in vote.left + vote.right:
                margin = max(margin, abs(place) + 1)
    return margin


def _reads_packs(model: Model) -> bool:
    has_gap_model = any(emission.gap_model for emission in model.emissions.values())
    return model.draws_directly and not has_gap_model and not model.grammar.reading.default_rows


def _skips_gaps(model: Model) -> bool:
    reading = model.grammar.reading
    return reading.reference_columns or reading.max_gap_share < 1


class _Kind(NamedTuple):
    """What the members of a pack must share: their gap characters, and which rows of evidence they have."""

    gaps: str
    evidence: set[str]


class Packer:
    """Packs are sized for all of the `models`.

    A pack has at most `most_columns`, with a `spacer` of missing data between its sequences. An SCFG's chart grows
    with the columns times the longest sequence, and that product is at most `most_area`.
    """

    def __init__(self, models: Sequence[Model]) -> None:
        period = math.lcm(*(model.machine.period for model in models))
        self.spacer = round_up(max(map(margin_needed, models)), period)
        nodes_per_column = max(len(model.machine.states) / model.machine.period for model in models)
        self.most_columns = min(_MOST_COLUMNS, int(_HMM_NODES / nodes_per_column))
        self.most_area = math.inf
        self.longest_member = self.most_columns // 2
        self._evidence_tags: set[str] = set()
        self._structure_tags: set[str] = set()
        for model in models:
            self._evidence_tags |= evidence_tags(model.grammar)
            self._structure_tags |= structure_tags(model.grammar)
            if model.machine.direction:
                continue
            self.most_area = min(self.most_area, _SCFG_NODES / len(model.machine.states))
            if model.band is not None:
                self.longest_member = min(self.longest_member, model.band)
        self._skips_gaps = any(map(_skips_gaps, models))
        self.is_usable = all(map(_reads_packs, models))

    def join(self, texts: Sequence[str]) -> Pack:
        sizes = sizes_of(texts)
        ends = np.cumsum(sizes + self.spacer) - self.spacer
        row = (NO_DATA * self.spacer).join(texts)
        return Pack({"": row}, records=np.column_stack([ends - sizes, ends]))

    def batches(self, texts: Sequence[str]) -> Iterator[slice]:
        """Consecutive sequences that make one pack. A long one is alone."""
        sizes = sizes_of(texts)
        ends = np.cumsum(sizes + self.spacer)
        first = 0
        while first < len(sizes):
            start = ends[first] - sizes[first] - self.spacer
            room = min(self.most_columns, self.most_area / (sizes[first] + 1))
            candidates = slice(first, np.searchsorted(ends, start + room))
            columns = ends[candidates] - start
            longest = np.maximum.accumulate(sizes[candidates])
            fits = (columns * longest <= self.most_area) & (longest <= self.longest_member)
            end = first + max(int(fits.sum()), 1)
            yield slice(first, end)
            first = end

    def _kind(self, alignment: Alignment) -> _Kind | None:
        """None if the alignment cannot be in a pack."""
        if len(alignment.rows) != 1 or alignment.locus or isinstance(alignment, Pack):
            return None
        if alignment.tree is not None and len(alignment.tree) > 1:
            return None
        (row,) = alignment.rows.values()
        if len(row) > self.longest_member:
            return None
        # No column of a pack can be skipped.
        if "." in row and alignment.insertions is not None:
            return None
        if self._skips_gaps and any(gap in row for gap in alignment.gaps):
            return None
        for tag, marks in alignment.gc.items():
            if tag in self._structure_tags and not is_nested(marks):
                return None
        return _Kind(alignment.gaps, self._evidence_tags.intersection(alignment.gc))

    def _packs(self, alignments: list[Alignment]) -> Iterator[Pack]:
        texts = [row for alignment in alignments for row in alignment.rows.values()]
        for batch in self.batches(texts):
            members = alignments[batch]
            first = members[0]
            gc = {}
            for tag in sorted(self._evidence_tags.intersection(first.gc)):
                gc[tag] = (UNLABELLED * self.spacer).join(member.gc[tag] for member in members)
            yield replace(self.join(texts[batch]), gc=gc, gaps=first.gaps, origin=first.origin, members=members)

    def packed(self, alignments: Iterable[Alignment], apart: Container[Alignment] = ()) -> Iterator[Alignment]:
        """The alignments in order, with each run of single sequences as packs, except those to keep `apart`."""
        if not self.is_usable:
            yield from alignments
            return
        held: list[Alignment] = []
        held_kind = None
        held_columns = 0
        for alignment in alignments:
            kind = None if alignment in apart else self._kind(alignment)
            if held and (kind != held_kind or held_columns > _PACKS_HELD * self.most_columns):
                yield from self._packs(held)
                held = []
                held_columns = 0
            if kind is None:
                yield alignment
            else:
                held.append(alignment)
                held_kind = kind
                held_columns += alignment.width + self.spacer
        yield from self._packs(held)
