"""What training maximises, with its gradient, over all the alignments."""

import math
from dataclasses import dataclass

import numpy as np

from xrate.infer.model import Expectation
from xrate.learn.ascent import Point
from xrate.learn.branch_lengths import LengthLimits, length_slopes, starting_lengths
from xrate.learn.coordinates import Coordinates
from xrate.learn.freedom import Freedom
from xrate.learn.m_step import information
from xrate.learn.priors import add, complete_log_likelihood
from xrate.model.errors import GrammarError
from xrate.scale.corpus import Corpus, Estimate


@dataclass
class Contrast:
    """Makes the objective P(annotation | alignment). The penalty pulls the logs of the values towards `centre`."""

    unlabelled: Corpus
    centre: np.ndarray
    penalty: float


class Objective:
    """The log-likelihood plus the log prior, over the free values and, given `limits`, the branch lengths."""

    def __init__(
        self,
        freedom: Freedom,
        corpus: Corpus,
        prior: Expectation,
        limits: LengthLimits | None = None,
        contrast: Contrast | None = None,
    ) -> None:
        self.freedom, self.corpus, self.prior, self.limits, self.contrast = freedom, corpus, prior, limits, contrast
        self.lengths = [tree.lengths for tree in corpus.trees]
        self.coordinates = freedom.coordinates
        if limits:
            self.lengths = [np.concatenate([tree.lengths[:1], starting_lengths(tree, limits)]) for tree in corpus.trees]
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
            found = self.corpus.estimate(trace.values, lengths, branches=bool(self.limits))
        except GrammarError:  # a trial step made a null cycle diverge
            return Point.impossible(position)
        if not math.isfinite(found.log_likelihood):
            return Point.impossible(position)
        expectation, slopes, by_length, length_information = self._derivatives(found)
        value = found.log_likelihood + complete_log_likelihood(self.prior, trace.values)
        slopes += self.prior.slopes(trace.values)
        counts = add(expectation, self.prior).counts
        if self.contrast:
            blind = self.contrast.unlabelled.estimate(trace.values, lengths, branches=bool(self.limits))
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
