"""The likelihood that a search keeps up to date, and its moves, against plain pruning with scipy's expm."""

from itertools import product

import numpy as np
import pytest
from oracles import pruned_log_likelihood
from scipy.special import logsumexp
from search_samples import ROWS, mixture, random_unrooted

from xrate.learn.search.climbing import NEAR, WIDE, Climber
from xrate.learn.search.fusion import fuse
from xrate.learn.search.topology_test import au_test
from xrate.phylo.parsimony import Parsimony
from xrate.phylo.tree_likelihood import SHORTEST, PackedSites, TreeLikelihood
from xrate.phylo.unrooted import UnrootedTree


def plain_site_logs(samples, unrooted):
    tree = unrooted.to_tree(ROWS[: unrooted.leaf_count])
    logs = []
    for block, columns in samples:
        classes = list(zip(block.initials, block.generators, strict=True))
        for words in columns:
            with np.errstate(divide="ignore", invalid="ignore"):
                by_class = [pruned_log_likelihood(initial, rates, tree, words) for initial, rates in classes]
            logs.append(logsumexp(np.nan_to_num(by_class, nan=-np.inf, neginf=-np.inf), b=block.shares))
    return np.array(logs)


def plain_score(samples, unrooted):
    return plain_site_logs(samples, unrooted) @ np.concatenate([block.weights for block, _ in samples])


def likelihood_of(samples, tree):
    return TreeLikelihood(PackedSites([block for block, _ in samples]), tree)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_site_likelihoods_are_the_same_at_every_branch(rng):
    samples = [mixture(rng, 7, 11, speeds=(0, 0.3, 2)), mixture(rng, 7, 3, width=2)]
    likelihood = likelihood_of(samples, random_unrooted(rng, 7))
    expected = plain_site_logs(samples, likelihood.tree)
    for branch in rng.permutation(11):
        likelihood.score(branch)
        np.testing.assert_allclose(likelihood.site_logs(), expected, rtol=1e-10)


def test_a_large_tree_is_rescaled_with_its_invariant_sites(rng):
    samples = [mixture(rng, 700, 3, speeds=(0, 8), changed=(0.9, 0.02, 0))]
    likelihood = likelihood_of(samples, random_unrooted(rng, 700))
    likelihood.score(350)
    expected = plain_site_logs(samples, likelihood.tree)
    assert expected.min() < -750 and expected.max() > -5
    np.testing.assert_allclose(likelihood.site_logs(), expected, rtol=1e-9)


@pytest.mark.parametrize("start", [SHORTEST, 0.05, 9.0])
def test_a_fitted_length_is_the_best(rng, start):
    samples = [mixture(rng, 5, 20, speeds=(0, 0.5, 2))]
    likelihood = likelihood_of(samples, random_unrooted(rng, 5))
    tree = likelihood.tree
    for branch in (0, 6):
        likelihood.score(branch)
        tree.lengths[branch] = start
        score = likelihood.fit([branch], 1e-9)
        assert score == pytest.approx(plain_score(samples, tree))
        for factor in (0.99, 1.01):
            varied = tree.copy()
            varied.lengths[branch] = max(factor * varied.lengths[branch], SHORTEST)
            assert plain_score(samples, varied) < score + 1e-8


def test_a_scan_scores_every_place_as_the_regrafted_tree(rng):
    samples = [mixture(rng, 8, 5, speeds=(0, 0.5, 2))]
    likelihood = likelihood_of(samples, random_unrooted(rng, 8))
    tree = likelihood.tree
    pruned = int(tree.branches[3, 0])
    node = tree.far_end(pruned, 3)
    grafts = likelihood.grafts(pruned, node, radius=99, floor=0, least=-np.inf, most=99)
    assert len(grafts) == 2 * 7 - 3 - 1
    for graft in grafts:
        moved = tree.copy()
        moved.regraft(pruned, node, graft.target)
        assert graft.score == pytest.approx(plain_score(samples, moved))


def test_kept_messages_agree_with_fresh_ones_after_every_move(rng):
    sites = PackedSites([mixture(rng, 25, 40, speeds=(0.5, 2))[0]])
    trials = []

    def check(likelihood, score):
        trials.append(score)
        assert score == pytest.approx(TreeLikelihood(sites, likelihood.tree).score(), abs=1e-7)

    climbers = [Climber(TreeLikelihood(sites, random_unrooted(rng, 25)), check) for _ in range(2)]
    climbers[0].climb(WIDE)
    climbers[1].climb(NEAR)
    before = len(trials), climbers[1].score
    fuse(climbers[1], climbers[0].tree)
    assert len(trials) > before[0] > 100
    assert climbers[1].score >= before[1]


def test_fusion_takes_only_the_better_regions(rng):
    """Two trees are each wrong in another place, and together they give the right one."""
    right = random_unrooted(rng, 16)
    sites = PackedSites([mixture(rng, 16, 3000, tree=right)[0]])
    inner = right.inner_branches()
    one, other = right.copy(), right.copy()
    one.interchange(inner[0], 0)
    other.interchange(inner[-1], 1)
    climber = Climber(TreeLikelihood(sites, one))
    climber.smooth()
    assert fuse(climber, other) == 2
    assert set(climber.tree.splits()) == set(right.splits())


def changes_on(block, tree):
    """By trying every assignment of states to the inner nodes."""
    leaves = tree.leaf_count
    costs = (block.vectors[block.codes] == 0) * 1  # [leaf, pattern, state]
    best = np.full(len(block.weights), np.inf)
    for states in product(range(4), repeat=leaves - 2):
        total = np.zeros(len(best))
        for lower, upper in np.sort(tree.ends):
            state = states[upper - leaves]
            total += costs[lower, :, state] if lower < leaves else states[lower - leaves] != state
        best = np.minimum(best, total)
    return best @ block.weights


def test_parsimony_finds_the_tree_of_fewest_changes(rng):
    block, _ = mixture(rng, 5, 300)
    trees = {frozenset(tree.splits()): tree for tree in (random_unrooted(rng, 5) for _ in range(200))}
    assert len(trees) == 15
    fewest = min(changes_on(block, tree) for tree in trees.values())
    assert changes_on(block, Parsimony([block]).tree(rng)) == fewest


def test_a_tree_survives_being_unrooted(rng):
    tree = random_unrooted(rng, 30)
    again = UnrootedTree.from_tree(tree.to_tree(ROWS[:30]), ROWS[:30])
    lengths = [dict(zip(each.splits(), each.lengths, strict=True)) for each in (tree, again)]
    assert lengths[0] == pytest.approx(lengths[1])


@pytest.mark.parametrize("sigmas", [0.0, 1.0, 1.96])
def test_the_au_test_of_two_trees_is_a_test_of_the_mean(rng, sigmas):
    """Their boundary is flat, so the p-value is the normal tail."""
    from scipy.stats import norm

    differences = rng.normal(size=200)
    differences = (differences - differences.mean()) / differences.std() - sigmas / 200**0.5
    by_site = np.column_stack([np.zeros(200), differences])
    p_values = au_test(by_site.sum(axis=0), [by_site], rng)
    assert p_values == pytest.approx([norm.cdf(sigmas), norm.sf(sigmas)], abs=0.03)
