"""What `xrate --check` says about a grammar."""

from typing import Any, NamedTuple

from xrate.analysis.alignments import AlignmentsLike, as_data
from xrate.analysis.arguments import PathLike
from xrate.analysis.description import describe, problems
from xrate.analysis.grammars import STAND_IN, PhyloGrammar
from xrate.analysis.loading import load_grammars
from xrate.infer.model import Model
from xrate.infer.tapes.model import TapeModel
from xrate.model.errors import GrammarError


class GrammarCheck(NamedTuple):
    """`description` and `problems` are lines of text. `error` is why the grammar cannot run at all, if it cannot."""

    grammar: PhyloGrammar
    description: list[str]
    problems: list[str]
    error: GrammarError | None


def check_grammar(source: PathLike, alignments: AlignmentsLike = (), **keywords: Any) -> GrammarCheck:
    """Load a grammar with the keywords of `load_grammars`, and look it over. Its macros see any `alignments`."""
    found: list[str] = []
    (grammar,) = load_grammars([source], warn=lambda text, origin: found.append(origin.locate(text)), **keywords)
    data = as_data(alignments)
    expanded = grammar.for_data(data or STAND_IN)
    description = []
    error = None
    for each in expanded.definitions:
        description += describe(each, grammar.fixed)
        found += problems(each)
        try:
            model = Model(each)
            model.as_written.summed_edges  # noqa: B018 - raises if the grammar cannot run at all
            if each.tapes:
                TapeModel(model).values  # noqa: B018
        except GrammarError as problem:
            error = error or problem
    if grammar.options:
        settings = ", ".join(f"{name}={value}" for name, value in grammar.options.items())
        description.append(f"options for --set: {settings}")
    if grammar.needs_data and not data:
        description.append("its macros read the data; as none was given, one column of two rows stood in")
    return GrammarCheck(expanded, description, list(dict.fromkeys(found)), error)
