"""What the commands write besides Stockholm, and what happens when they cannot."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from builders import FROZEN_LOOP, ROOT, chain, grammar, read_json, stockholm, write

import xrate as api

DATA = ROOT / "data"
GENOME = DATA / "genome.maf", "--newick", DATA / "genome.nwk"


@pytest.mark.skipif(not shutil.which("gt"), reason="needs GenomeTools")
@pytest.mark.parametrize(
    "words",
    [
        (DATA / "hairpin.stk", DATA / "hairpin.stk", "-p", "pfold", "-c"),
        (DATA / "hairpin.stk", "-p", "pfold", "-pp", "-mpp", 0.5),
        (DATA / "hairpin.stk", "-p", "rna-scan"),
        (DATA / "pp.stk", "-p", "prot3", "-c"),
        (DATA / "bacterium.fa", "--unaligned", "-p", "overlap"),
        (*GENOME, "-p", "conserved"),
        (*GENOME, "-p", "rate-hmm"),
        (*GENOME, "-p", "exons"),
        (*GENOME, "-p", "accelerated", "--set", "clade=mouse::rat"),
    ],
    ids=lambda words: words[words.index("-p") + 1],
)
def test_gff_files_are_valid(xrate, words):
    xrate(*words, "-gff", "out.gff")
    checked = subprocess.run(["gt", "gff3validator", "-typecheck", "so", "out.gff"], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr


def test_a_fit_ends_with_its_estimates(xrate):
    outcome = xrate(DATA / "gene.stk", "-p", "m0", "--fit-branches", "--json", "fit.json")
    *_, heading, _, kappa, omega = outcome.err.splitlines()
    assert heading == f"m0: log-likelihood {read_json()['log_likelihood']:.4f} nats, with 22 free parameters"
    assert (kappa.split()[0], omega) == ("kappa", f"  omega = {read_json()['params']['omega']:.6g}")


@pytest.mark.parametrize("format", ["fasta", "a2m", "clustal", "phylip", "nexus"])
def test_other_formats_hold_the_rows(xrate, format):
    write("out", xrate(DATA / "gene.stk", "--output-format", format).out)
    assert api.read_alignments("out")[0].rows == api.read_alignments(DATA / "gene.stk")[0].rows


def test_ancestors_can_be_written_as_fasta(xrate):
    write("in.stk", stockholm(["acgt", "acgt", "acga"], "((A:0.1,B:0.1)AB:0.1,C:0.5)top;"))
    write("out.fa", xrate("in.stk", "-ar", "--output-format", "fasta").out)
    rows = api.read_alignments("out.fa")[0].rows
    assert (rows["C"], rows["AB"].lower(), rows["top"].lower()) == ("acga", "acgt", "acgt")


def test_a_format_that_would_lose_results_is_refused(xrate):
    write("two.stk", stockholm("aaa") * 2)
    assert "only one alignment" in xrate.error("two.stk", "--output-format", "fasta")
    assert "needs Stockholm" in xrate.error(DATA / "gene.stk", "--output-format", "fasta", "-s")


@pytest.mark.parametrize(("preset", "data", "name"), [("gtr", "gene.stk", "out.mod"), ("aa-rev", "pp.stk", "out.dat")])
def test_a_written_model_gives_the_likelihood_of_its_fit(xrate, preset, data, name):
    fitting = "--fit-branches", "-mr", 5, "--json", "fit.json"
    xrate(DATA / data, "-p", preset, *fitting, "--write-model", name, "--write-trees", "t.nwk")
    tree = [] if name.endswith(".mod") else ["--newick", "t.nwk"]
    xrate(DATA / data, "-g", name, *tree, "--json", "again.json")
    assert read_json("again.json")["log_likelihood"] == pytest.approx(read_json()["log_likelihood"], abs=0.01)


def test_a_genome_takes_the_tree_of_a_phast_model(xrate):
    xrate(*GENOME, "-p", "hky85", "-t", "out.eg", "--write-model", "out.mod", "--json", "fit.json")
    xrate(GENOME[0], "-g", "out.mod", "--json", "again.json")
    assert read_json("again.json")["log_likelihood"] == pytest.approx(read_json()["log_likelihood"], abs=0.01)


def test_a_model_that_cannot_be_written_is_refused_before_it_is_trained(xrate):
    outcome = xrate.attempt(DATA / "hairpin.stk", "-p", "pfold", "-t", "out.eg", "--write-model", "out.dat")
    assert (outcome.status, outcome.rounds, os.listdir()) == (1, [], [])


def test_stop_codons_at_the_end_are_dropped_and_inner_ones_can_be_masked(xrate):
    plain = xrate(write("plain.stk", stockholm(["aaaccc", "aagccc", "aaa***"])), "-p", "m0", "-s").score()
    assert xrate(write("in.stk", stockholm(["aaaccctaa", "aagccctga", "aaatag---"])), "-p", "m0", "-s").score() == plain
    write("in.stk", stockholm(["aaaccc", "aagccc", "taaccc"]))
    masked = xrate("in.stk", "-p", "m0", "-s", "--mask-stops")
    assert "1 inner stop codon" in masked.err
    assert (
        masked.score() == xrate(write("plain.stk", stockholm(["aaaccc", "aagccc", "***ccc"])), "-p", "m0", "-s").score()
    )


def test_the_examples_are_copied_out_and_never_over_other_files(xrate):
    xrate("--examples", "here")
    assert Path("here/gene.stk").read_text() == (DATA / "gene.stk").read_text()
    xrate("--examples", "here")
    write("here/gene.stk", "mine")
    assert "in the way" in xrate.error("--examples", "here")
    assert Path("here/gene.stk").read_text() == "mine"


def test_many_impossible_alignments_get_a_few_warnings_and_a_count(xrate):
    write("in.stk", stockholm("aag") * 100)
    write("in.eg", grammar(FROZEN_LOOP, chain("X", [0.5, 0.5, 0, 0], {"ac": 1, "ca": 1})))
    *first, last = xrate("in.stk", "-g", "in.eg", "-s").err.splitlines()
    assert (len(first), last) == (3, "WARNING: in all, 100 alignments are impossible")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_log_that_cannot_be_written_is_one_error(xrate):
    message = xrate.error(DATA / "gene.stk", "-p", "hky85", "-t", "out.eg", "-logfile", "/dev/full")
    assert message == "/dev/full: cannot write the messages: No space left on device"


def test_unbuffered_output_that_is_cut_short_is_an_error(xrate):
    write("in.stk", stockholm(["a" * 50_000] * 3))
    script = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)); import xrate.__main__"
    xrate("in.stk")  # the kernels must be in the cache, which the limit would not let them reach
    with open("out", "w") as out:
        done = subprocess.run([sys.executable, "-u", "-c", script, "in.stk"], stdout=out, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"ERROR: cannot write the output: File too large\n")
