"""Ten times the photos, two threads and two Dask workers: python -m benchmarks.scenes.scaling [size|sharing]

The photos are crops and mirror images of the 160 outdoor test photos.
"""

import logging
import sys
import time
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from benchmarks.clusters import local_cluster
from benchmarks.measuring import LAYERMILL, data, process_cost, scratch, target
from layermill import scenes
from layermill.gis.parallel.remote import cluster
from layermill.scenes.encoders import loading

CORNERS = ((16, 16), (0, 0), (32, 0), (0, 32), (32, 32))
MODEL = scratch("scenes-scaling.model")


def photos(views: int) -> Path:
    if not (folder := scratch(f"scenes-views-{views}")).exists():
        for path in data("scenes", "outdoor", "test").glob("*/*.jpg"):
            (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
            for view in range(views):
                left, top = CORNERS[view // 2]
                crop = Image.open(path).crop((left, top, left + 224, top + 224))
                name = folder / path.parent.name / f"{path.stem}-{view}.jpg"
                (ImageOps.mirror(crop) if view % 2 else crop).save(name, quality=90)
    return folder


def size() -> None:
    """CPU time of whole commands on one thread. `run` uses the model of 160 photos both times."""
    for verb, options in (
        ("train", ["-o", MODEL, "--kind", "sites"]),
        ("run", ["--model", MODEL, "-o", scratch("scenes.csv")]),
    ):
        large, small = (
            process_cost([*LAYERMILL, "scenes", verb, photos(views), *options, "--overwrite", "--jobs", 1])
            for views in (10, 1)
        )
        costs = " and ".join(f"{cost.cpu_seconds:.1f} s, {cost.peak_mb:.0f} MB" for cost in (small, large))
        target(f"{verb}, 160 and 1,600 photos: {costs}", large.cpu_seconds / small.cpu_seconds, at_most=12)


def timed(model: scenes.Model, **running: Any) -> tuple[float, Any]:
    """After a few photos, which load the network wherever it runs."""
    scenes.run(sorted(photos(2).glob("*/*"))[:32], model=model, **running)
    start = time.perf_counter()
    table = scenes.run(photos(2), model=model, **running).table
    return time.perf_counter() - start, table


def sharing() -> None:
    model = scenes.Model.load(MODEL) if MODEL.exists() else scenes.train(photos(1), kind="sites")
    runs = {"threads": [timed(model, jobs=jobs) for jobs in (1, 2)], "workers": []}
    for count in (1, 2):
        with local_cluster(count) as running, cluster(running.address) as executor:
            runs["workers"].append(timed(model, executor=executor))
            loads = executor._client.run(lambda: loading._cached.cache_info().misses)
    for kind, ((one, table), (two, other)) in runs.items():
        assert table.equals(other) and table.equals(runs["threads"][0][1]), f"the {kind}' rows differ"
        target(f"run, 320 photos, {kind}: {one:.1f} s and {two:.1f} s", one / two, at_least=1.7)
    target("Loads of the network on a worker, over two runs", max(loads.values()), at_most=1)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for name in sys.argv[1:] or ("size", "sharing"):
        {"size": size, "sharing": sharing}[name]()
