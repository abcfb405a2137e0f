"""The colours of a chart, on paper, in QGIS and in the workbench."""

import numpy as np

from layermill.chart.source.depths import TOLERANCE_M

NOTICE = "A compilation aid. Not for navigation."

INK = "#1a1a1a"
CONTOUR = "#35556e"
LAND = "#f3e2ad"
DRYING = "#b9cf9f"
UNSURVEYED = "#e2e2e2"
STRUCTURE = "#c9b98a"
MAGENTA = "#b0247c"
RED = "#d42a2a"
GREEN = "#15934a"
YELLOW = "#d9a400"
FINDING = "#d6249f"
VETO = "#e00000"

#: The tint of water whose least depth is at least each of these, in metres.
TINTS = {
    -np.inf: DRYING,
    0: "#8fc7ea",
    1.5: "#a3d2f0",
    3.5: "#b6dcf4",
    5: "#c8e5f7",
    9: "#dceffa",
    18: "#eff8fd",
    30: "#ffffff",
}
DANGER_TINT = TINTS[1.5]


def tints(min_depths: np.ndarray) -> dict[float, str]:
    """Give each least depth its tint, whatever other depths the chart has.

    The steps lie just under 2, 10 and 20 m, so that contours converted from feet get the same tints.

    Examples
    --------
    >>> tints(np.array([40.0, 4.5]))
    {4.5: '#b6dcf4', 40.0: '#ffffff'}
    """
    depths = np.unique(min_depths)
    steps = np.searchsorted(list(TINTS), depths + TOLERANCE_M) - 1
    colours = list(TINTS.values())
    return {float(depth): colours[step] for depth, step in zip(depths, steps, strict=True)}
