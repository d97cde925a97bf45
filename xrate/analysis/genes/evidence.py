"""What speaks for each candidate being a gene, and how the pieces are weighed. All log-odds are in nats."""

from typing import NamedTuple

import numpy as np

from xrate.analysis.genes.assembly import Stretches
from xrate.analysis.genes.background import Background
from xrate.analysis.genes.grammars import START, meta_words
from xrate.analysis.genes.orfs import Candidates
from xrate.analysis.genes.scoring import score_candidates, score_lengths, score_texts
from xrate.infer.model import Model
from xrate.model.grammar import Grammar

# Lengths in codons.
_MEAN_GENE = 300
_SHORT_GENE = 150
_TINY_GENE = 45


class ScoreWeights(NamedTuple):
    coding: float = 0.35  # codons are not independent, so their log-odds count for less than they say
    no_stop: float = 1.1  # of the log-odds for running so far without a stop codon
    short: float = 1.0  # of the log of the share of a short gene's length
    tiny: float = 4.0  # and of a tiny gene's
    partial_start: float = 2.0  # added in place of the log-odds of a start that cannot be seen
    prior: float = -9.8  # added for any gene at all


DEFAULT_WEIGHTS = ScoreWeights()


def coding_log_odds(grammar: Grammar, candidates: Candidates, background: Background) -> np.ndarray:
    """Given its length, how much better the coding grammar explains each candidate than the background does."""
    model = Model(grammar)
    log_odds = score_candidates(model, candidates) - background.log_likelihoods(candidates.observed())
    for_length = score_lengths(model, candidates.lengths)
    return np.subtract(log_odds, for_length, out=log_odds, where=for_length > -np.inf)


def upstream_bases(start_grammar: Grammar) -> int:
    """How many bases before the start codon the grammar reads."""
    (count,) = meta_words(start_grammar, "upstream-bases", 1, START)
    return int(count)


def _start_regions(start_grammar: Grammar, candidates: Candidates) -> Stretches:
    """Of the candidates that have a start codon."""
    starts = candidates.starts[~candidates.partial_starts]
    return Stretches(starts - upstream_bases(start_grammar), starts + 3)


def start_texts(start_grammar: Grammar, candidates: Candidates) -> list[str]:
    """Each start codon with the bases before it. A candidate that lacks its start gives none."""
    starts, ends = _start_regions(start_grammar, candidates)
    text = candidates.assembly.text
    return [text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]


def start_log_odds(start_grammar: Grammar, candidates: Candidates, background: Background) -> np.ndarray:
    """Zero for a candidate that lacks its start."""
    as_starts = score_texts(Model(start_grammar), start_texts(start_grammar, candidates))
    as_background = background.log_likelihoods(_start_regions(start_grammar, candidates))
    log_odds = np.zeros(len(candidates))
    log_odds[~candidates.partial_starts] = as_starts - as_background
    return log_odds


def gene_log_odds(
    candidates: Candidates,
    coding: np.ndarray,
    start: np.ndarray | float,
    background: Background,
    weights: ScoreWeights = DEFAULT_WEIGHTS,
) -> np.ndarray:
    """The log-odds that each candidate is a gene, from those of its coding and of its start, and from its length."""
    inner_codons = candidates.lengths / 3 - 2
    no_stop = -inner_codons * np.log1p(-background.stop_probability)
    codon_usage = coding - no_stop

    shortness = weights.short * np.log(np.minimum(inner_codons / _SHORT_GENE, 1))
    shortness += weights.tiny * np.log(np.minimum(inner_codons / _TINY_GENE, 1))
    shortness[candidates.is_partial] = 0.0  # its whole length is unknown

    return (
        weights.coding * codon_usage
        + weights.no_stop * no_stop
        + start
        + shortness
        + weights.partial_start * candidates.partial_starts
        - inner_codons / _MEAN_GENE
        + weights.prior
    )
