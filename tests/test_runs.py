"""Runs that go wrong, or are stopped, lose nothing."""

import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from builders import LOOP, ROOT, UNIFORM, chain, grammar, load_file, random_rows, read_json, stockholm, write

from xrate.cli import bars
from xrate.cli.entry import run

GOOD = ["atgaaacccggg", "atgaaaccaggg", "atgaagcccggt"]


def family(name, rows=GOOD, *tree, **gc):
    return stockholm(rows, *tree, extra=f"#=GF ID {name}", **gc)


def start(*words, **options):
    """A command as its own process, which hears Ctrl-C even if the tests run in the background."""
    settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    script = "import signal; signal.signal(signal.SIGINT, signal.SIG_DFL); from xrate.cli.entry import xrate; xrate()"
    return subprocess.Popen([sys.executable, "-c", script, *map(str, words)], **settings)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


BAD_FAMILIES = {
    "reading": (family("bad", ["acgu", "acg", "acgu"]), ["-p", "hky85"], "has 3 columns"),
    "a letter": (family("bad", ["acj"] * 3, None), ["-p", "m0"], "'j' is not in the grammar's"),
    "names": (family("bad", GOOD, "(A:1,B:1,D:1);"), ["-p", "hky85"], "disagree"),
    "tree fitting": (family("bad", ["atgtaaccc"] * 3, None), ["-p", "ecm-single"], "column"),
    "-nonj": (family("bad", GOOD, None), ["-p", "hky85", "-nonj"], "-nonj forbids"),
    "annotation": (family("bad", SS_cons="<<<......>>."), ["-p", "rna-structure"], "do not balance"),
    "training": (family("bad", ["atgtaaccc"] * 3), ["-p", "ecm-single", "--fit-branches", "-mr", 1], "column"),
}


@pytest.mark.parametrize("step", BAD_FAMILIES)
def test_keep_going_names_the_bad_alignment_and_finishes_the_rest(xrate, step):
    bad, options, cause = BAD_FAMILIES[step]
    before, after = family("one") + family("two"), family("three") + family("four")
    write("in.stk", before + bad + after)
    assert cause in xrate.error("in.stk", "-s", *options)
    outcome = xrate.attempt("in.stk", "-s", "--keep-going", "-q", *options)
    named, count = outcome.err.splitlines()
    assert (outcome.status, count) == (1, "ERROR: 1 alignment was left out")
    assert named.startswith("ERROR: in.stk:") and cause in named and ("bad" in named or step == "reading")
    assert [each.name for each in outcome.alignments] == ["one", "two", "three", "four"]
    assert outcome.out == xrate(write("in.stk", before + after), "-s", *options).out


def test_keep_going_completes_the_files_and_is_silent_if_all_is_well(xrate):
    write("in.stk", family("one") + family("bad", ["acj"] * 3) + family("two"))
    assert xrate.attempt("in.stk", "--keep-going", "-t", "out.eg", "--json", "fit.json").status == 1
    assert [each["id"] for each in read_json()["alignments"]] == ["one", "two"] and load_file("out.eg")
    outcome = xrate.attempt("in.stk", "--keep-going", "-g", "jc69", "-g", "k80", program="xrate-compare")
    assert (outcome.status, len(outcome.out.splitlines()), outcome.err.count("'j'")) == (1, 3, 1)
    assert xrate(write("in.stk", family("one")), "--keep-going").err == ""
    only_bad = xrate.attempt(write("in.stk", family("bad", ["acj"] * 3)), "--keep-going")
    assert (only_bad.status, only_bad.out) == (1, "")


def test_format_and_unaligned(xrate):
    write("in.txt", ">a\nacgu\n>b\nac\n")
    assert "in.txt" in xrate.error("in.txt")
    assert "in.txt" in xrate.error("in.txt", "--unaligned", "--format", "clustal")
    outcome = xrate("in.txt", "--unaligned", "--format", "fasta", "-p", "jc69", "-s")
    assert outcome.markup("SC_sum") == ["-8.0000 bits", "-4.0000 bits"] and not outcome.markup("NH")
    assert not xrate("in.txt", "--unaligned", "-t", "out.eg").markup("NH")
    assert "no tree" in xrate.error("in.txt", "--unaligned", "--fit-branches")


def test_a_repeated_warning_is_printed_once(xrate):
    write("in.eg", grammar("(&foreach-integer K (1 7) (colour red))", LOOP, chain("X")))
    (line,) = xrate(write("in.stk", family("one")), "-g", "in.eg").err.splitlines()
    assert line.startswith("WARNING: in.eg:2: ") and "colour" in line


def test_a_flood_of_warnings_is_cut_short_except_in_a_log_file(xrate):
    write("in.eg", grammar("(&foreach-integer K (1 50) ((&cat colour K) red))", LOOP, chain("X")))
    *shown, last = xrate(write("in.stk", family("one")), "-g", "in.eg", "-logcopy", "log").err.splitlines()
    assert (len(shown), last.split()[:4]) == (20, ["WARNING:", "30", "more", "warnings"])
    assert len(Path("log").read_text().splitlines()) == 50


@pytest.mark.parametrize("option", ["-t", "-tlog", "-x", "--json", "-wig", "--bed", "-logfile"])
def test_output_paths_are_checked_before_the_input_is_even_read(xrate, option):
    assert xrate.error("absent.stk", option, "absent/out").startswith("absent/out: cannot write")


@pytest.mark.parametrize("words", [["--json", "in.eg"], ["-logfile", "in.eg"], ["-logcopy", "in.stk"]])
def test_an_output_never_destroys_an_input(xrate, words):
    write("in.eg", UNIFORM), write("in.stk", family("one"))
    assert "is also an input" in xrate.error("in.stk", "-g", "in.eg", *words)
    assert (Path("in.eg").read_text(), Path("in.stk").read_text()) == (UNIFORM, family("one"))


def test_a_failed_run_leaves_older_files_as_they_were(xrate):
    text = Path(ROOT / "grammars/m2a.eg").read_text()
    write("in.eg", text), write("old.wig", "old"), write("in.stk", family("one") + family("stop", ["atgtaaccc"] * 3))
    assert "stop" in xrate.error("in.stk", "-g", "in.eg", "-t", "in.eg", "-tlog", "old.wig")
    assert "stop" in xrate.error("in.stk", "-g", "in.eg", "-wig", "old.wig")
    assert (Path("in.eg").read_text(), Path("old.wig").read_text()) == (text, "old")
    assert sorted(os.listdir()) == ["in.eg", "in.stk", "old.wig"]
    xrate(write("in.stk", family("one")), "-g", "in.eg", "-t", "in.eg", "-mr", 1)
    assert "final-bits" in Path("in.eg").read_text()


@pytest.mark.parametrize("words", [[], ["-noa", "-x", "/dev/stdout"]])
def test_a_reader_that_leaves_ends_the_run_quietly(xrate, words):
    process = start(write("in.stk", family("one") * 2000), "-q", "-p", "aa4" if words else "jc69", "-s", *words)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_does_not_wait_for_a_kernel(xrate, number):
    """The stand-in for a kernel is a call that never returns to Python, so only the watchdog can end it."""
    write("in.stk", family("one")), write("old.bed", "old")
    script = """import ctypes, signal, xrate.analysis.examination as examination, xrate.cli.entry as entry
def kernel(*_):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    open("started", "w").close()
    ctypes.CDLL(None).sleep(1000)
examination.Panel.examine = kernel
signal.signal(signal.SIGINT, signal.SIG_DFL)
entry.xrate()"""
    words = [sys.executable, "-c", script, "in.stk", "-q", "-p", "pfold", "--bed", "old.bed"]
    with subprocess.Popen(words, stderr=subprocess.PIPE) as process:
        try:
            wait_for(Path("started").exists)
            assert len(os.listdir()) == 4
            process.send_signal(number)
            assert (process.wait(60), process.stderr.read()) == (128 + number, b"")
        finally:
            process.kill()
    assert (sorted(os.listdir()), Path("old.bed").read_text()) == (["in.stk", "old.bed", "started"], "old")


@pytest.mark.parametrize("where", [[], ["--cluster", "local", "--threads", 1]])
def test_ctrl_c_keeps_what_training_has_learnt(xrate, where):
    write("in.stk", stockholm(random_rows(np.random.default_rng(0), 200))), write("in.eg", UNIFORM)
    process = start("in.stk", "-g", "in.eg", "-t", "in.eg", "--restarts", 10**9, *where, start_new_session=True)
    try:
        next(line for line in process.stderr if "EM iteration #3" in line)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        rest = process.communicate(timeout=60)[1]
    finally:
        process.kill()
    assert process.returncode == 130
    assert [line for line in rest.splitlines()[1:] if not line.startswith(("EM it", "Compiling"))] == []
    assert sorted(os.listdir()) == ["in.eg", "in.stk"]
    assert xrate("in.stk", "-g", "in.eg", "-s").score() > xrate("in.stk", "-g", write("old.eg", UNIFORM), "-s").score()


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_progress_bars_are_only_for_terminals(xrate, monkeypatch):
    monkeypatch.setattr(bars, "DELAY_SECONDS", 0)
    assert xrate(write("in.stk", family("one", GOOD, None) * 3), "-s").err == ""
    for words, shown in ([], True), (["-q"], False):
        monkeypatch.setattr(sys, "stderr", terminal := Terminal())
        assert run("xrate", ["in.stk", "-s", *words]) == 0
        assert ("Trees: " in terminal.getvalue(), "Annotating: " in terminal.getvalue()) == (shown, shown)


def test_only_a_run_that_compiles_says_so(xrate, tmp_path):
    xrate(write("in.stk", family("one")), "-s")
    assert start("in.stk", "-s").communicate()[1] == ""
    with start("in.stk", "-s", env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "empty")}) as cold:
        try:
            assert cold.stderr.readline().startswith("Compiling")
            cold.send_signal(signal.SIGINT)
            assert (cold.stderr.read(), cold.wait(60)) == ("", 130)
        finally:
            cold.kill()


@pytest.mark.parametrize(
    ("program", "words", "shown"),
    [
        ("xrate", ["in.stk", "-p", "k80", "-t", "out.eg"], "kappa"),
        ("xrate", ["--check", "-p", "k80"], "kappa"),
        ("xrate-compare", ["in.stk", "-g", "jc69", "-g", "k80"], "LRT"),
        ("simgram", ["-g", "k80", "-t", "in.stk", "--columns", 9], "kappa"),
    ],
)
def test_a_report_changes_nothing_else(xrate, program, words, shown):
    write("in.stk", family("one"))
    assert xrate(*words, "--report", "<b>.html", program=program).out == xrate(*words, program=program).out
    page = Path("<b>.html").read_text()
    assert shown in page and "&lt;b&gt;.html" in page


def test_a_report_without_matplotlib_is_refused_before_the_input_is_read(xrate):
    script = "import sys; sys.modules['matplotlib'] = None; from xrate.cli.entry import xrate; xrate()"
    words = [sys.executable, "-c", script, "absent.stk", "--report", "out.html"]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "need matplotlib" in done.stderr
