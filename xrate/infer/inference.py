"""What a grammar says about one alignment: scores, the best parse, labels and posteriors, each found on demand."""

import numpy as np

from xrate.infer.decoding import LabelPosteriors
from xrate.infer.model import Setting
from xrate.infer.problem import Problem
from xrate.model.alignment import Alignment
from xrate.model.grammar import UNLABELLED, Annotation, Emission, Slot
from xrate.model.text import code_points, from_code_points
from xrate.parse.chart import Chart, Parse
from xrate.parse.machine import State
from xrate.runtime.lazy import lazy

_LARGE_CHART = 20_000_000


class Inference:
    def __init__(self, setting: Setting, alignment: Alignment) -> None:
        self.setting, self.alignment, self.model = setting, alignment, setting.model
        self.problem = Problem(self.model, alignment)
        self.spans, self.machine = self.problem.spans, self.model.machine
        self.table = self.problem.table(setting)

    @lazy
    def inside(self) -> Chart:
        return self.problem.chart(self.table, self.setting.summed_edges)

    @lazy
    def counted(self) -> Chart:
        self.inside.count(entries=False)
        return self.inside

    @lazy
    def best(self) -> Chart:
        return self.problem.chart(self.table, self.setting.best_edges, best=True)

    @lazy
    def label_posteriors(self) -> LabelPosteriors:
        return LabelPosteriors(self.problem, self.counted)

    @lazy
    def parse(self) -> Parse:
        """The likeliest parse or, with posterior decoding, the most accurate. The alignment must be possible."""
        if decoding := self.model.grammar.prediction.decoding:
            pooled = self.label_posteriors
            if self.spans.count * len(self.machine.states) > _LARGE_CHART:
                del self.inside, self.counted  # decoding needs a chart of its own; these can be made again
            return pooled.best_parse(self.table, self.setting.best_edges, decoding.gamma)
        return self.best.best_parse()

    def columns_of(self, emission: Emission, cells: np.ndarray | slice) -> np.ndarray:
        """[cell, emitted terminal] columns of the alignment."""
        return self.problem.kept[np.column_stack(self.problem.emitted_columns(emission, cells))]

    def extents(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The half-open range of positions that each of these spans covers. None may be empty."""
        kept, boundaries = self.problem.kept, self.alignment.boundaries
        return boundaries[kept[self.spans.starts[cells]]], boundaries[kept[self.spans.ends[cells] - 1] + 1]

    @lazy
    def emissions_used(self) -> list[tuple[int, Emission, np.ndarray]]:
        """Each emitting state of the parse, with the cells where it is used."""
        states, cells = np.ascontiguousarray(self.parse.states), self.parse.cells.astype(np.intp)
        used = np.flatnonzero(np.bincount(states)).tolist()
        return [
            (state, self.model.emissions[state], cells[states == state])
            for state in used
            if state in self.model.emissions
        ]

    def _name(self, state: int) -> str:
        return str(self.machine.states[state].name)

    def labels(self) -> dict[str, str]:
        """The grammar's `#=GC` rows. Where the input has a row, only its blank positions are filled."""
        blank, given = UNLABELLED * self.alignment.width, self.alignment.gc
        rows = {tag: code_points(given.get(tag, blank)).copy() for tag in self.model.grammar.annotation_rows}
        for state, emission, cells in self.emissions_used:
            columns = self.columns_of(emission, cells)
            for note in emission.annotations:
                seen = rows[note.row][columns]
                chosen = self._likeliest_labels(self._name(state), note, seen)
                rows[note.row][columns] = np.where(seen == ord(UNLABELLED), chosen, seen)
        return {tag: from_code_points(row) for tag, row in rows.items()}

    def _likeliest_labels(self, name: str, note: Annotation, seen: np.ndarray) -> np.ndarray:
        options = np.array([code_points(label) for label in note.labels])
        if len(options) == 1:
            return options
        weights = self.setting.values[self.model.weights.labels[name, note.row]]
        agree = ((seen[:, None] == options) | (seen[:, None] == ord(UNLABELLED)) | (options == ord(UNLABELLED))).all(
            axis=2
        )
        return options[np.argmax(weights + agree * (1 + weights.max()), axis=1)]

    def posteriors(self, name: str) -> np.ndarray:
        """The probability that the parse derives each cell from a nonterminal, from its `spans.lower` up."""
        own = self.machine.number[State(name)]
        if (repeat := self.machine.number.get(State(name, "repeat"))) is not None:
            return self.counted.posteriors(own) + self.counted.posteriors(repeat)
        entries = self.machine.cycle_entries(name, self.setting.values[self.model.weights.rules])
        if not entries:
            return self.counted.posteriors(own)
        cells, found = np.arange(self.spans.lower[own], self.spans.upper[own]), 0.0
        for entry, weight in entries.items():
            with np.errstate(invalid="ignore"):
                ratio = np.exp(
                    self.inside.log_values(np.array(own), cells) - self.inside.log_values(np.array(entry), cells)
                )
            found += np.nan_to_num(self.counted.posteriors(entry) * weight * ratio)
        return np.asarray(found)

    def posteriors_at(self, state: int, cells: np.ndarray) -> np.ndarray:
        return self.posteriors(self._name(state))[cells - self.spans.lower[state]]

    def confidence(self) -> np.ndarray:
        """For each column, the posterior of the nonterminal and span that emit it in the best parse."""
        found = np.zeros(self.alignment.width)
        for state, emission, cells in self.emissions_used:
            found[self.columns_of(emission, cells)] = self.posteriors_at(state, cells)[:, None]
        return found

    def label_confidence(self) -> np.ndarray:
        """For each column, the posterior of what the parse says of it; NaN if it was skipped."""
        found = np.full(self.alignment.width, np.nan)
        for state, emission, cells in self.emissions_used:
            found[self.columns_of(emission, cells)] = np.column_stack(list(self.label_posteriors.at(state, cells)))
        return found

    def _emission_scores(self, state: int, cells: np.ndarray) -> np.ndarray:
        """The log-likelihood of the columns alone, without any evidence or rule."""
        parts = (part for part in self.problem.factors.site_parts if state in self.model.emitters[part.emitter])
        return sum(
            (self.table[part.first + self.problem.factors.lookup.rows[part.row, cells]] for part in parts),
            np.zeros(len(cells)),
        )

    def column_odds(self) -> np.ndarray:
        """Each column's share of the log-odds of the parse's emissions against the background; NaN if skipped."""
        odds = np.full(self.alignment.width, np.nan)
        odds[self.problem.kept] = 0.0
        if (background := self.machine.number.get(State(self.model.grammar.reporting.background))) is None:
            return odds
        for state, emission, cells in self.emissions_used:
            odds[self.columns_of(emission, cells)] = self._emission_scores(state, cells)[:, None] / len(
                emission.emitted
            )
        emission = self.model.emissions[background]
        cells = self.spans.end_cells(emission.widths[1] > 0)[1:]
        odds[self.columns_of(emission, cells)[:, 0]] -= self._emission_scores(background, cells)
        return odds

    def column_posteriors(self, state: int, slot: Slot) -> np.ndarray:
        """For each column, the probability that this terminal of this state emits it."""
        emission, cells = self.model.emissions[state], slice(self.spans.lower[state], self.spans.upper[state])
        side, offset = emission.offsets[slot]
        columns, posteriors = self.spans.anchors(side)[cells] + offset, self.counted.posteriors(state)
        if self.spans.direction and len(columns) == self.spans.columns:  # one cell for each column, in order
            kept = posteriors if side else posteriors[::-1]
        else:
            kept = np.bincount(columns, posteriors, self.spans.columns)
        return kept if len(kept) == self.alignment.width else np.bincount(self.problem.kept, kept, self.alignment.width)

    def tracks(self) -> dict[str, np.ndarray]:
        found = {}
        for track, weights in zip(self.model.grammar.reporting.tracks, self.model.weights.tracks, strict=True):
            found[track.name] = np.zeros(self.alignment.width)
            for (name, terminal, _), weight in zip(track.components, self.setting.values[weights], strict=True):
                for state, emission in self.model.emissions.items():
                    for slot in emission.emitted if name in ("", self._name(state)) else ():
                        if terminal in ("", slot.terminal):
                            found[track.name] += weight * self.column_posteriors(state, slot)
        return found
