"""Which models are tested against which, by what distribution, and how a fit compares with its peers' records."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from builders import ROOT, read_json
from scipy.stats import chi2

import xrate as api
from xrate.analysis.ratio_tests import log_chi_squared_tail, ratio_test

GENE = ROOT / "data/gene.stk"
PROTEINS = ROOT / "data/pp.stk"


@pytest.mark.parametrize(
    ("small", "large", "null"),
    [
        ("jc69", "k80", "chi2(1)"),
        ("k80", "hky85", "chi2(3)"),
        ("f81", "gtr", "chi2(5)"),
        ("hky85", "rev", "chi2(4)"),
        ("gtr", "gtr:gamma=4", "chi2(0)/2+chi2(1)/2"),
        ("hky85:fix.kappa=1", "hky85", "chi2(1)"),
        ("m0:fix.omega=1", "m0", "chi2(1)"),
        ("m1a", "m2a", "chi2(2)"),
        ("m7", "m8", "chi2(2)"),
        ("m8:fix.omega=1", "m8", "chi2(0)/2+chi2(1)/2"),
        ("m0", "branch:branch=human", "chi2(1)"),
        ("hky85", "cpg", "chi2(13)"),
        ("hky85", "conserved", "chi2(3)"),
        ("hky85:gamma=4", "rate-hmm", "chi2(0)/2+chi2(1)/2"),
        ("hky85:gamma=3", "rate-hmm", None),
        ("hky85:gamma=2", "conserved", None),
        ("gtr", "cpg", None),
        ("k80", "f81", None),
        ("hky85:gamma=4", "gtr", None),
        ("hky85:gamma=4", "gtr:gamma=5", None),
        ("m0", "m1a", "chi2(0)/2+chi2(1)/2"),
        ("m1a", "m8:fix.p=2", None),
        ("m7", "m2a", None),
        ("hky85", "m0", None),
        ("branch:branch=dog", "m2a", None),
    ],
)
def test_only_nested_models_get_a_p_value(small, large, null):
    comparison = api.compare([small, large], GENE, fit_branches=True)
    assert [test and test.null for test in comparison.tests] == [None, null]
    if null:
        assert comparison.fits[1].log_likelihood > comparison.fits[0].log_likelihood - 1e-3


def test_two_matrices_are_not_nested_but_frequencies_may_be_freed():
    comparison = api.compare(["wag", "lg", "lg:pi=fitted"], PROTEINS, fit_branches=True)
    assert [test and (test.against, test.freedom) for test in comparison.tests] == [None, None, (1, 19)]


@pytest.fixture(scope="module")
def genes():
    tree = api.read_tree("((A:0.1,B:0.2):0.05,C:0.3,(D:0.15,E:0.25):0.12);")
    drawn = [next(iter(api.simulate(f"k80:start.kappa={kappa}", tree, columns=300, seed=kappa))) for kappa in (1, 3, 9)]
    return [api.Alignment(dict(each.rows), tree) for each in drawn]


def test_a_lone_grammar_is_tested_against_itself_as_each_scope_is_added(genes):
    comparison = api.compare(["k80"], genes, scopes={"mu": "alignment", "kappa": "alignment"})
    assert comparison.names == ["k80", "k80+mu", "k80+mu+kappa"]
    assert [test and (test.against, test.null) for test in comparison.tests] == [None, (0, "chi2(2)"), (1, "chi2(2)")]
    apart = sum(fit.log_likelihood for fit in api.fit_each("k80", genes))
    assert comparison.fits[2].log_likelihood == pytest.approx(apart, abs=0.01)
    assert comparison.tests[2].p_value < 1e-6


def test_a_scope_goes_to_every_grammar_that_has_the_parameter(genes):
    comparison = api.compare(["jc69", "k80"], genes, scopes={"kappa": "alignment"})
    assert comparison.tests[1].null == "chi2(3)"
    with pytest.raises(api.GrammarError, match="did you mean 'kappa'"):
        api.compare(["jc69", "k80"], genes, scopes={"kapa": "alignment"})


def test_partitioned_models_are_tested_only_if_they_are_nested():
    data = api.read_alignments(GENE, partitions="codon")
    comparison = api.compare(["k80", "f81", "hky85"], data, scopes={"mu": "partition"})
    assert [test and (test.against, test.freedom) for test in comparison.tests] == [None, None, (1, 1)]


def test_an_option_goes_to_every_grammar_that_has_it(xrate):
    table = xrate(GENE, "-g", "hky85", "-g", "rev", "-g", "gtr:gamma=2", "--set", "gamma=4", program="xrate-compare")
    assert [line.split()[-1] for line in table.out.splitlines()] == ["options", "gamma=4", "gamma=4", "gamma=2"]


@pytest.mark.parametrize("seed", range(2))
def test_a_richer_model_never_ends_below_one_that_is_nested_in_it(seed):
    tree = "((A:0.1,B:0.2):0.05,C:0.3,(D:0.15,E:0.25):0.12);"
    (data,) = api.simulate("m0", tree, columns=150, seed=seed)
    for names in (["m1a", "m2a"], ["m7", "m8"], ["hky85", "hky85:gamma=4"]):
        small, large = api.compare(names, data, fit_branches=True).fits
        assert large.log_likelihood > small.log_likelihood - 1e-3


@pytest.mark.parametrize("freedom", [1, 2, 7, 200])
def test_the_tail_of_chi_squared(freedom):
    for statistic in (0.5, 30, 900, 1350):
        assert log_chi_squared_tail(statistic, freedom) == pytest.approx(chi2.logsf(statistic, freedom), abs=1e-9)


def test_a_tiny_p_value_keeps_its_exponent():
    """With two degrees of freedom, the tail is exp(-gain)."""
    assert ratio_test(0, 5000 * math.log(10) - math.log(2), 2, False).p_text == "2e-5000"


def test_on_a_boundary_half_of_the_null_distribution_is_at_zero():
    assert ratio_test(0, 2.706 / 2, 1, True).p_value == pytest.approx(0.05, abs=1e-4)
    assert ratio_test(0, 0.0, 1, True).p_value == 1


@pytest.mark.parametrize(
    ("preset", "log_likelihood", "tree_length", "kappa"),
    [
        ("m0", -2186.117893, 3.226920, 1.81772),
        ("m1a", -2110.556868, 3.816737, 1.74711),
        ("m2a", -2083.764705, 4.787129, 2.06634),
        ("m7", -2117.248466, 3.787845, 1.74624),
        ("m8", -2084.887024, 4.735250, 2.07792),
    ],
)
def test_codon_fits_are_those_of_codeml(preset, log_likelihood, tree_length, kappa):
    """codeml 4.9j, with F3x4 and ten classes of the beta distribution."""
    (data,) = api.read_alignments(GENE, tree="(((human,chimp),(mouse,rat)),dog,(cow,sheep));")
    fit = api.train(preset, data)
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=0.005)
    assert fit.alignments[0].tree.lengths[1:].sum() == pytest.approx(tree_length, rel=0.01)
    assert fit.parameters["kappa"] == pytest.approx(kappa, rel=0.01)


def test_conservation_is_that_of_phastcons(xrate):
    """phastCons 1.6 with the same chain, --rho 0.3 --target-coverage 0.3 --expected-length 45."""
    genome = ROOT / "data/genome.maf", "--newick", ROOT / "data/genome.nwk"
    xrate(*genome, "-p", "conserved", "--json", "fit.json", "-wig", "out.wig")
    scores = np.array(re.findall(r"^[\d.e-]+$", Path("out.wig").read_text(), re.M), float)
    assert read_json()["log_likelihood"] == pytest.approx(-5239.9441, abs=0.001)
    assert scores[:600:100] == pytest.approx([0.090, 0.099, 0.013, 0.000, 0.144, 0.997], abs=0.0006)
