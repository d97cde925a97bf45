"""GFF output: the features that a grammar declares, and the posteriors of spans."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from xrate.formats.tracks import gff_attributes, gff_line, gff_prefix
from xrate.infer.inference import Inference
from xrate.model.units import LOG_2
from xrate.parse.machine import State


class FeatureWriter:
    """Lines are numbered through one alignment, with the outer features first."""

    def __init__(self, inference: Inference, with_posteriors: bool) -> None:
        self.inference, self.with_posteriors = inference, with_posteriors
        self.machine, self.spans, self.serials = inference.machine, inference.spans, count(1)
        # A genome's regions share one GFF3 file, in which IDs must be unique.
        self.id_prefix = f"{locus.sequence}:{locus.start + 1}:" if (locus := inference.alignment.locus) else ""
        # Helper states speak for their nonterminal. Entering a null cycle and leaving at once is one node, not two.
        own = np.array([self.machine.number[State(name)] for name, _ in self.machine.states])
        parse = inference.parse
        self.states, self.cells, self.parents = own[parse.states], parse.cells, parse.parents
        doubled = (
            (self.states == self.states[self.parents]) & (self.cells == self.cells[self.parents]) & (self.parents >= 0)
        )
        self.visible = ~doubled & (self.spans.lengths[self.cells] > 0)
        self.visible[self.visible] = np.less(*inference.extents(self.cells[self.visible]))

    def _log_posteriors(self, states: np.ndarray, cells: np.ndarray) -> np.ndarray:
        found = np.zeros(len(states))
        for state in np.flatnonzero(np.bincount(states)).tolist():
            found[states == state] = self.inference.posteriors_at(state, cells[states == state])
        return np.round(np.log2(np.clip(found, 1e-300, 1.0)), 9) + 0.0

    def declared(self) -> Iterator[str]:
        inference, machine, grammar = self.inference, self.machine, self.inference.model.grammar
        forms = [machine.nonterminals[name].features if name else () for name, _ in machine.states]
        names = {value for features in forms for feature in features for key, value in feature.group if key == "ID"}
        nodes = np.flatnonzero(self.visible & np.array([bool(each) for each in forms])[self.states])
        states, cells = self.states[nodes], self.cells[nodes]
        scores = {"lgCYK": inference.best.log_values(inference.parse.states[nodes], cells) / LOG_2}
        if self.with_posteriors:
            scores |= {
                "lgInside": inference.inside.log_values(states, cells) / LOG_2,
                "lgPost": self._log_posteriors(states, cells),
            }
        # In preorder, the spans that enclose this one are those on the stack that have not yet ended.
        open_ids: dict[str, list[tuple[int, int, int]]] = {name: [] for name in names}
        for k, (state, start, end) in enumerate(zip(states, *inference.extents(cells), strict=True)):
            for feature in forms[state]:
                serial = next(self.serials)
                pairs = [("ID", f"{self.id_prefix}{serial}")]
                for key, value in feature.group:
                    if key == "Parent" and value in names:
                        while open_ids[value] and not open_ids[value][-1][0] <= start < end <= open_ids[value][-1][1]:
                            open_ids[value].pop()
                        pairs += [(key, f"{self.id_prefix}{enclosing}") for _, _, enclosing in open_ids[value][-1:]]
                    elif key != "ID":
                        pairs.append((key, value))
                for value in (value for key, value in feature.group if key == "ID"):
                    open_ids[value].append((start, end, serial))
                attributes = gff_attributes([*pairs, *((key, f"{values[k]:.6g}") for key, values in scores.items())])
                prefix = gff_prefix(
                    inference.alignment.name,
                    feature.source or grammar.name,
                    feature.type or str(machine.states[state].name),
                )
                yield gff_line(
                    prefix,
                    start,
                    end,
                    scores.get("lgPost", scores["lgCYK"])[k],
                    attributes,
                    feature.strand,
                    feature.frame,
                )

    def posteriors(self, threshold: float | None) -> Iterator[str]:
        """The nodes of the best parse and, given a threshold, all other spans above it."""
        inference, spans = self.inference, self.spans
        best = keys = self.states[self.visible] * spans.count + self.cells[self.visible]
        if threshold is not None:
            parts = [best]
            for state, (name, role) in enumerate(self.machine.states):
                if name and role == "own":
                    cells = spans.lower[state] + np.flatnonzero(inference.posteriors(name) > threshold)
                    parts.append(state * spans.count + cells[spans.lengths[cells] > 0])
            states, cells = np.divmod(keys := np.unique(np.concatenate(parts)), spans.count)
            keys = keys[np.lexsort((-states, -spans.lengths[cells], spans.starts[cells]))]
        states, cells = np.divmod(keys, spans.count)
        prefixes = [
            gff_prefix(inference.alignment.name, inference.model.grammar.name, name or "")
            for name, _ in self.machine.states
        ]
        columns = states, *inference.extents(cells), self._log_posteriors(states, cells)
        more = inference.inside.log_values(states, cells) / LOG_2, np.isin(keys, best)
        for state, start, end, posterior, inside, chosen in zip(
            *(each.tolist() for each in columns + more), strict=True
        ):
            attributes = (
                f"ID={next(self.serials)};lgPost={posterior:.6g};lgInside={inside:.6g}{';inCYKParse=1' * chosen}"
            )
            yield gff_line(prefixes[state], start, end, posterior, attributes)
