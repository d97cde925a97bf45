"""The clauses of a grammar that emits to several sequences, and what such a grammar may not have."""

from collections.abc import Iterator
from dataclasses import replace

from xrate.language.clauses import Clauses, Warn, atoms_of
from xrate.language.sexpr import Form, excerpt
from xrate.model.errors import GrammarError, Origin, suggestion
from xrate.model.expression import names_in
from xrate.model.grammar import FoldEnvelope, Grammar, Nonterminal, Prediction, Reading, Reporting, Tapes

CLAUSES = ("tapes", "distance", "fold-envelope")
_TAPE_NUMBERS = ("1", "2", "3")


def read_tape_numbers(clause: Form) -> tuple[int, ...]:
    """They are written from 1, and held from 0."""
    numbers = atoms_of(clause)
    if not numbers or len(set(numbers)) < len(numbers) or not set(numbers) <= set(_TAPE_NUMBERS):
        raise GrammarError(f"expected different tapes among 1, 2 and 3 in {excerpt(clause)}", clause.origin)
    return tuple(sorted(map(_TAPE_NUMBERS.index, numbers)))


def _read_fold_envelope(form: Form, warn: Warn) -> FoldEnvelope:
    clauses = Clauses(form, ("grammar", "least", "power"), warn)
    return FoldEnvelope(clauses.atom("grammar"), clauses.number("least", 0.01), clauses.number("power", 0.0))


def _read_tapes(clauses: Clauses, warn: Warn) -> Tapes:
    count = clauses.atom("tapes")
    if count not in _TAPE_NUMBERS[1:]:
        raise GrammarError(f"a grammar can have 2 or 3 tapes, not {count}", clauses.one("tapes").origin)
    folds = _read_fold_envelope(clauses.one("fold-envelope"), warn) if "fold-envelope" in clauses else None
    return Tapes(int(count), clauses.atom("distance", ""), folds)


def _named_tapes(nonterminal: Nonterminal) -> list[int]:
    emitted = nonterminal.emission.tapes if nonterminal.emission else ()
    return [*emitted, *(vote.tape for vote in nonterminal.votes if vote.tape is not None)]


def _unsupported(grammar: Grammar) -> Iterator[tuple[str, Origin]]:
    """What has a meaning only for the columns of a finished alignment."""
    if grammar.hybrids or grammar.branch_speeds:
        yield "hybrid chains or branch speeds", grammar.origin
    if grammar.reading != Reading() or grammar.reporting != Reporting():
        yield "clauses that say how columns are read or reported", grammar.origin
    if replace(grammar.prediction, profiles={}) != Prediction():
        yield "an emission power or a decoding clause", grammar.origin
    for each in grammar.nonterminals:
        if each.min_length or each.max_length is not None or each.tags or each.features:
            yield "length bounds, sum-from or gff forms", each.origin
        if any(vote.tape is None or vote.right or vote.exponent != 1 for vote in each.votes):
            yield "a vote without a (tape N), or with (right ...) or an exponent", each.origin
        emission = each.emission
        if not emission:
            continue
        if emission.annotations or emission.gap_model or emission.min_rows or emission.gaps != "gaps-ok":
            yield "labels or gap rules", each.origin
        if len(emission.emitted) < len(emission.slots):
            yield "context, other than by a vote", each.origin
        if not emission.left:
            yield "a rule that emits only on the right", each.origin


def _check_distance(grammar: Grammar, name: str, origin: Origin) -> None:
    constants = [group.names[0] for group in grammar.parameters.groups if group.constant and group.is_rate]
    if name not in constants:
        raise GrammarError(f"the distance {name!r} must be a const-rate{suggestion(name, constants)}", origin)
    weights = [weight for chain in grammar.chains for weight in (*chain.initial.values(), *chain.rates.values())]
    weights += [weight for words in grammar.prediction.profiles.values() for weight in words.values()]
    if name in names_in(weights):
        raise GrammarError(f"only the weights of rules may depend on the distance {name}", origin)


def _on_all_tapes_by_default(nonterminal: Nonterminal, count: int) -> Nonterminal:
    if not nonterminal.emission or nonterminal.emission.tapes:
        return nonterminal
    return replace(nonterminal, emission=replace(nonterminal.emission, tapes=tuple(range(count))))


def with_tapes(grammar: Grammar, clauses: Clauses, warn: Warn) -> Grammar:
    """The grammar with what its `clauses` say of tapes, which may be nothing."""
    if "tapes" not in clauses:
        origins = [form.origin for name in CLAUSES for form in clauses.all(name)]
        origins += [each.origin for each in grammar.nonterminals if _named_tapes(each)]
        if origins:
            raise GrammarError("this is for a grammar that says (tapes 2) or (tapes 3)", origins[0])
        return grammar
    tapes = _read_tapes(clauses, warn)
    for what, origin in _unsupported(grammar):
        raise GrammarError(f"a grammar with tapes cannot have {what}", origin)
    for each in grammar.nonterminals:
        if max(_named_tapes(each), default=0) >= tapes.number:
            raise GrammarError(f"{each.name} names a tape beyond the grammar's {tapes.number}", each.origin)
    if tapes.distance:
        _check_distance(grammar, tapes.distance, clauses.one("distance").origin)
    nonterminals = tuple(_on_all_tapes_by_default(each, tapes.number) for each in grammar.nonterminals)
    return replace(grammar, tapes=tapes, nonterminals=nonterminals)
