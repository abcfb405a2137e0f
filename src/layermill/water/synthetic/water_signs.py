"""How water is printed: streams, shores and banks, the fills of lakes, sand and marsh."""

import numpy as np
from scipy import ndimage

from layermill.water.synthetic import patterns
from layermill.water.synthetic.canvas import Canvas, values_at
from layermill.water.synthetic.hydrography import Waters
from layermill.water.synthetic.paths import dash_pattern, wave
from layermill.water.synthetic.strokes import draw_line, draw_segments, normals
from layermill.water.synthetic.styles import Style

_FILLS = {
    "colour": ["tint"] * 8 + ["fade", "lined", "lined", "lined", "ruled", "hollow", "solid", "stippled"],
    "tinted": ["tint"] * 5 + ["fade"],
    "black": ["lined", "dotted"] * 3 + ["sandy", "sandy", "ruled", "fade", "tint", "hollow"],
}
#: An empty or grey outline can be told from land only up to this half-width in pens.
_WIDEST_HOLLOW = 7
_GREY_BLUES = [(0.4, 0.57, 0.63), (0.45, 0.58, 0.6), (0.42, 0.52, 0.6)]


def print_streams(canvas: Canvas, style: Style, waters: Waters, hidden: np.ndarray) -> None:
    """Print the streams, except where the plate `hidden` covers them."""
    blue = canvas.plate()
    black = canvas.plate()
    wash = canvas.plate()
    dashes = dash_pattern(canvas)
    black_share = canvas.pick([1, 1, 0.6]) * style.black_streams
    washed = style.coloured and canvas.chance(0.2 if style.process == "tinted" else 0.05)
    for stream in waters.streams:
        plate = black if washed or canvas.chance(black_share) else blue
        widths = stream.widths * (0.6 if washed else 1)
        for offset in (-0.35, 0.35) if stream.doubled else (0,):
            course = stream.points + offset * normals(stream.points) * widths[:, None]
            draw_line(
                plate, course, widths * (0.33 if stream.doubled else 1), dashes if stream.dashed else ()
            )
        if washed:
            draw_line(wash, stream.points + canvas.rng.normal(0, 0.4, 2), stream.widths + canvas.pen * 1.3)
    visible = (1 - hidden) * ~waters.area
    canvas.print(wash * visible, style.blue, canvas.uniform(0.65, 1))
    canvas.print(blue * visible, style.blue, canvas.uniform(0.68, 1.15))
    canvas.print(black * visible, style.dark)


def print_open_water(canvas: Canvas, style: Style, waters: Waters) -> None:
    """Print rivers and lakes with their shores."""
    if not waters.area.any():
        return
    inside = patterns.signed_distance(waters.area)
    body = np.clip(inside + 0.5, 0, 1)
    kind = canvas.pick(_FILLS[style.process])
    narrow = inside.max() < _WIDEST_HOLLOW * canvas.pen
    if narrow and canvas.chance(0.15 * (style.process == "colour") + 0.55 * style.black_streams):
        kind = "hollow"
    elif not narrow and (kind == "hollow" or (kind in ("tint", "fade") and not style.coloured)):
        kind = "lined"
    fill = _fill(canvas, kind, inside) * body
    if style.black_streams and canvas.chance(0.5):  # there is no room for a fill between near banks
        fill *= ndimage.maximum_filter(inside > 3.5 * canvas.pen, round(12 * canvas.pen))
    if kind == "tint" and style.process == "colour":
        fill *= patterns.screen(canvas)
    slip = canvas.pick([0, 0, 1, round(canvas.pen * 1.4)]) * style.coloured
    fill = np.roll(fill, canvas.rng.integers(-slip, slip + 1, 2), (0, 1))  # plates are seldom in register
    tinted = kind in ("tint", "fade")
    dark_shore = (tinted or (kind == "hollow" and not waters.tanks)) and canvas.chance(0.55)
    dark_shore |= (style.process == "tinted" or waters.tanks) and tinted and canvas.chance(0.7)
    dark_shore |= style.black_streams and canvas.chance(0.85)
    if dark_shore and kind == "hollow":  # what little tint there was room for
        fill = canvas.uniform(0 if style.black_streams else 0.15, 0.3) * body * style.coloured
    elif tinted and not style.coloured:
        fill *= canvas.between(0.25, 0.8)
    elif tinted and dark_shore and canvas.chance(0.4):  # the outline is enough, so the tint may be faint
        fill = np.minimum(fill, canvas.uniform(0.22, 0.45))
    grey = dark_shore and style.process == "colour" and canvas.chance(0.4)
    canvas.print(fill, canvas.colour(_GREY_BLUES, 0.02) if grey else style.lake)
    if tinted and style.process == "tinted" and canvas.chance(0.5):  # a second stroke along one bank
        far_bank = np.roll(body, np.rint(canvas.rng.normal(0, 3.5, 2)).astype(int), (0, 1))
        canvas.print(body * (1 - far_bank), style.lake, canvas.uniform(0.4, 0.8))
    if not tinted or canvas.chance(0.9):
        width = canvas.pen * canvas.between(0.55, 1.3)
        shadow = canvas.pick([0, 0, 0.5]) * np.gradient(inside, axis=0)  # engravers thicken one bank
        shore = patterns.line_at(inside - width * 0.3, width * (1 + shadow))
        if style.coloured and not dark_shore and canvas.chance(0.35):  # the water dries up in summer
            shore *= canvas.noise(canvas.pen * canvas.between(2, 4)) > -0.5
        canvas.print(shore, style.dark if dark_shore else style.blue)
    if tinted and canvas.chance(0.2):  # depth contours, or water lines under the tint
        lines = _water_lines(canvas, inside, canvas.pen * canvas.pick([2.2, canvas.between(8, 25)]))
        canvas.print(lines * body, style.dark if dark_shore else style.blue, 0.6)
    if tinted and canvas.chance(0.15):
        canvas.print(patterns.signs(canvas, "ring", canvas.spots(canvas.count(6))), style.dark)


def _fill(canvas: Canvas, kind: str, inside: np.ndarray) -> np.ndarray:
    pen = canvas.pen
    period = max(pen * canvas.between(1.4, 3), 2.6)
    if kind == "hollow":
        return canvas.plate()
    if kind == "lined":
        return _water_lines(canvas, inside, period)
    if kind == "ruled":
        return patterns.ruling(canvas, 0, period, period * 0.35)
    if kind == "dotted":
        angle = canvas.pick([0, np.pi / 4]) + canvas.rng.normal(0, 0.05)
        size = period * canvas.uniform(0.3, 0.55)
        rows = patterns.ruling(canvas, angle, period * canvas.pick([1, canvas.uniform(0.7, 1.4)]), size)
        return rows * patterns.ruling(canvas, angle + canvas.pick([np.pi / 2, np.pi / 3]), period, size)
    if kind == "sandy":  # a bed of sand, with a bare channel in it
        from_channel = min(0.7 * inside.max(), 8 * pen) * (1 + 0.7 * canvas.noise(25 * pen)) - inside
        sand = patterns.stipple(canvas, (inside > 0) & (from_channel > 0), canvas.between(1.4, 2.4))
        return sand + patterns.line_at(from_channel, pen * 0.6) * canvas.pick([0, 1])
    if kind == "stippled":
        return patterns.stipple(canvas, inside > 0, canvas.between(1.3, 1.9))
    uneven = 1 + canvas.between(0.02, 0.2) * canvas.noise(40, 0.5)
    if kind == "fade":
        from_shore = np.exp(-np.maximum(inside, 0) / canvas.between(4, 30))
        return canvas.between(0.5, 0.95) * (0.5 + 0.5 * from_shore) * uneven
    if kind == "solid":
        return 0.95 * uneven
    return canvas.uniform(0.22, 0.95) * uneven


def _water_lines(canvas: Canvas, inside: np.ndarray, first_gap: float) -> np.ndarray:
    """Return lines that follow the shore, further apart as they leave it."""
    power = canvas.uniform(0.78, 1)
    gaps = np.maximum(inside, 0.1) / first_gap
    phase = gaps**power
    spacing = first_gap / power * np.maximum(gaps, 1) ** (1 - power)
    return patterns.line_at((phase - np.rint(phase)) * spacing, canvas.pen * canvas.between(0.4, 0.7))


def print_banks(canvas: Canvas, style: Style, waters: Waters, from_water: np.ndarray) -> None:
    """Print what runs beside water and is not water: ravines, cliffs, dykes, towpaths and borders."""
    pen = canvas.pen
    plate = canvas.plate()
    stretch = canvas.patch(-1.2, 0.4)
    offset = pen * canvas.between(1.5, 4)
    if canvas.chance(0.2):  # broken ground
        ragged = from_water + pen * canvas.noise(pen * canvas.between(2, 5))
        ravine = stretch & (ragged < 1.6 * offset) & (from_water > pen)
        plate += patterns.stipple(canvas, ravine, canvas.between(1.5, 2.5))
        if canvas.chance(0.6):
            plate += (
                patterns.line_at(ragged - 1.6 * offset, pen * 0.7) * stretch * (canvas.noise(2 * pen) > 0)
            )
    elif canvas.chance(0.2):  # a cliff or a dyke
        for start in (0.6, offset + 3 * pen)[: canvas.pick([1, 2])]:
            plate += _ticks_at(canvas, from_water, start + canvas.pick([0, pen]), stretch)
    if canvas.chance(0.15):  # a towpath, or the fence of a dyke
        broken = canvas.noise(2 * pen) > canvas.pick([-9, -0.3])
        plate += patterns.line_at(from_water - offset * canvas.between(1, 2.5), pen * 0.7) * stretch * broken
    canvas.print(plate * ~waters.area, canvas.pick([style.dark, style.dark, style.brown]))
    if waters.streams and canvas.chance(0.25):  # a border, which may change banks or keep to midstream
        points = canvas.pick(waters.streams[:3]).points
        aside = offset * np.tanh(2 * wave(canvas, len(points), canvas.between(30, 300)))
        pattern = canvas.pick([dash_pattern(canvas), [1, pen * canvas.between(2.6, 5)]])
        plate = canvas.plate()
        draw_line(plate, points + normals(points) * aside[:, None], pen * canvas.between(0.7, 1.8), pattern)
        canvas.print(plate, style.dark)


def _ticks_at(canvas: Canvas, from_water: np.ndarray, distance: float, where: np.ndarray) -> np.ndarray:
    """Return a row of short strokes that start at a distance from the water, and point away from it."""
    plate = canvas.plate()
    places = np.argwhere(where & (np.abs(from_water - distance) < 0.6))[:, ::-1]
    cells = places // (canvas.pen * canvas.between(2, 3.2))
    places = places[np.unique(cells @ (1, canvas.side), return_index=True)[1]]
    slope = [
        values_at(from_water, places + step) - values_at(from_water, places - step) for step in 2 * np.eye(2)
    ]
    away = np.column_stack(slope) / (np.hypot(*slope)[:, None] + 1e-3)
    draw_segments(plate, places, places + away * canvas.pen * canvas.between(1.5, 3), canvas.pen * 0.7)
    return plate


def print_sand(canvas: Canvas, style: Style, waters: Waters) -> None:
    """Stipple the dry parts of river beds."""
    if not waters.sand.any():
        return
    ink = canvas.pick([style.dark, style.brown])
    canvas.print(patterns.stipple(canvas, waters.sand, canvas.between(1.8, 4)), ink)
    if canvas.chance(0.6):
        edge = patterns.signed_distance(waters.sand | waters.area)
        canvas.print(patterns.line_at(edge, canvas.pen * 0.7) * ~waters.area, ink)


def print_marsh(canvas: Canvas, style: Style, waters: Waters) -> None:
    """Print marsh as level dashes, or salt flats as upright ones, with tufts among them."""
    if not waters.marsh.any():
        return
    period = max(canvas.pen * canvas.between(2.2, 5), 3)
    rows = (np.arange(canvas.side) / period).astype(int)
    columns = (np.arange(canvas.side) / canvas.between(7, 36)).astype(int)
    inked = canvas.rng.random((rows[-1] + 1, columns[-1] + 1)) < canvas.uniform(0.45, 0.95)
    from_line = np.arange(canvas.side) - (rows + 0.5) * period
    dashes = (
        patterns.line_at(from_line, canvas.pen * canvas.between(0.55, 1))[:, None] * inked[rows][:, columns]
    )
    upright = style.coloured and canvas.chance(0.3)
    ink = style.dark if canvas.chance(0.1) else style.blue
    canvas.print((dashes.T if upright else dashes) * waters.marsh, ink)
    if canvas.chance(0.45):
        tufts = canvas.spots(canvas.count(450 / canvas.pen**2), waters.marsh)
        canvas.print(patterns.signs(canvas, "tuft", tufts), ink)
