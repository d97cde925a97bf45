"""Giving each alignment a usable tree: neighbour joining, branch lengths and grafting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from xrate.formats.rows import row_name
from xrate.infer.diagnosis import explain_impossible
from xrate.infer.model import Model
from xrate.infer.problem import Problem
from xrate.learn.branch_lengths import LengthLimits, fit_under_chain, fit_under_grammar
from xrate.model.alignment import Alignment
from xrate.model.errors import GrammarError, TreeError, some_of
from xrate.model.grammar import Grammar
from xrate.model.tree import Tree
from xrate.phylo.distances import DistanceModel
from xrate.phylo.neighbor_joining import joining_bytes, neighbor_joining
from xrate.phylo.placement import GRAFT_TIMES, attach_row
from xrate.phylo.process import Process
from xrate.phylo.sites import Columns, Sites, tiled_sites
from xrate.phylo.topology import Topology
from xrate.runtime.memory import usable_memory
from xrate.runtime.threads import parallel_map


@dataclass(frozen=True)
class TreeOptions:
    """A missing tree is always built and missing lengths are always fitted. `refit` fits every length."""

    refit: bool = False
    point_sub: bool = False
    attach: bool = False
    limits: LengthLimits = LengthLimits()  # noqa: RUF009
    band: int | None = None


class TreeModel:
    """A tree grammar. Its point-substitution chain is the first of one column or, if none is, the first narrowest."""

    def __init__(self, grammar: Grammar, options: TreeOptions) -> None:
        if not grammar.chains:
            raise GrammarError("the grammar has no chain, so it cannot estimate a tree", grammar.origin)
        self.grammar, self.options, self.model = grammar, options, Model(grammar, options.band)
        self.chain = min(grammar.chains, key=lambda chain: chain.space.width)
        self.process: Process = self.model.as_written.processes[grammar.chains.index(self.chain)]

    @cached_property
    def _distances(self) -> DistanceModel:
        return DistanceModel(self.process, self.chain.space.size, self.options.limits.longest)

    def _sites(self, alignment: Alignment) -> tuple[Sites, np.ndarray, np.ndarray]:
        sites, uses = tiled_sites(
            Columns(alignment.encode(self.grammar.alphabet), self.grammar.alphabet), self.chain.space.width
        )
        return sites, sites.vectors(self.chain.space.size), uses

    def join_neighbors(self, alignment: Alignment) -> Tree:
        rows, states = len(alignment.rows), self.chain.space.size
        if (needed := joining_bytes(rows) + DistanceModel.table_bytes(states)) > usable_memory():
            cause = f"building a tree for {rows:,} rows and {states:,} states needs {needed / 1e9:,.0f} GB of memory"
            raise TreeError(f"{alignment.name}: {cause}; give a tree with --newick", alignment.origin)
        sites, _, uses = self._sites(alignment)
        tree = neighbor_joining(self._distances.distances(sites, uses), list(alignment.rows))
        return tree.with_lengths(np.clip(tree.lengths, self.options.limits.shortest, self.options.limits.longest))

    def fit_lengths(self, alignment: Alignment, tree: Tree) -> Tree:
        limits = replace(self.options.limits, only_missing=not self.options.refit)
        if not (self.options.point_sub or self.grammar.training.point_sub):
            if fitted := fit_under_grammar(
                Problem(self.model, alignment.with_tree(tree)), self.model.as_written, limits
            ):
                return fitted
            if self.grammar.reading.require_parse:
                raise explain_impossible(
                    self.model.as_written, alignment.with_tree(tree.with_lengths(np.ones(len(tree))))
                )
        return fit_under_chain(
            tree, Topology(tree, list(alignment.rows)), self.process, *self._sites(alignment), limits
        )

    def attach_rows(self, alignment: Alignment, tree: Tree) -> Tree:
        limits, rows, placed = self.options.limits, list(alignment.rows), set(tree.names)
        sites, times = self._sites(alignment), np.geomspace(max(limits.shortest, 1e-6), limits.longest, GRAFT_TIMES)
        for name in (name for name in rows if name not in placed):
            tree = attach_row(tree, rows, name, self.process, *sites, times)
        return tree


def _spelt_like_rows(tree: Tree, alignment: Alignment) -> Tree:
    """In Newick, 'Homo sapiens' and Homo_sapiens are one name, and a row can have only the second."""
    wanted = alignment.rows.keys() - set(tree.names)
    if not wanted:
        return tree
    return replace(tree, names=tuple(row_name(name) if row_name(name) in wanted else name for name in tree.names))


def check_names(alignment: Alignment, tree: Tree) -> None:
    """Rows outside the tree are allowed, and so are leaves without rows. Both at once mean misspelt names."""
    tree = _spelt_like_rows(tree, alignment)
    named = {*tree.names, *tree.display_names}
    strays = [name for name in alignment.rows if name not in named]
    empty = [tree.display_names[leaf] for leaf in tree.leaves if tree.names[leaf] not in alignment.rows]
    if strays and empty:
        details = f"the tree lacks {some_of(strays)}, and there is no row for {some_of(empty)}"
        raise TreeError(f"the names in {alignment.name} disagree: {details}", alignment.origin)


def _at_least(tree: Tree, shortest: float) -> Tree:
    if not (tree.lengths[1:] < shortest).any():
        return tree
    return tree.with_lengths(np.concatenate([tree.lengths[:1], np.maximum(tree.lengths[1:], shortest)]))


def estimate_trees(
    alignments: Sequence[Alignment], grammar_for: Callable[[Sequence[Alignment]], Grammar], options: TreeOptions
) -> list[Alignment]:
    """`grammar_for` is asked only when needed, and again once there are trees for its macros to see.

    An alignment whose tree needed nothing comes back as the same object.
    """
    models: dict[Grammar, TreeModel] = {}

    def apply(
        wanted: Callable[[Alignment], bool], change: Callable[[TreeModel, Alignment, Tree], Tree]
    ) -> list[Alignment]:
        if not any(map(wanted, current)):
            return current
        if (grammar := grammar_for(current)) not in models:
            models[grammar] = TreeModel(grammar, options)

        def changed(each: Alignment) -> Alignment:
            return each.with_tree(change(models[grammar], each, each.tree)) if wanted(each) else each  # type: ignore[arg-type]

        return list(parallel_map(changed, current, models[grammar].model.is_light))

    def needs_lengths(each: Alignment) -> bool:
        return (
            each.tree is not None
            and len(each.tree) > 1
            and (options.refit or bool(np.isnan(each.tree.lengths[1:]).any()))
        )

    def has_strays(each: Alignment) -> bool:
        return options.attach and each.tree is not None and not set(each.rows) <= set(each.tree.names)

    current = []
    for each in alignments:
        if each.tree is None and len(each.rows) == 1:
            each = each.with_tree(Tree((-1,), tuple(each.rows), np.array([np.nan])))
        elif each.tree is not None:
            if not options.attach:
                check_names(each, each.tree)
            tree = _spelt_like_rows(each.tree, each)
            if (raised := _at_least(tree, options.limits.shortest)) is not tree:
                each = each.with_tree(raised)
            elif tree is not each.tree:
                each = replace(each, tree=tree)  # the Newick text still holds
        current.append(each)
    current = apply(lambda each: each.tree is None, lambda model, each, _: model.join_neighbors(each))
    current = apply(needs_lengths, TreeModel.fit_lengths)
    return apply(has_strays, TreeModel.attach_rows)
