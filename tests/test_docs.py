"""The examples in the docs run and print what they say, and every option, preset and public name is described."""

import re
import shlex
import shutil
import tomllib
from importlib import import_module
from pathlib import Path

import pytest
from builders import ROOT, write

import xrate as api
from xrate.cli import options
from xrate.language.presets import preset_names

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = tuple(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"])


def files_here():
    return {path: path.stat().st_mtime_ns for path in Path().iterdir() if path.is_file() and path.stat().st_size}


def run_commands(xrate, block):
    printed = ""
    for line in re.findall(r"^[^#\n].*", block.replace("\\\n", " "), re.M):
        program, *words = shlex.split(line.removeprefix("bin/"), comments=True)
        words, target = (words[:-2], words[-1]) if ">" in words else (words, None)
        assert program in (*PROGRAMS, "echo")
        before = files_here()
        output = " ".join(words) if program == "echo" else xrate(*words, program=program).out
        assert output or files_here() != before, line
        printed += output
        if target:
            write(target, output)
    return printed


def check_grammar(xrate, block):
    """One whose first comment starts with a file name is saved for later examples to run."""
    named = re.match(r";; (\S+\.eg):", block)
    path = write(named[1] if named else "in.eg", block)
    assert xrate("--check", "-g", path).out.endswith("no problems found\n")
    assert named or -1000 < xrate("data/hairpin.stk", "-g", path, "-s").score() < 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples(xrate, capsys, page):
    """A page's blocks run in order, in one folder and one Python namespace.

    An `output` block has lines that the block before it printed, with `...` for digits that are left out. Blocks marked
    `console` install, test or need other data, and are not run.
    """
    shutil.copytree(ROOT / "data", "data")
    names, printed = {}, ""
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "sh":
            printed = run_commands(xrate, block)
        elif language == "scheme":
            check_grammar(xrate, block)
        elif language == "python":
            exec(compile(block, page.name, "exec"), names)
            printed = capsys.readouterr().out
        elif language == "output":
            for line in block.splitlines():
                pattern = r"\s+".join(map(re.escape, line.split())).replace(re.escape("..."), r"\d*")
                assert re.search(rf"^\s*{pattern}$", printed, re.M), f"{line}\nis not in\n{printed}"


def test_every_option_and_preset_is_described():
    manual, presets = "".join(page.read_text() for page in PAGES), (ROOT / "docs/presets.md").read_text()
    own = [import_module(f"xrate.cli.{path.stem}").OPTIONS for path in (ROOT / "xrate/cli").glob("*_options.py")]
    commands = [options.xrate_options(""), options.SIMGRAM_OPTIONS, options.COMPARE_OPTIONS, *own]
    names = {name for groups in commands for group in groups.values() for each in group for name in each.names.split()}
    assert [name for name in sorted(names) if not re.search(rf"`{name}[` ]", manual)] == []
    assert [name for name in preset_names() if f"`{name}`" not in presets] == []


def test_every_public_name_is_described():
    page = (ROOT / "docs/api.md").read_text()
    assert [name for name in api.__all__ if not re.search(rf"`{name}[`(]", page)] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r'(?:\]\(|src=")(?!http)([\w./-]*)#?([\w-]*)[)"]', page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            if anchor:
                titles = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in titles], anchor
