"""The part of a scan around a prompt, and how much each of its pixels looks like a given printed line."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import shapely

from layermill.gis.ops.components import label_array
from layermill.gis.ops.polygonize import polygonize
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.tiles import Window
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.morphology import blurred, closed, resized

#: A stroke absorbs at least this share of the light.
FAINTEST_STROKE = 0.07

# A patch is shrunk until its lines are this wide, so a prompt takes the same time at any resolution.
_WIDEST_LINE_PX = 3.0
_TEXTURE_REACH = 6  # in line widths
_WIDEST_STROKE = 2.5  # as a radius, in line widths
# Inks differ if their hues do by this much, as the tangent of the angle between the light that they absorb.
_HUE_TOLERANCE = 0.2
# Any other ink may hide the line, so it counts for this share of a match.
_OVERPRINT = 0.3


@dataclass(frozen=True)
class Patch:
    """A window of a sheet, perhaps shrunk. Places in it are (column, row) in its own pixels.

    Attributes
    ----------
    window : Window
        Where it lies on the sheet.
    rgb : (3, rows, columns) uint8 array
        Its colours.
    valid : bool array
        Which pixels are on the map.
    line_width : float
        The width of a printed line in its pixels.
    """

    window: Window
    rgb: np.ndarray
    valid: np.ndarray
    line_width: float

    @classmethod
    def around(cls, sheet: Sheet, shape: shapely.Geometry, reach: float) -> Self:
        """Read the sheet out to `reach` line widths around a shape."""
        window = window_around(shape, reach * sheet.line_width, sheet.grid.shape)
        zoom = min(_WIDEST_LINE_PX / sheet.line_width, 1)
        rows, columns = (max(round(side * zoom), 1) for side in window.shape)
        rgb, valid = sheet.read(window)
        small = resized(rgb, (rows, columns))
        return cls(window, small, resized(valid, (rows, columns), nearest=True), sheet.line_width * zoom)

    @property
    def shape(self) -> tuple[int, int]:
        """Its rows and columns."""
        return self.valid.shape

    @cached_property
    def _scale(self) -> np.ndarray:
        return np.divide(self.shape, self.window.shape)[::-1]

    def from_sheet(self, xy: np.ndarray) -> np.ndarray:
        """Convert places on the sheet to places here."""
        return (xy - (self.window.left, self.window.top)) * self._scale

    def to_sheet(self, xy: np.ndarray) -> np.ndarray:
        """Convert places here to places on the sheet."""
        return xy / self._scale + (self.window.left, self.window.top)

    def cell(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and columns of the pixels at, or nearest to, some places."""
        height, width = self.shape
        return xy[..., 1].clip(0, height - 1).astype(np.intp), xy[..., 0].clip(0, width - 1).astype(np.intp)

    def read(self, plane: Plane) -> np.ndarray:
        """Read one of the sheet's planes at this patch's size."""
        return resized(plane[self.window.slices], self.shape, nearest=True)

    def outlines(self, mask: np.ndarray) -> shapely.Geometry:
        """Turn a mask of this patch into polygons on the sheet."""
        polygons = polygonize(label_array(mask).ids, runner=Runner(1))
        return shapely.transform(shapely.multipolygons(polygons), self.to_sheet)

    @cached_property
    def smooth(self) -> np.ndarray:
        """The colours without noise."""
        return blurred(self.rgb, 1)

    @cached_property
    def absorbed(self) -> np.ndarray:
        """The share of the background's red, green and blue that lines absorb, as (3, rows, columns)."""
        background = closed(self.smooth, round(_WIDEST_STROKE * self.line_width))
        return (background - self.smooth) / np.maximum(background, 60).astype(np.float32)

    @cached_property
    def strength(self) -> np.ndarray:
        """How strong a line each pixel is on, in any ink: the root mean square of `absorbed`."""
        return np.sqrt(np.einsum("ijk,ijk->jk", self.absorbed, self.absorbed) / np.float32(3))

    def near(self, xy: np.ndarray, reach_px: float) -> Window:
        """Return the square that reaches so far from a place."""
        row, column = map(int, self.cell(xy))
        return Window(row, column, row + 1, column + 1).grown(round(reach_px), self.shape)

    def texture(self, xy: np.ndarray) -> float:
        """Return how strong the screen or the ruling around a place is. It is near 0 between plain lines."""
        return float(np.percentile(self.strength[self.near(xy, _TEXTURE_REACH * self.line_width).slices], 30))

    def nearest_stroke(self, xy: np.ndarray, reach_px: float, favoured: np.ndarray) -> np.ndarray | None:
        """Find the middle of the line that a place means, if there is one. `favoured` pixels count double."""
        near = self.near(xy, reach_px)
        rows, columns = np.mgrid[near.slices]
        centres = np.stack([columns, rows], axis=-1) + 0.5
        distances = np.linalg.norm(centres - xy, axis=-1)
        strength = self.strength[near.slices] * (distances <= reach_px)
        # The root lets a pale line under the pointer win over a black one beside it.
        scores = np.sqrt(strength) * np.exp(-((distances / reach_px) ** 2) * 2) * (1 + favoured[near.slices])
        best = np.unravel_index(np.argmax(scores * (strength >= FAINTEST_STROKE)), scores.shape)
        return centres[best] if strength[best] >= FAINTEST_STROKE else None

    def ink_at(self, xy: np.ndarray) -> np.ndarray:
        """Return the light that the line at a place absorbs, from the strongest pixels around it."""
        near = self.near(xy, self.line_width / 2)
        weights = self.strength[near.slices] ** 2
        return (self.absorbed[:, *near.slices] * weights).sum(axis=(1, 2)) / weights.sum()

    def likeness(self, ink: np.ndarray) -> np.ndarray:
        """Score each pixel from 0 on bare ground to 1 on a line of this ink."""
        ink_strength = np.sqrt(np.mean(ink**2))
        along = np.tensordot(ink / (3 * ink_strength), self.absorbed, 1)
        off_hue_squared = np.maximum(self.strength**2 - along**2, 0)
        same_hue = 1 / (1 + (off_hue_squared / ((_HUE_TOLERANCE * along) ** 2 + np.float32(1e-4))) ** 2)
        inked = np.minimum(self.strength / ink_strength, 1)
        return inked * np.maximum(same_hue, np.float32(_OVERPRINT))


def window_around(shape: shapely.Geometry, reach_px: float, limit: tuple[int, ...]) -> Window:
    """Return the window that holds a shape, with a margin, as far as a grid of shape `limit` reaches."""
    left, top, right, bottom = (int(bound) for bound in shape.bounds)
    return Window(top, left, bottom + 1, right + 1).grown(round(reach_px), limit)
