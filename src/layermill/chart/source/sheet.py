"""The sheet: a conformal plane in millimetres at the chart's scale, where all the work is done."""

from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import numpy as np
import pyproj
import shapely

from layermill.errors import InputError, OptionError
from layermill.gis.georef.ground import conversion, steps_m

MAX_SIDE_MM = 20_000

_CONFORMAL_RATIO = 1.002  # of the greatest scale to the least, over all directions
_MERCATOR_LIMIT_DEGREES = 84


@dataclass(frozen=True)
class Sheet:
    """The mapping between the ground and the paper.

    Attributes
    ----------
    crs : CRS
        The CRS of the chart that is written.
    scale : float
        The scale's denominator.
    plane : CRS or None
        The conformal projection that is drawn, or None where `crs` is conformal already.
    origin : ndarray
        The coordinates in that projection of the sheet's (0, 0).
    mm_per_unit : float
        Millimetres on the sheet for one unit of that projection.
    centre_longitude : float
        Longitudes are written within 180 degrees of this.
    """

    crs: pyproj.CRS
    scale: float
    plane: pyproj.CRS | None
    origin: np.ndarray
    mm_per_unit: float
    centre_longitude: float = 0.0

    @classmethod
    def around(cls, xy: np.ndarray, crs: pyproj.CRS, scale: float) -> "Sheet":
        """Make the sheet that is true to scale in the middle of the points `xy`."""
        if not crs.is_geographic:
            centre = (xy.min(axis=0) + xy.max(axis=0)) / 2
            steps = steps_m(np.array([centre, centre]), centre + np.eye(2), crs)
            if not np.isfinite(steps).all():
                raise InputError(f"The coordinates do not fit {crs.name}. Check `crs` and the column order.")
            longest, shortest = np.linalg.svd(steps, compute_uv=False)
            if longest < _CONFORMAL_RATIO * shortest:
                return cls(crs, scale, None, centre, 1000 * np.sqrt(longest * shortest) / scale)
        longitudes, latitudes = reproject(xy, crs, pyproj.CRS(4326)).T
        mean_direction = np.exp(1j * np.radians(longitudes)).mean()  # also right across the antimeridian
        longitude = float(np.degrees(np.angle(mean_direction)))
        latitude = float(latitudes.min() + latitudes.max()) / 2
        if np.abs(latitudes).max() < _MERCATOR_LIMIT_DEGREES:
            plane = pyproj.CRS(proj="merc", lon_0=longitude, lat_ts=latitude, datum="WGS84")
        else:
            plane = pyproj.CRS(proj="stere", lon_0=longitude, lat_0=latitude, datum="WGS84")
        (origin,) = reproject(np.array([[longitude, latitude]]), pyproj.CRS(4326), plane)
        return cls(crs, scale, plane, origin, 1000 / scale, longitude)

    @property
    def mm_per_m(self) -> float:
        """Millimetres on the sheet for one metre on the ground."""
        return 1000 / self.scale

    def from_ground(self, xy: np.ndarray, crs: Any) -> np.ndarray:
        """Turn coordinates in `crs` into millimetres on the sheet."""
        placed = (reproject(xy, crs, self.plane or self.crs) - self.origin) * self.mm_per_unit
        if not np.isfinite(placed).all():
            raise InputError("Some coordinates do not fit their CRS. Check `crs` and the column order.")
        return placed

    def to_ground(self, xy: np.ndarray) -> np.ndarray:
        """Turn millimetres into the chart's CRS. Longitudes run on past 180, so that nothing tears there."""
        ground = reproject(xy / self.mm_per_unit + self.origin, self.plane or self.crs, self.crs)
        if self.crs.is_geographic:
            ground[:, 0] -= 360 * np.rint((ground[:, 0] - self.centre_longitude) / 360)
        return ground

    def series(self, shapes: Any) -> gpd.GeoSeries:
        """Turn shapes on the sheet into a series in the chart's CRS."""
        return gpd.GeoSeries(shapely.transform(np.asarray(shapes, object), self.to_ground), crs=self.crs)

    def check_size(self, xy: np.ndarray) -> None:
        """Refuse points on the sheet that span more than `MAX_SIDE_MM`."""
        side_mm = np.ptp(xy, axis=0).max()
        if side_mm > MAX_SIDE_MM:
            raise OptionError(
                f"At 1:{self.scale:,.0f} the chart would be {side_mm / 1000:,.0f} m across; the limit is "
                f"{MAX_SIDE_MM // 1000} m. Use a smaller scale, and check `crs` and stray positions."
            )


def reproject(xy: np.ndarray, source: Any, target: Any) -> np.ndarray:
    """Turn (n, 2) coordinates from one CRS into another."""
    if not len(xy) or source == target:
        return xy
    return np.column_stack(conversion(source, target)(*xy.T))
