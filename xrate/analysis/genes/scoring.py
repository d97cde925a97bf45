"""Training grammars on stretches of a genome, and scoring the stretches."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xrate.analysis.genes.orfs import Candidates
from xrate.infer.model import Model
from xrate.infer.problem import Problem
from xrate.learn.training import TrainingOptions
from xrate.model.alignment import NO_DATA, Alignment
from xrate.model.errors import GrammarError
from xrate.model.grammar import Grammar
from xrate.model.pack import Pack
from xrate.model.text import sizes_of
from xrate.runtime.threads import parallel_map
from xrate.scale.packs import Packer
from xrate.tasks.train import Fit, train


def _packer(model: Model) -> Packer:
    if not (packer := Packer([model])).is_usable or not model.machine.direction:
        cause = "a grammar for genes must be an HMM, with no hybrid chains, gap models, default rows or a residue error"
        raise GrammarError(cause, model.grammar.origin)
    return packer


def train_on(grammar: Grammar, texts: Sequence[str], options: TrainingOptions) -> Fit:
    _packer(Model(grammar))
    sequences = [Alignment({"gene": text}, gf=(("ID", "a gene"),)) for text in texts]
    return train(grammar, sequences, options)


def score_suffixes(model: Model, texts: Sequence[str], owners: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The log-likelihood of the last `lengths` letters of the texts numbered `owners`, which must be in order.

    A left-emitting HMM scores every suffix on its way to the whole, so there they cost nothing more.
    """
    if model.machine.direction != "left" and (lengths != sizes_of(texts)[owners]).any():
        texts = [texts[owner][-length:] for owner, length in zip(owners.tolist(), lengths.tolist(), strict=True)]
        owners = np.arange(len(texts))
    packer, setting = _packer(model), model.as_written

    def score(batch: slice) -> np.ndarray:
        own, pack = slice(*np.searchsorted(owners, [batch.start, batch.stop])), packer.join(texts[batch])
        ends = pack.records[owners[own] - batch.start, 1]
        suffixes: Pack = replace(pack, records=np.column_stack([ends - lengths[own], ends]))
        return Problem(model, suffixes).record_scores(setting)

    return np.concatenate([np.zeros(0), *parallel_map(score, packer.batches(texts))])


def score_texts(model: Model, texts: Sequence[str]) -> np.ndarray:
    return score_suffixes(model, texts, np.arange(len(texts)), sizes_of(texts))


def score_candidates(model: Model, candidates: Candidates) -> np.ndarray:
    return score_suffixes(model, candidates[candidates.longest].texts(), candidates.frames, candidates.lengths)


def score_lengths(model: Model, lengths: np.ndarray) -> np.ndarray:
    """The part of a score that is for length alone: that of so much missing data."""
    distinct, numbers = np.unique(lengths, return_inverse=True)
    blank = [NO_DATA * int(distinct[-1])] if len(distinct) else []
    return score_suffixes(model, blank, np.zeros(len(distinct), np.int64), distinct[::-1])[::-1][numbers]
