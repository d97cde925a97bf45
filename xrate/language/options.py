"""What an `&option` takes, and the checking of a value against that."""

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from xrate.language.clauses import atom_of, atoms_of
from xrate.language.operators import number_text
from xrate.language.sexpr import Form, Item, as_number, excerpt
from xrate.model.errors import GrammarError, Origin

_KINDS = ("integer", "number", "one-of", "text", "table")
_LIMIT_TESTS = {"min": operator.ge, "above": operator.gt, "max": operator.le, "below": operator.lt}
_LIMIT_WORDS = {"min": "of at least", "above": "above", "max": "of at most", "below": "below"}


class _Verdict(NamedTuple):
    """`value` is the option's value as the grammar spells it, or None if it is not what the option `takes`."""

    value: Item | None
    takes: str


def _read_limits(kind: Form) -> dict[str, float]:
    limits = {}
    for clause in filter(None, kind[1:]):
        is_limit = isinstance(clause, Form) and clause.head in _LIMIT_TESTS
        limit = as_number(atom_of(clause)) if is_limit else None
        if limit is None or not math.isfinite(limit):
            raise GrammarError(f"expected (min N), (max N), (above N) or (below N), not {excerpt(clause)}", kind.origin)
        limits[clause.head] = limit
    return limits


def _describe_limits(limits: dict[str, float]) -> str:
    if limits.keys() == {"min", "max"}:
        return f" from {number_text(limits['min'])} to {number_text(limits['max'])}"
    return " and".join(f" {_LIMIT_WORDS[name]} {number_text(limit)}" for name, limit in limits.items())


def _judge_number(value: Item, kind: Form) -> _Verdict:
    limits = _read_limits(kind)
    must_be_whole = kind.head == "integer"
    takes = ("a whole number" if must_be_whole else "a number") + _describe_limits(limits)
    number = as_number(value)
    if number is None or not math.isfinite(number) or (must_be_whole and not number.is_integer()):
        return _Verdict(None, takes)
    if not all(_LIMIT_TESTS[name](number, limit) for name, limit in limits.items()):
        return _Verdict(None, takes)
    return _Verdict(number_text(number), takes)


def _judge_choice(value: Item, kind: Form) -> _Verdict:
    choices = atoms_of(kind)
    if not choices:
        raise GrammarError("(one-of ...) is empty", kind.origin)
    takes = f"{', '.join(choices[:-1])} or {choices[-1]}" if len(choices) > 1 else f"only {choices[0]}"
    if not isinstance(value, str):
        return _Verdict(None, takes)
    if value in choices:
        return _Verdict(value, takes)
    in_any_case = {choice.lower(): choice for choice in choices}
    return _Verdict(in_any_case.get(value.lower()), takes)


def _is_row(row: Item, columns: str) -> bool:
    if not isinstance(row, Form) or str(len(row)) != columns:
        return False
    return all(number is not None and 0 <= number < math.inf for number in map(as_number, row))


def _judge_table(value: Item, kind: Form) -> _Verdict:
    columns = atom_of(kind)
    is_table = isinstance(value, Form) and len(value) > 0 and all(_is_row(row, columns) for row in value)
    return _Verdict(value if is_table else None, f"a list of rows, each of {columns} numbers that are not negative")


def _judge(value: Item, kind: Form) -> _Verdict:
    if kind.head == "one-of":
        return _judge_choice(value, kind)
    if kind.head == "table":
        return _judge_table(value, kind)
    if kind.head == "text":
        is_text = isinstance(value, str) and value != ""
        return _Verdict(value if is_text else None, "a name")
    return _judge_number(value, kind)


def checked_value(name: str, value: Item, clauses: Sequence[Item], declared: Origin, blamed: Origin) -> Item:
    """`clauses` follow the default in the `&option` form at `declared`. An unfit value is an error at `blamed`."""
    kinds = []
    about = ""
    for clause in filter(None, clauses):
        if isinstance(clause, Form) and clause.head in _KINDS:
            kinds.append(clause)
        elif isinstance(clause, Form) and clause.head == "about":
            about = f" ({' '.join(atoms_of(clause))})"
        else:
            known = ", ".join(f"({kind} ...)" for kind in _KINDS)
            raise GrammarError(f"after its default, an &option takes {known} or (about ...)", declared)
    for kind in kinds:
        verdict = _judge(value, kind)
        if verdict.value is None:
            raise GrammarError(f"the option {name.lower()}{about} takes {verdict.takes}, not {excerpt(value)}", blamed)
        value = verdict.value
    return value
