"""A stratified random sample of a map or a change map, for an interpreter to judge."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.errors import InputError, OptionError
from layermill.gis.files import Provenance, paths_in
from layermill.gis.ops.common_ground import MAPPED_LAYER, VectorInput, read_layer
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, looked_up
from layermill.gis.raster.options import ReadOptions
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer
from layermill.gis.vector.reader import is_vector, layer_names
from layermill.landuse import figures
from layermill.landuse.accuracy import design
from layermill.landuse.change import NO_CHANGE, UNCERTAIN, Change
from layermill.landuse.features.zonal import tally
from layermill.landuse.map_pairs import ClassRaster, MapLike, as_labels, fine_grid, read_class_raster
from layermill.learn.classes import LabelClass
from layermill.report.page import Page
from layermill.report.result import Result

StrataLike: TypeAlias = MapLike | Change


def read_strata(
    source: StrataLike,
    reading: ReadOptions,
    field: str | None = None,
    layer: str | None = None,
    encoding: str | None = None,
) -> ClassRaster:
    """Read a map's classes or, of a change map, each transition and the ground that did not change."""
    crs = reading.get("crs")
    if isinstance(source, Change):
        strata = _change_strata(_change_layers(source))
    elif not is_vector(source):
        strata = read_class_raster(source, **{name: reading[name] for name in reading if name != "area"})  # type: ignore[literal-required]
    else:
        is_package = any(path.suffix.lower() == ".gpkg" for path in paths_in(source))
        names = layer_names(paths_in(source)[0]) if is_package else []
        prefer = "change" if "change" in names and "landuse" not in names else "landuse"
        polygons = read_layer(source, prefer=prefer, layer=layer, crs=crs, encoding=encoding)
        if field is None and {"from_class", "to_class"} <= set(polygons.features):
            doubtful = [read_layer(source, prefer=UNCERTAIN).features] if UNCERTAIN in names else []
            strata = _change_strata(_with_uncertain(polygons, doubtful))
        else:
            strata = _rasterized(polygons, fine_grid(polygons, polygons), field)
    return strata.within(reading.get("area"), crs)


def _rasterized(polygons: VectorInput, grid: Any, field: str | None) -> ClassRaster:
    labels = as_labels(polygons, grid, field)
    without_conflicts = np.array([*range(len(labels.classes) + 1), 0], np.int32)
    codes = polygons.as_raster(looked_up(labels.plane, without_conflicts), grid).codes
    return ClassRaster(codes, grid, polygons.name, labels.classes)


def _change_layers(change: Change) -> VectorInput:
    parts = defaultdict(list)
    for name, layer in change.layers():
        parts[name].append(layer.features)
    coverage = pd.concat(parts[MAPPED_LAYER]).union_all() if parts[MAPPED_LAYER] else None
    return _with_uncertain(VectorInput(pd.concat(parts["change"]), coverage, "the change"), parts[UNCERTAIN])


def _with_uncertain(change: VectorInput, uncertain: list[gpd.GeoDataFrame]) -> VectorInput:
    """Give the changed and the uncertain patches one field, `class`."""
    patches = change.features
    names = patches["from_class"].astype(str) + " to " + patches["to_class"].astype(str)
    named = [
        patches.assign(**{"class": names}),
        *(each.assign(**{"class": UNCERTAIN}) for each in uncertain),
    ]
    return replace(change, features=pd.concat(named, ignore_index=True))


def _change_strata(change: VectorInput) -> ClassRaster:
    if change.coverage is None:
        raise InputError(
            f"{change.name}: does not say what ground was compared, so missed changes cannot be sampled. "
            "Give the GeoPackage that `landuse change` writes."
        )
    ground = gpd.GeoDataFrame({"class": [NO_CHANGE]}, geometry=[change.coverage], crs=change.crs)
    everything = replace(change, features=pd.concat([change.features, ground]))
    grid = fine_grid(everything, everything)
    unchanged = _rasterized(replace(change, features=ground, coverage=None), grid, "class")
    if change.features.empty:
        return unchanged
    changed = _rasterized(change, grid, "class")
    last = len(changed.classes) + 1

    def codes(window: Any) -> np.ndarray:
        transitions = changed.codes[window.slices]
        return np.where(transitions > 0, transitions, last * unchanged.codes[window.slices])

    classes = (*changed.classes, LabelClass(last, NO_CHANGE))
    return ClassRaster(Computed(grid.shape, codes), grid, change.name, classes)


@dataclass(frozen=True, repr=False)
class Sample(Result):
    """Random points on a map. Fill in their `class`, and give them to `score` as the truth.

    Attributes
    ----------
    points : GeoDataFrame
        In random order: `point`, its number; `class`, which is empty; `stratum`, the map's class there;
        `weight`, the square metres that the point stands for; and `stratum_m2`, the stratum's area.
    strata : ClassRaster
        The map that was sampled.
    """

    title = "Accuracy sample"
    forms = (".gpkg",)

    points: gpd.GeoDataFrame
    strata: ClassRaster
    provenance: Provenance

    def headline(self) -> dict[str, Any]:
        """Return the number of points, and each stratum's area and points."""
        rows = [
            {"stratum": name, "area_m2": float(points["stratum_m2"].iloc[0]), "points": len(points)}
            for name, points in self.points.groupby("stratum")
        ]
        return {"points": len(self.points), "units": self.strata.grid.units, "strata": rows}

    def layers(self) -> dict[str, Layer]:
        """Return the layer "sample". All points look alike, so that the map does not sway the interpreter."""
        return {"sample": Layer(self.points, styles.single(styles.marker("#ffe100")), "Point")}

    def picture(self) -> np.ndarray:
        """Return the map with the points on it."""
        grid = self.strata.grid
        picture = figures.class_picture(self.strata.codes, figures.class_colours(self.strata.classes))
        pixels = grid.to_pixels(shapely.get_coordinates(self.points.geometry.to_numpy()))
        return figures.with_scale_bar(figures.dotted(picture, pixels / grid.shape[::-1]), grid)

    def describe(self, page: Page) -> Page:
        """Add the picture, the table of strata and what to do next."""
        names = [each.name for each in self.strata.classes]
        page.legend(dict(zip(names, figures.class_colours(self.strata.classes), strict=True)))
        page.figure(self.picture(), "The map and the points.")
        unit, size = figures.area_unit(self.strata.grid.units)
        rows = [(row["stratum"], row["area_m2"] / size, row["points"]) for row in self.headline()["strata"]]
        page.table(["Stratum", f"Area ({unit})", "Points"], rows)
        return page.text("Judge each point without looking at the map, write its class, and score the map.")


def draw_sample(
    strata: ClassRaster,
    runner: Runner,
    *,
    points: int | None,
    standard_error: float | None,
    expected_accuracy: float,
    min_points: int,
    seed: int,
) -> gpd.GeoDataFrame:
    """Draw the points of a `Sample`. `landuse.sample` describes the options."""
    if (points is None) == (standard_error is None):
        raise OptionError("Give either `points` or `standard_error`.")
    if standard_error is not None and not (0 < standard_error < 0.5 and 0 < expected_accuracy < 1):
        raise OptionError("`standard_error` and `expected_accuracy` are shares, such as 0.01 and 0.8.")
    grid = strata.grid
    pixels, areas_m2 = (values[1:] for values in tally(strata.codes, len(strata.classes) + 1, grid, runner))
    present = pixels > 0
    if not present.any():
        raise InputError(f"{strata.name}: has no mapped pixel to sample. Check the map and any `area`.")
    if points is None:
        assert standard_error is not None
        points = design.points_for(areas_m2[present], standard_error, expected_accuracy, min_points)
    counts = np.zeros_like(pixels)
    counts[present] = design.allocate(areas_m2[present], pixels[present], points, min_points)
    rows, columns, stratum = design.draw_pixels(strata.codes, pixels, counts, seed, runner)
    centres = np.column_stack([columns, rows]) + 0.5
    fields = {
        "point": np.arange(1, len(stratum) + 1),
        "class": pd.Series([None] * len(stratum), dtype=object),
        "stratum": np.array([each.name for each in strata.classes], object)[stratum],
        "weight": scaled_to(areas_m2, stratum, grid.pixel_areas_m2(centres)),
        "stratum_m2": areas_m2[stratum],
    }
    return gpd.GeoDataFrame(fields, geometry=shapely.points(grid.to_world(centres)), crs=grid.crs)


def scaled_to(areas_m2: np.ndarray, strata: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Scale points' weights so that those of each stratum add up to its area."""
    return weights * areas_m2[strata] / np.bincount(strata, weights)[strata]
