"""Shoal-biased selection of soundings among given contours. No step makes a source sounding fail a test."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from layermill.chart import labels, mesh
from layermill.chart.areas import Areas
from layermill.chart.depths import SAME_M
from layermill.chart.features import shapes_of
from layermill.chart.mesh_arrays import Labels, Mesh, Offers, Points, Terms, new_cavity
from layermill.chart.seabed import Seabed
from layermill.chart.shapes import containing, distances, keys_of, linework, segments_of, shoalest_per_cell
from layermill.chart.triangulation import triangulate

#: The paper's T1 and T2: a sounding closer than this to another, or to a contour, crowds the chart.
SOUNDING_DISTANCE_MM = 2 * labels.LABEL_WIDTH_MM
CONTOUR_DISTANCE_MM = labels.LABEL_WIDTH_MM

# Rewards are in mm² of chart times the share of the depth by which it gets better.
SOUNDING_COST = 0.05
CROWDING_COST = 0.5
CONTOUR_COST = 0.2
CAUTION = 0.5

SHOAL_SPACING_MM = 11.9
LABEL_GAP_MM = 0.35
CONTOUR_CLEARANCE_MM = 0.02
DANGER_RADIUS_MM = 1.0
PROBE_CELL_MM = 1.2

_ROUNDS = 6


@dataclass(frozen=True)
class Soundings:
    """The source's soundings, probes first and neighbours together. `source` indexes the seabed."""

    seabed: Seabed
    source: np.ndarray
    xy: np.ndarray
    depth: np.ndarray
    probes: int

    @classmethod
    def of(cls, seabed: Seabed) -> "Soundings":
        xy, depth = seabed.features.xy, seabed.depth
        probes = shoalest_per_cell(xy, seabed.features.depth, PROBE_CELL_MM)
        other = np.full(len(xy), len(probes) < 0.4 * len(xy))
        other[probes] = False
        strip = np.floor(xy[:, 1] / 4)
        width = 2 * np.abs(xy).max(initial=0) + 8
        order = np.argsort(
            (other * width + strip) * width + np.where(strip % 2, xy[:, 0], -xy[:, 0]), kind="stable"
        )
        return cls(seabed, order, xy[order], depth[order], int((~other).sum()))

    @cached_property
    def kind(self) -> np.ndarray:
        return (np.arange(len(self.depth)) >= self.probes).astype(np.uint8)

    @cached_property
    def probe_area_mm2(self) -> float:
        return self.seabed.water.area / max(self.probes, 1)

    @cached_property
    def dangers(self) -> tuple[np.ndarray, np.ndarray]:
        """The position and depth of each point danger that has a depth."""
        dangers = self.seabed.features.dangers
        known = dangers[(dangers.geom_type == "Point") & dangers["depth"].notna()]
        return shapely.get_coordinates(shapes_of(known)), np.floor(known["depth"].to_numpy() * 10 + 1e-6) / 10

    @cached_property
    def fixtures(self) -> Any:
        """The coast and the dangers' symbols, which labels keep off."""
        dangers = shapes_of(self.seabed.features.dangers)
        spots = dangers[shapely.get_dimensions(dangers) == 0]
        symbols = shapely.buffer(spots, DANGER_RADIUS_MM, quad_segs=2)
        return linework([self.seabed.land, *symbols, *shapely.buffer(spots, 0.01, quad_segs=1)])


@dataclass(frozen=True)
class Setting:
    """The lines among which soundings stand, and the limits of each sounding's depth area."""

    lines: np.ndarray
    line_depth: np.ndarray
    coast: Any
    floor: np.ndarray
    agrees: np.ndarray

    @classmethod
    def of(cls, soundings: Soundings, areas: Areas, face: np.ndarray) -> "Setting":
        floor, ceiling = np.append(areas.min_depth, np.inf)[face], np.append(areas.max_depth, np.inf)[face]
        agrees = (face < 0) | ((soundings.depth > floor + SAME_M) & (soundings.depth < ceiling + SAME_M))
        return cls(*areas.contours, linework(soundings.seabed.land), floor, agrees)

    @cached_property
    def contours(self) -> Any:
        return linework(self.lines)

    @cached_property
    def walls(self) -> tuple[np.ndarray, np.ndarray]:
        """Segments of contours and of the coast, and their depths. The coast counts as zero."""
        shore = shapely.get_parts(self.coast)
        segments, line = segments_of(np.concatenate([self.lines, shore]))
        return segments, np.append(self.line_depth, np.zeros(len(shore)))[line]


def faces_of(soundings: Soundings, areas: Areas) -> np.ndarray:
    return containing(areas.faces, soundings.xy, reach=1e-3)


def legible(soundings: Soundings, setting: Setting, points: np.ndarray) -> np.ndarray:
    """Whether each point agrees with its depth area and its label is clear of every line."""
    clear = setting.agrees[points]
    for lines in (setting.contours, soundings.fixtures):
        at = np.flatnonzero(clear)
        boxes = labels.ink_boxes(soundings.xy[points[at]], soundings.depth[points[at]])
        boxes += CONTOUR_CLEARANCE_MM * np.array([-1, -1, 1, 1])
        boxes[0, :, 2] = np.maximum(boxes[0, :, 2], boxes[1, :, 0])  # the space before the subscript
        clear[at] = ~shapely.intersects(lines, shapely.box(*boxes.T)).any(axis=1)
    return clear


def contour_cost(soundings: Soundings, setting: Setting, points: np.ndarray) -> np.ndarray:
    distance = distances(setting.contours, shapely.points(soundings.xy[points]))
    return SOUNDING_COST + CONTOUR_COST * np.maximum(0, 1 - distance / CONTOUR_DISTANCE_MM)


class Selection:
    """Chosen soundings and their triangulation. Unless `thorough`, only probes are tested."""

    def __init__(
        self, soundings: Soundings, setting: Setting, chosen: np.ndarray, *, thorough: bool = True
    ) -> None:
        self.soundings, self.setting = soundings, setting
        count = len(soundings.depth)
        self.points = Points(
            keys_of(soundings.xy), soundings.depth, setting.floor, soundings.kind,
            np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count), np.zeros(count, bool),
        )  # fmt: skip
        room = len(chosen) + min(count, 2 * soundings.probes + 1000)
        self.mesh, self.vertex_point = self._triangulated(chosen, room)
        mesh.file_points(self.mesh, self.points, count if thorough else soundings.probes)
        self.cavity, self.labels = new_cavity(self.mesh), self._no_labels(room)
        for point, bounds in zip(
            chosen, labels.ink_bounds(soundings.xy[chosen], soundings.depth[chosen]), strict=True
        ):
            mesh.place_label(self.labels, self.points, point, bounds)

    def _triangulated(self, chosen: np.ndarray, room: int) -> tuple[Mesh, np.ndarray]:
        (danger_xy, danger_depth), (walls, wall_depth) = self.soundings.dangers, self.setting.walls
        xy = np.vstack([self.soundings.xy[chosen], danger_xy])
        made = triangulate(
            xy, np.append(self.soundings.depth[chosen], danger_depth), walls, wall_depth, framed=True
        )

        def roomy(values: np.ndarray, extra: int) -> np.ndarray:
            grown = np.empty((len(values) + extra, *values.shape[1:]), values.dtype)
            grown[: len(values)] = values
            return grown

        vertices = keys_of(made.xy), made.depth, (made.origin >= 0) & (made.origin < len(xy))
        triangles = made.corners, made.beside, made.walled, np.full((len(made.corners), 2), -1, np.int32)
        sizes = np.array([len(made.xy), len(made.corners)])
        point = np.append(chosen, -1)[
            np.where((made.origin >= 0) & (made.origin < len(chosen)), made.origin, -1)
        ]
        arrays = [*(roomy(v, room + 1) for v in vertices), *(roomy(t, 2 * room) for t in triangles), sizes]
        return Mesh._make(arrays), point

    @cached_property
    def _reach(self) -> float:
        return np.abs(self.soundings.xy[: self.soundings.probes]).max(initial=0) + 3 * mesh.LABEL_CELL_MM

    def _no_labels(self, room: int) -> Labels:
        point, following = np.empty((2, room), np.int32)
        cells = np.full([int(2 * self._reach / mesh.LABEL_CELL_MM) + 1] * 2, -1, np.int32)
        return Labels(point, np.empty((room, 4)), following, cells, -self._reach * (1 + 1j), np.zeros(1, int))

    @property
    def chosen(self) -> np.ndarray:
        return self.labels.point[: self.labels.placed[0]].astype(int)

    @property
    def failing(self) -> np.ndarray:
        """The source soundings that fail a test, shoalest first."""
        failing = np.flatnonzero(self.points.failing)
        return failing[np.argsort(self.soundings.depth[failing], kind="stable")]

    def losses(self, caution: float = CAUTION) -> np.ndarray:
        probes = slice(self.soundings.probes)
        loss = mesh.loss.py_func(self.points.depth[probes], self.points.surface[probes], caution)  # type: ignore[attr-defined]
        return loss * self.soundings.probe_area_mm2

    def assurance(self) -> float:
        return float(np.mean(self.points.surface <= self.points.depth + SAME_M))

    def offer(
        self,
        points: np.ndarray,
        cost: Any = 0.0,
        least_reward: Any = None,
        *,
        spacing_mm: float = 0.0,
        caution: float = CAUTION,
    ) -> np.ndarray:
        """The reward of each point in turn. With `least_reward`, those that earn it safely are chosen."""
        bounds = labels.ink_bounds(self.soundings.xy[points], self.soundings.depth[points])
        costs, least = (
            np.full(len(points), value, float)
            for value in (cost, 0 if least_reward is None else least_reward)
        )
        offers = Offers(
            points.astype(np.int64), bounds + LABEL_GAP_MM * np.array([-1, -1, 1, 1]), costs, least
        )
        terms = Terms(
            float(spacing_mm),
            SOUNDING_DISTANCE_MM,
            CROWDING_COST,
            self.soundings.probe_area_mm2,
            float(caution),
            least_reward is not None,
        )
        return mesh.offer(self.mesh, self.points, self.labels, self.cavity, offers, terms)

    @cached_property
    def candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """The legible probes, shoalest first, and what each costs."""
        probes = np.argsort(
            self.soundings.seabed.features.depth[self.soundings.source[: self.soundings.probes]],
            kind="stable",
        )
        probes = probes[legible(self.soundings, self.setting, probes)]
        return probes, contour_cost(self.soundings, self.setting, probes)

    def add_shoalest(self, spacing_mm: float = SHOAL_SPACING_MM) -> None:
        """Choose from shoal to deep wherever no sounding stands within `spacing_mm`."""
        points, cost = self.candidates
        for taken in (cost <= SOUNDING_COST + CONTOUR_COST / 4, cost < np.inf):
            self.offer(points[taken], least_reward=-1e30, spacing_mm=spacing_mm)

    def add_best(self, caution: float = CAUTION) -> None:
        """Choose by reward, the highest first, while any is positive."""
        points, cost = self.candidates
        for remaining in reversed(range(_ROUNDS)):
            rewards = self.offer(points, cost, caution=caution)
            best = np.argsort(-rewards, kind="stable")[: int((rewards > 0).sum())]
            if not len(best):
                break
            # A reward goes stale as neighbours are added. One that has fallen much waits for the next round.
            self.offer(points[best], cost[best], rewards[best] * (0.7 if remaining else 0), caution=caution)
            points, cost = points[rewards != -np.inf], cost[rewards != -np.inf]

    def assure(self, rate: float) -> None:
        """Weigh a surface that is too deep ever more, until `rate` is assured or no room is left."""
        for caution in (4 * CAUTION, 16 * CAUTION):
            if self.assurance() < rate:
                self.add_best(caution)
