"""The `alphabet` form."""

from dataclasses import replace
from typing import NamedTuple

from xrate.language.clauses import Clauses, Warn, atoms_of
from xrate.language.sexpr import Form
from xrate.model.alphabet import Alphabet
from xrate.model.errors import GrammarError

MAX_SYMBOLS = 250


class _Letter(NamedTuple):
    """A letter, and the clause to blame if it turns out to be no token."""

    text: str
    clause: Form


# The letters that each ambiguity code or alias stands for.
_Codes = dict[str, list[_Letter]]


def _read_letters(clause: Form) -> list[_Letter]:
    atoms = atoms_of(clause)
    for atom in atoms:
        if len(atom) != 1:
            raise GrammarError(f"{atom!r} in ({clause.head} ...) is not a single character", clause.origin)
    if not atoms:
        raise GrammarError(f"({clause.head} ...) is empty", clause.origin)
    return [_Letter(atom, clause) for atom in atoms]


def _first_letter(clause: Form) -> str:
    return _read_letters(clause)[0].text


def _read_codes(alphabet: Clauses, warn: Warn) -> _Codes:
    codes = {}
    for form in alphabet.all("extend"):
        clauses = Clauses(form, ("to", "from"), warn)
        letters = []
        for source in clauses.all("from") or [clauses.one("from")]:  # `one` reports that there is none
            letters += _read_letters(source)
        codes[_first_letter(clauses.one("to"))] = letters
    return codes


def _token_of(letter: _Letter, alphabet: Alphabet, codes: _Codes) -> str:
    """The letter may be an alias, wherever in the form that is defined."""
    number = alphabet.token_number(letter.text)
    meanings = codes.get(letter.text, [])
    if number is None and len(meanings) == 1:
        number = alphabet.token_number(meanings[0].text)
    if number is None:
        raise GrammarError(f"{letter.text!r} is not a token of the alphabet", letter.clause.origin)
    return alphabet.tokens[number]


def _read_complement(clause: Form, alphabet: Alphabet, codes: _Codes) -> tuple[str, ...]:
    complement = tuple(_token_of(letter, alphabet, codes) for letter in _read_letters(clause))
    partner = dict(zip(alphabet.tokens, complement, strict=False))
    if len(complement) != len(alphabet.tokens) or any(partner[partner[token]] != token for token in partner):
        raise GrammarError("(complement ...) must pair the tokens off, in token order", clause.origin)
    return complement


def read_alphabet(form: Form, warn: Warn) -> Alphabet:
    clauses = Clauses(form, ("name", "token", "complement", "extend", "wildcard"), warn)
    tokens = tuple(letter.text for letter in _read_letters(clauses.one("token")))
    if len(set(tokens)) < len(tokens):
        raise GrammarError("a token is listed twice", clauses.one("token").origin)
    wildcard = _first_letter(clauses.one("wildcard")) if "wildcard" in clauses else "*"
    only_tokens = Alphabet(tokens, clauses.atom("name", ""), wildcard=wildcard)

    codes = _read_codes(clauses, warn)
    complement = _read_complement(clauses.one("complement"), only_tokens, codes) if "complement" in clauses else ()
    extensions = {}
    for code, letters in codes.items():
        if only_tokens.token_number(code) is None:
            meanings = [_token_of(letter, only_tokens, codes) for letter in letters]
            extensions[code] = tuple(dict.fromkeys(meanings))
    alphabet = replace(only_tokens, complement=complement, extensions=extensions)
    if alphabet.gap > MAX_SYMBOLS:
        raise GrammarError(f"an alphabet may have at most {MAX_SYMBOLS} tokens and codes", form.origin)
    return alphabet
