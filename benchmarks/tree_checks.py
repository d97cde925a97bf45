#!/usr/bin/env python3
"""Whether the trees of xtree can be trusted. Nothing here is timed.

usage: tree_checks.py supports --data FOLDER [--only PATTERN]
       tree_checks.py rna [--count N]

supports  how the SH-aLRT and the fast bootstrap correlate with IQ-TREE's, on the branches of our tree
rna       how far from the true tree GTR+G and pfold end on simulated RNA, and the standard error of the difference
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
BELIEVED = 80
RNA_ROWS = 16
RNA_COLUMNS = 150
RNA_BRANCHES = (0.1, 0.4)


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


def shares_of_length(tree):
    return dict(zip(splits(tree)[1:], tree.lengths[1:] / tree.lengths[1:].sum(), strict=True))


def errors(tree, found):
    """The share of inner branches that are wrong, the share that are wrong and supported, and the error in lengths."""
    true, estimated = shares_of_length(tree), shares_of_length(found.tree)
    is_wrong = np.array([split not in true for split in estimated])
    is_supported = found.supports["alrt"][1:] >= BELIEVED
    distance = sum(abs(true.get(split, 0) - estimated.get(split, 0)) for split in true.keys() | estimated.keys())
    return is_wrong.sum() / (RNA_ROWS - 3), (is_wrong & is_supported).sum() / (RNA_ROWS - 3), distance


def structured_rna(grammar, tree, seed):
    """The first draw that has as many pairs as a typical functional RNA, without its structure."""
    draws = xrate.simulate(grammar, tree, columns=RNA_COLUMNS, count=1000, seed=seed)
    drawn = next(each for each in draws if each.gc["PFOLD"].count("_") < RNA_COLUMNS / 2)
    return xrate.Alignment({name: drawn.rows[name] for name in tree.leaves_below(0)})


def rna(options):
    pfold = xrate.load_grammar("pfold")
    for mean_length in RNA_BRANCHES:
        by_sites, by_pairs = [], []
        for seed in range(options.count):
            tree = xrate.read_tree(random_tree(RNA_ROWS, seed, mean_length))
            alignment = structured_rna(pfold, tree, seed)
            by_sites.append(errors(tree, xrate.search_tree(alignment, "GTR+FO+G4")))
            by_pairs.append(errors(tree, xrate.search_tree(alignment, grammar=pfold)))
        uncertainty = np.std(np.subtract(by_sites, by_pairs), axis=0, ddof=1) / np.sqrt(options.count)
        rows = {"GTR+FO+G4": np.mean(by_sites, axis=0), "pfold": np.mean(by_pairs, axis=0), "error": uncertainty}
        for name, values in rows.items():
            print(f"| {mean_length} | {name} | {' | '.join(f'{each:.1%}' for each in values)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=("supports", "rna"))
    parser.add_argument("--data", type=lambda path: Path(path).resolve())
    parser.add_argument("--only", default="")
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), xrate.use_threads(options.threads):
        {"supports": supports, "rna": rna}[options.job](options)


if __name__ == "__main__":
    main()
