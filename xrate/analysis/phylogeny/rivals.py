"""Other trees, tested against the one that was found."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xrate.analysis.arguments import PathLike
from xrate.analysis.phylogeny.results import TreeTest
from xrate.analysis.rooting import suited
from xrate.analysis.trees import unplaced_rows
from xrate.formats.files import display_path, read_text
from xrate.formats.trees import named_like_rows, parse_trees
from xrate.learn.branch_lengths import TOLERANCE
from xrate.learn.search.joint_fit import JointFit
from xrate.learn.search.roots import with_likeliest_root
from xrate.learn.search.rounds import Explorer
from xrate.learn.search.stages import unrooted
from xrate.learn.search.topology_test import au_test
from xrate.model.alignment import Alignment
from xrate.model.editable_tree import rooted_at_midpoint
from xrate.model.errors import NOWHERE, Origin, TreeError, some_of
from xrate.model.tree import Tree

_FIRST_LENGTH = 0.05


def read_rivals(source: PathLike | Sequence[Tree], alignment: Alignment) -> list[Tree]:
    """Each must have every row as a leaf. Other leaves are dropped."""
    origin = NOWHERE
    if isinstance(source, str | os.PathLike):
        origin = Origin(display_path(os.fspath(source)))
        source = parse_trees(read_text(os.fspath(source)), origin)
    rivals = []
    for number, given in enumerate(source, 1):
        tree = named_like_rows(given, list(alignment.rows))
        names = tuple("" if below else name for name, below in zip(tree.names, tree.children, strict=True))
        tree = replace(tree, names=names, supports=())
        if lacking := unplaced_rows(alignment, tree):
            raise TreeError(f"tree {number} of those to compare lacks {some_of(lacking)}", origin)
        rivals.append(suited(tree, alignment, []))
    return rivals


def _with_lengths(fit: JointFit, tree: Tree) -> JointFit:
    """The given lengths may be missing, or in any unit, so they are not used."""
    rival = fit.on_tree(tree.with_lengths(np.append(np.nan, np.full(len(tree) - 1, _FIRST_LENGTH)))).fitted(TOLERANCE)
    if fit.depends_on_root and tree.is_unrooted:
        return with_likeliest_root(rival.on_tree(rooted_at_midpoint(rival.tree))).fitted(TOLERANCE)
    return rival


def compare_trees(fit: JointFit, rivals: Sequence[Tree], seed: int) -> list[TreeTest]:
    """The fit's own tree comes first. Only the lengths of the others are fitted."""
    fits = [fit, *(_with_lengths(fit, tree) for tree in rivals)]
    by_pattern = np.array([Explorer(fit.sites).site_logs(unrooted(each)) for each in fits])
    scores = np.array([each.score for each in fits]) + sum(each.ambiguity_cost() for each in fit.partitions)
    p_values = au_test(scores, fit.by_site(by_pattern), np.random.default_rng(seed))
    names = ["found", *map(str, range(1, len(fits)))]
    losses = (scores.max() - scores).tolist()
    return list(map(TreeTest, names, (each.tree for each in fits), scores.tolist(), losses, p_values))
