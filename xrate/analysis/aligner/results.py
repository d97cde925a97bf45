"""What aligning a family gives."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from xrate.analysis.aligner.multiple import Pair
from xrate.infer.tapes.parses import Matches
from xrate.model.alignment import Alignment
from xrate.model.errors import XrateError, suggestion

MATCH = np.dtype([("first", np.int64), ("second", np.int64), ("probability", np.float64)])


class PairScore(NamedTuple):
    """Scores are natural logs: `summed` over all alignments, of the `best` one, and the summed score less the null's.

    Those that were not asked for are None. Under a grammar with three tapes, they are of the pair and a third sequence.
    """

    first: str
    second: str
    distance: float
    summed: float
    best: float | None = None
    log_odds: float | None = None


class Disruption(NamedTuple):
    """A "frameshift" or an inner "stop", at a `position` of the unaligned sequence, counted from 0."""

    sequence: str
    kind: str
    position: int


@dataclass(frozen=True, eq=False, repr=False)
class Aligned:
    """The `alignment` has a tree, and the confidences as markup.

    `confidence` is [row, column], with NaN at gaps. `columns` says where each column lay before any were masked.
    `scores` has an entry for each pair of sequences that was compared.
    """

    alignment: Alignment
    grammar: str
    confidence: np.ndarray
    column_confidence: np.ndarray
    columns: np.ndarray
    scores: list[PairScore]
    disruptions: list[Disruption]
    _matches: dict[Pair, Matches] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.alignment.name

    def posteriors(self, first: str, second: str) -> np.ndarray:
        """The chances above 0.01 that a residue, or codon, of one sequence is aligned to one of another.

        They come from the grammar for that pair alone, as a structured array with positions counted from 0.
        """
        names = list(self.alignment.rows)
        for name in (first, second):
            if name not in names:
                raise XrateError(f"{self.name} has no sequence {name}{suggestion(name, names)}")
        one, other = names.index(first), names.index(second)
        matches = self._matches.get((min(one, other), max(one, other)))
        if matches is None:
            raise XrateError(f"{first} and {second} were not compared; align the two alone")
        places = np.column_stack([matches.i, matches.j] if one < other else [matches.j, matches.i])
        distinct, which = np.unique(places, axis=0, return_inverse=True)
        found = np.zeros(len(distinct), MATCH)
        found["first"], found["second"] = distinct.T
        found["probability"] = np.bincount(which.ravel(), matches.probabilities, len(distinct))
        return found

    def __repr__(self) -> str:
        return f"<Aligned {self.name}: {len(self.alignment.rows):,} x {self.alignment.width:,}, by {self.grammar}>"
