"""Partitions on one tree, whose parameters and shared lengths are fitted together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from xrate.infer.counts import TreeScore
from xrate.infer.site_blocks import SiteBlocks
from xrate.learn.ascent import Point, maximum
from xrate.learn.branch_lengths import SHORTEST, FreeLengths, LengthBounds
from xrate.learn.search.partition import Partition
from xrate.model.tree import Tree
from xrate.phylo.tree_likelihood import LONGEST, PackedSites
from xrate.runtime.threads import parallel_map


@dataclass(frozen=True, eq=False)
class JointFit:
    """The lengths of `tree` are in substitutions per site, each of which takes `time_unit` of the grammars' time."""

    partitions: Sequence[Partition]
    tree: Tree
    time_unit: float
    shortest: float = SHORTEST

    @staticmethod
    def starting(partitions: Sequence[Partition], shortest: float = SHORTEST) -> "JointFit":
        """On the tree that the partitions all have, whose lengths are in their grammars' time."""
        rates = [partition.rate() for partition in partitions]
        rate = float(np.average(rates, weights=[max(each.site_count, 1) for each in partitions])) or 1.0
        tree = partitions[0].problem.tree
        return JointFit(partitions, tree.with_lengths(tree.lengths * rate), 1 / rate, shortest)

    def on_tree(self, tree: Tree) -> "JointFit":
        in_time = tree.with_lengths(tree.lengths * self.time_unit)
        return replace(self, partitions=[partition.on_tree(in_time) for partition in self.partitions], tree=tree)

    @property
    def rows(self) -> list[str]:
        return list(self.partitions[0].problem.alignment.rows)

    @property
    def depends_on_root(self) -> bool:
        return any(partition.model.depends_on_root for partition in self.partitions)

    @property
    def free_parameters(self) -> int:
        """Besides the lengths, which do the job of one speed if every partition has its own."""
        has_idle_speed = all(partition.time_exponents() is not None for partition in self.partitions)
        return sum(partition.free_parameters for partition in self.partitions) - has_idle_speed

    @cached_property
    def score(self) -> float:
        return sum(partition.score() for partition in self.partitions)

    @cached_property
    def site_blocks(self) -> list[SiteBlocks]:
        return [partition.blocks(self.time_unit) for partition in self.partitions]

    @cached_property
    def sites(self) -> PackedSites:
        return PackedSites([block for each in self.site_blocks for block in each.blocks])

    def resampled(self, rng: np.random.Generator) -> np.ndarray:
        """How much each pattern's weight changes in a bootstrap sample, which is drawn within each partition."""
        return np.concatenate([each.resampled(rng) for each in self.site_blocks])

    def by_site(self, by_pattern: np.ndarray) -> list[np.ndarray]:
        """For each partition, the [site, tree] log-likelihoods, from those of each [tree, pattern]."""
        cuts = np.cumsum([each.pattern_count for each in self.site_blocks])
        return list(map(SiteBlocks.by_site, self.site_blocks, np.split(by_pattern, cuts, axis=1)))

    def fitted(self, tolerance: float, max_steps: int | None = None, lengths: bool = True) -> "JointFit":
        """To within about `tolerance` nats. Without `lengths`, only the parameters change."""
        bounds = LengthBounds(self.shortest * self.time_unit, max(LONGEST, 2 * self.shortest) * self.time_unit)
        is_free = (np.arange(len(self.tree)) > 0) & lengths
        free = FreeLengths([self.tree.lengths * self.time_unit], [is_free], bounds)
        cuts = np.cumsum([len(partition.values) for partition in self.partitions])

        def evaluate(position: np.ndarray) -> Point:
            *of_parameters, of_lengths = np.split(position, cuts)
            (times,) = free.lengths(free.coordinates.values(of_lengths))
            jobs = zip(self.partitions, of_parameters, strict=True)
            points = list(parallel_map(lambda job: job[0].evaluate(job[1], times), jobs))
            if not all(math.isfinite(point.value) for point in points):
                return Point.impossible(position)
            score = TreeScore()
            for point in points:
                score.absorb(point.details.score)
            points.append(free.coordinates.point(of_lengths, 0.0, *free.derivatives([score], [times])))
            return _side_by_side(points, details=times)

        starts = [partition.space.coordinates.position(partition.values) for partition in self.partitions]
        starts.append(free.coordinates.position(free.free_values(free.start())))
        best = maximum(evaluate, evaluate(np.concatenate(starts)), tolerance, max_steps)
        if not math.isfinite(best.value):
            return self
        positions = zip(self.partitions, np.split(best.position, cuts), strict=False)
        partitions = [each.with_values(each.space.coordinates.values(position)) for each, position in positions]
        in_time = self.tree.with_lengths(best.details)
        return JointFit.starting([partition.on_tree(in_time) for partition in partitions], self.shortest)


def _side_by_side(points: Sequence[Point], details: object) -> Point:
    """The sum of objectives that each have their own coordinates."""
    return Point(
        position=np.concatenate([point.position for point in points]),
        value=sum(point.value for point in points),
        gradient=np.concatenate([point.gradient for point in points]),
        curvature=np.concatenate([point.curvature for point in points]),
        off_bounds=np.concatenate([point.off_bounds for point in points]),
        details=details,
    )
