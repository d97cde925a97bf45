"""Running a grammar on many single sequences: training it, and scoring and labelling them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xrate.analysis.alignments import Alignments
from xrate.analysis.genes.orfs import Candidates
from xrate.analysis.loading import as_grammar
from xrate.analysis.training import train
from xrate.infer.inference import Inference
from xrate.infer.model import Model
from xrate.infer.problem import Problem
from xrate.model.alignment import NO_DATA, Alignment
from xrate.model.errors import GrammarError
from xrate.model.grammar import Grammar
from xrate.model.text import sizes_of
from xrate.runtime.threads import parallel_map
from xrate.scale.packs import Packer


def _packer(model: Model) -> Packer:
    packer = Packer([model])
    if not packer.is_usable or not model.machine.direction:
        cause = "a grammar for genes must be an HMM, with no hybrid chains, gap models, default rows or a residue error"
        raise GrammarError(cause, model.grammar.origin)
    return packer


def trained(grammar: Grammar, sequences: Sequence[Alignment], rounds: int, variational: bool = False) -> Grammar:
    if not sequences or not rounds:
        return grammar
    data = Alignments(sequences, unaligned=True)
    return train(as_grammar(grammar), data, max_rounds=rounds, variational=variational).grammar.definition


def trained_on_genes(grammar: Grammar, texts: Sequence[str], rounds: int) -> Grammar:
    _packer(Model(grammar))  # an unusable grammar is refused before the time goes into training it
    return trained(grammar, [Alignment({"gene": text}, gf=(("ID", "a gene"),)) for text in texts], rounds)


def predicted_labels(grammar: Grammar, sequences: Sequence[Alignment], row: str) -> str:
    """The sequences' labels in one annotation row, end to end. Columns with no label may lie between them."""
    model = Model(grammar)
    packs = Packer([model]).packed(sequences)
    return "".join(Inference(model.as_written, pack).labels()[row] for pack in packs)


def score_suffixes(model: Model, texts: Sequence[str], owners: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The log-likelihood of the last `lengths` letters of the texts numbered `owners`, which must be in order.

    A left-emitting HMM scores every suffix on its way to the whole text, so there they cost nothing more.
    """
    if model.machine.direction != "left" and (lengths != sizes_of(texts)[owners]).any():
        texts = [texts[owner][-length:] for owner, length in zip(owners.tolist(), lengths.tolist(), strict=True)]
        owners = np.arange(len(texts))
    packer = _packer(model)
    setting = model.as_written

    def score(batch: slice) -> np.ndarray:
        pack = packer.join(texts[batch])
        first, last = np.searchsorted(owners, [batch.start, batch.stop])
        ends = pack.records[owners[first:last] - batch.start, 1]
        starts = ends - lengths[first:last]
        suffixes = replace(pack, records=np.column_stack([starts, ends]))
        return Problem(model, suffixes).record_scores(setting)

    return np.concatenate([np.zeros(0), *parallel_map(score, packer.batches(texts))])


def score_texts(model: Model, texts: Sequence[str]) -> np.ndarray:
    return score_suffixes(model, texts, np.arange(len(texts)), sizes_of(texts))


def score_candidates(model: Model, candidates: Candidates) -> np.ndarray:
    """Each candidate is a suffix of the longest of its open reading frame."""
    orfs = candidates[candidates.longest]
    return score_suffixes(model, orfs.texts(), candidates.orf_numbers, candidates.lengths)


def score_lengths(model: Model, lengths: np.ndarray) -> np.ndarray:
    """The part of a score that is for length alone: the score of that much missing data."""
    if not len(lengths):
        return np.zeros(0)
    ascending, positions = np.unique(lengths, return_inverse=True)
    blank = NO_DATA * int(ascending[-1])
    longest_first = score_suffixes(model, [blank], np.zeros(len(ascending), np.int64), ascending[::-1])
    return longest_first[::-1][positions]
