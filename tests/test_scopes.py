"""Parameters that are fixed, or that belong to a partition or an alignment; and fitting alignments apart."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from builders import ROOT, load_file, read_json, stockholm, write

import xrate as api

TREE = "((A:0.1,B:0.2):0.05,C:0.3,(D:0.15,E:0.25):0.12);"
GENE = ROOT / "data/gene.stk"


def drawn(grammar, name, seed, columns=600):
    (alignment,) = api.simulate(grammar, TREE, columns=columns, seed=seed)
    return api.Alignment(dict(alignment.rows), api.read_tree(TREE), gf=(("ID", name),))


@pytest.fixture(scope="module")
def genes():
    return [drawn(f"m0:start.omega={omega}", f"gene{k}", k) for k, omega in enumerate((0.1, 0.5, 2))]


def test_a_fixed_value_stays_and_is_not_counted(xrate):
    xrate(GENE, "-p", "m0", "--fit-branches", "--json", "free.json")
    xrate(GENE, "-p", "m0", "--fit-branches", "--fix", "omega=1", "--start", "kappa=9", "--json", "fixed.json")
    free, fixed = read_json("free.json"), read_json("fixed.json")
    assert fixed["params"]["omega"] == 1
    assert fixed["params"]["kappa"] == pytest.approx(free["params"]["kappa"], rel=0.2)
    assert fixed["free_parameters"] == free["free_parameters"] - 1
    assert fixed["log_likelihood"] < free["log_likelihood"] - 1


def test_a_fixed_probability_leaves_the_rest_to_its_group():
    fit = api.train(api.load_grammar("hky85").with_fixed(pi_a=0.7), GENE)
    shares = [fit.parameters[f"pi_{base}"] for base in "acgt"]
    assert (shares[0], sum(shares)) == pytest.approx((0.7, 1))
    assert shares[2] > shares[3]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--fix", "omga"], "did you mean 'omega'"),
        (["--start", "omega=-1"], "at least 0"),
        (["--scope", "omega=gene"], "shared, partition"),
        (["--scope", "omega=partition"], "has no partitions"),
        (["--scope", "rho=alignment"], "no parameter"),
        (["--partitions", "codon", "--fit-branches"], "--scope"),
        (["--partitions", "codon"], "is for training"),
        (["--fit-each", "-t", "out.eg"], "--fit-each"),
        (["-g", "pfold:gamma=4"], "no option 'gamma'"),
        (["-g", "hky85", "--genetic-code", 2], "for models of codons"),
        (["-g", "gtr", "--gamma", 4], "--set gamma=4"),
        (["-mpp", 0.5], "threshold of -pp"),
    ],
)
def test_what_would_do_nothing_is_an_error(xrate, words, message):
    assert message in xrate.error(GENE, "-p", "m0", *words)


def test_with_nothing_shared_a_joint_fit_is_the_separate_fits(genes):
    joint = api.train("m0", genes, scopes={"*": "alignment"}, fit_branches=True)
    apart = list(api.fit_each("m0", genes, fit_branches=True))
    assert joint.log_likelihoods == pytest.approx([fit.log_likelihood for fit in apart], abs=0.01)
    assert joint.free_parameters == sum(fit.free_parameters for fit in apart)
    omegas = [joint.parameters[f"omega[{gene.name}]"] for gene in genes]
    assert omegas == pytest.approx([fit.parameters["omega"] for fit in apart], rel=0.02)


def test_each_alignment_is_annotated_with_its_own_values(genes):
    shared = api.train("m0", genes)
    fit = api.train("m0", genes, scopes={"omega": "alignment"})
    assert fit.free_parameters == shared.free_parameters + 2
    assert [fit.parameters[f"omega[gene{k}]"] for k in range(3)] == pytest.approx([0.1, 0.5, 2], rel=0.5)
    assert api.score(fit.grammar, fit.alignments) == pytest.approx(fit.log_likelihoods)


def test_partitions_that_share_nothing_are_separate_alignments(xrate):
    parts = [drawn(f"hky85:start.mu={mu},start.kappa={kappa}", "part", 1) for mu, kappa in ((0.3, 1), (2, 6))]
    whole = replace(parts[0], rows={name: row + parts[1].rows[name] for name, row in parts[0].rows.items()})
    api.write_alignments(whole, "in.stk")
    write("parts.txt", "DNA, slow = 1-600\nDNA, fast = 601-1200\n")
    xrate("in.stk", "-p", "hky85", "--partitions", "parts.txt", "--scope", "*=partition", "--json", "fit.json")
    apart = [api.train("hky85", part) for part in parts]
    assert read_json()["log_likelihood"] == pytest.approx(sum(fit.log_likelihood for fit in apart), abs=0.01)
    assert read_json()["params"]["kappa[fast]"] == pytest.approx(apart[1].parameters["kappa"], rel=0.02)


def test_codon_positions_share_a_tree(genes):
    data = replace(genes[0], partitions={str(k): np.arange(k, 600, 3) for k in range(3)})
    fit = api.train("hky85", data, scopes={"mu": "partition"}, fit_branches=True)
    assert fit.parameters["mu[2]"] > 2 * fit.parameters["mu[1]"]
    assert fit.free_parameters == api.train("hky85", data, fit_branches=True).free_parameters + 2


@pytest.mark.parametrize("options", [[], ["--threads", 1], ["--cluster", "local"]])
def test_one_bad_alignment_costs_only_its_own_row(xrate, genes, options):
    api.write_alignments(genes, "genes.stk")
    write("bad.stk", stockholm(["tgaaaa"] * 3, extra="#=GF ID stop") + stockholm(["aaa", "aa", "aaa"]))
    words = "genes.stk", "bad.stk", "-p", "m0", "--fit-each", "--json", "fits.json", "--write-trees", "trees.nwk"
    outcome = xrate.attempt(*words, *options)
    header, *rows = (line.split("\t") for line in outcome.out.splitlines())
    assert (outcome.status, [row[0] for row in rows][:4]) == (1, ["gene0", "gene1", "gene2", "stop"])
    assert [bool(row[header.index("error")]) for row in rows] == [False, False, False, True, True]
    alone = api.train("m0", genes[1])
    assert float(rows[1][header.index("omega")]) == pytest.approx(alone.parameters["omega"], rel=1e-5)
    assert json.loads(Path("fits.json").read_text())[1]["log_likelihood"] == pytest.approx(alone.log_likelihood)
    assert len(Path("trees.nwk").read_text().splitlines()) == 3


def test_a_grammar_is_expanded_once_for_any_number_of_genes(genes):
    grammar = api.load_grammar("m8")
    first, second = (grammar.for_data(gene) for gene in genes[:2])
    assert first.definition.chains is second.definition.chains
    assert first.parameters != second.parameters


def test_a_trained_grammar_keeps_its_genetic_code(xrate):
    xrate(GENE, "-p", "m0", "--genetic-code", 4, "-t", "out.eg")
    assert load_file("out.eg").genetic_code == "4"
    assert "fixes its genetic code" in xrate.error(GENE, "-g", "out.eg", "--genetic-code", 2)
    assert xrate(GENE, "-g", "out.eg", "--genetic-code", 4, "-s").out == xrate(GENE, "-g", "out.eg", "-s").out


@pytest.mark.parametrize("given", [[], ["--newick", "t.nwk", "--fit-branches"]])
def test_a_stopped_fit_resumes_with_its_trees(xrate, given):
    write("t.nwk", "(((human:9,chimp:9):9,(mouse:9,rat:9):9):9,dog:9,(cow:9,sheep:9):9);")
    stopped = xrate(GENE, "-p", "m2a", "-t", "out.eg", "-mr", 6, *given)
    resumed = xrate(GENE, "-g", "out.eg", "-t", "out.eg", *given)
    assert resumed.rounds[0] == pytest.approx(stopped.rounds[-1], abs=1e-3)
    assert resumed.rounds[-1] > stopped.rounds[-1]


def test_a_mixture_with_a_scope_leaves_a_lesser_optimum():
    """No gradient leads away from an empty class whose omega is 1."""
    genes = [drawn("m2a:start.omega=6,start.p2=0.1", f"gene{seed}", seed, columns=300) for seed in (1, 2)]
    grammar = api.load_grammar("m2a")
    usual = api.train(grammar, genes, scopes={"omega": "alignment"})
    emptied = api.train(grammar.with_start(omega=1, p2=1e-12), genes, scopes={"omega": "alignment"})
    assert emptied.log_likelihood == pytest.approx(usual.log_likelihood, abs=0.01)


def test_one_partition_of_two_letters_leaves_the_others_their_standard_errors(xrate):
    rows = drawn("gtr", "gene", 0).rows
    two_letters = str.maketrans("gtGT", "acAC")
    noise = drawn("jc69:start.mu=4", "noise", 1, columns=60).rows
    alignment = write(
        "mixed.fa", "".join(f">{name}\n{rows[name]}{noise[name].translate(two_letters)}\n" for name in rows)
    )
    partitions = write("parts.txt", "DNA, one = 1-300\nDNA, two = 301-600\nDNA, odd = 601-660\n")
    data = api.read_alignments(alignment, partitions=partitions)
    errors = api.train("gtr", data, scopes={"*": "partition"}).standard_errors()
    assert errors.get("mu[one]", errors.get("mu[two]")) < 1


def test_a_partition_may_not_split_codons(xrate):
    assert "splits the sites" in xrate.error(GENE, "-p", "m0", "--partitions", "codon", "--scope", "omega=partition")


def test_alignments_with_the_same_rows_keep_their_own_values(genes):
    longer = replace(genes[0].with_tree(genes[0].tree.with_lengths(genes[0].tree.lengths * 3)), gf=(("ID", "longer"),))
    fit = api.train("hky85", [genes[0], longer], scopes={"mu": "alignment"})
    assert api.score(fit.grammar, fit.alignments) == pytest.approx([fit.log_likelihood / 2] * 2, abs=0.01)


def test_single_sequences_leave_the_rates_alone():
    fit = api.train("hky85", api.Alignment({"A": "aacgtttt"}))
    assert (fit.free_parameters, list(fit.estimates)) == (3, ["pi_a", "pi_c", "pi_g", "pi_t"])
    assert fit.grammar.parameters["kappa"] == api.load_grammar("hky85").parameters["kappa"]
