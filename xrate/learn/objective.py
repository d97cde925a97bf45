"""What training maximises, with its gradient, over all the alignments."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xrate.infer.model import Expectation, Setting, Tally
from xrate.infer.problem import Problem
from xrate.learn.ascent import Point
from xrate.learn.branch_lengths import LengthLimits, length_slopes, starting_lengths
from xrate.learn.coordinates import Coordinates
from xrate.learn.freedom import Freedom
from xrate.learn.m_step import information
from xrate.learn.priors import add, complete_log_likelihood
from xrate.model.errors import GrammarError
from xrate.runtime.threads import parallel_map

_PER_TREE = (("lengths",), ("traffic",), ("emissions",))


@dataclass
class Estimate:
    """An E-step over all the alignments. `values` are the outputs of the freedom's tape."""

    values: np.ndarray
    lengths: list[np.ndarray]
    setting: Setting
    tally: Tally
    log_likelihoods: list[float]
    tree_tallies: list[Tally]

    @property
    def log_likelihood(self) -> float:
        return self.tally.log_likelihood

    def expectation(self, sign: int = 1) -> Expectation:
        return self.setting.expectation(self.tally, sign)


def estimate(
    problems: Sequence[Problem],
    values: np.ndarray,
    lengths: list[np.ndarray],
    *,
    branches: bool = False,
    cooling: float = 1.0,
    exit_values: np.ndarray | None = None,
) -> Estimate:
    """Impossible alignments get -inf in `log_likelihoods`, and so does the total."""
    setting = Setting(problems[0].model, values, exit_values)
    found = Estimate(values, lengths, setting, Tally(), [], [])
    jobs = zip(problems, lengths, strict=True)
    for tally in parallel_map(lambda job: job[0].expect(setting, job[1], branches=branches, cooling=cooling), jobs):
        found.tree_tallies.append(Tally(0.0, {key: tally.sums.pop(key) for key in _PER_TREE if key in tally.sums}))
        found.log_likelihoods.append(tally.log_likelihood)
        found.tally.absorb(tally)
    return found


@dataclass
class Contrast:
    """Makes the objective P(annotation | alignment). The penalty pulls the logs of the values towards `centre`."""

    unlabelled: Sequence[Problem]
    centre: np.ndarray
    penalty: float


class Objective:
    """The log-likelihood plus the log prior, over the free values and, given `limits`, the branch lengths."""

    def __init__(
        self,
        freedom: Freedom,
        problems: Sequence[Problem],
        prior: Expectation,
        limits: LengthLimits | None = None,
        contrast: Contrast | None = None,
    ) -> None:
        self.freedom, self.problems, self.prior, self.limits, self.contrast = freedom, problems, prior, limits, contrast
        self.lengths = [problem.tree.lengths for problem in problems]
        self.coordinates = freedom.coordinates
        if limits:
            self.lengths = [np.concatenate([p.tree.lengths[:1], starting_lengths(p.tree, limits)]) for p in problems]
            count = sum(len(lengths) - 1 for lengths in self.lengths)
            self.coordinates = self.coordinates.joined(Coordinates.for_rates(count, limits.shortest, limits.longest))

    def position(self, free_values: np.ndarray, lengths: list[np.ndarray]) -> np.ndarray:
        branches = [each[1:] for each in lengths] if self.limits else []
        return self.coordinates.position(np.concatenate([free_values, *branches]))

    def split(self, position: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        values, free = self.coordinates.values(position), len(self.freedom.free)
        if not self.limits:
            return values, self.lengths
        parts = np.split(values[free:], np.cumsum([len(each) - 1 for each in self.lengths[:-1]], dtype=int))
        return values[:free], [np.concatenate([old[:1], new]) for old, new in zip(self.lengths, parts, strict=True)]

    def _derivatives(self, found: Estimate) -> tuple[Expectation, np.ndarray, np.ndarray, np.ndarray]:
        """The counts; the slopes in the weights; and the slopes and information in the branch lengths."""
        expectation = found.expectation()
        slopes = expectation.slopes(found.values) - found.expectation(-1).slopes(found.values)
        pairs = zip(found.tree_tallies, found.lengths, strict=True) if self.limits else ()
        by_length = np.concatenate([np.zeros((2, 0)), *(length_slopes(*pair) for pair in pairs)], axis=1)
        return expectation, slopes, by_length[0], by_length[1]

    def __call__(self, position: np.ndarray) -> Point:
        freedom, (free_values, lengths) = self.freedom, self.split(position)
        trace = freedom.run(free_values)
        if not (np.abs(trace.values) < 1e100).all():
            return Point.impossible(position)
        try:
            found = estimate(self.problems, trace.values, lengths, branches=bool(self.limits))
        except GrammarError:  # a trial step made a null cycle diverge
            return Point.impossible(position)
        if not math.isfinite(found.log_likelihood):
            return Point.impossible(position)
        expectation, slopes, by_length, length_information = self._derivatives(found)
        value = found.log_likelihood + complete_log_likelihood(self.prior, trace.values)
        slopes += self.prior.slopes(trace.values)
        counts = add(expectation, self.prior).counts
        if self.contrast:
            blind = estimate(self.contrast.unlabelled, trace.values, lengths, branches=bool(self.limits))
            blind_expectation, blind_slopes, blind_by_length, _ = self._derivatives(blind)
            drift = np.log(np.maximum(free_values, 1e-100) / self.contrast.centre)
            value -= blind.log_likelihood + self.contrast.penalty * float(drift @ drift) / 2
            slopes, by_length, counts = (
                slopes - blind_slopes,
                by_length - blind_by_length,
                (counts + blind_expectation.counts) / 2,
            )
            slopes[freedom.outputs] -= self.contrast.penalty * drift / np.maximum(free_values, 1e-100)
            counts[freedom.outputs] += self.contrast.penalty
        return self.coordinates.point(
            position,
            value,
            np.concatenate([trace.pull_back(slopes)[freedom.free], by_length]),
            np.concatenate([information(freedom, trace, counts), length_information]),
            found,
        )
