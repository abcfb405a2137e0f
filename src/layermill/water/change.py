"""What persisted, vanished, appeared or shifted between two dates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.errors import InputError, OptionError
from layermill.gis.files import PathLike, Provenance, check_output, name_of
from layermill.gis.georef.grid import Grid
from layermill.gis.georef.ground import lengths_m
from layermill.gis.georef.placement import fit_affine
from layermill.gis.ops.components import label_components
from layermill.gis.ops.polygons import concat_batches, polygon_batches
from layermill.gis.ops.rasterize import area_mask
from layermill.gis.ops.registration import (
    OVERVIEW,
    NotAligned,
    Registration,
    register,
    stretch,
)
from layermill.gis.ops.warp import on_grid, warp
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane, overview
from layermill.gis.raster.folders import is_batch
from layermill.gis.raster.geotiff import RasterLayer, write_geotiff
from layermill.gis.tiles import Window, overview_shape
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import streamed, write_layers
from layermill.gis.vector.reader import is_vector
from layermill.report.figures import encode, rgb_of
from layermill.report.page import Page
from layermill.water.mask.codes import is_mask, open_mask
from layermill.water.mask.prompts import Prompt, as_switches
from layermill.water.mask.reading import (
    UNKNOWN,
    WATER,
    Mask,
    grid_around,
    raster_mask,
    read_shapes,
    vector_mask,
    wet,
)
from layermill.water.results import SUFFIXES, Water
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.morphology import dilated, opened
from layermill.water.sheet.planes import by_tiles, strongest, values_under
from layermill.water.vector.river_network import Network, network_parts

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


def read_dates(
    sources: tuple[Any, Any], options: dict[str, Any], runner: Runner, run: Callable[..., Any]
) -> tuple[Date, Date]:
    """Scans are run with `options`. Vector layers are drawn on the other date's grid."""
    reading = {name: options.get(name) for name in ("layer", "crs", "encoding")}
    shapes = [read_shapes(source, **reading) if is_vector(source) else None for source in sources]
    dates: list[Date | None] = []
    for source, frame in zip(sources, shapes, strict=True):
        dates.append(_raster_date(source, options, runner, run) if frame is None else None)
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


def _raster_date(source: Any, options: dict[str, Any], runner: Runner, run: Callable[..., Any]) -> Date:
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
    states, inside = date.mask.states, area_mask(unused["area"], date.mask.grid, crs=unused.get("crs"))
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
        later = warp(later, found.transform, grid.shape)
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
    shape, states = overview_shape(date.mask.grid.shape, OVERVIEW), date.mask.states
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


#: Each change's code is its position plus 1.
CHANGES = {
    "persisted": "#2b6cdf",
    "shifted from": "#f2b134",
    "shifted to": "#8e5bd0",
    "vanished": "#e02424",
    "appeared": "#0ca050",
}
PERSISTED, SHIFTED_FROM, SHIFTED_TO, VANISHED, APPEARED = range(1, 6)
_NAMES = np.array(["", "persisted", "shifted", "shifted", "vanished", "appeared"], object)
_DATES = np.array(["", "both", "before", "after", "before", "after"], object)

Frames = Iterator[gpd.GeoDataFrame]


@dataclass(frozen=True, repr=False)
class WaterChange:
    """`codes` is a plane on the first date's grid: 0, or a position in `CHANGES` plus 1."""

    pair: Pair
    codes: Plane
    tolerance_px: int
    provenance: Provenance
    runner: Runner
    #: `area_m2` and `length_m` by change, noted whenever their layer has been drawn to its end.
    _totals: dict[str, dict[str, float]] = field(default_factory=dict)

    @cached_property
    def areas(self) -> gpd.GeoDataFrame:
        """Polygons with `change`, `date` and `area_m2`."""
        return concat_batches(self._area_batches())

    @cached_property
    def lines(self) -> gpd.GeoDataFrame:
        """Centrelines with `change`, `date` and `length_m`. What persisted is drawn as it was before."""
        return pd.concat(self._line_batches(), ignore_index=True)

    def _area_batches(self) -> Frames:
        patches = label_components(self.codes, self.runner)
        frames = polygon_batches(patches.ids, self.pair.grid, _fields(patches.values[1:]), self.runner)
        return self._counted(frames, "area_m2")

    def _line_batches(self) -> Frames:
        pair, extent = self.pair, shapely.box(0, 0, *self.codes.shape[::-1])
        dates = (pair.before, (PERSISTED, SHIFTED_FROM, VANISHED)), (pair.after, (SHIFTED_TO, APPEARED))
        frames = (
            self._stretches(part, wanted)
            for states, wanted in dates
            for part in network_parts(wet(states), extent, pair.line_width, self.runner)
        )
        return self._counted(frames, "length_m")

    def _stretches(self, network: Network, wanted: tuple[int, ...]) -> gpd.GeoDataFrame:
        """Waterways, cut where their change changes."""
        lines = shapely.segmentize(network.waterways["shape"].to_numpy(), 2 * self.pair.line_width)
        xy, line = shapely.get_coordinates(lines, return_index=True)
        steps = np.stack([xy[:-1], xy[1:]], axis=1)[line[:-1] == line[1:]]
        codes, grid = values_under(self.codes, steps.mean(axis=1)), self.pair.grid
        parts = [
            shapely.get_parts(shapely.line_merge(shapely.multilinestrings(steps[codes == code])))
            if (codes == code).any()
            else np.empty(0, object)
            for code in wanted
        ]
        placed = grid.shapes_to_world(shapely.simplify(np.concatenate(parts), 1e-6))
        fields = _fields(np.repeat(wanted, [len(part) for part in parts]))
        return gpd.GeoDataFrame(
            fields | {"length_m": lengths_m(placed, grid.crs).astype(float)}, geometry=placed, crs=grid.crs
        )

    def _counted(self, frames: Frames, measure: str) -> Frames:
        totals = dict.fromkeys(_NAMES[1:], 0.0)
        for frame in frames:
            # A shifted river is measured once, where it was.
            once = frame[(frame["change"] != "shifted") | (frame["date"] == "before")]
            for name, total in once[measure].groupby(once["change"]).sum().items():
                totals[name] += total
            yield frame
        self._totals[measure] = totals

    def _total(self, measure: str) -> dict[str, float]:
        if measure not in self._totals:
            for _ in self._area_batches() if measure == "area_m2" else self._line_batches():
                pass
        return self._totals[measure]

    def summary(self) -> dict[str, Any]:
        fit, pixel_m = self.pair.registration, self.pair.grid.resolution_m
        alignment = (
            {"residual_px": fit.residual_px, "residual_m": fit.residual_px * pixel_m, "matches": fit.matches}
            if fit
            else {}
        )
        areas, lengths = self._total("area_m2"), self._total("length_m")
        return {
            "units": self.pair.grid.units,
            "aligned": fit is not None,
            **alignment,
            "tolerance_m": self.tolerance_px * pixel_m,
            "changes": [
                {"change": name, "area_m2": areas[name], "length_m": lengths[name]} for name in areas
            ],
        }

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the layers `change` and `waterway_change` to a `.gpkg`, or the codes to a `.tif`."""
        path = check_output(path, SUFFIXES, overwrite=overwrite, inputs=self.provenance.inputs)
        if path.suffix.lower() == ".gpkg":
            colours = dict(zip(_NAMES[1:], CHANGES.values(), strict=True))
            fills, strokes = (
                styles.categorised("change", {n: draw(c) for n, c in colours.items()})
                for draw in (styles.fill, styles.line)
            )
            layers = chain(
                streamed("change", self._area_batches(), fills, "Polygon"),
                streamed("waterway_change", self._line_batches(), strokes, "LineString"),
            )
            write_layers(path, layers, self.provenance, overwrite=overwrite)
        else:
            legend = dict(enumerate([("no water", "#ffffff"), *CHANGES.items()]))
            known = Computed(self.codes.shape, self.pair.known)
            layer = RasterLayer({"change": self.codes}, self.pair.grid, valid=known, legend=legend)
            write_geotiff(path, layer, self.provenance, overwrite=overwrite)

    def picture(self, longest: int = 1400) -> np.ndarray:
        """The changes in their colours, over a pale copy of the first scan."""
        codes, sheet = strongest(self.codes, overview_shape(self.codes.shape, longest)), self.pair.backdrop
        picture = (
            np.full((*codes.shape, 3), 255, np.uint8)
            if sheet is None
            else sheet.whole.overview(longest) // 3 + 170
        )
        picture[codes > 0] = np.stack([rgb_of(colour) for colour in CHANGES.values()])[codes[codes > 0] - 1]
        return picture

    def report(self) -> Page:
        summary, page = self.summary(), Page("Change in water", self.provenance)
        page.facts({name.replace("_", " "): value for name, value in summary.items() if name != "changes"})
        page.table(
            ["change", "area", "length"],
            (list(row.values()) for row in summary["changes"]),
            f"In {summary['units']}.",
        )
        page.text(
            "This compares what was mapped. Streams that a later edition prints in black show as vanished."
        )
        return page.legend(CHANGES).figure(self.picture(), photo=True)

    def _repr_png_(self) -> bytes:
        return encode(self.picture())


def _fields(codes: np.ndarray) -> dict[str, Any]:
    return {"change": pd.array(_NAMES[codes], "string"), "date": pd.array(_DATES[codes], "string")}


# Water that has gone counts as shifted if new water lies within this many tolerances.
_SHIFT_REACH = 5
_MAX_TOLERANCE_PX = 100


def tolerance_px(pair: Pair, tolerance: float | None) -> int:
    if tolerance is None:
        residual = pair.registration.residual_px if pair.registration else 0
        return int(np.ceil(2 * residual + pair.line_width))
    if (pixels := round(tolerance / pair.grid.resolution_m)) > _MAX_TOLERANCE_PX:
        raise OptionError(
            f"`tolerance` {tolerance} is {pixels} pixels. Give at most {_MAX_TOLERANCE_PX} pixels' worth."
        )
    return pixels


def change_codes(pair: Pair, tolerance: int, tile: Window) -> np.ndarray:
    far = _SHIFT_REACH * max(tolerance, 3)
    window = tile.grown(far + tolerance + 3, pair.grid.shape)
    old, new = pair.before[window.slices] == WATER, pair.after[window.slices] == WATER
    if not (old.any() or new.any()):
        return np.zeros(tile.shape, np.uint8)
    known = pair.known(window)
    gone, come = _only_in(old, new, tolerance) & known, _only_in(new, old, tolerance) & known
    codes = (old & known).view(np.uint8) * np.uint8(PERSISTED)
    for here, other, shifted, alone in (
        (gone, come, SHIFTED_FROM, VANISHED),
        (come, gone, SHIFTED_TO, APPEARED),
    ):
        if here.any():
            codes[here] = np.where(dilated(other, far)[here], shifted, alone)
    return codes[tile.within(window)]


def _only_in(water: np.ndarray, other: np.ndarray, tolerance: int) -> np.ndarray:
    """Slivers of a pixel or two are the rim of the tolerance, not change."""
    return opened(dilated(water, 1) & ~dilated(other, tolerance + 1), 1) & water
