"""What `score_conservation` finds. Positions count from 0, and ranges are half-open."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from xrate.analysis.conservation.neutral import NeutralModel
from xrate.analysis.grammars import PhyloGrammar
from xrate.model.errors import plural


class Track(NamedTuple):
    """A value for each of some positions on one sequence."""

    positions: np.ndarray
    values: np.ndarray


class Element(NamedTuple):
    """`log_odds` is the natural log of the odds of its columns as conserved ones, against neutral ones."""

    sequence: str
    start: int
    end: int
    log_odds: float


class Stretch(NamedTuple):
    """The results for `bases` consecutive positions. An element comes with the stretch in which it ends."""

    sequence: str
    bases: int
    scores: Track | None
    conservation: Track | None
    elements: list[Element]


class FeatureTest(NamedTuple):
    """Of a feature's `bases` that are aligned. With none, there is no test, and the numbers after it are NaN.

    `speed` is relative to the neutral model. In a test of a lineage it is that of the other branches.
    """

    sequence: str
    start: int
    end: int
    name: str
    bases: int
    speed: float
    lineage_speed: float
    lrt: float
    score: float
    p: float
    q: float


@dataclass(eq=False, repr=False)
class Conservation:
    """The tracks are by sequence. `grammar` is the HMM that found the elements, and `sizes` are the sequences'."""

    neutral: NeutralModel
    lineage: list[str] = field(default_factory=list)
    grammar: PhyloGrammar | None = None
    scores: dict[str, Track] = field(default_factory=dict)
    conservation: dict[str, Track] = field(default_factory=dict)
    elements: list[Element] = field(default_factory=list)
    features: list[FeatureTest] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)

    @property
    def rho(self) -> float | None:
        return self.grammar.parameters["rho"] if self.grammar else None

    def __repr__(self) -> str:
        scores = sum(len(each.values) for each in self.scores.values())
        parts = [plural(scores, "score"), plural(len(self.elements), "element"), plural(len(self.features), "feature")]
        return f"<Conservation: {', '.join(parts)}>"
