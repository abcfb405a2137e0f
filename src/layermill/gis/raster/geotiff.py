"""The one raster writer: planes in, a tiled GeoTIFF on the input's grid out."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from layermill.errors import one_line
from layermill.gis.files import PathLike, Provenance, to_json, writing
from layermill.gis.georef.grid import Grid
from layermill.gis.georef.placement import HEIGHT_TAG, ControlPoints, SensorModel
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane
from layermill.gis.raster.sources import open_dataset
from layermill.gis.tiles import TILE, Window, spans, tiles

TIFF_SUFFIXES = (".tif", ".tiff")
CLASSES_TAG = "LAYERMILL_CLASSES"
CLOUD_OPTIMISED_FROM_PIXELS = 4096**2

_COMPRESSION = {"compress": "deflate", "num_threads": "all_cpus", "bigtiff": "if_safer"}
_TILED: dict[str, Any] = {
    "driver": "GTiff",
    "tiled": True,
    "blockxsize": TILE,
    "blockysize": TILE,
    "zlevel": 1,
    **_COMPRESSION,
}
# GDAL first writes overviews to a file of its own. By default that takes longer than all the rest.
_SETTINGS = {"GDAL_TIFF_INTERNAL_MASK": True, "GDAL_NUM_THREADS": "ALL_CPUS", "ZSTD_LEVEL_OVERVIEW": 1}
_TILES_CHECKED_AT_ONCE = 16


@dataclass(frozen=True)
class RasterLayer:
    """A raster to write.

    Parameters
    ----------
    bands : mapping
        Each band's plane, by its name. All are written in the type of the first.
    grid : Grid
        Where the pixels lie.
    nodata : float, optional
        The value that marks gaps in the bands.
    valid : Plane, optional
        False in gaps, for bands that have no value to spare. It is written as a mask.
    legend : mapping, optional
        Each code's name and ``#rrggbb`` colour.
    tags : mapping, optional
        Facts about the whole raster, as text.
    runner : Runner, optional
        Its threads read the planes, and check the file. The default is one thread.
    """

    bands: Mapping[str, Plane]
    grid: Grid
    nodata: float | None = None
    valid: Plane | None = None
    legend: Mapping[int, tuple[str, str]] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    runner: Runner = field(default_factory=partial(Runner, 1))

    @property
    def class_names(self) -> dict[int, str]:
        """The name of each code in the legend."""
        return {code: name for code, (name, _) in self.legend.items()}


def write_geotiff(path: PathLike, layer: RasterLayer, provenance: Provenance, *, overwrite: bool) -> None:
    """Stream a raster to a tiled GeoTIFF. A large one is cloud-optimised, with overviews.

    Parameters
    ----------
    path : path
        The file to write.
    layer : RasterLayer
        What it holds.
    provenance : Provenance
        The call to record in it.
    overwrite : bool
        Whether an existing file may be replaced.
    """
    large = np.prod(layer.grid.shape) >= CLOUD_OPTIMISED_FROM_PIXELS
    if layer.valid is not None and all(layer.valid[tile.slices].all() for tile in tiles(layer.grid.shape)):
        layer = replace(layer, valid=None)
    with writing(path, provenance, overwrite=overwrite) as draft, rasterio.Env(**_SETTINGS):
        plain = draft.with_name(f"plain-{draft.name}") if large else draft
        try:
            checksums = _write_tiles(plain, layer, provenance)
            if large:
                rasterio.shutil.copy(
                    plain, draft, driver="COG", resampling="nearest", level=1, **_COMPRESSION
                )
                plain.unlink()
            # GDAL writes as it closes a file, and then lets a full disk pass in silence.
            if _read_checksums(draft, layer) != checksums:
                raise OSError("it does not read back whole")
        except (RasterioError, CPLE_BaseError) as error:
            raise OSError(one_line(error)) from error
        if layer.legend and min(layer.legend) >= 0 and max(layer.legend) < 2**16:
            _write_category_names(draft, layer.class_names)


def _georeferencing(grid: Grid) -> dict[str, Any]:
    """Give the options of `rasterio.open` that place a new file on a grid."""
    if isinstance(grid.placement, ControlPoints):
        return {"gcps": grid.placement.gcps, "crs": grid.crs or rasterio.CRS()}
    if grid.placement is not None:
        return {"rpcs": grid.placement.shifted_rpcs()}
    return {"transform": grid.transform, "crs": grid.crs} if grid.georeferenced else {}


def _write_tiles(path: Path, layer: RasterLayer, provenance: Provenance) -> list[int]:
    """Write a plain tiled GeoTIFF, and return a checksum of each tile's pixels and mask."""
    planes = list(layer.bands.values())
    stored = planes[0][:1, :1].dtype
    dtype = np.dtype(np.uint8) if stored == np.bool_ else stored
    height, width = layer.grid.shape
    size = {"height": height, "width": width, "count": len(planes)}
    profile: dict[str, Any] = {**size, "dtype": dtype, "nodata": layer.nodata}

    def read(tile: Window) -> tuple[Window, np.ndarray, np.ndarray | None, int]:
        values = np.stack([plane[tile.slices] for plane in planes], dtype=dtype)
        valid = None if layer.valid is None else layer.valid[tile.slices]
        return tile, values, valid, _checksum(values, valid)

    checksums = []
    with open_dataset(path, "w", **profile, **_TILED, **_georeferencing(layer.grid)) as dataset:
        _write_metadata(dataset, layer, provenance)
        for tile, values, valid, checksum in layer.runner.pipeline(read, tiles(layer.grid.shape)):
            dataset.write(values, window=tile.ranges)
            if valid is not None:
                dataset.write_mask(valid, window=tile.ranges)
            checksums.append(checksum)
    return checksums


def _checksum(values: np.ndarray, valid: np.ndarray | None) -> int:
    checksum = zlib.crc32(np.ascontiguousarray(values).data)
    return checksum if valid is None else zlib.crc32(valid.tobytes(), checksum)


def _write_metadata(dataset: Any, layer: RasterLayer, provenance: Provenance) -> None:
    dataset.descriptions = tuple(layer.bands)
    dataset.update_tags(**provenance.tags(), **layer.tags, LAYERMILL_UNITS=layer.grid.units)
    if isinstance(layer.grid.placement, SensorModel):
        dataset.update_tags(**{HEIGHT_TAG: layer.grid.placement.height_m})
    if not layer.legend:
        return
    dataset.update_tags(**{CLASSES_TAG: to_json(layer.class_names)})
    # QGIS draws a band that has both colours and a mask in one flat colour.
    if layer.valid is None and dataset.dtypes[0] in ("uint8", "uint16"):
        colours = {code: (*bytes.fromhex(colour[1:]), 255) for code, (_, colour) in layer.legend.items()}
        dataset.write_colormap(1, colours)


def _read_checksums(path: Path, layer: RasterLayer) -> list[int]:
    windows = tiles(layer.grid.shape)

    def read(span: slice) -> list[int]:
        checksums = []
        with open_dataset(path) as dataset:
            for tile in windows[span]:
                valid = None if layer.valid is None else dataset.read_masks(1, window=tile.ranges) > 0
                checksums.append(_checksum(dataset.read(window=tile.ranges), valid))
        return checksums

    groups = layer.runner.pipeline(read, spans(len(windows), _TILES_CHECKED_AT_ONCE))
    return [checksum for group in groups for checksum in group]


def _write_category_names(path: Path, names: Mapping[int, str]) -> None:
    """Write the sidecar from which GDAL and QGIS read a legend's names. TIFF has no place for them."""
    root = ElementTree.Element("PAMDataset")
    band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
    categories = ElementTree.SubElement(band, "CategoryNames")
    for code in range(max(names) + 1):
        ElementTree.SubElement(categories, "Category").text = names.get(code, "")
    path.with_name(path.name + ".aux.xml").write_text(ElementTree.tostring(root, "unicode"), "utf-8")
