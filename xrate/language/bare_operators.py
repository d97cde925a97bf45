"""Older files write operators without "&", as in `(. a b)`. A list that could be data instead is left alone."""

from xrate.language.operators import OPERATORS, apply_operator, is_true, misfit
from xrate.language.sexpr import Form, Item

_CHOICE = "?"
_NEVER_BARE = {"lookup", "item"}
BARE_OPERATORS = {name.removeprefix("&") for name in OPERATORS} - _NEVER_BARE | {_CHOICE}

# The heads of lists whose own lists hold tokens, or names, or declarations of parameters.
_TOKEN_HOLDERS = {"token", "complement", "state", "from", "to", "label"}
_NAME_HOLDERS = _TOKEN_HOLDERS - {"label"} | {"term", "terminal", "weights"}
_NAME_HOLDERS |= {"pseudocounts", "expected-counts", "observed-counts"}
_DECLARATION_HOLDERS = {"", "rate", "const-rate", "params", "const", "pgroup"}


def _could_be_names(arguments: list[Item], parent: str) -> bool:
    """For an operator that is spelt as a word, and so could be a parameter or a terminal."""
    is_declaration = parent in _DECLARATION_HOLDERS and len(arguments) == 1
    is_formula = any(item in ("*", "/", "+", "^") for item in arguments[:-1])
    return is_declaration or is_formula or parent in _NAME_HOLDERS


def apply_bare_operator(form: Form, parent: str) -> Item:
    """The value of `form`, or the form itself if it is data. `parent` is the head of the list that holds it."""
    name, *arguments = form
    if parent in _TOKEN_HOLDERS and all(isinstance(item, str) and len(item) == 1 for item in form):
        return form
    if name == _CHOICE:
        if len(arguments) != 3:
            return form
        condition, if_true, if_false = arguments
        return if_true if is_true(condition) else if_false
    if not isinstance(name, str) or name not in BARE_OPERATORS or misfit("&" + name, arguments):
        return form
    if len(arguments) < (OPERATORS["&" + name].arity or 2):
        return form
    if name.isalpha() and _could_be_names(arguments, parent):
        return form
    return apply_operator("&" + name, arguments, form.origin)
