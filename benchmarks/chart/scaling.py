"""Time and memory for 1 and 10 million soundings: the Sloehaven survey, repeated side by side.

python -m benchmarks.chart.scaling
"""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import LAYERMILL, Cost, data, process_cost, scratch, target


def repeated_survey(copies: int) -> Path:
    path = scratch(f"sloehaven-{copies}.xyz")
    if not path.exists():
        rows = np.loadtxt(data("chart/survey/Sloehaven_10meter.csv.xz"))
        step = np.ptp(rows, axis=0) * [1.02, 1.02, 0]
        tiles = [rows + step * [copy % 6, copy // 6, 0] for copy in range(copies)]
        pd.DataFrame(np.vstack(tiles).round(2)).to_csv(path, sep=" ", header=False, index=False)
    return path


def cost(copies: int) -> Cost:
    options = ("--scale", 50_000, "--crs", "EPSG:28992", "-o", scratch("chart.gpkg"), "--overwrite")
    return process_cost([*LAYERMILL, "chart", "run", repeated_survey(copies), *options])


if __name__ == "__main__":
    small, large = cost(7), cost(72)
    target("0.98 million soundings, CPU s", small.cpu_seconds)
    target("0.98 million soundings, MB", small.peak_mb)
    target("10.07 million soundings, CPU s", large.cpu_seconds)
    target("10.07 million soundings, MB", large.peak_mb, at_most=4000)
    target("Ratio of the times", large.cpu_seconds / small.cpu_seconds, at_most=12)
