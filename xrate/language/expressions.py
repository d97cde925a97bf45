"""Infix expressions to and from text."""

from collections.abc import Collection, Sequence

from xrate.language.clauses import number_of
from xrate.language.sexpr import Form, Item, as_number, excerpt, format_atom
from xrate.model.errors import GrammarError, Origin, some_of, suggestion
from xrate.model.expression import CONST, FUNCTIONS, POWER, PRODUCT, QUOTIENT, SUM, Expression


class ExpressionReader:
    def __init__(self, parameters: Collection[str]) -> None:
        self.parameters = parameters
        self.undefined: dict[str, Origin] = {}

    def check_defined(self) -> None:
        """Report all the undefined names at once."""
        if not self.undefined:
            return
        (name, origin), *others = sorted(self.undefined.items(), key=lambda pair: not pair[0][:1].isalpha())
        spaced = any(mark in name[1:-1] for mark in "*/+")
        hint = "; operators need spaces round them" if spaced else suggestion(name, self.parameters)
        also = f" (also {some_of((other for other, _ in others), 12)})" if others else ""
        raise GrammarError(f"undefined parameter {name!r}{also}{hint}", origin)

    def clause(self, clause: Form) -> Expression:
        """The expression that is the rest of a `prob`, `rate` or `weight` clause."""
        return self._list(clause[1:], clause.origin)

    def _list(self, items: Sequence[Item], origin: Origin) -> Expression:
        if len(items) == 1:
            return self._operand(items[0], origin)
        if len(items) == 3 and items[1] == POWER:
            if (exponent := as_number(items[2])) is None:
                raise GrammarError(f"an exponent must be a number, not {excerpt(items[2])}", origin)
            return (POWER, self._operand(items[0], origin), exponent)
        if items and isinstance(name := items[0], str) and name in FUNCTIONS and name not in self.parameters:
            if len(items) != FUNCTIONS[name] + 1:
                raise GrammarError(f"{name} takes {FUNCTIONS[name]} operands, not {len(items) - 1}", origin)
            return (name, *(self._operand(item, origin) for item in items[1:]))
        terms: list[list[Expression]] = [[]]
        pending, constant = "", False
        for item in items:
            if item in (SUM, PRODUCT, QUOTIENT):
                if pending or constant or not terms[-1]:
                    raise GrammarError(f"{item!r} needs an operand on each side", origin)
                pending = str(item)
            elif item in (CONST, "#") and item not in self.parameters:
                constant = True
            else:
                operand = (CONST, self._operand(item, origin)) if constant else self._operand(item, origin)
                if pending == SUM:
                    terms.append([operand])
                else:
                    terms[-1].append((QUOTIENT, 1.0, operand) if pending == QUOTIENT else operand)
                pending, constant = "", False
        if pending or constant or not terms[0]:
            raise GrammarError("an expression lacks its last operand", origin)
        products = [factors[0] if len(factors) == 1 else (PRODUCT, *factors) for factors in terms]
        return products[0] if len(products) == 1 else (SUM, *products)

    def _operand(self, item: Item, origin: Origin) -> Expression:
        if isinstance(item, Form):
            return self._list(item, item.origin)
        if item in self.parameters:
            return str(item)
        if as_number(item) is not None:
            return number_of(item, origin)
        if item == "-":
            raise GrammarError("expressions have no subtraction", origin)
        if item == POWER:
            raise GrammarError("a power needs its own list, as in (x ^ 2)", origin)
        self.undefined.setdefault(item, origin)
        return 1.0


def format_number(value: float) -> str:
    return f"{value:.12g}"


def format_expression(expression: Expression) -> str:
    """Text for the rest of a clause."""
    if not isinstance(expression, tuple) or expression[0] not in (SUM, PRODUCT):
        return _format_operand(expression)
    operator, first, *rest = expression
    if operator == SUM:
        return " + ".join(map(format_expression, expression[1:]))
    parts = [_format_operand(first)]
    for factor in rest:
        divides = isinstance(factor, tuple) and factor[:2] == (QUOTIENT, 1.0)
        parts += ["/", _format_operand(factor[2])] if divides else ["*", _format_operand(factor)]
    return " ".join(parts)


def _format_operand(expression: Expression) -> str:
    if isinstance(expression, str):
        return format_atom(expression)
    if not isinstance(expression, tuple):
        return format_number(expression)
    operator, *operands = expression
    if operator in (SUM, PRODUCT):
        return f"({format_expression(expression)})"
    parts = list(map(_format_operand, operands))
    return f"({f' {operator} '.join(parts)})" if operator in (QUOTIENT, POWER) else f"({operator} {' '.join(parts)})"
