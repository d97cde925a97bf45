"""The presets and example data that come with xrate."""

import os
from pathlib import Path

from xrate.analysis.arguments import PathLike
from xrate.formats.files import read_text, write_text
from xrate.language.presets import PRESET_FOLDER, preset_names, preset_summary
from xrate.model.errors import Origin, XrateError

_FOLDER = PRESET_FOLDER.with_name("data")


def preset_summaries() -> dict[str, str]:
    return {name: preset_summary(name) for name in preset_names()}


def copy_examples(folder: PathLike) -> list[Path]:
    """Copy them into a folder, which is made if need be. A different file of the same name is never replaced."""
    texts = {Path(folder, path.name): read_text(str(path)) for path in sorted(_FOLDER.iterdir())}
    for target, text in texts.items():
        if target.exists() and read_text(str(target)) != text:
            raise XrateError("another file of this name is in the way", Origin(str(target)))
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as problem:
        raise XrateError(f"cannot make the folder: {problem.strerror}", Origin(os.fspath(folder))) from problem
    for target, text in texts.items():
        write_text(str(target), text)
    return list(texts)
