"""The posterior of every label at every column."""

from typing import TypeAlias

import numpy as np

from xrate.infer.evidence import labels_used
from xrate.infer.inference import Inference
from xrate.infer.structures import add_pseudoknots
from xrate.model.grammar import UNLABELLED
from xrate.model.text import code_points

LabelTable: TypeAlias = tuple[tuple[str, ...], np.ndarray]


def _shares(inference: Inference, state: int, row: str) -> dict[str, float]:
    """The words that a state may write in a row, each with its probability."""
    model = inference.model
    emission = model.emissions[state]
    annotation = next((each for each in emission.annotations if each.row == row), None)
    if annotation is None:
        return {UNLABELLED * len(emission.emitted): 1.0}
    name = str(model.machine.states[state].name)
    weights = inference.setting.values[model.weights.labels[name, row]]
    shares = weights / (weights.sum() or 1.0)
    return dict(zip(annotation.labels, shares.tolist(), strict=True))


def _keep_given(table: np.ndarray, labels: tuple[str, ...], given_row: str) -> None:
    """Where the input has chosen among a state's labels, its choice is certain."""
    given = code_points(given_row)
    is_given = given[:, None] == code_points("".join(labels))
    is_known = is_given.any(axis=1) & (given != ord(UNLABELLED)) & ~np.isnan(table[:, 0])
    table[is_known] = is_given[is_known]


def _row_table(inference: Inference, row: str) -> LabelTable:
    model = inference.model
    alignment = inference.alignment
    shares = {state: _shares(inference, state, row) for state in model.emissions}
    written = {letter for words in shares.values() for word in words for letter in word}
    labels = tuple(sorted(labels_used(model.grammar, row) | written))
    table = np.full((alignment.width, len(labels)), np.nan)
    table[inference.problem.kept] = 0.0
    for state, words in shares.items():
        for place, slot in enumerate(model.emissions[state].emitted):
            posteriors = inference.column_posteriors(state, slot)
            for word, share in words.items():
                table[:, labels.index(word[place])] += share * posteriors
    if row in alignment.gc and any(len(words) > 1 for words in shares.values()):
        _keep_given(table, labels, alignment.gc[row])
    add_pseudoknots(inference, row, labels, table)
    return labels, np.minimum(table, 1.0)


def label_posteriors(inference: Inference) -> dict[str, LabelTable]:
    """For each `#=GC` row of the grammar, its labels and a [column, label] table. A skipped column is NaN."""
    return {row: _row_table(inference, row) for row in inference.model.grammar.annotation_rows}
