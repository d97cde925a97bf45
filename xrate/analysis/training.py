"""Training a grammar: on alignments together, or on each apart."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Unpack

from xrate.analysis.alignments import AlignmentsLike, Genome, as_data, checked, first_of
from xrate.analysis.batch import OnError, attempt
from xrate.analysis.fit import Fit
from xrate.analysis.grammars import PhyloGrammar
from xrate.analysis.loading import GrammarLike, as_grammar
from xrate.analysis.training_plan import TrainingKeywords, TrainingPlan
from xrate.analysis.training_run import OnRound, TrainingRun
from xrate.model.alignment import Alignment
from xrate.model.errors import XrateError
from xrate.runtime.cluster import distributed_map

__all__ = ["TrainingKeywords", "fit_each", "train"]


def train(
    grammar: GrammarLike,
    alignments: AlignmentsLike,
    *,
    on_round: OnRound = None,
    on_error: OnError = None,
    **keywords: Unpack[TrainingKeywords],
) -> Fit:
    """Train on all the alignments together, by default to convergence. Rows that the user gave are evidence.

    `on_round` is given the fit at the start and after each round. `on_error` is given the error of each bad
    alignment, which is then left out.
    """
    source = as_grammar(grammar)
    plan = TrainingPlan.of(keywords)
    data = as_data(alignments)
    fit = TrainingRun(source, plan.prepare([source], data, on_error), plan, on_round, on_error).run()
    if isinstance(data, Genome) or not data.labels:
        return fit
    # The rows that were made from the labels would only come back as the trained grammar's prediction.
    given_rows = {(each.origin, each.number): each.gc for each in data}
    return replace(fit, inputs=[replace(each, gc=given_rows[each.origin, each.number]) for each in fit.inputs])


def _fit_alone(source: PhyloGrammar, plan: TrainingPlan, alignment: Alignment) -> Fit | XrateError:
    def work(alignment: Alignment) -> Fit:
        prepared = plan.prepare([source], [alignment], on_error=None)
        fit = TrainingRun(source, prepared, plan, on_round=None, on_error=None).run()
        fit.log_likelihoods  # noqa: B018 - worked out here, where the data are
        return fit

    return attempt(work, alignment)


def fit_each(
    grammar: GrammarLike, alignments: AlignmentsLike, **keywords: Unpack[TrainingKeywords]
) -> Iterator[Fit | XrateError]:
    """Train on each alignment apart, on threads or on a cluster. Yield its fit or its error, in order."""
    source = as_grammar(grammar)
    plan = TrainingPlan.of(keywords)
    tree_grammar = plan.trees.grammar and as_grammar(plan.trees.grammar)  # loaded once, for all the alignments
    plan = replace(plan, trees=replace(plan.trees, on_tree=None, grammar=tree_grammar))
    data: Iterable[Alignment] = map(checked, alignments) if isinstance(alignments, Iterator) else as_data(alignments)
    if labels := getattr(data, "labels", None):
        data = labels.as_rows(data, source.expand(first_of(as_data(data)))[0])
    return distributed_map(partial(_fit_alone, source, plan), data, lambda _: False)
