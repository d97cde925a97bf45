"""Parameter declarations and pseudocounts."""

import math
from collections.abc import Iterator

from xrate.language.clauses import Clauses, Warn, number_of
from xrate.language.sexpr import Form, Item, as_number, excerpt, make_form
from xrate.model.errors import GrammarError, suggestion
from xrate.model.grammar import ParameterGroup

DECLARATIONS = ("rate", "const-rate", "pgroup", "const-pgroup", "params", "const")


def _lists_in(form: Form, items: list[Item]) -> list[Form]:
    for item in items:
        if not isinstance(item, Form):
            raise GrammarError(f"expected (NAME VALUE), but found {excerpt(item)}", form.origin)
    return [item for item in items if isinstance(item, Form) and item]


def _groups_in(form: Form) -> Iterator[tuple[list[Form], bool]]:
    """The members of each group, and whether the group is a rate."""
    entries = _lists_in(form, form[1:])
    bare = [entry for entry in entries if entry.head]
    if form.head.endswith("pgroup") and bare:
        yield bare, False
        entries = [entry for entry in entries if not entry.head]
    for entry in entries:
        members = [entry] if entry.head else _lists_in(entry, entry)
        if form.head.endswith("rate"):
            yield from (([member], True) for member in members)
        elif members:
            yield members, len(members) == 1 and not form.head.endswith("pgroup")


def _bounds(member: Form, warn: Warn) -> tuple[float, float]:
    limits = Clauses(make_form(member[2:], member.origin), ("min", "max"), warn)
    low, high = limits.number("min") if "min" in limits else 0.0, limits.number("max") if "max" in limits else math.inf
    if not low <= number_of(member[1], member.origin) <= high or low == high:
        raise GrammarError(f"{member.head} must start between its min and a larger max", member.origin)
    return low, high


def read_parameters(grammar: Clauses, warn: Warn) -> tuple[list[ParameterGroup], dict[str, float]]:
    groups, values = [], {}
    for form in grammar.in_order:
        for members, is_rate in _groups_in(form) if form.head in DECLARATIONS else ():
            for member in members:
                has_bounds = is_rate and all(isinstance(item, Form) for item in member[2:])
                if not member.head or len(member) < 2 or (len(member) > 2 and not has_bounds):
                    raise GrammarError(f"expected (NAME VALUE), but found {excerpt(member)}", member.origin)
                if as_number(member.head) is not None:
                    raise GrammarError(f"a parameter cannot be named {member.head}", member.origin)
                if member.head in values:
                    raise GrammarError(f"parameter {member.head!r} is defined twice", member.origin)
                values[str(member.head)] = number_of(member[1], member.origin)
            names = tuple(str(member.head) for member in members)
            bounds = _bounds(members[0], warn)
            groups.append(ParameterGroup(names, is_rate, form.head.startswith("const"), bounds, members[0].origin))
    return groups, values


def read_pseudocounts(grammar: Clauses, values: dict[str, float], warn: Warn) -> dict[str, tuple[float, float]]:
    found = {}
    for form in grammar.all("pseudocounts"):
        for entry in _lists_in(form, form[1:]):
            if not entry.head or len(entry) not in (2, 3):
                raise GrammarError(f"expected (NAME COUNT) or (NAME COUNT TIME), not {excerpt(entry)}", entry.origin)
            count, time, *_ = [number_of(item, entry.origin) for item in entry[1:]] + [0.0]
            if entry.head in values:
                found[str(entry.head)] = count, time
            else:
                warn(f"pseudocount for unknown parameter {entry.head!r}{suggestion(entry.head, values)}", entry.origin)
    return found
