"""The library of substitution models, against peers' recorded fits."""

import csv
import math
from pathlib import Path

import numpy as np
import pytest
from builders import FIVE, ROOT, read_json, stockholm, write


def table(shared, name):
    with open(shared / "data/codon" / name) as file:
        return list(csv.DictReader(file, delimiter="\t"))


def fit(xrate, path, preset, *options):
    outcome = xrate(path, "-p", preset, "--fit-branches", "-t", "fit.eg", "--json", "fit.json", *options)
    return read_json(), outcome


def test_m0_agrees_with_codeml(xrate, shared):
    for row in table(shared, "reference.tsv"):
        found, outcome = fit(
            xrate, shared / f"data/codon/{row['name']}.stk", "m0", "--genetic-code", row["genetic_code"]
        )
        assert found["log_likelihood"] == pytest.approx(float(row["lnL"]), abs=0.005)
        assert [found["params"][name] for name in ("kappa", "omega")] == pytest.approx(
            [float(row["kappa"]), float(row["omega"])], rel=0.003
        )
        branches = len(outcome.alignment.tree) - 1
        assert found["free_parameters"] == branches + len(["kappa", "omega"]) + 3 * 3  # F3x4


def test_site_models_agree_with_codeml(xrate, shared):
    for row in table(shared, "sites.tsv"):
        found, _ = fit(xrate, shared / f"data/codon/{row['name']}.stk", row["model"].lower())
        assert found["log_likelihood"] == pytest.approx(float(row["lnL"]), abs=0.002)


# IQ-TREE 2.0.7 on data/gene.stk, with the same topology, -eps 1e-6 and -blmin 1e-8.
@pytest.mark.parametrize(
    ("preset", "recorded"),
    [
        ("jc69", -2309.4572),
        ("k80", -2294.0378),
        ("f81", -2298.9572),
        ("hky85", -2284.9974),
        ("gtr", -2283.6295),
        ("rev", -2283.6295),
        ("gtr-gamma", -2239.0186),
    ],
)
def test_nucleotide_models_agree_with_iqtree(xrate, preset, recorded):
    assert fit(xrate, ROOT / "data/gene.stk", preset)[0]["log_likelihood"] == pytest.approx(recorded, abs=0.01)


# IQ-TREE 2.0.7 on data/pp.stk, likewise.
@pytest.mark.parametrize(
    ("preset", "recorded"),
    [
        ("wag", -236.3377),
        ("lg", -234.2973),
    ],
)
def test_protein_models_agree_with_iqtree(xrate, preset, recorded):
    assert fit(xrate, ROOT / "data/pp.stk", preset)[0]["log_likelihood"] == pytest.approx(recorded, abs=0.01)


def draw(xrate, preset, columns, replacements, *options):
    xrate(write("tiny.stk", stockholm(["acgcgagtctac"] * 5, FIVE)), "-p", preset, "-x", "true.eg", *options)
    text = Path("true.eg").read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    return xrate("-g", write("true.eg", text), "-t", write("t.nwk", FIVE), "--columns", columns, program="simgram")


def test_selected_sites_get_high_posteriors(xrate):
    calm, wild = (draw(xrate, "m0", 450, {"(omega 0.4": f"(omega {omega}"}).alignment.rows for omega in (0.05, 8))
    _, outcome = fit(xrate, write("in.stk", stockholm({name: calm[name] + wild[name] for name in calm}, FIVE)), "m2a")
    lines = outcome.markup("WIG")
    posteriors = np.array(lines[lines.index("track type=wiggle_0 name=positive_selection") + 2 :], float)
    assert posteriors[:450].mean() < 0.15 < 0.8 < posteriors[450:].mean()


@pytest.mark.parametrize(
    ("preset", "name", "old", "options"),
    [("branch", "omega_foreground", 0.4, ["--set", "clade=A::B"]), ("cpg", "cpg", 2, [])],
)
def test_special_parameters_are_recovered(xrate, preset, name, old, options):
    drawn = draw(xrate, preset, 9000, {f"({name} {old}": f"({name} {old * 4}"}, *options)
    xrate(write("in.stk", drawn.out), "-p", preset, "-t", "fit.eg", "--json", "fit.json", *options)
    assert read_json()["params"][name] == pytest.approx(old * 4, rel=0.2)


def test_site_profiles_learn_each_column(xrate):
    xrate(write("in.stk", stockholm(["wk"] * 5, FIVE)), "-p", "site-profiles", "-t", "fit.eg", "--json", "fit.json")
    found = read_json()["params"]
    assert min(found["pi_1_w"], found["pi_2_k"]) > 0.4 > found["pi_1_k"]


@pytest.mark.parametrize("options", [[], ["-s", "-noa"], ["--fit-branches"]])
@pytest.mark.parametrize("tree", ["(A:0.1,B:0.1,C:0.1);", "(A,B,C);", None])
def test_codon_faults_name_their_row_and_column(xrate, tree, options):
    stop = stockholm(["atgaaacctggc", "atgaaatgaggc", "atgaaacctggc"], tree)
    assert "row B, column 7: the grammar has no state for 'tga'" in xrate.error(
        write("in.stk", stop), "-p", "m0", *options
    )
    assert math.isfinite(xrate("in.stk", "-p", "m0", "--genetic-code", 2, "-s").score())
    ragged = stockholm(["atgaaacc"] * 3, tree)
    assert "row A, column 7: 2 columns are left over" in xrate.error(write("in.stk", ragged), "-p", "m8", *options)


@pytest.mark.parametrize(("preset", "count"), [("ecm", 1889), ("ecm-single", 322)])
def test_empirical_codon_models_have_the_papers_sizes(xrate, preset, count):
    """The paper leaves out the overall rate."""
    assert f"free parameters: {count + 1}\n" in xrate("--check", "-p", preset).out
