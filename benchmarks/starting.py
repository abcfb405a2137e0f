"""The first demo, and a small run of each workflow after it, as whole commands: python -m benchmarks.starting

The small inputs are cut from the demo's samples. `warm` leaves out the first demo.
"""

import compileall
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window

import layermill
from benchmarks.measuring import LAYERMILL, process_cost, target
from layermill import landuse, scenes

PACKAGE = Path(layermill.__file__).parent
SAMPLES = PACKAGE / "samples"
SIDE_PX = 400


def corner(image: Path, folder: Path) -> Path:
    with rasterio.open(image) as whole:
        pixels = whole.read(window=Window(0, 0, SIDE_PX, SIDE_PX))
        count, height, width = pixels.shape
        profile = {"crs": whole.crs, "transform": whole.transform, "dtype": pixels.dtype}
    with rasterio.open(folder / image.name, "w", "GTiff", width, height, count, **profile) as part:
        part.write(pixels)
    return folder / image.name


def small_runs(folder: Path) -> Iterator[tuple[str, list[object], str]]:
    """Yield each workflow, the arguments of its `run`, and an output's name."""
    image = SAMPLES / "landuse" / "naip.tif"
    landuse.train(image, labels=image.with_name("labels.geojson")).save(folder / "landuse.model")
    for output in ("map.tif", "map.gpkg"):
        yield "landuse", [corner(image, folder), "--model", folder / "landuse.model"], output

    x, y = np.mgrid[0:601:20, 0:601:20].reshape(2, -1)
    np.savetxt(folder / "slope.xyz", np.column_stack([500_000 + x, 3_000_000 + y, 1 + x / 40]))
    yield "chart", [folder / "slope.xyz", "--scale", 10_000, "--crs", "EPSG:32650"], "chart.gpkg"

    for output in ("mask.tif", "layers.gpkg"):
        yield "water", [corner(SAMPLES / "water" / "sheet_1890.tif", folder)], output
        yield "buildings", [corner(SAMPLES / "buildings" / "town.tif", folder)], output

    scenes.train(SAMPLES / "scenes" / "labelled", method="gist").save(folder / "scenes.model")
    yield "scenes", [SAMPLES / "scenes" / "new", "--model", folder / "scenes.model"], "found.csv"


def first_demo(folder: Path) -> None:
    """Time the demo with no kernel compiled and no list of fonts, and leave its caches to the later runs."""
    os.environ["NUMBA_CACHE_DIR"] = str(folder / "kernels")
    os.environ["MPLCONFIGDIR"] = str(folder / "fonts")
    first = process_cost([*LAYERMILL, "demo", "-o", folder / "demo"])
    target(f"The first demo, s ({first.cpu_seconds:.1f} CPU s)", first.seconds, at_most=10)


def main() -> None:
    compileall.compile_dir(PACKAGE, quiet=1)  # as pip does
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if "warm" not in sys.argv:
            first_demo(folder)
        later = process_cost([*LAYERMILL, "demo", "-o", folder / "demo", "--overwrite"])
        target(f"A later demo, s ({later.cpu_seconds:.1f} CPU s)", later.seconds)
        for workflow, arguments, output in small_runs(folder):
            command = [*LAYERMILL, workflow, "run", *arguments, "-o", folder / output, "--overwrite"]
            cost = process_cost(command, repeats=3)
            target(f"{workflow} run to {output}, s ({cost.cpu_seconds:.2f} CPU s)", cost.seconds, at_most=1)


if __name__ == "__main__":
    main()
