"""The neatline: four long, straight, dark lines with a margin outside them."""

from typing import NamedTuple

import numpy as np
import shapely
from scipy import ndimage

from layermill.gis.raster.pictures import Picture
from layermill.gis.tiles import overview_shape
from layermill.water.sheet.morphology import dilated

_OVERVIEW = 1400
_SMALLEST_SHEET = 400
_MAX_SLOPE = 0.09
_STRIPS = 28
_MIN_LENGTH = 0.2  # of the sheet's side
_MAX_BORDER = 0.06  # from the outer frame to the neatline, as a share of the frame


class _Line(NamedTuple):
    """across = offset + slope * along."""

    offset: float
    slope: float

    def at(self, along: np.ndarray) -> np.ndarray:
        return self.offset + self.slope * along


def find_frame(picture: Picture) -> np.ndarray | None:
    """The map's corners in pixels, clockwise from the top left; None if the scan shows no whole frame."""
    shape = picture.raster.shape
    if min(shape) < _SMALLEST_SHEET:
        return None
    rgb, valid = picture.planes(shape=overview_shape(shape, _OVERVIEW))
    rgb[:, ~valid] = 255
    corners = _frame_of(rgb)
    return None if corners is None else corners * np.divide(shape, valid.shape)[::-1]


def _frame_of(rgb: np.ndarray) -> np.ndarray | None:
    brightest = rgb.max(axis=0)  # coloured grids are bright in some channel, and so drop out
    # Upright lines are handled as level ones.
    views = [_level_strokes(brightest), _level_strokes(brightest.T)]
    lines = [_long_lines(view) for view in views]
    outer = _outermost(views, lines)
    if outer is None:
        return None
    corners = _corners(outer)
    if shapely.area(shapely.Polygon(corners)) < 0.2 * brightest.size:
        return None
    margin = _margin_colour(rgb, outer)
    printed = np.abs(rgb.astype(np.int16) - margin[:, None, None]).max(axis=0) > 16
    marks = [printed, printed.T]
    outside = sorted(_printed_between(marks, outer, side, -14, -4) for side in range(4))
    inside = np.mean([_printed_between(marks, outer, side, 40, 200) for side in range(4)])
    if outside[3] > 0.6 or outside[1] > 0.4 * inside + 0.02:  # the map goes on, so the box is no frame
        return None
    return _corners([_neatline(views, marks, lines, outer, side) for side in range(4)]) + 0.5


def _level_strokes(grey: np.ndarray) -> np.ndarray:
    """Where the picture is darker than above and below, for some way. Contours and letters average out."""
    along = ndimage.uniform_filter1d(np.ascontiguousarray(grey), 11, axis=1)
    return ndimage.grey_closing(along, (9, 1)) - along > 0.05 * np.percentile(grey[::4, ::4], 90)


def _long_lines(strokes: np.ndarray) -> list[_Line]:
    """A Hough transform for nearly level lines, top to bottom. Strips of columns are shifted, not pixels."""
    height, width = strokes.shape
    edges = np.linspace(0, width, _STRIPS + 1).astype(int)
    thick = strokes | np.roll(strokes, 1, axis=0) | np.roll(strokes, -1, axis=0)
    # The power favours unbroken lines over lettering and hachures.
    filled = (np.add.reduceat(thick, edges[:-1], axis=1, dtype=np.float32) / np.diff(edges)) ** 4
    slopes = np.arange(-_MAX_SLOPE, _MAX_SLOPE, 1 / width)
    rises = np.rint(slopes[:, None] * ((edges[:-1] + edges[1:]) / 2 - width / 2)).astype(int)
    margin = np.abs(rises).max()
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(filled.T, ((0, 0), (margin, margin))), height, 1
    )
    votes = np.stack([windows[np.arange(_STRIPS), rise + margin].mean(axis=0) for rise in rises])
    votes -= ndimage.minimum_filter1d(votes, 13, axis=1)  # a line, unlike a busy area, stands out
    best = votes.max(axis=0)
    found: list[_Line] = []
    while best.max() > _MIN_LENGTH and len(found) < 48:
        row = int(best.argmax())
        slope = slopes[votes[:, row].argmax()]
        found.append(_centred(strokes, _Line(row - slope * width / 2, slope)))
        best[max(row - 4, 0) : row + 5] = 0
    return sorted(found)


def _band(mask: np.ndarray, line: _Line, along: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(steps, along): the mask on lines parallel to this one; false beyond the picture."""
    rows = np.rint(line.at(along)).astype(int) + steps[:, None]
    inside = (rows >= 0) & (rows < mask.shape[0]) & (along >= 0) & (along < mask.shape[1])
    return inside & mask[rows.clip(0, mask.shape[0] - 1), along.clip(0, mask.shape[1] - 1)]


def _centred(strokes: np.ndarray, line: _Line) -> _Line:
    along = np.arange(strokes.shape[1])
    for _ in range(4):  # a line that was met at a slant settles on it bit by bit
        step, at = np.nonzero(_band(strokes, line, along, np.arange(-2, 3)))
        if len(at) and np.ptp(at):
            slope, offset = np.polyfit(at, np.rint(line.at(at)) + step - 2, 1)
            line = _Line(float(offset), float(slope))
    return line


def _meeting(level: _Line, upright: _Line) -> tuple[float, float]:
    x = (upright.offset + upright.slope * level.offset) / (1 - upright.slope * level.slope)
    return x, level.offset + level.slope * x


def _corners(sides: list[_Line]) -> np.ndarray:
    """Sides are top, left, bottom, right."""
    top, left, bottom, right = sides
    return np.array(
        [_meeting(*pair) for pair in ((top, left), (top, right), (bottom, right), (bottom, left))]
    )


def _span(sides: list[_Line], side: int) -> np.ndarray:
    ends = _corners(sides)[[(0, 1), (0, 3), (3, 2), (1, 2)][side], side % 2]
    return np.arange(int(ends[0]), int(ends[1]) + 1)


def _drawn(view: np.ndarray, line: _Line, along: np.ndarray) -> float:
    return float(_band(view, line, along, np.arange(-2, 3)).any(axis=0).mean()) if len(along) else 0


def _outermost(views: list[np.ndarray], lines: list[list[_Line]]) -> list[_Line] | None:
    """The largest box whose four sides are drawn right up to its corners."""
    if min(map(len, lines)) < 2:
        return None
    level, upright = (_drawn_between(views[way], lines[way], lines[1 - way]) for way in (0, 1))
    boxes = (
        level[:, None]
        & level[None]
        & upright.transpose(1, 2, 0)[..., None]
        & upright.transpose(1, 2, 0)[:, :, None]
    )
    top, bottom, left, right = np.nonzero(boxes)
    if not len(top):
        return None
    rows, columns = (np.array([line.offset for line in found]) for found in lines)
    best = np.argmax((rows[bottom] - rows[top]) * (columns[right] - columns[left]))
    sides = [lines[0][top[best]], lines[1][left[best]], lines[0][bottom[best]], lines[1][right[best]]]
    return None if _is_grid(views, sides) else sides


def _drawn_between(strokes: np.ndarray, lines: list[_Line], crossing: list[_Line]) -> np.ndarray:
    """[line, first, last]: whether the line is drawn from one crossing line to a later one."""
    along, drawn = np.arange(strokes.shape[1]), []
    for line in lines:
        inked = np.cumsum(_band(strokes, line, along, np.arange(-2, 3)).any(axis=0))
        meets = np.array([_meeting(line, other)[0] for other in crossing]).clip(0, along[-1]).astype(int)
        first, last = meets[:, None], meets[None]
        end = np.maximum(last - first, 0) // 25
        parts = ((first, last, 0.85), (first, first + end, 0.6), (last - end, last, 0.6))
        drawn.append(np.all([inked[b] - inked[a] > share * abs(b - a) for a, b, share in parts], axis=0))
    return np.array(drawn)


def _is_grid(views: list[np.ndarray], sides: list[_Line]) -> bool:
    running_on = 0
    for side, line in enumerate(sides):
        span, view = _span(sides, side), views[side % 2]
        for beyond in (np.arange(3, span[0] - 3), np.arange(span[-1] + 4, view.shape[1] - 3)):
            running_on += _drawn(view, line, beyond) > 0.85
    return running_on >= 4


def _margin_colour(rgb: np.ndarray, sides: list[_Line]) -> np.ndarray:
    from skimage.draw import polygon2mask

    inside = polygon2mask(np.array(rgb[0, ::8, ::8].shape), _corners(sides)[:, ::-1] / 8)
    around = dilated(inside, 3) & ~inside
    return np.median(rgb[:, ::8, ::8][:, around if around.any() else inside], axis=1).astype(np.int16)


def _printed_between(views: list[np.ndarray], sides: list[_Line], side: int, start: int, stop: int) -> float:
    """The printed share of the band from `start` to `stop` pixels inside a side."""
    steps = np.arange(start, stop) * (1 if side < 2 else -1)
    return float(np.median(_band(views[side % 2], sides[side], _span(sides, side), steps).mean(axis=1)))


def _neatline(
    views: list[np.ndarray], marks: list[np.ndarray], lines: list[list[_Line]], outer: list[_Line], side: int
) -> _Line:
    """The innermost line near a side of the outer frame that has only a blank border outside it."""
    span = _span(outer, side)
    middle, inward = span[len(span) // 2 : len(span) // 2 + 1], 1 if side < 2 else -1
    most = _MAX_BORDER * len(_span(outer, 1 - side % 2))
    core, best = span[len(span) // 12 : -len(span) // 12], outer[side]
    for line in lines[side % 2][::inward]:
        depth = int((line.at(middle) - outer[side].at(middle))[0] * inward)
        if 3 < depth < most and _drawn(views[side % 2], line, core) > 0.8:
            blank = _printed_between(marks, outer, side, 1, depth)
            inside = _printed_between(marks, outer, side, depth + 3, depth + 40)
            if depth < 12 or blank < 0.5 * inside + 0.02:
                best = line
    return best
