"""Whether each node of the tree had a residue at each site.

Presence and absence are the two states of a reversible chain, so the answer does not depend on the root. The chain's
rate and its frequency of presence are fitted to the alignment's patterns of gaps by maximum likelihood.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xrate.infer.ancestors import batch_size
from xrate.model.alphabet import Alphabet
from xrate.model.tree import Tree
from xrate.phylo.evolution import Evolution
from xrate.phylo.process import Process
from xrate.phylo.sites import Columns, tiled_sites
from xrate.phylo.topology import Topology

_STATES = Alphabet(("0", "1"))
_ABSENT, _PRESENT, _UNKNOWN = 0, 1, _STATES.missing
_CHANGES = np.array([[_ABSENT, _PRESENT], [_PRESENT, _ABSENT]])
_SHORTEST_BRANCH = 1e-8  # as a share of the tree's length; across a branch of zero, no gap could open

_PROBE = 1e-3
_LONGEST_STEP = 2.0
_MOST_STEPS = 30
_MOST_HALVINGS = 8
_LEAST_CURVATURE = 1e-5
_LAST_GAIN = 1e-3  # a step that promises less is the last, and needs no check
_BOUND = 20.0


class Presence(NamedTuple):
    """`by_pattern[node, pattern_of[site]]` is the probability of a residue."""

    by_pattern: np.ndarray
    pattern_of: np.ndarray

    def of(self, node: int) -> np.ndarray:
        return self.by_pattern[node].take(self.pattern_of)


def _newton_step(function: Callable[[np.ndarray], float], point: np.ndarray, value: float) -> tuple[np.ndarray, float]:
    """A step uphill in two dimensions, from finite differences, and the gain that it promises."""
    probes = _PROBE * np.eye(2)
    above = np.array([function(point + probe) for probe in probes])
    below = np.array([function(point - probe) for probe in probes])
    gradient = (above - below) / (2 * _PROBE)
    hessian = np.diag(above + below - 2 * value)
    hessian[0, 1] = hessian[1, 0] = function(point + _PROBE) - above.sum() + value
    curvatures, axes = np.linalg.eigh(hessian / _PROBE**2)
    along_axes = gradient @ axes / np.maximum(np.abs(curvatures), _LEAST_CURVATURE)
    step = axes @ np.clip(along_axes, -_LONGEST_STEP, _LONGEST_STEP)
    return step, float(gradient @ step) / 2


def _maximise(function: Callable[[np.ndarray], float], starts: list[np.ndarray]) -> np.ndarray:
    """Newton's method from the best of `starts`. Importing SciPy's optimisers would take longer than most runs."""
    values = [function(start) for start in starts]
    value = max(values)
    point = starts[values.index(value)]
    for _ in range(_MOST_STEPS):
        step, promised_gain = _newton_step(function, point, value)
        if promised_gain < _LAST_GAIN:
            return np.clip(point + step, -_BOUND, _BOUND)
        for halvings in range(_MOST_HALVINGS):
            trial = np.clip(point + step / 2**halvings, -_BOUND, _BOUND)
            trial_value = function(trial)
            if trial_value > value:
                break
        else:
            break
        point = trial
        value = trial_value
    return point


class _GapChain:
    """Its two parameters are the log of the rate, in units of the tree's length, and the log-odds of presence."""

    def __init__(self, states: np.ndarray, tree: Tree) -> None:
        self.patterns, self.counts = tiled_sites(Columns(states, _STATES), 1)
        self.vectors = self.patterns.vectors(len(_STATES.tokens))
        total_length = tree.lengths[1:].sum() or 1.0
        self.lengths = np.maximum(tree.lengths / total_length, _SHORTEST_BRANCH)

    def evolution(self, parameters: np.ndarray, topology: Topology) -> Evolution:
        rate, odds = np.exp(parameters)
        frequencies = np.array([1, odds]) / (1 + odds)
        rates = rate * frequencies[_CHANGES[1]]
        return Evolution(topology, self.lengths, [Process(frequencies, _CHANGES, rates, rates)])

    def log_likelihood(self, parameters: np.ndarray, topology: Topology) -> float:
        everything = np.arange(len(self.patterns))
        logs = self.evolution(parameters, topology).log_likelihoods(self.patterns, self.vectors, everything)
        return float(self.counts @ logs)


def _observed_states(symbols: np.ndarray, alphabet: Alphabet, width: int) -> np.ndarray:
    """[row, site]. A word is present if it has any residue, and otherwise absent if it has any gap."""
    words = symbols.reshape(len(symbols), -1, width)
    states = np.full(words.shape[:2], _UNKNOWN, np.uint8)
    states[(words == alphabet.gap).any(axis=2)] = _ABSENT
    states[(words < alphabet.missing).any(axis=2)] = _PRESENT
    return states


def infer_presence(symbols: np.ndarray, alphabet: Alphabet, width: int, tree: Tree, rows: list[str]) -> Presence:
    """`symbols` is [row, column], and a site is `width` columns."""
    always = np.zeros(symbols.shape[1] // width, np.intp)
    if symbols.max(initial=0) < alphabet.gap:
        return Presence(np.ones((len(tree), 1), np.float32), always)
    states = _observed_states(symbols, alphabet, width)
    absent = np.count_nonzero(states == _ABSENT)
    present = np.count_nonzero(states == _PRESENT)
    if not absent or not present:
        return Presence(np.full((len(tree), 1), not absent, np.float32), always)

    chain = _GapChain(states, tree)
    topology = Topology(tree, rows)
    # The likelihood is flat at high rates, so Newton's method must start near the right scale.
    log_rates = np.arange(math.log(0.1), math.log(10 * len(rows)), 1.5)
    starts = [np.array([log_rate, math.log(present / absent)]) for log_rate in log_rates]
    fitted = _maximise(lambda parameters: chain.log_likelihood(parameters, topology), starts)

    evolution = chain.evolution(fitted, Topology(tree, rows, every_node=True))
    by_pattern = np.empty((len(tree), len(chain.patterns)), np.float32)
    size = batch_size(len(tree), len(evolution.initial))
    for first in range(0, len(chain.patterns), size):
        chosen = np.arange(first, min(first + size, len(chain.patterns)))
        posteriors = evolution.node_posteriors(chain.patterns, chain.vectors, chosen)
        by_pattern[:, first : first + size] = posteriors[: len(tree), _PRESENT]
    return Presence(by_pattern, chain.patterns.site_of)
