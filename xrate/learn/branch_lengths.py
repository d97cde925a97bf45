"""Branch lengths that maximise the likelihood of one alignment, with the grammar held fixed."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from xrate.infer.model import Setting, Tally
from xrate.infer.problem import Problem
from xrate.learn.ascent import Point, summit
from xrate.learn.coordinates import Coordinates
from xrate.model.tree import Tree
from xrate.phylo.evolution import Evolution
from xrate.phylo.process import Process
from xrate.phylo.sites import Sites
from xrate.phylo.topology import Topology

TOLERANCE = 0.01
_FIRST_GUESS = 0.1


@dataclass(frozen=True)
class LengthLimits:
    shortest: float = 1e-4
    longest: float = 10.0
    max_rounds: int | None = None
    only_missing: bool = False


def length_slopes(tally: Tally, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and a guess at the Fisher information, for the branches (so without the root)."""
    nothing = np.zeros(len(lengths))
    traffic = np.abs(tally.sums.get(("traffic",), nothing)[1:])
    changes = lengths[1:] * traffic / max(float(tally.sums.get(("emissions",), 1.0)), 1e-9)
    # A long branch tells less than its count of substitutions would, because they overwrite each other.
    return tally.sums.get(("lengths",), nothing)[1:], traffic / np.maximum(lengths[1:], 1e-100) / (1 + 2 * changes)


def starting_lengths(tree: Tree, limits: LengthLimits) -> np.ndarray:
    """Clear of the bounds, where a length cannot move."""
    lengths = np.nan_to_num(tree.lengths[1:], nan=_FIRST_GUESS)
    return np.clip(lengths, limits.shortest + min(1e-4, limits.shortest + 1e-6), 0.9 * limits.longest)


def _fit(tree: Tree, expect: Callable[[np.ndarray], Tally], limits: LengthLimits) -> Tree | None:
    """None if the data are impossible."""
    free = np.isnan(tree.lengths[1:]) | (not limits.only_missing)
    coordinates = Coordinates.for_rates(int(free.sum()), limits.shortest, limits.longest)

    def evaluate(position: np.ndarray) -> Point:
        lengths = tree.lengths.copy()
        lengths[1:][free] = coordinates.values(position)
        tally = expect(lengths)
        slopes, information = length_slopes(tally, lengths)
        return coordinates.point(position, tally.log_likelihood, slopes[free], information[free], lengths)

    best = summit(
        evaluate, evaluate(coordinates.position(starting_lengths(tree, limits)[free])), TOLERANCE, limits.max_rounds
    )
    return tree.with_lengths(best.details) if math.isfinite(best.value) else None


def fit_under_grammar(problem: Problem, setting: Setting, limits: LengthLimits) -> Tree | None:
    return _fit(problem.tree, lambda lengths: problem.expect(setting, lengths, weights=False, branches=True), limits)


def fit_under_chain(
    tree: Tree,
    topology: Topology,
    process: Process,
    sites: Sites,
    vectors: np.ndarray,
    uses: np.ndarray,
    limits: LengthLimits,
) -> Tree:
    """Sites that the chain cannot produce say nothing about lengths, and are left out."""
    everything = np.arange(len(sites))
    traffic = np.full(len(tree), uses.sum() * process.mean_rate)

    def expect(lengths: np.ndarray) -> Tally:
        evolution = Evolution(topology, lengths, [process])
        flows = evolution.flows(sites, vectors, everything, uses)
        logs = flows.log_likelihoods
        sums = {
            ("lengths",): evolution.length_gradient(flows, len(tree)),
            ("traffic",): traffic,
            ("emissions",): uses.sum(),
        }
        return Tally(float(uses @ np.where(logs > -np.inf, logs, 0.0)), sums)

    return _fit(tree, expect, limits) or tree
