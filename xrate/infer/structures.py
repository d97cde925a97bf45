"""The rows that posterior decoding writes: WUSS structures with pseudoknots, and confidence."""

from collections.abc import Sequence

import numpy as np

from xrate.infer.inference import Inference
from xrate.infer.pairs import parsed_pairs, pseudoknots, reported_pairs
from xrate.model.grammar import UNLABELLED, Decoding
from xrate.model.structure import CLOSERS, OPENERS, wuss
from xrate.model.text import code_points, from_code_points

_LEAST_CONFIDENCE = 0.01  # anything less is written as 0 too


def tenths(probabilities: np.ndarray) -> str:
    """The first decimal of each, with 9 for 1 and a dot for NaN."""
    digits = np.minimum(10 * np.nan_to_num(probabilities) + 1e-9, 9).astype(int) + ord("0")
    return from_code_points(np.where(np.isnan(probabilities), ord(UNLABELLED), digits))


def _completed(given: str, marks: np.ndarray, pairs: list[tuple[int, int]]) -> str:
    """Marks in the input stay, and a bracket that it gives gets a partner of its own kind."""
    for left, right in pairs:
        kind = max(OPENERS.find(given[left]), CLOSERS.find(given[right]))
        if kind >= 0:
            marks[left] = ord(OPENERS[kind])
            marks[right] = ord(CLOSERS[kind])
    given_marks = code_points(given)
    return from_code_points(np.where(given_marks == ord(UNLABELLED), marks, given_marks))


def _wuss_row(inference: Inference, tag: str) -> str:
    width = inference.alignment.width
    pairs = parsed_pairs(inference)
    kept = inference.problem.kept
    marks = np.full(width, ord(UNLABELLED))
    marks[kept] = wuss(pairs, width)[kept]
    for knot in pseudoknots(inference):
        marks[knot.left] = ord(knot.letter)
        marks[knot.right] = ord(knot.letter.lower())
    given = inference.alignment.gc.get(tag, UNLABELLED * width)
    return _completed(given, marks, pairs)


def _structure_confidence(inference: Inference) -> np.ndarray:
    """Both columns of a pair have the probability that `reported_pairs` gives it."""
    confidence = inference.label_confidence()
    knots = pseudoknots(inference)
    if not knots and inference.label_posteriors.has_one_kind_of_pair:
        return confidence  # a pair's labels are then just as likely as the pair
    called = parsed_pairs(inference)
    for knot in knots:
        called += zip(knot.left.tolist(), knot.right.tolist(), strict=True)
    reported = reported_pairs(inference, _LEAST_CONFIDENCE)
    columns = zip(reported.left.tolist(), reported.right.tolist(), strict=True)
    probabilities = dict(zip(columns, reported.posteriors.tolist(), strict=True))
    for left, right in called:
        confidence[left] = confidence[right] = probabilities.get((left, right), 0.0)
    return confidence


def decoded_rows(inference: Inference, decoding: Decoding) -> dict[str, str]:
    rows = {}
    if decoding.wuss_row:
        rows[decoding.wuss_row] = _wuss_row(inference, decoding.wuss_row)
    if decoding.confidence_row:
        confidence = _structure_confidence(inference) if decoding.wuss_row else inference.label_confidence()
        rows[decoding.confidence_row] = tenths(confidence)
    return rows


def add_pseudoknots(inference: Inference, row: str, labels: Sequence[str], table: np.ndarray) -> None:
    """Make the [column, label] posteriors of a `#=GC` row agree with `reported_pairs`.

    If this is the row of the structure, what a pseudoknot's pair gains goes from the unpaired labels to the brackets.
    """
    decoding = inference.model.grammar.prediction.decoding
    if decoding is None or decoding.wuss_row != row:
        return
    opens = np.isin(labels, list(OPENERS))
    closes = np.isin(labels, list(CLOSERS))
    if not opens.any() or not closes.any():
        return
    is_unpaired = ~opens & ~closes
    for knot in pseudoknots(inference):
        for columns, bracket in ((knot.left, opens.argmax()), (knot.right, closes.argmax())):
            unpaired = table[np.ix_(columns, is_unpaired)]
            shares = unpaired / np.maximum(unpaired.sum(axis=1, keepdims=True), 1e-300)
            table[np.ix_(columns, is_unpaired)] = np.maximum(unpaired - shares * knot.gains[:, None], 0.0)
            table[columns, bracket] += knot.gains
