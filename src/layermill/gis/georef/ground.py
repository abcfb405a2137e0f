"""Lengths and areas in ground metres, whatever the CRS. Without a CRS they stay in the coordinates' units."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pyproj
import shapely

from layermill.errors import InputError

_EARTH = pyproj.Geod(ellps="WGS84")
_LARGE_M2 = 1e10  # across such a shape, a projection's scale changes too much for one factor


@lru_cache(16, typed=True)
def conversion(source: Any, target: Any) -> Callable[[Any, Any], tuple[Any, Any]]:
    """A function from x and y in one CRS to x and y in another. Longitude is x."""
    try:
        return pyproj.Transformer.from_crs(source, target, always_xy=True).transform
    except pyproj.exceptions.ProjError as error:
        raise InputError(
            f"Positions in '{pyproj.CRS(source).name}' cannot be converted to '{pyproj.CRS(target).name}'. "
            "Put all inputs in one CRS, or georeference the one that has a local grid."
        ) from error


def reproject(geometries: Any, source: Any, target: Any) -> Any:
    return shapely.transform(geometries, conversion(source, target), interleaved=False)


def is_on_earth(crs: Any) -> bool:
    """Whether a CRS ties coordinates to the globe, which a local site grid does not."""
    return crs is not None and pyproj.CRS(crs).geodetic_crs is not None


def _degrees(xy: np.ndarray, crs: Any) -> tuple[np.ndarray, np.ndarray]:
    return conversion(crs, 4326)(xy[:, 0], xy[:, 1])


def steps_m(start: np.ndarray, end: np.ndarray, crs: Any) -> np.ndarray:
    """East and north metres from each point of `start` to the same row of `end`; both are (n, 2)."""
    if not is_on_earth(crs):
        return end - start
    longitudes, latitudes = (both.reshape(2, -1) for both in _degrees(np.vstack([start, end]), crs))
    bearing, _, distance = _EARTH.inv(longitudes[0], latitudes[0], longitudes[1], latitudes[1])
    return distance[:, None] * np.column_stack([np.sin(np.radians(bearing)), np.cos(np.radians(bearing))])


def areas_m2(geometries: Any, crs: Any) -> np.ndarray:
    """Each geometry's area, scaled by what the projection does to areas at its centroid."""
    geometries = np.asarray(geometries, object)
    areas = shapely.area(geometries)
    solid = areas > 0
    if is_on_earth(crs) and solid.any():
        centres = shapely.get_coordinates(shapely.centroid(geometries[solid]))
        step = 1e-6 if pyproj.CRS(crs).is_geographic else 0.1
        (east_x, north_x), (east_y, north_y) = (
            steps_m(centres, centres + offset, crs).T for offset in ([step, 0], [0, step])
        )
        areas[solid] *= np.abs(east_x * north_y - north_x * east_y) / step**2
        for at in np.flatnonzero(areas > _LARGE_M2):
            finer = shapely.segmentize(shapely.orient_polygons(geometries[at]), geometries[at].length / 500)
            areas[at] = abs(_EARTH.geometry_area_perimeter(reproject(finer, crs, 4326))[0])
    return areas


def lengths_m(lines: Any, crs: Any) -> np.ndarray:
    """The length of each line or multi-line."""
    parts, owner = shapely.get_parts(np.asarray(lines, object), return_index=True)
    xy, part = shapely.get_coordinates(parts, return_index=True)
    joined = part[1:] == part[:-1]
    steps = np.hypot(*steps_m(xy[:-1][joined], xy[1:][joined], crs).T)
    return np.bincount(owner[part[1:][joined]], steps, len(lines))


def local_crs(x: float, y: float, crs: Any) -> pyproj.CRS:
    """A conformal CRS in metres that is true to scale around a point, also across the antimeridian."""
    longitude, latitude = (float(value[0]) for value in _degrees(np.array([[x, y]]), crs))
    return pyproj.CRS(proj="tmerc", lon_0=longitude, lat_0=latitude, datum="WGS84", units="m")
