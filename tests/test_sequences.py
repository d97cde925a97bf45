"""Unaligned sequences through the commands and the Python interface."""

import math
import re
from collections import Counter

import numpy as np
import pytest
from builders import ROOT, chain, grammar, load_file, read_json, rule, states, stems, two_zones, write

import xrate as api
from xrate.scale import packs

GENES = {"one": "ATGAAACCCGGGTAA", "two": "GTGCCNTGA", "broken": "ATGTAAAAATAA", "three": "ATGGCCGCCTAG"}


def fasta(sequences):
    return write("in.fa", "".join(f">{name}\n{text}\n" for name, text in sequences.items()))


def table(text):
    header, *rows = (line.split("\t") for line in text.splitlines())
    return {row[0]: dict(zip(header[1:], map(float, row[1:]), strict=True)) for row in rows}


@pytest.mark.parametrize("make", [two_zones, stems])
@pytest.mark.parametrize("options", [["-s", "-ms"], ["--decode", "posterior", "--bed", "-"], ["--null", "iid"]])
def test_side_by_side_gives_the_same_as_one_at_a_time(xrate, monkeypatch, make, options):
    rng = np.random.default_rng(0)
    sequences = {f"s{k}": "".join(rng.choice(list("ACGTN"), rng.integers(0, 25))) for k in range(30)}
    words = [
        fasta(sequences),
        "--unaligned",
        "-g",
        write("in.eg", make(rng)),
        *options,
        *["--pairs", "-"] * (make is stems),
    ]
    together = xrate(*words)
    monkeypatch.setattr(packs.Packer, "packed", lambda _, alignments: alignments)
    alone = xrate(*words)
    assert (together.out, together.err) == (alone.out, alone.err)


def test_log_odds_are_against_the_null(xrate):
    outcome = xrate(fasta(GENES), "--unaligned", "-g", "aa-chain", "--set", "classes=2", "--null", "iid", "--table")
    found, null = table(outcome.out), math.log2(900 / 901) * 14 - math.log2(901) - 2 * 15
    assert found["one"]["SC_sum_aa-chain"] - found["one"]["SC_odds_aa-chain"] == pytest.approx(null, abs=2e-4)
    assert found["broken"] == {"columns": 12, "SC_sum_aa-chain": -math.inf, "SC_odds_aa-chain": -math.inf}
    assert re.search("in.fa:5: broken is impossible .* column 4", outcome.err)
    grammar, sequences = (
        api.load_grammar("aa-chain", options={"classes": 2}),
        api.read_alignments("in.fa", unaligned=True),
    )
    odds = api.score(grammar, sequences, null="iid") / math.log(2)
    assert odds == pytest.approx([each["SC_odds_aa-chain"] for each in found.values()], abs=1e-4)


def test_a_null_also_serves_alignments_and_genomes(xrate):
    for words in ([ROOT / "data/gene.stk"], [ROOT / "data/genome.maf", "--newick", ROOT / "data/genome.nwk"]):
        assert xrate(*words, "-g", "hky85", "--null", "hky85").score("odds") == 0
    against = xrate(*words, "-g", "hky85", "--null", "jc69")
    assert against.score("odds") == pytest.approx(against.score() - xrate(*words, "-g", "jc69", "-s").score(), abs=2e-4)


def test_training_counts_codons_and_leaves_out_only_what_is_impossible(xrate):
    outcome = xrate(fasta(GENES), "--unaligned", "-g", "eco", "-t", "fit.eg", "--json", "fit.json", "--table")
    assert re.search("broken is impossible .* left out of training", outcome.err)
    assert load_file("fit.eg").parameters.values["use_gcc_1"] == pytest.approx((2 + 1) / (6 + 61))
    scores = {each["id"]: each["log_likelihood"] for each in read_json()["alignments"]}
    assert scores["broken"] is None and read_json()["sites"] == 12
    assert scores["two"] == pytest.approx(table(outcome.out)["two"]["SC_sum_eco"] * math.log(2) + math.log(4), abs=1e-3)
    assert "broken is impossible" in xrate.error(
        fasta({"broken": GENES["broken"]}), "--unaligned", "-g", "eco", "-t", "x"
    )


def test_a_bad_letter_names_its_own_record(xrate):
    words = fasta({"one": "ACGT", "two": "ACJT", "three": "GG"}), "--unaligned", "-g", "iid", "--table"
    assert xrate.error(*words).startswith("in.fa:3: row two, column 3: 'J'")
    outcome = xrate.attempt(*words, "--keep-going")
    assert (outcome.status, list(table(outcome.out))) == (1, ["one", "three"])


def test_the_free_energy_of_a_chain_with_context_is_its_marginal_likelihood(xrate):
    """With nothing hidden, variational Bayes is exact. Missing data come first, so that every context is whole."""
    from scipy.special import gammaln

    grammar = """(&include "parts/dna.inc") (grammar (name first) (parametric)
     (&foreach-token X (pgroup ((&foreach-token Y ((&cat X Y) 0.25)))))
     (transform (from (Head)) (to (H Head*))) (transform (from (Head*)) (to (S)))
     (transform (from (P S)) (to (P Q S*))) (transform (from (S*)) (to (S))) (transform (from (S*)) (to ()))
     (chain (update-policy parametric) (terminal (H)) (&foreach-token X (initial (state (X)) (prob 0.25))))
     (chain (update-policy parametric) (terminal (P Q))
      (&foreach-token X (&foreach-token Y (initial (state (X Y)) (prob (&cat X Y) / 4))))))"""
    bases = np.random.default_rng(1).integers(4, size=60)
    counts = np.bincount(4 * bases[:-1] + bases[1:], minlength=16).reshape(4, 4)
    exact = gammaln(counts + 1).sum() + (gammaln(4) - gammaln(counts.sum(axis=1) + 4)).sum() + math.log(0.25)
    fit = api.train(grammar, [api.Alignment({"A": "".join(np.array(list("acgt"))[bases])})], variational=True)
    assert fit.summary()["free_energy"] == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize("name", ["aa-chain", "mm", "codon-context", "mc5"])
def test_sampled_genes_give_their_grammar_back(xrate, name):
    truth = api.load_grammar(name).with_parameters(more_1=0.9, done_1=0.1)
    truth.write("truth.eg")
    write("drawn.fa", xrate("-g", "truth.eg", "--unaligned", "-n", 700, program="simgram").out)
    drawn = api.read_alignments("drawn.fa", unaligned=True)
    assert len(drawn) == 700 and np.isfinite(api.score(truth, drawn)).all()
    assert api.train(name, drawn, max_rounds=2, pseudocounts=(0, 0, 0)).parameters["done_1"] == pytest.approx(
        0.1, abs=0.04
    )


def test_sampled_sequences_keep_their_own_labels_and_bounds():
    grammar = stems(np.random.default_rng(2), "(nonterminal (name S) (maxlen 6))")
    drawn = list(api.simulate(grammar, None, count=300))
    assert len(drawn) == 300 and {each.width for each in drawn} == set(range(7))
    assert np.isfinite(api.score(grammar, drawn)).all()


@pytest.mark.parametrize("preset", ["rna-single", "rna-stack", "rna-parent", "rna-basic"])
def test_a_plain_hairpin_is_found(xrate, preset):
    out = xrate(fasta({"stem": "AAGGCGCAGCGAAAGCUGCGCCAA"}), "--unaligned", "--dot-bracket", "-p", preset).out
    assert out == ">stem\nAAGGCGCAGCGAAAGCUGCGCCAA\n..((((((((....))))))))..\n"


def test_pseudoknots_get_other_brackets(xrate):
    text = "# STOCKHOLM 1.0\nknot GGGAACCAAACCCAAGG\n#=GC SS_cons <<<__AA___>>>::aa\n//\n"
    assert (
        xrate(write("in.stk", text), "--dot-bracket", "--constrain", program="xfold").out.split()[2]
        == "(((..[[...)))..]]"
    )
    assert "needs a grammar that labels pairs" in xrate.error("in.stk", "--dot-bracket")


def test_dna_under_a_protein_grammar_is_an_error(xrate):
    assert "is DNA or RNA" in xrate.error(fasta({"gene": "ACGT" * 10}), "--unaligned", "-g", "aa", "--table")
    after_a_protein = fasta({"protein": "MKVLW" * 8, "gene": "ACGT" * 10})
    assert "gene is DNA or RNA" in xrate.error(after_a_protein, "--unaligned", "-g", "aa", "--table")
    only_begins_so = fasta({"mixed": "ACGT" * 300 + "MKLEF" * 60})
    assert "mixed" in xrate(only_begins_so, "--unaligned", "-g", "aa", "--table").out
    assert xrate(fasta({"protein": "ACGT" * 10 + "WKL"}), "--unaligned", "-g", "aa", "--table").err == ""


def test_biopython_records_are_single_sequences():
    from Bio import SeqIO

    records = SeqIO.parse(ROOT / "data/trna.fa", "fasta")
    assert api.score("jc69", map(api.from_biopython, records)) == pytest.approx(np.array([76, 77]) * math.log(0.25))


def test_a_sampled_context_follows_its_chain():
    shares = np.random.default_rng(3).dirichlet(np.ones(64))
    rules = rule("P ~Q S", "P ~Q R S*") + rule("S*", "S", 0.99) + rule("S*", "", 0.01)
    drawn = api.simulate(grammar(rules, chain("Q R P", shares, np.zeros((64, 64)))), None, count=600)
    counts = Counter(text[k : k + 3] for each in drawn for text in [each.reference] for k in range(len(text) - 2))
    seen = np.array([counts[p + "tgca"["acgt".index(q)] + r] for q, r, p in states(3)]).reshape(4, 4, 4)
    expected = shares.reshape(4, 4, 4)
    assert seen / seen.sum(axis=1, keepdims=True) == pytest.approx(
        expected / expected.sum(axis=1, keepdims=True), abs=0.05
    )
