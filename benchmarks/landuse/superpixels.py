"""Segmentation beside the fastest superpixel code: python -m benchmarks.landuse.superpixels

It needs `pip install opencv-contrib-python-headless fast-slic`. Each method makes about 5,000 objects of a
megapixel, on one thread. All see the same three 8-bit bands, since fast-slic takes nothing else. A peer's
explained variance is the best of a few settings, and its time is that setting's. Objects are counted as
connected patches, and layermill is then asked for as many as that peer made.
"""

from collections.abc import Callable, Iterator
from functools import partial
from time import process_time

import cv2
import numpy as np
from fast_slic.avx2 import SlicAvx2
from skimage.measure import label

from benchmarks.landuse.inputs import NAIP
from benchmarks.landuse.speed import explained_variance
from benchmarks.measuring import data, target
from layermill import landuse, open_raster

OBJECTS = 5000
ITERATIONS = 10

Method = Callable[[np.ndarray], np.ndarray]


def fast_slic(compactness: float, picture: np.ndarray) -> np.ndarray:
    slic = SlicAvx2(OBJECTS, compactness=compactness, convert_to_lab=False, num_threads=1)
    return slic.iterate(picture, ITERATIONS)


def opencv_slic(ruler: float, picture: np.ndarray) -> np.ndarray:
    side = round(np.sqrt(picture[..., 0].size / OBJECTS))
    slic = cv2.ximgproc.createSuperpixelSLIC(picture, cv2.ximgproc.SLIC, side, ruler)
    slic.iterate(ITERATIONS)
    slic.enforceLabelConnectivity()
    return slic.getLabels()


def opencv_seeds(bins: int, picture: np.ndarray) -> np.ndarray:
    height, width, bands = picture.shape
    seeds = cv2.ximgproc.createSuperpixelSEEDS(width, height, bands, OBJECTS, 4, histogram_bins=bins)
    seeds.iterate(picture, 4)
    return seeds.getLabels()


PEERS: dict[str, list[Method]] = {
    "fast-slic": [partial(fast_slic, compactness) for compactness in (5, 10, 20, 40)],
    "OpenCV SLIC": [partial(opencv_slic, ruler) for ruler in (10, 20, 40)],
    "OpenCV SEEDS": [partial(opencv_seeds, bins) for bins in (5, 10)],
}


def cpu_seconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = process_time()
        call()
        times.append(process_time() - start)
    return min(times)


def scenes() -> Iterator[tuple[str, np.ndarray]]:
    town = ("buildings", "banepa_town", "banepa_town.tif")
    for name, parts in {"farmland": NAIP, "town": town}.items():
        pixels = open_raster(data(*parts)).read().pixels[:3]
        top, left = (max(side - 1024, 0) // 2 for side in pixels.shape[1:])
        yield name, pixels[:, top : top + 1024, left : left + 1024].copy()


def compare(name: str, settings: list[Method], pixels: np.ndarray) -> None:
    picture = np.moveaxis(pixels, 0, -1).copy()
    found = [label(method(picture).astype(np.int32) + 2, connectivity=1) for method in settings]
    variances = [explained_variance(pixels, ids) for ids in found]
    best = int(np.argmax(variances))
    seconds = cpu_seconds(partial(settings[best], picture))
    (scale,) = landuse.segment(pixels, object_size=found[best].size / found[best].max()).scales
    ids = landuse.segment(pixels, scale=scale).ids
    own_seconds = cpu_seconds(lambda: landuse.segment(pixels, scale=scale, jobs=1).ids)
    target(f"{name}: {seconds:.3f} CPU s, {found[best].max()} objects, explained variance", variances[best])
    target(f"    layermill: {own_seconds:.3f} CPU s, {ids.max()} objects", explained_variance(pixels, ids))


def main() -> None:
    cv2.setNumThreads(1)
    for scene, pixels in scenes():
        for peer, settings in PEERS.items():
            compare(f"{scene}, {peer}", settings, pixels)


if __name__ == "__main__":
    main()
