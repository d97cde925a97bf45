#!/usr/bin/env python3
"""The codon experiment of Klosterman et al. (2006): can a general codon matrix be recovered from data?

Simulates a million codon columns under M0, fits the reversible models with and without multiple changes on the true
trees, and compares their rates with the truth and their likelihoods with each other.
"""

import contextlib
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import fit, random_tree, simulate, with_values, write_stockholm
from scipy.stats import chi2

TREES, FAMILIES_PER_TREE, CODONS, LEAVES = 10, 20, 5000, 5


def rates(path):
    """Every rate of the file's chain, with its formula worked out."""
    from xrate.infer.model import Model
    from xrate.language.reader import GrammarFile

    generator = Model(GrammarFile.open(path).grammars()[0]).as_written.processes[0].generator
    sense = np.flatnonzero(generator.diagonal())
    return generator[np.ix_(sense, sense)][~np.eye(len(sense), dtype=bool)]


def main():
    began, truth = time.perf_counter(), with_values("m0", {"omega": 0.3, "kappa": 2.5})
    for seed in range(TREES):
        tree = random_tree(LEAVES, seed, mean_length=0.15)
        write_stockholm(f"{seed}.stk", simulate(truth, tree, 3 * CODONS, seed, FAMILIES_PER_TREE), tree)
    print(f"{TREES * FAMILIES_PER_TREE} families, {LEAVES} rows x {CODONS} codons: {time.perf_counter() - began:.0f} s")
    true_rates, fits = rates(truth), []
    for preset in ("ecm-single", "ecm"):
        timing, found = fit(*Path().glob("[0-9]*.stk"), "-p", preset, "-noa", repeats=1)
        fits.append(found)
        fitted = rates("fit.eg")
        overall, single = (np.corrcoef(true_rates[part], fitted[part])[0, 1] for part in (slice(None), true_rates > 0))
        print(
            f"{preset}: {found['free_parameters'] - 1} parameters and a scale, lnL {found['log_likelihood']:.2f}, "
            f"correlation {overall:.4f} (single changes {single:.4f}), {found['rounds']} rounds, {timing.seconds:.0f} s"
        )
    statistic = 2 * (fits[1]["log_likelihood"] - fits[0]["log_likelihood"])
    freedom = fits[1]["free_parameters"] - fits[0]["free_parameters"]
    print(f"likelihood ratio {statistic:.1f} on {freedom} degrees of freedom: p = {chi2.sf(statistic, freedom):.3g}")
    print(f"in all: {time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
