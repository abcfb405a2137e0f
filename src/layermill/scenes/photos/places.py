"""Which classes are places, where they lie, and how far photos are from them."""

import numpy as np
import pandas as pd

from layermill.scenes.matching.matcher import unit

KINDS = ("auto", "sites", "habitats")

_EARTH_RADIUS_M = 6_371_000
#: Unless told otherwise, a class is a site if nine in ten of its positions lie this near its middle.
_SITE_RADIUS_M = 1000


def on_sphere_m(positions: pd.DataFrame) -> np.ndarray:
    """`lon` and `lat` as points in space, so that distances hold at the poles and the antimeridian."""
    lon, lat = np.radians(positions[["lon", "lat"]].to_numpy(float).T)
    return _EARTH_RADIUS_M * np.column_stack(
        [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    )


def apart_m(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Great-circle distances between points from `on_sphere_m`."""
    chords = np.linalg.norm(first - second, axis=-1)
    return 2 * _EARTH_RADIUS_M * np.arcsin(np.minimum(chords / (2 * _EARTH_RADIUS_M), 1))


def find_places(photos: pd.DataFrame, classes: np.ndarray, kind: str) -> tuple[str, np.ndarray]:
    """Whether the classes are `sites`, `habitats` or `unknown`, and each one's (lon, lat, radius_m).

    A class that is not a place has NaN. One that is compact among widespread ones is taken for a habitat
    that was photographed at a single site.
    """
    points, located = on_sphere_m(photos), photos["lon"].notna().to_numpy()
    places = np.full((classes.max() + 1, 3), np.nan)
    for code in np.unique(classes[located]):
        # A few positions among many photos may all be from one trip, and do not show a class's extent.
        if kind == "sites" or located[classes == code].mean() >= 0.25:
            places[code] = _middle_and_radius(points[located & (classes == code)])
    compact, placed = places[:, 2] <= _SITE_RADIUS_M, np.isfinite(places[:, 2])
    if kind == "auto":
        kind = "unknown" if not placed.any() else "sites" if compact.sum() > placed.sum() / 2 else "habitats"
        places[~compact] = np.nan
    return kind, places if kind == "sites" else np.full_like(places, np.nan)


def _middle_and_radius(points: np.ndarray) -> tuple[float, float, float]:
    """Medians, so that a stray fix moves neither."""
    x, y, z = middle = unit(np.median(points, axis=0))
    distances = apart_m(points, middle * _EARTH_RADIUS_M)
    radius = np.quantile(distances, 0.9, method="lower")
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arcsin(z)), radius
