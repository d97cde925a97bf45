"""A rooted tree held in arrays, so that no depth of tree needs recursion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from xrate.model.errors import some_of

ANCESTOR_OF = "::"


def unused_name(name: str, taken: set[str]) -> str:
    """`name`, lengthened until it is not among `taken`, which it then joins."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes are numbered in preorder, so the root is 0 and a parent precedes its children.

    `lengths[n]` is the branch above node n, NaN if none was given. An unnamed node has the name "".
    `supports` holds the numeric labels of inner nodes, which are never names. `labels[n]` marks the branch above
    node n for lineage models, or is "". Either is empty if no node has one. `rooted` is None if nothing says whether
    the root is meant as one. `pruned_lineages` names those that a grammar asked for, but that had no rows.
    """

    parents: tuple[int, ...]
    names: tuple[str, ...]
    lengths: np.ndarray
    supports: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    rooted: bool | None = None
    pruned_lineages: frozenset[str] = frozenset()

    def __repr__(self) -> str:
        return f"<Tree of {some_of(self.display_names[leaf] for leaf in self.leaves)}>"

    def __len__(self) -> int:
        return len(self.parents)

    @cached_property
    def children(self) -> list[list[int]]:
        below: list[list[int]] = [[] for _ in self.parents]
        for node, parent in enumerate(self.parents[1:], 1):
            below[parent].append(node)
        return below

    @cached_property
    def leaves(self) -> list[int]:
        return [node for node, below in enumerate(self.children) if not below]

    @property
    def is_unrooted(self) -> bool:
        """Tree programs write an unrooted tree from any of its nodes, which then has three children."""
        return len(self.children[0]) == 3 if self.rooted is None else not self.rooted

    @cached_property
    def subtree_ends(self) -> list[int]:
        """Node n and its descendants are the nodes from n up to, but not including, `subtree_ends[n]`."""
        ends = list(range(1, len(self) + 1))
        for node in range(len(self) - 1, 0, -1):
            parent = self.parents[node]
            ends[parent] = max(ends[parent], ends[node])
        return ends

    def subtree(self, node: int) -> slice:
        return slice(node, self.subtree_ends[node])

    def leaves_below(self, node: int) -> list[str]:
        nodes = range(node, self.subtree_ends[node])
        return [self.names[each] for each in nodes if not self.children[each]]

    @cached_property
    def display_names(self) -> list[str]:
        """A distinct name for every node: its own, `root`, or two leaves that meet in it, as in `A::B`."""
        first_leaf = list(self.names)
        for node in reversed(range(len(self))):
            if self.children[node]:
                first_leaf[node] = first_leaf[self.children[node][0]]
        # A name that repeats belongs to the leaf that has it, or else to the first of its nodes.
        owners = {self.names[node]: node for node in [*reversed(range(len(self))), *self.leaves]}
        shown = list(self.names)
        taken = set(self.names)
        for node, below in enumerate(self.children):
            if shown[node] and owners[shown[node]] == node:
                continue
            name = "root"
            if node:
                name = ANCESTOR_OF.join(first_leaf[child] for child in below[:1] + below[-1:]) or f"node_{node}"
                if name in taken:
                    name = f"{name}_{node}"
            shown[node] = unused_name(name, taken)
        return shown

    def find(self, name: str) -> int | None:
        """The node with this name; `A::B` names the latest common ancestor of A and B."""
        if name in self.display_names:
            return self.display_names.index(name)
        members = name.split(ANCESTOR_OF)
        if len(members) < 2 or not all(member and member in self.names for member in members):
            return None
        nodes = [self.names.index(member) for member in members]
        ancestor = min(nodes)
        while self.subtree_ends[ancestor] <= max(nodes):
            ancestor = self.parents[ancestor]
        return ancestor

    def with_lengths(self, lengths: np.ndarray) -> "Tree":
        return replace(self, lengths=lengths)

    @staticmethod
    def of_one(name: str) -> "Tree":
        return Tree((-1,), (name,), np.array([np.nan]))

    @staticmethod
    def from_links(
        parents: Sequence[int],
        names: Sequence[str],
        lengths: Sequence[float],
        supports: Sequence[str] = (),
        labels: Sequence[str] = (),
    ) -> "Tree":
        """Build from nodes in any order. The root's parent is -1; children keep their order."""
        below: dict[int, list[int]] = {}
        for node, parent in enumerate(parents):
            below.setdefault(parent, []).append(node)
        order = []
        stack = below[-1]
        while stack:
            order.append(stack.pop())
            stack += reversed(below.get(order[-1], []))
        number = {node: k for k, node in enumerate(order)} | {-1: -1}
        return Tree(
            tuple(number[parents[node]] for node in order),
            tuple(names[node] for node in order),
            np.array([lengths[node] for node in order]),
            tuple(supports[node] for node in order) if supports else (),
            tuple(labels[node] for node in order) if any(labels) else (),
        )
