"""The printed sounding: its figures and the ink that they cover, in millimetres around its position.

Sizes are those of the IHO S-101 portrayal catalogue.
"""

import numpy as np
import shapely

PITCH_MM = 2.25
DIGIT_HALF_WIDTH_MM = 0.785
DIGIT_HALF_HEIGHT_MM = 1.41
SUBSCRIPT_DROP_MM = 1.25
UNDERLINE_DROP_MM = 2.2
LABEL_WIDTH_MM = PITCH_MM + 2 * DIGIT_HALF_WIDTH_MM

#: The room that the symbol of a danger or an aid takes.
SYMBOL_RADIUS_MM = 1.0

_BULGE_MM = 0.4  # how far an oval stands off the middle of a long side of its label
_LONG_SIDE_MM = 2.7


def figures(depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole metres, and the subscript decimetre or -1. From 31 m the fraction is dropped."""
    whole, tenth = np.divmod(np.rint(np.abs(depth) * 10).astype(int), 10)
    return whole, np.where((whole < 10) | ((whole < 31) & (tenth > 0)) | (depth < 0), tenth, -1)


def digit_columns(depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres of the first and last digit of the whole metres."""
    whole, tenth = figures(depth)
    count = 1 + np.searchsorted([10, 100, 1000, 10_000], whole, "right")
    last = PITCH_MM * np.where(tenth >= 0, -0.5, np.where(count < 4, 0.5, 1.5))
    return last - PITCH_MM * (count - 1), last


def boxes_of(xy: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """(2, n, 4) bounds: the whole metres, and the decimetre (or the same box again if there is none)."""
    first, last = digit_columns(depth)
    bottom = np.where(depth < 0, -UNDERLINE_DROP_MM - 0.16, -DIGIT_HALF_HEIGHT_MM)
    top = np.full(len(depth), DIGIT_HALF_HEIGHT_MM)
    whole = np.column_stack([first - DIGIT_HALF_WIDTH_MM, bottom, last + DIGIT_HALF_WIDTH_MM, top])
    half = np.array([DIGIT_HALF_WIDTH_MM, DIGIT_HALF_HEIGHT_MM])
    subscript = np.concatenate([-half, half]) + np.tile([PITCH_MM / 2, -SUBSCRIPT_DROP_MM], 2)
    return np.stack([whole, np.where(figures(depth)[1][:, None] >= 0, subscript, whole)]) + np.tile(xy, 2)


def bounds_of(xy: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """(n, 4): one box around each label."""
    boxes = boxes_of(xy, depth)
    return np.hstack([boxes[..., :2].min(axis=0), boxes[..., 2:].max(axis=0)])


def outlines_of(xy: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Each label's stepped outline, which takes in the space between its digits."""
    (left, low, inner, top), (start, bottom, right, shoulder) = boxes_of(xy, depth).transpose(0, 2, 1)
    x = [left, start, start, right, right, inner, inner, left]
    y = [low, low, bottom, bottom, shoulder, shoulder, top, top]
    return shapely.polygons(np.stack([x, y]).T) if len(xy) else np.empty(0, object)


def ovals_of(xy: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Return an oval of eight or so sides that just holds each label: its hull, with the long sides bowed."""
    hulls = shapely.orient_polygons(shapely.convex_hull(outlines_of(xy, depth)))
    corners, label = shapely.get_coordinates(hulls, return_index=True)
    is_side = label[1:] == label[:-1]
    starts = corners[:-1][is_side]
    sides = np.diff(corners, axis=0)[is_side]
    length = np.hypot(*sides.T)[:, None]
    outward = sides[:, ::-1] * [1, -1] / length
    middles = starts + sides / 2 + _BULGE_MM * outward * (length > _LONG_SIDE_MM)
    owner = np.repeat(label[1:][is_side], 2)
    points = np.hstack([starts, middles]).reshape(-1, 2)
    return shapely.convex_hull(shapely.linestrings(points, indices=owner)) if len(xy) else hulls


def danger_inks(xy: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Return the room that each point danger takes: an oval round its depth, or else its symbol."""
    inks = shapely.buffer(shapely.points(xy), SYMBOL_RADIUS_MM, quad_segs=2)
    known = ~np.isnan(depth)
    inks[known] = ovals_of(xy[known], depth[known])
    return inks


def texts(depth: np.ndarray) -> list[str]:
    """Labels as plain text, with a subscript decimetre and a drying height underlined."""
    return [
        "".join(digit + "\u0332" * bool(drying) for digit in str(whole)) + "₀₁₂₃₄₅₆₇₈₉"[tenth : tenth + 1]
        for whole, tenth, drying in zip(*figures(depth), depth < 0, strict=True)
    ]
