"""Where an image's pixels lie. Pixel coordinates are (column, row) from the top left corner."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError, NotGeoreferencedWarning

from layermill.errors import OptionError
from layermill.gis.georef.placement import Placement, SensorModel, apply_affine
from layermill.gis.tiles import Shape

#: The transform of an image that has no georeferencing.
PIXELS = Affine.identity()

_SAME_WITHIN_PX = 0.01
_FOOTPRINT_EDGES_A_SIDE = 16  # control points and RPCs bend a straight side
_WARNING_FILTERS = threading.Lock()


@contextmanager
def allowing_no_georeferencing() -> Iterator[None]:
    """Silence rasterio's warning about images without a map. Filters are shared, so threads queue."""
    with _WARNING_FILTERS, warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        yield


def parse_crs(crs: Any) -> CRS | None:
    """Read a CRS as a user gives it, such as ``'EPSG:32650'`` or 4326. None stays None."""
    try:
        return None if crs is None else CRS.from_user_input(crs)
    except (CRSError, ValueError) as error:
        raise OptionError(f"`crs` must name a known CRS, such as EPSG:32650, not '{crs}'.") from error


@dataclass(frozen=True)
class Grid:
    """The size of an image and its place on the map.

    Without a transform, a CRS or a placement, map positions are pixel coordinates.

    Parameters
    ----------
    shape : tuple of int
        Rows and columns.
    transform : Affine
        From pixel coordinates to map positions.
    crs : CRS, optional
        The CRS of the map positions.
    placement : ControlPoints or SensorModel, optional
        Georeferencing that is used in place of `transform`.
    """

    shape: Shape
    transform: Affine = PIXELS
    crs: CRS | None = None
    placement: Placement | None = None

    @property
    def georeferenced(self) -> bool:
        """Whether anything ties the pixels to a map."""
        return self.placement is not None or self.crs is not None or self.transform != PIXELS

    @property
    def units(self) -> str:
        """What lengths on this grid are measured in."""
        if self.crs:
            return "metres"
        return "map units" if self.georeferenced else "pixels"

    def to_world(self, pixels: np.ndarray) -> np.ndarray:
        """Convert pixel coordinates to map positions.

        Parameters
        ----------
        pixels : ndarray of shape (n, 2)
            Columns and rows. A pixel's centre is at (column + 0.5, row + 0.5).

        Returns
        -------
        ndarray of shape (n, 2)
            x and y in the grid's CRS.
        """
        if self.placement is None or not len(pixels):
            return apply_affine(self.transform, pixels)
        return self.placement.to_world(pixels)

    def to_pixels(self, xy: np.ndarray) -> np.ndarray:
        """Convert (n, 2) map positions to pixel coordinates: the inverse of `to_world`."""
        if self.placement is None or not len(xy):
            return apply_affine(~self.transform, xy)
        return self.placement.to_pixels(xy)

    def shapes_to_world(self, geometries: Any, scale: Any = 1) -> Any:
        """Convert shapely geometries from pixel coordinates, times any (x, y) `scale`, to the grid's CRS."""
        import shapely

        placed = shapely.transform(geometries, lambda xy: self.to_world(xy * scale))
        if self.placement is not None and self.placement.is_curved:
            return _still_valid(placed)
        return placed

    def shapes_to_pixels(self, geometries: Any, crs: Any = None) -> Any:
        """Convert shapely geometries from `crs`, by default the grid's own, to pixel coordinates."""
        import shapely

        from layermill.gis.georef.ground import reproject

        if crs is not None and self.crs is not None and parse_crs(crs) != self.crs:
            geometries = reproject(geometries, crs, self.crs)
            if (projected := parse_crs(crs)) and not projected.is_geographic:  # one shape may span 180
                return shapely.transform(geometries, lambda xy: self.to_pixels(self.unwrapped(xy)))
        if not self._is_in_degrees:
            return shapely.transform(geometries, self.to_pixels)
        middles = np.reshape(shapely.bounds(geometries), (-1, 2, 2)).mean(axis=1)
        turns = np.nan_to_num(self.unwrapped(middles) - middles)
        shifts = np.repeat(turns, np.ravel(shapely.get_num_coordinates(geometries)), axis=0)
        return shapely.transform(geometries, lambda xy: self.to_pixels(xy + shifts))

    @property
    def _is_in_degrees(self) -> bool:
        return bool(self.crs and self.crs.is_geographic)

    def unwrapped(self, xy: np.ndarray) -> np.ndarray:
        """Return (n, 2) map positions with longitudes as this grid counts them, which may be past 180."""
        if not self._is_in_degrees:
            return xy
        ((middle, _),) = self.to_world(np.array([self.shape[::-1]]) / 2)
        turns = np.round(np.nan_to_num(middle - xy[:, 0], posinf=0, neginf=0) / 360)
        return xy + np.outer(turns, (360, 0))

    def footprint(self) -> Any:
        """Return the grid's outline on the map, as a polygon."""
        import shapely

        frame = shapely.box(0, 0, self.shape[1], self.shape[0])
        return self.shapes_to_world(shapely.segmentize(frame, max(self.shape) / _FOOTPRINT_EDGES_A_SIDE))

    def pixel_steps_m(self, pixels: np.ndarray) -> np.ndarray:
        """Measure how pixels lie on the ground.

        Parameters
        ----------
        pixels : ndarray of shape (n, 2)
            The pixel coordinates at which to measure.

        Returns
        -------
        ndarray of shape (n, 2, 2)
            For each position, the metres east and north of one step across, and of one step down.
        """
        from layermill.gis.georef.ground import steps_m

        here = self.to_world(pixels)
        return np.stack([steps_m(here, self.to_world(pixels + step), self.crs) for step in np.eye(2)], 1)

    def pixel_areas_m2(self, pixels: np.ndarray) -> np.ndarray:
        """Measure the ground area of a pixel at each of (n, 2) pixel coordinates."""
        return np.abs(np.linalg.det(self.pixel_steps_m(pixels)))

    @cached_property
    def pixel_sides_m(self) -> tuple[float, float]:
        """The ground width and height of the central pixel."""
        rows, columns = self.shape
        (steps,) = self.pixel_steps_m(np.array([[columns / 2, rows / 2]]))
        across, down = np.hypot(*steps.T)
        return float(across), float(down)

    @property
    def resolution_m(self) -> float:
        """The side of a square as large as the central pixel."""
        return float(np.sqrt(np.prod(self.pixel_sides_m)))

    def matches(self, other: "Grid") -> bool:
        """Tell whether two grids hold the same pixels, to a hundredth of one."""
        if isinstance(self.placement, SensorModel) and isinstance(other.placement, SensorModel):
            return self.shape == other.shape and self.placement.sees_as(other.placement)
        if self.shape != other.shape or (self.crs and other.crs and self.crs != other.crs):
            return False
        corners = np.array([[0, 0], [self.shape[1], 0], [0, self.shape[0]]], float)
        ours = self.to_pixels(self.to_world(corners))  # a placement's round trip is not exact
        theirs = self.to_pixels(other.to_world(corners))
        return bool(np.abs(theirs - ours).max() < _SAME_WITHIN_PX)


def _still_valid(shapes: Any) -> Any:
    """Repair the polygons whose straight edges cross once their corners have been moved along curves."""
    import shapely

    flat = np.array(shapes, object, ndmin=1)
    is_broken = (shapely.get_dimensions(flat) == 2) & ~shapely.is_valid(flat)
    flat[is_broken] = shapely.make_valid(flat[is_broken], method="structure", keep_collapsed=False)
    return flat[0] if isinstance(shapes, shapely.Geometry) else flat
