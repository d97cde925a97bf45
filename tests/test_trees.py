"""The trees that alignments get, trees that are edited, and the likelihoods of sites on them."""

from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from builders import ROOT, read_json, stockholm, write
from scipy.special import logsumexp

import xrate as api
from xrate.infer.model import Model
from xrate.infer.problem import Problem

GENE = ROOT / "data/gene.stk"
SPECIES = "(((A:0.1,B:0.2):0.05 #1,C:0.3):0.08,(D:0.15,E:0.25):0.12,F:0.4);"


def distances(tree):
    """Between each two leaves."""
    heights = {}
    for leaf in tree.leaves:
        node, height = leaf, 0.0
        while node >= 0:
            heights[leaf, node] = height
            node, height = tree.parents[node], height + tree.lengths[node]
    return {
        frozenset((tree.names[one], tree.names[other])): min(
            heights[one, node] + heights[other, node]
            for node in range(len(tree))
            if (one, node) in heights and (other, node) in heights
        )
        for one, other in combinations(tree.leaves, 2)
    }


def test_moving_the_root_keeps_every_distance_and_label():
    tree = api.read_tree(SPECIES)
    for move in (lambda each: each.root_at(tree.find("A::B")), lambda each: each.root_at_midpoint()):
        editable = api.EditableTree(tree)
        move(editable)
        moved = editable.tree()
        assert distances(moved) == pytest.approx(distances(tree))
        assert moved.lengths[np.array(moved.labels) == "1"].sum() == pytest.approx(0.05)


def test_pruning_keeps_the_other_distances():
    tree = api.read_tree(SPECIES)
    editable = api.EditableTree(tree)
    editable.prune([tree.find("B"), tree.find("E")])
    kept = {pair: distance for pair, distance in distances(tree).items() if pair.isdisjoint("BE")}
    assert distances(editable.tree()) == pytest.approx(kept)


def test_a_subtree_moves_to_another_branch():
    tree = api.read_tree(SPECIES)
    editable = api.EditableTree(tree)
    editable.move(tree.find("C"), tree.find("F"))
    moved = editable.tree()
    assert sorted(moved.leaves_below(moved.find("C::F"))) == ["C", "F"]
    assert moved.lengths[1:].sum() == pytest.approx(tree.lengths[1:].sum())
    with pytest.raises(api.TreeError):
        editable.move(tree.find("A::B"), tree.find("A"))


@pytest.mark.parametrize("absent", ["B", "C", "DE", "CF"])
def test_one_species_tree_serves_a_gene_that_lacks_some_species(absent):
    grammar = api.load_grammar("lineage:start.acceleration=4")
    (full,) = api.simulate(grammar, SPECIES, columns=200)
    blanked = replace(full, rows={name: "*" * 200 if name in absent else row for name, row in full.rows.items()})
    lacking = replace(full, rows={name: row for name, row in full.rows.items() if name not in absent})
    (pruned,) = api.with_trees(lacking, grammar)
    assert sorted(pruned.tree.leaves_below(0)) == sorted(lacking.rows)
    assert api.score(grammar, pruned) == pytest.approx(api.score(grammar, blanked))


def test_given_lengths_are_used_as_given(xrate):
    outcome = xrate(write("in.stk", stockholm(["aa", "aa", "ac"], "((A:1e-7,B:0):-1,C:70);")), "-p", "jc69", "-s")
    assert outcome.alignment.tree.lengths[1:].tolist() == [1e-8, 1e-7, 1e-8, 70]


def test_lengths_that_xrate_made_are_refitted_unless_another_model_was_named(xrate):
    def fitted(*options):
        xrate(GENE, "-p", "m0", "-t", "out.eg", "--json", "fit.json", *options)
        return read_json()["log_likelihood"]

    assert fitted() == pytest.approx(fitted("--fit-branches"), abs=0.01)
    assert fitted("-e", "jc69") < fitted() - 0.1


@pytest.mark.parametrize(
    "preset", ["m2a", "gtr-gamma", "branch:clade=human::chimp", "lineage:branch=dog", "lg:gamma=4"]
)
def test_a_trained_grammar_gives_its_likelihood_on_its_fitted_tree(xrate, preset):
    data = ROOT / "data/pp.stk" if preset.startswith("lg") else GENE
    outcome = xrate(
        data, "-p", preset, "--fit-branches", "-t", "out.eg", "--json", "fit.json", "--write-trees", "t.nwk"
    )
    xrate(data, "-g", "out.eg", "--newick", "t.nwk", "--json", "again.json")
    assert read_json("again.json")["log_likelihood"] == pytest.approx(read_json()["log_likelihood"], abs=1e-3)
    assert Path("t.nwk").read_text().strip() == outcome.markup("NH")[0]


def test_fitted_lengths_count_substitutions_on_a_fast_lineage():
    grammar = api.load_grammar("lineage:start.acceleration=5")
    (data,) = api.simulate(grammar, SPECIES, columns=20_000)
    rate = -(grammar.for_data(data).chains[0].initial.values @ np.diag(grammar.for_data(data).chains[0].rates.values))
    tree = api.train("lineage", data, fit_branches=True).alignments[0].tree
    assert tree.lengths[[tree.find("A::B"), tree.find("C")]] == pytest.approx([0.25 * rate, 0.3 * rate], rel=0.08)


@pytest.mark.parametrize("preset", ["hky85", "gtr-gamma", "m2a"])
def test_independent_sites_agree_with_the_parser(preset):
    (data,) = api.with_trees(GENE, preset)
    sites = api.site_likelihoods(preset, data)
    problem = Problem(Model(api.load_grammar(preset).for_data(data).definition), data)
    setting = problem.model.as_written
    assert sites.by_site.sum() == pytest.approx(problem.chart(problem.table(setting), setting.summed_edges).log_weight)
    mixed = logsumexp(sites.log_likelihoods.values, b=sites.shares.values[:, None], axis=0)
    assert mixed @ sites.weights == pytest.approx(sites.by_site.sum())
    assert len(sites.weights) < len(sites.pattern_of) == sites.weights.sum()


def test_the_sites_of_an_hmm_are_not_independent():
    with pytest.raises(api.GrammarError, match="not independent"):
        api.site_likelihoods("rate-hmm", api.read_alignments(GENE)[0])


def test_many_trees_are_scored_on_one_set_of_patterns():
    (data,) = api.simulate("hky85", SPECIES, columns=200)
    trees = [api.read_tree(text) for text in (SPECIES, SPECIES.replace("A", "x").replace("F", "A").replace("x", "F"))]
    expected = [api.score("gtr-gamma", data.with_tree(tree))[0] for tree in trees]
    assert api.score_trees("gtr-gamma", data, trees) == pytest.approx(expected)
    assert expected[0] > expected[1]


@pytest.mark.parametrize("lineage", ["clade=A::B", "branch=A::B", "branch=A"])
def test_a_gene_that_lacks_a_named_foreground_counts_as_background(lineage):
    species = api.read_tree(SPECIES.replace(" #1", ""))
    (drawn,) = api.simulate("hky85", species, columns=200, seed=1)
    whole = api.Alignment({name: drawn.rows[name] for name in "ABCDEF"}, species)
    lacking = api.Alignment({name: drawn.rows[name] for name in "CDEF"}, species)
    fit = api.train(f"lineage:{lineage}", [whole, lacking])
    shared = {name: value for name, value in fit.parameters.items() if name != "acceleration"}
    (expected,) = api.score(api.load_grammar("hky85").with_parameters(shared), lacking)
    assert fit.log_likelihoods[1] == pytest.approx(expected)
    with pytest.raises(api.TreeError, match="no node A::Z"):
        api.train("lineage:clade=A::Z", lacking)


def test_variational_training_does_not_depend_on_a_tiny_unit_of_time():
    (gene,) = api.with_trees(GENE, "k80")
    tiny = gene.with_tree(gene.tree.with_lengths(gene.tree.lengths * 1e-6))
    kappas = [api.train("k80", each, variational=True).parameters["kappa"] for each in (gene, tiny)]
    assert kappas[1] == pytest.approx(kappas[0], rel=0.01)


def test_lengths_under_an_hmm_reach_the_better_of_its_two_scales():
    (gene,) = api.with_trees(GENE, "hky85")
    scaled = [gene.with_tree(gene.tree.with_lengths(gene.tree.lengths * factor)) for factor in (1, 3)]
    scores = api.score("conserved", api.with_trees(scaled, "conserved", refit=True))
    assert scores[0] == pytest.approx(scores[1], abs=0.02)
