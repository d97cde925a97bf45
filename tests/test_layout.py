"""Imports point one way, in the order of the table in docs/architecture.md."""

import re

import pytest
from builders import ROOT

ORDER = re.findall(r"^\| `(\w+)/` \|", (ROOT / "docs/architecture.md").read_text(), re.M)


def imports_of(folder):
    text = "".join(path.read_text() for path in (ROOT / "xrate" / folder).rglob("*.py"))
    return set(re.findall(r"^ *(?:from|import) xrate\.([\w.]+)", text, re.M))


def folders_used_by(folder):
    return {module.partition(".")[0] for module in imports_of(folder)}


def test_the_table_has_every_folder():
    assert sorted(ORDER) == sorted(path.parent.name for path in (ROOT / "xrate").glob("*/__init__.py"))


@pytest.mark.parametrize("folder", ORDER)
def test_a_folder_imports_only_from_those_above_it(folder):
    assert folders_used_by(folder) <= set(ORDER[: ORDER.index(folder) + 1])


def test_trees_and_parses_know_nothing_of_each_other():
    assert "phylo" not in folders_used_by("parse")
    assert "parse" not in folders_used_by("phylo")


def test_a_command_only_parses_calls_the_analyses_and_writes():
    others = {module for module in imports_of("cli") if not module.startswith(("cli", "analysis.", "report"))}
    assert others == {"model.errors", "runtime.cluster", "runtime.collector", "runtime.threads"}
