"""The one table of chart symbols, after IHO INT 1. The page, the QGIS style and the workbench all read it.

Sizes are millimetres on the sheet, with y upward and the object's position at the origin.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from layermill.chart.render.palette import GREEN, INK, LAND, MAGENTA, RED, STRUCTURE, YELLOW

#: The lengths of a mark and of the gap after it, in line widths.
DOTTED = (0.1, 2.2)
DASHED = (7.0, 4.0)

_PEN_MM = 0.16

Run = list[tuple[float, float]]


@dataclass(frozen=True)
class Symbol:
    """How one kind of object is drawn.

    Attributes
    ----------
    int1 : str
        Its number in INT 1.
    dimension : int
        0 for points, 1 for lines and 2 for areas.
    colour : str
        Of its ink, as ``#rrggbb``.
    strokes, solids : sequence of runs
        A point symbol's lines and filled shapes. A run of one point is a dot.
    width_mm, dashes
        Of a line, or of an area's outline. `dashes` is `DOTTED`, `DASHED` or None.
    fill : str or None
        An area's inside. Most have none, so that they hide no soundings.
    """

    int1: str
    dimension: int
    colour: str = INK
    strokes: tuple[Run, ...] = ()
    solids: tuple[Run, ...] = ()
    width_mm: float = _PEN_MM
    dashes: tuple[float, float] | None = None
    fill: str | None = None

    @cached_property
    def glyph(self) -> Any:
        """A point symbol's ink as polygons, which every renderer can fill."""
        lines = [shapely.LineString(run) for run in self.strokes if len(run) > 1]
        dots = [shapely.Point(run[0]) for run in self.strokes if len(run) == 1]
        inks = [
            *shapely.buffer(lines, _PEN_MM / 2, quad_segs=2),
            *shapely.buffer(dots, 0.7 * _PEN_MM, quad_segs=2),
            *map(shapely.Polygon, self.solids),
        ]
        return shapely.orient_polygons(shapely.union_all(inks))

    @property
    def rings(self) -> list[np.ndarray]:
        """The glyph's closed rings. Holes run clockwise."""
        return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(self.glyph))]


def _circle(radius: float, count: int = 16, *, wide: float = 1.0, y: float = 0.0) -> Run:
    angles = np.linspace(0, 2 * np.pi, count + 1)
    return list(zip(wide * radius * np.cos(angles), y + radius * np.sin(angles), strict=True))


def _dots(radius: float, count: int, wide: float = 1.0) -> tuple[Run, ...]:
    return tuple([dot] for dot in _circle(radius, count, wide=wide)[:-1])


def _box(left: float, bottom: float, right: float, top: float) -> Run:
    return [(left, bottom), (right, bottom), (right, top), (left, top), (left, bottom)]


def _point(int1: str, *strokes: Run, solids: tuple[Run, ...] = (), colour: str = INK) -> Symbol:
    return Symbol(int1, 0, colour, strokes, solids)


def _line_and_area(name: str, int1: str, fill: str | None = None, **pen: Any) -> dict[str, Symbol]:
    return {f"{name}_line": Symbol(int1, 1, **pen), f"{name}_area": Symbol(int1, 2, fill=fill, **pen)}


_CROSS = ([(-0.8, 0.0), (0.8, 0.0)], [(0.0, -0.8), (0.0, 0.8)])
_STAR = ([(-0.8, 0.0), (0.8, 0.0)], [(-0.4, -0.7), (0.4, 0.7)], [(-0.4, 0.7), (0.4, -0.7)])
_HULL = ([(-1.1, 0.0), (1.1, 0.0)], [(0.0, -0.7), (0.0, 0.7)], *([(x, -0.4), (x, 0.4)] for x in (-0.6, 0.6)))
_POSITION = (_circle(0.22, 8), [(-1.0, 0.0), (-0.22, 0.0)], [(0.22, 0.0), (1.0, 0.0)])
_CAN = [(-0.75, 0.2), (0.55, 0.2), (0.8, 1.3), (-0.5, 1.3)]
_CONE = [(-0.75, 0.2), (0.75, 0.2), (0.3, 1.7)]
_PILLAR = [(-0.7, 0.2), (0.7, 0.2), (0.3, 0.6), (0.45, 1.9), (0.15, 1.9), (-0.2, 0.6)]
_FLARE = [(0.35, -0.35), (1.3, -2.2), (1.8, -2.4), (2.25, -2.25), (2.4, -1.8), (2.2, -1.3)]
_AID_COLOURS = {"red": RED, "green": GREEN, "yellow": YELLOW, "black": INK}

SYMBOLS: dict[str, Symbol] = {
    # Limits and routes lie lowest, and dangers on top.
    **_line_and_area("limit", "N1.2", colour=MAGENTA, width_mm=0.12, dashes=DASHED),
    **_line_and_area("cable_or_pipeline", "L30, L40", colour=MAGENTA, width_mm=0.12, dashes=(3.0, 2.5)),
    **_line_and_area("fairway", "M4, M18", width_mm=0.1, dashes=(14.0, 7.0)),
    "dredged_area": Symbol("I20", 2, width_mm=0.12, dashes=DASHED),
    "overhead_line": Symbol("D26 to D28", 1, width_mm=0.18, dashes=(5.0, 2.0)),
    "bridge_line": Symbol("D22", 1, width_mm=0.45),
    "bridge_area": Symbol("D22", 2, fill=STRUCTURE),
    **_line_and_area("structure", "F4 to F18", STRUCTURE, width_mm=0.14),
    **_line_and_area("covering_structure", "F6.3, K44", width_mm=0.14, dashes=(5.0, 3.0)),
    "pile": _point("F22", solids=(_circle(0.3),)),
    "dolphin": _point("F20", _box(-0.4, -0.4, 0.4, 0.4)),
    "platform": _point("L10", _box(-0.8, -0.8, 0.8, 0.8), [(0.0, 0.0)]),
    "landmark": _point("E2", _circle(0.6), [(0.0, 0.0)]),
    "light": _point("P1", [(0.0, 0.0)], solids=(_FLARE,), colour=MAGENTA),
    "mooring_buoy": _point("Q40", *_POSITION, _box(-0.6, 0.2, 0.6, 0.8), _circle(0.2, 8, y=1.05)),
    **{
        f"{name}_{form}_buoy": _point(int1, *_POSITION, solids=(body,), colour=colour)
        for form, int1, body in (("can", "Q21", _CAN), ("conical", "Q20", _CONE), ("pillar", "Q23", _PILLAR))
        for name, colour in _AID_COLOURS.items()
    },
    **{
        f"{name}_beacon": _point("Q80", *_POSITION, solids=(_box(-0.2, 0.2, 0.2, 2.0),), colour=colour)
        for name, colour in _AID_COLOURS.items()
    },
    **_line_and_area("danger", "K1", width_mm=0.22, dashes=DOTTED),
    **_line_and_area("marine_farm", "K48.1", width_mm=0.15, dashes=DASHED),
    "marine_farm": _point(
        "K48.2", _box(-1.0, -0.6, 1.0, 0.6), [(-0.7, 0.3), (0.2, -0.3), (0.7, 0.0), (0.2, 0.3), (-0.7, -0.3)]
    ),
    "islet": _point("K10", solids=(_circle(0.35),)),
    **_line_and_area("islet", "K10", LAND, width_mm=0.35),
    "foul_ground": _point(
        "K31",
        *([(x - 0.2, -0.7), (x + 0.2, 0.7)] for x in (-0.3, 0.3)),
        *([(-0.7, y), (0.7, y)] for y in (-0.25, 0.25)),
    ),
    "obstruction": _point("K40", *_dots(0.9, 12)),
    "sunken_wreck": _point("K29", *_HULL),
    "dangerous_wreck": _point("K28", *_HULL, *_dots(1.05, 16, 1.45)),
    "visible_wreck": _point(
        "K24", *_POSITION, [(0.1, 0.5), (0.45, 1.5)], solids=([(-1.0, 0.2), (1.1, 0.2), (-1.3, 1.1)],)
    ),
    "submerged_rock": _point("K13", *_CROSS, *_dots(1.1, 14)),
    "rock_awash": _point("K12", *_CROSS, *([(x, y)] for x in (-0.45, 0.45) for y in (-0.45, 0.45))),
    "drying_rock": _point("K11", *_STAR),
    # These hold their depth. The page fits the dotted line to the figures.
    "sounded_rock": _point("K14", *_dots(2.1, 30, 1.2)),
    "sounded_wreck": _point("K26", *_dots(2.1, 30, 1.2)),
    "sounded_obstruction": _point("K41", *_dots(2.1, 30, 1.2)),
}

#: What is written beside the depth of a danger.
LEGENDS = {"sounded_rock": "R", "sounded_wreck": "Wk", "sounded_obstruction": "Obstn"}
