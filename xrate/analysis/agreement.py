"""How far a predicted row agrees with a given one."""

from typing import NamedTuple

from xrate.model.grammar import UNLABELLED
from xrate.model.structure import all_pairs, is_structure, nested_pairs


class Agreement(NamedTuple):
    """Counts of the base `pairs` of two structures or, of other rows, of the columns that the given one labels."""

    shared: int
    given: int
    predicted: int
    pairs: bool

    @property
    def f1(self) -> float:
        return 2 * self.shared / (self.given + self.predicted) if self.given + self.predicted else 1.0

    def plus(self, other: "Agreement") -> "Agreement":
        return Agreement(
            self.shared + other.shared, self.given + other.given, self.predicted + other.predicted, self.pairs
        )

    def __str__(self) -> str:
        if self.pairs:
            counts = f"of {self.given:,} given and {self.predicted:,} predicted"
            return f"{self.shared:,} pairs are shared, {counts} (F1 {self.f1:.3f})"
        share = self.shared / max(self.given, 1)
        return f"{self.shared:,} of the {self.given:,} given labels are predicted ({share:.1%})"


def agreement(given: str, predicted: str, of_pairs: bool = False, pseudoknots: bool = True) -> Agreement:
    if of_pairs or is_structure(given) or is_structure(predicted):
        read = all_pairs if pseudoknots else nested_pairs
        theirs = set(read(given) or ())
        ours = set(read(predicted) or ())
        return Agreement(len(theirs & ours), len(theirs), len(ours), True)
    labelled = [(theirs, ours) for theirs, ours in zip(given, predicted, strict=True) if theirs != UNLABELLED]
    shared = sum(theirs == ours for theirs, ours in labelled)
    return Agreement(shared, len(labelled), sum(ours != UNLABELLED for _, ours in labelled), False)
