"""The table of log weights while it is being put together."""

from collections.abc import Iterable

import numpy as np

from xrate.parse.chart import Lookup


class TableBuilder:
    """A state's log weight at a cell is a sum of factors. Each reads a run of the table through an index row."""

    def __init__(self, states: int, cells: int) -> None:
        self.rows: list[np.ndarray] = []
        self._cells = cells
        self._runs: list[np.ndarray] = []
        self._size = 0
        self._factors: list[list[tuple[int, int]]] = [[] for _ in range(states)]

    def add_row(self, entry_at: np.ndarray) -> int:
        """Add an index row, which picks an entry of a run for each cell, and return its number."""
        self.rows.append(entry_at)
        return len(self.rows) - 1

    def add_entries(self, logs: np.ndarray) -> slice:
        entries = slice(self._size, self._size + len(logs))
        self._runs.append(logs)
        self._size = entries.stop
        return entries

    def add_factor(self, state: int, row: int, offset: int) -> None:
        self._factors[state].append((row, offset))

    def permit(self, states: Iterable[int], row: int, permitted: np.ndarray) -> slice:
        """Give these states a factor whose entries weigh one where they are `permitted`, and zero elsewhere."""
        entries = self.add_entries(np.where(permitted, 0.0, -np.inf))
        for state in states:
            self.add_factor(state, row, entries.start)
        return entries

    def permit_cells(self, states: Iterable[int], permitted: np.ndarray) -> None:
        self.permit(states, self.add_row(permitted), np.array([False, True]))

    def table(self) -> np.ndarray:
        return np.concatenate([np.zeros(0), *self._runs])

    def lookup(self) -> Lookup:
        factors = [factor for of_state in self._factors for factor in of_state]
        return Lookup(
            first=np.cumsum([0, *map(len, self._factors)]),
            factors=np.array(factors, np.int64).reshape(-1, 2),
            rows=np.array(self.rows, np.int32).reshape(-1, self._cells),
        )
