"""The `xrate` command, and `xgram`, `xfold` and `xprot`, which differ only in their default preset."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from xrate.api import Alignments, Fit, PhyloGrammar, train
from xrate.api.grammars import STAND_IN, check_options, grammar_of
from xrate.cli.bars import with_bar
from xrate.cli.inputs import open_grammar, prepare, read_data, summaries, training_options
from xrate.cli.paths import check_outputs
from xrate.cli.progress import training_files
from xrate.cli.report import check_plotting, start_report
from xrate.formats.files import STANDARD_STREAM, display_path, write_text
from xrate.infer.evidence import structure_row
from xrate.infer.model import Model
from xrate.language.presets import preset_path
from xrate.language.reader import GrammarFile
from xrate.model.errors import GrammarError, Origin, XrateError
from xrate.model.grammar import Grammar
from xrate.tasks import check
from xrate.tasks.annotate import Annotated, annotate_parts
from xrate.tasks.findings import Outputs, has_features, has_pairs
from xrate.tasks.results import Destinations, write_results
from xrate.tasks.summary import format_json

_OUTPUT_FILES = ("training_log", "json", "gff", "bed", "wiggle", "bedgraph", "pairs", "report")
_TRAINING_SWITCHES = ("train", "training_log", "fit_branches", "variational", "discriminative", "anneal", "restarts")


def _trains(arguments: SimpleNamespace) -> bool:
    return any(getattr(arguments, switch) for switch in _TRAINING_SWITCHES)


def _check(arguments: SimpleNamespace, name: str, stack: ExitStack) -> None:
    found: list[str] = []
    file = GrammarFile.open(name, lambda text, origin: found.append(origin.locate(text)))
    source = open_grammar(arguments, file)
    grammars = source.expand(read_data(arguments, stack).held if arguments.files else [STAND_IN])
    check_options(source)
    for grammar in grammars:
        print("\n".join(check.describe(grammar)))
        found += check.problems(grammar)
    if source.options:
        print("options for --set:", ", ".join(f"{name}={value}" for name, value in source.options.items()))
    if file.saw_data and not arguments.files:
        print("its macros read the data; as none was given, one column of two rows stood in")
    print("\n".join(f"problem: {text}" for text in dict.fromkeys(found)) or "no problems found")
    for grammar in grammars:
        Model(grammar).as_written.summed_edges  # noqa: B018 - raises if the grammar cannot run at all
    if report := start_report(arguments, [], source.holding(*grammars)):
        report.write(arguments.report)


def _style(arguments: SimpleNamespace) -> str:
    return "table" if arguments.table else "dot-bracket" if arguments.dot_bracket else "stockholm"


def _destinations(arguments: SimpleNamespace, grammars: list[Grammar], is_genome: bool) -> Destinations:
    """A genome is not printed back. If no file is named, its tracks or else its features go to stdout."""
    files = Destinations(
        None, None, arguments.gff, arguments.bed, arguments.wiggle, arguments.bedgraph, arguments.pairs
    )
    if not is_genome:
        return files._replace(alignments=STANDARD_STREAM)
    if arguments.score or arguments.maxscore or arguments.null:
        return files._replace(scores=STANDARD_STREAM)
    if any(files) or not arguments.annotate or arguments.json or _trains(arguments):
        return files
    if any(grammar.reporting.tracks for grammar in grammars):
        return files._replace(wiggle=STANDARD_STREAM)
    return (
        files._replace(gff=STANDARD_STREAM)
        if any(each.annotation_rows or has_features(each) for each in grammars)
        else files._replace(scores=STANDARD_STREAM)
    )


def _outputs(arguments: SimpleNamespace, grammars: list[Grammar], files: Destinations) -> Outputs:
    wants_score, prints_labels = files.scores or arguments.table, files.alignments and not arguments.table
    outputs = Outputs(
        annotation=bool(
            (arguments.annotate and prints_labels) or files.gff or files.bed or files.wiggle or files.bedgraph
        ),
        segments=bool(files.bed or (files.gff and not files.alignments)),
        side_scores=bool(prints_labels),
        best_score=bool(arguments.maxscore),
        summed_score=bool(arguments.score or arguments.null or (wants_score and not arguments.maxscore)),
        confidence=bool(arguments.confidence),
        span_threshold=arguments.min_postprob if arguments.postprob else None,
        pair_threshold=arguments.min_postprob if arguments.pairs else None,
        hidden_classes=bool(arguments.hidden_classes),
        ancestors=bool(arguments.ancrec_cyk_map),
        ancestor_threshold=arguments.min_ancrec_prob if arguments.ancrec_postprob else None,
    )
    if not files.alignments and outputs.details:
        raise XrateError("-c, -pp, -hc, -ar, -arpp and --pairs are for Stockholm alignments, not for MAF")
    if (arguments.table and arguments.dot_bracket) or (not files.alignments and _style(arguments) != "stockholm"):
        raise XrateError("give only one of --table and --dot-bracket, and neither for MAF")
    labels = any(each.annotation_rows for each in grammars)
    features = any(has_features(each) or each.reporting.segments for each in grammars)
    needs = {
        "--dot-bracket needs a grammar that labels pairs with brackets": arguments.dot_bracket
        and not (arguments.annotate and structure_row(grammars[0])),
        "--pairs needs a rule that emits on both sides": files.pairs and not any(map(has_pairs, grammars)),
        "-gff needs a (gff ...) form in the grammar, or (segment ...), -c or -pp": files.gff
        and not (outputs.spans or features or (labels and outputs.segments)),
        "--bed needs a grammar that annotates": files.bed and not labels,
        "-wig needs a (wiggle ...) form in the grammar, and so does --bedgraph": (files.wiggle or files.bedgraph)
        and not any(each.reporting.tracks for each in grammars),
        "-hc needs a chain with (hidden-class ...)": outputs.hidden_classes
        and not any(c.space.classes for each in grammars for c in each.chains),
    }
    for cause in (cause for cause, unmet in needs.items() if unmet):
        raise GrammarError(cause, Origin(grammars[0].origin.path))
    return outputs


def _train(arguments: SimpleNamespace, source: PhyloGrammar, data: Alignments, stack: ExitStack) -> list[Fit]:
    grammars = source.definitions
    if arguments.fit_branches and len(grammars) > 1:
        raise GrammarError("--fit-branches needs a file with one grammar", grammars[1].origin)
    fits, sources = [], [display_path(path) for path in arguments.files or [STANDARD_STREAM]]
    with stack.enter_context(ExitStack()) as own:
        files = own.enter_context(training_files(grammars, arguments.train, arguments.training_log, sources))
        for files.current, grammar in enumerate(grammars):
            fits.append(train(source.holding(grammar), data, **training_options(arguments), on_round=files.watch))
            files.keep(fits[-1])
    return fits


def _annotated(
    arguments: SimpleNamespace,
    grammar: PhyloGrammar,
    null: Grammar | None,
    data: Alignments,
    outputs: Outputs,
    files: Destinations,
) -> Iterator[Annotated]:
    grammars, whole = grammar.definitions, not data.genome
    stream = data.labelled(grammars[0])
    parts = annotate_parts(
        grammars, stream, outputs, grammar.max_span, keep_whole=whole, null=null, on_error=arguments.on_error
    )
    if STANDARD_STREAM in files and sys.stdout.isatty():  # the results themselves show the progress
        return parts
    total = sum(each.width for each in data.held) if whole else None
    return with_bar(parts, "Annotating", "columns", total, lambda part: part.alignment.width)


def _has_no_input(arguments: SimpleNamespace) -> bool:
    return not arguments.files and (sys.stdin.isatty() or not sys.stdin.buffer.peek().strip())  # type: ignore[union-attr]


def run(arguments: SimpleNamespace, stack: ExitStack) -> None:
    name = arguments.grammar or preset_path(arguments.preset)
    check_outputs(arguments, [getattr(arguments, key) for key in _OUTPUT_FILES], [arguments.expand, arguments.train])
    check_plotting(arguments)
    if arguments.check:
        return _check(arguments, name, stack)
    source = open_grammar(arguments, name)
    tree_grammar = open_grammar(arguments, arguments.tree_grammar) if arguments.tree_grammar else source
    only_expands = arguments.expand and not _trains(arguments) and _has_no_input(arguments)
    given = Alignments([]) if only_expands else read_data(arguments, stack)
    data = prepare(arguments, given, source, tree_grammar)
    grammar = source.for_data(data)
    check_options(source, tree_grammar)
    null = None
    if arguments.null:  # --set is not for it
        null = (
            grammar_of(GrammarFile.open(arguments.null), genetic_code=arguments.genetic_code).for_data(data).definition
        )
    files = _destinations(arguments, grammar.definitions, bool(data.genome))
    outputs = _outputs(arguments, grammar.definitions, files)
    if arguments.decode or arguments.gamma is not None or arguments.pseudoknots is not None:
        method: Any = arguments.decode or "posterior"
        grammar = grammar.with_decoding(method, gamma=arguments.gamma, pseudoknots=arguments.pseudoknots)
    if arguments.expand:
        grammar.write(arguments.expand)

    fits = []
    if _trains(arguments):
        fits = _train(arguments, grammar, data, stack)
        grammar = grammar.holding(*(fit.grammar.definition for fit in fits))
        # Labels that the grammar has just been trained on would only come back as its prediction.
        data = replace(data, labels=None, held=data.held if data.genome else fits[0].alignments)
    elif arguments.json and data:
        as_given: dict[str, Any] = training_options(arguments) | {"max_rounds": 0}
        fits = [train(grammar.holding(each), data, **as_given) for each in grammar.definitions]
    if arguments.json and fits:
        first, *others = summaries(arguments, fits)
        write_text(arguments.json, format_json(first | ({"other_grammars": others} if others else {})))

    report = start_report(arguments, data, grammar, fits)
    has_news = outputs != Outputs(annotation=False) or arguments.newick or data.held != given.held
    if any(files) if data.genome else has_news:
        parts = _annotated(arguments, grammar, null, data, outputs, files)
        write_results(report.following(parts) if report else parts, files, _style(arguments), stack)
    if report:
        report.write(arguments.report)
