"""RNA structures written with brackets, as in WUSS and dot-bracket notation."""

import re
from collections import defaultdict
from collections.abc import Container

import numpy as np

from xrate.model.text import code_points, from_code_points

Pairs = list[tuple[int, int]]  # the left and the right column of each

OPENERS = "<([{"
CLOSERS = ">)]}"
UNPAIRED = "~"  # an unpaired column that is no particular kind of loop

_OPENER_OF = dict(zip(CLOSERS, OPENERS, strict=True))
_PAIRED_MARK = re.compile(f"[A-Za-z{re.escape(OPENERS + CLOSERS)}]")
_TO_DOT_BRACKET = str.maketrans(OPENERS + CLOSERS + "AaBb", "(((())))[]{}")
_OUTSIDE = -1  # stands for the pair round the columns that no pair encloses
_LONGEST_BULGE = 2

# How WUSS marks unpaired columns
_EXTERIOR = ":"
_HAIRPIN_LOOP = "_"
_INTERIOR_LOOP = "-"
_MULTILOOP = ","


def _match(structure: str, openers: str, closers: str) -> Pairs | None:
    """Any of the `closers` pairs with the latest of the `openers`. None if they do not balance."""
    pairs = []
    open_columns = []
    for found in re.finditer(f"[{re.escape(openers + closers)}]", structure):
        if found[0] in openers:
            open_columns.append(found.start())
        elif open_columns:
            pairs.append((open_columns.pop(), found.start()))
        else:
            return None
    return None if open_columns else pairs


def enclosing_pairs(pairs: Pairs, columns: int) -> np.ndarray:
    """For each boundary between columns, the left column of the innermost of the nested `pairs` round it, or -1."""
    enclosing = np.full(columns + 1, _OUTSIDE)
    for left, right in sorted(pairs):
        enclosing[left + 1 : right + 1] = left
    return enclosing


def nested_pairs(structure: str) -> Pairs | None:
    """The bracketed pairs, less those that cross a more common kind of bracket. None if the brackets do not balance."""
    kinds = []
    for closer, opener in _OPENER_OF.items():
        pairs = _match(structure, opener, closer)
        if pairs is None:
            return _match(structure, OPENERS, CLOSERS)
        if pairs:
            kinds.append(pairs)
    kept: Pairs = []
    for pairs in sorted(kinds, key=len, reverse=True):
        enclosing = enclosing_pairs(kept, len(structure))
        kept += [(left, right) for left, right in pairs if enclosing[left] == enclosing[right + 1]]
    return kept


def is_structure(marks: Container[str]) -> bool:
    return any(opener in marks for opener in OPENERS) and any(closer in marks for closer in CLOSERS)


def all_pairs(structure: str) -> Pairs | None:
    """The nested pairs, then those of pseudoknots: `A` and `a` in WUSS, or brackets of another kind."""
    pairs = nested_pairs(structure)
    if pairs is None or not is_structure(structure):  # a protein's letters are no knots
        return pairs
    nested_columns = {column for pair in pairs for column in pair}
    open_columns: dict[str, list[int]] = defaultdict(list)  # by their mark
    for found in _PAIRED_MARK.finditer(structure):
        mark = found[0]
        column = found.start()
        if column in nested_columns:
            continue
        if mark in OPENERS or mark.isupper():
            open_columns[mark].append(column)
            continue
        partners = open_columns[_OPENER_OF.get(mark, mark.upper())]
        if partners:
            pairs.append((partners.pop(), column))
    return pairs


def helices_of(pairs: Pairs) -> list[Pairs]:
    """Runs of pairs that stack on each other, across bulges of up to two columns. Each begins with its outermost."""
    helices: list[Pairs] = []
    for left, right in sorted(pairs):
        last_left, last_right = helices[-1][-1] if helices else (left, left)
        skipped = (left - last_left - 1) + (last_right - right - 1)
        if right < last_right and skipped <= _LONGEST_BULGE:
            helices[-1].append((left, right))
        else:
            helices.append([(left, right)])
    return helices


def on_columns(row: str, columns: np.ndarray) -> str:
    """Just these columns of any annotation. In a structure, a column whose partner is left out becomes unpaired."""
    marks = code_points(row).copy()
    pairs = np.array(all_pairs(row) or [], int).reshape(-1, 2)
    marks[pairs[~np.isin(pairs, columns).all(axis=1)]] = ord(UNPAIRED)
    return from_code_points(marks[columns])


def _loop_mark(inner_pairs: int) -> str:
    if inner_pairs == 0:
        return _HAIRPIN_LOOP
    return _INTERIOR_LOOP if inner_pairs == 1 else _MULTILOOP


def wuss(pairs: Pairs, columns: int) -> np.ndarray:
    """Nested pairs as code points of WUSS: brackets show how many multiloops a pair encloses, and loops their kind."""
    enclosing = enclosing_pairs(pairs, columns)
    brackets = np.zeros(columns, int)
    loop_marks = np.full(columns + 1, ord(_EXTERIOR))  # by the left column of the pair that closes the loop
    inner_levels: dict[int, list[int]] = defaultdict(list)  # likewise: the levels of the pairs directly inside
    for left, right in sorted(pairs, reverse=True):
        inside = inner_levels[left]
        level = max(inside, default=0)
        if len(inside) > 1:
            level = min(level + 1, len(OPENERS) - 1)
        inner_levels[enclosing[left]].append(level)
        brackets[left] = ord(OPENERS[level])
        brackets[right] = ord(CLOSERS[level])
        loop_marks[left] = ord(_loop_mark(len(inside)))
    return np.where(brackets, brackets, loop_marks[enclosing[:-1]])


def dot_bracket(structure: str) -> str:
    """Nested pairs as (). Pseudoknots keep their letters, except that the first two become [] and {}."""
    return re.sub(r"[^A-Za-z()\[\]{}]", ".", structure.translate(_TO_DOT_BRACKET))
