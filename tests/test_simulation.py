"""Simulated data have the model's distribution, and refit to it."""

import math
import re
from collections import Counter

import numpy as np
import pytest
from builders import (
    FIVE,
    LOOP,
    TREE,
    chain,
    grammar,
    infer,
    load,
    load_file,
    random_chain,
    rate_matrix,
    read_json,
    rule,
    stems,
    stockholm,
    two_zones,
    write,
)
from scipy.stats import chisquare


def simgram(xrate, text, *options, tree=FIVE):
    return xrate("-g", write("true.eg", text), "-t", write("t.nwk", tree), *options, program="simgram")


@pytest.mark.parametrize(("make", "count"), [(two_zones, 150), (stems, 2500)])
def test_rates_and_rules_are_recovered(xrate, make, count):
    text = make(np.random.default_rng(1))
    write("in.stk", simgram(xrate, text, "-n", count).out)
    xrate(
        "in.stk",
        "-g",
        write("start.eg", make(np.random.default_rng(2)).replace("0.35", "0.1").replace("0.85", "0.4")),
        "-t",
        "fit.eg",
        "-noa",
    )
    truth, fit = load(text), load_file("fit.eg")
    for one, other in zip(truth.nonterminals, fit.nonterminals, strict=True):
        assert other.rules == pytest.approx(one.rules, abs=0.08 if one.name == "Start" else 0.02)
    for one, other in zip(truth.chains, fit.chains, strict=True):
        shares = np.array(list(one.initial.values()))
        assert (
            np.abs(rate_matrix(one) - rate_matrix(other)).sum(axis=1) @ shares
            < 0.25 * rate_matrix(one).sum(axis=1) @ shares
        )
        assert other.initial == pytest.approx(one.initial, abs=0.03)


def test_a_hybrid_chain_is_recovered_from_a_marked_tree(xrate):
    marks = "#=GS DE FOREGROUND 1\n#=GS A FOREGROUND 1"
    xrate(write("marked.stk", stockholm("aaaaa", FIVE, marks)), "-p", "lineage", "-x", "true.eg")
    with open("true.eg") as file:
        text = file.read().replace("(acceleration 1)", "(acceleration 3)")
    drawn = xrate("-g", write("true.eg", text), "-t", "marked.stk", "--columns", 8000, program="simgram")
    xrate(write("in.stk", drawn.out), "-p", "lineage", "--json", "fit.json", "-t", "fit.eg")
    assert [read_json()["params"][name] for name in ("acceleration", "kappa", "mu")] == pytest.approx(
        [3, 2, 1], rel=0.08
    )


@pytest.mark.parametrize("emit", [rule("P S", "P Q S*"), rule("S Q", "S* ~P Q"), rule("S", "~Q S* P")])
def test_two_columns_occur_as_often_as_their_likelihood_says(xrate, emit):
    text = grammar(
        emit, rule("S*", "S", 0.5), rule("S*", "", 0.5), random_chain("P Q", np.random.default_rng(3), speed=3)
    )
    tree = "(A:0.3,B:0.2);"
    seen = Counter(
        tuple(each.rows.values()) for each in simgram(xrate, text, "-n", 4000, "--columns", 2, tree=tree).alignments
    )
    words = [one + other for one in "acgt" for other in "acgt"]
    chances = {(a, b): math.exp(infer(text, stockholm([a, b], tree)).inside.log_weight) for a in words for b in words}
    expected = np.array(list(chances.values()))
    assert chisquare([seen[rows] for rows in chances], 4000 * expected / expected.sum()).pvalue > 1e-3


def test_conditioning_on_length_keeps_the_odds_between_parses(xrate):
    seen = Counter(
        each.gc["SS"] for each in simgram(xrate, stems(np.random.default_rng(4)), "-n", 3000, "--columns", 3).alignments
    )
    odds = np.array([0.45**3 * 0.35] + [0.45 * 0.2 * 0.35**2] * 3)
    assert chisquare([seen[row] for row in ("___", "<_>", "_<>", "<>_")], 3000 * odds / odds.sum()).pvalue > 1e-3


def test_length_bounds_and_null_cycles_are_respected(xrate):
    cycle = rule("N", "M", 0.9) + rule("N", "", 0.1) + rule("M", "N", 0.5) + rule("M", "S", 0.5)
    widths = [
        each.width
        for each in simgram(xrate, grammar(cycle, rule("S", "X S*"), rule("S*", ""), chain("X")), "-n", 2000).alignments
    ]
    assert np.mean(widths) == pytest.approx(0.45 / 0.55, abs=0.03)
    bounded = grammar("(nonterminal (name Top) (minlen 2) (maxlen 3))", rule("Top", "S"), LOOP, chain("X"))
    assert {each.width for each in simgram(xrate, bounded, "-n", 50).alignments} == {2, 3}


def test_event_counts_are_those_of_the_history(xrate):
    lines = "\n".join(
        simgram(xrate, grammar(LOOP, chain("X")), "--columns", 5000, tree=TREE).markup("expected-chain-counts")
    )
    starts, waits, changes = (
        sum(map(float, re.findall(rf"\({kind}.* (\S+)\)\)", lines))) for kind in ("initial", "wait", "mutate")
    )
    assert (starts, waits, changes) == (5000, pytest.approx(3250, rel=1e-5), pytest.approx(3250, rel=0.06))


def test_a_gap_model_makes_gaps_that_it_can_explain(xrate):
    drawn = xrate("-g", "inullrna", "-t", write("t.nwk", FIVE), "--columns", 2000, program="simgram")
    assert 0.01 < "".join(drawn.alignment.rows.values()).count("-") / 18_000 < 0.6
    assert math.isfinite(xrate(write("in.stk", drawn.out), "-g", "inullrna", "-s").score())


def test_seeds_repeat_and_impossible_requests_are_refused(xrate):
    common = "-g", "m0", "-t", write("t.nwk", FIVE), "--columns"
    runs = [
        xrate(*common, 30, option, seed, program="simgram").out
        for option, seed in (("--seed", 1), ("-rndseed", 1), ("--seed", 2))
    ]
    assert runs[0] == runs[1] != runs[2]
    assert "cannot make an alignment of 31 columns" in xrate.error(*common, 31, program="simgram")
    assert "a length of zero or more" in xrate.error("-g", "jc69", "-t", write("t.nwk", "(A,B);"), program="simgram")
