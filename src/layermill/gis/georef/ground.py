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
_EDGES_OF_LARGE = 500  # it is measured on the ellipsoid, with its outline cut into this many edges


@lru_cache(16, typed=True)
def conversion(source: Any, target: Any) -> Callable[[Any, Any], tuple[Any, Any]]:
    """Make a function that converts coordinates from one CRS to another.

    Parameters
    ----------
    source, target : CRS, str or int
        Anything that pyproj takes for a CRS.

    Returns
    -------
    callable
        Takes and returns x and y. Longitude is x, whatever the CRS's own order of axes.
    """
    try:
        return pyproj.Transformer.from_crs(source, target, always_xy=True).transform
    except pyproj.exceptions.ProjError as error:
        raise InputError(
            f"Positions in '{pyproj.CRS(source).name}' cannot be converted to '{pyproj.CRS(target).name}'. "
            "Put all inputs in one CRS, or georeference the one that has a local grid."
        ) from error


def reproject(geometries: Any, source: Any, target: Any) -> Any:
    """Convert shapely geometries from the CRS `source` to the CRS `target`, vertex by vertex."""
    return shapely.transform(geometries, conversion(source, target), interleaved=False)


@lru_cache(16, typed=True)
def is_on_earth(crs: Any) -> bool:
    """Tell whether a CRS ties coordinates to the globe, which a local site grid does not."""
    return crs is not None and pyproj.CRS(crs).geodetic_crs is not None


def _degrees(xy: np.ndarray, crs: Any) -> tuple[np.ndarray, np.ndarray]:
    return conversion(crs, 4326)(xy[:, 0], xy[:, 1])


def steps_m(start: np.ndarray, end: np.ndarray, crs: Any) -> np.ndarray:
    """Measure the step from each of some points to its partner, along the WGS 84 ellipsoid.

    Parameters
    ----------
    start, end : ndarray of shape (n, 2)
        Map positions.
    crs : CRS or None
        Their CRS.

    Returns
    -------
    ndarray of shape (n, 2)
        Metres east and north.
    """
    if not is_on_earth(crs):
        return end - start
    azimuth_deg, _, distance_m = _EARTH.inv(*_degrees(start, crs), *_degrees(end, crs))
    azimuth = np.radians(azimuth_deg)
    return distance_m[:, None] * np.column_stack([np.sin(azimuth), np.cos(azimuth)])


def areas_m2(geometries: Any, crs: Any) -> np.ndarray:
    """Measure areas on the ground, undoing the projection's distortion at each centroid.

    Parameters
    ----------
    geometries : array_like of shapely geometries
        The shapes.
    crs : CRS or None
        Their CRS.

    Returns
    -------
    ndarray
        Square metres.
    """
    geometries = np.asarray(geometries, object)
    areas = shapely.area(geometries)
    has_area = areas > 0
    shapes = geometries[has_area]
    centroids = shapely.get_coordinates(shapely.centroid(shapes))
    areas[has_area] = undistorted_m2(areas[has_area], centroids, crs, shapes.__getitem__)
    return areas


def undistorted_m2(
    areas: np.ndarray, centroids: np.ndarray, crs: Any, shape_at: Callable[[int], Any]
) -> np.ndarray:
    """Do as `areas_m2`, given the shapes' areas and centroids on the map. Few are asked of `shape_at`."""
    if not (len(areas) and is_on_earth(crs)):
        return areas
    areas = areas * _areal_scale(centroids, crs)
    for index in np.flatnonzero(areas > _LARGE_M2).tolist():
        areas[index] = _geodesic_area_m2(shape_at(index), crs)
    return areas


def _areal_scale(xy: np.ndarray, crs: Any) -> np.ndarray:
    """Find the ground area in square metres of one square map unit, at each position."""
    step = 1e-6 if pyproj.CRS(crs).is_geographic else 0.1  # about 10 cm in either case
    east_of_x, north_of_x = steps_m(xy, np.add(xy, (step, 0)), crs).T
    east_of_y, north_of_y = steps_m(xy, np.add(xy, (0, step)), crs).T
    return np.abs(east_of_x * north_of_y - north_of_x * east_of_y) / step**2


def _geodesic_area_m2(polygon: Any, crs: Any) -> float:
    dense = shapely.segmentize(shapely.orient_polygons(polygon), polygon.length / _EDGES_OF_LARGE)
    area, _ = _EARTH.geometry_area_perimeter(reproject(dense, crs, 4326))
    return abs(area)


def lengths_m(lines: Any, crs: Any) -> np.ndarray:
    """Measure lengths on the ground.

    Parameters
    ----------
    lines : array_like of shapely geometries
        Lines or multi-lines.
    crs : CRS or None
        Their CRS.

    Returns
    -------
    ndarray
        Metres.
    """
    parts, line_of_part = shapely.get_parts(np.asarray(lines, object), return_index=True)
    xy, part_of_vertex = shapely.get_coordinates(parts, return_index=True)
    is_segment = part_of_vertex[1:] == part_of_vertex[:-1]
    east, north = steps_m(xy[:-1][is_segment], xy[1:][is_segment], crs).T
    line_of_segment = line_of_part[part_of_vertex[1:][is_segment]]
    return np.bincount(line_of_segment, np.hypot(east, north), len(lines))


def local_crs(x: float, y: float, crs: Any) -> pyproj.CRS:
    """Make a conformal CRS in metres that is true to scale around a point, also across the antimeridian.

    Parameters
    ----------
    x, y : float
        The point.
    crs : CRS
        The point's CRS.

    Returns
    -------
    pyproj.CRS
        A transverse Mercator projection with its origin at the point.
    """
    longitude, latitude = conversion(crs, 4326)(float(x), float(y))
    return pyproj.CRS(proj="tmerc", lon_0=longitude, lat_0=latitude, datum="WGS84", units="m")
