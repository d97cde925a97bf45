"""`xalign` and `xrate.align`, as users meet them, and the preset `repeats`."""

import gzip
import math
import re
from pathlib import Path

import numpy as np
import pytest
from builders import ROOT, write

import xrate as api
from xrate.analysis.aligner import family_run, multiple, pairs
from xrate.infer.tapes import envelopes, parses

TRNA = ROOT / "data/trna.fa"
PROTEINS = {
    "a": "MKTAYIAKQRQISFVKSHFSRQLEERLGLIEVQAPILSRVGDGTQDNLSG",
    "b": "MKTAYIAKQRQISFVKSHFSRQ-----GLIEVQAPILSRVGDGTQDNLSG",
    "c": "---AYVAKQRQLSFVKNHFSRQLEDRLGLIEVQAPLLSRVGDGTQD----",
    "d": "MRTAYIAKQRQISYVKSHFTRQLEERLGLIEVQ---LSRVGDGTQDNLSG",
}


def fasta(rows, path="in.fa"):
    return write(path, "".join(f">{name}\n{row.replace('-', '')}\n" for name, row in rows.items()))


def random_dna(rng, length):
    return "".join(rng.choice(list("ACGT"), length))


@pytest.fixture
def xalign(xrate):
    return lambda *words: xrate(*words, program="xalign")


@pytest.mark.parametrize("options", [[], ["-g", "wag"], ["-g", "triple"]])
def test_plain_gaps_are_put_right(xalign, options):
    found = xalign(fasta(PROTEINS), *options).alignment
    assert found.rows == PROTEINS
    assert sorted(found.tree.leaves_below(0)) == sorted(PROTEINS)
    for name, row in PROTEINS.items():
        assert [mark == "." for mark in found.gr[name]["PP"]] == [letter == "-" for letter in row]
    assert found.gc["PP_cons"][8:16] == "*" * 8


def test_files_come_out_in_order_each_under_its_own_preset(xalign):
    dna = fasta({"x": "ACGTTGCAAGGCTTAACG", "y": "ACGTTGCAGGCTTAACG"}, "dna.fa")
    files = [fasta(PROTEINS), TRNA, dna, fasta({"alone": "MKV"}, "one.fa")]
    assert [each.name for each in xalign(*files).alignments] == ["in", "trna", "dna", "one"]
    assert [each.grammar for each in api.align_each(files)] == ["pair-protein", "pair-rna", "pair-dna", "pair-protein"]
    assert xalign(*files, "--threads", 1).out == xalign(*files, "--threads", 3).out


def test_files_as_people_save_them_give_the_same(xalign):
    clean = xalign(fasta(PROTEINS)).out
    text = "".join(f">{name}\r\n{row[:20].lower()}\r\n\r\n{row[20:]}\r\n" for name, row in PROTEINS.items())
    Path("in.fa.gz").write_bytes(gzip.compress(b"\xef\xbb\xbf" + text.encode()))
    assert xalign("in.fa.gz").out == clean
    assert xalign(write("again.stk", clean)).out == clean


def test_masking_drops_the_doubtful_columns(xalign):
    whole = api.align(TRNA)
    masked = api.align(TRNA, mask=0.8)
    assert masked.columns.tolist() == np.flatnonzero(whole.column_confidence >= 0.8).tolist()
    assert 0 < masked.alignment.width < whole.alignment.width
    assert masked.alignment.rows == whole.alignment.with_columns(masked.columns).rows
    printed = xalign(TRNA, "--mask", 0.8, "--output-format", "fasta").out
    assert api.read_alignments(write("out.fa", printed))[0].rows == masked.alignment.rows


def test_scores_of_a_pair(xalign):
    rng = np.random.default_rng(1)
    one, other = random_dna(rng, 80), random_dna(rng, 80)
    null = ("--null", "jc69")
    related = xalign(fasta({"x": one, "y": one[:30] + one[34:]}), "-s", "-ms", *null, "--table", "pairs.tsv")
    assert related.score("max") < related.score("sum")
    assert related.score("odds") == pytest.approx(related.score("sum") + 2 * 156, abs=1e-3)
    assert related.score("odds") > 100
    assert float(Path("pairs.tsv").read_text().split()[-1]) == pytest.approx(related.score("odds"), abs=0.01)
    assert xalign(fasta({"x": one, "y": other}), *null).score("odds") < 0
    assert xalign("in.fa", "--null", "pair-dna").score("odds") == 0


def test_the_best_path_and_the_posteriors_of_a_pair():
    two = {name: PROTEINS[name] for name in "ab"}
    found = api.align(two, decode="best")
    assert found.alignment.rows == two
    posteriors = found.posteriors("b", "a")
    (match,) = posteriors[(posteriors["first"] == 35) & (posteriors["second"] == 40)]
    assert match["probability"] == pytest.approx(found.confidence[0, 40], abs=1e-5)
    assert match["probability"] > 0.95


def test_a_large_family_needs_only_some_pairs(monkeypatch):
    monkeypatch.setattr(pairs.Sampling, "of", lambda _: pairs.Sampling(2, 2))
    rows = {
        f"{name}{copy}": row[: 8 + copy] + "W" + row[9 + copy :] for name, row in PROTEINS.items() for copy in range(4)
    }
    found = api.align(rows)
    assert len(found.scores) < 60
    assert found.alignment.rows == rows


def test_the_guide_tree_is_that_of_average_linkage():
    from scipy.cluster.hierarchy import linkage, to_tree
    from scipy.spatial.distance import squareform

    distances = np.random.default_rng(2).random(45)
    members = {leaf: {leaf} for leaf in range(10)}
    clades = set()
    for kept, lost in multiple.average_linkage(squareform(distances)):
        members[kept] |= members.pop(lost)
        clades.add(frozenset(members[kept]))
    assert clades == {frozenset(node.pre_order()) for node in to_tree(linkage(distances, "average"), rd=True)[1][10:]}


def test_long_sequences_are_banded_and_lose_nothing_by_it(monkeypatch):
    rng = np.random.default_rng(3)
    one = random_dna(rng, 1500)
    other = one[100:500] + random_dna(rng, 300) + one[500:1000] + one[1040:]
    other = "".join(np.where(rng.random(len(other)) < 0.1, "A", list(other)))
    monkeypatch.setattr(parses, "_MOST_CELLS", 500_000)
    banded = api.align({"x": one, "y": other}, distance=0.1)
    monkeypatch.undo()
    monkeypatch.setattr(envelopes, "WHOLE_CELLS", math.inf)
    whole = api.align({"x": one, "y": other}, distance=0.1)
    assert banded.scores[0].summed == pytest.approx(whole.scores[0].summed, abs=0.05)
    assert banded.alignment.rows == whole.alignment.rows


def test_what_cannot_fit_is_refused(xrate, monkeypatch):
    rng = np.random.default_rng(4)
    unrelated = fasta({"x": random_dna(rng, 60_000), "y": random_dna(rng, 150_000)})
    assert "and the limit is" in xrate.error(unrelated, program="xalign")
    assert "too long to fold" in xrate.error(unrelated, "--structure", program="xalign")
    monkeypatch.setattr(family_run, "usable_memory", lambda: 10_000)
    assert "4 sequences of this length would need" in xrate.error(fasta(PROTEINS), program="xalign")


def test_codons_keep_their_frame_and_faults_are_marked(xrate, xalign):
    clean = dict(api.read_alignments(ROOT / "data/gene.stk")[0].rows)
    clean = {name: row[:240].upper() for name, row in clean.items()}
    rows = clean | {
        "human": clean["human"][:100] + clean["human"][101:],
        "mouse": clean["mouse"][:150] + "A" + clean["mouse"][150:],
        "dog": clean["dog"][:60] + "TAA" + clean["dog"][63:],
        "cow": clean["cow"][1:-1],
        "sheep": clean["sheep"][:30] + clean["sheep"][36:] + "TGA",
    }
    found = api.align(rows, codons=True)
    assert [each[:2] for each in found.disruptions] == [
        ("human", "frameshift"),
        ("mouse", "frameshift"),
        ("dog", "stop"),
    ]
    np.testing.assert_allclose([each.position for each in found.disruptions], [100, 150, 60], atol=8)
    for name, row in found.alignment.rows.items():
        assert row.replace("-", "").replace("!", "") == rows[name]
        assert all(row[start : start + 3].count("-") in (0, 3) for start in range(0, len(row), 3))
    assert found.alignment.rows["cow"].startswith("!" + clean["cow"][1:30])

    printed = xalign(fasta(rows), "--codons")
    assert ("dog", "STOP", "61") in printed.alignment.gs
    assert "marked in human, mouse, dog" in printed.err
    assert math.isfinite(xrate(write("out.stk", printed.out), "-p", "m0", "--mask-stops", "-s").score())
    assert not [each for each in api.align(rows, codons=True, genetic_code=6).disruptions if each.kind == "stop"]


def test_two_trnas_are_folded_into_a_cloverleaf(xalign):
    found = xalign(TRNA, "--structure").alignment
    assert re.fullmatch(r":?\({6,7}(,*<+_+>+){3}\){6,7}:+", found.gc["SS_cons"])


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", [], "in.fa: the file holds no sequence"),
        (">a\nACGT\n>a\nACGT\n", [], "in.fa:3: more than one row is named a"),
        (">a\nACGT\n>b\n--\n", [], "in.fa:4: sequence b is empty"),
        (">a\nMKLV\n>b\nMK\nL7\n", [], "in.fa:5: row b, column 4: '7' is not in"),
        (">a\nMKLV\n>b\nMKL\n", ["--codons"], "look like proteins"),
        (">a\nACG\n>b\nACGT\n", ["-g", "m0"], "sequence b has 4 letters"),
        (">a\nMKLV\n>b\nMKL\n", ["-g", "triple"], "needs at least 3 sequences"),
        (">a\nACG\n>b\nACG\n>c\nACG\n", ["-s"], "--table lists"),
        (">a\nACG\n>b\nACG\n", ["--codons", "--structure"], "only one of"),
        (">a\nMKLV\n>b\nMKL\n", ["--null", "lg"], "are not likelihoods"),
        (">a\nACG\n>b\nACG\n", ["--mask", "2"], "from 0 to 1"),
        (">a\nACG\n>b\nACG\n", ["--genetic-code", "2"], "for models of codons"),
        (">a\nACG\n>b\nACG\n", ["--discriminative"], "is for training"),
        (">a\nACG\n>b\nACG\n", ["in.fa", "--output-format", "fasta"], "holds only one alignment"),
        (">a\nACG\n>b\nACG\n", ["--table", "in.fa"], "an input"),
        (">a\nACG\n>b\nAC\n", ["-g", "pair-dna", "-t", "fit.eg"], "say --unaligned"),
    ],
)
def test_bad_input_gets_one_clear_error(xrate, text, options, cause):
    assert cause in xrate.error(write("in.fa", text), *options, program="xalign")
    assert Path("in.fa").read_text() == text


def test_a_bad_family_can_be_left_out(xrate):
    outcome = xrate.attempt(write("bad.fa", ">a\n"), TRNA, "--keep-going", program="xalign")
    assert (outcome.status, outcome.alignment.name) == (1, "trna")


def test_the_stored_grammars_score_as_they_did(xalign):
    found = xalign(TRNA, "-g", ROOT / "tests/stored/tapes/pair-0.4.eg", "-s", "--distance", 0.64)
    assert found.score() == pytest.approx(-149.0270, abs=1e-3)
    alternating = api.Alignments([api.Alignment({"row": "ryryry"})], unaligned=True)
    assert api.score(ROOT / "tests/stored/tapes/context-0.4.eg", alternating)[0] == pytest.approx(math.log(1 / 4))


def test_repeats_are_found_and_masked(xrate):
    rng = np.random.default_rng(5)
    flanks = [random_dna(rng, 300) for _ in range(3)]
    unit = random_dna(rng, 30)
    spaced = "".join(unit + random_dna(rng, length) for length in (34, 36, 33, 35, 36)) + unit
    sequence = flanks[0] + "GATTC" * 12 + flanks[1] + spaced + flanks[2]
    words = (fasta({"contig": sequence}), "-p", "repeats", "--unaligned")
    tandem, array = (line.split() for line in xrate(*words, "--bed", "-").out.splitlines())
    assert (tandem[3], array[3]) == ("tandem_repeat", "direct_repeat")
    spans = [int(each) for each in tandem[1:3] + array[1:3]]
    np.testing.assert_allclose(spans, [305, 360, 660 + 64, 660 + len(spaced)], atol=6)
    masked = "".join(xrate(*words, "--soft-mask").out.split()[1:])
    assert masked.upper() == sequence
    assert [place for place, letter in enumerate(masked) if letter.islower()] == [
        *range(*spans[:2]),
        *range(*spans[2:]),
    ]
