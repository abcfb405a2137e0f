"""Where an image's pixels lie. Pixel coordinates are (column, row) from the top left corner."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError

from layermill.errors import OptionError
from layermill.gis.georef.placement import Placement, SensorModel
from layermill.gis.tiles import Shape

PIXELS = Affine.identity()


def parse_crs(crs: Any) -> CRS | None:
    try:
        return None if crs is None else CRS.from_user_input(crs)
    except (CRSError, ValueError) as error:
        raise OptionError(f"`crs` {crs} is not a known CRS. Write it like EPSG:32650.") from error


def _apply(transform: Affine, xy: np.ndarray) -> np.ndarray:
    a, b, c, d, e, f = transform[:6]
    return np.column_stack([a * xy[:, 0] + b * xy[:, 1] + c, d * xy[:, 0] + e * xy[:, 1] + f])


@dataclass(frozen=True)
class Grid:
    """A shape, and a transform or other placement into a CRS. With neither, the world is in pixels."""

    shape: Shape
    transform: Affine = PIXELS
    crs: CRS | None = None
    placement: Placement | None = None

    @property
    def georeferenced(self) -> bool:
        return self.placement is not None or self.crs is not None or self.transform != PIXELS

    @property
    def units(self) -> str:
        """What lengths on this grid are measured in."""
        return "metres" if self.crs else "map units" if self.georeferenced else "pixels"

    def to_world(self, pixels: np.ndarray) -> np.ndarray:
        """Map positions of (n, 2) pixel coordinates. A pixel's centre is at (column + 0.5, row + 0.5)."""
        if self.placement is None or not len(pixels):
            return _apply(self.transform, pixels)
        return self.placement.to_world(pixels)

    def to_pixels(self, xy: np.ndarray) -> np.ndarray:
        if self.placement is None or not len(xy):
            return _apply(~self.transform, xy)
        return self.placement.to_pixels(xy)

    def shapes_to_world(self, geometries: Any) -> Any:
        import shapely

        return shapely.transform(geometries, self.to_world)

    def shapes_to_pixels(self, geometries: Any, crs: Any = None) -> Any:
        """Geometries in `crs` (by default the grid's own) as pixel coordinates."""
        import shapely

        from layermill.gis.georef.ground import reproject

        if crs is not None and self.crs is not None and parse_crs(crs) != self.crs:
            geometries = reproject(geometries, crs, self.crs)
        return shapely.transform(geometries, self.to_pixels)

    def footprint(self) -> Any:
        """The grid's outline on the map, as a polygon."""
        import shapely

        frame = shapely.box(0, 0, self.shape[1], self.shape[0])
        return self.shapes_to_world(shapely.segmentize(frame, max(self.shape) / 16))

    def pixel_steps_m(self, pixels: np.ndarray) -> np.ndarray:
        """(n, 2, 2): the east and north metres of one step across and one down, at each position."""
        from layermill.gis.georef.ground import steps_m

        here = self.to_world(pixels)
        return np.stack([steps_m(here, self.to_world(pixels + step), self.crs) for step in np.eye(2)], 1)

    def pixel_areas_m2(self, pixels: np.ndarray) -> np.ndarray:
        return np.abs(np.linalg.det(self.pixel_steps_m(pixels)))

    @cached_property
    def pixel_sides_m(self) -> tuple[float, float]:
        """The ground width and height of the central pixel."""
        across, down = np.hypot(*self.pixel_steps_m(np.array([self.shape[::-1]]) / 2)[0].T)
        return float(across), float(down)

    @property
    def resolution_m(self) -> float:
        """The side of a square as large as the central pixel."""
        return float(np.sqrt(np.prod(self.pixel_sides_m)))

    def matches(self, other: "Grid") -> bool:
        """Whether two grids hold the same pixels, to a hundredth of one."""
        if isinstance(self.placement, SensorModel) and isinstance(other.placement, SensorModel):
            return self.shape == other.shape and self.placement.sees_as(other.placement)
        if self.shape != other.shape or (self.crs and other.crs and self.crs != other.crs):
            return False
        corners = np.array([[0, 0], [self.shape[1], 0], [0, self.shape[0]]], float)
        return bool(
            np.abs(self.to_pixels(other.to_world(corners)) - self.to_pixels(self.to_world(corners))).max()
            < 0.01
        )
