"""Whether one model is a special case of another, found by trying to make the larger one imitate the smaller.

The smaller model's rules and chains become targets for the larger one's weights. The M-step then minimises the
divergence, sum(target * log(target / weight) - target + weight), which is zero only if every target is met.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xrate.infer.counts import Expectation
from xrate.infer.model import Model, Setting
from xrate.learn.coordinates import Coordinates
from xrate.learn.m_step import maximise
from xrate.learn.parameter_space import ParameterSpace
from xrate.learn.training_set import TrainingSet
from xrate.model.tape import Trace

_MOST_DIVERGENCE = 1e-5  # per unit of the targets
_ON_A_BOUND = 1e-3
_NEGLIGIBLE_RATE = 1e-6
_NEGLIGIBLE_SHARE = 1e-5
_UNBOUNDED_SHAPE = 1e3  # a gamma distribution that is asked to be this narrow would be narrower still, if it could


class Embedding(NamedTuple):
    """The larger model's free values that imitate the smaller one.

    Some of them may lie `on_bounds`, and others may then have no effect at all, as a class's omega has none when its
    share is zero.
    """

    values: np.ndarray
    on_bounds: bool
    has_idle_values: bool


def _chains_of(model: Model, state: int) -> int:
    """The position among the model's emitters of the one that this state emits with."""
    return next(k for k, (emitter, states) in enumerate(model.emitters.items()) if emitter.sign > 0 and state in states)


def _way_of_reading(model: Model, state: int) -> tuple:
    """Which columns the state takes, and what it makes of their gaps."""
    emission = model.emissions[state]
    layout = list(model.emitters)[_chains_of(model, state)].layout
    return layout, emission.widths, emission.gaps, emission.gap_model, emission.min_rows


def _is_on_bound(coordinates: Coordinates, values: np.ndarray) -> np.ndarray:
    negligible = np.where(coordinates.grouped, _NEGLIGIBLE_SHARE, _NEGLIGIBLE_RATE)
    least = np.maximum(coordinates.lower * (1 + _ON_A_BOUND), negligible)
    most = np.minimum(coordinates.upper * (1 - _ON_A_BOUND), _UNBOUNDED_SHAPE)
    return (values < least) | (np.isfinite(coordinates.upper) & (values > most))


def _same_rules(small: Model, large: Model) -> bool:
    return (
        small.weights.rules == large.weights.rules
        and np.array_equal(small.machine.table, large.machine.table)
        and np.array_equal(small.machine.targets, large.machine.targets)
        and list(small.weights.labels.values()) == list(large.weights.labels.values())
    )


def _pairings(small: Model, large: Model) -> Iterator[dict[int, int]]:
    """Ways to say which of the smaller model's emitting states each of the larger one's must imitate."""
    ours = list(small.emissions)
    theirs = list(large.emissions)
    if len(ours) == 1:
        yield dict.fromkeys(theirs, ours[0])
    if small.site_classes and large.site_classes:
        by_name = {large.machine.states[state].name: state for state in theirs}
        names = [small.machine.states[state].name for state in ours]
        if set(names) <= set(by_name):
            yield {by_name[name]: state for name, state in zip(names, ours, strict=True)}
        if len(ours) <= len(theirs):
            yield dict(zip(theirs, ours, strict=False))
            yield dict(zip(theirs[::-1], ours[::-1], strict=False))
    elif _same_rules(small, large):
        yield dict(zip(theirs, ours, strict=True))


class _Imitation:
    """The larger model's attempt to match the smaller one, under one pairing of their states."""

    def __init__(self, small: TrainingSet, large: TrainingSet, pairing: dict[int, int]) -> None:
        self.small = small
        self.large = large
        self.pairing = pairing
        # Each pair is a chain of the larger model, and the chain of the smaller that runs on the same branches.
        self.chain_pairs: set[tuple[int, int]] = set()
        for tree in range(len(large.corpus.trees)):
            ours = small.chains_on_branches(tree)
            theirs = large.chains_on_branches(tree)
            for state, model_state in pairing.items():
                imitating = theirs[_chains_of(large.model, state)].tolist()
                imitated = ours[_chains_of(small.model, model_state)].tolist()
                self.chain_pairs.update(zip(imitating, imitated, strict=True))

    def is_conceivable(self) -> bool:
        """The states must read the same data, and no chain may have to imitate two."""
        if len(dict(self.chain_pairs)) < len(self.chain_pairs):
            return False
        small = self.small.model
        large = self.large.model
        for state, model_state in self.pairing.items():
            if _way_of_reading(large, state) != _way_of_reading(small, model_state):
                return False
        return all(large.grammar.chains[k].space == small.grammar.chains[j].space for k, j in self.chain_pairs)

    def _chain_targets(self, setting: Setting, targets: Expectation) -> float:
        """Add them to `targets`, and return the total of those for which the larger model has no weight at all."""
        weights = self.large.model.weights
        unmet = 0.0
        for chain, model_chain in self.chain_pairs:
            process = setting.processes[model_chain]
            sources, ends = weights.rate_pairs[chain]
            # Rates count by their flows, in a unit that makes those as important as the probabilities.
            exposure = process.initial[sources] * (sources != ends) / (process.mean_rate or 1.0)
            flows = process.generator[sources, ends] * exposure
            initial = process.initial[weights.initial_states[chain]]
            targets.counts[0, weights.rates[chain]] += flows
            targets.dwell_times[0, weights.rates[chain]] += exposure
            targets.counts[0, weights.initial[chain]] += initial
            targets.dwell_times[0, weights.initial[chain]] += 1.0
            unmet += process.initial.sum() - initial.sum()
            if process.mean_rate > 0:
                unmet += process.initial.sum() - flows.sum()
        return unmet

    def _shares(self, setting: Setting) -> np.ndarray | None:
        """What each class of the larger mixture must weigh, and last its end; None if any weights will do."""
        ours = self.small.model.site_classes
        theirs = self.large.model.site_classes
        if ours is None or theirs is None or len(set(self.pairing.values())) < len(self.pairing):
            return None
        weights = ours.weights(setting.summed_edges)
        shares = [weights[ours.states.index(self.pairing[k])] if k in self.pairing else 0.0 for k in theirs.states]
        return np.array([*shares, weights[-1]])

    def _add_rule_targets(self, setting: Setting, targets: Expectation, trace: Trace) -> None:
        model = self.large.model
        rules = model.weights.rules
        shares = self._shares(setting)
        if shares is not None and model.site_classes is not None:
            edges = model.machine.edge_weights(trace.values[0, rules])
            targets.counts[0, rules] = model.machine.rule_counts(
                model.site_classes.edge_counts(edges, shares), trace.values[0, rules]
            )
        elif len(self.small.model.emissions) > 1:
            scored = slice(0, model.weights.initial[0].start)
            targets.counts[0, scored] = setting.values[scored]
            targets.dwell_times[0, scored] = 1.0

    def _rules_agree(self, setting: Setting, weights: np.ndarray) -> bool:
        """Where the larger model's states all imitate one, their rules need only add up to the same weight."""
        own = Setting(self.large.model, weights[0])
        shares = self._shares(setting)
        if shares is not None and self.large.model.site_classes is not None:
            return np.allclose(self.large.model.site_classes.weights(own.summed_edges), shares, atol=_ON_A_BOUND)
        wanted = self.small.corpus.rule_log_likelihood(setting.values[None])
        found = self.large.corpus.rule_log_likelihood(weights)
        columns, _ = self.large.corpus.measure()
        return math.isclose(found, wanted, rel_tol=1e-4, abs_tol=0.01 + 1e-6 * columns)

    def attempt(self, small_weights: np.ndarray) -> Embedding | None:
        space = self.large.space
        setting = Setting(self.small.model, small_weights[0])
        values = space.free_values(space.as_written())
        trace = space.run(space.coordinates.values(space.coordinates.position(values + 0.01)))
        targets = Expectation.zeros(*trace.values.shape)
        unmet = self._chain_targets(setting, targets)
        self._add_rule_targets(setting, targets, trace)
        values = maximise(space, values, targets, tolerance=1e-9, max_steps=500)

        trace = space.run(values)
        is_target = targets.dwell_times > 0
        met = Expectation(targets.counts * is_target, targets.dwell_times)
        perfect = np.divide(met.counts, met.dwell_times, out=np.zeros(is_target.shape), where=is_target)
        divergence = met.log_likelihood(perfect) - met.log_likelihood(trace.values) + unmet
        if divergence > _MOST_DIVERGENCE * met.counts.sum() or not self._rules_agree(setting, trace.values):
            return None

        seeds = (is_target | (targets.counts > 0)) / np.maximum(trace.values, 1e-100) ** 2
        is_idle = space.gather(trace.pull_back(seeds, power=2)) == 0
        is_on_bound = _is_on_bound(space.coordinates, values)
        is_idle &= ~(is_on_bound & space.coordinates.grouped)  # an empty class's share has no target, but must be 0
        is_on_bound &= ~is_idle
        return Embedding(values, bool(is_on_bound.any()), bool(is_idle.any()))


def _are_comparable(small: TrainingSet, large: TrainingSet) -> bool:
    """Both must be plain likelihoods of the same columns, with the same lengths free."""
    grammars = small.model.grammar, large.model.grammar
    one, other = grammars
    return (
        len(small.space.units) == len(large.space.units) == 1
        and len(small.corpus.trees) == len(large.corpus.trees)
        and small.branches.nodes.keys() == large.branches.nodes.keys()
        and one.alphabet.tokens == other.alphabet.tokens
        and one.reading.residue_error == other.reading.residue_error == 0
        and not any(each.prediction.profiles or each.prediction.emission_power != 1 for each in grammars)
        and (small.fits_all_lengths or one.branch_speeds == other.branch_speeds)
    )


def _distant_weights(space: ParameterSpace) -> list[np.ndarray]:
    """At two points that are far from the start, from each other, and from any special case."""
    coordinates = space.coordinates
    exponents = np.random.default_rng(0).uniform(0.5, 1.5, len(space))
    exponents[coordinates.grouped] *= 0.4
    exponents[::2] *= -1
    start = np.maximum(space.free_values(space.as_written()), _NEGLIGIBLE_RATE)
    lowest = 1.2 * coordinates.lower
    highest = coordinates.lower + 0.9 * (coordinates.upper - coordinates.lower)
    points = [np.clip(start * base**exponents, lowest, highest) for base in (5.0, 0.2)]
    return [space.run(coordinates.values(coordinates.position(values))).values for values in points]


def embed(small: TrainingSet, large: TrainingSet, fitted: np.ndarray) -> Embedding | None:
    """Where the larger model equals the smaller one at its `fitted` weights; None if it is not known to contain it.

    It must also imitate the smaller model at values that are far from the fit.
    """
    if not _are_comparable(small, large):
        return None
    one_distant, other_distant = _distant_weights(small.space)
    for pairing in _pairings(small.model, large.model):
        imitation = _Imitation(small, large, pairing)
        if not imitation.is_conceivable():
            continue
        general = imitation.attempt(one_distant)
        if general and imitation.attempt(other_distant) and (at_fit := imitation.attempt(fitted)):
            return general._replace(values=at_fit.values)
    return None
