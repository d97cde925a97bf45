"""Values along a sequence of any length, summarised in a bounded number of bins."""

import numpy as np

MOST_BINS = 1500


class Bins:
    """Values may come in any order. Bins start one position wide, and double whenever there would be too many."""

    def __init__(self) -> None:
        self.size = 1
        self._first_bin = 0  # counted from the start of the sequence
        self._counts: np.ndarray = np.zeros(0)
        self._sums: np.ndarray = np.zeros(0)
        self._peaks: np.ndarray = np.zeros(0)

    def add(self, positions: np.ndarray, values: np.ndarray) -> "Bins":
        if not len(positions):
            return self
        # Each bin so far is binned again with the new values, as one entry at its first position.
        bin_starts = (self._first_bin + np.arange(len(self._counts))) * self.size
        counts = np.concatenate([self._counts, np.ones(len(positions))])
        sums = np.concatenate([self._sums, values])
        peaks = np.concatenate([self._peaks, values])
        positions = np.concatenate([bin_starts, positions])

        lowest = int(positions.min())
        highest = int(positions.max())
        while highest // self.size - lowest // self.size >= MOST_BINS:
            self.size *= 2
        self._first_bin = lowest // self.size

        bin_numbers = positions // self.size - self._first_bin
        self._counts = np.bincount(bin_numbers, counts)
        self._sums = np.bincount(bin_numbers, sums)
        self._peaks = np.full(len(self._counts), -np.inf)
        np.maximum.at(self._peaks, bin_numbers, peaks)
        return self

    @property
    def edges(self) -> np.ndarray:
        """For an axis that counts from 1, on which a position is centred on its number."""
        return (self._first_bin + np.arange(len(self._counts) + 1)) * self.size + 0.5

    @property
    def means(self) -> np.ndarray:
        """NaN where there was no value."""
        return self._sums / np.where(self._counts > 0, self._counts, np.nan)

    @property
    def peaks(self) -> np.ndarray:
        """NaN where there was no value."""
        return np.where(self._counts > 0, self._peaks, np.nan)
