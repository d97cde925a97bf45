"""The clauses that say what is reported along an alignment: tracks, segments and the background."""

from collections.abc import Collection, Mapping, Sequence

from xrate.language.clauses import Clauses, Warn
from xrate.language.expressions import ExpressionReader
from xrate.language.sexpr import Form
from xrate.model.errors import GrammarError, suggestion
from xrate.model.grammar import Emission, Nonterminal, Reporting, SegmentRule, Track, TrackComponent, annotation_rows

CLAUSES = ("wiggle", "segment", "background")
_COMPONENT_CLAUSES = ("nonterminal", "nonterm", "terminal", "weight")


def read_annotated_row(clauses: Clauses, name: str, rows: Collection[str]) -> str:
    """The value of the clause `name`, which must be one of the `rows` that the grammar annotates."""
    row = clauses.atom(name)
    if row not in rows:
        raise GrammarError(f"no rule annotates the row {row}{suggestion(row, rows)}", clauses.form.origin)
    return row


def _read_segment(form: Form, rows: Collection[str], warn: Warn) -> SegmentRule:
    clauses = Clauses(form, ("row", "labels", "type", "strand", "show"), warn)
    strand = clauses.atom("strand", ".")
    labels = "".join(clauses.atoms("labels"))
    if strand not in ("+", "-", ".") or not labels:
        raise GrammarError("a segment needs labels, and its strand is +, - or .", form.origin)
    shown = read_annotated_row(clauses, "show", rows) if "show" in clauses else ""
    return SegmentRule(read_annotated_row(clauses, "row", rows), labels, clauses.atom("type"), strand, shown)


def _read_background(grammar: Clauses, emissions: Mapping[str, Emission]) -> str:
    background = grammar.atom("background", "")
    if not background:
        return ""
    candidates = [name for name, emission in emissions.items() if len(emission.emitted) == 1]
    if background not in candidates:
        cause = f"the background must be a nonterminal that emits one column{suggestion(background, candidates)}"
        raise GrammarError(cause, grammar.one("background").origin)
    return background


def _read_component(
    clauses: Clauses, emissions: Mapping[str, Emission], expressions: ExpressionReader
) -> TrackComponent:
    origin = clauses.form.origin
    name = clauses.atom("nonterminal", clauses.atom("nonterm", ""))
    if name and name not in emissions:
        raise GrammarError(f"{name!r} is not an emit nonterminal{suggestion(name, emissions)}", origin)
    terminal = clauses.atom("terminal", "")
    chosen = [emissions[name]] if name else emissions.values()
    terminals = {slot.terminal for emission in chosen for slot in emission.emitted}
    if terminal and terminal not in terminals:
        raise GrammarError(f"{name or 'the grammar'} never emits {terminal!r}{suggestion(terminal, terminals)}", origin)
    weight = expressions.clause(clauses.one("weight")) if "weight" in clauses else 1.0
    return TrackComponent(name, terminal, weight)


def _read_tracks(
    grammar: Clauses, emissions: Mapping[str, Emission], expressions: ExpressionReader, warn: Warn
) -> tuple[Track, ...]:
    """Forms with the same name make one track. A form with no `component` is one itself."""
    tracks: dict[str, list[TrackComponent]] = {}
    for form in grammar.all("wiggle"):
        clauses = Clauses(form, ("name", "component", *_COMPONENT_CLAUSES), warn)
        parts = [Clauses(part, _COMPONENT_CLAUSES, warn) for part in clauses.all("component")] or [clauses]
        components = [_read_component(part, emissions, expressions) for part in parts]
        tracks.setdefault(clauses.atom("name"), []).extend(components)
    return tuple(Track(name, tuple(components)) for name, components in tracks.items())


def read_reporting(
    grammar: Clauses, nonterminals: Sequence[Nonterminal], expressions: ExpressionReader, warn: Warn
) -> Reporting:
    emissions = {each.name: each.emission for each in nonterminals if each.emission}
    rows = annotation_rows(nonterminals)
    return Reporting(
        tracks=_read_tracks(grammar, emissions, expressions, warn),
        segments=tuple(_read_segment(form, rows, warn) for form in grammar.all("segment")),
        background=_read_background(grammar, emissions),
    )
