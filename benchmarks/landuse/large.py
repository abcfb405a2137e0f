"""Land use on whole scenes: python -m benchmarks.landuse.large [scene] [auto] [memory] [growth] [workers]"""

import sys
from functools import partial

import numpy as np
import rasterio

from benchmarks.clusters import seconds_on_workers
from benchmarks.landuse.inputs import four_bands, labels_for, thirty_two_bands
from benchmarks.measuring import LAYERMILL, Cost, best_seconds, process_cost, scratch, target
from layermill import landuse, open_raster

PINES = ("landuse", "indian_pines", "labels.tif")
CHESAPEAKE = ("landuse", "chesapeake_naip", "train_reference.tif")


def command(*words: object, output: str = "map.gpkg") -> Cost:
    return process_cost([*LAYERMILL, "landuse", *words, "-o", scratch(output), "--overwrite"])


def scene(*method: object) -> None:
    image = thirty_two_bands(5056)
    with rasterio.open(image) as dataset:
        reading = best_seconds(dataset.read, 1)
    cost = command("run", image, "--labels", labels_for(*PINES), "--sensor", "ohs-2", *method)
    name = "97 features and a forest" if method else "auto"
    target(
        f"5,056² x 32, {name}: {cost.seconds:.1f} s, in reads of {reading:.1f} s",
        cost.seconds / reading,
        at_most=12,
    )
    target("its peak MB", cost.peak_mb, at_most=3000)


def memory() -> None:
    cost = command(
        "segment", four_bands(9216), "--scale", 31, "--shape", 0.5, "--compactness", 0.3, output="ids.tif"
    )
    target(f"segmenting 85 MP of 4 bands in {cost.seconds:.1f} s, peak MB", cost.peak_mb, at_most=1500)
    cost = command("segment", four_bands(9216), "--scale", 31, "--shape", 0.5, "--compactness", 0.3)
    target(f"the same to polygons in {cost.seconds:.1f} s, peak MB", cost.peak_mb, at_most=1500)
    ids = open_raster(scratch("ids.tif")).read(shape=(9216, 9216)).pixels[0]
    density = (ids[1:] != ids[:-1]).mean(axis=1)
    # Every 1,024th row is a mirror line, where the image itself has no edge.
    edges = np.setdiff1d(np.arange(127, 9215, 128), np.arange(1023, 9215, 1024))
    target(
        "boundary density along tile edges, over the mean",
        density[edges].mean() / density.mean(),
        at_least=0.9,
        at_most=1.1,
    )


def growth() -> None:
    small, large = (
        command("run", four_bands(side), "--labels", labels_for(*CHESAPEAKE)) for side in (1024, 3238)
    )
    costs = [f"{cost.seconds:.1f} s, {cost.peak_mb:.0f} MB" for cost in (small, large)]
    target(
        f"auto, 1 MP ({costs[0]}) to 10 MP ({costs[1]}), times as long",
        large.seconds / small.seconds,
        at_most=12,
    )


def workers() -> None:
    image = four_bands(4096)
    model = landuse.train(four_bands(1024), labels=labels_for(*CHESAPEAKE), skip_validation=True)
    jobs = {
        "segmenting 17 MP": lambda **on: landuse.segment(image, scale=20, **on),
        "mapping it with a model": lambda **on: landuse.run(image, model=model, **on),
    }
    for name, job in jobs.items():
        threads = [best_seconds(partial(job, jobs=count), 2) for count in (1, 2)]
        away = [seconds_on_workers(lambda on, job=job: job(executor=on), count) for count in (1, 2)]
        for kind, (one, two) in {"threads": threads, "workers": away}.items():
            target(f"{name}: two {kind} ({two:.2f} s) against one ({one:.2f} s)", one / two, at_least=1.7)


if __name__ == "__main__":
    parts = {"scene": lambda: scene("--method", "forest", "--object-size", 200), "auto": scene}
    parts |= {"memory": memory, "growth": growth, "workers": workers}
    for part in sys.argv[1:] or parts:
        parts[part]()
