"""A map against the truth, and a map against a later one."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import shapely
from affine import Affine
from geopandas import GeoDataFrame
from pandas import DataFrame

from layermill.errors import InputError
from layermill.gis.files import PathLike, Provenance, check_output, name_of
from layermill.gis.georef.grid import Grid, parse_crs
from layermill.gis.ops.components import label_components
from layermill.gis.ops.polygons import joined, polygon_batches
from layermill.gis.ops.warp import on_grid
from layermill.gis.parallel.runner import Progress, Runner
from layermill.gis.planes import Plane, looked_up
from layermill.gis.raster.reader import open_raster
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer, streamed, write_layers
from layermill.gis.vector.reader import ANY_ENCODING, is_vector, read_vector
from layermill.gis.vector.tables import write_table
from layermill.landuse import figures
from layermill.landuse.assessment import Assessment
from layermill.landuse.maps import LandUse
from layermill.landuse.transitions import Transitions, compare
from layermill.learn.labels import LabelClass, Labels, LabelsLike, joint_classes, read_labels
from layermill.report.figures import encode
from layermill.report.page import Page, percent

MapLike: TypeAlias = LandUse | LabelsLike

CHANGE_SUFFIXES = (".gpkg", ".csv")
# Two vector layers are compared on cells a quarter of their usual edge long, within these numbers of cells.
_CELLS_AN_EDGE, _FEWEST_CELLS, _MOST_CELLS = 4, 4e6, 4e8


def _common_grid(first: MapLike, second: MapLike, reading: dict[str, Any], layer: str | None = None) -> Grid:
    """The grid of the first that has one. Two vector layers are compared on a fine grid over the first."""
    for source in (first, second):
        if isinstance(source, LandUse):
            return source.raster.grid
        if not is_vector(source):
            return open_raster(source, **reading).grid
    frame = read_vector(first, layer=layer, prefer="landuse", encoding=ANY_ENCODING)
    shapes, (left, bottom, right, top) = frame.geometry.to_numpy(), frame.total_bounds
    if not (shapely.area(shapes) > 0).any():
        raise InputError(f"{name_of(first)}: holds no polygons. Give a land-use map.")
    edge = np.median(shapely.length(shapes) / shapely.get_num_coordinates(shapes))
    area = (right - left) * (top - bottom)
    side = np.clip(edge / _CELLS_AN_EDGE, np.sqrt(area / _MOST_CELLS), np.sqrt(area / _FEWEST_CELLS))
    shape = int(np.ceil((top - bottom) / side)), int(np.ceil((right - left) / side))
    return Grid(shape, Affine(side, 0, left, 0, -side, top), parse_crs(frame.crs))


def _as_labels(source: MapLike, grid: Grid, **options: Any) -> Labels:
    if not isinstance(source, LandUse):
        return read_labels(source, grid, **options)
    plane = on_grid(looked_up(source.objects, source.ranks), source.raster.grid, grid, "The map")
    return Labels(plane, source.model.classes, "The map")


def _aligned(first: Labels, second: Labels) -> tuple[list[LabelClass], Plane, Plane]:
    classes, first_ranks, second_ranks = joint_classes(first, second)
    return classes, looked_up(first.plane, first_ranks), looked_up(second.plane, second_ranks)


@dataclass(frozen=True, repr=False)
class Score:
    assessment: Assessment
    provenance: Provenance

    def summary(self) -> dict[str, Any]:
        return self.assessment.summary()

    def report(self) -> Page:
        return figures.add_assessment(Page("Land-use accuracy", self.provenance), self.assessment)


def score(
    result: MapLike,
    *,
    truth: LabelsLike,
    field: str | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    **reading: Any,
) -> Score:
    """Score a map against labels that it did not learn from. Classes are matched by name, or else by code."""
    grid = _common_grid(result, truth, reading)
    expected = read_labels(truth, grid, field=field, layer=layer, encoding=encoding, crs=reading.get("crs"))
    classes, mapped, true = _aligned(_as_labels(result, grid), expected)
    assessment = Assessment.of_planes(true, mapped, [kind.name for kind in classes], expected.name)
    return Score(assessment, Provenance.of("landuse score", result, truth, field=field, layer=layer))


@dataclass(frozen=True, repr=False)
class Change:
    """What each class became, over the ground that both dates cover."""

    transitions: Transitions
    classes: list[LabelClass]
    grid: Grid
    provenance: Provenance
    runner: Runner

    @cached_property
    def table(self) -> DataFrame:
        """One row for each pair of classes that occurs: `from_class`, `to_class`, `area_m2`."""
        areas, names = self.transitions.areas_m2.counts, np.array([kind.name for kind in self.classes])
        old, new = np.nonzero(self.transitions.pixels.counts)
        return DataFrame({"from_class": names[old], "to_class": names[new], "area_m2": areas[old, new]})

    @property
    def _changed(self) -> np.ndarray:
        """For each transition's code, itself, or 0 where the class stayed."""
        codes = np.arange(len(self.classes) ** 2 + 1, dtype=np.int32)
        codes[1 :: len(self.classes) + 1] = 0
        return codes

    @cached_property
    def polygons(self) -> GeoDataFrame:
        """The patches that changed class."""
        return joined(self._batches())

    def _batches(self) -> Iterator[GeoDataFrame]:
        patches = label_components(looked_up(self.transitions.codes, self._changed), self.runner)
        names = np.array([kind.name for kind in self.classes])
        old, new = np.divmod(patches.values[1:] - 1, len(names))
        columns = {"from_class": names[old], "to_class": names[new]}
        return polygon_batches(patches.ids, self.grid, columns, self.runner)

    @property
    def _colours(self) -> dict[Any, str]:
        return dict(
            zip((kind.name for kind in self.classes), figures.class_colours(self.classes), strict=True)
        )

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """A GeoPackage with the layer `change` and the table `from_to`, or that table alone as CSV."""
        if check_output(path, CHANGE_SUFFIXES, overwrite=overwrite).suffix.lower() == ".csv":
            write_table(Path(path), self.table, self.provenance, overwrite=overwrite)
            return
        style = styles.categorised(
            "to_class", {name: styles.fill(colour) for name, colour in self._colours.items()}
        )
        layers = chain(
            streamed("change", self._batches(), style, "Polygon"), [("from_to", Layer(self.table))]
        )
        write_layers(path, layers, self.provenance, overwrite=overwrite)

    def summary(self) -> dict[str, Any]:
        share = 1 - self.transitions.areas_m2.accuracy
        return {"changed_share": share, "units": self.grid.units, "from_to": self.table.to_dict("records")}

    def picture(self) -> np.ndarray:
        """Changed ground in the colour of its new class."""
        new_ranks = np.where(self._changed > 0, (self._changed - 1) % len(self.classes) + 1, 0)
        return figures.class_picture(
            looked_up(self.transitions.codes, new_ranks), list(self._colours.values())
        )

    def report(self) -> Page:
        areas = self.transitions.areas_m2
        page = Page("Land-use change", self.provenance).facts({"changed": percent(1 - areas.accuracy)})
        page.text("An error in either map also shows as change.", warning=True).legend(self._colours)
        page.figure(self.picture(), "Changed ground, in the colour of its new class.")
        return page.confusion(areas.counts, areas.classes, f"Square {self.grid.units}.", corner="from ↓ to →")

    def _repr_png_(self) -> bytes:
        return encode(self.picture())


def change(
    before: MapLike,
    after: MapLike,
    *,
    field: str | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **reading: Any,
) -> Change:
    """Compare the land-use maps of two dates, as rasters or polygons in any CRS."""
    grid, runner = _common_grid(before, after, reading, layer), Runner(jobs, progress=progress)
    options = {"field": field, "layer": layer, "encoding": encoding, "crs": reading.get("crs")}
    earlier, later = (_as_labels(source, grid, **options) for source in (before, after))
    classes, old, new = _aligned(earlier, later)
    transitions = compare(old, new, [kind.name for kind in classes], grid, runner)
    if not transitions.pixels.counts.any():
        raise InputError(
            f"{later.name}: shares no ground with {earlier.name}. Check the files and their CRS."
        )
    return Change(
        transitions, classes, grid, Provenance.of("landuse change", before, after, **options), runner
    )
