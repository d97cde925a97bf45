"""Values along a sequence of any length, summarised in a bounded number of bins."""

import numpy as np

MOST_BINS = 1500


class Bins:
    """Values may come in any order. Bins start one position wide, and double whenever there would be too many."""

    def __init__(self) -> None:
        self.size, self._first = 1, 0
        self._counts: np.ndarray = np.zeros(0)
        self._sums: np.ndarray = np.zeros(0)
        self._peaks = np.zeros(0)

    def add(self, positions: np.ndarray, values: np.ndarray) -> "Bins":
        if not len(positions):
            return self
        held = (self._first + np.arange(len(self._counts))) * self.size
        counts = np.concatenate([self._counts, np.ones(len(positions))])
        positions = np.concatenate([held, positions])
        low, high = int(positions.min()), int(positions.max())
        while high // self.size - low // self.size >= MOST_BINS:
            self.size *= 2
        self._first = low // self.size
        numbers = positions // self.size - self._first
        self._counts = np.bincount(numbers, counts)
        self._sums = np.bincount(numbers, np.concatenate([self._sums, values]))
        peaks = np.full(len(self._counts), -np.inf)
        np.maximum.at(peaks, numbers, np.concatenate([self._peaks, values]))
        self._peaks = peaks
        return self

    @property
    def edges(self) -> np.ndarray:
        """For an axis that counts from 1, on which a position is centred on its number."""
        return (self._first + np.arange(len(self._counts) + 1)) * self.size + 0.5

    @property
    def means(self) -> np.ndarray:
        """NaN where there was no value."""
        return self._sums / np.where(self._counts > 0, self._counts, np.nan)

    @property
    def peaks(self) -> np.ndarray:
        return np.where(self._counts > 0, self._peaks, np.nan)
