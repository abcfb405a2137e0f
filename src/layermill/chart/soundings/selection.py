"""Shoal-biased selection of soundings among given contours. No step makes a source sounding fail a test."""

from functools import cached_property
from typing import Any

import numpy as np

from layermill.chart.render import labels
from layermill.chart.soundings import mesh
from layermill.chart.soundings.candidates import Constraints
from layermill.chart.soundings.mesh_arrays import Candidates, Labels, Mesh, Points, Weights, new_cavity
from layermill.chart.source.depths import TOLERANCE_M
from layermill.chart.source.geometry import (
    OUTWARD,
    as_complex,
)
from layermill.chart.source.threads import parallel_map
from layermill.chart.source.triangulation import triangulate
from layermill.gis.tiles import spans

#: The paper's T1: a sounding closer than this to another crowds the chart.
SOUNDING_DISTANCE_MM = 2 * labels.LABEL_WIDTH_MM
CROWDING_COST = 0.2  # of a sounding right on top of another
DEEP_PENALTY = 0.2  # the extra weight of a surface that is too deep

SHOAL_SPACING_MM = 11.9  # the widest blank that is left between soundings
LABEL_GAP_MM = 0.35
ANY_REWARD = -1e30

_ROUNDS = 6
_FRESH_SHARE = 0.7  # a reward that has fallen below this share waits for the next round
_POINTS_A_WALK = 50_000


class Selection:
    """Chosen soundings and their triangulation, to which more can be added.

    Parameters
    ----------
    constraints : Constraints
        The source's soundings, and the lines among which they stand.
    chosen : ndarray
        The indices of the soundings to start with.
    thorough : bool
        Test every source sounding. Otherwise only the probes are tested.
    """

    def __init__(self, constraints: Constraints, chosen: np.ndarray, *, thorough: bool = True) -> None:
        self.soundings = soundings = constraints.soundings
        self.constraints = constraints
        count = len(soundings.depth)
        self.points = Points(
            place=as_complex(soundings.xy),
            depth=soundings.depth,
            floor=constraints.floor,
            kind=soundings.kind,
            following=np.empty(count, np.int32),
            triangle=np.empty(count, np.int32),
            surface=np.empty(count),
            failing=np.zeros(count, bool),
        )
        room = len(chosen) + min(count, 2 * soundings.probes + 1000)
        self.mesh, self.vertex_point = self._triangulate(chosen, room)
        self._file_points(count if thorough else soundings.probes)
        self.cavity = new_cavity(self.mesh)
        self.labels = self._no_labels(room)
        label_bounds = labels.bounds_of(soundings.xy[chosen], soundings.depth[chosen])
        mesh.place_labels(self.labels, self.points, chosen.astype(np.int64), label_bounds)

    def _file_points(self, count: int) -> None:
        def locate(walk: slice) -> None:
            mesh.locate_points(self.mesh, self.points, walk.start, walk.stop)

        list(parallel_map(locate, spans(count, _POINTS_A_WALK)))
        mesh.file_points(self.mesh, self.points, count)

    def _triangulate(self, chosen: np.ndarray, room: int) -> tuple[Mesh, np.ndarray]:
        """Return a mesh with room for more vertices, and the sounding at each vertex, or -1."""
        danger_xy, danger_depth = self.soundings.dangers
        xy = np.vstack([self.soundings.xy[chosen], danger_xy])
        depth = np.append(self.soundings.depth[chosen], danger_depth)
        made = triangulate(xy, depth, *self.constraints.breaklines, framed=True)
        is_printed = (made.origin >= 0) & (made.origin < len(xy))
        is_sounding = is_printed & (made.origin < len(chosen))
        growing = Mesh(
            place=_padded(as_complex(made.xy), room + 1),
            depth=_padded(made.depth, room + 1),
            printed=_padded(is_printed, room + 1),
            corners=_padded(made.corners, 2 * room),
            neighbours=_padded(made.neighbours, 2 * room),
            constrained=_padded(made.constrained, 2 * room),
            first=_padded(np.full((len(made.corners), 2), -1, np.int32), 2 * room),
            sizes=np.array([len(made.xy), len(made.corners)]),
        )
        return growing, np.append(chosen, -1)[np.where(is_sounding, made.origin, -1)]

    @cached_property
    def _reach(self) -> float:
        return np.abs(self.soundings.xy[: self.soundings.probes]).max(initial=0) + 3 * mesh.LABEL_CELL_MM

    def _no_labels(self, room: int) -> Labels:
        point, following = np.empty((2, room), np.int32)
        cells = np.full([int(2 * self._reach / mesh.LABEL_CELL_MM) + 1] * 2, -1, np.int32)
        return Labels(point, np.empty((room, 4)), following, cells, -self._reach * (1 + 1j), np.zeros(1, int))

    @property
    def chosen(self) -> np.ndarray:
        """The indices of the soundings whose labels are placed."""
        return self.labels.point[: self.labels.placed[0]].astype(int)

    @property
    def failing(self) -> np.ndarray:
        """The source soundings that fail a test, shoalest first."""
        failing = np.flatnonzero(self.points.failing)
        return failing[np.argsort(self.soundings.depth[failing], kind="stable")]

    def losses(self, deep_penalty: float = DEEP_PENALTY) -> np.ndarray:
        """Return the loss at each probe, weighted by the area that it stands for."""
        probes = slice(self.soundings.probes)
        loss = mesh.loss.py_func(self.points.depth[probes], self.points.surface[probes], deep_penalty)  # type: ignore[attr-defined]
        return loss * self.soundings.probe_area_mm2

    def assurance(self) -> float:
        """Return the share of source soundings that are at least as deep as the chart suggests."""
        unassured = np.count_nonzero(self.points.surface > self.points.depth + TOLERANCE_M)
        return 1 - unassured / max(len(self.points.depth), 1)

    def offer(
        self,
        points: np.ndarray,
        cost: Any = 0.0,
        least_reward: Any = None,
        *,
        spacing_mm: float = 0.0,
        deep_penalty: float = DEEP_PENALTY,
    ) -> np.ndarray:
        """Return each point's reward in turn. With `least_reward`, those that earn it safely are chosen."""
        bounds = labels.bounds_of(self.soundings.xy[points], self.soundings.depth[points])
        candidates = Candidates(
            point=points.astype(np.int64),
            bounds=bounds + LABEL_GAP_MM * OUTWARD,
            cost=np.full(len(points), cost, float),
            least_reward=np.full(len(points), 0 if least_reward is None else least_reward, float),
            reward=np.empty(len(points)),
        )
        weights = Weights(
            spacing_mm=float(spacing_mm),
            crowding_mm=SOUNDING_DISTANCE_MM,
            crowding_cost=CROWDING_COST,
            probe_area_mm2=self.soundings.probe_area_mm2,
            deep_penalty=float(deep_penalty),
            adding=least_reward is not None,
        )
        mesh.score_candidates(self.mesh, self.points, self.labels, self.cavity, candidates, weights)
        return candidates.reward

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
            # A reward goes stale as neighbours are added.
            self.offer(
                points[best],
                cost[best],
                rewards[best] * (_FRESH_SHARE if remaining else 0),
                deep_penalty=deep_penalty,
            )
            points = points[rewards != -np.inf]
            cost = cost[rewards != -np.inf]


def _padded(values: np.ndarray, extra: int) -> np.ndarray:
    """Copy an array into one with `extra` unset rows after it."""
    padded = np.empty((len(values) + extra, *values.shape[1:]), values.dtype)
    padded[: len(values)] = values
    return padded
