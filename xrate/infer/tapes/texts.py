"""Unaligned sequences as a grammar with tapes reads them: the word that each state would see at each place."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xrate.infer.model import layout_of
from xrate.infer.tapes.model import Shape, TapeModel
from xrate.model.chain import Chain
from xrate.model.errors import AlignmentError
from xrate.parse.lattice_hmm import TABLE_GROUP
from xrate.phylo.process import padded
from xrate.phylo.sites import Layout, Place
from xrate.runtime.lazy import lazy

Array = np.ndarray

_MOST_TABLE_ENTRIES = 50_000_000


class Vocabulary(NamedTuple):
    """The distinct `words` [word, letter], and the number of the one at each place."""

    words: Array
    at: Array


class Texts:
    """The sequences lie end to end, with gaps between them. Each has a place before every stride, and one at its end.

    `symbols` are their letters, in the grammar's alphabet, and each must be a whole number of strides long.
    """

    def __init__(self, model: TapeModel, symbols: Sequence[Array]) -> None:
        self.model = model
        self.symbols = symbols
        self.lengths = [len(each) // model.stride for each in symbols]
        spacer = model.reach // model.stride + 2
        ends = np.cumsum([length + spacer for length in self.lengths]).tolist()
        self.starts = [end - length for end, length in zip(ends, self.lengths, strict=True)]
        self.size = ends[-1] + spacer
        self._letters = np.full(self.size * model.stride, model.grammar.alphabet.gap, np.uint8)
        for start, letters in zip(self.starts, symbols, strict=True):
            self._letters[start * model.stride :][: len(letters)] = letters
        self._vocabularies: dict[tuple[int, ...], Vocabulary] = {}
        self._vectors: dict[tuple[Chain, Layout], Array] = {}

    def places(self, sequence: int) -> slice:
        return slice(self.starts[sequence], self.starts[sequence] + self.lengths[sequence] + 1)

    def _letters_at(self, offset: int) -> Array:
        return np.roll(self._letters, -offset)[:: self.model.stride]

    def vocabulary(self, first: int, last: int) -> Vocabulary:
        """Of the words from `first` letters after a place up to `last`. No parse emits past an end, so a word that
        lies there may be taken for any other."""
        if (first, last) not in self._vocabularies:
            gap = self.model.grammar.alphabet.gap
            words = np.zeros((1, 0), np.int64)
            at = np.zeros(self.size, np.int64)
            for offset in range(first, last):
                longer = at * gap + self._letters_at(offset) % gap
                is_seen = np.bincount(longer) > 0
                earlier, letter = np.divmod(np.flatnonzero(is_seen), gap)
                words = np.column_stack([words[earlier], letter])
                at = (np.cumsum(is_seen) - 1)[longer]
            self._vocabularies[first, last] = Vocabulary(words, at)
        return self._vocabularies[first, last]

    def sides(self, shape: Shape) -> tuple[Vocabulary, Vocabulary]:
        """The words that begin at a place, and those that end there."""
        return self.vocabulary(0, shape.left), self.vocabulary(-shape.right, 0)

    def vectors(self, chain: Chain, layout: Layout) -> Array:
        """[left word and right word, state of the chain] the weight of the word's letters, given the state."""
        if (chain, layout) not in self._vectors:
            alphabet = self.model.grammar.alphabet
            places = [place for place in layout if place]
            on_right = sum(place.side for place in places)
            sides = self.sides(Shape((), len(places) - on_right, on_right))
            states = range(chain.space.size)
            found = np.zeros((len(sides[0].words), len(sides[1].words), padded(len(states))))
            found[:, :, : len(states)] = 1.0
            for terminal, (side, offset, complemented) in enumerate(places):
                letters = sides[side].words[:, offset]
                if complemented:
                    letters = alphabet.complements[letters]
                tokens = [chain.space.token_at(state, terminal) for state in states]
                found[:, :, : len(states)] *= np.expand_dims(alphabet.weights[letters][:, tokens], 1 - side)
            self._vectors[chain, layout] = found.reshape(-1, found.shape[2])
        return self._vectors[chain, layout]

    @lazy
    def emitters(self) -> dict[int, tuple[int, Array]]:
        """For each state that emits, the number of its chain and its `vectors`."""
        grammar = self.model.grammar
        found = {}
        for state, emission in self.model.model.emissions.items():
            (number,) = self.model.model.components(grammar.chain_of(emission))
            found[state] = number, self.vectors(grammar.chains[number], layout_of(grammar, emission))
        return found

    @lazy
    def ruler(self) -> tuple[Array, Array]:
        """For distances: the `vectors` of the first chain, and the word at each place."""
        length = self.model.word_length
        layout = tuple(Place(0, offset) for offset in range(length))
        return self.vectors(self.model.grammar.chains[0], layout), self.vocabulary(0, length).at

    @lazy
    def table_bounds(self) -> list[int]:
        """Where the table of each group starts, and where the last ends."""
        bounds = [0]
        for shape, _ in self.model.groups:
            left, right = self.sides(shape)
            bounds.append(bounds[-1] + TABLE_GROUP * (len(left.words) * len(right.words)) ** len(shape.tapes))
        if bounds[-1] > _MOST_TABLE_ENTRIES:
            raise AlignmentError("the sequences have too many different words, such as ambiguous codons, to tabulate")
        return bounds

    @lazy
    def codes(self) -> Array:
        """[side, tape, group, place] their sum over both sides and all tapes is where a group's entries lie."""
        found = np.zeros((2, self.model.tapes.number, len(self.model.groups), self.size), np.int64)
        for group, (shape, _) in enumerate(self.model.groups):
            left, right = self.sides(shape)
            found[0, 0, group] = self.table_bounds[group]
            for rank, tape in enumerate(reversed(shape.tapes)):
                spacing = TABLE_GROUP * (len(left.words) * len(right.words)) ** rank
                found[0, tape, group] += left.at * len(right.words) * spacing
                found[1, tape, group] = right.at * spacing
        return found

    @lazy
    def profile_words(self) -> dict[tuple[int, ...], Array]:
        """For each run of offsets that a vote reads, the word's number in its profile; the last if it is ambiguous."""
        alphabet = self.model.grammar.alphabet
        radix = len(alphabet.tokens) + 1
        found = {}
        for offsets in {offsets for _, offsets in self.model.votes}:
            numbers = np.zeros(self.size, np.int64)
            is_plain = np.ones(self.size, bool)
            for offset in offsets:
                letters = self._letters_at(offset)
                is_plain &= (letters < radix - 1) | (letters == alphabet.gap)
                numbers = numbers * radix + np.minimum(letters, radix - 1)
            found[offsets] = np.where(is_plain, numbers, radix ** len(offsets))
        return found
