"""All the alignments of a training run, ready for E-steps on threads or on a cluster."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from xrate.infer.evidence import without_annotation
from xrate.infer.inference import Inference
from xrate.infer.model import Expectation, Model, Setting, Tally
from xrate.infer.problem import NO_TREE, Problem
from xrate.model.alignment import Alignment
from xrate.runtime.cluster import Resident
from xrate.scale.windows import Window, cut_up, examine_windows, plan_windows, seam

_BATCH_RESIDUES = 20_000
_PER_TREE = (("lengths",), ("traffic",), ("emissions",))


class Piece(NamedTuple):
    """A window of the alignment numbered `owner`. An overlap of two windows has the `sign` -1."""

    window: Window
    owner: int
    sign: int = 1


@dataclass
class Estimate:
    """An E-step. The lists have an entry for each alignment, except `piece_scores`."""

    values: np.ndarray
    lengths: list[np.ndarray]
    setting: Setting
    tally: Tally
    log_likelihoods: list[float]
    tree_tallies: list[Tally]
    piece_scores: list[float]

    @property
    def log_likelihood(self) -> float:
        return self.tally.log_likelihood

    def expectation(self, sign: int = 1) -> Expectation:
        return self.setting.expectation(self.tally, sign)


@dataclass
class _Request:
    """What a round sends to the data. Settings are shared between threads, but made afresh on another machine."""

    values: np.ndarray
    exit_values: np.ndarray | None
    branches: bool
    cooling: float
    settings: dict[Model, Setting] = field(default_factory=dict)

    def __getstate__(self) -> dict:
        return self.__dict__ | {"settings": {}}

    def setting(self, model: Model) -> Setting:
        if model not in self.settings:
            self.settings[model] = Setting(model, self.values, self.exit_values)
        return self.settings[model]


Batch = list[tuple[Problem, int]]


def _build(model: Model, pieces: list[Piece]) -> Batch:
    return [(Problem(model.for_cuts(piece.window.cuts), piece.window.data), piece.sign) for piece in pieces]


def _expect(job: tuple[_Request, list[np.ndarray | None]], batch: Batch) -> tuple[Tally, list[Tally]]:
    """The batch's counts; and for each piece, its score and what belongs to its own tree."""
    (request, all_lengths), total, separate = job, Tally(), []
    for (problem, sign), lengths in zip(batch, all_lengths, strict=True):
        lengths = problem.tree.lengths if lengths is None else lengths
        tally = problem.expect(
            request.setting(problem.model), lengths, branches=request.branches, cooling=request.cooling
        )
        if sign < 0 and tally.log_likelihood > -math.inf:
            tally = Tally(-tally.log_likelihood, {key: -amount for key, amount in tally.sums.items()})
        separate.append(
            Tally(tally.log_likelihood, {key: tally.sums.pop(key) for key in _PER_TREE if key in tally.sums})
        )
        total.absorb(tally)
    return total, separate


def _measure(_: None, batch: Batch) -> list[tuple[int, float]]:
    """Each piece's columns, and what the 1/k of its ambiguity codes takes from the log-likelihood."""
    found = []
    for problem, sign in batch:
        columns = problem.columns
        costs = columns.alphabet.ambiguity_costs
        uses = np.bincount(columns.pattern_of, minlength=columns.patterns.shape[1])
        found.append(
            (sign * int(problem.spans.sizes.sum()), sign * float(sum(costs[row] @ uses for row in columns.patterns)))
        )
    return found


class _Seams:
    def __init__(self, model: Model, window: Window) -> None:
        self.seams: tuple[np.ndarray | None, np.ndarray | None] = None, None
        if any(window.cuts):
            inference = Inference(model.for_cuts(window.cuts).as_written, window.data)
            if inference.inside.log_weight > -math.inf:
                self.seams = seam(inference, window.core[0], True, False), seam(inference, window.core[1], True, False)


def _pieces(model: Model, alignments: Sequence[Alignment]) -> Iterator[Piece]:
    plan = plan_windows([model])
    for owner, alignment in enumerate(alignments):
        windows = list(cut_up([alignment], plan))
        if len(windows) > 1:
            windows = [window for window, _ in examine_windows(partial(_Seams, model), windows, model)]
        for window in windows:
            yield Piece(window, owner)
            if window.cuts[1]:
                yield Piece(window.overlap(), owner, -1)


class Corpus:
    """Batches depend only on the data, and are summed in order, so every way of running gives the same bytes."""

    def __init__(self, model: Model, alignments: Sequence[Alignment], pieces: list[Piece] | None = None) -> None:
        self.model, self.alignments = model, alignments
        self.pieces = list(_pieces(model, alignments)) if pieces is None else pieces
        self.owners = sorted({piece.owner for piece in self.pieces})
        self.trees = [alignments[owner].tree or NO_TREE for owner in self.owners]
        self._place = {owner: place for place, owner in enumerate(self.owners)}
        self._batches: list[list[Piece]] = []
        residues = _BATCH_RESIDUES
        for piece in self.pieces:
            if residues >= _BATCH_RESIDUES:
                self._batches.append([])
                residues = 0
            self._batches[-1].append(piece)
            width = piece.window.alignment.width
            residues += len(piece.window.alignment.rows) * width * (1 if model.machine.direction else 1 + width // 20)
        self._problems = Resident(
            partial(_build, model),
            self._batches,
            lambda batch: all(model.is_light(each.window.alignment) for each in batch),
        )

    def without_pieces(self, numbers: set[int]) -> "Corpus":
        """An overlap goes with either of its windows."""
        kept = [
            piece for k, piece in enumerate(self.pieces) if not numbers & ({k} if piece.sign > 0 else {k - 1, k, k + 1})
        ]
        return Corpus(self.model, self.alignments, kept)

    def without_annotation(self) -> "Corpus":
        def blind(window: Window) -> Window:
            return replace(window, alignment=without_annotation(window.alignment, [self.model.grammar]))

        return Corpus(
            self.model, self.alignments, [piece._replace(window=blind(piece.window)) for piece in self.pieces]
        )

    def measure(self) -> tuple[int, np.ndarray]:
        """The number of columns, and each alignment's cost of ambiguity codes."""
        widths, costs = np.array(
            [pair for pairs in self._problems.map(_measure, [None] * len(self._batches)) for pair in pairs]
        ).T
        return int(widths.sum()), np.bincount([self._place[piece.owner] for piece in self.pieces], costs)

    def estimate(
        self,
        values: np.ndarray,
        lengths: list[np.ndarray],
        *,
        branches: bool = False,
        cooling: float = 1.0,
        exit_values: np.ndarray | None = None,
    ) -> Estimate:
        """If any piece is impossible, its score and the total are -inf."""
        request = _Request(values, exit_values, branches, cooling)
        changed = [None if new is tree.lengths else new for new, tree in zip(lengths, self.trees, strict=True)]
        jobs = [(request, [changed[self._place[piece.owner]] for piece in batch]) for batch in self._batches]
        found = Estimate(values, lengths, request.setting(self.model), Tally(), [], [Tally() for _ in self.trees], [])
        for batch, (total, separate) in zip(self._batches, self._problems.map(_expect, jobs), strict=True):
            found.tally.absorb(total)
            for piece, tally in zip(batch, separate, strict=True):
                found.tree_tallies[self._place[piece.owner]].absorb(tally)
                found.piece_scores.append(tally.log_likelihood)
        found.log_likelihoods = [tally.log_likelihood for tally in found.tree_tallies]
        return found
