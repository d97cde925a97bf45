"""Any tree, rewritten as the strictly binary one with data only at its leaves that the pruning kernel reads."""

from collections.abc import Sequence

import numpy as np

from xrate.model.tree import Tree

_GOLDEN = 0.6180339887


class Topology:
    """Leaves are numbered first, then inner nodes, children before parents.

    Polytomies, single children and observed inner nodes are joined up with branches of length zero.
    `branches[v]` is the tree node whose branch lies above v, or 0 for such a filler and for the root.
    `leaf_rows` gives `len(rows)` for a leaf with no data. `loose_rows` are independent draws from the root.
    With `every_node`, each tree node is an inner node here, at `inner_of[node]` among them.
    """

    def __init__(self, tree: Tree | None, rows: Sequence[str], every_node: bool = False) -> None:
        unplaced = {name: number for number, name in enumerate(rows)}
        leaf_rows: list[int] = []
        joins: list[tuple[int, int]] = []  # leaf k is written ~k until the leaves have been counted
        tops: dict[int, int] = {}

        def new_leaf(row: int) -> int:
            leaf_rows.append(row)
            return ~(len(leaf_rows) - 1)

        if tree is not None and (len(tree) > 1 or every_node):
            by_priority = sorted(range(len(tree)), key=lambda node: bool(tree.children[node]))
            row_of = {node: unplaced.pop(tree.names[node]) for node in by_priority if tree.names[node] in unplaced}
            for node in reversed(range(len(tree))):
                parts = [tops[child] for child in tree.children[node]]
                if len(parts) > 8:
                    # Runs of agreeing children would drive the other states below the smallest double.
                    parts = [parts[k] for k in sorted(range(len(parts)), key=lambda k: k * _GOLDEN % 1)]
                if node in row_of or not parts:
                    parts.append(new_leaf(row_of.get(node, len(rows))))
                if len(parts) == 1 and (tree.children[node] or every_node):
                    parts.append(new_leaf(len(rows)))
                tops[node] = parts[0]
                for part in parts[1:]:
                    joins.append((tops[node], part))
                    tops[node] = len(joins) - 1

        def renumber(nodes: np.ndarray) -> np.ndarray:
            return np.where(nodes < 0, ~nodes, nodes + len(leaf_rows))

        self.leaf_rows = np.array(leaf_rows, np.int64)
        self.loose_rows = np.array(list(unplaced.values()), np.int64)
        self.children = renumber(np.array(joins, np.int64).reshape(-1, 2))
        self.size = len(leaf_rows) + len(joins)
        self.inner_of = np.array([tops[node] for node in sorted(tops)], np.int64)
        self.branches = np.zeros(self.size, np.int64)
        self.branches[renumber(self.inner_of)] = np.arange(len(tops))
        self.own_slots = np.arange(self.size)
        self.shared_slots, self.shared_slot_count = self._share_slots()

    def _share_slots(self) -> tuple[np.ndarray, int]:
        """With no down pass to come, a message's memory is free once its parent has read it."""
        leaves = len(self.leaf_rows)
        slots, free, used = [0] * self.size, [], 2
        for node, pair in enumerate(self.children.tolist(), leaves):
            for side, child in enumerate(pair):
                if child < leaves:
                    slots[child] = side
                else:
                    free.append(slots[child])
            if not free:
                free, used = [used], used + 1
            slots[node] = free.pop()
        return np.array(slots, np.int64), used
