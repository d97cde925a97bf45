"""Ordered parallel maps. Work is cut up without regard to the thread count, so results never depend on it."""

import os
import pickle
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from itertools import chain, islice
from typing import IO, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_thread_count: ContextVar[int | None] = ContextVar("xrate_threads", default=None)
_this_thread = threading.local()
_BYTES_BEFORE_SPILLING = 1 << 22


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Run the enclosed work on `count` threads; None means one for each available core."""
    token = _thread_count.set(count)
    try:
        yield
    finally:
        _thread_count.reset(token)


def thread_count() -> int:
    return _thread_count.get() or available_cores()


def _mark_as_worker() -> None:
    _this_thread.is_worker = True


@cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(count, "xrate", initializer=_mark_as_worker)


class _Deferred(Future[R]):
    """Work that is done by the thread that asks for its result."""

    def __init__(self, work: Callable[[], R]) -> None:
        super().__init__()
        self._work = work

    def result(self, timeout: float | None = None) -> R:
        return self._work()


def in_order(submit: Callable[[T], Future[R]], items: Iterable[T], ahead: int) -> Iterator[R]:
    """The results of work that is submitted at most `ahead` items before it is wanted."""
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def parallel_map(
    function: Callable[[T], R], items: Iterable[T], is_light: Callable[[T], bool] = lambda _: False
) -> Iterator[R]:
    """Yield `function(item)` in order, a few items ahead. Only the outermost map of several items uses the pool.

    Work that `is_light` is nearly all Python, so threads would only fight over it. It is done on this one.
    """
    count = thread_count()
    rest = iter(items)
    head = list(islice(rest, 2))
    is_nested = getattr(_this_thread, "is_worker", False)
    if count == 1 or len(head) < 2 or is_nested:
        yield from map(function, chain(head, rest))
        return
    pool = _pool(count, os.getpid())

    def submit(item: T) -> Future[R]:
        if is_light(item):
            return _Deferred(partial(function, item))
        return pool.submit(function, item)

    yield from in_order(submit, chain(head, rest), ahead=3 * count)


def side_by_side(streams: Iterable[Iterator[T]], count: int) -> Iterator[T]:
    """The items of each stream in turn. `count` of them run at once, and their items wait in temporary files.

    This is for streams that share out their own work, but whose reading is too slow to keep all the threads busy.
    """
    is_over = threading.Event()

    def spill(stream: Iterator[T]) -> IO[bytes]:
        file = tempfile.SpooledTemporaryFile(_BYTES_BEFORE_SPILLING)  # noqa: SIM115
        for item in stream:
            if is_over.is_set():
                break
            pickle.dump(item, file)
        return file

    with ThreadPoolExecutor(count, "xrate-reader") as readers:
        try:
            for file in in_order(lambda stream: readers.submit(copy_context().run, spill, stream), streams, 2 * count):
                with file:
                    end = file.tell()
                    file.seek(0)
                    while file.tell() < end:
                        yield pickle.load(file)
        finally:
            is_over.set()
