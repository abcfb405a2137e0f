"""From a scan's windows to a plane of `Evidence`, and from that to a first mask."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely

from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.tiles import Window
from layermill.water.mask.hairlines import hairlines
from layermill.water.sheet.ink import BLUE_STEPS, Evidence, Inks, descreened
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.morphology import (
    PAPER_ITERATIONS,
    blurred,
    bridged,
    closed,
    dilated,
    eroded,
    opened,
    soft_opening,
)
from layermill.water.sheet.planes import by_tiles, mask_by_tiles

_SURE_BLUENESS = 0.1
_LINE_EDGE, _AREA_EDGE = 0.27, 0.7

# Lengths in line widths.
_CLOSING = 1.25
_LONGEST_OVERPRINT = 16
_BARE_GAP = 1
_SUPPORT = 3


@dataclass(frozen=True)
class Judge:
    """Tells the `Evidence` in any window of a sheet, given which clusters are `water`."""

    sheet: Sheet
    water: np.ndarray

    def __call__(self, tile: Window) -> np.ndarray:
        sheet, palette = self.sheet, self.sheet.palette
        if not sheet.extent.intersects(shapely.box(tile.left, tile.top, tile.right, tile.bottom)):
            return np.zeros(tile.shape, np.uint8)
        window = tile.grown(Inks.reach(sheet.line_width) + 7 * self._radius, sheet.grid.shape)
        rgb, valid = sheet.read(window)
        inks = Inks.of(rgb, palette.paper, sheet.line_width)
        evidence = palette.shows(~palette.ground, inks.rgb).view(np.uint8)
        # Blue ink too rare for a cluster of its own counts, unless the user has chosen against blue.
        if (self.water & palette.blue).any() or not (self.water | palette.blue).any():
            blue = self._blue(inks)
            if (refused := palette.blue & ~self.water).any():
                near_refused = dilated(palette.shows(refused, inks.rgb), self._radius)
                blue *= ~near_refused | palette.shows(self.water, inks.rgb)
            mapped = ~_lid(inks.rgb, palette.paper, self._radius)
            if sheet.frame is not None:
                mapped &= valid
            if not mapped.all():
                blue = _without_rim(blue, mapped, 3 * self._radius)
            np.maximum(evidence, blue, out=evidence)
        if (chosen := self.water & ~palette.blue).any():
            taken = palette.shows(chosen, inks.rgb)
            # Without colour, the blurred edge of every black line has the grey of a tint.
            is_tint = sheet.grey and palette.relative[chosen].min() > 0.45
            evidence[opened(taken, self._radius) if is_tint else taken] = Evidence.SURE
        return (evidence * valid)[tile.within(window)]

    @property
    def _radius(self) -> int:
        return round(self.sheet.line_width)

    def _blue(self, inks: Inks) -> np.ndarray:
        palette, taken = self.sheet.palette, self.water & self.sheet.palette.blue
        blues = palette.blueness[taken] * BLUE_STEPS
        # Paper is cooler in places, but only an ink takes away half as much red as the palest water does.
        reddest = palette.colours[taken, 0].max() if taken.any() else palette.paper[0]
        inked = inks.rgb[0] < int((float(palette.paper[0]) + reddest) / 2)
        tint, line = self.sheet.noise
        faint = inked & (inks.hint > int(0.7 * max(tint, line)))
        palest = blues.min() if len(blues) else 2.2 * tint
        # On a sheet with strong water ink, a faint tinge is a stain.
        tint = int(max(1.35 * tint, 0.3 * palest))
        floor = _SURE_BLUENESS * palette.contrast * BLUE_STEPS
        likely = (inked & (inks.tint > int(min(tint, 0.7 * palest)))) | (inks.line > line)
        likely &= _within_edges(np.maximum(inks.tint, inks.line), self._radius)
        sure = inks.tint > int(min(max(1.6 * tint, floor), max(0.9 * palest, tint)))
        sure |= inks.line > int(max(1.6 * line, 0.85 * floor))
        levels = likely.view(np.uint8) * (sure.view(np.uint8) + np.uint8(Evidence.LIKELY))
        # Beside water, any stroke borrows its blue.
        borrowing = dilated(likely & sure, self._radius + 3)
        most = np.uint8(Evidence.LIKELY) - borrowing.view(np.uint8)
        np.maximum(levels, np.minimum(hairlines(inks, self._radius), most), out=levels)
        return np.maximum(levels, faint.view(np.uint8) * np.uint8(Evidence.FAINT))


def _lid(rgb: np.ndarray, paper: np.ndarray, radius: int) -> np.ndarray:
    """Where the scanner's white lid, or a white label, shows beside yellowed paper."""
    white = (rgb[2] > min(int(1.2 * paper[2]), 255)) & (rgb[0] >= paper[0])
    return opened(white, 2 * radius) if white.any() else white


def _without_rim(blue: np.ndarray, mapped: np.ndarray, rim: int) -> np.ndarray:
    """Black against a margin or the lid can look blue, so the rim counts only where water runs into it."""
    inner = eroded(mapped, rim)
    reached = dilated(inner & (blue >= np.uint8(Evidence.LIKELY)), rim + rim // 3)
    return np.where(inner, blue, np.minimum(blue, np.uint8(Evidence.LIKELY)) * reached)


def _within_edges(blueness: np.ndarray, radius: int) -> np.ndarray:
    """Blur spreads ink. Its true edge is where blueness falls to a share of the line's or area's own."""
    line, area = dilated(blueness, radius), dilated(opened(blueness, radius), radius)
    return (blueness >= line * np.float32(_LINE_EDGE)) & (blueness >= area * np.float32(_AREA_EDGE))


def gather_evidence(sheet: Sheet, water: np.ndarray, runner: Runner) -> Plane:
    return by_tiles(Judge(sheet, water), sheet.grid.shape, runner, "Finding water ink")


def first_mask(evidence: Plane, line_width: float, runner: Runner) -> Plane:
    """Likely water, with parallel lines filled and overprints bridged."""
    return mask_by_tiles(partial(_mended, evidence, line_width), evidence.shape, runner.local, "Closing gaps")


def _mended(evidence: Plane, line_width: float, tile: Window) -> np.ndarray:
    radius, longest, bare, support = (
        round(length * line_width) for length in (_CLOSING, _LONGEST_OVERPRINT, _BARE_GAP, _SUPPORT)
    )
    window = tile.grown(4 * radius + longest + 3 * support + 4, evidence.shape)
    seen = evidence[window.slices]
    likely = seen >= np.uint8(Evidence.LIKELY)
    if not likely.any():
        return np.zeros(tile.shape, bool)
    # Single pixels of noise would be closed into blots.
    water = closed(soft_opening(likely, 1), radius)
    water = closed(bridged(water, seen > 0, longest, bare, support), round(line_width))
    rounded = blurred(water.view(np.uint8) * np.uint8(255), 1) > 127
    return (rounded | (water & ~dilated(opened(water, 1), 1)))[tile.within(window)]


def cluster_mask(sheet: Sheet, chosen: np.ndarray, runner: Runner, *, raw: bool) -> Plane:
    """The paper's mask: the pixels of some clusters, softly opened. They are `raw`, or descreened first."""
    return mask_by_tiles(partial(_of_clusters, sheet, chosen, raw), sheet.grid.shape, runner, "Masking")


def _of_clusters(sheet: Sheet, chosen: np.ndarray, raw: bool, tile: Window) -> np.ndarray:
    window = tile.grown(2 * PAPER_ITERATIONS + Inks.reach(sheet.line_width), sheet.grid.shape)
    rgb, valid = sheet.read(window)
    shown = sheet.palette.shows(chosen, rgb if raw else descreened(rgb, sheet.line_width))
    return soft_opening(shown & valid)[tile.within(window)]
