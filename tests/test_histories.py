"""Simulated histories follow each branch's speed and each emission's own context."""

import math
from dataclasses import replace

import numpy as np
import pytest
from builders import FROZEN_LOOP, chain, grammar, load, read, rule, stockholm

from xrate.analysis.simulator import simulate, simulate_sequences

LINEAGES = """(hybrid-chain (terminal (H1 H2)) (row KIND)
  (components ((label plain) (terminal (P1 P2))) ((label marked) (terminal (M1 M2)))))"""


def share_that_differ(one, other):
    return np.mean([a != b for a, b in zip(one, other, strict=True)])


@pytest.mark.parametrize("has_context", [False, True])
def test_a_lineages_speed_multiplies_the_length_of_its_branches(has_context):
    """Each letter of a pair changes alone, as under Jukes and Cantor's model."""
    one_letter = (1 - np.eye(4)) / 3
    rates = np.kron(one_letter, np.eye(4)) + np.kron(np.eye(4), one_letter)
    rules = FROZEN_LOOP.replace("X", "H1 H2")
    if has_context:
        rules = rule("H1 S", "H1 H2 S*") + rule("S*", "S") + rule("S*", "")
    text = grammar(rules, chain("P1 P2", rates=rates), chain("M1 M2", rates=rates), LINEAGES)
    faster = replace(load(text), branch_speeds={("KIND", "marked"): 4.0})
    template = read(stockholm("aa", "(A:0.1,B:0.1)root;", "#=GS B KIND marked"))
    (drawn,) = simulate(faster, template, 1, 6000, seed=0)
    for name, length in (("A", 0.1), ("B", 0.4)):
        expected = -0.75 * math.expm1(-4 * length / 3)
        assert share_that_differ(drawn.rows["root"], drawn.rows[name]) == pytest.approx(expected, abs=0.025)
    assert drawn.tree.lengths[1:].tolist() == [0.1, 0.1]


def test_a_chain_may_be_read_with_context_in_one_rule_and_without_in_another():
    first_pair = rule("S", "P Q S*") + rule("S*", "T")
    next_letter = rule("P T", "P Q T*") + rule("T*", "")
    uniform = load(grammar(first_pair, next_letter, chain("P Q")))
    on_a_tree = [each.rows["A"] for each in simulate(uniform, read(stockholm("a", "(A:0)root;")), 200, None, seed=0)]
    alone = [next(iter(each.rows.values())) for each in simulate_sequences(uniform, 200, None, seed=0)]
    assert len({row[:2] for row in on_a_tree}) == 16
    assert len({row[:2] for row in alone}) == 16
