"""All the work on one gene. It may run on another thread or another machine."""

import logging
from dataclasses import replace

import numpy as np

from xrate.analysis.batch import attempt
from xrate.analysis.selection.divergence import by_branch, by_pair
from xrate.analysis.selection.fits import GeneFits
from xrate.analysis.selection.gene_tests import run_tests
from xrate.analysis.selection.plan import FREE_RATIO, Plan
from xrate.analysis.selection.results import GAP, GeneSelection
from xrate.analysis.trees import Prepared
from xrate.language.context import codon_table
from xrate.model.alignment import Alignment
from xrate.model.editable_tree import EditableTree
from xrate.model.errors import AlignmentError, XrateError, suggestion
from xrate.model.tree import Tree

log = logging.getLogger("xrate")

_UNKNOWN_RESIDUE = "X"


def _reference_of(alignment: Alignment, wanted: str | None) -> str:
    first = next(iter(alignment.rows))
    if wanted is None:
        return first
    if wanted in alignment.rows:
        return wanted
    message = f"{alignment.name} has no row {wanted}, so its positions are on {first}"
    log.warning(alignment.origin.locate(message + suggestion(wanted, alignment.rows)))
    return first


def _translation(alignment: Alignment, name: str, genetic_code: str) -> str:
    row = alignment.without_insertions().rows[name].lower().replace("u", "t")
    table = codon_table(genetic_code)
    codons = (row[first : first + 3] for first in range(0, len(row), 3))
    return "".join(table.get(codon, _UNKNOWN_RESIDUE) if codon.strip(alignment.gaps) else GAP for codon in codons)


def _unrooted(tree: Tree) -> Tree:
    """With no marks, and with the two branches at a root as the one branch that they are."""
    editable = EditableTree(replace(tree, labels=()))
    editable.drop_stem()
    inner = [child for child in editable.children[editable.root] if editable.children[child]]
    if len(editable.children[editable.root]) == 2 and inner:
        editable.root_at(inner[0])
    return editable.tree()


def _without_root(prepared: Prepared) -> Prepared:
    assert prepared.alignment.tree is not None
    tree = _unrooted(prepared.alignment.tree)
    return Prepared(prepared.alignment.with_tree(tree), np.arange(len(tree)) > 0, prepared.rate)


def _study(plan: Plan, given: Alignment) -> GeneSelection:
    (prepared,) = plan.training.prepare(plan.for_trees(), [given], on_error=None)
    alignment = prepared.alignment
    if len(alignment.rows) < 2:
        raise AlignmentError(f"{alignment.name} has only one sequence, which says nothing of selection")
    fits = GeneFits(plan, _without_root(prepared) if plan.each_branch else prepared)
    fits.fit(plan.first_fit)  # whatever makes it fail would fail every test

    reference = _reference_of(alignment, plan.reference)
    residues = _translation(alignment, reference, plan.genetic_code)
    tests = run_tests(fits, is_marked=plan.is_marked(given))
    branches = by_branch(GeneFits(plan, _without_root(prepared))) if FREE_RATIO in plan.models else []
    pairs = by_pair(plan, alignment) if plan.pairwise else []
    return GeneSelection(
        given.name, len(alignment.rows), reference, residues, tuple(tests), tuple(branches), tuple(pairs)
    )


def failed(problem: XrateError) -> GeneSelection:
    return GeneSelection(problem.alignment, error=str(problem))


def study_gene(plan: Plan, alignment: Alignment) -> GeneSelection:
    outcome = attempt(lambda given: _study(plan, given), alignment)
    return failed(outcome) if isinstance(outcome, XrateError) else outcome
