"""Which of an image's bands, or of several files, are red, green and blue."""

import logging
import re
from dataclasses import replace
from typing import Any

import numpy as np

from layermill.errors import InputError, listing
from layermill.gis.raster.bands import BandChoice, choose_bands
from layermill.gis.raster.folders import image_files, is_batch
from layermill.gis.raster.pictures import colour_positions
from layermill.gis.raster.reader import Raster, inspect_raster

log = logging.getLogger(__name__)

_VISIBLE = ("red", "green", "blue")
_BAND_FILES = range(3, 17)


def in_given_order(raster: Raster, bands: BandChoice | None) -> Raster:
    """Three bands chosen by number are red, green and blue, whatever the file calls them.

    GDAL tags any three 8-bit bands as RGB, so heeding the tags would undo `--bands 3,2,1`.
    """
    numbers = bands if isinstance(bands, str) else ",".join(map(str, bands or ()))
    if len(raster.bands) != 3 or not re.fullmatch(r"[\d,\s-]+", numbers):
        return raster
    pairs = zip(raster.bands, _VISIBLE, strict=True)
    return replace(raster, bands=tuple(replace(band, colour=colour) for band, colour in pairs))


def _by_name(raster: Raster) -> list[int] | None:
    """The positions of bands whose names end in a colour or its initial, such as `R` or `scene_red`."""
    words = [re.split(r"[\W_]", band.name.lower())[-1] for band in raster.bands]
    found = [[at for at, word in enumerate(words) if word in (colour, colour[0])] for colour in _VISIBLE]
    return [places[0] for places in found] if all(len(places) == 1 for places in found) else None


def visible_bands(raster: Raster) -> list[int]:
    """The positions of red, green and blue, or of the one grey band."""
    bands = raster.bands
    if len(bands) == 1:
        return [0]
    if set(_VISIBLE) <= {band.colour for band in bands}:
        return colour_positions(bands)
    if named := _by_name(raster):
        return named
    if len(bands) == 3 or (len(bands) > 3 and all(band.wavelength_nm for band in bands)):
        return colour_positions(bands)
    if len(bands) == 4:
        satellite = raster.dtype != np.uint8
        order = "blue, green, red" if satellite else "red, green, blue"
        log.info("%s: its unnamed bands are taken as %s, infrared. Use `bands` if not.", raster.name, order)
        return [2, 1, 0] if satellite else [0, 1, 2]
    raise InputError(
        f"{raster.name}: has {len(bands)} bands ({listing(band.name for band in bands)}), but the model "
        "takes red, green and blue, or one grey band. Choose them with `bands`, such as `bands` 5,3,2."
    )


def _stack(source: Any) -> Raster | None:
    """Several files as one raster, if they are a few one-band files on one grid."""
    if not is_batch(source) or len(image_files(source)) not in _BAND_FILES:
        return None
    try:
        stack = inspect_raster(source)
    except InputError:
        return None
    return stack if len(stack.bands) == len(stack.sources) >= 3 else None


def are_band_files(source: Any, bands: BandChoice | None) -> bool:
    """Whether files are the bands of one image: their names give the colours, or `bands` picks them."""
    if (stack := _stack(source)) is None:
        return False
    return bool(_by_name(stack)) if bands is None else len(choose_bands(stack.bands, bands, stack.name)) >= 3


def warn_of_band_files(source: Any) -> None:
    """Grey files of one place may be dates or bands, and only the user knows which."""
    if (stack := _stack(source)) is not None and stack.grid.georeferenced:
        log.warning(
            "%s: each is taken as a grey image of its own. If they are the bands of one image, give "
            "`bands` the red, green and blue among: %s.",
            stack.name,
            listing(band.name for band in stack.bands),
        )
