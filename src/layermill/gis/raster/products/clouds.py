"""The quality rasters of products, each of which marks cloud in its own way."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from layermill.gis.georef.grid import Grid
from layermill.gis.ops.warp import on_grid
from layermill.gis.planes import Computed, Plane, looked_up
from layermill.gis.raster.image import Raster
from layermill.gis.tiles import Window

#: Takes a quality raster's stored values, (bands, rows, columns), and says where the ground is not seen.
Decoder = Callable[[np.ndarray], np.ndarray]

#: No data, defective, cloud shadow, cloud of medium and of high probability, and thin cirrus.
_HIDDEN_SCENE_CLASSES = (0, 1, 3, 8, 9, 10)
#: Fill, dilated cloud, cirrus, cloud and cloud shadow.
_HIDDEN_QA_BITS = 0b11111


def _scene_classification(pixels: np.ndarray) -> np.ndarray:
    return np.isin(pixels[0], _HIDDEN_SCENE_CLASSES)


def _level_1c_classification(pixels: np.ndarray) -> np.ndarray:
    """Its bands are opaque cloud, cirrus and snow."""
    return (pixels[0] != 0) | (pixels[1] != 0)


def _qa_pixel(pixels: np.ndarray) -> np.ndarray:
    return pixels[0].astype(np.uint16) & _HIDDEN_QA_BITS != 0


def _usable_data_mask(pixels: np.ndarray) -> np.ndarray:
    """Its first bands are clear and snow. All else is shadow, haze, cloud or fill."""
    return (pixels[0] == 0) & (pixels[1] == 0)


def _not_zero(pixels: np.ndarray) -> np.ndarray:
    return pixels[0] != 0


_DECODERS: dict[str, Decoder] = {
    "SCL": _scene_classification,
    "MSK_CLASSI": _level_1c_classification,
    "QA_PIXEL": _qa_pixel,
    "udm2": _usable_data_mask,
}


def is_cloud_mask(name: str) -> bool:
    """Tell whether a file's name ends as that of a product's cloud mask does."""
    return bool(re.search(rf"(^|[_.-])({'|'.join(_DECODERS)})(_(\d0m|clip))?\.\w+$", name, re.IGNORECASE))


def decoder_for(name: str) -> Decoder | None:
    """Return the decoder for a file or band of this name, or None if that is no product's cloud mask."""
    words = (word for word in _DECODERS if re.search(rf"(^|[_. -]){word}([_. -]|$)", name, re.IGNORECASE))
    return next((_DECODERS[word] for word in words), None)


def cloud_plane(mask: Raster, grid: Grid, name: str) -> Plane:
    """Read a mask onto an image's grid.

    Parameters
    ----------
    mask : Raster
        SCL, QA_PIXEL, UDM2 or MSK_CLASSI, known by its name or its bands' names. Any other is 0 where clear.
    grid : Grid
        The image's grid.
    name : str
        The mask file's name.

    Returns
    -------
    Plane
        True where the ground is not seen.
    """
    band_names = [band.name.lower() for band in mask.bands]
    by_bands = _usable_data_mask if band_names[:2] == ["clear", "snow"] else decoder_for(band_names[0])
    decode = decoder_for(name) or by_bands
    plane = Computed(mask.shape, partial(_hidden, mask, decode))
    return on_grid(plane, mask.grid, grid, mask.name)


def without_clouds(raster: Raster, mask: Raster, name: str) -> Raster:
    """Hide the pixels that a mask marks. `mask` and `name` are as for `cloud_plane`."""
    return raster.restricted(looked_up(cloud_plane(mask, raster.grid, name), np.array([True, False])))


def _hidden(mask: Raster, decode: Decoder | None, window: Window) -> np.ndarray:
    if decode is None:
        return _not_zero(mask.read(window).pixels)
    # A quality raster's nodata value is one of its codes, or 0 in just one of its bands.
    return decode(mask.with_nodata(np.nan).read(window).pixels)
