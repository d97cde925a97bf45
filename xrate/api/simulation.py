"""Alignments drawn from a grammar."""

from collections.abc import Iterator

from xrate.api.alignments import read_tree
from xrate.api.arguments import PathLike, require_counts
from xrate.api.grammars import PhyloGrammar, as_grammar
from xrate.api.training import SEED
from xrate.model.alignment import Alignment
from xrate.model.alphabet import DEFAULT_GAPS
from xrate.model.errors import NOWHERE, Origin
from xrate.model.tree import Tree


def blank_alignment(tree: Tree, columns: int | None, gaps: str = DEFAULT_GAPS, origin: Origin = NOWHERE) -> Alignment:
    """What macros see of an alignment that is yet to be drawn."""
    rows = dict.fromkeys(filter(None, tree.names), (gaps[:1] or "*") * (columns or 0))
    return Alignment(rows, tree, gaps=gaps, origin=origin)


def blank_sequence(columns: int | None) -> Alignment:
    return Alignment({"root": DEFAULT_GAPS[0] * (columns or 0)})


def simulate(
    grammar: PhyloGrammar | PathLike,
    tree: Tree | Alignment | PathLike | None,
    *,
    count: int = 1,
    columns: int | None = None,
    seed: int = SEED,
) -> Iterator[Alignment]:
    """Yield `count` alignments, each with a row for every named node of the tree, and the grammar's `#=GC` rows.

    `columns` fixes their length. An alignment in place of the tree gives its tree, its `#=GS` lines, and letters for
    macros to count. With None, each is a single sequence.
    """
    from xrate.analysis.simulator import simulate as draw
    from xrate.analysis.simulator import simulate_sequences

    require_counts(count=count, columns=columns, seed=seed)
    if tree is None:
        return simulate_sequences(
            as_grammar(grammar).for_data(blank_sequence(columns)).definition, count, columns, seed
        )
    if not isinstance(tree, Alignment):
        tree = blank_alignment(tree if isinstance(tree, Tree) else read_tree(tree), columns)
    return draw(as_grammar(grammar).for_data(tree).definition, tree, count, columns, seed)
