"""One grammar on some columns, while their tree is sought: its free parameters, and their slopes on any tree."""

import math
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xrate.infer.counts import Counts, Expectation, TreeScore
from xrate.infer.diagnosis import explain_impossible
from xrate.infer.lineages import EVERY_BRANCH
from xrate.infer.model import Model, Setting
from xrate.infer.problem import Problem
from xrate.infer.site_blocks import SiteBlocks, is_plain_mixture, site_blocks
from xrate.infer.substitution_rates import substitution_rates
from xrate.learn.ascent import Point
from xrate.learn.m_step import by_parameter, information
from xrate.learn.parameter_space import Parameterisation, ParameterSpace
from xrate.learn.priors import Pseudocounts, prior_counts
from xrate.learn.time_scale import RateResponse
from xrate.model.alignment import Alignment
from xrate.model.errors import AlignmentError, GrammarError
from xrate.model.grammar import Grammar
from xrate.model.tree import Tree


class Expected(NamedTuple):
    """An E-step. The `score` has the log-likelihood and its slopes in the lengths."""

    score: TreeScore
    counts: Expectation


def _space(grammar: Grammar, band: int | None, fixed: Collection[str] | None) -> ParameterSpace:
    """One alignment is too little to train the plain numbers of an HMM or an SCFG on, so those stay as they are."""
    if fixed is None or grammar.training.penalty is not None:
        fixed = grammar.parameters.values
        keeps_numbers = True
    else:
        keeps_numbers = Model(grammar, band).site_classes is None
    if keeps_numbers:
        grammar = replace(grammar, training=replace(grammar.training, update_rates=False, update_rules=False))
    return ParameterSpace(Parameterisation(grammar, band), fixed)


class Partition:
    """`fixed` names the parameters to leave alone, or is None for all. Methods that change it give a new one.

    With `variable_only`, the likelihood is that of sites which are known not to be constant (Lewis 2001).
    """

    def __init__(
        self,
        grammar: Grammar,
        alignment: Alignment,
        band: int | None = None,
        fixed: Collection[str] | None = (),
        variable_only: bool = False,
    ) -> None:
        if not any(chain.rates for chain in grammar.chains):
            raise GrammarError("the grammar has no substitutions, so it cannot estimate a tree", grammar.origin)
        self.grammar = grammar
        self.space = _space(grammar, band, fixed)
        self.model = self.space.model
        self.values = self.space.coordinates.allowed(self.space.free_values(self.space.as_written()))
        self.prior = prior_counts(self.space, Pseudocounts())
        self.problem = Problem(self.model, alignment)
        self.is_plain = is_plain_mixture(self.problem)
        self._constant_sites = self._constant_problems(alignment) if variable_only else []

    def _constant_problems(self, alignment: Alignment) -> list[Problem]:
        """One for each token, on a column that shows it in every row."""
        if not self.is_plain or self.model.machine.period != 1:
            raise GrammarError("+ASC is for models of independent columns", self.grammar.origin)
        may_be = self.grammar.alphabet.weights[self.problem.columns.patterns] > 0
        is_constant = may_be.min(axis=0).max(axis=1)[self.problem.columns.pattern_of]
        if is_constant.any():
            first = alignment.where(int(self.problem.kept[is_constant.argmax()]))
            cause = f"+ASC is for data with no constant column, but {is_constant.sum():,} may be, such as {first}"
            raise AlignmentError(f"{cause}; remove them", alignment.origin)
        columns = (dict.fromkeys(alignment.rows, token) for token in self.grammar.alphabet.tokens)
        return [Problem(self.model, Alignment(rows, alignment.tree)) for rows in columns]

    @property
    def site_count(self) -> int:
        return self.problem.spans.columns // self.model.machine.period

    @property
    def free_parameters(self) -> int:
        """With any counted frequencies, and the one that sets the speed."""
        return self.space.degrees_of_freedom() + self.grammar.parameters.counted_count

    @property
    def parameters(self) -> dict[str, float]:
        """The free ones."""
        values = self.space.parameters(self.values)[0]
        return dict(zip(self.space.names, values[self.space.numbers].tolist(), strict=True))

    @property
    def setting(self) -> Setting:
        return Setting(self.model, self.space.run(self.values).values[0])

    def with_values(self, values: np.ndarray) -> "Partition":
        other = copy(self)
        other.values = values
        return other

    def starting_from(self, parameters: Mapping[str, float]) -> "Partition":
        """With the values of any of these that are free here."""
        values = [parameters.get(name, value) for name, value in zip(self.space.names, self.values, strict=True)]
        return self.with_values(self.space.coordinates.allowed(np.array(values)))

    def on_tree(self, tree: Tree) -> "Partition":
        other = copy(self)
        other.problem = self.problem.on_tree(tree)
        other._constant_sites = [problem.on_tree(tree) for problem in self._constant_sites]
        return other

    def _unseen_sites(self, setting: Setting, lengths: np.ndarray) -> tuple[np.ndarray, float]:
        """How many constant sites of each token are expected to have been left out, and the log of the correction."""
        chances = np.exp([problem.log_likelihood(setting, lengths) for problem in self._constant_sites])
        variable = max(1 - chances.sum(), 1e-12)
        return self.site_count * chances / variable, -self.site_count * math.log(variable)

    def score(self) -> float:
        """The log-likelihood, in which an ambiguity code gives each of its k tokens 1/k."""
        setting = self.setting
        return self.problem.log_likelihood(setting) + self._unseen_sites(setting, self.problem.tree.lengths)[1]

    def ambiguity_cost(self) -> float:
        """What those 1/k take from the log-likelihood."""
        columns = self.problem.columns
        uses = np.bincount(columns.pattern_of, minlength=columns.patterns.shape[1])
        return float(sum(columns.alphabet.ambiguity_costs[row] @ uses for row in columns.patterns)) * self.setting.power

    def require_possible(self) -> None:
        if self.score() == -math.inf:
            raise explain_impossible(self.setting, self.problem.alignment)

    def evaluate(self, position: np.ndarray, lengths: np.ndarray) -> Point:
        """The log-likelihood plus the log prior, at a position of the free values. Its details are `Expected`."""
        space = self.space
        trace = space.run(space.coordinates.values(position))
        if not np.isfinite(trace.values).all():
            return Point.impossible(position)
        setting = Setting(self.model, trace.values[0])
        counts = Counts()
        score = self.problem.expect(setting, lengths, counts, slopes=True)
        if not math.isfinite(score.log_likelihood):
            return Point.impossible(position)

        # The slopes of the correction are those of the sites that it expects to be missing.
        unseen, correction = self._unseen_sites(setting, lengths)
        log_likelihood = score.log_likelihood + correction
        for problem, count in zip(self._constant_sites, unseen.tolist(), strict=True):
            own = Counts()
            score.absorb(problem.expect(setting, lengths, own, slopes=True), count)
            counts.absorb(own, count)
        score.log_likelihood = log_likelihood

        emitted, contexts, _ = setting.statistics(counts)
        with_prior = emitted.plus(self.prior)
        slopes = space.gather(trace.pull_back(with_prior.slopes(trace.values) - contexts.slopes(setting.values)), 1)
        value = log_likelihood + self.prior.log_likelihood(trace.values)
        fisher = information(space, trace, with_prior.counts)
        return space.coordinates.point(position, value, slopes, fisher, Expected(score, with_prior))

    def expectations(self) -> dict[str, tuple[float, float]]:
        """Each parameter's expected count and dwell time."""
        point = self.evaluate(self.space.coordinates.position(self.values), self.problem.tree.lengths)
        counts, times = by_parameter(self.space, self.space.run(self.values), point.details.counts)
        return dict(zip(self.space.source.names, zip(counts[0], times[0], strict=True), strict=True))

    def rate(self) -> float:
        """Substitutions per site in a unit of length."""
        found = substitution_rates(self.setting, self.problem)
        return float(np.mean(found.substitution_rates)) / found.sites if found.sites else 0.0

    def blocks(self, time_unit: float) -> SiteBlocks:
        """For a tree whose unit of length is `time_unit` of the grammar's."""
        setting = self.setting
        found = site_blocks(self.problem, setting)
        speed = time_unit * self.grammar.branch_speeds.get(EVERY_BRANCH, 1.0)
        blocks = [block._replace(generators=block.generators * speed) for block in found.blocks]
        if self._constant_sites:
            (block,) = blocks
            unseen, _ = self._unseen_sites(setting, self.problem.tree.lengths)
            codes = len(block.vectors) + np.arange(len(unseen))
            blocks[0] = block._replace(
                codes=np.hstack([block.codes, np.tile(codes, (len(block.codes), 1))]),
                vectors=np.vstack([block.vectors, np.eye(len(unseen), block.vectors.shape[1])]),
                weights=np.append(block.weights, unseen),
            )
        return found._replace(blocks=blocks)

    def time_exponents(self) -> np.ndarray | None:
        """Multiplying each free value by s to its exponent multiplies every rate by s; None if nothing does that."""
        return RateResponse(self.space).time_exponents() if len(self.space) and not self.model.has_gap_model else None

    def in_unit(self, time_unit: float) -> tuple[Grammar, dict[str, float]]:
        """The grammar and its fitted or counted values, for a tree whose unit of length is `time_unit` of its own."""
        exponents = self.time_exponents()
        scaled = self if exponents is None else self.with_values(self.values * time_unit**exponents)
        grammar = self.model.weights.written_into(self.model.grammar, scaled.setting.values)
        speeds = dict(grammar.branch_speeds)
        if exponents is None and time_unit != 1:
            speeds[EVERY_BRANCH] = speeds.get(EVERY_BRANCH, 1.0) * time_unit
        values = grammar.parameters.values
        counted = {name: values[name] for group in grammar.parameters.counted for name in group.words}
        return replace(grammar, branch_speeds=speeds, training=self.grammar.training), scaled.parameters | counted
