"""Counts against finite differences, M-steps against their formulas, and fits against other optimisers."""

import math
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from builders import (
    FIVE,
    FROZEN_LOOP,
    LOOP,
    UNIFORM,
    chain,
    grammar,
    load,
    load_file,
    random_chain,
    random_rows,
    rate_matrix,
    read,
    read_json,
    rule,
    stems,
    stockholm,
    two_zones,
    write,
)
from scipy.optimize import minimize
from scipy.special import gammaln

from xrate.analysis.preparation import with_evidence
from xrate.language.presets import preset_path
from xrate.learn.objective import Contrast, Objective
from xrate.learn.options import TrainingOptions
from xrate.learn.priors import Pseudocounts, prior_counts
from xrate.learn.training_set import TrainingSet

CONTEXT = rule("P S", "P Q S*") + rule("S*", "S", 0.9) + rule("S*", "", 0.1)
CYCLE = rule("N", "M", 0.5) + rule("N", "S", 0.5) + rule("M", "N", 0.4) + rule("M", "M", 0.2) + rule("M", "", 0.4)
NOISY = "(annotate (row ZONE) (emit (label (f)) (prob hit)) (emit (label (s)) (prob miss)))"
GAP_MODEL = "(gap-model (extend-prob 0.3) (end-prob 0.6) (insert-rate 0.2) (delete-rate 0.5))"
TEMPERED = """(rate (power 0.7) (slip 0.05 (max 0.5))) (emission-power power) (residue-error slip)
(profile (name Near) (weights (aa 1.5) (c- 0.6) (gt 2))) (nonterminal (name Start))
(nonterminal (name F) (vote (profile Near) (left -1 1)))"""

MODELS = {
    "irrev hmm": two_zones,
    "rev hmm": lambda rng: two_zones(rng, "rev"),
    "rind hmm": lambda rng: two_zones(rng, "rind"),
    "scfg": stems,
    "context": lambda rng: grammar(CONTEXT, random_chain("P Q", rng)),
    "null cycle": lambda rng: grammar(CYCLE, rule("S", "X S*"), rule("S*", "N"), random_chain("X", rng)),
    "noisy labels": lambda rng: grammar(
        "(pgroup ((hit 0.7) (miss 0.3)))", LOOP.replace("S*))", f"S*)) {NOISY}", 1), chain("X")
    ),
    "gap model": lambda rng: grammar(LOOP.replace("S*))", f"S*)) {GAP_MODEL}", 1), random_chain("X", rng)),
    "defective": lambda rng: grammar(LOOP, chain("X", rates={"ac": 1, "cg": 1, "gt": 1})),
    "gamma": lambda rng: Path(preset_path("gtr-gamma")).read_text(),
    "hybrid": lambda rng: "(&option CLADE AB)" + Path(preset_path("lineage")).read_text(),
    "tempered": lambda rng: two_zones(rng, more=TEMPERED),
}


def sample(rng, columns=24):
    return stockholm(random_rows(rng, columns, 5, "acgtacgtacgtr-"), FIVE, ZONE="ff..ss" + "." * (columns - 6))


@pytest.mark.parametrize("discriminative", [False, True])
@pytest.mark.parametrize("model", MODELS)
def test_counts_give_the_gradient_of_the_objective(model, discriminative):
    rng = np.random.default_rng(1)
    text, data = MODELS[model](rng), read(sample(rng))
    free_lengths = {} if discriminative else {data: np.arange(len(data.tree)) > 0}
    given = TrainingSet(load(text, data), None, [data], TrainingOptions(), free_lengths, None, discriminative)
    values = given.space.free_values(given.start.values)
    contrast = Contrast(given.corpus.without_annotation(), values * 1.1, 0.5) if discriminative else None
    prior = prior_counts(given.space, Pseudocounts(0.1, 0.1, 0.1))
    objective = Objective(given.space, given.corpus, prior, given.branches, contrast)
    position = objective.position(values, given.start.lengths)
    gradient = objective(position).gradient
    for direction in rng.normal(size=(4, len(position))) * 1e-6:
        change = (objective(position + direction).value - objective(position - direction).value) / 2
        assert gradient @ direction == pytest.approx(change, rel=2e-5, abs=1e-11)


@pytest.mark.parametrize("model", [name for name in MODELS if name != "tempered"])
def test_training_never_lowers_the_likelihood_and_its_file_scores_the_same(xrate, model):
    rng = np.random.default_rng(2)
    write("in.eg", MODELS[model](rng))
    outcome = xrate(
        write("in.stk", sample(rng, 40)), "-g", "in.eg", "-t", "out.eg", "-mr", 12, "-s", "-pt", 0, "-pi", 0
    )
    assert outcome.rounds == sorted(outcome.rounds)
    assert outcome.rounds[-1] > outcome.rounds[0]
    assert xrate("in.stk", "-g", "out.eg", "-s").score() == pytest.approx(outcome.rounds[-1], abs=2e-4)
    assert outcome.score() == pytest.approx(outcome.rounds[-1], abs=2e-4)


def test_one_round_is_counts_over_waiting_times(xrate):
    rng = np.random.default_rng(3)
    write("in.eg", grammar(FROZEN_LOOP, random_chain("X", rng)))
    xrate(write("in.stk", sample(rng, 60)), "-g", "in.eg", "-t", "start.eg", "-mr", 0)
    xrate("in.stk", "-g", "in.eg", "-t", "next.eg", "-mr", 1, "-pm", 0.5, "-pt", 2, "-pi", 1)
    text, trained = Path("start.eg").read_text(), load_file("next.eg").chains[0]
    starts, waits, changes = (
        np.array(re.findall(rf"^   \({kind}.* (\S+)\)\)$", text, re.M), float) for kind in ("initial", "wait", "mutate")
    )
    assert starts.sum() == pytest.approx(60, rel=1e-5)
    assert waits.sum() == pytest.approx(60 * 1.25, rel=1e-5)
    np.testing.assert_allclose(list(trained.rates.values()), (changes + 0.5) / np.repeat(waits + 2, 3), rtol=1e-5)
    np.testing.assert_allclose(list(trained.initial.values()), (starts + 1) / 64, rtol=1e-5)


@pytest.mark.parametrize("policy", ["rev", "rind"])
def test_a_trained_chain_keeps_its_policy(xrate, policy):
    rng = np.random.default_rng(4)
    xrate(
        write("in.stk", sample(rng, 80)),
        "-g",
        write("in.eg", grammar(FROZEN_LOOP, chain("X", policy=policy))),
        "-t",
        "out.eg",
    )
    trained = load_file("out.eg").chains[0]
    exchange = rate_matrix(trained) / list(trained.initial.values())
    np.testing.assert_allclose(exchange, exchange.T, rtol=1e-9)
    assert (np.ptp(exchange[exchange > 0]) < 1e-9) == (policy == "rind")


def test_frozen_parts_do_not_move(xrate):
    rng = np.random.default_rng(5)
    write("in.stk", sample(rng))
    for switch, same, other in (("rates", "mutate", "transform"), ("rules", "transform", "mutate")):
        xrate(
            "in.stk",
            "-g",
            write("in.eg", two_zones(rng, more=f"(update-{switch} 0)")),
            "-x",
            "before.eg",
            "-t",
            "after.eg",
            "-mr",
            2,
        )
        before, after = (
            [re.findall(rf"^ ? \({kind} .*", Path(name).read_text(), re.M) for kind in (same, other)]
            for name in ("before.eg", "after.eg")
        )
        assert before[0] == after[0]
        assert before[1] != after[1]


def test_a_parameter_under_const_is_not_trained(xrate):
    body = """(rate (held 2) (moved 1)) (chain (update-policy parametric) (terminal (X))
      (&foreach-token I (initial (state (I)) (prob 0.25))
       (&foreach-token J (mutate (from (I)) (to (J)) (rate const held moved)))))"""
    xrate(
        write("in.stk", sample(np.random.default_rng(6))),
        "-g",
        write("in.eg", grammar(FROZEN_LOOP, body)),
        "-t",
        "out.eg",
    )
    values = load_file("out.eg").parameters.values
    assert values["held"] == 2
    assert values["moved"] < 0.5


def simulated(xrate, preset, columns, *options):
    tree = write("t.nwk", "(((A:0.1,B:0.2):0.05,C:0.3):0.08,(D:0.15,E:0.25):0.12);")
    return write("in.stk", xrate("-g", preset, "-t", tree, "--columns", columns, *options, program="simgram").out)


@pytest.mark.parametrize("preset", ["hky85", "rate-hmm", "cpg"])
def test_default_training_reaches_what_scipy_reaches(xrate, preset):
    data = read(Path(simulated(xrate, preset, 400)).read_text())
    data = with_evidence(data, ignored=data.gc)
    xrate("in.stk", "-p", preset, "--ignore-annotation", "-t", "out.eg", "--json", "fit.json")
    given = TrainingSet(load_file(preset), None, [data], TrainingOptions(), discriminative=True)  # for log coordinates
    prior = prior_counts(given.space, Pseudocounts(0, 0, 0))
    objective = Objective(given.space, given.corpus, prior, given.branches)
    start = objective.position(given.space.free_values(given.start.values), given.start.lengths)
    best = minimize(lambda position: -objective(position).value, start, method="BFGS", options={"gtol": 1e-3})
    assert read_json()["log_likelihood"] > -best.fun - 0.01


def test_a_rate_that_starts_near_zero_still_grows(xrate):
    simulated(xrate, "jc69", 300)
    fits = []
    for start in (1e-30, 0.3):
        rates = np.full((4, 4), 0.3)
        rates[0, 1] = start
        xrate(
            "in.stk",
            "-g",
            write("in.eg", grammar(FROZEN_LOOP, chain("X", rates=rates))),
            "-t",
            "out.eg",
            "--json",
            "fit.json",
        )
        fits.append(read_json()["log_likelihood"])
    assert fits[0] == pytest.approx(fits[1], abs=0.01)


def test_the_stopping_options_keep_their_meaning(xrate):
    write("in.eg", two_zones(np.random.default_rng(7)))
    common = simulated(xrate, "in.eg", 300), "-g", "in.eg", "--ignore-annotation", "-t", "out.eg"
    assert len(xrate(*common, "-mr", 2).rounds) == 3
    assert len(xrate(*common, "-mi", 0.5, "-f", 0).rounds) == 2
    assert len(xrate(*common, "-mi", 0.5, "-f", 3).rounds) == 5
    assert len(xrate(*common).rounds) > 10


def test_results_do_not_depend_on_the_thread_count(xrate):
    rng = np.random.default_rng(8)
    small = "".join(stockholm(random_rows(rng, 30, 5), None) for _ in range(12))
    for data, preset in ((small, "pfold"), (stockholm(random_rows(rng, 30_000, 8), None), "gtr-gamma")):
        results = set()
        for threads in (1, 2, 5):
            outcome = xrate(
                write("in.stk", data),
                "-p",
                preset,
                "-mr",
                3,
                "-t",
                "out.eg",
                "--json",
                "fit.json",
                "-s",
                "--threads",
                threads,
            )
            results.add((outcome.out, Path("fit.json").read_text()))
        assert len(results) == 1


def test_json_reads_an_ambiguity_code_as_any_of_its_tokens(xrate):
    xrate(write("in.stk", stockholm("aan", extra="#=GF ID demo")), "-g", write("in.eg", UNIFORM), "--json", "fit.json")
    found = read_json()
    assert found["log_likelihood"] == pytest.approx(-2.40978 * math.log(2), abs=1e-5)
    assert [(each["id"], each["log_likelihood"]) for each in found["alignments"]] == [("demo", found["log_likelihood"])]
    assert (found["rounds"], found["free_parameters"]) == (0, 9)
    assert found["aic"] == pytest.approx(18 - 2 * found["log_likelihood"])


@pytest.mark.parametrize(
    ("preset", "count"), [("jc69", 7), ("k80", 8), ("f81", 10), ("hky85", 11), ("gtr", 15), ("rev", 15), ("irrev", 22)]
)
def test_fitted_branches_are_counted_and_in_substitutions_per_site(xrate, preset, count):
    outcome = xrate(
        simulated(xrate, "jc69", 4000), "-p", preset, "--fit-branches", "-t", "out.eg", "--json", "fit.json"
    )
    found = read_json()
    assert found["free_parameters"] == count
    assert outcome.alignment.tree.lengths[1:].sum() == pytest.approx(1.25, rel=0.05)
    assert outcome.markup("NH") == [found["alignments"][0]["tree"]]
    again = xrate(write("fitted.stk", outcome.out), "-g", "out.eg", "-s", "-bmin", 0).score()
    assert again * math.log(2) == pytest.approx(found["log_likelihood"], abs=1e-3)


COIN = grammar(
    "(parametric) (pgroup ((pa 0.25) (pc 0.25) (pg 0.25) (pt 0.25))) (pseudocounts (pa 2) (pc 1) (pg 0) (pt 0))",
    LOOP,
    "(chain (update-policy parametric) (terminal (X)) (&foreach-token I (initial (state (I)) (prob (&cat p I)))))",
)


def test_standard_errors_of_frequencies_are_binomial(xrate):
    write("in.stk", stockholm(["a" * 100 + "c" * 200 + "g" * 300 + "t" * 400], None))
    xrate(
        "in.stk",
        "-g",
        write("in.eg", COIN.replace("(pa 2) (pc 1)", "")),
        "-t",
        "out.eg",
        "--json",
        "fit.json",
        "--standard-errors",
    )
    shares = np.array([0.1, 0.2, 0.3, 0.4])
    np.testing.assert_allclose(
        list(read_json()["standard_errors"].values()), np.sqrt(shares * (1 - shares) / 1000), rtol=1e-3
    )


def test_bayesian_scores_are_exact_when_nothing_is_hidden(xrate):
    counts, prior = np.array([5, 2, 1, 0]), np.array([3, 2, 1, 1])
    evidence = gammaln(prior.sum()) - gammaln((prior + counts).sum()) + (gammaln(prior + counts) - gammaln(prior)).sum()
    common = (
        write("in.stk", stockholm(["aaaaaccg"], None)),
        "-g",
        write("in.eg", COIN),
        "-t",
        "out.eg",
        "--json",
        "fit.json",
    )
    xrate(*common, "--variational")
    assert read_json()["free_energy"] == pytest.approx(evidence)
    np.testing.assert_allclose(list(read_json()["params"].values()), (prior + counts) / 15)
    xrate(*common, "--cheeseman-stutz")
    assert read_json()["cheeseman_stutz"] == pytest.approx(evidence)
    np.testing.assert_allclose(list(read_json()["params"].values()), (prior + counts - 1) / 11, atol=1e-9)


def test_the_free_energy_rises_to_just_below_the_marginal_likelihood(xrate):
    """For two rows under Jukes-Cantor, the integral over the rate can be done on a grid."""
    text = Path(preset_path("jc69")).read_text().replace("(rate (mu 1))", "(rate (mu 1)) (pseudocounts (mu 1 2))")
    write("in.stk", stockholm(["a" * 60, "a" * 50 + "c" * 10], "(A:0.1,B:0.1);"))
    outcome = xrate("in.stk", "-g", write("in.eg", text), "--variational", "--json", "fit.json")
    rates = np.linspace(1e-6, 20, 200_001)
    decay = np.exp(-4 * rates * 0.2 / 3)
    evidence = math.log(
        np.trapezoid(4 * rates * np.exp(-2 * rates) * ((1 + 3 * decay) / 16) ** 50 * ((1 - decay) / 16) ** 10, rates)
    )
    assert outcome.rounds == sorted(outcome.rounds)
    assert evidence - 0.2 < read_json()["free_energy"] < evidence


@pytest.mark.parametrize("search", [["--anneal"], ["--restarts", 3]])
def test_search_escapes_a_symmetric_start_and_repeats(xrate, search):
    classes = [
        rule("S", name, 0.45)
        + rule(name, f"{name}x {name}*")
        + rule(f"{name}*", "S")
        + chain(f"{name}x", policy="rind")
        for name in "AB"
    ]
    rows = ["a" * 150 + row for row in random_rows(np.random.default_rng(9), 150, 5, "cgt")]
    common = (
        write("in.stk", stockholm(rows, FIVE)),
        "-g",
        write("in.eg", grammar(*classes, rule("S", "", 0.1))),
        "-t",
        "out.eg",
        "-s",
    )
    searched = xrate(*common, *search).score()
    assert searched > xrate(*common).score() + 20
    assert searched == xrate(*common, *search).score()


def test_discriminative_training_makes_the_labels_likelier(xrate):
    write("true.eg", two_zones(np.random.default_rng(10)))
    simulated(xrate, "true.eg", 400)
    write("in.eg", two_zones(np.random.default_rng(11), "rind"))

    def conditional(*options):
        xrate("in.stk", "-g", "in.eg", "-t", "out.eg", *options)
        return (
            xrate("in.stk", "-g", "out.eg", "-s").score()
            - xrate("in.stk", "-g", "out.eg", "-s", "--ignore-annotation").score()
        )

    generative, free, held = (
        conditional(),
        conditional("--discriminative", "--penalty", 0.1),
        conditional("--discriminative", "--penalty", 1e5),
    )
    assert free > generative + 1
    assert held == pytest.approx(generative, abs=0.1)
    assert "needs alignments with a #=GC row ZONE" in xrate.error(
        "in.stk", "-g", "in.eg", "--discriminative", "--ignore-annotation"
    )


def test_impossible_alignments_are_named_and_never_all_skipped(xrate):
    write("in.eg", grammar(FROZEN_LOOP, chain("X", [0.5, 0.5, 0, 0], {"ac": 1, "ca": 1})))
    bad = stockholm(["aa", "ag", "ac"], extra="#=GF ID odd")
    warning = xrate(write("in.stk", stockholm("aac") + bad), "-g", "in.eg", "-t", "out.eg", "-noa").err
    assert "in.stk:11: odd is impossible under grammar test: row B, column 2" in warning
    assert "column 2" in xrate.error(write("in.stk", bad), "-g", "in.eg", "-t", "other.eg")
    assert not os.path.exists("other.eg")


def test_an_interrupt_leaves_a_grammar_to_resume_from(xrate):
    simulated(xrate, "m0", 30_000)
    script = "import signal; signal.signal(signal.SIGINT, signal.SIG_DFL); from xrate.cli.entry import xrate; xrate()"
    command = [sys.executable, "-c", script, "in.stk", "-p", "ecm", "-t", "out.eg", "-logfile", "log.txt"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        while child.poll() is None and not (os.path.exists("log.txt") and "#3" in Path("log.txt").read_text()):
            time.sleep(0.01)
        child.send_signal(signal.SIGINT)
        assert (child.wait(), child.stderr.read()) == (130, b"")
    first, second = map(float, re.findall(r"= (\S+) bits", Path("log.txt").read_text())[:2])
    assert xrate("in.stk", "-g", "out.eg", "-t", "out.eg", "-mr", 1).rounds[0] >= second > first


def test_the_training_log_holds_every_round(xrate):
    outcome = xrate(simulated(xrate, "hky85", 100), "-p", "hky85", "-tlog", "log.eg", "-mr", 3)
    scores = xrate("in.stk", "-g", "log.eg", "-s").markup("SC_sum")
    np.testing.assert_allclose([float(text.split()[0]) for text in scores], outcome.rounds, atol=2e-4)
    assert re.findall(r"em-update-iteration (\d)", Path("log.eg").read_text()) == list("0123")


def test_cherryml_can_run_and_read_a_fit(xrate):
    simulated(xrate, "lg", 200)
    xrate("in.stk", "in.stk", "-g", "aa-rev", "-t", "out.eg", "-log", 6, "-f", 3, "-mi", 0.000001)
    lines = [line for line in Path("out.eg").read_text().splitlines() if line.startswith("  (mutate (from (")]
    trained = load_file("out.eg").chains[0]
    expected = {(trained.space.tokens[i], trained.space.tokens[j]): rate for (i, j), rate in trained.rates.items()}
    assert {(line[17], line[26]): float(line.replace(")", "").split()[-1]) for line in lines} == expected
    assert len(expected) > 300


def test_compare_tests_nested_models(xrate):
    table = xrate(
        simulated(xrate, "k80", 1000),
        "-g",
        "jc69",
        "-g",
        "k80",
        "-g",
        "hky85",
        "--fit-branches",
        program="xrate-compare",
    ).out
    _, simple, middle, rich = (line.split() for line in table.splitlines())
    assert (middle[5], middle[7], rich[5], rich[7]) == ("jc69", "1", "k80", "3")
    assert float(middle[6]) == pytest.approx(2 * (float(middle[1]) - float(simple[1])), abs=1e-3)
    assert float(middle[8]) < 1e-6 < 0.01 < float(rich[8])
