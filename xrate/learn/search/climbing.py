"""Hill climbing on trees, by subtree pruning and regrafting (SPR) and by nearest-neighbour interchange (NNI)."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from xrate.phylo.tree_likelihood import Graft, TreeLikelihood
from xrate.phylo.unrooted import UnrootedTree

# All of these are in nats.
LEAST_GAIN = 0.01
_LENGTH_TOLERANCE = 0.01
_WORTH_MORE_FITTING = 1.0
_HOPELESS_INTERCHANGE = 10.0

OnTrial = Callable[[TreeLikelihood, float], object]


class Reach(NamedTuple):
    """How far a subtree looks for a better place.

    It looks at all within `radius` branches, and beyond that while it loses less than `cutoff` nats. At most `trials`
    of those that lose less than `margin` get their lengths fitted.
    """

    radius: int
    cutoff: float
    margin: float
    trials: int


NEAR = Reach(radius=1, cutoff=10.0, margin=2.0, trials=1)
WIDE = Reach(radius=3, cutoff=40.0, margin=15.0, trials=3)


class Climber:
    """Changes the tree of `likelihood`, whose log-likelihood is `score`. `on_trial` sees each tree that is fitted."""

    def __init__(self, likelihood: TreeLikelihood, on_trial: OnTrial | None = None) -> None:
        self.likelihood = likelihood
        self.tree = likelihood.tree
        self.on_trial = on_trial
        self.score = -float("inf")
        self.unsettled = set(range(len(self.tree.branches)))  # nodes whose subtrees may have better places

    def fit(self, branches: Sequence[int]) -> float:
        return self.likelihood.fit(branches, _LENGTH_TOLERANCE)

    def smooth(self, least_gain: float = 1.0) -> None:
        """Fit every length, until a pass over them gains less than this."""
        order = [branch for branch, _ in self.tree.walk()]
        before, self.score = self.score, self.fit(order)
        while self.score > before + least_gain:
            before, self.score = self.score, self.fit(order)

    def unsettle(self, branches: Iterable[int]) -> None:
        """The nodes at the ends of these branches, and their neighbours."""
        tree = self.tree
        nodes = tree.ends[list(branches)].ravel()
        self.unsettled.update(tree.ends[tree.branches[nodes[nodes >= tree.leaf_count]]].ravel().tolist())

    def undo(self, before: UnrootedTree, changed: Sequence[int]) -> None:
        self.tree.take(before)
        self.likelihood.forget(changed)

    def settle(self, score: float, before: UnrootedTree, changed: Sequence[int]) -> bool:
        """Keep a change that gave this score if it is a gain, and otherwise undo it."""
        if self.on_trial:
            self.on_trial(self.likelihood, score)
        if not score > self.score + LEAST_GAIN:
            self.undo(before, changed)
            return False
        self.score = score
        self.unsettle(changed)
        return True

    def _try_graft(self, pruned: int, node: int, graft: Graft) -> bool:
        before = self.tree.copy()
        joined, freed = self.tree.regraft(pruned, node, graft.target)
        changed = [joined, *graft.path, graft.target, freed]
        self.likelihood.forget(changed)
        score = self.fit([pruned, graft.target, freed])
        if score > self.score - _WORTH_MORE_FITTING:
            score = self.fit([joined, graft.target, freed, pruned])
        return self.settle(score, before, [pruned, *changed])

    def _move_a_subtree(self, node: int, reach: Reach) -> None:
        for pruned in self.tree.branches[node].tolist():
            floor, least = self.score - reach.cutoff, self.score - reach.margin
            for graft in self.likelihood.grafts(pruned, node, reach.radius, floor, least, reach.trials):
                if self._try_graft(pruned, node, graft):
                    return

    def regraft(self, reach: Reach) -> None:
        """One pass over the unsettled nodes."""
        for _, node in self.tree.walk():
            if node in self.unsettled:
                self.unsettled.remove(node)
                if node >= self.tree.leaf_count:
                    self._move_a_subtree(node, reach)
        self.unsettled.discard(0)

    def interchanged(self, branch: int, choice: int, hopeless: float) -> tuple[float, list[int]]:
        """Make an interchange, and fit its five branches, unless the first shows that it loses more than `hopeless`.

        The score and the five are returned.
        """
        self.likelihood.score(branch)  # to turn the messages here
        five = [branch, *self.tree.interchange(branch, choice)]
        score = self.fit([branch])
        if score > self.score - hopeless:
            score = self.fit([*five[1:], branch])
        return score, five

    def interchange(self) -> None:
        """One pass over the inner branches."""
        for branch in self.tree.inner_branches():
            for choice in range(2):
                before = self.tree.copy()
                score, five = self.interchanged(branch, choice, _HOPELESS_INTERCHANGE)
                if self.settle(score, before, five):
                    break

    def climb(self, reach: Reach) -> None:
        """Until no unsettled subtree has a better place, and no interchange gains."""
        self.smooth()
        while self.unsettled:
            before = self.score
            self.regraft(reach)
            if not self.unsettled:
                self.interchange()
            if self.score > before:
                self.smooth()
