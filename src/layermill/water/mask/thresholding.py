"""Thresholding a scan's blueness into a plane of `InkLevel`.

The thresholds follow each sheet's own noise and its water clusters. The factors between them are set by hand,
not fitted.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.tiles import Window
from layermill.water.sheet.ink import BLUE_STEPS, InkLevel, Inks
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.morphology import dilated, eroded, opened
from layermill.water.sheet.planes import by_tiles

_SURE_BLUENESS = 0.1
# Blur spreads ink. Its true edge is where blueness falls to these shares of a line's or an area's own.
_LINE_EDGE = 0.27
_AREA_EDGE = 0.7

# NumPy would widen an array that meets an IntEnum.
_FAINT = np.uint8(InkLevel.FAINT)
_LIKELY = np.uint8(InkLevel.LIKELY)


class _Thresholds(NamedTuple):
    """The blueness above which a pixel reaches each level, and the red below which it is inked at all."""

    inked_red: int
    faint: int
    likely_tint: int
    likely_line: int
    sure_tint: int
    sure_line: int


def ink_levels(sheet: Sheet, water_clusters: np.ndarray, runner: Runner) -> Plane:
    """Grade every pixel of a sheet as an `InkLevel`, given which of its clusters are water."""
    task = partial(_levels_of_tile, sheet, water_clusters)
    return by_tiles(task, sheet.grid.shape, runner, "Finding water ink")


def _levels_of_tile(sheet: Sheet, water_clusters: np.ndarray, tile: Window) -> np.ndarray:
    if not sheet.extent.intersects(shapely.box(tile.left, tile.top, tile.right, tile.bottom)):
        return np.zeros(tile.shape, np.uint8)
    palette = sheet.palette
    radius = round(sheet.line_width)
    window = tile.grown(Inks.reach(sheet.line_width) + 7 * radius, sheet.grid.shape)
    rgb, valid = sheet.read(window)
    inks = Inks.of(rgb, palette.paper, sheet.line_width)
    levels = palette.pixels_in(~palette.background, inks.rgb).view(np.uint8)  # BARE or OVERPRINT

    # Blue ink too rare for a cluster of its own counts, unless the user has chosen against blue.
    if (water_clusters & palette.blue).any() or not (water_clusters | palette.blue).any():
        np.maximum(levels, _blue_levels(sheet, water_clusters, inks, valid), out=levels)

    other_inks = water_clusters & ~palette.blue
    if other_inks.any():
        chosen = palette.pixels_in(other_inks, inks.rgb)
        # Without colour, the blurred edge of every black line has the grey of a tint.
        if sheet.grey and palette.relative[other_inks].min() > 0.45:
            chosen = opened(chosen, radius)
        levels[chosen] = InkLevel.SURE
    return (levels * valid)[tile.within(window)]


def _blue_levels(sheet: Sheet, water_clusters: np.ndarray, inks: Inks, valid: np.ndarray) -> np.ndarray:
    """The levels by blueness, without the blues that the user rejected or the map's rim."""
    palette = sheet.palette
    radius = round(sheet.line_width)
    levels = _thresholded(inks, _thresholds(sheet, water_clusters), radius)
    rejected = palette.blue & ~water_clusters
    if rejected.any():
        near_rejected = dilated(palette.pixels_in(rejected, inks.rgb), radius)
        levels *= ~near_rejected | palette.pixels_in(water_clusters, inks.rgb)
    mapped = ~_scanner_lid(inks.rgb, palette.paper, radius)
    if sheet.frame is not None:
        mapped &= valid
    return levels if mapped.all() else _without_rim(levels, mapped, 3 * radius)


def _thresholds(sheet: Sheet, water_clusters: np.ndarray) -> _Thresholds:
    palette = sheet.palette
    noise = sheet.noise
    blues = water_clusters & palette.blue
    if blues.any():
        palest = palette.blueness[blues].min() * BLUE_STEPS
        reddest = palette.colours[blues, 0].max()
    else:
        palest = 2.2 * noise.tint
        reddest = palette.paper[0]
    # On a sheet with strong water ink, a faint tinge is a stain.
    above_stains = int(max(1.35 * noise.tint, 0.3 * palest))
    least_sure = _SURE_BLUENESS * palette.contrast * BLUE_STEPS
    # No tint threshold may be so high that the palest water cluster misses it.
    return _Thresholds(
        # Paper is cooler in places, but only an ink absorbs half as much red as the palest water does.
        inked_red=int((float(palette.paper[0]) + reddest) / 2),
        faint=int(0.7 * max(noise)),
        likely_tint=int(min(above_stains, 0.7 * palest)),
        likely_line=noise.line,
        sure_tint=int(min(max(1.6 * above_stains, least_sure), max(0.9 * palest, above_stains))),
        sure_line=int(max(1.6 * noise.line, 0.85 * least_sure)),
    )


def _thresholded(inks: Inks, thresholds: _Thresholds, radius: int) -> np.ndarray:
    inked = inks.rgb[0] < thresholds.inked_red
    faint = inked & (inks.raw > thresholds.faint)
    likely = (inked & (inks.tint > thresholds.likely_tint)) | (inks.line > thresholds.likely_line)
    likely &= _within_edges(np.maximum(inks.tint, inks.line), radius)
    sure = likely & ((inks.tint > thresholds.sure_tint) | (inks.line > thresholds.sure_line))
    return np.maximum(faint * _FAINT, likely * _LIKELY + sure)


def _within_edges(blueness: np.ndarray, radius: int) -> np.ndarray:
    of_line = dilated(blueness, radius)
    of_area = dilated(opened(blueness, radius), radius)
    return (blueness >= of_line * np.float32(_LINE_EDGE)) & (blueness >= of_area * np.float32(_AREA_EDGE))


def _scanner_lid(rgb: np.ndarray, paper: np.ndarray, radius: int) -> np.ndarray:
    """Where the scanner's white lid, or a white label, shows beside yellowed paper."""
    white = (rgb[2] > min(int(1.2 * paper[2]), 255)) & (rgb[0] >= paper[0])
    return opened(white, 2 * radius) if white.any() else white


def _without_rim(levels: np.ndarray, mapped: np.ndarray, rim_px: int) -> np.ndarray:
    """Black against a margin or the lid can look blue, so the rim counts only where water runs into it."""
    inner = eroded(mapped, rim_px)
    reached = dilated(inner & (levels >= _LIKELY), rim_px + rim_px // 3)
    return np.where(inner, levels, np.minimum(levels, _LIKELY) * reached)
