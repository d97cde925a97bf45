"""Reading the clauses of a form, with errors that say where and what."""

import math
from collections.abc import Callable, Collection

from xrate.language.sexpr import Form, Item, as_number, excerpt
from xrate.model.errors import GrammarError, Origin, suggestion

Warn = Callable[[str, Origin], None]

_SYNONYMS = {"term": "terminal"}


class Clauses:
    """The clauses of `form` by name. Unknown ones draw a warning; `ignored` ones have no effect."""

    def __init__(self, form: Form, known: Collection[str], warn: Warn, ignored: Collection[str] = ()) -> None:
        self.form = form
        self.found: dict[str, list[Form]] = {}
        self.in_order: list[Form] = []
        for clause in form[1:] if form.head else form:
            name = clause[0] if clause and isinstance(clause, Form) and isinstance(clause[0], str) else ""
            name = _SYNONYMS.get(name, name)
            if name in known:
                self.found.setdefault(name, []).append(clause)
                self.in_order.append(clause)
            elif name and name not in ignored:
                warn(f"unknown clause {name!r} is ignored{suggestion(name, known)}", clause.origin)
            elif clause and not name:
                warn(f"{excerpt(clause)} is not a clause, and is ignored", getattr(clause, "origin", form.origin))

    def __contains__(self, name: str) -> bool:
        return name in self.found

    def all(self, name: str) -> list[Form]:
        return self.found.get(name, [])

    def one(self, name: str) -> Form:
        if name not in self.found:
            raise GrammarError(f"({self.form.head} ...) needs a ({name} ...) clause", self.form.origin)
        first, *others = self.found[name]
        for other in others:
            if other != first:
                raise GrammarError(f"({self.form.head} ...) has two different ({name} ...) clauses", other.origin)
        return first

    def atom(self, name: str, default: str | None = None) -> str:
        return default if default is not None and name not in self.found else atom_of(self.one(name))

    def atoms(self, name: str) -> list[str]:
        return atoms_of(self.one(name))

    def number(self, name: str) -> float:
        return number_of(self.atom(name), self.one(name).origin)

    def flag(self, name: str, default: bool) -> bool:
        text = self.atom(name, str(int(default)))
        if text not in ("0", "1"):
            raise GrammarError(f"({name} ...) takes 0 or 1, not {text}", self.one(name).origin)
        return text == "1"


def atoms_of(clause: Form) -> list[str]:
    """The atoms of `(name (a b c))`, or of `(name a b c)`."""
    items = clause[1] if len(clause) == 2 and isinstance(clause[1], Form) else clause[1:]
    atoms = [item for item in items if isinstance(item, str)]
    if len(atoms) < len(items) and any(item for item in items if not isinstance(item, str)):
        raise GrammarError(f"expected a plain list of names in {excerpt(clause)}", clause.origin)
    return atoms


def atom_of(clause: Form) -> str:
    atoms = atoms_of(clause)
    if len(atoms) != 1:
        raise GrammarError(f"expected one value in {excerpt(clause)}", clause.origin)
    return atoms[0]


def number_of(item: Item, origin: Origin) -> float:
    number = as_number(item)
    if number is None or not 0 <= number < math.inf:
        raise GrammarError(f"expected a number that is not negative, but found {excerpt(item)}", origin)
    return number
