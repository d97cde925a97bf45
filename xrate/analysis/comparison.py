"""Several fits side by side, with likelihood-ratio tests between those that are nested."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from xrate.analysis.alignments import AlignmentsLike, as_data, first_of
from xrate.analysis.batch import OnError
from xrate.analysis.fit import Fit
from xrate.analysis.grammars import PhyloGrammar
from xrate.analysis.likelihoods import require_comparable
from xrate.analysis.loading import GrammarLike, as_grammar
from xrate.analysis.preparation import evidence_tags, with_evidence
from xrate.analysis.ratio_tests import RatioTest, ratio_test
from xrate.analysis.training import OnRound, TrainingKeywords, TrainingPlan, TrainingRun, finished
from xrate.analysis.trees import Prepared
from xrate.formats.tables import html_table, text_table
from xrate.learn.nesting import Embedding, embed
from xrate.learn.training import TOLERANCE
from xrate.model.errors import XrateError, some_of

log = logging.getLogger("xrate")


def _same_data(one: Fit, other: Fit) -> bool:
    """The same rows on the same trees, with the same lengths wherever those were not fitted."""
    if len(one.inputs) != len(other.inputs) or one.sites != other.sites:
        return False
    for ours, theirs in zip(one.inputs, other.inputs, strict=True):
        shapes = [each.tree and (each.tree.parents, each.tree.names) for each in (ours, theirs)]
        if ours.rows != theirs.rows or shapes[0] != shapes[1]:
            return False
    first, second = (fit.trainer.data.branches for fit in (one, other))
    if len(first) != len(second) or len(first.given) != len(second.given):
        return False
    pairs = zip(first.lengths(np.zeros(len(first))), second.lengths(np.zeros(len(second))), strict=True)
    return all(np.array_equal(ours[1:], theirs[1:]) for ours, theirs in pairs)


def _embedding(small: Fit, large: Fit) -> Embedding | None:
    is_maximum_likelihood = all(
        fit.trainer.options.max_rounds != 0 and fit.free_energy is None and fit.conditional_objective is None
        for fit in (small, large)
    )
    if not is_maximum_likelihood or small.free_parameters >= large.free_parameters or not _same_data(small, large):
        return None
    return embed(small.trainer.data, large.trainer.data, small.reached.values)


def ratio_tests(fits: Sequence[Fit]) -> list[RatioTest | None]:
    """Each fit is tested against the nearest one before it that is nested in it, or else the nearest after."""
    tests: list[RatioTest | None] = []
    for number, fit in enumerate(fits):
        tests.append(None)
        for other in [*reversed(range(number)), *range(number + 1, len(fits))]:
            if embedding := _embedding(fits[other], fit):
                gain = fit.log_likelihood - fits[other].log_likelihood
                freedom = fit.free_parameters - fits[other].free_parameters
                tests[-1] = ratio_test(other, gain, freedom, embedding.on_bounds and not embedding.has_idle_values)
                break
    return tests


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Fits to the same data. `tests[k]` is the likelihood-ratio test of `fits[k]`, or None if none is nested in it."""

    names: list[str]
    fits: list[Fit]
    tests: list[RatioTest | None]

    def table(self) -> list[list[str]]:
        rows = [
            ["grammar", "log_likelihood", "parameters", "AIC", "BIC", "against", "LRT", "df", "p", "null", "options"]
        ]
        for name, fit, test in zip(self.names, self.fits, self.tests, strict=True):
            row = [name, f"{fit.log_likelihood:.4f}", str(fit.free_parameters), f"{fit.aic:.4f}", f"{fit.bic:.4f}"]
            if test is None:
                row += ["-"] * 5
            else:
                row += [self.names[test.against], f"{test.statistic:.4f}", str(test.freedom), test.p_text, test.null]
            options = [f"{option}={value}" for option, value in fit.source.options_given.items()]
            options += [f"fix.{fixed}={fit.parameters.get(fixed, math.nan):.6g}" for fixed in sorted(fit.source.fixed)]
            rows.append([*row, ",".join(options) or "-"])
        return rows

    def summaries(self, **extras: bool) -> list[dict[str, Any]]:
        """Each fit's `summary`, with any test of it."""
        found = [fit.summary(**extras) for fit in self.fits]
        for summary, test in zip(found, self.tests, strict=True):
            if test:
                summary["test"] = test._asdict() | {"against": self.names[test.against], "null": test.null}
        return found

    def __repr__(self) -> str:
        return text_table(self.table()).rstrip()

    def _repr_html_(self) -> str:
        return html_table(self.table(), "Comparison")


def _at_least_as_good(fit: Fit, others: Sequence[Fit], on_round: OnRound) -> Fit:
    """A model that contains a better fit has stopped at a lesser optimum, so it goes on from that fit."""
    for other in sorted(others, key=lambda each: -each.score):
        if other.score > fit.score + TOLERANCE / 10 and (embedding := _embedding(other, fit)):
            best = fit
            for latest in fit.trainer.from_point(embedding.values, other.reached.estimate.lengths):
                if latest.estimate.log_likelihood > best.score:
                    scores = (*best.scores, latest.estimate.log_likelihood)
                    best = replace(fit, reached=latest, scores=scores, rescaling=None)
                    if on_round:
                        on_round(best)
            return fit if best is fit else finished(best)
    return fit


def _require_same_evidence(entrants: Sequence[PhyloGrammar], prepared: Sequence[Prepared]) -> None:
    """A grammar that must also explain a row of labels has a lower likelihood for that reason alone."""
    given = {tag for each in prepared for tag in with_evidence(each.alignment).gc}
    tags = [given & evidence_tags(each.expand([prepared[0].alignment])) for each in entrants]
    if unshared := set.union(*tags) - set.intersection(*tags):
        cause = (
            f"#=GC {some_of(sorted(unshared))} is evidence to only some of the grammars, so their fits do not compare"
        )
        raise XrateError(f"{cause}; leave it out with --ignore-annotation")


def compare(
    grammars: Iterable[GrammarLike | tuple[str, GrammarLike]],
    alignments: AlignmentsLike,
    *,
    on_round: OnRound = None,
    on_error: OnError = None,
    **keywords: Unpack[TrainingKeywords],
) -> Comparison:
    """Train each grammar, or (name, grammar), on the same alignments and trees, with the keywords of `train`.

    Missing trees come from the first.
    """
    if isinstance(grammars, str):
        raise TypeError("compare takes a list of grammars")
    data = as_data(alignments)
    names = []
    entrants = []
    for given in grammars:
        name, source = given if isinstance(given, tuple) else ("", given)
        parts = as_grammar(source).each(first_of(data))
        for part in parts:
            own = part.expand(first_of(data))[0].name
            names.append(f"{name}:{own}" if name and len(parts) > 1 else name or own)
            entrants.append(part)
    if not entrants:
        raise XrateError("there is no grammar to compare")
    if len(entrants) > 1:
        require_comparable([each.expand(first_of(data))[0] for each in entrants])

    plan = TrainingPlan.of(keywords)
    prepared = plan.prepare(entrants, data, on_error)
    if prepared and not plan.ignore_annotation:
        _require_same_evidence(entrants, prepared)
    fits = []
    for name, entrant in zip(names, entrants, strict=True):
        log.info(f"Training {name}")
        run = TrainingRun(entrant, prepared, plan, on_round, on_error)
        fits.append(run.run())
        kept = {id(each.alignment.rows) for each in run.prepared}
        prepared = [each for each in prepared if id(each.alignment.rows) in kept]
    if len({tuple(np.isfinite(fit.log_likelihoods)) for fit in fits}) > 1:
        raise XrateError("some alignments are impossible under only some of the grammars, so their fits do not compare")

    if plan.options.max_rounds is None:
        for number in sorted(range(len(fits)), key=lambda number: fits[number].free_parameters):
            fits[number] = _at_least_as_good(fits[number], fits, on_round)
    return Comparison(names, fits, ratio_tests(fits))
