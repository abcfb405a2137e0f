"""Two threads, and two Dask workers, against one: python -m benchmarks.chart.sharing [threads|workers]

Each run is in a process that has compiled a chart before. Its charts must equal those of one thread.
"""

import logging
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pyogrio

from benchmarks.chart.scaling import repeated_survey
from benchmarks.clusters import local_cluster
from benchmarks.measuring import data, scratch, target
from layermill import chart
from layermill.gis.parallel.remote import cluster

WARM_UP = data("chart/survey/tiny_vr.bag")


def timed(sources: Any, **options: Any) -> tuple[float, list[str]]:
    """The seconds to compile and write, and the features written."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        chart.run(sources, **options).save(Path(folder, "charts" if options.get("each") else "chart.gpkg"))
        seconds = time.perf_counter() - start
        return seconds, [
            pyogrio.read_dataframe(file, layer=layer).to_wkb().to_csv()
            for file in sorted(Path(folder).rglob("*.gpkg"))
            for layer in ("soundings", "contours", "depth_areas", "dangers", "findings")
        ]


def compare(what: str, one: tuple[float, list[str]], two: tuple[float, list[str]]) -> None:
    assert one[1] and one[1] == two[1], f"{what}: the charts differ"
    target(f"{what}: {one[0]:.1f} s and {two[0]:.1f} s", one[0] / two[0], at_least=1.7)


def threads() -> None:
    chart.run(WARM_UP, scale=1000)
    cells = [data("chart/enc", cell) for cell in ("US5HA24M", "US4HA23M", "US5HA57M")]
    for what, sources, options in (
        ("One chart of three cells, threads", cells, {"scale": 200_000}),
        ("One chart of 0.98 million soundings, threads", repeated_survey(7), {"scale": 50_000, "crs": 28992}),
    ):
        compare(what, *(timed(sources, jobs=jobs, **options) for jobs in (1, 2)))


def workers() -> None:
    runs, archive = [], scratch("chart-archive")
    for copy in "ab":
        if not (archive / copy).exists():
            shutil.copytree(data("chart/enc"), archive / copy, copy_function=shutil.copyfile)
    for count in (1, 2):
        with local_cluster(count) as running, cluster(running.address) as executor:
            executor._client.run(lambda: chart.run(WARM_UP, scale=1000, jobs=1).summary())
            runs.append(timed(archive, scale=200_000, each=True, executor=executor))
    compare("A chart of each of the seven cells, twice over, workers", *runs)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for name in sys.argv[1:] or ("threads", "workers"):
        {"threads": threads, "workers": workers}[name]()
