"""The generalisation parameters, and the two operations that use them: closing and outward simplification."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from layermill.chart.contours.outlines import outline
from layermill.chart.source.features import shapes_of
from layermill.chart.source.geometry import (
    EMPTY,
    as_complex,
    as_xy,
    buffer_parts,
    make_valid,
    map_shapes,
    parts_of,
    union,
)
from layermill.chart.source.seabed import Seabed

SMALLEST_SHOAL_MM = 0.8
DETAIL_MM = 0.008  # detail that may be lost before buffering

# The values below are set by hand, and come from no standard. benchmarks/chart/cells.py holds them to their
# purpose on seven NOAA cells, at 2.5 and 5 times each one's scale: at most a quarter of the source's
# vertices, and no more water given up than by double buffering.

#: The default costs apply in full from this reduction in scale, that of 1:15,000 to 1:80,000.
_FULL_REDUCTION = 5.3
_LEAST_SHARE_OF_FULL = 0.45
_LEAST_VERTEX_SHARE = 0.25
#: With this power of the reduction, the vertex budget reaches its least share at a reduction of 2.5.
_VERTEX_POWER = 1.55
_LEAST_VERTEX_BUDGET = 100
_SMOOTH_CLOSING_MM = 0.35
_OVAL_SIDES = range(7, 12)
_SMALLEST_OVAL_MM2 = 10.0
_OVAL_SOLIDITY = 0.999
#: The contours of a survey with more soundings than this follow its noise.
_DENSE_PER_MM2 = 2


@dataclass(frozen=True)
class Generalisation:
    """How much water a plainer line is worth. Areas are on the sheet.

    Attributes
    ----------
    vertex_mm2 : float
        The water that may be given up to save one vertex.
    kink_mm2 : float
        The water that may be given up to avoid a kink of one radian.
    smallest_deep_mm2 : float
        Smaller deeps are filled.
    closing_mm : float
        The radius of the closing. Deep inlets narrower than twice this are filled.
    keeps_ovals : bool
        Whether the oval round a label stands as it is. Otherwise it gets a rounder outline, with more sides.
    """

    vertex_mm2: float = 0.28
    kink_mm2: float = 0.6
    smallest_deep_mm2: float = 3.0
    closing_mm: float = 0.15
    keeps_ovals: bool = True

    @classmethod
    def for_seabed(cls, seabed: Seabed) -> "Generalisation":
        """Return the parameters to try first: finer the less a chart is reduced, and coarsest for noise."""
        source = seabed.features
        if source.contours.empty and len(source.depth) > _DENSE_PER_MM2 * seabed.water.area:
            return cls(vertex_mm2=2.2, kink_mm2=9.0, smallest_deep_mm2=16.0, closing_mm=1.2)
        reduction = seabed.sheet.scale / source.scale if source.scale and len(source.contours) else np.inf
        length_share = float(np.clip(reduction / _FULL_REDUCTION, _LEAST_SHARE_OF_FULL, 1))
        area_share = length_share**2
        return cls(vertex_mm2=cls.vertex_mm2 * area_share, kink_mm2=cls.kink_mm2 * area_share)

    def coarser(self, steps: float) -> "Generalisation":
        """Return higher costs. That of a vertex rises fastest, since the aim is fewer vertices."""
        return replace(
            self,
            vertex_mm2=self.vertex_mm2 * 1.7**steps,
            kink_mm2=self.kink_mm2 * 1.4**steps,
            smallest_deep_mm2=self.smallest_deep_mm2 * 1.2**steps,
        )

    def smoother(self) -> "Generalisation":
        """Return costs at which vertices are cheap and kinks dear, which gives up no more water."""
        closing_mm = max(self.closing_mm, _SMOOTH_CLOSING_MM)
        return replace(
            self,
            vertex_mm2=self.vertex_mm2 / 4,
            kink_mm2=self.kink_mm2 * 3.5,
            closing_mm=closing_mm,
            keeps_ovals=False,
        )

    def coarser_for(self, excess: float) -> "Generalisation":
        """Return the parameters to try after these gave `excess` times the vertex budget.

        The number of steps is only a guess: the caller draws again, and counts.
        """
        return self.coarser(min(0.3 + 6 * np.log(excess), 4))


def vertex_budget(seabed: Seabed) -> float:
    """Return the most contour vertices to aim at. They fall with the scale, to a quarter of the source's."""
    source = seabed.features
    if not source.scale or source.contours.empty:
        return np.inf
    share = max(_LEAST_VERTEX_SHARE, (source.scale / seabed.sheet.scale) ** _VERTEX_POWER)
    return max(_LEAST_VERTEX_BUDGET, share * shapely.get_num_coordinates(shapes_of(source.contours)).sum())


def closing(polygons: Any, parameters: Generalisation) -> Any:
    """Fill narrow inlets by double buffering: out by the closing radius, and nearly all the way back."""
    return erode(dilate(polygons, parameters), parameters)


def dilate(polygons: Any, parameters: Generalisation) -> np.ndarray:
    """Buffer each polygon out by the closing radius."""
    return buffer_parts(polygons, parameters.closing_mm, quad_segs=6)


def erode(polygons: Any, parameters: Generalisation, margin_mm: float = 0.0) -> Any:
    """Merge dilated polygons, and buffer them back to `margin_mm` outside where they started."""
    distance_mm = margin_mm - 0.99 * parameters.closing_mm  # all the way back, thin parts would vanish

    def shrink(parts: np.ndarray) -> np.ndarray:
        simplified = shapely.simplify(parts, DETAIL_MM / 3, preserve_topology=False)
        return shapely.buffer(simplified, distance_mm, quad_segs=4)

    return union(map_shapes(shrink, parts_of(union(polygons))))


def _is_nearly_convex(rings: np.ndarray) -> np.ndarray:
    """Tell cheaply which rings could be ovals once their detail is lost."""
    hull_mm2 = shapely.area(shapely.convex_hull(rings))
    slack_mm2 = 3 * DETAIL_MM * shapely.length(rings)
    return shapely.area(shapely.polygons(rings)) + slack_mm2 > _OVAL_SOLIDITY * hull_mm2


def _is_oval(polygon: Any) -> bool:
    """Tell whether a shoal is only the room for a label. An outline round that would take more water."""
    has_few_sides = shapely.get_num_coordinates(polygon) - 1 in _OVAL_SIDES
    return has_few_sides and polygon.area > max(_SMALLEST_OVAL_MM2, _OVAL_SOLIDITY * polygon.convex_hull.area)


def simplify_outward(shoals: Any, parameters: Generalisation) -> Any:
    """Replace each ring by its cheapest `outline` on the deep side, and fill the smallest holes."""

    def simplify(ring: Any, may_be_oval: bool) -> Any:
        if may_be_oval and _is_oval(plain := shapely.Polygon(ring).simplify(DETAIL_MM)):
            return plain.exterior
        vertices = as_complex(shapely.get_coordinates(ring)[:-1])
        return shapely.LinearRing(as_xy(outline(vertices, parameters.vertex_mm2, parameters.kink_mm2)))

    def simplify_all(rings: np.ndarray) -> list[Any]:
        may_be_oval = parameters.keeps_ovals & shapely.is_ccw(rings) & _is_nearly_convex(rings)
        return list(map(simplify, rings, may_be_oval))

    rings, polygon = shapely.get_rings(shapely.orient_polygons(parts_of(shoals)), return_index=True)
    is_exterior = np.diff(polygon, prepend=-1) > 0
    is_large = shapely.area(shapely.polygons(rings)) > parameters.smallest_deep_mm2 / 2
    kept = is_exterior | is_large
    simplified = map_shapes(simplify_all, rings[kept])
    if not len(simplified):
        return EMPTY
    return union(make_valid(shapely.polygons(simplified, indices=polygon[kept])))
