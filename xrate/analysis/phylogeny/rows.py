"""The rows of a search: setting identical ones aside and putting them back, and rooting a tree on some."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from xrate.model.alignment import Alignment
from xrate.model.alphabet import Alphabet
from xrate.model.editable_tree import EditableTree, rooted_above
from xrate.model.errors import TreeError, some_of
from xrate.model.tree import Tree

log = logging.getLogger("xrate")

FEWEST_ROWS = 3


def identical_rows(parts: Iterable[tuple[Alignment, Alphabet]]) -> dict[str, str]:
    """For each row that reads as an earlier one does, by name, that one. Enough are left to make a tree."""
    alignments, alphabets = zip(*parts, strict=True)
    symbols = np.hstack(list(map(Alignment.encode, alignments, alphabets)))
    firsts: dict[bytes, str] = {}
    twins = {}
    for name, row in sorted(zip(alignments[0].rows, map(bytes, symbols), strict=True)):
        if firsts.setdefault(row, name) != name:
            twins[name] = firsts[row]
    return dict(list(twins.items())[max(FEWEST_ROWS - len(firsts), 0) :])


def with_rows(alignment: Alignment, names: Sequence[str]) -> Alignment:
    """Only these, in this order."""
    return replace(alignment, rows={name: alignment.rows[name] for name in names})


def with_twins(tree: Tree, twins: Mapping[str, str], length: float) -> Tree:
    """Each row that was set aside joins the one that it is identical to, on branches of this length."""
    editable = EditableTree(tree)
    leaves = {tree.names[leaf]: leaf for leaf in tree.leaves}
    for name, original in twins.items():
        editable.add_sister(leaves[original], name, length)
    return editable.tree()


def splits_of(tree: Tree, rows: Sequence[str]) -> list[int]:
    """For the branch above each node, as `UnrootedTree.splits` gives them. Leaves that are not `rows` do not count."""
    bits = {name: 1 << number for number, name in enumerate(rows)}
    below = [0 if children else bits.get(name, 0) for name, children in zip(tree.names, tree.children, strict=True)]
    for node in range(len(tree) - 1, 0, -1):
        below[tree.parents[node]] |= below[node]
    return [split ^ below[0] if split & 1 else split for split in below]


def rooted_on(tree: Tree, outgroup: set[str]) -> Tree:
    """On the branch that parts the outgroup from the rest or, with a warning, on the one that comes nearest to that."""
    rows = [tree.names[leaf] for leaf in tree.leaves]
    if outgroup >= set(rows):
        raise TreeError("every row is in the outgroup, or is identical to one that is")
    wanted = sum(1 << number for number, name in enumerate(rows) if name in outgroup)
    misplaced = [(split ^ wanted).bit_count() for split in splits_of(tree, rows)]
    errors = [min(count, len(rows) - count) for count in misplaced]
    node = min(range(1, len(tree)), key=errors.__getitem__)
    if errors[node]:
        log.warning(f"no branch parts {some_of(sorted(outgroup))} from the rest, so the root is on the nearest to that")
    return rooted_above(tree, node)
