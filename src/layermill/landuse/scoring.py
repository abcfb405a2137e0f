"""A map against the truth, and a map against a later one."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import shapely
from affine import Affine

from layermill.errors import InputError
from layermill.gis.files import Provenance, name_of
from layermill.gis.georef.grid import Grid, parse_crs
from layermill.gis.ops.warp import on_grid
from layermill.gis.planes import Plane, looked_up
from layermill.gis.raster.reader import open_raster
from layermill.gis.vector.reader import ANY_ENCODING, is_vector, read_vector
from layermill.landuse import figures
from layermill.landuse.classify.assessment import Assessment
from layermill.landuse.results import LandUse
from layermill.learn.labels import LabelClass, Labels, LabelsLike, joint_classes, read_labels
from layermill.report.page import Page

MapLike: TypeAlias = LandUse | LabelsLike

# Two vector layers are compared on cells a quarter of their usual edge long, within these numbers of cells.
_CELLS_AN_EDGE, _FEWEST_CELLS, _MOST_CELLS = 4, 4e6, 4e8


def common_grid(first: MapLike, second: MapLike, reading: dict[str, Any], layer: str | None = None) -> Grid:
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


def as_labels(source: MapLike, grid: Grid, **options: Any) -> Labels:
    if not isinstance(source, LandUse):
        return read_labels(source, grid, **options)
    plane = on_grid(looked_up(source.objects, source.ranks), source.raster.grid, grid, "The map")
    return Labels(plane, source.model.classes, "The map")


def aligned(first: Labels, second: Labels) -> tuple[list[LabelClass], Plane, Plane]:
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
