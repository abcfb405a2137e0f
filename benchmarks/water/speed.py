"""Speed and memory: `speed [clustering] [sheet] [sam] [tenfold] [threads] [seams] [growth] [large]`.

`clustering` needs scikit-fuzzy.
"""

import os
import shutil
import sys
import time
from collections import defaultdict
from pathlib import Path
from unittest import mock

import geopandas as gpd
import numpy as np

from benchmarks.measuring import LAYERMILL, Cost, best_seconds, data, mirrored, process_cost, scratch, target
from layermill import open_raster, water
from layermill.gis.tiles import TILE, Window
from layermill.water.sheet import planes
from layermill.water.sheet.clustering import fuzzy_c_means, histogram

PALAMAU = "water/sheets/india_63P14_palamau_1918.jpg"
CHAMPARAN = "water/sheets/india_72A04_champaran_1928.jpg"
MAP_SIDE = 4520


def crop(name: str, side: int) -> np.ndarray:
    return open_raster(data(name)).read(Window(2500, 1000, 2500 + side, 1000 + side)).pixels


def objective(pixels: np.ndarray, centres: np.ndarray) -> float:
    """J for m = 2 on every pixel, with the best memberships for these centres."""
    return float(np.sum(1 / sum(1 / (np.sum((pixels.T - c) ** 2, axis=1) + 1e-9) for c in centres)))


def peer_seconds_per_mp() -> float:
    if not scratch("water-skfuzzy.txt").exists():
        clustering()
    return float(scratch("water-skfuzzy.txt").read_text())


def clustering() -> None:
    from skfuzzy.cluster import cmeans

    pixels = crop(CHAMPARAN, 1000).reshape(3, -1)
    ours = best_seconds(lambda: fuzzy_c_means(*histogram(pixels, 6)))
    start = time.perf_counter()
    centres, *_, iterations, _ = cmeans(pixels.astype(float), 12, 2, error=0.005, maxiter=100, seed=0)
    theirs = time.perf_counter() - start
    scratch("water-skfuzzy.txt").write_text(str(theirs))
    print(f"1 MP: {ours:.3f} s; scikit-fuzzy {theirs:.1f} s for {iterations} iterations")
    target("Fuzzy C-means, times faster than scikit-fuzzy", theirs / ours, at_least=500)
    share = objective(pixels, fuzzy_c_means(*histogram(pixels, 6))) / objective(pixels, centres)
    target("Objective, as a share of scikit-fuzzy's", share, at_most=1.01)


def _cost(*words: object, output: str = "water.gpkg", repeats: int = 1) -> Cost:
    writing = ["-o", scratch(output)] if output else []
    return process_cost([*LAYERMILL, "water", *words, *writing, "--overwrite"], repeats)


def sheet() -> None:
    for name in (PALAMAU, CHAMPARAN):
        cost, megapixels = _cost("run", data(name), repeats=2), np.prod(open_raster(data(name)).shape) / 1e6
        print(f"{data(name).name}: {megapixels:.1f} MP, {cost}")
        target(
            "Times faster than scikit-fuzzy's clustering",
            peer_seconds_per_mp() * megapixels / cost.seconds,
            at_least=400,
        )
        target("Peak memory, MB", cost.peak_mb, at_most=1000)


def sam() -> None:
    from benchmarks.water.peers import stock_mask, stock_sam
    from layermill.nets.devices import Device, choose_device
    from layermill.water.sam.inputs import input_channels
    from layermill.water.sam.predictor import Predictor
    from layermill.water.sam.slim_sam import from_pretrained
    from layermill.water.training import SamOptions

    rgb = crop(CHAMPARAN, 512)
    channels, prompt, stock = (
        input_channels(water.run(rgb).sheet, Window(0, 0, 512, 512)),
        np.ones((512, 512), np.uint8),
        stock_sam(),
    )
    theirs = best_seconds(lambda: stock_mask(stock, rgb.transpose(1, 2, 0), prompt, Device()), 2)
    for device, goal in {Device(): 9, choose_device("cpu"): 20 if choose_device("cpu").bf16 else 9}.items():
        predictor = Predictor.of(from_pretrained(SamOptions().weights), device)
        ours = best_seconds(lambda predictor=predictor: predictor.logits(channels, prompt))
        print(f"A tile: {ours:.3f} s; stock SAM in fp32 {theirs:.2f} s")
        target(f"Slim SAM in {'bf16' if device.bf16 else 'fp32'}, times faster", theirs / ours, at_least=goal)


def mirrored_map(times: int) -> Path:
    """The map inside Palamau's frame, mirrored to so many times its 20 MP."""
    pixels = open_raster(data(PALAMAU)).read(Window(1100, 450, 1100 + MAP_SIDE, 450 + MAP_SIDE)).pixels
    return mirrored(pixels, (round(MAP_SIDE * times**0.5),) * 2, f"water-map-{times}.tif")


def _mask(times: int) -> Path:
    path = scratch(f"water-mask-{times}.tif")
    water.run(mirrored_map(times)).save(path, overwrite=True)
    return path


def tenfold() -> None:
    costs: dict[str, list[Cost]] = defaultdict(list)
    for times in (1, 10):
        scan, mask = mirrored_map(times), _mask(times)
        shutil.rmtree(scratch("water-tiles"), ignore_errors=True)
        costs["run"].append(_cost("run", scan))
        costs["label"].append(_cost("label", scan, output="water-tiles"))
        costs["score"].append(_cost("score", scratch("water.gpkg"), "--truth", mask, output=""))
        costs["change"].append(_cost("change", mask, scan, output="water-change.gpkg"))
    for verb, (usual, larger) in costs.items():
        print(f"{verb}: 20 MP {usual}\n{verb}: 204 MP {larger}")
        target(f"water {verb}, time at 10 times the pixels", larger.seconds / usual.seconds, at_most=12)


def _on_cores(count: int, scan: Path) -> Cost:
    """GDAL unpacks a file on every core that it may use, whatever --jobs says."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:count])
    cost = _cost("run", scan, "--jobs", count, output=f"water-{count}.gpkg")
    os.sched_setaffinity(0, cores)
    return cost


def threads() -> None:
    one, two = (_on_cores(count, mirrored_map(10)) for count in (1, 2))
    print(f"204 MP, one thread {one}\n204 MP, two threads {two}")
    target("Two threads against one", one.seconds / two.seconds, at_least=1.7)
    same = [
        first.to_wkb().equals(second.to_wkb())
        for layer in ("water_bodies", "waterways")
        for first, second in [[gpd.read_file(scratch(f"water-{n}.gpkg"), layer=layer) for n in (1, 2)]]
    ]
    target("Layers that differ", same.count(False), at_most=0)


def _steps(mask: np.ndarray) -> np.ndarray:
    """How many neighbouring pixels differ across each row and column of a square mask."""
    return np.count_nonzero(mask[1:] != mask[:-1], axis=1) + np.count_nonzero(
        mask[:, 1:] != mask[:, :-1], axis=0
    )


def seams() -> None:
    """Water is too sparse for any few lines to be typical, so edges are also compared under other tiles."""
    mask = water.run(mirrored_map(10)).mask
    with mock.patch.multiple(planes, TILE=776, _PLANES_AT_ONCE=1):  # on disk, tiles must align
        retiled = water.run(mirrored_map(10)).mask
    steps, offset = _steps(mask), np.arange(1, len(mask)) % TILE
    shares = np.bincount(offset, steps) / np.bincount(offset) / steps.mean()
    target("Boundary density on tile edges, against elsewhere", shares[0], at_least=0.9, at_most=1.1)
    target("Its standard deviation for lines at other offsets", shares[1:].std())
    paired = steps[offset == 0].sum() / _steps(retiled)[offset == 0].sum()
    target("The same, against those lines under other tiles", paired, at_least=0.9, at_most=1.1)
    target("Pixels that other tiles change", np.count_nonzero(mask != retiled))


def growth() -> None:
    """What a gigapixel would add, from two sizes at which GDAL's cache is full."""
    small, large = (_cost("run", mirrored_map(times)) for times in (5, 10))
    print(f"102 MP {small}\n204 MP {large}")
    target("Peak memory, MB more for each further 100 MP", (large.peak_mb - small.peak_mb) / 1.02)


def large() -> None:
    """Seven by seven copies of the map inside Palamau's frame, as a VRT over one deflate GeoTIFF."""
    side = MAP_SIDE
    one, size = mirrored_map(1), f'xSize="{side}" ySize="{side}"'
    bands = [
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f"<SimpleSource><SourceFilename>{one}</SourceFilename><SourceBand>{band}</SourceBand>"
            f'<SrcRect xOff="0" yOff="0" {size}/><DstRect xOff="{x * side}" yOff="{y * side}" {size}/>'
            "</SimpleSource>"
            for y, x in np.ndindex(7, 7)
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    ]
    whole = f'<VRTDataset rasterXSize="{7 * side}" rasterYSize="{7 * side}">{"".join(bands)}</VRTDataset>'
    scratch("water-large.vrt").write_text(whole)
    print(cost := _cost("run", scratch("water-large.vrt")))
    target("Peak memory for a gigapixel, MB", cost.peak_mb, at_most=3000)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (clustering, sheet, sam, tenfold, threads, seams, growth, large)}
    for name in sys.argv[1:] or parts:
        parts[name]()
