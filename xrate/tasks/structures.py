"""The rows that posterior decoding writes: WUSS structures with pseudoknots, and confidence."""

from string import ascii_uppercase

import numpy as np

from xrate.infer.inference import Inference
from xrate.infer.pairs import parsed_pairs, pseudoknots
from xrate.model.grammar import UNLABELLED, Decoding
from xrate.model.structure import CLOSERS, OPENERS, wuss
from xrate.model.text import from_code_points


def tenths(probabilities: np.ndarray) -> str:
    """The first decimal of each, with 9 for 1 and a dot for NaN."""
    digits = np.minimum(10 * np.nan_to_num(probabilities) + 1e-9, 9).astype(int) + ord("0")
    return from_code_points(np.where(np.isnan(probabilities), ord(UNLABELLED), digits))


def _completed(given: str, marks: list[str], pairs: list[tuple[int, int]]) -> str:
    """Marks in the input stay, and a bracket that it gives gets a partner of its own kind."""
    for left, right in pairs:
        kind = max(OPENERS.find(given[left]), CLOSERS.find(given[right]))
        if kind >= 0:
            marks[left], marks[right] = OPENERS[kind], CLOSERS[kind]
    return "".join(new if old == UNLABELLED else old for old, new in zip(given, marks, strict=True))


def decoded_rows(inference: Inference, decoding: Decoding) -> dict[str, str]:
    rows, alignment, confidence = {}, inference.alignment, inference.label_confidence()
    if decoding.wuss_row:
        pairs, given = parsed_pairs(inference), alignment.gc.get(decoding.wuss_row, UNLABELLED * alignment.width)
        marks = [
            UNLABELLED if np.isnan(sure) else mark
            for mark, sure in zip(wuss(pairs, alignment.width), confidence, strict=True)
        ]
        knots = pseudoknots(inference, pairs, decoding.knots) if decoding.knots < 1 else []
        knots = [helix for helix in knots if all(given[column] == UNLABELLED for column in (*helix.left, *helix.right))]
        letters = [letter for letter in ascii_uppercase if letter not in given.upper()]
        for letter, helix in zip(letters, knots, strict=False):
            for left, right, posterior in zip(*helix, strict=True):
                marks[left], marks[right] = letter, letter.lower()
                confidence[[left, right]] = posterior
        rows[decoding.wuss_row] = _completed(given, marks, pairs)
    if decoding.confidence_row:
        rows[decoding.confidence_row] = tenths(confidence)
    return rows
