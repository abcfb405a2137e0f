"""Image to polygons beside a U-Net, and at scale: python -m benchmarks.buildings.speed [PART]

The parts are `town` (the default), `scaling`, `growth`, `workers`, `gigapixel`, `device`, `feeding` and
`scoring`.
"""

import math
import os
import sys
import time
from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np
import torch

from benchmarks.clusters import seconds_on_workers
from benchmarks.measuring import LAYERMILL, best_seconds, data, mirrored, process_cost, scratch, target
from benchmarks.overlap import SAMPLES_A_SECOND, sample
from layermill import buildings, open_raster
from layermill.buildings.imagery.resampling import resampling_first
from layermill.buildings.model import Model
from layermill.buildings.net import inference
from layermill.buildings.net.deeplab import EXAMPLE
from layermill.buildings.net.pyramids import conv_bn_relu
from layermill.buildings.polygons.metrics import matches
from layermill.gis.parallel.runner import available_cores
from layermill.nets.devices import choose_device
from layermill.nets.encoders import residual_block
from layermill.nets.gpu import predictor_on
from layermill.nets.ops import PRECISION_VARIABLE
from layermill.nets.torch_ops import Network

TOWN = data("buildings", "banepa_town", "banepa_town.tif")
REPLAYS = 10


def unet(ops, x):
    """U-Net on a whole ResNet-34, with decoder widths 256 to 16. Weights do not affect its speed."""
    stem = ops.relu(ops.conv(x, "stem", 64, 7, stride=2, norm="stem_norm"))
    x = ops.max_pool(stem)
    skips = [stem]
    for stage, depth in enumerate((3, 4, 6, 3)):
        for block in range(depth):
            x = residual_block(
                ops, x, f"layer{stage}.{block}", 64 * 2**stage, 2 if stage and not block else 1
            )
        skips.append(x)
    skips.pop()
    for width in (256, 128, 64, 32, 16):
        x = ops.upsample(x, 2, "nearest")
        x = conv_bn_relu(ops, ops.concat([x, skips.pop()]) if skips else x, f"up{width}.0", width, 3)
        x = conv_bn_relu(ops, x, f"up{width}.1", width, 3)
    return ops.conv(x, "head", 2, 3, bias=True)


def unet_seconds(shape):
    """The network alone on all cores: its best time for a 512 px tile, times the half-overlapping tiles."""
    network, tile = Network(unet, [np.zeros((1, 3, 32, 32), np.float32)]), torch.rand(1, 3, 512, 512)
    with torch.no_grad():
        return best_seconds(lambda: network(tile), 8) * math.prod(
            math.ceil((side - 256) / 256) for side in shape
        )


def command(image, *options, repeats=1, to="buildings.gpkg"):
    return process_cost(
        [*LAYERMILL, "buildings", "run", image, "-o", scratch(to), "--overwrite", *options],
        repeats,
    )


def town():
    peer = unet_seconds(open_raster(TOWN).shape)
    target("U-Net ResNet-34, network alone, seconds", peer)
    for precision, goal in (("auto", 20), ("fp32", None)):
        os.environ[PRECISION_VARIABLE] = precision
        cost = command(TOWN, repeats=2)
        print(f"{precision}: command {cost.seconds:.2f} s (CPU {cost.cpu_seconds:.1f} s)")
        target(f"{precision}: times faster, whole command", peer / cost.seconds, at_least=goal)
        target(f"{precision}: peak MB", cost.peak_mb, at_most=goal and 700)


def enlarged(shape):
    raster = open_raster(TOWN)
    place = {
        "crs": raster.grid.crs,
        "transform": raster.grid.transform,
        "compress": "jpeg",
        "photometric": "ycbcr",
    }
    return mirrored(raster.read().pixels, shape, f"town_{shape[0]}.tif", **place)


def scaling():
    buildings.run(TOWN)
    one, two = (best_seconds(lambda jobs=jobs: buildings.run(TOWN, jobs=jobs), 1) for jobs in (1, 2))
    target("two threads against one", one / two, at_least=1.7)
    small, large = command(TOWN), command(enlarged((13_760, 17_810)))
    target(
        f"10 times the town ({large.seconds:.0f} s), times as long", large.seconds / small.seconds, at_most=12
    )
    target("10 times the town, peak MB", large.peak_mb)


def growth():
    """Peak memory at two sizes, both beyond GDAL's cache of the image."""
    images = enlarged((10_880, 11_264)), enlarged((21_760, 22_528))
    for name in ("buildings.gpkg", "mask.tif"):
        small, large = (command(image, to=name) for image in images)
        target(f"{name}: peak MB for 123 MP ({small.seconds:.0f} s)", small.peak_mb)
        target(f"{name}: for 490 MP ({large.seconds:.0f} s)", large.peak_mb, at_most=1.15 * small.peak_mb)


def workers():
    """On two cores, one worker leaves the other to this process's polygons, which limits the gain of two."""
    scenes = sorted(data("buildings", "oam").glob("*/*.tif"))
    jobs = {
        "the town's tiles": lambda on: buildings.run(TOWN, executor=on),
        f"{len(scenes)} scenes": lambda on: buildings.run(scenes, executor=on).save(
            scratch("scenes"), overwrite=True
        ),
    }
    for name, job in jobs.items():
        one, two = (seconds_on_workers(job, count) for count in (1, 2))
        target(f"{name}: two workers ({two:.1f} s) against one ({one:.1f} s)", one / two, at_least=1.7)


def to_polygons(image, **options):
    found = buildings.run(image, **options)
    found.save(scratch("buildings.gpkg"), overwrite=True)
    return found


def device():
    """From a file of 245 megapixels to a GeoPackage, on the device that `auto` takes."""
    chosen, image = choose_device(), enlarged((13_760, 17_810))
    found = to_polygons(TOWN).outlines
    rate = math.prod(open_raster(image).shape) / 1e6 / best_seconds(lambda: to_polygons(image), 1)
    target(f"MP/s on {chosen.name}", rate, at_least=100 if chosen.kind == "cuda" else None)
    if chosen.kind != "cpu":
        expected = buildings.run(TOWN, device="cpu").outlines
        shared = len(matches(found, expected)[0])
        target("share of the CPU's buildings found again", shared / len(expected), at_least=0.99)


@contextmanager
def free_network():
    """Take the way to a GPU, but replay the town's outputs from a first run."""
    model, outputs = Model.load(), {}
    network = Network(partial(resampling_first, model.definition.as_bytes), EXAMPLE, model.arrays)
    predict = predictor_on(choose_device("cpu"), network)

    def replayed(images, *taps):
        key = images[..., ::64, ::64].tobytes()
        if key not in outputs:
            outputs[key] = predict(images, *taps)
        return outputs[key]

    with (
        mock.patch.object(Model, "predictor", return_value=replayed),
        mock.patch.multiple(inference, uses_gpu=lambda device: True, batch_size=lambda device: 8),
    ):
        to_polygons(TOWN)
        yield


def replay():
    """What `feeding` samples."""
    with free_network():
        best_seconds(lambda: to_polygons(TOWN, jobs=1), REPLAYS)


def feeding():
    """All but what a GPU would do: the most that this CPU could ask of one. It needs py-spy."""
    megapixels = math.prod(open_raster(TOWN).shape) / 1e6
    with free_network():
        started = time.process_time(), time.thread_time()
        seconds = best_seconds(lambda: to_polygons(TOWN), 3)
    cpu_ms = 1000 * (time.process_time() - started[0]) / 3
    main_ms = 1000 * (time.thread_time() - started[1]) / 3
    target(f"MP/s from file to polygons on {available_cores()} cores, without the GPU", megapixels / seconds)
    target("ms of CPU time a MP", cpu_ms / megapixels, at_most=160)  # 100 MP/s on 16 cores
    target("ms of the main thread's a MP", main_ms / megapixels, at_most=10)
    _, holding = sample([sys.executable, "-m", __spec__.name, "replay"])
    samples = sum(count for stack, count in holding.items() if "best_seconds" in stack)
    target("ms that hold the GIL a MP", 1000 * samples / SAMPLES_A_SECOND / REPLAYS / megapixels, at_most=10)


def scoring():
    """Whether measuring overlaps by edges earns its place, on the town's buildings and a shifted copy."""
    found = buildings.run(TOWN).buildings
    shifted = found.translate(0.7, 0.4)
    for verb in (buildings.score, buildings.change):
        call = partial(verb, found, shifted, jobs=1)
        own = best_seconds(call)
        with mock.patch("layermill.buildings.polygons.overlaps._MOST_EDGE_PAIRS", 0):
            intersecting = best_seconds(call)
        what = f"{verb.__name__} of {len(found)} buildings ({own:.2f} s), with intersections as a multiple"
        target(what, intersecting / own, at_least=1.25)


def gigapixel():
    cost = command(enlarged((31_623, 31_623)))
    target(f"1 gigapixel ({cost.cpu_seconds:.0f} s of CPU), peak MB", cost.peak_mb, at_most=3000)


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (town, scaling, growth, workers, gigapixel, device, feeding, replay, scoring)
    }
    for part in sys.argv[1:] or ["town"]:
        parts[part]()
