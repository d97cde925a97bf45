"""`counted-pgroup`: constants that are frequencies in the data, and get their values after the file is expanded."""

from collections.abc import Iterable, Sequence
from typing import Any, get_args

import numpy as np

from xrate.language.chains import MAX_STATES
from xrate.language.clauses import atom_of
from xrate.language.counting import Counts, spellings_of
from xrate.language.sexpr import Form, excerpt
from xrate.language.survey import Survey, as_shares
from xrate.model.alphabet import Alphabet
from xrate.model.errors import GrammarError
from xrate.model.grammar import ANY_TOKEN, CountedGroup, CountingMethod, Grammar

_USAGE = "expected (counted-pgroup (by METHOD) ((NAME WORD) ...))"


def _read_word(member: Form, alphabet: Alphabet, method: str) -> str:
    tokens = []
    for letter in atom_of(member):
        number = alphabet.token_number(letter)
        if number is not None:
            tokens.append(alphabet.tokens[number])
        elif letter == ANY_TOKEN and method == "position":
            tokens.append(letter)
        else:
            raise GrammarError(f"{letter!r} in {excerpt(member)} is not a token of the alphabet", member.origin)
    return "".join(tokens)


def read_counted_group(form: Form, alphabet: Alphabet) -> tuple[CountedGroup, list[Form]]:
    """The group, and the forms of its members."""
    parts = [part for part in form[1:] if part]
    methods = [part for part in parts if isinstance(part, Form) and part.head == "by"]
    lists = [part for part in parts if isinstance(part, Form) and not part.head]
    if len(methods) != 1 or len(lists) != 1 or len(parts) != 2:
        raise GrammarError(_USAGE, form.origin)
    method: Any = atom_of(methods[0])
    if method not in get_args(CountingMethod):
        raise GrammarError(f"frequencies are counted by token, position or word, not by {method}", form.origin)
    members = [member for member in lists[0] if member]
    if not members or not all(isinstance(member, Form) and member.head for member in members):
        raise GrammarError(_USAGE, form.origin)

    words = {str(member.head): _read_word(member, alphabet, method) for member in members}
    lengths = {len(word) for word in words.values()}
    if len(lengths) > 1 or 0 in lengths or len(set(words.values())) < len(words):
        raise GrammarError("the words of a counted-pgroup must all differ, and be equally long", form.origin)
    if method == "word" and len(alphabet.tokens) ** lengths.pop() > MAX_STATES:
        raise GrammarError(f"words this long are more than {MAX_STATES:,} in number", form.origin)
    return CountedGroup(words, method), members


def _degrees_of_freedom(method: str, words: frozenset[str]) -> int:
    if method == "token":
        counted = len(set("".join(words))) - 1
    elif method == "position":
        counted = sum(len(set(tokens)) - 1 for tokens in zip(*words, strict=True))
    else:
        counted = len(words) - 1
    return min(counted, len(words) - 1)


def independent_counts(groups: Iterable[CountedGroup]) -> int:
    """How many numbers the groups take from the data. Groups that count the same thing share theirs."""
    distinct = {(group.by, frozenset(group.words.values())) for group in groups}
    in_part = {(method, words) for method, words in distinct if ANY_TOKEN in "".join(words)}
    if any(method == "position" for method, _ in distinct - in_part):
        distinct -= in_part  # whole words count every position already
    return sum(_degrees_of_freedom(method, words) for method, words in distinct)


class _GroupFrequencies:
    """Turns the counts that are `wanted` into the values of a group's parameters."""

    def __init__(self, group: CountedGroup, alphabet: Alphabet) -> None:
        self.group = group
        letters = (*alphabet.tokens, ANY_TOKEN)
        # [position, word] token numbers
        self.tokens = np.array([[letters.index(token) for token in word] for word in group.words.values()]).T
        period = 1 if group.by == "token" else len(self.tokens)
        self.wanted = Counts(spellings_of(alphabet), period, of_words=group.by == "word")

    def values(self, counts: np.ndarray) -> dict[str, float]:
        if self.group.by == "word":
            weights = counts[tuple(self.tokens)]
        else:
            weights = np.ones(len(self.group.words))
            for position, tokens in enumerate(self.tokens):
                shares = np.append(as_shares(counts[position % len(counts)]), 1.0)
                weights *= shares[tokens]
        return dict(zip(self.group.words, as_shares(weights).tolist(), strict=True))


class FrequencyCounter:
    """Finds the values of the counted groups of some grammars, for any data."""

    def __init__(self, grammars: Sequence[Grammar]) -> None:
        self._groups = [
            [_GroupFrequencies(group, grammar.alphabet) for group in grammar.parameters.counted] for grammar in grammars
        ]
        self._wanted = [group.wanted for groups in self._groups for group in groups]
        self._grammars = grammars

    def __bool__(self) -> bool:
        return bool(self._wanted)

    def values(self, survey: Survey) -> list[dict[str, float]]:
        """For each grammar, the values of its counted parameters."""
        if not survey.has_data():
            raise self._lack_of_data()
        counts = dict(zip(self._wanted, survey.counts(self._wanted), strict=True))
        found = []
        for groups in self._groups:
            values: dict[str, float] = {}
            for group in groups:
                values |= group.values(counts[group.wanted])
            found.append(values)
        return found

    def _lack_of_data(self) -> GrammarError:
        parameters = next(grammar.parameters for grammar in self._grammars if grammar.parameters.counted)
        names = tuple(parameters.counted[0].words)
        origin = next(group.origin for group in parameters.groups if group.names == names)
        return GrammarError("counting these frequencies needs an alignment, but none was given", origin)


def with_counted_values(grammars: Sequence[Grammar], values: Sequence[dict[str, float]]) -> list[Grammar]:
    return [grammar.with_values(own) if own else grammar for grammar, own in zip(grammars, values, strict=True)]
