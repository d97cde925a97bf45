"""The file that lets a stopped study go on: a line of JSON that names the format, and then one for each gene."""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

from xrate.analysis.selection.results import GeneSelection
from xrate.formats.files import blaming
from xrate.formats.newick import format_newick
from xrate.model.alignment import Alignment
from xrate.model.errors import Origin, XrateError

_FORMAT = "xselect checkpoint"
_VERSION = 1


def key_of(alignment: Alignment, settings: Mapping[str, Any]) -> str:
    """It changes with anything that the gene's result depends on."""
    tree = alignment.tree and format_newick(alignment.tree)
    facts = [alignment.name, list(alignment.rows.items()), alignment.gaps, alignment.gs, tree, settings]
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def _parsed(line: bytes) -> dict[str, Any]:
    """Empty for a line that a crash cut short."""
    try:
        record = json.loads(line)
    except ValueError:
        return {}
    return record if isinstance(record, dict) else {}


class Checkpoint:
    """Only the places of the genes in the file are held in memory."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._places: dict[str, int] = {}
        with blaming(path, "write"):
            self._file = open(path, "a+b")  # noqa: SIM115
        try:
            self._read()
        except BaseException:
            self.close()
            raise

    def _read(self) -> None:
        self._file.seek(0)
        line = self._file.readline()
        if not line:
            return
        header = _parsed(line)
        if header.get("format") != _FORMAT:
            raise XrateError("this is not a checkpoint of xselect; name another file", Origin(self.path))
        if header.get("version") != _VERSION:
            raise XrateError("this checkpoint is from a later release; upgrade xrate", Origin(self.path))
        place = len(line)
        for line in self._file:
            if key := _parsed(line).get("key"):
                self._places[key] = place
            place += len(line)
        if not line.endswith(b"\n"):
            self._file.write(b"\n")

    def _append(self, record: dict[str, Any]) -> None:
        with blaming(self.path, "write"):
            self._file.write(json.dumps(record).encode() + b"\n")
            self._file.flush()

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def __getitem__(self, key: str) -> GeneSelection:
        self._file.seek(self._places[key])
        return GeneSelection.from_summary(json.loads(self._file.readline())["result"])

    def add(self, key: str, gene: GeneSelection) -> None:
        if self._file.seek(0, os.SEEK_END) == 0:
            self._append({"format": _FORMAT, "version": _VERSION})
        self._places[key] = self._file.tell()
        self._append({"key": key, "result": gene.summary()})

    def close(self) -> None:
        """A file that nothing was ever written to is removed."""
        is_empty = self._file.seek(0, os.SEEK_END) == 0
        self._file.close()
        if is_empty and os.path.isfile(self.path):
            os.remove(self.path)
