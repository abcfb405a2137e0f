"""The one way to put two inputs on common ground, for every `score` and `change`.

`read_pair` opens both, each as a `RasterInput` or a `VectorInput`, and each knows the ground that it covers.
Pixels are then compared `on_common_grid`, and polygons in a `LocalFrame`. Both ways refuse inputs that share
no ground.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import geopandas as gpd
import numpy as np
import shapely

from layermill.errors import InputError
from layermill.gis.files import name_of, paths_in
from layermill.gis.georef.grid import Grid
from layermill.gis.georef.ground import is_on_earth, local_crs, reproject
from layermill.gis.ops.rasterize import area_mask
from layermill.gis.ops.warp import on_grid
from layermill.gis.planes import Computed, Plane
from layermill.gis.tiles import Window, tiles
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer
from layermill.gis.vector.reader import VectorLike, is_vector, layer_names, read_area, read_vector
from layermill.gis.vector.tables import is_table

#: The layer in which a result records the ground that it covers.
MAPPED_LAYER = "mapped_area"

_SINGLE_LAYER_SUFFIXES = (".geojson", ".geojsonl", ".json", ".shp", ".fgb")
_NEARBY_M = 100  # a few features may all lie apart, and still be of one place

Opened = TypeVar("Opened")
ForEach = tuple[str | None, str | None]


@dataclass(frozen=True)
class RasterInput:
    """An input as a plane of codes.

    Attributes
    ----------
    codes : Plane
        What lies in each pixel. It is 0 where the input does not cover the ground.
    grid : Grid
        Where the pixels lie.
    name : str
        What to call the input in a message.
    """

    codes: Plane
    grid: Grid
    name: str

    def on(self, grid: Grid) -> Self:
        """Return this input warped onto another grid."""
        return replace(self, codes=on_grid(self.codes, self.grid, grid, self.name), grid=grid)

    def within(self, area: VectorLike | None, crs: Any = None) -> Self:
        """Return this input as covering only the polygons of `area`. `crs` serves if they state none."""
        if area is None:
            return self
        inside = area_mask(area, self.grid, crs=crs)
        codes = Computed(self.grid.shape, lambda window: self.codes[window.slices] * inside[window.slices])
        return replace(self, codes=codes)


@dataclass(frozen=True)
class VectorInput:
    """An input as features.

    Attributes
    ----------
    features : GeoDataFrame
        The shapes and their attributes.
    coverage : shapely.Geometry or None
        The ground that was looked at, in the features' CRS, or None if the input does not say.
    name : str
        What to call the input in a message.
    grid : Grid or None
        The grid of the raster that the features came from, if they did.
    """

    features: gpd.GeoDataFrame
    coverage: Any
    name: str
    grid: Grid | None = None

    @property
    def shapes(self) -> np.ndarray:
        """The features' geometries."""
        return self.features.geometry.to_numpy()

    @property
    def crs(self) -> Any:
        """The features' CRS, or None."""
        return self.features.crs

    def transformed(self, move: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Return the geometry and coverage after `move`, repaired, without attributes or a CRS."""
        features = gpd.GeoDataFrame(geometry=repaired(move(self.shapes)), index=self.features.index)
        coverage = None if self.coverage is None else repaired(move(np.array([self.coverage])))[0]
        return replace(self, features=features, coverage=coverage)

    def as_raster(self, codes: Plane, grid: Grid) -> RasterInput:
        """Return the features' rasterized `codes` as an input that covers the same ground."""
        coverage = None if self.coverage is None else gpd.GeoSeries([self.coverage], crs=self.crs)
        return RasterInput(codes, grid, self.name).within(coverage)


def repaired(shapes: np.ndarray) -> np.ndarray:
    """Return a copy of an array of polygons in which all are valid."""
    shapes = shapes.copy()
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    return shapes


def mapped_layer(ground: Any, crs: Any = None, **fields: object) -> Layer:
    """Make the `MAPPED_LAYER` of a result, which `read_layer` reads back.

    Parameters
    ----------
    ground : Geometry, array of them or GeoSeries
        The polygons that the result covers, in map coordinates.
    crs : CRS, optional
        Theirs, unless they are a GeoSeries.
    **fields
        Facts about the whole result.

    Returns
    -------
    Layer
        One valid multipolygon, drawn as an outline.
    """
    shapes = gpd.GeoSeries(ground, crs=crs)
    parts = shapely.get_parts(shapely.get_parts(repaired(shapes.to_numpy())))  # collections may nest
    whole = shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))
    hollow = styles.single(styles.fill("#ffffff", "#666666", opacity=0))
    return Layer(gpd.GeoDataFrame([fields], geometry=[whole], crs=shapes.crs), hollow, "MultiPolygon")


def read_pair(
    first: Any,
    second: Any,
    read_raster: Callable[..., Opened],
    *,
    prefer: str,
    layers: ForEach = (None, None),
    encodings: ForEach = (None, None),
    crs: Any = None,
    placing: Mapping[str, Any] | None = None,
) -> tuple[VectorInput | Opened, VectorInput | Opened]:
    """Open two inputs. Layers are read first, so that a bad one is refused before any long work.

    Parameters
    ----------
    first, second : path, array, GeoDataFrame or result
        What is to be compared.
    read_raster : callable
        The workflow's reader for whatever is not a vector layer. It is called in the inputs' order.
    prefer : str
        The layer to take from a file that has several, if none is named.
    layers, encodings : tuple of str or None
        Each input's layer, and the encoding of its text.
    crs : str or CRS, optional
        The CRS of layers that state none.
    placing : mapping, optional
        `gcps`, `height` or `dem`. They place one image, so only the first call of `read_raster` gets them.

    Returns
    -------
    tuple
        For each input, a `VectorInput` or what `read_raster` returned.
    """
    sources = first, second
    vectors = [
        read_layer(source, prefer=prefer, layer=layer, crs=crs, encoding=encoding)
        if is_vector(source)
        else None
        for source, layer, encoding in zip(sources, layers, encodings, strict=True)
    ]
    options = [placing or {}, {}]
    one, other = (
        vector or read_raster(source, **options.pop(0))
        for source, vector in zip(sources, vectors, strict=True)
    )
    return one, other


def read_layer(source: VectorLike, *, prefer: str, **reading: Any) -> VectorInput:
    """Read a layer as `read_vector` does, with the ground that its file's `MAPPED_LAYER` covers."""
    features = read_vector(source, prefer=prefer, **reading)
    coverage = None
    if _has_layer(source, MAPPED_LAYER, among_others=True):
        mapped = read_vector(paths_in(source)[0], layer=MAPPED_LAYER)
        coverage = shapely.union_all(repaired(mapped.geometry.to_numpy()))
    return VectorInput(features, coverage, name_of(source, "the layer"))


def shared_layer(first: Any, second: Any, layer: str | None) -> ForEach:
    """Return the layer to ask of each input. One name serves both, unless only one of them has it."""
    if layer is None:
        return None, None
    in_first = _has_layer(first, layer)
    in_second = _has_layer(second, layer)
    if in_first == in_second:
        return layer, layer
    return (layer, None) if in_first else (None, layer)


def _has_layer(source: Any, layer: str, *, among_others: bool = False) -> bool:
    if not is_vector(source) or not paths_in(source) or is_table(source):
        return False
    (path,) = paths_in(source)
    if among_others and path.suffix.lower() in _SINGLE_LAYER_SUFFIXES:
        return False  # and listing a GeoJSON's layers would parse it once more
    return layer in layer_names(path)


def common_grid(
    first: RasterInput | VectorInput,
    second: RasterInput | VectorInput,
    for_layers: Callable[[VectorInput, VectorInput], Grid],
) -> Grid:
    """Return the grid of the first raster. For two layers, `for_layers` makes one that suits the theme."""
    if isinstance(first, RasterInput):
        return first.grid
    if isinstance(second, RasterInput):
        return second.grid
    return for_layers(first, second)


@dataclass(frozen=True)
class CommonGround:
    """Two inputs' codes on one grid. Each plane is 0 where its input does not cover the ground."""

    first: Plane
    second: Plane
    grid: Grid

    def covered(self, window: Window) -> np.ndarray:
        """Return where both inputs cover the ground in a window."""
        return (self.first[window.slices] != 0) & (self.second[window.slices] != 0)


def on_common_grid(first: RasterInput, second: RasterInput, grid: Grid) -> CommonGround:
    """Warp two inputs onto one grid.

    Parameters
    ----------
    first, second : RasterInput
        A layer becomes one through `VectorInput.as_raster`.
    grid : Grid
        Usually their `common_grid`.

    Returns
    -------
    CommonGround
        Both planes, which are warped as they are read.

    Raises
    ------
    InputError
        If no pixel is covered by both.
    """
    ground = CommonGround(first.on(grid).codes, second.on(grid).codes, grid)
    # The second is often a few labels, so it rules most tiles out before the first is read.
    candidates = (tile for tile in tiles(grid.shape) if ground.second[tile.slices].any())
    if not any(ground.covered(tile).any() for tile in candidates):
        raise _apart(first.name, second.name)
    return ground


@dataclass(frozen=True)
class LocalFrame:
    """Flat coordinates in which two layers are measured: ground metres, or else their own units.

    Attributes
    ----------
    crs : CRS or None
        A projection that is true to scale around the layers, or None if they have no CRS.
    scale : float
        Without a CRS, the frame's units in one unit of the layers.
    """

    crs: Any
    scale: float = 1.0

    @classmethod
    def shared_by(cls, first: VectorInput, second: VectorInput, scale: float = 1.0) -> "LocalFrame":
        """Choose the frame for two layers. Both must have a CRS, or neither."""
        on_earth = is_on_earth(first.crs)
        if on_earth != is_on_earth(second.crs):
            bare = second if on_earth else first
            raise InputError(f"{bare.name}: has no CRS, but the other input has. Give its CRS with `crs`.")
        anchors = [
            (shape, side.crs)
            for side in (first, second)
            for shape in (side.coverage, *side.shapes[:1])
            if shape
        ]
        if not (on_earth and anchors):
            return cls(None, scale)
        anchor, crs = anchors[0]
        return cls(local_crs(anchor.centroid.x, anchor.centroid.y, crs))

    def into(self, shapes: Any, crs: Any) -> Any:
        """Return geometries in `crs` in this frame's coordinates."""
        if self.crs:
            return reproject(shapes, crs, self.crs)
        return shapely.transform(shapes, lambda xy: xy * self.scale)

    def out_of(self, shapes: Any, crs: Any) -> Any:
        """Return geometries in this frame's coordinates in `crs`."""
        if self.crs:
            return reproject(shapes, self.crs, crs)
        return shapely.transform(shapes, lambda xy: xy / self.scale)

    def place(self, layer: VectorInput) -> VectorInput:
        """Return a layer's geometry and coverage in this frame."""
        return layer.transformed(lambda shapes: self.into(shapes, layer.crs))

    def area(self, area: VectorLike, crs: Any = None) -> Any:
        """Return the polygons of `area` as one shape in this frame. `crs` serves if they state none."""
        polygons = VectorInput(read_area(area, crs=crs), None, name_of(area, "The area"))
        return shapely.union_all(self.place(polygons).shapes)


def check_overlap(first: VectorInput, second: VectorInput) -> None:
    """Refuse two layers, in one `LocalFrame`, that are of different places."""
    extents = [_extent(first), _extent(second)]
    if None not in extents and not shapely.intersects(*extents):
        raise _apart(first.name, second.name)


def _extent(layer: VectorInput) -> Any:
    if layer.coverage is not None or not len(layer.shapes):
        return layer.coverage
    return shapely.box(*shapely.total_bounds(layer.shapes)).buffer(_NEARBY_M)


def _apart(first: str, second: str) -> InputError:
    return InputError(f"{second}: shares no ground with {first}. Check the files, their CRS and any `area`.")
