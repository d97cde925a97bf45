"""The marks that PAML and HyPhy put on a tree's branches: `#1`, `$1` and `{Label}`."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_VALUE = r"(?:\d++(?:\.\d*+)?|\.\d++)"
_MARK = re.compile(rf"""["']?(?:(?P<sign>[#$]) *(?P<number>{_VALUE})|\{{(?P<word>[^{{}}]*)\}})["']?""")
_LAST_MARK = re.compile(rf"(?:{_MARK.pattern})$")
_FIRST_MARK = re.compile(rf"(?:{_MARK.pattern})(?:\s+|$|(?=[#${{]))")
_CALIBRATION = re.compile(rf"(?:[@<>] *{_VALUE} *)++$|(?:[BLUG]|SN|ST|S2N)[({{] *{_VALUE} *[,)}}]")


class Mark(NamedTuple):
    """An empty `label` is the background, which PAML calls 0."""

    label: str
    whole_clade: bool


def _mark(match: re.Match) -> Mark:
    if not match["sign"]:
        word = match["word"].strip()
        return Mark("" if word == "0" else word, whole_clade=False)
    whole, _, fraction = match["number"].partition(".")
    label = match["number"] if fraction.strip("0") else whole.lstrip("0")
    return Mark(label, whole_clade=match["sign"] == "$")


def split_last_mark(text: str) -> tuple[str, Mark | None]:
    """What stands before a mark that ends `text`, and that mark."""
    match = _LAST_MARK.search(text)
    if not match:
        return text, None
    return text[: match.start()].rstrip(), _mark(match)


def split_first_mark(text: str) -> tuple[str, Mark | None]:
    """What follows a mark that begins `text`, and that mark."""
    match = _FIRST_MARK.match(text)
    if not match:
        return text, None
    return text[match.end() :], _mark(match)


def is_calibration(text: str) -> bool:
    """PAML's dating programs write a node's age where its name would be: `@0.7`, `>.06<.08` or `B(.06, .08)`."""
    return bool(_CALIBRATION.match(text))


def branch_labels(parents: Sequence[int], branches: Mapping[int, str], clades: Mapping[int, str]) -> tuple[str, ...]:
    """A label for each node, or none at all. A clade's label holds down to the next one, but a branch's own wins."""
    inherited = [clades.get(0, "")]
    labels = [""]  # the root has no branch
    for node in range(1, len(parents)):
        inherited.append(clades.get(node, inherited[parents[node]]))
        labels.append(branches.get(node, inherited[node]))
    return tuple(labels) if any(labels) else ()


def mark_text(label: str) -> str:
    """PAML's mark for a whole number, and HyPhy's for anything else."""
    if re.fullmatch("[1-9][0-9]*", label):
        return f"#{label}"
    return f"{{{label}}}"
