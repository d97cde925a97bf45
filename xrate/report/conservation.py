"""Writing conservation as it comes, each file in the format that its name asks for."""

import logging
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain, pairwise, repeat
from typing import NamedTuple

import numpy as np

from xrate.analysis.conservation.neutral import NeutralModel
from xrate.analysis.conservation.results import Conservation, Element, FeatureTest, Stretch, Track
from xrate.formats import big_tracks
from xrate.formats.files import replacing, write_text
from xrate.formats.tables import number_cell, tab_separated
from xrate.formats.tracks import bed_line, track_id
from xrate.model.errors import Origin, XrateError, plural
from xrate.model.units import LOG_2
from xrate.report.track_files import BEDGRAPH, WIGGLE

log = logging.getLogger("xrate")

_DECIMALS = 3
_BEDGRAPH = (".bg", ".bedgraph")
_ELEMENT = "conserved_region"
_SPILLED = np.dtype([("position", np.uint32), ("value", np.float32)])


class ConservationFiles(NamedTuple):
    scores: str | None
    conservation: str | None
    elements: str | None

    def check(self) -> None:
        """Before any work."""
        for path, wrong in zip(self, (big_tracks.BIGBED, big_tracks.BIGBED, big_tracks.BIGWIG), strict=True):
            if path and path.lower().endswith((*wrong, ".gz")):
                cause = "tracks are written as .wig, .bedgraph or .bw, and elements as .bed or .bb"
                raise XrateError(cause, Origin(path))
            if path and path.lower().endswith(big_tracks.BIGWIG + big_tracks.BIGBED):
                big_tracks.library(path)


def _leave_empty(path: str) -> None:
    log.warning(Origin(path).locate("there is nothing to write, which this format cannot say, so the file is empty"))
    write_text(path, "")


class _TextTrack:
    def __init__(self, path: str, name: str, stack: ExitStack, hold_back: bool) -> None:
        self.file = stack.enter_context(replacing(path, hold_back))
        self.format = BEDGRAPH if path.lower().endswith(_BEDGRAPH) else WIGGLE
        self.file.write(self.format.header(name))
        self._last: dict[str, int] = {}  # only of the latest sequence

    def add(self, sequence: str, track: Track) -> None:
        values = track.values.round(_DECIMALS) + 0.0
        for text in self.format.body(sequence, track.positions, values, self._last.get(sequence)):
            self.file.write(text)
        self._last = {sequence: int(track.positions[-1])}

    def end(self, sizes: Mapping[str, int]) -> None:
        pass


class _Run(NamedTuple):
    sequence: str
    first: int
    last: int
    offset: int
    size: int


class _BigTrack:
    """The values wait in a temporary file, since the sequences are not known until the end."""

    def __init__(self, path: str, stack: ExitStack) -> None:
        self.path = path
        self.spill = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self.runs: list[_Run] = []

    def add(self, sequence: str, track: Track) -> None:
        if track.positions[-1] >= np.iinfo(np.uint32).max:
            raise XrateError(f"{sequence} is too long for a bigWig; write a .wig", Origin(self.path))
        records = np.empty(len(track.values), _SPILLED)
        records["position"] = track.positions
        records["value"] = track.values.round(_DECIMALS)
        first, last = track.positions[[0, -1]].tolist()
        self.runs.append(_Run(track_id(sequence), first, last, self.spill.tell(), records.nbytes))
        self.spill.write(records.tobytes())

    def _values(self, run: _Run) -> Iterable[tuple[str, int, int, float]]:
        self.spill.seek(run.offset)
        records = np.frombuffer(self.spill.read(run.size), _SPILLED)
        starts = records["position"]
        return zip(repeat(run.sequence), starts.tolist(), (starts + 1).tolist(), records["value"].tolist())

    def end(self, sizes: Mapping[str, int]) -> None:
        runs = sorted(self.runs)
        for earlier, later in pairwise(runs):
            if earlier.sequence == later.sequence and earlier.last >= later.first:
                cause = f"two inputs both cover {later.sequence}:{later.first + 1}, but a bigWig has one value there"
                raise XrateError(cause, Origin(self.path))
        if not runs:
            return _leave_empty(self.path)
        big_tracks.write_bigwig(self.path, sizes, chain.from_iterable(map(self._values, runs)))


def _bed_lines(elements: Iterable[Element]) -> Iterator[str]:
    return (
        bed_line(sequence, start, end, _ELEMENT, log_odds / LOG_2, ".") for sequence, start, end, log_odds in elements
    )


class ConservationWriter:
    """If `stack` is unwound by an error, no file is left. With `hold_back`, even stdout then gets nothing."""

    def __init__(self, files: ConservationFiles, stack: ExitStack, hold_back: bool) -> None:
        self.tracks: dict[str, _TextTrack | _BigTrack] = {}
        for name, path in (("scores", files.scores), ("conservation", files.conservation)):
            if path:
                is_big = path.lower().endswith(big_tracks.BIGWIG)
                self.tracks[name] = _BigTrack(path, stack) if is_big else _TextTrack(path, name, stack, hold_back)
        self.big_bed = None
        self.bed = None
        if files.elements and files.elements.lower().endswith(big_tracks.BIGBED):
            self.big_bed = files.elements
        elif files.elements:
            self.bed = stack.enter_context(replacing(files.elements, hold_back))
        self.elements: list[Element] = []

    def add(self, stretch: Stretch) -> None:
        for name, file in self.tracks.items():
            track = getattr(stretch, name)
            if len(track.values):
                file.add(stretch.sequence, track)
        if self.bed:
            self.bed.write("".join(_bed_lines(stretch.elements)))
        else:
            self.elements += stretch.elements

    def end(self, found: Conservation) -> None:
        sizes = {track_id(name): min(size, np.iinfo(np.uint32).max) for name, size in found.sizes.items()}
        for file in self.tracks.values():
            file.end(sizes)
        if self.big_bed and self.elements:
            big_tracks.write_bigbed(self.big_bed, sizes, _bed_lines(sorted(self.elements)))
        elif self.big_bed:
            _leave_empty(self.big_bed)


def write_features(found: Conservation, path: str) -> None:
    """With the coordinates of BED."""
    columns = [name for name in FeatureTest._fields if found.lineage or name != "lineage_speed"]
    with replacing(path) as file:
        file.write(tab_separated(columns))
        for test in found.features:
            cells = (getattr(test, name) for name in columns)
            file.write(tab_separated(number_cell(cell) if isinstance(cell, float) else str(cell) for cell in cells))


def log_neutral(model: NeutralModel) -> None:
    assert model.sites is not None
    sample = "" if model.sites == model.neutral_sites else f", drawn at random from {model.neutral_sites:,}"
    log.info(f"Fitted {model.grammar.name} to {plural(model.sites, 'neutral site')}{sample}")
    length = model.tree.lengths[1:].sum()
    log.info(
        f"Its log-likelihood is {model.log_likelihood:.4f} nats, and its tree has {length:.4g} substitutions per site"
    )
