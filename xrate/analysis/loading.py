"""Loading grammars, with their options. An option that no grammar can use is an error."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from xrate.analysis.arguments import PathLike, require_counts
from xrate.analysis.grammars import STAND_IN, PhyloGrammar
from xrate.analysis.stop_codons import stops_of
from xrate.formats.motifs import read_motif
from xrate.language.clauses import Warn
from xrate.language.context import MacroContext, code_number
from xrate.language.presets import preset_path
from xrate.language.reader import GrammarFile
from xrate.language.sexpr import Item, make_form
from xrate.model.alignment import Alignment
from xrate.model.errors import GrammarError, XrateError, some_of, suggestion
from xrate.model.grammar import Grammar

GrammarLike = PhyloGrammar | PathLike

_BEFORE_OPTIONS = re.compile(r"(?<=.):(?=[\w.-]+=|fix\.[^,])")
_NEXT_OPTION = re.compile(r",(?=[\w.-]+=|fix\.)")


class _Request(NamedTuple):
    """A grammar's file, preset or text, with what is set for it alone. A fixed value of None stays as it is."""

    source: str
    options: dict[str, Any]
    fix: dict[str, float | None]
    start: dict[str, float | None]


def _number(setting: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise XrateError(f"{setting} needs a number, not {text!r}") from None


def _is_text(source: str) -> bool:
    return source.lstrip().startswith(("(", ";")) and not os.path.exists(source)


def split_settings(name: str) -> tuple[str, str]:
    """A grammar's name and any settings after it. Paths and values may both hold colons, so an existing file wins."""
    if os.path.exists(name) or _is_text(name):
        return name, ""
    splits = [(name[: colon.start()], name[colon.end() :]) for colon in _BEFORE_OPTIONS.finditer(name)]
    for path, settings in splits:
        if os.path.isfile(path):
            return path, settings
    return splits[0] if splits else (name, "")


def _request(source: PathLike) -> _Request:
    """From a name such as `lg:gamma=4,pi=counted` or `m8:fix.omega=1`."""
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"expected a grammar, or its name or text, not {type(source).__name__}")
    name, settings = split_settings(os.fspath(source))
    request = _Request(name, {}, {}, {})
    for setting in filter(None, _NEXT_OPTION.split(settings)):
        key, _, value = setting.partition("=")
        kind, _, parameter = key.partition(".")
        if kind == "fix" and parameter:
            request.fix[parameter] = _number(key, value) if value else None
        elif kind == "start" and parameter:
            request.start[parameter] = _number(key, value)
        else:
            request.options[key.lower()] = value
    return request


def only_preset(name: str) -> str:
    """A preset's name with any options, in a form that no file in the working folder can be taken for."""
    preset, colon, options = name.partition(":")
    if colon and not _BEFORE_OPTIONS.match(name, len(preset)):
        raise XrateError(f"a setting after {preset}: needs the form NAME=VALUE, not {options!r}")
    return preset_path(preset) + colon + options


def _as_item(value: Any) -> Item:
    if isinstance(value, list | tuple | np.ndarray):
        return make_form(map(_as_item, value))
    return str(int(value) if isinstance(value, bool) else value)


def _sample_of(grammar: PhyloGrammar) -> list[Grammar] | None:
    """Its grammars for no data, or for a stand-in; None if it needs real data even to say what it holds."""
    try:
        return grammar.expand([STAND_IN]) if grammar.needs_data else grammar.definitions
    except GrammarError:
        if not grammar.needs_data:
            raise
        return None


def _parameter_names(grammar: PhyloGrammar) -> set[str]:
    sample = _sample_of(grammar)
    return set(sample[0].parameters.values) if sample else set()


def _check_options(names: Iterable[str], grammars: Sequence[PhyloGrammar]) -> None:
    if any(_sample_of(grammar) is None for grammar in grammars):
        return
    known = sorted({name for grammar in grammars for name in grammar.options})
    for name in names:
        if name not in known:
            hint = suggestion(name, known) or f"; it has {', '.join(known) or 'none'}"
            raise GrammarError(f"the grammar has no option {name!r}{hint}")


def _check_codon_options(grammars: Sequence[PhyloGrammar], has_code: bool, mask_stops: bool) -> None:
    if not (has_code or mask_stops):
        return
    found: list[Grammar] = []
    for grammar in grammars:
        sample = _sample_of(grammar)
        if sample is None:
            return
        found += sample
    if any(map(stops_of, found)):
        return
    names = some_of(each.name for each in found)
    if mask_stops:
        raise GrammarError(f"--mask-stops is for models of codons that have no stop codons, which {names} is not")
    if not any(each.genetic_code for each in found):
        raise GrammarError(f"--genetic-code is for models of codons, which {names} is not")


def _with_values(grammar: PhyloGrammar, start: Mapping[str, Any], fix: Mapping[str, float | None]) -> PhyloGrammar:
    if start:
        grammar = grammar.with_start(start)
    if fix:
        values = {name: value for name, value in fix.items() if value is not None}
        grammar = grammar.with_fixed(*(fix.keys() - values), **values)
    return grammar


def load_grammar(
    source: PathLike,
    *,
    options: Mapping[str, Any] | None = None,
    motif: PathLike | None = None,
    genetic_code: str | int | None = None,
    max_span: int | None = None,
    mask_stops: bool = False,
    name: str | None = None,
    warn: Warn | None = None,
) -> PhyloGrammar:
    """Load a grammar from a file, a preset's name, or its own text. A name may end in options, as `lg:gamma=4` does.

    `options` sets its `&option`s, and `motif` is a count matrix for the option of that name. `max_span` is the longest
    inner span of a context-free parse. With `mask_stops`, a codon model reads stop codons as missing data. `name`
    picks one grammar of a file that has several.
    """
    settings = _settings(options, motif)
    grammar = _load(_request(source), settings, genetic_code, max_span, mask_stops, name, warn)
    _check_options(settings, [grammar])
    return grammar


def load_for_data(
    source: PathLike, options: Mapping[str, Any], default_code: str, data: Sequence[Alignment]
) -> PhyloGrammar:
    """Expanded once only, for a large grammar takes a good part of a run to expand. It may record another code."""
    settings = _settings(options, None)
    loaded = replace(_load(_request(source), settings, default_code, None, False), _given_code=None)
    grammar = loaded.for_data(data)
    _check_options(settings, [grammar])
    return grammar


def _settings(options: Mapping[str, Any] | None, motif: PathLike | None) -> dict[str, Any]:
    settings = {name.lower(): value for name, value in (options or {}).items()}
    if motif:
        settings["motif"] = read_motif(os.fspath(motif))
    return settings


def _load(
    request: _Request,
    settings: Mapping[str, Any],
    genetic_code: str | int | None,
    max_span: int | None,
    mask_stops: bool,
    name: str | None = None,
    warn: Warn | None = None,
) -> PhyloGrammar:
    require_counts(max_span=max_span)
    code = None if genetic_code is None else code_number(str(genetic_code))
    how: dict[str, Any] = {"warn": warn} if warn else {}
    file = GrammarFile(request.source, **how) if _is_text(request.source) else GrammarFile.open(request.source, **how)
    items = {key: _as_item(value) for key, value in {**settings, **request.options}.items()}
    context = MacroContext((), items, code or "standard")
    grammar = PhyloGrammar(file, context, max_span, mask_stops, _given_code=code, _chosen=name)
    if request.options:
        _check_options(request.options, [grammar])
    return _with_values(grammar, request.start, request.fix)


def load_grammars(
    sources: Sequence[PathLike],
    *,
    options: Mapping[str, Any] | None = None,
    motif: PathLike | None = None,
    genetic_code: str | int | None = None,
    max_span: int | None = None,
    mask_stops: bool = False,
    start: Mapping[str, float] | None = None,
    fix: Mapping[str, float | None] | None = None,
    null: PhyloGrammar | None = None,
    warn: Warn | None = None,
) -> list[PhyloGrammar]:
    """Load the grammars of one run. Each takes those of the settings that it has a use for, and each must be used.

    `start` and `fix` are as for `with_start` and `with_fixed`; a fixed value of None stays as it is. The run's `null`
    takes no settings, but may be what the genetic code is for.
    """
    start = start or {}
    fix = fix or {}
    settings = _settings(options, motif)
    requests = list(map(_request, sources))
    grammars = [_load(request, settings, genetic_code, max_span, mask_stops, warn=warn) for request in requests]
    _check_options(settings, grammars)
    _check_codon_options([*grammars, null] if null else grammars, genetic_code is not None, mask_stops)

    parameters = list(map(_parameter_names, grammars))
    # A parameter that no sample has may yet come with the data, or else the first grammar will refuse it.
    parameters[0] |= {*start, *fix}.difference(*parameters)
    loaded = []
    for grammar, request, names in zip(grammars, requests, parameters, strict=True):
        not_fixed = names.difference(request.fix)
        not_set = not_fixed.difference(request.start)
        own_start = {name: value for name, value in start.items() if name in not_set}
        own_fix = {name: value for name, value in fix.items() if name in not_fixed}
        loaded.append(_with_values(grammar, own_start, own_fix))
    return loaded


def as_grammar(grammar: GrammarLike | Grammar) -> PhyloGrammar:
    if isinstance(grammar, Grammar):
        return PhyloGrammar().holding(grammar)
    return grammar if isinstance(grammar, PhyloGrammar) else load_grammar(grammar)
