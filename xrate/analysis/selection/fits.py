"""The fits of one gene on one tree. Each model starts from a simpler one's estimates, and is fitted only once."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from xrate.analysis.comparison import at_least_as_good
from xrate.analysis.fit import Fit
from xrate.analysis.grammars import PhyloGrammar
from xrate.analysis.preparation import with_evidence
from xrate.analysis.selection.plan import FIRST_FIT, OWN_NULL, Hypotheses, Plan
from xrate.analysis.training_run import TrainingRun
from xrate.analysis.trees import Prepared
from xrate.infer.problem import Problem
from xrate.infer.site_grid import SiteGrid
from xrate.model.alignment import Alignment
from xrate.model.grammar import ParameterGroup
from xrate.model.tree import Tree

_LEAST_SHARE = 0.02
_CLEARANCE = 1.05  # of a rate from its bounds, as a factor
_LEAST_RATE = 1e-3
_ROUNDING = 0.002  # nats by which a model may seem to fall short of one that it contains


def _is_inside(group: ParameterGroup, values: Mapping[str, float]) -> bool:
    """Whether the values are well clear of the group's bounds, from where they would be slow to move."""
    if not group.is_rate:
        return min(values[name] for name in group.names) >= _LEAST_SHARE
    least, most = group.bounds
    return max(least * _CLEARANCE, _LEAST_RATE) <= values[group.names[0]] <= most / _CLEARANCE


def _worth_keeping(fit: Fit) -> dict[str, float]:
    """Its estimates. If any is at a bound, its classes are no guide to a larger model's, and the rest alone is kept."""
    data = fit.trainer.data
    estimates = fit.estimates
    if all(_is_inside(group, estimates) for group in data.space.groups):
        return estimates
    by_chain = data.source.names_by_chain()
    return {name: value for name, value in estimates.items() if all(name in names for names in by_chain)}


def started_from(source: PhyloGrammar, alignment: Alignment, earlier: Fit) -> PhyloGrammar:
    """With the earlier fit's values for the parameters of the same names. `omega_1` starts from `omega`."""
    grammar = source.for_data(alignment)
    known = _worth_keeping(earlier)
    start: dict[str, float] = {}
    for group in grammar.definition.parameters.groups:
        if group.constant or not grammar.fixed.isdisjoint(group.names):
            continue
        own = {name: known.get(name, known.get(name.partition("_")[0], math.nan)) for name in group.names}
        is_whole = group.is_rate or math.isclose(sum(own.values()), 1)
        if is_whole and _is_inside(group, own):
            start |= own
    return grammar.with_parameters(start)


def lengths_of(fit: Fit) -> np.ndarray:
    """In the unit of time of its parameters. Those of its `alignments` are in substitutions."""
    return fit.reached.estimate.lengths[0]


def site_grid(fit: Fit, other: PhyloGrammar | None = None) -> SiteGrid | None:
    """Of the fitted grammar, or of an `other` with the same parameters. None unless its sites are independent."""
    alignment = with_evidence(fit.alignments[0])
    assert alignment.tree is not None
    if other is None:
        grammar = fit.grammar
        lengths = alignment.tree.lengths
    else:
        grammar = other.for_data(alignment).with_parameters(fit.estimates)
        lengths = lengths_of(fit)
    (model,) = grammar.models([alignment])
    problem = Problem(model, alignment)
    return SiteGrid(problem, grammar.parameters, lengths) if problem.site_patterns else None


class GeneFits:
    def __init__(self, plan: Plan, prepared: Prepared) -> None:
        self.plan = plan
        self.prepared = prepared
        self._fits: dict[str, Fit] = {}

    @property
    def tree(self) -> Tree:
        assert self.prepared.alignment.tree is not None
        return self.prepared.alignment.tree

    def with_labels(self, labels: tuple[str, ...]) -> "GeneFits":
        """On the same tree, marked in another way. The fits that no mark matters to are kept."""
        alignment = self.prepared.alignment.with_tree(replace(self.tree, labels=labels))
        other = GeneFits(self.plan, self.prepared._replace(alignment=alignment))
        other._fits = {name: fit for name, fit in self._fits.items() if not fit.trainer.data.model.grammar.hybrids}
        return other

    def _train(self, name: str, earlier: Fit | None) -> Fit:
        source = self.plan.models[name]
        prepared = self.prepared
        if earlier:
            source = started_from(source, prepared.alignment, earlier)
            tree = self.tree.with_lengths(lengths_of(earlier))
            prepared = prepared._replace(alignment=prepared.alignment.with_tree(tree))
        return TrainingRun(source, [prepared], self.plan.training, None, None, lengths_suit=earlier is not None).run()

    def fit(self, name: str, earlier: Fit | None = None) -> Fit:
        if name not in self._fits:
            self._fits[name] = self._train(name, earlier)
        return self._fits[name]

    def null(self, name: str) -> Fit:
        starts_afresh = name in (FIRST_FIT, OWN_NULL)
        return self.fit(name, None if starts_afresh else self.fit(FIRST_FIT))

    def pair(self, hypotheses: Hypotheses) -> tuple[Fit, Fit]:
        """The null and the alternative, which is never the worse of the two."""
        null = self.null(hypotheses.null)
        alternative = self.fit(hypotheses.alternative, null)
        if alternative.score < null.score - _ROUNDING:
            alternative = at_least_as_good(alternative, [null])
            self._fits[hypotheses.alternative] = alternative
        return null, alternative
