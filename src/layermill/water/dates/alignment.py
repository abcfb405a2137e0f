"""Two dates of one place, brought onto the first's grid and registered to each other."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import shapely
from affine import Affine

from layermill.gis.georef.grid import Grid
from layermill.gis.georef.placement import apply_affine, fit_affine
from layermill.gis.ops.common_ground import CommonGround, RasterInput, on_common_grid
from layermill.gis.ops.registration import OVERVIEW, NotAligned, Registration, register, stretch
from layermill.gis.ops.warp import PixelMapping, between_grids, warp
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import load, overview
from layermill.gis.tiles import Shape, overview_shape
from layermill.water.mask.reading import wet
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.planes import by_tiles, strongest
from layermill.water.vector.river_network import StoredNetwork

#: The width of a printed line where no scan is there to measure it on.
LINE_WIDTH_PX = 2.0
EARLIER, LATER = range(2)


@dataclass(frozen=True)
class Date(RasterInput):
    """One date's water, with its `sheet` if it was found on a scan.

    It is `reliable` unless its water had to be told from other lines in black, with much doubt.
    """

    sheet: Sheet | None = None
    reliable: bool = True

    @classmethod
    def of(cls, water: RasterInput, sheet: Sheet | None = None, reliable: bool = True) -> "Date":
        """Make a date of an input."""
        return cls(water.codes, water.grid, water.name, sheet, reliable)

    def stored(self, runner: Runner) -> Self:
        """Return this date with its codes worked out, as they will be read several times."""
        codes = by_tiles(lambda tile: self.codes[tile.slices], self.grid.shape, runner, "Reading")
        return replace(self, codes=codes)


@dataclass(frozen=True)
class Pair:
    """Two dates that are ready to be compared.

    Attributes
    ----------
    ground : CommonGround
        The earlier and the later date's codes, on the earlier one's grid.
    line_width_px : float
        The width of a printed line, on the scan where it is greater.
    registration : Registration or None
        How the later date was moved, or None if its coordinates were trusted.
    before, after : Date
        The dates on their own grids.
    runner : Runner
        Gives the threads.
    """

    ground: CommonGround
    line_width_px: float
    registration: Registration | None
    before: Date
    after: Date
    runner: Runner
    _networks: dict[int, StoredNetwork] = field(default_factory=dict)

    def network(self, date: int) -> StoredNetwork:
        """Return the polygons and centrelines of the `EARLIER` or the `LATER` date, on the common grid."""
        if date not in self._networks:
            rows, columns = self.ground.grid.shape
            codes = self.ground.first if date == EARLIER else self.ground.second
            extent = shapely.box(0, 0, columns, rows)
            self._networks[date] = StoredNetwork.of(wet(codes), extent, self.line_width_px, self.runner)
        return self._networks[date]

    def to_after(self, xy: np.ndarray) -> np.ndarray:
        """Take (n, 2) pixel coordinates on the common grid to the later date's own."""
        if self.registration is not None:
            xy = apply_affine(self.registration.transform, xy)
            if not (self.before.grid.georeferenced and self.after.grid.georeferenced):
                return xy
        return _mapped(between_grids(self.before.grid, self.after.grid), xy)


def _mapped(mapping: Affine | PixelMapping, xy: np.ndarray) -> np.ndarray:
    return apply_affine(mapping, xy) if isinstance(mapping, Affine) else mapping(xy)


def align_dates(before: Date, after: Date, runner: Runner, *, align: bool) -> Pair:
    """Bring the later date onto the earlier one's grid.

    Parameters
    ----------
    before, after : Date
        The two dates, each on its own grid.
    runner : Runner
        Gives the threads and reports progress.
    align : bool
        Register them first: by the whole print if both are scans, and otherwise by their water.

    Returns
    -------
    Pair
        Both on one grid.
    """
    grid = before.grid
    placed = grid.georeferenced and after.grid.georeferenced
    registration = _register_or_explain(before, after, placed, runner) if align else None
    later = after.on(grid) if placed or registration is None else after
    if registration is not None:
        later = replace(later, codes=warp(later.codes, registration.transform, grid.shape), grid=grid)
    ground = on_common_grid(before, later.stored(runner), grid)
    widths_px = [date.sheet.line_width for date in (before, after) if date.sheet]
    return Pair(ground, max(widths_px, default=LINE_WIDTH_PX), registration, before, after, runner)


def _register_or_explain(before: Date, after: Date, placed: bool, runner: Runner) -> Registration:
    try:
        return _register(before, after, placed, runner)
    except NotAligned as error:
        fix = (
            "If their coordinates can be trusted, add `align=False`."
            if placed or before.grid.shape == after.grid.shape
            else "Georeference both, and add `align=False`."
        )
        raise NotAligned(f"{before.name} and {after.name} cannot be aligned: {error}. {fix}") from error


def _register(before: Date, after: Date, placed: bool, runner: Runner) -> Registration:
    """Find the transform to `after`'s pixels or, if both are `placed`, to where those fall on `before`."""
    as_scans = before.sheet is not None and after.sheet is not None
    fixed, moving = runner.map(partial(_overview, as_scan=as_scans), (before, after), "Aligning")
    fixed_shapes = fixed.shape, before.grid.shape
    if placed:
        if not before.grid.matches(after.grid):
            blank = _paper(after.sheet) if as_scans and after.sheet else 0
            moving = _laid_on(moving, after.grid, before.grid, fixed.shape, blank)
        return register(fixed, moving, None, runner).enlarged(fixed_shapes, fixed_shapes)
    moving_shapes = moving.shape, after.grid.shape
    guess = None
    if before.sheet and after.sheet and before.sheet.frame is not None and after.sheet.frame is not None:
        by_frames = fit_affine(before.sheet.frame, after.sheet.frame)
        guess = ~stretch(*moving_shapes) @ by_frames @ stretch(*fixed_shapes)
    return register(fixed, moving, guess, runner).enlarged(fixed_shapes, moving_shapes)


def _overview(date: Date, as_scan: bool) -> np.ndarray:
    shape = overview_shape(date.grid.shape, OVERVIEW)
    if not as_scan or date.sheet is None:
        return strongest(wet(date.codes), shape)
    # Black and blue show in the red channel. Later editions' red grids and roads do not.
    (red, _, _), valid = date.sheet.whole.planes(shape=shape)
    on_map = valid & (overview(date.codes, shape) > 0)
    return np.where(on_map, red, _paper(date.sheet)).astype(np.float32)


def _paper(sheet: Sheet) -> float:
    """Return the red of blank paper."""
    return float(sheet.palette.paper[0])


def _laid_on(picture: np.ndarray, source: Grid, target: Grid, shape: Shape, blank: float) -> np.ndarray:
    """Turn an overview of the `source` grid into an overview, of `shape`, of the `target` grid."""
    enlarge = stretch(shape, target.shape)
    shrink = stretch(source.shape, picture.shape)
    to_source = between_grids(target, source)

    def curved(pixels: np.ndarray) -> np.ndarray:
        return apply_affine(shrink, _mapped(to_source, apply_affine(enlarge, pixels)))

    to_picture = shrink @ to_source @ enlarge if isinstance(to_source, Affine) else curved
    # Patches match to a pixel or two, so interpolated positions always serve.
    return load(warp(picture, to_picture, shape, fill=blank, tolerance_px=np.inf))
