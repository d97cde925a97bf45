"""The clauses that tune a grammar for prediction: profiles and votes, tempering, and decoding."""

from collections.abc import Mapping

from xrate.language.clauses import Clauses, Warn
from xrate.language.expressions import ExpressionReader
from xrate.language.sexpr import Form, excerpt
from xrate.language.tapes import read_tape_numbers
from xrate.model.alphabet import Alphabet
from xrate.model.errors import GrammarError, suggestion
from xrate.model.expression import Expression
from xrate.model.grammar import GAP_IN_WORD, Decoding, Prediction, Vote

CLAUSES = ("profile", "emission-power", "posterior-decoding")
MAX_WORDS = 1 << 20
MAX_WIDTH_WITH_EXPONENT = 2  # with an exponent, every site keeps a share for every word
MAX_OFFSET = 10_000

Profiles = Mapping[str, Mapping[str, Expression]]


def _read_word(entry: Form, alphabet: Alphabet) -> str:
    """The word of a (WORD WEIGHT), with aliases replaced by their tokens."""
    word = ""
    for letter in entry.head:
        number = alphabet.token_number(letter)
        if letter == GAP_IN_WORD:
            word += letter
        elif number is not None:
            word += alphabet.tokens[number]
    if not word or len(word) < len(entry.head) or len(entry) < 2:
        raise GrammarError(f"expected (WORD WEIGHT), a word being tokens and gaps, not {excerpt(entry)}", entry.origin)
    if (len(alphabet.tokens) + 1) ** len(word) > MAX_WORDS:
        raise GrammarError(f"words this long are more than {MAX_WORDS:,} in number", entry.origin)
    return word


def _read_profiles(grammar: Clauses, alphabet: Alphabet, expressions: ExpressionReader, warn: Warn) -> Profiles:
    profiles = {}
    for form in grammar.all("profile"):
        clauses = Clauses(form, ("name", "weights"), warn)
        entries = [entry for entry in clauses.one("weights")[1:] if entry]
        if not entries or not all(isinstance(entry, Form) for entry in entries):
            raise GrammarError("(weights ...) holds one or more (WORD WEIGHT) pairs", form.origin)
        weights = {_read_word(entry, alphabet): expressions.clause(entry) for entry in entries}
        lengths = {len(word) for word in weights}
        if len(weights) < len(entries) or len(lengths) > 1:
            raise GrammarError("a profile's words must all differ, and be equally long", form.origin)
        name = str(clauses.atom("name"))
        if name in profiles:
            raise GrammarError(f"profile {name} is defined twice", form.origin)
        profiles[name] = weights
    return profiles


def _is_offset(text: str) -> bool:
    return text.removeprefix("-").isdecimal() and abs(float(text)) <= MAX_OFFSET


def read_vote(form: Form, profiles: Profiles, warn: Warn) -> Vote:
    clauses = Clauses(form, ("profile", "left", "right", "exponent", "tape"), warn)
    name = clauses.atom("profile")
    left = clauses.atoms("left") if "left" in clauses else []
    right = clauses.atoms("right") if "right" in clauses else []
    if name not in profiles:
        raise GrammarError(f"unknown profile {name!r}{suggestion(name, profiles)}", form.origin)
    width = len(next(iter(profiles[name])))
    if len(left + right) != width or not all(map(_is_offset, left + right)):
        raise GrammarError(f"a vote of {name} needs {width} whole numbers in (left ...) and (right ...)", form.origin)
    exponent = clauses.number("exponent", 1.0)
    if exponent == 0 or (exponent != 1 and width > MAX_WIDTH_WITH_EXPONENT):
        cause = f"an exponent must be positive, on words of at most {MAX_WIDTH_WITH_EXPONENT} letters"
        raise GrammarError(cause, form.origin)
    tape = None
    if "tape" in clauses:
        tape, *others = read_tape_numbers(clauses.one("tape"))
        if others:
            raise GrammarError("a vote reads one tape", form.origin)
    return Vote(name, tuple(map(int, left)), tuple(map(int, right)), exponent, tape)


def _read_decoding(form: Form, warn: Warn) -> Decoding:
    clauses = Clauses(form, ("gamma", "confidence", "wuss", "pseudoknots"), warn)
    return Decoding(
        gamma=clauses.number("gamma", 1.0),
        confidence_row=clauses.atom("confidence", ""),
        wuss_row=clauses.atom("wuss", ""),
        knots=clauses.number("pseudoknots", 1.0),
    )


def read_prediction(grammar: Clauses, alphabet: Alphabet, expressions: ExpressionReader, warn: Warn) -> Prediction:
    profiles = _read_profiles(grammar, alphabet, expressions, warn)
    power = expressions.clause(grammar.one("emission-power")) if "emission-power" in grammar else 1.0
    decoding = _read_decoding(grammar.one("posterior-decoding"), warn) if "posterior-decoding" in grammar else None
    return Prediction(profiles, power, decoding)
