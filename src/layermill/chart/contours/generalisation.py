"""The pen that contours are drawn with: how coarse it is, and its two strokes, closing and outlining."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from layermill.chart.contours.outlines import outline
from layermill.chart.source.geometry import NOTHING, buffers, keys_of, mended, parts_of, united
from layermill.chart.source.threads import dealt

SMALLEST_SHOAL_MM = 0.8
ROUGH_MM = 0.008  # detail that may be lost before buffering


@dataclass(frozen=True)
class Pen:
    """How much water a plainer line is worth, in mm² of the sheet."""

    vertex_mm2: float = 0.27
    kink_mm2: float = 0.8
    smallest_deep_mm2: float = 4.0  # the paper's bend area
    closing_mm: float = 0.35  # deep inlets narrower than twice this are filled

    def coarser(self, steps: float = 1) -> "Pen":
        return Pen(
            self.vertex_mm2 * 1.7**steps,
            self.kink_mm2 * 1.4**steps,
            self.smallest_deep_mm2 * 1.2**steps,
            self.closing_mm,
        )


def closed(polygons: Any, pen: Pen) -> Any:
    """Double buffering: out by the radius, and nearly all the way back."""
    return shrunk(grown(polygons, pen), pen)


def grown(polygons: Any, pen: Pen) -> np.ndarray:
    return buffers(polygons, pen.closing_mm, quad_segs=6)


def shrunk(polygons: Any, pen: Pen, margin_mm: float = 0.0) -> Any:
    def shrink(parts: np.ndarray) -> np.ndarray:
        rough = shapely.simplify(parts, ROUGH_MM / 3, preserve_topology=False)
        return shapely.buffer(rough, margin_mm - 0.99 * pen.closing_mm, quad_segs=4)

    return united(dealt(shrink, parts_of(united(polygons))))


def outlined(cover: Any, pen: Pen) -> Any:
    def redrawn(ring: Any) -> Any:
        points = keys_of(shapely.get_coordinates(ring)[:-1])
        return shapely.LinearRing(outline(points, pen.vertex_mm2, pen.kink_mm2).view(float).reshape(-1, 2))

    rings, part = shapely.get_rings(shapely.orient_polygons(parts_of(cover)), return_index=True)
    kept = (np.diff(part, prepend=-1) > 0) | (
        shapely.area(shapely.polygons(rings)) > pen.smallest_deep_mm2 / 2
    )
    drawn = dealt(lambda some: [redrawn(ring) for ring in some], rings[kept])
    return united(mended(shapely.polygons(drawn, indices=part[kept]))) if len(drawn) else NOTHING
