"""Named sets of columns, from RAxML's partition files and NEXUS's SETS."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from xrate.formats.files import display_path, read_text
from xrate.formats.newick import QUOTED
from xrate.formats.nexus_commands import Command, first_command, is_nexus, parse_commands, unquoted
from xrate.formats.rows import row_name, squeezed
from xrate.model.errors import Origin, XrateError, plural, suggestion

Partitions = dict[str, np.ndarray]  # each one's columns, counted from 0

_BLOCKS_WITH_SETS = ("sets", "assumptions", "mrbayes", "paup")
_END = r"(?:[0-9]{1,12}|\.)"
_ITEM = re.compile(
    rf"(?P<first>{_END})(?:\s*-\s*(?P<last>{_END}))?(?:\s*[\\/]\s*(?P<step>[0-9]{{1,12}}))?(?![^\s,])"
    rf"|(?P<name>{QUOTED}|[^\s,]+)"
)
_TITLE = re.compile(rf"\s*(?P<default>\*)?\s*(?P<name>{QUOTED}|[^\s(]*)(?P<qualifiers>.*)", re.DOTALL)
_SUBSET = re.compile(rf"\s*(?P<label>{QUOTED}|[^:,]+?)\s*:(?P<columns>(?:{QUOTED}|[^:])*?)(?:,|\Z)(?=[^,]*:|\s*\Z)")
_MODEL_VALUES = re.compile(r"\{[^{}]*\}")
_DATA_TYPE = re.compile(r"\A\s*(?:DNA|AA|BIN|MORPH|CODON\d*)\s*,", re.IGNORECASE)


def codon_positions(width: int) -> Partitions:
    return {f"codon{position + 1}": np.arange(position, width, 3) for position in range(3)}


def _range(item: re.Match, width: int, origin: Origin) -> np.ndarray:
    """`4`, `4-9` or `4-.\\3`, where the dot is the last column."""
    first, last = (width if end == "." else int(end) for end in (item["first"], item["last"] or item["first"]))
    step = int(item["step"] or 1)
    if not 1 <= first <= last <= width or step == 0:
        raise XrateError(f"{squeezed(item[0])} is not a range of the columns 1-{width}", origin)
    return np.arange(first - 1, last, step)


def parse_columns(text: str, width: int, origin: Origin, sets: Mapping[str, np.ndarray] | None = None) -> np.ndarray:
    """The columns of a list of ranges, and of any of the `sets` that it names."""
    known = {"all": np.arange(width)} | {name.lower(): columns for name, columns in (sets or {}).items()}
    parts = [np.empty(0, int)]
    for item in _ITEM.finditer(text):
        if item["first"]:
            parts.append(_range(item, width, origin))
            continue
        name = row_name(unquoted(item["name"]))
        if name.lower() not in known:
            raise XrateError(f"{name!r} is no range or set of columns{suggestion(name, sets or ())}", origin)
        parts.append(known[name.lower()])
    return np.unique(np.concatenate(parts))


def _title(command: Command) -> re.Match:
    title = _TITLE.match(command.sides()[0])
    assert title is not None
    return title


def _vector(command: Command, width: int) -> np.ndarray | None:
    """With the qualifier VECTOR, a command gives one word or character for each column."""
    if "vector" not in _title(command)["qualifiers"].lower():
        return None
    _, text = command.sides()
    values = text.split() if len(text.split()) == width else list(squeezed(text))
    if len(values) != width:
        raise XrateError(f"this VECTOR has {len(values)} values, but there are {width} columns", command.origin)
    return np.array(values)


def _character_sets(commands: Sequence[Command], width: int) -> Partitions:
    sets: Partitions = {}
    for command in commands:
        if command.verb != "charset":
            continue
        name = row_name(unquoted(_title(command)["name"]))
        vector = _vector(command, width)
        if vector is None:
            ranges = _DATA_TYPE.sub("", command.sides()[1])  # IQ-TREE may give one
            sets[name] = parse_columns(ranges, width, command.origin, sets)
        else:
            sets[name] = np.flatnonzero(vector == "1")
    return sets


def _chosen_partition(commands: Sequence[Command]) -> Command | None:
    """The one that a star or MrBayes's `set partition` picks, or else the first."""
    partitions = [command for command in commands if command.verb in ("charpartition", "partition")]
    picked = {command.settings().get("partition", "").lower() for command in commands if command.verb == "set"}
    for command in partitions:
        title = _title(command)
        if title["default"] or title["name"].lower() in picked:
            return command
    return partitions[0] if partitions else None


def _subsets(command: Command) -> list[tuple[str, str]]:
    """The label and the list of columns of each subset. MrBayes gives no labels, and IQ-TREE gives models as labels."""
    text = _MODEL_VALUES.sub("", command.sides()[1])
    if command.verb == "partition":
        subsets = [("", columns) for columns in text.partition(":")[2].split(",")]
    else:
        subsets = [(row_name(unquoted(found["label"])), found["columns"]) for found in _SUBSET.finditer(text)]
    if not subsets:
        raise XrateError("a CHARPARTITION needs subsets, as in first: 1-30, second: 31-60", command.origin)
    labels = Counter(label for label, _ in subsets)
    if all(label and "+" not in label and count == 1 for label, count in labels.items()):
        return subsets
    return [(row_name(unquoted(columns.strip())), columns) for _, columns in subsets]


def _partition(command: Command, sets: Partitions, width: int) -> Partitions:
    vector = _vector(command, width)
    if vector is not None:
        return {name: np.flatnonzero(vector == name) for name in dict.fromkeys(vector.tolist())}
    partitions: Partitions = {}
    remainder = np.arange(width)
    for name, columns in _subsets(command):
        partitions[name] = parse_columns(columns, width, command.origin, {"remainder": remainder} | sets)
        remainder = np.setdiff1d(remainder, partitions[name], assume_unique=True)
    return partitions


def kept_columns(commands: Sequence[Command], width: int) -> np.ndarray | None:
    """The columns of a NEXUS matrix that ELIMINATE leaves; None if there is no such command."""
    eliminate = first_command(commands, "data", "eliminate")
    if eliminate is None:
        return None
    return np.setdiff1d(np.arange(width), parse_columns(eliminate.text, width, eliminate.origin))


def nexus_partitions(commands: Sequence[Command], width: int) -> Partitions:
    """A CHARPARTITION if there is one, or else the CHARSETs. `width` counts eliminated columns, as the sets do."""
    about_sets = [command for command in commands if command.block in _BLOCKS_WITH_SETS]
    partitions = _character_sets(about_sets, width)
    chosen = _chosen_partition(about_sets)
    if chosen:
        partitions = _partition(chosen, partitions, width)
    kept = kept_columns(commands, width)
    if kept is not None:
        partitions = {name: np.flatnonzero(np.isin(kept, columns)) for name, columns in partitions.items()}
    return {name: columns for name, columns in partitions.items() if len(columns)}


def _width_as_written(commands: Sequence[Command], width: int) -> int:
    dimensions = first_command(commands, "data", "dimensions")
    if dimensions and first_command(commands, "data", "eliminate"):
        written = dimensions.settings().get("nchar", "")
        if re.fullmatch("[0-9]{1,9}", written):
            return int(written)
    return width


def _raxml_partitions(text: str, width: int, path: str) -> Partitions:
    """Lines such as `DNA, gene1 = 1-300, 601-900\\3`. The model before the comma is not used."""
    partitions: Partitions = {}
    for line, content in enumerate(text.split("\n"), 1):
        if not content.strip() or content.lstrip().startswith("#"):
            continue
        origin = Origin(path, line)
        title, _, ranges = content.rpartition("=")
        name = row_name(title.rpartition(",")[2])
        if not name or not ranges.strip(" \t,;"):
            raise XrateError("expected a partition, as in: DNA, gene1 = 1-300", origin)
        if name in partitions:
            raise XrateError(f"more than one partition is named {name}", origin)
        partitions[name] = parse_columns(ranges.rstrip().rstrip(";"), width, origin)
    return partitions


def read_partitions(source: str, width: int) -> Partitions:
    """From a RAxML or NEXUS file; the word "codon" gives the three codon positions."""
    if source == "codon":
        if width % 3:
            raise XrateError(f"codon positions need a multiple of three columns, but there are {width}")
        return codon_positions(width)
    text = read_text(source)
    path = display_path(source)
    if is_nexus(text):
        commands = parse_commands(text, Origin(path))
        partitions = nexus_partitions(commands, _width_as_written(commands, width))
    else:
        partitions = _raxml_partitions(text, width, path)
    if not partitions:
        raise XrateError("the file names no partition", Origin(path))
    return partitions


def check_partitions(partitions: Mapping[str, np.ndarray], width: int, origin: Origin) -> None:
    """Each column must be in exactly one partition."""
    names = list(partitions)
    owners = np.full(width, -1)
    for number, (name, columns) in enumerate(partitions.items()):
        if not len(columns):
            raise XrateError(f"partition {name} has no columns", origin)
        if columns.min() < 0 or columns.max() >= width:
            raise XrateError(f"partition {name} reaches beyond the columns 1-{width}", origin)
        shared = columns[owners[columns] >= 0]
        if len(shared):
            raise XrateError(f"partitions {names[owners[shared[0]]]} and {name} share column {shared[0] + 1}", origin)
        owners[columns] = number
    uncovered = np.flatnonzero(owners < 0)
    if len(uncovered):
        cause = f"the partitions leave out {plural(len(uncovered), 'column')}: {format_columns(uncovered):.60}"
        raise XrateError(cause, origin)


def format_columns(columns: np.ndarray) -> str:
    """As NEXUS lists them, counted from 1: `1-30 31-58\\3 70`."""
    numbers = (np.sort(columns) + 1).tolist()
    ranges = []
    first = 0
    while first < len(numbers):
        last = first
        step = numbers[first + 1] - numbers[first] if first + 1 < len(numbers) else 1
        while last + 1 < len(numbers) and numbers[last + 1] - numbers[last] == step:
            last += 1
        if last > first and step == 1:
            ranges.append(f"{numbers[first]}-{numbers[last]}")
        elif last > first + 1:
            ranges.append(f"{numbers[first]}-{numbers[last]}\\{step}")
        else:
            last = first
            ranges.append(str(numbers[first]))
        first = last + 1
    return " ".join(ranges)
