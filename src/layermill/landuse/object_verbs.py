"""The land-use verbs that make and measure objects, and need no labels."""

import logging
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Unpack

from layermill.errors import listing
from layermill.gis.files import Provenance
from layermill.gis.parallel.blas import one_blas_thread
from layermill.gis.parallel.runner import Progress, Runner
from layermill.gis.raster.reader import RasterLike
from layermill.gis.verbs import verb
from layermill.landuse.features.indices import missing_indices
from layermill.landuse.features.objects import measure_levels
from layermill.landuse.features.texture import GreyScale
from layermill.landuse.inputs import (
    IMAGE_OPTIONS,
    ImageOptions,
    SegmentsLike,
    documenting,
    in_layer,
    open_image,
    read_objects,
)
from layermill.landuse.objects import ObjectFeatures, Scales, Segments
from layermill.landuse.segmentation.criterion import DEFAULT_COMPACTNESS, DEFAULT_SHAPE, Criterion
from layermill.landuse.segmentation.esp import Numbers, choose_scales, merge_history
from layermill.landuse.segmentation.hierarchy import Hierarchy
from layermill.landuse.segmentation.multiresolution import segment_levels

log = logging.getLogger(__name__)


@verb
@documenting(IMAGE_OPTIONS)
@one_blas_thread()
def segment(
    image: RasterLike,
    *,
    scale: Numbers | None = None,
    object_size: Numbers | None = None,
    shape: float = DEFAULT_SHAPE,
    compactness: float = DEFAULT_COMPACTNESS,
    band_weights: Sequence[float] | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ImageOptions],
) -> Segments:
    """Cut an image into objects, by multiresolution segmentation (Baatz and Schäpe 2000).

    Parameters
    ----------
    image : path, list of paths or ndarray
        The image. Several files, or a folder, are its bands. An array is (bands, rows, columns).
    scale : float or sequence of float, optional
        Regions merge while that costs less than its square. Several scales give nested levels.
    object_size : float or sequence of float, optional
        The mean size of the objects in pixels, in place of `scale`. With neither, the scale is estimated.
    shape : float
        The weight of shape against colour, from 0 to 0.99.
    compactness : float
        Within shape, the weight of compactness against smoothness, from 0 to 1.
    band_weights : sequence of float, optional
        A weight for each band. The default is 1, or 10,000 for reflectance from 0 to 1.

    Returns
    -------
    Segments
        The objects of each level, as `ids` or `polygons`. Save them as .tif or .gpkg.

    Examples
    --------
    >>> from layermill import landuse
    >>> from layermill.landuse import sample
    >>> objects = landuse.segment(sample.IMAGE, object_size=200)
    >>> round(objects.summary()["levels"][0]["mean_pixels"], -2)
    200.0
    >>> objects.save("ids.tif")
    """
    raster = open_image(image, **reading)
    runner = Runner(jobs, executor, progress)
    criterion = Criterion.of(raster, shape, compactness, band_weights)
    chosen, curve = choose_scales(raster, criterion, scale, object_size, runner)
    hierarchy = segment_levels(raster, criterion, chosen, runner)
    options = {"scale": chosen, "shape": shape, "compactness": compactness, "band_weights": band_weights}
    provenance = Provenance.of("landuse segment", raster, object_size=object_size, **options, **reading)
    return Segments(raster, hierarchy, provenance, runner, curve)


@verb
@documenting(IMAGE_OPTIONS)
@one_blas_thread()
def scales(
    image: RasterLike,
    *,
    steps: int = 100,
    step: float | None = None,
    shape: float = DEFAULT_SHAPE,
    compactness: float = DEFAULT_COMPACTNESS,
    band_weights: Sequence[float] | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ImageOptions],
) -> Scales:
    """Find the scales at which objects match things on the ground (ESP, Drăguţ et al. 2010).

    Parameters
    ----------
    image : path, list of paths or ndarray
        The image. Several files, or a folder, are its bands. An array is (bands, rows, columns).
    steps : int
        How many scales to try.
    step : float, optional
        The first scale, and the distance between them. The default suits the image.
    shape : float
        The weight of shape against colour, from 0 to 0.99.
    compactness : float
        Within shape, the weight of compactness against smoothness, from 0 to 1.
    band_weights : sequence of float, optional
        A weight for each band. The default is 1, or 10,000 for reflectance from 0 to 1.

    Returns
    -------
    Scales
        Local variance and its rate of change at each scale, and the peaks. Save it as .csv or .png.

    Examples
    --------
    >>> from layermill import landuse
    >>> from layermill.landuse import sample
    >>> found = landuse.scales(sample.IMAGE, steps=20, step=5)
    >>> found.table["scale"].tolist()[:3]
    [5, 10, 15]
    """
    raster = open_image(image, **reading)
    criterion = Criterion.of(raster, shape, compactness, band_weights)
    history = merge_history(raster, criterion, Runner(jobs, progress=progress))
    options = {"shape": shape, "compactness": compactness, "band_weights": band_weights}
    return Scales(history.curve(steps, step), Provenance.of("landuse scales", raster, **options, **reading))


@verb
@documenting(IMAGE_OPTIONS)
@one_blas_thread()
def features(
    image: RasterLike,
    *,
    segments: SegmentsLike,
    segments_layer: str | None = None,
    encoding: str | None = None,
    level: int = 1,
    texture_band: int | str | None = None,
    grey_levels: int = 32,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ImageOptions],
) -> ObjectFeatures:
    """Measure each object's band means and deviations, indices, textures and geometry.

    Parameters
    ----------
    image : path, list of paths or ndarray
        The image. Several files, or a folder, are its bands. An array is (bands, rows, columns).
    segments : path, GeoDataFrame, Segments or ndarray
        Parcels as polygons, or object ids on the image's grid, such as `segment` gives. 0 is no object.
    segments_layer : str, optional
        The parcels' layer, in a file that has several.
    level : int
        Which level of the segments to measure, from 1, the finest.
    texture_band : int or str, optional
        A band's name, or its number from 1. The default is near infrared, or the band that varies most.
    grey_levels : int
        The number of grey levels for textures, from 2 to 256.

    Returns
    -------
    ObjectFeatures
        Its `table` has one row for each object. Save it as .gpkg or .csv.

    Examples
    --------
    >>> from layermill import landuse
    >>> from layermill.landuse import sample
    >>> objects = landuse.segment(sample.IMAGE, scale=50)
    >>> table = landuse.features(sample.IMAGE, segments=objects).table
    >>> {"id", "glcm_contrast", "area_m2"} <= set(table.columns)
    True
    """
    from pandas import DataFrame

    from layermill.gis.vector.reader import is_vector
    from layermill.landuse.features.parcels import Parcels

    raster = open_image(image, season=True, **reading)
    runner = Runner(jobs, executor, progress)
    segments = in_layer(segments, segments_layer)
    parcels = None
    if is_vector(segments):
        parcels = Parcels.read(segments, raster.grid, crs=reading.get("crs"), encoding=encoding)
    ranks, ids = read_objects(parcels or segments, raster, runner, level - 1)
    grey = GreyScale.of(raster, texture_band, grey_levels)
    (measured,) = measure_levels(raster, Hierarchy.of_one_level(ranks, len(ids)), grey, runner)
    missing = missing_indices(raster.bands)
    if missing:
        log.info(
            "Indices left out for want of their bands: %s. Name the bands with `sensor` or `bands`.",
            listing(missing),
        )
    options = {"level": level, "texture_band": texture_band, "grey_levels": grey_levels}
    provenance = Provenance.of("landuse features", raster, segments, **options, **reading)
    table = parcels.table(ids, measured) if parcels else DataFrame({"id": ids, **measured})
    return ObjectFeatures(raster, ranks, table, missing, provenance, runner, parcels)
