"""How each trained preset is made. A recipe takes alignments with trees and option values, and returns a grammar."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

import xrate
from xrate.analysis.loading import as_grammar
from xrate.formats.unaligned import lone_rows
from xrate.language.context import MacroContext
from xrate.language.reader import GrammarFile
from xrate.model.grammar import GapModel
from xrate.model.structure import nested_pairs

HERE = Path(__file__).resolve().parent
# An initial state's, a mutation's and a waiting time's: no change that the training set lacks should be impossible.
SMOOTHED = {"pseudocounts": (1.0, 0.1, 0.1)}


def train(grammar, alignments, **keywords):
    return xrate.train(as_grammar(grammar), alignments, **keywords).grammar.definition


def untrained(name, settings):
    return GrammarFile.open(str(HERE / f"{name}.eg")).grammars(MacroContext(settings=settings))[0]


def trained(name):
    return GrammarFile.open(str(HERE.parent / f"{name}.eg")).grammars()[0]


def with_new_trees(alignments, grammar):
    bare = [replace(each, tree=None) for each in alignments]
    return list(xrate.with_trees(bare, as_grammar(grammar)))


def null_model(name, alignments, settings):
    """Trees and rates are estimated twice, so that the last topologies come from a trained chain."""
    grammar = untrained(name, settings)
    for _ in range(2):
        grammar = train(grammar, with_new_trees(alignments, grammar), fit_branches=True, min_gain=1e-7, **SMOOTHED)
    return grammar


def supervised(name, alignments, settings):
    return train(untrained(name, settings), alignments, **SMOOTHED)


def as_pfold_row(alignment, strict_gaps=False):
    """Every column gets a label. The grammar has no pseudoknots, and no loop of under two columns."""
    marks, gaps = ["_"] * alignment.width, alignment.gaps
    for left, right in nested_pairs(alignment.gc["SS_cons"]):
        halved = any((row[left] in gaps) != (row[right] in gaps) for row in alignment.rows.values())
        if right - left > 2 and not (strict_gaps and halved):
            marks[left], marks[right] = "<", ">"
    return replace(alignment, gc={"PFOLD": "".join(marks)})


def pfold(name, alignments, settings):
    return supervised(name, list(map(as_pfold_row, alignments)), settings)


def with_gap_model(grammar, name, model):
    nonterminals = [
        replace(each, emission=each.emission and replace(each.emission, gap_model=model))
        for each in grammar.nonterminals
    ]
    return replace(grammar, name=name, nonterminals=tuple(nonterminals))


def inullrna(name, alignments, settings):
    """Training leaves a gap model's numbers alone, so search for them directly."""
    plain = trained("nullrna")

    def build(point):
        extend = 1 / (1 + np.exp(-point[0]))
        return with_gap_model(plain, name, GapModel(extend, 1 - extend, *np.exp(point[1:])))

    def cost(point):
        return -xrate.score(as_grammar(build(point)), alignments[::3]).sum()

    return build(minimize(cost, [0.0, -3.0, -3.0], method="Nelder-Mead", options={"fatol": 1.0, "xatol": 0.05}).x)


def ifold(name, alignments, settings):
    grammar = with_gap_model(
        untrained("pfold", settings), name, trained("inullrna").nonterminals[-1].emission.gap_model
    )
    return train(grammar, [as_pfold_row(each, strict_gaps=True) for each in alignments], **SMOOTHED)


def with_chains_of(grammar, *sources):
    by_terminals = {chain.terminals: chain for source in sources for chain in source.chains}
    return replace(grammar, chains=tuple(by_terminals[chain.terminals] for chain in grammar.chains))


def rna_structure(name, alignments, settings):
    """The chains are fitted by likelihood; then everything else is fitted to predict the structures."""
    chains = train(untrained("rna-chains", settings), alignments, max_rounds=25, **SMOOTHED)
    grammar = with_chains_of(untrained(name, settings), chains, trained("nullrna"))
    found = train(grammar, alignments, max_rounds=60)
    # A user's few families should not move the gap threshold.
    return replace(found, training=replace(found.training, fit_gap_share=False))


def as_canonical(sequence):
    """Every base gets a label. Other pairs than canonical and wobble ones, and loops too tight to exist, are opened."""
    marks, bases = ["_"] * sequence.width, sequence.reference.lower().replace("t", "u")
    for left, right in nested_pairs(sequence.gc["SS_cons"]):
        if right - left > 3 and bases[left] + bases[right] in ("au", "ua", "cg", "gc", "gu", "ug"):
            marks[left], marks[right] = "<", ">"
    return replace(sequence, gc={"SS_cons": "".join(marks)})


def some_rows(alignments, count, longest):
    """The same number from each family, so that large ones do not rule."""
    rows = (row for each in alignments for row in islice(lone_rows(each, 1), count))
    return [row for row in rows if row.width <= longest]


def rna_memory(name, alignments, settings):
    return supervised(name, list(map(as_canonical, some_rows(alignments, 5, 400))), settings)


def rna_single(name, alignments, settings):
    return train(untrained(name, settings), some_rows(alignments, 4, 200), max_rounds=40)


def protein_structure(name, alignments, settings):
    """The second stage starts from the first stage's chains and rules."""
    first = train(untrained(name, settings), alignments, max_rounds=10, **SMOOTHED)
    second = with_chains_of(untrained(name, settings | {"stage": "2"}), first, trained("nullprot"))
    pairs = zip(second.nonterminals, first.nonterminals, strict=True)
    second = replace(second, nonterminals=tuple(replace(new, rules=old.rules) for new, old in pairs))
    found = train(second, alignments, max_rounds=40)
    start, *others = found.nonterminals  # no training alignment is empty, but a user's may be
    return replace(found, nonterminals=(replace(start, rules={None: 1.0, **start.rules}), *others))


def exons(name, alignments, settings):
    """One region says nothing of where others begin and end, so those rules are reset. Genes are made rarer than
    they were counted, because codons are not independent and so short genes seem better supported than they are."""
    start = untrained(name, settings)
    found = train(start, alignments, max_rounds=4, pseudocounts=(0.1, 0.01, 0.01))

    def adjusted(rules):
        return {to: weight * (1e-4 if to in ("PlusStart1", "MinusStop3") else 1) for to, weight in rules.items()}

    rest = [replace(each, rules=adjusted(each.rules) | {None: 1e-6}) for each in found.nonterminals[1:]]
    first = start.nonterminals[0]
    return replace(found, nonterminals=(replace(first, rules=dict.fromkeys(first.rules, 1 / len(first.rules))), *rest))
