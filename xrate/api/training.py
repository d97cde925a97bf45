"""Fitting grammars to alignments, and comparing the fits."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from xrate.analysis.arrays import Labelled
from xrate.api.alignments import AlignmentsLike, as_alignments
from xrate.api.arguments import PathLike, require_amounts, require_counts
from xrate.api.failures import OnError, survivors
from xrate.api.grammars import PhyloGrammar, RateMatrix, as_grammar, state_names
from xrate.api.trees import prepared, shortest_branch
from xrate.formats.tables import html_table, text_table
from xrate.learn.branch_lengths import LengthLimits
from xrate.learn.priors import Pseudocounts
from xrate.learn.training import TrainingOptions
from xrate.model.alignment import Alignment
from xrate.model.errors import XrateError, plural
from xrate.scale.windows import whole_regions
from xrate.tasks import comparison
from xrate.tasks import train as tasks
from xrate.tasks.annotate import FAULTS_OF_DATA
from xrate.tasks.summary import summarise

log = logging.getLogger("xrate")

SEED = TrainingOptions.seed
_LONGEST_FITTED = 100.0
_SHOWN_PARAMETERS = 20


class Counts(NamedTuple):
    """One chain's expected history in the data: draws at the root, time in each state, and [from, to] changes."""

    terminals: tuple[str, ...]
    starts: Labelled
    waits: Labelled
    changes: Labelled


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A trained grammar and how well it fits. All logs are natural. `detail` is internal.

    Like other programs, `log_likelihood` reads an ambiguity code as "any of its tokens". The scores of `history`
    give each of its k tokens 1/k, as `score` does.
    """

    detail: tasks.Fit
    _source: PhyloGrammar
    _inputs: Sequence[Alignment]
    is_best: bool = True  # during training: whether no earlier round was better

    @cached_property
    def grammar(self) -> PhyloGrammar:
        return self._source.holding(self.detail.grammar)

    @cached_property
    def alignments(self) -> list[Alignment]:
        """The inputs with their trees, which have new lengths if those were fitted."""
        pairs = zip(self._inputs, self.detail.alignments, strict=True)
        return [old if new.tree is old.tree or new.tree is None else old.with_tree(new.tree) for old, new in pairs]

    @property
    def history(self) -> np.ndarray:
        """The score at the start and after each round."""
        return np.array(self.detail.history)

    @property
    def log_likelihood(self) -> float:
        return self.detail.log_likelihood

    @property
    def log_likelihoods(self) -> np.ndarray:
        """For each alignment; -inf for one that the grammar cannot produce, which was left out."""
        return np.array(self.detail.log_likelihoods)

    @property
    def parameters(self) -> dict[str, float]:
        """The named parameters, and the plain numbers that training may change."""
        return self.detail.parameters

    @property
    def free_parameters(self) -> int:
        return self.detail.free_parameters

    @property
    def aic(self) -> float:
        return self.detail.aic

    @property
    def bic(self) -> float:
        return self.detail.bic

    @property
    def chains(self) -> list[RateMatrix]:
        return self.grammar.chains

    @cached_property
    def counts(self) -> list[Counts]:
        found = []
        for chain, (starts, waits, changes) in zip(self.detail.grammar.chains, self.detail.chain_counts, strict=True):
            names, matrix = state_names(chain), np.zeros((len(starts), len(starts)))
            matrix[tuple(np.array(list(changes), int).reshape(-1, 2).T)] = list(changes.values())
            vectors = Labelled(starts, (names,)), Labelled(waits, (names,))
            found.append(Counts(chain.terminals, *vectors, Labelled(matrix, (names, names))))
        return found

    def standard_errors(self) -> dict[str, float]:
        """For each free parameter; inf where the data do not determine it. Each costs two passes over the data."""
        return self.detail.standard_errors()

    def summary(self, *, standard_errors: bool = False, cheeseman_stutz: bool = False) -> dict[str, Any]:
        """What `--json` writes."""
        return summarise(self.detail, standard_errors, cheeseman_stutz)

    def __repr__(self) -> str:
        rounds = plural(self.detail.rounds, "round")
        return f"<Fit {self.grammar.name}: log-likelihood {self.log_likelihood:.4f} after {rounds}>"

    def _repr_html_(self) -> str:
        rows = [(name, f"{value:.6g}") for name, value in self.parameters.items()]
        more = [(f"and {len(rows) - _SHOWN_PARAMETERS:,} more", "")] * (len(rows) > _SHOWN_PARAMETERS)
        return html_table([("parameter", "value"), *rows[:_SHOWN_PARAMETERS], *more], repr(self)[1:-1])


def train(
    grammar: PhyloGrammar | PathLike,
    alignments: AlignmentsLike,
    *,
    fit_branches: bool = False,
    max_rounds: int | None = None,
    min_gain: float | None = None,
    forgive: int | None = None,
    pseudocounts: tuple[float, float, float] = Pseudocounts(),
    restarts: int = 0,
    anneal: bool = False,
    variational: bool = False,
    discriminative: bool = False,
    penalty: float | None = None,
    min_branch: float | None = None,
    seed: int = SEED,
    on_round: Callable[[Fit], object] | None = None,
    on_error: OnError = None,
) -> Fit:
    """Train on all the alignments together, by default to convergence. Rows that the grammar annotates are evidence.

    The options are those of the command. `pseudocounts` are for an initial state, a mutation and a waiting time.
    `on_round` is given the fit at the start and after each round. `on_error` is given the error of each bad
    alignment, which is then left out.
    """
    priors = Pseudocounts(*pseudocounts)
    require_counts(max_rounds=max_rounds, forgive=forgive, restarts=restarts, seed=seed)
    require_amounts(min_gain=min_gain, penalty=penalty, pseudocounts=min(priors))
    limits = LengthLimits(shortest_branch(min_branch, True), _LONGEST_FITTED) if fit_branches else None
    options = TrainingOptions(
        max_rounds, min_gain, forgive, priors, limits, variational, anneal, restarts, discriminative, penalty, seed
    )
    source, data = prepared(as_grammar(grammar), as_alignments(alignments), on_error, fit_branches, min_branch)
    if data.genome and fit_branches:
        raise XrateError("a MAF's tree is used as given")

    def run(held: Sequence[Alignment], options: TrainingOptions, watch: Callable[[Fit], object] | None = None) -> Fit:
        if not held:
            raise XrateError("there is no alignment to train on")
        labelled = whole_regions(replace(data, held=held).labelled(source.definition))
        inputs = labelled if data.genome else held
        watcher = None if watch is None else lambda fit, is_best: watch(Fit(fit, source, inputs, is_best))
        return Fit(tasks.train(source.definition, labelled, options, source.max_span, watcher), source, inputs)

    try:
        return run(data.held, options, on_round)
    except FAULTS_OF_DATA:
        if on_error is None or data.genome:
            raise
    kept = survivors(lambda some: run(some, TrainingOptions(max_rounds=0)), list(data.held), on_error)
    return run(kept, options, on_round)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Fits to the same data. `tests[k]` is the likelihood-ratio test of `fits[k]`, or None if it has no simpler rival.

    A test has the fields `against` (an index), `statistic`, `freedom` and `p_value`.
    """

    names: list[str]
    fits: list[Fit]
    tests: list[comparison.RatioTest | None]

    def _table(self) -> list[list[str]]:
        return comparison.comparison_table(self.names, [fit.detail for fit in self.fits], self.tests)

    def __repr__(self) -> str:
        return text_table(self._table()).rstrip()

    def _repr_html_(self) -> str:
        return html_table(self._table(), "Comparison")


def compare(
    grammars: Iterable[PhyloGrammar | PathLike | tuple[str, PhyloGrammar | PathLike]],
    alignments: AlignmentsLike,
    **options: Any,
) -> Comparison:
    """Train each grammar, or (name, grammar), on the same alignments, with the `options` of `train`.

    Missing trees come from the first. Each is tested against the nearest earlier one with fewer parameters, or else
    the nearest later one; the p-value is valid if that one is a special case of it.
    """
    if isinstance(grammars, str):
        raise TypeError("compare takes a list of grammars")
    named = (each if isinstance(each, tuple) else ("", each) for each in grammars)
    entrants = [(name, as_grammar(each)) for name, each in named]
    if not entrants:
        raise XrateError("there is no grammar to compare")
    rough, min_branch = options.get("fit_branches", False), options.get("min_branch")
    _, data = prepared(entrants[0][1], as_alignments(alignments), options.get("on_error"), rough, min_branch)
    each_grammar = []
    for name, source in entrants:
        expanded = source.expand(data.held)
        for grammar in expanded:
            shown = f"{name}:{grammar.name}" if name and len(expanded) > 1 else name or grammar.name
            each_grammar.append((shown, source.holding(grammar)))
    fits = []
    for name, source in each_grammar:
        log.info(f"Training {name}")
        fits.append(train(source, replace(data, has_trees=True), **options))
    used = {
        tuple(each.number for each, score in zip(fit.alignments, fit.log_likelihoods, strict=True) if score > -math.inf)
        for fit in fits
    }
    if len(used) > 1:
        raise XrateError("some alignments are impossible under only some of the grammars, so their fits do not compare")
    return Comparison([name for name, _ in each_grammar], fits, comparison.ratio_tests([fit.detail for fit in fits]))
