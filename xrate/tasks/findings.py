"""What one grammar finds in one window."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from xrate.analysis.ancestors import Ancestors, reconstruct
from xrate.infer.diagnosis import explain_impossible
from xrate.infer.inference import Inference
from xrate.infer.model import Model
from xrate.infer.pairs import Pairs, has_pseudoknots, reported_pairs
from xrate.infer.structures import add_pseudoknots, decoded_rows, tenths
from xrate.model.errors import AlignmentError
from xrate.model.grammar import Grammar
from xrate.model.pack import Pack
from xrate.scale.windows import Window, seam
from xrate.tasks.features import FeatureWriter
from xrate.tasks.posteriors import LabelTable, label_posteriors


@dataclass(frozen=True)
class Outputs:
    """What to report. Each threshold switches on a list of the posteriors above it.

    `segments` asks for runs of labels even if the grammar declares none. Without `side_scores`, a score that was
    not asked for is left out even when it falls out of the work.
    """

    annotation: bool = True
    best_score: bool = False
    summed_score: bool = False
    confidence: bool = False
    span_threshold: float | None = None
    hidden_classes: bool = False
    ancestors: bool = False
    ancestor_threshold: float | None = None
    pair_threshold: float | None = None
    label_posteriors: bool = False
    segments: bool = False
    side_scores: bool = True

    @property
    def spans(self) -> bool:
        return self.confidence or self.span_threshold is not None

    @property
    def nodes(self) -> bool:
        return self.hidden_classes or self.ancestors or self.ancestor_threshold is not None

    @property
    def details(self) -> bool:
        """Results on spans, nodes or pairs. They need posteriors."""
        return self.spans or self.nodes or self.pair_threshold is not None


@dataclass(slots=True)
class Findings:
    """Scores are natural logs, and None if they were not needed. `impossible` says why there is nothing else."""

    best_score: float | None = None
    summed_score: float | None = None
    impossible: AlignmentError | None = None
    labels: dict[str, str] = field(default_factory=dict)
    tracks: dict[str, np.ndarray] = field(default_factory=dict)
    posteriors: dict[str, LabelTable] = field(default_factory=dict)
    odds: np.ndarray | None = None
    gff: list[str] = field(default_factory=list)
    ancestors: Ancestors | None = None
    outputs: Outputs = Outputs()  # which markup of `ancestors` is wanted
    pairs: Pairs | None = None
    seams: tuple[np.ndarray | None, np.ndarray | None] = (None, None)

    def section(self, start: int, end: int, offset: int) -> "Findings":
        """A pair goes with its left column, and `offset` takes its columns back to those of the whole alignment."""
        pairs = None
        if self.pairs:
            left, right, chances = (part[(start <= self.pairs.left) & (self.pairs.left < end)] for part in self.pairs)
            pairs = Pairs(left + offset, right + offset, chances)
        return Findings(
            self.best_score,
            self.summed_score,
            seams=self.seams,
            pairs=pairs,
            posteriors={tag: (labels, values[start:end].copy()) for tag, (labels, values) in self.posteriors.items()},
            labels={tag: row[start:end] for tag, row in self.labels.items()},
            tracks={name: values[start:end].copy() for name, values in self.tracks.items()},
            odds=None if self.odds is None else self.odds[start:end].copy(),
        )


def _total(scores: list[float | None]) -> float | None:
    return None if None in scores else math.fsum(score or 0.0 for score in scores)


def stitched(parts: Sequence[Findings]) -> Findings:
    """The findings of consecutive windows as one."""
    if len(parts) == 1:
        return parts[0]
    whole = Findings(_total([part.best_score for part in parts]), _total([part.summed_score for part in parts]))
    whole.impossible = next((part.impossible for part in parts if part.impossible), None)
    if not whole.impossible:
        whole.labels = {tag: "".join(part.labels[tag] for part in parts) for tag in parts[0].labels}
        whole.tracks = {name: np.concatenate([part.tracks[name] for part in parts]) for name in parts[0].tracks}
        whole.posteriors = {
            tag: (labels, np.concatenate([part.posteriors[tag][1] for part in parts]))
            for tag, (labels, _) in parts[0].posteriors.items()
        }
        if pairs := [part.pairs for part in parts if part.pairs]:
            whole.pairs = Pairs(*map(np.concatenate, zip(*pairs, strict=True)))
    return whole


def has_features(grammar: Grammar) -> bool:
    return any(nonterminal.features for nonterminal in grammar.nonterminals)


def has_pairs(grammar: Grammar) -> bool:
    return any(each.emission and all(each.emission.widths) for each in grammar.nonterminals)


def needs_whole_alignments(grammar: Grammar, outputs: Outputs) -> bool:
    """These results are about spans, which in an HMM run to the end of the alignment."""
    return outputs.spans or outputs.nodes or (outputs.annotation and has_features(grammar))


def can_be_packed(grammar: Grammar, outputs: Outputs) -> bool:
    """Pseudoknots, and the commonest label that `gamma` weighs against, belong to one whole sequence."""
    decoding = grammar.prediction.decoding if outputs.annotation else None
    shows_pairs = outputs.annotation or outputs.label_posteriors or outputs.pair_threshold is not None
    if shows_pairs and has_pseudoknots(grammar):
        return False
    is_global = decoding and decoding.gamma != 1 and not has_pairs(grammar)
    return not is_global and not needs_whole_alignments(grammar, outputs)


class _Needs:
    """Which work the outputs take under a grammar, and which of its scores are shown."""

    def __init__(self, grammar: Grammar, outputs: Outputs) -> None:
        self.labels = outputs.annotation and bool(grammar.annotation_rows or has_features(grammar))
        self.parse = self.labels or outputs.spans or outputs.nodes
        tracks, decoded = outputs.annotation and grammar.reporting.tracks, self.parse and grammar.prediction.decoding
        self.posteriors = bool(outputs.details or outputs.label_posteriors or tracks or decoded)
        self.best = outputs.best_score or (self.parse and not grammar.prediction.decoding)
        self.summed = outputs.summed_score or self.posteriors
        self.worked_out = self.best, self.summed or grammar.reading.require_parse
        self.shown = (
            outputs.best_score or (self.best and outputs.side_scores),
            outputs.summed_score or (self.summed and outputs.side_scores),
        )


def _scores(inference: Inference, best: bool, summed: bool) -> list[Findings]:
    """For each record."""
    nothing = [None] * len(inference.spans.records)
    bests = inference.best.log_weights.tolist() if best else nothing
    return list(map(Findings, bests, inference.inside.log_weights.tolist() if summed else nothing))


def _possible(inference: Inference, needs: _Needs) -> list[bool]:
    best, summed = needs.worked_out
    if not best and not summed:
        return [True] * len(inference.spans.records)
    return (inference.inside if summed else inference.best).possible.tolist()


def _add_columns(found: Findings, inference: Inference, outputs: Outputs, needs: _Needs) -> None:
    grammar = inference.model.grammar
    if needs.labels:
        found.labels = inference.labels() | (
            decoded_rows(inference, grammar.prediction.decoding) if grammar.prediction.decoding else {}
        )
        found.odds = inference.column_odds() if outputs.segments or grammar.reporting.segments else None
    if outputs.pair_threshold is not None:
        found.pairs = reported_pairs(inference, outputs.pair_threshold)
    if outputs.label_posteriors:
        found.posteriors = label_posteriors(inference)
        for row, (labels, table) in found.posteriors.items():
            add_pseudoknots(inference, row, labels, table)
    if outputs.annotation:
        found.tracks = inference.tracks()
    if outputs.confidence:
        found.labels[f"PC_{grammar.name}"] = tenths(inference.confidence())
    if outputs.spans or (needs.labels and has_features(grammar)):
        writer = FeatureWriter(inference, needs.posteriors)
        found.gff += writer.declared() if outputs.annotation else ()
        found.gff += writer.posteriors(outputs.span_threshold) if outputs.spans else ()
    if outputs.nodes:
        found.ancestors = reconstruct(inference)
        found.outputs = outputs


def examine_pack(model: Model, pack: Pack, outputs: Outputs) -> list[Findings]:
    """For each member."""
    inference, needs, whole = Inference(model.as_written, pack), _Needs(model.grammar, outputs), Findings()
    possible, found = _possible(inference, needs), _scores(inference, *needs.shown)
    if any(possible):
        _add_columns(whole, inference, outputs, needs)
    has_columns = whole.labels or whole.tracks or whole.posteriors or whole.pairs
    for k, (start, end) in enumerate(pack.records.tolist()):
        if not possible[k]:
            found[k].impossible = explain_impossible(inference.setting, pack.members[k])
        elif has_columns:
            scores, found[k] = found[k], whole.section(start, end, -start)
            found[k].best_score, found[k].summed_score = scores.best_score, scores.summed_score
    return found


def examine(model: Model, window: Window, outputs: Outputs) -> Findings:
    """The columns of the window's core; and its scores, less those of its overlap with the next."""
    inference, needs = Inference(model.for_cuts(window.cuts).as_written, window.data), _Needs(model.grammar, outputs)
    (found,) = _scores(inference, *needs.shown)
    if not all(_possible(inference, needs)):
        return replace(found, impossible=explain_impossible(inference.setting, window.data))
    _add_columns(found, inference, outputs, needs)
    if not any(window.cuts):
        return found

    left, right = (seam(inference, column, needs.summed, needs.parse or needs.best) for column in window.core)
    found.seams = left, right
    if window.cuts[1] and any(needs.shown):
        (shared,) = _scores(Inference(model.for_cuts((True, True)).as_written, window.overlap().data), *needs.shown)
        for name in ("best_score", "summed_score"):
            if (score := getattr(shared, name)) is not None:
                setattr(found, name, getattr(found, name) - score)
    return found.section(*window.core, window.alignment.first_column)
