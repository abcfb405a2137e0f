"""Eight vegetation and red-edge indices, from objects' mean values."""

from collections.abc import Callable, Sequence

import numpy as np

from layermill.gis.raster.bands import Band
from layermill.landuse.features.sensors import SENSORS
from layermill.learn.scores import ratio

# Each role's best wavelength and the range that may stand in for it (nm), and its band on Zhuhai-1.
_ROLES = {
    "green": (558, 520, 590, 7),
    "red": (660, 620, 690, 13),
    "r686": (686, 660, 692, 15),
    "r700": (700, 695, 712, 16),
    "r712": (712, 700, 720, 17),
    "r746": (746, 735, 752, 19),
    "r760": (760, 738, 770, 20),
    "r785": (785, 775, 800, 22),
    "nir": (850, 760, 900, 27),
}


def _normalised_difference(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    return ratio(high - low, high + low)


_INDICES: dict[str, tuple[tuple[str, ...], Callable[..., np.ndarray]]] = {
    "gcvi": (("nir", "green"), lambda nir, green: ratio(nir, green) - 1),
    "ndvi": (("nir", "red"), _normalised_difference),
    "rvi": (("nir", "red"), ratio),
    "gndvi": (("nir", "green"), _normalised_difference),
    "dvi": (("nir", "red"), np.subtract),
    "ndre1": (("r746", "r700"), _normalised_difference),
    "ndre2": (("r785", "r712"), _normalised_difference),
    "mtci": (("r760", "r712", "r686"), lambda high, middle, low: ratio(high - middle, middle - low)),
}


def band_roles(bands: Sequence[Band]) -> dict[str, int]:
    """The position of the band that plays each role, for the roles that some band can play."""
    centres = [band.wavelength_nm or np.inf for band in bands]
    if any(centres == list(SENSORS[sensor].values()) for sensor in ("ohs-2", "ohs-3")):
        return {role: number - 1 for role, (*_, number) in _ROLES.items()}
    roles = {}
    for role, (best, low, high, _) in _ROLES.items():
        if near := [(abs(centre - best), at) for at, centre in enumerate(centres) if low <= centre <= high]:
            roles[role] = min(near)[1]
    return roles


def missing_indices(bands: Sequence[Band]) -> list[str]:
    return [name for name, (needed, _) in _INDICES.items() if not band_roles(bands).keys() >= set(needed)]


def indices(means: np.ndarray, bands: Sequence[Band]) -> dict[str, np.ndarray]:
    """Each index that the bands allow, for (objects, bands) means. Dividing by zero gives NaN."""
    roles, missing = band_roles(bands), missing_indices(bands)
    return {
        name: formula(*(means[:, roles[role]] for role in needed))
        for name, (needed, formula) in _INDICES.items()
        if name not in missing
    }
