"""Work on many alignments, in which one that is bad costs only itself.

Each step yields a value or an error for every alignment, in order. Only `settled` decides what becomes of an error.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias, TypeVar

from xrate.model.alignment import Alignment
from xrate.model.errors import FAULTS_OF_DATA, XrateError

log = logging.getLogger("xrate")

T = TypeVar("T")

OnError: TypeAlias = Callable[[XrateError], object] | None

_WARNINGS_OF_A_KIND = 3


def attempt(work: Callable[[Alignment], T], alignment: Alignment) -> T | XrateError:
    try:
        return work(alignment)
    except FAULTS_OF_DATA as problem:
        return problem.about(alignment.name, alignment.origin)


def settled(outcomes: Iterable[T | XrateError], on_error: OnError) -> Iterator[T]:
    """The values alone. An error is given to `on_error` or, if there is none, raised."""
    for outcome in outcomes:
        if not isinstance(outcome, XrateError):
            yield outcome
        elif on_error is None:
            raise outcome
        else:
            on_error(outcome)


class Warnings:
    """Of each kind, the first few are logged at once. The rest are counted when the block ends."""

    def __init__(self) -> None:
        self._counts = Counter[str]()

    def add(self, kind: str, message: object) -> None:
        """`kind` ends the sentence "in all, 12 alignments"."""
        self._counts[kind] += 1
        if self._counts[kind] <= _WARNINGS_OF_A_KIND:
            log.warning(message)

    def __enter__(self) -> "Warnings":
        return self

    def __exit__(self, *_: object) -> None:
        for kind, count in self._counts.items():
            if count > _WARNINGS_OF_A_KIND:
                log.warning(f"in all, {count:,} alignments {kind}")
