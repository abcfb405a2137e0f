"""The two Gabor banks, as gains at frequencies `u` (across) and `v` (down) in cycles per pixel."""

import numpy as np

_HALF_PEAK = 2 * np.log(2)  # a Gaussian is at half its peak where (x / sigma)² is this


def half_peak_bank(
    u: np.ndarray,
    v: np.ndarray,
    scales: int = 4,
    orientations: int = 8,
    lowest: float = 0.05,
    highest: float = 0.4,
) -> np.ndarray:
    """Gains (scale, orientation, ...) of the bank whose half-peak contours touch (Manjunath and Ma 1996).

    `lowest` and `highest` are the centre frequencies of the coarsest and the finest scale.
    """
    step = (highest / lowest) ** (1 / max(scales - 1, 1))
    sigma_u = (step - 1) * highest / ((step + 1) * np.sqrt(_HALF_PEAK))
    sigma_v = np.tan(np.pi / (2 * orientations)) * np.sqrt(highest**2 / _HALF_PEAK - sigma_u**2)

    def gain(zoom: float, angle: float) -> np.ndarray:
        along = zoom * (u * np.cos(angle) + v * np.sin(angle))
        across = zoom * (v * np.cos(angle) - u * np.sin(angle))
        return np.exp(-(((along - highest) / sigma_u) ** 2 + (across / sigma_v) ** 2) / 2)

    gains = np.array(
        [[gain(step**scale, angle) for angle in _angles(orientations)] for scale in range(scales)]
    )
    return gains * ((u != 0) | (v != 0))


def classic_bank(u: np.ndarray, v: np.ndarray, scales: int = 4, orientations: int = 8) -> np.ndarray:
    """Gains (scale, orientation, ...) of the overlapping bank of Oliva and Torralba (2001)."""
    radius, direction = np.hypot(u, v), np.arctan2(v, u)

    def gain(centre: float, angle: float) -> np.ndarray:
        turn = (direction + angle + np.pi) % (2 * np.pi) - np.pi
        return np.exp(-3.5 * (radius / centre - 1) ** 2 - 2 * np.pi * (orientations / 8 * turn) ** 2)

    return np.array(
        [[gain(0.3 / 1.85**scale, angle) for angle in _angles(orientations)] for scale in range(scales)]
    )


def _angles(orientations: int) -> np.ndarray:
    return np.arange(orientations) * np.pi / orientations


BANKS = {"half-peak": half_peak_bank, "classic": classic_bank}
