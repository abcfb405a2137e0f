"""Colour as a second witness: it raises or lowers the network's odds of water.

Lengths are in line widths. They and the odds are set by hand, not fitted.
"""

from typing import NamedTuple, Self

import numpy as np

from layermill.water.net.evidence import AREA, BLUE, FAINT, LIKELY, SURE, levels_of
from layermill.water.sheet.ink import BLUE_STEPS, blueness
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.morphology import closed, dilated, eroded

# A tint with less than this share of the blueness of the sheet's palest water is a stain or a green wash.
_PALEST = 0.5
# A line is blue at this many times the sheet's noise, which was measured without compression's fringes.
_LINE_NOISE = 2
# What multiplies the odds of water: in solid blue, and in an area without blue.
_SOLID_BLUE_ODDS = 12
_AREA_ODDS = 1 / 300
# An area may hold gaps in its blue of this radius, and have an outline this far from it.
_AREA_GAP = 3
_OUTLINE = 3
# Water for certain: blueness above this, out to so many line widths all round.
_STRONG_BLUE = 0.2
_BROAD = 3
# How far a shore may move out over blue.
_SHORE_REACH = 3


class Blue(NamedTuple):
    """A window's `blueness` against the paper, where it `is_tint` or `is_line`, and its line `radius`.

    Unless the sheet has blue as an ink, `is_ink`, these are only specks: a scanner's flare tinges black.
    """

    blueness: np.ndarray
    is_tint: np.ndarray
    is_line: np.ndarray
    radius: int
    is_ink: bool

    @classmethod
    def of(cls, rgb: np.ndarray, paper: np.ndarray, sheet: Sheet, line_width: float) -> Self:
        """Measure a smoothed window, whose lines are `line_width` of its pixels wide."""
        palette = sheet.palette
        palest = palette.blueness[palette.blue].min() * BLUE_STEPS if palette.blue.any() else 0
        tint = blueness(rgb, paper)
        # A blue line over a green or yellow tint is blue only against what lies beside it.
        line = blueness(rgb, closed(rgb, round(2 * line_width)))
        return cls(
            tint,
            tint > max(sheet.noise.tint, int(_PALEST * palest)),
            line > _LINE_NOISE * sheet.noise.line,
            round(line_width),
            sheet.shows_blue,
        )


def checked_by_colour(
    chance: np.ndarray, flags: np.ndarray, blue: Blue, black: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Weigh the network's opinion of a window against its colours.

    Parameters
    ----------
    chance, flags : uint8 array
        From `decoded`, with the level `OVERPRINT` on whatever is printed.
    blue : Blue
        The window's blue.
    black : bool
        Whether water may be printed without blue.

    Returns
    -------
    chance, flags : uint8 array
        Solid blue is likelier to be water, and an area without blue less so. The flags have gained `BLUE`.
    """
    radius = blue.radius
    # Compression gives any dark line a bluish fringe, so that counts only where water is suspected.
    is_blue = blue.is_tint | (blue.is_line & (chance > FAINT))
    flags = flags | is_blue * BLUE
    if not black:
        is_area = flags & AREA > 0
        is_outline = dilated(is_blue, _OUTLINE * radius) & (levels_of(flags) > 0)
        has_blue = (closed(is_blue, _AREA_GAP * radius) | is_outline) & blue.is_ink
        _multiply_odds(chance, is_area & ~has_blue, _AREA_ODDS)
    middles = eroded(blue.is_tint, radius)
    return _with_solid_blue(chance, flags, blue, middles) if middles.any() else (chance, flags)


def _with_solid_blue(
    chance: np.ndarray, flags: np.ndarray, blue: Blue, middles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Favour patches of blue that are wider than a line, and move each shore out to where its blue ends."""
    radius = blue.radius
    # Against yellower paper a green tint is bluish, but the sheet's own background is never water.
    solid = dilated(middles, radius + 1) & blue.is_tint & (levels_of(flags) > 0)
    _multiply_odds(chance, solid, _SOLID_BLUE_ODDS)
    # No lettering or sign is both this blue and this broad.
    broad = eroded(blue.blueness > _STRONG_BLUE * BLUE_STEPS, _BROAD * radius)
    chance[broad] = 255
    areas = broad | ((chance > LIKELY) & (flags & AREA > 0))
    shores = (
        dilated(areas, _SHORE_REACH * radius) & solid & (blue.blueness > dilated(blue.blueness, radius) // 2)
    )
    return np.maximum(chance, shores * np.uint8(SURE)), flags | (shores | broad) * AREA


def _multiply_odds(chance: np.ndarray, where: np.ndarray, factor: float) -> None:
    """Change some chances out of 255 in place. Even 255 leaves half a step of doubt to work on."""
    where = where & (chance > 0)
    before = chance[where].astype(np.float32)
    chance[where] = np.rint(255 * factor * before / (factor * before + 255.5 - before))
