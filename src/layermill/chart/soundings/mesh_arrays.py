"""The arrays that the kernels of `mesh` work on."""

from typing import NamedTuple

import numpy as np

LARGEST_CAVITY = 4096


class Mesh(NamedTuple):
    """Vertices and triangles, with room to grow. Far corners of infinite depth take in every point."""

    place: np.ndarray  # complex
    depth: np.ndarray
    printed: np.ndarray  # a sounding or danger, rather than a vertex of a line
    corners: np.ndarray
    beside: np.ndarray
    constrained: np.ndarray
    first: np.ndarray  # (triangles, 2): where its lists of probes and of other points start
    sizes: np.ndarray  # vertices and triangles in use


class Points(NamedTuple):
    """Source soundings. Probes are an even sample, on which rewards are computed; all are tested."""

    place: np.ndarray
    depth: np.ndarray
    floor: np.ndarray  # the least depth of its depth area
    kind: np.ndarray
    following: np.ndarray
    triangle: np.ndarray
    surface: np.ndarray  # the depth that the chart suggests here
    failing: np.ndarray


class Labels(NamedTuple):
    """The labels placed so far, filed in square cells."""

    point: np.ndarray
    bounds: np.ndarray
    following: np.ndarray
    first: np.ndarray
    corner: complex
    placed: np.ndarray  # one number: how many there are


class Cavity(NamedTuple):
    """Work space: the triangles that a new vertex would replace, and the sides around them."""

    triangles: np.ndarray
    inside: np.ndarray
    start: np.ndarray
    end: np.ndarray
    outer: np.ndarray
    constrained: np.ndarray
    spokes: np.ndarray  # from the new vertex to each side's start and end


def new_cavity(mesh: Mesh) -> Cavity:
    triangles, start, end, outer = np.empty((4, LARGEST_CAVITY + 2), np.int32)
    return Cavity(
        triangles,
        np.zeros(len(mesh.corners), bool),
        start,
        end,
        outer,
        np.empty(len(start), bool),
        np.empty((len(start), 2), complex),
    )


class Candidates(NamedTuple):
    """Candidates in the order of trying. A reward is the loss saved, less `cost` and crowding."""

    point: np.ndarray
    bounds: np.ndarray
    cost: np.ndarray
    least_reward: np.ndarray


class Weights(NamedTuple):
    spacing_mm: float  # the least distance to any label; below -1, even an overlap is allowed
    crowding_mm: float  # T1, under which a neighbour costs
    crowding_cost: float
    worth: float  # the area that a probe stands for
    deep_penalty: float
    adding: bool
