#!/usr/bin/env python3
"""Time xrate beside its peers, and print a Markdown table.

usage: run.py [--data FOLDER] [--seed N] [JOB...]

Peers: Debian's iqtree, paml, phast and quicktree, and PyPI's ViennaRNA. FOLDER holds the rna/ and codon/ data sets.
A job whose peer or data is absent is skipped.
"""

import argparse
import contextlib
import os
import re
import shutil
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from harness import (
    Result,
    fit,
    phast_model,
    random_tree,
    read_wiggle,
    simulate,
    timed,
    with_values,
    without_lengths,
    write_fasta,
    write_stockholm,
)

HERE = Path(__file__).resolve().parent
GTR = {
    "ac": 1.4,
    "ag": 4.2,
    "at": 0.7,
    "cg": 1.1,
    "ct": 5.0,
    "mu": 0.6,
    "pi_a": 0.3,
    "pi_c": 0.2,
    "pi_g": 0.22,
    "pi_t": 0.28,
}


class Skipped(Exception):
    pass


def need(thing, what):
    if not thing:
        raise Skipped(f"needs {what}")
    return thing


def data_file(options, name):
    return need(options.data and (options.data / name).exists() and options.data / name, f"--data with {name}")


def agreement(ours, theirs):
    return f"lnL {ours - theirs:+.3f} against the peer's" + (" (DISAGREES)" if ours < theirs - 0.05 else "")


def start_up(options):
    paper = timed("xrate", HERE.parent / "data/pp.stk", "--tree", "nullprot", "--grammar", "prot3", repeats=5)
    yield Result(
        "the paper's example", paper.seconds, "`import numba`", timed("python", "-c", "import numba", repeats=5).seconds
    )
    helped = timed("xrate", "--help", repeats=5)
    yield Result("`--help`", helped.seconds, "`import numpy`", timed("python", "-c", "import numpy", repeats=5).seconds)


def rna(options):
    reference, scorer = data_file(options, "rna/test.stk"), data_file(options, "rna/score.py")
    need(find_spec("RNA"), "ViennaRNA")
    Path("blind.stk").write_text(re.sub(r"#=GC SS_cons.*\n", "", reference.read_text()))

    def accuracy(timing, tag):
        Path("predicted.stk").write_text(timing.output)
        return timed("python", scorer, reference, "predicted.stk", "--tag", tag).output.split()[-1]

    peer = timed("python", HERE / "alifold.py", "blind.stk")
    for preset, tag in (("pfold", "PFOLD"), ("rna-structure", "SS_cons")):
        ours = timed("xfold", "blind.stk", "-p", preset, "--threads", 1, repeats=2)
        note = f"F1 {accuracy(ours, tag)} against {accuracy(peer, 'SS_cons')}"
        yield Result(
            f"`{preset}`, 136 families with trees, one core", ours.seconds, "RNAalifold centroid", peer.seconds, note
        )


def em_round(options):
    from xrate.formats.stockholm import read_stockholm
    from xrate.language.reader import GrammarFile
    from xrate.learn.training import TrainingOptions
    from xrate.runtime.threads import use_threads
    from xrate.tasks.train import train

    tree = random_tree(50, options.seed)
    write_stockholm("in.stk", simulate(with_values("gtr", GTR), tree, 50_000, options.seed), tree)
    grammar, alignments = GrammarFile.open("rev").grammars()[0], list(read_stockholm(["in.stk"]))
    clock = []
    for threads in (1, 2):
        clock.clear()
        with use_threads(threads):
            train(
                grammar, alignments, TrainingOptions(max_rounds=4), watch=lambda *_: clock.append(time.perf_counter())
            )
        yield Result(
            f"one EM round, 50 x 50,000 DNA, {threads} thread{'s' * (threads > 1)}",
            (clock[-1] - clock[1]) / (len(clock) - 2),
        )


def _against_iqtree(job, options, truth, leaves, columns, preset, peer_model):
    iqtree, tree = need(shutil.which("iqtree2"), "iqtree"), random_tree(leaves, options.seed)
    (rows,) = simulate(truth, tree, columns, options.seed)
    write_stockholm("in.stk", [rows], without_lengths(tree))
    write_fasta("in.fa", rows)
    Path("topology.nwk").write_text(without_lengths(tree))
    ours, found = fit("in.stk", "-p", preset, "--fit-branches")
    peer = timed(iqtree, "-s", "in.fa", "-te", "topology.nwk", "-nt", 2, "-redo", "-seed", 1, *peer_model)
    theirs = float(re.search(r"BEST SCORE FOUND : (\S+)", peer.output)[1])
    return Result(job, ours.seconds, "IQ-TREE, 2 threads", peer.seconds, agreement(found["log_likelihood"], theirs))


def gtr(options):
    yield _against_iqtree(
        "`gtr` and branches, 50 x 50,000", options, with_values("gtr", GTR), 50, 50_000, "gtr", ["-m", "GTR+FO"]
    )
    truth = with_values("gtr-gamma", GTR | {"alpha": 0.6})
    yield _against_iqtree(
        "`gtr-gamma` and branches, 50 x 50,000", options, truth, 50, 50_000, "gtr-gamma", ["-m", "GTR+FO+G4"]
    )


def protein(options):
    yield _against_iqtree("`aa-rev` and branches, 30 x 5,000", options, "wag", 30, 5_000, "aa-rev", ["-m", "GTR20+FO"])


def m0(options):
    truth = with_values("m0", {"omega": 0.3, "kappa": 3, "mu": 20})
    yield _against_iqtree(
        "`m0` and branches, 20 x 3,000 codons", options, truth, 20, 9_000, "m0", ["-st", "CODON", "-m", "GY+F3X4"]
    )


def site_models(options):
    codeml = need(shutil.which("codeml"), "paml")
    for gene in ("hiv_env", "lysin"):
        path = data_file(options, f"codon/{gene}.stk")
        rows = dict(re.findall(r"^([^#/\s]\S*) +(\S+)$", path.read_text(), re.M))
        Path("in.phy").write_text(
            f"{len(rows)} {len(next(iter(rows.values())))}\n" + "".join(f"{n}  {r}\n" for n, r in rows.items())
        )
        Path("in.nwk").write_text(re.search(r"#=GF NH +(.*)", path.read_text())[1] + "\n")
        ours = theirs = 0.0
        gaps = []
        for preset, number in (("m1a", 1), ("m2a", 2), ("m7", 7), ("m8", 8)):
            settings = {
                "seqfile": "in.phy",
                "treefile": "in.nwk",
                "outfile": "out.txt",
                "seqtype": 1,
                "CodonFreq": 2,
                "model": 0,
            }
            settings |= {"NSsites": number, "ncatG": 10, "kappa": 2, "omega": 0.4, "fix_kappa": 0, "fix_omega": 0}
            settings |= {"fix_alpha": 1, "alpha": 0, "cleandata": 0, "method": 1, "getSE": 0, "RateAncestor": 0}
            Path("codeml.ctl").write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))
            theirs += timed(codeml).seconds
            peer_fit = float(re.search(r"lnL\(.*\): +(\S+)", Path("out.txt").read_text())[1])
            timing, found = fit(path, "-p", preset, "--fit-branches")
            ours += timing.seconds
            gaps.append(found["log_likelihood"] - peer_fit)
        yield Result(
            f"`m1a`, `m2a`, `m7`, `m8` on {gene}", ours, "codeml", theirs, "worst " + agreement(min(gaps), 0.0)
        )


def codon_matrix(options):
    path = data_file(options, "codon/orthomam.stk.gz")
    timing, found = fit(path, "-p", "ecm", "-noa", repeats=1)
    yield Result(
        "`ecm` to convergence, 135 exons", timing.seconds, note=f"{found['rounds']} rounds, {timing.megabytes:.0f} MB"
    )


def families(options):
    tree = random_tree(50, options.seed)
    write_stockholm("in.stk", simulate("wag", tree, 200, options.seed, count=2000), tree)
    timing, found = fit("in.stk", "-p", "aa-rev", "-noa", repeats=1)
    yield Result(
        "`aa-rev`, 2,000 families of 50 x 200",
        timing.seconds,
        note=f"{found['rounds']} rounds, {timing.megabytes:.0f} MB",
    )


def neighbor_joining(options):
    quicktree = need(shutil.which("quicktree"), "quicktree")
    write_stockholm("in.stk", simulate("hky85", random_tree(2000, options.seed, 0.02), 1000, options.seed))
    ours = timed("xrate", "in.stk", "-p", "hky85", "-nj", repeats=2)
    yield Result(
        "neighbour joining, 2,000 x 1,000", ours.seconds, "QuickTree", timed(quicktree, "-in", "a", "in.stk").seconds
    )


def conservation(options):
    phastcons, tree = need(shutil.which("phastCons"), "phast"), random_tree(20, options.seed, rooted=True)
    (rows,) = simulate("conserved", tree, 2_000_000, options.seed)
    write_stockholm("in.stk", [rows], tree)
    write_fasta("in.fa", rows)
    ours = timed("xrate", "in.stk", "-p", "conserved", "-wig", "out.wig", "--bed", "out.bed", repeats=2)
    peer = timed(phastcons, *phast_model(tree), "--most-conserved", "peer.bed", "in.fa", "neutral.mod")
    theirs, mine = read_wiggle(peer.output), read_wiggle(Path("out.wig").read_text())
    worst = max(abs(value - mine[place]) for place, value in theirs.items())
    note = f"posteriors within {worst:.4f}; {ours.megabytes:.0f} MB"
    yield Result("conservation track and best path, 20 x 2,000,000", ours.seconds, "phastCons", peer.seconds, note)


def maf_scaling(options):
    (rows,) = simulate("conserved", random_tree(8, options.seed, rooted=True), 1_000_000, options.seed)
    for millions in (5, 50):
        with open("in.maf", "w") as file:
            for start in range(0, millions * 10**6, 500):
                part = slice(start % 10**6, start % 10**6 + 500)
                lines = (f"s {name}.chr1 {start} 500 + 99999999 {row[part]}\n" for name, row in rows.items())
                file.write("a score=0\n" + "".join(lines) + "\n")
        run = timed("xrate", "in.maf", "--newick", "true.nwk", "-p", "conserved", "-wig", "out.wig", "--bed", "out.bed")
        yield Result(f"`conserved` on a MAF of 8 x {millions} million", run.seconds, note=f"{run.megabytes:.0f} MB")


def loading(options):
    from xrate.language.reader import GrammarFile

    for name in ("simgenome.eg", "rnadecoder.eg", "codon.eg", "demaio-et-al-2013/S3.eg"):
        path = data_file(options, f"../conformance/grammars/{name}")
        began = time.perf_counter()
        GrammarFile.open(str(path), lambda *_: None).grammars()
        yield Result(f"load the original's `{name}`", time.perf_counter() - began)


JOBS = [
    start_up,
    loading,
    rna,
    em_round,
    gtr,
    protein,
    m0,
    site_models,
    codon_matrix,
    families,
    neighbor_joining,
    conservation,
    maf_scaling,
]


def main():
    names = [job.__name__ for job in JOBS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=lambda path: Path(path).resolve())
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(names))
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(names):
        parser.error(f"unknown job {unknown.pop()}")
    print("| job | xrate, s | peer | peer, s | ratio | note |\n|---|---|---|---|---|---|")
    for job in (job for job in JOBS if job.__name__ in (options.jobs or names)):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            try:
                for result in job(options):
                    print(result.row(), flush=True)
            except Skipped as reason:
                print(f"| {job.__name__} | | | | | skipped: {reason} |")


if __name__ == "__main__":
    main()
