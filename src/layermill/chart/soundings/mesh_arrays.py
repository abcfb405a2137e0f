"""The arrays that the kernels of `mesh` work on."""

from typing import NamedTuple

import numpy as np

LARGEST_CAVITY = 4096
MOST_NEIGHBOURS = 48  # a sounding with more triangles than this stays where it is

#: The entries of `Mesh.sizes`.
VERTICES, TRIANGLES = range(2)
#: The kinds of point, each with a list of its own under every triangle.
PROBES, OTHERS = range(2)
#: The entries of a label's bounds.
LEFT, BOTTOM, RIGHT, TOP = range(4)
#: The columns of `Cavity.spokes`.
TO_START, TO_END = range(2)


class Mesh(NamedTuple):
    """Vertices and triangles, with room to grow. Far corners of infinite depth take in every point."""

    place: np.ndarray  # complex
    depth: np.ndarray
    printed: np.ndarray  # a sounding or danger, rather than a vertex of a line
    corners: np.ndarray  # (triangles, 3) vertices, anticlockwise
    neighbours: np.ndarray  # the triangle across each side, or -1
    constrained: np.ndarray  # whether each side lies on a breakline
    first: np.ndarray  # (triangles, 2): where its lists of probes and of other points start
    sizes: np.ndarray  # vertices and triangles in use


class Points(NamedTuple):
    """Source soundings. Probes are an even sample, on which rewards are computed; all are tested."""

    place: np.ndarray
    depth: np.ndarray
    floor: np.ndarray  # the least depth of its depth area
    kind: np.ndarray  # PROBES or OTHERS
    following: np.ndarray  # the next point in its triangle's list, or -1
    triangle: np.ndarray
    surface: np.ndarray  # the depth that the chart suggests here
    failing: np.ndarray  # whether it fails the triangle or the edge test


class Labels(NamedTuple):
    """The labels placed so far, filed in square cells."""

    point: np.ndarray
    bounds: np.ndarray
    following: np.ndarray  # the next label in its cell's list, or -1
    first: np.ndarray  # (rows, columns): where each cell's list starts
    corner: complex  # of the first cell
    placed: np.ndarray  # one number: how many there are


class Cavity(NamedTuple):
    """Work space: the triangles that a new vertex would replace, and the sides around them."""

    triangles: np.ndarray
    inside: np.ndarray  # whether each triangle of the mesh is one of them
    start: np.ndarray  # each side's vertices
    end: np.ndarray
    outer: np.ndarray  # the triangle beyond each side
    constrained: np.ndarray
    spokes: np.ndarray  # from the new vertex to each side's start and end
    waiting: np.ndarray  # the first point of each list that is to be filed anew


def new_cavity(mesh: Mesh) -> Cavity:
    """Allocate the work space for one mesh."""
    triangles, start, end, outer = np.empty((4, LARGEST_CAVITY + 2), np.int32)
    return Cavity(
        triangles,
        np.zeros(len(mesh.corners), bool),
        start,
        end,
        outer,
        np.empty(len(start), bool),
        np.empty((len(start), 2), complex),
        np.empty(2 * len(start), np.int32),
    )


class Candidates(NamedTuple):
    """Candidates in the order of trying. A reward is the loss saved, less `cost` and crowding."""

    point: np.ndarray
    bounds: np.ndarray
    cost: np.ndarray
    least_reward: np.ndarray
    reward: np.ndarray  # to be filled in


class Weights(NamedTuple):
    """How candidates are scored."""

    spacing_mm: float  # the least distance to any label; below -1, even an overlap is allowed
    crowding_mm: float  # T1, under which a neighbour costs
    crowding_cost: float
    probe_area_mm2: float  # the area that a probe stands for
    deep_penalty: float  # the extra weight of a surface that is too deep
    adding: bool  # whether to add candidates, or only score them


class Sites(NamedTuple):
    """The soundings that annealing may show, sorted into the square cells of a grid, row by row."""

    point: np.ndarray
    vertex: np.ndarray  # its own place in the mesh, whether it is shown or not
    bounds: np.ndarray  # of its label, with half the gap between labels
    cost: np.ndarray  # of showing it, apart from crowding
    spacing_mm: np.ndarray  # the distance that it would like to keep
    fixed: np.ndarray
    legible: np.ndarray  # the others are shown only to pass a test
    shown: np.ndarray
    cell: np.ndarray
    cell_start: np.ndarray  # the first site of each cell
    columns: int


class Pattern(NamedTuple):
    """What changes as sites are shown and hidden."""

    block: np.ndarray  # each site's square, in a grid as coarse as the widest spacing
    first: np.ndarray  # where each block's list of shown sites starts
    following: np.ndarray  # the next site in its block's list, or -1
    columns: int
    spare_triangles: np.ndarray  # a stack
    spares: np.ndarray  # one number: its height


class Ears(NamedTuple):
    """Work space: the triangles that close the hole which a vertex leaves."""

    corners: np.ndarray  # (ears, 3) sides of the star, at whose starts they lie
    onward: np.ndarray  # the next side that is not yet cut off
    outer: np.ndarray  # the triangle beyond each side, or the ear that has replaced it
    constrained: np.ndarray


def new_ears() -> Ears:
    """Allocate the work space for one pattern."""
    onward, outer = np.empty((2, MOST_NEIGHBOURS), np.int32)
    return Ears(np.empty((MOST_NEIGHBOURS, 3), np.int32), onward, outer, np.empty(MOST_NEIGHBOURS, bool))


class Prices(NamedTuple):
    """The terms of the energy that annealing lowers."""

    error: np.ndarray  # of each metre by which the chart misstates a probe
    unassured: float  # of a probe that is shoaler than the chart suggests
    failing: float  # of a source sounding that fails a test
    crowding: float  # of two soundings in one place
    temperature: float
