"""Phylo-grammars: estimate trees, train substitution models and annotate alignments."""

__version__ = "0.1.0"
