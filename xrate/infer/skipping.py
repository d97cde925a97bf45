"""An alignment as a grammar reads it: with its default rows, and without the columns that it skips."""

from dataclasses import replace

import numpy as np

from xrate.infer.evidence import labels_used
from xrate.model.alignment import Alignment
from xrate.model.grammar import Grammar
from xrate.model.structure import UNPAIRED, is_structure, nested_pairs
from xrate.model.text import code_points, from_code_points


def as_read(grammar: Grammar, alignment: Alignment) -> tuple[Alignment, np.ndarray | None]:
    """What is left and, unless that is all, its columns in `alignment`. A pair that loses one becomes unpaired."""
    if lacking := [row for row in grammar.reading.default_rows if row not in alignment.gc]:
        columns = alignment.first_column + np.arange(alignment.width)
        repeated = {
            row: from_code_points(code_points(grammar.reading.default_rows[row]).take(columns, mode="wrap"))
            for row in lacking
        }
        alignment = replace(alignment, gc={**alignment.gc, **repeated})
    if not grammar.reading.reference_columns and grammar.reading.max_gap_share >= 1:
        return alignment, None
    keep = alignment.reference_residues() if grammar.reading.reference_columns else np.ones(alignment.width, bool)
    if grammar.reading.max_gap_share < 1:
        gaps = alignment.encode(grammar.alphabet) == grammar.alphabet.gap
        keep &= gaps.mean(axis=0) <= grammar.reading.max_gap_share
    kept = np.flatnonzero(keep)
    if keep.all():
        return alignment, None
    gc = {}
    for tag, text in alignment.gc.items():
        marks = code_points(text).copy()
        has_pairs = tag == grammar.reading.fold_string_tag or is_structure(labels_used(grammar, tag))
        for left, right in (has_pairs and nested_pairs(text)) or ():
            if keep[left] != keep[right]:
                marks[[left, right]] = ord(UNPAIRED)
        gc[tag] = from_code_points(marks[kept])
    return replace(alignment.with_columns(kept), gc=gc), kept
