"""The grammars that ship with xrate."""

import os
from pathlib import Path

from xrate.model.errors import GrammarError, Origin, suggestion

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel holds the folder inside the package; a checkout holds it beside the package.
PRESET_FOLDER = _PACKAGE / "grammars" if (_PACKAGE / "grammars").is_dir() else _PACKAGE.parent / "grammars"


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESET_FOLDER.glob("*.eg"))


def preset_path(name: str) -> str:
    if name not in preset_names():
        hint = suggestion(name.lower(), preset_names()) or "; --list-presets names them all"
        raise GrammarError(f"unknown preset {name!r}{hint}")
    return str(PRESET_FOLDER / f"{name}.eg")


def preset_summary(name: str) -> str:
    """The comment on the preset's first line."""
    with open(preset_path(name), encoding="utf-8") as handle:
        return handle.readline().lstrip("; ").rstrip()


def find_grammar(name: str) -> str:
    """The path of a grammar given as a file or, if there is no such file, as a preset."""
    is_file = os.path.exists(name) and not os.path.isdir(name)  # it may be a pipe
    if not is_file and name in preset_names():
        return preset_path(name)
    if os.path.exists(name):
        return name
    raise GrammarError(f"no such grammar file or preset{suggestion(Path(name).stem, preset_names())}", Origin(name))
