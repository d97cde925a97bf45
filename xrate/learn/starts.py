"""Where training starts: on the scale of the given trees and, for a mixture, from each optimum that may be the best."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xrate.infer.independent_sites import mix
from xrate.learn.ascent import Point, maximum
from xrate.learn.branch_lengths import FreeLengths, LengthBounds
from xrate.learn.coordinates import Coordinates
from xrate.learn.time_scale import best_scale
from xrate.learn.training_set import Clock, TrainingSet, mean_rate
from xrate.model.tape import Tape
from xrate.scale.corpus import Corpus, Estimate

# From a typical branch in this range, in substitutions per site, EM finds the scale by itself.
_SHORTEST_TYPICAL = 0.01
_LONGEST_TYPICAL = 0.5
_NEARLY_SATURATED = 1.0
_NEAR_ENOUGH = 5.0  # as a factor

_TRIAL_VALUES = np.array([0.01, 0.05, 0.2, 0.5, 1.0, 1.6, 3.0, 6.0, 12.0, 30.0, 100.0])
_MOST_CLASS_PARAMETERS = 8
_WITHIN_REACH = 3.0  # nats that the other parameters and the lengths may yet make up
_FEWEST_SITES = 0.1


def _scaled_lengths(data: TrainingSet, clock: Clock, lengths: list[np.ndarray], scale: float) -> list[np.ndarray]:
    """Trees that were made for the rates as written keep their substitutions when the rates are scaled."""
    scaled = list(lengths)
    for tree in filter(data.branches.are_all_of, clock.trees):
        scaled[tree] = lengths[tree] / scale
    return scaled


def _scale_of(data: TrainingSet, clock: Clock, values: np.ndarray, lengths: list[np.ndarray], typical: float) -> float:
    corpus = data.corpus
    if len(data.clocks) > 1:
        corpus = Corpus(data.model, corpus.alignments, [piece for piece in corpus.pieces if piece.owner in clock.trees])

    def log_likelihood(scale: float) -> float:
        weights = data.space.run(values * scale**clock.exponents).values
        return corpus.log_likelihood(weights, _scaled_lengths(data, clock, lengths, scale))

    scale = best_scale(log_likelihood, typical)
    is_near = 1 / _NEAR_ENOUGH < scale < _NEAR_ENOUGH and typical < _NEARLY_SATURATED
    return 1.0 if is_near else scale


def on_scale(data: TrainingSet, start: Estimate) -> Estimate:
    """With rates that suit the lengths that were given, whatever their unit. Any fitted lengths get room to match."""
    given = [tree for tree in data.trees_with_branches if not data.branches.are_all_of(tree)]
    if not given:
        return start
    rate = mean_rate(data.model.as_written)
    typical = {tree: rate * float(start.lengths[tree][1:].mean()) for tree in given}
    if not rate or all(_SHORTEST_TYPICAL <= length <= _LONGEST_TYPICAL for length in typical.values()):
        return start

    values = data.space.free_values(start.values)
    lengths = start.lengths
    scales = []
    for clock in data.clocks:
        own = [typical[tree] for tree in clock.trees if tree in typical]
        if any(own) and not _SHORTEST_TYPICAL <= np.mean(own) <= _LONGEST_TYPICAL:
            scales.append(_scale_of(data, clock, values, lengths, float(np.mean(own))))
            values = values * scales[-1] ** clock.exponents
            lengths = _scaled_lengths(data, clock, lengths, scales[-1])
    if all(scale == 1 for scale in scales):
        return start
    shortest, longest = data.branches.bounds
    bounds = LengthBounds(shortest / max(1.0, *scales), longest / min(1.0, *scales))
    data.branches = FreeLengths(data.branches.given, data.branches.masks, bounds)
    return data.corpus.estimate(data.space.run(values).values, lengths)


class _Trial(NamedTuple):
    """Free values, with the log-likelihood of the sites under them and how many sites each class takes."""

    values: np.ndarray
    log_likelihood: float
    class_sites: np.ndarray


class _Shares:
    """Refits the probabilities behind a mixture's shares, with each class's likelihoods held still."""

    def __init__(self, data: TrainingSet, pattern_weights: np.ndarray) -> None:
        space = data.space
        self.data = data
        self.pattern_weights = pattern_weights
        self.tape = Tape(space.source.expressions[data.model.weights.rules], space.source.names)
        in_chains = set().union(*space.source.names_by_chain())
        self.moving = space.coordinates.grouped & np.array([name not in in_chains for name in space.names], bool)
        count = int(self.moving.sum())
        self.coordinates = Coordinates(np.zeros(count), np.full(count, math.inf), space.coordinates.groups[self.moving])

    def _evaluate(self, position: np.ndarray, values: np.ndarray, log_likelihoods: np.ndarray) -> Point:
        space = self.data.space
        machine = self.data.model.machine
        classes = self.data.model.site_classes
        assert classes is not None
        values = values.copy()
        values[self.moving] = self.coordinates.values(position)
        trace = self.tape.run(space.parameters(values))
        rules = trace.values[0]
        edges = machine.edge_weights(rules)
        logs, posteriors = mix(log_likelihoods, classes.weights(edges)[:-1])
        value = float(self.pattern_weights @ logs)
        if not math.isfinite(value):
            return Point.impossible(position)
        class_sites = posteriors @ self.pattern_weights
        counts = machine.rule_counts(classes.edge_counts(edges, np.append(class_sites, 0.0)), rules)
        rules = np.maximum(rules, 1e-140)
        slopes = space.gather(trace.pull_back((counts / rules)[None]), power=1)
        information = space.gather(trace.pull_back((counts / rules**2)[None], power=2), power=2)
        details = _Trial(values, value, class_sites)
        return self.coordinates.point(position, value, slopes[self.moving], information[self.moving], details)

    def refitted(self, values: np.ndarray, log_likelihoods: np.ndarray) -> _Trial | None:
        def evaluate(position: np.ndarray) -> Point:
            return self._evaluate(position, values, log_likelihoods)

        # A class whose share has fallen to zero needs some, to show what it could do.
        start = evaluate(self.coordinates.position(values[self.moving] + 0.02))
        return maximum(evaluate, start, tolerance=0.01, max_steps=30).details


def _class_parameters(data: TrainingSet) -> dict[int, list[int]]:
    """The free rates that belong to at most half of the classes, such as one class's omega, with those classes."""
    model = data.model
    assert model.site_classes is not None
    by_chain = data.source.names_by_chain()
    by_class = []
    for state in model.site_classes.states:
        chains = model.components(model.grammar.chain_of(model.emissions[state]))
        by_class.append(set().union(*(by_chain[chain] for chain in chains)))
    found = {}
    for number, name in enumerate(data.space.names):
        if name in model.grammar.parameters.values and not data.space.coordinates.grouped[number]:
            classes = [k for k, names in enumerate(by_class) if name in names]
            if 0 < 2 * len(classes) <= len(by_class):
                found[number] = classes
    return found if len(found) <= _MOST_CLASS_PARAMETERS else {}


def other_optima(data: TrainingSet, found: Estimate) -> Iterator[np.ndarray]:
    """Free values from which a mixture of independent sites may climb higher than `found`, the likeliest first.

    Each class's own rate is tried from low to high, with the shares refitted. That takes one pruning of that class
    alone. The peaks of this profile, other than the one already reached, are the starts.
    """
    classes = data.model.site_classes
    space = data.space
    if classes is None or len(classes.states) < 2 or len(space.units) > 1 or not data.trees_with_branches:
        return
    parameters = _class_parameters(data)
    if not parameters:
        return
    log_likelihoods, pattern_weights = data.corpus.site_likelihoods(found.values, found.lengths)
    if not len(pattern_weights):
        return
    shares = _Shares(data, pattern_weights)
    values = space.free_values(found.values)
    reached = shares.refitted(values, log_likelihoods)
    if reached is None:
        return

    peaks = []
    for number, own_classes in parameters.items():
        sets_time = data.time_exponents is not None and data.time_exponents[number] != 0
        tried = _TRIAL_VALUES * (values[number] if sets_time else 1.0)
        tried = tried[(space.coordinates.lower[number] <= tried) & (tried <= space.coordinates.upper[number])]
        profile = [reached]
        for value in tried[np.abs(tried - values[number]) > 0.1 * tried]:
            trial_values = values.copy()
            trial_values[number] = value
            states = [classes.states[k] for k in own_classes]
            own, _ = data.corpus.site_likelihoods(space.run(trial_values).values, found.lengths, states)
            trial_logs = log_likelihoods.copy()
            trial_logs[own_classes] = own[own_classes]
            if trial := shares.refitted(trial_values, trial_logs):
                profile.append(trial)
        profile.sort(key=lambda trial: trial.values[number])
        for k, trial in enumerate(profile):
            is_peak = trial.log_likelihood >= max(each.log_likelihood for each in profile[max(k - 1, 0) : k + 2])
            is_used = trial.class_sites[own_classes].sum() > _FEWEST_SITES
            is_within_reach = trial.log_likelihood > reached.log_likelihood - _WITHIN_REACH
            if trial is not reached and is_peak and is_used and is_within_reach:
                peaks.append(trial)
    for trial in sorted(peaks, key=lambda trial: -trial.log_likelihood):
        yield trial.values
