"""The files of a training run: the trained grammar, which is also its checkpoint, and the log of every round."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TextIO

from xrate.analysis.fit import Fit
from xrate.formats.files import display_path, is_stream, replacing, write_text
from xrate.language.writer import TrainingRecord, format_alphabet, format_grammar, format_grammars
from xrate.model.grammar import Grammar
from xrate.model.units import LOG_2

_CHECKPOINT_SECONDS = 5.0


class TrainingFiles:
    """Keeps `path` holding the best grammars so far. It is a whole grammar file, so `-g` resumes from it.

    The `grammars` of the file are trained in turn, each until `keep` is given its last fit.
    """

    def __init__(
        self, grammars: Sequence[Grammar], path: str | None, log_file: TextIO | None, sources: Sequence[str]
    ) -> None:
        self.path = path
        self.log_file = log_file
        self.sources = list(map(display_path, sources))
        self.grammars = list(grammars)
        self.records: list[TrainingRecord | None] = [None] * len(grammars)
        self._current = 0
        self._unsaved: Fit | None = None
        self._lowest_bits = math.inf
        self._saved_at = time.monotonic()

    def _log_round(self, log_file: TextIO, fit: Fit) -> None:
        bits = -fit.score / LOG_2
        self._lowest_bits = min(bits, self._lowest_bits) if fit.rounds else bits
        notes = (
            ("em-update-iteration", str(fit.rounds)),
            ("em-bits", f"{bits:.4f}"),
            ("em-lowest-bits", f"{self._lowest_bits:.4f}"),
        )
        grammar = fit.grammar.definition
        log_file.write("\n" + format_grammar(replace(grammar, meta=grammar.meta + notes), fit.record()))

    def watch(self, fit: Fit) -> None:
        if self.log_file:
            self._log_round(self.log_file, fit)
        if fit.is_best:
            self._unsaved = fit
            if time.monotonic() - self._saved_at > _CHECKPOINT_SECONDS:
                self.checkpoint()

    def _hold(self, fit: Fit) -> None:
        if self.path:
            self.grammars[self._current], self.records[self._current] = fit.to_resume(self.sources)
        self._unsaved = None

    def checkpoint(self) -> None:
        """A pipe or a terminal cannot be rewritten, so it gets only the final grammar."""
        if self._unsaved and self.path and not is_stream(self.path):
            self._hold(self._unsaved)
            self.save()

    def keep(self, fit: Fit) -> None:
        self._hold(fit)
        self._current += 1

    def save(self) -> None:
        if self.path:
            write_text(self.path, format_grammars(self.grammars, self.records))
        self._saved_at = time.monotonic()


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
