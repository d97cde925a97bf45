"""A search for the tree of an alignment that another analysis is about to use."""

from collections.abc import Collection
from dataclasses import replace

from xrate.analysis.phylogeny.rows import identical_rows, with_rows, with_twins
from xrate.analysis.phylogeny.subjects import first_fit, require_searchable
from xrate.infer.model import Model
from xrate.learn.branch_lengths import SHORTEST
from xrate.learn.search import stages
from xrate.learn.search.partition import Partition
from xrate.learn.search.roots import with_likeliest_root
from xrate.model.alignment import Alignment
from xrate.model.editable_tree import rooted_at_midpoint
from xrate.model.errors import TreeError
from xrate.model.tree import Tree


def searched_tree(model: Model, alignment: Alignment, is_given: bool, fixed: Collection[str] | None, seed: int) -> Tree:
    """From the alignment's own tree, in substitutions per site. `fixed` is as for a `Partition`."""
    start = alignment.tree
    assert start
    if start.labels:
        cause = f"the tree of {alignment.name} has marked branches, which --search would lose"
        raise TreeError(cause, alignment.origin)
    require_searchable(model.grammar, start, list(alignment.rows))
    twins = identical_rows([(alignment, model.grammar.alphabet)])
    distinct = with_rows(alignment, sorted(alignment.rows.keys() - twins.keys()))
    fit = first_fit([Partition(model.grammar, distinct, model.band, fixed)], SHORTEST)
    fit = stages.first_optimum(fit, seed, keeps_start=is_given)
    for stage in stages.later_stages(stages.Stage(fit), stages.FULL, seed, [] if is_given else [start]):
        fit = stage.fit
    fit = fit.on_tree(rooted_at_midpoint(fit.tree))
    tree = with_likeliest_root(fit).tree if fit.depends_on_root else replace(fit.tree, rooted=False)
    return with_twins(tree, twins, SHORTEST)
