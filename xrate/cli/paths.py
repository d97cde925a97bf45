"""Which options name files that are read, and which name files that are written."""

from collections.abc import Sequence
from types import SimpleNamespace

from xrate.report.paths import PathCheck

_INPUTS = ("newick", "labels", "motif", "tree", "train_on", "filter", "partitions")
_GRAMMARS_READ = ("grammar", "tree_grammar", "null")
_GRAMMARS_WRITTEN = ("expand", "train")
_OUTPUTS = (
    *("training_log", "json", "gff", "bed", "wiggle", "bedgraph", "pairs", "report"),
    *("write_model", "write_trees", "proteins", "output"),
)
_LOGS = ("logfile", "logcopy")


def _given(arguments: SimpleNamespace, keys: Sequence[str]) -> list[str]:
    paths = []
    for key in keys:
        value = getattr(arguments, key, None)
        if isinstance(value, list):
            paths += value
        elif value is not None:
            paths.append(value)
    return paths


def check_paths(arguments: SimpleNamespace) -> None:
    """Only a grammar may replace a grammar that is read."""
    grammars = _given(arguments, _GRAMMARS_READ)
    without_options = [name.rpartition(":")[0] for name in grammars]
    check = PathCheck()
    check.reads(arguments.files, "an input alignment")
    check.reads(_given(arguments, _INPUTS), "an input")
    check.reads(grammars + without_options, "an input grammar")
    check.writes(_given(arguments, _GRAMMARS_WRITTEN), may_replace="an input grammar")
    check.writes(_given(arguments, _OUTPUTS))
    check.writes(dict.fromkeys(_given(arguments, _LOGS)))
