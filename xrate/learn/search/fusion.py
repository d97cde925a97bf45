"""Taking the better parts of another tree (Goloboff 1999).

The branches that two trees do not share fall into connected regions. Each is surrounded by shared branches, so either
tree's form of a region fits into the other, whatever is done with the rest.
"""

from collections.abc import Container
from typing import NamedTuple

from xrate.learn.search.climbing import Climber
from xrate.phylo.unrooted import UnrootedTree

_WORTH_MORE_FITTING = 3.0  # nats


class _Region(NamedTuple):
    nodes: list[int]
    branches: list[int]


def _regions(tree: UnrootedTree, splits: list[int], shared: Container[int]) -> dict[int, _Region]:
    """By the split of the shared branch that leads to each."""
    regions: dict[int, _Region] = {}
    region_of: dict[int, _Region] = {}
    for branch, node in tree.walk():
        if splits[branch] in shared:
            region_of[node] = regions[splits[branch]] = _Region([node], [])
        else:
            region_of[node] = region_of[tree.far_end(branch, node)]
            region_of[node].nodes.append(node)
            region_of[node].branches.append(branch)
    return {split: region for split, region in regions.items() if region.branches}


def _transplant(
    tree: UnrootedTree, own: _Region, other: UnrootedTree, theirs: _Region, same: dict[int, int]
) -> list[int]:
    """Give a region the other tree's form. `same` maps that tree's shared branches to this one's.

    The region's branches are returned, with those round it.
    """
    node_for = dict(zip(theirs.nodes, own.nodes, strict=True))
    branch_for = dict(zip(theirs.branches, own.branches, strict=True))
    changed = []
    for node in theirs.nodes:
        for branch in other.branches[node].tolist():
            if branch in same:
                place = same[branch]
                inner_side = int(tree.ends[place, 1] in own.nodes)
                tree.ends[place, inner_side] = node_for[node]
            else:
                place = branch_for[branch]
                tree.ends[place] = [node_for[end] for end in other.ends[branch].tolist()]
            tree.lengths[place] = other.lengths[branch]
            changed.append(place)
    changed = list(dict.fromkeys(changed))
    tree.connect(changed, own.nodes)
    return changed


def fuse(climber: Climber, other: UnrootedTree) -> int:
    """Try each of the other tree's regions in the climber's, and keep those that gain. Return how many differed."""
    tree = climber.tree
    own_splits, other_splits = tree.splits(), other.splits()
    branch_of = {split: branch for branch, split in enumerate(own_splits)}
    same = {branch: branch_of[split] for branch, split in enumerate(other_splits) if split in branch_of}
    other_regions = _regions(other, other_splits, branch_of)
    for split, region in _regions(tree, own_splits, set(other_splits)).items():
        climber.likelihood.score(region.branches[0])  # to turn the messages here
        before = tree.copy()
        changed = _transplant(tree, region, other, other_regions[split], same)
        climber.likelihood.forget(changed)
        score = climber.fit(changed)
        if score > climber.score - _WORTH_MORE_FITTING:
            score = climber.fit(changed)
        climber.settle(score, before, changed)
    return len(other_regions)
