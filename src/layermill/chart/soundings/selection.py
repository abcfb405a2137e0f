"""Shoal-biased selection of soundings among given contours. No step makes a source sounding fail a test."""

from typing import Any

import numpy as np

from layermill.chart.render import labels
from layermill.chart.soundings import mesh
from layermill.chart.soundings.candidates import Constraints
from layermill.chart.soundings.mesh_arrays import (
    CANDIDATE,
    LARGEST_CAVITY,
    NONE,
    RIM_SIDE,
    STANDING,
    TRIANGLE,
    VERTEX,
    Labels,
    Mesh,
    Sizes,
    Weights,
    label_fields,
    records,
)
from layermill.chart.source.depths import TOLERANCE_M
from layermill.chart.source.geometry import (
    OUTWARD,
    as_complex,
)
from layermill.chart.source.triangulation import triangulate
from layermill.gis.parallel.pool import parallel_map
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
        room = len(chosen) + min(count, 2 * soundings.probes + 1000)
        self.standings = np.empty(count if thorough else soundings.probes, STANDING)
        self._triangulate(chosen, room)
        self._file_points()
        self.cavity = np.empty(LARGEST_CAVITY + 2, RIM_SIDE)
        self._reach_mm = soundings.reach_mm + 3 * mesh.LABEL_CELL_MM
        self._columns = int(2 * self._reach_mm / mesh.LABEL_CELL_MM) + 1
        rows = records(CANDIDATE, room, **self._label_fields(chosen, 0.0))
        self.labels = Labels.of(rows, np.arange(len(chosen)), self._columns**2, self._columns)

    def _triangulate(self, chosen: np.ndarray, room: int) -> None:
        """Make a mesh with room for more vertices, and find the sounding at each vertex, or -1."""
        danger_xy, danger_depth = self.soundings.dangers
        xy = np.vstack([self.soundings.xy[chosen], danger_xy])
        depth = np.append(self.soundings.depth[chosen], danger_depth)
        made = triangulate(xy, depth, *self.constraints.breaklines, framed=True)
        is_printed = (made.origin >= 0) & (made.origin < len(xy))
        is_sounding = is_printed & (made.origin < len(chosen))
        self.vertex_point = np.append(chosen, -1)[np.where(is_sounding, made.origin, -1)]
        self.sizes = Sizes(len(made.xy), len(made.corners), len(chosen))
        vertices = records(
            VERTEX, len(made.xy) + room + 1, place=as_complex(made.xy), depth=made.depth, printed=is_printed
        )
        triangles = records(
            TRIANGLE,
            len(made.corners) + 2 * room,
            corners=made.corners,
            neighbours=made.neighbours,
            constrained=made.constrained,
            first=np.full((len(made.corners), 2), NONE),
        )
        self.mesh = Mesh(vertices, triangles, self.constraints.points, self.standings, self.soundings.probes)

    def _file_points(self) -> None:
        def locate(walk: slice) -> None:
            mesh.locate_points(self.mesh, walk.start, walk.stop)

        list(parallel_map(locate, spans(len(self.standings), _POINTS_A_WALK)))
        mesh.file_points(self.mesh)

    def _label_fields(self, points: np.ndarray, gap_mm: float) -> dict[str, np.ndarray]:
        xy = self.soundings.xy[points]
        bounds = labels.bounds_of(xy, self.soundings.depth[points]) + gap_mm * OUTWARD
        column, row = ((xy + self._reach_mm) / mesh.LABEL_CELL_MM).astype(int).T
        return label_fields(points, as_complex(xy), bounds) | {"cell": row * self._columns + column}

    @property
    def chosen(self) -> np.ndarray:
        """The indices of the soundings whose labels are placed."""
        return self.labels.rows["point"][: self.sizes.labels].astype(int)

    @property
    def failing(self) -> np.ndarray:
        """The source soundings that fail a test, shoalest first."""
        failing = np.flatnonzero(self.standings["failing"])
        return failing[np.argsort(self.soundings.depth[failing], kind="stable")]

    def losses(self, deep_penalty: float = DEEP_PENALTY) -> np.ndarray:
        """Return the loss at each probe, weighted by the area that it stands for."""
        probes = slice(self.soundings.probes)
        surface = self.standings["surface"][probes]
        loss = mesh.loss.py_func(self.soundings.depth[probes], surface, deep_penalty)  # type: ignore[attr-defined]
        return loss * self.soundings.probe_area_mm2

    def assurance(self) -> float:
        """Return the share of the tested soundings that are at least as deep as the chart suggests."""
        surface = self.standings["surface"]
        unassured = np.count_nonzero(surface > self.soundings.depth[: len(surface)] + TOLERANCE_M)
        return 1 - unassured / max(len(surface), 1)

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
        candidates = records(
            CANDIDATE,
            len(points),
            **self._label_fields(points, LABEL_GAP_MM),
            cost=cost,
            least_reward=0.0 if least_reward is None else least_reward,
        )
        weights = Weights(
            spacing_mm=float(spacing_mm),
            crowding_mm=SOUNDING_DISTANCE_MM,
            crowding_cost=CROWDING_COST,
            probe_area_mm2=self.soundings.probe_area_mm2,
            deep_penalty=float(deep_penalty),
            adding=least_reward is not None,
        )
        added = mesh.score_candidates(self.mesh, self.labels, self.sizes, self.cavity, candidates, weights)
        vertices, triangles, placed = self.sizes
        self.sizes = Sizes(vertices + added, triangles + 2 * added, placed + added)
        return candidates["reward"]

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
