"""Progress bars, for a person at a terminal. Short work shows none, and does not even load them."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, TypeVar

T = TypeVar("T")

DELAY_SECONDS = 1.0

log = logging.getLogger("xrate")


class Progress:
    """Its bar goes once the `total` is done, or when the block ends."""

    def __init__(self, title: str, unit: str, total: int | None) -> None:
        self.title = title
        self.unit = unit
        self.total = total
        self._is_wanted = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
        self._start = time.monotonic()
        self._done = 0
        self._bar: Any = None

    def advance(self, amount: int = 1) -> None:
        self._done += amount
        if self._done == self.total:
            self.close()
        elif self._bar is not None:
            self._bar.update(amount)
        elif self._is_wanted and time.monotonic() - self._start >= DELAY_SECONDS:
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self.title,
                total=self.total,
                initial=self._done,
                file=sys.stderr,
                unit=f" {self.unit}",
                unit_scale=(self.total or self._done) >= 10_000,
                leave=False,
            )

    def close(self) -> None:
        self._is_wanted = False
        if self._bar is not None:
            self._bar.close()
        self._bar = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Steps(ExitStack):
    """Bars for one kind of step after another."""

    _progress: Progress | None = None

    def advance(self, title: str, total: int | None) -> None:
        if self._progress is None or self._progress.title != title:
            self.close()
            self._progress = self.enter_context(Progress(title, "done", total))
        self._progress.advance()


def with_bar(items: Iterable[T], title: str, unit: str, total: int | None, size: Callable[[T], int]) -> Iterator[T]:
    """The same items. Each counts for its `size`."""

    def counted() -> Iterator[T]:
        with Progress(title, unit, total) as progress:
            for item in items:
                progress.advance(size(item))
                yield item

    return counted() if sys.stderr.isatty() else iter(items)


def bars_cleared() -> AbstractContextManager:
    """For writing a message, after which any bar is drawn again."""
    loaded = sys.modules.get("tqdm")
    return loaded.tqdm.external_write_mode(sys.stderr) if loaded else nullcontext()
