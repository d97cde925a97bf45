"""Alignments and trees to and from Biopython's."""

import math
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from xrate.analysis.alignments import checked
from xrate.model.alignment import Alignment
from xrate.model.errors import AlignmentError, TreeError
from xrate.model.predicted import MARK
from xrate.model.tree import Tree

# Biopython spells out the commonest #=GC tags.
_LONG_TAGS = {"SS_cons": "secondary_structure", "RF": "reference_annotation"}
_SHORT_TAGS = {long: short for short, long in _LONG_TAGS.items()} | {
    "consensus secondary structure": "SS_cons",
    "reference coordinate annotation": "RF",
}


def _repeated(names: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


def _tree_from(root: Any) -> Tree:
    clades = [root]
    parents = [-1]
    for number, clade in enumerate(clades):
        parents += [number] * len(clade.clades)
        clades += clade.clades
    if name := _repeated(clade.name for clade in clades if clade.name and not clade.clades):
        raise TreeError(f"more than one leaf is named {name}")
    return Tree.from_links(
        parents,
        [clade.name or "" for clade in clades],
        [math.nan if clade.branch_length is None else float(clade.branch_length) for clade in clades],
        ["" if clade.confidence is None else f"{clade.confidence:g}" for clade in clades],
        [getattr(clade, "branch_label", "") for clade in clades],
    )


def _named_rows(given: Any) -> list[tuple[str, str]]:
    if hasattr(given, "coordinates"):
        names = [getattr(record, "id", f"row{number}") for number, record in enumerate(given.sequences, 1)]
        return [(name, given[number]) for number, name in enumerate(names)]
    records = [given] if hasattr(given, "seq") else given
    return [(record.id, str(record.seq)) for record in records]


def _alignment_from(given: Any) -> Alignment:
    rows = _named_rows(given)
    if name := _repeated(name for name, _ in rows):
        raise AlignmentError(f"more than one row is named {name}")
    gc = {}
    for long_tag, row in getattr(given, "column_annotations", {}).items():
        if isinstance(row, str):
            tag = _SHORT_TAGS.get(long_tag, long_tag.removeprefix("GC:"))
            gc["_".join(tag.split())] = row
    marks = getattr(given, "annotations", {}).get(MARK, ())
    return checked(Alignment(dict(rows), gc=gc, gf=tuple((MARK, text) for text in marks)))


def from_biopython(given: Any) -> Any:
    """A `Tree` from a `Bio.Phylo` tree or clade; an `Alignment` from either of Biopython's kinds, or from records."""
    if isinstance(given, (str, Alignment, Tree)):
        raise TypeError(f"expected an alignment or a tree of Biopython's, not {type(given).__name__}")
    return _tree_from(given.root) if hasattr(given, "root") else _alignment_from(given)


def to_biopython(given: Alignment | Tree) -> Any:
    """A `Bio.Phylo` tree, or a `MultipleSeqAlignment` whose column annotations are the `#=GC` rows."""
    if isinstance(given, Tree):
        from Bio.Phylo import BaseTree

        lengths = (None if math.isnan(length) else length for length in given.lengths.tolist())
        clades = [BaseTree.Clade(length, name or None) for length, name in zip(lengths, given.names, strict=True)]
        for clade, parent in zip(clades[1:], given.parents[1:], strict=True):
            clades[parent].clades.append(clade)
        for clade, support in zip(clades, given.supports, strict=False):
            with suppress(ValueError):  # Biopython has no place for two supports, as in 95/100
                clade.confidence = float(support)
        for clade, label in zip(clades, given.labels, strict=False):
            if label:
                clade.branch_label = label
        return BaseTree.Tree(clades[0], rooted=True)
    if not isinstance(given, Alignment):
        raise TypeError(f"expected one xrate.Alignment or xrate.Tree, not {type(given).__name__}")
    from Bio.Align import MultipleSeqAlignment
    from Bio.Seq import Seq
    from Bio.SeqRecord import SeqRecord

    records = [SeqRecord(Seq(row), name, name, "") for name, row in given.rows.items()]
    columns = {_LONG_TAGS.get(tag, tag): row for tag, row in given.gc.items()}
    marks = [text for tag, text in given.gf if tag == MARK]  # without them, predictions would come back as evidence
    return MultipleSeqAlignment(records, annotations={MARK: marks} if marks else {}, column_annotations=columns)
