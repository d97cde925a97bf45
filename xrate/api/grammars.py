"""Grammars as users hold them: loaded once, and expanded for whatever data they meet."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from xrate.analysis.arrays import Labelled
from xrate.api.arguments import PathLike, require_amounts, require_counts
from xrate.formats.files import write_text
from xrate.formats.motifs import read_motif
from xrate.formats.newick import parse_newick
from xrate.formats.tables import html_text
from xrate.infer.evidence import structure_row
from xrate.infer.model import Model
from xrate.language.context import MacroContext, codon_table
from xrate.language.reader import GrammarFile
from xrate.language.sexpr import Item, make_form
from xrate.language.writer import format_grammars
from xrate.model.alignment import Alignment
from xrate.model.chain import Chain
from xrate.model.errors import GrammarError, XrateError, plural, some_of, suggestion
from xrate.model.grammar import Decoding, Grammar
from xrate.tasks import check

log = logging.getLogger("xrate")

STAND_IN = Alignment({"A": "-", "B": "-"}, parse_newick("(A:0.1,B:0.1)root;"))


class RateMatrix(NamedTuple):
    """One chain in numbers. `rates[i, j]` is the rate from state i to state j, and each row sums to zero."""

    terminals: tuple[str, ...]
    initial: Labelled
    rates: Labelled


def state_names(chain: Chain) -> tuple[str, ...]:
    """A state's tokens, then any hidden class after a colon: `a`, `atg` or `a:fast`."""
    width, spellings = chain.space.width, map(chain.space.spell, range(chain.space.size))
    return tuple(":".join(["".join(words[:width]), *words[width:]]) for words in spellings)


@dataclass(frozen=True, eq=False, repr=False)
class PhyloGrammar:
    """What `load_grammar` gives. It never changes: each `with_` method returns a new one.

    If its macros read the data, it has no numbers of its own until `for_data` or `train` shows it some.
    """

    _file: GrammarFile
    _context: MacroContext
    max_span: int | None = None
    _chosen: str | None = None
    _changes: tuple[Callable[[Grammar], Grammar], ...] = ()
    _fixed: tuple[Grammar, ...] = ()

    def expand(self, alignments: Sequence[Alignment] = ()) -> list[Grammar]:
        """The internal form of each grammar, with macros that have seen `alignments`."""
        if self._fixed:
            return list(self._fixed)
        found = self._file.grammars(replace(self._context, alignments=alignments))
        names = [each.name for each in found]
        if self._chosen is not None:
            if self._chosen not in names:
                raise GrammarError(f"no grammar is named {self._chosen!r}; there is {some_of(names)}", found[0].origin)
            found = [found[names.index(self._chosen)]]
        for change in self._changes:
            found = list(map(change, found))
        return found

    def holding(self, *grammars: Grammar) -> "PhyloGrammar":
        """The same settings round other internal forms."""
        return replace(self, _fixed=grammars, _changes=())

    def for_data(self, alignments: Alignment | Sequence[Alignment]) -> "PhyloGrammar":
        """The grammar with its macros expanded for these alignments, once and for all."""
        seen = [alignments] if isinstance(alignments, Alignment) else _seen(alignments)
        grammars = self.expand(seen)
        if seen and not self._fixed and seen[0].is_nucleic_under(grammars[0].alphabet):
            log.warning(
                f"{seen[0].name} looks like DNA or RNA, but {grammars[0].name} reads its letters as amino acids"
            )
        return self.holding(*grammars)

    @cached_property
    def reads_data(self) -> bool:
        """Whether its macros need alignments. A fault that shows with and without some is the grammar's own."""
        try:
            self.expand()
        except GrammarError as without_data:
            try:
                self.expand([STAND_IN])
            except XrateError as with_data:
                if with_data.args == without_data.args:
                    raise with_data from None
            return True
        return False

    @cached_property
    def definitions(self) -> list[Grammar]:
        """The internal form of each grammar of the file."""
        if self.reads_data:
            raise GrammarError(f"the macros of {self._file.path} read the data, so call for_data(alignments) first")
        return self.expand()

    @property
    def definition(self) -> Grammar:
        first, *others = self.definitions
        if others:
            names = some_of(each.name for each in self.definitions)
            raise GrammarError(f"this needs one grammar, but the file has {names}; choose by name", others[0].origin)
        return first

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def genetic_code(self) -> str:
        return self._context.genetic_code

    @property
    def options(self) -> dict[str, str]:
        """The file's `&option`s, with their values."""
        return {name.lower(): value for name, value in self._file.options.items()}

    @property
    def parameters(self) -> dict[str, float]:
        """The named parameters."""
        return dict(self.definition.parameters.values)

    @cached_property
    def chains(self) -> list[RateMatrix]:
        found = []
        for chain, process in zip(self.definition.chains, Model(self.definition).as_written.processes, strict=True):
            names, size = state_names(chain), chain.space.size
            initial, rates = process.initial[:size], process.generator[:size, :size]
            found.append(RateMatrix(chain.terminals, Labelled(initial, (names,)), Labelled(rates, (names, names))))
        return found

    def _changed(self, change: Callable[[Grammar], Grammar]) -> "PhyloGrammar":
        if self.reads_data:
            return replace(self, _changes=(*self._changes, change))
        return self.holding(*map(change, self.definitions))

    def with_parameters(self, values: Mapping[str, float] | None = None, /, **more: float) -> "PhyloGrammar":
        """With new values for named parameters. Nothing is normalised."""
        return self._changed(partial(_with_parameters, {**(values or {}), **more}))

    def with_chain(self, number: int, *, initial: Any = None, rates: Any = None) -> "PhyloGrammar":
        """With new arrays for `chains[number]`, in place of its numbers or formulas. The diagonal is ignored."""
        return self._changed(partial(_with_chain, number, initial, rates))

    def with_decoding(
        self,
        method: Literal["best", "posterior"] = "posterior",
        *,
        gamma: float | None = None,
        pseudoknots: float | None = None,
    ) -> "PhyloGrammar":
        """Labelling by the likeliest parse, or by the one that is most accurate in expectation."""
        changes = {key: value for key, value in (("gamma", gamma), ("knots", pseudoknots)) if value is not None}
        require_amounts(gamma=gamma, pseudoknots=pseudoknots)
        if method not in ("best", "posterior"):
            raise XrateError(f"decoding is 'best' or 'posterior', not {method!r}")
        if method == "best" and changes:
            raise XrateError("gamma and pseudoknots need posterior decoding, not 'best'")
        return self._changed(partial(_with_decoding, changes if method == "posterior" else None))

    def write(self, path: PathLike) -> None:
        """Write the text that `str` gives: a grammar file with its macros expanded."""
        write_text(os.fspath(path), str(self))

    def __str__(self) -> str:
        return repr(self) if self.reads_data else format_grammars(self.definitions)

    def __repr__(self) -> str:
        if self.reads_data:
            return f"<PhyloGrammar {os.path.basename(self._file.path)}: its macros read the data>"
        sizes = (
            f"{each.name}: {plural(len(each.nonterminals), 'nonterminal')}, {plural(len(each.chains), 'chain')}"
            for each in self.definitions
        )
        return f"<PhyloGrammar {'; '.join(sizes)}>"

    def _repr_html_(self) -> str:
        if self.reads_data:
            return html_text([repr(self)])
        return html_text(line for each in self.definitions for line in check.describe(each))


def _seen(alignments: Sequence[Alignment]) -> Sequence[Alignment]:
    """Of a genome, macros see only the first fragment."""
    return getattr(alignments, "held", alignments)


def _with_parameters(values: Mapping[str, float], grammar: Grammar) -> Grammar:
    require_amounts(**values)
    for name in (name for name in values if name not in grammar.parameters.values):
        hint = suggestion(name, grammar.parameters.values) or f"; it has {some_of(grammar.parameters.values) or 'none'}"
        raise GrammarError(f"{grammar.name} has no parameter {name!r}{hint}")
    return grammar.with_values({name: float(value) for name, value in values.items()})


def _checked(name: str, given: Any, shape: tuple[int, ...]) -> np.ndarray:
    values = np.array(given, float)
    if values.shape != shape:
        raise GrammarError(f"this chain's {name} must have the shape {shape}, not {values.shape}")
    if values.ndim == 2:
        np.fill_diagonal(values, 0.0)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise GrammarError(f"a chain's {name} must be finite, and not negative")
    return values


def _with_chain(number: int, initial: Any, rates: Any, grammar: Grammar) -> Grammar:
    chains = list(grammar.chains)
    if not 0 <= number < len(chains):
        raise GrammarError(f"{grammar.name} has {plural(len(chains), 'chain')}, so none is number {number}")
    chain, size = chains[number], chains[number].space.size
    if initial is not None:
        values = _checked("initial", initial, (size,)).tolist()
        chain = replace(chain, initial={state: value for state, value in enumerate(values) if value})
    if rates is not None:
        matrix = _checked("rates", rates, (size, size))
        chain = replace(chain, rates={(i, j): float(matrix[i, j]) for i, j in np.argwhere(matrix).tolist()})
    chains[number] = chain
    return replace(grammar, chains=tuple(chains))


def _with_decoding(changes: dict[str, Any] | None, grammar: Grammar) -> Grammar:
    if changes is None:
        return replace(grammar, prediction=replace(grammar.prediction, decoding=None))
    decoding = (grammar.prediction.decoding or Decoding())._replace(**changes)
    if "knots" in changes and not decoding.wuss_row:
        if not (row := structure_row(grammar)):
            raise GrammarError("pseudoknots need a grammar that labels pairs with brackets", grammar.origin)
        decoding = decoding._replace(wuss_row=row)
    return replace(grammar, prediction=replace(grammar.prediction, decoding=decoding))


def _as_item(value: Any) -> Item:
    if isinstance(value, (list, tuple, np.ndarray)):
        return make_form(map(_as_item, value))
    return str(int(value) if isinstance(value, bool) else value)


def grammar_of(
    file: GrammarFile,
    options: Mapping[str, Any] | None = None,
    motif: PathLike | None = None,
    genetic_code: str | int = "standard",
    max_span: int | None = None,
) -> PhyloGrammar:
    """Nothing is expanded or checked yet, so a command that is about to supply data does that work only once."""
    require_counts(max_span=max_span)
    if genetic_code != "standard":
        codon_table(str(genetic_code))
    given = {**(options or {}), **({"motif": read_motif(os.fspath(motif))} if motif else {})}
    settings = {name.lower(): _as_item(value) for name, value in given.items()}
    return PhyloGrammar(file, MacroContext((), settings, str(genetic_code)), max_span)


def check_options(*grammars: PhyloGrammar) -> None:
    """Each option that was set must be known to one of these, which have been expanded."""
    known = sorted({name for grammar in grammars for name in grammar.options})
    for name in (name for name in grammars[0]._context.settings if name not in known):
        hint = suggestion(name, known) or f"; it has {', '.join(known) or 'none'}"
        raise GrammarError(f"the grammar has no option {name!r}{hint}")


def load_grammar(
    source: PathLike,
    *,
    options: Mapping[str, Any] | None = None,
    motif: PathLike | None = None,
    genetic_code: str | int = "standard",
    max_span: int | None = None,
    name: str | None = None,
) -> PhyloGrammar:
    """Load a grammar from a file, a preset's name, or its own text.

    `options` sets its `&option`s, and `motif` is a count matrix for the option of that name. `max_span` is the longest
    inner span of a context-free parse. `name` picks one grammar of a file that has several.
    """
    if not isinstance(source, (str, os.PathLike)):
        raise TypeError(f"expected a grammar, or its name or text, not {type(source).__name__}")
    is_text = isinstance(source, str) and source.lstrip().startswith(("(", ";")) and not os.path.exists(source)
    file = GrammarFile(str(source)) if is_text else GrammarFile.open(os.fspath(source))
    grammar = replace(grammar_of(file, options, motif, genetic_code, max_span), _chosen=name)
    if not grammar.reads_data or file.saw_data:  # or else no expansion has yet got far enough to meet every option
        check_options(grammar)
    return grammar


def as_grammar(grammar: PhyloGrammar | PathLike) -> PhyloGrammar:
    return grammar if isinstance(grammar, PhyloGrammar) else load_grammar(grammar)
