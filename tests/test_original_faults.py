"""What the original got wrong, with the right values. The numbers are those of docs/differences.md."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from builders import (
    DNA,
    FROZEN_LOOP,
    LOOP,
    ROOT,
    TREE,
    UNIFORM,
    chain,
    grammar,
    infer,
    label,
    load,
    load_file,
    random_rows,
    rule,
    stockholm,
    two_zones,
    write,
)


def close_to(bits):
    return pytest.approx(bits, abs=6e-4 if abs(bits) > 100 else 1e-4)


def with_rates(rates, policy="irrev"):
    return grammar(FROZEN_LOOP, chain("X", rates=rates, policy=policy))


def feature(conformance, name):
    return (conformance / "features" / f"{name}.eg").read_text()


def test_w1_defective_matrix(xrate):
    assert xrate.score(stockholm("acg"), with_rates({"ac": 1, "cg": 1, "gt": 1})) == close_to(-9.73361)


def test_w1_ill_conditioned_matrix(xrate, conformance):
    assert xrate(conformance / "inputs/codon.stk", "-g", conformance / "grammars/akaksgc.eg", "-s").score() == close_to(
        -235.706
    )


def test_w2_nothing_is_rounded(xrate):
    write("in.eg", two_zones(np.random.default_rng(0)).replace("0.85", "0.999"))
    common = write("in.stk", stockholm(random_rows(np.random.default_rng(1), 30))), "-g", "in.eg", "-s"
    assert xrate(*common, "-x", "out.eg").score() == xrate(*common, "-noa").score()
    assert "(prob 0.999)" in Path("out.eg").read_text()
    fields = [line.split("\t") for line in xrate(*common, "-pp", "-mpp", 0).markup("GFF")]
    assert sum(2 ** float(each[5]) for each in fields if each[3] == "5") == pytest.approx(1, abs=1e-5)


def test_w3_no_underflow(xrate):
    rows = {f"t{leaf}": "a" for leaf in range(900)}
    assert xrate.score(stockholm(rows, f"({','.join(f'{name}:10' for name in rows)});"), UNIFORM) == close_to(-1800.00)


def test_w4_impossible_data(xrate):
    outcome = xrate(write("in.stk", stockholm("aag")), "-g", write("in.eg", with_rates({"ac": 1, "ca": 1})), "-s")
    assert outcome.markup("SC_sum") == ["-inf bits"]
    assert "column 1" in outcome.err


def test_w5_the_root_stays(xrate, conformance):
    assert xrate.score(stockholm("ac"), feature(conformance, "irreversible")) == close_to(-3.46973)


def test_w6_rev_uses_the_rates_as_written(xrate):
    write("in.eg", with_rates({"ac": 1, "cg": 2, "gt": 1.5, "ta": 0.5}, "rev"))
    outcome = xrate(write("in.stk", stockholm("aag")), "-g", "in.eg", "-s")
    assert outcome.score() == close_to(-6.60014)
    assert "not reversible" in outcome.err


def test_w7_null_cycles(xrate):
    cycle = rule("N", "M", 0.5) + rule("M", "N", 0.5) + rule("N", "S", 0.5)
    for ending in ("", rule("N", "", 0.1)):
        assert xrate.score(stockholm("aaa"), grammar(cycle, ending, LOOP, chain("X"))) == close_to(-3.47720)


def test_w8_rows_outside_the_tree(xrate):
    common = write("in.stk", stockholm(["aa", "aa", "aa", "ac"])), "-g", write("in.eg", UNIFORM), "-s"
    assert all(word in xrate.error(*common) for word in ("lacks D", "--attach", "--drop-unplaced"))
    assert xrate(*common, "--drop-unplaced").score() == xrate.score(stockholm(["aa"] * 3), UNIFORM)


def test_w8_a_shipped_example(xrate, conformance):
    words = conformance / "inputs/dna_unattached.stk", "-g", conformance / "grammars/jukescantor.eg", "-s"
    assert "lacks F" in xrate.error(*words)
    assert "F" in xrate(*words, "-at").alignment.tree.names


def test_w9_an_hmm_has_one_cell_for_each_column():
    rng = np.random.default_rng(2)
    inference = infer(two_zones(rng), stockholm(random_rows(rng, 200_000)))
    assert inference.spans.count == 200_001
    assert inference.counted.edge_counts.sum() == pytest.approx(200_001)


@pytest.mark.parametrize("structure", ["<<___>>", "((___))", "(<,:->)", "{[Aa~]}"])
def test_w10_any_bracket_style(xrate, conformance, structure):
    data = stockholm(["ggaaacc"] * 3, SS_cons=structure)
    assert xrate.score(data, feature(conformance, "bifurcation")) == close_to(-21.8097)
    assert xrate("in.stk", "-g", "in.eg", "-t", "out.eg", "-s").score() > -21


def test_w11_priors_count(xrate, conformance):
    xrate(
        write("in.stk", stockholm(["cg", "cg", "ct"])), "-g", conformance / "features/pseudocounts.eg", "-t", "out.eg"
    )
    assert load_file("out.eg").parameters.values["pa"] > 0.55


@pytest.mark.parametrize("rounds", [0, 1, 2])
def test_w12_final_bits_are_those_of_the_written_grammar(xrate, rounds):
    xrate(write("in.stk", stockholm(random_rows(np.random.default_rng(3), 40))), "-t", "out.eg", "-mr", rounds)
    written = float(re.search(r"final-bits (\S+)\)", Path("out.eg").read_text())[1])
    assert written == xrate("in.stk", "-g", "out.eg", "-s").score()


@pytest.mark.parametrize(("name", "row"), [("complement", "gtgt"), ("context_left", "acgt")])
def test_w13_ancestors_under_complement_and_context(xrate, conformance, name, row):
    outcome = xrate(write("in.stk", stockholm([row] * 3)), "-g", write("in.eg", feature(conformance, name)), "-ar")
    assert outcome.alignment.gr["root"]["ancrec_CYK_MAP"] == row


def test_w14_grammars_do_not_constrain_each_other(xrate, conformance):
    first = xrate(conformance / "inputs/prot.stk", "-g", conformance / "grammars/prot4.eg")
    assert [math.isfinite(float(text.split()[0])) for text in first.markup("SC_max")] == [True, True]
    assert len(xrate(write("again.stk", first.out), "-g", conformance / "grammars/prot4.eg").markup("SC_max")) == 2


def test_w15_every_option_does_something(xrate):
    common = write("in.stk", stockholm("aag")), "-g", write("in.eg", UNIFORM)
    assert xrate(*common, "-c").alignment.gc == {"PC_test": "9"}
    assert len(xrate(*common, "-pp").markup("GFF")) == 1
    assert xrate(*common, "-ms", "-noa").score("max") == close_to(-5.80952)
    assert set(
        xrate(write("aa.stk", stockholm(["w-", "wa", "wk"])), "-p", "aa2", "-hc").alignment.gr["A"]["CLASS"]
    ) == {"2", "."}
    assert "no (grammar ...)" in xrate.error("in.stk", "-g", write("bare.eg", DNA))


def test_w16_bad_alignments_are_refused(xrate):
    assert (
        xrate.error(write("in.stk", stockholm(["ac", "a", "ac"]))) == "in.stk:4: row B has 1 columns, but row A has 2"
    )
    assert xrate.error(write("in.stk", stockholm(["ac", "ac", "aj"]))).startswith(
        "in.stk:5: row C, column 2: 'j' is not in"
    )


def test_w17_newick_as_people_write_it(xrate):
    for tree in (TREE.replace(";", ":0.0;"), TREE.replace("A", "'A'")):
        assert xrate.score(stockholm("aag", tree), UNIFORM) == close_to(-5.80952)
    assert xrate.score(stockholm("a", None), UNIFORM) == -2
    assert (
        xrate(write("in.stk", stockholm(["aaaa", "aaaa", "aagg"], "((A,B),C);"))).alignment.tree.lengths[1:].sum() > 0.5
    )


def test_w18_grammar_mistakes_are_reported(xrate):
    write("in.eg", grammar(rule("S", "X S*", 0.5), rule("S*", "", 0.1), rule("S*", "", 1), chain("X")))
    outcome = xrate(write("in.stk", stockholm("aag")), "-g", "in.eg", "-s")
    assert outcome.score() == close_to(-5.80952)
    assert re.findall(r"WARNING: in.eg:(\d)", outcome.err) == ["2", "4"]
    assert "cannot find the included file" in xrate.error(
        "in.stk", "-g", write("in.eg", '(&include "absent.eg")' + UNIFORM)
    )
    Path("models").mkdir()
    write("models/body.eg", UNIFORM)
    assert xrate("in.stk", "-g", write("models/main.eg", '(&include "body.eg")'), "-s").score() == close_to(-5.80952)


def test_w19_valid_grammars_load(xrate):
    rules = rule("S", "X S*", more="(gff (type on_rule))") + rule("S*", "") + "(gff (nonterminal S) (type on_grammar))"
    outcome = xrate(write("in.stk", stockholm("aag")), "-g", write("in.eg", grammar(rules, chain("X"))))
    assert [line.split("\t")[2] for line in outcome.markup("GFF")] == ["on_rule", "on_grammar"]
    assert load(grammar("(rate (third (&div 1 3)))", LOOP, chain("X"))).parameters.values["third"] == 1 / 3
    assert xrate(write("in.stk", stockholm("wwy")), "-p", "aa2").err == ""


def test_w20_the_papers_command(xrate):
    outcome = xrate(ROOT / "data/pp.stk", "--tree", "nullprot", "--grammar", "prot3")
    assert "HHHHHHHHHH" in outcome.alignment.gc["DSSP"][-22:]
    assert outcome.alignment.gc["DSSP"].startswith("LLLLLLLL")
    assert len(outcome.alignment.tree.leaves) == 3
    assert re.fullmatch(r"-\d+\.\d{4} bits", outcome.markup("SC_max")[0])


def test_w21_wiggle_keeps_every_alignment_and_counts_from_one(xrate):
    xrate(
        write("in.stk", stockholm(["aa"] * 3) * 2),
        "-g",
        write("in.eg", grammar(LOOP, chain("X"), "(wiggle (name w))")),
        "-wig",
        "out.wig",
    )
    track = "track type=wiggle_0 name=w\nfixedStep chrom=Alignment{} start=1 step=1\n1\n1\n"
    assert Path("out.wig").read_text() == track.format(1) + track.format(2)


def test_w22_the_scheme_library_knows_the_genetic_code():
    (codons,) = load('(&scheme (load-from-path "xrate-stdlib.scm") xrate-dna-alphabet (xrate-NY-grammar))').chains
    spelt = {tuple("".join(codons.space.spell(state)) for state in pair): rate for pair, rate in codons.rates.items()}
    assert (len(codons.initial), len(spelt)) == (61, 526)
    assert ["omega" in spelt[pair] for pair in (("ttt", "ttc"), ("tta", "cta"), ("ttt", "tta"), ("ttg", "atg"))] == [
        False,
        False,
        True,
        True,
    ]


def test_w23_simgram_keeps_emissions_under_a_bifurcation(xrate):
    write("in.eg", grammar(rule("B", "E E"), rule("E", "X E*"), rule("E*", ""), chain("X")))
    assert xrate("-g", "in.eg", "-t", write("t.nwk", TREE), program="simgram").alignment.width == 2


def test_w24_partial_labels_and_columns_of_gaps(xrate):
    half = grammar(rule("S", "L R S*", more=label("R", "L", "x")), rule("S*", ""), chain("L R"))
    assert xrate.score(stockholm(["ac"] * 3, R="xy"), half) == xrate.score(stockholm(["ac"] * 3), half)
    strict = UNIFORM.replace("(to (X S*))", "(to (X S*)) (strict-gaps)")
    assert xrate.score(stockholm(["a-"] * 3), strict) == close_to(-2.89224)
