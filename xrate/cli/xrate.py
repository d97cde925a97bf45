"""The `xrate` command, and `xgram`, `xfold` and `xprot`, which differ only in their default preset."""

from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

from xrate.cli.data import Data
from xrate.cli.inputs import check_outputs, check_settings, macro_context, training_options
from xrate.cli.progress import TrainingFiles
from xrate.formats.files import STANDARD_STREAM, display_path, replacing, write_text
from xrate.formats.newick import parse_newick
from xrate.infer.evidence import is_structure, labels_used
from xrate.infer.model import Model
from xrate.language.presets import preset_path
from xrate.language.reader import GrammarFile
from xrate.language.writer import format_alphabet, format_grammars
from xrate.model.alignment import Alignment
from xrate.model.errors import GrammarError, Origin, XrateError
from xrate.model.grammar import Decoding, Grammar
from xrate.tasks import check
from xrate.tasks.annotate import annotate_parts
from xrate.tasks.findings import Outputs, has_features
from xrate.tasks.report import format_json, summarise
from xrate.tasks.results import Destinations, write_results
from xrate.tasks.train import Fit, train

_OUTPUT_FILES = ("expand", "train", "training_log", "json", "gff", "bed", "wiggle", "bedgraph", "pairs")
_TRAINING_SWITCHES = ("train", "training_log", "fit_branches", "variational", "discriminative", "anneal", "restarts")


def _trains(arguments: SimpleNamespace) -> bool:
    return any(getattr(arguments, switch) for switch in _TRAINING_SWITCHES)


def _check(arguments: SimpleNamespace, name: str, stack: ExitStack) -> None:
    found: list[str] = []
    file = GrammarFile.open(name, lambda text, origin: found.append(origin.locate(text)))
    stand_in = Alignment({"A": "-", "B": "-"}, parse_newick("(A:0.1,B:0.1)root;"))
    grammars = file.grammars(macro_context(arguments, Data(arguments, stack).given if arguments.files else [stand_in]))
    check_settings(arguments, [file])
    for grammar in grammars:
        print("\n".join(check.describe(grammar)))
        found += check.problems(grammar)
    if file.options:
        print("options for --set:", ", ".join(f"{name.lower()}={value}" for name, value in file.options.items()))
    if file.saw_data and not arguments.files:
        print("its macros read the data; as none was given, one column of two rows stood in")
    print("\n".join(f"problem: {text}" for text in dict.fromkeys(found)) or "no problems found")
    for grammar in grammars:
        Model(grammar).as_written.summed_edges  # noqa: B018 - raises if the grammar cannot run at all


def _destinations(arguments: SimpleNamespace, grammars: list[Grammar], is_genome: bool) -> Destinations:
    """A genome is not printed back. If no file is named, its tracks or else its features go to stdout."""
    files = Destinations(
        None, None, arguments.gff, arguments.bed, arguments.wiggle, arguments.bedgraph, arguments.pairs
    )
    if not is_genome:
        return files._replace(alignments=STANDARD_STREAM)
    if arguments.score or arguments.maxscore:
        return files._replace(scores=STANDARD_STREAM)
    if any(files) or not arguments.annotate or arguments.json or _trains(arguments):
        return files
    if any(grammar.tracks for grammar in grammars):
        return files._replace(wiggle=STANDARD_STREAM)
    return (
        files._replace(gff=STANDARD_STREAM)
        if any(each.annotation_rows or has_features(each) for each in grammars)
        else files._replace(scores=STANDARD_STREAM)
    )


def _outputs(arguments: SimpleNamespace, grammars: list[Grammar], files: Destinations) -> Outputs:
    outputs = Outputs(
        annotation=bool(
            (arguments.annotate and files.alignments) or files.gff or files.bed or files.wiggle or files.bedgraph
        ),
        segments=bool(files.bed or (files.gff and not files.alignments)),
        side_scores=bool(files.alignments),
        best_score=bool(arguments.maxscore),
        summed_score=bool(arguments.score or (files.scores and not arguments.maxscore)),
        confidence=bool(arguments.confidence),
        span_threshold=arguments.min_postprob if arguments.postprob else None,
        pair_threshold=arguments.min_postprob if arguments.pairs else None,
        hidden_classes=bool(arguments.hidden_classes),
        ancestors=bool(arguments.ancrec_cyk_map),
        ancestor_threshold=arguments.min_ancrec_prob if arguments.ancrec_postprob else None,
    )
    emissions = [each.emission for grammar in grammars for each in grammar.nonterminals if each.emission]
    if not files.alignments and outputs.details:
        raise XrateError("-c, -pp, -hc, -ar, -arpp and --pairs are for Stockholm alignments, not for MAF")
    labels = any(each.annotation_rows for each in grammars)
    features = any(has_features(each) or each.segments for each in grammars)
    needs = {
        "--pairs needs a rule that emits on both sides": files.pairs
        and not any(all(each.widths) for each in emissions),
        "-gff needs a (gff ...) form in the grammar, or (segment ...), -c or -pp": files.gff
        and not (outputs.spans or features or (labels and outputs.segments)),
        "--bed needs a grammar that annotates": files.bed and not labels,
        "-wig needs a (wiggle ...) form in the grammar, and so does --bedgraph": (files.wiggle or files.bedgraph)
        and not any(each.tracks for each in grammars),
        "-hc needs a chain with (hidden-class ...)": outputs.hidden_classes
        and not any(c.space.classes for each in grammars for c in each.chains),
    }
    for cause in (cause for cause, unmet in needs.items() if unmet):
        raise GrammarError(cause, Origin(grammars[0].origin.path))
    return outputs


def _train(arguments: SimpleNamespace, grammars: list[Grammar], data: Data) -> list[Fit]:
    if arguments.fit_branches and len(grammars) > 1:
        raise GrammarError("--fit-branches needs a file with one grammar", grammars[1].origin)
    fits = []
    with ExitStack() as stack:
        log_file = stack.enter_context(replacing(arguments.training_log)) if arguments.training_log else None
        if log_file:
            log_file.write(format_alphabet(grammars[0].alphabet))
        files = TrainingFiles(
            grammars, arguments.train, log_file, [display_path(path) for path in arguments.files or ["-"]]
        )
        try:
            for files.current, grammar in enumerate(grammars):
                fits.append(
                    train(
                        grammar, data.for_training(grammar), training_options(arguments), arguments.length, files.watch
                    )
                )
                files.keep(fits[-1])
        except KeyboardInterrupt:
            files.checkpoint()
            stack.close()
            raise
        files.save()
    return fits


def _with_decoding(arguments: SimpleNamespace, grammar: Grammar) -> Grammar:
    changes = {
        key: value for key, value in (("gamma", arguments.gamma), ("knots", arguments.pseudoknots)) if value is not None
    }
    if arguments.decode == "best":
        if changes:
            raise XrateError("--gamma and --pseudoknots need posterior decoding, not --decode best")
        return replace(grammar, decoding=None)
    if not changes and not arguments.decode:
        return grammar
    decoding = (grammar.decoding or Decoding())._replace(**changes)
    if "knots" in changes and not decoding.wuss_row:
        rows = [tag for tag in grammar.annotation_rows if is_structure(labels_used(grammar, tag))]
        if not rows:
            raise GrammarError("--pseudoknots needs a grammar that labels pairs with brackets", grammar.origin)
        decoding = decoding._replace(wuss_row=rows[0])
    return replace(grammar, decoding=decoding)


def _write_json(arguments: SimpleNamespace, fits: list[Fit]) -> None:
    first, *others = (summarise(fit, arguments.standard_errors, arguments.cheeseman_stutz) for fit in fits)
    write_text(arguments.json, format_json(first | ({"other_grammars": others} if others else {})))


def run(arguments: SimpleNamespace, stack: ExitStack) -> None:
    name = arguments.grammar or preset_path(arguments.preset)
    if arguments.check:
        return _check(arguments, name, stack)
    check_outputs(arguments, [getattr(arguments, key) for key in _OUTPUT_FILES])
    file = GrammarFile.open(name)
    tree_file = GrammarFile.open(arguments.tree_grammar) if arguments.tree_grammar else file
    data = Data(
        arguments, stack, may_be_empty=bool(arguments.expand) and not arguments.files and not _trains(arguments)
    )
    grammars = file.grammars(macro_context(arguments, data.prepare(file, tree_file)))
    check_settings(arguments, [file, tree_file])
    files = _destinations(arguments, grammars, bool(data.genome))
    outputs = _outputs(arguments, grammars, files)
    grammars = [_with_decoding(arguments, each) for each in grammars]
    if arguments.expand:
        write_text(arguments.expand, format_grammars(grammars))

    if _trains(arguments):
        fits = _train(arguments, grammars, data)
        grammars = [fit.grammar for fit in fits]
        if arguments.fit_branches:
            pairs = zip(data.alignments, fits[0].alignments, strict=True)
            data.alignments = [old.with_tree(new.tree) if new.tree else old for old, new in pairs]
    elif arguments.json and data.given:
        as_given = replace(training_options(arguments), max_rounds=0)
        fits = [train(grammar, data.for_training(grammar), as_given, arguments.length) for grammar in grammars]
    if arguments.json and data.given:
        _write_json(arguments, fits)

    # Labels that the grammar has just been trained on would only come back as its prediction.
    stream = data.stream(grammars[0], labelled=not _trains(arguments))
    if any(files) if data.genome else outputs != Outputs(annotation=False) or data.alignments != data.given:
        write_results(
            annotate_parts(grammars, stream, outputs, arguments.length, keep_whole=not data.genome), grammars, files
        )
