"""All of an object's features: band means and deviations, indices, textures and geometry."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from layermill.gis.georef.grid import Grid
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane, new_plane
from layermill.gis.raster.bands import Band
from layermill.gis.raster.image import Raster
from layermill.gis.tiles import Window, tiles
from layermill.landuse.features.geometry import Shapes, geometry_features, measure_shapes
from layermill.landuse.features.indices import index_features
from layermill.landuse.features.texture import TEXTURES, GreyScale, measure_textures
from layermill.landuse.features.zonal import (
    Moments,
    ObjectPixels,
    measure_objects,
    object_extents,
    object_moments,
)
from layermill.landuse.segmentation.hierarchy import Hierarchy

#: Each feature's values by name, for the objects from id 1 up.
Features = dict[str, np.ndarray]

TEXTURE_FEATURES = tuple(f"glcm_{name}" for name in TEXTURES)


def measure_levels(raster: Raster, hierarchy: Hierarchy, grey: GreyScale, runner: Runner) -> list[Features]:
    """Measure the objects of every level.

    Parameters
    ----------
    raster : Raster
        The image.
    hierarchy : Hierarchy
        Its objects.
    grey : GreyScale
        The band and grey levels of the textures.
    runner : Runner
        Where the tiles are read.

    Returns
    -------
    list of dict
        The features of each level, finest first.
    """
    finest = object_moments(raster, hierarchy.ids(), hierarchy.count(), runner)
    grey_plane = _quantised(raster, grey, runner)
    levels = []
    for level in hierarchy.levels:
        moments = finest.pooled(hierarchy.parents(level)) if level else finest
        spatial = _spatial_features(
            hierarchy.ids(level), hierarchy.count(level), grey_plane, raster.grid, runner
        )
        levels.append(_spectral_features(moments, raster.bands) | spatial)
    return levels


def measure_spectral(raster: Raster, ids: Plane, count: int, runner: Runner) -> Features:
    """Measure only the band means, deviations and indices of objects that are numbered from 1 to `count`."""
    return _spectral_features(object_moments(raster, ids, count, runner), raster.bands)


def measure_spatial(raster: Raster, ids: Plane, count: int, runner: Runner) -> Features:
    """Measure only the textures and geometry of objects that are numbered from 1 to `count`."""
    return _spatial_features(
        ids, count, _quantised(raster, GreyScale.of(raster), runner), raster.grid, runner
    )


def spectral_names(bands: Sequence[Band]) -> list[str]:
    """Return the names of what `measure_spectral` measures in an image of these bands."""
    return list(_spectral_features(Moments.zeros(1, len(bands)), bands))


@dataclass(frozen=True)
class FeatureTables:
    """The features of a hierarchy's objects, in the form that classifiers take.

    Attributes
    ----------
    hierarchy : Hierarchy
        The objects.
    grey : GreyScale
        How their textures were measured.
    names : list of str
        The name of each feature.
    tables : list of ndarray
        For each level, a float32 table of (objects, features), whose first row is the object with id 1.
    """

    hierarchy: Hierarchy
    grey: GreyScale
    names: list[str]
    tables: list[np.ndarray]

    @classmethod
    def of(cls, raster: Raster, hierarchy: Hierarchy, grey: GreyScale, runner: Runner) -> "FeatureTables":
        """Measure the objects. The parameters are those of `measure_levels`."""
        levels = measure_levels(raster, hierarchy, grey, runner)
        tables = [np.stack(list(level.values()), axis=1, dtype=np.float32) for level in levels]
        return cls(hierarchy, grey, list(levels[0]), tables)

    def rows(self, level: int, ids: np.ndarray) -> np.ndarray:
        """Return the features of some objects of a level."""
        return self.tables[level][ids - 1]

    def sizes(self, level: int) -> np.ndarray:
        """Return the number of pixels of each object of a level, indexed by id."""
        return np.insert(self.tables[level][:, self.names.index("pixels")], 0, 0)


def _quantised(raster: Raster, grey: GreyScale, runner: Runner) -> Plane:
    plane = new_plane(raster.shape, np.uint8)
    band = raster.select([grey.band])
    for image in runner.local.map(band.read, tiles(raster.shape), "Reading the texture band"):
        plane[image.window.slices] = grey.quantise(image.pixels[0])
    return plane


def _spectral_features(moments: Moments, bands: Sequence[Band]) -> Features:
    scales = np.array([band.scale for band in bands])
    offsets = np.array([band.offset for band in bands])
    means = moments.means[1:] * scales + offsets
    deviations = moments.deviations[1:] * abs(scales)
    return {
        **{f"mean_{band.name}": column for band, column in zip(bands, means.T, strict=True)},
        **{f"std_{band.name}": column for band, column in zip(bands, deviations.T, strict=True)},
        **index_features(means, bands),
    }


def _spatial_features(ids: Plane, count: int, grey_plane: Plane, grid: Grid, runner: Runner) -> Features:
    """Measure textures and geometry, which share one pass over each object's pixels."""

    def measure(objects: ObjectPixels, window: Window) -> np.ndarray:
        framed_grey = np.pad(grey_plane[window.slices], 1)
        return np.hstack([measure_textures(*objects, framed_grey), measure_shapes(*objects)])

    extents = object_extents(ids, count)
    columns = measure_objects(ids, extents, measure, runner).T
    texture_columns, shape_columns = np.split(columns, [len(TEXTURES)])
    textures = dict(zip(TEXTURE_FEATURES, texture_columns, strict=True))
    return textures | geometry_features(Shapes(*shape_columns), extents, grid, runner)
