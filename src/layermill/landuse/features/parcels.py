"""Objects that are given as polygons, such as fields or cadastral parcels, with their own ids and fields."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from layermill.errors import InputError, listing
from layermill.gis.files import name_of, paths_in
from layermill.gis.georef.grid import Grid
from layermill.gis.georef.ground import areas_m2
from layermill.gis.notes import note, pass_over
from layermill.gis.ops.common_ground import MAPPED_LAYER
from layermill.gis.ops.rasterize import Rasterized
from layermill.gis.planes import Plane, values_at
from layermill.gis.vector.reader import VectorLike, layer_names, read_vector, shapes_on_grid
from layermill.landuse.features.zonal import pooled_means

_USUAL_LAYER = "parcels"
# GeoPackage takes a column of this name for its row numbers, so the values must be unique integers.
_ROW_NUMBERS = "fid"


@dataclass(frozen=True)
class Parcels:
    """Polygons on an image. The first has id 1.

    Attributes
    ----------
    features : GeoDataFrame
        As they were given, but in the image's CRS.
    shapes : ndarray
        Their outlines in pixel coordinates.
    grid : Grid
        The image's grid.
    paths : list of Path
        Their file, if they came from one.
    """

    features: gpd.GeoDataFrame
    shapes: np.ndarray
    grid: Grid
    paths: list[Path]

    @classmethod
    def read(
        cls, source: VectorLike, grid: Grid, *, crs: Any = None, encoding: str | None = None
    ) -> "Parcels":
        """Read polygons in any CRS. `crs` serves if they state none, and `encoding` is that of their text."""
        name = name_of(source, "The parcels")
        layer = _layer_of(source)
        features = _with_row_numbers(
            read_vector(source, layer=layer, crs=crs, encoding=encoding), source, layer
        )
        is_polygon = shapely.get_dimensions(features.geometry.to_numpy()) == 2
        if not is_polygon.any():
            raise InputError(
                f"{name}: holds no polygon. Give parcels as polygons, or ids from `landuse segment`."
            )
        pass_over("features among the parcels", np.flatnonzero(~is_polygon) + 1, "not a polygon")
        features = features[is_polygon].reset_index(drop=True)
        shapes = shapes_on_grid(features, grid)
        if not shapely.intersects(shapes, shapely.box(0, 0, *grid.shape[::-1])).any():
            raise InputError(
                f"{name}: none of its {len(shapes)} polygons lies on the image. Check their CRS."
            )
        if grid.crs:
            features = features.to_crs(grid.crs) if features.crs else features.set_crs(grid.crs)
        return cls(features, shapes, grid, paths_in(source))

    @cached_property
    def ids(self) -> Plane:
        """Each pixel's parcel, or 0. Where parcels overlap, the smaller shows."""
        order = np.argsort(-shapely.area(self.shapes), kind="stable")
        return Rasterized(self.grid.shape, self.shapes[order], order.astype(np.int32) + 1)

    @property
    def fields(self) -> list[str]:
        """The names of their fields."""
        return [name for name in self.features.columns if name != self.features.geometry.name]

    @cached_property
    def areas_m2(self) -> np.ndarray:
        """The area of each, from the first."""
        return areas_m2(self.features.geometry.to_numpy(), self.grid.crs)

    def pooled(self, objects: Plane, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Average the values of other objects over each parcel.

        Parameters
        ----------
        objects : Plane
            Ids from 1, and 0 where the ground was not seen.
        values : ndarray of shape (ids, columns)
            Each object's values.

        Returns
        -------
        means : ndarray of shape (parcels + 1, columns)
            By parcel id. A parcel that is too small to hold a pixel centre takes the pixel that it lies in.
        seen : ndarray
            By parcel id, the share of its area that the means rest on.
        """
        means, pixels = pooled_means(objects, values, self.ids, len(self.shapes) + 1)
        seen = np.insert(pixels[1:] / shapely.area(self.shapes).clip(1e-9), 0, 0).clip(max=1)
        empty = np.flatnonzero((pixels[1:] == 0) & ~shapely.is_empty(self.shapes))
        inner = shapely.get_coordinates(shapely.point_on_surface(self.shapes[empty]))
        inside = ((inner >= 0) & (inner < self.grid.shape[::-1])).all(axis=1)
        columns, rows = inner[inside].astype(np.intp).T
        under = values_at(objects, rows, columns)
        means[empty[inside] + 1] = values[under]
        seen[empty[inside] + 1] = under > 0
        self._pass_over_unseen(np.flatnonzero(seen[1:] == 0))
        return means, seen

    def table(self, ids: np.ndarray, measured: Mapping[str, np.ndarray]) -> pd.DataFrame:
        """Return every parcel's fields, then the features that were measured for those with these ids."""
        rows = np.arange(len(self.shapes))
        self._pass_over_unseen(np.setdiff1d(rows, ids - 1))
        columns = pd.DataFrame(measured, index=ids - 1).reindex(rows)
        return pd.DataFrame(self.with_fields(dict(columns.items())).drop(columns=self.features.geometry.name))

    def _pass_over_unseen(self, rows: np.ndarray) -> None:
        """Tell of the parcels, by their first field, for which there is no result."""
        names = self.features[self.fields[0]].iloc[rows] if self.fields else rows + 1
        pass_over("parcels", names, "holding no valid pixel, so left empty")

    def with_fields(self, columns: Mapping[str, Any]) -> gpd.GeoDataFrame:
        """Return the parcels with more fields. One of their own that has such a name gets a prefix."""
        taken = {name.casefold() for name in (*columns, "area_m2")}
        is_unfit = _ROW_NUMBERS in self.features and not _are_row_numbers(self.features[_ROW_NUMBERS])
        clashing = [
            name for name in self.fields if name.casefold() in taken or (is_unfit and name == _ROW_NUMBERS)
        ]
        in_use = taken | {name.casefold() for name in self.fields}
        renamed = {}
        for name in clashing:
            renamed[name] = f"parcel_{name}"
            while renamed[name].casefold() in in_use:
                renamed[name] = f"parcel_{renamed[name]}"
            note("renamed_fields", field=name, renamed=renamed[name])
        return self.features.rename(columns=renamed).assign(**{**columns, "area_m2": self.areas_m2})


def _are_row_numbers(values: Any) -> bool:
    return bool(values.dtype.kind in "iu" and values.is_unique)


def _layer_of(source: VectorLike) -> str | None:
    if not paths_in(source):
        return None
    names = [name for name in layer_names(source) if name != MAPPED_LAYER]
    if len(names) > 1 and _USUAL_LAYER not in names:
        raise InputError(
            f"{name_of(source)}: has several layers. Choose with `segments_layer`: {listing(names)}."
        )
    return _USUAL_LAYER if len(names) > 1 else next(iter(names), None)


def _with_row_numbers(features: gpd.GeoDataFrame, source: VectorLike, layer: str | None) -> gpd.GeoDataFrame:
    """Make a field of a database's key, which GDAL does not count among the fields."""
    if not paths_in(source):
        return features.reset_index() if features.index.name not in (None, *features.columns) else features
    (path,) = paths_in(source)
    if path.suffix.lower() not in (".gpkg", ".gdb", ".sqlite"):
        return features
    key = pyogrio.read_info(path, layer=layer)["fid_column"]
    if not key or key in features:
        return features
    rows = pyogrio.read_dataframe(path, layer=layer, columns=[], read_geometry=False, fid_as_index=True)
    features = features.copy()
    features.insert(0, key, rows.index[features.index])
    return features
