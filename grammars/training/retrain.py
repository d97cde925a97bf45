#!/usr/bin/env python3
"""Retrain the trained presets from the untrained grammars in this folder.

usage: retrain.py DATA [PRESET...]

DATA holds rna/train.stk (Rfam seeds with #=GC SS_cons) and protein/train.stk.gz (CB513 with #=GC DSSP).
Later presets take their trees from nullrna and nullprot, so those come first.
"""

import os
import re
import sys
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from scipy.optimize import minimize

from xrate.formats.files import write_text
from xrate.formats.stockholm import read_stockholm
from xrate.language.reader import GrammarFile
from xrate.language.writer import format_grammars
from xrate.learn.branch_lengths import LengthLimits
from xrate.learn.priors import Pseudocounts
from xrate.learn.training import TrainingOptions
from xrate.model.grammar import GapModel
from xrate.model.structure import nested_pairs
from xrate.tasks.annotate import Outputs, annotate
from xrate.tasks.train import train
from xrate.tasks.trees import TreeOptions, estimate_trees

HERE = Path(__file__).resolve().parent
FILES = {"rna": "rna/train.stk", "protein": "protein/train.stk.gz"}
CREDITS = {
    "rna": "seed alignments of Rfam 14.2 (Kalvari et al. 2021; CC0)",
    "protein": "alignments of the CB513 set (Cuff and Barton 1999)",
}
NULL = {"rna": "nullrna", "protein": "nullprot"}
# No change that the training set happens to lack should be impossible.
OPTIONS = TrainingOptions(pseudocounts=Pseudocounts(initial=1.0, mutate=0.1, time=0.1))


def untrained(name):
    return GrammarFile.open(str(HERE / f"{name}.eg")).grammars()[0]


def trained(name):
    return GrammarFile.open(str(HERE.parent / f"{name}.eg")).grammars()[0]


def with_trees(alignments, grammar):
    return estimate_trees(alignments, lambda _: grammar, TreeOptions(refit=True))


def read(kind):
    return list(read_stockholm([str(Path(sys.argv[1]) / FILES[kind])]))


@cache
def training_set(kind):
    return with_trees(read(kind), trained(NULL[kind]))


def save(name, kind, grammar, summary=None):
    summary = summary or (HERE / f"{name}.eg").read_text().splitlines()[0].lstrip("; ")
    text = re.sub(r"(?<= )\d+\.\d{7,}(e-?\d+)?", lambda number: f"{float(number[0]):.6g}", format_grammars([grammar]))
    write_text(
        str(HERE.parent / f"{name}.eg"), f";; {summary}\n;; Made by training/retrain.py from {CREDITS[kind]}.\n{text}"
    )


def null_model(name, kind):
    """Trees and rates are estimated twice, so that the last topologies come from a trained chain."""
    grammar, joint = untrained(name), replace(OPTIONS, branch_limits=LengthLimits(), min_gain=1e-7)
    for _ in range(2):
        grammar = train(grammar, with_trees(read(kind), grammar), joint).grammar
    save(name, kind, grammar)


def supervised(name, kind):
    save(name, kind, train(untrained(name), training_set(kind), OPTIONS).grammar)


def as_pfold_row(alignment):
    """Every column gets a label. The grammar has no pseudoknots, and no loop of under two columns."""
    marks = ["_"] * alignment.width
    for left, right in nested_pairs(alignment.gc["SS_cons"]):
        if right - left > 2:
            marks[left], marks[right] = "<", ">"
    return replace(alignment, gc={"PFOLD": "".join(marks)})


def pfold(name, kind):
    save(name, kind, train(untrained(name), list(map(as_pfold_row, training_set(kind))), OPTIONS).grammar)


def with_gap_models(grammar, name, alignments):
    """Training leaves a gap model's numbers alone, so search for them directly."""

    def build(point):
        extend = 1 / (1 + np.exp(-point[0]))
        model = GapModel(extend, 1 - extend, *np.exp(point[1:]))
        nonterminals = [
            replace(each, emission=each.emission and replace(each.emission, gap_model=model))
            for each in grammar.nonterminals
        ]
        return replace(grammar, name=name, nonterminals=tuple(nonterminals))

    def cost(point):
        results = annotate([build(point)], alignments, Outputs(annotation=False, summed_score=True))
        return -sum(result.findings[0].summed_score for result in results)

    return build(minimize(cost, [0.0, -3.0, -3.0], method="Nelder-Mead", options={"fatol": 1.0, "xatol": 0.05}).x)


def inullrna(name, kind):
    grammar = with_gap_models(trained("nullrna"), name, training_set(kind)[::3])
    save(name, kind, grammar, "RNA: nullrna with insertions and deletions")


def ifold(name, kind):
    """Gaps are strict here, so a pair that some row has only half of is taken as unpaired."""
    model = trained("inullrna").nonterminals[0].emission.gap_model
    grammar, alignments = untrained("pfold"), []
    for alignment in map(as_pfold_row, training_set(kind)):
        marks = list(alignment.gc["PFOLD"])
        for left, right in nested_pairs(alignment.gc["PFOLD"]):
            if any((row[left] in alignment.gaps) != (row[right] in alignment.gaps) for row in alignment.rows.values()):
                marks[left] = marks[right] = "_"
        alignments.append(replace(alignment, gc={"PFOLD": "".join(marks)}))
    nonterminals = [
        replace(each, emission=each.emission and replace(each.emission, gap_model=model))
        for each in grammar.nonterminals
    ]
    grammar = train(replace(grammar, name=name, nonterminals=tuple(nonterminals)), alignments, OPTIONS).grammar
    save(name, kind, grammar, "RNA: pfold with insertions and deletions")


RECIPES = {
    "nullrna": (null_model, "rna"),
    "nullprot": (null_model, "protein"),
    "pfold": (pfold, "rna"),
    "inullrna": (inullrna, "rna"),
    "ifold": (ifold, "rna"),
    "prot3": (supervised, "protein"),
    "prot4": (supervised, "protein"),
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(RECIPES):
        sys.exit(f"{__doc__}\nPresets: {', '.join(RECIPES)}")
    for preset, (recipe, data) in RECIPES.items():
        if preset in (sys.argv[2:] or RECIPES):
            began = time.monotonic()
            recipe(preset, data)
            print(f"{preset}: {time.monotonic() - began:.0f} s", flush=True)
