"""Training a grammar with tapes, from reference alignments or from unaligned sequences."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from xrate.analysis.aligner.families import Family, FamilyLike, families_in
from xrate.analysis.aligner.grammars import Aligner, with_tapes
from xrate.analysis.aligner.pairs import Parser
from xrate.analysis.arguments import require_amounts, require_counts
from xrate.analysis.batch import settled
from xrate.analysis.grammars import PhyloGrammar
from xrate.analysis.loading import GrammarLike, as_grammar
from xrate.infer.tapes.envelopes import distances_in, reference_task
from xrate.infer.tapes.parses import Task, parse
from xrate.infer.tapes.setting import spacing_of
from xrate.learn.tape_training import TapeTrainer, TaskCorpus
from xrate.model.alphabet import DEFAULT_GAPS
from xrate.model.errors import AlignmentError, XrateError, plural
from xrate.model.structure import nested_pairs
from xrate.runtime.threads import parallel_map

log = logging.getLogger("xrate")

_STRUCTURE_ROW = "SS_cons"
_TRAINING_MARGIN = 16


class AlignerFit(NamedTuple):
    """`history` has the objective, as a natural log, at the start and after each round. It is summed over `samples`
    pairs or triples; `skipped` others could not be produced by the grammar."""

    grammar: PhyloGrammar
    history: list[float]
    samples: int
    skipped: int


class _Sample(NamedTuple):
    family: Family
    rows: tuple[int, ...]
    members: tuple[int, ...]  # their numbers among all the samples' sequences


def _row_sets(rows: int, tapes: int, most: int) -> list[tuple[int, ...]]:
    """Rows from opposite parts of the family, since neighbours in a file are often near copies."""
    step = rows // tapes
    if not step:
        return []
    firsts = range(0, rows, max(rows // most, 1))
    found = (tuple(sorted((first + tape * step) % rows for tape in range(tapes))) for first in firsts)
    return list(dict.fromkeys(found))[:most]


def _samples(families: Sequence[Family], aligner: Aligner, most: int) -> tuple[list[_Sample], list[np.ndarray]]:
    samples = []
    symbols: list[np.ndarray] = []
    for family in families:
        encoded = family.encoded(aligner.grammar.alphabet)
        numbers: dict[int, int] = {}
        for rows in _row_sets(len(encoded), aligner.model.tapes.number, most):
            for row in rows:
                if row not in numbers:
                    numbers[row] = len(symbols)
                    symbols.append(encoded[row])
            samples.append(_Sample(family, rows, tuple(numbers[row] for row in rows)))
    if not samples:
        raise XrateError(f"training needs a family of at least {aligner.model.tapes.number} sequences")
    return samples, symbols


def _reference_pairs(parser: Parser, sample: _Sample, present: np.ndarray) -> np.ndarray:
    """[pair, side] the columns of the base pairs that all the members have, and that the grammar lets them form."""
    if not parser.model.is_context_free:
        return np.zeros((0, 2), np.int64)
    given = sample.family.given
    listed = nested_pairs(given.gc[_STRUCTURE_ROW]) if _STRUCTURE_ROW in given.gc else None
    if listed is None:
        raise AlignmentError(f"a context-free grammar needs a balanced #=GC {_STRUCTURE_ROW} to train", given.origin)
    pairs = np.array(listed, np.int64).reshape(-1, 2)
    pairs = pairs[present[:, pairs].all(axis=(0, 2))]
    if parser.model.tapes.folds:
        for member, places in zip(sample.members, np.cumsum(present, axis=1), strict=True):
            pairs = pairs[parser.fold_weights(member)[places[pairs[:, 0]] - 1, places[pairs[:, 1]]] > 0]
    return pairs


def _given_task(parser: Parser, sample: _Sample) -> Task:
    present = sample.family.presence()[list(sample.rows)]
    task = reference_task(parser.setting, sample.members, present, _reference_pairs(parser, sample, present))
    if task.folds and (allowed := parser.with_folds(task).folds) is not task.folds:
        assert allowed
        task = task._replace(folds=[one * other for one, other in zip(task.folds, allowed, strict=True)])
    return task


def _free_task(parser: Parser, sample: _Sample) -> Task:
    """As aligning would parse it. Training moves the likely paths, so a pair HMM's band gets more room."""
    (task, *_), distances = parser.fit(sample.members)
    if parser.aligner.needs_guide:
        return parser.with_folds(task)
    bands = task.bands and [band.widened(_TRAINING_MARGIN) for band in task.bands]
    return task._replace(spacing=spacing_of(distances), bands=bands)


def _tasks(parser: Parser, sample: _Sample, unaligned: bool, discriminative: bool) -> Iterator[Task]:
    """The parses that are trained towards and, if `discriminative`, those that they compete with; or none."""
    if any(len(parser.symbols[member]) % parser.model.stride for member in sample.members):
        return
    task = _free_task(parser, sample) if unaligned else _given_task(parser, sample)
    found = parse(parser.setting, task)
    if found.log_weight == -math.inf:
        return
    if not discriminative:
        yield task if unaligned else task._replace(spacing=spacing_of(distances_in(parser.setting, found)))
        return
    free = _free_task(parser, sample)
    if free.bands and task.bands:
        free = free._replace(bands=[one.joined(other) for one, other in zip(free.bands, task.bands, strict=True)])
    yield task._replace(spacing=free.spacing)
    yield free


def train_aligner(
    grammar: GrammarLike,
    families: FamilyLike | Iterable[FamilyLike],
    *,
    unaligned: bool = False,
    discriminative: bool = False,
    penalty: float | None = None,
    samples_per_family: int = 8,
    max_rounds: int | None = None,
    format: str | None = None,
    gaps: str = DEFAULT_GAPS,
    on_round: Callable[[], object] = lambda: None,
) -> AlignerFit:
    """Train a grammar with tapes on pairs or triples of rows, of which each family gives `samples_per_family` at most.

    It maximises the likelihood of their alignments or, if they are `unaligned`, of the sequences. If it is
    `discriminative`, or the grammar says so, it maximises the probability of the alignments given the sequences, less
    `penalty` times half the squared changes in the logs of the weights. Distances are estimated once, at the start.
    """
    require_amounts(penalty=penalty)
    require_counts(samples_per_family=samples_per_family, max_rounds=max_rounds)
    found = list(settled(families_in(families, format, gaps), None))
    source = as_grammar(grammar)
    definition = with_tapes(source.for_data([each.joined_up() for each in found]).definition)
    own_penalty = definition.training.penalty
    discriminative = discriminative or own_penalty is not None
    if unaligned and discriminative:
        raise XrateError(f"{definition.name} is trained to predict alignments, so it needs aligned sequences")
    if penalty is not None and not discriminative:
        raise XrateError("a penalty is for discriminative training")

    trainer = TapeTrainer(definition, source.fixed, discriminative)
    aligner = Aligner(trainer.model)
    samples, symbols = _samples(found, aligner, max(samples_per_family, 1))
    parser = Parser(aligner, symbols)
    usable = list(
        filter(None, parallel_map(lambda each: list(_tasks(parser, each, unaligned, discriminative)), samples))
    )
    if not usable:
        raise AlignmentError(f"the grammar {definition.name} can produce none of the training data")
    if skipped := len(samples) - len(usable):
        log.warning(f"the grammar cannot produce {skipped:,} of {plural(len(samples), 'sample')}, which are left out")

    corpora = [TaskCorpus(parser.setting.texts, tasks) for tasks in zip(*usable, strict=True)]
    penalty = next(each for each in (penalty, own_penalty, 1.0) if each is not None)
    objective = trainer.objective(corpora[0], corpora[1] if discriminative else None, penalty)
    trained, history = trainer.train(objective, max_rounds, on_round)
    return AlignerFit(source.holding(trained), history, len(usable), skipped)
