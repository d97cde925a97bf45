"""What the HMM and SCFG parsers take and give."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xrate.parse.machine import Machine
from xrate.parse.spans import Spans

# The columns of `Lookup.factors`.
ROW, OFFSET = range(2)
# The columns of the array that a traceback fills.
NODE_STATE, NODE_CELL, NODE_PARENT = range(3)
NO_ROOM = -1  # what a traceback returns if that array is too short


class Lookup(NamedTuple):
    """Where a state's score at a cell lies in a table of log weights.

    The score is the sum, over `factors[first[state]:first[state + 1]]`, of `table[offset + rows[row, cell]]`,
    each factor being a (row, offset) pair.
    """

    first: np.ndarray
    factors: np.ndarray
    rows: np.ndarray


class Expectations(NamedTuple):
    """What the outside pass adds to."""

    posteriors: np.ndarray  # of each state at each cell, laid out as the chart is
    edge_counts: np.ndarray
    table_counts: np.ndarray  # empty if they are not wanted


class Parse(NamedTuple):
    """The nodes of one parse in preorder. `parents` numbers the nodes; the first of each record has -1."""

    states: np.ndarray
    cells: np.ndarray
    parents: np.ndarray


class Chart(ABC):
    """The inside weight of each state at each span: summed over parses or, with `best`, maximised.

    `log_weights` are those of the records. Counts and parses leave out any record that is not `possible`.
    """

    edge_counts: np.ndarray
    table_counts: np.ndarray

    def __init__(
        self, machine: Machine, spans: Spans, lookup: Lookup, table: np.ndarray, edge_weights: np.ndarray, best: bool
    ) -> None:
        self.machine = machine
        self.spans = spans
        self.lookup = lookup
        self.table = table
        self.is_summed = machine.sum_from if best else np.ones(len(machine.states), bool)
        self.log_weights = self._run_inside(edge_weights)
        self.log_weight = float(self.log_weights.sum())
        self.possible = self.log_weights > -np.inf

    @abstractmethod
    def _run_inside(self, edge_weights: np.ndarray) -> np.ndarray:
        """Fill the chart, and return the log weight of each record."""

    @abstractmethod
    def _run_outside(self) -> None:
        """Find the posteriors, and add to the counts."""

    @abstractmethod
    def _trace_back(self, nodes: np.ndarray) -> int:
        """Fill the rows of `nodes` with the best parse, and return their number or NO_ROOM."""

    @abstractmethod
    def log_values(self, states: np.ndarray | int, cells: np.ndarray) -> np.ndarray:
        """The logs of the inside weights."""

    @abstractmethod
    def posteriors(self, state: int) -> np.ndarray:
        """After `count`, the posterior of `state` at the cells from `spans.lower` up to `spans.upper`."""

    def count(self, entries: bool = True) -> None:
        """Find the posteriors, and the expected uses of each edge and, if wanted, of the table's `entries`."""
        self.edge_counts = np.zeros(len(self.machine.targets))
        self.table_counts = np.zeros(len(self.table) if entries else 0)
        self._run_outside()

    def best_parse(self) -> Parse:
        return self._parse_by(self._trace_back)

    def _parse_by(self, trace_back: Callable[[np.ndarray], int]) -> Parse:
        room = 3 * (self.spans.columns + len(self.possible)) + 64
        while True:
            nodes = np.empty((room, 3), np.int32)
            count = trace_back(nodes)
            if count != NO_ROOM:
                return Parse(*nodes[:count].T)
            room *= 4
