"""An unrooted binary tree in arrays, which a search changes in place."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from xrate.model.tree import Tree


@dataclass(eq=False)
class UnrootedTree:
    """Nodes are numbered with the leaves first. There are at least three leaves.

    A split is a whole number with a bit for each leaf on the side of a branch that is away from leaf 0.
    """

    ends: np.ndarray  # [branch, 2] nodes
    branches: np.ndarray  # [node, 3]; a leaf uses only the first place
    lengths: np.ndarray  # [branch]

    @property
    def leaf_count(self) -> int:
        return len(self.branches) // 2 + 1

    @staticmethod
    def from_ends(ends: Sequence[Sequence[int]] | np.ndarray, lengths: Sequence[float] | np.ndarray) -> "UnrootedTree":
        tree = UnrootedTree(np.array(ends, np.int64), np.full((len(ends) + 1, 3), -1), np.array(lengths, float))
        tree.connect(range(len(ends)), range(len(ends) + 1))
        return tree

    @staticmethod
    def from_tree(tree: Tree, rows: Sequence[str]) -> "UnrootedTree":
        """Leaf k is `rows[k]`, and other leaves are dropped. A polytomy is resolved with branches of length zero."""
        numbers = {name: number for number, name in enumerate(rows)}
        ends: list[tuple[int, int]] = []
        lengths: list[float] = []
        tops: dict[int, tuple[int, float]] = {}  # for each node, what stands for it, and the length above that
        for node in reversed(range(len(tree))):
            parts = [tops[child] for child in tree.children[node] if child in tops]
            if not tree.children[node] and tree.names[node] in numbers:
                parts = [(numbers[tree.names[node]], 0.0)]
            while len(parts) > 1:
                joined = len(rows) + len(ends) // 2
                for part, length in (parts.pop(), parts.pop()):
                    ends.append((part, joined))
                    lengths.append(length)
                parts.append((joined, 0.0))
            if parts:
                tops[node] = parts[0][0], parts[0][1] + float(tree.lengths[node])
        # The last join is the root, whose two branches are one.
        ends[-2:] = [(ends[-2][0], ends[-1][0])]
        lengths[-2:] = [lengths[-2] + lengths[-1]]
        return UnrootedTree.from_ends(ends, lengths)

    def to_tree(self, rows: Sequence[str]) -> Tree:
        """The tree from the neighbour of leaf 0."""
        (first, root), *others = self.walk()
        order = [(first, 0), *others]
        numbers = {root: 0} | {node: number for number, (_, node) in enumerate(order, 1)}
        ends = self.ends.sum(axis=1).tolist()
        parents = (-1, *(numbers[ends[branch] - node] for branch, node in order))
        names = ("", *(rows[node] if node < len(rows) else "" for _, node in order))
        above = np.array([branch for branch, _ in order])
        return Tree(parents, names, np.append(math.nan, self.lengths[above]), rooted=False)

    def copy(self) -> "UnrootedTree":
        return UnrootedTree(self.ends.copy(), self.branches.copy(), self.lengths.copy())

    def with_lengths(self, lengths: np.ndarray) -> "UnrootedTree":
        return replace(self.copy(), lengths=lengths)

    def take(self, other: "UnrootedTree") -> None:
        """Become the other tree, in the same arrays."""
        self.ends[:] = other.ends
        self.branches[:] = other.branches
        self.lengths[:] = other.lengths

    def connect(self, branches: Iterable[int], nodes: Iterable[int]) -> None:
        """List the branches of these nodes afresh, from the `ends` of `branches`, which must include all of theirs."""
        filled = dict.fromkeys(nodes, 0)
        for branch in branches:
            for node in self.ends[branch].tolist():
                if node in filled:
                    self.branches[node, filled[node]] = branch
                    filled[node] += 1

    def far_end(self, branch: int, node: int) -> int:
        return sum(self.ends[branch].tolist()) - node

    def others(self, node: int, branch: int) -> list[int]:
        """The two other branches of an inner node."""
        return [each for each in self.branches[node].tolist() if each != branch]

    def inner_branches(self) -> list[int]:
        """In the order of `walk`."""
        return [branch for branch, node in self.walk()[1:] if node >= self.leaf_count]

    def walk(self) -> list[tuple[int, int]]:
        """Each branch with the node that it leads to, depth first from leaf 0."""
        ends = self.ends.sum(axis=1).tolist()
        branches = self.branches.tolist()
        leaves = self.leaf_count
        order = []
        stack = [(branches[0][0], ends[branches[0][0]])]
        while stack:
            inward, node = stack.pop()
            order.append((inward, node))
            if node >= leaves:
                stack += [(branch, ends[branch] - node) for branch in branches[node] if branch != inward]
        return order

    def splits(self) -> list[int]:
        """For each branch."""
        ends = self.ends.sum(axis=1).tolist()
        leaves = self.leaf_count
        below = [1 << node if node < leaves else 0 for node in range(len(self.branches))]
        splits = [0] * len(ends)
        for branch, node in reversed(self.walk()):
            splits[branch] = below[node]
            below[ends[branch] - node] |= below[node]
        return splits

    def _move_end(self, branch: int, old: int, new: int) -> None:
        self.ends[branch, int(self.ends[branch, 1] == old)] = new

    def _replace_branch(self, node: int, old: int, new: int) -> None:
        self.branches[node, self.branches[node].tolist().index(old)] = new

    def regraft(self, pruned: int, node: int, target: int) -> tuple[int, int]:
        """Move `node`, with the subtree on its branch `pruned`, to the middle of `target`.

        Its other two branches are returned. The first then spans the gap, and the second is half of the target.
        """
        joined, freed = self.others(node, pruned)
        beyond = self.far_end(freed, node)
        self._move_end(joined, node, beyond)
        self._replace_branch(beyond, freed, joined)
        self.lengths[joined] += self.lengths[freed]

        cut = int(self.ends[target, 1])
        self.ends[target, 1] = node
        self.ends[freed] = node, cut
        self._replace_branch(cut, target, freed)
        self._replace_branch(node, joined, target)
        self.lengths[freed] = self.lengths[target] = self.lengths[target] / 2
        return joined, freed

    def interchange(self, branch: int, choice: int) -> list[int]:
        """Swap two subtrees across an inner branch, in the way `choice`, 0 or 1. The four round it are returned."""
        one, other = self.ends[branch].tolist()
        near, far = self.others(one, branch), self.others(other, branch)
        self._move_end(near[0], one, other)
        self._move_end(far[choice], other, one)
        self._replace_branch(one, near[0], far[choice])
        self._replace_branch(other, far[choice], near[0])
        return [far[choice], near[1], near[0], far[1 - choice]]
