"""How sure each branch of a tree is. Each function gives a percentage for the split of every inner branch."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import compress

import numpy as np

from xrate.learn.search.climbing import NEAR
from xrate.learn.search.joint_fit import JointFit
from xrate.learn.search.rounds import Explorer
from xrate.learn.search.stages import unrooted
from xrate.phylo.tree_likelihood import PackedSites, SiteBlock, TreeLikelihood
from xrate.phylo.unrooted import UnrootedTree
from xrate.runtime.cluster import distributed_map

Supports = dict[int, float]

ALRT_REPLICATES = 1000
BOOTSTRAP_ROUNDS = 30

# In nats.
_HOPELESS = 100.0
_ALRT_MARGIN = 0.05
_TIE = 0.5

_LEAST_SUBSTITUTIONS = 0.1  # on a branch, in the whole alignment
_TREES_IN_BATCH = 64
# Each use of the seed has its own stream of random numbers.
_ALRT_STREAM, _BOOTSTRAP_STREAM, _FULL_STREAM = range(1, 4)


def _generator(seed: int, stream: int, number: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, number, stream])


def _replicates(fit: JointFit, count: int, rng: np.random.Generator) -> np.ndarray:
    """[replicate, pattern] changes of weight. They multiply only differences of logs, so single precision will do."""
    return np.array([fit.resampled(rng).astype(np.float32) for _ in range(count)])


def sh_alrt(fit: JointFit, seed: int) -> Supports:
    """The SH-like approximate likelihood-ratio test (Guindon et al. 2010).

    It is the share of resampled alignments in which, once centred, the best of the three ways to resolve the branch
    leads the second by less than the tree leads its better neighbour in the data.
    """
    climber = Explorer(fit.sites).climber(unrooted(fit))
    climber.smooth(math.inf)
    tree = climber.tree.copy()
    logs = climber.likelihood.site_logs()
    replicates = _replicates(fit, ALRT_REPLICATES, _generator(seed, _ALRT_STREAM))
    splits = tree.splits()
    inner = tree.inner_branches()
    supports: Supports = {}
    for first in range(0, len(inner), _TREES_IN_BATCH):
        branches = inner[first : first + _TREES_IN_BATCH]
        losses = np.zeros((len(branches), 2))
        differences = np.zeros((len(branches), 3, len(logs)), np.float32)  # the last is the tree's own
        for number, branch in enumerate(branches):
            for choice in range(2):
                score, five = climber.interchanged(branch, choice, _HOPELESS)
                losses[number, choice] = climber.score - score
                differences[number, choice] = climber.likelihood.site_logs() - logs
                climber.undo(tree, five)
        centred = (differences.reshape(-1, len(logs)) @ replicates.T).reshape(len(branches), 3, -1)
        centred.sort(axis=1)
        is_clear = losses.min(axis=1)[:, None] > centred[:, 2] - centred[:, 1] + _ALRT_MARGIN
        supports.update(zip((splits[branch] for branch in branches), 100 * is_clear.mean(axis=1), strict=True))
    return supports


def _resolved_splits(tree: UnrootedTree, blocks: Sequence[SiteBlock]) -> list[int]:
    """A branch on which nothing changed is an arbitrary way to write a polytomy, and so supports nothing."""
    sites = sum(block.weights.sum() for block in blocks)
    return list(compress(tree.splits(), tree.lengths * sites > _LEAST_SUBSTITUTIONS))


def shares_of(tree: UnrootedTree, counts: Counter[int], total: int) -> Supports:
    splits = tree.splits()
    return {splits[branch]: 100 * counts[splits[branch]] / total for branch in tree.inner_branches()}


class _Winners:
    """For each replicate, the best of the trees seen so far. Those within half a nat of each other win at random."""

    def __init__(self, replicates: np.ndarray, logs: np.ndarray, score: float, rng: np.random.Generator) -> None:
        self.replicates = replicates
        self.scores = np.full(len(replicates), -math.inf)
        self.trees = np.empty(len(replicates), object)
        self._logs = logs
        self._score = score
        self._rng = rng
        self._waiting: list[tuple[UnrootedTree, float, np.ndarray]] = []

    def see(self, likelihood: TreeLikelihood, score: float) -> None:
        if score > self._score - _HOPELESS:
            difference = (likelihood.site_logs() - self._logs).astype(np.float32)
            self._waiting.append((likelihood.tree.copy(), score - self._score, difference))
        if len(self._waiting) == _TREES_IN_BATCH:
            self.catch_up()

    def catch_up(self) -> None:
        if self._waiting:
            trees, gains, differences = zip(*self._waiting, strict=True)
            scores = self.replicates @ np.array(differences).T + gains
            scores += self._rng.uniform(0, _TIE, scores.shape)
            self.offer(scores.max(axis=1), np.array(trees)[scores.argmax(axis=1)])
            self._waiting = []

    def offer(self, scores: np.ndarray, trees: np.ndarray) -> None:
        is_better = scores > self.scores
        self.scores[is_better] = scores[is_better]
        self.trees[is_better] = trees[is_better]


def resampled_bootstrap(fit: JointFit, count: int, seed: int, on_round: Callable[[], object]) -> Supports:
    """Each replicate takes the best of the trees that more rounds of search visit, by their resampled site likelihoods.

    This is the idea of the ultrafast bootstrap (Minh, Nguyen and von Haeseler 2013).
    """
    explorer = Explorer(fit.sites)
    tree = explorer.smoothed(unrooted(fit), math.inf).tree
    likelihood = TreeLikelihood(fit.sites, tree)
    score = likelihood.score()
    rng = _generator(seed, _BOOTSTRAP_STREAM)
    new_winners = partial(_Winners, _replicates(fit, count, rng), likelihood.site_logs(), score)
    winners = new_winners(rng)
    winners.see(likelihood, score)
    winners.catch_up()
    del likelihood
    round_seed = int(rng.integers(2**63))

    def visit(number: int) -> _Winners:
        own = new_winners(_generator(seed, _BOOTSTRAP_STREAM, number + 1))
        explorer.climbed(explorer.start(tree, round_seed, number) if number else tree, NEAR, own.see)
        own.catch_up()
        return own

    for own in explorer.map(visit, range(BOOTSTRAP_ROUNDS)):
        winners.offer(own.scores, own.trees)
        on_round()
    counts = Counter[int]()
    for winner, wins in Counter(winners.trees).items():
        counts.update(dict.fromkeys(_resolved_splits(winner, fit.sites.blocks), wins))
    return shares_of(tree, counts, count)


def _search_replicate(blocks: Sequence[SiteBlock], job: tuple[np.ndarray, np.random.Generator]) -> list[int]:
    """The splits of the tree that is found afresh for these changes of weight."""
    changes, rng = job
    by_block = np.split(changes, np.cumsum([len(block.weights) for block in blocks]))
    pairs = zip(blocks, by_block[:-1], strict=True)
    resampled = [block.with_weights(np.round(block.weights + own, 9)) for block, own in pairs]
    explorer = Explorer(PackedSites(resampled))
    found = explorer.fused([explorer.climbed(explorer.parsimony.tree(rng)) for _ in range(2)])
    return _resolved_splits(found.tree, resampled)


def full_replicates(fit: JointFit, numbers: Iterable[int], seed: int) -> Iterator[list[int]]:
    """The splits of each replicate of Felsenstein's (1985) bootstrap, under the model as it was fitted."""
    generators = (_generator(seed, _FULL_STREAM, number) for number in numbers)
    jobs = ((fit.resampled(rng), rng) for rng in generators)
    return distributed_map(partial(_search_replicate, fit.sites.blocks), jobs, lambda _: not fit.sites.suits_threads)
