"""Imports point one way, in the order of the table in docs/architecture.md."""

import re

from builders import ROOT


def test_a_folder_imports_only_from_those_above_it():
    order = re.findall(r"^\| `(\w+)/` \|", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert sorted(order) == sorted(path.parent.name for path in (ROOT / "xrate").glob("*/__init__.py"))
    for position, folder in enumerate(order):
        text = "".join(path.read_text() for path in (ROOT / "xrate" / folder).glob("*.py"))
        used = set(re.findall(r"^ *from xrate\.(\w+)", text, re.M))
        assert used <= set(order[: position + 1]), folder
        assert not {"phylo", "parse"} <= used | {folder} or folder not in ("phylo", "parse")
