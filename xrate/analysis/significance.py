"""Whether an RNA structure is real: as a whole, and pair by pair."""

import math
from dataclasses import dataclass, replace

import numpy as np

from xrate.infer.model import Model
from xrate.infer.shuffles import structure_p_value
from xrate.infer.skipping import as_read
from xrate.model.alignment import Alignment
from xrate.model.errors import plural
from xrate.model.grammar import Grammar
from xrate.model.structure import Pairs, all_pairs, helices_of
from xrate.phylo.covariation import Covariation, are_variable

LEVEL = 0.05
PAIR_TEST = np.dtype([("left", np.int64), ("right", np.int64), ("e_value", np.float64), ("can_tell", bool)])
HELIX_TEST = np.dtype(
    [*((end, np.int64) for end in ("left", "inner_left", "inner_right", "right")), ("e_value", np.float64)]
)

_LEAST_SHARE_TO_TELL = 0.1


@dataclass(frozen=True, eq=False)
class Significance:
    """`pairs` and `helices` are structured arrays, with columns counted from 0 and an E-value for covariation.

    `p_value` is None if only the covariation was tested. A pair `can_tell` if its columns vary enough that they could
    have been significant.
    """

    p_value: float | None
    pairs: np.ndarray
    helices: np.ndarray

    @property
    def covaries(self) -> np.ndarray:
        """For each pair."""
        return self.pairs["e_value"] < LEVEL

    @property
    def is_too_alike(self) -> bool:
        """Whether a lack of covariation means nothing."""
        has_support = self.covaries.any() or (self.helices["e_value"] < LEVEL).any()
        return not has_support and self.pairs["can_tell"].sum() < _LEAST_SHARE_TO_TELL * len(self.pairs)

    @property
    def covariation(self) -> str:
        """In words."""
        if not len(self.pairs):
            return "there are no pairs to test"
        if self.is_too_alike:
            return "the rows are too few or too alike to show covariation"
        pairs = f"{self.covaries.sum()} of {plural(len(self.pairs), 'pair')}"
        helices = f"{(self.helices['e_value'] < LEVEL).sum()} of {len(self.helices)}"
        helices += " helix" if len(self.helices) == 1 else " helices"
        can_tell = self.pairs["can_tell"].sum()
        return f"{pairs} and {helices} covary with E < {LEVEL}; {can_tell} of the pairs vary enough to tell"

    @property
    def verdict(self) -> str:
        """In a sentence or two."""
        covariation = self.covariation[0].upper() + self.covariation[1:] + "."
        if self.p_value is None:
            return covariation
        evidence = "There is" if self.p_value < LEVEL else "There is no"
        return f"{evidence} evidence of a conserved structure (p = {self.p_value:.2g}). {covariation}"

    def row(self, width: int) -> str:
        """A star at both columns of each pair that covaries."""
        marks = np.full(width, ".")
        for side in ("left", "right"):
            marks[self.pairs[side][self.covaries]] = "*"
        return "".join(marks)


def _combined(p_values: np.ndarray) -> float:
    """By Fisher's method."""
    from scipy.special import gammaincc

    return float(gammaincc(len(p_values), -np.log(p_values).sum()))


def covariation_of(grammar: Grammar, alignment: Alignment, pairs: Pairs, rng: np.random.Generator) -> Significance:
    """E-values count all pairs of the variable columns that the grammar reads, since a prediction has seen them all."""
    tests = np.zeros(len(pairs), PAIR_TEST)
    ends = np.array(sorted(pairs), int).reshape(-1, 2)
    tests["left"], tests["right"] = ends.T
    symbols = alignment.encode(grammar.alphabet)
    shown = symbols[:, None] == np.arange(len(grammar.alphabet.tokens))[:, None]
    columns = np.flatnonzero(are_variable(shown))
    _, kept = as_read(grammar, replace(alignment, gc={}))
    if kept is not None:
        columns = np.intersect1d(columns, np.union1d(kept, ends))

    p_values = np.ones(len(pairs))
    pair_count = max(math.comb(len(columns), 2), 1)
    both_vary = np.isin(ends, columns).all(axis=1)
    if both_vary.any() and alignment.tree is not None:
        covariation = Covariation(shown[:, :, columns], alignment.tree, list(alignment.rows), rng)
        left, right = np.searchsorted(columns, ends[both_vary].T)
        p_values[both_vary] = covariation.p_values(left, right)
        tests["can_tell"][both_vary] = covariation.least_p_values(left, right) * pair_count < LEVEL
    tests["e_value"] = p_values * pair_count

    number_of = {pair: number for number, pair in enumerate(sorted(pairs))}
    helices = []
    for helix in helices_of(pairs):
        (left, right), (inner_left, inner_right) = helix[0], helix[-1]
        p_value = _combined(p_values[[number_of[pair] for pair in helix]])
        helices.append((left, inner_left, inner_right, right, p_value * pair_count))
    return Significance(None, tests, np.array(helices, HELIX_TEST))


def significance_of(model: Model, alignment: Alignment, structure: str, seed: int) -> Significance:
    rng = np.random.default_rng(seed)
    found = covariation_of(model.grammar, alignment, all_pairs(structure) or [], rng)
    return replace(found, p_value=structure_p_value(model, alignment, rng))
