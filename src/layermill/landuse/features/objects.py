"""All of an object's features: band means and deviations, indices, textures and geometry."""

import numpy as np

from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane, new_plane
from layermill.gis.raster.reader import Raster
from layermill.gis.tiles import Window, tiles
from layermill.landuse.features.geometry import Outlines, geometry, outlines
from layermill.landuse.features.indices import indices
from layermill.landuse.features.texture import TEXTURES, GreyScale, textures
from layermill.landuse.features.zonal import Members, Moments, measure_objects, object_extents, object_moments
from layermill.landuse.segmentation.multiresolution import Hierarchy

#: Each feature's values, for the objects from id 1 up.
Features = dict[str, np.ndarray]


def measure_levels(raster: Raster, hierarchy: Hierarchy, grey: GreyScale, runner: Runner) -> list[Features]:
    """The features of the objects at each level."""
    finest = object_moments(raster, hierarchy.ids(), hierarchy.count(), runner)
    levels, band = new_plane(raster.shape, np.uint8), raster.select([grey.band])
    for image in runner.local.map(band.read, tiles(raster.shape), "Reading the texture band"):
        levels[image.window.slices] = grey.quantise(image.pixels[0])
    return [
        _spectral(finest.pooled(hierarchy.parents(level)) if level else finest, raster)
        | _spatial(hierarchy.ids(level), hierarchy.count(level), levels, raster, runner)
        for level in range(len(hierarchy.tables))
    ]


def _spectral(moments: Moments, raster: Raster) -> Features:
    scales, offsets = np.array([(band.scale, band.offset) for band in raster.bands]).T
    means, deviations = moments.means[1:] * scales + offsets, moments.deviations[1:] * abs(scales)
    return {
        **{f"mean_{band.name}": means[:, at] for at, band in enumerate(raster.bands)},
        **{f"std_{band.name}": deviations[:, at] for at, band in enumerate(raster.bands)},
        **indices(means, raster.bands),
    }


def _spatial(ids: Plane, count: int, levels: Plane, raster: Raster, runner: Runner) -> Features:
    def measure(members: Members, window: Window) -> np.ndarray:
        return np.hstack([textures(*members, np.pad(levels[window.slices], 1)), outlines(*members)])

    extents = object_extents(ids, count)
    columns = measure_objects(ids, extents, measure, runner).T
    glcm = {f"glcm_{name}": column for name, column in zip(TEXTURES, columns, strict=False)}
    return glcm | geometry(Outlines(*columns[len(TEXTURES) :]), extents, raster.grid)
