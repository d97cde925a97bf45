"""What speaks for each candidate being a gene, and how the pieces are weighed."""

from typing import NamedTuple

import numpy as np

from xrate.analysis.genes.genome import Genome
from xrate.analysis.genes.orfs import Candidates
from xrate.analysis.genes.scoring import score_candidates, score_lengths, score_texts
from xrate.infer.model import Model
from xrate.language.context import stop_codons
from xrate.model.grammar import Grammar
from xrate.runtime.jit import kernel

UPSTREAM = 27
_USUAL_CODONS, _SHORT_CODONS, _TINY_CODONS = 300, 150, 45
_PRIOR_PAIRS, _SAMPLE_STEP = 1000, 7

Array = np.ndarray


class Weighing(NamedTuple):
    """Codons are not independent, so their log-odds count for less than they say. `prior` is for any gene at all."""

    coding: float = 0.35
    no_stop: float = 1.1
    short: float = 1.0
    tiny: float = 4.0
    edge: float = 2.0
    prior: float = -9.8


_TUNED = Weighing()


@kernel
def _add_up(table: Array, keys: Array, sums: Array) -> None:
    for k in range(len(keys)):
        sums[k + 1] = sums[k] + table[keys[k]]


class Background:
    """What lies between genes: a first-order chain that is the same on both strands."""

    def __init__(self, genome: Genome, genetic_code: str) -> None:
        self.genome, self._bases = genome, len(genome.alphabet.tokens)
        symbols = genome.symbols[: genome.half]
        # After the bases come one code for all that are ambiguous, and one for missing data.
        forward = np.minimum(symbols, self._bases) + (symbols == genome.alphabet.missing)
        self._radix = self._bases + 2
        self._pairs = forward[:-1] * np.uint8(self._radix) + forward[1:]
        self._stops = [[genome.alphabet.symbols[base] for base in codon] for codon in stop_codons(genetic_code)]
        self._everywhere, self._sums = self._count(self._pairs[::_SAMPLE_STEP]), np.zeros(genome.half + 1)

    def _count(self, pairs: Array) -> Array:
        counts = np.bincount(pairs, minlength=self._radix**2).reshape(-1, self._radix)[:-2, :-2]
        partners = self.genome.alphabet.complements[: self._bases]
        return counts + counts[np.ix_(partners, partners)].T + 1.0

    def fit(self, genes: Candidates) -> None:
        """`genes` are in genome order."""
        lefts, rights, _ = self.genome.forward_ends(*genes.known())
        spaces = zip([0, *rights.tolist()], [*lefts.tolist(), None], strict=True)
        counts = self._count(np.concatenate([self._pairs[start:end] for start, end in spaces]))
        counts += _PRIOR_PAIRS * self._everywhere / self._everywhere.sum()
        shares, steps = counts.sum(axis=1) / counts.sum(), counts / counts.sum(axis=1, keepdims=True)
        self.stop_chance = sum(shares[a] * steps[a, b] * steps[b, c] for a, b, c in self._stops)
        logs = np.zeros((self._radix, self._radix))
        logs[:-2, :-2], logs[-2:, :-2], logs[:, -2] = np.log(steps), np.log(shares), -np.log(self._bases)
        _add_up(logs.ravel(), self._pairs, self._sums[1:])

    def log_likelihoods(self, starts: Array, ends: Array) -> Array:
        lefts, rights, _ = self.genome.forward_ends(starts, ends)
        return self._sums[rights] - self._sums[lefts]


def coding_odds(grammar: Grammar, candidates: Candidates, background: Background) -> Array:
    """Given its length, how much better the grammar explains each candidate."""
    model = Model(grammar)
    scores = score_candidates(model, candidates) - background.log_likelihoods(*candidates.known())
    lengths = score_lengths(model, candidates.lengths)
    return np.subtract(scores, lengths, out=scores, where=lengths > -np.inf)


def upstream_texts(candidates: Candidates) -> list[str]:
    return [candidates.genome.text[start - UPSTREAM : start + 3] for start in candidates.starts.tolist()]


def start_odds(grammar: Grammar, candidates: Candidates, background: Background) -> Array:
    odds, known = np.zeros(len(candidates)), candidates[~candidates.open_starts]
    odds[~candidates.open_starts] = score_texts(Model(grammar), upstream_texts(known)) - background.log_likelihoods(
        known.starts - UPSTREAM, known.starts + 3
    )
    return odds


def weigh(
    candidates: Candidates, coding: Array, start: Array | float, background: Background, weights: Weighing = _TUNED
) -> Array:
    """The log-odds of each being a gene. One that runs off a contig is not short by its own fault."""
    codons = candidates.lengths / 3 - 2
    no_stop = -codons * np.log1p(-background.stop_chance)
    shortness = weights.short * np.log(np.minimum(codons / _SHORT_CODONS, 1))
    shortness += weights.tiny * np.log(np.minimum(codons / _TINY_CODONS, 1))
    return (
        weights.coding * (coding - no_stop)
        + weights.no_stop * no_stop
        + start
        + np.where(candidates.open_starts | candidates.open_ends, 0.0, shortness)
        + weights.edge * candidates.open_starts
        - codons / _USUAL_CODONS
        + weights.prior
    )
