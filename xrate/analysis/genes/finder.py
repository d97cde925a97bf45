"""Finding a genome's genes with grammars that are trained on the genome itself."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xrate.analysis.genes.evidence import Background, Weighing, coding_odds, start_odds, upstream_texts, weigh
from xrate.analysis.genes.genome import Genome, annotated_genes
from xrate.analysis.genes.orfs import Candidates
from xrate.analysis.genes.scoring import train_on
from xrate.analysis.genes.selection import MOST_OVERLAP, select
from xrate.formats.annotation import Interval
from xrate.language.context import MacroContext
from xrate.language.presets import preset_path
from xrate.language.reader import GrammarFile
from xrate.learn.training import TrainingOptions
from xrate.model.errors import GrammarError, Origin, XrateError, some_of
from xrate.model.grammar import Grammar

log = logging.getLogger("xrate")

_SURELY_LONG = 400
_SAMPLED_CODONS, _FEWEST_TO_TRAIN, _FEWEST_TO_CALL = 16, 6, 4
_SURE_ODDS, _SURE_ODDS_PER_BASE = 20.0, 0.03
_GENES_FOR_WEEDING = 1000
_MOST_IMPOSSIBLE = 0.05
_TYPICAL_START = 4.0  # stands for the odds of starts until they have a grammar
_MOST_TRAINING_BASES, _UPSTREAM_ROUNDS = 6_000_000, 3
_FEW_GENES = 50

Array = np.ndarray


@dataclass
class Genes:
    """In genome order. `scores` are log-odds in nats, and `grammar` is the coding grammar as it was trained."""

    chosen: Candidates
    scores: Array
    grammar: Grammar


def preset_grammar(name: str, genetic_code: str) -> Grammar:
    return GrammarFile.open(preset_path(name)).grammars(MacroContext(genetic_code=genetic_code))[0]


def known_genes(candidates: Candidates, intervals: Sequence[Interval], path: str) -> Candidates:
    """The candidates that are annotated as genes."""
    genome = candidates.genome
    starts, ends = genome.stretches(annotated_genes(intervals, genome.numbers))
    size = len(genome.text)
    found = candidates[np.isin(candidates.starts * size + candidates.ends, starts * size + ends)]
    if not len(found):
        named = some_of(dict.fromkeys(each.sequence for each in intervals)) or "no sequence"
        cause = f"no CDS here is an open reading frame of {some_of(genome.numbers)}; the file annotates {named}"
        raise XrateError(cause, Origin(path))
    return found[np.argsort(genome.forward_ends(found.starts, found.ends)[0])]


def _variety(genes: Candidates) -> Array:
    """How many different codons are among some that are spread along each."""
    starts, ends = genes.known()
    places = starts[:, None] + 3 * (np.arange(_SAMPLED_CODONS) * ((ends - starts) // 3)[:, None] // _SAMPLED_CODONS)
    codons = np.sort(sum(genes.genome.symbols[places + k].astype(int) << 8 * k for k in range(3)), axis=1)
    return 1 + np.count_nonzero(np.diff(codons, axis=1), axis=1)


def _varied(genes: Candidates) -> list[str]:
    """A repeat would take a class for itself, and then be the surest gene of all."""
    return genes[_variety(genes) >= _FEWEST_TO_TRAIN].texts()


def _surely_long(genome: Genome) -> float:
    """Or nearly all of a contig, where most of the bases are in short ones."""
    sizes = np.sort(genome.sizes)
    return min(_SURELY_LONG, 0.85 * sizes[np.searchsorted(np.cumsum(sizes), sizes.sum() / 2)])


def _require_agreement(grammar: Grammar, candidates: Candidates, coding: Array) -> None:
    best = candidates.best_of_frame(coding)[candidates.longest][candidates.lengths[candidates.longest] >= _SURELY_LONG]
    if (best == -np.inf).sum() > 1 + _MOST_IMPOSSIBLE * len(best):
        cause = f"{grammar.name} cannot produce {np.mean(best == -np.inf):.0%} of the long open reading frames"
        raise GrammarError(f"{cause}; was it made for another --genetic-code?", grammar.origin)


def _trained(grammar: Grammar, texts: list[str], rounds: int) -> Grammar:
    if not texts or not rounds:
        return grammar
    step = -(-sum(map(len, texts)) // _MOST_TRAINING_BASES)
    return train_on(grammar, texts[::step], TrainingOptions(rounds)).grammar


def _long_frames(candidates: Candidates, background: Background, genetic_code: str) -> tuple[Candidates, Array]:
    """Genes to begin from, and their log-odds. Where G and C abound, so do long frames opposite real genes, and a
    mixture would give those a class; so one plain model of them all weeds them out."""
    frames, long = candidates[candidates.longest], _surely_long(candidates.genome)
    frames = frames[frames.lengths >= 0.75 * long]
    chosen = frames[select(frames, frames.lengths - float(long))]
    if not len(chosen):
        return chosen, np.zeros(0)
    background.fit(chosen)
    coding = coding_odds(
        _trained(preset_grammar("i3pmc", genetic_code), _varied(chosen[:: len(chosen) // _GENES_FOR_WEEDING + 1]), 1),
        frames,
        background,
    )
    # Foreign genes look poor to that model, so length counts for more here.
    best = select(frames, weigh(frames, coding, _TYPICAL_START, background, Weighing(coding=0.15)))
    return frames[best], coding[best]


def _outside(candidates: Candidates, genes: Candidates) -> Candidates:
    """Less those in other frames that could not lie with these genes, whichever start the genes turn out to have."""
    genome, covered = candidates.genome, np.zeros(candidates.genome.half + 1, np.int32)
    lefts, rights, _ = genome.forward_ends(genes.starts + genes.lengths // 4, genes.ends)
    for left, right in zip(lefts.tolist(), rights.tolist(), strict=True):
        covered[left + 1 : right + 1] = 1
    np.cumsum(covered, out=covered)
    lefts, rights, _ = genome.forward_ends(*candidates.known())
    shared = covered[rights] - covered[lefts]
    clear = (shared < np.minimum(MOST_OVERLAP, rights - lefts)) | np.isin(candidates.ends, genes.ends)
    return candidates[clear]


def _plausible(candidates: Candidates, scores: Array, least: float, behind: float) -> Array:
    """Not below `least`, nor so far `behind` another start of the same frame."""
    return (scores > least) & (scores > candidates.best_of_frame(scores) - behind)


def find_genes(
    candidates: Candidates, grammar: Grammar, genetic_code: str, rounds: int, known: Candidates | None = None
) -> Genes:
    """The grammars are trained on the `known` genes, or else on the best set so far."""
    background, upstream = Background(candidates.genome, genetic_code), preset_grammar("upstream", genetic_code)
    if known is None:
        examples, odds = _long_frames(candidates, background, genetic_code)
        candidates = _outside(candidates, examples[odds > _SURE_ODDS + _SURE_ODDS_PER_BASE * examples.lengths])
    else:
        examples = known
    if rounds:
        log.info(f"Training on {len(examples):,} genes")
        if len(examples) < _FEW_GENES:
            log.warning(f"{len(examples)} genes are too few to train on; use -mr 0 with a relative's trained grammar")
    background.fit(examples)
    grammar = _trained(grammar, _varied(examples), rounds)
    coding = coding_odds(grammar, candidates, background)
    _require_agreement(grammar, candidates, coding)
    rough = weigh(candidates, coding, _TYPICAL_START, background)

    def with_starts(least: float, behind: float) -> tuple[Candidates, Array]:
        nonlocal upstream
        upstream = _trained(upstream, upstream_texts(examples[~examples.open_starts]), _UPSTREAM_ROUNDS)
        rivals = candidates[kept := _plausible(candidates, rough, least, behind)]
        scores = weigh(rivals, coding[kept], start_odds(upstream, rivals, background), background)
        return rivals[chosen := select(rivals, scores)], scores[chosen]

    if known is None:
        examples = candidates[select(candidates, rough)]
        examples = with_starts(3.0, 6.0)[0]
    chosen, scores = with_starts(-6.0, 9.0)
    real = _variety(chosen) >= _FEWEST_TO_CALL
    return Genes(chosen[real], scores[real], grammar)
