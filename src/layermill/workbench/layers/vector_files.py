"""A vector file or a table of points as layers."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from affine import Affine

from layermill.errors import InputError
from layermill.gis.georef.grid import Grid, parse_crs
from layermill.gis.vector.reader import layer_names, read_table_points, read_vector, shapes_on_grid
from layermill.gis.vector.tables import is_table, read_table
from layermill.report.result import Result
from layermill.workbench.layers.looks import depth_field, look_of, stored_styles
from layermill.workbench.layers.painter import RESULT_OPACITY, Layer
from layermill.workbench.layers.shapes import Features, Shapes

Queue = Literal["changes", "findings", "sample"]

_FRAME_SIDE = 4096
_PLAIN_COLOURS = ("#e0218a", "#00b7c3", "#ff8c00", "#7a5cff", "#3fb950")
#: The fields by which a layer is known as one to review.
_QUEUE_FIELDS: dict[Queue, set[str]] = {
    "changes": {"change"},
    "findings": {"kind", "detail"},
    "sample": {"stratum", "weight", "class"},
}
_PHOTO_FIELDS = ("relative_path", "path")


@dataclass(frozen=True, eq=False)
class VectorLayer:
    """One layer of a file. `photos` is a whole `scenes` table, including rows that have no position."""

    path: Path
    name: str
    features: gpd.GeoDataFrame
    style: str | None
    photos: pd.DataFrame | None = None

    @classmethod
    def of_result(cls, result: Result, path: Path) -> "list[VectorLayer]":
        """Return the layers with features that a result would have if it were saved at `path`."""
        joined = (
            (name, pd.concat([part.features for part in parts], ignore_index=True), parts[0].style)
            for name, parts in result.parts_by_layer().items()
        )
        return [
            cls(path, name, features, style)
            for name, features, style in joined
            if len(features) and "geometry" in features
        ]

    @property
    def queue(self) -> Queue | None:
        """What there is to review in it, if anything."""
        return next((kind for kind, fields in _QUEUE_FIELDS.items() if fields <= set(self.features)), None)

    @property
    def may_hold_depths(self) -> bool:
        """Whether a chart could be made from it."""
        has_field = depth_field(self.features) is not None
        is_survey = is_table(self.path) and self.photos is None
        return not self.queue and (has_field or is_survey or bool(self.features.has_z.any()))

    @property
    def unplaced(self) -> list[str]:
        """The names of the photos that have no position."""
        if self.photos is None:
            return []
        return self.photos["file"].drop(self.features.index).astype(str).tolist()

    def photo_files(self) -> list[Path]:
        """Find the photos of a `scenes` result that are still there."""
        found = ([place for place in row if place.is_file()] for row in self._photo_places(self.photos))
        return [places[0] for places in found if places]

    def frame(self) -> Grid:
        """Make a grid around the features, to stand in for an image's."""
        left, bottom, right, top = self.features.total_bounds
        crs = parse_crs(self.features.crs)
        in_degrees = bool(crs and crs.is_geographic)
        narrowing = max(np.cos(np.radians((top + bottom) / 2)), 0.05) if in_degrees else 1
        step = max((right - left) * narrowing, top - bottom, 0.002 if in_degrees else 200) / _FRAME_SIDE
        return Grid((_FRAME_SIDE, _FRAME_SIDE), Affine(step / narrowing, 0, left, 0, -step, top), crs)

    def layer(self, frame: Grid, file_name: str, number: int, *, over_image: bool) -> Layer:
        """Draw it in a frame. `number` tells the colours of unstyled layers apart."""
        if self.features.crs and not frame.georeferenced:
            raise InputError(f"{self.path}: has a CRS, and the image has none. Place the image with `gcps`.")
        shapes = shapes_on_grid(self.features, frame)
        placed = ~shapely.is_empty(shapes)
        if not placed.any():
            raise InputError(f"{self.path}: lies outside the CRS of the first file. Open it by itself.")
        table = pd.DataFrame(self.features[placed].drop(columns=self.features.geometry.name))
        look = look_of(table, self.name, self.style, _PLAIN_COLOURS[number % len(_PLAIN_COLOURS)])
        if self.queue == "findings":
            look = look.hollow()
        painter = Features(Shapes(shapes[placed]), look, table, self._photo_places(table))
        is_opaque = painter.shapes.dimensions.max() == 2 and any(pen.fill == 1 for pen in look.pens.values())
        name = file_name if self.name == self.path.stem else f"{file_name}: {self.name}"
        return Layer(name, painter, RESULT_OPACITY if over_image and is_opaque else 1.0)

    def _photo_places(self, table: pd.DataFrame | None) -> list[tuple[Path, ...]]:
        """Where each photo of a `scenes` result may lie: as seen from the file, or where it was."""
        if table is None or self.photos is None:
            return []
        places = table[[name for name in (*_PHOTO_FIELDS, "file") if name in table]].to_numpy(object)
        return [tuple(self.path.parent / place for place in row if isinstance(place, str)) for row in places]


def read_layers(path: Path, crs: Any, encoding: str | None) -> list[VectorLayer]:
    """Read all the layers of a file, from the bottom of the map up."""
    if is_table(path):
        with suppress(InputError):  # it lists no photos
            return [_photo_table(path, read_table(path, {"file": ()}, encoding=encoding))]
        return [VectorLayer(path, path.stem, read_table_points(path, crs=crs, encoding=encoding), None)]
    styles = stored_styles(path)
    layers = []
    for name in layer_names(path):
        photos = _photo_layer(path, name)
        if photos is None:
            features = read_vector(path, layer=name, crs=crs, encoding=encoding)
        else:
            features = photos[~(photos.geometry.isna() | photos.geometry.is_empty)]
        layers.append(VectorLayer(path, name, features, styles.get(name), photos))
    return layers


def _photo_table(path: Path, table: pd.DataFrame) -> VectorLayer:
    degrees = table.reindex(columns=["lon", "lat", "inferred_lon", "inferred_lat"]).apply(
        pd.to_numeric, errors="coerce"
    )
    lon = degrees["lon"].fillna(degrees["inferred_lon"])
    lat = degrees["lat"].fillna(degrees["inferred_lat"])
    placed = lon.notna() & lat.notna()
    points = gpd.points_from_xy(lon[placed], lat[placed], crs=4326)
    return VectorLayer(path, path.stem, gpd.GeoDataFrame(table[placed], geometry=points), None, table)


def _photo_layer(path: Path, name: str) -> gpd.GeoDataFrame | None:
    if path.suffix.lower() != ".gpkg":
        return None
    fields = set(pyogrio.read_info(path, layer=name)["fields"])
    return (
        pyogrio.read_dataframe(path, layer=name) if "file" in fields and fields & {*_PHOTO_FIELDS} else None
    )
