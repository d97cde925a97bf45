"""The options of `xtree`. This imports nothing heavy, so that `--help` is instant."""

from xrate.cli import options
from xrate.cli.arguments import Groups, Option, number

USAGE = """usage: xtree [options] [ALIGNMENT...]

Find the maximum-likelihood tree of an alignment. It goes to stdout as Newick, with the support of
each branch as its label, and a summary goes to stderr. With no -m or -g, the model is chosen by BIC.

  xtree gene.stk > gene.nwk
  xtree gene.stk -m GTR+FO+G4 --partitions codon --bootstrap 1000 --ancestors ancestors.fa"""

_replicates = number(int, 1)

OPTIONS: Groups = {
    "Model": [
        Option("-m --model", "as in HKY+G4, GTR+FO+I+G4 or LG+F+R4 [chosen by BIC]", "MODEL"),
        Option("-g -p --preset --grammar", "any grammar file or preset, in place of a model", "FILE"),
        *options.named("--partitions", "--fix"),
    ],
    "Search": [
        Option("--fast", "a quick search"),
        Option("--newick", "a tree to start from", "FILE"),
        Option("--fixed", "keep its topology, and fit only the model and the lengths"),
        Option("--checkpoint", "keep the search in this file, and go on from it if it exists", "FILE"),
        Option("--outgroup", "root the tree on these rows", "NAME[,NAME...]", repeats=True),
        Option("--midpoint", "root it half way between the farthest leaves"),
    ],
    "Support": [
        Option("--alrt", "label branches with the SH-aLRT", default=True),
        Option("--bootstrap", "add a fast bootstrap, from the trees that a search visits", "N", _replicates, 0),
        Option("--full-bootstrap", "add a bootstrap with a new search for each replicate", "N", _replicates, 0),
        *options.named("--cluster"),
        Option("--compare", "test the trees of this file against the best (AU test)", "FILE"),
    ],
    "Output": [
        Option("--ancestors", "write the likeliest ancestral sequences as FASTA", "FILE"),
        Option("--alternatives", "write a table of each ancestral site's probabilities", "FILE"),
        Option("--site-rates", "write a table of each column's rate", "FILE"),
        *options.named("--json", "--report"),
    ],
    "Input": options.named("--format", "--gapchar", "--attach", "--drop-unplaced", "--branch-min", "--keep-going"),
    "With -g": options.named("--set", "--start", "--genetic-code", "--mask-stops", "--length", "--ignore-annotation"),
    "General": options.GENERAL,
}
