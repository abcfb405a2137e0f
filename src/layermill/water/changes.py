"""The changes between two dates: as layers, totals and a picture."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.gis.files import PathLike, Provenance, check_output
from layermill.gis.georef.ground import lengths_m
from layermill.gis.ops.components import label_components
from layermill.gis.ops.polygons import joined, polygon_batches
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane
from layermill.gis.raster.geotiff import RasterLayer, write_geotiff
from layermill.gis.tiles import shrunk
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import streamed, write_layers
from layermill.report.figures import encode, rgb_of
from layermill.report.page import Page
from layermill.water.dates import Pair
from layermill.water.masks import wet
from layermill.water.network import Network, network_parts
from layermill.water.planes import strongest, values_under
from layermill.water.result import SUFFIXES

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
        return joined(self._area_batches())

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
