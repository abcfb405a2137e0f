"""Arrange soundings by simulated annealing: true to the seabed, shoal-biased, and evenly spread.

The energy sums the chart's error at each probe, a price for each probe that is unassured or fails a test,
and a soft repulsion between soundings, whose reach grows with depth. Each sounding earns a bounty, so
soundings fill every blank until they push against each other. The random numbers have a fixed seed.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from layermill.chart.render import labels
from layermill.chart.soundings import moves
from layermill.chart.soundings.candidates import Soundings
from layermill.chart.soundings.mesh_arrays import (
    EAR,
    RIM_SIDE,
    SITE,
    FineGrid,
    Labels,
    Prices,
    label_fields,
    records,
)
from layermill.chart.soundings.selection import LABEL_GAP_MM, Selection
from layermill.chart.source.geometry import OUTWARD, as_complex

#: The distance that soundings would like to keep: at the least, at the sheet's median depth, at the most.
SPACINGS_MM = (8.0, 11.0, 16.0)

# Energies are in mm² of chart times the share of the depth by which it is wrong. They are set by hand, and
# benchmarks/chart holds them to their purpose.
# Where the source has few soundings, each says much about the seabed. Where it has many, others nearby say
# the same, and an even pattern costs little. These three are for few and for many.
_SOUNDINGS_PER_MM2 = (0.3, 2.0)
_BOUNTY = (0.5, 2.0)
_CROWDING = (0.7, 8.0)
_ILLEGIBLE = 12.0
_DEAREST_UNASSURED = 0.06  # for each mm²
_FAILING = (3.0, 100.0)  # in the first sweep and in the last
_TEMPERATURE = (0.4, 0.02)  # likewise, as a share of the bounty
_SWEEPS = 24
_MENDING_SWEEPS = 6
_MENDING_ROUNDS = 4
_MENDING_MM = 9.0  # how far from a failure soundings may move to mend it
_OFFERED_SHARE = 0.1

_OPENING = 0.3  # the spacing grows with this power of the depth
_DEPTH_OFFSET_M = 2  # keeps a ratio of depths finite near the datum
_CELL_MM = 3.0
_OFFER_MM2 = 25.0  # each sweep offers one new sounding for this much water


class _Grid(NamedTuple):
    """Square cells, numbered row by row, with an empty one beyond every side."""

    cell: np.ndarray
    columns: int
    size: int

    @classmethod
    def of(cls, xy: np.ndarray, side_mm: float) -> "_Grid":
        column, row = ((xy - xy.min(axis=0)) // side_mm).astype(np.int64).T + 1
        columns = int(column.max()) + 2
        return cls(row * columns + column, columns, columns * (int(row.max()) + 2))


class Annealing:
    """A selection being rearranged. The outcome may still fail a few tests, so it must be repaired.

    Parameters
    ----------
    selection : Selection
        Where to start. It must be newly made, and is of no other use afterwards.
    required : ndarray
        The soundings that must stay.
    """

    def __init__(self, selection: Selection, required: np.ndarray) -> None:
        self.selection = selection
        soundings = selection.soundings
        density = len(soundings.depth) / soundings.seabed.water.area
        self.bounty = float(np.interp(density, _SOUNDINGS_PER_MM2, _BOUNTY))
        self.crowding = float(np.interp(density, _SOUNDINGS_PER_MM2, _CROWDING))
        self.error = _price_of_error(soundings)
        self.sites, self.grid = _sites(selection, required, self.bounty)
        self.points = self.sites.rows["point"].copy()
        self.star = np.empty(moves.MOST_NEIGHBOURS, RIM_SIDE)
        self.ears = np.empty(moves.MOST_NEIGHBOURS, EAR)
        self.rng = np.random.default_rng(0)

    def arrange(self, assurance: float) -> np.ndarray:
        """Rearrange the whole sheet, aiming at this share of assured probes. Returns the soundings chosen."""
        sites = self.sites.rows
        soundings = self.selection.soundings
        legible = np.flatnonzero(sites["legible"])
        offers = min(len(legible), int(soundings.seabed.water.area / _OFFER_MM2) + 1)
        dearest = _DEAREST_UNASSURED * soundings.probe_area_mm2
        unassured = dearest * (self.selection.assurance() < assurance)
        schedule = zip(np.geomspace(*_FAILING, _SWEEPS), np.geomspace(*_TEMPERATURE, _SWEEPS), strict=True)
        for failing, temperature in schedule:
            prices = Prices(self.error, unassured, failing, self.crowding, self.bounty * temperature)
            self._sweep(prices, np.sort(self.rng.choice(legible, offers)), np.arange(len(sites)))
            is_short = self.selection.assurance() < assurance
            unassured = min(dearest, unassured + dearest / 4) if is_short else 0.7 * unassured
        return self.points[sites["shown"]]

    def mend(self) -> np.ndarray:
        """Rearrange only around the source soundings that fail a test. Returns the soundings chosen."""
        sites = self.sites.rows
        xy = self.selection.soundings.xy
        tree = cKDTree(xy[self.points], balanced_tree=False)
        # The price of failing rises and falls, which lets a knot of soundings come loose.
        for failing in np.tile(np.geomspace(*_FAILING, _MENDING_SWEEPS), _MENDING_ROUNDS):
            failures = xy[self.selection.standings["failing"]]
            if not len(failures):
                break
            near = np.unique(np.concatenate(tree.query_ball_point(failures, _MENDING_MM))).astype(np.int64)
            prices = Prices(self.error, 0.0, failing, self.crowding, self.bounty * _TEMPERATURE[-1])
            offered = near[sites["legible"][near] & (self.rng.random(len(near)) < _OFFERED_SHARE)]
            self._sweep(prices, offered, near)
        return self.points[sites["shown"]]

    def _sweep(self, prices: Prices, offered: np.ndarray, within: np.ndarray) -> None:
        """Offer some sites, and those that fail a test. Then exchange the shown ones among `within`."""
        selection = self.selection
        rows = self.sites.rows
        state = (selection.mesh, self.sites, self.grid, selection.cavity, self.star, self.ears)
        unsafe = np.flatnonzero(np.isin(self.points, np.flatnonzero(selection.standings["failing"])))
        moves.sweep(*state, prices, self.rng, np.append(offered, unsafe), within[:0])
        turns = within[rows["shown"][within] & ~rows["fixed"][within]]
        moves.sweep(*state, prices, self.rng, offered[:0], turns)


def spacing_of(soundings: Soundings, points: np.ndarray) -> np.ndarray:
    """Return the distance in millimetres that each sounding would like to keep from its neighbours."""
    least, usual, most = SPACINGS_MM
    return np.clip(usual * _relative_depth(soundings, points) ** _OPENING, least, most)


def _relative_depth(soundings: Soundings, points: np.ndarray) -> np.ndarray:
    median = np.median(np.abs(soundings.depth[: soundings.probes]))
    return (np.abs(soundings.depth[points]) + _DEPTH_OFFSET_M) / (median + _DEPTH_OFFSET_M)


def _price_of_error(soundings: Soundings) -> np.ndarray:
    """Price a metre's error at each probe, halfway between a share of its own depth and of the median."""
    probes = np.arange(soundings.probes)
    own_m = np.abs(soundings.depth[probes]) + _DEPTH_OFFSET_M
    return soundings.probe_area_mm2 * np.sqrt(_relative_depth(soundings, probes)) / own_m


def _sites(selection: Selection, required: np.ndarray, bounty: float) -> tuple[Labels, FineGrid]:
    """List the chosen soundings and the probes that agree with their areas, sorted into a fine grid."""
    soundings = selection.soundings
    candidates, candidate_cost = selection.candidates
    point = np.union1d(np.flatnonzero(selection.constraints.agrees[: soundings.probes]), selection.chosen)
    fine = _Grid.of(soundings.xy[point], _CELL_MM)
    order = np.argsort(fine.cell, kind="stable")
    cost = np.full(len(point), _ILLEGIBLE)
    cost[np.searchsorted(point, candidates)] = candidate_cost
    vertex = _vertices(selection, point)
    point = point[order]
    xy = soundings.xy[point]
    coarse = _Grid.of(xy, SPACINGS_MM[-1])
    bounds = labels.bounds_of(xy, soundings.depth[point]) + LABEL_GAP_MM / 2 * OUTWARD
    rows = records(
        SITE,
        len(point),
        **label_fields(point, as_complex(xy), bounds),
        cell=coarse.cell,
        cost=cost[order] - bounty,
        vertex=vertex[order],
        spare_triangles=selection.sizes.triangles + np.arange(2 * len(point)).reshape(-1, 2),
        fine_cell=fine.cell[order],
        spacing_mm=spacing_of(soundings, point),
        fixed=np.isin(point, required) | (point >= soundings.probes),  # only probes are filed in the mesh
        legible=np.isin(point, candidates),
        shown=np.isin(point, selection.chosen),
    )
    sites = Labels.of(rows, np.flatnonzero(rows["shown"]), coarse.size, coarse.columns)
    first = np.cumsum(np.bincount(fine.cell + 1, minlength=fine.size + 2), dtype=np.int32)
    return sites, FineGrid(first, fine.columns)


def _vertices(selection: Selection, points: np.ndarray) -> np.ndarray:
    """Return a vertex for each of these sorted points: the one that it has, or else an unused one."""
    vertex = selection.sizes.vertices + np.arange(len(points))
    vertices = selection.mesh.vertices
    vertices["place"][vertex] = as_complex(selection.soundings.xy[points])
    vertices["depth"][vertex] = selection.soundings.depth[points]
    vertices["printed"][vertex] = True
    in_use = np.flatnonzero(selection.vertex_point >= 0)
    vertex[np.searchsorted(points, selection.vertex_point[in_use])] = in_use
    return vertex
