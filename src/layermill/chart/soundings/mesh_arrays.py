"""The arrays that the kernels of `mesh` and `moves` work on.

They are arrays of records. The time to compile a kernel grows with the number of arrays that it is handed.
"""

from typing import Any, NamedTuple

import numpy as np

#: One row of an array of records.
Record = Any

NONE = -1
LARGEST_CAVITY = 4096

#: The kinds of point, each with a list of its own under every triangle.
PROBES, OTHERS = range(2)


def _record(**fields: Any) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


VERTEX = _record(
    place=complex,
    depth=float,
    printed=bool,  # a sounding or danger, rather than a vertex of a line
)

TRIANGLE = _record(
    corners=(np.int32, 3),  # vertices, anticlockwise
    neighbours=(np.int32, 3),  # the triangle across each side, or NONE
    first=(np.int64, 2),  # where its lists of probes and of other points start
    constrained=(np.uint8, 3),  # whether each side lies on a breakline
    in_cavity=bool,
)

POINT = _record(
    place=complex,
    depth=float,
    floor=float,  # the least depth of its depth area
)

#: How a point stands in the mesh.
STANDING = _record(
    surface=float,  # the depth that the chart suggests here
    triangle=np.int32,
    following=np.int32,  # the next point in its triangle's list, or NONE
    failing=bool,  # whether it fails the triangle or the edge test
)


class Mesh(NamedTuple):
    """A triangulation with room to grow. Far corners of infinite depth take in every source sounding."""

    vertices: np.ndarray
    triangles: np.ndarray
    points: np.ndarray  # the source soundings
    standings: np.ndarray  # of the first points, which are those tested
    probes: int  # this many of the first points are an even sample, on which rewards are computed


#: Work space. A cavity is an array of these: the triangles that go with or for a vertex, and their rim.
RIM_SIDE = _record(
    triangle=np.int64,
    start=np.int64,  # the side's vertices
    end=np.int64,
    to_start=complex,  # from the vertex in the middle
    to_end=complex,
    outer=np.int64,  # the triangle beyond
    waiting=(np.int64, 2),  # the first point of each list that is to be filed anew
    constrained=bool,
)

#: Work space: the triangles that close the hole which a vertex leaves, and that hole's shrinking rim.
EAR = _record(
    corners=(np.int64, 3),  # sides of the rim, at whose starts they lie
    onward=np.int64,  # the next side that is not yet cut off
    outer=np.int64,  # the triangle beyond a side, or the ear that has replaced it
    constrained=bool,
)

_LABEL_FIELDS = {
    "point": np.int64,
    "place": complex,
    "left": float,
    "bottom": float,
    "right": float,
    "top": float,
    "cell": np.int64,  # in a grid as coarse as the greatest distance at which labels matter to each other
    "following": np.int64,  # the next shown label in its cell's list, or NONE
    "cost": float,  # of showing it, apart from crowding
}

#: A sounding on offer. Its reward is the loss saved, less its cost and crowding.
CANDIDATE = _record(**_LABEL_FIELDS, least_reward=float, reward=float)

#: A sounding that annealing may show.
SITE = _record(
    **_LABEL_FIELDS,
    vertex=np.int64,  # its own place in the mesh, whether it is shown or not
    spare_triangles=(np.int32, 2),  # while it is hidden
    fine_cell=np.int64,
    spacing_mm=float,  # the distance that it would like to keep
    fixed=bool,
    legible=bool,  # the others are shown only to pass a test
    shown=bool,
)


class Labels(NamedTuple):
    """Candidates or sites, of which those shown are listed under square cells, numbered row by row."""

    rows: np.ndarray
    first: np.ndarray  # where each cell's list starts
    columns: int

    @classmethod
    def of(cls, rows: np.ndarray, shown: np.ndarray, cells: int, columns: int) -> "Labels":
        """List the `shown` rows, given by their rising indices, with the last of each cell first."""
        shown = shown[np.argsort(rows["cell"][shown], kind="stable")]
        cell = rows["cell"][shown]
        rows["following"][shown] = np.where(np.diff(cell, prepend=NONE), NONE, np.roll(shown, 1))
        first = np.full(cells, NONE, np.int32)
        is_last = np.diff(cell, append=NONE) != 0
        first[cell[is_last]] = shown[is_last]
        return cls(rows, first, columns)


class FineGrid(NamedTuple):
    """The square cells into which sites are sorted, row by row."""

    first: np.ndarray  # the first site of each cell
    columns: int


class Sizes(NamedTuple):
    """How much of a mesh and of its labels is in use."""

    vertices: int
    triangles: int
    labels: int


class Weights(NamedTuple):
    """How candidates are scored."""

    spacing_mm: float  # the least distance to any label; below -1, even an overlap is allowed
    crowding_mm: float  # T1, under which a neighbour costs
    crowding_cost: float
    probe_area_mm2: float  # the area that a probe stands for
    deep_penalty: float  # the extra weight of a surface that is too deep
    adding: bool  # whether to add candidates, or only score them


class Prices(NamedTuple):
    """The terms of the energy that annealing lowers."""

    error: np.ndarray  # of each metre by which the chart misstates a probe
    unassured: float  # of a probe that is shoaler than the chart suggests
    failing: float  # of a source sounding that fails a test
    crowding: float  # of two soundings in one place
    temperature: float


def records(dtype: np.dtype, count: int, **fields: np.ndarray | float) -> np.ndarray:
    """Make `count` records. Arrays fill the first of them, and whatever is not given is zero."""
    made = np.zeros(count, dtype)
    for name, values in fields.items():
        made[name][: len(values) if isinstance(values, np.ndarray) else count] = values
    return made


def label_fields(point: np.ndarray, place: np.ndarray, bounds: np.ndarray) -> dict[str, np.ndarray]:
    """Name the fields of candidates or sites that say where they are. `bounds` has a row for each."""
    sides = dict(zip(("left", "bottom", "right", "top"), bounds.T, strict=True))
    return {"point": point, "place": place, **sides}
