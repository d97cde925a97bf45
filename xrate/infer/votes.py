"""The factors of profiles' votes. Votes of one shape share their sites, wherever they are placed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xrate.infer.parts import VotePart
from xrate.infer.table_builder import TableBuilder
from xrate.model.grammar import Vote
from xrate.parse.machine import Machine
from xrate.parse.spans import Spans
from xrate.phylo.sites import Columns, Layout, Place, Sites
from xrate.phylo.voting import RowVotes, row_weights


class _Shape(NamedTuple):
    """`layout` has a vote's places relative to the first on each side."""

    layout: Layout
    exponent: float


class _Shift(NamedTuple):
    """How far a vote's first places are from the span's start and from its end."""

    start: int
    end: int


class _Voter(NamedTuple):
    state: int
    profile: str


def _shape_and_shift(vote: Vote) -> tuple[_Shape, _Shift]:
    from_start = list(vote.left)
    from_end = [-1 - inward for inward in vote.right]
    shift = _Shift(from_start[0] if from_start else 0, from_end[0] if from_end else 0)
    places = [Place(0, offset - shift.start) for offset in from_start]
    places += [Place(1, offset - shift.end) for offset in from_end]
    return _Shape(tuple(places), vote.exponent), shift


def _voters_by_shape(machine: Machine) -> dict[_Shape, dict[_Shift, list[_Voter]]]:
    shapes: dict[_Shape, dict[_Shift, list[_Voter]]] = {}
    for state, (name, role) in enumerate(machine.states):
        if not name or role == "exit":
            continue
        for vote in machine.nonterminals[name].votes:
            shape, shift = _shape_and_shift(vote)
            placements = shapes.setdefault(shape, {})
            placements.setdefault(shift, []).append(_Voter(state, vote.profile))
    return shapes


def _sites_of(columns: Columns, layout: Layout, spans: Spans, cells: dict[_Shift, np.ndarray]) -> Sites:
    starts = np.concatenate([spans.starts[chosen] + shift.start for shift, chosen in cells.items()])
    ends = np.concatenate([spans.ends[chosen] + shift.end for shift, chosen in cells.items()])
    if not len(starts):  # an index row needs some entry to point at
        return Sites(columns, layout, spans.starts[:1], spans.ends[:1])
    return Sites(columns, layout, starts, ends)


def add_votes(
    builder: TableBuilder, machine: Machine, columns: Columns, spans: Spans, cells_of: Callable[[list[int]], np.ndarray]
) -> list[VotePart]:
    """`cells_of` gives the cells that any of some states may derive."""
    shapes = _voters_by_shape(machine)
    if not shapes:
        return []
    weights = row_weights(columns)
    parts = []
    for shape, placements in shapes.items():
        cells = {shift: cells_of([voter.state for voter in voters]) for shift, voters in placements.items()}
        sites = _sites_of(columns, shape.layout, spans, cells)
        profiles = tuple(dict.fromkeys(voter.profile for voters in placements.values() for voter in voters))
        entries = builder.add_entries(np.zeros(len(sites) * len(profiles)))
        parts.append(VotePart(profiles, RowVotes(sites, weights, shape.exponent), entries))

        first = 0
        for shift, voters in placements.items():
            end = first + len(cells[shift])
            entry_at = np.zeros(spans.count, np.int32)
            entry_at[cells[shift]] = sites.site_of[first:end] * len(profiles)
            first = end
            row = builder.add_row(entry_at)
            for voter in voters:
                builder.add_factor(voter.state, row, entries.start + profiles.index(voter.profile))
    return parts
