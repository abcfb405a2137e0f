"""Images that are no plain file: web addresses, PDF scans, rasterio's datasets and xarray's arrays."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine

from layermill.errors import InputError, one_line
from layermill.gis.addresses import Url
from layermill.gis.georef.grid import Grid, allowing_no_georeferencing, parse_crs
from layermill.gis.limits import check_limit
from layermill.gis.raster.bands import Band, describe_bands
from layermill.gis.raster.sources import ArraySource, FileSource, grid_of

MAX_PDF_PIXELS = 1_000_000_000

_POINTS_AN_INCH = 72
_DRAWING_DPI = 300  # for a page that holds no scan
_X_NAMES = ("x", "lon", "longitude")
_Y_NAMES = ("y", "lat", "latitude")
_COLOURS = ("red", "green", "blue", "nir")


class UrlSource(FileSource):
    """A raster on a web server, of which only the parts that are used are fetched."""

    def __init__(self, url: Url, *, expand_palette: bool, alone: bool, nodata: float | None) -> None:
        self._url = url
        self.path = url.paths[0]
        self.member = None
        self._describe(expand_palette, alone, nodata, sidecars=False)

    def _open(self) -> Any:
        # GDAL would ask the server for a listing and for a dozen sidecars.
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"), allowing_no_georeferencing():
            return rasterio.open(f"/vsicurl/{self._url.secret}")

    def _failure(self, problem: str, error: Exception) -> InputError:
        """GDAL's own account quotes the whole address."""
        return InputError(
            f"{self.path}: cannot be read from its server. Check the address, that its signature has not "
            "expired, and that the server allows range requests."
        )


def pdf_source(path: Path) -> ArraySource:
    """Draw a one-page PDF at the resolution of the scan that it holds."""
    import pypdfium2

    try:
        with pypdfium2.PdfDocument(path) as document:
            if len(document) != 1:
                raise InputError(f"{path}: has {len(document)} pages. Save the map's page as its own file.")
            page = document[0]
            scans = page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])
            areas_and_scales = [_area_and_scale(scan) for scan in scans]
            area, scale = max(areas_and_scales, default=(0, 0))
            if area * len(areas_and_scales) < np.prod(page.get_size()) / 10:  # at most a logo
                scale = _DRAWING_DPI / _POINTS_AN_INCH
            check_limit(path, np.prod(page.get_size()) * scale**2, MAX_PDF_PIXELS, "pixels in a PDF")
            # pdfium rounds a page's size up, and one pixel too many would blur the whole scan.
            bitmap = page.render(scale * (1 - 1e-6), rev_byteorder=True)
            source = ArraySource(np.moveaxis(bitmap.to_numpy()[..., :3], 2, 0).copy())
    except pypdfium2.PdfiumError as error:
        raise InputError(f"{path}: is damaged or locked ({one_line(error)}). Save it again.") from error
    source.paths = (path,)
    return source


def _area_and_scale(scan: Any) -> tuple[float, float]:
    """Return an image's area on the page in square points, and its pixels to a point."""
    left, bottom, right, top = scan.get_bounds()
    area = max((right - left) * (top - bottom), 1e-9)
    return area, float(np.sqrt(np.prod(scan.get_px_size(), dtype=float) / area))


def is_in_memory(image: object) -> bool:
    """Tell whether an image is an array of NumPy's or xarray's, or an open dataset of rasterio's."""
    return isinstance(image, np.ndarray | rasterio.io.DatasetReaderBase) or hasattr(image, "coords")


def memory_source(image: Any) -> ArraySource:
    """Take an image for which `is_in_memory` holds, with what it says of its place and its bands."""
    if isinstance(image, np.ndarray):
        return ArraySource(image)
    return _from_xarray(image) if hasattr(image, "coords") else _from_dataset(image)


def _from_dataset(dataset: Any) -> ArraySource:
    """It is read whole, since results are worked out after the caller may have closed it."""
    if dataset.closed:
        raise InputError("The dataset is closed. Give it while it is open, or give its path.")
    indexes = [at for at, kind in enumerate(dataset.colorinterp, 1) if kind.name != "alpha"]
    source = ArraySource(dataset.read(indexes, masked=True), bands_first=True)
    source.grid = grid_of(dataset, "The dataset")
    source.bands = describe_bands(dataset, {index: f"b{index}" for index in indexes})
    source.tags = dataset.tags()
    return source


def _from_xarray(array: Any) -> ArraySource:
    """Each variable, band and date becomes a band. Dates come first, and so lead its name."""
    if hasattr(array, "data_vars"):
        layers = array[[name for name, variable in array.data_vars.items() if variable.ndim >= 2]]
        described = next(iter(layers.data_vars.values()), array)
        stacked = layers.to_dataarray("band")
    else:
        described = stacked = array
    y, x = (next((name for name in names if name in stacked.dims), None) for names in (_Y_NAMES, _X_NAMES))
    if not (x and y):
        raise InputError(f"The array's dimensions are {stacked.dims}. Rename those of the map to y and x.")
    others = sorted((name for name in stacked.dims if name not in (y, x)), key=lambda name: name != "time")
    stacked = stacked.transpose(*others, y, x)
    source = ArraySource(stacked.to_numpy().reshape(-1, *stacked.shape[-2:]), bands_first=True)
    source.grid = _grid_of_xarray(stacked, array, described.attrs, x, y)
    attributes = described.attrs
    source.nodata = [attributes.get("_FillValue", attributes.get("nodata"))] * len(source.bands)
    source.tags = {key: value for key, value in attributes.items() if key.startswith("LAYERMILL_")}
    names = [""]
    for dimension in others:
        labels = _labels(stacked[dimension].to_numpy(), attributes.get("long_name"))
        if dimension == "time" and stacked[dimension].dtype.kind in "iuf":
            labels = [f"t{step:02}" for step in stacked[dimension].to_numpy().argsort().argsort() + 1]
        names = [f"{name}_{label}".lstrip("_") for name in names for label in labels]
    source.bands = [_named(band, name, attributes) for band, name in zip(source.bands, names, strict=True)]
    return source


def _labels(values: np.ndarray, long_names: Sequence[str] | str | None) -> list[str]:
    """rioxarray numbers the bands from 1, and keeps all their names apart, also after some are picked."""
    if values.dtype.kind == "M":
        days = np.datetime_as_string(values, "D").tolist()
        return days if len(set(days)) == len(days) else np.datetime_as_string(values, "ms").tolist()
    if values.dtype.kind not in "iu":
        return [str(value) for value in values]
    numbers = values + (values.min() == 0)
    if isinstance(long_names, tuple | list) and numbers.max() <= len(long_names):
        return [long_names[number - 1] for number in numbers]
    return [f"b{number}" for number in numbers]


def _named(band: Band, name: str, attributes: dict[str, Any]) -> Band:
    calibrated = replace(
        band, scale=float(attributes.get("scale_factor", 1)), offset=float(attributes.get("add_offset", 0))
    )
    if not name or (band.colour and name in ("b1", "b2", "b3")):
        return calibrated
    return replace(calibrated, name=name, colour=name.lower() if name.lower() in _COLOURS else None)


def _grid_of_xarray(stacked: Any, whole: Any, attributes: dict[str, Any], x: str, y: str) -> Grid:
    """The coordinates give the transform, as a stored one is stale once the array has been cut."""
    variables = [*whole.coords.values(), *getattr(whole, "data_vars", {}).values()]
    mapping: dict[str, Any] = next((each.attrs for each in variables if "crs_wkt" in each.attrs), {})
    crs = parse_crs(mapping.get("crs_wkt") or attributes.get("crs") or whole.attrs.get("crs"))
    shape = stacked.shape[-2:]
    if x in stacked.coords and y in stacked.coords and min(shape) > 1:
        (left, width), (top, height) = (_start_and_step(stacked[name].to_numpy(), name) for name in (x, y))
        return Grid(
            shape, Affine(width, 0, left, 0, height, top), crs or (parse_crs(4326) if x != "x" else None)
        )
    if "GeoTransform" in mapping:
        return Grid(shape, Affine.from_gdal(*map(float, mapping["GeoTransform"].split())), crs)
    return Grid(shape)


def _start_and_step(centres: np.ndarray, name: str) -> tuple[float, float]:
    centres = centres.astype(float)
    step = (centres[-1] - centres[0]) / (len(centres) - 1)
    if not np.allclose(np.diff(centres), step, rtol=0.05, atol=0):
        raise InputError(
            f"The array's {name} coordinates are not evenly spaced. Resample it to a regular grid."
        )
    return centres[0] - step / 2, step
