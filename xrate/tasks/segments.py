"""Features made of runs of labels, joined across the windows of a long alignment."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from xrate.infer.evidence import labels_used
from xrate.model.alignment import Alignment
from xrate.model.grammar import UNLABELLED, Grammar, Segment
from xrate.model.text import code_points

_CERTAIN = 1e6  # the log-odds of what the background cannot produce


@dataclass(frozen=True)
class Run:
    """Half-open and counted from 0. `log_odds`, in nats, is None if the grammar names no background."""

    segment: Segment
    sequence: str
    start: int
    end: int
    end_labels: tuple[str, str]
    log_odds: float | None
    shown: str

    @property
    def phase(self) -> str:
        """How many bases of the 5' end come before the first whole codon."""
        segment = self.segment
        return str(-segment.labels.index(self.end_labels[segment.strand == "-"]) % 3) if segment.phased else "."

    def followed_by(self, later: "Run") -> "Run":
        odds = None if self.log_odds is None or later.log_odds is None else self.log_odds + later.log_odds
        labels = self.end_labels[0], later.end_labels[1]
        return replace(self, end=later.end, end_labels=labels, log_odds=odds, shown=self.shown + later.shown)


def segments_of(grammar: Grammar) -> tuple[Segment, ...]:
    """Those that the grammar declares, or else one for each label."""
    pairs = (
        (row, label) for row in grammar.annotation_rows for label in sorted(labels_used(grammar, row) - {UNLABELLED})
    )
    return grammar.reporting.segments or tuple(Segment(row, label, f"{row}_{label}") for row, label in pairs)


class RunFinder:
    """Takes one grammar's labels in order, and holds back a run until it is sure to have ended."""

    def __init__(self, grammar: Grammar) -> None:
        self.grammar, self.segments = grammar, segments_of(grammar)
        self.open: dict[Segment, Run] = {}

    def _runs(self, segment: Segment, alignment: Alignment, labels: dict[str, str], odds: np.ndarray) -> Iterator[Run]:
        """Columns that were skipped or have no place on the reference neither join a run nor break it."""
        counted, row = alignment.placed & ~np.isnan(odds), labels[segment.row]
        columns = np.flatnonzero(counted & np.isin(code_points(row), code_points(segment.labels), kind="sort"))
        if not len(columns):
            return
        breakers = np.cumsum(np.where(alignment.placed, counted, np.diff(alignment.boundaries) > 0), dtype=np.int32)
        firsts = np.flatnonzero(np.diff(breakers[columns], prepend=-2) != 1)
        lasts = np.append(firsts[1:], len(columns)) - 1
        edges = np.column_stack([columns[firsts], columns[lasts] + 1]).ravel()
        totals = np.add.reduceat(np.append(np.where(np.isnan(odds), 0.0, odds), 0.0), edges)[::2].tolist()
        name, ends = alignment.name, (firsts, lasts, columns[firsts], columns[lasts])
        places = alignment.boundaries[edges].reshape(-1, 2).tolist()
        for (first, last, left, right), place, total in zip(np.transpose(ends).tolist(), places, totals, strict=True):
            yield Run(
                segment,
                name,
                place[0],
                place[1],
                (row[left], row[right]),
                min(total, _CERTAIN) if self.grammar.reporting.background else None,
                "".join(map(labels[segment.shown].__getitem__, columns[first : last + 1])) if segment.shown else "",
            )

    def take(self, alignment: Alignment, labels: dict[str, str], odds: np.ndarray | None, is_last: bool) -> list[Run]:
        done = []
        for segment in self.segments:
            runs = list(self._runs(segment, alignment, labels, odds)) if odds is not None else []
            if earlier := self.open.pop(segment, None):
                runs[:1] = (
                    [earlier.followed_by(runs[0])] if runs and runs[0].start == earlier.end else [earlier, *runs[:1]]
                )
            if runs and not is_last and runs[-1].end == alignment.boundaries[-1]:
                self.open[segment] = runs.pop()
            done += runs
        return sorted(done, key=lambda run: run.start)
