"""Grammar files to Grammar values."""

import logging
import re
from pathlib import Path
from typing import Any

from xrate.formats.files import read_text
from xrate.language import genomes, prediction
from xrate.language.alphabets import read_alphabet
from xrate.language.chains import read_chain, read_hybrid
from xrate.language.clauses import Clauses, Warn
from xrate.language.context import MacroContext
from xrate.language.expressions import ExpressionReader
from xrate.language.macros import Expander, resolve_includes
from xrate.language.parameters import DECLARATIONS, read_parameters, read_pseudocounts
from xrate.language.presets import find_grammar
from xrate.language.product import with_product
from xrate.language.rules import RuleReader
from xrate.language.sexpr import Form, make_form, parse_sexpr
from xrate.model.alphabet import Alphabet
from xrate.model.chain import Chain, HybridChain
from xrate.model.errors import GrammarError, Origin, suggestion
from xrate.model.grammar import (
    Emission,
    Grammar,
    Nonterminal,
    Parameters,
    Prediction,
    Reading,
    Reporting,
    Slot,
    Track,
    TrackComponent,
    Training,
)
from xrate.runtime.collector import collector_paused

log = logging.getLogger("xrate")

_CLAUSES = (
    *("name", "meta", "parametric", "update-rates", "update-rules", "fold-string-tag", "point-sub", "require-parse"),
    *("pseudocounts", "chain", "hybrid-chain", "nonterm", "nonterminal", "transform", "sum-from", "gff", "wiggle"),
    "global-weights",
    *DECLARATIONS,
    *prediction.CLAUSES,
    *genomes.CLAUSES,
)
_NO_EFFECT = (
    *("transient-meta", "expected-counts", "expected-chain-counts", "observed-counts", "observed-chain-counts"),
    *("min-len", "max-len", "seed", "update-policy"),
)
_COMPONENT_CLAUSES = ("nonterminal", "nonterm", "terminal", "weight")


def _log_warning(message: str, origin: Origin) -> None:
    log.warning(origin.locate(message))


class GrammarFile:
    """A parsed file. Macros may look at the data, so it can give different grammars for different alignments."""

    def __init__(self, text: str, path: str = "<grammar>", warn: Warn = _log_warning) -> None:
        self.path, self.warn = path, warn
        if "," in text and text.rstrip().endswith(";") and not re.search(r"\(\s*(alphabet|grammar|&)", text):
            raise GrammarError("this is a Newick tree, not a grammar; give a tree with --newick", Origin(path))
        with collector_paused():
            self.source = parse_sexpr(text, path)
            if "&include" in text:
                resolve_includes(self.source)
        self.options: dict[str, str] = {}
        self.saw_data = self.saw_tree = False
        self._loaded: tuple[Any, list[Grammar]] | None = None

    @staticmethod
    def open(name: str, warn: Warn = _log_warning) -> "GrammarFile":
        """Open a file or, if there is none of that name, a preset."""
        path = find_grammar(name)
        return GrammarFile(read_text(path), path, warn)

    def _inputs(self, context: MacroContext) -> tuple:
        """As much of the context as the last expansion looked at."""
        rows = [(alignment.rows, alignment.gaps) for alignment in context.alignments if self.saw_data]
        trees = [(each.tree.names, each.tree.parents) for each in context.alignments[:1] if self.saw_tree and each.tree]
        return context.settings, context.genetic_code, rows, trees

    def grammars(self, context: MacroContext | None = None) -> list[Grammar]:
        context = context or MacroContext()
        if self._loaded is None or self._loaded[0] != self._inputs(context):
            with collector_paused():
                expander = Expander(self.source, context)
                grammars = _read_file(expander.run(), self.warn)
            self.options, self.saw_data, self.saw_tree = expander.options, expander.saw_data, expander.saw_tree
            self._loaded = self._inputs(context), grammars
        return self._loaded[1]


def _read_file(forms: Form, warn: Warn) -> list[Grammar]:
    path = forms.origin.path
    if forms.head or (forms and not any(isinstance(item, Form) and item.head.isalpha() for item in forms)):
        raise GrammarError("this is not a grammar file: expected (alphabet ...) and (grammar ...)", forms.origin)
    loose = ("chain", "pseudocounts", *DECLARATIONS)
    top = Clauses(forms, ("alphabet", "grammar", "product", *loose), warn)
    if "grammar" not in top and "chain" not in top:
        raise GrammarError("the file has no (grammar ...) form", Origin(path))
    if "alphabet" not in top:
        raise GrammarError("the file has no (alphabet ...) form", Origin(path))
    if len(top.all("alphabet")) > 1 and top.all("alphabet")[1] != top.all("alphabet")[0]:
        raise GrammarError("the file has two different alphabets", top.all("alphabet")[1].origin)
    alphabet = read_alphabet(top.one("alphabet"), warn)
    outside = [form for form in top.in_order if form.head in loose]
    if "grammar" in top:
        for form in outside:
            warn(f"this ({form.head} ...) is outside any grammar, and is ignored", form.origin)
        grammars = [_read_grammar(form, alphabet, warn) for form in top.all("grammar")]
        for form in top.all("product"):
            grammars = with_product(form, grammars, warn)
        return grammars
    if len(top.all("chain")) > 1:
        raise GrammarError("several chains need a (grammar ...) form with rules", top.all("chain")[1].origin)
    name = make_form(["name", "_".join(Path(path).stem.strip("<>").split())])
    wrapped = make_form(["grammar", name, make_form(["update-rules", "0"]), *outside], top.one("chain").origin)
    return [_read_grammar(wrapped, alphabet, warn, point_substitution=True)]


def _read_grammar(form: Form, alphabet: Alphabet, warn: Warn, point_substitution: bool = False) -> Grammar:
    clauses = Clauses(form, _CLAUSES, warn, _NO_EFFECT)
    groups, values = read_parameters(clauses, warn)
    expressions = ExpressionReader(values)
    chains = [read_chain(chain, alphabet, expressions, warn) for chain in clauses.all("chain")]
    hybrids = [read_hybrid(hybrid, alphabet, chains, warn) for hybrid in clauses.all("hybrid-chain")]
    by_terminal = _index_terminals([*chains, *hybrids])
    profiles = prediction.read_profiles(clauses, alphabet, expressions, warn)
    settings = prediction.read_settings(clauses, expressions, warn)
    if point_substitution:
        emission = Emission(tuple(map(Slot, chains[0].terminals)), ())
        name = "_".join(chains[0].terminals) + "_site"
        nonterminals = [Nonterminal(name, emission, {name: 1.0, None: 1.0}, origin=form.origin)]
    else:
        nonterminals = RuleReader(alphabet, by_terminal, profiles, expressions, warn).read(clauses)
    tracks: dict[str, tuple[TrackComponent, ...]] = {}
    for track in (_read_track(part, nonterminals, expressions, warn) for part in clauses.all("wiggle")):
        tracks[track.name] = tracks.get(track.name, ()) + track.components
    expressions.check_defined()
    if not nonterminals:
        raise GrammarError("the grammar has no rules", form.origin)
    parametric = "parametric" in clauses
    for nonterminal in nonterminals:
        if not parametric and not all(isinstance(weight, float) for weight in nonterminal.rules.values()):
            warn(f"the rules of {nonterminal.name} have formulas, so (parametric) is assumed", nonterminal.origin)
            parametric = True
    settings |= genomes.read_settings(clauses, nonterminals, warn)
    return Grammar(
        name="_".join(clauses.atom("name").split()),
        alphabet=alphabet,
        nonterminals=tuple(nonterminals),
        chains=tuple(chains),
        hybrids=tuple(hybrids),
        parameters=Parameters(tuple(groups), values, read_pseudocounts(clauses, values, warn)),
        training=Training(
            parametric=parametric,
            update_rates=clauses.flag("update-rates", True),
            update_rules=clauses.flag("update-rules", True),
            point_sub="point-sub" in clauses,
            fit_gap_share=settings["fit_gap_share"],
            penalty=settings.get("penalty"),
        ),
        reading=Reading(
            residue_error=settings.get("residue_error", 0.0),
            max_gap_share=settings.get("max_gap_share", 1.0),
            reference_columns=settings["reference_columns"],
            default_rows=settings["default_rows"],
            fold_string_tag=clauses.atom("fold-string-tag", ""),
            span_limit=settings["span_limit"],
            require_parse="require-parse" in clauses,
        ),
        prediction=Prediction(profiles, settings.get("emission_power", 1.0), settings.get("decoding")),
        reporting=Reporting(
            tuple(Track(*track) for track in tracks.items()), settings["segments"], settings["background"]
        ),
        global_weights="global-weights" in clauses,
        meta=tuple(_plain(item) for meta in clauses.all("meta") for item in meta[1:]),
        origin=form.origin,
    )


def _plain(item: Any) -> Any:
    return str(item) if isinstance(item, str) else tuple(map(_plain, item))


def _index_terminals(chains: list[Chain | HybridChain]) -> dict[str, Chain | HybridChain]:
    found = {}
    for chain in chains:
        for terminal in chain.terminals:
            if terminal in found:
                raise GrammarError(f"terminal {terminal} is declared twice", chain.origin)
            found[terminal] = chain
    return found


def _read_track(form: Form, nonterminals: list[Nonterminal], expressions: ExpressionReader, warn: Warn) -> Track:
    clauses = Clauses(form, ("name", "component", *_COMPONENT_CLAUSES), warn)
    emitters = {each.name: each.emission for each in nonterminals if each.emission}
    components = []
    for parts in [Clauses(part, _COMPONENT_CLAUSES, warn) for part in clauses.all("component")] or [clauses]:
        name, terminal = parts.atom("nonterminal", parts.atom("nonterm", "")), parts.atom("terminal", "")
        if name and name not in emitters:
            raise GrammarError(f"{name!r} is not an emit nonterminal{suggestion(name, emitters)}", parts.form.origin)
        chosen = [emitters[name]] if name else emitters.values()
        terminals = {slot.terminal for emission in chosen for slot in emission.emitted}
        if terminal and terminal not in terminals:
            cause = f"{name or 'the grammar'} never emits {terminal!r}{suggestion(terminal, terminals)}"
            raise GrammarError(cause, parts.form.origin)
        weight = expressions.clause(parts.one("weight")) if "weight" in parts else 1.0
        components.append(TrackComponent(name, terminal, weight))
    return Track(clauses.atom("name"), tuple(components))
