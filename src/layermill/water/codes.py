"""What the values in a mask file mean, in training tiles and in the truth."""

import numpy as np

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


def is_water(codes: np.ndarray) -> np.ndarray:
    return np.isin(codes, [CODES[name] for name in ("channel", "river", "lake", "water")])


def codes_of_colours(rgb: np.ndarray) -> np.ndarray:
    """The codes of a (rows, columns, 3) mask that an image editor saved as colours."""
    if (rgb == rgb[..., :1]).all() and np.isin(rgb, list(LEGEND)).all():
        return rgb[..., 0]
    misses = [np.abs(rgb.astype(np.int16) - colour).sum(axis=2) for colour in COLOURS]
    return np.array(list(LEGEND), np.uint8)[np.argmin(misses, axis=0)]
