"""Choosing which columns are too gappy to read. That changes which data there are, so no likelihood can say."""

from collections.abc import Sequence
from dataclasses import replace

from xrate.analysis.agreement import Agreement, agreement
from xrate.analysis.annotation import annotate
from xrate.analysis.grammars import PhyloGrammar
from xrate.infer.evidence import structure_row
from xrate.model.alignment import Alignment
from xrate.model.grammar import UNLABELLED, Grammar

_SHARES = [tenths / 10 for tenths in range(1, 11)]


def with_gap_share(grammar: Grammar, share: float) -> Grammar:
    return replace(grammar, reading=replace(grammar.reading, max_gap_share=share))


def _accuracy(source: PhyloGrammar, alignments: Sequence[Alignment]) -> float:
    """The F1 of the pairs of a structure, and of the labels of any other row."""
    grammar = source.definition
    total = Agreement(0, 0, 0, False)
    results = annotate(source, alignments, posteriors=False, ignore_annotation=True)
    for alignment, result in zip(alignments, results, strict=True):
        for tag in grammar.annotation_rows:
            if tag in alignment.gc:
                predicted = result.labels.get(tag, UNLABELLED * alignment.width)
                total = total.plus(agreement(alignment.gc[tag], predicted, tag == structure_row(grammar), False))
    return total.f1


def best_gap_share(source: PhyloGrammar, alignments: Sequence[Alignment]) -> float:
    """The one under which the grammar best predicts these alignments' own rows. Of equals, the nearest to its own."""
    grammar = source.definition
    own = grammar.reading.max_gap_share
    shares = sorted({own, *_SHARES}, key=lambda share: abs(share - own))
    return max(shares, key=lambda share: _accuracy(source.holding(with_gap_share(grammar, share)), alignments))
