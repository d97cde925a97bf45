"""Following a training run: a line for each round, the training log, and checkpoints."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TextIO

from xrate.api import Fit
from xrate.formats.files import is_stream, replacing, write_text
from xrate.language.writer import TrainingRecord, format_alphabet, format_grammar, format_grammars
from xrate.model.grammar import Grammar
from xrate.model.units import LOG_2

log = logging.getLogger("xrate")

_CHECKPOINT_SECONDS = 5.0


def report_round(latest: Fit) -> None:
    fit = latest.detail
    extras = {"free energy": fit.free_energy, "conditional objective": fit.conditional}
    more = "".join(f", {name} = {value / LOG_2:.4f} bits" for name, value in extras.items() if value is not None)
    if fit.free_energy is None:
        more = f", log-likelihood = {fit.score / LOG_2:.4f} bits" + more
    log.info(f"EM iteration #{fit.rounds + 1}: {more[2:]}")


class TrainingFiles:
    """Keeps `path` holding the best grammars so far. It is a whole grammar file, so `-g` resumes from it."""

    def __init__(
        self, grammars: Sequence[Grammar], path: str | None, log_file: TextIO | None, sources: Sequence[str]
    ) -> None:
        self.grammars, self.path, self.log_file, self.sources = list(grammars), path, log_file, sources
        self.records: list[TrainingRecord | None] = [None] * len(grammars)
        self.current = 0
        self.unsaved: Fit | None = None
        self.lowest_bits = math.inf
        self.saved_at = time.monotonic()

    def watch(self, latest: Fit) -> None:
        report_round(latest)
        fit = latest.detail
        if self.log_file:
            bits = -fit.score / LOG_2
            self.lowest_bits = min(bits, self.lowest_bits) if fit.rounds else bits
            notes = (
                ("em-update-iteration", str(fit.rounds)),
                ("em-bits", f"{bits:.4f}"),
                ("em-lowest-bits", f"{self.lowest_bits:.4f}"),
            )
            self.log_file.write(
                "\n" + format_grammar(replace(fit.grammar, meta=fit.grammar.meta + notes), fit.record())
            )
        if latest.is_best:
            self.unsaved = latest
            if time.monotonic() - self.saved_at > _CHECKPOINT_SECONDS:
                self.checkpoint()

    def checkpoint(self) -> None:
        """A pipe or a terminal cannot be rewritten, so it gets only the final grammar."""
        if self.unsaved and self.path and not is_stream(self.path):
            self.keep(self.unsaved)
            self.save()

    def keep(self, latest: Fit) -> None:
        fit = latest.detail
        info = (
            ("unix-time", str(int(time.time()))),
            ("final-bits", f"{fit.score / LOG_2:.4f}"),
            ("alignment-filename", *self.sources),
        )
        self.grammars[self.current], self.records[self.current] = fit.grammar, fit.record(info) if self.path else None
        self.unsaved = None

    def save(self) -> None:
        if self.path:
            write_text(self.path, format_grammars(self.grammars, self.records))
        self.saved_at = time.monotonic()


@contextmanager
def training_files(
    grammars: Sequence[Grammar], path: str | None, log_path: str | None, sources: Sequence[str]
) -> Iterator[TrainingFiles]:
    """Both files are completed at the end, or on an interrupt with what has been learnt so far."""
    with ExitStack() as stack:
        log_file = stack.enter_context(replacing(log_path)) if log_path else None
        if log_file:
            log_file.write(format_alphabet(grammars[0].alphabet))
        files = TrainingFiles(grammars, path, log_file, sources)
        try:
            yield files
        except KeyboardInterrupt:
            files.checkpoint()
            stack.close()
            raise
        files.save()
