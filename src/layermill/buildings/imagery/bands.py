"""Which of an image's bands, or of several files, are red, green and blue."""

import logging
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from layermill.errors import InputError, listing
from layermill.gis.files import paths_in
from layermill.gis.raster.bands import BandChoice, choose_bands
from layermill.gis.raster.folders import BAND_FILE_SUFFIXES, image_files, is_batch
from layermill.gis.raster.image import Raster
from layermill.gis.raster.pictures import colour_positions
from layermill.gis.raster.reader import inspect_raster

log = logging.getLogger(__name__)

RGB = ("red", "green", "blue")
#: How many one-band files may be the bands of one image. More are taken for a batch without opening them.
_BAND_FILE_COUNTS = range(3, 17)


def in_given_order(raster: Raster, bands: BandChoice | None) -> Raster:
    """Tag three bands that the user chose by number as red, green and blue, whatever the file calls them.

    GDAL tags any three 8-bit bands as RGB, so heeding its tags would undo ``bands='3,2,1'``.
    """
    choice = bands if isinstance(bands, str) else ",".join(map(str, bands or ()))
    by_number = re.fullmatch(r"[\d,\s-]+", choice)
    if len(raster.bands) != 3 or not by_number:
        return raster
    tagged = (replace(band, colour=colour) for band, colour in zip(raster.bands, RGB, strict=True))
    return replace(raster, bands=tuple(tagged))


def visible_bands(raster: Raster) -> list[int]:
    """Return the positions of the red, green and blue bands, or of the one grey band.

    Colour tags decide first, then the bands' names, then their wavelengths, and last their number.
    """
    bands = raster.bands
    if len(bands) == 1:
        return [0]
    if set(RGB) <= {band.colour for band in bands}:
        return colour_positions(bands)
    if named := _rgb_by_name(raster):
        return named
    if len(bands) == 3 or (len(bands) > 3 and all(band.wavelength_nm for band in bands)):
        return colour_positions(bands)
    if len(bands) == 4:
        is_satellite = raster.dtype != np.uint8
        order = "blue, green, red" if is_satellite else "red, green, blue"
        log.info("%s: its unnamed bands are taken as %s, infrared. Use `bands` if not.", raster.name, order)
        return [2, 1, 0] if is_satellite else [0, 1, 2]
    raise InputError(
        f"{raster.name}: has {len(bands)} bands ({listing(band.name for band in bands)}), but the model "
        "takes red, green and blue, or one grey band. Choose them by number, as in `bands='5,3,2'`."
    )


def _rgb_by_name(raster: Raster) -> list[int] | None:
    """Find the three bands whose names end in a colour or its initial, such as `R` or `scene_red`."""
    last_words = [re.split(r"[\W_]", band.name.lower())[-1] for band in raster.bands]
    positions = []
    for colour in RGB:
        named = [position for position, word in enumerate(last_words) if word in (colour, colour[0])]
        if len(named) != 1:
            return None
        positions += named
    return positions


def _band_stack(source: Any) -> Raster | None:
    """Open several files as one raster, if they are a few one-band files on one grid."""
    if not is_batch(source) or len(files := image_files(source)) not in _BAND_FILE_COUNTS:
        return None
    named = paths_in(source)
    possible = [file for file in files if file in named or file.suffix.lower() in BAND_FILE_SUFFIXES]
    try:
        # Each is looked at alone first, as stacking separate images would tell of warping or skipping them.
        greys = [raster for raster in map(inspect_raster, possible) if len(raster.bands) == 1]
        on_each_grid = Counter((raster.shape, raster.grid.transform) for raster in greys)
        if max(on_each_grid.values(), default=0) < len(RGB):
            return None
        stack = inspect_raster(source)
    except InputError:
        return None
    return stack if len(stack.bands) == len(stack.sources) >= 3 else None


def are_band_files(source: Any, bands: BandChoice | None) -> bool:
    """Tell whether files are the bands of one image: their names give the colours, or `bands` picks them."""
    stack = _band_stack(source)
    if stack is None:
        return False
    if bands is None:
        return _rgb_by_name(stack) is not None
    return len(choose_bands(stack.bands, bands, stack.name)) >= 3


def are_separate_images(source: Any, reading: Mapping[str, Any]) -> bool:
    """Tell whether a source holds several images, and not the tiles or the bands of one."""
    return is_batch(source) and not reading.get("mosaic") and not are_band_files(source, reading.get("bands"))


def warn_of_band_files(source: Any) -> None:
    """Warn of a batch of grey files of one place, as only the user knows if they are dates or bands."""
    stack = _band_stack(source)
    if stack is not None and stack.grid.georeferenced:
        log.warning(
            "%s: each is taken as a grey image of its own. If they are the bands of one image, use "
            "`bands` to name the red, green and blue among: %s.",
            stack.name,
            listing(band.name for band in stack.bands),
        )
