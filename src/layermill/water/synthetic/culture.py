"""What people built: roads, railways, embankments and towns."""

import numpy as np

from layermill.water.synthetic import paths, patterns, styles
from layermill.water.synthetic.canvas import Canvas, values_at
from layermill.water.synthetic.strokes import (
    boxes,
    direction,
    draw_line,
    draw_outlines,
    draw_segments,
    filled,
    headings,
    normals,
)
from layermill.water.synthetic.styles import Style

_ROAD_KINDS = [
    "single",
    "single",
    "double",
    "double",
    "double",
    "track",
    "dashed",
    "dashed",
    "dotted",
    "railway",
    "railway",
    "bank",
]


def print_roads(canvas: Canvas, style: Style, land: np.ndarray) -> np.ndarray:
    """Print roads, paths and railways, and return the plate of the roadways, which bridge streams."""
    dark = canvas.plate()
    red = canvas.plate()
    roadways = canvas.plate()
    kinds = _ROAD_KINDS + ["single"] * (4 * style.black_streams)  # these are what black streams are taken for
    count = canvas.count(canvas.detail * canvas.uniform(0, 6) + 0.5)
    roads = [(kind, _course(canvas, kind)) for kind in canvas.rng.choice(kinds, count)]
    if canvas.chance(0.5 if style.black_streams else 0.2):
        kind = canvas.pick(["single", "single", "single", "double", "dashed"])
        roads += [(kind, lane) for lane in _print_villages(canvas, style, land)]
    for kind, course in roads:
        plate = red if canvas.chance(0.22) else dark
        if kind in ("double", "track"):
            _draw_double(canvas, plate, roadways, course, kind == "track")
        elif kind == "railway":
            _draw_railway(canvas, dark, course)
        elif kind == "bank":
            _draw_ticks(canvas, plate, course, canvas.pen * canvas.between(1.8, 3.5), both_sides=False)
        else:
            dashes = {"single": [], "dashed": paths.dash_pattern(canvas), "dotted": [1, canvas.pen * 2.6]}[
                kind
            ]
            draw_line(plate, course, canvas.pen * canvas.between(0.6, 1.7), dashes)
        if canvas.chance(0.15):
            _print_roadside(canvas, style, course, land)
    if not style.black_streams:  # so that winding alone does not make a line a stream
        for _ in range(canvas.count(0, 0, 1, 2)):
            course = paths.winding(canvas, canvas.between(50, 700), canvas.between(0.1, 0.9))
            draw_line(dark, course, canvas.pen * canvas.between(0.6, 1.8))
    if canvas.chance(0.6):
        canvas.erase(roadways * land)
    if style.coloured and canvas.chance(0.6):
        canvas.print(roadways, canvas.colour(styles.ROAD_FILLS), canvas.uniform(0.4, 1))
    shown = (1 - roadways) * (land if canvas.chance(0.75) else 1)
    canvas.print(dark * shown, style.dark)
    canvas.print(red * shown, style.red)
    return roadways


def _print_villages(canvas: Canvas, style: Style, land: np.ndarray) -> list[np.ndarray]:
    """Print villages, and return the lanes that join each to its neighbours."""
    hubs = canvas.spots(canvas.count(4, 6, 9) + 3) * 1.6 - 0.3 * canvas.side
    nearest = np.linalg.norm(hubs[:, None] - hubs, axis=2).argsort(axis=1)
    pairs = {
        (min(at, other), max(at, other)) for at, others in enumerate(nearest[:, 1:3]) for other in others
    }
    places = np.repeat(hubs, canvas.rng.choice([0, 4, 14], len(hubs)), axis=0)
    places += canvas.rng.normal(0, canvas.pen * 7, places.shape)
    sizes = canvas.pen * canvas.rng.uniform(2, 7, places.shape)
    _print_buildings(canvas, style, boxes(places, sizes, canvas.rng.uniform(0, 3, len(places))), land)
    wiggle = canvas.uniform(0.1, 0.65)
    return [paths.linking(canvas, hubs[first], hubs[second], wiggle) for first, second in sorted(pairs)]


def _course(canvas: Canvas, kind: str) -> np.ndarray:
    length = canvas.between(150, 1000)
    if kind == "railway":
        return paths.winding(canvas, 1000, 0.01)
    if canvas.chance(0.35):
        return paths.surveyed(canvas, length)
    most_wiggle = {"dashed": 0.7, "dotted": 0.7, "single": 0.7}.get(kind, 0.4)
    return paths.winding(canvas, length, canvas.uniform(0.02, most_wiggle), bend=canvas.between(2, 4.5))


def _draw_double(
    canvas: Canvas, plate: np.ndarray, roadways: np.ndarray, course: np.ndarray, dashed: bool
) -> None:
    width = canvas.pen * canvas.between(1, 6.5)
    casing = canvas.pen * canvas.between(0.5, 1.1)
    dashes = paths.dash_pattern(canvas)[:2] if dashed else []
    for side, weight in ((-1, 1), (1, canvas.pick([1, 1, 1.7]))):
        broken = dashes if side < 0 or canvas.chance(0.7) else []
        draw_line(plate, course + side * normals(course) * (width + casing) / 2, casing * weight, broken)
    draw_line(roadways, course, width)


def _draw_railway(canvas: Canvas, plate: np.ndarray, course: np.ndarray) -> None:
    pen = canvas.pen
    if canvas.chance(0.5):  # heavy lines side by side
        width = pen * canvas.between(1, 2.2)
        across = normals(course) * (width + pen * canvas.between(0.4, 2))
        for track in range(canvas.pick([2, 2, 3, 4, 5])):
            dashes = canvas.pick([[], [], [], [6 * pen, 2.5 * pen]])
            draw_line(plate, course + track * across, width * canvas.pick([1, 1, 0.5]), dashes)
        return
    if canvas.chance(0.5):
        _draw_ticks(canvas, plate, course, pen * canvas.between(4, 16), both_sides=True)
        draw_line(plate, course, pen * canvas.between(0.8, 2.4))
        return
    gauge = pen * canvas.between(1.8, 3.2)
    draw_line(plate, course, gauge, [pen * canvas.between(5, 12), pen * canvas.between(7, 14)])
    for side in (-1, 1):
        draw_line(plate, course + side * normals(course) * gauge / 2, pen * 0.7)


def _draw_ticks(
    canvas: Canvas, plate: np.ndarray, course: np.ndarray, spacing: float, both_sides: bool
) -> None:
    step = max(round(spacing), 2)
    reach = normals(course)[::step] * canvas.pen * canvas.between(1.8, 4)
    draw_segments(plate, course[::step] - reach * both_sides, course[::step] + reach, canvas.pen * 0.7)
    draw_line(plate, course, canvas.pen * 0.7)


def _print_roadside(canvas: Canvas, style: Style, course: np.ndarray, land: np.ndarray) -> None:
    """Line a road with houses or trees."""
    chosen = np.arange(0, len(course), round(canvas.pen * canvas.between(5, 12)))
    sides = canvas.rng.choice([-1, 1], (len(chosen), 1))
    places = course[chosen] + normals(course)[chosen] * sides * canvas.pen * 4.5
    dry = values_at(land, places)
    if canvas.chance(0.35):
        canvas.print(patterns.signs(canvas, canvas.pick(["ring", "poplar"]), places[dry]), style.dark)
    else:
        sizes = canvas.pen * canvas.rng.uniform(2, 6, (dry.sum(), 2))
        _print_buildings(canvas, style, boxes(places[dry], sizes, headings(course)[chosen][dry]), land)


def print_settlements(canvas: Canvas, style: Style, land: np.ndarray) -> None:
    """Print scattered houses, and perhaps a town of street blocks."""
    pen = canvas.pen
    if canvas.shows(0.85):
        places = canvas.spaced(canvas.between(8, 35), canvas.patch(-0.2, 1.2) & land)
        sizes = pen * canvas.between(2, 7) * canvas.rng.uniform(0.7, 1.7, (len(places), 2))
        _print_buildings(canvas, style, boxes(places, sizes, canvas.rng.uniform(0, 3, len(places))), land)
    if canvas.shows(0.3):
        pitch = pen * canvas.between(6, 30)
        steps = np.arange(-canvas.side, canvas.side, pitch)
        angle = canvas.uniform(0, np.pi)
        lattice = np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2) @ direction([angle, angle + np.pi / 2])
        places = lattice + canvas.side / 2 + canvas.rng.normal(0, pitch * 0.05, lattice.shape)
        on_chip = (np.abs(places - canvas.side / 2) < canvas.side / 2 + pitch).all(axis=1)
        places = places[on_chip & values_at(canvas.patch(0.1, 1.2), places)]
        sizes = pitch * canvas.rng.uniform(0.6, 0.92, (len(places), 2))
        _print_buildings(
            canvas, style, boxes(places, sizes, canvas.rng.normal(angle, 0.06, len(places))), land
        )


def _print_buildings(canvas: Canvas, style: Style, corners: np.ndarray, land: np.ndarray) -> None:
    kind = canvas.pick(["solid", "solid", "hollow", "hatched", "hatched", "stippled", "tinted"])
    ink = style.red if canvas.chance(0.8 if kind == "tinted" else 0.35) else style.dark
    roofs = filled(canvas.side, corners) * land
    if kind == "hatched":
        period = max(canvas.pen * canvas.between(1.4, 3), 2.2)
        roofs *= patterns.ruling(
            canvas, canvas.pick([0.8, -0.8, canvas.uniform(0.4, 2.7)]), period, period * 0.4
        )
    elif kind == "stippled":
        roofs *= patterns.stipple(canvas, roofs > 0, 1.5)
    elif kind != "solid":
        roofs *= canvas.uniform(0.2, 0.55) * (kind == "tinted")
    canvas.print(roofs, ink)
    if kind != "solid":
        walls = canvas.plate()
        draw_outlines(walls, corners, canvas.pen * canvas.between(0.5, 1))
        canvas.print(walls * land, canvas.pick([ink, style.dark]))
