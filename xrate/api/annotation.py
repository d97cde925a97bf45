"""Scores and annotations."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from xrate.analysis.arrays import Labelled
from xrate.api.alignments import Alignments, AlignmentsLike, each_region
from xrate.api.arguments import PathLike
from xrate.api.failures import OnError
from xrate.api.grammars import PhyloGrammar, as_grammar
from xrate.api.trees import in_batches, prepared, with_trees
from xrate.formats.stockholm import format_stockholm
from xrate.formats.tables import html_text
from xrate.model.alignment import Alignment
from xrate.model.errors import AlignmentError, plural, some_of
from xrate.tasks import annotate as tasks
from xrate.tasks.findings import Outputs, has_pairs
from xrate.tasks.results import Features
from xrate.tasks.segments import Run

_PAIR = np.dtype([("left", np.int64), ("right", np.int64), ("probability", np.float64)])
_LEAST_PAIR = 0.001
_SHOWN_ROWS, _SHOWN_COLUMNS = 20, 400


class Segment(NamedTuple):
    """A run of labels, half-open and counted from 0. `log_odds` is None if the grammar names no background."""

    type: str
    start: int
    end: int
    strand: str
    log_odds: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What a grammar says about one alignment. Scores are natural logs, and columns count from 0.

    `alignment` has its tree and the new markup. `labels` and `posteriors` are keyed by `#=GC` row, the latter as
    [column, label]. `pairs` has the fields `left`, `right` and `probability`. If the grammar cannot produce the
    alignment, `impossible` says why, the score is -inf and the rest is empty.
    """

    score: float | None
    best_score: float | None
    labels: dict[str, str]
    posteriors: dict[str, Labelled]
    tracks: dict[str, np.ndarray]
    pairs: np.ndarray
    impossible: AlignmentError | None
    _whole: tasks.Annotated
    _features: Callable[[], tuple[list[str], list[Run]]]

    @cached_property
    def alignment(self) -> Alignment:
        return self._whole.marked_up(self._features()[0])

    @cached_property
    def segments(self) -> list[Segment]:
        runs = self._features()[1]
        return [Segment(run.segment.type, run.start, run.end, run.segment.strand, run.log_odds) for run in runs]

    @property
    def name(self) -> str:
        return self._whole.alignment.name

    def __str__(self) -> str:
        return format_stockholm(self.alignment)

    def __repr__(self) -> str:
        parts = [plural(self._whole.alignment.width, "column")]
        parts += [] if self.score is None else [f"score {self.score:.4f}"]
        parts += [
            f"{kind} {some_of(names)}" for kind, names in (("labels", self.labels), ("tracks", self.tracks)) if names
        ]
        return f"<Result {self.name}: {'; '.join(parts)}>"

    def _repr_html_(self) -> str:
        lines = [*list(self.alignment.rows.items())[:_SHOWN_ROWS], *self.labels.items()]
        width = max(len(name) for name, _ in lines)
        return html_text([repr(self), *(f"{name:{width}} {text[:_SHOWN_COLUMNS]}" for name, text in lines)])


def _take_all(features: Features, parts: list[tasks.Annotated]) -> tuple[list[str], list[Run]]:
    taken = list(map(features.take, parts))
    return [line for lines, _ in taken for line in lines], [run for _, runs in taken for run in runs]


def _result(whole: tasks.Annotated, features: Callable[[], tuple[list[str], list[Run]]]) -> Result:
    """Scores are the first grammar's. Where two grammars write the same row or track, the first has it."""
    first, latest_first = whole.findings[0], whole.findings[::-1]
    pairs = next((found.pairs for found in whole.findings if found.pairs and len(found.pairs.left)), None)
    return Result(
        first.summed_score,
        first.best_score,
        {tag: row for found in latest_first for tag, row in found.labels.items()},
        {
            tag: Labelled(values, (None, labels))
            for found in latest_first
            for tag, (labels, values) in found.posteriors.items()
        },
        {name: values for found in latest_first for name, values in found.tracks.items()},
        np.asarray(np.rec.fromarrays(list(pairs), dtype=_PAIR)).view(_PAIR) if pairs else np.zeros(0, _PAIR),
        first.impossible,
        whole,
        features,
    )


def collected(parts: Iterable[tasks.Annotated]) -> Iterator[Result]:
    """One result for each whole alignment among `parts`."""
    numbering, held = Features(), []
    for part in parts:
        held.append(part)
        if part.whole:
            # Declared segments are numbered through all the alignments, so only other runs can wait to be asked for.
            if any(grammar.reporting.segments for grammar in part.grammars):
                yield _result(part.whole, partial(tuple, _take_all(numbering, held)))  # type: ignore[arg-type]
            else:
                yield _result(part.whole, partial(_take_all, Features(), held))
            held = []


def _parts(
    grammar: PhyloGrammar,
    batches: Iterable[Alignments],
    outputs_for: Callable[[PhyloGrammar], Outputs],
    ignore_annotation: bool,
    on_error: OnError = None,
    null: PhyloGrammar | None = None,
) -> Iterator[tasks.Annotated]:
    for batch in batches:
        if ignore_annotation and batch:
            batch = batch.without_annotation(grammar.expand(batch.held[:1]))
        expanded, data = prepared(grammar, batch, on_error)
        if data:
            grammars, outputs = expanded.definitions, outputs_for(expanded)
            if outputs.nodes and any(each.tree is None for each in data.held):  # a lone row is its own root
                data = with_trees(replace(data, unaligned=False), expanded)
            stream = each_region(data.fragments() if ignore_annotation else data.labelled(grammars[0]))
            rival = null.for_data(data).definition if null else None
            yield from tasks.annotate_parts(
                grammars, stream, outputs, grammar.max_span, keep_whole=True, null=rival, on_error=on_error
            )


def annotate(
    grammar: PhyloGrammar | PathLike,
    alignments: AlignmentsLike,
    *,
    posteriors: bool = True,
    ancestors: bool = False,
    ignore_annotation: bool = False,
    on_error: OnError = None,
) -> Iterator[Result]:
    """Yield a result for each alignment, in order. One that has no tree gets one under the same grammar.

    Without `posteriors`, only what the labels and tracks need is computed. `ancestors` adds the likeliest states of
    every node to the markup. Rows that the grammar annotates are evidence, unless `ignore_annotation` drops them.
    `on_error` is given the error of each bad alignment, which is then left out.
    """

    def outputs_for(expanded: PhyloGrammar) -> Outputs:
        least = _LEAST_PAIR if posteriors and any(map(has_pairs, expanded.definitions)) else None
        return Outputs(
            summed_score=posteriors,
            label_posteriors=posteriors,
            pair_threshold=least,
            ancestors=ancestors,
            segments=True,
        )

    source = as_grammar(grammar)
    return collected(_parts(source, in_batches(source, alignments), outputs_for, ignore_annotation, on_error))


def score(
    grammar: PhyloGrammar | PathLike,
    alignments: AlignmentsLike,
    *,
    best: bool = False,
    null: PhyloGrammar | PathLike | None = None,
    ignore_annotation: bool = False,
) -> np.ndarray:
    """The natural log of each alignment's likelihood, summed over parses or, with `best`, of the best parse.

    With a `null` grammar, it is the log-odds against that, whose likelihood is always summed.
    """

    def outputs_for(expanded: PhyloGrammar) -> Outputs:
        expanded.definition  # noqa: B018 - raises unless there is just one
        return Outputs(annotation=False, best_score=best, summed_score=not best)

    source, rival = as_grammar(grammar), None if null is None else as_grammar(null)
    parts = _parts(source, in_batches(source, alignments), outputs_for, ignore_annotation, null=rival)
    found = (part.whole.findings for part in parts if part.whole)
    scores = [
        (own.best_score if best else own.summed_score, rest[0].summed_score if rest else 0.0) for own, *rest in found
    ]
    own, rivals = np.array(scores, float).reshape(-1, 2).T
    return np.subtract(own, rivals, out=own.copy(), where=own > -np.inf)
