"""The table of log weights where trees meet rules: its parts, and which of them each state reads at each cell."""

import numpy as np

from xrate.infer.evidence import EvidenceRow, balanced_cells, labels_used
from xrate.infer.model import Model, layout_of
from xrate.infer.parts import DrawPart, GapPart, LabelPart, Part, SitePart, VotePart
from xrate.model.alignment import Alignment
from xrate.model.grammar import Emission, Vote
from xrate.model.tree import Tree
from xrate.parse.chart import Lookup
from xrate.parse.liveness import reachable
from xrate.parse.machine import State
from xrate.parse.spans import Spans
from xrate.phylo.gap_model import GapHistories
from xrate.phylo.sites import Columns, Layout, Place, Sites
from xrate.phylo.voting import RowVotes, row_weights
from xrate.runtime.numbering import number_columns


def _vote_shape(vote: Vote) -> tuple[Layout, tuple[int, int]]:
    """A vote's places relative to the first on each side, and how far those are from the span's start and end."""
    sides = list(vote.left), [-1 - inward for inward in vote.right]
    layout = tuple(Place(side, offset - offsets[0]) for side, offsets in enumerate(sides) for offset in offsets)
    return layout, (sides[0][0] if vote.left else 0, sides[1][0] if vote.right else 0)


class Factors:
    """Built once for an alignment. `fixed` is the table with the parts that depend on no weight filled in.

    Sites are costly on a tree, so only those of `allowed` cells are made. A `single` sequence has them all.
    """

    def __init__(
        self, model: Model, alignment: Alignment, tree: Tree, columns: Columns, spans: Spans, prune: bool
    ) -> None:
        self.single = prune and len(alignment.rows) == len(tree) == 1 and model.draws_directly
        self.model, self.alignment, self.tree, self.columns, self.spans = model, alignment, tree, columns, spans
        self.site_parts: list[SitePart] = []
        self.other_parts: list[Part] = []
        self._rows: list[np.ndarray] = []
        self._pieces: list[np.ndarray] = []
        self._size = 0
        self._reads: list[list[tuple[int, int]]] = [[] for _ in model.machine.states]
        self._sites: dict[Layout, tuple[Sites, int]] = {}

        self.allowed = np.zeros((len(self._reads), 0 if self.single else spans.count), bool)
        for state, allowed in enumerate(self.allowed):
            allowed[spans.lower[state] : spans.upper[state]] = True
        if len(spans.records) > 1 and not spans.direction:
            self._confine(spans.within_records())
        self._add_evidence()
        if prune and spans.direction and not self.single and not self._goes_everywhere():
            self.allowed &= reachable(model.machine, self.allowed)
        if (background := model.machine.number.get(State(model.grammar.reporting.background))) is not None:
            self.allowed[background, spans.lower[background] :] = True  # log-odds need it in every column
        self._add_draws() if self.single else self._add_emitters()
        self._add_votes()
        for state, emission in model.emissions.items():
            if emission.gaps != "gaps-ok" or emission.gap_model:
                self._add_gap_rule(state, emission)
            if emission.min_rows:
                self._require_rows(state, emission)

        self.fixed = np.concatenate([np.zeros(0), *self._pieces])
        self.lookup = Lookup(
            np.cumsum([0, *map(len, self._reads)]),
            np.array([read for reads in self._reads for read in reads], np.int64).reshape(-1, 2),
            np.array(self._rows, np.int32).reshape(-1, spans.count),
        )
        del self._rows, self._pieces, self.allowed

    def _goes_everywhere(self) -> bool:
        """With no evidence and no long words, a parse soon reaches every state that it can loop through."""
        machine = self.model.machine
        names = {machine.states[state].name for state in self.model.emissions}
        return not self._rows and machine.widths.max() == 1 and names <= set(self.model.spine)

    def _cells(self, states: list[int]) -> np.ndarray:
        return np.arange(self.spans.count) if self.single else np.flatnonzero(self.allowed[states].any(axis=0))

    def _confine(self, cells: np.ndarray) -> None:
        """No state but the end may derive the other cells."""
        self._forbid(self._new_row(cells), list(range(1, len(self._reads))), np.array([False, True]))
        if not self.single:
            self.allowed &= cells

    def _new_row(self, index: np.ndarray) -> int:
        self._rows.append(index)
        return len(self._rows) - 1

    def _new_part(self, row: int, states: list[int], logs: np.ndarray) -> slice:
        entries = slice(self._size, self._size + len(logs))
        self._pieces.append(logs)
        self._size = entries.stop
        for state in states:
            self._reads[state].append((row, entries.start))
        return entries

    def _forbid(self, row: int, states: list[int], permitted: np.ndarray) -> slice:
        return self._new_part(row, states, np.where(permitted, 0.0, -np.inf))

    def _add_evidence(self) -> None:
        grammar, machine, given = self.model.grammar, self.model.machine, self.alignment.gc
        if grammar.reading.fold_string_tag in given:
            self._confine(balanced_cells(self.alignment, grammar.reading.fold_string_tag, self.spans))
        tags = [tag for tag in grammar.annotation_rows if tag in given]
        evidence = {tag: EvidenceRow(given[tag], labels_used(grammar, tag), self.spans) for tag in tags}
        rows: dict[tuple, int] = {}
        for state, emission in self.model.emissions.items():
            for note in (note for note in emission.annotations if note.row in evidence):
                word_of = evidence[note.row].words(emission.widths)[0]
                if (note.row, emission.widths) not in rows:
                    rows[note.row, emission.widths] = self._new_row(word_of)
                agreement = evidence[note.row].agreement(note.labels, emission.widths)
                explained = agreement.sum(axis=0) > 0
                entries = self._forbid(rows[note.row, emission.widths], [state], explained)
                if not self.single:
                    self.allowed[state] &= explained[word_of]
                if note.probabilistic:
                    name = str(machine.states[state].name)
                    self.other_parts.append(LabelPart((name, note.row), agreement.astype(float), entries))

    def _add_emitters(self) -> None:
        readers: dict[Layout, list[int]] = {}
        for emitter, states in self.model.emitters.items():
            readers.setdefault(emitter.layout, []).extend(states)
        for layout, states in readers.items():
            cells = self._cells(states)
            sites = Sites(self.columns, layout, self.spans.starts[cells], self.spans.ends[cells])
            index = np.zeros(self.spans.count, np.int32)
            index[cells] = sites.site_of
            self._sites[layout] = sites, self._new_row(index)
        for emitter, states in self.model.emitters.items():
            sites, row = self._sites[emitter.layout]
            used = np.full(max(len(sites), 1), len(states) == len(readers[emitter.layout]) and len(sites) > 0)
            if not used[0]:
                used[self._rows[row][self.allowed[states].any(axis=0)]] = True
            first = self._forbid(row, states, used).start
            needed = np.flatnonzero(used)
            self.site_parts.append(SitePart(emitter, sites, needed, first, row))

    def _add_draws(self) -> None:
        readings, terms = {}, dict[int, list[tuple[np.ndarray, ...]]]()
        for emitter, states in self.model.emitters.items():
            if (layout := emitter.layout) not in self._sites:
                sides = {place.side for place in layout if place}
                anchors = (self.spans.anchors(side if side in sides else 1 - side) for side in (0, 1))
                sites = Sites(self.columns, layout, *anchors)
                self._sites[layout], readings[layout] = (sites, self._new_row(sites.site_of)), sites.readings()
            (sites, row), (shown, words, shares) = self._sites[layout], readings[layout]
            weights = self.model.initial_entries[emitter.chain][:, words]
            listed = np.nonzero(weights >= 0)[1]
            used = np.bincount(shown[listed], minlength=len(sites)) > 0
            first = self._forbid(row, states, used).start
            self.site_parts.append(SitePart(emitter, sites, np.flatnonzero(used), first, row))
            terms.setdefault(emitter.sign, []).append((first + shown[listed], weights[weights >= 0], shares[listed]))
        for sign, parts in terms.items():
            entries, weights, shares = map(np.concatenate, zip(*parts, strict=True))
            self.other_parts.append(DrawPart(sign, *np.unique(entries, return_inverse=True), weights, shares))

    def _add_votes(self) -> None:
        """Votes of one shape share their sites, wherever they are placed."""
        machine, spans = self.model.machine, self.spans
        shapes: dict[tuple[Layout, float], dict[tuple[int, int], list[tuple[int, str]]]] = {}
        for state, (name, role) in enumerate(machine.states):
            for vote in machine.nonterminals[name].votes if name and role != "exit" else ():
                layout, shift = _vote_shape(vote)
                shapes.setdefault((layout, vote.exponent), {}).setdefault(shift, []).append((state, vote.profile))
        weights = row_weights(self.columns) if shapes else np.zeros(0)
        for (layout, exponent), placements in shapes.items():
            cells = [self._cells([state for state, _ in voters]) for voters in placements.values()]
            anchors = [
                np.concatenate(
                    [spans.anchors(side)[each] + shift[side] for each, shift in zip(cells, placements, strict=True)]
                )
                for side in (0, 1)
            ]
            if not len(sites := Sites(self.columns, layout, *anchors)):
                sites = Sites(self.columns, layout, spans.starts[:1], spans.ends[:1])
            profiles = {profile: 0 for voters in placements.values() for _, profile in voters}
            profiles = {profile: k for k, profile in enumerate(profiles)}
            entries, done = self._new_part(0, [], np.zeros(len(sites) * len(profiles))), 0
            self.other_parts.append(VotePart(tuple(profiles), RowVotes(sites, weights, exponent), entries))
            for each, voters in zip(cells, placements.values(), strict=True):
                index = np.zeros(spans.count, np.int32)
                index[each] = sites.site_of[done : (done := done + len(each))] * len(profiles)
                row = self._new_row(index)
                for state, profile in voters:
                    self._reads[state].append((row, entries.start + profiles[profile]))

    def _require_rows(self, state: int, emission: Emission) -> None:
        sites, row = self._sites[layout_of(self.model.grammar, emission)]
        emitted = [place is not None for place in layout_of(self.model.grammar, emission, context=False)]
        if len(sites):
            aligned = np.ptp(self.columns.alphabet.weights, axis=1) > 0
            aligned[self.columns.alphabet.gap] = True  # or every short insertion would break a run of the state
            informative = aligned[sites.symbols[:, emitted]].any(axis=1)
            codes, rows = sites.codes(slice(-1), slice(None)), np.full(len(sites), len(self.alignment.rows), np.int32)
            for code in np.flatnonzero(~informative).tolist():
                rows -= (codes == code).sum(axis=0, dtype=np.int32)
            if (rows < emission.min_rows).any():
                self._forbid(row, [state], rows >= emission.min_rows)

    def _add_gap_rule(self, state: int, emission: Emission) -> None:
        sites, row = self._sites[layout_of(self.model.grammar, emission)]
        if not len(sites):
            return
        emitted = [place is not None for place in layout_of(self.model.grammar, emission, context=False)]
        gaps = sites.symbols[:, emitted] == self.columns.alphabet.gap
        breach = gaps.any(axis=1) & ((emission.gaps == "no-gaps") | ~gaps.all(axis=1))
        codes = sites.codes(slice(-1), slice(None))
        self._forbid(row, [state], ~breach[codes].any(axis=0))
        if not emission.gap_model:
            return
        if self.model.machine.states[state].role == "repeat":
            self._forbid(self._new_row(self._repeats_pattern(emission)), [state], np.array([False, True]))
        else:
            histories = GapHistories(self.tree, list(self.alignment.rows), ~gaps.all(axis=1)[codes])
            self.other_parts.append(
                GapPart(emission.gap_model, histories, self._new_part(row, [state], np.zeros(len(sites))))
            )

    def _repeats_pattern(self, emission: Emission) -> np.ndarray:
        """Whether an emission has gaps in the same rows as the one before. Gaps are strict, so one column tells."""
        pattern_of = number_columns(self.columns.patterns == self.columns.alphabet.gap, 2)[0][self.columns.pattern_of]
        left = emission.widths[0]
        inner, outer = (self.spans.starts, self.spans.starts - left) if left else (self.spans.ends - 1, self.spans.ends)
        pattern_of = np.append(pattern_of, -1)
        return pattern_of.take(inner, mode="clip") == pattern_of.take(outer, mode="clip")
