"""`&include`, which is dealt with before any other macro."""

import glob
import os
from pathlib import Path

from xrate.formats.files import read_text
from xrate.language.presets import PRESET_FOLDER
from xrate.language.sexpr import Form, Item, excerpt, parse_sexpr
from xrate.model.errors import GrammarError

MAX_DEPTH = 20
MAX_FILES = 10_000
_CHARACTERS_PER_FILE = 5_000  # a large file counts as several, or a few of them could fill the memory


def _find(pattern: Item, form: Form) -> list[str]:
    beside = Path(form.origin.path).parent
    folders = [beside, PRESET_FOLDER]
    if not beside.is_relative_to(PRESET_FOLDER):  # a preset must not depend on where it is run
        folders.insert(0, Path())
    if isinstance(pattern, str):
        for folder in folders:
            paths = [str(folder / name) for name in sorted(glob.glob(str(pattern), root_dir=folder))]
            files = [path for path in paths if os.path.isfile(path)]
            if files:
                return files
    raise GrammarError(f"cannot find the included file {excerpt(pattern)}", form.origin)


class _Includer:
    def __init__(self) -> None:
        self.files_left = MAX_FILES

    def resolve(self, form: Form, depth: int) -> None:
        items: list[Item] = []
        for item in form:
            if not isinstance(item, Form):
                items.append(item)
            elif item.head == "&include":
                for pattern in item[1:]:
                    for path in _find(pattern, item):
                        items += self._contents(path, item, depth)
            else:
                self.resolve(item, depth)
                items.append(item)
        form[:] = items

    def _contents(self, path: str, form: Form, depth: int) -> Form:
        text = read_text(path)
        self.files_left -= 1 + len(text) // _CHARACTERS_PER_FILE
        if depth >= MAX_DEPTH or self.files_left <= 0:
            raise GrammarError("too many includes; does a file include itself?", form.origin)
        return self.parse(text, path, depth + 1)

    def parse(self, text: str, path: str, depth: int) -> Form:
        source = parse_sexpr(text, path)
        if "&include" in text:
            self.resolve(source, depth)
        return source


def parse_with_includes(text: str, path: str) -> Form:
    """The top-level items of a file, with those of the files that it includes spliced in."""
    return _Includer().parse(text, path, 0)


def parse_part(name: str) -> Form:
    """One of the files that presets include."""
    path = str(PRESET_FOLDER / "parts" / name)
    return parse_with_includes(read_text(path), path)
