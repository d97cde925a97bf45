"""Training: a few rounds of EM, then quasi-Newton rounds on the gradient that the same counts give."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from xrate.infer.model import Expectation
from xrate.learn.ascent import Point, climb
from xrate.learn.branch_lengths import LengthLimits
from xrate.learn.freedom import Freedom
from xrate.learn.m_step import maximise
from xrate.learn.objective import Contrast, Objective
from xrate.learn.priors import Pseudocounts, add, complete_log_likelihood, prior_counts
from xrate.model.errors import GrammarError
from xrate.scale.corpus import Corpus, Estimate

TOLERANCE = 0.001  # a tenth of what is promised, as the distance to the top can only be estimated
_EM_ROUNDS = 3
_COOLING = np.geomspace(0.05, 1.0, 16)[:-1]
_ROUNDS_PER_COOLING = 3


@dataclass(frozen=True)
class TrainingOptions:
    """With neither `min_gain` nor `forgive`, training runs to convergence."""

    max_rounds: int | None = None
    min_gain: float | None = None
    forgive: int | None = None
    pseudocounts: Pseudocounts = Pseudocounts()  # noqa: RUF009
    branch_limits: LengthLimits | None = None
    variational: bool = False
    anneal: bool = False
    restarts: int = 0
    discriminative: bool = False
    penalty: float | None = None
    seed: int = 1234567890


@dataclass
class Round:
    """`objective` is what must not fall: the log-likelihood plus the log prior, or the free energy."""

    estimate: Estimate
    objective: float
    values: np.ndarray


def _as_round(point: Point) -> Round:
    return Round(point.details, point.value, point.details.values)


def _until_stopped(rounds: Iterator[Round], options: TrainingOptions) -> Iterator[Round]:
    """The first round is the start, so N rounds of training yield N + 1."""
    min_gain, forgive = options.min_gain, options.forgive
    if min_gain is not None or forgive is not None:
        min_gain, forgive = 1e-3 if min_gain is None else min_gain, 1 if forgive is None else forgive
    best, idle = -math.inf, 0
    for number, latest in enumerate(rounds):
        yield latest
        if min_gain is not None and forgive is not None:
            idle = idle + 1 if number and latest.objective - best < min_gain * abs(best) else 0
            best = max(best, latest.objective)
            if idle > forgive:
                return
        if options.max_rounds is not None and number >= options.max_rounds:
            return


class Trainer:
    def __init__(self, freedom: Freedom, corpus: Corpus, options: TrainingOptions) -> None:
        self.freedom, self.corpus, self.options = freedom, corpus, options
        self.prior = prior_counts(freedom, options.pseudocounts)
        self.objective = Objective(freedom, corpus, self.prior, options.branch_limits)

    def as_written(self) -> Estimate:
        """The grammar's own numbers, which need not be normalised or reversible as trained ones are."""
        written = self.freedom.model.as_written.values
        generated = self.freedom.start[len(self.freedom.model.grammar.parameters.values) :]
        return self.corpus.estimate(np.concatenate([written, generated]), self.objective.lengths)

    def run(self, start: Estimate, report: Callable[[Round, bool], None]) -> Round:
        """`report` hears of every round, and whether it is the best so far."""
        options, best = self.options, None
        rng = np.random.default_rng(options.seed)
        for attempt in range(options.restarts + 1):
            first = self._perturbed(start, rng) if attempt else start
            first = self._annealed(first, rng) if options.anneal else first
            rounds = self._variational(first) if options.variational else self._rounds(first)
            for latest in _until_stopped(rounds, options) if math.isfinite(first.log_likelihood) else ():
                # Within one attempt the latest is the best, except that the start may be outside the model.
                if best is None or latest.objective > best.objective or not attempt:
                    best = latest
                report(latest, best is latest)
        assert best is not None
        return best

    def discriminate(self, start: Estimate, penalty: float, report: Callable[[Round, bool], None]) -> Round:
        nothing = Expectation(*np.zeros((2, len(start.values))))
        contrast = Contrast(
            self.corpus.without_annotation(), np.maximum(start.values[self.freedom.outputs], 1e-9), penalty
        )
        self.objective = Objective(self.freedom, self.corpus, nothing, contrast=contrast)
        first = self.objective(self.objective.position(contrast.centre, []))
        for best in _until_stopped(
            map(_as_round, chain([first], climb(self.objective, first, TOLERANCE))), self.options
        ):
            report(best, True)
        return best

    def _em_step(self, found: Estimate) -> Point:
        values = maximise(self.freedom, found.values[self.freedom.outputs], add(found.expectation(), self.prior))
        return self.objective(self.objective.position(values, found.lengths))

    def _rounds(self, start: Estimate) -> Iterator[Round]:
        written = Round(start, start.log_likelihood + complete_log_likelihood(self.prior, start.values), start.values)
        if self.options.max_rounds == 0 or not len(self.objective.coordinates):
            yield written
            return
        point = self._em_step(start)
        if point.value < written.objective:
            # Either the start was not normalised, or the rules have context, for which EM's step is only a guess.
            inside = self.objective(self.objective.position(start.values[self.freedom.outputs], start.lengths))
            point = max(point, inside, key=lambda each: each.value)
            if not math.isfinite(inside.value):
                cause = "the data become impossible once the grammar's probabilities sum to one"
                raise GrammarError(cause, self.freedom.model.grammar.origin)
            written = _as_round(inside)
        yield written
        values = [-math.inf, written.objective]
        while True:
            yield _as_round(point)
            values.append(point.value)
            earlier, gain = np.diff(values[-3:])
            crawling = len(values) - 2 >= _EM_ROUNDS and gain > 0.2 * earlier
            if crawling or gain < TOLERANCE / 100 or self.options.branch_limits:
                break
            if not (better := self._em_step(point.details)).value > point.value:
                break
            point = better
        yield from map(_as_round, climb(self.objective, point, TOLERANCE))

    def _shaken(self, values: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
        coordinates = self.freedom.coordinates
        return coordinates.values(coordinates.position(values * np.exp(rng.normal(0, spread, len(values)))))

    def _perturbed(self, start: Estimate, rng: np.random.Generator) -> Estimate:
        values = self.freedom.run(self._shaken(start.values[self.freedom.outputs], 1.0, rng)).values
        return self.corpus.estimate(values, start.lengths)

    def _annealed(self, start: Estimate, rng: np.random.Generator) -> Estimate:
        """Deterministic annealing (Ueda and Nakano 1998). A little noise lets merged classes part as it cools."""
        values = start.values[self.freedom.outputs]
        for cooling in _COOLING:
            values = self._shaken(values, 0.1, rng)
            for _ in range(_ROUNDS_PER_COOLING):
                found = self.corpus.estimate(self.freedom.run(values).values, start.lengths, cooling=cooling)
                values = maximise(self.freedom, values, add(found.expectation(), self.prior))
        return self.corpus.estimate(self.freedom.run(self._shaken(values, 0.1, rng)).values, start.lengths)

    def _variational(self, start: Estimate) -> Iterator[Round]:
        from xrate.learn.bayes import MeanField

        field = MeanField(self.freedom, prior_counts(self.freedom, self.options.pseudocounts, on_parameters=True))
        found, means, energies = start, start.values[self.freedom.outputs], []
        while True:
            posterior = field.update(means, found.expectation())
            found = self.corpus.estimate(posterior.geometric, start.lengths, exit_values=posterior.arithmetic)
            means = posterior.free_means
            energies.append(found.log_likelihood - posterior.divergence)
            yield Round(found, energies[-1], posterior.arithmetic)
            # Gains shrink by a steady ratio, so what is left is a geometric series.
            earlier, gain = np.diff([-math.inf, 0.0, *energies])[-2:]
            if len(energies) > 2 and (gain < TOLERANCE * 1e-4 or 0 < gain * earlier < TOLERANCE / 5 * (earlier - gain)):
                return
