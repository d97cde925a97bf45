"""A rate matrix as a grammar with the options `gamma`, `pi` and `matrix`, through the template parts/matrix.inc.

The matrix comes from another program's file, or from a grammar that has one chain for independent sites.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xrate.formats.matrices.model import CODONS, SubstitutionModel
from xrate.language.chains import chain_numbers
from xrate.language.clauses import Warn
from xrate.language.context import MacroContext, code_number, code_numbers, sense_codons
from xrate.language.expansion import Expansion, expand
from xrate.language.grammars import name_of_file
from xrate.language.includes import parse_part
from xrate.language.operators import number_text
from xrate.language.sexpr import Form, Item, make_form, parse_sexpr
from xrate.language.survey import Survey
from xrate.language.writer import format_alphabet
from xrate.model.errors import GrammarError, Origin
from xrate.model.grammar import Emission, Grammar, Nonterminal


class _Matrix(NamedTuple):
    """What the template is given. `use` is the default of the option `matrix`."""

    name: str
    alphabet: Form
    model: SubstitutionModel
    reversible: bool
    genetic_code: str = ""
    use: str = "fixed"


def _table(rows: Iterable[Iterable[str | float]]) -> Form:
    return make_form(make_form(item if isinstance(item, str) else number_text(item) for item in row) for row in rows)


def _definitions(matrix: _Matrix) -> dict[str, Item]:
    model = matrix.model
    values = np.triu(model.exchange_rates) if matrix.reversible else model.rates
    changes = [(model.states[i], model.states[j], values[i, j]) for i, j in np.argwhere(values).tolist()]
    return {
        "GIVEN-NAME": matrix.name,
        "GIVEN-ALPHABET": matrix.alphabet,
        "GIVEN-CODE": matrix.genetic_code,
        "GIVEN-USE": matrix.use,
        "GIVEN-GAMMA": str(model.gamma_classes),
        "GIVEN-ALPHA": number_text(model.alpha),
        "GIVEN-CLASSES": _table(each for each in model.rate_classes if each.share > 0),
        "REVERSIBLE": number_text(matrix.reversible),
        "WIDTH": str(len(model.states[0])),
        "FREQUENCIES": _table(zip(model.states, model.frequencies.tolist(), strict=True)),
        "CHANGES": _table(changes),
    }


def _expand_template(matrix: _Matrix, path: str, context: MacroContext, survey: Survey, warn: Warn) -> Expansion:
    if "pi" in context.settings and not matrix.reversible:
        raise GrammarError(f"the option pi needs a reversible matrix, and that of {matrix.name} is not", Origin(path))
    template = parse_part("matrix.inc")
    template.origin = Origin(path)
    expansion = expand(template, context, survey, warn, _definitions(matrix))
    return replace(expansion, grammars=[replace(each, origin=Origin(path)) for each in expansion.grammars])


def _with_codons(model: SubstitutionModel, genetic_code: str, path: str) -> SubstitutionModel:
    """A file that does not list its codons has the sense codons of the user's code, in PAML's order."""
    if model.states:
        return model
    sense = sense_codons(genetic_code)
    if len(sense) != len(model.frequencies):
        cause = f"this matrix has {len(model.frequencies)} codons, but the genetic code has {len(sense)} sense codons"
        raise GrammarError(f"{cause}; give its --genetic-code", Origin(path))
    return replace(model, states=tuple(codon for codon in CODONS if codon in sense))


def _code_with(codons: Iterable[str], preferred: str) -> str:
    """The number of a genetic code that has these sense codons, or "" if none has."""
    candidates = [code_number(preferred), *code_numbers()]
    return next((code for code in candidates if sense_codons(code) == sorted(codons)), "")


def expand_model(model: SubstitutionModel, path: str, context: MacroContext, survey: Survey, warn: Warn) -> Expansion:
    """The grammar for the model in another program's file."""
    genetic_code = ""
    if model.kind == "codon":
        model = _with_codons(model, context.genetic_code, path)
        genetic_code = _code_with(model.states, context.genetic_code)
    (alphabet,) = parse_part("protein.inc" if model.kind == "protein" else "dna.inc")
    name = name_of_file(path.removesuffix(".gz"))
    return _expand_template(
        _Matrix(name, alphabet, model, model.is_reversible, genetic_code), path, context, survey, warn
    )


def _emits_plainly(emission: Emission, terminals: tuple[str, ...]) -> bool:
    """Whether it emits the chain's columns in order on one side, and does nothing else."""
    plain_slots = all(not slot.complemented and not slot.context for slot in emission.slots)
    in_order = tuple(slot.terminal for slot in emission.slots) == terminals
    on_one_side = not emission.left or not emission.right
    return plain_slots and in_order and on_one_side and emission == Emission(emission.left, emission.right)


def _is_plain(nonterminal: Nonterminal) -> bool:
    has_bounds = nonterminal.min_length > 0 or nonterminal.max_length is not None
    return not (has_bounds or nonterminal.split or nonterminal.votes or nonterminal.features)


def emits_only_sites(grammar: Grammar) -> bool:
    """Whether it does nothing but emit words of chains with no hidden classes, the same on all branches."""
    if grammar.hybrids or any(chain.space.classes for chain in grammar.chains):
        return False
    if grammar.reading.residue_error != 0 or grammar.prediction.emission_power != 1:
        return False
    emissions = [each.emission for each in grammar.nonterminals if each.emission]
    plain_emissions = all(_emits_plainly(each, grammar.chain_of(each).terminals) for each in emissions)
    return bool(emissions) and plain_emissions and all(map(_is_plain, grammar.nonterminals))


def _is_one_matrix(expansion: Expansion) -> bool:
    """A file that has options or reads the data is a model still to be trained, with its own way to vary."""
    if len(expansion.grammars) != 1 or expansion.reads_data or expansion.options.keys() - {"MATRIX"}:
        return False
    (grammar,) = expansion.grammars
    has_one_matrix = len(grammar.chains) == 1 and bool(grammar.chains[0].rates)
    return has_one_matrix and grammar.reading.max_gap_share == 1 and emits_only_sites(grammar)


def _model_of(grammar: Grammar) -> SubstitutionModel:
    """Its states are those that can occur."""
    (chain,) = grammar.chains
    initial, rates = chain_numbers(grammar, chain)
    if not (np.isfinite(initial).all() and np.isfinite(rates).all()):
        raise GrammarError("this chain's probabilities and rates must be finite", chain.origin)
    np.fill_diagonal(rates, 0.0)
    used = np.flatnonzero((initial > 0) | rates.any(axis=0) | rates.any(axis=1)).tolist()
    if not used:
        raise GrammarError("this chain's probabilities and rates are all zero", chain.origin)
    used.sort(key=lambda state: [chain.space.token_at(state, k) for k in range(chain.space.width)])
    states = tuple("".join(chain.space.spell(state)) for state in used)
    return SubstitutionModel("other", states, initial[used], rates[np.ix_(used, used)])


def with_rate_options(expansion: Expansion, path: str, context: MacroContext, survey: Survey, warn: Warn) -> Expansion:
    """Give the options of the template to a grammar of one matrix. It stays as it is unless they are set."""
    if not _is_one_matrix(expansion):
        return expansion
    (grammar,) = expansion.grammars
    policy = grammar.chains[0].policy
    use = context.settings.get("matrix", expansion.options.get("MATRIX", "fixed"))
    is_free = isinstance(use, str) and use.lower() == "free"
    varies = "gamma" in context.settings or "pi" in context.settings
    if not varies and (is_free or "matrix" not in context.settings):
        options = {"MATRIX": "free", "GAMMA": "1"}
        if policy != "irrev":
            options["PI"] = "fitted"
        return replace(expansion, options=options)
    if is_free and policy not in ("rev", "irrev"):
        cause = f"with gamma or pi, the option matrix can be free only for a rev or irrev chain, not a {policy} one"
        raise GrammarError(cause, Origin(path))

    model = _model_of(grammar)
    matrix = _Matrix(
        name=grammar.name,
        alphabet=parse_sexpr(format_alphabet(grammar.alphabet), path)[0],
        model=model,
        reversible=policy == "rev" if is_free else model.is_reversible,
        genetic_code=grammar.genetic_code,
        use="free" if is_free else "fixed",
    )
    return _expand_template(matrix, path, context, survey, warn)
