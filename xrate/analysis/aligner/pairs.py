"""Posteriors for the pairs of a family's sequences: which pairs, and from which parses."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from xrate.analysis.aligner.grammars import Aligner
from xrate.infer.tapes.envelopes import Fitted, Guidance, Hints, distances_in, fit_pair, guided_task
from xrate.infer.tapes.parses import LEAST_POSTERIOR, Matches, Parse, Task, parse
from xrate.infer.tapes.setting import TapeSetting, tape_pairs
from xrate.infer.tapes.texts import Texts
from xrate.runtime.lazy import lazy
from xrate.runtime.threads import parallel_map

Array = np.ndarray
Pair = tuple[int, int]  # the earlier sequence first

_HUBS = 3
_SURE = 0.7
_WORD_BUCKETS = 4096


class Sampling(NamedTuple):
    """In a large family, each sequence is compared with so many landmarks, and so many of its nearest neighbours."""

    landmarks: int
    neighbours: int

    @staticmethod
    def of(aligner: Aligner) -> "Sampling":
        return Sampling(6, 3) if aligner.model.is_context_free else Sampling(24, 8)

    @property
    def partners(self) -> int:
        """About how many others a sequence then meets. A family that is no larger has all its pairs compared."""
        return 2 * self.landmarks + self.neighbours


class PairPosteriors(NamedTuple):
    """`log_weight` is that of all the parses of `task`, which may have a third member."""

    matches: Matches
    distance: float
    log_weight: float
    task: Task
    base_pairs: tuple[Matches, ...] = ()


def _word_distances(symbols: Sequence[Array], tokens: int) -> Array:
    """A rough guide: one less the cosine between two sequences' counts of short words, less their mean."""
    length = 3 if tokens > 8 else 6
    counts = np.zeros((len(symbols), _WORD_BUCKETS), np.float32)
    for row, letters in zip(counts, symbols, strict=True):
        words = np.zeros(max(len(letters) - length + 1, 0), np.int64)
        for offset in range(length):
            words = words * tokens + letters[offset : offset + len(words)]
        row[:] = np.sqrt(np.bincount(words % _WORD_BUCKETS, minlength=_WORD_BUCKETS))
        row -= row.mean()
        row /= np.linalg.norm(row) or 1.0
    return np.maximum(1 - counts @ counts.T, 0.0)


def _landmarks(distances: Array, count: int) -> list[int]:
    """Each in turn is the sequence that most shortens the sum of the distances from all to their nearest landmark."""
    nearest = np.full(len(distances), distances.max() + 1)
    chosen: list[int] = []
    for _ in range(count):
        sums = np.minimum(distances, nearest).sum(axis=1)
        sums[chosen] = np.inf
        chosen.append(int(sums.argmin()))
        nearest = np.minimum(nearest, distances[chosen[-1]])
    return chosen


class Plan(NamedTuple):
    """The `pairs` to compare. Those with one of the `hubs` go first, and show where the others' alignments lie."""

    pairs: list[Pair]
    hubs: list[int]

    @staticmethod
    def of(aligner: Aligner, symbols: Sequence[Array]) -> "Plan":
        count = len(symbols)
        if count <= 2 * _HUBS:  # hubs would spare almost nothing
            return Plan(list(combinations(range(count), 2)), list(range(count)))
        sampling = Sampling.of(aligner)
        distances = _word_distances(symbols, len(aligner.grammar.alphabet.tokens))
        if count <= sampling.partners:
            return Plan(list(combinations(range(count), 2)), _landmarks(distances, _HUBS))
        landmarks = _landmarks(distances, sampling.landmarks)
        pairs = set()
        for one, row in enumerate(distances):
            neighbours = np.argsort(row, kind="stable")[: sampling.neighbours + 1].tolist()
            pairs |= {(min(one, other), max(one, other)) for other in landmarks + neighbours if other != one}
        return Plan(sorted(pairs), landmarks[:_HUBS])


def _places_on_hubs(lengths: Sequence[int], hubs: Sequence[int], found: Mapping[Pair, PairPosteriors]) -> list[Array]:
    """For each sequence, its place that is surely aligned to each place of the hubs, laid end to end; or -1."""
    starts = dict(zip(hubs, np.cumsum([0, *(lengths[hub] for hub in hubs)]).tolist(), strict=False))
    places = list(np.full((len(lengths), sum(lengths[hub] for hub in hubs)), -1, np.int32))
    for (one, other), each in found.items():
        i, j, probabilities = each.matches
        is_sure = probabilities > _SURE
        for hub, member, on_hub, on_member in ((one, other, i, j), (other, one, j, i)):
            if hub in starts:
                places[member][starts[hub] + on_hub[is_sure]] = on_member[is_sure]
    return places


def _likely_base_pairs(posteriors: Array) -> Matches:
    first, after_last = np.nonzero(posteriors > LEAST_POSTERIOR)
    return Matches(first, after_last - 1, posteriors[first, after_last])


class Parser:
    """Parses some of a family's sequences under one grammar, with the envelopes that it needs."""

    def __init__(self, aligner: Aligner, symbols: Sequence[Array], distance: float | None = None) -> None:
        self.aligner = aligner
        self.model = aligner.model
        self.symbols = symbols
        self.distance = distance
        self.setting = TapeSetting(Texts(self.model, symbols))
        self._guidance: dict[Pair, Guidance] = {}
        self._folds: dict[int, Matches] = {}

    @lazy
    def _guide(self) -> TapeSetting:
        alphabet = self.model.grammar.alphabet
        guide = self.aligner.guide
        renumbered = np.full(alphabet.gap + 1, guide.grammar.alphabet.missing, np.uint8)
        renumbered[: len(alphabet.tokens)] = [guide.grammar.alphabet.symbols[token] for token in alphabet.tokens]
        return TapeSetting(Texts(guide, [renumbered[each] for each in self.symbols]))

    def guidance(self, one: int, other: int) -> Guidance:
        if one > other:
            (j, i, probabilities), distance = self.guidance(other, one)
            return Guidance(Matches(i, j, probabilities), distance)
        if (one, other) not in self._guidance:
            found, (distance,) = fit_pair(self._guide, (one, other), self.distance)
            self._guidance[one, other] = Guidance(found.matches(self._guide.model), distance)
        return self._guidance[one, other]

    def fold_weights(self, member: int) -> Array:
        """[first place, last place] from the grammar's fold envelope."""
        from xrate.analysis.aligner.folds import pairs_alone

        envelope = self.model.tapes.folds
        assert envelope
        if member not in self._folds:
            self._folds[member] = pairs_alone(self.symbols[member], self.model.grammar.alphabet, envelope)
        first, last, probabilities = self._folds[member]
        weights = np.zeros((len(self.symbols[member]) + 1,) * 2)
        weights[first, last + 1] = probabilities**envelope.power
        return weights

    def with_folds(self, task: Task) -> Task:
        if not (self.model.is_context_free and self.model.tapes.folds):
            return task
        return task._replace(folds=[self.fold_weights(member) for member in task.members])

    def fit(self, members: tuple[int, ...], hints: Hints | None = None) -> Fitted:
        if not self.aligner.needs_guide:
            return fit_pair(self.setting, (members[0], members[1]), self.distance, hints)
        task, distances = guided_task(self.setting, members, self.guidance)
        found = parse(self.setting, self.with_folds(task))._replace(task=task)  # the folds are too large to keep
        return Fitted(found, distances if self.distance else distances_in(self.setting, found))

    def best(self, task: Task) -> Parse:
        return parse(self.setting, self.with_folds(task), best=True)

    def _with_third(self, pair: Pair, partners: Sequence[set[int]]) -> tuple[int, ...]:
        """The sequence that lies most nearly between the two, among those that are paired with both."""
        one, other = pair
        candidates = sorted(partners[one] & partners[other]) or sorted(set(range(len(partners))) - set(pair))
        third = min(candidates, key=lambda each: max(self.guidance(end, each).distance for end in pair))
        return tuple(sorted((*pair, third)))

    def _of_pair(self, pair: Pair, members: tuple[int, ...], hints: Hints | None = None) -> PairPosteriors:
        found, distances = self.fit(members, hints)
        tapes = members.index(pair[0]), members.index(pair[1])
        i, j, probabilities = found.matches(self.model, *tapes)
        matches = Matches(i.astype(np.int32), j.astype(np.int32), probabilities.astype(np.float32))
        distance = distances[tape_pairs(len(members)).index(tapes)]
        base_pairs = tuple(map(_likely_base_pairs, found.base_pairs))
        return PairPosteriors(matches, distance, found.log_weight, found.task, base_pairs)

    def posteriors(self, plan: Plan, on_pair: Callable[[], object]) -> dict[Pair, PairPosteriors]:
        found: dict[Pair, PairPosteriors] = {}

        def compare(pairs: list[Pair], work: Callable[[Pair], PairPosteriors]) -> None:
            for pair, result in zip(pairs, parallel_map(work, pairs), strict=True):
                found[pair] = result
                on_pair()

        def with_hints(pair: Pair) -> PairPosteriors:
            one, other = (on_hubs[member] for member in pair)
            is_shared = (one >= 0) & (other >= 0)
            return self._of_pair(pair, pair, (one[is_shared], other[is_shared]))

        if self.model.tapes.number > 2:
            partners: list[set[int]] = [set() for _ in self.symbols]
            for one, other in plan.pairs:
                partners[one].add(other)
                partners[other].add(one)
            compare(plan.pairs, lambda pair: self._of_pair(pair, self._with_third(pair, partners)))
        else:
            compare([pair for pair in plan.pairs if set(pair) & set(plan.hubs)], lambda pair: self._of_pair(pair, pair))
            on_hubs = _places_on_hubs(self.setting.texts.lengths, plan.hubs, found)
            compare([pair for pair in plan.pairs if pair not in found], with_hints)
        return {pair: found[pair] for pair in plan.pairs}
