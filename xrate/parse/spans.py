"""The spans of columns that a parser considers. Each is a cell, and cells run in order of length."""

import math

import numpy as np

from xrate.parse.machine import LEAST, MOST, Machine
from xrate.runtime.lazy import lazy

ANY_PLACE = -1


class Spans:
    """An HMM has one span of each length. An SCFG has all up to `band`, then only prefixes and suffixes.

    With a band of ANY_PLACE, one cell stands for all the spans of its length: enough when no data are read.

    `records` holds the [start, end] of stretches that are each parsed alone; by default, all the columns are one.
    They lie in order and apart, except that under a left-emitting HMM several may share an end. An HMM's cells are
    then `stride` columns apart, which is more than one if it emits only codons.

    There are `count` cells. Those that a state's length bounds allow are among `lower[state]` up to `upper[state]`.
    """

    def __init__(self, machine: Machine, columns: int, band: int | None, records: np.ndarray | None = None) -> None:
        self.columns = columns
        self.direction = machine.direction
        self.is_packed = records is not None
        self.records = np.array([[0, columns]]) if records is None else records
        self.sizes = self.records[:, 1] - self.records[:, 0]
        longest = int(self.sizes.max())
        self.band = longest if band is None else min(band, longest)
        self.stride = 1
        if self.direction and self.is_packed:
            self.stride = math.gcd(int(np.gcd.reduce(self.records, axis=None)), machine.period)

        least = np.minimum(machine.table[:, LEAST], columns + 1)
        most = np.minimum(machine.table[:, MOST], columns)
        if self.direction:
            self.count = columns // self.stride + 1
            self.lower = np.minimum(-(-least // self.stride), self.count)
            upper = self.count if self.is_packed else most + 1
        else:
            self.count = int(self.first_cell[-1])
            self.lower = self.first_cell[least]
            upper = self.first_cell[most + 1]
        self.upper = np.maximum(upper, self.lower)

    @lazy
    def first_cell(self) -> np.ndarray:
        """The first cell of each length, and then the number of cells."""
        per_length = np.ones(self.columns + 1, np.int64)
        if not self.direction and self.band != ANY_PLACE:
            per_length[:-1] = 2  # a prefix and a suffix
            per_length[: self.band + 1] = self.columns + 1 - np.arange(self.band + 1)
        return np.concatenate([[0], np.cumsum(per_length)])

    @lazy
    def wholes(self) -> np.ndarray:
        """The cell of each record."""
        starts, ends = self.records.T
        if self.direction == "left":
            return (self.columns - starts) // self.stride
        if self.direction == "right":
            return ends // self.stride
        return self.first_cell[self.sizes] + starts

    @lazy
    def lengths(self) -> np.ndarray:
        """Between an HMM's records, a cell's length goes on growing until the next record's empty span."""
        if not self.direction:
            return np.repeat(np.arange(self.columns + 1, dtype=np.int32), np.diff(self.first_cell))
        lengths = np.arange(0, self.columns + 1, self.stride, dtype=np.int32)
        if len(self.records) > 1:
            empty_spans = self.wholes - self.sizes // self.stride
            restarts = np.zeros(self.count, np.int32)
            restarts[empty_spans] = lengths[empty_spans]
            lengths -= np.maximum.accumulate(restarts)
        return lengths

    @lazy
    def starts(self) -> np.ndarray:
        if self.direction == "left":
            return np.arange(self.columns, -1, -self.stride, dtype=np.int32)
        if self.direction == "right":
            return self.ends - self.lengths
        rank = (np.arange(self.count) - self.first_cell[self.lengths]).astype(np.int32)
        # Beyond the band, rank 0 is the prefix and rank 1 the suffix.
        return np.where(self.lengths <= self.band, rank, rank * (self.columns - self.lengths))

    @lazy
    def ends(self) -> np.ndarray:
        if self.direction == "right":
            return np.arange(0, self.columns + 1, self.stride, dtype=np.int32)
        return self.starts + self.lengths

    def within_records(self) -> np.ndarray:
        """Whether each cell of an SCFG lies inside one record."""
        starts, ends = self.records.T
        record_end_by_start = np.repeat(ends, np.diff(starts, append=self.columns + 1))
        return self.ends <= record_end_by_start[self.starts]

    def end_cells(self, prefixes: bool) -> np.ndarray:
        """For each length, the cell of the prefix or of the suffix."""
        return self.first_cell[:-1] if prefixes else self.first_cell[1:] - 1

    def anchors(self, side: int) -> np.ndarray:
        """Each cell's start (side 0) or end (side 1)."""
        return self.ends if side else self.starts
