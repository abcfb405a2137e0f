"""Timing, peak memory and target rows, shared by all benchmarks."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio

LAYERMILL = (sys.executable, "-m", "layermill")

# A forked child starts with its parent's peak memory, so a small go-between starts the command.
_GO_BETWEEN = (
    "import resource, subprocess, sys, time; start = time.perf_counter();"
    "status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL);"
    "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
    "print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss); sys.exit(status)"
)


def data(*parts: str) -> Path:
    """A path in the folder of real data."""
    if "LAYERMILL_DATA" not in os.environ:
        sys.exit("Set LAYERMILL_DATA to the folder of real data.")
    return Path(os.environ["LAYERMILL_DATA"], *parts)


def scratch(name: str) -> Path:
    """A path for a large input that is made once, or for an output."""
    folder = Path(tempfile.gettempdir(), "layermill-benchmarks")
    folder.mkdir(exist_ok=True)
    return folder / name


def best_seconds(call: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall time of several calls, which leaves out compiling and cold caches."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: float


def process_cost(command: Sequence[object], repeats: int = 1) -> Cost:
    """The wall time, CPU time and peak memory of a whole process; the fastest of `repeats`."""
    costs = []
    for _ in range(repeats):
        done = subprocess.run(
            [sys.executable, "-c", _GO_BETWEEN, *map(str, command)], capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
        seconds, cpu_seconds, peak = map(float, done.stdout.split())
        costs.append(Cost(seconds, cpu_seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)))
    return min(costs, key=lambda cost: cost.seconds)


def target(
    what: str, measured: float, *, at_least: float | None = None, at_most: float | None = None
) -> bool:
    """Print one row with the figure and whether it meets its target."""
    met = (at_least is None or measured >= at_least) and (at_most is None or measured <= at_most)
    goal = " and ".join(
        f"{sign} {bound:g}" for sign, bound in ((">=", at_least), ("<=", at_most)) if bound is not None
    )
    print(
        f"{what:<72} {measured:>10.4g}  " + (f"{goal}: {'met' if met else 'MISSED'}" if goal else ""),
        flush=True,
    )
    return met


def mirror_indices(length: int, start: int, stop: int) -> np.ndarray:
    """Which pixels of an axis lie at `start` up to `stop` when it is mirrored without end."""
    folded = np.arange(start, stop) % (2 * length)
    return np.minimum(folded, 2 * length - 1 - folded)


def mirrored(pixels: np.ndarray, shape: tuple[int, int], name: str, **profile: object) -> Path:
    """A large deflate GeoTIFF made by mirroring real (bands, rows, columns) pixels. It is written once."""
    path = scratch(name)
    if path.exists():
        return path
    place = {"crs": "EPSG:32650", "transform": rasterio.Affine(1, 0, 500_000, 0, -1, 3_000_000)}
    form = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate", "zlevel": 1}
    size = {"height": shape[0], "width": shape[1], "count": len(pixels), "dtype": pixels.dtype}
    options = place | form | size | {"bigtiff": "if_safer", "num_threads": "all_cpus"} | profile
    columns = mirror_indices(pixels.shape[2], 0, shape[1])
    with rasterio.open(draft := path.with_suffix(".part"), "w", "GTiff", **options) as dataset:
        for top in range(0, shape[0], 512):
            bottom = min(top + 512, shape[0])
            strip = pixels[:, mirror_indices(pixels.shape[1], top, bottom)].take(columns, axis=2)
            dataset.write(strip, window=((top, bottom), (0, shape[1])))
    return draft.replace(path)
