"""What two cores hide: the share of a command's work that more cores cannot speed up. It needs py-spy.

    python -m benchmarks.overlap [WORD...]         the large cases whose names hold the words
    python -m benchmarks.overlap -- COMMAND...     any command, such as: landuse segment a.tif -o ids.tif

The command runs on one thread, so that no sample counts a wait for a core or for the GIL. Its time
outside the tasks that a pool would share out cannot overlap, and neither can the time in which a task
holds the GIL. Importing and loading kernels are counted apart as start-up, since they do not grow with
the input. `--where` lists the functions.

`--threads` compares 16 threads with 2. layermill starts no more threads than there are cores, so the
command is told that it has 16.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import rasterio

from benchmarks.measuring import LAYERMILL, data, mirrored, process_cost, scratch, target

SAMPLES_A_SECOND = 100
MOST_TIME_ON_16_THREADS = 1.1
AS_IF_ON_16_CORES = (
    "import os, runpy; os.sched_getaffinity = lambda _: set(range(16)); "
    "runpy.run_module('layermill', run_name='__main__')"
)
WITHOUT_JOBS = ("scenes score",)
READ_FRAME = "_fetch (layermill/gis/raster/sources.py)"
TASK_FRAMES = (
    "_each (layermill/gis/parallel/runner.py)",
    "remembered (layermill/gis/resuming.py)",
    "_perform (layermill/gis/parallel/pool.py)",
    "_bootstrap (threading.py)",
)


@dataclass(frozen=True)
class Case:
    name: str
    words: Sequence[object]
    most_percent: float | None = None

    def command(self, jobs: int) -> list[str]:
        replacing = ["--overwrite"] if "-o" in self.words else []
        threads = [] if self.name in WITHOUT_JOBS else ["--jobs", str(jobs)]
        program = [sys.executable, "-c", AS_IF_ON_16_CORES] if jobs == 16 else LAYERMILL
        return [*program, *map(str, self.words), *replacing, *threads, "-q"]


def enlarged(source: Path, side: int) -> Path:
    """A real raster, mirrored to a square at its own place and resolution."""
    with rasterio.open(source) as dataset:
        place = {"crs": dataset.crs, "transform": dataset.transform}
        return mirrored(dataset.read(), (side, side), f"overlap-{side}-{source.name}", **place)


def cases() -> Iterator[Case]:
    """In an order in which each finds the outputs that it needs."""

    def case(name: str, *words: object, to: str | None = None, most_percent: float | None = None) -> Case:
        writing = ["-o", out(to)] if to else []
        return Case(name, [*name.split()[:2], *words, *writing], most_percent)

    def out(name: str) -> Path:
        return scratch(f"overlap-{name}")

    tile = data("landuse", "chesapeake_naip", "train_image.tif")
    labels = tile.with_name("train_reference.tif")
    image = enlarged(tile, 6144)
    yield case("landuse train", tile, "--labels", labels, to="landuse.model")
    yield case("landuse segment", image, "--scale", 31, to="ids.tif", most_percent=5)
    yield case("landuse run", image, "--model", out("landuse.model"), to="map.gpkg", most_percent=5)
    yield case("landuse scales", image)
    yield case("landuse features", image, "--segments", out("ids.tif"), to="objects.csv")
    yield case("landuse sample", out("map.gpkg"), "--points", 1000, to="sample.gpkg")
    yield case("landuse score", out("map.gpkg"), "--truth", out("map.gpkg"))
    yield case("landuse change", tile, tile, "--labels", labels, to="change.gpkg")

    survey = data("chart", "survey", "Sloehaven_10meter.csv.xz")
    placed = [survey, "--crs", "EPSG:28992"]
    maui = data("chart", "enc", "US5HA24M")
    yield case("chart run Maui", maui, "--scale", 80_000, to="chart.gpkg", most_percent=35)
    yield case("chart run Sloehaven", *placed, "--scale", 20_000, to="survey.gpkg", most_percent=35)
    yield case("chart audit", out("chart.gpkg"), "--source", maui)
    yield case("chart compare", out("survey.gpkg"), "--survey", *placed)

    editions = [data("water", "sheets", f"india_63P14_palamau_{year}.jpg") for year in (1918, 1955)]
    yield case("water run", editions[0], to="water.gpkg", most_percent=10)
    yield case("water score", out("water.gpkg"), "--truth", out("water.gpkg"))
    yield case("water change", *editions, to="water-change.gpkg")

    town = data("buildings", "banepa_town", "banepa_town.tif")
    yield case("buildings run", enlarged(town, 8192), to="buildings.gpkg", most_percent=5)
    yield case("buildings score", out("buildings.gpkg"), "--truth", out("buildings.gpkg"))
    yield case("buildings change", town, town, to="buildings-change.gpkg")

    photos = data("scenes", "outdoor", "test")
    yield case("scenes train", photos, to="scenes.model")
    yield case("scenes run", photos, "--model", out("scenes.model"), to="found.csv")
    yield case("scenes score", out("found.csv"), "--truth", photos.with_name("labels.csv"))
    yield case("scenes group", photos, to="groups.csv")


def sample(command: Sequence[str]) -> list[Counter[str]]:
    """Run a command once, and count the stacks of its working threads, and of those that hold the GIL."""
    with tempfile.TemporaryDirectory() as folder:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        spy = ["py-spy", "record", "--nonblocking", "--threads", "--nolineno", "--format", "raw"]
        spy += ["--rate", str(SAMPLES_A_SECOND), "--pid", str(process.pid)]
        records = {Path(folder, "working"): [], Path(folder, "gil"): ["--gil"]}
        silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        spies = [subprocess.Popen([*spy, "-o", path, *only], **silent) for path, only in records.items()]
        if process.wait():
            raise subprocess.CalledProcessError(process.returncode, command)
        for each in spies:
            each.wait()
        rows = ([line.rpartition(" ") for line in path.read_text().splitlines()] for path in records)
        return [Counter({stack: int(count) for stack, _, count in each}) for each in rows]


def is_start_up(stack: str) -> bool:
    return "importlib._bootstrap" in stack or "numba/core/dispatcher.py" in stack


def is_in_pool(stack: str) -> bool:
    return any(frame in stack for frame in TASK_FRAMES)


def by_function(stacks: Counter[str]) -> Counter[str]:
    """Add up samples by the innermost function that is layermill's."""
    functions: Counter[str] = Counter()
    for stack, count in stacks.items():
        frames = stack.split(";")
        own = [frame for frame in frames if "layermill/" in frame]
        functions[(own or frames)[-1]] += count
    return functions


def measure_share(case: Case, *, where: bool) -> None:
    working, holding = sample(case.command(jobs=1))
    work = Counter({stack: count for stack, count in working.items() if not is_start_up(stack)})
    serial = {
        "outside the pool": Counter({stack: count for stack, count in work.items() if not is_in_pool(stack)}),
        "holding the GIL in the pool": Counter(
            {stack: count for stack, count in holding.items() if is_in_pool(stack) and not is_start_up(stack)}
        ),
    }
    percent = 100 / work.total()
    seconds = work.total() / SAMPLES_A_SECOND
    start_seconds = working.total() / SAMPLES_A_SECOND - seconds
    share = percent * sum(stacks.total() for stacks in serial.values())
    what = f"{case.name}: % of {seconds:.1f} s that cannot overlap (start-up {start_seconds:.1f} s)"
    target(what, share, at_most=case.most_percent)
    for cause, stacks in serial.items():
        print(f"    {percent * stacks.total():5.1f}% {cause}")
        for function, count in by_function(stacks).most_common(15 if where else 0):
            print(f"        {percent * count:5.1f}% {function}")
    reading = sum(count for stack, count in work.items() if is_in_pool(stack) and READ_FRAME in stack)
    print(f"    {percent * reading:5.1f}% more reads rasters in the pool, one thread at a time for each file")


def compare_threads(case: Case) -> None:
    few, many = (process_cost(case.command(jobs), repeats=2) for jobs in (2, 16))
    target(
        f"{case.name}: time on 16 threads over that on 2 ({few.seconds:.1f} s)",
        many.seconds / few.seconds,
        at_most=MOST_TIME_ON_16_THREADS,
    )
    extra_cpu = many.cpu_seconds / few.cpu_seconds - 1
    print(f"    {extra_cpu:+.0%} CPU time, {many.peak_mb:,.0f} MB against {few.peak_mb:,.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--where", action="store_true")
    parser.add_argument("--threads", action="store_true")
    parser.add_argument("words", nargs="*")
    options = parser.parse_args()
    if len(options.words) > 2 and any(Path(word).exists() for word in options.words):
        chosen = [Case(" ".join(options.words[:2]), options.words)]
    else:
        chosen = [case for case in cases() if all(word in case.name for word in options.words)]
    for case in chosen:
        if options.threads:
            compare_threads(case)
        else:
            measure_share(case, where=options.where)


if __name__ == "__main__":
    main()
