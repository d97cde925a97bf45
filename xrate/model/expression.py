"""Weights as formulas. An expression is a number, a parameter's name, or a tuple of an operator and its operands."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

Expression: TypeAlias = float | str | tuple

SUM = "+"
PRODUCT = "*"
QUOTIENT = "/"
POWER = "^"
CONST = "const"  # the value of its operand, which training does not see through

# The number of operands of each function that a grammar may call.
FUNCTIONS = {"gamma-class": 3, "beta-quantile": 3, "beta-share": 4, "fixation": 2, "above": 2}


def parameters_in(expression: Expression, through_const: bool = True) -> Iterator[str]:
    if isinstance(expression, str):
        yield expression
    elif isinstance(expression, tuple):
        operator, *operands = expression
        if through_const or operator != CONST:
            for operand in operands:
                yield from parameters_in(operand, through_const)


def names_in(expressions: Iterable[Expression], through_const: bool = True) -> set[str]:
    return {name for expression in set(expressions) for name in parameters_in(expression, through_const)}


def substituted(expression: Expression, replacement: Callable[[str], Expression]) -> Expression:
    """With each parameter's `replacement` in place of its name."""
    if isinstance(expression, str):
        return replacement(expression)
    if isinstance(expression, tuple):
        operator, *operands = expression
        return (operator, *[substituted(operand, replacement) for operand in operands])
    return expression


def renamed(expression: Expression, prefix: str) -> Expression:
    """With `prefix` before the name of each parameter."""
    return substituted(expression, lambda name: prefix + name)


def factors_of(expression: Expression) -> Iterator[Expression]:
    """The terms whose product is `expression`, however it was bracketed."""
    if isinstance(expression, tuple) and expression[0] == PRODUCT:
        for operand in expression[1:]:
            yield from factors_of(operand)
    elif isinstance(expression, tuple) and expression[0] == QUOTIENT:
        _, numerator, denominator = expression
        yield from factors_of(numerator)
        yield (QUOTIENT, 1.0, denominator)
    else:
        yield expression
