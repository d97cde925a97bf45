"""The null model: a first-order Markov chain of the DNA between genes, which is the same on both strands."""

import numpy as np

from xrate.analysis.genes.assembly import Assembly, Stretches
from xrate.analysis.genes.orfs import Candidates, codon_symbols
from xrate.language.context import stop_codons
from xrate.runtime.jit import kernel

# The chain's letters are the four bases, then one for all ambiguous bases, and one for missing data.
_BASES = 4
_AMBIGUOUS, _MISSING = 4, 5
_LETTERS = 6

_PRIOR_PAIRS = 1000  # the weight of the whole assembly's composition, for where little lies between genes
SAMPLE_STEP = 7  # a step that is no multiple of three samples all reading frames alike


@kernel
def _running_sums(table: np.ndarray, keys: np.ndarray, sums: np.ndarray) -> None:
    """sums[k + 1] = sums[k] + table[keys[k]]."""
    for k in range(len(keys)):
        sums[k + 1] = sums[k] + table[keys[k]]


class Background:
    """It must be fitted before it is used."""

    stop_probability: float  # that a codon is a stop

    def __init__(self, assembly: Assembly, genetic_code: str) -> None:
        self._assembly = assembly
        self._stops = [codon_symbols(assembly.alphabet, codon) for codon in stop_codons(genetic_code)]

        symbols = assembly.symbols[: assembly.strand_length]
        letters = np.minimum(symbols, _AMBIGUOUS)
        letters[symbols == assembly.alphabet.missing] = _MISSING
        self._pairs = letters[:-1] * np.uint8(_LETTERS) + letters[1:]  # each letter with the next, as one number

        everywhere = self._count(self._pairs[::SAMPLE_STEP])
        self._prior_counts = _PRIOR_PAIRS * everywhere / everywhere.sum()
        self._prefix_log_likelihoods = np.zeros(assembly.strand_length + 1)

    def _count(self, pairs: np.ndarray) -> np.ndarray:
        """[base, next base], on both strands, and with one more of each."""
        counts = np.bincount(pairs, minlength=_LETTERS**2).reshape(_LETTERS, _LETTERS)
        forward = counts[:_BASES, :_BASES]
        complements = self._assembly.alphabet.complements[:_BASES]
        reverse = forward[np.ix_(complements, complements)].T
        return forward + reverse + 1.0

    def _pairs_between(self, genes: Candidates) -> np.ndarray:
        lefts, rights = self._assembly.on_forward_strand(genes.observed())
        starts = [0, *rights.tolist()]
        ends = [*lefts.tolist(), len(self._pairs)]
        return np.concatenate([self._pairs[start:end] for start, end in zip(starts, ends, strict=True)])

    def fit(self, genes: Candidates) -> None:
        """Fit the chain to what lies between these genes, which are in genome order."""
        counts = self._count(self._pairs_between(genes)) + self._prior_counts
        frequencies = counts.sum(axis=1) / counts.sum()
        transitions = counts / counts.sum(axis=1, keepdims=True)
        self.stop_probability = sum(
            frequencies[first] * transitions[first, second] * transitions[second, third]
            for first, second, third in self._stops
        )

        log_steps = np.zeros((_LETTERS, _LETTERS))  # missing data cost nothing
        log_steps[:_BASES, :_BASES] = np.log(transitions)
        log_steps[_BASES:, :_BASES] = np.log(frequencies)
        log_steps[:, _AMBIGUOUS] = -np.log(_BASES)
        # The first letter is missing data, so the sums begin after it.
        _running_sums(log_steps.ravel(), self._pairs, self._prefix_log_likelihoods[1:])

    def log_likelihoods(self, stretches: Stretches) -> np.ndarray:
        lefts, rights = self._assembly.on_forward_strand(stretches)
        return self._prefix_log_likelihoods[rights] - self._prefix_log_likelihoods[lefts]
