"""The standard procedures of our Scheme. Numbers are floats, strings are Quoted, and symbols are plain text."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any

from xrate.language.operators import number_text
from xrate.language.sexpr import Quoted

MAX_LIST_LENGTH = 100_000


def _arithmetic(function: Callable, identity: float) -> Callable:
    """A lone argument is combined with the identity, as in (- x) and (/ x)."""

    def procedure(*arguments: Any) -> float:
        terms = arguments if len(arguments) > 1 else (identity, *arguments)
        return reduce(function, map(float, terms))

    return procedure


def _comparison(function: Callable) -> Callable:
    def procedure(*arguments: Any) -> bool:
        return all(function(float(left), float(right)) for left, right in pairwise(arguments))

    return procedure


def _iota(count: float, start: float = 0, step: float = 1) -> list[float]:
    length = int(min(count, MAX_LIST_LENGTH + 1))  # just long enough to be refused
    return [float(start + k * step) for k in range(length)]


def _list_ref(items: list, index: float) -> Any:
    if not 0 <= index < len(items):
        raise ValueError(f"a list of {len(items)} has no item {index:g}")
    return items[int(index)]


def _symbol(text: Any) -> str:
    if not isinstance(text, str):
        raise TypeError("expected a string or a symbol")
    return str(text)


PRIMITIVES: dict[str, Any] = {
    "#t": True,
    "#f": False,
    "+": _arithmetic(operator.add, identity=0),
    "-": _arithmetic(operator.sub, identity=0),
    "*": _arithmetic(operator.mul, identity=1),
    "/": _arithmetic(operator.truediv, identity=1),
    "=": _comparison(operator.eq),
    "<": _comparison(operator.lt),
    ">": _comparison(operator.gt),
    "<=": _comparison(operator.le),
    ">=": _comparison(operator.ge),
    "abs": abs,
    "min": lambda *numbers: min(map(float, numbers)),
    "max": lambda *numbers: max(map(float, numbers)),
    "exp": math.exp,
    "log": math.log,
    "sqrt": math.sqrt,
    "expt": math.pow,
    "modulo": lambda left, right: float(left) % float(right),
    "not": lambda value: value is False,
    "null?": lambda value: value == [],
    "list": lambda *items: list(items),
    "cons": lambda first, rest: [first, *rest],
    "car": lambda items: _list_ref(items, 0),
    "cdr": lambda items: items[1:],
    "length": lambda items: float(len(items)),
    "append": lambda *lists: [item for items in lists for item in items],
    "reverse": lambda items: items[::-1],
    "list-ref": _list_ref,
    "iota": _iota,
    "string-append": lambda *parts: Quoted("".join(parts)),
    "string->symbol": _symbol,
    "symbol->string": lambda text: Quoted(_symbol(text)),
    "number->string": lambda number: Quoted(number_text(number)),
}
