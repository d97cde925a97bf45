"""An alignment with its tree, its annotation rows and its tracks."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from xrate.model.alignment import NO_DATA, Alignment
from xrate.model.errors import AlignmentError, plural, some_of
from xrate.model.grammar import UNLABELLED
from xrate.report.drawing.bins import MOST_BINS, Bins
from xrate.report.drawing.letters import (
    LETTER_HEIGHT,
    LETTER_WIDTH,
    Key,
    as_grid,
    consensus,
    draw_letters,
    label_key,
    lighter,
    painted,
    residue_key,
)
from xrate.report.drawing.sheet import FAINT, INK, LARGE, NORMAL, SMALL, Sheet, add_key, plain, text_width, write
from xrate.report.drawing.tracks import (
    MOST_TRACKS,
    TRACK_PITCH,
    binning_note,
    draw_track,
    number_positions,
    track_axes,
    value_range,
)
from xrate.report.drawing.trees import draw_tree, lined_nodes

_BLOCK_COLUMNS, _MOST_NAMED_ROWS, _MOST_ANNOTATION_ROWS = 102, 80, 12
_MOST_COLOURED_COLUMNS = 600
_STRIP_WIDTH, _TREE_WIDTH, _PAGE_HEIGHT, _UNNAMED_HEIGHT = 9.0, 1.2, 14.0, 5.0
_AGREEMENT = {"as the consensus": "#c4c4c4", "differs": INK}


class _Drawing:
    """Letters are shown, in blocks, if they fit on a page. Otherwise the columns are squeezed into one strip."""

    def __init__(
        self,
        alignment: Alignment,
        tracks: Mapping[str, np.ndarray],
        posteriors: Mapping[str, Mapping[str, np.ndarray]],
        columns: range,
    ) -> None:
        self.alignment, self.columns, self.sheet = alignment, columns, Sheet()
        self.tracks, self.posteriors = dict(list(tracks.items())[:MOST_TRACKS]), posteriors
        self.blanks = alignment.gaps + NO_DATA
        tree = alignment.tree
        self.nodes = lined_nodes(tree, alignment.rows) if tree and len(tree) > 1 else []
        self.names = list(dict.fromkeys([*(tree.display_names[node] for node in self.nodes if tree), *alignment.rows]))
        self.is_named = len(self.names) <= _MOST_NAMED_ROWS
        self.line = LETTER_HEIGHT if self.is_named else _UNNAMED_HEIGHT / len(self.names)
        self.keys = {tag: label_key(row, "".join(posteriors.get(tag, ""))) for tag, row in alignment.gc.items()}

        lines = len(self.names) + min(len(self.keys), _MOST_ANNOTATION_ROWS)
        self.pitch = lines * LETTER_HEIGHT + (len(self.tracks) + len(posteriors)) * TRACK_PITCH + 0.55
        blocks = math.ceil(len(columns) / _BLOCK_COLUMNS)
        self.has_letters = self.is_named and blocks * self.pitch <= _PAGE_HEIGHT
        # Blocks of whole codons.
        self.block_columns = 3 * math.ceil(len(columns) / blocks / 3) if self.has_letters else len(columns)
        self.tags = [tag for tag, key in self.keys.items() if key or self.has_letters][:_MOST_ANNOTATION_ROWS]
        self.shows_residues = self.has_letters or len(columns) <= _MOST_COLOURED_COLUMNS
        hidden = [tag for tag in self.keys if tag not in self.tags] + list(tracks)[MOST_TRACKS:]
        self.note = f"without {some_of(map(plain, hidden), 3)}" * bool(hidden)

    @cached_property
    def residue_key(self) -> Key:
        return residue_key(self.alignment)

    def _colours(self, key: Key) -> dict[str, str]:
        return {plain(name): lighter(colour) if self.has_letters else colour for name, (_, colour) in key.items()}

    def _grid(self, block: range, is_lower: bool) -> np.ndarray:
        rows = (self.alignment.rows.get(name, "")[block.start : block.stop].ljust(len(block)) for name in self.names)
        return as_grid([row.lower() if is_lower and row.isascii() else row for row in rows])

    def _image(self, block: range) -> np.ndarray:
        """Each pixel stands for up to a bin of columns. They are painted a slab at a time, to bound the memory."""
        step = math.ceil(len(block) / MOST_BINS)
        slab = step * max(1_000_000 // (len(self.names) * step), 1)
        return np.hstack([_squeezed(self._pixels(block[k : k + slab]), step) for k in range(0, len(block), slab)])

    def _pixels(self, block: range) -> np.ndarray:
        grid, blanks = self._grid(block, is_lower=True), self.blanks + " "
        if self.shows_residues:
            return painted(grid, self.residue_key, blanks, self.has_letters)
        colours = np.array([to_rgb(colour) for colour in (*_AGREEMENT.values(), "white")], np.float32)
        return colours[np.where(np.isin(grid, as_grid([blanks])), 2, grid != consensus(grid, blanks))]

    def _span(self, block: range) -> tuple[float, float]:
        return self.alignment.first_column + block.start + 0.5, self.alignment.first_column + block.stop + 0.5

    def _show(self, axes: Axes, image: np.ndarray, block: range) -> None:
        left, right = self._span(block)
        # The last bin may be short.
        reach = left + image.shape[1] * math.ceil(len(block) / MOST_BINS)
        axes.imshow(image, aspect="auto", interpolation="none", extent=(left, reach, len(image) - 0.5, -0.5))
        axes.set_xlim(left, right)

    def _draw_rows(self, block: range, top: float, width: float) -> Axes:
        axes = self.sheet.panel(0, top, width, len(self.names) * self.line)
        self._show(axes, self._image(block), block)
        axes.set_yticks([])
        axes.spines[:].set_visible(False)
        axes.xaxis.tick_top()
        number_positions(axes.xaxis, width * 1.5)
        if self.has_letters:
            draw_letters(axes, self._grid(block, is_lower=False), self._span(block)[0] + 0.5, blanks=self.blanks)
        for k, name in enumerate(self.names if self.is_named else ()):
            write(axes, -0.06 / width, k, plain(name, 32), ha="right", transform=axes.get_yaxis_transform())
        return axes

    def _draw_annotation(self, tag: str, block: range, top: float, width: float) -> Axes:
        axes = self.sheet.panel(0, top, width, LETTER_HEIGHT, bare=True)
        grid = as_grid([self.alignment.gc[tag][block.start : block.stop]])
        image = painted(grid, self.keys[tag], UNLABELLED, self.has_letters)
        self._show(axes, _squeezed(image, math.ceil(len(block) / MOST_BINS)), block)
        if self.has_letters:
            draw_letters(axes, grid, self._span(block)[0] + 0.5, blanks=UNLABELLED)
        elif self.keys[tag]:
            colours = self._colours(self.keys[tag])
            ends = list(colours.items())[:: len(colours) - 1] if len(colours) > 5 and "".join(colours).isdigit() else ()
            colours = dict(ends) or colours
            add_key(axes, colours, loc="center left", bbox_to_anchor=(1, 0.5), ncols=len(colours))
        write(axes, -0.06 / width, 0.5, plain(tag, 32), ha="right", style="italic", transform=axes.transAxes)
        return axes

    def _binned(self, values: np.ndarray, block: range) -> Bins:
        positions = self.alignment.first_column + np.arange(block.start, block.stop)
        return Bins().add(positions, values[block.start : block.stop])

    def _draw_posteriors(self, axes: Axes, tag: str, block: range) -> None:
        """The labels' posteriors, stacked. Those with no colour of their own go on top, in grey."""
        posteriors, key = self.posteriors[tag], self.keys.get(tag) or label_key("", "".join(self.posteriors[tag]))
        floor, nothing = np.zeros(1), np.zeros(self.alignment.width)
        rest = "".join(set(posteriors) - {mark for marks, _ in key.values() for mark in marks})
        for marks, colour in [*key.values(), (rest, FAINT)]:
            bins = self._binned(sum((posteriors[mark] for mark in marks if mark in posteriors), nothing), block)
            below = np.broadcast_to(floor, bins.means.shape)
            floor = below + np.nan_to_num(bins.means)
            shade = lighter(colour) if self.has_letters and colour != FAINT else colour
            axes.stairs(floor, bins.edges, baseline=below, fill=True, color=shade, linewidth=0)
        axes.set(ylim=(0, 1), yticks=(0, 1))
        if self.has_letters and block.start == self.columns.start:
            add_key(axes, self._colours(key), ncols=math.ceil(len(key) / 3))

    def _draw_block(self, block: range, top: float) -> tuple[Axes, float]:
        width = len(block) * LETTER_WIDTH if self.has_letters else min(_STRIP_WIDTH, max(len(block) * LETTER_WIDTH, 2))
        rows = self._draw_rows(block, top, width)
        top += len(self.names) * self.line + 0.06
        for tag in self.tags:
            self._draw_annotation(tag, block, top, width)
            top += LETTER_HEIGHT + 0.02
        top += 0.1
        for tag in self.posteriors:
            self._draw_posteriors(axes := track_axes(self.sheet, top, width, f"P({tag})"), tag, block)
            axes.set_xlim(self._span(block))
            top += TRACK_PITCH
        for name, values in self.tracks.items():
            axes, bins = track_axes(self.sheet, top, width, name), self._binned(values, block)
            draw_track(axes, bins, value_range(values[self.columns.start : self.columns.stop]))
            axes.set_xlim(self._span(block))
            if bins.size > 1 and name == list(self.tracks)[-1]:
                axes.set_xlabel(binning_note(bins.size))
            top += TRACK_PITCH
        return rows, top + 0.3

    def _draw_tree(self) -> None:
        names = max(text_width(plain(name, 32), NORMAL) for name in self.names) * 1.04 if self.is_named else 0
        axes = self.sheet.panel(-names - 0.12 - _TREE_WIDTH, 0, _TREE_WIDTH, len(self.names) * self.line, bare=True)
        axes.set_ylim(len(self.names) - 0.5, -0.5)
        assert self.alignment.tree
        draw_tree(axes, self.alignment.tree, self.nodes, self.line)

    def _draw_heading(self) -> None:
        alignment, columns = self.alignment, self.columns
        facts = [plural(len(alignment.rows), "row"), plural(alignment.width, "column")]
        if len(columns) < alignment.width:
            facts[1] = f"{len(columns):,} of {facts[1]}"
        if alignment.locus:
            first, last = alignment.boundaries[[columns.start, columns.stop]].tolist()
            facts.append(f"positions {first + 1:,} to {last:,} of {plain(alignment.locus.reference)}")
        axes = self.sheet.panel(0, -0.7, 0.1, 0.4, bare=True)
        write(axes, 0, 0.85, plain(alignment.name, 80), LARGE)
        write(axes, 0, 0.35, ", ".join(filter(None, [*facts, self.note])), SMALL)

    def figure(self) -> Figure:
        top = 0.0
        for start in range(0, len(self.columns), self.block_columns):
            rows, top = self._draw_block(self.columns[start : start + self.block_columns], top)
            if not start and not (self.has_letters and "A" in self.residue_key):  # or else the letters are the key
                colours = self._colours(self.residue_key) if self.shows_residues else _AGREEMENT
                is_low = len(self.names) < len(colours) + 1
                add_key(
                    rows, colours, loc="lower left" if is_low else "upper left", bbox_to_anchor=(1, int(not is_low))
                )
        if self.nodes:
            self._draw_tree()
        self._draw_heading()
        return self.sheet.trimmed()


def _squeezed(image: np.ndarray, step: int) -> np.ndarray:
    """The mean of each `step` columns of pixels."""
    starts = np.arange(0, image.shape[1], step)
    return np.clip(np.add.reduceat(image, starts, axis=1) / np.diff([*starts, image.shape[1]])[:, None], 0, 1)


def draw_alignment(
    alignment: Alignment,
    tracks: Mapping[str, np.ndarray],
    posteriors: Mapping[str, Mapping[str, np.ndarray]],
    columns: tuple[int, int] | None = None,
) -> Figure:
    """`posteriors` are by row and then by label."""
    start, end = columns or (0, alignment.width)
    if not 0 <= start < min(end, alignment.width):
        which = f"{alignment.width:,} columns, and none of those asked for" if columns else "no columns"
        raise AlignmentError(f"{alignment.name} has {which}", alignment.origin)
    return _Drawing(alignment, tracks, posteriors, range(start, min(end, alignment.width))).figure()
