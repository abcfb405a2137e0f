"""A coarse colour image and a fine panchromatic one as one sharp image, through GDAL's weighted Brovey."""

import pickle
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import shapely
from affine import Affine
from rasterio.dtypes import dtype_rev, typename_fwd

from layermill.errors import InputError, OptionError
from layermill.gis.files import PathLike, paths_in
from layermill.gis.planes import nearest_indices
from layermill.gis.raster.collars import without_collar
from layermill.gis.raster.geotiff import TIFF_SUFFIXES
from layermill.gis.raster.image import Raster, stack_bands
from layermill.gis.raster.options import ReadOptions
from layermill.gis.raster.products import panchromatic_of
from layermill.gis.raster.products.finding import scenes_in
from layermill.gis.raster.reader import RasterLike, inspect_raster, open_raster
from layermill.gis.raster.sources import FileSource
from layermill.gis.tiles import Shape, Window

#: Reading options that concern the colour file alone. All others place the panchromatic one.
_COLOUR_OPTIONS = ("bands", "nodata", "mosaic")
#: How far, in colour pixels, the two images may be from differing only by a scale and a shift.
_LARGEST_MISFIT = 2
#: GDAL fails on a window that starts within half a colour pixel of the right or bottom edge.
_LEAST_REACH_FROM_EDGE_PX = 32


def open_image(image: RasterLike, pan: PathLike | None, **reading: Unpack[ReadOptions]) -> Raster:
    """Open an image without its collar, sharpened by the panchromatic file `pan` or by its product's own."""
    if pan is not None and len(paths_in(image)) != 1:
        raise OptionError("`pan` sharpens one colour file. Stack its bands into one file first.")
    if pan is None and len(paths_in(image)) == 1 and not isinstance(image, Raster):
        product = inspect_raster(_colour_file(image), crs=reading.get("crs"))
        own_pan = panchromatic_of(product)
        # GDAL sharpens one unpacked colour file, which is how the satellites that show buildings deliver it.
        files = [path for path in product.paths if path.suffix.lower() in TIFF_SUFFIXES]
        if own_pan is not None and len(files) == 1:
            image, pan = files[0], own_pan.paths[0]
    raster = open_raster(image, **reading) if pan is None else _sharpened(image, pan, reading)
    return without_collar(raster, nodata=reading.get("nodata"))


def _colour_file(image: RasterLike) -> RasterLike:
    """Return the one colour file of an unpacked product, whose folder would call the pan file unused."""
    (path,) = paths_in(image)
    files = [file for scene in scenes_in(path) for file in scene.files] if path.is_dir() else []
    return files[0].path if len(files) == 1 else image


def _sharpened(image: RasterLike, pan: PathLike, reading: ReadOptions) -> Raster:
    placing: Any = {name: value for name, value in reading.items() if name not in _COLOUR_OPTIONS}
    colour = inspect_raster(image, crs=reading.get("crs"), nodata=reading.get("nodata"))
    panchromatic = open_raster(pan, **placing)
    if len(panchromatic.bands) != 1 or len(colour.bands) < 3:
        raise InputError(
            f"{pan}: `pan` takes a file of one band, beside a colour image of three or more. "
            f"It has {len(panchromatic.bands)}, and {colour.name} has {len(colour.bands)}."
        )
    sharp = open_raster(stack_bands([_PansharpenedSource(colour, panchromatic)]))
    # The pan file brings the grid, `area` and its own gaps; the colour file brings the bands' names.
    sharp = replace(sharp, grid=panchromatic.grid, bands=colour.bands).restricted(panchromatic.valid)
    return open_raster(sharp, bands=reading.get("bands"))


class _PansharpenedSource(FileSource):
    """A pansharpening VRT in a temporary folder. A copy that is sent to a worker writes its own."""

    def __init__(self, colour: Raster, pan: Raster) -> None:
        self._inputs = colour, pan
        folder = Path(tempfile.mkdtemp(prefix="layermill-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        super().__init__(_write_pansharpening_vrt(colour, pan, folder), expand_palette=False, alone=True)

    def read(
        self, positions: Sequence[int], window: Window, shape: Shape, smooth: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Read as any file does, but cut a sliver along an edge from a wider window."""
        last_top, last_left = (max(side - _LEAST_REACH_FROM_EDGE_PX, 0) for side in self.grid.shape)
        wider = window._replace(top=min(window.top, last_top), left=min(window.left, last_left))
        if wider == window:
            return super().read(positions, window, shape, smooth)
        pixels, _ = super().read(positions, wider, wider.shape, smooth)
        rows, columns = map(nearest_indices, window.shape, shape)
        return pixels[:, *window.within(wider)][:, rows[:, None], columns], None

    def __reduce__(self) -> tuple[Any, ...]:
        # Packed beforehand, as the fast pickling that keys a resumed run fails on such deep nesting.
        return _unpacked_source, (pickle.dumps(self._inputs),)


def _unpacked_source(packed: bytes) -> _PansharpenedSource:
    return _PansharpenedSource(*pickle.loads(packed))


def _colour_to_pan(colour: Raster, pan: Raster) -> Affine:
    """Fit the scale and shift from colour pixels to pan pixels, however each file is georeferenced."""
    rows, columns = colour.shape
    pan_rows, pan_columns = pan.shape
    if not (colour.grid.georeferenced and pan.grid.georeferenced):
        return Affine.scale(pan_columns / columns, pan_rows / rows)

    near_corners = np.array([(0.1, 0.1), (0.1, 0.9), (0.9, 0.1), (0.9, 0.9)]) * (columns, rows)
    on_ground = colour.grid.shapes_to_world(shapely.points(near_corners))
    # Both files' own RPCs are compared, without the heights or control points that refine the pan file's.
    stated_grid = inspect_raster(pan.paths[0]).grid
    in_pan = shapely.get_coordinates(stated_grid.shapes_to_pixels(on_ground, colour.grid.crs))
    x_scale, left = np.polyfit(near_corners[:, 0], in_pan[:, 0], 1)
    y_scale, top = np.polyfit(near_corners[:, 1], in_pan[:, 1], 1)
    transform = Affine(x_scale, 0, left, 0, y_scale, top)

    extent = shapely.box(left, top, *(transform @ (columns, rows)))
    overlaps = extent.intersects(shapely.box(0, 0, pan_columns, pan_rows))
    misfit = np.abs(near_corners * (x_scale, y_scale) + (left, top) - in_pan).max()
    if not overlaps or min(x_scale, y_scale) < 1 or misfit > _LARGEST_MISFIT * x_scale:
        raise InputError(
            f"{pan.name}: is not a finer image of the ground of {colour.name}, lying the same way. "
            "Give the colour file as the image and its own panchromatic file as `pan`."
        )
    return transform


def _add_band_source(parent: Element, tag: str, path: Path, band: int, **attributes: str) -> None:
    source = SubElement(parent, tag, attributes)
    SubElement(source, "SourceFilename").text = str(path.resolve())
    SubElement(source, "SourceBand").text = str(band)


def _write_north_up_vrt(raster: Raster, to_pan: Affine, dtype: np.dtype, path: Path) -> Path:
    """Georeference a raster in the pan image's pixels, since GDAL sharpens only north-up grids."""
    rows, columns = raster.shape
    root = Element("VRTDataset", rasterXSize=str(columns), rasterYSize=str(rows))
    north_up = Affine.scale(1, -1) @ to_pan
    SubElement(root, "GeoTransform").text = ",".join(map(str, north_up.to_gdal()))
    gdal_type = typename_fwd[dtype_rev[dtype.name]]
    for band in range(1, len(raster.bands) + 1):
        element = SubElement(root, "VRTRasterBand", dataType=gdal_type, band=str(band))
        _add_band_source(element, "SimpleSource", raster.paths[0], band)
    path.write_bytes(tostring(root))
    return path


def _write_pansharpening_vrt(colour: Raster, pan: Raster, folder: Path) -> Path:
    dtype = np.result_type(colour.dtype, pan.dtype)
    pan_vrt = _write_north_up_vrt(pan, Affine.identity(), dtype, folder / "pan.vrt")
    colour_vrt = _write_north_up_vrt(colour, _colour_to_pan(colour, pan), dtype, folder / "colour.vrt")
    root = Element("VRTDataset", subClass="VRTPansharpenedDataset")
    options = SubElement(root, "PansharpeningOptions")
    _add_band_source(options, "PanchroBand", pan_vrt, 1)
    for band in range(1, len(colour.bands) + 1):
        _add_band_source(options, "SpectralBand", colour_vrt, band, dstBand=str(band))
    path = folder / f"{colour.paths[0].stem}.vrt"
    path.write_bytes(tostring(root))
    return path
