"""Scoring and annotating alignments."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from xrate.formats.tracks import sequence_id, wiggle_lines
from xrate.infer.diagnosis import explain_impossible
from xrate.infer.inference import Inference
from xrate.infer.model import Model
from xrate.infer.pairs import Pairs, pair_posteriors
from xrate.model.alignment import Alignment
from xrate.model.grammar import Grammar
from xrate.runtime.threads import parallel_map
from xrate.tasks.features import LOG_2, FeatureWriter
from xrate.tasks.reconstruct import Reconstruction, reconstruct
from xrate.tasks.structures import decoded_rows, tenths

log = logging.getLogger("xrate")

PAIR_HEADER = "alignment\tleft\tright\tprobability"


@dataclass(frozen=True)
class Outputs:
    """What to report. Each threshold switches on a list of the posteriors above it."""

    annotation: bool = True
    best_score: bool = False
    summed_score: bool = False
    confidence: bool = False
    span_threshold: float | None = None
    hidden_classes: bool = False
    ancestors: bool = False
    ancestor_threshold: float | None = None
    pair_threshold: float | None = None

    @property
    def spans(self) -> bool:
        return self.confidence or self.span_threshold is not None

    @property
    def nodes(self) -> bool:
        return self.hidden_classes or self.ancestors or self.ancestor_threshold is not None


@dataclass
class Findings:
    """What one grammar found in one alignment. Scores are natural logs, and None if they were not needed."""

    grammar: Grammar
    best_score: float | None = None
    summed_score: float | None = None
    labels: dict[str, str] = field(default_factory=dict)
    tracks: dict[str, np.ndarray] = field(default_factory=dict)
    gff: list[str] = field(default_factory=list)
    nodes: Reconstruction = field(default_factory=Reconstruction)
    pairs: Pairs | None = None


def has_features(grammar: Grammar) -> bool:
    return any(nonterminal.features for nonterminal in grammar.nonterminals)


def _examine(model: Model, alignment: Alignment, outputs: Outputs) -> Findings:
    grammar, inference, found = model.grammar, Inference(model.as_written, alignment), Findings(model.grammar)
    labelled = outputs.annotation and bool(grammar.annotation_rows or has_features(grammar))
    parsed, lists_pairs = labelled or outputs.spans or outputs.nodes, outputs.pair_threshold is not None
    posteriors = (
        outputs.spans
        or outputs.nodes
        or lists_pairs
        or bool((outputs.annotation and grammar.tracks) or (parsed and grammar.decoding))
    )
    if outputs.best_score or (parsed and not grammar.decoding):
        found.best_score = inference.best.log_weight
    if outputs.summed_score or posteriors:
        found.summed_score = inference.inside.log_weight
    if -math.inf in (found.best_score, found.summed_score) or (
        grammar.require_parse and inference.inside.log_weight == -math.inf
    ):
        if grammar.require_parse:
            raise explain_impossible(model.as_written, alignment)
        log.warning(explain_impossible(model.as_written, alignment))
        return found

    if labelled:
        found.labels = inference.labels() | (decoded_rows(inference, grammar.decoding) if grammar.decoding else {})
    if outputs.pair_threshold is not None:
        found.pairs = pair_posteriors(inference, outputs.pair_threshold)
    if outputs.annotation:
        found.tracks = inference.tracks()
    if outputs.confidence:
        found.labels[f"PC_{grammar.name}"] = tenths(inference.confidence())
    if outputs.spans or (labelled and has_features(grammar)):
        writer = FeatureWriter(inference, posteriors)
        found.gff += writer.declared() if outputs.annotation else ()
        found.gff += writer.posteriors(outputs.span_threshold) if outputs.spans else ()
    if outputs.nodes:
        found.nodes = reconstruct(inference, outputs.ancestors, outputs.hidden_classes, outputs.ancestor_threshold)
    return found


@dataclass
class Annotated:
    alignment: Alignment
    findings: list[Findings]

    def gff(self) -> list[str]:
        return [line for found in self.findings for line in found.gff]

    def wiggle(self) -> list[str]:
        tracks = (track for found in self.findings for track in found.tracks.items())
        return [line for name, values in tracks for line in wiggle_lines(name, self.alignment.name, values)]

    def pair_table(self) -> list[str]:
        """Lines under PAIR_HEADER, with columns counted from 1."""
        name, tables = sequence_id(self.alignment.name), (found.pairs for found in self.findings if found.pairs)
        rows = (row for pairs in tables for row in zip(*(part.tolist() for part in pairs), strict=True))
        return [f"{name}\t{left + 1}\t{right + 1}\t{posterior:.6g}" for left, right, posterior in rows]

    def marked_up(self, inline_gff: bool = True, inline_wiggle: bool = True) -> Alignment:
        """The alignment with the findings added. They replace those that an earlier run left in it."""
        alignment = self.alignment
        rows, gc, gr = dict(alignment.rows), dict(alignment.gc), dict(alignment.gr)
        gf, gs = [], [line for found in self.findings for line in found.nodes.gs]
        for found in self.findings:
            for kind, score in (("max", found.best_score), ("sum", found.summed_score)):
                if score is not None:
                    gf.append((f"SC_{kind}_{found.grammar.name}", f"{round(score / LOG_2, 4) + 0.0:.4f} bits"))
        for found in reversed(self.findings):  # where two grammars write the same row, the first has it
            rows |= found.nodes.rows
            gc |= found.labels
            gr |= {name: {**gr.get(name, {}), **marks} for name, marks in found.nodes.gr.items()}
        gf += [("WIG", line) for line in self.wiggle()] if inline_wiggle else []
        gf += [("GFF", line) for line in self.gff()] if inline_gff else []
        tags = {tag for _, tag, _ in gs}
        gs = [line for line in alignment.gs if line[1] not in tags] + gs
        return replace(alignment, rows=rows, gf=(*_not_superseded(alignment.gf, gf), *gf), gs=tuple(gs), gr=gr, gc=gc)


def _kinds(lines: Iterable[tuple[str, str]]) -> Iterator[tuple]:
    """What each `#=GF` line is a result of: a score, a track, or a source and type of feature."""
    track = ""
    for tag, text in lines:
        track = text if tag == "WIG" and text.startswith("track") else track
        yield (tag, track) if tag == "WIG" else (tag, *text.split("\t")[1:3]) if tag == "GFF" else (tag,)


def _not_superseded(old: Sequence[tuple[str, str]], new: list[tuple[str, str]]) -> list[tuple[str, str]]:
    fresh = set(_kinds(new)) if old else set()
    return [line for line, kind in zip(old, _kinds(old), strict=True) if kind not in fresh]


def annotate(
    grammars: Sequence[Grammar], alignments: Iterable[Alignment], outputs: Outputs, band: int | None = None
) -> Iterator[Annotated]:
    """In the order of `alignments`, which need trees. Each grammar sees the input, not the others' findings."""
    models = [Model(grammar, band) for grammar in grammars]
    return parallel_map(lambda each: Annotated(each, [_examine(model, each, outputs) for model in models]), alignments)
