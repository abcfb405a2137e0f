"""The source's soundings as candidates: where they lie, which are legible, and what each costs."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import shapely
from scipy.spatial import cKDTree

from layermill.chart.contours.depth_areas import DepthAreas
from layermill.chart.render import labels
from layermill.chart.soundings.mesh_arrays import POINT, records
from layermill.chart.source.depths import TOLERANCE_M, round_shoal
from layermill.chart.source.features import shapes_of
from layermill.chart.source.geometry import (
    OUTWARD,
    as_complex,
    covers_points,
    linework,
    polygon_at,
    segment_tree,
    segments_of,
    shoalest_per_cell,
    thin_by_distance,
)
from layermill.chart.source.seabed import Seabed
from layermill.gis.parallel.pool import parallel_map
from layermill.gis.tiles import spans

#: The paper's T2: a sounding closer than this to a contour crowds the chart.
CONTOUR_DISTANCE_MM = labels.LABEL_WIDTH_MM

# Costs and rewards are in mm² of chart times the share of the depth by which it gets truer.
SOUNDING_COST = 0.02
CONTOUR_COST = 0.08

CONTOUR_CLEARANCE_MM = 0.01
PROBE_CELL_MM = 1.2

_LABELS_A_TASK = 1000
_LARGEST_SAMPLE = 0.4  # where the probes would be a larger share of the soundings, all are probes
_STRIP_MM = 4
_CONTOUR_STEP_MM = 1.0  # distances to contours are measured to points this far apart


@dataclass(frozen=True)
class Soundings:
    """The source's soundings, with neighbours together. `source` gives each one's index in the seabed.

    The first `probes` of them are an even sample, on which rewards are computed. All are tested for safety.
    """

    seabed: Seabed
    source: np.ndarray
    xy: np.ndarray
    depth: np.ndarray
    probes: int

    @classmethod
    def of(cls, seabed: Seabed, forced: Any = ()) -> "Soundings":
        """Take the soundings that no land covers, and those `forced` wherever they lie."""
        is_wet = ~covers_points(seabed.land, seabed.features.xy)
        is_wet[np.asarray(forced, int)] = True
        wet = np.flatnonzero(is_wet)
        xy = seabed.features.xy[wet]
        probes = shoalest_per_cell(xy, seabed.features.depth[wet], PROBE_CELL_MM)
        is_probe = np.full(len(xy), len(probes) >= _LARGEST_SAMPLE * len(xy))
        is_probe[probes] = True
        # Strips are run to and fro, so that a walk through the mesh from one point to the next is short.
        strip = np.floor(xy[:, 1] / _STRIP_MM)
        along = np.where(strip % 2, xy[:, 0], -xy[:, 0])
        width = 2 * (np.abs(xy).max(initial=0) + _STRIP_MM)
        order = np.argsort((~is_probe * width + strip) * width + along, kind="stable")
        return cls(seabed, wet[order], xy[order], seabed.depth[wet[order]], int(is_probe.sum()))

    def records(self, floor: np.ndarray) -> np.ndarray:
        """Return the soundings as kernels take them, given the least depth of each one's area."""
        return records(POINT, len(floor), place=as_complex(self.xy), depth=self.depth, floor=floor)

    @cached_property
    def reach_mm(self) -> float:
        """How far the probes reach from the middle of the sheet, along either axis."""
        return float(np.abs(self.xy[: self.probes]).max(initial=0))

    @cached_property
    def probe_area_mm2(self) -> float:
        """The area of water on the sheet that one probe stands for."""
        return self.seabed.water.area / max(self.probes, 1)

    @cached_property
    def dangers(self) -> tuple[np.ndarray, np.ndarray]:
        """The position and depth of each point danger that has a depth."""
        dangers = self.seabed.features.dangers
        known = dangers[(dangers.geom_type == "Point") & dangers["depth"].notna()]
        return shapely.get_coordinates(shapes_of(known)), round_shoal(known["depth"])

    @cached_property
    def fixtures(self) -> shapely.STRtree:
        """The coast, and the symbols and depths of dangers and aids, which labels keep off."""
        features = self.seabed.features
        dangers = features.dangers[features.dangers.geom_type == "Point"]
        inks = labels.danger_inks(
            shapely.get_coordinates(shapes_of(dangers)), dangers["depth"].to_numpy(float)
        )
        aids = shapes_of(features.others[features.others["s57_class"].astype(str).str.match("BOY|BCN")])
        posts = shapes_of(features.structures[features.structures.geom_type == "Point"])
        symbols = shapely.buffer([*aids, *posts], labels.SYMBOL_RADIUS_MM, quad_segs=2)
        return shapely.STRtree([*segment_tree(linework(self.seabed.land)).geometries, *inks, *symbols])


@dataclass(frozen=True)
class Constraints:
    """The lines among which soundings stand, and the limits of each sounding's depth area."""

    soundings: Soundings
    lines: np.ndarray
    line_depth: np.ndarray
    coast: Any
    points: np.ndarray  # the soundings' `records`
    agrees: np.ndarray  # whether each sounding is within its area's range

    @classmethod
    def of(cls, soundings: Soundings, areas: DepthAreas, face: np.ndarray) -> "Constraints":
        """Work out the constraints, given the depth area that each sounding lies in."""
        floor = np.append(areas.min_depth, np.inf)[face]
        ceiling = np.append(areas.max_depth, np.inf)[face]
        agrees = (face < 0) | (
            (soundings.depth > floor + TOLERANCE_M) & (soundings.depth < ceiling + TOLERANCE_M)
        )
        return cls(
            soundings, *areas.contours, linework(soundings.seabed.land), soundings.records(floor), agrees
        )

    @cached_property
    def _contour_points(self) -> cKDTree:
        xy = shapely.get_coordinates(shapely.segmentize(self.lines, _CONTOUR_STEP_MM))
        return cKDTree(xy, balanced_tree=False, compact_nodes=False)

    @cached_property
    def _contour_tree(self) -> shapely.STRtree:
        return segment_tree(self.lines)

    @cached_property
    def breaklines(self) -> tuple[np.ndarray, np.ndarray]:
        """Segments of contours and of the coast, and their depths. The coast counts as zero."""
        shore = shapely.get_parts(self.coast)
        segments, line = segments_of(np.concatenate([self.lines, shore]))
        return segments, np.append(self.line_depth, np.zeros(len(shore)))[line]

    def legible(self, points: np.ndarray) -> np.ndarray:
        """Whether each point agrees with its depth area and its label is clear of every line."""
        test = partial(self._legible, (self._contour_tree, self.soundings.fixtures))
        parts = [points[span] for span in spans(len(points), _LABELS_A_TASK)]
        return np.concatenate([np.empty(0, bool), *parallel_map(test, parts)])

    def _legible(self, trees: tuple[shapely.STRtree, ...], points: np.ndarray) -> np.ndarray:
        clear = self.agrees[points]
        for lines in trees:
            at = np.flatnonzero(clear)
            boxes = labels.boxes_of(self.soundings.xy[points[at]], self.soundings.depth[points[at]])
            boxes += CONTOUR_CLEARANCE_MM * OUTWARD
            boxes[0, :, 2] = np.maximum(boxes[0, :, 2], boxes[1, :, 0])  # the space before the subscript
            shapes = shapely.box(*boxes.T)
            clear[at[lines.query(shapes.ravel(), "intersects")[0] // shapes.shape[1]]] = False
        return clear

    def cost(self, points: np.ndarray) -> np.ndarray:
        """What showing each point costs: a little, and more within T2 of a contour."""
        distance, _ = self._contour_points.query(
            self.soundings.xy[points], distance_upper_bound=CONTOUR_DISTANCE_MM
        )
        return SOUNDING_COST + CONTOUR_COST * np.maximum(0, 1 - distance / CONTOUR_DISTANCE_MM)

    @cached_property
    def candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """The legible probes, shoalest first, and what each costs."""
        source = self.soundings.source[: self.soundings.probes]
        probes = np.argsort(self.soundings.seabed.features.depth[source], kind="stable")
        probes = probes[self.legible(probes)]
        return probes, self.cost(probes)

    @cached_property
    def candidate_tree(self) -> cKDTree:
        """An index of the `candidates`, in their order."""
        return cKDTree(self.soundings.xy[self.candidates[0]])

    def shoalest(self, required: np.ndarray, spacing_mm: float) -> np.ndarray:
        """The base selection: from shoal to deep, each candidate with none chosen within `spacing_mm`."""
        points = np.concatenate([required, self.candidates[0]])
        return points[list(thin_by_distance(self.soundings.xy[points], spacing_mm))]


def faces_of(soundings: Soundings, areas: DepthAreas) -> np.ndarray:
    """Return the depth area of each sounding, or -1."""
    return polygon_at(areas.faces, soundings.xy, reach_mm=1e-3)
