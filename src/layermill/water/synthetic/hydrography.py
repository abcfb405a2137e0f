"""Where the water is: a branching drainage, with rivers, lakes, tanks and marsh."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from layermill.water.synthetic import paths
from layermill.water.synthetic.canvas import Canvas
from layermill.water.synthetic.patterns import distance_along
from layermill.water.synthetic.strokes import boxes, direction, draw_line, filled, headings
from layermill.water.synthetic.styles import Style

#: Of a main stream, of its tributaries, and so on: in a plain, and in dissected hills.
_MOST_TRIBUTARIES = [(3, 2, 1, 0), (3, 2, 1, 0), (9, 3, 1, 0)]
#: A source keeps this many pixels away from other streams.
_SOURCE_CLEARANCE = 15


@dataclass(frozen=True)
class Stream:
    """A line from mouth to source, its width at each point, and how many forks lie below it.

    A `doubled` stream is printed as two lines, one along each side. A `broad` one is a river throughout.
    """

    points: np.ndarray
    widths: np.ndarray
    order: int
    dashed: bool = False
    doubled: bool = False
    broad: bool = False


@dataclass(frozen=True)
class Waters:
    """Streams, and masks of open water, of the dry sand in river beds, and of marsh.

    `tanks` says whether some of the open water is dug ponds.
    """

    streams: list[Stream]
    area: np.ndarray
    sand: np.ndarray
    marsh: np.ndarray
    tanks: bool


def lay_out_waters(canvas: Canvas, style: Style) -> Waters:
    """Make up the waters of a chip."""
    streams = _drainage(canvas, style)
    area, bed = _rivers(canvas, streams, style)
    if style.coloured or canvas.chance(0.5):
        area |= _lakes(canvas, streams, style)
    if canvas.chance(0.22):
        area |= _backwaters(canvas)
    if canvas.chance(0.3):
        area &= canvas.noise(canvas.between(9, 50), 0.2) < canvas.uniform(1.1, 1.8)  # islands
    tanks = style.coloured and canvas.chance(0.2)
    if tanks:
        area |= _tanks(canvas)
    if style.process == "colour" and not style.black_streams:
        streams += _ditches(canvas)
    marsh = np.zeros_like(area)
    if canvas.chance(0.22):
        marsh = canvas.noise(canvas.between(17, 250), 0.2) > canvas.uniform(0.2, 1.4)
    elif style.process == "colour" and canvas.chance(0.12):  # around the lakes
        marsh = ndimage.maximum_filter(area, round(canvas.pen * 20)) & (canvas.noise(30) > 0)
    return Waters(streams, area, bed & ~area, marsh & ~area & ~bed, tanks)


def _drainage(canvas: Canvas, style: Style) -> list[Stream]:
    # A black stream differs from a road in that it winds, tapers, forks and crosses no other.
    wiggle = canvas.between(0.5 if style.black_streams else 0.15, 1.15)
    bend = max(canvas.pen / 1.8, 0.8)
    dashed_share = 0 if style.black_streams or style.process == "tinted" else canvas.pick([0, 0, 0.5, 0.9])
    streams: list[Stream] = []
    taken = canvas.plate()

    def add(points: np.ndarray, width: float, order: int, broad: bool = False) -> None:
        widths = np.linspace(width, max(width * 0.5, canvas.pen * 0.55), len(points))
        dashed = canvas.chance(dashed_share)
        doubled = order == 0 and not style.black_streams and canvas.chance(0.25 if dashed else 0.06)
        if doubled:
            widths[:] = canvas.pen * canvas.uniform(2.4, 3.6)
        streams.append(Stream(points, widths, order, dashed, doubled, broad))
        draw_line(taken, points, 2)

    for _ in range(canvas.count(0, 1, 1, 1, 1, 2, 2, 3)):
        length = canvas.between(400, 1200)
        broad = canvas.chance(0.2)
        sweep = 3 if broad else 1
        if canvas.chance(0.35):
            course = paths.meandering(canvas, length, sweep * canvas.pen * canvas.between(11, 65))
        else:
            course = paths.winding(canvas, length, wiggle, bend=sweep * bend * canvas.between(1, 1.8))
        width = canvas.pen * canvas.between(0.9 if style.black_streams else 0.7, 2)
        add(paths.until(taken, course)[::-1], width, 0, broad)
    most_tributaries = canvas.pick(_MOST_TRIBUTARIES)
    for parent in streams:  # the list grows, so tributaries branch in their turn
        for _ in range(canvas.rng.integers(most_tributaries[parent.order] + 1)):
            fork = canvas.rng.integers(len(parent.points))
            turn = canvas.pick([-1, 1]) * canvas.uniform(0.4, 1.3)
            heading = headings(parent.points[::6])[fork // 6] + turn
            length = canvas.between(60, 450) / (1 + 0.6 * parent.order)
            course = paths.winding(canvas, length, wiggle, parent.points[fork], heading, bend)
            course = paths.until(taken, course)[:-_SOURCE_CLEARANCE]
            if len(course) > _SOURCE_CLEARANCE:
                width = np.clip(parent.widths[fork] * 0.8, canvas.pen * 0.7, canvas.pen * 1.6)
                add(course, width, parent.order + 1)
    return streams


def _ditches(canvas: Canvas) -> list[Stream]:
    courses = [paths.surveyed(canvas, canvas.between(100, 700)) for _ in range(canvas.count(0, 0, 0, 1, 3))]
    width = canvas.pen * canvas.between(0.7, 1.8)
    return [Stream(course, np.full(len(course), width), 1) for course in courses]


def _rivers(canvas: Canvas, streams: list[Stream], style: Style) -> tuple[np.ndarray, np.ndarray]:
    """Widen some streams into rivers with two banks. Return their water and their sandy beds."""
    water = canvas.plate()
    bed = canvas.plate()
    share = 0.3 if style.process == "colour" else 0.45
    for stream in streams:
        if stream.broad or canvas.chance(share if stream.order == 0 else share / 5):
            narrow = stream.order > 0 or canvas.chance(0.25 if stream.broad else 0.85)
            width = canvas.pen * (canvas.between(2.7, 7) if narrow else canvas.between(6, 35))
            points = stream.points[:: max(int(width / 5), 1)]
            if len(points) < 2:
                continue
            swell = np.exp(canvas.uniform(0.08, 0.3) * paths.wave(canvas, len(points), canvas.between(5, 25)))
            taper = np.linspace(1, canvas.between(0.35, 1.1), len(points))
            widths = np.maximum(width * swell * taper, canvas.pen * 2.5)
            if not stream.broad and canvas.chance(0.5):  # upstream, the banks close into a single line
                widths *= np.clip((canvas.uniform(0.4, 1) - np.linspace(0, 1, len(points))) * 30, 0, 1)
            draw_line(water, points, widths)
            if canvas.chance(0.17 if style.coloured else 0.04):
                spread = np.exp(0.3 * paths.wave(canvas, len(points), 20))
                draw_line(bed, points + canvas.rng.normal(0, width / 2, 2), min(width * 3, 130) * spread)
    if not style.black_streams and canvas.chance(0.08):
        canal = paths.surveyed(canvas, canvas.between(200, 900))
        draw_line(water, canal, canvas.pen * canvas.between(3, 9))
    return water > 0.5, bed > 0.5


def _lakes(canvas: Canvas, streams: list[Stream], style: Style) -> np.ndarray:
    depth = canvas.plate() - 1
    rough = canvas.noise(36, 0.3) * canvas.between(0.1, 0.5)
    for _ in range(canvas.count(0, 0, 0, 0, 1, 1, 3)):
        on_stream = streams and canvas.chance(0.6)
        centre = canvas.rng.choice(canvas.pick(streams).points) if on_stream else canvas.spots(1)[0]
        radius = canvas.between(4, 130)
        angle = canvas.uniform(0, np.pi)
        along, across = (
            distance_along(canvas.side, turn) - direction(turn) @ centre[::-1]
            for turn in (angle, angle + np.pi / 2)
        )
        reach = np.hypot(along / canvas.between(1, 2.5), across) / radius
        depth = np.maximum(depth, 1 - reach + rough * min(40 / radius, 1))
    if canvas.chance(0.5 if style.bright else 0.12 if style.coloured else 0.04):  # a lake district
        basins = canvas.noise(canvas.between(9, 60), 0.4) + canvas.uniform(0, 1) * canvas.noise(90)
        depth = np.maximum(depth, basins - canvas.uniform(0.7, 2))
    if canvas.chance(0.13):  # a sea. In black, only a coast in sight tells its lines from contours.
        offshore = canvas.uniform(-0.4, 1.5) if style.coloured else -0.5
        depth = np.maximum(depth, canvas.noise(400, canvas.uniform(0.1, 0.45)) + offshore)
    return depth > 0


def _backwaters(canvas: Canvas) -> np.ndarray:
    """Return rounded ponds, and creeks that end blindly."""
    plate = canvas.plate()
    for start in canvas.spots(canvas.count(2, 4, 7)):
        is_pond = canvas.chance(0.5)
        length = canvas.pen * (canvas.between(2, 8) if is_pond else canvas.between(15, 70))
        course = paths.winding(canvas, length, 0.9, start)
        width = canvas.pen * (canvas.between(5, 12) if is_pond else canvas.between(3.2, 6))
        draw_line(plate, course, width * np.exp(0.2 * paths.wave(canvas, len(course), 4 * canvas.pen)))
    return plate > 0.5


def _tanks(canvas: Canvas) -> np.ndarray:
    centres = canvas.spots(canvas.count(5, 10, 20, 35) + 1)
    sizes = canvas.pen * canvas.rng.uniform(3.8, 11, (len(centres), 2))
    sizes[0] *= canvas.between(1, 3)
    centres[-1] = centres[0] + sizes[0] * canvas.uniform(0.2, 0.6)  # a tank with a corner added
    corners = boxes(centres, sizes, canvas.rng.normal(0, canvas.pick([0.2, 2]), len(centres)))
    corners += canvas.rng.normal(0, canvas.pen * 0.4, corners.shape)
    if canvas.chance(0.35):  # with the corners cut off
        following = np.roll(corners, -1, axis=1)
        cuts = [0.75 * corners + 0.25 * following, 0.25 * corners + 0.75 * following]
        corners = np.stack(cuts, axis=2).reshape(-1, 8, 2)
    return filled(canvas.side, corners) > 0.5
