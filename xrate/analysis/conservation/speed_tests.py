"""Likelihood-ratio tests of the speed of single bases and of features, or of a lineage's speed in them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xrate.analysis.conservation.results import FeatureTest, Track
from xrate.analysis.intervals import PlacedIntervals, covered
from xrate.analysis.ratio_tests import log_tails_of_gains, q_values
from xrate.formats.annotation import NamedInterval
from xrate.infer.model import Model
from xrate.infer.problem import Problem
from xrate.infer.site_grid import SiteGrid
from xrate.learn.site_rates import SpeedFit, SpeedGrid
from xrate.model.alignment import Alignment
from xrate.model.grammar import Emission, Grammar, Slot
from xrate.model.tree import Tree
from xrate.scale.pattern_counts import context_of
from xrate.scale.windows import Window

_SITES_AT_ONCE = 1 << 23  # times the points of the grid


def _facing_the_other_way(grammar: Grammar) -> Grammar:
    """With the same chains, but each column is given those on its other side."""

    def turned(emission: Emission) -> Emission:
        terminals = [slot.terminal for slot in emission.slots]
        emitted = terminals[0] if emission.left else terminals[-1]
        slots = tuple(Slot(terminal, context=terminal != emitted) for terminal in terminals)
        return Emission((), slots) if emission.left else Emission(slots, ())

    nonterminals = (replace(each, emission=each.emission and turned(each.emission)) for each in grammar.nonterminals)
    return replace(grammar, nonterminals=tuple(nonterminals))


class _Sites:
    """Some columns of an alignment, as distinct `count` patterns, with the `pattern_of` each.

    A chain with context sees only one neighbour, yet a CpG needs the one on the right for its C, and on the left for
    its G. So each site is given whichever side explains it better at the neutral speed.
    """

    def __init__(self, models: Sequence[Model], alignment: Alignment, columns: np.ndarray) -> None:
        reach = max(context_of(models[0]))
        read = columns
        if reach:
            read = np.unique(np.clip(columns[:, None] + np.arange(-reach, reach + 1), 0, alignment.width - 1))
        data = alignment.with_columns(read)
        own = np.searchsorted(read, columns)
        self.grids = [SiteGrid.as_written(Problem(model, data)) for model in models]
        by_side = np.array([grid.patterns.pattern_of[own] for grid in self.grids])
        self.pattern_of = by_side[0]
        if reach:
            neutral = [grid.mixed(1.0)[patterns] for grid, patterns in zip(self.grids, by_side, strict=True)]
            right = np.argmax(neutral, axis=0)
            self.pattern_of = np.where(right, by_side[1] + len(self.grids[0].patterns.weights), by_side[0])
        self.count = sum(len(grid.patterns.weights) for grid in self.grids)
        symbols = self.grids[0].problem.columns
        rows_with_data = (symbols.patterns != symbols.alphabet.missing).sum(axis=0, dtype=np.int32)
        self.is_aligned = rows_with_data[symbols.pattern_of[own]] > 1

    def log_likelihoods(self, speeds: np.ndarray) -> np.ndarray:
        return np.concatenate([grid.mixed(speeds) for grid in self.grids])


class FeatureCurves(NamedTuple):
    """For the parts that lie in one window of the features with these `numbers`: `curves[point, feature]`."""

    numbers: np.ndarray
    bases: np.ndarray
    curves: np.ndarray


class FeatureFits(NamedTuple):
    numbers: np.ndarray
    bases: np.ndarray
    fits: SpeedFit


class SpeedTests:
    """Under one neutral model, on a tree whose branches may be in a `lineage`."""

    def __init__(self, model: Model, tree: Tree, lineage: np.ndarray | None, conservative: bool) -> None:
        self.models = [model, Model(_facing_the_other_way(model.grammar))] if any(context_of(model)) else [model]
        self.conservative = conservative
        rate = float(np.mean([process.mean_rate for process in model.as_written.processes]))
        self.for_bases = SpeedGrid(rate * tree.lengths, lineage, for_sums=False)
        self.for_features = SpeedGrid(rate * tree.lengths, lineage, for_sums=True)

    def log_p_values(self, fits: SpeedFit) -> np.ndarray:
        """Chernoff's bound is 2 exp(-gain). Unlike chi-squared, it does not need many substitutions."""
        if self.conservative:
            return np.minimum(math.log(2) - fits.gains, 0.0)
        return log_tails_of_gains(fits.gains)

    def scores(self, fits: SpeedFit) -> np.ndarray:
        """-log10 p, or its negative for what is faster."""
        return np.where(fits.is_faster, 1.0, -1.0) * self.log_p_values(fits) / math.log(10) + 0.0

    def of_bases(self, window: Window) -> Track:
        """Of the core's bases that another species is aligned to."""
        alignment = window.alignment
        residues = np.flatnonzero(alignment.reference_residues())
        first, end = np.searchsorted(residues, window.core)
        if len(self.models) > 1:  # a base's neighbours are the reference's next bases
            alignment = alignment.with_columns(residues)
            residues = np.arange(len(residues))
        scores = np.full(end - first, np.nan)
        size = _SITES_AT_ONCE // len(self.for_bases.points)
        for start in range(first, end, size):
            sites = _Sites(self.models, alignment, residues[start : min(start + size, end)])
            found = self.scores(self.for_bases.fit(self.for_bases.curves(sites.log_likelihoods)))
            scores[start - first :][:size] = np.where(sites.is_aligned, found[sites.pattern_of], np.nan)
        scored = np.flatnonzero(~np.isnan(scores))
        return Track(alignment.boundaries[0] + first + scored, scores[scored])

    def of_features(self, window: Window, features: PlacedIntervals) -> tuple[FeatureFits, FeatureCurves] | None:
        """The fits of those that lie wholly in the core, and the curves of the others' parts."""
        alignment = window.alignment
        numbers, firsts, ends = features.columns(alignment)
        is_in_window = (features.starts[numbers] >= alignment.boundaries[0]) & (
            features.ends[numbers] <= alignment.boundaries[-1]
        )
        ranges = np.clip([firsts, ends], *window.core)
        is_whole = is_in_window & (ranges[0] == firsts) & (ranges[1] == ends)
        columns = np.flatnonzero(covered(ranges[0], ranges[1], alignment.width))
        if not len(columns):
            return None
        sites = _Sites(self.models, alignment, columns)
        ranges = np.searchsorted(columns, ranges)

        def sums(by_column: np.ndarray) -> np.ndarray:
            return np.diff(np.append(0, np.cumsum(by_column))[ranges], axis=0)[0]

        def log_likelihoods(speeds: np.ndarray) -> np.ndarray:
            return sums(sites.log_likelihoods(speeds)[sites.pattern_of])

        bases = sums(sites.is_aligned & alignment.reference_residues()[columns])
        curves = self.for_features.curves(log_likelihoods)
        whole = FeatureFits(numbers[is_whole], bases[is_whole], self.for_features.fit(curves[:, is_whole]))
        return whole, FeatureCurves(numbers[~is_whole], bases[~is_whole], curves[:, ~is_whole])


class FeatureTable:
    """Gathers what the windows find."""

    def __init__(self, tests: SpeedTests, features: Sequence[NamedInterval]) -> None:
        self.tests = tests
        self.features = features
        self.bases = np.zeros(len(features), np.int64)
        self.fits = SpeedFit(*np.full((len(SpeedFit._fields), len(features)), np.nan))
        self._unfinished: dict[int, np.ndarray] = {}

    def _keep(self, numbers: Sequence[int] | np.ndarray, fits: SpeedFit) -> None:
        for kept, found in zip(self.fits, fits, strict=True):
            kept[numbers] = found

    def add(self, whole: FeatureFits, parts: FeatureCurves) -> None:
        self.bases[whole.numbers] = whole.bases
        self._keep(whole.numbers, whole.fits)
        self.bases[parts.numbers] += parts.bases
        for number, curve in zip(parts.numbers.tolist(), parts.curves.T, strict=True):
            self._unfinished[number] = self._unfinished.get(number, 0.0) + curve

    def rows(self) -> list[FeatureTest]:
        if self._unfinished:
            curves = np.column_stack(list(self._unfinished.values()))
            self._keep(list(self._unfinished), self.tests.for_features.fit(curves))
        is_tested = self.bases > 0
        fits = SpeedFit(*(each[is_tested] for each in self.fits))
        p_values = np.exp(self.tests.log_p_values(fits))
        found = [
            fits.speeds,
            fits.lineage_speeds,
            2 * fits.gains,
            self.tests.scores(fits),
            p_values,
            q_values(p_values),
        ]
        table = np.full((len(self.features), len(found)), np.nan)
        table[is_tested] = np.column_stack(found)
        return [
            FeatureTest(interval.sequence, interval.start, interval.end, name, bases, *numbers)
            for (interval, name), bases, numbers in zip(self.features, self.bases.tolist(), table.tolist(), strict=True)
        ]
