"""The tape's values and slopes, against formulas worked by hand."""

import numpy as np
import pytest
from scipy import integrate, stats

from xrate.model.expression import CONST, POWER, PRODUCT, QUOTIENT, SUM
from xrate.model.tape import Tape

NAMES = ["a", "b", "c"]
EXPRESSIONS = [
    (PRODUCT, "a", "b", "a", 2.0, "c"),
    (QUOTIENT, (SUM, "a", "b", 1.0), "c"),
    (POWER, "b", 3.0),
    (PRODUCT, (CONST, "a"), "c"),
    "a",
    "a",
    7.0,
    ("gamma-class", "a", 2.0, 4.0),
    ("beta-quantile", "b", "c", 0.3),
    ("beta-share", "b", "c", 2.0, 5.0),
    ("fixation", "b", "c"),
    ("fixation", (PRODUCT, "a", "b"), (PRODUCT, "b", "a")),
]


def test_values():
    values = Tape(EXPRESSIONS, NAMES).run(np.array([2.0, 3.0, 5.0])).values
    assert values[:7] == pytest.approx([120, 1.2, 27, 10, 2, 2, 7])
    gamma = stats.gamma(2, scale=1 / 2)
    assert values[7] == pytest.approx(4 * integrate.quad(lambda x: x * gamma.pdf(x), *gamma.ppf([0.25, 0.5]))[0])
    assert stats.beta(3, 5).cdf(values[8]) == pytest.approx(0.3)
    assert values[9] == pytest.approx(np.diff(stats.beta(3, 5).cdf([0.2, 0.4]))[0])
    assert values[10:] == pytest.approx([np.log(5 / 3) / (1 - 3 / 5), 1])


def test_fixation_from_or_to_a_state_that_never_occurs():
    trace = Tape([("fixation", "a", "b"), ("fixation", "b", "a"), "b"], ["a", "b"]).run(np.array([0.0, 2.0]))
    assert trace.values.tolist() == [1, 0, 2]
    assert trace.pull_back(np.ones(3)).tolist() == [0, 1]


def test_slopes_agree_with_differences():
    tape = Tape(EXPRESSIONS, NAMES)
    point = np.array([0.7, 1.3, 2.1])
    seeds = np.random.default_rng(1).normal(size=len(EXPRESSIONS))
    differences = [(tape.run(point + step).values - tape.run(point - step).values) / 2e-5 for step in np.eye(3) * 1e-5]
    assert tape.run(point).pull_back(seeds) == pytest.approx(np.array(differences) @ seeds, rel=1e-6)


def test_one_trace_is_pulled_back_in_several_ways():
    trace = Tape([(PRODUCT, (CONST, "a"), "b")], ["a", "b"]).run(np.array([2.0, 3.0]))
    seeds = np.array([10.0])
    assert trace.pull_back(seeds, power=2).tolist() == [90, 40]
    assert trace.pull_back(seeds, through_const=False).tolist() == [0, 20]
    assert trace.pull_back(seeds).tolist() == [30, 20]


def test_a_slope_that_is_not_finite_is_zero():
    trace = Tape([(POWER, "a", 0.5), (PRODUCT, "b", 2.0)], ["a", "b"]).run(np.array([0.0, 1.0]))
    assert trace.pull_back(np.ones(2)).tolist() == [0, 2]


@pytest.mark.parametrize("units", [1, 3, 5])
def test_each_unit_gets_what_it_would_alone(units):
    random = np.random.default_rng(2)
    tape = Tape(EXPRESSIONS, NAMES)
    points = random.uniform(0.5, 3, (units, len(NAMES)))
    seeds = random.normal(size=(units, len(EXPRESSIONS)))
    together = tape.run(points)
    alone = [tape.run(point) for point in points]
    assert together.values == pytest.approx(np.array([trace.values for trace in alone]))
    slopes = [trace.pull_back(row) for trace, row in zip(alone, seeds, strict=True)]
    assert together.pull_back(seeds) == pytest.approx(np.array(slopes))


def test_a_tape_without_parameters():
    trace = Tape([2.0], []).run(np.empty((2, 0)))
    assert trace.values.tolist() == [[2], [2]]
    assert trace.pull_back(np.ones((2, 1))).shape == (2, 0)


@pytest.mark.parametrize("shape", [1e4, 1e5, 1e6])
def test_gamma_classes_of_a_large_shape(shape):
    """The Cornish-Fisher expansion gives the quantile 1 + z / sqrt(a) + (z^2 - 1) / 3a + O(a^-1.5)."""
    edges = stats.norm.ppf([1e-300, 0.25, 0.5, 0.75, 1 - 1e-16])
    first_order = -4 * np.diff(stats.norm.pdf(edges))
    second_order = -4 * np.diff(edges * stats.norm.pdf(edges)) / 3
    tape = Tape([("gamma-class", "a", float(number), 4.0) for number in (1, 2, 3, 4)], ["a"])
    trace = tape.run(np.array([shape]))
    slopes = [trace.pull_back(seeds)[0] for seeds in np.eye(4)]
    tolerance = 1 / shape + 2e-6
    assert trace.values - 1 == pytest.approx(first_order / shape**0.5 + second_order / shape, rel=tolerance, abs=0)
    assert slopes == pytest.approx(-first_order / 2 / shape**1.5 - second_order / shape**2, rel=tolerance, abs=0)
