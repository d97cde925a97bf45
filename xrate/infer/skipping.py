"""Leaving out the columns that are mostly gaps, for a grammar that asks for it."""

from dataclasses import replace

import numpy as np

from xrate.infer.evidence import is_structure, labels_used
from xrate.model.alignment import Alignment
from xrate.model.grammar import Grammar
from xrate.model.structure import UNPAIRED, nested_pairs
from xrate.model.text import code_points, from_code_points


def without_gappy_columns(grammar: Grammar, alignment: Alignment) -> tuple[Alignment, np.ndarray]:
    """What is left, and the numbers of its columns in `alignment`. A pair that loses a column becomes unpaired."""
    keep = np.ones(alignment.width, bool)
    if grammar.max_gap_share < 1:
        gaps = alignment.encode(grammar.alphabet) == grammar.alphabet.gap
        keep = gaps.mean(axis=0) <= grammar.max_gap_share
    kept = np.flatnonzero(keep)
    if keep.all():
        return alignment, kept
    gc = {}
    for tag, text in alignment.gc.items():
        marks = code_points(text).copy()
        for left, right in (
            (nested_pairs(text) or ())
            if tag == grammar.fold_string_tag or is_structure(labels_used(grammar, tag))
            else ()
        ):
            if keep[left] != keep[right]:
                marks[[left, right]] = ord(UNPAIRED)
        gc[tag] = from_code_points(marks[kept])
    return replace(alignment.with_columns(kept), gc=gc), kept
