"""What the commands write besides Stockholm, and what happens when they cannot."""

import json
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


@pytest.mark.parametrize(
    "words",
    [
        (DATA / "gene.stk", "-p", "hky85", "--json"),
        (DATA / "gene.stk", "-p", "hky85", "-x"),
        (DATA / "gene.stk", "--write-trees"),
        (DATA / "hairpin.stk", "-p", "pfold", "-c", "-gff"),
        (DATA / "hairpin.stk", "-p", "pfold", "--pairs"),
        (DATA / "gene.stk", DATA / "gene.stk", "-p", "m2a", "-wig"),
        (*GENOME, "-p", "conserved", "-x"),
    ],
    ids=lambda words: words[-1],
)
def test_an_output_has_stdout_to_itself(xrate, words):
    xrate(*words, "out")
    assert xrate(*words, "-").out == Path("out").read_text()


def test_alignments_that_are_asked_for_follow_another_output(xrate):
    tree, alignment = xrate(DATA / "gene.stk", "--write-trees", "-", "-s").out.split("\n", 1)
    assert tree.endswith(";")
    assert alignment == xrate(DATA / "gene.stk", "-s").out


def test_a_comparison_prints_only_its_json(xrate):
    outcome = xrate(DATA / "gene.stk", "-g", "jc69", "-g", "hky85", "-mr", 1, "--json", "-", program="xrate-compare")
    assert [fit["grammar"] for fit in json.loads(outcome.out)] == ["jc69", "hky85"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--check", "-t", "out.eg"), "-t does not go with --check"),
        (("--check", "--fix", "absent=1"), "absent"),
        (("-pi", 1), "-pi is for training"),
        (("-p", "pfold", "--gamma", 2, "-noa"), "does not write"),
        (("-p", "pfold", "--dot-bracket", "-noa"), "does not go with -noa"),
        (("-p", "eco", "--mask-stops"), "--mask-stops is for"),
        (("-p", "hky85:gamma"), "NAME=VALUE"),
        (("--unaligned", "-bmin", 1), "have no tree"),
        (("-logfile", "-"), "a log needs a file"),
        (("--examples", "here"), "takes no alignment"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(xrate, words, message):
    assert message in xrate.error(DATA / "hairpin.stk", *words)


def test_options_that_have_a_use_are_taken(xrate):
    write("in.stk", stockholm(["aaatgaccc", "aagtggccc", "aaatgaccg"]))
    assert xrate("in.stk", "-obl", "-mi", 0.01, "-f", 2).alignment.tree
    assert xrate("in.stk", "-p", "hky85", "--null", "m0", "--genetic-code", 2).markup("SC_odds")
    assert xrate(DATA / "trna.fa", "--unaligned", "--output-format", "fasta").out.count(">") == 2
    assert "free parameters: 5" in xrate("--check", "-p", "hky85").out
    assert "free parameters: 4" in xrate("--check", "-p", "hky85", "--fix", "kappa").out


def test_a_path_with_a_colon_takes_settings_and_is_never_overwritten(xrate):
    os.mkdir("run:k=1")
    xrate(DATA / "gene.stk", "-p", "hky85", "-x", "run:k=1/m.eg")
    with_kappa = xrate(DATA / "gene.stk", "-p", "hky85", "--start", "kappa=5", "-s").score()
    assert xrate(DATA / "gene.stk", "-g", "run:k=1/m.eg:start.kappa=5", "-s").score() == with_kappa
    message = xrate.error(DATA / "gene.stk", "-g", "run:k=1/m.eg:set=A::B", "--json", "run:k=1/m.eg")
    assert "also an input grammar" in message


def test_a_run_on_its_own_output_is_the_same_when_it_made_the_tree(xrate):
    first = xrate(DATA / "pp.stk", "-p", "prot3").out
    assert xrate(write("again.stk", first), "-p", "prot3").out == first


def test_labels_are_evidence_even_when_the_inputs_rows_are_not(xrate):
    write("known.bed", "chr1\t5010\t5100\n")
    words = *GENOME, "-p", "conserved", "-s", "--labels", "known.bed"
    assert xrate(*words, "--ignore-annotation").score() == xrate(*words).score() < xrate(*words[:-2]).score()


def test_a_stop_codon_before_padding_is_final(xrate):
    with_gaps = xrate(write("in.stk", stockholm(["aaaccctaa", "aagccctga", "aaatag---"])), "-p", "m0", "-s").score()
    write("in.stk", stockholm(["aaaccctaa", "aagccctga", "aaatag???"]))
    assert xrate("in.stk", "-p", "m0", "-s").score() == with_gaps


def test_a_final_stop_codon_is_dropped_for_a_tree_grammar_too(xrate):
    write("in.stk", stockholm(["aaaccctaa", "aagccctga", "aaacgctag"]))
    assert xrate("in.stk", "-p", "hky85", "-e", "m0").alignment.width == 6


def test_a_figure_is_not_constrained_by_nothing(xrate):
    words = "arcs", DATA / "hairpin.stk", "-g", "pfold", "--constrain", "-o", "out.svg"
    assert "--constrain needs a #=GC row" in xrate.error(*words, program="xrate-plot")


def test_the_ancestors_of_rna_are_rna_in_fasta(xrate):
    write("in.stk", stockholm(["ACGU"] * 3))
    assert set(xrate("in.stk", "-ar", "--output-format", "fasta").out.split()[1::2]) == {"ACGU"}


def test_simgram_takes_the_tree_of_a_phast_model(xrate):
    xrate("-p", "hky85", *GENOME, "--write-model", "out.mod")
    assert "human" in xrate("-g", "out.mod", "--columns", 5, program="simgram").alignment.rows
