"""Reading frames: where each coding sequence slips out of frame, as its alignments with several others agree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xrate.analysis.aligner.pairs import Pair, Parser
from xrate.runtime.threads import parallel_map

Array = np.ndarray

_PARTNER_STEPS = 3
_COST_OF_A_BREAK = 2.0  # as many whole words must gain by it


class Break(NamedTuple):
    """A word of which only `length` letters are there, from the letter `start`."""

    start: int
    length: int


def _partners(count: int) -> list[Pair]:
    steps = {max(count * share // (2 * _PARTNER_STEPS + 1), 1) for share in range(1, _PARTNER_STEPS + 1)}
    steps = set(range(1, count)) if count <= 2 * _PARTNER_STEPS + 1 else steps
    pairs = ((one, (one + step) % count) for one in range(count) for step in steps)
    return sorted({(min(pair), max(pair)) for pair in pairs})


def _likeliest_breaks(starts: Array, word_length: int) -> list[Break]:
    """Cut a sequence into words so that most are right. `starts[length, letter]` is the posterior of such a word.

    gain[n] = the largest, over lengths, of gain[n - length] + starts[length, n - length] less the cost of any break.
    """
    letters = starts.shape[1]
    scores = starts.copy()
    for length in range(1, word_length):
        scores[length, 1 : letters - length] -= _COST_OF_A_BREAK
        scores[length] -= 0.5 * (np.arange(letters) == 0)  # with no evidence, the frame is the first
        scores[length] -= 0.01
    by_length = scores.tolist()
    gains = [0.0]
    last_words = [0]
    for end in range(1, letters + 1):
        lengths = range(1, min(word_length, end) + 1)
        gain, length = max((gains[end - length] + by_length[length][end - length], length) for length in lengths)
        gains.append(gain)
        last_words.append(length)
    breaks = []
    end = letters
    while end:
        length = last_words[end]
        end -= length
        if length < word_length:
            breaks.append(Break(end, length))
    return breaks[::-1]


def find_breaks(parser: Parser) -> list[list[Break]]:
    """For each of its sequences, in order."""
    model = parser.model
    starts = [np.zeros((model.word_length + 1, len(each))) for each in parser.symbols]
    pairs = _partners(len(starts))
    for pair, (found, _) in zip(pairs, parallel_map(parser.fit, pairs), strict=True):
        channels, cells, probabilities = found.posteriors
        for channel, shape in enumerate(model.channels):
            own = channels == channel
            for tape in shape.tapes:
                if shape.left <= model.word_length:
                    np.add.at(starts[pair[tape]][shape.left], cells[tape, own], probabilities[own])
    partners = np.maximum(np.bincount(np.array(pairs, np.int64).ravel(), minlength=len(starts)), 1)
    return [_likeliest_breaks(each / count, model.word_length) for each, count in zip(starts, partners, strict=True)]


def filled_out(letters: Array, breaks: Sequence[Break], word_length: int, filler: int) -> Array:
    """With each broken word made whole. One at the very start lacks its first letters, and any other its last."""
    places = [start + length if start else 0 for start, length in breaks]
    return np.insert(letters, np.repeat(np.array(places, int), [word_length - length for _, length in breaks]), filler)
