#!/usr/bin/env python3
"""How often `xfold --significance` finds a structure where there is one, and where there is none. Nothing is timed.

usage: structure_checks.py FAMILIES MAF TREE [--count N] [--widest N]

The nulls are the FAMILIES with their columns shuffled, alignments simulated on their trees with their gaps, and
windows of the genome alignment MAF, which has the TREE.
"""

import argparse
import os
from dataclasses import replace

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

import xrate

LEVEL = 0.05
WINDOW = 120
FEWEST_ROWS = 5


def is_published(family):
    return any(tag == "SS" and "Published" in text for tag, text in family.gf)


def shuffled(family, rng):
    return family.with_columns(rng.permutation(family.width))


def simulated(family, grammar, seed):
    (drawn,) = xrate.simulate(grammar, family.tree, columns=family.width, seed=seed)
    rows = {}
    for name, row in family.rows.items():
        pairs = zip(row, drawn.rows[name], strict=True)
        rows[name] = "".join("-" if old in family.gaps else new for old, new in pairs)
    return xrate.Alignment(rows, family.tree)


def windows(maf, tree):
    for fragment in xrate.read_alignments(maf, tree=tree).fragments:
        for start in range(0, fragment.width - WINDOW, 2 * WINDOW):
            section = replace(fragment.section(start, start + WINDOW), locus=None)
            rows = {name: row.upper() for name, row in section.rows.items() if sum(map(str.isalpha, row)) > WINDOW / 2}
            if len(rows) >= FEWEST_ROWS:
                yield xrate.Alignment(rows)


def report(name, alignments):
    results = xrate.annotate("rna-structure", alignments, posteriors=False, significance=True, ignore_annotation=True)
    found = [result.significance for result in results]
    shares = [
        np.mean([each.p_value < LEVEL for each in found]),
        np.mean([each.covaries.any() for each in found]),
        np.mean([(each.helices["e_value"] < LEVEL).any() for each in found]),
        np.mean([each.is_too_alike for each in found]),
    ]
    print(f"| {name} | {len(found)} | {' | '.join(f'{share:.0%}' for share in shares)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("families", "maf", "tree"):
        parser.add_argument(name)
    parser.add_argument("--count", type=int, default=136)
    parser.add_argument("--widest", type=int, default=1000)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    with xrate.use_threads(options.threads):
        families = [each for each in xrate.read_alignments(options.families) if each.width <= options.widest]
        families = xrate.with_trees(families[: options.count], "rna-structure", ignore_annotation=True)
        rng = np.random.default_rng(1)
        rates = xrate.load_grammar("rate-hmm")
        print("| alignments | number | p < 0.05 | a pair covaries | a helix covaries | too alike |")
        report("published structures", list(filter(is_published, families)))
        report("shuffled columns", [shuffled(each, rng) for each in families])
        report("simulated", [simulated(each, rates, seed) for seed, each in enumerate(families)])
        report("windows of a genome", list(windows(options.maf, options.tree))[: options.count])


if __name__ == "__main__":
    main()
