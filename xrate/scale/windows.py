"""Long alignments in bounded memory: overlapping windows, each checked against its neighbour.

A parse forgets where it began, so the middle of a window is as it would be in the whole alignment. Where two windows
disagree about their seam it has not forgotten yet, and they are merged. The whole's log-likelihood and counts are
those of the windows less those of their overlaps.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, tee
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from xrate.infer.inference import Inference
from xrate.infer.model import Model
from xrate.model.alignment import Alignment
from xrate.model.grammar import UNLABELLED
from xrate.model.pack import Pack
from xrate.parse.machine import State
from xrate.parse.spine import walks_leftwards
from xrate.runtime.cluster import distributed_map

SEAM_TOLERANCE = 1e-7
_HMM_MARGIN = 3000
_MAX_CORE = 120_000
_CELL_BUDGET = 2_500_000
_SEAM_COLUMNS = 30
_UNLABELLED_EDGE = 120  # a cut may fall inside a labelled codon, so the parse needs room to get into step


class Plan(NamedTuple):
    core: int
    margin: int


def plan_windows(models: Sequence[Model]) -> Plan | None:
    """None if some grammar must see each alignment whole."""
    if not all(model.spine and (model.machine.direction or model.band is not None) for model in models):
        return None
    period = math.lcm(60, *(model.machine.period for model in models))
    spans = [1 if model.machine.direction else (model.band or 0) + 3 for model in models]
    margin = max(_HMM_MARGIN if span == 1 else 2 * span + _UNLABELLED_EDGE for span in spans)
    cells = max(span * len(model.machine.states) for span, model in zip(spans, models, strict=True))
    core = max(min(_CELL_BUDGET // cells, _MAX_CORE), 8 * margin)
    return Plan(*(-(-size // period) * period for size in (core, margin)))


@dataclass(frozen=True, eq=False)
class Window:
    """`margins` are the columns on the left and on the right that belong to the neighbours."""

    alignment: Alignment
    margins: tuple[int, int] = (0, 0)

    @property
    def cuts(self) -> tuple[bool, bool]:
        return self.margins[0] > 0, self.margins[1] > 0

    @property
    def core(self) -> tuple[int, int]:
        return self.margins[0], self.alignment.width - self.margins[1]

    @property
    def data(self) -> Alignment:
        """What is parsed: the alignment, with no labels near a cut."""
        if not any(self.cuts):
            return self.alignment
        left, right = (_UNLABELLED_EDGE * cut for cut in self.cuts)
        gc = {
            tag: UNLABELLED * left + row[left : len(row) - right] + UNLABELLED * right
            for tag, row in self.alignment.gc.items()
        }
        return replace(self.alignment, gc=gc)

    def overlap(self) -> "Window":
        """What this shares with the next window."""
        width, margin = self.alignment.width, self.margins[1]
        return Window(self.alignment.section(width - 2 * margin, width), (margin, margin))

    def merged(self, later: "Window") -> "Window":
        rest = later.alignment.section(2 * later.margins[0], later.alignment.width)
        return Window(self.alignment.followed_by(rest), (self.margins[0], later.margins[1]))


def regions(fragments: Iterable[Alignment]) -> Iterator[Iterator[Alignment]]:
    """A genome is read in fragments, of which some continue the one before."""
    one, other = tee(fragments)
    numbers = accumulate(not (each.locus and each.locus.continues) for each in other)
    return (
        (fragment for _, fragment in group)
        for _, group in groupby(zip(numbers, one, strict=True), lambda pair: pair[0])
    )


def whole_regions(fragments: Iterable[Alignment]) -> list[Alignment]:
    return [first.followed_by(*rest) if rest else first for first, *rest in map(list, regions(fragments))]


def cut_up(fragments: Iterable[Alignment], plan: Plan | None) -> Iterator[Window]:
    """A short alignment or a pack is one window, and comes through untouched."""
    for region in regions(fragments):
        held, start, margin = next(region), 0, 0  # `start` is where the next window begins in `held`
        while True:
            while plan and not isinstance(held, Pack) and held.width - start - margin >= 2 * plan.core:
                end = start + margin + plan.core
                yield Window(held.section(start, end + plan.margin), (margin, plan.margin))
                start, margin = end - plan.margin, plan.margin
            held = held.section(start, held.width) if start else held
            if (fragment := next(region, None)) is None:
                break
            held, start = held.followed_by(fragment), 0
        yield Window(held, (margin, 0))


def seam(inference: Inference, column: int, summed: bool, parsed: bool) -> np.ndarray:
    """What a window believes about the columns round a boundary: the spine's posteriors, and the parse."""
    spans, machine, spine = inference.spans, inference.machine, inference.model.spine
    middle = int(np.searchsorted(inference.problem.kept, column))
    boundaries = np.clip(np.arange(middle - _SEAM_COLUMNS, middle + _SEAM_COLUMNS), 0, spans.columns)
    beliefs = np.zeros((len(spine), 2, len(boundaries)))
    leftwards = walks_leftwards(machine.nonterminals, spine)
    cells = spans.end_cells(leftwards)[boundaries if leftwards else spans.columns - boundaries]
    if parsed:
        near = np.flatnonzero((inference.parse.cells >= cells.min()) & (inference.parse.cells <= cells.max()))
    for k, state in enumerate(machine.number[State(name)] for name in spine):
        if summed:
            beliefs[k, 0] = inference.counted.posteriors(state).take(cells - spans.lower[state], mode="clip")
        if parsed:
            beliefs[k, 1] = np.isin(cells, inference.parse.cells[near[inference.parse.states[near] == state]])
    return beliefs.ravel()


class Examined(Protocol):
    """`seams` are a window's beliefs at the ends of its core; None where it is not cut, or is impossible."""

    seams: tuple[np.ndarray | None, np.ndarray | None]


E = TypeVar("E", bound=Examined)


def examine_windows(
    examine: Callable[[Window], E], windows: Iterable[Window], model: Model
) -> Iterator[tuple[Window, E]]:
    """Examine windows in parallel, and yield each once it agrees with the next. `model` tells their cost."""
    for_work, for_results = tee(windows)
    results = zip(
        distributed_map(examine, for_work, lambda each: model.is_light(each.alignment)), for_results, strict=True
    )
    for found, window in results:
        while window.cuts[1]:
            later_found, later = next(results)
            ours, theirs = found.seams[1], later_found.seams[0]
            if ours is None or theirs is None or np.abs(ours - theirs).max() <= SEAM_TOLERANCE:
                yield window, found
                window, found = later, later_found
                continue
            # Doubling keeps the total work linear, even if the windows never agree.
            target, window = 2 * window.alignment.width, window.merged(later)
            while window.cuts[1] and window.alignment.width < 0.75 * target:
                window = window.merged(next(results)[1])
            found = examine(window)
        yield window, found
