"""A vector file, chart cell or table of points as layers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from affine import Affine

from layermill.chart.render import palette
from layermill.errors import InputError
from layermill.gis.georef.grid import Grid, parse_crs
from layermill.gis.vector import styles
from layermill.gis.vector.reader import VECTOR_SUFFIXES, layer_names, read_vector, shapes_on_grid
from layermill.workbench.layers.looks import look_of, stored_styles
from layermill.workbench.layers.painter import RESULT_OPACITY, Layer
from layermill.workbench.layers.shapes import Features, Shapes

_CELL_STYLES = {
    "DEPARE": styles.single(styles.fill("#d3ebf9")),
    "LNDARE": styles.single(styles.fill(palette.LAND, palette.INK)),
    "DEPCNT": styles.single(styles.line(palette.CONTOUR)),
    "SOUNDG": styles.single(styles.marker(palette.INK, 0), styles.Label("depth")),
}
_FRAME_SIDE = 4096
_PLAIN_COLOURS = ("#e0218a", "#00b7c3", "#ff8c00", "#7a5cff", "#3fb950")


@dataclass(frozen=True)
class VectorLayer:
    path: Path
    name: str
    features: gpd.GeoDataFrame
    style: str | None

    def frame(self) -> Grid:
        """A grid around the features, to stand in for an image's."""
        left, bottom, right, top = self.features.total_bounds
        crs = parse_crs(self.features.crs)
        in_degrees = bool(crs and crs.is_geographic)
        narrowing = max(np.cos(np.radians((top + bottom) / 2)), 0.05) if in_degrees else 1
        step = max((right - left) * narrowing, top - bottom, 0.002 if in_degrees else 200) / _FRAME_SIDE
        return Grid((_FRAME_SIDE, _FRAME_SIDE), Affine(step / narrowing, 0, left, 0, -step, top), crs)

    def layer(self, frame: Grid, number: int, *, over_image: bool) -> Layer:
        """`number` tells the colours of unstyled layers apart."""
        if self.features.crs and not frame.georeferenced:
            raise InputError(f"{self.path}: has a CRS, and the image has none. Place the image with --gcps.")
        shapes = shapes_on_grid(self.features, frame)
        if not (placed := ~shapely.is_empty(shapes)).any():
            raise InputError(f"{self.path}: lies outside the CRS of the first file. Open it by itself.")
        table = pd.DataFrame(self.features[placed].drop(columns=self.features.geometry.name))
        look = look_of(table, self.name, self.style, _PLAIN_COLOURS[number % len(_PLAIN_COLOURS)])
        painter = Features(Shapes(shapes[placed]), look, table, self._photos(table))
        hides = (
            over_image
            and painter.shapes.dimensions.max() == 2
            and any(p.fill == 1 for p in look.pens.values())
        )
        name = self.path.name if self.name == self.path.stem else f"{self.path.name}: {self.name}"
        return Layer(name, painter, RESULT_OPACITY if hides else 1.0)

    def _photos(self, table: pd.DataFrame) -> list[tuple[Path, ...]]:
        """Where each photo of a `scenes` result may lie: as seen from the file, or where it was."""
        if not {"path", "relative_path"} <= set(table):
            return []
        places = table[["relative_path", "path"]].to_numpy(object)
        return [tuple(self.path.parent / place for place in row if isinstance(place, str)) for row in places]


def read_layers(path: Path, crs: Any, encoding: str | None) -> list[VectorLayer]:
    """The layers that have features, from the bottom of the map up."""
    names: list[Any] = [None]
    if is_cell := path.suffix == ".000":
        names = sorted({*layer_names(path)} & {*_CELL_STYLES}, key=list(_CELL_STYLES).index)
    elif path.suffix.lower() in VECTOR_SUFFIXES:
        names = layer_names(path)
    looks = _CELL_STYLES if is_cell else stored_styles(path)
    read = {name: read_vector(path, layer=name, crs=crs, encoding=encoding) for name in names}
    if is_cell and "SOUNDG" in read:
        read["SOUNDG"] = read["SOUNDG"].explode().assign(depth=lambda points: points.geometry.z)
    if not (
        layers := [VectorLayer(path, n or path.stem, f, looks.get(n)) for n, f in read.items() if len(f)]
    ):
        raise InputError(f"{path}: holds no features with a position, so there is nothing to show.")
    return layers
