"""Pruning for large chains, in which sites that agree below a node share its message (Kobert et al. 2017).

A gene's hundreds of site patterns show only a few dozen codons in a pair of sisters. With 61 states the products with
the transition matrices are nearly all the work, so each node has a table `[pattern, state]`, and BLAS multiplies it.
"""

import math

import numpy as np

from xrate.phylo.pruning import BinaryTree
from xrate.runtime.jit import kernel
from xrate.runtime.memory import scratch
from xrate.runtime.numbering import number_distinct

_SMALL = 2.0**-128  # partial likelihoods below this are rescaled
_NEGLIGIBLE = 2.0**-890  # too small to rescale, and as good as zero

Array = np.ndarray


class Repeats:
    """The distinct patterns below each inner node. `codes[leaf, site]` are the leaves' own.

    `pairs[inner][side, pattern]` is the pattern that the child on that side shows, and `at_root` is each site's.
    """

    def __init__(self, children: Array, codes: Array) -> None:
        patterns = dict(enumerate(codes))
        self.pairs = []
        for node, (one, other) in enumerate(children.tolist(), len(codes)):
            below = np.array([patterns.pop(one), patterns.pop(other)], np.int64)
            patterns[node], firsts = number_distinct(below[0] << 32 | below[1])
            self.pairs.append(below.take(firsts, axis=1).astype(np.int32))
        (self.at_root,) = patterns.values()


@kernel
def _join(one: Array, other: Array, pairs: Array, partials: Array, scales: Array) -> bool:
    """partials[p] = one[pairs[0, p]] * other[pairs[1, p]] * scales[p], and whether any scale had to be above 1."""
    has_scales = False
    for pattern in range(len(partials)):
        from_one = one[pairs[0, pattern]]
        from_other = other[pairs[1, pattern]]
        partial = partials[pattern]
        large_enough = 0
        for state in range(len(partial)):
            product = from_one[state] * from_other[state]
            partial[state] = product
            large_enough += product > _SMALL
        scales[pattern] = 1.0
        if large_enough:
            continue
        total = 0.0
        for state in range(len(partial)):
            total += partial[state]
        if total > _NEGLIGIBLE:
            has_scales = True
            scales[pattern] = 1 / total
            for state in range(len(partial)):
                partial[state] /= total
    return has_scales


@kernel
def _add_to_child(above: Array, own: Array, sibling: Array, siblings: Array, outside: Array, scales: Array) -> None:
    """above[own[p]] += outside[p] * scales[p] * sibling[siblings[p]], for each of the parent's patterns p."""
    for pattern in range(len(outside)):
        gradient = above[own[pattern]]
        message = sibling[siblings[pattern]]
        from_parent = outside[pattern]
        scale = scales[pattern]
        for state in range(len(gradient)):
            gradient[state] += from_parent[state] * scale * message[state]


class RepeatPruning:
    """The recurrences of `pruning.prune`. Making one goes up the tree, and `add_gradients` comes down."""

    def __init__(self, tree: BinaryTree, repeats: Repeats) -> None:
        self.tree = tree
        self.repeats = repeats
        self.states = tree.tips.shape[2]
        self.children = tree.children.tolist()
        self.messages = list(tree.tips)
        self.log_scales: dict[int, Array] = {}  # for the few nodes that have any
        for inner, matrix in enumerate(map(self._matrix, range(len(self.children)))):
            partials, scales, has_scales = self._partials(inner)
            self._add_log_scales(inner, scales, has_scales)
            self.messages.append(partials.copy() if matrix is None else partials @ matrix.T)

    def _matrix(self, inner: int) -> Array | None:
        """None for a branch that only joins up a polytomy."""
        height = self.tree.heights[inner]
        return self.tree.matrices[inner].reshape(-1, self.states)[:height] if height else None

    def _partials(self, inner: int) -> tuple[Array, Array, bool]:
        one, other = self.children[inner]
        pairs = self.repeats.pairs[inner]
        partials = scratch("partials", (pairs.shape[1], self.states))
        scales = np.empty(len(partials))
        has_scales = _join(self.messages[one], self.messages[other], pairs, partials, scales)
        return partials, scales, has_scales

    def _add_log_scales(self, inner: int, scales: Array, has_scales: bool) -> None:
        terms = [np.log(scales)] if has_scales else []
        for child, patterns in zip(self.children[inner], self.repeats.pairs[inner], strict=True):
            if child in self.log_scales:
                terms.append(self.log_scales.pop(child)[patterns])
        if terms:
            self.log_scales[len(self.messages)] = np.sum(terms, axis=0)

    def log_likelihoods(self) -> Array:
        """For each site."""
        likelihoods = self.messages[-1][:, 0]
        logs = np.log(likelihoods, out=np.full(len(likelihoods), -math.inf), where=likelihoods > 0)
        logs -= self.log_scales.get(len(self.messages) - 1, 0.0)
        return logs[self.repeats.at_root]

    def add_gradients(self, weights: Array, matrices: Array, tips: Array) -> None:
        """Those of the sum of the sites' log-likelihoods times their `weights`, as in `pruning.Gradients`."""
        leaves = len(tips)
        likelihoods = self.messages[-1][:, 0]
        at_root = np.zeros(self.messages[-1].shape)
        pattern_weights = np.bincount(self.repeats.at_root, weights, len(at_root))
        np.divide(pattern_weights, likelihoods, out=at_root[:, 0], where=likelihoods > _NEGLIGIBLE)
        above = dict(enumerate(tips)) | {len(self.messages) - 1: at_root}

        for inner in reversed(range(len(self.children))):
            partials, scales, _ = self._partials(inner)
            outside = above.pop(leaves + inner)
            matrix = self._matrix(inner)
            if matrix is not None:
                matrices[inner, : len(matrix)] += outside.T @ partials
                outside = outside @ matrix
            children = self.children[inner]
            pairs = self.repeats.pairs[inner]
            for side, child in enumerate(children):
                if child >= leaves:
                    above[child] = np.zeros(self.messages[child].shape)
                sibling = self.messages[children[1 - side]]
                _add_to_child(above[child], pairs[side], sibling, pairs[1 - side], outside, scales)
