"""What a result must not depend on: the tree's unit or root, the order of the rows, its neighbours, an earlier run."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from builders import read_json, write

import xrate as api

SEEDS = range(3)
NAMES = "ABCDEFG"


def random_tree(rng, leaves=6):
    """Unrooted, with a name on every leaf and on nothing else."""
    parts = [f"{name}:{rng.uniform(0.03, 0.3):.4f}" for name in rng.permutation(list(NAMES[:leaves]))]
    while len(parts) > 3:
        joined = f"({parts.pop(rng.integers(len(parts)))},{parts.pop(0)})"
        parts.append(f"{joined}:{rng.uniform(0.03, 0.2):.4f}")
    return api.read_tree(f"({','.join(parts)});")


def drawn(preset, seed, columns=300, name="gene"):
    tree = random_tree(np.random.default_rng(seed))
    (alignment,) = api.simulate(preset, tree, columns=columns, seed=seed)
    return api.Alignment(dict(alignment.rows), tree, gf=(("ID", name),))


def scaled(alignment, factor):
    return alignment.with_tree(alignment.tree.with_lengths(alignment.tree.lengths * factor))


def shuffled(alignment, seed):
    order = np.random.default_rng(seed + 100).permutation(list(alignment.rows))
    return replace(alignment, rows={str(name): alignment.rows[name] for name in order})


def rerooted(alignment):
    """On each of the other inner nodes."""
    for node in range(1, len(alignment.tree)):
        if alignment.tree.children[node]:
            editable = api.EditableTree(alignment.tree)
            editable.root_at(node)
            yield alignment.with_tree(editable.tree())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("preset", ["hky85", "gtr-gamma", "m0", "lg", "rev"])
def test_training_finds_the_unit_of_the_tree(preset, seed):
    data = drawn(preset, seed)
    expected = api.train(preset, data).log_likelihood
    for factor in (1e-5, 300, 1e7):
        assert api.train(preset, scaled(data, factor)).log_likelihood == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("preset", ["hky85", "m1a", "lg:gamma=4"])
def test_fitted_lengths_do_not_depend_on_the_given_ones(preset, seed):
    data = drawn(preset, seed)
    expected = api.train(preset, data, fit_branches=True)
    for factor in (0, 1e-5, 300, 1e7, np.nan):
        found = api.train(preset, scaled(data, factor), fit_branches=True)
        assert found.log_likelihood == pytest.approx(expected.log_likelihood, abs=0.02)
        lengths = [fit.alignments[0].tree.lengths[1:].sum() for fit in (found, expected)]
        assert lengths[0] == pytest.approx(lengths[1], rel=0.02)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("preset", ["irrev", "pfold", "m0"])
def test_the_order_of_the_rows_does_not_matter(preset, seed):
    data = replace(drawn(preset, seed, 90), tree=None)
    first, second = (api.train(preset, each, max_rounds=3) for each in (data, shuffled(data, seed)))
    assert first.log_likelihood == pytest.approx(second.log_likelihood, abs=1e-6)
    assert api.score(preset, data) == pytest.approx(api.score(preset, shuffled(data, seed)), abs=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_it_does_not_matter_where_an_unrooted_tree_was_written_from(seed):
    data = drawn("hky85", seed)
    irreversible = api.train("irrev", drawn("hky85", seed + 10, 30)).grammar
    for grammar in (irreversible, "hky85", "lineage:branch=A,start.acceleration=3"):
        expected = api.score(grammar, data)
        assert api.score(grammar, list(rerooted(data))) == pytest.approx([expected[0]] * 3, abs=1e-8)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("preset", ["m0", "hky85", "pfold"])
def test_a_neighbour_in_the_file_changes_nothing(xrate, preset, seed):
    data = drawn("m0", seed, 90)
    neighbours = [replace(drawn("m0", seed + 10, 60, "bare"), tree=None), scaled(drawn("m0", seed + 20, 30, "long"), 9)]
    api.write_alignments(data, "alone.stk")
    api.write_alignments([neighbours[0], data, neighbours[1]], "all.stk")
    alone = xrate("alone.stk", "-p", preset, "-s", "--json", "alone.json")
    among = xrate("all.stk", "-p", preset, "-s", "--json", "all.json")
    assert alone.out in among.out
    assert read_json("all.json")["alignments"][1] == pytest.approx(read_json("alone.json")["alignments"][0])
    assert api.score(preset, "all.stk")[1] == api.score(preset, "alone.stk")[0]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("program", "source", "options"),
    [
        ("xrate", "rate-hmm", ["-p", "rate-hmm", "-s", "-c"]),
        ("xrate", "pfold", ["-p", "pfold", "-s", "-ar"]),
        ("xrate", "m2a", ["-p", "m2a", "-s"]),
        ("xfold", "pfold", ["-s"]),
        ("xprot", "lg", ["-s"]),
    ],
)
def test_a_run_on_its_own_output_gives_it_again(xrate, program, source, options, seed):
    api.write_alignments(drawn(source, seed, 60), "in.stk")
    first = xrate("in.stk", *options, program=program).out
    assert xrate(write("again.stk", first), *options, program=program).out == first


def test_a_prediction_is_never_taken_for_evidence_until_it_is_edited(xrate):
    api.write_alignments(drawn("rate-hmm", 0), "in.stk")
    outcome = xrate("in.stk", "-p", "rate-hmm", "-s")
    write("predicted.stk", outcome.out)
    fits = [api.train("rate-hmm", name).log_likelihood for name in ("in.stk", "predicted.stk")]
    assert fits[0] == fits[1]
    ((_, row),) = outcome.alignment.gc.items()
    write("edited.stk", Path("predicted.stk").read_text().replace(row, row[::-1]))
    edited = xrate("edited.stk", "-p", "rate-hmm", "-s")
    assert edited.score() < outcome.score() - 10
    assert "counts as given" in edited.err


def test_xfold_keeps_the_given_structure_through_any_number_of_runs(xrate):
    (data,) = api.read_alignments(Path(__file__).parents[1] / "data/hairpin.stk")
    given = "(((" + "." * (data.width - 6) + ")))"
    api.write_alignments(replace(data, gc={"SS_cons": given}), "in.stk")
    api.write_alignments(data, "bare.stk")
    first = xrate("in.stk", program="xfold")
    second = xrate(write("again.stk", first.out), program="xfold")
    for outcome in (first, second):
        assert outcome.alignment.gc["SS_cons"] == xrate("bare.stk", program="xfold").alignment.gc["SS_cons"]
        assert outcome.alignment.gc["GIVEN_SS_cons"] == given
        assert "of 3 given" in outcome.markup("AGREEMENT")[0]
    assert xrate("again.stk", "--constrain", program="xfold").alignment.gc["SS_cons"].startswith("(((")
    assert "--constrain needs a #=GC row SS_cons" in xrate.error("bare.stk", "--constrain", program="xfold")
