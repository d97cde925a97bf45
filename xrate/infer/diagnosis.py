"""Why an alignment has probability zero, in terms of its rows and columns."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xrate.infer.evidence import evidence_tags
from xrate.infer.model import Setting
from xrate.infer.problem import Problem
from xrate.infer.skipping import skipped_insertions, with_insertions
from xrate.model.alignment import NO_DATA, Alignment
from xrate.model.errors import AlignmentError, plural
from xrate.model.grammar import UNLABELLED
from xrate.model.structure import CLOSERS, OPENERS, nested_pairs
from xrate.parse.liveness import reachable

_CODON = 3
_STOP_ADVICE = (
    "; is it a stop codon? Check the reading frame and --genetic-code, or read stops as missing data with --mask-stops"
)


class _Cause(NamedTuple):
    """If a `row` is to blame, the error points at the line that holds its `column`."""

    text: str
    row: str | None = None
    column: int = 0


class _Word(NamedTuple):
    """What a row shows to an emission, from `column` on."""

    row: str
    column: int
    letters: str


def explain_impossible(setting: Setting, alignment: Alignment) -> AlignmentError:
    cause = _Diagnosis(setting, alignment).cause()
    origin = alignment.origin if cause.row is None else alignment.origin_of(cause.row, cause.column)
    grammar = setting.model.grammar
    return AlignmentError(f"{alignment.name} is impossible under grammar {grammar.name}: {cause.text}", origin)


def _possible_cells(problem: Problem, table: np.ndarray) -> np.ndarray:
    """[state, cell] whether the state's own factors allow it there."""
    lookup = problem.factors.lookup
    possible = problem.spans.lengths >= problem.model.machine.widths[:, None]
    for state, cells in enumerate(possible):
        for row, offset in lookup.factors[lookup.first[state] : lookup.first[state + 1]]:
            cells &= table[offset + lookup.rows[row]] > -np.inf
    return possible


def _marks_before(row: str, end: int) -> str:
    """The rest is left open, and so is each bracket whose partner is in the rest or in a pseudoknot."""
    marks = list(row[:end].ljust(len(row), UNLABELLED))
    pairs = nested_pairs(row)
    if pairs:
        closed = set()
        for left, right in pairs:
            if right < end:
                closed |= {left, right}
        for column, mark in enumerate(marks):
            if mark in OPENERS + CLOSERS and column not in closed:
                marks[column] = UNLABELLED
    return "".join(marks)


class _Diagnosis:
    def __init__(self, setting: Setting, alignment: Alignment) -> None:
        self.setting = setting
        self.alignment = alignment
        self.model = setting.model
        self.problem = Problem(self.model, alignment, prune=False)
        self.spans = self.problem.spans
        self.possible = _possible_cells(self.problem, self.problem.table(setting))
        tags = evidence_tags(self.model.grammar)
        self.evidence = {tag: row for tag, row in alignment.gc.items() if tag in tags}

    def cause(self) -> _Cause:
        """The quick tests come first. The last resort parses the alignment many times."""
        cause = self._dead_end() if self.spans.direction else self._uncovered_column()
        if cause is not None:
            return cause
        column = self._first_impossible_column()
        if column >= 0:
            return self._unexplained(column)
        return _Cause(f"no parse has {self.spans.columns} columns")

    def _unexplained(self, column: int) -> _Cause:
        text = f"no parse can explain {self.alignment.where(column)}"
        marks = [f"#=GC {tag} has {row[column]!r}" for tag, row in self.evidence.items()]
        if marks:
            text += f", where {' and '.join(marks)}"
        return _Cause(text)

    def _in_row(self, row: str, column: int, text: str) -> _Cause:
        return _Cause(f"row {row}, {self.alignment.where(column)}: {text}", row, column)

    def _about_word(self, word: _Word, text: str) -> _Cause:
        if len(word.letters) == _CODON:
            text += _STOP_ADVICE
        return self._in_row(word.row, word.column, text)

    def _dead_end(self) -> _Cause | None:
        """For an HMM: what happens at the first column that no parse gets past, if there is one."""
        reached = reachable(self.model.machine, self.possible)
        cell = int(reached.any(axis=0).argmax())
        if cell == 0:
            return None
        place = self.spans.columns - cell if self.spans.direction == "left" else cell - 1
        column = int(self.problem.kept[place])
        widths = self.model.machine.widths
        trying = [state for state in self.model.emissions if reached[state, cell]]
        if not trying:
            return self._early_end(reached, cell) or self._unexplained(column)
        fitting = [state for state in trying if widths[state] <= self.spans.lengths[cell]]
        if not fitting:
            return self._left_over(column, int(self.spans.lengths[cell]), int(widths[trying].min()))
        words = [self._impossible_word(state, cell) for state in fitting]
        if words[0] and all(words):
            return self._about_word(words[0], f"the grammar has no state for {words[0].letters!r}")
        return self._unexplained(column)

    def _early_end(self, reached: np.ndarray, cell: int) -> _Cause | None:
        """No state can emit from `cell`, so the word before it is one that ends the parse, as a stop codon does."""
        for state in self.model.emissions:
            before = cell + int(self.model.machine.widths[state])
            if before < self.spans.count and reached[state, before] and self.possible[state, before]:
                shown = [self._word(row, state, before) for row in self.alignment.rows]
                word = max(shown, key=lambda word: sum(map(str.isalpha, word.letters)))
                rest = plural(int(self.spans.lengths[cell]), "column")
                return self._about_word(word, f"the grammar ends at {word.letters!r}, with {rest} still to read")
        return None

    def _left_over(self, column: int, spare: int, width: int) -> _Cause:
        verb = "is" if spare == 1 else "are"
        text = (
            f"{plural(spare, 'column')} {verb} left over; "
            f"the rows have {self.spans.columns} columns, which the grammar reads {width} at a time"
        )
        return self._in_row(next(iter(self.alignment.rows)), column, text)

    def _word(self, row: str, state: int, cell: int) -> _Word:
        places = self.problem.emitted_columns(self.model.emissions[state], slice(cell, cell + 1))
        columns = self.problem.kept[np.concatenate(places)].tolist()
        letters = "".join(self.alignment.rows[row][column] for column in columns)
        return _Word(row, columns[0], letters)

    def _impossible_word(self, state: int, cell: int) -> _Word | None:
        """Something in a row that the state's chain can never hold."""
        factors = self.problem.factors
        emitting = [part for part in factors.site_parts if part.emitter.sign > 0]
        part = next(part for part in emitting if state in self.model.emitters[part.emitter])
        if not self.spans.lower[state] <= cell < self.spans.upper[state] or not len(part.sites):
            return None
        components = self.model.components(part.emitter.chain)
        can_occur = np.any([self.setting.processes[number].support for number in components], axis=0)
        site = factors.lookup.rows[part.row, cell : cell + 1]
        codes = part.sites.codes(slice(len(self.alignment.rows)), site)[:, 0]
        is_impossible = part.vectors(self.setting)[codes] @ can_occur == 0
        if not is_impossible.any():
            return None
        row = list(self.alignment.rows)[is_impossible.argmax()]
        return self._word(row, state, cell)

    def _uncovered_column(self) -> _Cause | None:
        """For an SCFG: the first column that no emission can take, if there is one."""
        covered = np.zeros(self.spans.columns, bool)
        for state, emission in self.model.emissions.items():
            lower = self.spans.lower[state]
            cells = lower + np.flatnonzero(self.possible[state, lower : self.spans.upper[state]])
            covered[np.concatenate(self.problem.emitted_columns(emission, cells))] = True
        if covered.all():
            return None
        return self._unexplained(int(self.problem.kept[covered.argmin()]))

    def _first_impossible_column(self) -> int:
        """The first column that leaves no parse whatever comes after it, or -1 if the length alone leaves none."""
        return bisect_left(range(self.alignment.width), True, key=self._is_impossible_before) - 1

    def _is_impossible_before(self, end: int) -> bool:
        """Whether there is no parse even if the columns from `end` on are missing data."""
        alignment = self.alignment
        # Gaps stay, because they decide which columns a grammar skips.
        hiding = defaultdict(lambda: NO_DATA, {ord(gap): gap for gap in alignment.gaps})
        rows = {name: row[:end] + row[end:].translate(hiding) for name, row in alignment.rows.items()}
        evidence = {tag: _marks_before(row, end) for tag, row in self.evidence.items()}
        hidden = replace(alignment, rows=rows, gc={**alignment.gc, **evidence})
        problem = Problem(self.model, with_insertions(hidden, skipped_insertions(alignment)))
        return problem.chart(problem.table(self.setting), self.setting.summed_edges).log_weight == -np.inf
