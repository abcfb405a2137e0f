"""What is measured once for a scan, on a sample of its windows: frame, line width, colours and noise."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import shapely

from layermill.errors import OptionError
from layermill.gis.georef.grid import Grid
from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane
from layermill.gis.raster.image import Raster
from layermill.gis.raster.pictures import Picture, true_colour
from layermill.gis.tiles import Window, sample_tiles, tiles
from layermill.water.sheet.ink import BLUE_STEPS, Inks, descreened
from layermill.water.sheet.morphology import closed, dilated, eroded
from layermill.water.sheet.overview import Overview
from layermill.water.sheet.palette import Clustering, Palette, paper_colour

_SAMPLES = 72
_SAMPLE_SIDE_PX = 192
_RIM_SHARE = 0.08
_SMALLEST_SHEET_PX = 600
_WHITE = 247
_BLUE_LEAD = 50
_LINE_WIDTH_RANGE_PX = (1.5, 16.0)

# The noise level is a little above the blueness that nearly all land stays below, within these bounds.
_NOISE_PERCENTILE = 99.5
_NOISE_MARGIN = 1.25
_LEAST_NOISE = 0.04
_MOST_NOISE = 0.14
# Hairlines may be too few for a colour cluster. A sheet has blue if they cover this share of it.
_BLUE_LINE_SHARE = 0.002
# A stamp or a lone pond touches at most so many sample windows. Streams reach more, if there are enough.
_WINDOWS_OF_ONE_PLACE = 4
_FEWEST_WINDOWS = 20

#: A window's uint8 (3, rows, columns) colours, and which of its pixels are valid.
Sample = tuple[np.ndarray, np.ndarray]


class Noise(NamedTuple):
    """The blueness, as a tint and as a line, that a sheet's land seldom reaches. See `Inks`."""

    tint: int
    line: int


@dataclass(frozen=True)
class Sheet:
    """A scan and its measurements.

    Attributes
    ----------
    whole : Picture
        The scan with its margin.
    picture : Picture
        The map alone: pixels outside the frame are missing.
    grid : Grid
        Where the scan lies.
    frame : (4, 2) array or None
        The neatline's corners in pixels, clockwise from the top left, if one was found.
    line_width : float
        The usual width of a printed line, in pixels. All other lengths are multiples of it.
    palette : Palette
        The paper's colour and the colour clusters.
    noise : Noise
        How blue the land gets.
    grey : bool
        Whether the scan has no colour.
    has_blue_lines : bool
        Whether it shows lines that are clearly bluer than their background.
    is_blue_rare : bool
        Whether no more than one place of a large map shows any blue.
    """

    whole: Picture
    picture: Picture
    grid: Grid
    frame: np.ndarray | None
    line_width: float
    palette: Palette
    noise: Noise
    grey: bool
    has_blue_lines: bool
    is_blue_rare: bool

    @property
    def name(self) -> str:
        """What messages call the scan."""
        return self.whole.raster.name

    @property
    def stem(self) -> str:
        """What prompts and sheet indexes call the scan."""
        paths = self.whole.raster.paths
        return paths[0].stem if paths else "scan"

    @cached_property
    def extent(self) -> shapely.Polygon:
        """The map's outline in pixels."""
        height, width = self.grid.shape
        whole = shapely.box(0, 0, width, height)
        return whole if self.frame is None else whole & shapely.Polygon(self.frame)

    @cached_property
    def bounds(self) -> Window:
        """The smallest window that holds the map."""
        left, top, right, bottom = self.extent.bounds
        return Window(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))

    @property
    def shows_blue(self) -> bool:
        """Whether there is blue enough for a colour cluster, or in lines."""
        return bool(self.palette.blue.any()) or self.has_blue_lines

    @property
    def lacks_blue(self) -> bool:
        """Whether the map was printed without blue. A small crop may only have missed the water."""
        is_large = math.prod(self.bounds.shape) >= _SMALLEST_SHEET_PX**2
        return self.grey or (is_large and not self.shows_blue)

    def read(self, window: Window) -> Sample:
        """Read a window of the map, with the paper's colour where pixels are missing."""
        rgb, valid = self.picture.planes(window)
        if not valid.all():
            np.copyto(rgb, self.palette.paper[:, None, None], where=~valid)
        return rgb, valid

    def cluster_index(self, number: int) -> int:
        """Turn a cluster's number, as the user gives it, into its index in the palette."""
        count = len(self.palette.shares)
        if not 1 <= number <= count:
            raise OptionError(
                f"{self.name} has no cluster {number}. Choose from 1 to {count}, which `report` shows."
            )
        return int(number) - 1


def measure_sheet(
    raster: Raster, clustering: Clustering, runner: Runner, frame: np.ndarray | None = None
) -> Sheet:
    """Measure a scan, from a sample of its windows.

    Parameters
    ----------
    raster : Raster
        The scan.
    clustering : Clustering
        How to cluster its colours.
    runner : Runner
        Threads and progress.
    frame : (4, 2) array, optional
        From `find_frame`. What lies outside it is left out.

    Returns
    -------
    Sheet
        The scan with its measurements.
    """
    runner.report("Measuring the sheet", 0)
    whole = true_colour(raster)
    picture = whole if frame is None else _inside(whole, frame)
    # Without a frame, the rim may be the scanner's lid. A small picture needs it for its rarer inks.
    inner = _samples(picture, frame, _RIM_SHARE, runner)
    needs_rim = frame is None and len(tiles(raster.shape, _SAMPLE_SIDE_PX)) <= 2 * _SAMPLES
    samples = _samples(picture, frame, 0, runner) if needs_rim else inner
    line_width = _line_width(samples, runner)
    smooth = _descreened(samples, line_width, runner)
    paper = paper_colour(_pixels(_descreened(inner, line_width, runner) if needs_rim else smooth, step=3))
    pixels = _pixels(samples if clustering.plain_rgb else smooth, step=1)
    palette = Palette.of(pixels, paper, clustering)
    noise, has_blue_lines, blue_windows = _noise_and_blue(samples, palette, line_width, runner)
    is_blue_rare = len(samples) >= _FEWEST_WINDOWS and blue_windows <= _WINDOWS_OF_ONE_PLACE
    inks = palette, noise, _is_grey(pixels), has_blue_lines, is_blue_rare
    return Sheet(whole, picture, raster.grid, frame, line_width, *inks)


def has_white_paper(overview: Overview) -> bool:
    """Tell whether white is a scan's paper, and so no collar: little else is light without being blue."""
    red, _, blue = pixels = overview.samples.astype(int)
    darkest = pixels.min(axis=0)
    is_white = darkest >= _WHITE
    is_other_paper = ~is_white & (darkest > 100) & (blue < red + 10)
    return bool(is_white.any() and is_other_paper.sum() < max(0.4 * np.sum(~is_white), 0.1 * len(red)))


def _inside(picture: Picture, frame: np.ndarray) -> Picture:
    raster = picture.raster
    outline = shapely.Polygon(frame)
    inside = Computed(raster.shape, partial(_within, outline, shape_mask([outline], raster.shape)))
    return replace(picture, raster=raster.restricted(inside))


def _within(frame: shapely.Polygon, drawn: Plane, window: Window) -> np.ndarray:
    """Which pixels of a window lie in the frame. Most windows do so wholly, and need no drawing."""
    if frame.contains(shapely.box(window.left, window.top, window.right, window.bottom)):
        return np.ones(window.shape, bool)
    return drawn[window.slices]


def _samples(picture: Picture, frame: np.ndarray | None, rim_share: float, runner: Runner) -> list[Sample]:
    """Windows from all over the map. Without a frame, `rim_share` of each side is left out."""
    shape = picture.raster.shape
    size = np.array(shape[::-1])
    rim = np.floor(size * rim_share)
    corners = np.array([rim, size - rim]) if frame is None else frame.clip(0, size)
    left, top = corners.min(axis=0).astype(int).tolist()
    right, bottom = corners.max(axis=0).astype(int).tolist()
    windows = sample_windows(Window(top, left, bottom, right), _SAMPLE_SIDE_PX, _SAMPLES)
    samples = [(rgb, valid) for rgb, valid in runner.pipeline(picture.planes, windows) if valid.any()]
    if len(samples) >= len(windows) / 3:
        return samples
    # Most of the scan is missing, so look for the parts that are not.
    windows = [tile for tile in tiles(shape, _SAMPLE_SIDE_PX) if picture.raster.valid[tile.slices].any()]
    step = len(windows) // _SAMPLES + 1
    return [picture.planes(window) for window in windows[::step]]


def sample_windows(bounds: Window, side: int, count: int) -> list[Window]:
    """Spread up to `count` square windows of `side` pixels over part of a scan."""
    top, left = bounds.top, bounds.left
    return [
        Window(top + tile.top, left + tile.left, top + tile.bottom, left + tile.right)
        for tile in sample_tiles(bounds.shape, side, count)
    ]


def _descreened(samples: list[Sample], line_width: float, runner: Runner) -> list[Sample]:
    return list(runner.pipeline(lambda sample: (descreened(sample[0], line_width), sample[1]), samples))


def _pixels(samples: list[Sample], step: int) -> np.ndarray:
    """Every `step`th valid pixel as (3, n), if possible without those that border on missing ones."""
    inner = [(rgb, valid if valid.all() else eroded(valid, 3)) for rgb, valid in samples]
    if any(valid.any() for _, valid in inner):
        samples = inner
    whole = (rgb.reshape(3, -1) if valid.all() else rgb[:, valid] for rgb, valid in samples)
    return np.hstack([pixels[:, ::step] for pixels in whole])


def _line_width(samples: list[Sample], runner: Runner) -> float:
    """The median width of the dark strokes, in pixels: twice a stroke's area over its outline."""
    measured = [each for each in runner.pipeline(_width_and_outline, samples) if each]
    widths, outlines = np.reshape(measured, (-1, 2)).T
    median = np.quantile(widths, 0.5, weights=outlines, method="inverted_cdf") if measured else 2
    return round(float(np.clip(median, *_LINE_WIDTH_RANGE_PX)), 2)


def _width_and_outline(sample: Sample) -> tuple[float, float] | None:
    """The width of a window's dark strokes and their number of pixel edges, if they can tell anything."""
    rgb, valid = sample
    strokes = _dark_strokes(rgb, valid)
    pixel_edges = np.count_nonzero(np.diff(strokes, axis=0)) + np.count_nonzero(np.diff(strokes, axis=1))
    # Where the only strokes are blue, they may be rivers of any width.
    if pixel_edges <= 20 or rgb[2][strokes].mean() - rgb[0][strokes].mean() >= _BLUE_LEAD:
        return None
    outline = pixel_edges * np.pi / 4  # a staircase is 4 / π times as long as the curve it follows
    return float(2 * np.count_nonzero(strokes) / outline), float(pixel_edges)


def _dark_strokes(rgb: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The window's darker strokes, out to half their darkness, from a black top-hat transform."""
    green = np.where(valid, rgb[1], np.uint8(255))
    darkness = closed(green, 12) - green
    peak = dilated(darkness, 2)
    is_dark = peak > max(0.55 * darkness.max(), 40)
    return is_dark & (darkness > peak // 2) & eroded(valid, 2)


def _noise_and_blue(
    samples: list[Sample], palette: Palette, line_width: float, runner: Runner
) -> tuple[Noise, bool, int]:
    """The land's blueness, whether there are blue lines, and how many of the windows show blue."""

    def counts(sample: Sample) -> tuple[list[np.ndarray], float, float]:
        """The histograms of the land's blueness, the share of blue lines, and that of all blue."""
        rgb, valid = sample
        inks = Inks.of(np.where(valid, rgb, palette.paper[:, None, None]), palette.paper, line_width)
        lines = inks.line > _MOST_NOISE * BLUE_STEPS
        water = palette.pixels_in(palette.blue, inks.rgb) | lines
        land = valid & ~dilated(water, round(2 * line_width))
        histograms = [np.bincount(each[land], minlength=256) for each in (inks.tint, inks.line)]
        return histograms, lines.mean(), water.mean()

    counted = runner.local.map(counts, samples, "Measuring the sheet")
    histograms, line_shares, blue_shares = zip(*counted, strict=True)
    cumulative = np.sum(histograms, axis=0).cumsum(axis=1)
    percentiles = (cumulative < cumulative[:, -1:] * _NOISE_PERCENTILE / 100).sum(axis=1)
    least = _LEAST_NOISE * (palette.contrast * BLUE_STEPS)
    tint, line = np.clip(percentiles * _NOISE_MARGIN, least, _MOST_NOISE * BLUE_STEPS)
    blue_windows = sum(bool(share >= _BLUE_LINE_SHARE) for share in blue_shares)
    return Noise(int(tint), int(line)), bool(np.mean(line_shares) >= _BLUE_LINE_SHARE), blue_windows


def _is_grey(pixels: np.ndarray) -> bool:
    return bool(np.ptp(pixels, axis=0).max() < 6)
