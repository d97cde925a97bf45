"""Refusing, before any work, an output file that cannot be written or that would destroy an input."""

import os
from collections.abc import Iterable

from xrate.analysis.grammars import STAND_IN, PhyloGrammar
from xrate.formats.alignments import alignment_text
from xrate.formats.files import check_writable, is_stream
from xrate.model.errors import Origin, XrateError
from xrate.report.results import LISTINGS, PSIPRED, Style

STDOUT = "-"


class PathCheck:
    """Remembers what each file of a run is for."""

    def __init__(self) -> None:
        self._roles: dict[str, str] = {}

    def reads(self, paths: Iterable[str | None], role: str) -> None:
        for path in paths:
            if path and os.path.isfile(path):
                self._roles.setdefault(os.path.realpath(path), role)

    def writes(self, paths: Iterable[str | None], may_replace: str = "") -> None:
        """Only a file with the role `may_replace` may be both read and written."""
        for path in paths:
            if path is None or is_stream(path):
                continue
            check_writable(path)
            real = os.path.realpath(path)
            role = self._roles.get(real, may_replace)
            if role != may_replace:
                raise XrateError(f"this output file is also {role}", Origin(path))
            self._roles[real] = "another output"


def checkpoint_beside(outputs: Iterable[str | None]) -> str | None:
    """The name for one, from the first output that is an ordinary file."""
    return next((f"{path}.checkpoint" for path in outputs if path and not is_stream(path)), None)


def check_formats(style: Style, grammar: PhyloGrammar, model_path: str | None) -> None:
    """Whether the alignments, and the grammar's matrix, can be written as was asked."""
    if style.format == PSIPRED and style.several:
        raise XrateError(f"a file in the format {PSIPRED} holds only one prediction, so give one alignment")
    if style.format not in LISTINGS:
        alignment_text(STAND_IN, style.format, one_of_many=style.several)
    if model_path:
        from xrate.analysis.model_files import model_text

        model_text(grammar.definition, model_path, STAND_IN.tree)
