"""Where training starts: with rates on the scale of the given trees."""

import numpy as np

from xrate.learn.branch_lengths import FreeLengths, LengthBounds
from xrate.learn.time_scale import best_scale
from xrate.learn.training_set import Clock, TrainingSet, mean_rate
from xrate.scale.corpus import Corpus, Estimate

# From a typical branch in this range, in substitutions per site, EM finds the scale by itself.
_SHORTEST_EASY = 0.01
_LONGEST_EASY = 0.5
_NEARLY_SATURATED = 1.0
_NEAR_ENOUGH = 5.0  # as a factor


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
    if not rate or all(_SHORTEST_EASY <= length <= _LONGEST_EASY for length in typical.values()):
        return start

    values = data.space.free_values(start.values)
    lengths = start.lengths
    scales = []
    for clock in data.clocks:
        own = [typical[tree] for tree in clock.trees if tree in typical]
        if any(own) and not _SHORTEST_EASY <= np.mean(own) <= _LONGEST_EASY:
            scales.append(_scale_of(data, clock, values, lengths, float(np.mean(own))))
            values = values * scales[-1] ** clock.exponents
            lengths = _scaled_lengths(data, clock, lengths, scales[-1])
    if all(scale == 1 for scale in scales):
        return start
    shortest, longest = data.branches.bounds
    bounds = LengthBounds(shortest / max(1.0, *scales), longest / min(1.0, *scales))
    data.branches = FreeLengths(data.branches.given, data.branches.masks, bounds)
    return data.corpus.estimate(data.space.run(values).values, lengths)
