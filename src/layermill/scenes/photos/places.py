"""Which classes are places, where they lie, and how far photos are from them."""

import numpy as np
import pandas as pd

KINDS = ("auto", "sites", "habitats")

_EARTH_RADIUS_M = 6_371_000
#: A class's radius holds this share of its positions.
_RADIUS_QUANTILE = 0.9
#: Unless told otherwise, a class is a site if its radius is at most this.
_MAX_SITE_RADIUS_M = 1000
#: Fewer positions than this share of a class's photos may all be from one trip, and do not show its extent.
_MIN_LOCATED_SHARE = 0.25
#: A photo's GPS contradicts its match beyond twice the site's radius and this much more.
_GPS_SLACK_M = 500


def geocentric_m(positions: pd.DataFrame) -> np.ndarray:
    """Turn ``lon`` and ``lat`` into x, y and z, so that distances hold at the poles and the antimeridian."""
    lon, lat = np.radians(positions[["lon", "lat"]].to_numpy(float).T)
    directions = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    return _EARTH_RADIUS_M * directions


def great_circle_m(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the distances over the ground between points from `geocentric_m`."""
    chords = np.linalg.norm(first - second, axis=-1)
    return 2 * _EARTH_RADIUS_M * np.arcsin(np.minimum(chords / (2 * _EARTH_RADIUS_M), 1))


def find_places(photos: pd.DataFrame, classes: np.ndarray, kind: str) -> tuple[str, np.ndarray]:
    """Decide whether the classes are places, and find where each one lies.

    A class that is compact among widespread ones is taken for a habitat that was photographed at one site.

    Parameters
    ----------
    photos : DataFrame
        Each photo's ``lon`` and ``lat`` in degrees, or NaN.
    classes : ndarray
        Each photo's class, from 0.
    kind : {'auto', 'sites', 'habitats'}
        What the user says that the classes are.

    Returns
    -------
    kind : {'sites', 'habitats', 'unknown'}
        What they are. It is unknown if too few photos have a position.
    places : ndarray of shape (classes, 3)
        Each class's longitude, latitude and radius in metres, or NaN if it is not a place.
    """
    points_m = geocentric_m(photos)
    located = photos["lon"].notna().to_numpy()
    places = np.full((classes.max() + 1, 3), np.nan)
    for code in np.unique(classes[located]):
        members = classes == code
        if kind == "sites" or located[members].mean() >= _MIN_LOCATED_SHARE:
            places[code] = _centre_and_radius(points_m[located & members])
    if kind == "auto":
        radii_m = places[:, 2]
        kind = _infer_kind(radii_m[np.isfinite(radii_m)])
        places[radii_m > _MAX_SITE_RADIUS_M] = np.nan
    if kind != "sites":
        places[:] = np.nan
    return kind, places


def compare_with_gps(photos: pd.DataFrame, sites: pd.DataFrame) -> pd.DataFrame:
    """Return each photo's ``gps_distance_m`` from its row of `sites`, and if that is a ``gps_conflict``."""
    distance_m = pd.Series(great_circle_m(geocentric_m(photos), geocentric_m(sites)), photos.index)
    too_far = distance_m > 2 * sites["radius_m"] + _GPS_SLACK_M
    conflict = too_far.astype("boolean").where(distance_m.notna())
    return pd.DataFrame({"gps_distance_m": distance_m.round(), "gps_conflict": conflict})


def _infer_kind(radii_m: np.ndarray) -> str:
    if not len(radii_m):
        return "unknown"
    return "sites" if np.mean(radii_m <= _MAX_SITE_RADIUS_M) > 0.5 else "habitats"


def _centre_and_radius(points_m: np.ndarray) -> tuple[float, float, float]:
    """Return a longitude, latitude and radius from quantiles, so that a stray GPS fix moves none."""
    median = np.median(points_m, axis=0)
    direction = median / max(np.linalg.norm(median, axis=-1), 1e-12)
    distances_m = great_circle_m(points_m, direction * _EARTH_RADIUS_M)
    radius_m = np.quantile(distances_m, _RADIUS_QUANTILE, method="lower")
    x, y, z = direction
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arcsin(z)), radius_m
