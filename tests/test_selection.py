"""The models and the statistics of selection, against codeml, HyPhy and direct calculation."""

import csv
import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from builders import ROOT
from scipy import optimize, stats

import xrate
from xrate.analysis.ratio_tests import holm_values, q_values
from xrate.learn.empirical_bayes import simplex_points
from xrate.learn.site_rates import peaks

GENE = ROOT / "data/gene.stk"
RODENTS = "(((human,chimp),(mouse #1,rat #1) #1),dog,(cow,sheep));"
SMALL_TREE = "((A:0.3,B:0.3):0.2,C #1:0.5,D:0.4);"


def drawn(preset, codons=60, count=1, seed=1, tree=SMALL_TREE, **values):
    grammar = xrate.load_grammar(preset, options={"frequencies": "equal"}).with_start(values)
    return list(xrate.simulate(grammar, tree, columns=3 * codons, count=count, seed=seed))


def read_table(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


# The values of codeml 4.9j in this file are for data/gene.stk.


@pytest.mark.parametrize(
    ("frequencies", "codeml"),
    [("equal", -2269.963981), ("f1x4", -2256.597724), ("f3x4", -2186.117893), ("f61", -2171.467792),
     ("mg94", -2206.284508), ("fmutsel", -2160.987285)],
)  # fmt: skip
def test_each_kind_of_frequencies_gives_codemls_likelihood(frequencies, codeml):
    fit = xrate.train(f"m0:frequencies={frequencies}", GENE, fit_branches=True)
    assert fit.log_likelihood == pytest.approx(codeml, abs=2e-3)
    counted = {"equal": 0, "f1x4": 3, "f3x4": 9, "f61": 60, "mg94": 9, "fmutsel": 63}
    assert fit.free_parameters == 13 + counted[frequencies]


@pytest.mark.parametrize("frequencies", ["f3x4", "mg94", "fmutsel"])
def test_double_changes_keep_a_chain_reversible(frequencies):
    grammar = xrate.load_grammar(f"m0:frequencies={frequencies},double=1,exchange=gtr").for_data(GENE)
    if frequencies == "fmutsel":
        grammar = grammar.with_start(bias_a=0.4, bias_g=0.1)
    (chain,) = grammar.with_parameters(ac=0.3, delta=0.1).chains
    flows = chain.initial.values[:, None] * chain.rates.values
    np.testing.assert_allclose(flows, flows.T, atol=1e-15)
    assert chain.rates["aaa", "acc"] > 0 == chain.rates["aaa", "ccc"]


def test_bayes_empirical_bayes_gives_codemls_values():
    (gene,) = xrate.test_selection(GENE, "m2a")
    test = gene["m2a"]
    assert test.alternative.log_likelihood == pytest.approx(-2083.764705, abs=2e-3)
    assert (test.df, test.p) == (2, pytest.approx(stats.chi2.sf(test.lrt, 2)))
    codeml = {13: (0.714, 4.010, 2.098), 24: (0.951, 5.134, 1.417), 33: (0.996, 5.336, 1.124)}
    for codon, values in codeml.items():
        found = [test.sites[name][codon - 1] for name in ("probability", "omega", "omega_se")]
        assert found == pytest.approx(values, abs=3e-3)
    assert [gene.residues[codon - 1] for codon in codeml] == list("RFT")


def test_the_clade_model_gives_codemls_values():
    (gene,) = xrate.test_selection(GENE, "clade", tree=RODENTS)
    test = gene["clade"]
    assert (test.df, test.alternative.log_likelihood) == (2, pytest.approx(-2083.677906, abs=2e-3))
    assert test.sites["probability"][[0, 1, 4, 12]] == pytest.approx([0.00026, 0.14724, 0.16117, 0.91509], abs=3e-3)


def test_dn_and_ds_are_codemls():
    (gene,) = xrate.test_selection(GENE, [], branches=True, pairwise=True)
    by_names = {each.names: each[1:] for each in gene.branches + gene.pairs}
    assert (len(gene.branches), len(gene.pairs)) == (11, 21)
    assert by_names["mouse::rat",] == pytest.approx([0.690, 346.3, 103.7, 0.1809, 0.3942, 0.4588], rel=0.01)
    assert by_names["sheep",] == pytest.approx([0.172, 346.3, 103.7, 0.0672, 0.0237, 2.8313], rel=0.01)
    assert by_names["human", "mouse"] == pytest.approx([1.5189, 347.5, 102.5, 0.3741, 0.9545, 0.3919], rel=0.01)


def test_the_guides_branch_site_test_from_its_own_files(shared):
    folder = shared / "data/selection"
    tree = folder / "Mx_branch_bird.tree"
    (gene,) = xrate.test_selection(folder / "Mx_aln.phy", ["branch", "branch-site"], tree=tree, frequencies="fmutsel")
    codeml = {row["model"]: float(row["lnL"]) for row in read_table(folder / "fits.tsv") if row["tree"] == tree.name}
    test = gene["branch-site"]
    assert test.null.log_likelihood == pytest.approx(codeml["branch-site null"], abs=0.01)
    assert test.alternative.log_likelihood == pytest.approx(codeml["branch-site"], abs=0.01)
    assert gene["branch"].alternative.log_likelihood == pytest.approx(codeml["branch"], abs=0.01)
    assert (test.df, gene["branch"].df) == (1, 2)  # the root's two branches differ only under the alternative
    expected = [float(row["branch-site bird"]) for row in read_table(folder / "beb.tsv")]
    assert test.sites["probability"] == pytest.approx(expected, abs=0.005)


def test_the_guides_m8_and_hyphys_fel(shared):
    folder = shared / "data/selection"
    tree = folder / "Mx_unroot.tree"
    (gene,) = xrate.test_selection(folder / "Mx_aln.phy", ["m8-m7", "fel"], tree=tree, frequencies="fmutsel")
    test = gene["m8-m7"]
    found = test.null.log_likelihood, test.alternative.log_likelihood
    assert found == pytest.approx([-11944.126449, -11937.854700], abs=0.01)
    expected = [float(row["M8"]) for row in read_table(folder / "beb.tsv")]
    assert test.sites["probability"] == pytest.approx(expected, abs=0.005)
    errors = np.abs(gene["fel"].sites["p"] - [float(row["p"]) for row in read_table(folder / "fel.tsv")])
    assert np.quantile(errors, 0.95) < 0.04


def test_bayes_empirical_bayes_is_the_sum_over_its_grid():
    """The null model has two axes, so every point can be scored through the public site likelihoods."""
    (alignment,) = drawn("m1a", codons=25)
    text = """(&include "parts/codons.inc")
        (grammar (name two) (&mixture) (pgroup ((p0 0.6) (p1 0.4))) (rate (omega 2 (max 99)))
         (uniform-prior (p1 0 1) (omega 1 6))
         (&site-class Slow p0 0.2) (&site-class Fast p1 omega) (&class-track positive_selection Fast 1))"""
    null = xrate.load_grammar(text).with_fixed(omega=1)
    (gene,) = xrate.test_selection(alignment, null=null, alternative=text)
    fit = xrate.train(text, alignment, fit_branches=True, pseudocounts=(1e-9, 0, 0))
    scores = []
    posteriors = []
    omegas = []
    for share, omega in product(np.arange(0.05, 1, 0.1), np.arange(1.25, 6, 0.5)):
        sites = xrate.site_likelihoods(fit.grammar.with_start(p1=share, omega=omega), fit.alignments[0])
        scores.append(sites.by_site.sum())
        posteriors.append(sites.posteriors[:, "Fast"])
        omegas.append(0.2 + (omega - 0.2) * posteriors[-1])
    weights = np.exp(np.array(scores) - max(scores))
    assert gene["two"].sites["probability"] == pytest.approx(np.average(posteriors, 0, weights), abs=2e-3)
    assert gene["two"].sites["omega"] == pytest.approx(np.average(omegas, 0, weights), abs=5e-3)


def test_the_test_at_each_site_finds_the_maxima_of_a_direct_search():
    (alignment,) = drawn("m2a", codons=40, tree="((A:0.5,B:0.5):0.3,(C:0.6,D:0.4):0.2,(E:0.5,F:0.7):0.3);")
    sites = xrate.test_selection(alignment, "fel")[0]["fel"].sites
    fit = xrate.train("mg94", alignment, fit_branches=True, pseudocounts=(1e-9, 0, 0))

    def score(codon, alpha, beta):
        grammar = fit.grammar.with_parameters(mu=fit.parameters["mu"] * alpha, omega=beta / alpha)
        return xrate.site_likelihoods(grammar, fit.alignments[0]).by_site[codon]

    inner = np.flatnonzero((sites["alpha"] > 0.1) & (sites["beta"] > 0.1))[:2]
    assert len(inner) == 2
    for codon in inner:
        free = optimize.minimize(lambda x, c=codon: -score(c, *np.exp(x)), [0, 0], method="L-BFGS-B")
        tied = optimize.minimize_scalar(lambda x, c=codon: -score(c, x, x), bounds=(0.01, 30))
        assert sites["lrt"][codon] == pytest.approx(2 * (tied.fun - free.fun), abs=0.02)
        assert [sites["alpha"][codon], sites["beta"][codon]] == pytest.approx(np.exp(free.x), rel=0.1)
    is_constant = [len({row[k : k + 3] for row in alignment.rows.values()}) == 1 for k in range(0, 120, 3)]
    assert any(is_constant)
    assert (sites["p"][is_constant] == 1).all()
    assert not (sites["alpha"] + sites["beta"])[is_constant].any()


def test_peaks_are_found_between_the_points_of_a_grid():
    grid = np.arange(-4, 4, 0.6)
    counts = np.array([1, 2.5, 7, 20])
    found = peaks(counts * grid[:, None] - np.exp(grid[:, None]))
    assert found.heights == pytest.approx(counts * np.log(counts) - counts, abs=0.01)
    assert grid[0] + 0.6 * found.places == pytest.approx(np.log(counts), abs=0.02)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_grid_of_probabilities_is_even(size):
    points = simplex_points(size, 10)
    assert len(points) == 10 ** (size - 1)
    assert points.sum(axis=1) == pytest.approx(1)
    assert points.mean(axis=0) == pytest.approx(1 / size)
    assert (points[:, 0] > 0.5).mean() == pytest.approx(0.5 ** (size - 1))


def test_corrections_for_many_tests():
    p_values = np.random.default_rng(0).random(30) ** 3
    assert q_values(p_values) == pytest.approx(stats.false_discovery_control(p_values))
    assert holm_values(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_each_branch_finds_the_selected_one_and_tests_a_root_once():
    rooted = "((A:0.3,B:0.3):0.2,(C #1:0.4,D:0.4):0.1);"
    (alignment,) = drawn("branch", codons=150, tree=rooted, omega=0.1, omega_foreground=2)
    (gene,) = xrate.test_selection(alignment, "branch", each_branch=True)
    assert len(gene.tests) == 5
    (marked,) = xrate.test_selection(alignment, "branch")
    best = min(gene.tests, key=lambda test: test.p)
    assert (best.branch, best.is_significant) == ("C", True)
    assert best.lrt == pytest.approx(marked["branch"].lrt, abs=0.01)
    assert best.p_holm == pytest.approx(5 * best.p)


def test_robust_models_recover_their_parameters_and_are_not_fooled():
    grammar = xrate.load_grammar("m1a:frequencies=equal,gamma=4,double=1").with_start(alpha=1, delta=0.1, omega=0.1)
    (alignment,) = xrate.simulate(grammar, SMALL_TREE, columns=2400, seed=3)
    plain, robust = (
        xrate.test_selection(alignment, "m2a", frequencies="equal", robust=each, posteriors=False)[0]["m2a"]
        for each in (False, True)
    )
    assert plain.p < 0.001
    assert robust.p > 0.05
    assert robust.df == 2
    assert robust.null.estimates["delta"] == pytest.approx(0.1, rel=0.5)
    assert robust.null.estimates["alpha"] == pytest.approx(1, rel=0.6)


def test_a_study_corrects_across_genes_and_can_be_pickled():
    genes = drawn("m0", count=3) + drawn("branch", codons=150, omega=0.1, omega_foreground=2)
    broken = replace(genes[0], rows={name: row[:-1] for name, row in genes[0].rows.items()})
    seen = []
    study = xrate.test_selection(iter([broken, *genes]), "branch", on_gene=seen.append)
    assert [bool(gene.error) for gene in study] == [True, False, False, False, False]
    assert [gene.gene for gene in seen] == [gene.gene for gene in study]
    p_values = [gene["branch"].p for gene in study[1:]]
    assert [gene["branch"].q for gene in study[1:]] == pytest.approx(stats.false_discovery_control(p_values))
    assert (study.made, study.significant) == ({"branch": 4}, {"branch": 1})
    assert [gene.summary() for gene in pickle.loads(pickle.dumps(study))] == [gene.summary() for gene in study]


def test_a_pair_of_ones_own_must_be_nested_models_of_codons():
    (alignment,) = drawn("m0")
    (gene,) = xrate.test_selection(alignment, null="m0", alternative="m0:double=1")
    assert (gene["m0"].df, gene["m0"].error) == (1, "")
    (gene,) = xrate.test_selection(alignment, null="m0:double=1", alternative="m0:exchange=gtr")
    assert "is not a special case of" in gene["m0"].error
    with pytest.raises(xrate.GrammarError, match="hky85 is not a model of codons"):
        xrate.test_selection(alignment, null="hky85", alternative="gtr")
