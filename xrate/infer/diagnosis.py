"""Why an alignment has probability zero, in terms of its rows and columns."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import replace

import numpy as np

from xrate.infer.model import Setting
from xrate.infer.parts import SitePart
from xrate.infer.problem import Problem
from xrate.model.alignment import NO_DATA, Alignment
from xrate.model.errors import AlignmentError
from xrate.model.grammar import UNLABELLED
from xrate.model.structure import CLOSERS, OPENERS, nested_pairs
from xrate.parse.liveness import reachable
from xrate.parse.machine import END


def explain_impossible(setting: Setting, alignment: Alignment) -> AlignmentError:
    problem = Problem(setting.model, alignment, prune=False)
    spans, possible = problem.spans, _possible_cells(problem, problem.table(setting))
    opening = f"{alignment.name} is impossible under grammar {setting.model.grammar.name}"
    stuck = _stuck_hmm(problem, possible) if spans.direction else _uncovered_column(problem, possible)
    if stuck is not None:
        column, attempts = int(problem.kept[stuck[0]]), stuck[1]
    elif (column := _first_impossible_column(setting, alignment)) >= 0:
        attempts = []
    else:
        return AlignmentError(f"{opening}: no parse has {spans.columns} columns", alignment.origin)
    widths = {int(problem.model.machine.widths[state]) for state, _ in attempts}
    fitting = [(state, cell) for state, cell in attempts if problem.model.machine.widths[state] <= spans.lengths[cell]]
    if attempts and not fitting:
        name, spare = next(iter(alignment.rows)), int(spans.lengths[attempts[0][1]])
        cause = (
            f"row {name}, {alignment.where(column)}: {spare} column{'s are' if spare > 1 else ' is'} left over; "
            f"the rows have {spans.columns} columns, which the grammar reads {min(widths)} at a time"
        )
        return AlignmentError(f"{opening}: {cause}", alignment.origin_of(name, column))
    blamed = [_impossible_row(problem, setting, state, cell) for state, cell in fitting]
    if blamed and blamed[0] and all(blamed):
        name, first, word = blamed[0]
        cause = f"row {name}, {alignment.where(first)}: the grammar has no state for {word!r}"
        if len(word) == 3:
            cause += "; is it a stop codon? Check the reading frame and --genetic-code"
        return AlignmentError(f"{opening}: {cause}", alignment.origin_of(name, first))
    marks = [f"#=GC {tag} has {alignment.gc[tag][column]!r}" for tag in _evidence_tags(setting, alignment)]
    cause = f"no parse can explain {alignment.where(column)}" + (f", where {' and '.join(marks)}" if marks else "")
    return AlignmentError(f"{opening}: {cause}", alignment.origin)


def _evidence_tags(setting: Setting, alignment: Alignment) -> list[str]:
    grammar = setting.model.grammar
    return [tag for tag in alignment.gc if tag in (*grammar.annotation_rows, grammar.reading.fold_string_tag)]


def _marks_before(row: str, end: int) -> str:
    """The rest is left open, and so is each bracket whose partner is in the rest or in a pseudoknot."""
    marks = list(row[:end].ljust(len(row), UNLABELLED))
    if pairs := nested_pairs(row):
        closed = {column for pair in pairs if pair[1] < end for column in pair}
        marks = [UNLABELLED if mark in OPENERS + CLOSERS and k not in closed else mark for k, mark in enumerate(marks)]
    return "".join(marks)


def _first_impossible_column(setting: Setting, alignment: Alignment) -> int:
    """The first column that leaves no parse whatever comes after it, or -1 if the length alone leaves none."""

    def is_impossible(end: int) -> bool:
        # Gaps stay, because they decide which columns a grammar skips.
        hidden = defaultdict(lambda: NO_DATA, {ord(gap): gap for gap in alignment.gaps})
        rows = {name: row[:end] + row[end:].translate(hidden) for name, row in alignment.rows.items()}
        gc = {tag: _marks_before(alignment.gc[tag], end) for tag in _evidence_tags(setting, alignment)}
        problem = Problem(setting.model, replace(alignment, rows=rows, gc={**alignment.gc, **gc}))
        return problem.chart(problem.table(setting), setting.summed_edges).log_weight == -np.inf

    return bisect_left(range(alignment.width), True, key=is_impossible) - 1


def _possible_cells(problem: Problem, table: np.ndarray) -> np.ndarray:
    """[state, cell] whether the state's own factors allow it there."""
    (first, factors, index), spans, machine = problem.factors.lookup, problem.spans, problem.model.machine
    possible = spans.lengths >= machine.widths[:, None]
    for state, cells in enumerate(possible):
        for row, offset in factors[first[state] : first[state + 1]]:
            cells &= table[offset + index[row]] > -np.inf
    return possible


def _stuck_hmm(problem: Problem, possible: np.ndarray) -> tuple[int, list[tuple[int, int]]] | None:
    """The first column that no parse gets past, and the (state, cell) pairs that try."""
    reached, spans = reachable(problem.model.machine, possible), problem.spans
    cell = int(reached.any(axis=0).argmax())
    if cell == 0:
        return None
    attempts = [(state, cell) for state in problem.model.emissions if state != END and reached[state, cell]]
    return (spans.columns - cell if spans.direction == "left" else cell - 1), attempts


def _uncovered_column(problem: Problem, possible: np.ndarray) -> tuple[int, list[tuple[int, int]]] | None:
    """The first column that no emission can take."""
    covered = np.zeros(problem.spans.columns, bool)
    for state, emission in problem.model.emissions.items():
        cells = problem.spans.lower[state] + np.flatnonzero(
            possible[state, problem.spans.lower[state] : problem.spans.upper[state]]
        )
        covered[np.concatenate(problem.emitted_columns(emission, cells))] = True
    return None if covered.all() else (int(covered.argmin()), [])


def _impossible_row(problem: Problem, setting: Setting, state: int, cell: int) -> tuple[str, int, str] | None:
    """A row that shows something which the state's chain can never hold: its name, the column and the letters."""
    emitters = problem.model.emitters
    part: SitePart = next(p for p in problem.factors.site_parts if p.emitter.sign > 0 and state in emitters[p.emitter])
    if not problem.spans.lower[state] <= cell < problem.spans.upper[state]:
        return None
    support = np.any([setting.processes[k].support for k in problem.model.components(part.emitter.chain)], axis=0)
    site = problem.factors.lookup.rows[part.row, cell : cell + 1]
    if not len(part.sites):
        return None
    wrong = np.flatnonzero(part.vectors(setting)[part.sites.codes(slice(-1), site)[:, 0]] @ support == 0)
    if not len(wrong):
        return None
    name, emission = list(problem.alignment.rows)[wrong[0]], problem.model.emissions[state]
    columns = problem.kept[np.concatenate(problem.emitted_columns(emission, slice(cell, cell + 1)))].tolist()
    return name, columns[0], "".join(problem.alignment.rows[name][column] for column in columns)
