"""What the values in a mask file mean, in training tiles and in the truth."""

from pathlib import Path

import numpy as np
from PIL import Image

from layermill.errors import InputError, listing

#: Each code's name and colour. Codes from 5 are the paper's labels for what is not water.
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
    255: ("water", "#ffffff"),
}
CODES = {name: code for code, (name, _) in LEGEND.items()}
COLOURS = np.array([list(bytes.fromhex(colour[1:])) for _, colour in LEGEND.values()], np.uint8)
_STRAY_COLOUR = 24
_SHOWN = set(map(tuple, COLOURS.tolist()))


def is_water(codes: np.ndarray) -> np.ndarray:
    return np.isin(codes, [CODES[name] for name in ("channel", "river", "lake", "water")])


def _codes_of_colours(rgb: np.ndarray, path: Path) -> np.ndarray:
    """The codes of a (rows, columns, 3) mask that an image editor saved as colours."""
    if (rgb == rgb[..., :1]).all() and np.isin(rgb, list(LEGEND)).all():
        return rgb[..., 0]
    misses = [np.abs(rgb.astype(np.int16) - colour).sum(axis=2) for colour in COLOURS]
    strays = np.min(misses, axis=0) > _STRAY_COLOUR
    # A soft brush leaves other colours only along its edges, and a wrong paint is only one colour.
    if strays.mean() > 0.25 and Image.fromarray(rgb).getcolors() is None:
        raise InputError(f"{path}: is a picture, not a mask. Give a mask, such as water run writes.")
    return np.array(list(LEGEND), np.uint8)[np.argmin(misses, axis=0)]


def read_codes(path: Path) -> np.ndarray:
    """A mask's codes. The legend's colours count for more than a palette's order, which editors change."""
    try:
        with Image.open(path) as image:
            stored, shown = np.asarray(image), np.asarray(image.convert("RGB"))
            foreign = (
                image.mode == "P"
                and not {colour for _, colour in image.convert("RGB").getcolors() or ()} <= _SHOWN
            )
            codes = (
                stored if foreign or image.mode in ("L", "I", "I;16", "F") else _codes_of_colours(shown, path)
            )
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as a mask ({error}). Save it as a PNG.") from error
    if len(unknown := np.setdiff1d(codes, list(LEGEND))):
        raise InputError(f"{path}: holds the values {listing(unknown)}. Use 1 for water and 0 for the rest.")
    return codes.astype(np.uint8)
