"""Parameter declarations, pseudocounts and priors."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from xrate.language.clauses import Clauses, Warn, number_of
from xrate.language.counted_groups import independent_counts, read_counted_group
from xrate.language.sexpr import Form, Item, as_number, excerpt, make_form
from xrate.model.alphabet import Alphabet
from xrate.model.errors import GrammarError, suggestion
from xrate.model.grammar import ParameterGroup, Parameters

CONSTANT_DECLARATIONS = ("const-rate", "const-pgroup", "const")
_WRITTEN_DECLARATIONS = ("rate", "pgroup", "params", *CONSTANT_DECLARATIONS)
DECLARATIONS = (*_WRITTEN_DECLARATIONS, "counted-pgroup")


class _WrittenGroup(NamedTuple):
    members: list[Form]
    is_rate: bool


def _lists_in(form: Form, items: list[Item]) -> list[Form]:
    """The `items` of `form`, which must all be lists, less the empty ones."""
    lists = []
    for item in items:
        if not isinstance(item, Form):
            raise GrammarError(f"expected (NAME VALUE), but found {excerpt(item)}", form.origin)
        if item:
            lists.append(item)
    return lists


def _groups_in(form: Form) -> Iterator[_WrittenGroup]:
    """An entry of a declaration is one (NAME VALUE), or a list of them."""
    only_rates = form.head.endswith("rate")
    only_probabilities = form.head.endswith("pgroup")
    entries = _lists_in(form, form[1:])
    single_entries = [entry for entry in entries if entry.head]
    if only_probabilities and single_entries:
        yield _WrittenGroup(single_entries, is_rate=False)
        entries = [entry for entry in entries if not entry.head]
    for entry in entries:
        members = [entry] if entry.head else _lists_in(entry, entry)
        if only_rates:
            for member in members:
                yield _WrittenGroup([member], is_rate=True)
        elif members:
            yield _WrittenGroup(members, is_rate=len(members) == 1 and not only_probabilities)


def _read_bounds(member: Form, warn: Warn) -> tuple[float, float]:
    limits = Clauses(make_form(member[2:], member.origin), ("min", "max"), warn)
    lower = limits.number("min", 0.0)
    upper = limits.number("max", math.inf)
    if not lower <= number_of(member[1], member.origin) <= upper or lower == upper:
        raise GrammarError(f"{member.head} must start between its min and a larger max", member.origin)
    return lower, upper


def _check_name(member: Form, values: Mapping[str, float]) -> None:
    if as_number(member.head) is not None:
        raise GrammarError(f"a parameter cannot be named {member.head}", member.origin)
    if member.head in values:
        raise GrammarError(f"parameter {member.head!r} is defined twice", member.origin)


def _read_group(group: _WrittenGroup, constant: bool, values: dict[str, float], warn: Warn) -> ParameterGroup:
    """Its members are added to `values`."""
    for member in group.members:
        has_bounds = group.is_rate and all(isinstance(item, Form) for item in member[2:])
        if not member.head or len(member) < 2 or (len(member) > 2 and not has_bounds):
            raise GrammarError(f"expected (NAME VALUE), but found {excerpt(member)}", member.origin)
        _check_name(member, values)
        values[str(member.head)] = number_of(member[1], member.origin)
    names = tuple(str(member.head) for member in group.members)
    first = group.members[0]
    return ParameterGroup(names, group.is_rate, constant, _read_bounds(first, warn), first.origin)


def _read_pseudocounts(grammar: Clauses, values: Mapping[str, float], warn: Warn) -> dict[str, tuple[float, float]]:
    pseudocounts = {}
    for form in grammar.all("pseudocounts"):
        for entry in _lists_in(form, form[1:]):
            if not entry.head or len(entry) not in (2, 3):
                raise GrammarError(f"expected (NAME COUNT) or (NAME COUNT TIME), not {excerpt(entry)}", entry.origin)
            count = number_of(entry[1], entry.origin)
            time = number_of(entry[2], entry.origin) if len(entry) == 3 else 0.0
            if entry.head in values:
                pseudocounts[str(entry.head)] = count, time
            else:
                warn(f"pseudocount for unknown parameter {entry.head!r}{suggestion(entry.head, values)}", entry.origin)
    return pseudocounts


def _read_priors(grammar: Clauses, groups: list[ParameterGroup]) -> dict[str, tuple[float, float]]:
    group_of = {name: group for group in groups for name in group.names}
    priors = {}
    for form in grammar.all("uniform-prior"):
        for entry in _lists_in(form, form[1:]):
            if not entry.head or len(entry) != 3:
                raise GrammarError(f"expected (NAME LOW HIGH), not {excerpt(entry)}", entry.origin)
            name = str(entry.head)
            if name not in group_of:
                raise GrammarError(f"a prior for unknown parameter {name!r}{suggestion(name, group_of)}", entry.origin)
            low, high = (number_of(item, entry.origin) for item in entry[1:])
            if not group_of[name].is_rate and (low, high) != (0, 1):
                raise GrammarError(f"{name} is a probability, so its prior is from 0 to 1", entry.origin)
            if low >= high:
                raise GrammarError(f"the prior of {name} must end above its start", entry.origin)
            priors[name] = low, high
    return priors


def _read_start(form: Form, values: Mapping[str, float]) -> dict[str, float]:
    start = {}
    for entry in _lists_in(form, form[1:]):
        if not entry.head or len(entry) != 2:
            raise GrammarError(f"expected (NAME VALUE), not {excerpt(entry)}", entry.origin)
        if entry.head not in values:
            cause = f"a start for unknown parameter {entry.head!r}{suggestion(entry.head, values)}"
            raise GrammarError(cause, entry.origin)
        start[str(entry.head)] = number_of(entry[1], entry.origin)
    return start


def read_parameters(grammar: Clauses, alphabet: Alphabet, warn: Warn) -> Parameters:
    """The members of a counted group are equal until they meet data."""
    groups = []
    counted = []
    values: dict[str, float] = {}
    for form in grammar.in_order:
        if form.head in _WRITTEN_DECLARATIONS:
            for written in _groups_in(form):
                groups.append(_read_group(written, form.head in CONSTANT_DECLARATIONS, values, warn))
        elif form.head == "counted-pgroup":
            group, members = read_counted_group(form, alphabet)
            for member in members:
                _check_name(member, values)
                values[str(member.head)] = 1 / len(members)
            counted.append(group)
            groups.append(ParameterGroup(tuple(group.words), is_rate=False, constant=True, origin=form.origin))
    pseudocounts = _read_pseudocounts(grammar, values, warn)
    return Parameters(
        groups=tuple(groups),
        values=values,
        pseudocounts=pseudocounts,
        counted=tuple(counted),
        counted_count=independent_counts(counted),
        priors=_read_priors(grammar, groups),
        other_starts=tuple(_read_start(form, values) for form in grammar.all("other-start")),
    )
