"""What the values in a mask file mean, in training tiles and in the truth."""

from typing import Any, Unpack

import numpy as np
from PIL import Image

from layermill.errors import InputError, listing
from layermill.gis.planes import Computed, Plane
from layermill.gis.raster.geotiff import TIFF_SUFFIXES
from layermill.gis.raster.image import Raster
from layermill.gis.raster.options import ReadOptions
from layermill.gis.raster.reader import inspect_raster
from layermill.gis.tiles import Window, sample_tiles, tiles
from layermill.report.figures import rgb_of
from layermill.water.sheet.morphology import opened

#: Each code's name and colour. Codes 5 to 9 are the paper's labels for what is not water.
LEGEND = {
    0: ("other", "#000000"),
    1: ("channel", "#00ffff"),
    2: ("river", "#0000ff"),
    3: ("lake", "#0080ff"),
    4: ("ignored", "#808080"),
    5: ("stamps", "#ff00ff"),
    6: ("lettering", "#008000"),
    7: ("contours", "#a05000"),
    8: ("roads", "#ffff00"),
    9: ("settlements", "#ff0000"),
    10: ("intermittent", "#8000ff"),
    11: ("wetland", "#00ff00"),
    255: ("water", "#ffffff"),
}
CODES = {name: code for code, (name, _) in LEGEND.items()}
COLOURS = np.stack([rgb_of(colour) for _, colour in LEGEND.values()])

# A colour is none of the legend's if its three channels miss them all by more than this in total.
_STRAY_DISTANCE = 24
# A disc of this radius fits into few of the strokes of a printed map.
_STROKE_RADIUS_PX = 8
_BLACK = (0, 0, 0)


def is_water(codes: np.ndarray) -> np.ndarray:
    """Return which codes are some kind of water."""
    by_kind = (codes >= CODES["channel"]) & (codes <= CODES["lake"])
    return by_kind | (codes == CODES["intermittent"]) | (codes == CODES["water"])


def open_mask(source: Any, **reading: Unpack[ReadOptions]) -> Raster:
    """Open an image that may be a mask, keeping a palette's indices as they are."""
    return inspect_raster(source, expand_palette=False, **reading)


def is_mask(raster: Raster) -> bool:
    """Tell whether an image holds a few codes rather than a picture."""
    if len(raster.bands) != 1:
        return False
    overview = raster.read(shape=tuple(np.minimum(raster.shape, 512)))
    return _are_codes(overview.pixels) and not _is_line_art(raster)


def _is_line_art(raster: Raster) -> bool:
    """Whether an image shows thin black strokes on a light ground, as a scan in pure black and white does."""
    palette = raster.sources[0].colormap or {0: _BLACK}
    blacks = [index for index, colour in palette.items() if colour[:3] == _BLACK]
    images = map(raster.read, sample_tiles(raster.shape, 256, 16))
    inks = [np.isin(image.pixels[0], blacks) & image.valid for image in images]
    ink_px = sum(map(np.count_nonzero, inks))
    if ink_px > sum(ink.size for ink in inks) / 2:
        return False
    return bool(sum(np.count_nonzero(opened(ink, _STROKE_RADIUS_PX)) for ink in inks) < ink_px / 2)


def read_codes(source: Any, window: Window | None = None) -> np.ndarray:
    """Read a mask's codes, whole or in a window."""
    codes = code_plane(open_mask(source))
    return codes[(window or Window.whole(codes.shape)).slices]


def code_plane(raster: Raster) -> Plane:
    """Return a mask's codes as uint8, whether it stores them or an image editor has saved their colours."""
    is_painted = len(raster.bands) in (3, 4) and raster.dtype == np.uint8
    if len(raster.bands) != 1 and not is_painted:
        raise InputError(
            f"{raster.name}: has {len(raster.bands)} bands, so it is no mask. Give one band of 0 and 1."
        )
    from_editor = any(path.suffix.lower() not in TIFF_SUFFIXES for path in raster.paths[:1])
    from_gis = raster.grid.georeferenced or not from_editor
    code_of_index = None if from_gis else _codes_of_palette(raster)
    # What is transparent in a painting was left unpainted.
    missing = np.uint8(CODES["ignored" if from_gis and raster.nodata[0] != 0 else "other"])

    def read(window: Window) -> np.ndarray:
        image = raster.read(window)
        if is_painted:
            codes = _codes_of_colours(image.pixels[:3], raster.name)
        else:
            codes = image.pixels[0] if code_of_index is None else code_of_index[image.pixels[0]]
        if not _are_codes(codes):
            unknown = listing(np.setdiff1d(codes, list(LEGEND)))
            raise InputError(
                f"{raster.name}: holds the values {unknown}. Use 1 for water and 0 for the rest."
            )
        codes = codes.astype(np.uint8)
        return codes if image.valid.all() else np.where(image.valid, codes, missing)

    return Computed(raster.shape, read)


def _are_codes(values: np.ndarray) -> bool:
    return bool(np.isin(values[values != 0], list(LEGEND)).all())


def _codes_of_palette(raster: Raster) -> np.ndarray | None:
    """Each palette index's code, if only the legend's colours are used. Editors change a palette's order."""
    palette = raster.sources[0].colormap
    if not palette:
        return None
    code_of_colour = dict(zip(map(tuple, COLOURS.tolist()), LEGEND, strict=True))
    codes = np.array([code_of_colour.get(palette.get(index, ())[:3], -1) for index in range(256)], np.int16)
    for image in map(raster.read, tiles(raster.shape)):
        if (codes[image.pixels[0][image.valid]] < 0).any():
            return None
    return codes


def _codes_of_colours(rgb: np.ndarray, name: str) -> np.ndarray:
    """The code of the legend's nearest colour, unless the picture is codes saved as grey."""
    if (rgb == rgb[0]).all() and _are_codes(rgb[0]):
        return rgb[0]
    legend = COLOURS.astype(np.int16)[:, :, None, None]
    distances = [np.abs(rgb - colour).sum(axis=0, dtype=np.int16) for colour in legend]
    strays = np.min(distances, axis=0) > _STRAY_DISTANCE
    # A soft brush leaves other colours only along its edges, and a wrong paint is only one colour.
    if strays.mean() > 0.25 and Image.fromarray(rgb.transpose(1, 2, 0)).getcolors() is None:
        raise InputError(f"{name}: is a picture, not a mask. Give a mask, such as water run writes.")
    return np.array(list(LEGEND), np.uint8)[np.argmin(distances, axis=0)]
