"""Footprints from wherever users keep them: a result, a vector layer or a mask."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import geopandas as gpd
import numpy as np
import pyogrio
import shapely

from layermill.buildings.imagery.view import View
from layermill.errors import InputError
from layermill.gis.files import VERB_TAG, paths_in
from layermill.gis.notes import pass_over
from layermill.gis.ops.common_ground import VectorInput, read_layer, read_pair, repaired, shared_layer
from layermill.gis.ops.components import label_components
from layermill.gis.ops.polygonize import polygonize
from layermill.gis.planes import Computed, Plane
from layermill.gis.raster.image import Raster
from layermill.gis.raster.reader import open_raster
from layermill.gis.tiles import Window, sample_tiles
from layermill.gis.vector.reader import feature_numbers, features_of, is_vector, layer_names

LAYER = "buildings"
RUN_VERB = "buildings run"

# An image is told from a mask by its share of mid-tones or, in a wider type, of pixels unlike the next.
_MID_TONES = (32, 224)
_MAX_MID_TONE_SHARE = 0.2
_MAX_UNLIKE_SHARE = 0.3


@dataclass(frozen=True)
class Footprints(VectorInput):
    """Valid polygons with their attributes, indexed by their ids.

    Attributes
    ----------
    view : View or None
        The image that they were found in, if it is at hand.
    body : Plane or None
        The network's probability of a building in each cell of `view`, from 1 to 255.
    detected : bool
        Whether `run` found them, so that some may be wrong and others missing.
    """

    view: View | None = None
    body: Plane | None = None
    detected: bool = False


def patches(mask: Plane, *, smooth: bool = False) -> np.ndarray:
    """Return the polygons of a plane's connected patches of one value, in pixels."""
    return polygonize(label_components(mask).ids, smooth=smooth)


def mask_patches(mask: Raster) -> np.ndarray:
    """Return the buildings in a mask: the brighter half of a picture, or each id of a wider integer type."""
    is_picture = mask.dtype == np.uint8 and mask.sample.max() > 200
    threshold = 127 if is_picture else 0.5

    def buildings(window: Window) -> np.ndarray:
        band = mask.read(window).pixels[0]
        holds_ids = band.dtype.kind in "ui" and band.itemsize > 1
        return band if holds_ids else band > threshold

    return patches(Computed(mask.shape, buildings))


def is_mask(raster: Raster) -> bool:
    """Return whether a raster is one band of 0 and 1, or of 0 and 255."""
    return len(raster.bands) == 1 and bool(np.isin(raster.sample, (0, 1, 255)).all())


def read_footprints(source: Any, crs: Any = None, **placing: Any) -> Footprints:
    """Read the footprints of one result, layer or mask.

    Parameters
    ----------
    source : Buildings, path, array or GeoDataFrame
        Where the footprints are.
    crs : str or CRS, optional
        The CRS, if the source states none.
    **placing
        The `gcps`, `height` or `dem` of a mask.

    Returns
    -------
    Footprints
        In the source's own CRS.
    """
    if hasattr(source, "footprints"):
        return source.footprints
    if is_vector(source):
        return _of_layer(read_layer(source, prefer=LAYER, crs=crs), source, None)
    return _of_mask(open_raster(source, crs=crs, **placing))


def read_footprint_pair(
    first: Any,
    second: Any,
    *,
    layer: str | None,
    crs: Any,
    encoding: str | None,
    placing: Mapping[str, Any] | None = None,
    read_raster: Callable[..., Footprints] | None = None,
) -> tuple[Footprints, Footprints]:
    """Read the two sets of footprints that are to be compared.

    Parameters
    ----------
    first, second : Buildings, path, array or GeoDataFrame
        Where the footprints are.
    layer : str or None
        The layer of whichever input has it.
    crs, encoding : str or None
        The CRS of inputs that state none, and the encoding of layers' text.
    placing : mapping, optional
        The `gcps`, `height` and `dem` of the first mask.
    read_raster : callable, optional
        Reads whatever is not a vector layer, in place of `read_footprints`.

    Returns
    -------
    tuple of Footprints
        Each in its own CRS.
    """
    layers = shared_layer(first, second, layer)
    inputs = read_pair(
        first,
        second,
        read_raster or partial(read_footprints, crs=crs),
        prefer=LAYER,
        layers=layers,
        encodings=(encoding, encoding),
        crs=crs,
        placing=placing,
    )
    one, other = (
        side if isinstance(side, Footprints) else _of_layer(side, source, name)
        for side, source, name in zip(inputs, (first, second), layers, strict=True)
    )
    return one, other


def _of_layer(read: VectorInput, source: Any, layer: str | None) -> Footprints:
    frame = read.features
    detected = False
    for path in paths_in(source):
        names = layer_names(path)
        chosen = layer or (LAYER if LAYER in names else names[0])
        rows = pyogrio.read_dataframe(path, layer=chosen, columns=[], read_geometry=False, fid_as_index=True)
        frame = frame.set_axis(rows.index[frame.index].rename(None))
        if chosen == LAYER and read.coverage is not None:
            detected = _is_of_run(pyogrio.read_info(path, layer=chosen)["dataset_metadata"] or {})
    shapes = repaired(shapely.force_2d(read.shapes))
    solid = shapely.area(shapes) > 0
    if len(shapes) and not solid.any():
        raise InputError(f"{read.name}: holds no polygon. Give building footprints as polygons.")
    pass_over(features_of(source), feature_numbers(read.features, ~solid), "not a polygon")
    frame = frame.set_geometry(gpd.GeoSeries(shapes, frame.index, frame.crs, name=frame.geometry.name))
    return Footprints(frame[solid], read.coverage, read.name, detected=detected)


def _is_of_run(tags: Mapping[str, str]) -> bool:
    return tags.get(VERB_TAG) == RUN_VERB


def _of_mask(mask: Raster) -> Footprints:
    if len(mask.bands) > 4 or _is_image(mask):
        raise InputError(
            f"{mask.name}: is an image, not a mask. Give footprints as polygons, or a 0 and 1 raster."
        )
    grid = mask.grid
    shapes = grid.shapes_to_world(mask_patches(mask))
    features = gpd.GeoDataFrame(geometry=shapes, index=range(1, len(shapes) + 1), crs=grid.crs)
    if mask.nodata[0] == 0:  # a mask that calls its background nodata has still looked there
        coverage = grid.footprint()
    else:
        coverage = grid.shapes_to_world(shapely.union_all(patches(mask.valid)))
    return Footprints(features, coverage, mask.name, grid, detected=_is_of_run(mask.sources[0].tags))


def _is_image(raster: Raster) -> bool:
    """Unlike masks, ids and probabilities, photographs and heights differ from one pixel to the next."""
    sample = raster.sample
    if raster.dtype == np.uint8:
        dark, bright = _MID_TONES
        return bool(np.mean((sample > dark) & (sample < bright)) > _MAX_MID_TONE_SHARE)
    if raster.dtype.kind == "f" and 0 <= sample.min() <= sample.max() <= 1:
        return False
    crops = [raster.read(window).pixels[0] for window in sample_tiles(raster.shape, 256, 16)]
    unlike = sum(np.count_nonzero((crop[:, 1:] != crop[:, :-1]) & (crop[:, 1:] != 0)) for crop in crops)
    return bool(unlike > _MAX_UNLIKE_SHARE * sum(map(np.count_nonzero, crops)))
