"""Every verb, by command and by Python, on a small and a large input: python -m benchmarks.verbs [WORD...]

Words pick the cases whose names hold them; `first-run` also times each workflow with nothing compiled.
A case's gap is its Python time over the time to read its inputs. The worst gaps are listed last.
benchmarks/starting.py has the targets for the first demo and for small runs.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pyogrio
import rasterio

import layermill
from benchmarks.measuring import LAYERMILL, best_seconds, data, process_cost, scratch
from layermill.landuse import sample

PHOTOS = (".jpg", ".jpeg", ".png")


@dataclass
class Case:
    name: str  # workflow, verb and size
    inputs: list[Path]
    output: Path | None = None
    options: dict[str, object] = field(default_factory=dict)

    def command(self) -> list[object]:
        words = [
            word for name, value in self.options.items() for word in (f"--{name.replace('_', '-')}", value)
        ]
        writing = ["-o", self.output, "--overwrite"] if self.output else []
        return [*LAYERMILL, *self.name.split()[:2], *self.inputs, *words, *writing]

    def call(self) -> None:
        workflow, verb, _ = self.name.split()
        result = getattr(getattr(layermill, workflow), verb)(*self.inputs, **self.options)
        result.save(self.output, overwrite=True) if self.output else result.summary()

    def read(self) -> None:
        for path in [*self.inputs, *(value for value in self.options.values() if isinstance(value, Path))]:
            for file in path.rglob("*.*") if path.is_dir() else [path]:
                read_plainly(file)


def read_plainly(file: Path) -> None:
    if file.suffix.lower() in (".tif", *PHOTOS):
        with rasterio.open(file) as dataset:
            dataset.read()
    elif file.suffix in (".gpkg", ".geojson", ".shp", ".000"):
        for layer, _ in pyogrio.list_layers(file):
            pyogrio.raw.read(file, layer=layer)
    else:
        file.read_bytes()


def cases(size: str) -> Iterator[Case]:
    """In an order in which each finds the outputs that it needs."""
    large = size == "large"

    def out(name: str) -> Path:
        return scratch(f"verbs-{size}-{name}")

    def case(verb: str, inputs: list[Path], output: str | None = None, **options: object) -> Case:
        return Case(f"{verb} {size}", inputs, out(output) if output else None, options)

    naip = data("landuse", "chesapeake_naip")
    image = data("landuse", "neon_rgb", "yell_2048.tif") if large else sample.IMAGE
    yield case("landuse segment", [image], "ids.tif", object_size=200)
    yield case("landuse scales", [image], "curve.csv")
    yield case("landuse features", [image], "objects.gpkg", segments=out("ids.tif"))
    image, labels = (
        (naip / "test_image.tif", naip / "test_reference.tif") if large else (sample.IMAGE, sample.LABELS)
    )
    yield case("landuse train", [image], "landuse.model", labels=labels)
    yield case("landuse run", [image], "map.gpkg", model=out("landuse.model"))
    yield case("landuse score", [out("map.gpkg")], truth=labels)
    yield case("landuse sample", [out("map.gpkg")], "sample.gpkg", points=2000 if large else 100)
    yield case("landuse change", [out("map.gpkg"), labels], "change.gpkg")

    cell, scale = (
        (data("chart", "enc", "US5HA57M"), 60_000) if large else (data("chart", "enc", "US5BOSDC"), 45_000)
    )
    yield case("chart run", [cell], "chart.gpkg", scale=scale)
    yield case("chart audit", [out("chart.gpkg")], source=cell)
    yield case("chart compare", [out("chart.gpkg")], "differences.gpkg", survey=cell)
    if not large:
        yield case("chart train", [data("chart", "enc", "US5MD1MC")], "chart.model", scale=30_000, steps=50)

    scan = data("water", "sheets", "india_63P14_palamau_1955.jpg" if large else "cluj_1869_epsg3857.tif")
    yield case("water run", [scan], "water.tif")
    yield case("water label", [scan], "tiles")
    yield case("water score", [out("water.tif")], truth=out("water.tif"))
    earlier = data("water", "sheets", "india_63P14_palamau_1918.jpg") if large else scan
    yield case("water change", [earlier, scan], "water-change.gpkg")
    if not large:
        yield case("water train", [out("tiles")], "water.model", steps=10)

    town = data("buildings", "banepa_town", "banepa_town.tif")
    scene = town if large else data("buildings", "spacenet", "atlanta_rgb.tif")
    yield case("buildings run", [scene], "buildings.gpkg")
    yield case("buildings score", [out("buildings.gpkg")], truth=out("buildings.gpkg"))
    yield case("buildings change", [out("buildings.gpkg"), scene], "buildings-change.gpkg")
    if not large:
        yield case("buildings train", [scene], "buildings.model", labels=out("buildings.gpkg"), steps=10)

    photos = data("scenes", "outdoor", "train" if large else "test")
    yield case("scenes train", [photos], "scenes.model", method="auto" if large else "gist")
    yield case("scenes run", [data("scenes", "outdoor", "test")], "found.csv", model=out("scenes.model"))
    yield case("scenes group", [photos], "groups.csv")
    yield case("scenes score", [out("found.csv")], truth=data("scenes", "outdoor", "labels.csv"))


def first_run(case: Case) -> float:
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        seconds = process_cost(case.command()).seconds
    del os.environ["NUMBA_CACHE_DIR"]
    return seconds


def main(words: list[str]) -> None:
    cold, words, gaps = "first-run" in words, [word for word in words if word != "first-run"], {}
    print(f"{'case':<26}{'command s':>10}{'peak MB':>9}{'Python s':>10}{'read s':>8}{'first run s':>13}")
    for case in [*cases("small"), *cases("large")]:
        if not all(word in case.name for word in words):
            continue
        if case.output and case.output.is_dir():
            shutil.rmtree(case.output)
        own = best_seconds(case.call, 1 if "large" in case.name or "train" in case.name else 2)
        cost, reading = process_cost(case.command()), best_seconds(case.read, 1)
        first = f"{first_run(case):.1f}" if cold and case.name.endswith("run small") else ""
        print(
            f"{case.name:<26}{cost.seconds:>10.2f}{cost.peak_mb:>9.0f}{own:>10.2f}{reading:>8.2f}{first:>13}",
            flush=True,
        )
        if "train" not in case.name:
            gaps[case.name] = own / reading
    print(
        "Worst gaps:", ", ".join(f"{name} {gaps[name]:.0f}x" for name in sorted(gaps, key=gaps.get)[::-1][:5])
    )


if __name__ == "__main__":
    main(sys.argv[1:])
