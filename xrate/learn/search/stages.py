"""The course of a search, as stages from any of which it can go on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from xrate.learn.search.climbing import NEAR, WIDE
from xrate.learn.search.joint_fit import JointFit
from xrate.learn.search.rounds import KINDS_OF_ROUND, Explorer, Found
from xrate.model.editable_tree import rooted_at_midpoint
from xrate.model.tree import Tree
from xrate.phylo.unrooted import UnrootedTree

# All of these are in nats.
_ROUGH_LENGTHS = 50.0
_ROUGH_FIT = 5.0
FAIR_FIT = 0.5
_SAME_SCORE = 0.1

_FIRST_ROUND = 1  # the first parsimony tree has the number before


class Effort(NamedTuple):
    """A search ends after `most_rounds`, or once it has lost its `patience`.

    That falls by one with each round that gains nothing, and by two if the round even ends as high as the best tree.
    """

    patience: int
    most_rounds: int


FULL = Effort(patience=18, most_rounds=150)
FAST = Effort(patience=2, most_rounds=3)


class Stage(NamedTuple):
    """The best `fit` after so many `rounds`. `idle` is the patience that has been used since the last gain."""

    fit: JointFit
    rounds: int = 0
    idle: int = 0


def unrooted(fit: JointFit) -> UnrootedTree:
    return UnrootedTree.from_tree(fit.tree, fit.rows)


def _refitted(fit: JointFit, found: Found, tolerance: float) -> JointFit:
    tree = found.tree.to_tree(fit.rows)
    return fit.on_tree(rooted_at_midpoint(tree) if fit.depends_on_root else tree).fitted(tolerance)


def first_optimum(fit: JointFit, seed: int, keeps_start: bool) -> JointFit:
    """The optimum that is reached from the fit's own tree or, if that starts higher, from a parsimony tree."""
    explorer = Explorer(fit.sites)
    starts = [unrooted(fit)]
    if not keeps_start:
        starts.append(explorer.parsimony.tree(np.random.default_rng([seed, 0])))
    smoothed = [explorer.smoothed(start, _ROUGH_LENGTHS) for start in starts]
    fit = _refitted(fit, max(smoothed, key=lambda each: each.score), _ROUGH_FIT)
    return _refitted(fit, Explorer(fit.sites).climbed(unrooted(fit), NEAR), FAIR_FIT)


def _next_stage(stage: Stage, seed: int, others: Sequence[Tree]) -> Stage:
    fit = stage.fit
    explorer = Explorer(fit.sites)
    best = explorer.smoothed(unrooted(fit), np.inf)
    top = best if stage.rounds else explorer.climbed(best.tree, WIDE)
    numbers = range(stage.rounds + _FIRST_ROUND, stage.rounds + _FIRST_ROUND + KINDS_OF_ROUND)
    found = explorer.rounds(top.tree, seed, numbers)
    found += [explorer.climbed(UnrootedTree.from_tree(tree, fit.rows)) for tree in others]
    fused = explorer.fused([top, *found])

    if fused.score > best.score + _SAME_SCORE / 2:
        refitted = _refitted(fit, fused, FAIR_FIT)
        if refitted.score > fit.score:
            fit = refitted
    if fused.score > best.score + _SAME_SCORE and fit is not stage.fit:
        return Stage(fit, stage.rounds + KINDS_OF_ROUND)
    agreeing = sum(each.score > best.score - _SAME_SCORE for each in found)
    return Stage(fit, stage.rounds + KINDS_OF_ROUND, stage.idle + len(found) + agreeing)


def later_stages(stage: Stage, effort: Effort, seed: int, others: Sequence[Tree] = ()) -> Iterator[Stage]:
    """`others` are more trees to start from, in the first rounds."""
    while stage.idle < effort.patience and stage.rounds < effort.most_rounds and len(stage.fit.rows) > 3:
        stage = _next_stage(stage, seed, () if stage.rounds else others)
        yield stage
