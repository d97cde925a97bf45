"""The `alphabet` form."""

from dataclasses import replace

from xrate.language.clauses import Clauses, Warn, atoms_of
from xrate.language.sexpr import Form
from xrate.model.alphabet import Alphabet
from xrate.model.errors import GrammarError

MAX_SYMBOLS = 250


def _letters(clause: Form) -> list[str]:
    letters = atoms_of(clause)
    for letter in letters:
        if len(letter) != 1:
            raise GrammarError(f"{letter!r} in ({clause.head} ...) is not a single character", clause.origin)
    if not letters:
        raise GrammarError(f"({clause.head} ...) is empty", clause.origin)
    return letters


def read_alphabet(form: Form, warn: Warn) -> Alphabet:
    clauses = Clauses(form, ("name", "token", "complement", "extend", "wildcard"), warn)
    tokens = tuple(_letters(clauses.one("token")))
    if len(set(tokens)) < len(tokens):
        raise GrammarError("a token is listed twice", clauses.one("token").origin)
    wildcard = _letters(clauses.one("wildcard"))[0] if "wildcard" in clauses else "*"
    bare = Alphabet(tokens, clauses.atom("name", ""), wildcard=wildcard)

    codes: dict[str, list[tuple[str, Form]]] = {}
    for extension in clauses.all("extend"):
        parts = Clauses(extension, ("to", "from"), warn)
        sources = parts.all("from") or [parts.one("from")]
        codes[_letters(parts.one("to"))[0]] = [(letter, source) for source in sources for letter in _letters(source)]

    def token(letter: str, clause: Form) -> str:
        """A code may be defined through an alias, wherever that is listed."""
        number = bare.token_number(letter)
        if number is None and len(codes.get(letter, [])) == 1:
            number = bare.token_number(codes[letter][0][0])
        if number is None:
            raise GrammarError(f"{letter!r} is not a token of the alphabet", clause.origin)
        return tokens[number]

    complement: tuple[str, ...] = ()
    if "complement" in clauses:
        clause = clauses.one("complement")
        complement = tuple(token(letter, clause) for letter in _letters(clause))
        partner = dict(zip(tokens, complement, strict=False))
        if len(complement) != len(tokens) or any(partner[partner[letter]] != letter for letter in tokens):
            raise GrammarError("(complement ...) must pair the tokens off, in token order", clause.origin)
    extensions = {
        code: tuple(dict.fromkeys(token(*source) for source in sources))
        for code, sources in codes.items()
        if bare.token_number(code) is None
    }
    alphabet = replace(bare, complement=complement, extensions=extensions)
    if alphabet.gap > MAX_SYMBOLS:
        raise GrammarError(f"an alphabet may have at most {MAX_SYMBOLS} tokens and codes", form.origin)
    return alphabet
