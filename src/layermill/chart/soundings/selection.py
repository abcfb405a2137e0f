"""Shoal-biased selection of soundings among given contours. No step makes a source sounding fail a test."""

from functools import cached_property
from typing import Any

import numpy as np

from layermill.chart.render import labels
from layermill.chart.soundings import mesh
from layermill.chart.soundings.candidates import Constraints
from layermill.chart.soundings.mesh_arrays import Candidates, Labels, Mesh, Points, Weights, new_cavity
from layermill.chart.source.depths import TOLERANCE_M
from layermill.chart.source.geometry import as_complex
from layermill.chart.source.threads import parallel_map
from layermill.chart.source.triangulation import triangulate
from layermill.gis.tiles import spans

#: The paper's T1: a sounding closer than this to another crowds the chart.
SOUNDING_DISTANCE_MM = 2 * labels.LABEL_WIDTH_MM
CROWDING_COST = 0.2
DEEP_PENALTY = 0.2

SHOAL_SPACING_MM = 11.9
LABEL_GAP_MM = 0.35
ANY_REWARD = -1e30

_ROUNDS = 6
_POINTS_A_WALK = 50_000


class Selection:
    """Chosen soundings and their triangulation. Unless `thorough`, only probes are tested."""

    def __init__(self, constraints: Constraints, chosen: np.ndarray, *, thorough: bool = True) -> None:
        self.soundings = soundings = constraints.soundings
        self.constraints = constraints
        count = len(soundings.depth)
        self.points = Points(
            as_complex(soundings.xy), soundings.depth, constraints.floor, soundings.kind,
            np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count), np.zeros(count, bool),
        )  # fmt: skip
        room = len(chosen) + min(count, 2 * soundings.probes + 1000)
        self.mesh, self.vertex_point = self._triangulated(chosen, room)
        self._file_points(count if thorough else soundings.probes)
        self.cavity, self.labels = new_cavity(self.mesh), self._no_labels(room)
        for point, bounds in zip(
            chosen, labels.bounds_of(soundings.xy[chosen], soundings.depth[chosen]), strict=True
        ):
            mesh.place_label(self.labels, self.points, point, bounds)

    def _file_points(self, count: int) -> None:
        walks = spans(count, _POINTS_A_WALK)
        list(
            parallel_map(
                lambda walk: mesh.locate_points(self.mesh, self.points, walk.start, walk.stop), walks
            )
        )
        mesh.file_points(self.mesh, self.points, count)

    def _triangulated(self, chosen: np.ndarray, room: int) -> tuple[Mesh, np.ndarray]:
        (danger_xy, danger_depth), (breaklines, breakline_depth) = (
            self.soundings.dangers,
            self.constraints.breaklines,
        )
        xy = np.vstack([self.soundings.xy[chosen], danger_xy])
        made = triangulate(
            xy,
            np.append(self.soundings.depth[chosen], danger_depth),
            breaklines,
            breakline_depth,
            framed=True,
        )

        def roomy(values: np.ndarray, extra: int) -> np.ndarray:
            grown = np.empty((len(values) + extra, *values.shape[1:]), values.dtype)
            grown[: len(values)] = values
            return grown

        vertices = as_complex(made.xy), made.depth, (made.origin >= 0) & (made.origin < len(xy))
        triangles = (
            made.corners,
            made.neighbours,
            made.constrained,
            np.full((len(made.corners), 2), -1, np.int32),
        )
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

    def losses(self, deep_penalty: float = DEEP_PENALTY) -> np.ndarray:
        probes = slice(self.soundings.probes)
        loss = mesh.loss.py_func(self.points.depth[probes], self.points.surface[probes], deep_penalty)  # type: ignore[attr-defined]
        return loss * self.soundings.probe_area_mm2

    def assurance(self) -> float:
        return 1 - np.count_nonzero(self.points.surface > self.points.depth + TOLERANCE_M) / max(
            len(self.points.depth), 1
        )

    def offer(
        self,
        points: np.ndarray,
        cost: Any = 0.0,
        least_reward: Any = None,
        *,
        spacing_mm: float = 0.0,
        deep_penalty: float = DEEP_PENALTY,
    ) -> np.ndarray:
        """The reward of each point in turn. With `least_reward`, those that earn it safely are chosen."""
        bounds = labels.bounds_of(self.soundings.xy[points], self.soundings.depth[points])
        costs, least = (
            np.full(len(points), value, float)
            for value in (cost, 0 if least_reward is None else least_reward)
        )
        offers = Candidates(
            points.astype(np.int64), bounds + LABEL_GAP_MM * np.array([-1, -1, 1, 1]), costs, least
        )
        terms = Weights(
            float(spacing_mm),
            SOUNDING_DISTANCE_MM,
            CROWDING_COST,
            self.soundings.probe_area_mm2,
            float(deep_penalty),
            least_reward is not None,
        )
        return mesh.offer(self.mesh, self.points, self.labels, self.cavity, offers, terms)

    @property
    def candidates(self) -> tuple[np.ndarray, np.ndarray]:
        return self.constraints.candidates

    def fill_blanks(self) -> None:
        """Choose from shoal to deep wherever no sounding stands near, whatever the reward."""
        self.offer(self.candidates[0], least_reward=ANY_REWARD, spacing_mm=SHOAL_SPACING_MM)

    def add_best(self, deep_penalty: float = DEEP_PENALTY) -> None:
        """Choose by reward, the highest first, while any is positive."""
        points, cost = self.candidates
        for remaining in reversed(range(_ROUNDS)):
            rewards = self.offer(points, cost, deep_penalty=deep_penalty)
            best = np.argsort(-rewards, kind="stable")[: int((rewards > 0).sum())]
            if not len(best):
                break
            # A reward goes stale as neighbours are added. One that has fallen much waits for the next round.
            self.offer(
                points[best], cost[best], rewards[best] * (0.7 if remaining else 0), deep_penalty=deep_penalty
            )
            points, cost = points[rewards != -np.inf], cost[rewards != -np.inf]

    def assure(self, rate: float) -> None:
        """Weigh a surface that is too deep ever more, until `rate` is assured or no room is left."""
        for deep_penalty in (10 * DEEP_PENALTY, 40 * DEEP_PENALTY):
            if self.assurance() < rate:
                self.add_best(deep_penalty)
