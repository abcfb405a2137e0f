"""A raster of whole numbers (classes or object ids) as a plane of their ranks."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from layermill.errors import InputError
from layermill.gis.georef.grid import Grid
from layermill.gis.planes import Computed, Plane
from layermill.gis.raster.geotiff import CLASSES_TAG
from layermill.gis.raster.reader import Raster, RasterLike, inspect_raster
from layermill.gis.tiles import Window, tiles


@dataclass(frozen=True)
class Codes:
    """`ranks` holds 1 where the raster has `codes[0]`, 2 for `codes[1]`, ... and 0 where it has none."""

    ranks: Plane
    codes: np.ndarray
    grid: Grid
    names: dict[int, str]
    colours: dict[int, str]


def read_codes(source: RasterLike, band: int = 0, most: int | None = None, crs: Any = None) -> Codes:
    """One band's codes. 0 is no code, unless the file declares another nodata value."""
    whole = inspect_raster(source, expand_palette=False, crs=crs)
    raster = whole.select([band])
    zero_is_code = raster.nodata[0] not in (None, 0) and not np.isnan(raster.nodata[0] or 0)
    found = [np.empty(0, np.int64)]
    for window in tiles(raster.shape):
        values, valid = _read(raster, window, zero_is_code)
        found.append(np.unique(values[valid]))
        if (found[-1] % 1).any() or (most is not None and len(found[-1]) > most):
            break
    codes = np.unique(np.concatenate(found))
    if (codes % 1).any() or (most is not None and len(codes) > most):
        limit = f" and at most {most} of them" if most else ""
        raise InputError(
            f"{raster.name}: does not hold codes. They must be whole numbers{limit}. Check the file."
        )

    store = raster.sources[0]
    names = {int(code): name for code, name in json.loads(store.tags.get(CLASSES_TAG, "{}")).items()}
    colours = {code: "#" + bytes(rgba[:3]).hex() for code, rgba in (store.colormap or {}).items()}
    return Codes(
        Computed(raster.shape, partial(_ranks, raster, zero_is_code, codes)),
        codes.astype(np.int64),
        raster.grid,
        names,
        colours,
    )


def _ranks(raster: Raster, zero_is_code: bool, codes: np.ndarray, window: Window) -> np.ndarray:
    values, valid = _read(raster, window, zero_is_code)
    return np.where(valid, np.searchsorted(codes, values) + 1, 0).astype(np.int32)


def _read(raster: Raster, window: Window, zero_is_code: bool) -> tuple[np.ndarray, np.ndarray]:
    image = raster.read(window)
    return image.pixels[0], image.valid if zero_is_code else image.pixels[0] != 0
