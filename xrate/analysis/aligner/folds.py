"""Base pairs: those that each sequence can form alone, and those that an alignment's sequences agree on."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from xrate.analysis.aligner.multiple import MultipleAlignment, Pair
from xrate.analysis.alignments import Alignments
from xrate.analysis.annotation import annotate
from xrate.analysis.loading import load_grammar
from xrate.analysis.outputs import Outputs
from xrate.infer.tapes.parses import Matches
from xrate.model.alignment import NO_DATA, Alignment
from xrate.model.alphabet import Alphabet
from xrate.model.errors import AlignmentError
from xrate.model.grammar import FoldEnvelope

_LONGEST_FOLDED = 600

_folding_grammar = cache(load_grammar)


def check_foldable(length: int) -> None:
    if length > _LONGEST_FOLDED:
        raise AlignmentError(f"a sequence of {length:,} letters is too long to fold; the limit is {_LONGEST_FOLDED:,}")


def pairs_alone(symbols: np.ndarray, alphabet: Alphabet, envelope: FoldEnvelope) -> Matches:
    """The first and last letters of each likely pair, and its posterior."""
    letters = np.array([*alphabet.tokens, NO_DATA])[np.minimum(symbols, len(alphabet.tokens))]
    alone = Alignments([Alignment({"sequence": "".join(letters)})], unaligned=True)
    outputs = Outputs(annotation=False, pair_threshold=envelope.least)
    (result,) = annotate(_folding_grammar(envelope.grammar), alone, outputs=outputs)
    return Matches(result.pairs["left"], result.pairs["right"], result.pairs["probability"])


def consensus_pairs(multiple: MultipleAlignment, base_pairs: Mapping[Pair, tuple[Matches, ...]]) -> np.ndarray:
    """[pair, side] the columns that are more likely paired than not, on average. No two such pairs can conflict."""
    codes = []
    amounts = []
    for pair, by_tape in base_pairs.items():
        for member, (first, last, probabilities) in zip(pair, by_tape, strict=True):
            columns = multiple.columns[multiple.starts[member] :]
            codes.append(columns[first] * multiple.width + columns[last])
            amounts.append(probabilities)
    distinct, which = np.unique(np.concatenate(codes), return_inverse=True)
    means = np.bincount(which, np.concatenate(amounts)) / len(codes)
    return np.column_stack(np.divmod(distinct[means > 0.5], multiple.width))
