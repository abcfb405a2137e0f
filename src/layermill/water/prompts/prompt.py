"""The user's marks: points, lines, boxes and polygons of water or not, and colours for the whole sheet."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import shapely
from numpy.typing import ArrayLike

#: The paper's labels for what is not water.
OTHER_LABELS = ("stamps", "lettering", "contours", "roads", "settlements")

Kind = Literal["point", "line", "box", "polygon", "colour", "cluster"]
#: The kinds that act on the whole sheet.
SHEET_WIDE = ("colour", "cluster")


@dataclass(frozen=True)
class Prompt:
    """A correction on a sheet. Make one with `point`, `line`, `box`, `polygon` or `colour_at`.

    Attributes
    ----------
    shape : shapely.Geometry
        Where it lies, in pixels (column, row).
    label : str
        ``'water'``, ``'not water'``, or a label that also rejects its ink everywhere: ``'stamps'``,
        ``'lettering'``, ``'contours'``, ``'roads'`` or ``'settlements'``.
    kind : {'point', 'line', 'box', 'polygon', 'colour', 'cluster'}
        The first four act where they lie. A colour prompt switches the ink under it on the whole sheet. A
        cluster prompt has no place, and switches the cluster of its `colour`.
    colour : str, optional
        A cluster's colour as if on white paper, as ``#rrggbb``.
    """

    shape: shapely.Geometry
    label: str = "water"
    kind: Kind = "point"
    colour: str | None = None

    @classmethod
    def point(cls, column: float, row: float, *, water: bool = True) -> "Prompt":
        """Mark a point.

        Parameters
        ----------
        column, row : float
            Its place in pixels.
        water : bool
            True adds the line under it, or fills the outline around it. False removes the branch, the lake
            or the wetland that it lies on.

        Returns
        -------
        Prompt
        """
        return cls(shapely.Point(column, row), _label(water))

    @classmethod
    def line(cls, vertices: ArrayLike, *, water: bool = True) -> "Prompt":
        """Mark a line.

        Parameters
        ----------
        vertices : array of (n, 2)
            Two or more (column, row) places on a printed line, in pixels.
        water : bool
            True traces the ink from each vertex to the next. False erases the water along the straight line.

        Returns
        -------
        Prompt
        """
        return cls(shapely.LineString(vertices), _label(water), "line")

    @classmethod
    def box(cls, left: float, top: float, right: float, bottom: float, *, water: bool = True) -> "Prompt":
        """Mark a box.

        Parameters
        ----------
        left, top, right, bottom : float
            Its sides in pixels.
        water : bool
            True adds, inside the box, the ink that it holds most of. False erases the box.

        Returns
        -------
        Prompt
        """
        return cls(shapely.box(left, top, right, bottom), _label(water), "box")

    @classmethod
    def polygon(cls, shape: shapely.Geometry, *, water: bool = True) -> "Prompt":
        """Mark a polygon.

        Parameters
        ----------
        shape : shapely.Geometry
            The polygon in pixels.
        water : bool
            True makes it water exactly as drawn. False erases it.

        Returns
        -------
        Prompt
        """
        return cls(shapely.make_valid(shape, method="structure"), _label(water), "polygon")

    @classmethod
    def colour_at(cls, column: float, row: float, *, water: bool = True) -> "Prompt":
        """Switch the ink at a point on or off, on the whole sheet.

        Parameters
        ----------
        column, row : float
            A place on the ink, in pixels. It may be in the legend.
        water : bool
            Whether that ink is water.

        Returns
        -------
        Prompt
        """
        return cls(shapely.Point(column, row), _label(water), "colour")

    @classmethod
    def of_colour(cls, colour: str, label: str) -> "Prompt":
        """Give a label to the cluster that has this `colour`, on any sheet."""
        return cls(shapely.Point(0, 0), label, "cluster", colour)

    @property
    def water(self) -> bool:
        """Whether this marks water."""
        return self.label == "water"

    @property
    def is_local(self) -> bool:
        """Whether this edits the water where it lies."""
        return self.kind not in SHEET_WIDE

    @property
    def names_ink(self) -> bool:
        """Whether this says something of an ink everywhere."""
        return self.kind in SHEET_WIDE or self.label in OTHER_LABELS


def _label(water: bool) -> str:
    return "water" if water else "not water"


def shapes_of(prompts: Sequence[Prompt], kinds: Sequence[Kind], *, water: bool) -> list[shapely.Geometry]:
    """Return the shapes of the prompts of some kinds that are marked water, or that are not."""
    return [prompt.shape for prompt in prompts if prompt.kind in kinds and prompt.water == water]
