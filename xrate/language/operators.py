"""The macro operators that compute a value from atoms, such as `&sum` and `&cat`."""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from xrate.language.sexpr import Form, Item, as_number, excerpt
from xrate.model.errors import GrammarError, Origin

MAX_ATOM_LENGTH = 10_000


class Operator(NamedTuple):
    """`takes` is "number", "text" or "any"; an arity of None means any number of arguments."""

    apply: Callable
    takes: str
    arity: int | None


def number_text(value: float) -> str:
    """Whole numbers print with no decimal point, so that they can be joined into names."""
    return str(int(value)) if value == int(value) and abs(value) < 1e15 else repr(float(value))


def is_true(item: Item) -> bool:
    return bool(item) and as_number(item) != 0


def _look_up(key: Item, table: Item) -> Item:
    return next(entry[1] for entry in table if entry[0] == key and not isinstance(entry, str))


_SPELLINGS = {
    ("cat", "."): Operator(lambda *parts: "".join(parts), "text", None),
    ("sum", "+"): Operator(lambda *terms: math.fsum(terms), "number", None),
    ("mul", "*"): Operator(lambda *terms: math.prod(terms), "number", None),
    ("and",): Operator(lambda *items: all(map(is_true, items)), "any", None),
    ("or",): Operator(lambda *items: any(map(is_true, items)), "any", None),
    ("sub", "-"): Operator(operator.sub, "number", 2),
    ("div", "/"): Operator(operator.truediv, "number", 2),
    ("mod", "%"): Operator(math.fmod, "number", 2),
    ("gt", ">"): Operator(operator.gt, "number", 2),
    ("lt", "<"): Operator(operator.lt, "number", 2),
    ("geq", ">="): Operator(operator.ge, "number", 2),
    ("leq", "<="): Operator(operator.le, "number", 2),
    ("eq", "="): Operator(operator.eq, "any", 2),
    ("neq", "!="): Operator(operator.ne, "any", 2),
    ("not",): Operator(lambda item: not is_true(item), "any", 1),
    ("lookup",): Operator(_look_up, "any", 2),
    ("item",): Operator(lambda number, items: dict(enumerate(items, 1))[int(number)], "any", 2),
    ("int",): Operator(math.trunc, "number", 1),
    ("chr",): Operator(lambda code: chr(int(code)).encode().decode(), "number", 1),
    ("ord",): Operator(lambda text: ord(text[0]), "text", 1),
}
OPERATORS = {"&" + name: meaning for names, meaning in _SPELLINGS.items() for name in names}


def misfit(name: str, arguments: list[Item]) -> str:
    """Why these arguments do not suit the operator; empty if they do."""
    _, takes, arity = OPERATORS[name]
    if arity is not None and len(arguments) != arity:
        return f"{name} takes {arity} argument{'s' * (arity > 1)}, not {len(arguments)}"
    if takes != "any":
        for argument in arguments:
            if not isinstance(argument, str) or (takes == "number" and as_number(argument) is None):
                return f"{name} needs {'numbers' if takes == 'number' else 'atoms'}, not {excerpt(argument)}"
    return ""


def apply_operator(name: str, arguments: list, origin: Origin) -> Item:
    if cause := misfit(name, arguments):
        raise GrammarError(cause, origin)
    apply, takes, _ = OPERATORS[name]
    try:
        result = apply(*(map(float, arguments) if takes == "number" else arguments))
        text = result if isinstance(result, str | Form) else number_text(result)
    except (ArithmeticError, ValueError, LookupError, StopIteration, TypeError) as problem:
        raise GrammarError(f"({name} {' '.join(map(excerpt, arguments))}) has no value", origin) from problem
    if len(text) > MAX_ATOM_LENGTH:
        raise GrammarError(f"{name} made an atom of more than {MAX_ATOM_LENGTH:,} characters", origin)
    return text
