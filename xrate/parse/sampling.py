"""Random parses of a grammar, freely or with a given number of columns."""

import math
from bisect import bisect
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from xrate.model.errors import GrammarError
from xrate.parse.chart import Lookup
from xrate.parse.machine import END, FIRST_EDGE, FIRST_HALF, LAST_EDGE, LEAST, LEFT, MOST, RIGHT, Machine
from xrate.parse.scfg import ScfgChart
from xrate.parse.spans import ANY_PLACE, Spans
from xrate.runtime.jit import kernel

MAX_NODES = 5_000_000


class Derivation(NamedTuple):
    """The nodes of a parse in preorder, each with its span."""

    states: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


@kernel
def _place(table: np.ndarray, states: np.ndarray, parents: np.ndarray, lengths: np.ndarray, starts: np.ndarray) -> None:
    for node in range(len(states) - 1, -1, -1):
        lengths[node] += table[states[node], LEFT] + table[states[node], RIGHT]
        if node:
            lengths[parents[node]] += lengths[node]
    for node in range(1, len(states)):
        parent = parents[node]
        is_first = node == parent + 1
        starts[node] = starts[parent] + (table[states[parent], LEFT] if is_first else lengths[parent + 1])


class ParseSampler:
    """Weights are normalised at each choice. Parses that break a length bound are drawn again."""

    def __init__(self, machine: Machine, rule_probabilities: np.ndarray, columns: int | None) -> None:
        self.machine, self.origin = machine, next(iter(machine.nonterminals.values())).origin
        owners = np.repeat(np.arange(len(machine.states)), machine.table[:, LAST_EDGE] - machine.table[:, FIRST_EDGE])
        weights = machine.edge_weights(rule_probabilities)
        leaves_cycle = np.array([state.role == "exit" for state in machine.states])
        weights *= np.where(leaves_cycle, np.bincount(owners, weights, len(leaves_cycle)), 1.0)[machine.targets]
        self.weights = weights / np.maximum(np.bincount(owners, weights)[owners], 1e-300)
        self.chart = None
        if columns is not None:
            nothing = Lookup(
                np.zeros(len(machine.states) + 1, np.int64), np.zeros((0, 2), np.int64), np.zeros((0, 0), np.int32)
            )
            self.chart = ScfgChart(
                machine, Spans(machine, columns, ANY_PLACE), nothing, np.zeros(0), self.weights, False
            )
            if self.chart.log_weight == -math.inf:
                raise GrammarError(f"the grammar cannot make an alignment of {columns} columns", self.origin)

    def sample(self, rng: "np.random.Generator") -> Derivation:
        machine, nodes_left = self.machine, MAX_NODES
        while True:
            states, parents = self.chart.sample_parse(rng)[::2] if self.chart else self._grow(rng, nodes_left)
            states, parents = np.array(states, np.int64), np.array(parents, np.int64)
            lengths, starts = np.zeros((2, len(states)), np.int64)
            _place(machine.table, states, parents, lengths, starts)
            if (machine.table[states, LEAST] <= lengths).all() and (lengths <= machine.table[states, MOST]).all():
                return Derivation(states, starts, starts + lengths)
            nodes_left -= len(states) + 100

    def _grow(self, rng: "np.random.Generator", nodes_left: int) -> tuple[list[int], list[int]]:
        rows, targets, weights = self.machine.table.tolist(), self.machine.targets.tolist(), self.weights.tolist()
        odds = [list(accumulate(weights[row[FIRST_EDGE] : row[LAST_EDGE]]))[:-1] for row in rows]
        states: list[int] = []
        parents: list[int] = []
        draws: list[float] = []
        stack = [(self.machine.start, -1)]
        while stack:
            if len(states) >= nodes_left:
                cause = (
                    "sampled parses grow without end, or keep breaking the length bounds; fix the length with --columns"
                )
                raise GrammarError(cause, self.origin)
            state, parent = stack.pop()
            row, node = rows[state], len(states)
            states.append(state)
            parents.append(parent)
            if row[FIRST_HALF] >= 0:
                stack += [(row[FIRST_HALF + 1], node), (row[FIRST_HALF], node)]
                continue
            draws = draws or rng.random(64 + node // 8).tolist()
            if (target := targets[row[FIRST_EDGE] + bisect(odds[state], draws.pop())]) != END:
                stack.append((target, node))
        return states, parents
