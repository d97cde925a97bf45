"""Trees of few changes (Fitch 1971), as starts for a search. A set of states is a bit for each site and state."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xrate.phylo.tree_likelihood import SiteBlock
from xrate.phylo.unrooted import UnrootedTree
from xrate.runtime.jit import kernel, step
from xrate.runtime.simd import count_bits

_MOST_COLUMNS = 20_000  # more are sampled, since a start need only be rough
_MOST_PASSES = 4
_WORK_OF_A_PASS = 2e9
_EMPTY = np.uint64(0)

Array = np.ndarray


class _Growing(NamedTuple):
    """A tree that hangs from one leaf, its `top`. Each other leaf comes with one inner node."""

    parents: Array  # [node], or -1 while it is not in the tree
    children: Array  # [node, 2]; the top has only the first
    below: Array  # [node, state, word] the states of fewest changes in the node's subtree
    above: Array  # the same for the rest of the tree
    shared: Array  # [2, state, word] scratch
    order: Array  # [node] scratch


@step
def _fitch(one: Array, other: Array, out: Array, shared: Array) -> None:
    """At each site, the states that both sets have or, if there are none, those of either."""
    states, words = out.shape
    for word in range(words):
        shared[word] = _EMPTY
    for state in range(states):
        for word in range(words):
            shared[word] |= one[state, word] & other[state, word]
    for state in range(states):
        for word in range(words):
            both = one[state, word] & other[state, word]
            out[state, word] = both | ((one[state, word] | other[state, word]) & ~shared[word])


@step
def _changes(one: Array, other: Array, shared: Array) -> int:
    """At how many sites the sets have no state in common."""
    states, words = one.shape
    for word in range(words):
        shared[word] = _EMPTY
    for state in range(states):
        for word in range(words):
            shared[word] |= one[state, word] & other[state, word]
    count = 0
    for word in range(words):
        count += count_bits(~shared[word])
    return count


@step
def _replace_child(tree: _Growing, parent: int, old: int, new: int) -> None:
    tree.children[parent, 0 if tree.children[parent, 0] == old else 1] = new
    tree.parents[new] = parent


@step
def _update_upwards(tree: _Growing, node: int, top: int) -> None:
    while node != top:
        below = tree.below
        _fitch(below[tree.children[node, 0]], below[tree.children[node, 1]], below[node], tree.shared[0, 0])
        node = tree.parents[node]


@kernel
def _place(tree: _Growing, top: int, subtrees: Array, joints: Array, changes: Array) -> int:
    """Take each subtree out, if it is in the tree, and put it where it adds the fewest changes. Return the saving.

        above[child] = fitch(above[parent], below[sibling])
        changes on the branch above v = the sites at which below[subtree] and fitch(above[v], below[v]) are disjoint

    `joints[leaf]` is the inner node that a new leaf brings. `changes[subtree]` is set to what it adds.
    """
    leaves = len(joints)
    below, above, order = tree.below, tree.above, tree.order
    shared, on_branch = tree.shared[0, 0], tree.shared[1]
    saving = 0
    for subtree in subtrees:
        joint = tree.parents[subtree]
        old_place = -1
        if joint == top:
            continue
        if joint < 0:
            joint = joints[subtree]
        else:
            old_place = tree.children[joint, 0] + tree.children[joint, 1] - subtree
            _replace_child(tree, tree.parents[joint], joint, old_place)
            _update_upwards(tree, tree.parents[old_place], top)

        best, fewest, as_it_was = -1, 1 << 62, 0
        order[0] = tree.children[top, 0]
        count = 1
        for place in range(len(order)):
            if place == count:
                break
            node = order[place]
            parent = tree.parents[node]
            if parent == top:
                _fitch(below[top], below[top], above[node], shared)
            else:
                sibling = tree.children[parent, 0] + tree.children[parent, 1] - node
                _fitch(above[parent], below[sibling], above[node], shared)
            _fitch(above[node], below[node], on_branch, shared)
            added = _changes(on_branch, below[subtree], shared)
            if node == old_place:
                as_it_was = added
            if added < fewest or (added == fewest and node == old_place):
                best, fewest = node, added
            if node >= leaves:
                order[count], order[count + 1] = tree.children[node, 0], tree.children[node, 1]
                count += 2

        _replace_child(tree, tree.parents[best], best, joint)
        tree.children[joint, 0], tree.children[joint, 1] = best, subtree
        tree.parents[best] = tree.parents[subtree] = joint
        _update_upwards(tree, joint, top)
        changes[subtree] = fewest
        saving += as_it_was - fewest if old_place >= 0 else 0
    return saving


class Parsimony:
    """The columns of some blocks that can tell one tree from another, as bits."""

    def __init__(self, blocks: Sequence[SiteBlock]) -> None:
        states = max(block.vectors.shape[1] for block in blocks)
        weights = np.concatenate([block.weights.clip(0) for block in blocks])
        self.columns = max(float(weights.sum()), 1.0)
        thinning = min(_MOST_COLUMNS / self.columns, 1.0)
        self.columns *= thinning
        copies = np.diff(np.floor(np.cumsum(weights) * thinning + 0.5), prepend=0).astype(int)
        columns = []
        for block in blocks:
            own, copies = np.split(copies, [len(block.weights)])
            may_be = np.zeros((len(block.vectors), states), bool)
            may_be[:, : block.vectors.shape[1]] = block.vectors > block.vectors.max(axis=1, keepdims=True) / 2
            sets = may_be[block.codes]  # [leaf, pattern, state]
            varies = ~sets.all(axis=0).any(axis=1)
            columns.append(sets.repeat(own * varies, axis=1))
        bits = np.concatenate(columns, axis=1).transpose(0, 2, 1)
        padding = 256 - bits.shape[2] % 256
        bits = np.pad(bits, ((0, 0), (0, 0), (0, padding)), constant_values=True)
        self.sets = np.ascontiguousarray(np.packbits(bits, axis=2)).view(np.uint64)

    def tree(self, rng: np.random.Generator) -> UnrootedTree:
        """By adding the leaves in a random order, and then moving subtrees. Its lengths are rough."""
        leaves, states, words = self.sets.shape
        nodes = 2 * leaves - 2
        tree = _Growing(
            parents=np.full(nodes, -1),
            children=np.full((nodes, 2), -1),
            below=np.concatenate([self.sets, np.zeros((leaves - 2, states, words), np.uint64)]),
            above=np.zeros((nodes, states, words), np.uint64),
            shared=np.zeros((2, states, words), np.uint64),
            order=np.zeros(nodes, np.int64),
        )
        order = rng.permutation(leaves)
        top, second = order[:2].tolist()
        tree.children[top, 0] = second
        tree.parents[second] = top
        joints = np.zeros(leaves, np.int64)
        joints[order[2:]] = np.arange(leaves, nodes)
        changes = np.zeros(nodes, np.int64)
        _place(tree, top, order[2:], joints, changes)
        lower = np.delete(np.arange(nodes), top)
        for _ in range(min(_MOST_PASSES, 1 + int(_WORK_OF_A_PASS / (nodes * tree.below.size)))):
            if not _place(tree, top, rng.permutation(lower), joints, changes):
                break
        ends = np.column_stack([lower, tree.parents[lower]])
        return UnrootedTree.from_ends(ends, (changes[lower] + 0.5) / self.columns)
