"""A small Scheme for `&scheme` blocks. It has no input, output or system calls, and a fixed budget of work."""

import math
import operator
from collections import ChainMap
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import pairwise
from typing import Any

from xrate.language.operators import MAX_ATOM_LENGTH, number_text
from xrate.language.scheme_library import Library
from xrate.language.sexpr import MAX_NESTING, Form, Item, Quoted, as_number, excerpt, make_form
from xrate.model.errors import NOWHERE, GrammarError, Origin, XrateError, suggestion

MAX_STEPS = 1_000_000
MAX_LIST_LENGTH = 100_000

Scope = ChainMap[str, Any]


def _folding(function: Callable, identity: float) -> Callable:
    return lambda *terms: float(reduce(function, map(float, terms if len(terms) > 1 else (identity, *terms))))


def _comparing(function: Callable) -> Callable:
    return lambda *terms: all(function(float(left), float(right)) for left, right in pairwise(terms))


def _iota(count: float, start: float = 0, step: float = 1) -> list[float]:
    return [float(start + k * step) for k in range(int(min(count, MAX_LIST_LENGTH + 1)))]


def _list_ref(items: list, index: float) -> Any:
    if not 0 <= index < len(items):
        raise ValueError(f"a list of {len(items)} has no item {index:g}")
    return items[int(index)]


_PRIMITIVES: dict[str, Any] = {
    "#t": True,
    "#f": False,
    "+": _folding(operator.add, 0),
    "-": _folding(operator.sub, 0),
    "*": _folding(operator.mul, 1),
    "/": _folding(operator.truediv, 1),
    "=": _comparing(operator.eq),
    "<": _comparing(operator.lt),
    ">": _comparing(operator.gt),
    "<=": _comparing(operator.le),
    ">=": _comparing(operator.ge),
    "abs": abs,
    "min": min,
    "max": max,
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
    "string->symbol": lambda text: "".join([text, ""]),
    "symbol->string": lambda text: Quoted("".join([text, ""])),
    "number->string": lambda number: Quoted(number_text(number)),
}


def _read(items: Form) -> Iterator[Any]:
    """Turn atoms into numbers, and apostrophes into `quote` forms."""
    rest = iter(items)
    for item in rest:
        quoted = isinstance(item, str) and not isinstance(item, Quoted) and item[:1] == "'"
        datum: Any = (item[1:] or next(rest, make_form())) if quoted else item
        if isinstance(datum, Form):
            datum = make_form(_read(datum), datum.origin)
        elif not isinstance(datum, Quoted) and (number := as_number(datum)) is not None:
            datum = number
        yield make_form(["quote", datum], items.origin) if quoted else datum


class Scheme:
    """Definitions last from one block to the next."""

    def __init__(self, codon_table: Callable[[], dict[str, str]]) -> None:
        self.library = Library(codon_table)
        self.steps_left = MAX_STEPS
        self.origin: Origin = NOWHERE
        self.top: Scope = ChainMap({}, _PRIMITIVES, self.library.definitions)
        self.top["map"] = lambda function, *lists: [self._call(function, row) for row in zip(*lists, strict=False)]
        self.top["apply"] = self._call
        self.top["equal?"] = self.top["eq?"] = lambda left, right: self._to_item(left) == self._to_item(right)

    def run(self, block: Form) -> list[Item]:
        """The values of those expressions in `block` that have one."""
        self.origin = block.origin
        try:
            values = [self._evaluate(expression, self.top) for expression in _read(block)]
            return [self._to_item(value) for value in values if value is not None]
        except XrateError:
            raise
        except RecursionError:
            raise GrammarError("Scheme code recurses too deeply", self.origin) from None
        except (ArithmeticError, LookupError, TypeError, ValueError) as problem:
            raise GrammarError(f"Scheme code failed: {problem}", self.origin) from problem

    def _spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise GrammarError(f"Scheme code ran for more than {MAX_STEPS:,} steps", self.origin)

    def _to_item(self, value: Any, depth: int = 0) -> Item:
        self._spend(1)
        if isinstance(value, list) and depth < MAX_NESTING:
            return make_form([self._to_item(item, depth + 1) for item in value], self.origin)
        if isinstance(value, int | float):
            return number_text(value)
        if isinstance(value, str):
            return value
        raise ValueError("its value cannot be written in a grammar")

    def _call(self, function: Any, arguments: Any) -> Any:
        if not callable(function):
            raise TypeError(f"{excerpt(self._to_item(function))} is not a procedure")
        if function in (min, max):
            arguments = [list(map(float, arguments))]
        self._spend(sum(len(argument) for argument in arguments if isinstance(argument, list)) // 50)
        value = function(*arguments)
        size = len(value) if isinstance(value, list | str) else 0
        if size > (MAX_LIST_LENGTH if isinstance(value, list) else MAX_ATOM_LENGTH):
            raise ValueError("a list or string grew too long")
        self._spend(1 + size + 5_000 * (function in self.library.costly))
        return value

    def _evaluate(self, expression: Any, scope: Scope) -> Any:
        self._spend(1)
        if isinstance(expression, Quoted | float):
            return expression
        if isinstance(expression, str):
            if expression not in scope:
                raise GrammarError(f"Scheme has no {expression!r} here{suggestion(expression, scope)}", self.origin)
            return scope[expression]
        self.origin = expression.origin
        head, *rest = expression
        match head, rest:
            case "quote", [datum]:
                return datum
            case "use-modules", _:
                return None
            case "define", [[name, *parameters], *body]:
                scope[name] = self._procedure(parameters, body, scope)
            case "define", [str(name), value]:
                scope[name] = self._evaluate(value, scope)
            case "lambda", [[*parameters], *body]:
                return self._procedure(parameters, body, scope)
            case "if", [test, *branches]:
                return self._sequence(branches[1:] if self._evaluate(test, scope) is False else branches[:1], scope)
            case "cond", clauses:
                for test, *body in clauses:
                    if test == "else" or self._evaluate(test, scope) is not False:
                        return self._sequence(body, scope)
            case "let" | "let*", [[*bindings], *body]:
                inner = scope.new_child()
                for name, value in bindings:
                    inner[name] = self._evaluate(value, scope if head == "let" else inner)
                return self._sequence(body, inner)
            case "begin", body:
                return self._sequence(body, scope)
            case "and" | "or", terms:
                value = head == "and"
                for term in terms:
                    value = self._evaluate(term, scope)
                    if (value is False) == (head == "and"):
                        break
                return value
            case _:
                function, *arguments = [self._evaluate(part, scope) for part in expression]
                self.origin = expression.origin
                return self._call(function, arguments)
        return None

    def _sequence(self, body: list, scope: Scope) -> Any:
        values = [self._evaluate(expression, scope) for expression in body]
        return values[-1] if values else None

    def _procedure(self, parameters: list, body: list, scope: Scope) -> Callable:
        def procedure(*arguments: Any) -> Any:
            if len(arguments) != len(parameters):
                raise TypeError(f"a procedure takes {len(parameters)} arguments, not {len(arguments)}")
            return self._sequence(body, scope.new_child(dict(zip(parameters, arguments, strict=True))))

        return procedure
