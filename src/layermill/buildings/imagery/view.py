"""Any image as the network sees it: 8-bit RGB with square ground pixels of the model's size."""

import logging
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import shapely
from PIL import Image

from layermill.buildings.imagery.bands import visible_bands
from layermill.buildings.imagery.resampling import BICUBIC_RADIUS
from layermill.errors import InputError, OptionError
from layermill.gis.georef.grid import Grid
from layermill.gis.georef.ground import is_on_earth
from layermill.gis.limits import MAX_PIXELS
from layermill.gis.raster.image import Raster
from layermill.gis.raster.pictures import Picture, stretched, true_colour
from layermill.gis.tiles import Shape, Window, overview_shape

log = logging.getLogger(__name__)

#: What the network is shown where there is no data: ImageNet's mean colour, which standardises to 0.
NODATA_RGB = (124, 116, 104)
#: Coarser pixels are refused, as a house is then two or three of them.
COARSEST_M = 4.0
#: The brightness, from 0 to 1, to which the median of a dark 16-bit image is lifted.
_MEDIAN_BRIGHTNESS = 0.42
_DARKEST_MEDIAN = 0.1  # limits that lift
_CLIPPED_PERCENT = 0.5  # at each end of the stretch
#: Averaging whole blocks leaves at least this factor of shrinking to the bicubic filter.
_LEAST_BICUBIC_SHRINK = 1.5


class Unresampled(NamedTuple):
    """What the bicubic filter needs to make a window of a view."""

    #: The colours under the window and around it, as (3, rows, columns).
    planes: np.ndarray
    #: The (x, y) of the window's top left and bottom right among those, which may lie between pixels.
    corners: np.ndarray
    #: Where the window itself has data.
    valid: np.ndarray


@dataclass(frozen=True, eq=False)
class View:
    """An image, resampled on demand to the pixel size of a model.

    Attributes
    ----------
    picture : Picture
        The image as 8-bit RGB, on its own grid.
    shape : tuple of int
        The rows and columns after resampling.
    pixel_m : float
        The side of a resampled pixel on the ground, in metres.
    gamma : float
        The power to which brightness, from 0 to 1, is raised.
    """

    picture: Picture
    shape: Shape
    pixel_m: float
    gamma: float = 1.0

    @property
    def grid(self) -> Grid:
        """The grid of the image before resampling."""
        return self.picture.raster.grid

    @property
    def scale(self) -> np.ndarray:
        """How many of the image's pixels make one of the view's, across and down."""
        return np.divide(self.grid.shape, self.shape)[::-1]

    @property
    def is_resampled(self) -> bool:
        """Whether the view's pixels differ from the image's."""
        return self.shape != self.grid.shape

    @property
    def frame(self) -> shapely.Polygon:
        """The view's whole extent, in its own pixels."""
        return box_of(Window.whole(self.shape))

    @cached_property
    def median_brightness(self) -> float:
        """The brightness of a typical pixel, from 0 to 255."""
        rgb, valid = self._read_image(Window.whole(self.grid.shape), overview_shape(self.grid.shape, 256))
        return float(np.median(rgb[:, valid].mean(axis=0)))

    def at_pixel_size(self, pixel_m: float) -> "View":
        """Return a view of the same image with pixels of `pixel_m` metres."""
        zoom = self.pixel_m / pixel_m
        rows, columns = self.shape
        return replace(self, shape=(round(rows * zoom), round(columns * zoom)), pixel_m=pixel_m)

    def to_image(self, shapes: Any) -> Any:
        """Convert geometries from the view's pixels to the image's."""
        return shapely.transform(shapes, lambda xy: xy * self.scale)

    def to_world(self, shapes: Any) -> Any:
        """Convert geometries from the view's pixels to the image's CRS."""
        return self.grid.shapes_to_world(shapes, self.scale)

    def from_image(self, shapes: Any) -> Any:
        """Convert geometries from the image's pixels to the view's."""
        return shapely.transform(shapes, lambda xy: xy / self.scale)

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Read a window of the view. A pixel's value does not depend on the window.

        Returns
        -------
        rgb : ndarray of uint8, (rows, columns, 3)
            The colours, with `NODATA_RGB` where data is missing.
        valid : ndarray of bool, (rows, columns)
            Where there is data.
        """
        planes, valid = self.planes(window)
        return np.stack(list(planes), axis=2), valid

    def planes(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Read a window as `read` does, but with its colours first: (3, rows, columns)."""
        if not self.is_resampled:
            return self._read_image(window)
        planes, corners, valid = self.unresampled(window)
        resized = [_resized(plane, corners, window.shape, Image.Resampling.BICUBIC) for plane in planes]
        return np.stack(resized), valid

    def unresampled(self, window: Window) -> Unresampled:
        """Read what lies under a window of the view, and leave its colours for the caller to resample."""
        # GDAL first averages whole blocks of a very fine image, so that memory follows the window.
        block = max(int(self.scale.min() / _LEAST_BICUBIC_SHRINK), 1)
        corners = np.array([[window.left, window.top], [window.right, window.bottom]]) * self.scale
        source = self._blocks_around(corners, block)
        rows, columns = source.shape
        planes, valid = self._read_image(source, (math.ceil(rows / block), math.ceil(columns / block)))

        corners = np.minimum((corners - [source.left, source.top]) / block, valid.shape[::-1])
        if valid.all():
            return Unresampled(planes, corners, np.ones(window.shape, bool))
        return Unresampled(planes, corners, _resized(valid, corners, window.shape, Image.Resampling.NEAREST))

    def _read_image(self, window: Window, shape: Shape | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Read a window of the image's own pixels as planes, averaged down to `shape` if that is given."""
        planes, valid = self.picture.planes(window, shape)
        if self.gamma != 1:
            curve = (255 * np.linspace(0, 1, 256) ** self.gamma + 0.5).astype(np.uint8)
            planes = curve.take(planes)
        if not valid.all():
            planes = np.where(valid, planes, np.array(NODATA_RGB, np.uint8)[:, None, None])
        return planes, valid

    def _blocks_around(self, corners: np.ndarray, block: int) -> Window:
        """Return the image's whole blocks that the bicubic filter reads for the box between two corners."""
        margin = math.ceil(BICUBIC_RADIUS * max(self.scale.max() / block, 1)) + 1
        left, top = (corners[0] // block - margin).astype(int) * block
        right, bottom = (corners[1] // block + margin).astype(int) * block
        whole_blocks = tuple(side // block * block or side for side in self.grid.shape)
        return Window(top, left, bottom, right).overlap(Window.whole(whole_blocks))


def _resized(pixels: np.ndarray, corners: np.ndarray, shape: Shape, method: Image.Resampling) -> np.ndarray:
    """Resample the box between two (x, y) corners, which may lie between pixels, to `shape`."""
    # GDAL's warper makes `run` slower: see benchmarks/buildings/resampling.py.
    return np.asarray(Image.fromarray(pixels).resize(shape[::-1], method, tuple(corners.ravel())))


def box_of(window: Window) -> shapely.Polygon:
    """Return a window as a polygon, with x for columns and y for rows."""
    return shapely.box(window.left, window.top, window.right, window.bottom)


def ground_pixel_m(raster: Raster, resolution: float | None = None) -> tuple[float, float] | None:
    """Return a pixel's width and height in metres: `resolution`, else what the file states, else None."""
    grid = raster.grid
    if resolution is not None:
        if not 0.001 <= resolution < math.inf:
            raise OptionError(f"`resolution` is a pixel's size in metres, such as 0.3, not {resolution}.")
        sides_m = resolution, resolution
    elif grid.georeferenced and is_on_earth(grid.crs):
        sides_m = grid.pixel_sides_m
    elif grid.georeferenced and grid.resolution_m > 0.01:
        # A world file or a site grid. Steps this large are most likely metres, and not degrees.
        sides_m = grid.pixel_sides_m
    else:
        return None
    if not max(sides_m) <= COARSEST_M:
        raise InputError(
            f"{raster.name}: its pixels are {max(sides_m):,.0f} m, too coarse to show buildings. Use imagery "
            "of 1 m or finer, or give the true size with `resolution`."
        )
    return sides_m


def view_of(raster: Raster, pixel_m: float, sides_m: tuple[float, float] | None) -> View:
    """Make the view of a raster that a model takes.

    Parameters
    ----------
    raster : Raster
        An image of any data type, with red, green and blue bands or one grey band.
    pixel_m : float
        The model's pixel size, in metres.
    sides_m : tuple of float or None
        The width and height of the raster's pixels, in metres. If unknown, it is not resampled.

    Returns
    -------
    View
    """
    width_m, height_m = sides_m or (pixel_m, pixel_m)
    rows = max(round(raster.shape[0] * height_m / pixel_m), 1)
    columns = max(round(raster.shape[1] * width_m / pixel_m), 1)
    if rows * columns > MAX_PIXELS:
        raise InputError(
            f"{raster.name}: at {pixel_m} m it is past the limit of {MAX_PIXELS:,} pixels. Cut it up."
        )
    picture, gamma = _as_photograph(raster.select(visible_bands(raster)))
    return View(picture, (rows, columns), pixel_m, gamma)


def _as_photograph(rgb: Raster) -> tuple[Picture, float]:
    """Map red, green and blue bands to 8 bits, and find the gamma that makes them as bright as a photo."""
    # The bands are in order already, and their tags must not reorder them.
    untagged = tuple(replace(band, colour=None, wavelength_nm=None) for band in rgb.bands)
    rgb = replace(rgb, bands=untagged)
    holds_bytes = rgb.dtype == np.uint8 or (rgb.dtype.kind in "ui" and 100 < rgb.sample.max() <= 255)
    if holds_bytes:
        return true_colour(rgb), 1.0
    # Sensor counts are linear in light and mostly dark, unlike the photographs that the network knows.
    picture = stretched(rgb, _CLIPPED_PERCENT)
    medians = (np.median(rgb.sample, axis=1) - picture.black) / (picture.white - picture.black)
    brightness = np.clip(medians.mean(), _DARKEST_MEDIAN, _MEDIAN_BRIGHTNESS)
    return picture, math.log(_MEDIAN_BRIGHTNESS) / math.log(brightness)


def resolution_warnings(
    name: str, sides_m: tuple[float, float] | None, pixel_m: float, coarsest_m: float
) -> list[str]:
    """Log and return a warning if the image `name` is over 5% coarser than a model's `coarsest_m`."""
    if sides_m is None:
        log.info("%s: its pixels are taken to be %.2g m. Give `resolution` if they are not.", name, pixel_m)
        return []
    if max(sides_m) <= 1.05 * coarsest_m:
        return []
    warning = (
        f"{name}: its {max(sides_m):.2g} m pixels are too coarse for this model, which knows up to "
        f"{coarsest_m:.2g} m. Expect houses to be missed and merged."
    )
    log.warning("%s", warning)
    return [warning]
