"""The weight of a pattern of gaps under the insertion and deletion model of `(gap-model ...)`.

With T the length of the whole tree, a residue is at the root with probability exp(-insert_rate T), and is otherwise
inserted on a branch chosen in proportion to its length. It survives a branch of length t with probability
exp(-delete_rate t).
"""

from collections.abc import Sequence

import numpy as np

from xrate.model.grammar import GapModel
from xrate.model.tree import Tree


def _branch_times(lengths: np.ndarray) -> np.ndarray:
    """The root has no branch."""
    return np.concatenate([[0.0], lengths[1:]])


def _insertion_chances(model: GapModel, times: np.ndarray) -> np.ndarray:
    """For each node, the probability that a residue first appears there."""
    tree_length = times.sum()
    chances = -np.expm1(-model.insert_rate * tree_length) * times / (tree_length or 1.0)
    chances[0] = np.exp(-model.insert_rate * tree_length)
    return chances


class GapHistories:
    """For each pattern, the smallest subtree that joins the ungapped rows.

    `top[pattern]` is the node where it starts. `survives[node, pattern]` and `lost[node, pattern]` say what happens
    on the branch above each node. `empty[pattern]` marks the patterns of nothing but gaps.
    """

    def __init__(self, tree: Tree, rows: Sequence[str], present: np.ndarray) -> None:
        """`present[row, pattern]` is true where the row has residues."""
        row_of = {name: row for row, name in enumerate(rows)}
        patterns = present.shape[1]
        residues_below = np.zeros((len(tree), patterns), np.int32)
        has_rows_below = np.zeros(len(tree), bool)
        for node in reversed(range(len(tree))):
            if tree.names[node] in row_of:
                residues_below[node] += present[row_of[tree.names[node]]]
                has_rows_below[node] = True
            if node != 0:
                residues_below[tree.parents[node]] += residues_below[node]
                has_rows_below[tree.parents[node]] |= has_rows_below[node]

        self.empty = residues_below[0] == 0
        is_above_all = residues_below == residues_below[0]
        lowest_above_all = len(tree) - 1 - is_above_all[::-1].argmax(axis=0)
        self.top = np.where(self.empty, 0, lowest_above_all)
        self.survives = (residues_below > 0) & ~is_above_all
        alive = self.survives.copy()
        alive[self.top, np.arange(patterns)] = True
        self.lost = alive[list(tree.parents)] & (residues_below == 0) & has_rows_below[:, None]
        self.lost[0] = False

    def log_weights(self, model: GapModel, lengths: np.ndarray) -> np.ndarray:
        """A column of nothing but gaps says nothing about insertions or deletions, and weighs 1."""
        times = _branch_times(lengths)
        with np.errstate(divide="ignore"):
            log_insertions = np.log(_insertion_chances(model, times))
            log_deletions = np.log(-np.expm1(-model.delete_rate * times))
        log_insertions[0] = -model.insert_rate * times.sum()  # which cannot underflow
        log_survival = -model.delete_rate * (times @ self.survives)
        log_losses = np.where(self.lost, log_deletions[:, None], 0.0).sum(axis=0)
        return np.where(self.empty, 0.0, log_insertions[self.top] + log_survival + log_losses)

    def length_gradient(self, model: GapModel, lengths: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of the sum of the patterns' log weights, each times its entry in `weights`."""
        times = lengths[1:]
        weights = np.where(self.empty, 0.0, weights)
        starts = np.bincount(self.top, weights, len(lengths))
        insertions = starts[1:]
        slopes = -model.insert_rate * starts[0] - model.delete_rate * (self.survives[1:] @ weights)
        if insertions.any():
            tree_length = times.sum()
            through_tree_length = model.insert_rate / np.expm1(model.insert_rate * tree_length) - 1 / tree_length
            slopes += insertions / times + insertions.sum() * through_tree_length
        if model.delete_rate:
            deletions = self.lost[1:] @ weights
            slopes += deletions * model.delete_rate / np.expm1(model.delete_rate * times)
        return np.concatenate([[0.0], slopes])


def draw_presence(model: GapModel, tree: Tree, count: int, rng: "np.random.Generator") -> np.ndarray:
    """[node, pattern] whether the node has residues, for `count` new patterns."""
    times = _branch_times(tree.lengths)
    tops = rng.choice(len(tree), count, p=_insertion_chances(model, times))
    present = np.arange(len(tree))[:, None] == tops
    for node in range(1, len(tree)):
        survives = rng.random(count) < np.exp(-model.delete_rate * times[node])
        present[node] |= present[tree.parents[node]] & survives
    return present
