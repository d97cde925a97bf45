"""The `xrate` command, and `xgram`, `xfold` and `xprot`, which differ only in their default preset."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

from xrate.cli.inputs import check_outputs, check_settings, macro_context, read_alignments, training_options, with_trees
from xrate.cli.progress import TrainingFiles
from xrate.formats.files import display_path, replacing, write_text
from xrate.formats.newick import parse_newick
from xrate.formats.stockholm import format_stockholm
from xrate.infer.evidence import is_structure, labels_used, without_annotation
from xrate.infer.model import Model
from xrate.language.presets import preset_path
from xrate.language.reader import GrammarFile
from xrate.language.writer import format_alphabet, format_grammars
from xrate.model.alignment import Alignment
from xrate.model.errors import GrammarError, Origin, XrateError
from xrate.model.grammar import Decoding, Grammar
from xrate.tasks import check
from xrate.tasks.annotate import PAIR_HEADER, Outputs, annotate, has_features
from xrate.tasks.report import format_json, summarise
from xrate.tasks.train import Fit, train

_TRAINING_SWITCHES = ("train", "training_log", "fit_branches", "variational", "discriminative", "anneal", "restarts")


def _check(arguments: SimpleNamespace, name: str) -> None:
    found: list[str] = []
    file = GrammarFile.open(name, lambda text, origin: found.append(origin.locate(text)))
    stand_in = Alignment({"A": "-", "B": "-"}, parse_newick("(A:0.1,B:0.1)root;"))
    grammars = file.grammars(macro_context(arguments, read_alignments(arguments) if arguments.files else [stand_in]))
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


def _outputs(arguments: SimpleNamespace, grammars: list[Grammar]) -> Outputs:
    outputs = Outputs(
        annotation=bool(arguments.annotate or arguments.gff or arguments.wiggle),
        best_score=bool(arguments.maxscore),
        summed_score=bool(arguments.score),
        confidence=bool(arguments.confidence),
        span_threshold=arguments.min_postprob if arguments.postprob else None,
        pair_threshold=arguments.min_postprob if arguments.pairs else None,
        hidden_classes=bool(arguments.hidden_classes),
        ancestors=bool(arguments.ancrec_cyk_map),
        ancestor_threshold=arguments.min_ancrec_prob if arguments.ancrec_postprob else None,
    )
    emissions = [each.emission for grammar in grammars for each in grammar.nonterminals if each.emission]
    needs = {
        "--pairs needs a rule that emits on both sides": arguments.pairs
        and not any(all(each.widths) for each in emissions),
        "-gff needs a (gff ...) form in the grammar, or -c or -pp": arguments.gff
        and not (outputs.spans or any(map(has_features, grammars))),
        "-wig needs a (wiggle ...) form in the grammar": arguments.wiggle and not any(each.tracks for each in grammars),
        "-hc needs a chain with (hidden-class ...)": outputs.hidden_classes
        and not any(c.space.classes for each in grammars for c in each.chains),
    }
    for cause in (cause for cause, unmet in needs.items() if unmet):
        raise GrammarError(cause, Origin(grammars[0].origin.path))
    return outputs


def _train(arguments: SimpleNamespace, grammars: list[Grammar], alignments: list[Alignment]) -> list[Fit]:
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
                fits.append(train(grammar, alignments, training_options(arguments), arguments.length, files.watch))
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


def _write_annotation(
    arguments: SimpleNamespace, grammars: list[Grammar], alignments: list[Alignment], outputs: Outputs
) -> None:
    with ExitStack() as stack:
        paths = arguments.gff, arguments.wiggle, arguments.pairs
        gff, wiggle, pairs = (stack.enter_context(replacing(path)) if path else None for path in paths)
        if pairs:
            pairs.write(PAIR_HEADER + "\n")
        for result in annotate(
            [_with_decoding(arguments, each) for each in grammars], alignments, outputs, arguments.length
        ):
            for file, lines in ((gff, result.gff), (wiggle, result.wiggle), (pairs, result.pair_table)):
                if file:
                    file.write("\n".join([*lines(), ""]))
            sys.stdout.write(format_stockholm(result.marked_up(inline_gff=not gff, inline_wiggle=not wiggle)))


def run(arguments: SimpleNamespace) -> None:
    name = arguments.grammar or preset_path(arguments.preset)
    if arguments.check:
        return _check(arguments, name)
    check_outputs(
        arguments,
        [
            arguments.expand,
            arguments.train,
            arguments.training_log,
            arguments.json,
            arguments.gff,
            arguments.wiggle,
            arguments.pairs,
        ],
    )
    file = GrammarFile.open(name)
    tree_file = GrammarFile.open(arguments.tree_grammar) if arguments.tree_grammar else file
    trains = any(getattr(arguments, switch) for switch in _TRAINING_SWITCHES)
    only_expands = arguments.expand and not arguments.files and not trains
    given = read_alignments(arguments, may_be_empty=only_expands)
    if arguments.ignore_annotation:
        given = [without_annotation(each, file.grammars(macro_context(arguments, given))) for each in given]
    alignments = with_trees(arguments, given, tree_file)
    grammars = file.grammars(macro_context(arguments, alignments))
    check_settings(arguments, [file, tree_file])
    outputs = _outputs(arguments, grammars)
    if arguments.expand:
        write_text(arguments.expand, format_grammars(grammars))

    fits = []
    if trains:
        fits = _train(arguments, grammars, alignments)
        grammars, alignments = [fit.grammar for fit in fits], fits[0].alignments
    elif arguments.json:
        fits = [
            train(grammar, alignments, replace(training_options(arguments), max_rounds=0), arguments.length)
            for grammar in grammars
        ]
    if arguments.json:
        summaries = [summarise(fit, arguments.standard_errors, arguments.cheeseman_stutz) for fit in fits]
        write_text(
            arguments.json, format_json(summaries[0] | ({"other_grammars": summaries[1:]} if summaries[1:] else {}))
        )
    if outputs != Outputs(annotation=False) or alignments != given:
        _write_annotation(arguments, grammars, alignments, outputs)
