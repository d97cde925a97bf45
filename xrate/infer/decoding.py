"""Posterior decoding: the parse whose labels have the most columns right, in expectation."""

from typing import NamedTuple

import numpy as np

from xrate.infer.problem import Problem
from xrate.model.grammar import UNLABELLED, Emission
from xrate.parse.chart import Chart, Lookup, Parse
from xrate.runtime.lazy import lazy

# What a state says of one column: a (row, letter) for each row that it labels there.
Label = tuple[tuple[str, str], ...]


class _Claim(NamedTuple):
    """What a state says of the columns that it emits."""

    widths: tuple[int, int]
    labels: tuple[Label, ...]

    @property
    def is_pair(self) -> bool:
        return all(self.widths)


def _labels(emission: Emission) -> tuple[Label, ...]:
    labels: list[list[tuple[str, str]]] = [[] for _ in emission.emitted]
    for annotation in emission.annotations:
        if annotation.probabilistic:
            continue
        word = next(iter(annotation.labels))
        for label, letter in zip(labels, word, strict=True):
            if letter != UNLABELLED:
                label.append((annotation.row, letter))
    return tuple(map(tuple, labels))


def _claims(problem: Problem) -> dict[int, _Claim]:
    """With no labels to get right, the aim is the right nonterminals."""
    emissions = problem.model.emissions
    claims = {state: _Claim(emission.widths, _labels(emission)) for state, emission in emissions.items()}
    if any(any(claim.labels) for claim in claims.values()):
        return claims
    for state, emission in emissions.items():
        name = str(problem.model.machine.states[state].name)
        labels = tuple(((name, str(place)),) for place in range(len(emission.emitted)))
        claims[state] = _Claim(emission.widths, labels)
    return claims


def _forbidding_factors(lookup: Lookup, table: np.ndarray) -> list[np.ndarray]:
    """For each state, those of its factors that can read an impossible entry of the table."""
    rows, offsets = lookup.factors.T
    last_entries = offsets + lookup.rows.max(axis=1)[rows]
    impossible_before = np.append(0, np.cumsum(table == -np.inf))
    forbids = impossible_before[last_entries + 1] > impossible_before[offsets]
    forbidding_before = np.append(0, np.cumsum(forbids))
    return np.split(lookup.factors[forbids], forbidding_before[lookup.first[1:-1]])


class LabelPosteriors:
    """States that label alike pool their posteriors. A pair is right only if both of its columns are."""

    def __init__(self, problem: Problem, chart: Chart) -> None:
        self.problem = problem
        self._claims = _claims(problem)
        self._pairs_by_cell: dict[_Claim, np.ndarray] = {}
        self._labels_by_column: dict[Label, np.ndarray] = {}
        for state in self._claims:
            self._pool(state, chart.posteriors(state))

    def _pool(self, state: int, posteriors: np.ndarray) -> None:
        spans = self.problem.spans
        claim = self._claims[state]
        cells = slice(spans.lower[state], spans.upper[state])
        if claim.is_pair:
            if claim not in self._pairs_by_cell:
                self._pairs_by_cell[claim] = np.zeros(spans.count)
            self._pairs_by_cell[claim][cells] += posteriors
            return
        for label, columns in zip(claim.labels, self._columns(state, cells), strict=True):
            if label not in self._labels_by_column:
                self._labels_by_column[label] = np.zeros(spans.columns + 1)
            self._labels_by_column[label] += np.bincount(columns, posteriors, spans.columns + 1)

    def _columns(self, state: int, cells: np.ndarray | slice) -> list[np.ndarray]:
        return self.problem.emitted_columns(self.problem.model.emissions[state], cells)

    @property
    def has_one_kind_of_pair(self) -> bool:
        """Whether all the states that emit on both sides emit one pair, and label it alike."""
        return [claim.widths for claim in self._pairs_by_cell] == [(1, 1)]

    def at(self, state: int, cells: np.ndarray | slice) -> list[np.ndarray]:
        """For each column that the state emits at these cells, the posterior of what it says of that column."""
        claim = self._claims[state]
        if claim.is_pair:
            return [self._pairs_by_cell[claim][cells] for _ in claim.labels]
        places = zip(claim.labels, self._columns(state, cells), strict=True)
        return [self._labels_by_column[label].take(columns, mode="clip") for label, columns in places]

    @lazy
    def _commonest(self) -> Label:
        return max(self._labels_by_column, key=lambda label: self._labels_by_column[label].sum())

    def _gains(self, state: int, gamma: float) -> np.ndarray:
        """The expected accuracy that the state adds at each cell.

        A pair pays if its posterior is above 1 / (gamma + 1). With no pairs in the grammar, a column gains its
        label's posterior, times gamma unless that label is the alignment's commonest.
        """
        claim = self._claims[state]
        gains = np.zeros(self.problem.spans.count)
        if claim.is_pair:
            for posteriors in self.at(state, slice(None)):
                gains += ((gamma + 1) * posteriors - 1) / 2
        elif not self._pairs_by_cell:
            for label, posteriors in zip(claim.labels, self.at(state, slice(None)), strict=True):
                weight = 1.0 if label == self._commonest else gamma
                gains += weight * posteriors
        return gains

    def best_parse(self, table: np.ndarray, edge_weights: np.ndarray, gamma: float) -> Parse:
        """Among the parses that `table` and `edge_weights` allow.

        It is the best parse under a table that keeps only what is impossible, and then lists each claim's gains.
        """
        problem = self.problem
        lookup = problem.factors.lookup
        factors = _forbidding_factors(lookup, table)
        pieces = [np.where(table > -np.inf, 0.0, -np.inf)]
        row_of_cells = len(lookup.rows)
        offsets: dict[_Claim, int] = {}
        for state, claim in self._claims.items():
            if claim not in offsets:
                offsets[claim] = sum(map(len, pieces))
                pieces.append(self._gains(state, gamma))
            factors[state] = np.vstack([factors[state], [row_of_cells, offsets[claim]]])
        with_gains = Lookup(
            first=np.cumsum([0, *map(len, factors)]),
            factors=np.concatenate(factors),
            rows=np.vstack([lookup.rows, np.arange(problem.spans.count, dtype=np.int32)]),
        )
        allowed_edges = (edge_weights > 0).astype(float)
        return problem.chart(np.concatenate(pieces), allowed_edges, best=True, lookup=with_gains).best_parse()
