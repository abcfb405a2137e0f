"""A raster of whole numbers (classes or object ids) as a plane of their ranks."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from layermill.errors import InputError
from layermill.gis.georef.grid import Grid
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane
from layermill.gis.raster.geotiff import CLASSES_TAG
from layermill.gis.raster.image import Raster
from layermill.gis.raster.reader import RasterLike, inspect_raster
from layermill.gis.tiles import Window, tiles


@dataclass(frozen=True)
class Codes:
    """A raster of classes or object ids.

    Parameters
    ----------
    ranks : Plane
        1 where the raster has ``codes[0]``, 2 where it has ``codes[1]`` and so on, and 0 where it has
        no code.
    codes : ndarray of int
        The codes that occur, in rising order.
    grid : Grid
        Where the pixels lie.
    names, colours : dict
        The name and the ``#rrggbb`` colour of each code for which the file has one.
    """

    ranks: Plane
    codes: np.ndarray
    grid: Grid
    names: dict[int, str]
    colours: dict[int, str]


def read_codes(
    source: RasterLike, band: int = 0, most: int | None = None, crs: Any = None, runner: Runner | None = None
) -> Codes:
    """Open one band of whole numbers. 0 is no code, unless the file declares another nodata value.

    Parameters
    ----------
    source : path, ndarray or Raster
        The raster. A palette gives its codes, not its colours.
    band : int
        The band's position, from 0.
    most : int, optional
        Refuse a raster with more distinct codes than this.
    crs : str or CRS, optional
        The CRS of a raster that states none.
    runner : Runner, optional
        Its threads look for the codes. The default is one thread.

    Returns
    -------
    Codes
    """
    raster = inspect_raster(source, expand_palette=False, crs=crs).select([band])
    (nodata,) = raster.nodata
    zero_is_code = nodata is not None and nodata != 0 and not np.isnan(nodata)
    codes = _distinct_codes(raster, zero_is_code, most, runner or Runner(1))
    ranks = Computed(raster.shape, partial(_ranks, raster, zero_is_code, codes))

    file = raster.sources[0]
    names = {int(code): name for code, name in json.loads(file.tags.get(CLASSES_TAG, "{}")).items()}
    colours = {code: "#" + bytes(rgba[:3]).hex() for code, rgba in (file.colormap or {}).items()}
    return Codes(ranks, codes.astype(np.int64), raster.grid, names, colours)


def _distinct_codes(raster: Raster, zero_is_code: bool, most: int | None, runner: Runner) -> np.ndarray:
    def checked(values: np.ndarray) -> np.ndarray:
        if (values % 1).any() or (most is not None and len(values) > most):
            limit = f" and at most {most} of them" if most else ""
            raise InputError(
                f"{raster.name}: does not hold codes. They must be whole numbers{limit}. Check the file."
            )
        return values

    def in_tile(window: Window) -> np.ndarray:
        values, valid = _read(raster, window, zero_is_code)
        return checked(_distinct(values[valid]))  # a photo is refused at its first tile

    found = runner.pipeline(in_tile, tiles(raster.shape))
    return checked(_distinct(np.concatenate([np.empty(0, np.int64), *found])))


def _ranks(raster: Raster, zero_is_code: bool, codes: np.ndarray, window: Window) -> np.ndarray:
    values, valid = _read(raster, window, zero_is_code)
    heads, lengths = _runs(values.ravel())
    ranks = np.searchsorted(codes, heads).astype(np.int32) + 1
    return ranks.repeat(lengths).reshape(values.shape) * valid


def _distinct(values: np.ndarray) -> np.ndarray:
    """Do as `np.unique`, whose hash table is far slower than sorting once there are many codes."""
    return _runs(np.sort(values))[0]


def _runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the value and the length of each run of equal values. There are far fewer of them to search."""
    starts_run = np.ones(len(values), bool)
    starts_run[1:] = values[1:] != values[:-1]
    starts = np.flatnonzero(starts_run)
    return values[starts], np.diff(starts, append=len(values))


def _read(raster: Raster, window: Window, zero_is_code: bool) -> tuple[np.ndarray, np.ndarray]:
    """Read a window's values, and where they are codes. Missing pixels read as 0."""
    image = raster.read(window)
    (values,) = image.pixels
    has_code = image.valid if zero_is_code else values != 0
    return values, has_code
