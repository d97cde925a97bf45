"""Alignments drawn from a grammar."""

import os
from collections.abc import Iterator

from xrate.analysis.alignments import is_newick_text
from xrate.analysis.arguments import PathLike, require_counts
from xrate.analysis.loading import GrammarLike, as_grammar
from xrate.formats.files import display_path, read_text
from xrate.formats.stockholm import parse_stockholm
from xrate.formats.trees import parse_tree
from xrate.learn.options import SEED
from xrate.model.alignment import NO_DATA, Alignment
from xrate.model.alphabet import DEFAULT_GAPS
from xrate.model.errors import NOWHERE, Origin
from xrate.model.tree import Tree


def _template(tree: Tree | Alignment | PathLike, columns: int | None, gaps: str) -> Alignment:
    """What macros see of an alignment that is yet to be drawn."""
    if isinstance(tree, Alignment):
        return tree
    origin = NOWHERE
    if is_newick_text(tree):
        tree = parse_tree(str(tree))
    elif not isinstance(tree, Tree):
        text = read_text(os.fspath(tree))
        origin = Origin(display_path(os.fspath(tree)))
        if text.lstrip().startswith("# STOCKHOLM"):
            return next(parse_stockholm(text.split("\n"), origin.path, gaps))
        tree = parse_tree(text, origin)
    blank = (gaps[:1] or NO_DATA) * (columns or 0)
    return Alignment(dict.fromkeys(filter(None, tree.names), blank), tree, gaps=gaps, origin=origin)


def simulate(
    grammar: GrammarLike,
    tree: Tree | Alignment | PathLike | None,
    *,
    count: int = 1,
    columns: int | None = None,
    seed: int = SEED,
    gaps: str = DEFAULT_GAPS,
) -> Iterator[Alignment]:
    """Yield `count` alignments, each with a row for every named node of the tree, and the grammar's `#=GC` rows.

    `columns` fixes their length. An alignment in place of the tree, or a Stockholm file, gives its tree, its `#=GS`
    lines, and letters for macros to count. With None, each is a single sequence.
    """
    from xrate.analysis import simulator
    from xrate.analysis.aligner.simulation import simulate_tapes

    require_counts(count=count, columns=columns, seed=seed)
    source = as_grammar(grammar)
    if tree is None:
        blank = Alignment({"root": DEFAULT_GAPS[0] * (columns or 0)})
        return simulator.simulate_sequences(source.for_data(blank).definition, count, columns, seed)
    template = _template(tree, columns, gaps)
    definition = source.for_data(template).definition
    draw = simulate_tapes if definition.tapes else simulator.simulate
    return draw(definition, template, count, columns, seed)
