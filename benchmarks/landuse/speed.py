"""Land use beside its peers: python -m benchmarks.landuse.speed [segment] [features] [tracing]

`features` needs `pip install obia`. OTB's mean shift is timed if `otbcli_Segmentation` is on the path.
"""

import shutil
import sys

import numpy as np
import rasterio.features
import shapely
from skimage.segmentation import slic

from benchmarks.landuse.inputs import NAIP, four_bands, thirty_two_bands
from benchmarks.measuring import LAYERMILL, best_seconds, data, process_cost, scratch, target
from layermill import landuse, open_raster
from layermill.gis.ops.polygonize import polygonize

PAPER = {"shape": 0.5, "compactness": 0.3}


def explained_variance(pixels: np.ndarray, ids: np.ndarray) -> float:
    counts = np.bincount(ids.ravel()).clip(1)
    means = [(np.bincount(ids.ravel(), band.ravel()) / counts)[ids] for band in pixels]
    return float(np.var(means, axis=(1, 2)).sum() / pixels.var(axis=(1, 2)).sum())


def against_slic(pixels: np.ndarray, scale: float, times_faster: float) -> float:
    floats, name = np.moveaxis(pixels, 0, -1) / pixels.max(), f"{len(pixels)} bands"
    peer = best_seconds(lambda: slic(floats, n_segments=5000, compactness=0.3, convert2lab=False), 2)
    own = best_seconds(lambda: landuse.segment(pixels, scale=scale, **PAPER).ids, 5)
    target(
        f"{name}: {own:.3f} s against slic's {peer:.2f} s, times faster", peer / own, at_least=times_faster
    )
    return own


def segment() -> None:
    pixels = open_raster(data(*NAIP)).read().pixels
    seconds, ids = against_slic(pixels, 31, 2), landuse.segment(pixels, scale=31, **PAPER).ids
    target(f"explained variance at {ids.max()} objects", explained_variance(pixels, ids), at_least=0.93)
    esp = best_seconds(lambda: landuse.scales(pixels, **PAPER))
    target(f"ESP over 100 scales, {esp:.3f} s, in segmentations", esp / seconds, at_most=2)
    flat = best_seconds(lambda: landuse.segment(pixels * 0, scale=31, **PAPER).ids)
    target(f"a flat image, {flat:.3f} s, in segmentations", flat / seconds)
    many = open_raster(thirty_two_bands(1024)).read().pixels
    against_slic(many, landuse.segment(many, object_size=200, **PAPER).scales[0], 8)
    options = "--scale", 31, "--shape", 0.5, "--compactness", 0.3, "-o", scratch("ids.tif"), "--overwrite"
    whole = process_cost([*LAYERMILL, "landuse", "segment", data(*NAIP), *options], 3)
    target("whole process, seconds (a fifth of 7.0 for OTB's Baatz segmenter)", whole.seconds, at_most=1.4)
    target("whole process, MB (half of its 760)", whole.peak_mb, at_most=380)
    if shutil.which("otbcli_Segmentation"):
        shift = [f"-filter.meanshift.{word}".split() for word in ("spatialr 5", "ranger 15", "minsize 65")]
        output = "-mode", "raster", "-mode.raster.out", scratch("otb.tif"), "uint32"
        peer = process_cost(
            ["otbcli_Segmentation", "-in", data(*NAIP), "-filter", "meanshift", *np.ravel(shift), *output]
        )
        target(f"against OTB's mean shift, {peer.seconds:.1f} s, times faster", peer.seconds / whole.seconds)
    target("layermill --help, seconds", process_cost([*LAYERMILL, "--help"], 5).seconds, at_most=0.15)


def features() -> None:
    from obia.features import extract_features
    from obia.handlers.geotif import open_geotiff

    image = open_raster(data(*NAIP)).read().pixels
    objects = landuse.segment(data(*NAIP), scale=31, **PAPER)
    shapes, theirs = objects.polygons(), open_geotiff(str(four_bands(1024)))
    shapes = shapes.set_geometry(
        open_raster(four_bands(1024)).grid.shapes_to_world(polygonize(objects.ids, smooth=False)), crs=32650
    )
    own = best_seconds(lambda: landuse.features(image, segments=objects))
    peer = best_seconds(lambda: extract_features(shapes, theirs), 1)
    what = f"all features of {len(shapes)} objects: {own:.3f} s against obia's {peer:.1f} s (spectra only)"
    target(what, peer / own, at_least=40)


def tracing() -> None:
    small, large = (landuse.segment(four_bands(side), object_size=42).ids for side in (2048, 4096))

    def peer() -> None:
        raw = [shapely.geometry.shape(shape) for shape, _ in rasterio.features.shapes(small)]
        shapely.coverage_simplify(raw, 1.0)

    own, theirs = best_seconds(lambda: polygonize(small)), best_seconds(peer, 1)
    target(
        f"tracing {small.max()} objects: {own:.2f} s against {theirs:.1f} s, times faster",
        theirs / own,
        at_least=5,
    )
    target(
        f"tracing {large.max()} objects, times as long",
        best_seconds(lambda: polygonize(large), 2) / own,
        at_most=5,
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["segment", "features", "tracing"]:
        {"segment": segment, "features": features, "tracing": tracing}[part]()
