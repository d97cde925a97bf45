"""Training a grammar on alignments, and measuring how well it fits."""

import logging
import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from xrate.infer.diagnosis import explain_impossible
from xrate.infer.evidence import without_annotation
from xrate.infer.problem import Problem
from xrate.language.writer import TrainingRecord
from xrate.learn.freedom import Freedom
from xrate.learn.m_step import counts_and_times
from xrate.learn.priors import prior_counts
from xrate.learn.standard_errors import standard_errors
from xrate.learn.training import Round, Trainer, TrainingOptions
from xrate.model.alignment import Alignment
from xrate.model.counts import ChainCounts
from xrate.model.errors import AlignmentError, XrateError, some_of
from xrate.model.grammar import Grammar
from xrate.model.pack import Pack
from xrate.runtime.threads import parallel_map
from xrate.scale.corpus import Corpus, Estimate
from xrate.scale.packs import Packer, unpacked
from xrate.tasks.gap_threshold import best_gap_share

log = logging.getLogger("xrate")

DEFAULT_PENALTY = 1.0


@dataclass
class Fit:
    """A grammar's fit after some round of training.

    `score` is the log-likelihood as the grammar defines it. `log_likelihood` and all that follows from it read an
    ambiguity code as "any of its tokens", as other programs do. All are in nats.
    """

    trainer: Trainer
    state: Round
    history: tuple[float, ...]  # the score at the start and after each round
    free_energy: float | None = None
    conditional: float | None = None

    @property
    def rounds(self) -> int:
        return len(self.history) - 1

    @property
    def score(self) -> float:
        return self.state.estimate.log_likelihood

    @cached_property
    def grammar(self) -> Grammar:
        return self.trainer.freedom.model.weights.grammar_with(self.state.values)

    @cached_property
    def alignments(self) -> list[Alignment]:
        """The inputs, with their branch lengths if those were fitted."""
        corpus = self.trainer.corpus
        found = list(corpus.alignments)
        for owner, tree, lengths in zip(corpus.owners, corpus.trees, self.state.estimate.lengths, strict=True):
            if self.trainer.options.branch_limits and len(tree) > 1:
                found[owner] = found[owner].with_tree(tree.with_lengths(lengths))
        return unpacked(found)

    @cached_property
    def _measures(self) -> tuple[int, np.ndarray]:
        return self.trainer.corpus.measure()

    @property
    def log_likelihoods(self) -> list[float]:
        """For each input; -inf for one that was left out."""
        corpus, estimate = self.trainer.corpus, self.state.estimate
        found = np.full(len(corpus.alignments), -np.inf)
        found[corpus.owners] = estimate.log_likelihoods + estimate.setting.power * self._measures[1]
        parts = parallel_map(self._member_scores, zip(corpus.alignments, found.tolist(), strict=True))
        return [score for part in parts for score in part]

    def _member_scores(self, scored: tuple[Alignment, float]) -> list[float]:
        (pack, total), setting = scored, self.state.estimate.setting
        if not isinstance(pack, Pack) or not pack.members:
            return [total]
        alphabet = setting.model.grammar.alphabet
        costs = np.append(0.0, np.cumsum(alphabet.ambiguity_costs[pack.encode(alphabet)[0]]))[pack.records]
        return (Problem(setting.model, pack).record_scores(setting) + setting.power * np.diff(costs)[:, 0]).tolist()

    @property
    def log_likelihood(self) -> float:
        return self.score + self.state.estimate.setting.power * sum(self._measures[1].tolist())

    @property
    def parameters(self) -> dict[str, float]:
        freedom = self.trainer.freedom
        return dict(
            zip(freedom.names, self.state.values[freedom.model.weights.parameters.start :].tolist(), strict=True)
        )

    @cached_property
    def _time_scale(self) -> np.ndarray | None:
        has_branches = any(len(tree) > 1 for tree in self.trainer.corpus.trees)
        return self.trainer.freedom.time_scale() if self.trainer.options.branch_limits and has_branches else None

    @property
    def free_parameters(self) -> int:
        """Fitted branches count, but not what no data could tell: the unit of time, or where a reversible root lies."""
        count = self.trainer.freedom.count()
        if not self.trainer.options.branch_limits:
            return count
        rootless = not self.grammar.hybrids and all(
            process.is_reversible for process in self.state.estimate.setting.processes
        )
        corpus = self.trainer.corpus
        for tree, rows in zip(corpus.trees, (corpus.alignments[owner].rows for owner in corpus.owners), strict=True):
            count += len(tree) - 1 - (rootless and len(tree.children[0]) == 2 and tree.names[0] not in rows)
        return count - (self._time_scale is not None)

    @property
    def sites(self) -> int:
        """Columns, or codons for a grammar that emits only codons."""
        return self._measures[0] // self.trainer.freedom.model.machine.period

    @property
    def aic(self) -> float:
        return 2 * self.free_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return self.free_parameters * math.log(max(self.sites, 1)) - 2 * self.log_likelihood

    def cheeseman_stutz(self) -> float:
        from xrate.learn.bayes import MeanField

        freedom, found = self.trainer.freedom, self.state.estimate
        field = MeanField(freedom, prior_counts(freedom, self.trainer.options.pseudocounts, on_parameters=True))
        return field.cheeseman_stutz(self.log_likelihood, found.values, found.expectation())

    def standard_errors(self) -> dict[str, float]:
        freedom, objective = self.trainer.freedom, self.trainer.objective
        values, held = self.state.values[freedom.outputs], np.zeros(len(freedom.free), bool)
        if self._time_scale is not None:
            held[np.argmax(values * self._time_scale)] = True
        errors = standard_errors(objective, objective(objective.position(values, self.state.estimate.lengths)), held)
        return {
            freedom.names[number]: float(error)
            for number, error, fixed in zip(freedom.free, errors, held, strict=True)
            if not fixed
        }

    @property
    def chain_counts(self) -> list[ChainCounts]:
        return self.state.estimate.setting.chain_counts(self.state.estimate.tally)

    def record(self, info: tuple = ()) -> TrainingRecord:
        freedom, found = self.trainer.freedom, self.state.estimate
        counts, times = counts_and_times(
            freedom, freedom.run(found.values[freedom.outputs]), found.expectation(), through_const=False
        )
        numbers = {name: number for number, name in enumerate(self.grammar.parameters.values)}
        by_name = {
            name: (counts[numbers[name]], times[numbers[name]])[: 1 + group.is_rate]
            for group in self.grammar.parameters.groups
            for name in group.names
            if not group.constant
        }
        return TrainingRecord(info, by_name, self.chain_counts)

    def settled(self) -> "Fit":
        """With the E-step of exactly the values to be written, and any fitted tree in substitutions per site."""
        trainer, values, lengths = self.trainer, self.state.values, self.state.estimate.lengths
        limits, rate = trainer.options.branch_limits, _mean_rate(self.state.estimate)
        if limits and rate > 0 and self._time_scale is not None:
            values = trainer.freedom.run(values[trainer.freedom.outputs] / np.where(self._time_scale, rate, 1.0)).values
            lengths = [np.concatenate([each[:1], np.maximum(each[1:] * rate, limits.shortest)]) for each in lengths]
        if values is self.state.estimate.values:
            return self
        return replace(self, state=Round(trainer.corpus.estimate(values, lengths), self.state.objective, values))


def _mean_rate(found: Estimate) -> float:
    pairs = [
        (tally.sums, lengths[1:])
        for tally, lengths in zip(found.tree_tallies, found.lengths, strict=True)
        if tally.sums
    ]
    time = sum(float(sums["emissions",] * lengths.sum()) for sums, lengths in pairs)
    return sum(float(sums["traffic",][1:] @ lengths) for sums, lengths in pairs) / time if time else 0.0


def _start(
    freedom: Freedom, alignments: Sequence[Alignment], options: TrainingOptions, apart: Container[Alignment] = ()
) -> tuple[Trainer, Estimate]:
    """Leave out the alignments, or the windows of a long one, that the grammar cannot produce."""
    corpus = Corpus(freedom.model, list(Packer([freedom.model]).packed(alignments, apart)))
    trainer = Trainer(freedom, corpus, options)
    start = trainer.as_written()
    impossible = {k for k, score in enumerate(start.piece_scores) if score == -math.inf}
    if not impossible:
        return trainer, start
    windows = {k: piece.window for k, piece in enumerate(corpus.pieces) if piece.sign > 0}
    packs = [each for k in impossible if isinstance(each := corpus.pieces[k].window.alignment, Pack) and each.members]
    if packs and not apart:
        scores = np.concatenate([Problem(freedom.model, pack).record_scores(start.setting) for pack in packs])
        return _start(freedom, alignments, options, set(compress(unpacked(packs), scores == -np.inf)))
    for window in (window for k, window in windows.items() if k in impossible):
        reason = explain_impossible(freedom.model.for_cuts(window.cuts).as_written, window.data)
        if freedom.model.grammar.reading.require_parse or set(windows) <= impossible:
            raise reason
        part = (
            f"the {window.alignment.width:,} columns from {window.alignment.where(0)} are"
            if any(window.cuts)
            else "it is"
        )
        log.warning(f"{reason}; {part} left out of training")
    trainer = Trainer(freedom, corpus.without_pieces(impossible), options)
    return trainer, trainer.as_written()


def _require_annotation(grammar: Grammar, alignments: Sequence[Alignment], what: str) -> None:
    if all(each.gc == without_annotation(each, [grammar]).gc for each in alignments):
        rows = some_of(grammar.annotation_rows) or "that the grammar annotates"
        raise AlignmentError(f"{what} needs alignments with a #=GC row {rows}", alignments[0].origin)


def train(
    grammar: Grammar,
    alignments: Sequence[Alignment],
    options: TrainingOptions | None = None,
    band: int | None = None,
    watch: Callable[[Fit, bool], object] | None = None,
) -> Fit:
    """Train on all the alignments jointly. `watch` sees the fit after each round, and whether it is the best yet."""
    options, history = options or TrainingOptions(), list[float]()
    fits_gaps = grammar.training.fit_gap_share and options.max_rounds != 0
    if fits_gaps:
        _require_annotation(grammar, alignments, "(fit-gappy-columns)")
    fit = _train(grammar, alignments, options, band, watch, history)
    if fits_gaps and (share := best_gap_share(fit.grammar, fit.alignments, band)) != grammar.reading.max_gap_share:
        log.info(f"Training again, without the columns that are over {share:.0%} gaps")
        return _train(
            replace(grammar, reading=replace(grammar.reading, max_gap_share=share)),
            alignments,
            options,
            band,
            watch,
            history,
        )
    return fit


def _train(
    grammar: Grammar,
    alignments: Sequence[Alignment],
    options: TrainingOptions,
    band: int | None,
    watch: Callable[[Fit, bool], object] | None,
    history: list[float],
) -> Fit:
    only_discriminative = grammar.training.penalty is not None and options.max_rounds != 0
    discriminative = options.discriminative or only_discriminative
    if options.variational and (options.branch_limits or discriminative):
        raise XrateError("variational training cannot also fit branch lengths or be discriminative")
    if only_discriminative and (options.branch_limits or options.anneal or options.restarts):
        raise XrateError(
            f"{grammar.name} is trained discriminatively, so not with branch lengths, annealing or restarts"
        )
    if discriminative:
        asked = f", which {grammar.name} asks for," * only_discriminative
        _require_annotation(grammar, alignments, f"discriminative training{asked}")

    def reporter(fit_of: Callable[[Round], Fit]) -> Callable[[Round, bool], None]:
        def report(state: Round, is_best: bool) -> None:
            history.append(state.estimate.log_likelihood)
            if watch:
                watch(fit_of(state), is_best)

        return report

    def generative_fit(state: Round) -> Fit:
        return Fit(trainer, state, tuple(history), free_energy=state.objective if options.variational else None)

    def conditional_fit(state: Round) -> Fit:
        return Fit(trainer, state, tuple(history), conditional=state.objective)

    if not only_discriminative:
        trainer, start = _start(Freedom(grammar, band), alignments, options)
        fit = generative_fit(trainer.run(start, reporter(generative_fit))).settled()
        if not discriminative:
            return fit
        grammar, alignments = fit.grammar, fit.alignments
    penalty = next(each for each in (options.penalty, grammar.training.penalty, DEFAULT_PENALTY) if each is not None)
    trainer, start = _start(
        Freedom(grammar, band, discriminative=True), alignments, replace(options, branch_limits=None)
    )
    return conditional_fit(trainer.discriminate(start, penalty, reporter(conditional_fit)))
