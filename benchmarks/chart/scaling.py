"""Ten times the soundings at a fixed density: made-up surveys, and then Sloehaven repeated side by side.

python -m benchmarks.chart.scaling [small]
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import LAYERMILL, Cost, data, process_cost, scratch, target
from layermill import chart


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


def rolling_seabed(count: int) -> np.ndarray:
    """Return soundings 25 m apart on average, over banks of three sizes."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 25 * np.sqrt(count), (2, count))
    banks = 6 * np.sin(x / 310) * np.cos(y / 270) + 4 * np.sin((x + 2 * y) / 830)
    depth = 14 + banks + 2 * np.sin(x / 90 + 1) * np.sin(y / 110) + rng.normal(0, 0.15, count)
    return np.column_stack([x + 500_000, y + 3_000_000, depth.round(2)])


def cpu_seconds(count: int, scale: int) -> float:
    rows = rolling_seabed(count)
    start = time.process_time()
    chart.run(rows, scale=scale, crs=32650, positive="down", jobs=1)
    return time.process_time() - start


def without_start_up() -> None:
    cpu_seconds(3000, 20_000)
    for scale in (10_000, 50_000):
        few, many = cpu_seconds(20_000, scale), cpu_seconds(200_000, scale)
        target(f"1:{scale:,}: 20,000 soundings, CPU s", few)
        target(f"1:{scale:,}: 200,000 soundings, times as long", many / few, at_most=12)


def millions() -> None:
    small, large = cost(7), cost(72)
    target("0.98 million soundings, CPU s", small.cpu_seconds)
    target("0.98 million soundings, MB", small.peak_mb)
    target("10.07 million soundings, CPU s", large.cpu_seconds)
    target("10.07 million soundings, MB", large.peak_mb, at_most=4000)
    target("Ratio of the times", large.cpu_seconds / small.cpu_seconds, at_most=12)


if __name__ == "__main__":
    without_start_up()
    if "small" not in sys.argv:
        millions()
