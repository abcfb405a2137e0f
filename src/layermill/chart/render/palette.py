"""The colours of a chart, on paper and in QGIS."""

import numpy as np

NOTICE = "A compilation aid. Not for navigation."

INK = "#1a1a1a"
CONTOUR = "#35556e"
LAND = "#f3e2ad"
DRYING = "#b9cf9f"
UNSURVEYED = "#e2e2e2"
FINDING = "#d6249f"

_SHALLOW = ("#9fd0ee", "#b9def4", "#d3ebf9", "#e9f5fc")


def tints(min_depths: np.ndarray) -> dict[float, str]:
    """A tint for each least depth: green where it dries, then blues that fade to white."""
    depths = np.unique(min_depths)
    wet = depths[depths >= 0]
    blues = dict(zip(wet[:-1], _SHALLOW, strict=False))
    return {float(depth): DRYING if depth < 0 else blues.get(depth, "#ffffff") for depth in depths}
