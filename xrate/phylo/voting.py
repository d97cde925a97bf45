"""Weighted averages over rows, for evidence that is read off the columns without a tree."""

import numpy as np

from xrate.phylo.sites import Columns, Sites, word_weights
from xrate.runtime.jit import kernel
from xrate.runtime.simd import WIDTH, any_above, fetch, load, store

Array = np.ndarray


def row_weights(columns: Columns) -> Array:
    """Position-based weights that sum to one, so that near copies share a vote (Henikoff and Henikoff 1994)."""
    patterns, tokens = columns.patterns[:-1], len(columns.alphabet.tokens)
    counts = np.array([(patterns == token).sum(axis=0) for token in range(tokens)] + [np.zeros(patterns.shape[1])])
    uses = np.bincount(columns.pattern_of, minlength=patterns.shape[1])
    shares = np.divide(uses, counts * (counts > 0).sum(axis=0), out=np.zeros_like(counts), where=counts > 0)
    weights = np.take_along_axis(shares, np.minimum(patterns, tokens), axis=0).sum(axis=1) + 1e-12
    return weights / weights.sum()


@kernel
def _poll(
    left_codes: Array,
    right_codes: Array,
    radix: int,
    left: Array,
    right: Array,
    weights: Array,
    by_code: Array,
    by_site: Array,
    back: bool,
) -> None:
    """by_site += the weighted sum of the rows' entries in by_code or, going `back`, the transpose of that."""
    for site in range(len(left)):
        for k in range(0, by_site.shape[1], WIDTH):
            lanes = load(by_site, (site, k))
            for row in range(0 if back and not any_above(lanes, 1e-9) else len(weights)):
                code = fetch(left_codes, (row, fetch(left, site))) * radix + fetch(
                    right_codes, (row, fetch(right, site))
                )
                if back:
                    store(by_code, (code, k), load(by_code, (code, k)) + lanes * fetch(weights, row))
                else:
                    lanes = lanes + load(by_code, (code, k)) * fetch(weights, row)
            store(by_site, (site, k), lanes)


def _widened(table: Array) -> Array:
    """With columns of zeros up to a whole number of vectors."""
    wide = np.zeros((len(table), -(-table.shape[1] // WIDTH) * WIDTH))
    wide[:, : table.shape[1]] = table
    return wide


class RowVotes:
    """Words are numbered over the tokens and then the gap, with the first letter slowest.

    An ambiguity code splits its row's vote, and a word with missing data in it gets none.
    """

    def __init__(self, sites: Sites, weights: Array, exponent: float) -> None:
        alphabet = sites.alphabet
        letters = np.zeros((alphabet.gap + 1, len(alphabet.tokens) + 1))
        letters[: alphabet.missing, :-1], letters[alphabet.gap, -1] = alphabet.weights[: alphabet.missing], 1.0
        self.left, self.right = (word_weights(letters, symbols[:, ::-1]) for symbols in sites.side_symbols)
        self.rows = sites.left_codes, sites.right_codes, sites.radix, sites.left, sites.right, weights
        self.size = len(sites)
        self.shares: Array | None = None
        if exponent != 1:
            self.shares = self.averages(np.eye(self.left.shape[1] * self.right.shape[1])) ** exponent

    def averages(self, scores: Array) -> Array:
        """From [word, profile] to [site, profile]."""
        if self.shares is not None:
            return self.shares @ scores
        by_code = self.right @ (self.left @ scores.reshape(self.left.shape[1], -1)).reshape(
            len(self.left), self.right.shape[1], -1
        )
        by_code = _widened(by_code.reshape(-1, scores.shape[1]))
        _poll(*self.rows, by_code, by_site := np.zeros((self.size, by_code.shape[1])), False)
        return by_site[:, : scores.shape[1]]

    def word_counts(self, uses: Array) -> Array:
        """From [site, profile] to [word, profile]."""
        if self.shares is not None:
            return self.shares.T @ uses
        by_site = _widened(uses)
        _poll(*self.rows, by_code := np.zeros((len(self.left) * len(self.right), by_site.shape[1])), by_site, True)
        by_left = self.right.T @ by_code[:, : uses.shape[1]].reshape(len(self.left), len(self.right), -1)
        return (self.left.T @ by_left.reshape(len(self.left), -1)).reshape(-1, uses.shape[1])
