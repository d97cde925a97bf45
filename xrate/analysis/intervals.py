"""Finding the intervals of an annotation in the columns of an alignment."""

from collections import defaultdict
from collections.abc import Container, Sequence
from urllib.parse import unquote

import numpy as np

from xrate.formats.annotation import Interval
from xrate.model.alignment import Alignment

_NONE = np.zeros(0, np.int64)


def annotated_name(alignment: Alignment, names: Container[str]) -> str | None:
    """What an annotation with these sequence names calls the alignment's sequence."""
    spellings = [alignment.name, unquote(alignment.name)]
    if alignment.locus:
        spellings.append(f"{alignment.locus.reference}.{alignment.name}")
    return next((name for name in spellings if name in names), None)


def covered(firsts: np.ndarray, ends: np.ndarray, width: int) -> np.ndarray:
    """Whether each column is in any of these ranges."""
    changes = np.bincount(firsts, minlength=width + 1) - np.bincount(ends, minlength=width + 1)
    return np.cumsum(changes)[:-1] > 0


class PlacedIntervals:
    """They are known by their numbers among the `intervals`. Only arrays are kept, which are quick to send."""

    def __init__(self, intervals: Sequence[Interval]) -> None:
        self.starts = np.array([each.start for each in intervals], np.int64)
        self.ends = np.array([each.end for each in intervals], np.int64)
        by_sequence = defaultdict(list)
        for number in np.argsort(self.starts, kind="stable").tolist():
            by_sequence[intervals[number].sequence].append(number)
        # In order of their starts, with those starts, and the farthest that any so far reaches.
        self.sequences = {
            name: (np.array(numbers), self.starts[numbers], np.maximum.accumulate(self.ends[numbers]))
            for name, numbers in by_sequence.items()
        }

    def overlapping(self, alignment: Alignment) -> np.ndarray:
        name = annotated_name(alignment, self.sequences)
        if name is None:
            return _NONE
        numbers, starts, reaches = self.sequences[name]
        start, end = alignment.boundaries[[0, -1]]
        near = numbers[np.searchsorted(reaches, start, "right") : np.searchsorted(starts, end)]
        return near[self.ends[near] > start]

    def columns(self, alignment: Alignment) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The numbers of those that overlap, and each one's range of columns, with any insertions inside it."""
        numbers = self.overlapping(alignment)
        firsts = np.maximum(np.searchsorted(alignment.boundaries, self.starts[numbers], "right") - 1, 0)
        ends = np.minimum(np.searchsorted(alignment.boundaries, self.ends[numbers]), alignment.width)
        return numbers, firsts, np.maximum(ends, firsts)
