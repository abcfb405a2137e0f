"""`water change`: what persisted, vanished, appeared or shifted between two dates."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.errors import InputError, OptionError
from layermill.gis import styles
from layermill.gis.components import label_components
from layermill.gis.execution import Runner
from layermill.gis.files import PathLike, Provenance, check_output
from layermill.gis.geopackage import Layer, write_layers
from layermill.gis.geotiff import RasterLayer, write_geotiff
from layermill.gis.ground import lengths_m
from layermill.gis.planes import Computed, Plane
from layermill.gis.polygons import polygon_frame
from layermill.gis.tiles import Window, shrunk
from layermill.gis.tracing import trace
from layermill.report.figures import encode, rgb_of
from layermill.report.page import Page
from layermill.water.dates import Pair, paired, read_dates
from layermill.water.evidence import by_tiles
from layermill.water.figures import strongest
from layermill.water.joining import values_under
from layermill.water.masks import UNKNOWN, WATER, wet
from layermill.water.morphology import dilated, opened
from layermill.water.network import build_network
from layermill.water.result import SUFFIXES

#: Each change's code is its position plus 1.
CHANGES = {
    "persisted": "#2b6cdf",
    "shifted from": "#f2b134",
    "shifted to": "#8e5bd0",
    "vanished": "#e02424",
    "appeared": "#0ca050",
}
_PERSISTED, _SHIFTED_FROM, _SHIFTED_TO, _VANISHED, _APPEARED = range(1, 6)
_NAMES = np.array(["", "persisted", "shifted", "shifted", "vanished", "appeared"], object)
_DATES = np.array(["", "both", "before", "after", "before", "after"], object)

# Water that has gone counts as shifted if new water lies within this many tolerances.
_SHIFT_REACH = 5
_MAX_TOLERANCE_PX = 100


def change(
    before: Any, after: Any, *, tolerance: float | None = None, align: bool = True, **options: Any
) -> "WaterChange":
    """Compare two dates, each a scan, a mask, a vector layer or a result. Scans take `run`'s options.

    `after` is registered to `before`, unless `align` is false. Shifts up to `tolerance` are ignored: by
    default twice the registration's residual plus a line's width. It is in metres; without a CRS, pixels.
    """
    if tolerance is not None and not 0 <= tolerance < np.inf:
        raise OptionError(f"--tolerance must be a distance of 0 or more, not {tolerance}.")
    runner = Runner(options.get("jobs"), None, options.get("progress"))
    pair = paired(*read_dates((before, after), options), align=align)
    residual = pair.registration.residual_px if pair.registration else 0
    reach = (
        np.ceil(2 * residual + pair.line_width)
        if tolerance is None
        else round(tolerance / pair.grid.resolution_m)
    )
    if reach > _MAX_TOLERANCE_PX:
        raise OptionError(
            f"--tolerance {tolerance} is {reach} pixels. Give at most {_MAX_TOLERANCE_PX} pixels' worth."
        )
    codes = by_tiles(partial(_changes, pair, int(reach)), pair.grid.shape, np.uint8, runner, "Comparing")
    if not strongest(Computed(pair.grid.shape, partial(_in_both, pair)), (1, 1)).any():
        raise InputError("The two dates cover no common ground. Check their CRS.")
    kept = {name: value for name, value in options.items() if name not in ("jobs", "executor", "progress")}
    made = Provenance.of("water change", before, after, tolerance=tolerance, align=align, **kept)
    return WaterChange(pair, codes, int(reach), made, runner)


def _in_both(pair: Pair, window: Window) -> np.ndarray:
    return (pair.before[window.slices] != UNKNOWN) & (pair.after[window.slices] != UNKNOWN)


def _changes(pair: Pair, tolerance: int, tile: Window) -> np.ndarray:
    far = _SHIFT_REACH * max(tolerance, 3)
    window = tile.grown(far + tolerance + 2, pair.grid.shape)
    before, after = pair.before[window.slices], pair.after[window.slices]
    old, new, known = before >= WATER, after >= WATER, (before != UNKNOWN) & (after != UNKNOWN)
    # Slivers of a pixel or two are the rim of the tolerance, not change.
    gone, come = (
        opened(dilated(a, 1) & ~dilated(b, tolerance + 1), 1) & a & known for a, b in ((old, new), (new, old))
    )
    codes = (old & ~gone).view(np.uint8) * np.uint8(_PERSISTED)
    codes[gone] = np.where(dilated(come, far), _SHIFTED_FROM, _VANISHED)[gone] if gone.any() else 0
    codes[come] = np.where(dilated(gone, far), _SHIFTED_TO, _APPEARED)[come] if come.any() else 0
    return (codes * known)[tile.within(window)]


@dataclass(frozen=True)
class WaterChange:
    """`codes` is a plane on the first date's grid: 0, or a position in `CHANGES` plus 1."""

    pair: Pair
    codes: Plane
    tolerance_px: int
    provenance: Provenance
    runner: Runner

    @cached_property
    def areas(self) -> gpd.GeoDataFrame:
        """Polygons with `change`, `date` and `area_m2`."""
        patches = label_components(self.codes, self.runner)
        return polygon_frame(
            trace(patches.ids, runner=self.runner), self.pair.grid, _fields(patches.values[1:])
        )

    @cached_property
    def lines(self) -> gpd.GeoDataFrame:
        """Centrelines with `change`, `date` and `length_m`. What persisted is drawn as it was before."""
        wanted = (
            (self.pair.before, (_PERSISTED, _SHIFTED_FROM, _VANISHED)),
            (self.pair.after, (_SHIFTED_TO, _APPEARED)),
        )
        shapes, codes = map(np.concatenate, zip(*(self._stretches(*date) for date in wanted), strict=True))
        grid = self.pair.grid
        placed = grid.shapes_to_world(shapes)
        return gpd.GeoDataFrame(
            _fields(codes) | {"length_m": lengths_m(placed, grid.crs)}, geometry=placed, crs=grid.crs
        )

    def _stretches(self, states: Plane, wanted: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """One date's waterways, cut where their change changes."""
        water, extent = wet(states), shapely.box(0, 0, *states.shape[::-1])
        lines = build_network(water, extent, self.pair.line_width, self.runner).waterways["shape"].to_numpy()
        xy, line = shapely.get_coordinates(
            shapely.segmentize(lines, 2 * self.pair.line_width), return_index=True
        )
        steps = np.stack([xy[:-1], xy[1:]], axis=1)[line[:-1] == line[1:]]
        codes = values_under(self.codes, steps.mean(axis=1))
        parts = [
            shapely.get_parts(shapely.line_merge(shapely.multilinestrings(steps[codes == c])))
            if (codes == c).any()
            else np.empty(0, object)
            for c in wanted
        ]
        return shapely.simplify(np.concatenate(parts), 1e-6), np.repeat(wanted, [len(part) for part in parts])

    def summary(self) -> dict[str, Any]:
        fit, pixel_m = self.pair.registration, self.pair.grid.resolution_m
        alignment = (
            {"residual_px": fit.residual_px, "residual_m": fit.residual_px * pixel_m, "matches": fit.matches}
            if fit
            else {}
        )
        # A shifted river is measured once, where it was.
        areas, lines = (
            layer[(layer["change"] != "shifted") | (layer["date"] == "before")]
            for layer in (self.areas, self.lines)
        )
        totals = [
            {
                "change": name,
                "area_m2": float(areas["area_m2"][areas["change"] == name].sum()),
                "length_m": float(lines["length_m"][lines["change"] == name].sum()),
            }
            for name in dict.fromkeys(_NAMES[1:])
        ]
        return {
            "units": self.pair.grid.units,
            "aligned": fit is not None,
            **alignment,
            "tolerance_m": self.tolerance_px * pixel_m,
            "changes": totals,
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
            layers = {
                "change": Layer(self.areas, fills, "Polygon"),
                "waterway_change": Layer(self.lines, strokes, "LineString"),
            }
            write_layers(path, layers, self.provenance, overwrite=overwrite)
        else:
            legend = dict(enumerate([("no water", "#ffffff"), *CHANGES.items()]))
            known = Computed(self.codes.shape, partial(_in_both, self.pair))
            layer = RasterLayer({"change": self.codes}, self.pair.grid, valid=known, legend=legend)
            write_geotiff(path, layer, self.provenance, overwrite=overwrite)

    def picture(self, longest: int = 1400) -> np.ndarray:
        """The changes in their colours, over a pale copy of the first scan."""
        codes, sheet = strongest(self.codes, shrunk(self.codes.shape, longest)), self.pair.backdrop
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
