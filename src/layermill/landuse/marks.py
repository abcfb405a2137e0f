"""Labels as a sequence of strokes, in which a later one covers an earlier one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

_HAIR_PX = 0.01


class Mark(NamedTuple):
    """A shape in pixel coordinates and its class. With no class, it erases the marks under it."""

    shape: shapely.Geometry
    name: str | None


def uncovered(marks: Sequence[Mark]) -> list[Mark]:
    """What is left of each mark once the later ones, erasures too, are cut out of it."""
    shapes = np.array([mark.shape for mark in marks], object)
    earlier, later = shapely.STRtree(shapes).query(shapes, "intersects")
    for at, cover in zip(earlier[earlier < later], later[earlier < later], strict=True):
        shapes[at] -= marks[cover].shape
    return [
        Mark(shape, mark.name) for shape, mark in zip(shapes, marks, strict=True) if mark.name and shape.area
    ]


def changes(before: Sequence[Mark], after: Sequence[Mark]) -> list[Mark]:
    """The marks that turn one set of labels into another: erasures, then what is new."""
    old, new = set(before), set(after)
    # A trip through map coordinates shifts edges by a hair, which must leave no sliver behind.
    gone = [Mark(mark.shape.buffer(_HAIR_PX, join_style="mitre"), None) for mark in before if mark not in new]
    return [*gone, *(mark for mark in after if mark not in old)]
