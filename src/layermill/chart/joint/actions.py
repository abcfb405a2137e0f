"""The joint process: around each bend, the five actions on soundings and contours, until the best is to stop.

Bends that lie far apart take their steps together, so that one triangulation scores an action at all of them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import cKDTree

from layermill.chart.joint.bends import Bend, EditableContours
from layermill.chart.soundings.candidates import Constraints, Soundings
from layermill.chart.soundings.selection import CROWDING_COST, SOUNDING_DISTANCE_MM, Selection
from layermill.chart.source.geometry import thin_by_distance
from layermill.gis.parallel.pool import parallel_calls, parallel_map

REACH_MM = 4.0  # the paper's distance within which a sounding serves a bend
APART_MM = 2.5 * REACH_MM
WATER_COST = 1.0  # for each mm² handed to a shoaler band
LOGIC_COST = 1.0  # of a move that is impossible, or that makes a sounding fail a test
STEPS = 4

_LEAST_GAIN = 1e-3  # an action must beat stopping by this much


class Action(IntEnum):
    """The paper's five actions, in the order of the value network's outputs."""

    SELECT = 0
    DROP = 1
    REMOVE_BEND = 2
    REMOVE_VERTEX = 3
    STOP = 4


@dataclass(frozen=True)
class Move:
    """What one action would do at each bend. A sounding of -1 is none."""

    possible: np.ndarray
    added: np.ndarray
    dropped: np.ndarray
    cuts: list[np.ndarray]
    water_mm2: np.ndarray

    def applied(self, chosen: np.ndarray, where: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The soundings chosen after this move is made at some bends, and the vertices that it takes out."""
        chosen = np.union1d(np.setdiff1d(chosen, self.dropped[where]), self.added[where])
        cuts = [self.cuts[at] for at in np.flatnonzero(where)]
        return chosen[chosen >= 0], np.concatenate([np.empty(0, int), *cuts])


class _Nearest(NamedTuple):
    """The nearest bend to each probe."""

    distance_mm: np.ndarray
    bend: np.ndarray


@dataclass
class Step:
    """The state at some bends, and the moves open to each."""

    soundings: Soundings
    constraints: Constraints
    contours: EditableContours
    chosen: np.ndarray
    required: np.ndarray
    bends: list[Bend]

    @cached_property
    def centres(self) -> np.ndarray:
        """The apex of each bend, on the sheet."""
        return self.contours.xy[[bend.apex for bend in self.bends]]

    @cached_property
    def selection(self) -> Selection:
        """The chosen soundings, under this state's constraints."""
        return Selection(self.constraints, self.chosen, thorough=False)

    @cached_property
    def _nearest_bend(self) -> cKDTree:
        return cKDTree(self.centres)

    @cached_property
    def _probe_bend(self) -> _Nearest:
        return _Nearest(*self._nearest_bend.query(self.soundings.xy[: self.soundings.probes]))

    @cached_property
    def _offers(self) -> tuple[np.ndarray, np.ndarray]:
        """The probes near a bend that are worth choosing if no contour is in the way, and their gains."""
        near = np.flatnonzero(
            (self._probe_bend.distance_mm < REACH_MM) & self.constraints.agrees[: self.soundings.probes]
        )
        gains = self.selection.offer(near)
        return near[gains > 0], gains[gains > 0]

    def _best_offers(self, constraints: Constraints, allowed: np.ndarray) -> np.ndarray:
        """Return each bend's most rewarding sounding among the `allowed` ones of `_offers`, or -1."""
        points, gains = (values[allowed] for values in self._offers)
        best = np.full(len(self.bends), -1)
        order = points[np.argsort(gains - constraints.cost(points), kind="stable")]
        best[self._probe_bend.bend[order]] = order
        return best

    @cached_property
    def moves(self) -> list[Move]:
        """One for each action but STOP."""
        count = len(self.bends)
        none = np.full(count, -1)
        idle = Move(np.zeros(count, bool), none, none, [np.empty(0, int)] * count, np.zeros(count))
        cuts = [cut(bend) for cut in (self.contours.whole, self.contours.one) for bend in self.bends]
        (useful, _), patches = parallel_calls(lambda: self._offers, lambda: self.contours.patches(cuts))
        cutting = []
        for part in (slice(count), slice(count, None)):  # whole bends, then single vertices
            possible = ~shapely.is_missing(patches[part])
            water_mm2 = np.nan_to_num(shapely.area(patches[part]))
            cutting.append(replace(idle, possible=possible, cuts=cuts[part], water_mm2=water_mm2))
        afters = [self._constraints_without(move.applied(self.chosen, move.possible)[1]) for move in cutting]
        legible, *legible_after = parallel_map(lambda each: each.legible(useful), [self.constraints, *afters])
        added = self._best_offers(self.constraints, legible)
        dropped = self._nearest_optional()
        moves = [
            replace(idle, possible=added >= 0, added=added),
            replace(idle, possible=dropped >= 0, dropped=dropped),
        ]
        for move, after, now_legible in zip(cutting, afters, legible_after, strict=True):
            # The contour gives way: a sounding for which the cut makes room is part of the move.
            moves.append(replace(move, added=self._best_offers(after, now_legible & ~legible)))
        return moves

    def _nearest_optional(self) -> np.ndarray:
        """Return the sounding that each bend could drop, or -1."""
        optional = np.setdiff1d(self.chosen, self.required)
        if not len(optional):
            return np.full(len(self.bends), -1)
        distance, nearest = cKDTree(self.soundings.xy[optional]).query(self.centres)
        return np.where(distance < REACH_MM, optional[nearest], -1)

    @property
    def possible(self) -> np.ndarray:
        """Whether each action is open at each bend, as a (bends, 5) array."""
        return np.column_stack([*(move.possible for move in self.moves), np.ones(len(self.bends), bool)])

    def _constraints_without(self, vertices: np.ndarray) -> Constraints:
        return (
            replace(self.constraints, lines=self.contours.lines(vertices))
            if len(vertices)
            else self.constraints
        )

    def _after(self, move: Move) -> Selection:
        """The selection once this move is made wherever it is possible."""
        chosen, cut = move.applied(self.chosen, move.possible)
        return Selection(self._constraints_without(cut), chosen, thorough=False)

    def _per_bend(self, values: np.ndarray, bend: np.ndarray) -> np.ndarray:
        return np.bincount(bend, values, len(self.bends))

    def _clutter(self, chosen: np.ndarray, constraints: Constraints) -> np.ndarray:
        """What the soundings around each bend cost, for being within T1 of each other or T2 of a contour."""
        xy = self.soundings.xy[chosen]
        cost = constraints.cost(chosen)
        pairs = cKDTree(xy).query_pairs(SOUNDING_DISTANCE_MM, output_type="ndarray")
        crowding = 1 - np.hypot(*(xy[pairs[:, 0]] - xy[pairs[:, 1]]).T) / SOUNDING_DISTANCE_MM
        places = np.vstack([xy, xy[pairs].mean(axis=1)])
        return self._per_bend(
            np.append(cost, CROWDING_COST * crowding / 2), self._nearest_bend.query(places)[1]
        )

    def rewards(self) -> np.ndarray:
        """(bends, 5): the feedback channel. Accuracy plus legibility plus logic, squeezed into -1 to 1."""
        rewards = np.zeros((len(self.bends), len(Action)))
        losses = self.selection.losses()
        clutter = self._clutter(self.chosen, self.constraints)

        def reward(move: Move) -> np.ndarray:
            after = self._after(move)
            gained = self._per_bend(losses - after.losses(), self._probe_bend.bend)
            accuracy = gained - WATER_COST * move.water_mm2
            legibility = clutter - self._clutter(after.chosen, after.constraints)
            broken = after.standings["failing"] & ~self.selection.standings["failing"]
            is_broken = self._per_bend(broken, self._probe_bend.bend) > 0
            return np.where(is_broken, -LOGIC_COST, np.tanh(accuracy + legibility))

        actions = [action for action, move in enumerate(self.moves) if move.possible.any()]
        earned = parallel_map(reward, [self.moves[action] for action in actions])
        for action, own in zip(actions, earned, strict=True):
            rewards[:, action] = own
        return np.where(self.possible, rewards, -LOGIC_COST)


#: Gives the (bends, 5) values by which actions are chosen.
Policy = Callable[[Step], np.ndarray]


def optimise(
    selection: Selection, required: np.ndarray, contours: EditableContours, policy: Policy, steps: int = STEPS
) -> np.ndarray:
    """Take the best action at bend after bend, changing `contours`. Returns the soundings then chosen."""
    soundings = selection.soundings
    chosen = selection.chosen
    # The coast only bounds triangles here, so its detail is not needed.
    constraints = replace(selection.constraints, coast=shapely.simplify(selection.constraints.coast, 0.3))
    waiting = sorted(contours.bends(), key=lambda bend: -bend.area_mm2)
    for _ in range(steps if waiting and soundings.probes else 0):
        turn = list(thin_by_distance(contours.xy[[bend.apex for bend in waiting]], APART_MM))
        step = Step(soundings, constraints, contours, chosen, required, [waiting[at] for at in turn])
        values = np.where(step.possible, policy(step), -np.inf)
        actions = np.where(
            values.max(axis=1) > values[:, Action.STOP] + _LEAST_GAIN, values.argmax(axis=1), Action.STOP
        )
        for action, move in enumerate(step.moves):
            chosen, cut = move.applied(chosen, actions == action)
            contours.alive[cut] = False
        constraints = replace(constraints, lines=contours.lines())
        stopped = {at for at, action in zip(turn, actions, strict=True) if action == Action.STOP}
        if not (waiting := [bend for at, bend in enumerate(waiting) if at not in stopped]):
            break
    return chosen
