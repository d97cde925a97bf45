"""Whether one model is a special case of another, found by trying to make the larger one imitate the smaller."""

import math
from collections.abc import Iterator

import numpy as np

from xrate.infer.model import Model
from xrate.learn.imitation import NEGLIGIBLE_RATE, Embedding, Imitation
from xrate.learn.parameter_space import ParameterSpace
from xrate.learn.scopes import Unit
from xrate.learn.training_set import TrainingSet
from xrate.scale.corpus import Estimate


def _same_rules(small: Model, large: Model) -> bool:
    return (
        small.weights.rules == large.weights.rules
        and np.array_equal(small.machine.table, large.machine.table)
        and np.array_equal(small.machine.targets, large.machine.targets)
        and list(small.weights.labels.values()) == list(large.weights.labels.values())
    )


def _as_declared(model: Model) -> list[int]:
    """The emitting states, in the order of the grammar's file."""
    names = [each.name for each in model.grammar.nonterminals]
    return sorted(model.emissions, key=lambda state: names.index(str(model.machine.states[state].name)))


def _pairings(small: Model, large: Model) -> Iterator[dict[int, int]]:
    """Ways to say which of the smaller model's emitting states each of the larger one's must imitate."""
    small_states = list(small.emissions)
    large_states = list(large.emissions)
    if len(small_states) == 1:
        yield dict.fromkeys(large_states, small_states[0])
    if small.site_classes and large.site_classes:
        by_name = {large.machine.states[state].name: state for state in large_states}
        names = [small.machine.states[state].name for state in small_states]
        if set(names) <= set(by_name):
            yield {by_name[name]: state for name, state in zip(names, small_states, strict=True)}
        if len(small_states) <= len(large_states):
            yield dict(zip(large_states, small_states, strict=False))
            yield dict(zip(large_states[::-1], small_states[::-1], strict=False))
    elif small.site_classes and len(small_states) == len(large_states) > 1:
        yield dict(zip(_as_declared(large), _as_declared(small), strict=True))
    elif _same_rules(small, large):
        yield dict(zip(large_states, small_states, strict=True))


def _enclosing_units(small: ParameterSpace, large: ParameterSpace) -> list[int] | None:
    """For each unit of the larger model, the smaller one's that holds it; None if the smaller divides it further."""
    numbers = {unit: number for number, unit in enumerate(small.units)}
    by_alignment = small.units[0].alignment is not None
    by_partition = small.units[0].partition is not None
    found = []
    for alignment, partition in large.units:
        enclosing = Unit(alignment if by_alignment else None, partition if by_partition else None)
        if enclosing not in numbers:
            return None
        found.append(numbers[enclosing])
    return found


def _is_plain_likelihood(model: Model) -> bool:
    prediction = model.grammar.prediction
    return model.grammar.reading.residue_error == 0 and not prediction.profiles and prediction.emission_power == 1


def _are_comparable(small: TrainingSet, large: TrainingSet) -> bool:
    """Both must be plain likelihoods of the same columns, with the same lengths free."""
    one = small.model.grammar
    other = large.model.grammar
    return (
        len(small.corpus.trees) == len(large.corpus.trees)
        and small.branches.nodes.keys() == large.branches.nodes.keys()
        and one.alphabet.tokens == other.alphabet.tokens
        and _is_plain_likelihood(small.model)
        and _is_plain_likelihood(large.model)
        and (small.fits_all_lengths or one.branch_speeds == other.branch_speeds)
    )


def _distant_weights(space: ParameterSpace) -> list[np.ndarray]:
    """At two points that are far from the start, from each other, and from any special case."""
    coordinates = space.coordinates
    exponents = np.random.default_rng(0).uniform(0.5, 1.5, len(space))
    exponents[coordinates.grouped] *= 0.4
    exponents[::2] *= -1
    start = np.maximum(space.free_values(space.as_written()), NEGLIGIBLE_RATE)
    lowest = 1.2 * coordinates.lower
    highest = coordinates.lower + 0.9 * (coordinates.upper - coordinates.lower)
    points = [np.clip(start * base**exponents, lowest, highest) for base in (5.0, 0.2)]
    return [space.run(coordinates.allowed(values)).values for values in points]


def _has_same_likelihood(large: TrainingSet, embedding: Embedding, fitted: Estimate) -> bool:
    found = large.corpus.log_likelihood(large.space.run(embedding.values).values, fitted.lengths)
    return math.isclose(found, fitted.log_likelihood, rel_tol=1e-5, abs_tol=0.01)


def embed(small: TrainingSet, large: TrainingSet, fitted: Estimate) -> Embedding | None:
    """Where the larger model equals the smaller one as it was `fitted`; None if it is not known to contain it.

    It must also imitate the smaller model at values that are far from the fit. If the two read the data differently,
    as when one has context or partitions, their likelihoods must be seen to agree.
    """
    units = _enclosing_units(small.space, large.space)
    if units is None or not _are_comparable(small, large):
        return None
    one_distant, other_distant = _distant_weights(small.space)
    for pairing in _pairings(small.model, large.model):
        imitation = Imitation(small, large, pairing, units)
        if not imitation.is_conceivable():
            continue
        general = imitation.attempt(one_distant)
        if not general or not imitation.attempt(other_distant):
            continue
        at_fit = imitation.attempt(fitted.values)
        if at_fit and (imitation.reads_alike() or _has_same_likelihood(large, at_fit, fitted)):
            return general._replace(values=at_fit.values)
    return None
