"""Choosing an assembly's genes with grammars that are trained on the assembly itself."""

import logging
import math
from typing import NamedTuple

import numpy as np

from xrate.analysis.genes.assembly import Assembly, Stretches
from xrate.analysis.genes.background import Background
from xrate.analysis.genes.evidence import ScoreWeights, coding_log_odds, gene_log_odds, start_log_odds, start_texts
from xrate.analysis.genes.grammars import FIRST_PASS, load_preset
from xrate.analysis.genes.orfs import Candidates
from xrate.analysis.genes.scoring import trained_on_genes
from xrate.analysis.genes.selection import MOST_OVERLAP, select
from xrate.model.errors import GrammarError
from xrate.model.grammar import Grammar

log = logging.getLogger("xrate")

_LONG_ORF = 400  # bases; a longer one is seldom there by chance
_FIRST_PASS_GENES = 1000  # the most that train the first pass
_FIRST_PASS_WEIGHTS = ScoreWeights(coding=0.15)  # foreign genes look poor to its model, so length counts for more
_TYPICAL_START = 4.0  # stands in for the log-odds of starts until their grammar is trained

# A gene is sure if its coding log-odds in the first pass exceed the one plus its length times the other.
_SURE_LOG_ODDS = 20.0
_SURE_LOG_ODDS_PER_BASE = 0.03

# A simple repeat is told by how few different codons are in a sample of them.
_SAMPLED_CODONS = 16
_FEWEST_CODONS_TO_TRAIN = 6
_FEWEST_CODONS_TO_CALL = 4

_MOST_TRAINING_BASES = 6_000_000
_FEWEST_TRAINING_GENES = 50
_START_ROUNDS = 3
_MOST_IMPOSSIBLE_SHARE = 0.05


class Scored(NamedTuple):
    candidates: Candidates
    log_odds: np.ndarray

    def only(self, chosen: np.ndarray) -> "Scored":
        return Scored(self.candidates[chosen], self.log_odds[chosen])


class _Shortlist(NamedTuple):
    """Which candidates have their starts scored, by their log-odds with a typical start."""

    least: float
    most_behind: float  # the best candidate of the same open reading frame


_FOR_TRAINING_STARTS = _Shortlist(least=3.0, most_behind=6.0)
_FOR_CALLING_GENES = _Shortlist(least=-6.0, most_behind=9.0)


def _distinct_codons(genes: Candidates) -> np.ndarray:
    """For each gene, how many different codons are in a sample that is spread evenly along it."""
    starts, ends = genes.observed()
    codon_counts = (ends - starts) // 3
    sampled = np.outer(codon_counts, np.arange(_SAMPLED_CODONS)) // _SAMPLED_CODONS
    positions = starts[:, None] + 3 * sampled
    symbols = genes.assembly.symbols
    codons = np.zeros(positions.shape, int)
    for offset in range(3):
        codons = 256 * codons + symbols[positions + offset]
    return 1 + np.count_nonzero(np.diff(np.sort(codons)), axis=1)


def _training_texts(genes: Candidates) -> list[str]:
    """Without simple repeats, which would take a class for themselves and then be the surest genes of all."""
    return genes[_distinct_codons(genes) >= _FEWEST_CODONS_TO_TRAIN].texts()


def _trained(grammar: Grammar, texts: list[str], rounds: int) -> Grammar:
    """On an even sample of the texts, if they are very many."""
    if not texts or not rounds:
        return grammar
    step = math.ceil(sum(map(len, texts)) / _MOST_TRAINING_BASES)
    return trained_on_genes(grammar, texts[::step], rounds)


def _long_orf_length(assembly: Assembly) -> float:
    """Where most of the bases are in short contigs, an ORF is long if it fills nearly all of one."""
    lengths = np.sort(assembly.contig_lengths)
    n50 = lengths[np.searchsorted(np.cumsum(lengths), lengths.sum() / 2)]
    return min(_LONG_ORF, 0.85 * n50)


def _first_pass(candidates: Candidates, background: Background, genetic_code: str) -> Scored:
    """Long ORFs to begin training from, with their coding log-odds.

    Where G and C abound, so do long ORFs opposite real genes, and a mixture would give those a class of their own.
    So one plain model of them all weeds them out.
    """
    long_length = float(_long_orf_length(candidates.assembly))
    orfs = candidates[candidates.longest]
    orfs = orfs[orfs.lengths >= 0.75 * long_length]
    by_length = orfs[select(orfs, orfs.lengths - long_length)]
    if not len(by_length):
        return Scored(by_length, np.zeros(0))

    background.fit(by_length)
    sample = by_length[:: len(by_length) // _FIRST_PASS_GENES + 1]
    grammar = _trained(load_preset(FIRST_PASS, genetic_code), _training_texts(sample), rounds=1)
    coding = coding_log_odds(grammar, orfs, background)
    scores = gene_log_odds(orfs, coding, _TYPICAL_START, background, _FIRST_PASS_WEIGHTS)
    return Scored(orfs, coding).only(select(orfs, scores))


def first_pass_log_odds(candidates: Candidates, genetic_code: str) -> float:
    """The coding log-odds of all the genes of a first pass."""
    return float(_first_pass(candidates, Background(candidates.assembly, genetic_code), genetic_code).log_odds.sum())


def _compatible_with(candidates: Candidates, genes: Candidates) -> Candidates:
    """Less those of other ORFs that could not lie beside these genes, whichever starts the genes turn out to have."""
    assembly = candidates.assembly
    # A gene's true start may be anywhere in its first quarter.
    certain = assembly.on_forward_strand(Stretches(genes.starts + genes.lengths // 4, genes.ends))
    covered_before = np.zeros(assembly.strand_length + 1, np.int32)
    for left, right in zip(certain.starts.tolist(), certain.ends.tolist(), strict=True):
        covered_before[left + 1 : right + 1] = 1
    np.cumsum(covered_before, out=covered_before)

    lefts, rights = assembly.on_forward_strand(candidates.observed())
    overlaps = covered_before[rights] - covered_before[lefts]
    has_room = overlaps < np.minimum(MOST_OVERLAP, rights - lefts)
    shares_stop = np.isin(candidates.ends, genes.ends)
    return candidates[has_room | shares_stop]


def _require_possible(grammar: Grammar, coding: Scored) -> None:
    """A grammar that records no genetic code shows by its zeros that it was trained under another."""
    candidates = coding.candidates
    long_orfs = candidates.longest[candidates.lengths[candidates.longest] >= _LONG_ORF]
    is_impossible = candidates.best_of_orf(coding.log_odds)[long_orfs] == -np.inf
    if is_impossible.sum() > 1 + _MOST_IMPOSSIBLE_SHARE * len(long_orfs):
        cause = f"{grammar.name} cannot produce {is_impossible.mean():.0%} of the long open reading frames"
        raise GrammarError(f"{cause}; was it made for another --genetic-code?", grammar.origin)


def _select_with_starts(
    coding: Scored, rough_scores: np.ndarray, shortlist: _Shortlist, start_grammar: Grammar, background: Background
) -> Scored:
    """The best set of genes by their whole scores."""
    best_rival = coding.candidates.best_of_orf(rough_scores)
    listed = coding.only((rough_scores > shortlist.least) & (rough_scores > best_rival - shortlist.most_behind))
    starts = start_log_odds(start_grammar, listed.candidates, background)
    scores = gene_log_odds(listed.candidates, listed.log_odds, starts, background)
    return Scored(listed.candidates, scores).only(select(listed.candidates, scores))


def train_and_select(
    candidates: Candidates,
    coding_grammar: Grammar,
    start_grammar: Grammar,
    genetic_code: str,
    rounds: int,
    known: Candidates | None,
) -> tuple[Scored, Grammar]:
    """The genes in genome order, and the trained coding grammar.

    Both grammars are trained on the `known` genes or, without any, on the best set so far.
    """
    background = Background(candidates.assembly, genetic_code)
    if known is None:
        examples, log_odds = _first_pass(candidates, background, genetic_code)
        is_sure = log_odds > _SURE_LOG_ODDS + _SURE_LOG_ODDS_PER_BASE * examples.lengths
        candidates = _compatible_with(candidates, examples[is_sure])
    else:
        examples = known
    if rounds:
        log.info(f"Training on {len(examples):,} genes")
        if len(examples) < _FEWEST_TRAINING_GENES:
            log.warning(f"{len(examples)} genes are too few to train on; use -mr 0 with a relative's trained grammar")

    background.fit(examples)
    coding_grammar = _trained(coding_grammar, _training_texts(examples), rounds)
    coding = Scored(candidates, coding_log_odds(coding_grammar, candidates, background))
    _require_possible(coding_grammar, coding)
    rough_scores = gene_log_odds(candidates, coding.log_odds, _TYPICAL_START, background)

    if known is None:
        # The start grammar learns first from the starts that coding alone picks, and then from those that it picks.
        examples = candidates[select(candidates, rough_scores)]
        start_grammar = _trained(start_grammar, start_texts(start_grammar, examples), _START_ROUNDS)
        examples = _select_with_starts(coding, rough_scores, _FOR_TRAINING_STARTS, start_grammar, background).candidates
    start_grammar = _trained(start_grammar, start_texts(start_grammar, examples), _START_ROUNDS)
    genes = _select_with_starts(coding, rough_scores, _FOR_CALLING_GENES, start_grammar, background)

    is_repeat = _distinct_codons(genes.candidates) < _FEWEST_CODONS_TO_CALL
    return genes.only(~is_repeat), coding_grammar
