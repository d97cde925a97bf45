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
from xrate.model.text import code_points
from xrate.model.tree import Tree
from xrate.report.drawing.bins import MOST_BINS, Bins
from xrate.report.drawing.letters import (
    BASE_KEY,
    LETTER_HEIGHT,
    LETTER_WIDTH,
    Key,
    Paint,
    as_grid,
    consensus,
    draw_letters,
    label_key,
    lighter,
    painted,
    residue_key,
)
from xrate.report.drawing.sheet import (
    FAINT,
    INK,
    LARGE,
    NORMAL,
    SILVER,
    SMALL,
    Sheet,
    add_key,
    plain,
    text_width,
    write,
)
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

_MOST_BLOCK_COLUMNS = 102
_MOST_COLOURED_COLUMNS = 600
_MOST_NAMED_ROWS = 80
_MOST_ANNOTATION_ROWS = 12
_MOST_DIGITS_IN_KEY = 5
_MOST_LETTERS_AT_ONCE = 1_000_000
_LONGEST_NAME = 32

# In inches.
_STRIP_WIDTH = 9.0
_TREE_WIDTH = 1.2
_PAGE_HEIGHT = 14.0
_UNNAMED_ROWS_HEIGHT = 5.0
_NAME_GAP = 0.06

_AGREEMENT_KEY = {"as the consensus": SILVER, "differs": INK}


def _columns_per_pixel(block: range) -> int:
    return math.ceil(len(block) / MOST_BINS)


def _squeezed(image: np.ndarray, step: int) -> np.ndarray:
    """The mean of each `step` columns of pixels."""
    starts = np.arange(0, image.shape[1], step)
    widths = np.diff(starts, append=image.shape[1])
    sums = np.add.reduceat(image, starts, axis=1)
    return np.clip(sums / widths[:, None], 0, 1)


def _agreement_image(grid: np.ndarray, blanks: str) -> np.ndarray:
    image = np.full((*grid.shape, 3), to_rgb(_AGREEMENT_KEY["as the consensus"]), np.float32)
    image[grid != consensus(grid, blanks)] = to_rgb(_AGREEMENT_KEY["differs"])
    image[np.isin(grid, code_points(blanks))] = to_rgb("white")
    return image


def _without_middle_digits(colours: dict[str, str]) -> dict[str, str]:
    """The two ends are key enough for a long scale."""
    names = list(colours)
    if len(names) > _MOST_DIGITS_IN_KEY and "".join(names).isdigit():
        return {name: colours[name] for name in (names[0], names[-1])}
    return colours


class _Drawing:
    """Letters are shown, in blocks, if they fit on a page. Otherwise the columns are squeezed into one strip."""

    def __init__(
        self,
        alignment: Alignment,
        tracks: Mapping[str, np.ndarray],
        posteriors: Mapping[str, Mapping[str, np.ndarray]],
        columns: range,
    ) -> None:
        self.sheet = Sheet()
        self.alignment = alignment
        self.columns = columns
        self.posteriors = posteriors
        self.tracks = dict(list(tracks.items())[:MOST_TRACKS])
        self.blanks = alignment.gaps + NO_DATA

        # Rows come in the order of the tree, and then any that are not in it.
        self.lined_nodes: list[int] = []
        in_tree = []
        if alignment.tree and len(alignment.tree) > 1:
            self.lined_nodes = lined_nodes(alignment.tree, alignment.rows)
            in_tree = [alignment.tree.display_names[node] for node in self.lined_nodes]
        self.names = list(dict.fromkeys([*in_tree, *alignment.rows]))
        self.shows_names = len(self.names) <= _MOST_NAMED_ROWS
        self.line_height = LETTER_HEIGHT if self.shows_names else _UNNAMED_ROWS_HEIGHT / len(self.names)
        self.rows_height = len(self.names) * self.line_height

        lines = len(self.names) + min(len(alignment.gc), _MOST_ANNOTATION_ROWS)
        block_height = lines * LETTER_HEIGHT + (len(self.tracks) + len(posteriors)) * TRACK_PITCH + 0.55
        block_count = math.ceil(len(columns) / _MOST_BLOCK_COLUMNS)
        self.shows_letters = self.shows_names and block_count * block_height <= _PAGE_HEIGHT
        self.colours_residues = self.shows_letters or len(columns) <= _MOST_COLOURED_COLUMNS
        self.block_columns = len(columns)
        if self.shows_letters:
            self.block_columns = 3 * math.ceil(len(columns) / block_count / 3)  # whole codons

        # Without letters, an annotation row can be read only by its colours.
        self.label_colours: dict[str, str] = {}
        self.label_keys = {
            tag: label_key(row, "".join(posteriors.get(tag, "")), self.label_colours)
            for tag, row in alignment.gc.items()
        }
        readable_tags = [tag for tag, key in self.label_keys.items() if key or self.shows_letters]
        self.tags = readable_tags[:_MOST_ANNOTATION_ROWS]
        self.left_out = [tag for tag in alignment.gc if tag not in self.tags] + list(tracks)[MOST_TRACKS:]

    @cached_property
    def residue_key(self) -> Key:
        return residue_key(self.alignment)

    def _shade(self, colour: str) -> str:
        return lighter(colour) if self.shows_letters else colour

    def _legend(self, key: Key) -> dict[str, str]:
        return {plain(name): self._shade(paint.colour) for name, paint in key.items()}

    def _row_texts(self, block: range) -> list[str]:
        """A leaf that has no row gets spaces."""
        rows = [self.alignment.rows.get(name, "") for name in self.names]
        return [row[block.start : block.stop].ljust(len(block)) for row in rows]

    def _pixels(self, block: range) -> np.ndarray:
        """One for each letter. Outside ASCII, a change of case may change a row's length."""
        grid = as_grid([row.lower() if row.isascii() else row for row in self._row_texts(block)])
        blanks = self.blanks + " "
        if self.colours_residues:
            return painted(grid, self.residue_key, blanks, is_light=self.shows_letters)
        return _agreement_image(grid, blanks)

    def _image(self, block: range) -> np.ndarray:
        """The rows are painted a slab of columns at a time, to bound the memory."""
        step = _columns_per_pixel(block)
        slab_pixels = max(_MOST_LETTERS_AT_ONCE // (len(self.names) * step), 1)
        slab_columns = step * slab_pixels
        slabs = [block[start : start + slab_columns] for start in range(0, len(block), slab_columns)]
        return np.hstack([_squeezed(self._pixels(slab), step) for slab in slabs])

    def _first_number(self, block: range) -> int:
        """Of the block's first column, on an axis that counts from 1."""
        return self.alignment.first_column + block.start + 1

    def _x_limits(self, block: range) -> tuple[float, float]:
        left = self._first_number(block) - 0.5
        return left, left + len(block)

    def _show_image(self, axes: Axes, image: np.ndarray, block: range) -> None:
        left, right = self._x_limits(block)
        # The last pixel may stand for fewer columns, and so reach beyond the axes.
        image_right = left + image.shape[1] * _columns_per_pixel(block)
        axes.imshow(image, aspect="auto", interpolation="none", extent=(left, image_right, len(image) - 0.5, -0.5))
        axes.set_xlim(left, right)

    def _draw_rows(self, block: range, top: float, width: float) -> None:
        axes = self.sheet.panel(0, top, width, self.rows_height)
        self._show_image(axes, self._image(block), block)
        axes.set_yticks([])
        axes.spines[:].set_visible(False)
        axes.xaxis.tick_top()
        number_positions(axes.xaxis, width * 1.5)
        if self.shows_letters:
            draw_letters(axes, as_grid(self._row_texts(block)), self._first_number(block), blanks=self.blanks)
        if self.shows_names:
            beside_row = axes.get_yaxis_transform()
            for line, name in enumerate(self.names):
                write(axes, -_NAME_GAP / width, line, plain(name, _LONGEST_NAME), ha="right", transform=beside_row)
        if block.start == self.columns.start:
            self._add_residue_key(axes)

    def _add_residue_key(self, axes: Axes) -> None:
        if self.shows_letters and self.residue_key is BASE_KEY:
            return  # each letter has a colour of its own, so the letters are the key
        colours = self._legend(self.residue_key) if self.colours_residues else _AGREEMENT_KEY
        if len(self.names) > len(colours):
            add_key(axes, colours)
        else:
            # A key that is taller than the rows rises above them, clear of the keys below.
            add_key(axes, colours, loc="lower left", bbox_to_anchor=(1, 0))

    def _draw_annotation(self, tag: str, block: range, top: float, width: float) -> None:
        axes = self.sheet.panel(0, top, width, LETTER_HEIGHT, bare=True)
        key = self.label_keys[tag]
        grid = as_grid([self.alignment.gc[tag][block.start : block.stop]])
        image = painted(grid, key, UNLABELLED, is_light=self.shows_letters)
        self._show_image(axes, _squeezed(image, _columns_per_pixel(block)), block)
        if self.shows_letters:
            draw_letters(axes, grid, self._first_number(block), blanks=UNLABELLED)
        else:
            colours = _without_middle_digits(self._legend(key))
            add_key(axes, colours, loc="center left", bbox_to_anchor=(1, 0.5), ncols=len(colours))
        name = plain(tag, _LONGEST_NAME)
        write(axes, -_NAME_GAP / width, 0.5, name, ha="right", style="italic", transform=axes.transAxes)

    def _binned(self, values: np.ndarray, block: range) -> Bins:
        positions = self.alignment.first_column + np.arange(block.start, block.stop)
        return Bins().add(positions, values[block.start : block.stop])

    def _draw_posteriors(self, tag: str, block: range, top: float, width: float) -> None:
        """The labels' posteriors, stacked. Those with no colour of their own go on top, in grey."""
        axes = track_axes(self.sheet, top, width, f"P({tag})")
        posteriors = self.posteriors[tag]
        key = self.label_keys.get(tag) or label_key("", "".join(posteriors), self.label_colours)
        layers = [Paint(paint.letters, self._shade(paint.colour)) for paint in key.values()]
        coloured = "".join(layer.letters for layer in layers)
        layers.append(Paint("".join(label for label in posteriors if label not in coloured), FAINT))

        floor = np.zeros(1)
        for layer in layers:
            total = np.zeros(self.alignment.width)
            for label in layer.letters:
                total += posteriors.get(label, 0.0)
            bins = self._binned(total, block)
            ceiling = floor + np.nan_to_num(bins.means)
            baseline = np.broadcast_to(floor, ceiling.shape)
            axes.stairs(ceiling, bins.edges, baseline=baseline, fill=True, color=layer.colour, linewidth=0)
            floor = ceiling
        axes.set(xlim=self._x_limits(block), ylim=(0, 1), yticks=(0, 1))
        if self.shows_letters and block.start == self.columns.start:
            add_key(axes, self._legend(key), ncols=math.ceil(len(key) / 3))

    def _draw_track(self, name: str, block: range, top: float, width: float) -> None:
        axes = track_axes(self.sheet, top, width, name)
        values = self.tracks[name]
        bins = self._binned(values, block)
        draw_track(axes, bins, value_range(values[self.columns.start : self.columns.stop]))
        axes.set_xlim(self._x_limits(block))
        is_lowest = name == list(self.tracks)[-1]
        if is_lowest and bins.size > 1:
            axes.set_xlabel(binning_note(bins.size))

    def _draw_block(self, block: range, top: float) -> float:
        """Returns the top of the next block."""
        width = len(block) * LETTER_WIDTH
        if not self.shows_letters:
            width = float(np.clip(width, 2, _STRIP_WIDTH))
        self._draw_rows(block, top, width)
        top += self.rows_height + 0.06
        for tag in self.tags:
            self._draw_annotation(tag, block, top, width)
            top += LETTER_HEIGHT + 0.02
        top += 0.1
        for tag in self.posteriors:
            self._draw_posteriors(tag, block, top, width)
            top += TRACK_PITCH
        for name in self.tracks:
            self._draw_track(name, block, top, width)
            top += TRACK_PITCH
        return top + 0.3

    def _draw_tree(self, tree: Tree) -> None:
        names_width = 0.0
        if self.shows_names:
            names_width = 1.04 * max(text_width(plain(name, _LONGEST_NAME), NORMAL) for name in self.names)
        left = -names_width - 2 * _NAME_GAP - _TREE_WIDTH
        axes = self.sheet.panel(left, 0, _TREE_WIDTH, self.rows_height, bare=True)
        axes.set_ylim(len(self.names) - 0.5, -0.5)
        draw_tree(axes, tree, self.lined_nodes, self.line_height)

    def _draw_heading(self) -> None:
        alignment = self.alignment
        column_count = plural(alignment.width, "column")
        if len(self.columns) < alignment.width:
            column_count = f"{len(self.columns):,} of {column_count}"
        facts = [plural(len(alignment.rows), "row"), column_count]
        if alignment.locus:
            start, end = alignment.boundaries[[self.columns.start, self.columns.stop]].tolist()
            facts.append(f"positions {start + 1:,} to {end:,} of {plain(alignment.locus.reference)}")
        if self.left_out:
            facts.append(f"without {some_of(map(plain, self.left_out), 3)}")
        axes = self.sheet.panel(0, -0.7, 0.1, 0.4, bare=True)
        write(axes, 0, 0.85, plain(alignment.name, 80), LARGE)
        write(axes, 0, 0.35, ", ".join(facts), SMALL)

    def figure(self) -> Figure:
        top = 0.0
        for start in range(0, len(self.columns), self.block_columns):
            top = self._draw_block(self.columns[start : start + self.block_columns], top)
        if self.alignment.tree and self.lined_nodes:
            self._draw_tree(self.alignment.tree)
        self._draw_heading()
        return self.sheet.trimmed()


def draw_alignment(
    alignment: Alignment,
    tracks: Mapping[str, np.ndarray],
    posteriors: Mapping[str, Mapping[str, np.ndarray]],
    columns: tuple[int, int] | None = None,
) -> Figure:
    """`posteriors` are by row and then by label."""
    start, end = columns or (0, alignment.width)
    end = min(end, alignment.width)
    if not 0 <= start < end:
        has = f"{alignment.width:,} columns, and none of those asked for" if columns else "no columns"
        raise AlignmentError(f"{alignment.name} has {has}", alignment.origin)
    return _Drawing(alignment, tracks, posteriors, range(start, end)).figure()
