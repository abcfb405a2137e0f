"""The verbs that need no labels: `segment`, `scales` and `features`."""

import logging
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Unpack

import numpy as np

from layermill.errors import OptionError, listing
from layermill.gis.files import Provenance
from layermill.gis.parallel.runner import Progress, Runner
from layermill.gis.raster.reader import Raster, RasterLike
from layermill.landuse.esp import ScaleCurve, read_history
from layermill.landuse.inputs import ImageOptions, SegmentsLike, open_image, read_objects
from layermill.landuse.objects import ObjectFeatures, Scales, Segments
from layermill.landuse.segmentation import Criterion, Hierarchy, segment_levels

log = logging.getLogger(__name__)

Numbers = float | Sequence[float]


def choose_scales(
    raster: Raster, criterion: Criterion, scale: Numbers | None, object_size: Numbers | None, runner: Runner
) -> tuple[list[float], ScaleCurve | None]:
    """The given scales, those that give the object sizes, or the estimate; and the curve, if it was made."""
    if scale is not None and object_size is not None:
        raise OptionError("Give `scale` or `object_size`, not both.")
    if scale is not None:
        return np.ravel(scale).tolist(), None
    sizes = np.ravel([] if object_size is None else object_size)
    history = read_history(raster, criterion, runner, sizes.max(initial=1))
    curve = history.curve()
    return [history.scale_for(size) for size in sizes] or [curve.estimate], curve


def segment(
    image: RasterLike,
    *,
    scale: Numbers | None = None,
    object_size: Numbers | None = None,
    shape: float = 0.1,
    compactness: float = 0.5,
    band_weights: Sequence[float] | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ImageOptions],
) -> Segments:
    """Cut an image into objects. Several scales or sizes (mean pixels an object) give nested levels.

    With neither, the scale is estimated.

    >>> segment(np.array([[10, 20]]), scale=2.26, shape=0.5, compactness=0.3).ids.tolist()
    [[1, 1]]
    """
    raster, runner = open_image(image, **reading), Runner(jobs, executor, progress)
    criterion = Criterion.of(raster, shape, compactness, band_weights)
    chosen, curve = choose_scales(raster, criterion, scale, object_size, runner)
    options = {"scale": chosen, "shape": shape, "compactness": compactness, "band_weights": band_weights}
    provenance = Provenance.of("landuse segment", raster, object_size=object_size, **options, **reading)
    return Segments(raster, segment_levels(raster, criterion, chosen, runner), provenance, runner, curve)


def scales(
    image: RasterLike,
    *,
    steps: int = 100,
    step: float | None = None,
    shape: float = 0.1,
    compactness: float = 0.5,
    band_weights: Sequence[float] | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ImageOptions],
) -> Scales:
    """Local variance and its rate of change over `steps` scales, `step` apart, and the candidate peaks."""
    raster = open_image(image, **reading)
    history = read_history(
        raster, Criterion.of(raster, shape, compactness, band_weights), Runner(jobs, None, progress)
    )
    options = {"shape": shape, "compactness": compactness, "band_weights": band_weights}
    return Scales(history.curve(steps, step), Provenance.of("landuse scales", raster, **options, **reading))


def features(
    image: RasterLike,
    *,
    segments: SegmentsLike,
    level: int = 1,
    texture_band: int | str | None = None,
    grey_levels: int = 32,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ImageOptions],
) -> ObjectFeatures:
    """Each object's band means and deviations, indices, textures and geometry. `level` counts from 1."""
    from pandas import DataFrame

    from layermill.landuse.indices import missing_indices
    from layermill.landuse.measures import measure_levels
    from layermill.landuse.texture import GreyScale

    raster, runner = open_image(image, **reading), Runner(jobs, executor, progress)
    ranks, ids = read_objects(segments, raster, level - 1)
    objects = Hierarchy(ranks, (np.arange(len(ids) + 1, dtype=np.int32),), (), 0)
    measured = measure_levels(raster, objects, GreyScale.of(raster, texture_band, grey_levels), runner)[0]
    if missing := missing_indices(raster.bands):
        log.info(
            "Indices left out for want of their bands: %s. `sensor` or `bands` can name bands.",
            listing(missing),
        )
    options = {"level": level, "texture_band": texture_band, "grey_levels": grey_levels}
    provenance = Provenance.of("landuse features", raster, segments, **options, **reading)
    return ObjectFeatures(raster, ranks, DataFrame({"id": ids, **measured}), missing, provenance, runner)
