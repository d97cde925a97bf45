"""Tracks of numbers: under an alignment, and along whole chromosomes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from xrate.model.errors import XrateError
from xrate.model.text import code_points
from xrate.report.drawing.bins import Bins
from xrate.report.drawing.sheet import BLUE, FAINT, SMALL, Sheet, plain, write
from xrate.tasks.annotate import Annotated

TRACK_HEIGHT, TRACK_PITCH = 0.5, 0.66
MOST_TRACKS = 8
_MOST_SEQUENCES = 6
_PEAK_COLOUR = "#b5d6ea"


def number_positions(axis: Axis, inches: float) -> None:
    axis.set_major_locator(MaxNLocator(max(int(inches * 0.9), 1), integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def track_axes(sheet: Sheet, left: float, top: float, width: float, name: str) -> Axes:
    axes = sheet.panel(left, top, width, TRACK_HEIGHT)
    axes.set_xticks([])
    axes.tick_params(axis="y", labelsize=SMALL, length=2, pad=1)
    write(axes, -0.38 / width, 0.5, plain(name, 28), ha="right", transform=axes.transAxes)
    return axes


def value_range(values: np.ndarray) -> tuple[float, float]:
    return 0.0, max(float(np.nanmax(values, initial=0)), 1.0)


def draw_track(axes: Axes, bins: Bins, limits: tuple[float, float]) -> None:
    """Each bin's mean, with its maximum behind it in a lighter colour. Stretches with no data are grey."""
    layers = {FAINT: np.where(np.isnan(bins.means), limits[1], 0), _PEAK_COLOUR: bins.peaks, BLUE: bins.means}
    for colour, values in layers.items():
        axes.stairs(np.nan_to_num(values), bins.edges, fill=True, color=colour, linewidth=0)
    axes.set_ylim(limits)
    axes.set_yticks(limits, [f"{limit:.3g}" for limit in limits])


def binning_note(size: int) -> str:
    return f"bins of {size:,}: the mean is dark, the maximum light" if size > 1 else ""


class Overview:
    """Gathers a grammar's tracks and segments along a genome, a window at a time, in bounded memory."""

    def __init__(self) -> None:
        self.sequences: dict[str, dict[str, Bins]] = {}
        self.left_out: set[str] = set()

    def add(self, part: Annotated) -> None:
        alignment = part.alignment
        if alignment.name not in self.sequences and len(self.sequences) == _MOST_SEQUENCES:
            self.left_out.add(alignment.name)
            return
        series: dict[str, np.ndarray] = {}
        for grammar, found in zip(part.grammars, part.findings, strict=False):
            series = series | {name: values for name, values in found.tracks.items() if name not in series}
            for segment in (segment for segment in grammar.reporting.segments if segment.row in found.labels):
                name = f"{segment.type} {segment.strand}".removesuffix(" .")
                is_in = np.isin(code_points(found.labels[segment.row]), code_points(segment.labels))
                series[name] = np.maximum(is_in, series.get(name, 0.0))
        positions = alignment.boundaries[:-1][alignment.placed]
        for name, values in list(series.items())[: MOST_TRACKS if len(positions) else 0]:
            own = self.sequences.setdefault(alignment.name, {})
            own.setdefault(name, Bins()).add(positions, values[alignment.placed])

    def figure(self) -> Figure:
        if not self.sequences:
            raise XrateError("there are no tracks to draw: the grammar could not produce the data")
        sheet, top, width = Sheet(), 0.0, 9.0
        for sequence, series in self.sequences.items():
            edges = np.concatenate([bins.edges for bins in series.values()])
            for k, (name, bins) in enumerate(series.items()):
                axes = track_axes(sheet, 0, top + k * TRACK_PITCH, width, name)
                draw_track(axes, bins, value_range(bins.peaks))
                axes.set_xlim(edges.min(), edges.max())
            number_positions(axes.xaxis, width)
            notes = [binning_note(bins.size), "grey has no data" * bool(np.isnan(bins.means).any())]
            axes.set_xlabel("; ".join(filter(None, [f"position on {plain(sequence)}", *notes])))
            top += len(series) * TRACK_PITCH + 0.55
        if self.left_out:
            note = f"Shown: the first {len(self.sequences)} of {len(self.sequences) + len(self.left_out):,} sequences."
            write(sheet.panel(0, top - 0.15, 0.1, 0.1, bare=True), 0, 0, note)
        return sheet.trimmed()
