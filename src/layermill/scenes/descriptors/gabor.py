"""The two Gabor filter banks, as gains in the frequency domain."""

import numpy as np

#: A Gaussian is at half its peak where (x / sigma)² is this.
_HALF_PEAK = 2 * np.log(2)

# The classic bank's parameters, as published with Oliva and Torralba's LMgist.
_CLASSIC_FINEST_FREQUENCY = 0.3
_CLASSIC_SCALE_RATIO = 1.85
_CLASSIC_RADIAL_FALLOFF = 3.5


def half_peak_bank(
    u: np.ndarray,
    v: np.ndarray,
    scales: int = 4,
    orientations: int = 8,
    lowest: float = 0.05,
    highest: float = 0.4,
) -> np.ndarray:
    """Compute the gains of the bank whose half-peak contours touch (Manjunath and Ma 1996).

    Parameters
    ----------
    u, v : ndarray
        Frequencies across and down the picture, in cycles per pixel.
    scales, orientations : int
        How many of each the bank has.
    lowest, highest : float
        The centre frequencies of the coarsest and the finest scale, in cycles per pixel.

    Returns
    -------
    ndarray of shape (scales, orientations, ...)
        Each filter's gain at each frequency, finest scale first. The mean brightness has no gain.
    """
    ratio = (highest / lowest) ** (1 / max(scales - 1, 1))
    sigma_u = (ratio - 1) * highest / ((ratio + 1) * np.sqrt(_HALF_PEAK))
    sigma_v = np.tan(np.pi / (2 * orientations)) * np.sqrt(highest**2 / _HALF_PEAK - sigma_u**2)

    def gain(scale: int, angle: float) -> np.ndarray:
        along = ratio**scale * (u * np.cos(angle) + v * np.sin(angle))
        across = ratio**scale * (v * np.cos(angle) - u * np.sin(angle))
        return np.exp(-(((along - highest) / sigma_u) ** 2 + (across / sigma_v) ** 2) / 2)

    gains = np.array([[gain(scale, angle) for angle in _angles(orientations)] for scale in range(scales)])
    return gains * ((u != 0) | (v != 0))


def classic_bank(u: np.ndarray, v: np.ndarray, scales: int = 4, orientations: int = 8) -> np.ndarray:
    """Compute the gains of the overlapping bank of Oliva and Torralba (2001).

    Parameters
    ----------
    u, v : ndarray
        Frequencies across and down the picture, in cycles per pixel.
    scales, orientations : int
        How many of each the bank has.

    Returns
    -------
    ndarray of shape (scales, orientations, ...)
        Each filter's gain at each frequency, finest scale first.
    """
    radius = np.hypot(u, v)
    direction = np.arctan2(v, u)

    def gain(scale: int, angle: float) -> np.ndarray:
        centre = _CLASSIC_FINEST_FREQUENCY / _CLASSIC_SCALE_RATIO**scale
        turn = (direction + angle + np.pi) % (2 * np.pi) - np.pi
        radial = _CLASSIC_RADIAL_FALLOFF * (radius / centre - 1) ** 2
        angular = 2 * np.pi * (orientations / 8 * turn) ** 2
        return np.exp(-radial - angular)

    return np.array([[gain(scale, angle) for angle in _angles(orientations)] for scale in range(scales)])


def _angles(orientations: int) -> np.ndarray:
    return np.arange(orientations) * np.pi / orientations


BANKS = {"half-peak": half_peak_bank, "classic": classic_bank}
