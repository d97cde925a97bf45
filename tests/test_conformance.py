"""The original's recorded results."""

import csv
import runpy
import shlex

import pytest


def row_of(table, number, total):
    """Cases go by number, so that each shows as skipped where the tables are absent."""
    with open(table) as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE, restval=""))
    assert len(rows) == total
    return rows[number]


@pytest.mark.parametrize("number", range(103))
def test_recorded_case(xrate, conformance, monkeypatch, number):
    """Through the suite's own checker, but in this process, which saves a start-up for each case."""
    check = runpy.run_path(str(conformance / "check.py"))["check"]
    monkeypatch.setitem(check.__globals__, "run", lambda _, words: xrate(*words).out)
    monkeypatch.chdir(conformance)
    check([], row_of("cases.tsv", number, 103))


@pytest.mark.parametrize("number", range(22))
def test_grammars_that_the_original_refuses(xrate, conformance, monkeypatch, number):
    monkeypatch.chdir(conformance)
    row = row_of("unloadable.tsv", number, 22)
    verdict = row["should_load"]
    if verdict.startswith("yes"):
        outcome = xrate(*shlex.split(row["input"]), "-g", row["grammar"], "-s", "-noa")
        tolerance = 0.001 * len(outcome.alignment.rows) * outcome.alignment.width + 0.05
        assert outcome.score() == pytest.approx(float(row["sum_bits_after_repair"]), abs=tolerance)
    elif verdict.startswith("no"):
        expected = (
            "no (grammar ...)" if "no grammar" in verdict else "XMN" if "XMN" in row["why_dart_refuses"] else "lambda"
        )
        assert expected in xrate.error("inputs/dna.stk", "-g", row["grammar"])
    elif "wrap the chain" in verdict:
        assert -1000 < xrate("inputs/codon_plain.stk", "-g", row["grammar"], "-s").score() < -100
    else:
        assert "HMM" in xrate("--check", "-g", row["grammar"]).out


def test_the_exact_scores_of_the_papers_figure(xrate, conformance):
    outcome = xrate(conformance / "inputs/pp_tree.stk", "-g", conformance / "grammars/prot3.eg", "-s")
    assert (outcome.score("max"), outcome.score()) == pytest.approx((-351.583, -343.631), abs=6e-4)
