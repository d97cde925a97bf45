"""The spans of columns that a parser considers. Each is a cell, and cells run in order of length."""

from functools import cached_property

import numpy as np

from xrate.parse.machine import LEAST, MOST, Machine

ANY_PLACE = -1


class Spans:
    """An HMM has one span of each length. An SCFG has all up to `band`, then only prefixes and suffixes.

    With a band of ANY_PLACE, one cell stands for all the spans of its length: enough when no data are read.
    """

    def __init__(self, machine: Machine, columns: int, band: int | None) -> None:
        self.columns, self.direction = columns, machine.direction
        self.band = columns if band is None else min(band, columns)
        per_length = np.ones(columns + 1, np.int64)
        if not self.direction and band != ANY_PLACE:
            per_length[:-1] = 2
            per_length[: self.band + 1] = columns + 1 - np.arange(self.band + 1)
        self.first_cell = np.concatenate([[0], np.cumsum(per_length)])
        self.count = int(self.first_cell[-1])
        # The cells that each state's length bounds allow are those from `lower` up to `upper`.
        self.lower = self.first_cell[np.minimum(machine.table[:, LEAST], columns + 1)]
        self.upper = np.maximum(self.first_cell[np.minimum(machine.table[:, MOST], columns) + 1], self.lower)

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.repeat(np.arange(self.columns + 1, dtype=np.int32), np.diff(self.first_cell))

    @cached_property
    def starts(self) -> np.ndarray:
        if self.direction:
            return self.columns - self.lengths if self.direction == "left" else np.zeros(self.count, np.int32)
        rank = (np.arange(self.count) - self.first_cell[self.lengths]).astype(np.int32)
        return np.where(self.lengths <= self.band, rank, rank * (self.columns - self.lengths))

    @cached_property
    def ends(self) -> np.ndarray:
        return self.starts + self.lengths

    def end_cells(self, prefixes: bool) -> np.ndarray:
        """For each length, the cell of the prefix or of the suffix."""
        return self.first_cell[:-1] if prefixes else self.first_cell[1:] - 1

    def anchors(self, side: int) -> np.ndarray:
        return self.ends if side else self.starts
