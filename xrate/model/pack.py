"""Many single sequences side by side in one row."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from xrate.model.alignment import Alignment
from xrate.model.alphabet import Alphabet
from xrate.model.errors import AlignmentError


@dataclass(frozen=True, eq=False, repr=False)
class Pack(Alignment):
    """`records` holds the [start, end] of each sequence. Between them is missing data, as far as any rule can see."""

    records: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    members: Sequence[Alignment] = ()
    insertions = None  # one member's dots and another's small letters do not make insert columns

    def encode(self, alphabet: Alphabet) -> np.ndarray:
        try:
            return super().encode(alphabet)
        except AlignmentError:
            for member in self.members:  # the member's own error names its row, column and line
                member.encode(alphabet)
            raise
