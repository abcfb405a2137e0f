"""The options with which every verb reads an image."""

from typing import Any, TypedDict

from layermill.gis.files import PathLike
from layermill.gis.raster.bands import BandChoice


class ReadOptions(TypedDict, total=False):
    """How to read an image. Every verb that takes one accepts these."""

    bands: BandChoice | None  # which bands, in which order, and what to call them
    mosaic: bool  # several files are adjoining tiles, not bands
    nodata: float | None  # the stored value of missing pixels, in place of what the file declares
    offset: float | None  # what to add to the stored values, so that 0 is no reflectance
    keep_clouds: bool  # do not apply a satellite product's own cloud mask
    crs: Any  # the CRS of an image that states none
    area: Any  # polygons outside which pixels count as missing
    gcps: PathLike | None  # a QGIS `.points` file that places the image, or refines its RPCs
    height: float | None  # the ground's height in metres, for RPCs
    dem: PathLike | None  # a height raster, for RPCs
