"""Opening what the land-use verbs take: an image with its cloud mask, and objects made earlier."""

import inspect
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, Union, Unpack

import numpy as np

from layermill.errors import InputError, OptionError, listing
from layermill.gis.files import name_of, paths_in
from layermill.gis.georef.grid import Grid
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane, looked_up, new_plane, values_at
from layermill.gis.raster.collars import without_collar
from layermill.gis.raster.image import Raster
from layermill.gis.raster.options import ReadOptions
from layermill.gis.raster.products.clouds import cloud_plane
from layermill.gis.raster.reader import RasterLike, inspect_raster, open_raster
from layermill.gis.tiles import Window, tiles
from layermill.landuse.dates.calendar import DatesLike, find_dates, undated
from layermill.landuse.dates.series import filled_series
from layermill.landuse.features.sensors import with_wavelengths
from layermill.landuse.objects import Segments
from layermill.landuse.segmentation.hierarchy import Hierarchy

if TYPE_CHECKING:
    from layermill.gis.vector.reader import VectorLike
    from layermill.landuse.features.parcels import Parcels

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])
SegmentsLike: TypeAlias = Union[Segments, RasterLike, "Parcels", "VectorLike"]


class ImageOptions(ReadOptions, total=False):
    sensor: str | None
    mask: Any
    dates: DatesLike | None
    min_dates: int | None


IMAGE_OPTIONS = """\
dates : int or list of str, optional
    The dates of a time series whose names do not tell them, or how many. Its bands come date by date.
min_dates : int, optional
    The fewest valid dates with which a pixel of a series counts. The default is a third of them.
sensor : str, optional
    Whose wavelengths the bands have: ohs-2, ohs-3, sentinel-2, landsat-7, landsat-8, rgbn or bgrn.
mask : path, GeoDataFrame or ndarray, optional
    Cloud to leave out: polygons, or a raster that is 0 where the ground is clear.
"""


def documenting(entries: str) -> Callable[[Function], Function]:
    """Make a decorator that ends the parameters in a verb's docstring with entries that verbs share."""

    def documented(function: Function) -> Function:
        function.__doc__ = (inspect.getdoc(function) or "").replace("\nReturns\n", f"{entries}\nReturns\n")
        return function

    return documented


def open_image(image: RasterLike, season: bool = False, **options: Unpack[ImageOptions]) -> Raster:
    """Open an image, give its bands their wavelengths, and hide what `mask` covers.

    A time series has its gaps filled and, with `season`, gains bands for the season's shape.
    """
    reading: Any = dict(options)
    sensor = reading.pop("sensor", None)
    mask = reading.pop("mask", None)
    stated_dates = reading.pop("dates", None)
    min_dates = reading.pop("min_dates", None)

    def prepared(one: Raster) -> Raster:
        without_blanks = without_collar(one, reading.get("nodata"))
        return with_wavelengths(without_blanks, sensor, offset_given=reading.get("offset") is not None)

    def prepared_date(one: Raster) -> Raster:
        fill = one.undeclared_fill() if reading.get("nodata") is None else None
        return prepared(_with_own_names(one if fill is None else one.with_nodata(fill)))

    stack = inspect_raster(image, **reading)
    if dates := find_dates(stack, stated_dates):
        raster = filled_series(stack, dates, prepared_date, min_dates, season)
    elif min_dates is not None:
        raise OptionError(f"`min_dates` is for a time series, and {stack.name} names no dates. Give `dates`.")
    else:
        raster = prepared(open_raster(image, **reading))
    if mask is None:
        return raster
    hidden = _mask_plane(mask, raster, reading.get("crs"))
    if not any(hidden[tile.slices].any() for tile in tiles(raster.shape)):
        log.warning("%s hides no pixel of the image.", name_of(mask, "The mask"))
    raster = raster.restricted(looked_up(hidden, np.array([True, False])))
    if not raster.has_data():
        raise InputError(
            f"{name_of(mask, 'The mask')}: hides the whole image. It must be 0 where the ground is clear."
        )
    return raster


def _with_own_names(date: Raster) -> Raster:
    """Give one date's bands the names that its file has for them, or else their names less the date."""
    first, *others = date.sources
    is_whole_file = not others and len(first.bands) == len(date.bands)
    names = [undated(band.name) for band in (first.bands if is_whole_file else date.bands)]
    colours = [name.lower() if name.lower() in ("red", "green", "blue", "nir") else None for name in names]
    named = zip(date.bands, names, colours, strict=True)
    bands = tuple(replace(band, name=name, colour=band.colour or colour) for band, name, colour in named)
    return replace(date, bands=bands)


def _mask_plane(mask: Any, raster: Raster, crs: Any) -> Plane:
    from layermill.gis.ops.rasterize import area_mask
    from layermill.gis.vector.reader import is_vector

    if is_vector(mask):
        return area_mask(mask, raster.grid, crs)
    source = inspect_raster(mask, expand_palette=False)
    return cloud_plane(source, raster.grid, source.paths[0].name if source.paths else "")


def read_objects(
    segments: SegmentsLike, raster: Raster, runner: Runner, level: int = 0
) -> tuple[Plane, np.ndarray]:
    """One level's objects on the image's valid pixels, numbered from 1, and the id that each number had."""
    grid, levels = _layout(segments)
    name = name_of(segments, "The segments")
    if not 0 <= level < levels:
        raise InputError(f"{name}: has {levels} levels. Choose `level` from 1 to {levels}.")
    if not (
        grid.matches(raster.grid)
        if grid.georeferenced and raster.grid.georeferenced
        else grid.shape == raster.shape
    ):
        raise InputError(
            f"{name}: is not on the grid of {raster.name}. Segment this image, and give those ids."
        )
    given, ids = _given_objects(segments, level, runner)
    kept = new_plane(raster.shape, np.int32)
    present = np.zeros(len(ids) + 1, bool)

    def keep(tile: Window) -> None:
        kept[tile.slices] = ranks = np.where(raster.read(tile).valid, given[tile.slices], 0)
        present[ranks] = True

    list(runner.pipeline(keep, tiles(raster.shape)))
    if not present[1:].any():
        raise InputError(f"{name}: has no object on the image's valid pixels. Ids must be above 0.")
    return looked_up(kept, np.insert(np.cumsum(present[1:], dtype=np.int32), 0, 0)), ids[present[1:]]


def _layout(segments: Any) -> tuple[Grid, int]:
    """Return the grid of some objects, and their number of levels."""
    from layermill.landuse.features.parcels import Parcels

    if isinstance(segments, Segments):
        return segments.raster.grid, len(segments.scales)
    if isinstance(segments, Parcels):
        return segments.grid, 1
    whole = inspect_raster(segments, expand_palette=False)
    return whole.grid, len(whole.bands)


def _given_objects(segments: Any, level: int, runner: Runner) -> tuple[Plane, np.ndarray]:
    """Return a level's objects numbered from 1, and the id that each number stands for."""
    from layermill.gis.raster.codes import read_codes
    from layermill.landuse.features.parcels import Parcels

    if isinstance(segments, Segments):
        return segments.hierarchy.ids(level), np.arange(1, segments.hierarchy.count(level) + 1)
    if isinstance(segments, Parcels):
        return segments.ids, np.arange(1, len(segments.shapes) + 1)
    found = read_codes(segments, level, runner=runner)
    return found.ranks, found.codes


def in_layer(segments: Any, layer: str | None) -> Any:
    """Apply the option `segments_layer`."""
    from layermill.gis.vector.reader import OneLayer, is_vector, layer_names

    if layer is None:
        return segments
    if not (paths_in(segments) and is_vector(segments)):
        raise OptionError("`segments_layer` is for `segments` that are a file of polygons.")
    if layer not in (names := layer_names(segments)):
        raise InputError(
            f"{segments}: has no layer '{layer}'. Choose with `segments_layer`: {listing(names)}."
        )
    return OneLayer(paths_in(segments)[0], layer)


def read_hierarchy(segments: SegmentsLike, raster: Raster, runner: Runner) -> tuple[Raster, Hierarchy]:
    """Given objects as connected, nested levels with no scales yet, and the image where it has objects."""
    from layermill.gis.ops.components import label_components
    from layermill.landuse.features.zonal import renumber

    pieces = label_components(read_objects(segments, raster, runner)[0], runner)
    _, count = _layout(segments)
    tables = [np.arange(pieces.count + 1, dtype=np.int32)]
    rows, columns = np.zeros((2, pieces.count + 1), np.intp)
    for tile in tiles(raster.shape) if count > 1 else ():
        _, present, firsts, _ = renumber(pieces.ids[tile.slices])
        rows[present], columns[present] = np.add(np.divmod(firsts, tile.shape[1]), [[tile.top], [tile.left]])
    for level in range(1, count):
        holders = values_at(read_objects(segments, raster, runner, level)[0], rows[1:], columns[1:])
        tables.append(np.insert(np.unique(holders, return_inverse=True)[1] + 1, 0, 0).astype(np.int32))
    covered = raster.restricted(_has_objects(segments, runner))
    return covered, Hierarchy(pieces.ids, tuple(tables), (), int(pieces.sizes[1:].sum()))


def _has_objects(segments: SegmentsLike, runner: Runner) -> Plane:
    """Read from the source, since a worker cannot reach this machine's planes."""
    if isinstance(segments, Segments):
        return segments.raster.valid
    given, ids = _given_objects(segments, 0, runner)
    return looked_up(given, np.arange(len(ids) + 1) > 0)
