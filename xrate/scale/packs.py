"""Many single sequences side by side in one row, so that the work on each is all in kernels."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from xrate.infer.evidence import is_nested, labels_used
from xrate.infer.model import Model
from xrate.model.alignment import NO_DATA, Alignment
from xrate.model.grammar import UNLABELLED
from xrate.model.pack import Pack
from xrate.model.structure import is_structure
from xrate.model.text import sizes_of

_MOST_COLUMNS = 150_000
_HMM_NODES, _SCFG_NODES = 8_000_000, 1_000_000


def margin_needed(model: Model) -> int:
    """How many columns outside a sequence a context or a vote can read."""
    contexts = (len(each.slots) - len(each.emitted) for each in model.emissions.values())
    votes = (vote for each in model.grammar.nonterminals for vote in each.votes)
    return max([1, *contexts, *(abs(place) + 1 for vote in votes for place in (*vote.left, *vote.right))])


class Packer:
    """Packs are sized for all of the `models`."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.models, period = models, math.lcm(*(model.machine.period for model in models))
        self.gap = -(-max(map(margin_needed, models)) // period) * period
        hmms = [len(model.machine.states) / model.machine.period for model in models]
        self.columns = min(_MOST_COLUMNS, int(_HMM_NODES / max(hmms)))
        scfgs = [model for model in models if not model.machine.direction]
        self.area = _SCFG_NODES / max(len(model.machine.states) for model in scfgs) if scfgs else math.inf
        self.longest = min([self.columns // 2, *(model.band for model in scfgs if model.band is not None)])
        grammars = [model.grammar for model in models]
        self.tags = {tag for each in grammars for tag in (*each.annotation_rows, each.reading.fold_string_tag)}
        self.structures = {each.reading.fold_string_tag for each in grammars} | {
            tag for each in grammars for tag in each.annotation_rows if is_structure(labels_used(each, tag))
        }
        self.skips_gaps = any(each.reading.reference_columns or each.reading.max_gap_share < 1 for each in grammars)
        gap_models = any(each.gap_model for model in models for each in model.emissions.values())
        self.is_usable = not gap_models and all(
            model.draws_directly and not model.grammar.reading.default_rows for model in models
        )

    def join(self, texts: Sequence[str]) -> Pack:
        sizes = sizes_of(texts)
        ends = np.cumsum(sizes + self.gap) - self.gap
        return Pack({"": (NO_DATA * self.gap).join(texts)}, records=np.column_stack([ends - sizes, ends]))

    def batches(self, texts: Sequence[str]) -> Iterator[slice]:
        """Consecutive sequences that make one pack. A long one is alone."""
        sizes = sizes_of(texts)
        first, ends = 0, np.cumsum(sizes + self.gap)
        while first < len(sizes):
            before = ends[first - 1] if first else 0
            last = np.searchsorted(ends, before + min(self.columns, self.area / (sizes[first] + 1)))
            longest = np.maximum.accumulate(sizes[first:last])
            count = max(
                int((((ends[first:last] - before) * longest <= self.area) & (longest <= self.longest)).sum()), 1
            )
            yield slice(first, first := first + count)

    def _kind(self, alignment: Alignment) -> tuple | None:
        """What the members of a pack must share; None if this cannot be one."""
        if len(alignment.rows) != 1 or alignment.locus or (alignment.tree is not None and len(alignment.tree) > 1):
            return None
        (row,) = alignment.rows.values()
        if len(row) > self.longest or isinstance(alignment, Pack):
            return None
        if self.skips_gaps and any(gap in row for gap in alignment.gaps):
            return None
        if not alignment.gc:
            return alignment.gaps, set()
        if not all(is_nested(alignment.gc[tag]) for tag in self.structures.intersection(alignment.gc)):
            return None
        return alignment.gaps, self.tags.intersection(alignment.gc)

    def _packs(self, members: list[Alignment]) -> Iterator[Pack]:
        texts = [row for each in members for row in each.rows.values()]
        for batch in self.batches(texts):
            chosen = members[batch]
            tags = self.tags.intersection(chosen[0].gc)
            gc = {tag: (UNLABELLED * self.gap).join(each.gc[tag] for each in chosen) for tag in sorted(tags)}
            yield replace(self.join(texts[batch]), gc=gc, gaps=chosen[0].gaps, origin=chosen[0].origin, members=chosen)

    def packed(self, alignments: Iterable[Alignment], apart: Container[Alignment] = ()) -> Iterator[Alignment]:
        """The alignments in order, with each run of single sequences as packs, except those to keep `apart`."""
        held: list[Alignment] = []
        held_kind, columns = None, 0
        for alignment in alignments:
            kind = self._kind(alignment) if self.is_usable and alignment not in apart else None
            if held and (kind != held_kind or columns > 8 * self.columns):
                yield from self._packs(held)
                held, columns = [], 0
            if kind is None:
                yield alignment
            else:
                held.append(alignment)
                held_kind, columns = kind, columns + alignment.width + self.gap
        yield from self._packs(held)


def unpacked(alignments: Iterable[Alignment]) -> list[Alignment]:
    return [member for each in alignments for member in (isinstance(each, Pack) and each.members) or [each]]
