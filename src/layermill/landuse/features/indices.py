"""Eight vegetation and red-edge indices, from objects' mean values."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from layermill.gis.raster.bands import Band
from layermill.gis.raster.products.sensors import SENSORS
from layermill.learn.scores import ratio


class _Role(NamedTuple):
    """A band that an index needs, and the range of wavelengths that may stand in for it."""

    ideal_nm: float
    lowest_nm: float
    highest_nm: float
    zhuhai_band: int  # the one that the paper uses, counted from 1


_ROLES = {
    "green": _Role(558, 520, 590, 7),
    "red": _Role(660, 620, 690, 13),
    "r686": _Role(686, 660, 692, 15),
    "r700": _Role(700, 695, 712, 16),
    "r712": _Role(712, 700, 720, 17),
    "r746": _Role(746, 735, 752, 19),
    "r760": _Role(760, 738, 770, 20),
    "r785": _Role(785, 775, 800, 22),
    "nir": _Role(850, 760, 900, 27),
}


def _normalised_difference(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    return ratio(high - low, high + low)


def _green_chlorophyll(nir: np.ndarray, green: np.ndarray) -> np.ndarray:
    return ratio(nir, green) - 1


def _terrestrial_chlorophyll(high: np.ndarray, middle: np.ndarray, low: np.ndarray) -> np.ndarray:
    return ratio(high - middle, middle - low)


#: Each index's formula, and the roles of its arguments.
_INDICES: dict[str, tuple[Callable[..., np.ndarray], tuple[str, ...]]] = {
    "gcvi": (_green_chlorophyll, ("nir", "green")),
    "ndvi": (_normalised_difference, ("nir", "red")),
    "rvi": (ratio, ("nir", "red")),
    "gndvi": (_normalised_difference, ("nir", "green")),
    "dvi": (np.subtract, ("nir", "red")),
    "ndre1": (_normalised_difference, ("r746", "r700")),
    "ndre2": (_normalised_difference, ("r785", "r712")),
    "mtci": (_terrestrial_chlorophyll, ("r760", "r712", "r686")),
}


def band_roles(bands: Sequence[Band]) -> dict[str, int]:
    """Return the position of the band that plays each role, such as "nir", if some band can."""
    centres_nm = [band.wavelength_nm or np.inf for band in bands]
    if any(centres_nm == list(SENSORS[sensor].values()) for sensor in ("ohs-2", "ohs-3")):
        return {name: role.zhuhai_band - 1 for name, role in _ROLES.items()}
    positions = {}
    for name, role in _ROLES.items():
        gaps_nm = {
            position: abs(centre - role.ideal_nm)
            for position, centre in enumerate(centres_nm)
            if role.lowest_nm <= centre <= role.highest_nm
        }
        if gaps_nm:
            positions[name] = min(gaps_nm, key=gaps_nm.__getitem__)
    return positions


def missing_indices(bands: Sequence[Band]) -> list[str]:
    """Return the names of the indices that cannot be worked out from these bands."""
    available = {role for role, position in band_roles(bands).items() if bands[position].calibrated}
    return [name for name, (_, roles) in _INDICES.items() if not available.issuperset(roles)]


def index_features(means: np.ndarray, bands: Sequence[Band]) -> dict[str, np.ndarray]:
    """Work out each index that the bands allow.

    Parameters
    ----------
    means : ndarray of shape (objects, bands)
        Mean values, with each band's scale and offset applied.
    bands : sequence of Band
        The bands, with their wavelengths.

    Returns
    -------
    dict of ndarray
        Each index by name. Dividing by zero gives NaN.
    """
    positions = band_roles(bands)
    missing = missing_indices(bands)
    return {
        name: formula(*(means[:, positions[role]] for role in roles))
        for name, (formula, roles) in _INDICES.items()
        if name not in missing
    }
