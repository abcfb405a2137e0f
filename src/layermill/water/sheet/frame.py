"""The map frame: four long, straight, dark lines with a blank margin outside them.

Lines are found on an overview by a Hough transform. The largest box among them is the outer frame, and the
neatline is the innermost box that runs alongside it. Lengths are in the overview's pixels, and the shares
are set by hand, not fitted.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
import shapely

from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.parallel.runner import Runner
from layermill.water.sheet.morphology import dilated, running
from layermill.water.sheet.overview import Overview

_SMALLEST_SHEET_PX = 400
_MAX_SLOPE = 0.09  # 5°
_STRIPS = 28
_MAX_LINES = 48
_MIN_LENGTH = 0.2  # of the sheet's side
_MIN_AREA = 0.2  # of the sheet
_MAX_BORDER = 0.06  # from the outer frame to the neatline, as a share of the frame
_MAX_SLANT = 0.012  # 0.7° between a side of the outer frame and the neatline
_DOUBLE_LINE_PX = 12  # lines of a frame that are closer than this leave no blank border to see
# A line is drawn where a stroke lies within these many pixels of it.
_NEAR = np.arange(-2, 3)
# Of lines that are all drawn, the one that lies right on the strokes fits best.
_RIGHT_ON = np.array([0])

# Sides are listed in this order, so `side % 2` is 0 for a horizontal one and 1 for a vertical one.
_SIDES = range(4)
_TOP, _LEFT, _BOTTOM, _RIGHT = _SIDES


class _Line(NamedTuple):
    """across = offset + slope * along. For a vertical line, `along` is the row."""

    offset: float
    slope: float

    def at(self, along: np.ndarray) -> np.ndarray:
        return self.offset + self.slope * along


class _Direction(NamedTuple):
    """The strokes that run one way, and the long lines among them. Vertical ones are held transposed."""

    strokes: np.ndarray
    lines: list[_Line]


class _Inset(NamedTuple):
    """A line that runs `depth` inside one side of a box, with the printed shares on either hand."""

    line: _Line
    depth: int
    fit: float
    printed_outside: float
    printed_inside: float


def find_frame(overview: Overview, runner: Runner) -> np.ndarray | None:
    """Find the neatline of a scanned map.

    Parameters
    ----------
    overview : Overview
        The whole scan, turned by less than 5°.
    runner : Runner
        Gives the threads.

    Returns
    -------
    (4, 2) array or None
        The corners in pixels, clockwise from the top left. None if the scan shows no whole frame.
    """
    if min(overview.scan_shape) < _SMALLEST_SHEET_PX:
        return None
    corners = _frame_of(overview.rgb, runner)
    return None if corners is None else corners * np.divide(overview.scan_shape, overview.rgb.shape[1:])[::-1]


def _frame_of(rgb: np.ndarray, runner: Runner) -> np.ndarray | None:
    brightest = rgb.max(axis=0)  # coloured grids are bright in some channel, and so drop out
    directions = list(runner.pipeline(_horizontal_direction, [brightest, brightest.T]))
    outer = _largest_box(*directions)
    if outer is None or _is_grid(directions, outer):
        return None
    if shapely.area(shapely.Polygon(_corners(outer))) < _MIN_AREA * brightest.size:
        return None
    margin_colour = _margin_colour(rgb, outer)
    printed = np.abs(rgb.astype(np.int16) - margin_colour[:, None, None]).max(axis=0) > 16
    if _map_continues_outside(printed, outer):
        return None
    settled = [_settled(directions[side % 2], outer, side) for side in _SIDES]
    return _corners(_neatline(directions, printed, settled)) + 0.5


def _horizontal_direction(grey: np.ndarray) -> _Direction:
    strokes = _horizontal_strokes(np.ascontiguousarray(grey))
    return _Direction(strokes, _hough_lines(strokes))


def _horizontal_strokes(grey: np.ndarray) -> np.ndarray:
    """Where the picture is darker than above and below, for some way. Contours and letters average out."""
    averaged = running(np.add, grey.astype(np.uint16), 11, axis=1) // 11
    darkness = running(np.minimum, running(np.maximum, averaged, 9, axis=0), 9, axis=0) - averaged
    paper = np.percentile(grey[::4, ::4], 90)
    return darkness > 0.05 * paper


def _hough_lines(strokes: np.ndarray) -> list[_Line]:
    """The long, nearly horizontal lines, from top to bottom."""
    width = strokes.shape[1]
    slopes = np.arange(-_MAX_SLOPE, _MAX_SLOPE, 1 / width)
    votes = _hough_votes(strokes, slopes)
    best_of_row = votes.max(axis=0)
    lines: list[_Line] = []
    while best_of_row.max() > _MIN_LENGTH and len(lines) < _MAX_LINES:
        row = int(best_of_row.argmax())
        slope = slopes[votes[:, row].argmax()]
        lines.append(_refined(strokes, _Line(row - slope * width / 2, slope)))
        best_of_row[max(row - 4, 0) : row + 5] = 0
    return sorted(lines)


def _hough_votes(strokes: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """[slope, row in the middle column]: how much of each line is drawn. Whole strips of columns vote."""
    height, width = strokes.shape
    edges = np.linspace(0, width, _STRIPS + 1).astype(int)
    thickened = strokes | np.roll(strokes, 1, axis=0) | np.roll(strokes, -1, axis=0)
    inked = np.add.reduceat(thickened, edges[:-1], axis=1, dtype=np.float32) / np.diff(edges)
    unbroken = inked**4  # the power favours solid lines over lettering and hachures
    strip_centres = (edges[:-1] + edges[1:]) / 2 - width / 2
    rises = np.rint(slopes[:, None] * strip_centres).astype(int)
    margin = np.abs(rises).max()
    padded = np.pad(unbroken.T, ((0, 0), (margin, margin)))
    shifted = np.lib.stride_tricks.sliding_window_view(padded, height, axis=1)
    votes = reduce(np.add, (strip[rise + margin] for strip, rise in zip(shifted, rises.T, strict=True)))
    votes /= _STRIPS
    return votes - running(np.minimum, votes, 13, axis=1)  # a line, unlike a busy area, stands out


def _band(mask: np.ndarray, line: _Line, along: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """[offset, along]: the mask on lines parallel to this one. It is false beyond the picture."""
    height, width = mask.shape
    rows = np.rint(line.at(along)).astype(int) + offsets[:, None]
    inside = (rows >= 0) & (rows < height) & (along >= 0) & (along < width)
    return inside & mask[rows.clip(0, height - 1), along.clip(0, width - 1)]


def _refined(strokes: np.ndarray, line: _Line) -> _Line:
    """The least-squares line through the strokes near this one."""
    along = np.arange(strokes.shape[1])
    for _ in range(4):  # a line that was met at a slant settles on it bit by bit
        offsets, columns = np.nonzero(_band(strokes, line, along, _NEAR))
        if not len(columns) or not np.ptp(columns):
            break
        rows = np.rint(line.at(columns)) + _NEAR[offsets]
        slope, offset = np.polyfit(columns, rows, 1)
        if line == (offset, slope):
            break
        line = _Line(float(offset), float(slope))
    return line


def _intersection(line: _Line, crossing: _Line) -> tuple[float, float]:
    """Where two lines of different directions meet, as (along, across) of the first."""
    along = (crossing.offset + crossing.slope * line.offset) / (1 - crossing.slope * line.slope)
    return along, line.offset + line.slope * along


def _corners(box: list[_Line]) -> np.ndarray:
    """The corners of a box, clockwise from the top left."""
    top, left, bottom, right = box
    pairs = (top, left), (top, right), (bottom, right), (bottom, left)
    return np.array([_intersection(*pair) for pair in pairs])


def _span(box: list[_Line], side: int) -> np.ndarray:
    """The positions along one side of a box, from corner to corner."""
    end_corners = {_TOP: [0, 1], _LEFT: [0, 3], _BOTTOM: [3, 2], _RIGHT: [1, 2]}[side]
    first, last = _corners(box)[end_corners, side % 2]
    return np.arange(int(first), int(last) + 1)


def _inward(side: int) -> int:
    return 1 if side in (_TOP, _LEFT) else -1


def _depth(line: _Line, box: list[_Line], side: int, span: np.ndarray) -> float:
    """How far a line lies inside one side of a box, at the middle of that side's `span`."""
    middle = span[len(span) // 2]
    return float(line.at(middle) - box[side].at(middle)) * _inward(side)


def _drawn_share(strokes: np.ndarray, line: _Line, along: np.ndarray, offsets: np.ndarray = _NEAR) -> float:
    return float(_band(strokes, line, along, offsets).any(axis=0).mean()) if len(along) else 0


def _largest_box(horizontal: _Direction, vertical: _Direction) -> list[_Line] | None:
    """The largest box whose four sides are drawn right up to its corners."""
    if len(horizontal.lines) < 2 or len(vertical.lines) < 2:
        return None
    across = _drawn_between(horizontal, vertical.lines)  # [line, left, right]
    down = _drawn_between(vertical, horizontal.lines).transpose(1, 2, 0)  # [top, bottom, line]
    is_box = across[:, None] & across[None] & down[:, :, :, None] & down[:, :, None, :]
    top, bottom, left, right = np.nonzero(is_box)
    if not len(top):
        return None
    rows = np.array([line.offset for line in horizontal.lines])
    columns = np.array([line.offset for line in vertical.lines])
    best = np.argmax((rows[bottom] - rows[top]) * (columns[right] - columns[left]))
    return [
        horizontal.lines[top[best]],
        vertical.lines[left[best]],
        horizontal.lines[bottom[best]],
        vertical.lines[right[best]],
    ]


def _drawn_between(direction: _Direction, crossing: list[_Line]) -> np.ndarray:
    """[line, first, last]: whether each line is drawn from one crossing line to a later one."""
    along = np.arange(direction.strokes.shape[1])
    drawn = []
    for line in direction.lines:
        inked_so_far = np.cumsum(_band(direction.strokes, line, along, _NEAR).any(axis=0))
        crossings = np.array([_intersection(line, other)[0] for other in crossing])
        crossings = crossings.clip(0, along[-1]).astype(int)
        first = crossings[:, None]
        last = crossings[None]
        end_length = np.maximum(last - first, 0) // 25
        drawn.append(
            _is_inked(inked_so_far, first, last, 0.85)
            & _is_inked(inked_so_far, first, first + end_length, 0.6)
            & _is_inked(inked_so_far, last - end_length, last, 0.6)
        )
    return np.array(drawn)


def _is_inked(inked_so_far: np.ndarray, start: np.ndarray, stop: np.ndarray, share: float) -> np.ndarray:
    return inked_so_far[stop] - inked_so_far[start] > share * abs(stop - start)


def _settled(direction: _Direction, box: list[_Line], side: int) -> _Line:
    """The line that fits one side best. The outermost may slant off the frame into the margin's lettering."""
    span = _span(box, side)
    near = (line for line in direction.lines if abs(_depth(line, box, side, span)) < 6)
    return max(near, key=lambda line: _drawn_share(direction.strokes, line, span, _RIGHT_ON))


def _is_grid(directions: list[_Direction], box: list[_Line]) -> bool:
    """Whether the box's sides run on past its corners, at half of their eight ends or more."""
    running_on = 0
    for side, line in enumerate(box):
        strokes = directions[side % 2].strokes
        span = _span(box, side)
        before = np.arange(3, span[0] - 3)
        after = np.arange(span[-1] + 4, strokes.shape[1] - 3)
        running_on += sum(_drawn_share(strokes, line, beyond) > 0.85 for beyond in (before, after))
    return running_on >= 4


def _margin_colour(rgb: np.ndarray, box: list[_Line]) -> np.ndarray:
    """The median colour just outside a box."""
    step = 8
    coarse = rgb[:, ::step, ::step]
    inside = shape_mask([shapely.Polygon(_corners(box) / step + 0.5)], coarse.shape[1:])[:, :]
    around = dilated(inside, 3) & ~inside
    return np.median(coarse[:, around if around.any() else inside], axis=1).astype(np.int16)


def _printed_share(printed: np.ndarray, box: list[_Line], side: int, start: int, stop: int) -> float:
    """The printed share of the band from `start` to `stop` pixels inside one side of a box."""
    offsets = np.arange(start, stop) * _inward(side)
    band = _band(printed.T if side % 2 else printed, box[side], _span(box, side), offsets)
    return float(np.median(band.mean(axis=1)))


def _map_continues_outside(printed: np.ndarray, box: list[_Line]) -> bool:
    """Whether one side has dense print outside it, or three have nearly as much outside as inside."""
    outside = sorted(_printed_share(printed, box, side, -14, -4) for side in _SIDES)
    inside = np.mean([_printed_share(printed, box, side, 40, 200) for side in _SIDES])
    return bool(outside[-1] > 0.6 or outside[-3] > 0.4 * inside + 0.02)


def _neatline(directions: list[_Direction], printed: np.ndarray, outer: list[_Line]) -> list[_Line]:
    """The innermost ring of the frame. A side whose border is wider than the others' then moves in alone."""
    ring = _innermost_ring([_insets(directions, printed, outer, side) for side in _SIDES], outer)
    neatline = []
    for side, line in enumerate(ring):
        insets = _insets(directions, printed, ring, side)
        past_border = [inset for inset in insets if inset.printed_outside < 0.5 * inset.printed_inside]
        neatline.append(max(past_border, key=lambda inset: inset.fit).line if past_border else line)
    return neatline


def _innermost_ring(insets: list[list[_Inset]], outer: list[_Line]) -> list[_Line]:
    """The lines that lie equally deep on three sides or four, as a grid's lines or a road do not."""
    for depth in sorted({inset.depth for of_side in insets for inset in of_side}, reverse=True):
        # A stray line beside the ring would catch only some of its sides, so look again from their middle.
        middle = np.median([inset.depth for inset in _ring_near(insets, depth) if inset])
        ring = _ring_near(insets, middle)
        found = [inset for inset in ring if inset]
        # A shadow on the border, or an empty stretch of map, may hide the contrast on two sides.
        blank_sides = sum(inset.printed_outside < 0.5 * inset.printed_inside + 0.02 for inset in found)
        if len(found) >= 3 and (depth < _DOUBLE_LINE_PX or blank_sides >= 2):
            return [inset.line if inset else line for inset, line in zip(ring, outer, strict=True)]
    return outer


def _ring_near(insets: list[list[_Inset]], depth: float) -> list[_Inset | None]:
    """On each side, the line that fits best of those that lie about so deep."""
    reach = 2 + depth / 10
    near = ([inset for inset in of_side if abs(inset.depth - depth) <= reach] for of_side in insets)
    return [max(of_side, key=lambda inset: inset.fit, default=None) for of_side in near]


def _insets(directions: list[_Direction], printed: np.ndarray, box: list[_Line], side: int) -> list[_Inset]:
    """The lines that run alongside one side of a box, a little inside it."""
    strokes, lines = directions[side % 2]
    span = _span(box, side)
    away_from_corners = span[len(span) // 12 : -len(span) // 12]
    widest_border = _MAX_BORDER * len(_span(box, _TOP if side % 2 else _LEFT))
    insets = []
    for line in lines[:: _inward(side)]:
        depth = int(_depth(line, box, side, span))
        if not 3 < depth < widest_border or abs(line.slope - box[side].slope) > _MAX_SLANT:
            continue
        if _drawn_share(strokes, line, away_from_corners) > 0.8:
            fit = _drawn_share(strokes, line, away_from_corners, _RIGHT_ON)
            border = _printed_share(printed, box, side, 1, depth)
            inside = _printed_share(printed, box, side, depth + 3, depth + 40)
            insets.append(_Inset(line, depth, fit, border, inside))
    return insets
