"""The questions that a grammar may ask about the data, and a record of those that it did ask."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from xrate.language.counting import Counts, count
from xrate.model.alignment import Alignment
from xrate.model.tree import Tree
from xrate.runtime.lazy import lazy

BACKGROUND_LABEL = "0"
_CODON_LENGTH = 3


class Survey:
    """Answers questions about some alignments. It remembers whatever took a pass over them."""

    def __init__(self, alignments: Iterable[Alignment]) -> None:
        # A list may be changed by its owner later.
        self.alignments = alignments.copy() if type(alignments) is list else alignments
        self._counts: dict[Counts, np.ndarray] = {}

    def is_of(self, alignments: Iterable[Alignment]) -> bool:
        if type(alignments) is list:
            return alignments == self.alignments
        return alignments is self.alignments

    @lazy
    def first(self) -> Alignment | None:
        return next(iter(self.alignments), None)

    def has_data(self) -> bool:
        return self.first is not None

    def columns(self) -> int:
        assert self.first
        return self.first.width

    @lazy
    def _tree(self) -> Tree:
        """Until a tree has been estimated, a star of the rows stands in."""
        assert self.first
        if self.first.tree:
            return self.first.tree
        parents = (-1,) + (0,) * len(self.first.rows)
        return Tree(parents, ("root", *self.first.rows), np.ones(len(parents)))

    def _nodes(self, kind: str) -> Sequence[int]:
        tree = self._tree
        if kind == "leaf":
            return tree.leaves
        if kind == "ancestor":
            return [node for node, children in enumerate(tree.children) if children]
        if kind == "branch":
            return range(1, len(tree))
        return range(len(tree))

    def node_count(self, kind: str) -> int:
        """`kind` is node, branch, leaf or ancestor."""
        return len(self._nodes(kind))

    def node_names(self, kind: str) -> list[str]:
        names = [self._tree.names[node] for node in self._nodes(kind)]
        return [name for name in names if name]

    @lazy
    def _labels(self) -> list[str]:
        if self.first is None:
            return []
        # The fragments of a genome all have the same tree.
        alignments = [self.first] if self.first.locus else self.alignments
        labels: set[str] = set()
        for alignment in alignments:
            if alignment.tree:
                labels.update(alignment.tree.labels)
        return sorted(labels - {"", BACKGROUND_LABEL})

    def branch_labels(self) -> list[str]:
        return self._labels

    def counts(self, wanted: Sequence[Counts]) -> list[np.ndarray]:
        """Whatever is new among them is counted in one pass."""
        missing = [each for each in map(_as_counted, wanted) if each not in self._counts]
        if missing:
            self._counts |= count(self.alignments, missing)
        return [self._known_counts(each) for each in wanted]

    def _known_counts(self, wanted: Counts) -> np.ndarray:
        counts = self._counts[_as_counted(wanted)]
        if wanted.period > 1:
            return counts
        return counts.sum(axis=0, keepdims=not wanted.of_words)

    def token_frequencies(self, wanted: Counts) -> list[list[float]]:
        """[position][token]."""
        (counts,) = self.counts([wanted])
        return [as_shares(row).tolist() for row in counts]

    def rounded_frequency(self, wanted: Counts, tokens: frozenset[int], step: float) -> float:
        """The summed frequency of `tokens`, as the nearest multiple of `step`. With no data, all tokens are equal."""
        (frequencies,) = self.token_frequencies(wanted)
        return min(round(sum(frequencies[token] for token in tokens) / step) * step, 1.0)


def _as_counted(wanted: Counts) -> Counts:
    """Single tokens are counted by codon position, so that one pass serves a grammar that wants both."""
    return Counts(wanted.spellings, _CODON_LENGTH) if wanted.period == 1 else wanted


def as_shares(weights: np.ndarray) -> np.ndarray:
    """Scaled to sum to one. They are equal if all the weights are zero."""
    total = weights.sum()
    return weights / total if total else np.full(len(weights), 1 / len(weights))


class Observations:
    """What one expansion has learnt of the data. It would be the same expansion for any data that answer alike."""

    def __init__(self) -> None:
        self.answers: dict[tuple, Any] = {}

    def ask(self, survey: Survey, question: Callable, *arguments: Any) -> Any:
        """`question` is a function of the survey and the arguments, such as a method of Survey."""
        key = question, arguments
        if key not in self.answers:
            self.answers[key] = question(survey, *arguments)
        return self.answers[key]

    def hold_for(self, survey: Survey) -> bool:
        """Questions are put in their first order, because an answer may decide whether the next one makes sense."""
        return all(question(survey, *arguments) == answer for (question, arguments), answer in self.answers.items())
