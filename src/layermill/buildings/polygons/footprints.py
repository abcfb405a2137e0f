"""Footprints from wherever users keep them: a result, a vector layer or a mask."""

from dataclasses import dataclass, replace
from typing import Any

import geopandas as gpd
import numpy as np
import pyogrio
import shapely

from layermill.errors import InputError
from layermill.gis.files import name_of, paths_in
from layermill.gis.georef.grid import Grid
from layermill.gis.georef.ground import is_on_earth, local_crs, reproject
from layermill.gis.ops.components import label_components
from layermill.gis.ops.polygonize import polygonize
from layermill.gis.planes import Computed, Plane
from layermill.gis.raster.reader import Raster, open_raster
from layermill.gis.tiles import sample_tiles
from layermill.gis.vector.reader import is_vector, layer_names, read_area, read_vector

LAYER = "buildings"
MAPPED_LAYER = "mapped_area"


@dataclass(frozen=True)
class Footprints:
    """Valid polygons with their attributes, indexed by their ids. `seen` is the ground covered, if known."""

    features: gpd.GeoDataFrame
    seen: Any
    name: str
    grid: Grid | None = None

    @property
    def shapes(self) -> np.ndarray:
        return self.features.geometry.to_numpy()

    @property
    def crs(self) -> Any:
        return self.features.crs

    def moved(self, move: Any) -> "Footprints":
        """With a function applied to all geometry. The outcome has no CRS."""
        features = gpd.GeoDataFrame(geometry=repaired(move(self.shapes)), index=self.features.index)
        seen = None if self.seen is None else repaired(move(np.array([self.seen])))[0]
        return replace(self, features=features, seen=seen)


def repaired(shapes: np.ndarray) -> np.ndarray:
    shapes, broken = shapes.copy(), ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    return shapes


def patches(mask: Plane, *, smooth: bool = False) -> np.ndarray:
    """The polygons of a plane's patches of one value, in pixels."""
    return polygonize(label_components(mask).ids, smooth=smooth)


def mask_patches(mask: Raster) -> np.ndarray:
    """Buildings in a mask: the brighter half of a picture, or each id of a wider integer type."""

    def found(window: Any) -> np.ndarray:
        band = mask.read(window).pixels[0]
        return band if band.dtype.kind in "ui" and band.itemsize > 1 else band > level

    level = 127 if mask.sample.max() > 200 and mask.dtype == np.uint8 else 0.5
    return patches(Computed(mask.shape, found))


def is_mask(raster: Raster) -> bool:
    return len(raster.bands) == 1 and bool(np.isin(raster.sample, (0, 1, 255)).all())


def read_footprints(
    source: Any, *, layer: str | None = None, crs: Any = None, encoding: str | None = None, **placing: Any
) -> Footprints:
    """`placing` is for a mask: `gcps`, `height` or `dem`."""
    if hasattr(source, "footprints"):
        return source.footprints
    if not is_vector(source):
        return _of_mask(open_raster(source, crs=crs, **placing))
    frame = read_vector(source, layer=layer, prefer=LAYER, crs=crs, encoding=encoding)
    seen = None
    for path in paths_in(source):
        names = layer_names(path)
        chosen = layer or (LAYER if LAYER in names else names[0])
        ids = pyogrio.read_dataframe(
            path, layer=chosen, columns=[], read_geometry=False, fid_as_index=True
        ).index
        frame = frame.set_axis(ids[frame.index].rename(None))
        if MAPPED_LAYER in names:
            seen = shapely.union_all(repaired(read_vector(path, layer=MAPPED_LAYER).geometry.to_numpy()))
    shapes = repaired(shapely.force_2d(frame.geometry.to_numpy()))
    if len(shapes) and not shapely.area(shapes).any():
        raise InputError(f"{name_of(source)}: holds no polygon. Give building footprints as polygons.")
    frame = frame.set_geometry(gpd.GeoSeries(shapes, frame.index, frame.crs, name=frame.geometry.name))
    return Footprints(frame[shapely.area(shapes) > 0], seen, name_of(source))


def area_on(plan: "Plan", area: Any, crs: Any = None) -> Any:
    """The polygons of `area` as one shape on the plan."""
    polygons = Footprints(read_area(area, crs=crs), None, name_of(area, "The area"))
    return shapely.union_all(plan.place(polygons).shapes)


def layer_for(source: Any, other: Any, layer: str | None) -> str | None:
    """One `layer` serves two inputs: it is not asked of `source` if only the `other` has it."""
    here, there = (
        is_vector(side) and any(layer in layer_names(path) for path in paths_in(side))
        for side in (source, other)
    )
    return None if there and not here else layer


def _is_picture(raster: Raster) -> bool:
    """Unlike masks, ids and probabilities, photographs and heights differ from one pixel to the next."""
    if raster.dtype == np.uint8:
        return bool(np.mean((raster.sample > 32) & (raster.sample < 224)) > 0.2)
    if raster.dtype.kind == "f" and 0 <= raster.sample.min() <= raster.sample.max() <= 1:
        return False
    bands = [raster.read(window).pixels[0] for window in sample_tiles(raster.shape, 256, 16)]
    differing = sum(np.count_nonzero((band[:, 1:] != band[:, :-1]) & (band[:, 1:] != 0)) for band in bands)
    return bool(differing > 0.3 * sum(map(np.count_nonzero, bands)))


def _of_mask(mask: Raster) -> Footprints:
    if len(mask.bands) > 4 or _is_picture(mask):
        raise InputError(
            f"{mask.name}: is an image, not a mask. Give footprints as polygons, or a 0 and 1 raster."
        )
    grid, shapes = mask.grid, mask_patches(mask)
    features = gpd.GeoDataFrame(
        geometry=grid.shapes_to_world(shapes), index=range(1, len(shapes) + 1), crs=grid.crs
    )
    # A mask that calls its background nodata has still looked there.
    seen = (
        grid.footprint()
        if mask.nodata[0] == 0
        else grid.shapes_to_world(shapely.union_all(patches(mask.valid)))
    )
    return Footprints(features, seen, mask.name, grid)


@dataclass(frozen=True)
class Plan:
    """A frame in which two sets of footprints can be measured: ground metres, or their own units."""

    crs: Any
    scale: float = 1.0

    @classmethod
    def shared_by(cls, first: Footprints, second: Footprints, scale: float = 1.0) -> "Plan":
        if is_on_earth(first.crs) != is_on_earth(second.crs):
            bare = second if is_on_earth(first.crs) else first
            raise InputError(f"{bare.name}: has no CRS, but the other input has. Give its CRS with `crs`.")
        places = [(shape, f.crs) for f in (first, second) for shape in (f.seen, *f.shapes[:1]) if shape]
        if not places or not is_on_earth(first.crs):
            return cls(None, scale)
        centre, crs = places[0][0].centroid, places[0][1]
        return cls(local_crs(centre.x, centre.y, crs))

    def into(self, shapes: Any, crs: Any) -> Any:
        return (
            reproject(shapes, crs, self.crs)
            if self.crs
            else shapely.transform(shapes, lambda xy: xy * self.scale)
        )

    def out_of(self, shapes: Any, crs: Any) -> Any:
        return (
            reproject(shapes, self.crs, crs)
            if self.crs
            else shapely.transform(shapes, lambda xy: xy / self.scale)
        )

    def place(self, footprints: Footprints) -> Footprints:
        return footprints.moved(lambda shapes: self.into(shapes, footprints.crs))


def check_meeting(first: Footprints, second: Footprints) -> None:
    """Refuse two sets, on one plan, that are of different places. A few buildings may all lie apart."""
    extents = [
        shapely.box(*shapely.total_bounds(side.shapes)).buffer(100) if side.seen is None else side.seen
        for side in (first, second)
        if side.seen is not None or len(side.shapes)
    ]
    if len(extents) == 2 and not shapely.intersects(*extents):
        raise InputError(f"{second.name}: shares no ground with {first.name}. Check the files and their CRS.")
