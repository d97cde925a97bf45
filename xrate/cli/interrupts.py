"""Stopping at once on Ctrl-C or SIGTERM.

Python runs a signal's handler only between bytecodes, and one call of a kernel can take minutes. So a watchdog thread
also hears the signal. If the main thread has not answered in a moment, the watchdog unwinds the run's `ExitStack`,
which saves any training and removes half-written files, and ends the process.
"""

import os
import signal
import sys
import threading
import time
from contextlib import ExitStack
from typing import Any, NoReturn

_GRACE_SECONDS = 0.2


def _end_process(status: int) -> NoReturn:
    """A local cluster's workers go first, or they might complain that their scheduler has gone."""
    if multiprocessing := sys.modules.get("multiprocessing"):
        for worker in multiprocessing.active_children():
            worker.kill()
    os._exit(status)


class Interrupts:
    """`status` is the exit status that the signal calls for."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self.status = 0
        self._unwinding = threading.Lock()
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        # A shell starts background jobs with Ctrl-C ignored, and that must stand.
        self._signals = [each for each in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(each) != signal.SIG_IGN]
        for number in self._signals:
            signal.signal(number, self._handle)
        stack.callback(self._leave)
        sys.unraisablehook = self._swallowed
        threading.Thread(target=self._watch, args=(reader,), daemon=True).start()

    def _handle(self, number: int, _frame: object) -> None:
        if self.status:  # a second signal does not wait for the cleaning up
            _end_process(self.status)
        self.status = 128 + number
        self._unwinding.acquire()
        raise KeyboardInterrupt

    def _leave(self) -> None:
        """Once the files are safe, nothing else is worth waiting for, such as a cluster's workers."""
        if self.status:
            _end_process(self.status)

    def _swallowed(self, event: Any) -> None:
        """The compiler's callbacks and destructors cannot pass an exception on."""
        if isinstance(event.exc_value, KeyboardInterrupt):
            self._abort(self.status)
        sys.__unraisablehook__(event)

    def _watch(self, reader: int) -> None:
        number = 0
        while number not in self._signals:
            (number,) = os.read(reader, 1)
        time.sleep(_GRACE_SECONDS)
        if self._unwinding.acquire(blocking=False):
            self._abort(128 + number)

    def _abort(self, status: int) -> NoReturn:
        try:
            self.stack.__exit__(KeyboardInterrupt, KeyboardInterrupt(), None)
        finally:
            _end_process(status)
