"""Tracks in a wiggle or bedGraph file, written as the stretches of an alignment come."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

import numpy as np

from xrate.analysis.result import Result
from xrate.formats import tracks
from xrate.formats.files import PASS_THROUGH


class TrackFormat(NamedTuple):
    header: Callable[[str], str]
    body: Callable[[str, np.ndarray, np.ndarray, int | None], Iterator[str]]


WIGGLE = TrackFormat(tracks.wiggle_header, tracks.wiggle_text)
BEDGRAPH = TrackFormat(tracks.bedgraph_header, tracks.bedgraph_text)


class TrackFile:
    """A browser wants each track in one piece, so all but the first wait in temporary files."""

    def __init__(self, file: IO[str], format: TrackFormat) -> None:
        self.file = file
        self.format = format
        self._parts: dict[str, IO[str]] = {}
        self._last_position: int | None = None

    def _part(self, track: str) -> IO[str]:
        if track not in self._parts:
            part = self.file
            if self._parts:
                part = tempfile.TemporaryFile("w+", encoding="utf-8", errors=PASS_THROUGH)  # noqa: SIM115
            part.write(self.format.header(track))
            self._parts[track] = part
        return self._parts[track]

    def write(self, result: Result) -> None:
        placed = result.input.placed
        positions = result.input.boundaries[:-1][placed]
        for track, values in result.tracks.items():
            part = self._part(track)
            for text in self.format.body(result.name, positions, values[placed], self._last_position):
                part.write(text)
        goes_on = result.tracks and len(positions) and not result.is_last
        self._last_position = int(positions[-1]) if goes_on else None

    def end_tracks(self) -> None:
        for part in list(self._parts.values())[1:]:
            with part:
                part.seek(0)
                shutil.copyfileobj(part, self.file)
        self._parts.clear()
