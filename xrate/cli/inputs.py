"""From arguments to what the tasks take: alignments with trees, grammars, and options."""

import os
from collections.abc import Sequence
from types import SimpleNamespace

from xrate.formats.files import check_writable, is_stream
from xrate.formats.motifs import read_motif
from xrate.language.context import MacroContext, codon_table
from xrate.language.reader import GrammarFile
from xrate.language.sexpr import Item, make_form
from xrate.learn.branch_lengths import LengthLimits
from xrate.learn.priors import Pseudocounts
from xrate.learn.training import TrainingOptions
from xrate.model.alignment import Alignment
from xrate.model.errors import Origin, TreeError, XrateError, suggestion
from xrate.tasks.trees import TreeOptions, estimate_trees

# Over many columns, or beside another program's fit, 0.0001 on a branch that should be shorter would show.
_SHORTEST, _SHORTEST_FITTED, _LONGEST_FITTED = 1e-4, 1e-8, 100.0
_ROUNDS_BEFORE_JOINT_FIT = 4


def check_outputs(arguments: SimpleNamespace, paths: Sequence[str | None]) -> None:
    taken = {os.path.realpath(path): "an input alignment" for path in arguments.files}
    taken |= {
        os.path.realpath(path): "an input" for path in (arguments.newick, arguments.labels, arguments.motif) if path
    }
    for path in (path for path in paths if path is not None and not is_stream(path)):
        check_writable(path)
        if other := taken.get(os.path.realpath(path)):
            raise XrateError(f"this output file is also {other}", Origin(path))
        taken[os.path.realpath(path)] = "another output"
    if (arguments.standard_errors or arguments.cheeseman_stutz) and not arguments.json:
        raise XrateError("--standard-errors and --cheeseman-stutz are written to the JSON, so they need --json FILE")


def macro_context(arguments: SimpleNamespace, alignments: Sequence[Alignment]) -> MacroContext:
    if arguments.genetic_code != "standard":
        codon_table(arguments.genetic_code)
    settings: dict[str, Item] = dict(arguments.set)
    if arguments.motif:
        settings["motif"] = make_form(make_form(map(repr, column)) for column in read_motif(arguments.motif))
    return MacroContext(alignments, settings, arguments.genetic_code)


def check_settings(arguments: SimpleNamespace, files: Sequence[GrammarFile]) -> None:
    """Call it once the grammars have been loaded."""
    known = sorted({name.lower() for file in files for name in file.options})
    for name in [name for name, _ in arguments.set] + ["motif"] * bool(arguments.motif):
        if name not in known:
            hint = suggestion(name, known) or f"; it has {', '.join(known) or 'none'}"
            raise XrateError(f"the grammar has no option {name!r}{hint}")


def _shortest(arguments: SimpleNamespace, is_genome: bool = False) -> float:
    if arguments.branch_min is None:
        return _SHORTEST_FITTED if arguments.fit_branches or is_genome else _SHORTEST
    if arguments.branch_min > 1:
        raise XrateError("-bmin must be at most 1")
    return arguments.branch_min


def with_trees(
    arguments: SimpleNamespace, alignments: list[Alignment], tree_file: GrammarFile, is_genome: bool
) -> list[Alignment]:
    lacking = [each for each in alignments if each.tree is None and len(each.rows) > 1]
    if lacking and arguments.neighbor_joining is False:
        raise TreeError(f"{lacking[0].name} has no #=GF NH tree, and -nonj forbids building one", lacking[0].origin)
    refit, rounds = arguments.optimize_branch_lengths, arguments.maxrounds
    if refit is None:
        refit = bool(lacking or arguments.tree_grammar) and not arguments.neighbor_joining
    if arguments.fit_branches and rounds is None:
        rounds = _ROUNDS_BEFORE_JOINT_FIT
    limits = LengthLimits(_shortest(arguments, is_genome), max_rounds=rounds)
    options = TreeOptions(
        refit, bool(arguments.point_sub or arguments.fit_branches), bool(arguments.attach), limits, arguments.length
    )
    return estimate_trees(alignments, lambda current: tree_file.grammars(macro_context(arguments, current))[0], options)


def training_options(arguments: SimpleNamespace) -> TrainingOptions:
    return TrainingOptions(
        max_rounds=arguments.maxrounds,
        min_gain=arguments.mininc,
        forgive=arguments.forgive,
        pseudocounts=Pseudocounts(arguments.pseudinitial, arguments.pseudmutate, arguments.pseudtime),
        branch_limits=LengthLimits(_shortest(arguments), _LONGEST_FITTED) if arguments.fit_branches else None,
        variational=bool(arguments.variational),
        anneal=bool(arguments.anneal),
        restarts=arguments.restarts,
        discriminative=bool(arguments.discriminative),
        penalty=arguments.penalty,
        seed=arguments.seed,
    )
