"""Two dates of one place, brought onto the first's grid and aligned."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import shapely

from layermill.errors import InputError, OptionError
from layermill.gis.files import name_of
from layermill.gis.georef.grid import Grid
from layermill.gis.ops.rasterize import area_plane
from layermill.gis.ops.registration import (
    OVERVIEW,
    NotAligned,
    Registration,
    fit_affine,
    register,
    stretch,
    warped,
)
from layermill.gis.ops.warp import on_grid
from layermill.gis.parallel.batches import is_batch
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane, overview
from layermill.gis.tiles import Window, shrunk
from layermill.gis.vector.reader import is_vector
from layermill.water.codes import is_mask, open_mask
from layermill.water.extraction import run
from layermill.water.masks import (
    UNKNOWN,
    Mask,
    grid_around,
    raster_mask,
    read_shapes,
    vector_mask,
    wet,
)
from layermill.water.planes import by_tiles, strongest
from layermill.water.prompts import Prompt, as_switches
from layermill.water.result import Water
from layermill.water.sheet import Sheet

_LINE_WIDTH_PX = 2.0
_KNOTS = 33


@dataclass(frozen=True)
class Date:
    """One date's water, with its sheet if it was found on a scan."""

    mask: Mask
    name: str
    sheet: Sheet | None = None
    prompts: tuple[Prompt, ...] = ()


@dataclass(frozen=True)
class Pair:
    """Both dates' `Mask` states on one grid. `registration` is None if their coordinates were trusted."""

    before: Plane
    after: Plane
    grid: Grid
    line_width: float
    registration: Registration | None
    backdrop: Sheet | None

    def known(self, window: Window) -> np.ndarray:
        """Where both dates are mapped."""
        return (self.before[window.slices] != UNKNOWN) & (self.after[window.slices] != UNKNOWN)


def read_dates(sources: tuple[Any, Any], options: dict[str, Any], runner: Runner) -> tuple[Date, Date]:
    """Scans are run with `options`. Vector layers are drawn on the other date's grid."""
    reading = {name: options.get(name) for name in ("layer", "crs", "encoding")}
    shapes = [read_shapes(source, **reading) if is_vector(source) else None for source in sources]
    dates: list[Date | None] = []
    for source, frame in zip(sources, shapes, strict=True):
        dates.append(_raster_date(source, options, runner) if frame is None else None)
        # Control points, the area and prompts belong to the first scan.
        if (date := dates[-1]) and date.sheet and not isinstance(source, Water):
            options = options | {"gcps": None, "area": None}
        if date and date.sheet:
            options = options | {"prompts": as_switches(date.prompts, date.sheet)}
    other = next((date for date in dates if date), None)
    for source, frame in zip(sources, shapes, strict=True):
        if other and frame is not None and frame.crs and not other.mask.grid.crs:
            raise InputError(
                f"{other.name}: has no CRS, so it cannot be laid on {name_of(source, 'the layer')}. "
                "Place it with `gcps` or `sheets`."
            )
    grid = other.mask.grid if other else grid_around(*shapes)
    width = 1.5 * (other.sheet.line_width if other and other.sheet else _LINE_WIDTH_PX)
    before, after = (
        date or Date(_stored(vector_mask(frame, grid, width), runner), name_of(source, "the layer"))
        for date, frame, source in zip(dates, shapes, sources, strict=True)
    )
    return _within(before, options, runner), after


def _raster_date(source: Any, options: dict[str, Any], runner: Runner) -> Date:
    if is_batch(source) and not options.get("mosaic"):
        raise InputError(
            f"{name_of(source)}: a date is one scan, mask or layer. Name a file, or add `mosaic=True`."
        )
    if isinstance(source, Water):
        water = source
    elif is_mask(raster := open_mask(source, crs=options.get("crs"), mosaic=bool(options.get("mosaic")))):
        return Date(_stored(raster_mask(raster), runner), name_of(source, "the mask"))
    else:
        water = run(source, **options)
    return Date(_stored(raster_mask(water), runner), water.sheet.name, water.sheet, water.prompts)


def _within(date: Date, unused: dict[str, Any], runner: Runner) -> Date:
    """The date inside the area, if no scan has taken that option."""
    if unused.get("gcps"):
        raise OptionError("`gcps` places a scan, and neither date is one. Leave it out.")
    if unused.get("area") is None:
        return date
    states, inside = date.mask.states, area_plane(unused["area"], date.mask.grid, crs=unused.get("crs"))
    cut = Computed(states.shape, lambda window: states[window.slices] * inside[window.slices])
    return replace(date, mask=_stored(Mask(cut, date.mask.grid), runner))


def _stored(mask: Mask, runner: Runner) -> Mask:
    """Each state is read several times, so it is worked out once."""
    states = by_tiles(lambda tile: mask.states[tile.slices], mask.grid.shape, runner, "Reading")
    return Mask(states, mask.grid)


def paired(before: Date, after: Date, runner: Runner, *, align: bool) -> Pair:
    """Register `after` to `before`: by the whole print if both are scans, else by their water."""
    grid, later, found = before.mask.grid, after.mask.states, None
    placed = grid.georeferenced and after.mask.grid.georeferenced
    try:
        found = _registered(before, after, placed, runner) if align else None
    except NotAligned as error:
        trust = (
            "If their coordinates can be trusted, add `align=False`."
            if placed or grid.shape == later.shape
            else "Georeference both, and add `align=False`."
        )
        raise NotAligned(f"{before.name} and {after.name} cannot be aligned: {error}. {trust}") from error
    if placed or found is None:
        later = on_grid(later, after.mask.grid, grid, after.name)
    if found is not None:
        later = warped(later, found.transform, grid.shape)
    width = max((date.sheet.line_width for date in (before, after) if date.sheet), default=_LINE_WIDTH_PX)
    return Pair(
        before.mask.states, _stored(Mask(later, grid), runner).states, grid, width, found, before.sheet
    )


def _registered(before: Date, after: Date, placed: bool, runner: Runner) -> Registration:
    """The transform to `after`'s pixels; if both are `placed`, to where they fall on `before`'s grid."""
    scans = before.sheet is not None and after.sheet is not None
    fixed, moving = runner.map(partial(_overview, as_scan=scans), (before, after), "Aligning")
    shapes = [(fixed.shape, before.mask.grid.shape), (moving.shape, after.mask.grid.shape)]
    guess = None
    if placed:
        if not before.mask.grid.matches(after.mask.grid):
            moving = _laid_on(moving, after.mask.grid, fixed.shape, before.mask.grid)
        shapes[1] = shapes[0]
    elif before.sheet and after.sheet and before.sheet.frame is not None and after.sheet.frame is not None:
        guess = ~stretch(*shapes[1]) @ fit_affine(before.sheet.frame, after.sheet.frame) @ stretch(*shapes[0])
    return register(fixed, moving, guess, runner).enlarged(*shapes)


def _overview(date: Date, as_scan: bool) -> np.ndarray:
    shape, states = shrunk(date.mask.grid.shape, OVERVIEW), date.mask.states
    if not as_scan or date.sheet is None:
        return strongest(wet(states), shape)
    # Black and blue show in the red channel. Later editions' red grids and roads do not.
    rgb, valid = date.sheet.whole.planes(shape=shape)
    return np.where(valid & (overview(states, shape) > 0), rgb[0], date.sheet.palette.paper[0])


def _laid_on(picture: np.ndarray, source: Grid, shape: tuple[int, ...], target: Grid) -> np.ndarray:
    """An overview of one grid, as an overview of `shape` of another."""
    lattice = np.indices((_KNOTS, _KNOTS))[::-1].reshape(2, -1).T / (_KNOTS - 1) * target.shape[::-1]
    placed = source.shapes_to_pixels(shapely.linestrings(target.to_world(lattice)), target.crs)
    knots = np.nan_to_num(shapely.get_coordinates(placed)) * picture.shape[::-1] / source.shape[::-1]
    across, down = (
        (_between_knots(shape[0]) @ at.reshape(_KNOTS, _KNOTS) @ _between_knots(shape[1]).T).clip(
            0, length - 1
        )
        for at, length in zip(knots.T, picture.shape[::-1], strict=True)
    )
    return picture[down.astype(int), across.astype(int)]


def _between_knots(length: int) -> np.ndarray:
    """(length, knots): the weights that interpolate linearly to each pixel's centre."""
    positions = (np.arange(length) + 0.5) / length * (_KNOTS - 1)
    return np.maximum(1 - np.abs(positions[:, None] - np.arange(_KNOTS)), 0)
