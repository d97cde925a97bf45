"""Fitting a larger model's parameters to the rates, frequencies and rule weights of a smaller one.

The smaller model's numbers become targets for the larger one's weights. The M-step then minimises the divergence,
sum(target * log(target / weight) - target + weight), which is zero only if every target is met.
"""

import math
from typing import NamedTuple

import numpy as np

from xrate.infer.counts import Expectation
from xrate.infer.model import Model, Setting
from xrate.learn.coordinates import Coordinates
from xrate.learn.m_step import maximise
from xrate.learn.training_set import TrainingSet
from xrate.model.chain import StateSpace
from xrate.model.tape import Trace

NEGLIGIBLE_RATE = 1e-6
_NEGLIGIBLE_SHARE = 1e-5
_MOST_DIVERGENCE = 1e-5  # per unit of the targets
_ON_A_BOUND = 1e-3
_UNBOUNDED_SHAPE = 1e3  # a gamma distribution that is asked to be this narrow would be narrower still, if it could


class Embedding(NamedTuple):
    """The larger model's free values that imitate the smaller one.

    Some of them may lie `on_bounds`, and others may then have no effect at all, as a class's omega has none when its
    share is zero.
    """

    values: np.ndarray
    on_bounds: bool
    has_idle_values: bool


def _emitter_of(model: Model, state: int) -> int:
    """The position among the model's emitters of the one that this state emits with."""
    emitters = enumerate(model.emitters.items())
    return next(number for number, (emitter, states) in emitters if emitter.sign > 0 and state in states)


def _way_of_reading(model: Model, state: int) -> tuple:
    """Which columns the state takes, and what it makes of their gaps."""
    emission = model.emissions[state]
    layout = list(model.emitters)[_emitter_of(model, state)].layout
    return layout, emission.widths, emission.gaps, emission.gap_model, emission.min_rows


def _copies_in(large: StateSpace, small: StateSpace) -> int:
    """How many sites of the smaller chain one site of the larger holds, with its context; 0 if no whole number."""
    if large == small:
        return 1
    if large.classes or small.classes or large.width % small.width:
        return 0
    return large.width // small.width


def _independent_copies(setting: Setting, chain: int, copies: int) -> tuple[np.ndarray, np.ndarray]:
    """The frequencies and the rate matrix of neighbouring sites that each follow this chain, and ignore the others."""
    process = setting.processes[chain]
    size = setting.model.grammar.chains[chain].space.size
    one_initial = process.initial[:size]
    one_generator = process.generator[:size, :size]
    initial: np.ndarray = one_initial
    generator: np.ndarray = one_generator
    for _ in range(copies - 1):
        generator = np.kron(generator, np.eye(size)) + np.kron(np.eye(len(initial)), one_generator)
        initial = np.kron(initial, one_initial)
    return initial, generator


def _is_on_bound(coordinates: Coordinates, values: np.ndarray) -> np.ndarray:
    negligible = np.where(coordinates.grouped, _NEGLIGIBLE_SHARE, NEGLIGIBLE_RATE)
    least = np.maximum(coordinates.lower * (1 + _ON_A_BOUND), negligible)
    most = np.minimum(coordinates.upper * (1 - _ON_A_BOUND), _UNBOUNDED_SHAPE)
    return (values < least) | (np.isfinite(coordinates.upper) & (values > most))


def _divergence(targets: Expectation, weights: np.ndarray) -> float:
    is_target = targets.dwell_times > 0
    perfect = np.divide(targets.counts, targets.dwell_times, out=np.zeros(weights.shape), where=is_target)
    return targets.log_likelihood(perfect) - targets.log_likelihood(weights)


class Imitation:
    """The larger model's attempt to match the smaller one.

    `pairing` gives the smaller model's state that each emitting state of the larger must imitate, and `units` the
    smaller model's unit of data that holds each unit of the larger.
    """

    def __init__(self, small: TrainingSet, large: TrainingSet, pairing: dict[int, int], units: list[int]) -> None:
        self.small = small
        self.large = large
        self.pairing = pairing
        self.units = units
        self.chain_pairs = [self._chain_pairs(unit.alignment) for unit in large.space.units]

    def _chain_pairs(self, alignment: int | None) -> set[tuple[int, int]]:
        """Each pair is a chain of the larger model, and the chain of the smaller that runs on the same branches."""
        trees = range(len(self.large.corpus.trees)) if alignment is None else [alignment]
        pairs: set[tuple[int, int]] = set()
        for tree in trees:
            small_chains = self.small.chains_on_branches(tree)
            large_chains = self.large.chains_on_branches(tree)
            for large_state, small_state in self.pairing.items():
                imitating = large_chains[_emitter_of(self.large.model, large_state)].tolist()
                imitated = small_chains[_emitter_of(self.small.model, small_state)].tolist()
                pairs.update(zip(imitating, imitated, strict=True))
        return pairs

    def _copies(self, large_chain: int, small_chain: int) -> int:
        large_space = self.large.model.grammar.chains[large_chain].space
        small_space = self.small.model.grammar.chains[small_chain].space
        return _copies_in(large_space, small_space)

    def is_conceivable(self) -> bool:
        """The states must emit as many columns, and no chain may have to imitate two."""
        for large_state, small_state in self.pairing.items():
            if self.large.model.emissions[large_state].widths != self.small.model.emissions[small_state].widths:
                return False
        for pairs in self.chain_pairs:
            if len(dict(pairs)) < len(pairs) or not all(self._copies(*pair) for pair in pairs):
                return False
        return True

    @property
    def _is_mixture_in_hmm(self) -> bool:
        small = self.small.model
        return len(small.emissions) > 1 and small.site_classes is not None and self.large.model.site_classes is None

    def reads_alike(self) -> bool:
        """Whether equal weights are sure to give equal likelihoods."""
        if self.small.space.units != self.large.space.units or self._is_mixture_in_hmm:
            return False
        return all(
            _way_of_reading(self.large.model, large_state) == _way_of_reading(self.small.model, small_state)
            for large_state, small_state in self.pairing.items()
        )

    def _add_chain_targets(self, unit: int, setting: Setting, targets: Expectation) -> float:
        """Return the total of the targets for which the larger model has no weight at all."""
        weights = self.large.model.weights
        unmet = 0.0
        for chain, small_chain in self.chain_pairs[unit]:
            initial, generator = _independent_copies(setting, small_chain, self._copies(chain, small_chain))
            mean_rate = -float(generator.diagonal() @ initial) / (initial.sum() or 1.0)
            sources, ends = weights.rate_pairs[chain]
            # Rates count by their flows, in a unit that makes those as important as the probabilities.
            exposure = initial[sources] * (sources != ends) / (mean_rate or 1.0)
            flows = generator[sources, ends] * exposure
            frequencies = initial[weights.initial_states[chain]]
            targets.counts[unit, weights.rates[chain]] += flows
            targets.dwell_times[unit, weights.rates[chain]] += exposure
            targets.counts[unit, weights.initial[chain]] += frequencies
            targets.dwell_times[unit, weights.initial[chain]] += 1.0
            unmet += initial.sum() - frequencies.sum()
            if mean_rate > 0:
                unmet += initial.sum() - flows.sum()
        return unmet

    def _shares(self, setting: Setting) -> np.ndarray | None:
        """What each class of the larger mixture must weigh, and last its end; None if any weights will do."""
        small_classes = self.small.model.site_classes
        large_classes = self.large.model.site_classes
        is_one_to_one = len(set(self.pairing.values())) == len(self.pairing)
        if small_classes is None or large_classes is None or not is_one_to_one:
            return None
        weights = small_classes.weights(setting.summed_edges)
        shares = np.zeros(len(large_classes.states) + 1)
        for large_state, small_state in self.pairing.items():
            shares[large_classes.states.index(large_state)] = weights[small_classes.states.index(small_state)]
        shares[-1] = weights[-1]
        return shares

    def _shares_by_edge(self, setting: Setting) -> np.ndarray:
        """An HMM is a mixture if each edge into an emitting state weighs that class's share. Other edges get 0."""
        classes = self.small.model.site_classes
        assert classes is not None
        weights = classes.weights(setting.summed_edges)
        machine = self.large.model.machine
        by_state = np.zeros(len(machine.states))
        for large_state, small_state in self.pairing.items():
            by_state[large_state] = weights[classes.states.index(small_state)]
        return by_state[machine.targets]

    def _forgets_last_class(self, setting: Setting, weights: np.ndarray) -> bool:
        wanted = self._shares_by_edge(setting)
        found = Setting(self.large.model, weights).summed_edges
        return np.allclose(found[wanted > 0], wanted[wanted > 0], atol=_ON_A_BOUND)

    def _add_rule_targets(self, unit: int, setting: Setting, targets: Expectation, trace: Trace) -> None:
        model = self.large.model
        rules = model.weights.rules
        shares = self._shares(setting)
        if shares is not None and model.site_classes is not None:
            edges = model.machine.edge_weights(trace.values[unit, rules])
            edge_counts = model.site_classes.edge_counts(edges, shares)
            targets.counts[unit, rules] = model.machine.rule_counts(edge_counts, trace.values[unit, rules])
        elif self._is_mixture_in_hmm:
            edge_counts = self._shares_by_edge(setting)
            targets.counts[unit, rules] = model.machine.rule_counts(edge_counts, trace.values[unit, rules])
        elif len(self.small.model.emissions) > 1:
            scored = slice(0, model.weights.initial[0].start)
            targets.counts[unit, scored] = setting.values[scored]
            targets.dwell_times[unit, scored] = 1.0

    def _rules_agree(self, small_weights: np.ndarray, settings: list[Setting], weights: np.ndarray) -> bool:
        """Where the larger model's states all imitate one, their rules need only add up to the same weight."""
        model = self.large.model
        if self._is_mixture_in_hmm:
            return all(map(self._forgets_last_class, settings, weights))
        wanted_shares = [self._shares(setting) for setting in settings]
        if wanted_shares[0] is not None and model.site_classes is not None:
            shares = [model.site_classes.weights(Setting(model, own).summed_edges) for own in weights]
            return np.allclose(shares, np.array(wanted_shares), atol=_ON_A_BOUND)
        wanted = self.small.corpus.rule_log_likelihood(small_weights)
        found = self.large.corpus.rule_log_likelihood(weights)
        columns, _ = self.large.corpus.measure()
        return math.isclose(found, wanted, rel_tol=1e-4, abs_tol=0.01 + 1e-6 * columns)

    def _embedding(self, values: np.ndarray, targets: Expectation) -> Embedding:
        space = self.large.space
        trace = space.run(values)
        matters = (targets.dwell_times > 0) | (targets.counts > 0)
        seeds = matters / np.maximum(trace.values, 1e-100) ** 2
        is_idle = space.gather(trace.pull_back(seeds, power=2)) == 0
        is_on_bound = _is_on_bound(space.coordinates, values)
        is_idle &= ~(is_on_bound & space.coordinates.grouped)  # an empty class's share has no target, but must be 0
        is_on_bound &= ~is_idle
        return Embedding(values, bool(is_on_bound.any()), bool(is_idle.any()))

    def attempt(self, small_weights: np.ndarray) -> Embedding | None:
        """None unless the larger model can match the smaller one at these [unit, weight]."""
        space = self.large.space
        small_settings = [Setting(self.small.model, weights) for weights in small_weights]
        settings = [small_settings[unit] for unit in self.units]
        values = space.free_values(space.as_written())
        trace = space.run(space.coordinates.allowed(values + 0.01))
        targets = Expectation.zeros(*trace.values.shape)
        unmet = 0.0
        for unit, setting in enumerate(settings):
            unmet += self._add_chain_targets(unit, setting, targets)
            self._add_rule_targets(unit, setting, targets, trace)
        values = maximise(space, values, targets, tolerance=1e-9, max_steps=500)

        weights = space.run(values).values
        with_dwell_times = Expectation(targets.counts * (targets.dwell_times > 0), targets.dwell_times)
        divergence = _divergence(with_dwell_times, weights) + unmet
        if divergence > _MOST_DIVERGENCE * with_dwell_times.counts.sum():
            return None
        if not self._rules_agree(small_weights, settings, weights):
            return None
        return self._embedding(values, targets)
