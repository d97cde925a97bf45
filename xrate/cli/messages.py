"""Where the commands' messages go, and how they look."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from typing import TextIO

from xrate.cli.bars import bars_cleared
from xrate.model.errors import Origin, XrateError, plural

log = logging.getLogger("xrate")

_MOST_WARNINGS = 20  # on stderr; a log file gets them all
_QUIET = 9
_USUAL = 6


class _Formatter(logging.Formatter):
    def __init__(self, timed: bool, xml: bool) -> None:
        super().__init__()
        self.timed = timed
        self.xml = xml

    def format(self, record: logging.LogRecord) -> str:
        text = record.getMessage()
        if record.levelno >= logging.WARNING:
            text = f"{record.levelname}: {text}"
        if self.timed:
            text = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}"
        if self.xml:
            from html import escape

            text = f"<log>{escape(text)}</log>"
        return text


def _level(arguments: SimpleNamespace) -> int:
    """The original's levels count down as they say more."""
    level = _USUAL
    for word in arguments.log:
        if word.removeprefix("-").isdecimal():
            level = int(word)
    if arguments.quiet:
        level = _QUIET
    if level > _QUIET:
        return logging.ERROR
    if level > _USUAL:
        return logging.WARNING
    return logging.INFO if level == _USUAL else logging.DEBUG


class Failures:
    """The alignments that have been left out. Several steps may meet the same one."""

    def __init__(self) -> None:
        self.seen: dict[str, XrateError] = {}

    def add(self, problem: XrateError) -> None:
        if str(problem) not in self.seen:
            self.seen[str(problem)] = problem
            log.error(problem)

    def check(self) -> None:
        if self.seen:
            verb = "was" if len(self.seen) == 1 else "were"
            raise XrateError(f"{plural(len(self.seen), 'alignment')} {verb} left out")


class _Messages(logging.Handler):
    """Writes each warning only once. If writing fails, the work goes on, and `check` raises the error."""

    def __init__(self, stream: TextIO, name: str, most_warnings: int | None = None) -> None:
        super().__init__()
        self.stream = stream
        self.origin = Origin(name)
        self.most_warnings = most_warnings
        self._warnings: set[str] = set()
        self._failure: OSError | None = None

    def _held_back(self) -> int:
        return 0 if self.most_warnings is None else max(len(self._warnings) - self.most_warnings, 0)

    def _write(self, record: logging.LogRecord) -> None:
        try:
            with bars_cleared():
                self.stream.write(self.format(record) + "\n")
                self.stream.flush()
        except OSError as problem:
            self._failure = self._failure or problem

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.WARNING:
            is_repeat = record.getMessage() in self._warnings
            self._warnings.add(record.getMessage())
            if is_repeat or self._held_back():
                return
        self._write(record)

    def finish(self) -> None:
        if self._held_back():
            text = f"{plural(self._held_back(), 'more warning')} not shown; -logcopy FILE keeps them all"
            self._write(logging.LogRecord(log.name, logging.WARNING, "", 0, text, None, None))
        if self.stream is not sys.stderr:
            with suppress(OSError):  # every line was flushed, so this can only repeat a failure
                self.stream.close()

    def check(self) -> None:
        if self._failure:
            raise XrateError(f"cannot write the messages: {self._failure.strerror}", self.origin) from self._failure


def _log_file(path: str) -> _Messages:
    try:
        return _Messages(open(path, "w", encoding="utf-8", errors="backslashreplace"), path)
    except OSError as problem:
        raise XrateError(f"cannot write the file: {problem.strerror}", Origin(path)) from problem


@contextmanager
def messages(arguments: SimpleNamespace) -> Iterator[None]:
    handlers = [_log_file(path) for path in {arguments.logfile, arguments.logcopy} if path]
    if not arguments.logfile or arguments.logcopy or arguments.logerr:
        handlers.append(_Messages(sys.stderr, "<stderr>", _MOST_WARNINGS))
    log.setLevel(_level(arguments))
    for handler in handlers:
        handler.setFormatter(_Formatter(arguments.logtime, arguments.logxml))
        log.addHandler(handler)
    try:
        yield
    finally:
        log.setLevel(logging.NOTSET)
        for handler in handlers:
            log.removeHandler(handler)
            handler.finish()
    for handler in handlers:
        handler.check()


def announce_compiling() -> None:
    """Say so when a kernel is first found missing from numba's cache. Call it once numba is loaded."""
    from numba.core import event

    class Announcer(event.Listener):
        has_spoken = False

        def on_start(self, _event: object) -> None:
            if not self.has_spoken:
                self.has_spoken = True
                log.info("Compiling kernels for this machine. Later runs reuse them, if a folder is writable.")

        def on_end(self, _event: object) -> None:
            pass

    event.register("numba:compile", Announcer())
