"""Colour as a second witness: it raises or lowers the network's odds of water.

Lengths are in line widths. They and the odds are set by hand, not fitted.
"""

from typing import NamedTuple, Self

import numpy as np

from layermill.gis.planes import nearest_indices
from layermill.water.net.evidence import AREA, BLUE, FAINT, LIKELY, SURE, levels_of
from layermill.water.sheet.ink import BLUE_STEPS, blueness
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.morphology import closed, dilated, eroded, resized

# A tint with less than this share of the blueness of the sheet's palest water is a stain or a green wash.
_PALEST = 0.5
# A line is blue at this many times the sheet's noise, which was measured without compression's fringes.
_LINE_NOISE = 2
# What multiplies the odds of water: in solid blue, and in a line or an area without blue.
_SOLID_BLUE_ODDS = 12
_LINE_ODDS = 1 / 6
_AREA_ODDS = 1 / 300
# An area may hold gaps in its blue of this radius, and have an outline this far from it.
_AREA_GAP = 3
_OUTLINE = 3
# A tint is compared with the land within this distance, whose colour is averaged over so many pixels.
_BANKS = 10
_COARSE = 6
# Blue is broad if it reaches so many line widths all round. Where it is strong too, it is water for certain.
_BROAD = 3
_CLEAR_BLUE = 0.11
_STRONG_BLUE = 0.2
# In black, a river may be blank between its banks, up to this half-width. Blank is within so many levels.
_WIDEST_HOLLOW = 7
_FAINTEST_PRINT = 16
# How far a shore may move out over blue.
_SHORE_REACH = 3


class Blue(NamedTuple):
    """A window's `rgb`, its `blueness` against the paper, and where it `is_tint` or `is_line`.

    A tint is bluer than `least`, and `radius` is the line width.
    Unless the sheet has blue as an ink, `is_ink`, these are only specks: a scanner's flare tinges black.
    """

    rgb: np.ndarray
    blueness: np.ndarray
    least: int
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
        least = max(sheet.noise.tint, int(_PALEST * palest))
        return cls(
            rgb,
            tint,
            least,
            tint > least,
            line > _LINE_NOISE * sheet.noise.line,
            round(line_width),
            sheet.shows_blue,
        )

    def against_land(self, asked: np.ndarray) -> np.ndarray:
        """Tell whether the `asked` pixels are blue against nearby land. On a yellow wash, blue is grey."""
        rows, columns = self.is_tint.shape
        coarse = resized(self.rgb, (rows // _COARSE + 1, columns // _COARSE + 1))
        land = closed(coarse, _BANKS * self.radius // _COARSE + 1)
        pixels = np.flatnonzero(asked)
        row, column = np.divmod(pixels, columns)
        _, land_rows, land_columns = land.shape
        cells = (
            nearest_indices(land_rows, rows)[row] * land_columns
            + nearest_indices(land_columns, columns)[column]
        )
        colours = self.rgb.reshape(3, -1).take(pixels, axis=1)
        return blueness(colours, land.reshape(3, -1).take(cells, axis=1)) > self.least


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
        Solid blue is likelier to be water, and what lacks blue or is broad and blank less so.
        The flags have gained `BLUE`.
    """
    radius = blue.radius
    # Compression gives any dark line a bluish fringe, so that counts only where water is suspected.
    is_blue = blue.is_tint | (blue.is_line & (chance > FAINT))
    is_area = (flags & AREA > 0) & (chance > FAINT)
    if not black:
        near_blue = dilated(is_blue, _OUTLINE * radius) & blue.is_ink
        _multiply_odds(chance, ~is_area & ~near_blue, _LINE_ODDS)
    if not black and is_area.any():
        undecided = is_area & ~is_blue
        is_blue[undecided] = blue.against_land(undecided)
        is_outline = dilated(is_blue, _OUTLINE * radius) & (levels_of(flags) > 0)
        has_blue = (closed(is_blue, _AREA_GAP * radius) | is_outline) & blue.is_ink
        _multiply_odds(chance, is_area & ~has_blue, _AREA_ODDS)
    if black and is_area.any():
        green = blue.rgb[1]
        is_blank = (dilated(green, radius) - eroded(green, radius) < _FAINTEST_PRINT) & ~blue.is_tint
        broad = dilated(eroded(is_blank, _WIDEST_HOLLOW * radius), (_WIDEST_HOLLOW + 1) * radius)
        chance[is_area & broad] = 0
    flags = flags | is_blue * BLUE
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
    clear = solid & eroded(blue.blueness > _CLEAR_BLUE * BLUE_STEPS, _BROAD * radius)
    _multiply_odds(chance, clear, _SOLID_BLUE_ODDS)
    broad = eroded(blue.blueness > _STRONG_BLUE * BLUE_STEPS, _BROAD * radius)
    chance[broad] = 255
    areas = broad | ((chance > LIKELY) & (flags & AREA > 0))
    shores = (
        dilated(areas, _SHORE_REACH * radius) & solid & (blue.blueness > dilated(blue.blueness, radius) // 2)
    )
    return np.maximum(chance, shores * np.uint8(SURE)), flags | (shores | broad | clear) * AREA


def _multiply_odds(chance: np.ndarray, where: np.ndarray, factor: float) -> None:
    """Change some chances out of 255 in place. Even 255 leaves half a step of doubt to work on."""
    before = np.arange(256, dtype=np.float32)
    after = np.rint(255 * factor * before / (factor * before + 255.5 - before)).astype(np.uint8)
    where = where & (chance > 0)
    chance[where] = after.take(chance[where])
