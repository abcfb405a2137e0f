"""Change in water between two dates: reading them, and the result as layers, totals and a picture."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.errors import InputError, OptionError
from layermill.gis.files import Provenance, name_of
from layermill.gis.georef.grid import Grid
from layermill.gis.georef.ground import lengths_m
from layermill.gis.ops.common_ground import (
    MAPPED_LAYER,
    VectorInput,
    common_grid,
    mapped_layer,
    read_pair,
    shared_layer,
)
from layermill.gis.ops.components import label_components
from layermill.gis.ops.polygons import concat_batches, polygon_batches
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane
from layermill.gis.raster.folders import is_batch
from layermill.gis.raster.geotiff import RasterLayer
from layermill.gis.tiles import overview_shape
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Parts, streamed
from layermill.report.figures import rgb_of
from layermill.report.page import Page
from layermill.report.result import Result
from layermill.water.dates.alignment import EARLIER, LATER, LINE_WIDTH_PX, Date, Pair
from layermill.water.dates.differences import (
    APPEARED,
    PERSISTED,
    PERSISTED_AFTER,
    SHIFTED_FROM,
    SHIFTED_TO,
    UNKNOWN_AFTER,
    UNKNOWN_BEFORE,
    VANISHED,
)
from layermill.water.mask.codes import is_mask, open_mask
from layermill.water.mask.reading import (
    WATER_LAYER,
    found_water,
    grid_around,
    is_recorded_reliable,
    is_tagged_reliable,
    mask_water,
    outlines_of,
    rasterize_water,
)
from layermill.water.prompts.colours import as_switches
from layermill.water.results import Water
from layermill.water.sheet.planes import strongest, values_under
from layermill.water.vector.river_network import TASK_BYTES

log = logging.getLogger(__name__)

#: Each change's colour. Its code is its position plus 1.
CHANGES = {
    "persisted": "#2b6cdf",
    "shifted from": "#f2b134",
    "shifted to": "#8e5bd0",
    "vanished": "#e02424",
    "appeared": "#0ca050",
    "unknown, mapped before": "#8a8a8a",
    "unknown, mapped after": "#8a8a8a",
    "persisted, in another ink before": "#2b6cdf",
}
# The fields `change` and `date`, by code.
_NAMES = np.array(
    ["", "persisted", "shifted", "shifted", "vanished", "appeared", "unknown", "unknown", "persisted"], object
)
_DATES = np.array(["", "both", "before", "after", "before", "after", "before", "after", "after"], object)
# The codes that are drawn along each date's centrelines.
_LINE_CODES = {
    EARLIER: (PERSISTED, SHIFTED_FROM, VANISHED, UNKNOWN_BEFORE),
    LATER: (SHIFTED_TO, APPEARED, UNKNOWN_AFTER, PERSISTED_AFTER),
}
_DRAWN_LINE_WIDTHS = 1.5  # a layer's lines are drawn this much wider than printed ones

Frames = Iterator[gpd.GeoDataFrame]


@dataclass(frozen=True, repr=False)
class Change(Result):
    """What persisted, shifted, vanished or appeared, over the ground that both dates cover.

    It saves as a GeoPackage with the layers ``change`` and ``waterway_change``, or as a GeoTIFF of `codes`.

    Attributes
    ----------
    pair : Pair
        The two dates on one grid, and how they were aligned.
    codes : Plane
        On the first date's grid: 1 persisted, 2 shifted from, 3 shifted to, 4 vanished, 5 appeared,
        6 and 7 unknown (mapped only before, or only after), 8 persisted but found only after, else 0.
    tolerance_px : int
        How far water could move and still count as persisted.
    """

    title = "Change in water"
    forms = (".gpkg", ".tif", ".tiff")

    pair: Pair
    codes: Plane
    tolerance_px: int
    provenance: Provenance
    runner: Runner
    #: `area_m2` and `length_m` by change, noted whenever their layer has been drawn to its end.
    _totals: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def grid(self) -> Grid:
        """The grid on which the dates were compared."""
        return self.pair.ground.grid

    @property
    def _covered(self) -> Plane:
        return Computed(self.grid.shape, self.pair.ground.covered)

    @cached_property
    def areas(self) -> gpd.GeoDataFrame:
        """Polygons with `change`, `date` and `area_m2`."""
        return concat_batches(self._area_batches())

    @cached_property
    def lines(self) -> gpd.GeoDataFrame:
        """Centrelines with `change`, `date` and `length_m`. What persisted is drawn as it was before."""
        return pd.concat(self._line_batches(), ignore_index=True)

    def headline(self) -> dict[str, Any]:
        """Return how well the dates were aligned, and the area and length of each change."""
        fit = self.pair.registration
        pixel_m = self.grid.resolution_m
        summary: dict[str, Any] = {"units": self.grid.units, "aligned": fit is not None}
        if fit is not None:
            summary["residual_px"] = fit.residual_px
            summary["residual_m"] = fit.residual_px * pixel_m
            summary["matches"] = fit.matches
        areas = self._total("area_m2", self._area_batches)
        lengths = self._total("length_m", self._line_batches)
        changes = [{"change": name, "area_m2": areas[name], "length_m": lengths[name]} for name in areas]
        return summary | {"tolerance_m": self.tolerance_px * pixel_m, "changes": changes}

    def layers(self) -> Parts:
        """Return the layers ``change`` and ``waterway_change``, coloured by change."""
        colours = dict(zip(_NAMES[1:], CHANGES.values(), strict=True))
        fills = styles.categorised("change", {name: styles.fill(colour) for name, colour in colours.items()})
        lines = styles.categorised("change", {name: styles.line(colour) for name, colour in colours.items()})
        covered = self.grid.shapes_to_world(outlines_of(self._covered, self.runner))
        return chain(
            streamed("change", self._area_batches(), fills, "Polygon"),
            streamed("waterway_change", self._line_batches(), lines, "LineString"),
            [(MAPPED_LAYER, mapped_layer(covered, self.grid.crs))],
        )

    def raster_layer(self) -> RasterLayer:
        """Return `codes`, masked where a date is missing."""
        legend = dict(enumerate([("no water", "#ffffff"), *CHANGES.items()]))
        return RasterLayer({"change": self.codes}, self.grid, valid=self._covered, legend=legend)

    def picture(self, longest: int = 1400) -> np.ndarray:
        """Return the changes in their colours over a pale copy of the first scan, `longest` pixels long."""
        codes = strongest(self.codes, overview_shape(self.grid.shape, longest))
        sheet = self.pair.before.sheet
        if sheet is None:
            picture = np.full((*codes.shape, 3), 255, np.uint8)
        else:
            picture = sheet.whole.overview(longest) // 3 + 170  # two thirds of the way to white
        colours = np.stack([rgb_of(colour) for colour in CHANGES.values()])
        water = codes > 0
        picture[water] = colours[codes[water] - 1]
        return picture

    def describe(self, page: Page) -> Page:
        """Add the totals and the picture to a page, and return the page."""
        facts = self.headline()
        rows = [list(row.values()) for row in facts.pop("changes")]
        page.facts({name.replace("_", " "): value for name, value in facts.items()})
        page.table(["change", "area", "length"], rows, f"In {facts['units']}.")
        page.text("This compares what was mapped. Where one scan cannot tell, the change is unknown.")
        return page.legend(CHANGES).figure(self.picture(), photo=True)

    def _area_batches(self) -> Frames:
        patches = label_components(self.codes, self.runner)
        frames = polygon_batches(patches.ids, self.grid, _fields(patches.values[1:]), self.runner)
        return self._totalled(frames, "area_m2")

    def _line_batches(self) -> Frames:
        frames = (
            frame
            for date, wanted in _LINE_CODES.items()
            for frame in self.runner.pipeline(
                partial(self._reaches, wanted), self.pair.network(date).waterways.batches(TASK_BYTES)
            )
        )
        return self._totalled(frames, "length_m")

    def _reaches(self, wanted: tuple[int, ...], waterways: pd.DataFrame) -> gpd.GeoDataFrame:
        """Cut waterways where their change code changes, and keep the reaches with a `wanted` code."""
        lines = shapely.segmentize(waterways["shape"].to_numpy(), 2 * self.pair.line_width_px)
        xy, line = shapely.get_coordinates(lines, return_index=True)
        segments = np.flatnonzero(line[:-1] == line[1:])
        codes = values_under(self.codes, (xy[segments] + xy[segments + 1]) / 2)
        reaches = [_merged(xy, segments[codes == code]) for code in wanted]
        straightened = shapely.simplify(np.concatenate(reaches), 1e-6)  # drops the vertices added above
        placed = self.grid.shapes_to_world(straightened)
        fields = _fields(np.repeat(wanted, [len(group) for group in reaches]))
        fields["length_m"] = lengths_m(placed, self.grid.crs).astype(float)
        return gpd.GeoDataFrame(fields, geometry=placed, crs=self.grid.crs)

    def _totalled(self, frames: Frames, measure: str) -> Frames:
        """Pass frames on, and note the sum of the field `measure` for each change."""
        totals = dict.fromkeys(_NAMES[1:], 0.0)
        for frame in frames:
            # A shifted river is measured once, where it was.
            once = frame[(frame["change"] != "shifted") | (frame["date"] == "before")]
            for name, total in once[measure].groupby(once["change"]).sum().items():
                totals[name] += total
            yield frame
        self._totals[measure] = totals

    def _total(self, measure: str, batches: Callable[[], Frames]) -> dict[str, float]:
        if measure not in self._totals:
            for _ in batches():
                pass
        return self._totals[measure]


def _fields(codes: np.ndarray) -> dict[str, Any]:
    return {"change": pd.array(_NAMES[codes], "string"), "date": pd.array(_DATES[codes], "string")}


def _merged(xy: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """Join segments into lines. Each runs from one of the points `xy`, given by its index, to the next."""
    if not len(segments):
        return np.empty(0, object)
    points = np.union1d(segments, segments + 1)
    stretch = np.cumsum(~np.isin(points, segments + 1)) - 1
    stretches = shapely.linestrings(xy[points], indices=stretch)
    return shapely.get_parts(shapely.line_merge(shapely.multilinestrings(stretches)))


def read_dates(
    before: Any, after: Any, run: Callable[..., Any], options: dict[str, Any], runner: Runner
) -> tuple[Date, Date]:
    """Read two dates. A vector layer is drawn on the other date's grid.

    Parameters
    ----------
    before, after : path, array, GeoDataFrame or Water
        Each is a scan, a mask, a vector layer or a result.
    run : callable
        Finds the water on a scan.
    options : dict
        The keywords for `run`. Control points, the area and prompts belong to the first scan.
    runner : Runner
        Gives the threads and reports progress.

    Returns
    -------
    tuple of Date
        The earlier and the later date, each on its own grid.
    """
    crs = options.get("crs")
    scans = _ScanReader(run, dict(options), runner)
    inputs = read_pair(
        before,
        after,
        scans.read,
        prefer=WATER_LAYER,
        layers=shared_layer(before, after, options.get("layer")),
        encodings=(options.get("encoding"), options.get("encoding")),
        crs=crs,
    )
    if scans.options.get("gcps"):
        raise OptionError("`gcps` places a scan, and neither date is one. Leave it out.")
    grid = common_grid(*inputs, grid_around)
    raster = next((side for side in inputs if isinstance(side, Date)), None)
    earlier, later = (
        side if isinstance(side, Date) else _drawn(side, source, grid, raster).stored(runner)
        for side, source in zip(inputs, (before, after), strict=True)
    )
    if (area := scans.options.get("area")) is not None:
        earlier = earlier.within(area, crs).stored(runner)
    for date in (earlier, later):
        if not date.reliable:
            log.warning("%s: its water is not reliable, so no change can be told. Trace it first.", date.name)
    return earlier, later


def _drawn(layer: VectorInput, source: Any, grid: Grid, other: Date | None) -> Date:
    if other and layer.crs and not grid.crs:
        raise InputError(
            f"{other.name}: has no CRS, so it cannot be laid on {layer.name}. "
            "Place it with `gcps` or `sheets`."
        )
    printed_px = other.sheet.line_width if other and other.sheet else LINE_WIDTH_PX
    drawn = rasterize_water(layer, grid, _DRAWN_LINE_WIDTHS * printed_px)
    return Date.of(drawn, reliable=is_recorded_reliable(layer, source))


@dataclass
class _ScanReader:
    """Reads scans, masks and results in turn. `options` holds what the earlier ones have left to the next."""

    run: Callable[..., Any]
    options: dict[str, Any]
    runner: Runner

    def read(self, source: Any) -> Date:
        if isinstance(source, Water):
            return self._date_of(source)
        mosaic = bool(self.options.get("mosaic"))
        if is_batch(source) and not mosaic:
            raise InputError(
                f"{name_of(source)}: a date is one scan, mask or layer. Name a file, or add `mosaic=True`."
            )
        raster = open_mask(source, crs=self.options.get("crs"), mosaic=mosaic)
        if is_mask(raster):
            return Date.of(mask_water(raster, source), reliable=is_tagged_reliable(raster)).stored(
                self.runner
            )
        water = self.run(source, **self.options)
        self.options |= {"gcps": None, "area": None}
        return self._date_of(water)

    def _date_of(self, water: Water) -> Date:
        # The prompts' positions hold on this sheet alone, but the colours that they switched carry over.
        self.options["prompts"] = as_switches(water.prompts, water.sheet)
        return Date.of(found_water(water.plane, water.sheet), water.sheet, water.is_reliable).stored(
            self.runner
        )
