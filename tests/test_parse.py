"""The parsers against a list of all parses."""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pytest
from builders import (
    chain,
    grammar,
    infer,
    label,
    load,
    random_chain,
    random_rows,
    read,
    rule,
    stems,
    stockholm,
    two_zones,
)
from oracles import all_parses


def mixed_widths(rng, side):
    """One- and two-column emissions with context and complements, and a rule of weight zero."""

    def emit(name, terminals, context=""):
        if side == "left":
            return rule(f"{context} {name}", f"{context} {terminals} {name}*")
        return rule(f"{name} {context}", f"{name}* {terminals} {context}")

    sources = ["S", "One*", "Two*", "Seen*"]
    targets = ["One", "Two", "Seen", ""]
    weights = {pair: rng.random() for pair in product(sources, targets)}
    weights["Seen*", "Seen"] = 0
    return grammar(
        *(rule(source, target, weight) for (source, target), weight in weights.items()),
        emit("One", "~X") + emit("Two", "~Q P") + emit("Seen", "Q", "P"),
        random_chain("X", rng) + random_chain("P Q", rng),
    )


def outer_context(rng):
    return grammar(
        rule("S", "Stack", 0.5) + rule("S", "U", 0.3) + rule("S", "", 0.2),
        rule("P Stack", "P Stack* Q") + rule("Stack*", "S") + rule("U", "X U*") + rule("U*", "S"),
        random_chain("X", rng) + random_chain("P Q", rng),
    )


def bounded_stems(rng):
    return stems(rng, "(nonterminal (name S)) (nonterminal (name P) (minlen 3) (maxlen 5))")


class Case(NamedTuple):
    make_grammar: Callable
    labels: dict | None = None
    band: int | None = None


CASES = {
    "hmm": Case(two_zones),
    "hmm with partial labels": Case(two_zones, labels={"ZONE": "f..s..."}),
    "left widths": Case(partial(mixed_widths, side="left")),
    "right widths": Case(partial(mixed_widths, side="right")),
    "both sides": Case(outer_context),
    "scfg": Case(stems),
    "scfg with partial labels": Case(stems, labels={"SS": ".<..._."}),
    "scfg in a band": Case(stems, band=3),
    "scfg in no band at all": Case(stems, band=0),
    "scfg with bounds": Case(bounded_stems),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_sums_maxima_and_posteriors_match_enumeration(case):
    rng = np.random.default_rng(3)
    text = case.make_grammar(rng)
    data = stockholm(random_rows(rng, 7, letters="acgtacgtr-"), **(case.labels or {}))
    parses = all_parses(load(text), read(data), case.band)
    total = sum(parse.weight for parse in parses)
    best = max(parses)
    inference = infer(text, data, case.band)
    assert inference.inside.log_weight == pytest.approx(math.log(total), abs=1e-10)
    assert inference.best.log_weight == pytest.approx(math.log(best.weight), abs=1e-10)

    spans = inference.spans
    states = inference.machine.states

    def node(state, cell):
        return states[state].name, spans.starts[cell], spans.ends[cell]

    assert tuple(map(node, inference.parse.states, inference.parse.cells)) == best.nodes

    expected = Counter()
    for parse in parses:
        expected.update(dict.fromkeys(parse.nodes, parse.weight / total))
    for state in range(1, len(states)):
        for cell, posterior in enumerate(inference.posteriors(states[state].name), spans.lower[state]):
            assert posterior == pytest.approx(expected[node(state, cell)], abs=1e-10)


@pytest.mark.parametrize("make", [two_zones, stems])
def test_deep_alignments_have_normalised_posteriors(make):
    rng = np.random.default_rng(4)
    rows = {f"t{leaf}": row for leaf, row in enumerate(random_rows(rng, 45, 1500))}
    inference = infer(make(rng), stockholm(rows, f"({','.join(f'{name}:0.02' for name in rows)});"))
    assert inference.inside.log_weight < -50_000
    by_column = np.zeros(45)
    for state, emission in inference.model.emissions.items():
        for slot in emission.emitted:
            by_column += inference.column_posteriors(state, slot)
    np.testing.assert_allclose(by_column, 1, atol=1e-8)


def test_a_state_that_is_far_behind_at_both_ends_can_still_win():
    """Two models of the whole alignment. One scale for each column would lose the better, in both directions."""
    loops = []
    for name in "AC":
        loops += [rule("S", name, 0.5), rule(name, f"{name}x {name}*"), rule(f"{name}*", name), rule(f"{name}*", "")]
    text = grammar(*loops, chain("Ax", [0.7, 0.1, 0.1, 0.1]), chain("Cx", [0.1, 0.7, 0.1, 0.1]))
    inference = infer(text, stockholm(["a" * 1000 + "c" * 3000 + "a" * 1000], tree="A;"))
    assert inference.inside.log_weight == pytest.approx(math.log(0.5) + 2000 * math.log(0.1) + 3000 * math.log(0.7))


def test_a_null_cycle_equals_its_closed_form():
    emitters = rule("A", "X A*") + rule("A*", "") + rule("B", "X B*") + rule("B*", "") + chain("X")
    cycle = rule("N", "M", 0.6) + rule("N", "A", 0.1) + rule("M", "N", 0.5) + rule("M", "M", 0.2) + rule("M", "B", 0.3)
    inference = infer(grammar(cycle, emitters), stockholm(["a"], tree="A;"))
    from_n = (0.1 + 0.6 * 0.3 / 0.8) / (1 - 0.6 * 0.5 / 0.8)
    assert math.exp(inference.inside.log_weight) == pytest.approx(0.25 * from_n)
    assert math.exp(inference.best.log_weight) == pytest.approx(0.25 * 0.6 * 0.3)
    assert inference.posteriors("M")[-1] == pytest.approx(1 - 0.1 / from_n)


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        (rule("S", "S", 1) + rule("S", "", 1), "null cycle through S has weight 1 or more"),
        (rule("S", "B", 0.2) + rule("S", "", 0.5) + rule("B", "S S"), "bifurcation B can return to itself"),
        (rule("S", "X S*") + rule("S*", "S"), "no parse from the start symbol S can ever end"),
    ],
)
def test_grammars_with_no_finite_answer_are_refused(rules, cause):
    with pytest.raises(ValueError, match=cause):
        infer(grammar(rules, chain("X")), stockholm(["a", "a", "a"])).inside.count()


def test_sum_from_adds_only_its_own_alternatives():
    ways = []
    for name, weight in (("A", 0.3), ("B", 0.5)):
        ways += [rule("S", name, weight), rule(name, f"X {name}*"), rule(f"{name}*", "")]
    inference = infer(grammar("(nonterminal (name S) (sum-from))", *ways, chain("X")), stockholm(["a"], tree="A;"))
    assert math.exp(inference.best.log_weight) == pytest.approx(0.8 * 0.25)
    assert [inference.machine.states[state].name for state in inference.parse.states] == ["S", "B"]


def test_a_fold_string_forces_its_pairs():
    rng = np.random.default_rng(8)
    text = stems(rng, "(fold-string-tag FOLD)")
    rows = random_rows(rng, 7)
    parses = all_parses(load(text), read(stockholm(rows)))
    expected = sum(weight for weight, nodes in parses if ("P", 1, 6) in nodes)
    assert infer(text, stockholm(rows, FOLD=".[...].")).inside.log_weight == pytest.approx(math.log(expected))


def test_probabilistic_labels_are_evidence_only_when_given():
    noisy = "(annotate (row R) (emit (label (h)) (prob 0.75)) (emit (label (l)) (prob 0.25)))"
    text = grammar(rule("S", "X S*", more=noisy), rule("S*", "S"), rule("S*", ""), chain("X"))
    blind = infer(text, stockholm(["aaa"], "A;"))
    seen = infer(text, stockholm(["aaa"], "A;", R="l.h"))
    assert seen.inside.log_weight - blind.inside.log_weight == pytest.approx(math.log(0.25 * 0.75))
    assert blind.labels()["R"] == "hhh"
    assert seen.labels()["R"] == "lhh"


def test_the_gap_model_weighs_insertions_deletions_and_repeats():
    model = "(gap-model (extend-prob 0.3) (end-prob 0.6) (insert-rate 0.2) (delete-rate 0.5))"
    plain = rule("S*", "S", 0.9) + rule("S*", "", 0.1) + chain("X")
    data = stockholm(["aaa", "aa-", "--a"])
    without = infer(grammar(rule("S", "X S*"), plain), data).inside.log_weight
    inserted = (1 - math.exp(-0.2 * 0.65)) * 0.05 / 0.65 * math.exp(-0.5 * 0.3)
    deleted = math.exp(-0.2 * 0.65) * math.exp(-0.5 * 0.45) * (1 - math.exp(-0.5 * 0.2))
    expected = inserted * (0.3 + 0.6 * 0.9 * inserted) * 0.6 * 0.9 * deleted * 0.6 * 0.1
    found = infer(grammar(rule("S", "X S*", more=model), plain), data).inside.log_weight
    assert found - without == pytest.approx(math.log(expected / (0.9 * 0.9 * 0.1)))


def test_an_alignment_of_no_columns_takes_the_empty_parse():
    text = grammar(
        rule("S", "", 0.25),
        rule("S", "E", 0.75),
        rule("E", "X E*", more=label("R", "X", "e")),
        rule("E*", "S"),
        chain("X"),
    )
    inference = infer(text, stockholm(["", "", ""]))
    assert inference.inside.log_weight == pytest.approx(math.log(0.25))
    assert inference.labels() == {"R": ""}
