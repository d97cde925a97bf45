"""dN and dS along each branch, and between each pair of rows, as Goldman and Yang (1994) define them.

A codon has three sites, which are shared out as its changes would be if dN/dS were 1.
"""

import math
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np

from xrate.analysis.fit import Fit
from xrate.analysis.selection.fits import GeneFits
from xrate.analysis.selection.plan import FREE_RATIO, OMEGA, ONE_RATIO, Plan
from xrate.analysis.selection.results import Divergence
from xrate.analysis.trees import Prepared
from xrate.infer.model import Model, Setting
from xrate.language.context import codon_table
from xrate.model.alignment import Alignment
from xrate.model.chain import StateSpace
from xrate.model.tree import Tree
from xrate.runtime.threads import parallel_map

_FIRST_GUESS = 0.2  # substitutions per codon between two rows


@cache
def _is_synonymous(space: StateSpace, genetic_code: str) -> np.ndarray:
    """[from, to]"""
    table = codon_table(genetic_code)
    amino_acids = np.array([table["".join(space.spell(state))] for state in range(space.size)])
    return amino_acids[:, None] == amino_acids


def _shares(setting: Setting, chain: int) -> np.ndarray:
    """Those of the chain's substitutions that are nonsynonymous, and synonymous."""
    grammar = setting.model.grammar
    process = setting.processes[chain]
    flows = np.maximum(process.initial[:, None] * process.generator, 0.0)
    is_synonymous = _is_synonymous(grammar.chains[chain].space, grammar.genetic_code)
    return np.array([flows[~is_synonymous].sum(), flows[is_synonymous].sum()]) / flows.sum()


def _neutral(model: Model, values: dict[str, float]) -> Setting:
    omegas = {name: 1.0 for name in values if name.startswith(OMEGA)}
    return Setting(model, model.weights.at(values | omegas))


def _along_branches(fit: Fit, names: list[tuple[str, ...]], codons: int) -> list[Divergence]:
    """`names` has an entry for each branch."""
    data = fit.trainer.data
    fitted = Setting(data.model, fit.reached.values[0])
    sites = 3 * _shares(_neutral(data.model, fit.grammar.parameters), 0)
    tree = fit.alignments[0].tree
    assert tree is not None
    (chains,) = data.chains_on_branches(0)
    found = []
    for name, length, chain in zip(names, tree.lengths[1:].tolist(), chains[1:], strict=True):
        with np.errstate(divide="ignore", invalid="ignore"):
            dn, ds = (length * _shares(fitted, chain) / sites).tolist()
        has_changes = length * codons > 0.01 and ds > 0
        omega = dn / ds if has_changes else math.nan
        n_sites, s_sites = (sites * codons).tolist()
        found.append(Divergence(name, length, n_sites, s_sites, dn, ds, omega))
    return found


def by_branch(fits: GeneFits) -> list[Divergence]:
    """Under the free-ratio model, in which each branch has its own dN/dS (Yang 1998)."""
    tree = fits.tree
    labels = ("", "", *map(str, range(1, len(tree) - 1)))  # the first branch is the background
    fit = fits.with_labels(labels).fit(FREE_RATIO, fits.fit(ONE_RATIO))
    return _along_branches(fit, [(name,) for name in tree.display_names[1:]], fit.sites)


def _of_pair(plan: Plan, alignment: Alignment, names: tuple[str, str]) -> Divergence:
    """From the codons that both rows have."""
    letters = np.array([list(alignment.rows[name].upper()) for name in names])
    is_whole = np.isin(letters, list("ACGTU")).reshape(2, -1, 3).all(axis=(0, 2))
    if not is_whole.any():
        return Divergence(names, *[math.nan] * 6)
    two_rows = replace(alignment, rows={name: alignment.rows[name] for name in names}, gs=())
    tree = Tree((-1, 0), names, np.array([math.nan, _FIRST_GUESS]))
    pair = two_rows.with_columns(np.flatnonzero(is_whole.repeat(3))).with_tree(tree)
    fit = GeneFits(plan, Prepared(pair, np.array([False, True]), rate=1.0)).fit(ONE_RATIO)
    (found,) = _along_branches(fit, [names], fit.sites)
    return found


def by_pair(plan: Plan, alignment: Alignment) -> list[Divergence]:
    """Each pair has its own frequencies, distance, kappa and dN/dS."""
    aligned = alignment.without_insertions()
    return list(parallel_map(lambda names: _of_pair(plan, aligned, names), combinations(aligned.rows, 2)))
