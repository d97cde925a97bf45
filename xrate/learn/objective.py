"""What training maximises, with its gradient, over all the alignments."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from xrate.infer.counts import Expectation
from xrate.infer.weights import LARGEST_WEIGHT
from xrate.learn.ascent import Point
from xrate.learn.branch_lengths import FreeLengths
from xrate.learn.m_step import information
from xrate.learn.parameter_space import ParameterSpace
from xrate.model.errors import GrammarError
from xrate.scale.corpus import Estimate


class Corpus(Protocol):
    """Data that can be scored, with expected counts, at [unit, weight] values and given branch lengths."""

    def estimate(self, values: np.ndarray, lengths: list[np.ndarray], *, slopes: bool = False) -> Estimate: ...


@dataclass
class Contrast:
    """Makes the objective P(annotation | alignment). The penalty pulls the logs of the values towards `centre`."""

    unlabelled: Corpus
    centre: np.ndarray
    penalty: float


def _weight_slopes(found: Estimate) -> np.ndarray:
    return found.emitted.slopes(found.values) - found.contexts.slopes(found.values)


class Objective:
    """The log-likelihood plus the log prior. A position holds the free values, and then the free branch lengths."""

    def __init__(
        self,
        space: ParameterSpace,
        corpus: Corpus,
        prior: Expectation,
        branches: FreeLengths,
        contrast: Contrast | None = None,
    ) -> None:
        self.space = space
        self.corpus = corpus
        self.prior = prior
        self.branches = branches
        self.contrast = contrast
        self.coordinates = space.coordinates.joined(branches.coordinates) if len(branches) else space.coordinates

    def position(self, free_values: np.ndarray, lengths: list[np.ndarray]) -> np.ndarray:
        return self.coordinates.position(np.concatenate([free_values, self.branches.free_values(lengths)]))

    def at(self, free_values: np.ndarray, lengths: list[np.ndarray]) -> Point:
        return self(self.position(free_values, lengths))

    def __call__(self, position: np.ndarray) -> Point:
        space = self.space
        values = self.coordinates.values(position)
        free_values = values[: len(space)]
        lengths = self.branches.lengths(values[len(space) :])
        trace = space.run(free_values)
        if not (np.abs(trace.values) < LARGEST_WEIGHT).all():
            return Point.impossible(position)
        try:
            found = self.corpus.estimate(trace.values, lengths, slopes=len(self.branches) > 0)
        except GrammarError:  # a trial step made a null cycle diverge
            return Point.impossible(position)
        if not math.isfinite(found.log_likelihood):
            return Point.impossible(position)

        value = found.log_likelihood + self.prior.log_likelihood(trace.values)
        weight_slopes = _weight_slopes(found) + self.prior.slopes(trace.values)
        counts = found.emitted.counts + self.prior.counts
        if self.contrast:
            unlabelled = self.contrast.unlabelled.estimate(trace.values, lengths)
            value -= unlabelled.log_likelihood
            weight_slopes -= _weight_slopes(unlabelled)
            counts = (counts + unlabelled.emitted.counts) / 2
        slopes = space.gather(trace.pull_back(weight_slopes), power=1)
        fisher = information(space, trace, counts)
        if self.contrast:
            positive = np.maximum(free_values, 1e-100)
            drift = np.log(positive / self.contrast.centre)
            value -= self.contrast.penalty * float(drift @ drift) / 2
            slopes -= self.contrast.penalty * drift / positive
            fisher += self.contrast.penalty / positive**2

        length_slopes, length_information = self.branches.derivatives(found.trees, lengths)
        return self.coordinates.point(
            position,
            value,
            np.concatenate([slopes, length_slopes]),
            np.concatenate([fisher, length_information]),
            found,
        )
