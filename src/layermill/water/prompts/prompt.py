"""The user's corrections: points, boxes and polygons marked water or not, and clusters switched on or off."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import shapely

from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.tiles import Window
from layermill.report.figures import rgb_of
from layermill.water.sheet.ink import descreened
from layermill.water.sheet.measurement import Sheet, sample_windows
from layermill.water.sheet.palette import hex_colour

#: The paper's labels for what is not water.
OTHER_LABELS = ("stamps", "lettering", "contours", "roads", "settlements")

Kind = Literal["point", "box", "polygon", "cluster"]


@dataclass(frozen=True)
class Prompt:
    """A correction on a sheet. Make one with `point`, `box` or `polygon`.

    Attributes
    ----------
    shape : shapely.Geometry
        Where it lies, in pixels (column, row).
    label : str
        ``'water'``, ``'not water'``, or a label that rejects its ink everywhere: ``'stamps'``,
        ``'lettering'``, ``'contours'``, ``'roads'`` or ``'settlements'``.
    kind : {'point', 'box', 'polygon', 'cluster'}
        A point or a box stands for the ink under it. A polygon also says exactly where. A cluster prompt
        has no place, and switches the cluster of its `colour`.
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
            True takes the ink under it as water. False removes the connected water that it lies on.

        Returns
        -------
        Prompt
        """
        return cls(shapely.Point(column, row), _label(water))

    @classmethod
    def box(cls, left: float, top: float, right: float, bottom: float, *, water: bool = True) -> "Prompt":
        """Mark a box.

        Parameters
        ----------
        left, top, right, bottom : float
            Its sides in pixels.
        water : bool
            True takes the ink that it holds most of as water. False erases the box.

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
            True makes it water exactly as drawn, and takes its ink as water. False erases it.

        Returns
        -------
        Prompt
        """
        return cls(shapely.make_valid(shape, method="structure"), _label(water), "polygon")

    @classmethod
    def switch(cls, sheet: Sheet, index: int, *, water: bool) -> "Prompt":
        """Switch the cluster at `index` in a sheet's palette on or off. See also `Water.switched`."""
        return cls.of_colour(_colour_of(sheet, index), _label(water))

    @classmethod
    def of_colour(cls, colour: str, label: str) -> "Prompt":
        """Give a label to the cluster that has this `colour`, on any sheet."""
        return cls(shapely.Point(0, 0), label, "cluster", colour)

    @property
    def water(self) -> bool:
        """Whether this marks water."""
        return self.label == "water"


def _label(water: bool) -> str:
    return "water" if water else "not water"


def _colour_of(sheet: Sheet, index: int) -> str:
    return hex_colour(255 * sheet.palette.relative[index])


def shapes_of(prompts: Sequence[Prompt], kinds: Sequence[Kind], *, water: bool) -> list[shapely.Geometry]:
    """Return the shapes of the prompts of some kinds that are marked water, or that are not."""
    return [prompt.shape for prompt in prompts if prompt.kind in kinds and prompt.water == water]


def collection_of(prompts: Sequence[Prompt], kinds: Sequence[Kind], *, water: bool) -> shapely.Geometry:
    """Return `shapes_of` as one geometry, which may be empty."""
    return shapely.GeometryCollection(shapes_of(prompts, kinds, water=water))


def cluster_of(prompt: Prompt, sheet: Sheet) -> int | None:
    """Find the cluster that a prompt means: blue if there is much, else the most over-represented ink."""
    palette = sheet.palette
    if prompt.kind == "cluster":
        return palette.closest(rgb_of(str(prompt.colour)) / 255)
    counts = _clusters_under(prompt.shape.buffer(sheet.line_width if prompt.kind == "point" else 0.5), sheet)
    shares = counts / max(counts.sum(), 1)
    if shares[palette.blue].sum() > (0.25 if prompt.water else 0.5):
        return int(np.argmax(shares * palette.blue))
    is_paper = palette.bare | (palette.shares > 0.4)
    excess = np.where(is_paper, 0, shares - palette.shares)
    if prompt.kind == "point":  # on a line, its blurred edges outnumber its own colour
        excess *= np.linalg.norm(1 - palette.relative, axis=1) ** 2
    best = int(excess.argmax())
    return best if excess[best] > 0 and shares[best] > 0.03 else None


def _clusters_under(shape: shapely.Geometry, sheet: Sheet) -> np.ndarray:
    """How many pixels of each cluster lie under a shape. A large shape is sampled."""
    left, top, right, bottom = (int(bound) for bound in shape.bounds)
    bounds = Window(top, left, bottom, right).grown(3, sheet.grid.shape)
    inside = shape_mask([shape], sheet.grid.shape)
    counts = np.zeros(len(sheet.palette.shares))
    for window in sample_windows(bounds, side=256, count=16):
        rgb, _ = sheet.whole.planes(window)  # legends lie outside the frame
        clusters = sheet.palette.classify(descreened(rgb, sheet.line_width))
        counts += np.bincount(clusters[inside[window.slices]], minlength=len(counts))
    return counts


def water_clusters(prompts: Sequence[Prompt], sheet: Sheet, automatic: np.ndarray) -> np.ndarray:
    """Return which clusters are water: the `automatic` ones, changed by marks and then by switches."""
    palette = sheet.palette
    resolved = [(prompt, index) for prompt in prompts if (index := cluster_of(prompt, sheet)) is not None]
    marks = [(prompt, index) for prompt, index in resolved if prompt.kind != "cluster"]
    marked_water = {index for prompt, index in marks if prompt.water}
    water = automatic.copy()
    for index in marked_water:
        if not palette.blue[index]:
            water |= palette.same_ink(index)

    # Striking out one pond or marsh must not strike out the rivers that share its ink.
    water_is_not_blue = bool(marked_water) and not palette.blue[list(marked_water)].any()
    main_ink = set() if water_is_not_blue else {int(np.argmax(palette.shares * automatic))}
    spared = np.any([palette.same_ink(index) for index in main_ink | marked_water], axis=0)
    for prompt, index in marks:
        if prompt.label in OTHER_LABELS or (water_is_not_blue and prompt.kind == "point"):
            water &= spared | ~palette.same_ink(index)

    for prompt, index in resolved:
        if prompt.kind == "cluster":
            water[index] = prompt.water
    return water


def prompt_colours(prompts: Sequence[Prompt], sheet: Sheet) -> list[str]:
    """Return the colour that each prompt decided, or "" for a prompt that is only about its place."""
    water = water_clusters(prompts, sheet, sheet.palette.blue)

    def colour(prompt: Prompt) -> str:
        index = cluster_of(prompt, sheet)
        return "" if index is None or water[index] != prompt.water else _colour_of(sheet, index)

    return [prompt.colour or colour(prompt) for prompt in prompts]


def as_switches(prompts: Sequence[Prompt], sheet: Sheet) -> list[Prompt]:
    """Return what these prompts say about colours, as switches for another sheet."""
    decided = zip(prompts, prompt_colours(prompts, sheet), strict=True)
    return [Prompt.of_colour(colour, prompt.label) for prompt, colour in decided if colour]
