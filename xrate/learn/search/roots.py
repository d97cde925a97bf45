"""The likeliest root, under a model whose likelihood depends on it."""

import numpy as np

from xrate.learn.search.joint_fit import JointFit
from xrate.learn.search.stages import FAIR_FIT
from xrate.model.editable_tree import rooted_above
from xrate.model.tree import Tree

_BRANCHES_SCORED = 200
_BRANCHES_FITTED = 4
_LEAST_GAIN = 0.05


def _nearest_branches(tree: Tree) -> list[int]:
    """The nodes below them. The root's own two branches are where it is already."""
    depths = [0] * len(tree)
    for node in range(1, len(tree)):
        depths[node] = depths[tree.parents[node]] + 1
    return [node for node in np.argsort(depths, kind="stable").tolist() if depths[node] > 1][:_BRANCHES_SCORED]


def with_likeliest_root(fit: JointFit) -> JointFit:
    """From a rooted tree. Each step scores the root on the middle of other branches, and fits the best few in full."""
    fit = fit.fitted(FAIR_FIT)
    while True:
        trees = [rooted_above(fit.tree, node) for node in _nearest_branches(fit.tree)]
        trees.sort(key=lambda tree: -fit.on_tree(tree).score)
        best = max(
            (fit.on_tree(tree).fitted(FAIR_FIT) for tree in trees[:_BRANCHES_FITTED]), key=lambda each: each.score
        )
        if not best.score > fit.score + _LEAST_GAIN:
            return fit
        fit = best
