"""What is measured once for a scan, on a sample of its windows: frame, line width, colours and noise."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from layermill.gis.georef.grid import Grid
from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.pictures import Picture, true_colour
from layermill.gis.raster.reader import Raster
from layermill.gis.tiles import Window, sample_tiles, tiles
from layermill.water.sheet.frame import find_frame
from layermill.water.sheet.ink import BLUE_STEPS, Inks, descreened
from layermill.water.sheet.morphology import closed, dilated, eroded
from layermill.water.sheet.palette import Palette, paper_colour

_SAMPLE_SIDE, _SAMPLES = 192, 72
_RIM = 0.08
_LINE_WIDTHS_PX = (1.5, 16.0)
_LIKELY_BLUENESS = (0.04, 0.14)
_NOISE_PERCENTILE = 99.5

Sample = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Sheet:
    """A scan and its measures. `picture` is missing outside the frame, and `whole` is not.

    `noise` holds the blueness, as a tint and as a line, that this sheet's land seldom reaches.
    """

    whole: Picture
    picture: Picture
    grid: Grid
    frame: np.ndarray | None
    line_width: float
    palette: Palette
    noise: tuple[int, int]
    grey: bool

    @property
    def name(self) -> str:
        return self.whole.raster.name

    @property
    def stem(self) -> str:
        """What prompts and sheet indexes call it."""
        paths = self.whole.raster.paths
        return paths[0].stem if paths else "scan"

    @property
    def extent(self) -> shapely.Polygon:
        """The map's outline in pixels."""
        whole = shapely.box(0, 0, *self.grid.shape[::-1])
        return whole if self.frame is None else whole & shapely.Polygon(self.frame)

    def read(self, window: Window) -> Sample:
        """uint8 (3, rows, columns) with paper where pixels are missing, and where they are not."""
        rgb, valid = self.picture.planes(window)
        if not valid.all():
            np.copyto(rgb, self.palette.paper[:, None, None], where=~valid)
        return rgb, valid


def measure_sheet(
    raster: Raster, runner: Runner, *, framed: bool, plain: bool, clusters: int, fuzziness: float, seed: int
) -> Sheet:
    runner.report("Measuring the sheet", 0)
    whole = picture = true_colour(raster)
    frame = find_frame(whole) if framed else None
    if frame is not None:
        picture = replace(
            whole, raster=whole.raster.restricted(shape_mask([shapely.Polygon(frame)], raster.shape))
        )
    # Without a frame, the rim may be the scanner's lid. A small picture needs it for its rarer inks.
    inner = _samples(picture, frame, _RIM)
    small = frame is None and len(tiles(raster.shape, _SAMPLE_SIDE)) <= 2 * _SAMPLES
    samples = _samples(picture, frame, 0) if small else inner
    width = line_width(samples)
    smooth = [(descreened(rgb, width), valid) for rgb, valid in samples]
    paper = paper_colour(
        _pixels([(descreened(rgb, width), valid) for rgb, valid in inner] if small else smooth, 3)
    )
    pixels = _pixels(samples if plain else smooth, 1)
    palette = Palette.of(pixels, paper, plain=plain, clusters=clusters, fuzziness=fuzziness, seed=seed)
    noise = _noise(samples, palette, width, runner)
    return Sheet(whole, picture, raster.grid, frame, width, palette, noise, _is_grey(pixels))


def _samples(picture: Picture, frame: np.ndarray | None, rim_share: float) -> list[Sample]:
    """Windows from all over the map. Without a frame, a share of each side is left out."""
    shape = picture.raster.shape
    rim = np.floor(np.multiply(shape, rim_share))[::-1]
    corners = np.array([rim, shape[::-1] - rim]) if frame is None else frame.clip(0, shape[::-1])
    (left, top), (right, bottom) = corners.min(axis=0).astype(int), corners.max(axis=0).astype(int)
    spread = sample_tiles((bottom - top, right - left), _SAMPLE_SIDE, _SAMPLES)
    moved = [Window(*np.add(window, (top, left, top, left)).tolist()) for window in spread]
    samples = [sample for window in moved if (sample := picture.planes(window))[1].any()]
    if len(samples) >= len(moved) / 3:
        return samples
    windows = [window for window in tiles(shape, _SAMPLE_SIDE) if picture.raster.valid[window.slices].any()]
    return [picture.planes(window) for window in windows[:: len(windows) // _SAMPLES + 1]]


def _pixels(samples: list[Sample], step: int) -> np.ndarray:
    inner = [(rgb, valid if valid.all() else eroded(valid, 3)) for rgb, valid in samples]
    chosen = inner if any(valid.any() for _, valid in inner) else samples
    return np.hstack([rgb.reshape(3, -1).compress(valid.ravel(), 1)[:, ::step] for rgb, valid in chosen])


def line_width(samples: list[Sample]) -> float:
    """The usual width of strokes at half their darkness: twice their area over their outline."""
    widths, outlines = [], []
    for rgb, valid in samples:
        green = np.where(valid, rgb[1], np.uint8(255))
        darkness = closed(green, 12) - green
        peak = dilated(darkness, 2)
        strokes = (darkness > peak // 2) & (peak > max(0.55 * darkness.max(), 40)) & eroded(valid, 2)
        steps = np.count_nonzero(strokes[1:] != strokes[:-1]) + np.count_nonzero(
            strokes[:, 1:] != strokes[:, :-1]
        )
        if steps > 20:
            widths.append(2 * np.count_nonzero(strokes) / (steps * np.pi / 4))
            outlines.append(steps)
    usual = np.quantile(widths, 0.5, weights=outlines, method="inverted_cdf") if widths else 2
    return round(float(np.clip(usual, *_LINE_WIDTHS_PX)), 2)


def _noise(samples: list[Sample], palette: Palette, width: float, runner: Runner) -> tuple[int, int]:
    def on_land(sample: Sample) -> np.ndarray:
        rgb, valid = sample
        inks = Inks.of(np.where(valid, rgb, palette.paper[:, None, None]), palette.paper, width)
        water = palette.shows(palette.blue, inks.rgb) | (inks.line > _LIKELY_BLUENESS[1] * BLUE_STEPS)
        land = valid & ~dilated(water, round(2 * width))
        return np.stack([np.bincount(blue[land], minlength=256) for blue in (inks.tint, inks.line)])

    below = np.sum(list(runner.local.map(on_land, samples, "Measuring the sheet")), axis=0).cumsum(axis=1)
    levels = (below < below[:, -1:] * _NOISE_PERCENTILE / 100).sum(axis=1) * 1.25
    tint, line = np.clip(levels, *np.multiply(_LIKELY_BLUENESS, (palette.contrast * BLUE_STEPS, BLUE_STEPS)))
    return int(tint), int(line)


def _is_grey(pixels: np.ndarray) -> bool:
    return bool(np.ptp(pixels, axis=0).max() < 6)
