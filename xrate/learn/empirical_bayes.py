"""Bayes empirical Bayes (Yang, Wong and Nielsen 2005): each site's class, averaged over a grid of parameters.

    P(point | data) is in proportion to the product over sites h of f(h | point)
    f(h | point) = the sum over classes k of share(k, point) L(h | k, point)
    P(k, point | h, data) = P(point | data) share(k, point) L(h | k, point) / f(h | point)

The grid covers the parameters that the grammar gives a prior. With none it is one point, which is naive empirical
Bayes. A class depends on few of the parameters, so it has few *variants*, and only those are pruned.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from xrate.infer.site_grid import SiteGrid
from xrate.model.expression import names_in
from xrate.model.grammar import Grammar
from xrate.model.tape import Tape

STEPS = 10  # along each parameter, unless the grid would be too large
_MOST_WORK = 5e7  # points times variants
_NUMBERS_AT_ONCE = 1 << 20
_NEGLIGIBLE_POINT = 1e-10  # beside the likeliest


class Axis(NamedTuple):
    """One rate, or one group of probabilities. `values` is [point, name]."""

    names: tuple[str, ...]
    values: np.ndarray


class TrackPosterior(NamedTuple):
    """For each pattern, the mean and the standard deviation of a track's weight."""

    mean: np.ndarray
    deviation: np.ndarray


def simplex_points(size: int, steps: int) -> np.ndarray:
    """The centres of equal parts of the range of `size` probabilities: intervals for two, and triangles for three."""
    cells = np.array(list(product(range(steps), repeat=size - 1)))
    offsets = np.array(list(permutations(range(1, size)))) / size
    cumulative = (cells[:, None] + offsets).reshape(-1, size - 1) / steps
    points = np.diff(cumulative, axis=1, prepend=0.0, append=1.0)
    return points[(points > 0).all(axis=1)]


def _axes(grammar: Grammar, held: Collection[str], steps: int) -> list[Axis]:
    priors = grammar.parameters.priors
    axes = []
    for group in grammar.parameters.groups:
        if priors.keys().isdisjoint(group.names) or any(name in held for name in group.names):
            continue
        if group.is_rate:
            low, high = priors[group.names[0]]
            middles = low + (np.arange(steps) + 0.5) * (high - low) / steps
            axes.append(Axis(group.names, middles[:, None]))
        elif len(group.names) > 1:
            axes.append(Axis(group.names, simplex_points(len(group.names), steps)))
    return axes


def _track_entries(grid: SiteGrid, state: int) -> dict[str, list[int]]:
    """For each track, the weights that count where this state emits."""
    model = grid.model
    name = model.machine.states[state].name
    found = {}
    for track, entries in zip(model.grammar.reporting.tracks, model.weights.tracks, strict=True):
        numbered = enumerate(track.components, entries.start)
        found[track.name] = [entry for entry, component in numbered if component.nonterminal in ("", name)]
    return found


def _class_parameters(grid: SiteGrid, state: int) -> set[str]:
    """Those of its chains and of its weights in the tracks."""
    model = grid.model
    weights = model.weights
    chains = model.components(model.grammar.chain_of(model.emissions[state]))
    entries = [entry for own in _track_entries(grid, state).values() for entry in own]
    in_tracks = names_in([weights.expressions[entry] for entry in entries])
    return in_tracks.union(*(weights.names_by_chain[chain] for chain in chains))


class _Subgrid:
    """The points of the axes that have any of these `names`."""

    def __init__(self, axes: list[Axis], names: set[str]) -> None:
        self.numbers = tuple(number for number, axis in enumerate(axes) if not names.isdisjoint(axis.names))
        self.axes = [axes[number] for number in self.numbers]
        self.size = math.prod(len(axis.values) for axis in self.axes)

    def points(self) -> Iterator[dict[str, float]]:
        names = [name for axis in self.axes for name in axis.names]
        for rows in product(*(axis.values.tolist() for axis in self.axes)):
            yield dict(zip(names, (value for row in rows for value in row), strict=True))

    def number_of(self, places: np.ndarray) -> np.ndarray:
        """Among `points`, for each of the whole grid's `places[axis, point]`."""
        found = np.zeros(places.shape[1], np.int64)
        for number, axis in zip(self.numbers, self.axes, strict=True):
            found = found * len(axis.values) + places[number]
        return found


class _Average:
    def __init__(self, grid: SiteGrid, axes: list[Axis]) -> None:
        self.grid = grid
        self.classes = grid.patterns.classes
        self.sizes = [len(axis.values) for axis in axes]
        self.size = math.prod(self.sizes)
        self.rules = grid.model.weights.expressions[grid.model.weights.rules]
        self.of_shares = _Subgrid(axes, names_in(self.rules))
        self.of_classes = [_Subgrid(axes, _class_parameters(grid, state)) for state in self.classes.states]
        self.first_variants = np.cumsum([0, *(each.size for each in self.of_classes)])
        self.variants = int(self.first_variants[-1])

    def _shares(self) -> np.ndarray:
        """[point of the shares' subgrid, class]"""
        values = self.grid.values
        parameters = np.array([list({**values, **point}.values()) for point in self.of_shares.points()])
        rule_weights = Tape(self.rules, list(values)).run(parameters).values
        machine = self.grid.model.machine
        return np.array([self.classes.weights(machine.edge_weights(own))[:-1] for own in rule_weights])

    def _prune_variants(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """[variant, pattern] likelihoods, each pattern's highest being 1; and each track's weight for each variant."""
        logs = np.empty((self.variants, len(self.grid.patterns.weights)))
        tracks: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(self.variants))
        entries = [_track_entries(self.grid, state) for state in self.classes.states]
        together = defaultdict(list)
        for number, subgrid in enumerate(self.of_classes):
            together[subgrid.numbers].append(number)
        for classes in together.values():
            for place, point in enumerate(self.of_classes[classes[0]].points()):
                setting = self.grid.setting(point)
                variants = self.first_variants[classes] + place
                logs[variants] = self.grid.log_likelihoods(setting, classes)
                for number, variant in zip(classes, variants, strict=True):
                    for track, own in entries[number].items():
                        tracks[track][variant] = setting.values[own].sum()
        return np.exp(logs - logs.max(axis=0)), tracks

    def _mixtures(self, points: np.ndarray, shares: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A few of the `points` at a time, with [point, variant] each variant's share there."""
        step = max(_NUMBERS_AT_ONCE // max(self.variants, len(self.grid.patterns.weights)), 1)
        for first in range(0, len(points), step):
            some = points[first : first + step]
            places = np.array(np.unravel_index(some, [*self.sizes, 1]))
            own_shares = shares[self.of_shares.number_of(places)]
            mixtures = np.zeros((len(some), self.variants))
            for number, subgrid in enumerate(self.of_classes):
                variants = self.first_variants[number] + subgrid.number_of(places)
                mixtures[np.arange(len(some)), variants] = own_shares[:, number]
            yield some, mixtures

    def tracks(self) -> dict[str, TrackPosterior]:
        shares = self._shares()
        likelihoods, track_weights = self._prune_variants()
        scores = np.empty(self.size)
        for points, mixtures in self._mixtures(np.arange(self.size), shares):
            with np.errstate(divide="ignore"):
                scores[points] = np.log(mixtures @ likelihoods) @ self.grid.patterns.weights
        of_points = np.exp(scores - scores.max())

        of_variants = np.zeros(likelihoods.shape)
        for points, mixtures in self._mixtures(np.flatnonzero(of_points > _NEGLIGIBLE_POINT), shares):
            of_variants += mixtures.T @ (of_points[points, None] / (mixtures @ likelihoods))
        of_variants *= likelihoods
        of_variants /= of_variants.sum(axis=0)

        found = {}
        for track, weights in track_weights.items():
            mean = weights @ of_variants
            variance = weights**2 @ of_variants - mean**2
            found[track] = TrackPosterior(mean, np.sqrt(np.maximum(variance, 0.0)))
        return found


def track_posteriors(grid: SiteGrid, held: Collection[str] = ()) -> Mapping[str, TrackPosterior]:
    """For each track of the grammar. Parameters that are `held` keep their values, whatever their priors."""
    for steps in range(STEPS, 0, -1):
        average = _Average(grid, _axes(grid.model.grammar, held, steps))
        if average.size * average.variants <= _MOST_WORK:
            break
    return average.tracks()
