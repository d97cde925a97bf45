"""Choosing which columns are too gappy to read. That changes which data there are, so no likelihood can say."""

from collections.abc import Sequence
from dataclasses import replace

from xrate.infer.evidence import structure_row, without_annotation
from xrate.model.alignment import Alignment
from xrate.model.grammar import UNLABELLED, Grammar
from xrate.model.structure import nested_pairs
from xrate.tasks.annotate import annotate
from xrate.tasks.findings import Outputs

_SHARES = [tenths / 10 for tenths in range(1, 11)]


def _claims(text: str, is_structure: bool) -> set[tuple]:
    if is_structure:
        return set(nested_pairs(text) or ())
    return {(column, mark) for column, mark in enumerate(text) if mark != UNLABELLED}


def _accuracy(grammar: Grammar, alignments: Sequence[Alignment], band: int | None) -> float:
    """The F1 of the pairs of a structure, and of the labels of any other row."""
    blind, pairing, right, claimed = (
        [without_annotation(each, [grammar]) for each in alignments],
        structure_row(grammar),
        0,
        0,
    )
    for given, result in zip(alignments, annotate([grammar], blind, Outputs(), band), strict=True):
        for tag in (tag for tag in grammar.annotation_rows if tag in given.gc):
            true, found = (
                _claims(text, tag == pairing) for text in (given.gc[tag], result.findings[0].labels.get(tag, ""))
            )
            right, claimed = right + len(true & found), claimed + len(true) + len(found)
    return 2 * right / max(claimed, 1)


def best_gap_share(grammar: Grammar, alignments: Sequence[Alignment], band: int | None) -> float:
    """The one under which the grammar best predicts these alignments' own rows. Of equals, the nearest to its own."""
    shares = sorted(
        {grammar.reading.max_gap_share, *_SHARES}, key=lambda share: abs(share - grammar.reading.max_gap_share)
    )
    return max(
        shares,
        key=lambda share: _accuracy(
            replace(grammar, reading=replace(grammar.reading, max_gap_share=share)), alignments, band
        ),
    )
