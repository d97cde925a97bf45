"""Leaving a local optimum: each round climbs from somewhere else, and the best parts of what it finds are kept."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from xrate.learn.search.climbing import NEAR, WIDE, Climber, OnTrial, Reach
from xrate.learn.search.fusion import fuse
from xrate.phylo.parsimony import Parsimony
from xrate.phylo.tree_likelihood import PackedSites, TreeLikelihood
from xrate.phylo.unrooted import UnrootedTree
from xrate.runtime.lazy import lazy
from xrate.runtime.threads import parallel_map

R = TypeVar("R")

_SHARE_OF_SITES_KEPT = 0.3
_SHARE_OF_BRANCHES_SHAKEN = 0.5

KINDS_OF_ROUND = 3


class Found(NamedTuple):
    tree: UnrootedTree
    score: float


class Explorer:
    """Searches under one fixed model. Each result depends only on its arguments, and so not on threads."""

    def __init__(self, sites: PackedSites) -> None:
        self.sites = sites

    @lazy
    def parsimony(self) -> Parsimony:
        return Parsimony(self.sites.blocks)

    def climber(self, tree: UnrootedTree, on_trial: OnTrial | None = None) -> Climber:
        return Climber(TreeLikelihood(self.sites, tree), on_trial)

    def site_logs(self, tree: UnrootedTree) -> np.ndarray:
        likelihood = TreeLikelihood(self.sites, tree)
        likelihood.score()
        return likelihood.site_logs()

    def smoothed(self, tree: UnrootedTree, least_gain: float) -> Found:
        climber = self.climber(tree)
        climber.smooth(least_gain)
        return Found(climber.tree, climber.score)

    def climbed(self, tree: UnrootedTree, reach: Reach = NEAR, on_trial: OnTrial | None = None) -> Found:
        climber = self.climber(tree, on_trial)
        climber.climb(reach)
        return Found(climber.tree, climber.score)

    def _drifted(self, tree: UnrootedTree, rng: np.random.Generator) -> UnrootedTree:
        """After one pass of moves on a sample of the sites, as in the ratchet of Nixon (1999)."""
        climber = self.climber(tree)
        weights = np.concatenate([block.weights for block in self.sites.blocks])
        climber.likelihood.reweigh(rng.poisson(_SHARE_OF_SITES_KEPT * weights.clip(0)).astype(float))
        climber.smooth(np.inf)
        climber.regraft(NEAR)
        return climber.tree

    def _shaken(self, tree: UnrootedTree, rng: np.random.Generator) -> UnrootedTree:
        shaken = tree.copy()
        inner = shaken.inner_branches()
        for branch in rng.choice(inner, round(_SHARE_OF_BRANCHES_SHAKEN * len(inner))).astype(int):
            shaken.interchange(branch, int(rng.integers(2)))
        return shaken

    def start(self, best: UnrootedTree, seed: int, number: int) -> UnrootedTree:
        """Rounds take turns to start from a new parsimony tree, and from the best one disturbed in two ways."""
        rng = np.random.default_rng([seed, number])
        kind = number % KINDS_OF_ROUND
        if kind == 0:
            return self.parsimony.tree(rng)
        return self._drifted(best, rng) if kind == 1 else self._shaken(best, rng)

    def map(self, work: Callable[[int], R], numbers: Iterable[int]) -> Iterable[R]:
        return parallel_map(work, numbers, lambda _: not self.sites.suits_threads)

    def rounds(self, best: UnrootedTree, seed: int, numbers: Iterable[int]) -> list[Found]:
        return list(self.map(lambda number: self.climbed(self.start(best, seed, number)), numbers))

    def fused(self, found: Sequence[Found], reach: Reach = WIDE) -> Found:
        """The best of these, with any better regions of the others. The first must be an optimum within `reach`."""
        first, *others = found
        best = max(others, key=lambda each: each.score, default=first)
        base = best if best.score > first.score + 0.1 else first
        climber = self.climber(base.tree)
        climber.score = climber.likelihood.score()
        climber.unsettled.clear()
        if base is not first:
            old_splits = set(first.tree.splits())
            climber.unsettle(branch for branch, split in enumerate(base.tree.splits()) if split not in old_splits)
        for other in found:
            if other is not base:
                fuse(climber, other.tree)
        if climber.unsettled:
            climber.climb(reach)
        return Found(climber.tree, climber.score)
