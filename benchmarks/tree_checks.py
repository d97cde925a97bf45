#!/usr/bin/env python3
"""Whether the trees of xtree can be trusted. Nothing here is timed.

usage: tree_checks.py supports --data FOLDER [--only PATTERN]
       tree_checks.py rna [--count N]

supports  how the SH-aLRT and the fast bootstrap correlate with IQ-TREE's, on the branches of our tree
rna       how many true branches are missed on simulated structured RNA, under GTR+G and under an RNA grammar
"""

import argparse
import contextlib
import os
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from harness import random_tree
from trees import iqtree, real_alignments

import xrate

REPLICATES = 1000
RNA_ROWS = 16
RNA_COLUMNS = 150
RNA_BRANCH = 0.15


def splits(tree):
    """For each node, the leaves on the side of its branch that lacks the first name."""
    everyone = frozenset(tree.leaves_below(0))
    sides = (frozenset(tree.leaves_below(node)) for node in range(len(tree)))
    return [everyone - side if min(everyone) in side else side for side in sides]


def supports(options):
    for name, model in real_alignments(options):
        found = xrate.search_tree("in.fa", model, bootstrap=REPLICATES)
        is_tested = ~np.isnan(found.supports["alrt"])
        tested = [split for split, is_so in zip(splits(found.tree), is_tested, strict=True) if is_so]

        Path("ours.nwk").write_text(xrate.format_newick(replace(found.tree, supports=())))
        iqtree("-m", model, "-te", "ours.nwk", "-alrt", REPLICATES)
        labelled = xrate.read_tree("in.fa.treefile")
        labels = dict(zip(splits(labelled), labelled.supports, strict=True))
        iqtree("-m", model, "-B", REPLICATES, "-wbt", seconds=3600)
        winners = map(xrate.read_tree, Path("in.fa.ufboot").read_text().splitlines())
        counts = Counter(split for winner in winners for split in set(splits(winner)))

        theirs = {"alrt": [float(labels[split]) for split in tested], "bootstrap": [counts[split] for split in tested]}
        correlations = (np.corrcoef(found.supports[kind][is_tested], theirs[kind])[0, 1] for kind in theirs)
        print(f"| {name} | {' | '.join(f'{each:.3f}' for each in correlations)} |", flush=True)


def rna(options):
    """The data are drawn from `pfold`, so `rna-structure` shows what a grammar gains that is not the true one."""
    missed = {"GTR+FO+G4": [], "pfold": [], "rna-structure": []}
    for seed in range(options.count):
        tree = xrate.read_tree(random_tree(RNA_ROWS, seed, RNA_BRANCH))
        (drawn,) = xrate.simulate("pfold", tree, columns=RNA_COLUMNS, seed=seed)
        alignment = xrate.Alignment({name: drawn.rows[name] for name in tree.leaves_below(0)})
        for model, counts in missed.items():
            under = {"model": model} if "+" in model else {"grammar": model}
            found = xrate.search_tree(alignment, alrt=False, **under)
            counts.append(len(set(splits(tree)) - set(splits(found.tree))))
    shares = {model: np.array(counts) / (RNA_ROWS - 3) for model, counts in missed.items()}
    for model, own in shares.items():
        gains = shares["GTR+FO+G4"] - own
        error = gains.std(ddof=1) / np.sqrt(len(gains))
        print(f"| {model} | {own.mean():.1%} missed | {gains.mean():.1%} fewer, with a standard error of {error:.1%} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=("supports", "rna"))
    parser.add_argument("--data", type=lambda path: Path(path).resolve())
    parser.add_argument("--only", default="")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), xrate.use_threads(options.threads):
        {"supports": supports, "rna": rna}[options.job](options)


if __name__ == "__main__":
    main()
