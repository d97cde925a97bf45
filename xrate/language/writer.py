"""Grammar values to text that loads again. Clients read this layout by its indentation, so it is fixed."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from xrate.language.expressions import format_expression, format_number
from xrate.language.sexpr import format_atom, format_item
from xrate.model.alphabet import Alphabet
from xrate.model.chain import Chain, HybridChain, StateSpace
from xrate.model.counts import ChainCounts
from xrate.model.grammar import (
    UNLABELLED,
    Decoding,
    Emission,
    Feature,
    Grammar,
    Nonterminal,
    ParameterGroup,
    Slot,
    Track,
    Vote,
)


@dataclass(frozen=True)
class TrainingRecord:
    """What training adds to a written grammar. A parameter's counts are a count and, for a rate, a time."""

    info: tuple = ()
    parameter_counts: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    chain_counts: Sequence[ChainCounts] = ()


def format_grammars(grammars: Sequence[Grammar], records: Sequence[TrainingRecord | None] = ()) -> str:
    texts = [format_grammar(grammar, records[k] if k < len(records) else None) for k, grammar in enumerate(grammars)]
    return "\n".join([*texts, format_alphabet(grammars[0].alphabet)])


def format_alphabet(alphabet: Alphabet) -> str:
    clauses: list = [("name", alphabet.name)] if alphabet.name else []
    clauses.append(("token", alphabet.tokens))
    if alphabet.complement:
        clauses.append(("complement", alphabet.complement))
    for code, tokens in alphabet.extensions.items():
        clauses.append(("extend", ("to", code), *(("from", token) for token in tokens)))
    clauses.append(("wildcard", alphabet.wildcard))
    return "\n".join(["(alphabet", *(" " + format_item(clause) for clause in clauses), ")", ""])


def format_grammar(grammar: Grammar, record: TrainingRecord | None = None) -> str:
    counts = _counts(grammar, record) if record and grammar.training.update_rates else ()
    sections: dict[str, Iterable[str]] = {
        "Nonterminals": map(_declaration, grammar.nonterminals),
        "Rules": (line for nonterminal in grammar.nonterminals for line in _rules(nonterminal)),
        "Parameters": _parameters(grammar),
        "Profiles": _profiles(grammar),
        "Expected counts in the training data": counts,
        "Chains": [*(line for chain in grammar.chains for line in _chain(chain)), *_hybrids(grammar)],
    }
    lines = ["(grammar", *_header(grammar, record)]
    for title, section in sections.items():
        if body := list(section):
            lines += ["", f" ;; {title}", "", *body]
    return "\n".join([*lines, ")", ""])


def _header(grammar: Grammar, record: TrainingRecord | None) -> Iterator[str]:
    yield f" (name {format_atom(grammar.name)})"
    if grammar.meta:
        yield "\n  ".join([" (meta", *map(format_item, grammar.meta)]) + ")"
    if record:
        yield f" (transient-meta\n  {format_item(('training-info', *record.info))})"
    if grammar.training.parametric:
        yield " (parametric)"
    if grammar.global_weights:
        yield " (global-weights)"
    yield f" (update-rates {grammar.training.update_rates:d})"
    yield f" (update-rules {grammar.training.update_rules:d})"
    if grammar.reading.fold_string_tag:
        yield f" (fold-string-tag {format_atom(grammar.reading.fold_string_tag)})"
    if grammar.training.point_sub:
        yield " (point-sub)"
    if grammar.reading.require_parse:
        yield " (require-parse)"
    yield from _prediction_settings(grammar)
    yield from (" " + format_item(clause) for clause in _genome_settings(grammar))
    yield from map(_track, grammar.reporting.tracks)


def _genome_settings(grammar: Grammar) -> Iterator[tuple]:
    if grammar.reporting.background:
        yield "background", grammar.reporting.background
    if grammar.reading.span_limit is not None:
        yield "span-limit", str(grammar.reading.span_limit)
    if grammar.reading.reference_columns:
        yield ("reference-columns",)
    yield from (
        ("default-row", ("row", row), ("labels", labels)) for row, labels in grammar.reading.default_rows.items()
    )
    for segment in grammar.reporting.segments:
        fields = zip(("row", "labels", "type", "strand", "show"), segment, strict=True)
        yield "segment", *(field for field in fields if field[1])


def _prediction_settings(grammar: Grammar) -> Iterator[str]:
    settings = {
        "residue-error": (grammar.reading.residue_error, 0),
        "emission-power": (grammar.prediction.emission_power, 1),
        "skip-gappy-columns": (grammar.reading.max_gap_share, 1),
        "discriminative": (grammar.training.penalty, None),
    }
    for name, (value, default) in settings.items():
        if value is not None and value != default:
            yield f" ({name} {format_expression(value)})"
    if grammar.training.fit_gap_share:
        yield " (fit-gappy-columns)"
    if grammar.prediction.decoding:
        parts = zip(
            ("gamma", "confidence", "wuss", "pseudoknots"), grammar.prediction.decoding, Decoding(), strict=True
        )
        given = [
            (name, format_number(value) if isinstance(value, float) else value)
            for name, value, default in parts
            if value != default
        ]
        yield " " + format_item(("posterior-decoding", *given))


def _profiles(grammar: Grammar) -> Iterator[str]:
    for name, weights in grammar.prediction.profiles.items():
        entries = [f"({format_atom(word)} {format_expression(weight)})" for word, weight in weights.items()]
        lines = [" ".join(entries[first : first + 7]) for first in range(0, len(entries), 7)]
        yield "\n   ".join([f" (profile (name {format_atom(name)})\n  (weights", *lines]) + "))"


def _track(track: Track) -> str:
    lines = [f" (wiggle (name {format_atom(track.name)})"]
    for nonterminal, terminal, weight in track.components:
        named = [format_item(pair) for pair in (("nonterminal", nonterminal), ("terminal", terminal)) if pair[1]]
        lines.append(f"  (component {' '.join([*named, f'(weight {format_expression(weight)})'])})")
    return "\n".join(lines) + ")"


def _feature(feature: Feature) -> tuple:
    names = [name for name in ("source", "type", "strand", "frame") if getattr(feature, name) not in ("", ".")]
    group = [("group", *feature.group)] if feature.group else []
    return ("gff", *((name, getattr(feature, name)) for name in names), *group)


def _vote(vote: Vote) -> str:
    clauses = [(side, *map(str, places)) for side, places in (("left", vote.left), ("right", vote.right)) if places]
    if vote.exponent != 1:
        clauses.append(("exponent", format_number(vote.exponent)))
    return format_item(("vote", ("profile", vote.profile), *clauses))


def _declaration(nonterminal: Nonterminal) -> str:
    clauses: list = [("name", nonterminal.name), *((tag,) for tag in sorted(nonterminal.tags))]
    if nonterminal.min_length:
        clauses.append(("minlen", str(nonterminal.min_length)))
    if nonterminal.max_length is not None:
        clauses.append(("maxlen", str(nonterminal.max_length)))
    declaration = format_item(("nonterm", *clauses, *map(_feature, nonterminal.features)))
    return "\n  ".join([" " + declaration[:-1], *map(_vote, nonterminal.votes)]) + ")"


def _spell(slots: Iterable[Slot], context_only: bool = False) -> list[str]:
    return ["~" * slot.complemented + slot.terminal for slot in slots if slot.context or not context_only]


def _emit_rule(name: str, emission: Emission) -> str:
    source = format_item([*_spell(emission.left, True), name, *_spell(emission.right, True)])
    products = format_item([*_spell(emission.left), name + "*", *_spell(emission.right)])
    lines = [f" (transform (from {source}) (to {products}) ({emission.gaps})"]
    if emission.min_rows:
        lines[0] += f" (min-rows {emission.min_rows})"
    if model := emission.gap_model:
        fields = [(key.replace("_", "-"), format_number(value)) for key, value in model._asdict().items()]
        lines.append(format_item(("gap-model", *fields)))
    for note in emission.annotations:
        if note.probabilistic:
            choices = [
                f"(emit (label {format_item(list(label))}) (prob {format_expression(weight)}))"
                for label, weight in note.labels.items()
            ]
            lines.append("\n   ".join([f"(annotate (row {format_atom(note.row)})", *choices]) + ")")
            continue
        (label,) = note.labels
        columns = list(zip(emission.emitted, label, strict=True))
        for slot, letter in [column for column in columns if column[1] != UNLABELLED] or columns[:1]:
            lines.append(format_item(("annotate", ("row", note.row), ("column", slot.terminal), ("label", letter))))
    return "\n  ".join(lines) + ")"


def _rules(nonterminal: Nonterminal) -> Iterator[str]:
    name = nonterminal.name
    if nonterminal.split:
        yield f" (transform (from {format_item([name])}) (to {format_item(nonterminal.split)}))"
    if nonterminal.emission:
        yield _emit_rule(name, nonterminal.emission)
        name += "*"
    for target, weight in nonterminal.rules.items():
        if weight != 0:
            products = format_item([] if target is None else [target])
            yield f" (transform (from {format_item([name])}) (to {products}) (prob {format_expression(weight)}))"


def _group(group: ParameterGroup, values: Mapping[str, float]) -> str:
    limits = zip(("min", "max"), group.bounds, strict=True)
    bounds = [(key, format_number(limit)) for key, limit in limits if 0 < limit < math.inf]
    members = [format_item((name, format_number(values[name]), *bounds)) for name in group.names]
    prefix = "const-" * group.constant
    return f" ({prefix}rate {members[0]})" if group.is_rate else f" ({prefix}pgroup\n  (" + "\n   ".join(members) + "))"


def _number_rows(head: str, rows: Mapping[str, tuple[float, ...]], digits: int) -> list[str]:
    lines = ["  " + format_item((name, *(f"{x:.{digits}g}" for x in numbers))) for name, numbers in rows.items()]
    return [f" ({head}", *lines, "  )"]


def _parameters(grammar: Grammar) -> Iterator[str]:
    yield from (_group(group, grammar.parameters.values) for group in grammar.parameters.groups)
    if grammar.parameters.pseudocounts:
        rows = {name: pair if pair[1] else pair[:1] for name, pair in grammar.parameters.pseudocounts.items()}
        yield from _number_rows("pseudocounts", rows, 12)


@cache
def _state_texts(space: StateSpace) -> list[str]:
    return [format_item(space.spell(state)) for state in range(space.size)]


def format_chain_counts(grammar: Grammar, counts: Sequence[ChainCounts]) -> Iterator[str]:
    yield " (expected-chain-counts"
    for chain, (starts, waits, changes) in zip(grammar.chains, counts, strict=True):
        names = _state_texts(chain.space)
        yield f"  ((term {format_item(chain.terminals)})"
        yield from (f"   (initial (state {names[k]}) (count {starts[k]:.6g}))" for k in starts.nonzero()[0])
        yield from (f"   (wait (state {names[k]}) (time {waits[k]:.6g}))" for k in waits.nonzero()[0])
        for (source, target), count in sorted(changes.items()):
            if count:
                yield f"   (mutate (from {names[source]}) (to {names[target]}) (count {count:.6g}))"
        yield "  )"
    yield " )"


def _counts(grammar: Grammar, record: TrainingRecord) -> Iterator[str]:
    yield from _number_rows("expected-counts", record.parameter_counts, 6)
    yield from format_chain_counts(grammar, record.chain_counts)


def _shape(chain: Chain | HybridChain) -> Iterator[str]:
    yield f"  (term {format_item(chain.terminals)})"
    if chain.space.classes:
        yield "  " + format_item(("hidden-class", ("row", chain.class_row), ("label", chain.space.classes)))


def _chain(chain: Chain) -> Iterator[str]:
    names = _state_texts(chain.space)
    yield from (" (chain", f"  (update-policy {chain.policy})", *_shape(chain))
    for state, weight in sorted(chain.initial.items()):
        if weight != 0:
            yield f"  (initial (state {names[state]}) (prob {format_expression(weight)}))"
    for (source, target), rate in sorted(chain.rates.items()):
        if rate != 0:
            yield f"  (mutate (from {names[source]}) (to {names[target]}) (rate {format_expression(rate)}))"
    yield " )"


def _hybrids(grammar: Grammar) -> Iterator[str]:
    for hybrid in grammar.hybrids:
        yield from (" (hybrid-chain", *_shape(hybrid), f"  (row {format_atom(hybrid.row)})", "  (components")
        for label, number in hybrid.components.items():
            yield "   " + format_item((("label", label), ("term", grammar.chains[number].terminals)))
        yield "  ))"
