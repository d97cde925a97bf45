"""Finding out why some of the training data have no likelihood."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xrate.infer.diagnosis import explain_impossible
from xrate.infer.model import Setting
from xrate.infer.problem import Problem
from xrate.model.alignment import Alignment
from xrate.model.errors import FAULTS_OF_DATA, XrateError
from xrate.model.pack import Pack
from xrate.scale.corpus import Corpus, Estimate
from xrate.scale.windows import Window


class Fault(NamedTuple):
    """A window of an alignment cannot be read, or is impossible. Unless it `is_fatal`, training can do without it."""

    alignment: Alignment
    window: Window
    error: XrateError
    is_fatal: bool


def impossible_pieces(found: Estimate) -> list[int]:
    return [number for number, score in enumerate(found.piece_scores) if score == -math.inf]


def suspects_in_packs(corpus: Corpus, found: Estimate) -> set[Alignment]:
    """The sequences that may be to blame for the packs that are impossible."""
    suspects: set[Alignment] = set()
    for number in impossible_pieces(found):
        pack = corpus.pieces[number].window.alignment
        if isinstance(pack, Pack) and pack.members:
            try:
                scores = Problem(corpus.model, pack).record_scores(Setting(corpus.model, found.values[0]))
            except FAULTS_OF_DATA:
                scores = np.full(len(pack.members), -math.inf)
            suspects.update(member for member, score in zip(pack.members, scores, strict=True) if score == -math.inf)
    return suspects


def faults_in(corpus: Corpus, found: Estimate) -> Iterator[Fault]:
    for number in impossible_pieces(found):
        window, owner, unit, sign = corpus.pieces[number]
        if sign < 0:
            continue
        alignment = corpus.alignments[owner]
        try:
            reason = explain_impossible(Setting(corpus.model.for_cuts(window.cuts), found.values[unit]), window.data)
        except FAULTS_OF_DATA as problem:
            yield Fault(alignment, window, problem, is_fatal=True)
        else:
            yield Fault(alignment, window, reason, corpus.model.grammar.reading.require_parse)
