"""The clauses that suit a grammar to genomes: segments, the background, and which columns and spans it reads."""

from collections.abc import Sequence
from typing import Any

from xrate.language.clauses import Clauses, Warn
from xrate.language.sexpr import Form
from xrate.model.errors import GrammarError, suggestion
from xrate.model.grammar import Nonterminal, Segment

CLAUSES = ("segment", "background", "span-limit", "reference-columns", "default-row")


def _row(clauses: Clauses, name: str, rows: set[str]) -> str:
    if (row := clauses.atom(name)) not in rows:
        raise GrammarError(f"no rule annotates the row {row}{suggestion(row, rows)}", clauses.form.origin)
    return row


def _segment(form: Form, rows: set[str], warn: Warn) -> Segment:
    clauses = Clauses(form, ("row", "labels", "type", "strand", "show"), warn)
    strand, labels = clauses.atom("strand", "."), "".join(clauses.atoms("labels"))
    if strand not in ("+", "-", ".") or not labels:
        raise GrammarError("a segment needs labels, and its strand is +, - or .", form.origin)
    shown = _row(clauses, "show", rows) if "show" in clauses else ""
    return Segment(_row(clauses, "row", rows), labels, clauses.atom("type"), strand, shown)


def read_settings(grammar: Clauses, nonterminals: Sequence[Nonterminal], warn: Warn) -> dict[str, Any]:
    """The fields of a Grammar that these clauses set."""
    emissions = {each.name: each.emission for each in nonterminals if each.emission}
    rows = {note.row for emission in emissions.values() for note in emission.annotations}
    background = grammar.atom("background", "")
    single = [name for name, each in emissions.items() if len(each.emitted) == 1]
    if background and background not in single:
        cause = f"the background must be a nonterminal that emits one column{suggestion(background, single)}"
        raise GrammarError(cause, grammar.one("background").origin)
    defaults = [Clauses(form, ("row", "labels"), warn) for form in grammar.all("default-row")]
    return {
        "segments": tuple(_segment(form, rows, warn) for form in grammar.all("segment")),
        "background": background,
        "span_limit": int(min(grammar.number("span-limit"), 2**30)) if "span-limit" in grammar else None,
        "reference_columns": "reference-columns" in grammar,
        "default_rows": {_row(each, "row", rows): "".join(each.atoms("labels")) or "." for each in defaults},
    }
