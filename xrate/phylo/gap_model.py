"""The weight of a pattern of gaps under the insertion and deletion model of `(gap-model ...)`."""

from collections.abc import Sequence

import numpy as np

from xrate.model.grammar import GapModel
from xrate.model.tree import Tree


class GapHistories:
    """For each pattern, the smallest subtree that joins the ungapped rows: where it starts, lives and is lost."""

    def __init__(self, tree: Tree, rows: Sequence[str], present: np.ndarray) -> None:
        """`present[row, pattern]` is true where the row has residues."""
        number = {name: k for k, name in enumerate(rows)}
        held, observed = np.zeros((len(tree), present.shape[1]), np.int32), np.zeros(len(tree), bool)
        for node in reversed(range(len(tree))):
            if tree.names[node] in number:
                held[node] += present[number[tree.names[node]]]
                observed[node] = True
            if node:
                held[tree.parents[node]] += held[node]
                observed[tree.parents[node]] |= observed[node]
        self.empty = held[0] == 0
        self.top = np.where(self.empty, 0, len(tree) - 1 - (held == held[0])[::-1].argmax(axis=0))
        self.survives = (held > 0) & (held < held[0])
        alive = self.survives.copy()
        alive[self.top, np.arange(len(self.top))] = True
        self.lost = alive[list(tree.parents)] & (held == 0) & observed[:, None]
        self.lost[0] = False

    def log_weights(self, model: GapModel, lengths: np.ndarray) -> np.ndarray:
        """A column of nothing but gaps says nothing about insertions or deletions, and weighs 1."""
        times = np.concatenate([[0.0], lengths[1:]])
        whole = times.sum()
        with np.errstate(divide="ignore", invalid="ignore"):
            starts = np.log(-np.expm1(-model.insert_rate * whole) * times / whole)
            starts[0] = -model.insert_rate * whole
            losses = np.where(self.lost, np.log(-np.expm1(-model.delete_rate * times))[:, None], 0.0).sum(axis=0)
        return np.where(self.empty, 0.0, starts[self.top] - model.delete_rate * (times @ self.survives) + losses)

    def length_gradient(self, model: GapModel, lengths: np.ndarray, weights: np.ndarray) -> np.ndarray:
        times, weights = lengths[1:], np.where(self.empty, 0.0, weights)
        starts, whole = np.bincount(self.top, weights, len(lengths)), times.sum()
        slopes = -model.insert_rate * starts[0] - model.delete_rate * (self.survives[1:] @ weights)
        if starts[1:].any():
            slopes += starts[1:] / times + starts[1:].sum() * (
                model.insert_rate / np.expm1(model.insert_rate * whole) - 1 / whole
            )
        if model.delete_rate:
            slopes += (self.lost[1:] @ weights) * model.delete_rate / np.expm1(model.delete_rate * times)
        return np.concatenate([[0.0], slopes])


def draw_presence(model: GapModel, tree: Tree, count: int, rng: "np.random.Generator") -> np.ndarray:
    """[node, pattern] whether the node has residues, for `count` new patterns."""
    times = np.concatenate([[0.0], tree.lengths[1:]])
    starts = times * -np.expm1(-model.insert_rate * times.sum()) / (times.sum() or 1.0)
    starts[0] = np.exp(-model.insert_rate * times.sum())
    present = np.arange(len(tree))[:, None] == rng.choice(len(tree), count, p=starts)
    for node, parent in enumerate(tree.parents[1:], 1):
        present[node] |= present[parent] & (rng.random(count) < np.exp(-model.delete_rate * times[node]))
    return present
