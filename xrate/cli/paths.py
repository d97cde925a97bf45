"""Which options name files that are read, and which name files that are written."""

from collections.abc import Sequence
from types import SimpleNamespace

from xrate.analysis.loading import split_settings
from xrate.model.errors import XrateError
from xrate.report.paths import STDOUT, PathCheck

_INPUTS = (
    *("newick", "labels", "motif", "tree", "train_on", "filter", "partitions", "compare"),
    *("genes", "neutral_sites", "features"),
)
_GRAMMARS_READ = ("grammar", "tree_grammar", "null", "neutral")
_GRAMMARS_WRITTEN = ("expand", "train")
_OUTPUTS = (
    *("training_log", "json", "gff", "bed", "wiggle", "bedgraph", "pairs", "report"),
    *("ancestors", "alternatives", "site_rates"),
    *("write_model", "write_trees", "proteins", "nucleotides", "genbank", "output"),
    *("table", "sites", "branches", "pairwise", "figure", "checkpoint"),
    *("scores", "conservation", "elements"),
)
_LOGS = ("logfile", "logcopy")


def _given(arguments: SimpleNamespace, keys: Sequence[str]) -> list[str]:
    paths = []
    for key in keys:
        value = getattr(arguments, key, None)
        if isinstance(value, list):
            paths += value
        elif isinstance(value, str):
            paths.append(value)
    return paths


def takes_stdout(arguments: SimpleNamespace) -> bool:
    """Whether an output was sent there by name. Then nothing that was not asked for may join it."""
    return STDOUT in _given(arguments, _GRAMMARS_WRITTEN + _OUTPUTS)


def check_paths(arguments: SimpleNamespace) -> None:
    """Only a grammar may replace a grammar that is read."""
    if STDOUT in _given(arguments, _LOGS):
        raise XrateError("a log needs a file, since stdout is for results; without one, messages go to stderr")
    grammars = [split_settings(name)[0] for name in _given(arguments, _GRAMMARS_READ)]
    check = PathCheck()
    check.reads(arguments.files, "an input alignment")
    check.reads(_given(arguments, _INPUTS), "an input")
    check.reads(grammars, "an input grammar")
    check.writes(_given(arguments, _GRAMMARS_WRITTEN), may_replace="an input grammar")
    check.writes(_given(arguments, _OUTPUTS))
    check.writes(dict.fromkeys(_given(arguments, _LOGS)))
