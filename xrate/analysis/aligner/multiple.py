"""A multiple alignment of the highest expected accuracy, from the posteriors of pairs (Do et al. 2005).

All the residues of a family are numbered in one series, and the posteriors form one sparse matrix P, whose diagonal
is filled in. A group of aligned sequences has a `profile`: for each column, the weighted sum of its rows of P.
Consistency through every third sequence is then one product: the score for joining two columns is the product of their
profiles. So it costs the square of the number of sequences, and not the cube.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from xrate.infer.tapes.parses import Matches
from xrate.parse.sparse_rows import SparseRows, heaviest_chain

Array = np.ndarray
Pair = tuple[int, int]

_LEAST_IN_PROFILE = 0.02
_LEAST_SCORE = 1e-3
_KINSHIP = 0.5  # the distance over which sequences share their weight
_SELF = 0.5  # each of a pair is a third sequence for it too, and so they count once between them
_COMPANY_POWER = 0.25  # fitted on held-out training families
_MOST_COMPANY = 16
_BYTES_PER_PARTNER = 100  # for each residue
_REFINEMENT_WORK = 2e7  # entries of P


class _Group(NamedTuple):
    members: list[int]
    width: int
    profile: SparseRows


def needed_bytes(sequences: int, residues: int, partners: int) -> int:
    return _BYTES_PER_PARTNER * residues * partners + 20 * sequences**2


def completed_distances(count: int, known: Mapping[Pair, float]) -> Array:
    """Two sequences that were not compared are as far apart as the longer leg of the best route through a third."""
    distances = np.full((count, count), np.inf, np.float32)
    np.fill_diagonal(distances, 0.0)
    for (one, other), distance in known.items():
        distances[one, other] = distances[other, one] = distance
    is_known = np.isfinite(distances)
    if is_known.all():
        return distances
    routes = np.full_like(distances, np.inf)
    for hub in distances[is_known.all(axis=1)]:
        np.minimum(routes, np.maximum.outer(hub, hub), out=routes)
    return np.where(is_known, distances, routes)


def average_linkage(distances: Array) -> list[Pair]:
    """The joins of a guide tree, by the chain of nearest neighbours. A group keeps the number of its first member."""
    apart = distances.copy()
    np.fill_diagonal(apart, np.inf)
    sizes = np.ones(len(apart))
    joins: list[Pair] = []
    chain = [0]
    while len(joins) < len(apart) - 1:
        chain = chain or [0]
        row = apart[chain[-1]]
        nearest = int(row.argmin())
        if len(chain) < 2 or row[nearest] < row[chain[-2]]:
            chain.append(nearest)
            continue
        kept, lost = sorted((chain.pop(), chain.pop()))
        merged = (sizes[kept] * apart[kept] + sizes[lost] * apart[lost]) / (sizes[kept] + sizes[lost])
        apart[kept] = apart[:, kept] = merged
        apart[lost] = apart[:, lost] = np.inf
        sizes[kept] += sizes[lost]
        joins.append((kept, lost))
    return joins


def _interleaved(matched: tuple[Array, Array], widths: tuple[int, int]) -> tuple[Array, Array, int]:
    """The new place of each column of two groups, and the new width. The first group's unmatched columns come first."""
    own, other = matched
    own_columns = np.arange(widths[0])
    other_columns = np.arange(widths[1])
    joined_so_far = np.searchsorted(own, own_columns, "right")
    own_places = own_columns + np.append(0, other + 1)[joined_so_far] - joined_so_far
    joined_before = np.searchsorted(other, other_columns)
    other_places = other_columns + np.append(own, widths[0])[joined_before] - joined_before
    other_places[other] = own_places[own]
    return own_places, other_places, sum(widths) - len(own)


class MultipleAlignment:
    """`columns[residue]` is its column among those of its group, and at the end among all `width`."""

    def __init__(self, lengths: Sequence[int], matches: Mapping[Pair, Matches], distances: Array) -> None:
        self.starts = np.cumsum([0, *lengths])
        self.size = int(self.starts[-1])
        self.sequence_of = np.repeat(np.arange(len(lengths)), lengths)
        self.pairs = list(matches)
        self.distances = distances
        self.weights = 1 / np.exp(-distances / _KINSHIP).sum(axis=1)
        self.posteriors = self._matrix(matches)
        self.columns = np.arange(self.size) - self.starts[self.sequence_of]
        self.width = lengths[0]

    def _matrix(self, matches: Mapping[Pair, Matches]) -> SparseRows:
        starts = self.starts.tolist()
        own = [each.i + starts[one] for (one, _), each in matches.items()]
        others = [each.j + starts[other] for (_, other), each in matches.items()]
        values = [each.probabilities for each in matches.values()]
        everyone = np.arange(self.size, dtype=np.int32)
        return SparseRows.of(
            np.concatenate([everyone, *own, *others], dtype=np.int32),
            np.concatenate([everyone, *others, *own], dtype=np.int32),
            np.concatenate([np.full(self.size, _SELF), *values, *values], dtype=np.float32),
            (self.size, self.size),
        )

    def residues(self, members: Sequence[int]) -> Array:
        return np.concatenate([np.arange(self.starts[member], self.starts[member + 1]) for member in members])

    def _least(self, members: Sequence[int]) -> float:
        return _LEAST_IN_PROFILE * float(self.weights[members].sum())

    def _group(self, members: list[int]) -> _Group:
        """Of sequences that are aligned already. Columns in which they have nothing are dropped."""
        residues = self.residues(members)
        is_used = np.bincount(self.columns[residues]) > 0
        self.columns[residues] = (np.cumsum(is_used) - 1)[self.columns[residues]]
        width = int(is_used.sum())
        weights = self.weights[self.sequence_of[residues]]
        by_column = SparseRows.of(self.columns[residues], residues, weights, (width, self.size))
        return _Group(members, width, by_column.times(self.posteriors, self._least(members)))

    def _align(self, one: _Group, other: _Group) -> tuple[Array, Array]:
        """Set `columns` and `width`, and return the new places of the two groups' columns."""
        third_weights = self.weights[self.sequence_of[other.profile.columns]]
        by_residue = other.profile._replace(values=other.profile.values * third_weights).transposed()
        least = _LEAST_SCORE * float(self.weights[one.members].sum() * self.weights[other.members].sum())
        matched = heaviest_chain(one.profile.times(by_residue, least))
        own_places, other_places, self.width = _interleaved(matched, (one.width, other.width))
        for group, places in ((one, own_places), (other, other_places)):
            residues = self.residues(group.members)
            self.columns[residues] = places[self.columns[residues]]
        return own_places, other_places

    def _joined(self, one: _Group, other: _Group) -> _Group:
        places = np.concatenate(self._align(one, other))
        members = one.members + other.members
        both = one.profile.above(other.profile)
        adding = SparseRows.of(places, np.arange(len(places)), np.ones(len(places)), (self.width, len(places)))
        return _Group(members, self.width, adding.times(both, self._least(members)))

    def build(self) -> list[list[int]]:
        """Join the sequences along a guide tree. Returns the members below each of its branches."""
        groups: dict[int, _Group] = {}
        clades = []
        for kept, lost in average_linkage(self.distances):
            one, other = (groups.pop(each) if each in groups else self._group([each]) for each in (kept, lost))
            clades += [one.members, other.members]
            groups[kept] = self._joined(one, other)
        return clades[:-1]

    def _splits(self, clades: list[list[int]], rounds: int) -> Iterator[tuple[list[int], list[int]]]:
        """The deepest branches first."""
        everyone = set(range(len(self.weights)))
        affordable = int(_REFINEMENT_WORK / len(self.posteriors.values))
        for clade in (clades[::-1] * rounds)[:affordable]:
            yield clade, sorted(everyone.difference(clade))

    def refine(self, clades: list[list[int]], rounds: int = 1) -> None:
        """Cut the alignment at a branch of the guide tree, and align the two sides afresh."""
        if len(self.weights) > 2:
            for clade, rest in self._splits(clades, rounds):
                self._align(self._group(clade), self._group(rest))

    def _posterior_sums(self, sequence: int) -> tuple[Array, Array]:
        """For each of its residues, over the others of its column and over all others."""
        own = self.posteriors.between(self.starts[sequence], self.starts[sequence + 1])
        rows = own.rows()
        agrees = self.columns[self.starts[sequence] :][rows] == self.columns[own.columns]
        return np.bincount(rows, own.values * agrees) - _SELF, np.bincount(rows, own.values) - _SELF

    def confidence(self) -> Array:
        """For each residue, the share of the others in its column that are expected to belong with it.

        That is its mean posterior with those to which it was compared, with odds that rise with their number, since
        a column is surer than its pairs. With no such company, it is the mean posterior of being aligned to nothing.
        """
        count = len(self.weights)
        compared = np.zeros((count, count), np.float32)
        for one, other in self.pairs:
            compared[one, other] = compared[other, one] = 1.0
        present = np.zeros((count, self.width), np.float32)
        present[self.sequence_of, self.columns] = 1.0
        company = (compared @ present)[self.sequence_of, self.columns]
        in_column, anywhere = np.concatenate(list(map(self._posterior_sums, range(count))), axis=1)
        partners = np.maximum(compared.sum(axis=1), 1)[self.sequence_of]
        mean = np.clip(np.where(company > 0, in_column / np.maximum(company, 1), 1 - anywhere / partners), 0.0, 1.0)
        raised = mean * np.clip(company, 1, _MOST_COMPANY) ** _COMPANY_POWER
        return raised / (raised + 1 - mean)
