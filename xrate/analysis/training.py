"""Training a grammar: on alignments together, or on each apart."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypedDict, Unpack

import numpy as np

from xrate.analysis.alignments import AlignmentsLike, Genome, as_data, checked, first_of
from xrate.analysis.arguments import require_amounts, require_counts
from xrate.analysis.batch import OnError, Warnings, attempt, settled
from xrate.analysis.fit import Fit
from xrate.analysis.gap_threshold import best_gap_share, with_gap_share
from xrate.analysis.grammars import PhyloGrammar, only_grammar
from xrate.analysis.loading import GrammarLike, as_grammar
from xrate.analysis.preparation import Preparer, evidence_tags, with_evidence
from xrate.analysis.trees import Prepared, TreeOptions
from xrate.learn.options import SEED, TrainingOptions
from xrate.learn.priors import Pseudocounts
from xrate.learn.substitution_units import in_substitutions
from xrate.learn.training import Round, Trainer
from xrate.learn.training_set import TrainingSet
from xrate.learn.tree_model import TreeModel
from xrate.model.alignment import Alignment
from xrate.model.errors import AlignmentError, XrateError, some_of
from xrate.model.grammar import Grammar
from xrate.runtime.cluster import distributed_map
from xrate.scale.screening import Fault
from xrate.scale.windows import whole_regions

log = logging.getLogger("xrate")

_DEFAULT_PENALTY = 1.0

OnRound = Callable[[Fit], object] | None


class TrainingKeywords(TypedDict, total=False):
    """The options of the command. `pseudocounts` are for an initial state, a mutation and a waiting time.

    `scopes` maps a parameter, or a pattern such as `pi_*`, to "partition", "alignment" or "alignment-partition".
    """

    fit_branches: bool
    max_rounds: int | None
    min_gain: float | None
    forgive: int | None
    pseudocounts: tuple[float, float, float]
    restarts: int
    anneal: bool
    variational: bool
    discriminative: bool
    penalty: float | None
    min_branch: float | None
    seed: int
    scopes: Mapping[str, str]
    ignore_annotation: bool
    trees: TreeOptions


@dataclass(frozen=True)
class TrainingPlan:
    """The keywords, checked."""

    options: TrainingOptions
    trees: TreeOptions
    fit_branches: bool
    ignore_annotation: bool

    @staticmethod
    def of(keywords: TrainingKeywords) -> "TrainingPlan":
        if unknown := keywords.keys() - TrainingKeywords.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        trees = keywords.get("trees") or TreeOptions()
        if keywords.get("min_branch") is not None:
            trees = replace(trees, min_branch=keywords["min_branch"])
        options = TrainingOptions(
            max_rounds=keywords.get("max_rounds"),
            min_gain=keywords.get("min_gain"),
            forgive=keywords.get("forgive"),
            pseudocounts=Pseudocounts(*keywords.get("pseudocounts", ())),
            variational=keywords.get("variational", False),
            anneal=keywords.get("anneal", False),
            restarts=keywords.get("restarts", 0),
            discriminative=keywords.get("discriminative", False),
            penalty=keywords.get("penalty"),
            seed=keywords.get("seed", SEED),
            min_branch=trees.min_branch,
            scopes=dict(keywords.get("scopes", {})),
        )
        require_counts(
            max_rounds=options.max_rounds, forgive=options.forgive, restarts=options.restarts, seed=options.seed
        )
        require_amounts(min_gain=options.min_gain, penalty=options.penalty, pseudocounts=min(options.pseudocounts))
        return TrainingPlan(
            options, trees, keywords.get("fit_branches", False), keywords.get("ignore_annotation", False)
        )

    def is_only_discriminative(self, grammar: Grammar) -> bool:
        return grammar.training.penalty is not None and self.options.max_rounds != 0

    def check(self, grammar: Grammar) -> None:
        options = self.options
        discriminative = options.discriminative or self.is_only_discriminative(grammar)
        if options.variational and (self.fit_branches or discriminative):
            raise XrateError("variational training cannot also fit branch lengths or be discriminative")
        if self.is_only_discriminative(grammar) and (self.fit_branches or options.anneal or options.restarts):
            cause = f"{grammar.name} is trained discriminatively"
            raise XrateError(f"{cause}, so not with branch lengths, annealing or restarts")
        if options.scopes and discriminative:
            raise XrateError("in discriminative training, every parameter is shared")
        if options.penalty is not None and not (options.discriminative or grammar.training.penalty is not None):
            raise XrateError("--penalty is for --discriminative training")

    def refits_made_lengths(self, grammar: Grammar) -> bool:
        """Not if the user or the grammar has chosen another model for them, or the objective has no place for them."""
        trees = self.trees
        has_other_model = trees.grammar is not None or trees.point_sub or grammar.training.point_sub
        cannot = self.options.variational or self.is_only_discriminative(grammar) or self.options.max_rounds == 0
        return not cannot and (self.fit_branches or not (has_other_model or trees.refit is False))

    def preparer(self, grammars: Sequence[PhyloGrammar], sample: Sequence[Alignment]) -> Preparer:
        first = only_grammar(grammars[0].expand(sample))
        joint = self.refits_made_lengths(first)
        # With no rounds to run, a given length stays, though it still counts as a parameter.
        fit_branches = self.fit_branches and self.options.max_rounds != 0
        return Preparer(grammars, self.trees, self.ignore_annotation, joint, fit_branches)

    def prepare(
        self, grammars: Sequence[PhyloGrammar], alignments: AlignmentsLike, on_error: OnError
    ) -> list[Prepared]:
        data = as_data(alignments)
        if not data:
            raise XrateError("there is no alignment to train on")
        for grammar in grammars:
            self.check(only_grammar(grammar.expand(first_of(data))))
        preparer = self.preparer(grammars, first_of(data))
        if not isinstance(data, Genome):
            return list(settled(preparer.each(data), on_error))
        genome = preparer.genome(data)
        fragments: Iterable[Alignment] = genome.fragments
        if genome.labels:
            fragments = genome.labels.as_rows(fragments, grammars[0].expand(first_of(genome))[0])
        return list(map(Prepared, whole_regions(fragments)))


def _require_annotation(grammar: Grammar, alignments: Sequence[Alignment], what: str) -> None:
    tags = evidence_tags([grammar])
    if all(tags.isdisjoint(each.gc) for each in alignments):
        rows = some_of(grammar.annotation_rows) or "that the grammar annotates"
        raise AlignmentError(f"{what} needs alignments with a #=GC row {rows}", alignments[0].origin)


def _warn_of_left_out(faults: Sequence[Fault]) -> None:
    with Warnings() as warnings:
        for _, window, error, _ in faults:
            part = "it is"
            if any(window.cuts):
                part = f"the {window.alignment.width:,} columns from {window.alignment.where(0)} are"
            warnings.add("are impossible, and left out of training", f"{error}; {part} left out of training")


class TrainingRun:
    """One grammar on alignments that have their trees. Any that it cannot read are given to `on_error`."""

    def __init__(
        self,
        source: PhyloGrammar,
        prepared: Sequence[Prepared],
        plan: TrainingPlan,
        on_round: OnRound,
        on_error: OnError,
    ) -> None:
        self.source = source
        self.prepared = list(prepared)
        self.plan = plan
        self.options = replace(plan.options, fixed=source.fixed)
        self.on_round = on_round
        self.on_error = on_error
        self.scores: list[float] = []

    def _expanded(self, alignments: Sequence[Alignment]) -> Grammar:
        return only_grammar(self.source.expand(alignments))

    def _counted(self, alignments: Sequence[Alignment]) -> Mapping[str, float]:
        return self._expanded(alignments).parameters.values

    def _in_unit_of(self, grammar: Grammar) -> None:
        """Lengths that were made under other rates keep their substitutions."""
        wholly_made = [
            k for k, each in enumerate(self.prepared) if each.rate and each.made is not None and each.made[1:].all()
        ]
        if not wholly_made:
            return
        rate = TreeModel(self.source.holding(grammar).models([])[0], False, None, None).rate
        for k in wholly_made:
            alignment, made, old_rate = self.prepared[k]
            if alignment.tree and not 0.8 < old_rate / rate < 1.25:
                tree = alignment.tree.with_lengths(alignment.tree.lengths * old_rate / rate)
                self.prepared[k] = Prepared(alignment.with_tree(tree), made, rate)

    def _training_set(self, grammar: Grammar, discriminative: bool) -> TrainingSet:
        ignored = evidence_tags([grammar]) if self.plan.ignore_annotation else ()
        alignments = [with_evidence(each.alignment, ignored) for each in self.prepared]
        free_lengths = {}
        for alignment, (_, made, rate) in zip(alignments, self.prepared, strict=True):
            if self.options.max_rounds == 0 and self.plan.fit_branches and alignment.tree:
                free_lengths[alignment] = np.arange(len(alignment.tree)) > 0
            elif made is not None and (rate or self.options.max_rounds == 0) and not discriminative:
                free_lengths[alignment] = made
        return TrainingSet(
            grammar, self.source.max_span, alignments, self.options, free_lengths, self._counted, discriminative
        )

    def _usable_set(self, grammar: Grammar | None, discriminative: bool) -> TrainingSet:
        """With no `grammar`, the source is expanded for the alignments, and again if any turn out to be unusable."""
        counted = [each.alignment for each in self.prepared]
        while True:
            if not self.prepared:
                raise XrateError("every alignment failed")
            current = grammar or self._expanded(counted)
            self._in_unit_of(current)
            data = self._training_set(current, discriminative)
            fatal = {fault.alignment: fault.error for fault in reversed(data.faults) if fault.is_fatal}
            pairs = list(zip(data.alignments, self.prepared, strict=True))
            if fatal:
                errors = (fatal[each].about(each.name, each.origin) for each in data.alignments if each in fatal)
                list(settled(errors, self.on_error))
                self.prepared = [prepared for read, prepared in pairs if read not in fatal]
            elif data.start is None:
                raise data.faults[0].error
            unused = {fault.alignment for fault in data.faults if fault.is_fatal or not any(fault.window.cuts)}
            usable = [prepared.alignment for read, prepared in pairs if read not in unused]
            if not fatal and (grammar or not self.source.reads_data or len(usable) >= len(counted)):
                _warn_of_left_out(data.faults)
                return data
            counted = usable or [each.alignment for each in self.prepared]

    def _fit(self, trainer: Trainer, reached: Round, is_best: bool = True) -> Fit:
        inputs = [each.alignment for each in self.prepared]
        return Fit(self.source, inputs, trainer, reached, tuple(self.scores), is_best)

    def _best_of(self, trainer: Trainer, rounds: Iterable[tuple[Round, bool]]) -> Fit:
        for latest, is_best in rounds:
            self.scores.append(latest.estimate.log_likelihood)
            if is_best:
                best = latest
            if self.on_round:
                self.on_round(self._fit(trainer, latest, is_best))
        return finished(self._fit(trainer, best))

    def _by_likelihood(self, grammar: Grammar | None) -> Fit:
        data = self._usable_set(grammar, discriminative=False)
        if data.undetermined and self.options.max_rounds != 0:
            cause = "no branch uses it, or fitted lengths do the same job"
            log.warning(f"{some_of(data.undetermined)} cannot be fitted, and is left out: {cause}")
        trainer = Trainer(data)
        fit = self._best_of(trainer, trainer.by_likelihood())
        if self.options.max_rounds is not None or self.options.scopes or not data.corpus.has_seams:
            return fit
        as_read = [replace(read, tree=new.tree) for read, new in zip(data.alignments, fit.alignments, strict=True)]
        if data.corpus.seams_hold(fit.grammar.models([])[0], as_read):
            return fit
        log.info("Training again in longer windows, since the fitted model remembers farther than they overlap")
        self.prepared = [old._replace(alignment=new) for old, new in zip(self.prepared, fit.alignments, strict=True)]
        return self._by_likelihood(fit.grammar.definition)

    def _train(self, shape: Grammar, grammar: Grammar | None) -> Fit:
        if not self.plan.is_only_discriminative(shape):
            fit = self._by_likelihood(grammar)
            if not self.options.discriminative:
                return fit
            grammar = fit.grammar.definition
            self.prepared = list(map(Prepared, fit.alignments))
        penalties = (self.options.penalty, shape.training.penalty, _DEFAULT_PENALTY)
        trainer = Trainer(self._usable_set(grammar, discriminative=True))
        return self._best_of(trainer, trainer.discriminatively(next(each for each in penalties if each is not None)))

    def run(self) -> Fit:
        if not self.prepared:
            raise XrateError("every alignment failed")
        shape = self._expanded([self.prepared[0].alignment])
        fits_gaps = shape.training.fit_gap_share and self.options.max_rounds != 0
        if self.options.discriminative or fits_gaps or self.plan.is_only_discriminative(shape):
            what = "(fit-gappy-columns)" if fits_gaps else "discriminative training"
            if not fits_gaps and not self.options.discriminative:
                what += f", which {shape.name} asks for,"
            ignored = evidence_tags([shape]) if self.plan.ignore_annotation else ()
            _require_annotation(shape, [with_evidence(each.alignment, ignored) for each in self.prepared], what)
        fit = self._train(shape, None)
        if fits_gaps:
            share = best_gap_share(fit.grammar, list(map(with_evidence, fit.alignments)))
            if share != shape.reading.max_gap_share:
                log.info(f"Training again, without the columns that are over {share:.0%} gaps")
                return self._train(shape, with_gap_share(self._expanded(fit.alignments), share))
        return fit


def finished(fit: Fit) -> Fit:
    """With the E-step of exactly the values to be written, and any fitted trees in substitutions per site."""
    data = fit.trainer.data
    reached = fit.reached
    if data.fits_all_lengths and data.options.max_rounds != 0:
        reached, rescaling = in_substitutions(data, reached)
        return replace(fit, reached=reached, rescaling=rescaling)
    if reached.values is reached.estimate.values:
        return fit
    return replace(
        fit, reached=replace(reached, estimate=data.corpus.estimate(reached.values, reached.estimate.lengths))
    )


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
    return TrainingRun(source, plan.prepare([source], alignments, on_error), plan, on_round, on_error).run()


def _fit_alone(source: PhyloGrammar, plan: TrainingPlan, alignment: Alignment) -> Fit | XrateError:
    def work(alignment: Alignment) -> Fit:
        fit = TrainingRun(source, plan.prepare([source], [alignment], None), plan, None, None).run()
        fit.log_likelihoods  # noqa: B018 - worked out here, where the data are
        return fit

    return attempt(work, alignment)


def fit_each(
    grammar: GrammarLike, alignments: AlignmentsLike, **keywords: Unpack[TrainingKeywords]
) -> Iterator[Fit | XrateError]:
    """Train on each alignment apart, on threads or on a cluster. Yield its fit or its error, in order."""
    source = as_grammar(grammar)
    plan = TrainingPlan.of(keywords)
    plan = replace(
        plan, trees=replace(plan.trees, on_tree=None, grammar=plan.trees.grammar and as_grammar(plan.trees.grammar))
    )
    data: Iterable[Alignment] = map(checked, alignments) if isinstance(alignments, Iterator) else as_data(alignments)
    if labels := getattr(data, "labels", None):
        data = labels.as_rows(data, source.expand(first_of(as_data(data)))[0])
    return distributed_map(partial(_fit_alone, source, plan), data, lambda _: False)
