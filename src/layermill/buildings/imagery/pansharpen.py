"""A coarse colour image and a fine panchromatic one as one sharp image, through GDAL's weighted Brovey."""

import shutil
import tempfile
import weakref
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
from layermill.gis.raster.reader import (
    Raster,
    RasterLike,
    ReadOptions,
    inspect_raster,
    open_raster,
    stack_bands,
)
from layermill.gis.raster.sources import FileSource

_WHEN_READING = ("bands", "nodata", "mosaic")


def open_image(image: RasterLike, pan: PathLike | None, **reading: Unpack[ReadOptions]) -> Raster:
    """The image, sharpened onto the grid of `pan` if that is given."""
    if pan is None:
        return open_raster(image, **reading)
    if len(paths_in(image)) != 1:
        raise OptionError("`pan` sharpens one colour file. Stack its bands into one file first.")
    placing: Any = {name: value for name, value in reading.items() if name not in _WHEN_READING}
    colour = inspect_raster(image, crs=reading.get("crs"), nodata=reading.get("nodata"))
    fine = open_raster(pan, **placing)
    if len(fine.bands) != 1 or len(colour.bands) < 3:
        raise InputError(
            f"{pan}: `pan` takes a file of one band, beside a colour image of three or more. "
            f"It has {len(fine.bands)}, and {colour.name} has {len(colour.bands)}."
        )
    sharp = open_raster(stack_bands([_Sharpened(colour, fine)]))
    # The pan file brings the grid, `area` and its own gaps; the colour file brings the bands' names.
    sharp = replace(sharp, grid=fine.grid, bands=colour.bands).restricted(fine.valid)
    return open_raster(sharp, bands=reading.get("bands"))


class _Sharpened(FileSource):
    """The description lies in a temporary folder, so a copy on a worker writes its own."""

    def __init__(self, colour: Raster, fine: Raster) -> None:
        self._from, folder = (colour, fine), Path(tempfile.mkdtemp(prefix="layermill-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        super().__init__(_describe(colour, fine, folder), expand_palette=False, alone=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Sharpened, self._from


def _colour_to_pan(colour: Raster, fine: Raster) -> Affine:
    """Where the colour pixels lie among the pan pixels. RPCs and control points are compared as they are."""
    rows, columns = colour.shape
    if not (colour.grid.georeferenced and fine.grid.georeferenced):
        return Affine.scale(fine.shape[1] / columns, fine.shape[0] / rows)
    own = np.array([(x, y) for x in (0.1, 0.9) for y in (0.1, 0.9)]) * (columns, rows)
    places = colour.grid.shapes_to_world(shapely.points(own))
    there = shapely.get_coordinates(
        inspect_raster(fine.paths[0]).grid.shapes_to_pixels(places, colour.grid.crs)
    )
    (across, left), (down, top) = (np.polyfit(own[:, axis], there[:, axis], 1) for axis in (0, 1))
    fit = Affine(across, 0, left, 0, down, top)
    meets = shapely.box(left, top, *(fit @ (columns, rows))).intersects(shapely.box(0, 0, *fine.shape[::-1]))
    if (
        not meets
        or min(across, down) < 1
        or np.abs(own * (across, down) + (left, top) - there).max() > 2 * across
    ):
        raise InputError(
            f"{fine.name}: is not a finer image of the ground of {colour.name}, lying the same way. "
            "Give the colour file as the image and its own panchromatic file as `pan`."
        )
    return fit


def _text(parent: Element, tag: str, text: object, **attributes: str) -> None:
    SubElement(parent, tag, attributes).text = str(text)


def _source(parent: Element, tag: str, path: Path, band: int, **attributes: str) -> Element:
    source = SubElement(parent, tag, attributes)
    _text(source, "SourceFilename", path.resolve())
    _text(source, "SourceBand", band)
    return source


def _framed(raster: Raster, to_pan: Affine, dtype: np.dtype, path: Path) -> Path:
    """A VRT of the raster whose map is the pan image's pixels, since GDAL sharpens only north-up grids."""
    root = Element("VRTDataset", rasterXSize=str(raster.shape[1]), rasterYSize=str(raster.shape[0]))
    _text(root, "GeoTransform", ",".join(map(str, (Affine.scale(1, -1) @ to_pan).to_gdal())))
    for band in range(1, len(raster.bands) + 1):
        element = SubElement(
            root, "VRTRasterBand", dataType=typename_fwd[dtype_rev[dtype.name]], band=str(band)
        )
        _source(element, "SimpleSource", raster.paths[0], band)
    path.write_bytes(tostring(root))
    return path


def _describe(colour: Raster, fine: Raster, folder: Path) -> Path:
    dtype = np.result_type(colour.dtype, fine.dtype)
    pan = _framed(fine, Affine.identity(), dtype, folder / "pan.vrt")
    bands = _framed(colour, _colour_to_pan(colour, fine), dtype, folder / "colour.vrt")
    root = Element("VRTDataset", subClass="VRTPansharpenedDataset")
    options = SubElement(root, "PansharpeningOptions")
    _source(options, "PanchroBand", pan, 1)
    for band in range(1, len(colour.bands) + 1):
        _source(options, "SpectralBand", bands, band, dstBand=str(band))
    (path := folder / f"{colour.paths[0].stem}.vrt").write_bytes(tostring(root))
    return path
