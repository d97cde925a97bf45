"""Finding the bands and the distances that suit some sequences, and parsing them there."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from xrate.infer.tapes.model import nearest_step
from xrate.infer.tapes.parses import Matches, Parse, Task, TooLargeError, parse
from xrate.infer.tapes.setting import TapeSetting, spacing_of, tape_pairs
from xrate.parse.lattice import Band
from xrate.parse.sparse_rows import SparseRows, heaviest_chain

Array = np.ndarray
Hints = tuple[Array, Array]  # places of two sequences that are probably aligned

log = logging.getLogger("xrate")

WHOLE_CELLS = 250_000  # a larger lattice is banded, if it has enough anchors or is very large
_WELL_ANCHORED = 0.05
_MOST_WHOLE_CELLS = 50_000_000
_MARGIN = 16
_SLACK = 100
_WIDENINGS = 6
_REFITS = 3
_SEED_ODDS = 64  # a word of one sequence meets a match in the other by chance once in so many times
_SEED_RUN = 3
_SEED_REACH = 300
_SURE_ENOUGH = 0.1
_FOLDED_CELLS_PER_LETTER = 11
_MOST_FOLDED_CELLS = 2000
_NARROWINGS = (12, 8, 6, 5, 4, 3, 2, 1, 0)


class Fitted(NamedTuple):
    """A parse, with the distance of each pair of its tapes."""

    parse: Parse
    distances: tuple[float, ...]


def _unique_words(symbols: Array, length: int, stride: int, radix: int) -> tuple[Array, Array]:
    """The words that start at just one place, sorted, and those places."""
    words = np.zeros(max(len(symbols) - length + 1, 0), np.int64)
    for offset in range(length):
        words = words * radix + np.minimum(symbols[offset : offset + len(words)], radix - 1)
    found, places, counts = np.unique(words[::stride], return_index=True, return_counts=True)
    return found[counts == 1], places[counts == 1]


def _anchors(setting: TapeSetting, members: Sequence[int]) -> tuple[Array, Array]:
    """The longest chain of words that occur once in each sequence, among those with others on nearly their diagonal."""
    texts = setting.texts
    tokens = len(setting.model.grammar.alphabet.tokens)
    rows, columns = (texts.lengths[member] for member in members)
    length = math.ceil(math.log(_SEED_ODDS * max(rows, columns), max(tokens, 2)))
    (words, places), (other_words, other_places) = (
        _unique_words(texts.symbols[member], length, setting.model.stride, tokens + 1) for member in members
    )
    _, own, other = np.intersect1d(words, other_words, assume_unique=True, return_indices=True)
    seeds = SparseRows.of(places[own], other_places[other], np.ones(len(own)), (rows, columns))
    i, j = heaviest_chain(seeds)
    # A chance match that is longer than a word gives a run of seeds, so support must come from beyond it.
    support = np.zeros(len(i), np.int64)
    for shift in range(1, 4 * _SEED_RUN):
        apart = i[shift:] - i[:-shift]
        agree = (np.abs(apart - (j[shift:] - j[:-shift])) < _MARGIN) & (apart < _SEED_REACH)
        agree &= apart * setting.model.stride > length // 2
        support[shift:] += agree
        support[:-shift] += agree
    return i[support > 0], j[support > 0]


def _band_round(setting: TapeSetting, members: Sequence[int], i: Array, j: Array, slack: int | None = None) -> Band:
    rows, columns = (setting.texts.lengths[member] for member in members)
    return Band.around(rows, columns, np.concatenate([i, i + 1]), np.concatenate([j, j + 1]), slack)


def parse_widening(setting: TapeSetting, task: Task) -> Parse:
    """The band of a pair grows wherever a likely match comes near its edge."""
    found = parse(setting, task)
    for widening in range(1, _WIDENINGS + 2):
        if found.task.bands is None:
            return found
        (band,) = found.task.bands
        i, j, probabilities = found.matches(setting.model)
        cramped = np.sort(i[band.near_edge(i, j) & (probabilities > _SURE_ENOUGH)])
        is_possible = found.log_weight > -math.inf
        if is_possible and not len(cramped):
            return found
        if widening > _WIDENINGS:
            break
        margin = _MARGIN << widening
        row = np.arange(len(band.lower))
        is_near = np.searchsorted(cramped, row - 4 * margin) < np.searchsorted(cramped, row + 4 * margin)
        try:
            found = parse(setting, task._replace(bands=[band.widened(margin * (is_near | (not is_possible)))]))
        except TooLargeError:
            break
    if found.log_weight > -math.inf:
        log.warning(
            "an alignment runs along the edge of the widest band allowed; are the sequences related throughout?"
        )
    return found


def distances_in(setting: TapeSetting, found: Parse) -> tuple[float, ...]:
    """Of each pair of its tapes, from the posteriors of their matches."""
    starts = [setting.texts.starts[member] for member in found.task.members]
    distances = []
    for one, other in tape_pairs(len(starts)):
        i, j, probabilities = found.matches(setting.model, one, other, words_only=True)
        distances.append(setting.distance(starts[one] + i, starts[other] + j, probabilities))
    return tuple(distances)


def _first_task(setting: TapeSetting, members: tuple[int, int], distance: float | None, hints: Hints | None) -> Task:
    texts = setting.texts
    rows, columns = (texts.lengths[member] for member in members)
    bands = None
    if hints and len(hints[0]):
        i, j = hints
        bands = [_band_round(setting, members, i, j, _SLACK).widened(_MARGIN)]
        distance = distance or setting.distance(
            texts.starts[members[0]] + i, texts.starts[members[1]] + j, np.ones(len(i))
        )
    elif rows * columns > WHOLE_CELLS:
        i, j = _anchors(setting, members)
        if len(i) > _WELL_ANCHORED * min(rows, columns) or rows * columns > _MOST_WHOLE_CELLS:
            bands = [_band_round(setting, members, i, j, _SLACK).widened(_MARGIN)]
    return Task(members, spacing_of([distance or setting.model.first_guess]), bands)


def fit_pair(
    setting: TapeSetting, members: tuple[int, int], distance: float | None = None, hints: Hints | None = None
) -> Fitted:
    """Under an HMM, starting from a band round any `hints`.

    Unless the distance is given, parses and estimates of it alternate, each parse in a band round the last.
    """
    found = parse_widening(setting, _first_task(setting, members, distance, hints))
    if distance:
        return Fitted(found, (distance,))
    for _ in range(_REFITS):
        (distance,) = distances_in(setting, found)
        if abs(nearest_step(distance) - found.task.spacing[0]) <= 1 or found.log_weight == -math.inf:
            break
        i, j, _ = found.matches(setting.model)
        band = _band_round(setting, members, i, j, _SLACK).widened(_MARGIN // 2)
        found = parse_widening(setting, Task(members, spacing_of([distance]), [band]))
    assert distance
    return Fitted(found, (distance,))


class Guidance(NamedTuple):
    """What a pair HMM found for two sequences."""

    matches: Matches
    distance: float


def _narrowed(setting: TapeSetting, pair: tuple[int, int], matches: Matches, band: Band, cells: int) -> Band:
    """To so many cells if that can be done, round the alignment with the most expected matches."""
    core = _band_round(setting, pair, *heaviest_chain(SparseRows.of(*matches, band.shape)), slack=1)
    for margin in _NARROWINGS:
        if band.cells <= cells:
            break
        band = band.within(core.widened(margin))
    return band


def _through_third(
    setting: TapeSetting, pair: tuple[int, int], third: int, guide: Callable[[int, int], Guidance]
) -> Band:
    """Round the places of the two that are best aligned to the same place of the third.

    With this, the three bands of a triple have paths in common, however much its pairs disagree.
    """
    lengths = setting.texts.lengths
    (places, i), (other_places, j) = (
        heaviest_chain(SparseRows.of(*guide(third, member).matches, (lengths[third], lengths[member])))
        for member in pair
    )
    _, own, other = np.intersect1d(places, other_places, assume_unique=True, return_indices=True)
    return _band_round(setting, pair, i[own], j[other])


def guided_task(
    setting: TapeSetting, members: tuple[int, ...], guide: Callable[[int, int], Guidance]
) -> tuple[Task, tuple[float, ...]]:
    """For a costlier grammar: bands round all the guide's matches, and its distances."""
    bands = []
    distances = []
    for one, other in tape_pairs(len(members)):
        pair = members[one], members[other]
        matches, distance = guide(*pair)
        band = _band_round(setting, pair, matches.i, matches.j)
        if setting.model.is_context_free:
            cells = min(_FOLDED_CELLS_PER_LETTER * max(band.shape), _MOST_FOLDED_CELLS)
            bands.append(_narrowed(setting, pair, matches, band, cells))
        else:
            (third,) = set(members).difference(pair)
            bands.append(band.joined(_through_third(setting, pair, third, guide)).widened(1))
        distances.append(distance)
    return Task(members, spacing_of(distances), bands), tuple(distances)


def reference_task(setting: TapeSetting, members: tuple[int, ...], present: Array, pairs: Array) -> Task:
    """Only the parses that agree with an alignment, in which the members have letters where `present[tape, column]`.

    A letter must be emitted with those of its column, and by a rule that emits on both sides if it is the first of
    one of the `pairs` of columns. The spacing is the first guess.
    """
    model = setting.model
    places = np.cumsum(present, axis=1) - 1
    bands = []
    for one, other in tape_pairs(len(members)):
        i, j = places[[one, other]][:, present[one] & present[other]] // model.stride
        bands.append(_band_round(setting, (members[one], members[other]), i, j))
    patterns = (1 << np.arange(len(members))) @ present
    sides = np.zeros(present.shape[1], np.int64)
    sides[pairs] = (1, 2)
    masks = []
    folds = []
    for tape, member in enumerate(members):
        mask = np.ones((len(model.machine.states), setting.texts.lengths[member] + 1))
        for state, shape in model.shapes.items():
            if tape in shape.tapes:
                suits = (patterns == sum(1 << each for each in shape.tapes)) & (sides == (shape.right > 0))
                suits = np.append(suits[present[tape]], np.zeros(shape.left, bool))
                for letter in range(shape.left):
                    mask[state] *= suits[letter :: model.stride][: mask.shape[1]]
        masks.append(mask)
        if model.is_context_free:
            folds.append(np.zeros((mask.shape[1], mask.shape[1])))
            folds[-1][places[tape, pairs[:, 0]], places[tape, pairs[:, 1]] + 1] = 1.0
    return Task(members, spacing_of([model.first_guess] * len(bands)), bands, masks, folds or None)
