"""The Python interface, which the commands also use. `xrate` exports these names, and docs/api.md describes them."""

import logging

from xrate.analysis.arrays import Labelled
from xrate.api.alignments import Alignments, read_alignments, read_tree, write_alignments
from xrate.api.annotation import Result, Segment, annotate, score
from xrate.api.biopython import from_biopython, to_biopython
from xrate.api.grammars import PhyloGrammar, RateMatrix, load_grammar
from xrate.api.simulation import simulate
from xrate.api.training import Comparison, Counts, Fit, compare, train
from xrate.api.trees import estimate_tree, with_trees
from xrate.formats.newick import format_newick
from xrate.language.presets import preset_names
from xrate.model.alignment import Alignment
from xrate.model.errors import AlignmentError, GrammarError, TreeError, XrateError
from xrate.model.tree import Tree
from xrate.runtime.cluster import use_cluster
from xrate.runtime.threads import use_threads

__all__ = [
    "Alignment",
    "AlignmentError",
    "Alignments",
    "Comparison",
    "Counts",
    "Fit",
    "GrammarError",
    "Labelled",
    "PhyloGrammar",
    "RateMatrix",
    "Result",
    "Segment",
    "Tree",
    "TreeError",
    "XrateError",
    "annotate",
    "compare",
    "estimate_tree",
    "format_newick",
    "from_biopython",
    "load_grammar",
    "preset_names",
    "read_alignments",
    "read_tree",
    "score",
    "simulate",
    "to_biopython",
    "train",
    "use_cluster",
    "use_threads",
    "with_trees",
    "write_alignments",
]

# With no handler at all, logging would print warnings to stderr by itself.
logging.getLogger("xrate").addHandler(logging.NullHandler())
