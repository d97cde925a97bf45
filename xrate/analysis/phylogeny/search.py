"""The maximum-likelihood tree of one alignment, from the choice of a model to the support of its branches."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from xrate.analysis.alignments import AlignmentsLike, Genome, as_data, as_tree
from xrate.analysis.arguments import PathLike, require_counts
from xrate.analysis.loading import GrammarLike
from xrate.analysis.phylogeny.checkpoint import Checkpoint
from xrate.analysis.phylogeny.model_choice import Candidate, choose_model
from xrate.analysis.phylogeny.model_strings import parse_model
from xrate.analysis.phylogeny.results import PartitionModel, Phylogeny
from xrate.analysis.phylogeny.rivals import compare_trees, read_rivals
from xrate.analysis.phylogeny.rows import identical_rows, rooted_on, splits_of, with_twins
from xrate.analysis.phylogeny.subjects import Subject, first_fit, first_tree, require_searchable, subjects_of
from xrate.analysis.trees import TreeOptions
from xrate.formats.files import file_stem
from xrate.formats.newick import format_newick
from xrate.formats.partitions import check_partitions, read_partitions
from xrate.formats.trees import named_like_rows
from xrate.learn.branch_lengths import SHORTEST, TOLERANCE
from xrate.learn.options import SEED
from xrate.learn.search import stages, support
from xrate.learn.search.joint_fit import JointFit
from xrate.learn.search.partition import Partition
from xrate.learn.search.roots import with_likeliest_root
from xrate.learn.search.stages import Stage
from xrate.model.alignment import Alignment
from xrate.model.editable_tree import rooted_at_midpoint
from xrate.model.errors import AlignmentError, TreeError, XrateError, suggestion
from xrate.model.tree import Tree

log = logging.getLogger("xrate")

OnProgress = Callable[[str, int | None], object]

_MOST_REPLICATES = 100_000


def _only_alignment(given: AlignmentsLike, tree: Tree | PathLike | None, partitions: PathLike | None) -> Alignment:
    data = as_data(given)
    if isinstance(data, Genome) or len(data) != 1:
        raise XrateError("a search is of one alignment, and not of a MAF")
    (alignment,) = data
    if alignment.origin.path:
        alignment = alignment.with_default_name(file_stem(alignment.origin.path))
    start = as_tree(tree)
    if start is not None:
        alignment = alignment.with_tree(named_like_rows(start, list(alignment.rows)))
    if partitions:
        alignment = replace(alignment, partitions=read_partitions(str(partitions), alignment.width))
    if alignment.partitions:
        check_partitions(alignment.partitions, alignment.width, alignment.origin)
    return alignment


def _outgroup_rows(outgroup: str | Iterable[str], alignment: Alignment) -> set[str]:
    """Commas part the names, unless they are in a row's own."""
    names: set[str] = set()
    for given in [outgroup] if isinstance(outgroup, str) else outgroup:
        names.update([given] if given in alignment.rows else map(str.strip, given.split(",")))
    for name in sorted(names.difference(alignment.rows)):
        cause = f"{alignment.name} has no row {name!r} for the outgroup{suggestion(name, alignment.rows)}"
        raise AlignmentError(cause, alignment.origin)
    return names


class _Search:
    """`rows` are those that are not set aside as `twins`, in the order of their names."""

    def __init__(
        self, subjects: list[Subject], trees: TreeOptions, fixed: bool, seed: int, on_progress: OnProgress
    ) -> None:
        self.subjects = subjects
        self.fixed = fixed
        self.seed = seed
        self.on_progress = on_progress
        self.shortest = SHORTEST if trees.min_branch is None else trees.min_branch
        self.candidates: list[list[Candidate]] = [[] for _ in subjects]
        self.alignment = subjects[0].alignment
        if fixed and self.alignment.tree is None:
            raise TreeError("--fixed needs a tree: give one with --newick", self.alignment.origin)
        for subject in subjects:
            require_searchable(subject.grammar, self.alignment.tree, list(self.alignment.rows), fixed)
        self.twins = {} if fixed else identical_rows((each.alignment, each.grammar.alphabet) for each in subjects)
        self.rows = sorted(self.alignment.rows.keys() - self.twins.keys())
        self.start = first_tree(subjects, self.rows, trees)

    def _partitions(self) -> list[Partition]:
        return [subject.partition(self.rows, self.start) for subject in self.subjects]

    @property
    def has_own_start(self) -> bool:
        return self.alignment.tree is not None

    def _with_chosen_models(self, fit: JointFit) -> JointFit:
        is_whole = len(self.subjects) == 1
        branches = _branch_count(with_twins(fit.tree, self.twins, 0.0))
        chosen = []
        for number, (subject, partition) in enumerate(zip(self.subjects, fit.partitions, strict=True)):
            assert subject.model
            alone = replace(fit, partitions=[partition])
            on_fit = partial(self.on_progress, "Models", None)
            model, best, self.candidates[number] = choose_model(subject.model, alone, is_whole, branches, on_fit)
            self.subjects[number] = subject.under(model)
            chosen.append(best)
        in_time = chosen[0].problem.tree
        return JointFit.starting([each.on_tree(in_time) for each in chosen], self.shortest).fitted(stages.FAIR_FIT)

    def _first_stage(self, chooses_model: bool, checkpoint: Checkpoint) -> Stage:
        stored = checkpoint.stored
        if stored.models:
            log.info(f"Going on from round {stored.rounds} of {checkpoint.path}")
            if chooses_model:
                self.subjects = list(map(Subject.under, self.subjects, map(parse_model, stored.models)))
                self.candidates = [list(map(Candidate._make, table)) for table in stored.candidates]
            return checkpoint.stage(self._partitions(), self.shortest)
        fit = first_fit(self._partitions(), self.shortest)
        fit = fit.fitted(stages.FAIR_FIT) if self.fixed else stages.first_optimum(fit, self.seed, self.has_own_start)
        stage = Stage(self._with_chosen_models(fit) if chooses_model else fit)
        stored.models = [str(each.model or each.grammar.name) for each in self.subjects]
        stored.candidates = self.candidates
        checkpoint.keep_stage(stage)
        return stage

    def last_stage(self, chooses_model: bool, effort: stages.Effort, checkpoint: Checkpoint) -> Stage:
        stage = self._first_stage(chooses_model, checkpoint)
        if self.fixed:
            return stage
        ambiguity_cost = sum(partition.ambiguity_cost() for partition in stage.fit.partitions)
        for later in stages.later_stages(stage, effort, self.seed, [] if self.has_own_start else [self.start]):
            if not later.idle or not stage.rounds:
                log.info(f"Round {later.rounds}: log-likelihood {later.fit.score + ambiguity_cost:.1f}")
            checkpoint.keep_stage(later)
            for _ in range(stage.rounds, later.rounds):
                self.on_progress("Rounds", None)
            stage = later
        return stage

    def rooted_and_fitted(self, fit: JointFit, outgroup: set[str], midpoint: bool) -> JointFit:
        if midpoint or not fit.depends_on_root:
            fit = fit.fitted(TOLERANCE)
        if outgroup:
            fit = fit.on_tree(rooted_on(fit.tree, {self.twins.get(name, name) for name in outgroup}))
        elif midpoint:
            fit = fit.on_tree(rooted_at_midpoint(fit.tree))
        elif fit.depends_on_root and not (self.fixed and not fit.tree.is_unrooted):
            fit = with_likeliest_root(fit.on_tree(rooted_at_midpoint(fit.tree)))
        return fit.fitted(TOLERANCE) if fit.depends_on_root else fit

    def full_bootstrap(self, fit: JointFit, count: int, checkpoint: Checkpoint) -> support.Supports:
        tree = stages.unrooted(fit)
        own = set(tree.splits())
        first, counts = checkpoint.replicates(count)
        for done, splits in enumerate(support.full_replicates(fit, range(first, count), self.seed), first + 1):
            counts.update(own.intersection(splits))
            checkpoint.keep_replicates(done, counts, is_last=done == count)
            self.on_progress("Replicates", count - first)
        return support.shares_of(tree, counts, count)

    def labelled_tree(
        self, fit: JointFit, supports: Mapping[str, support.Supports]
    ) -> tuple[Tree, dict[str, np.ndarray]]:
        """With all the rows. A name that the user gave an inner node stays, in place of its label."""
        tree = with_twins(fit.tree, self.twins, self.shortest)
        splits = splits_of(tree, self.rows)
        by_node = {kind: np.array([found.get(split, np.nan) for split in splits]) for kind, found in supports.items()}
        rows = zip(*by_node.values(), strict=True)
        labels = tuple("" if np.isnan(row).any() else "/".join(f"{value:.3g}" for value in row) for row in rows)
        return replace(tree, supports=labels), by_node

    def on_all_rows(self, fit: JointFit, tree: Tree) -> tuple[list[PartitionModel], JointFit]:
        """Each partition's model, in the tree's unit; and all of them together, with nothing left free but lengths."""
        models = []
        held = []
        for subject, partition, candidates in zip(self.subjects, fit.partitions, self.candidates, strict=True):
            grammar, parameters = partition.in_unit(fit.time_unit)
            alignment = subject.alignment.with_tree(tree)
            whole = Partition(grammar, alignment, subject.source.max_span, None, subject.variable_only)
            held.append(whole)
            models.append(
                PartitionModel(
                    name=subject.name,
                    model=str(subject.model or grammar.name),
                    grammar=subject.source.holding(grammar),
                    alignment=alignment,
                    columns=subject.columns,
                    log_likelihood=whole.score() + whole.ambiguity_cost(),
                    speed=whole.rate(),
                    parameters=parameters,
                    candidates=candidates,
                )
            )
        return models, JointFit(held, tree, 1.0, self.shortest)


def _branch_count(tree: Tree, has_root: bool = False) -> int:
    """The two branches of a root are one, unless the model can tell where it lies."""
    return len(tree) - 1 - (len(tree.children[0]) == 2 and not has_root)


def search_tree(
    alignment: AlignmentsLike,
    model: str | None = None,
    *,
    grammar: GrammarLike | None = None,
    fix: Mapping[str, float | None] | None = None,
    partitions: PathLike | None = None,
    tree: Tree | PathLike | None = None,
    fixed: bool = False,
    fast: bool = False,
    alrt: bool = True,
    bootstrap: int = 0,
    full_bootstrap: int = 0,
    compare: PathLike | Sequence[Tree] | None = None,
    outgroup: str | Iterable[str] = (),
    midpoint: bool = False,
    ignore_annotation: bool = False,
    trees: TreeOptions | None = None,
    seed: int = SEED,
    checkpoint: PathLike | None = None,
    on_progress: OnProgress | None = None,
) -> Phylogeny:
    """The maximum-likelihood tree under a `model` such as "GTR+G4", under any `grammar`, or under the best by BIC.

    The keywords are the options of `xtree`. The search starts from `tree`, or from the alignment's own if it has one.
    Of `trees`, only `attach`, `drop_unplaced` and `min_branch` apply. `on_progress` is called after each step, with
    the name of such steps and their number, if that is known.
    """
    require_counts(bootstrap=bootstrap, full_bootstrap=full_bootstrap, seed=seed)
    if max(bootstrap, full_bootstrap) > _MOST_REPLICATES:
        raise XrateError(f"a bootstrap can have at most {_MOST_REPLICATES:,} replicates")
    if outgroup and midpoint:
        raise XrateError("give only one of --outgroup and --midpoint")
    on_progress = on_progress or (lambda title, total: None)
    given = _only_alignment(alignment, tree, partitions)
    options = trees or TreeOptions()
    trees = TreeOptions(attach=options.attach, drop_unplaced=options.drop_unplaced, min_branch=options.min_branch)
    subjects = subjects_of(given, model, grammar, fix or {}, trees, ignore_annotation)
    has_lineages = any(each.grammar.hybrids for each in subjects)
    if has_lineages and (bootstrap or full_bootstrap or compare):
        raise XrateError("a grammar that differs between lineages fits one tree only, so it cannot judge others")
    outgroup_rows = _outgroup_rows(outgroup, subjects[0].alignment)
    rivals = [] if compare is None else read_rivals(compare, subjects[0].alignment)

    models = [(str(each.model or each.grammar.name), each.columns.tolist()) for each in subjects]
    source = subjects[0].source
    values = subjects[0].grammar.parameters.values if grammar else fix or {}
    settings = sorted(source.fixed), sorted(values.items()), source.max_span
    how = model is None, fixed, fast, seed, sorted(outgroup_rows), midpoint, ignore_annotation, trees.min_branch
    job = subjects[0].alignment.digest, given.digest, given.tree and format_newick(given.tree), models, settings, how
    saved = Checkpoint(None if checkpoint is None else str(checkpoint), job)

    search = _Search(subjects, trees, fixed, seed, on_progress)
    stage = search.last_stage(model is None and grammar is None, stages.FAST if fast else stages.FULL, saved)
    fit = search.rooted_and_fitted(stage.fit, outgroup_rows, midpoint)
    supports = {}
    if alrt and not has_lineages:
        supports["alrt"] = support.sh_alrt(fit, seed)
    if bootstrap:
        on_round = partial(on_progress, "Bootstrap rounds", support.BOOTSTRAP_ROUNDS)
        supports["bootstrap"] = support.resampled_bootstrap(fit, bootstrap, seed, on_round)
    if full_bootstrap:
        supports["full_bootstrap"] = search.full_bootstrap(fit, full_bootstrap, saved)

    found, by_node = search.labelled_tree(fit, supports)
    fitted_models, held = search.on_all_rows(fit, found)
    return Phylogeny(
        alignment=replace(given, rows={name: given.rows[name] for name in search.alignment.rows}).with_tree(found),
        tree=found,
        partitions=fitted_models,
        free_parameters=fit.free_parameters + _branch_count(found, fit.depends_on_root),
        sites=sum(each.site_count for each in fit.partitions),
        rounds=stage.rounds,
        supports=by_node,
        identical=search.twins,
        tests=compare_trees(held, rivals, seed) if rivals else (),
    )
