"""A small Scheme for `&scheme` blocks. It has no input, output or system calls, and a fixed budget of work."""

from collections import ChainMap
from collections.abc import Callable, Iterator
from typing import Any

from xrate.language.operators import MAX_ATOM_LENGTH, number_text
from xrate.language.scheme_library import Library
from xrate.language.scheme_primitives import MAX_LIST_LENGTH, PRIMITIVES
from xrate.language.sexpr import MAX_NESTING, Form, Item, Quoted, as_number, excerpt, make_form
from xrate.model.errors import NOWHERE, GrammarError, Origin, XrateError, suggestion

MAX_STEPS = 1_000_000
_ITEMS_PER_STEP = 50  # of the lists that a procedure is given
_STEPS_OF_COSTLY_CALL = 5_000

Scope = ChainMap[str, Any]


def _datum(item: Item) -> Any:
    if isinstance(item, Form):
        return make_form(_read(item), item.origin)
    number = None if isinstance(item, Quoted) else as_number(item)
    return item if number is None else number


def _read(items: Form) -> Iterator[Any]:
    """Turn atoms into numbers, and apostrophes into `quote` forms."""
    remaining = iter(items)
    for item in remaining:
        if isinstance(item, Form | Quoted) or not item.startswith("'"):
            yield _datum(item)
            continue
        # In '(a b), the apostrophe is an atom of its own.
        quoted = item[1:] or next(remaining, make_form())
        yield make_form(["quote", _datum(quoted)], items.origin)


class Scheme:
    """Definitions last from one block to the next. `codon_table` gives the genetic code, if it is wanted."""

    def __init__(self, codon_table: Callable[[], dict[str, str]]) -> None:
        self.library = Library(codon_table)
        self.steps_left = MAX_STEPS
        self.origin: Origin = NOWHERE  # of the expression that is being evaluated
        own_procedures = {"map": self._map, "apply": self._call, "equal?": self._equal, "eq?": self._equal}
        self.top: Scope = ChainMap({}, PRIMITIVES | self.library.definitions | own_procedures)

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

    def _map(self, procedure: Any, *lists: list) -> list:
        return [self._call(procedure, arguments) for arguments in zip(*lists, strict=False)]

    def _equal(self, left: Any, right: Any) -> bool:
        return self._to_item(left) == self._to_item(right)

    def _call(self, procedure: Any, arguments: Any) -> Any:
        if not callable(procedure):
            raise TypeError(f"{excerpt(self._to_item(procedure))} is not a procedure")
        items_given = sum(len(argument) for argument in arguments if isinstance(argument, list))
        self._spend(1 + items_given // _ITEMS_PER_STEP)
        if procedure in self.library.costly:
            self._spend(_STEPS_OF_COSTLY_CALL)
        value = procedure(*arguments)
        if isinstance(value, list | str):
            longest = MAX_LIST_LENGTH if isinstance(value, list) else MAX_ATOM_LENGTH
            if len(value) > longest:
                raise ValueError("a list or string grew too long")
            self._spend(len(value))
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
                return None
            case "define", [str(name), value]:
                scope[name] = self._evaluate(value, scope)
                return None
            case "lambda", [[*parameters], *body]:
                return self._procedure(parameters, body, scope)
            case "if", [test, *branches]:
                chosen = branches[:1] if self._holds(test, scope) else branches[1:]
                return self._sequence(chosen, scope)
            case "cond", clauses:
                return self._cond(clauses, scope)
            case "let" | "let*", [[*bindings], *body]:
                return self._let(bindings, body, scope, in_turn=head == "let*")
            case "begin", body:
                return self._sequence(body, scope)
            case "and", terms:
                return self._and(terms, scope)
            case "or", terms:
                return self._or(terms, scope)
        procedure, *arguments = [self._evaluate(part, scope) for part in expression]
        self.origin = expression.origin
        return self._call(procedure, arguments)

    def _holds(self, test: Any, scope: Scope) -> bool:
        return self._evaluate(test, scope) is not False

    def _cond(self, clauses: list, scope: Scope) -> Any:
        for test, *body in clauses:
            if test == "else" or self._holds(test, scope):
                return self._sequence(body, scope)
        return None

    def _let(self, bindings: list, body: list, scope: Scope, in_turn: bool) -> Any:
        """If they are bound `in_turn`, each value can use the names before it."""
        inner = scope.new_child()
        for name, value in bindings:
            inner[name] = self._evaluate(value, inner if in_turn else scope)
        return self._sequence(body, inner)

    def _and(self, terms: list, scope: Scope) -> Any:
        value = True
        for term in terms:
            value = self._evaluate(term, scope)
            if value is False:
                break
        return value

    def _or(self, terms: list, scope: Scope) -> Any:
        for term in terms:
            value = self._evaluate(term, scope)
            if value is not False:
                return value
        return False

    def _sequence(self, body: list, scope: Scope) -> Any:
        value = None
        for expression in body:
            value = self._evaluate(expression, scope)
        return value

    def _procedure(self, parameters: list, body: list, scope: Scope) -> Callable:
        def procedure(*arguments: Any) -> Any:
            if len(arguments) != len(parameters):
                raise TypeError(f"a procedure takes {len(parameters)} arguments, not {len(arguments)}")
            return self._sequence(body, scope.new_child(dict(zip(parameters, arguments, strict=True))))

        return procedure
