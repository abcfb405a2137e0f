"""Any image as the network sees it: 8-bit RGB with square ground pixels of the model's size."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from PIL import Image

from layermill.buildings.imagery.bands import visible_bands
from layermill.errors import InputError, OptionError
from layermill.gis.georef.grid import Grid
from layermill.gis.georef.ground import is_on_earth
from layermill.gis.limits import MAX_PIXELS
from layermill.gis.raster.pictures import Picture, stretched, true_colour
from layermill.gis.raster.reader import Raster
from layermill.gis.tiles import Shape, Window

#: What the network is shown where there is no data.
BLANK = (124, 116, 104)
COARSEST_M = 4.0
_MIDDLE_TONE = 0.42


@dataclass(frozen=True, eq=False)
class View:
    """A picture resampled to `shape`, whose pixels are `pixel_m` on the ground. `gamma` bends its tones."""

    picture: Picture
    shape: Shape
    pixel_m: float
    gamma: float = 1.0

    @property
    def grid(self) -> Grid:
        return self.picture.raster.grid

    @property
    def steps(self) -> np.ndarray:
        """The image's pixels in one of the view's, across and down."""
        return np.divide(self.grid.shape, self.shape)[::-1]

    def to_image(self, shapes: Any) -> Any:
        return shapely.transform(shapes, lambda xy: xy * self.steps)

    def from_image(self, shapes: Any) -> Any:
        return shapely.transform(shapes, lambda xy: xy / self.steps)

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """uint8 (rows, columns, 3), and where it is valid. A pixel's value does not depend on the window."""
        return self._toned(window) if self.shape == self.grid.shape else self._resampled(window)

    def _toned(self, window: Window, shape: Shape | None = None) -> tuple[np.ndarray, np.ndarray]:
        rgb, valid = self.picture.read(window, shape)
        if self.gamma != 1:
            rgb = (255 * np.linspace(0, 1, 256) ** self.gamma + 0.5).astype(np.uint8)[rgb]
        if not valid.all():
            rgb[~valid] = BLANK
        return rgb, valid

    def _resampled(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        # GDAL first averages whole blocks of a very fine image, so that memory follows the window.
        block = max(int(self.steps.min() / 1.5), 1)
        box = np.array([[window.left, window.top], [window.right, window.bottom]]) * self.steps
        reach = math.ceil(2 * max(self.steps.max() / block, 1)) + 1
        (left, top), (right, bottom) = (box // block + [[-reach], [reach]]).astype(int) * block
        whole_blocks = tuple(side // block * block or side for side in self.grid.shape)
        source = Window(top, left, bottom, right).overlap(Window.whole(whole_blocks))
        rgb, valid = self._toned(source, (-(-source.shape[0] // block), -(-source.shape[1] // block)))
        corners = np.minimum((box - [source.left, source.top]) / block, valid.shape[::-1])
        size, inner = window.shape[::-1], tuple(corners.ravel())
        resized = np.array(Image.fromarray(rgb).resize(size, Image.Resampling.BICUBIC, inner))
        if valid.all():
            return resized, np.ones(window.shape, bool)
        return resized, np.array(Image.fromarray(valid).resize(size, Image.Resampling.NEAREST, inner))


def ground_pixel_m(raster: Raster, resolution: float | None = None) -> tuple[float, float] | None:
    """A pixel's width and height on the ground: as the user says, else as the file does, else unknown."""
    if resolution is not None:
        if not 0.001 <= resolution < math.inf:
            raise OptionError(f"`resolution` is a pixel's size in metres, such as 0.3, not {resolution}.")
        sides = resolution, resolution
    elif raster.grid.georeferenced and is_on_earth(raster.grid.crs):
        sides = raster.grid.pixel_sides_m
    elif raster.grid.georeferenced and raster.grid.resolution_m > 0.01:
        sides = raster.grid.pixel_sides_m  # a world file or a site grid, most likely in metres
    else:
        return None
    if not max(sides) <= COARSEST_M:
        raise InputError(
            f"{raster.name}: its pixels are {max(sides):,.0f} m, too coarse to show buildings. Use imagery "
            "of 1 m or finer, or give the true size with `resolution`."
        )
    return sides


def view_of(raster: Raster, pixel_m: float, sides_m: tuple[float, float] | None) -> View:
    """The raster with pixels of `pixel_m`. If its own `sides_m` are unknown, it is taken as it is."""
    across, down = sides_m or (pixel_m, pixel_m)
    rows, columns = raster.shape
    shape = max(round(rows * down / pixel_m), 1), max(round(columns * across / pixel_m), 1)
    if math.prod(shape) > MAX_PIXELS:
        raise InputError(
            f"{raster.name}: at {pixel_m} m it is past the limit of {MAX_PIXELS:,} pixels. Cut it up."
        )
    colours = raster.select(visible_bands(raster))
    colours = replace(
        colours, bands=tuple(replace(b, colour=None, wavelength_nm=None) for b in colours.bands)
    )
    if colours.dtype == np.uint8 or (colours.dtype.kind in "ui" and 100 < colours.sample.max() <= 255):
        return View(true_colour(colours), shape, pixel_m)
    # Sensor counts are linear in light and mostly dark, unlike the photographs that the network knows.
    picture = stretched(colours, 0.5)
    tones = (np.median(colours.sample, axis=1) - picture.black) / (picture.white - picture.black)
    gamma = math.log(_MIDDLE_TONE) / math.log(np.clip(tones.mean(), 0.1, _MIDDLE_TONE))
    return View(picture, shape, pixel_m, gamma)
