"""The stores behind a raster: one file that GDAL opens, or one array. Each gives pixels and their gaps."""

import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.env import set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from layermill.errors import InputError, one_line
from layermill.gis.files import existing, for_gdal
from layermill.gis.georef.grid import Grid
from layermill.gis.georef.placement import HEIGHT_TAG, ControlPoints, SensorModel
from layermill.gis.limits import MAX_BANDS, check_limit
from layermill.gis.planes import nearest_indices
from layermill.gis.raster.bands import Band, describe_bands
from layermill.gis.tiles import Shape, Window, sample_tiles

# GDAL would keep 5% of the computer's memory. A row of tiles is all that is ever read twice.
if "GDAL_CACHEMAX" not in os.environ:
    set_gdal_config("GDAL_CACHEMAX", 256 * 2**20)

# This shortcut reads a truncated PNG without complaint.
set_gdal_config("GDAL_PNG_WHOLE_IMAGE_OPTIM", "NO")

_WARNING_FILTERS = threading.Lock()
_ENVI_DATA_SUFFIXES = ("", ".img", ".dat", ".raw", ".bsq", ".bil", ".bip", ".bin")


@contextmanager
def off_the_map() -> Iterator[None]:
    """Silence rasterio's warning about pictures without a map. Filters are shared, so threads queue."""
    with _WARNING_FILTERS, warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        yield


def open_dataset(path: Path, *arguments: Any, **options: Any) -> Any:
    with off_the_map():
        return rasterio.open(for_gdal(path), *arguments, **options)


def _data_file(path: Path) -> Path:
    """GDAL opens an ENVI cube by its data file, while users often name the header."""
    if path.suffix.lower() != ".hdr":
        return path
    for suffix in _ENVI_DATA_SUFFIXES:
        for spelling in (suffix, suffix.upper()):
            if (data := path.with_name(path.stem + spelling)).is_file():
                return data
    raise InputError(f"{path}: no ENVI data file lies beside this header. Name the data file instead.")


class FileSource:
    """One raster file. Threads share its handle; a pickled copy opens its own.

    Bands are named after the file unless it is `alone`. `nodata` is an entry of its palette to hide.
    """

    def __init__(self, path: Path, *, expand_palette: bool, alone: bool, nodata: float | None = None) -> None:
        self.path = _data_file(existing(path))
        self._lock = threading.Lock()
        dataset = self._dataset
        self._check_readable()
        self.paths = tuple(dict.fromkeys([self.path, *map(Path, dataset.files)]))
        # These travel with a pickled copy, so that a resumed run can tell that a file has changed.
        self._stamps = [
            (stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, filter(Path.exists, self.paths))
        ]
        self._one_type = len(set(dataset.dtypes)) == 1
        self.grid = self._grid()
        self.tags: dict[str, str] = dataset.tags()
        tagged = [i for i, kind in enumerate(dataset.colorinterp, 1) if kind == ColorInterp.alpha]
        self._alpha = next(filter(self._is_alpha, tagged), None)
        self._has_mask = dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]
        self._indexes = [i for i in dataset.indexes if i != self._alpha]
        self.colormap = dataset.colormap(1) if dataset.colorinterp[0] == ColorInterp.palette else None
        self._palette = _palette_table(self.colormap) if self.colormap and expand_palette else None
        self.nodata = [value for i, value in enumerate(dataset.nodatavals, 1) if i != self._alpha]
        self.dtype = np.result_type(*{kind for i, kind in enumerate(dataset.dtypes, 1) if i != self._alpha})
        self.bands = describe_bands(dataset, {i: self._unnamed(i, alone) for i in self._indexes})
        if self._palette is not None:
            self._palette[3, np.arange(self._palette.shape[1]) == nodata] = 0
            self.bands, self.nodata, self.dtype = list(_RGB), [None] * 3, self._palette.dtype

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in ("_lock", "_dataset")}
        return state | {"path": self.path.resolve()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def close(self) -> "FileSource":
        """Give up the file's handle until it is next read."""
        with self._lock:
            if dataset := vars(self).pop("_dataset", None):
                dataset.close()
        return self

    @cached_property
    def _dataset(self) -> Any:
        try:
            with rasterio.Env(GDAL_NUM_THREADS="ALL_CPUS"):
                return open_dataset(self.path)
        except RasterioError as error:
            raise InputError(
                f"{self.path}: cannot be opened as an image ({one_line(error)}). "
                "Check that it is a whole raster file, such as a GeoTIFF."
            ) from error

    @property
    def gaps(self) -> str:
        """How this file marks missing pixels, beyond its nodata values."""
        if self._palette is not None and not self._palette[3, list(self.colormap or ())].all():
            return "palette entry"
        return "alpha band" if self._alpha else "mask" if self._has_mask else ""

    def _unnamed(self, index: int, alone: bool) -> str:
        return f"b{index}" if alone else self.path.stem + (f"_{index}" if len(self._indexes) > 1 else "")

    def _check_readable(self) -> None:
        dataset = self._dataset
        if not dataset.count:
            raise InputError(
                f"{self.path}: holds several datasets, not one image. Extract one with gdal_translate."
            )
        check_limit(self.path, dataset.count, MAX_BANDS, "bands")
        if "complex" in dataset.dtypes[0]:
            raise InputError(f"{self.path}: holds complex numbers. Convert them to amplitude first.")
        # GDAL pads a short ENVI file with zeros and says nothing.
        envi = dataset.tags(ns="ENVI")
        size = dataset.count * dataset.height * dataset.width * np.dtype(dataset.dtypes[0]).itemsize
        plain_envi = dataset.driver == "ENVI" and envi.get("file_compression", "0") == "0"
        if plain_envi and self.path.stat().st_size < size + int(envi.get("header_offset", 0)):
            raise InputError(f"{self.path}: is truncated (shorter than its header says). Copy it again.")

    def _grid(self) -> Grid:
        dataset = self._dataset
        gcps, gcp_crs = dataset.gcps
        if not dataset.transform.is_identity or not (gcps or dataset.rpcs):
            return Grid(dataset.shape, dataset.transform, dataset.crs or None)
        if len(gcps) >= 3:
            pixels, world = np.array([[(p.col, p.row), (p.x, p.y)] for p in gcps]).transpose(1, 0, 2)
            try:
                return Grid(dataset.shape, crs=gcp_crs or None, placement=ControlPoints(pixels, world))
            except InputError as error:
                raise InputError(f"{self.path}: {error}") from error
        if dataset.rpcs:
            model = SensorModel(dataset.rpcs, float(dataset.tags().get(HEIGHT_TAG, dataset.rpcs.height_off)))
            return Grid(dataset.shape, crs=rasterio.CRS.from_epsg(4326), placement=model)
        return Grid(dataset.shape)

    def _is_alpha(self, index: int) -> bool:
        """Writers tag any fourth byte band as alpha, near infrared too. Real alpha is mostly on or off."""
        if self._dataset.count == 1:
            return False
        windows = sample_tiles(self._dataset.shape, 256, 9)
        values = np.concatenate([self._fetch("read", index, window).ravel() for window in windows])
        shown = values[values > 0]
        return not shown.size or bool(np.mean(shown == shown.max()) > 0.5)

    def _fetch(
        self, method: str, indexes: Any, window: Window, shape: Shape | None = None, **more: Any
    ) -> Any:
        try:
            with self._lock:
                return getattr(self._dataset, method)(indexes, window=window.ranges, out_shape=shape, **more)
        except RasterioError as error:
            raise InputError(
                f"{self.path}: is truncated or damaged ({one_line(error)}). Copy or download it again."
            ) from error

    def read(
        self, positions: Sequence[int], window: Window, shape: Shape, smooth: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The bands at `positions`, and where a mask hides them (None if there is no mask)."""
        hidden = None
        if self._alpha:
            hidden = self._fetch("read", self._alpha, window, shape) == 0
        elif self._has_mask:
            hidden = self._fetch("read_masks", 1, window, shape) == 0
        if self._palette is not None:
            colours = self._palette[:, self._fetch("read", 1, window, shape)]
            return colours[list(positions)], (colours[3] == 0) | (False if hidden is None else hidden)
        shrinking = shape[0] < window.shape[0]
        method = (Resampling.average if shrinking else Resampling.bilinear) if smooth else Resampling.nearest
        indexes = [self._indexes[position] for position in positions]
        if not self._one_type:  # rasterio reads bands together only if they are of one type
            return np.stack(
                [self._fetch("read", i, window, shape, resampling=method) for i in indexes]
            ), hidden
        return self._fetch("read", indexes, window, shape, resampling=method), hidden


_RGB = tuple(Band(colour, colour=colour) for colour in ("red", "green", "blue"))


def _palette_table(colormap: dict[int, tuple[int, ...]]) -> np.ndarray:
    table = np.zeros((4, max(256, len(colormap))), np.uint8)
    table[:, list(colormap)] = np.array(list(colormap.values())).T
    return table


class ArraySource:
    """An array as (rows, columns) or (bands, rows, columns). A picture may have 3 or 4 bands last."""

    paths: tuple[Path, ...] = ()
    colormap = None

    def __init__(self, array: np.ndarray) -> None:
        if array.ndim not in (2, 3) or array.dtype.kind not in "buif" or not array.size:
            raise InputError(
                f"An image array holds numbers as (bands, rows, columns), not {array.dtype} {array.shape}."
            )
        if array.ndim == 3 and array.shape[2] in (3, 4) and array.shape[0] > 4:
            array = np.moveaxis(array, 2, 0)
        elif array.ndim == 3 and array.shape[2] * 4 < min(array.shape[:2]):
            raise InputError(
                f"An image array is (bands, rows, columns), but {array.shape} seems to have its bands last. "
                "Give numpy.moveaxis(array, 2, 0)."
            )
        array = array[None] if array.ndim == 2 else array
        self._pixels = np.ma.getdata(array).view(np.uint8) if array.dtype == bool else np.ma.getdata(array)
        masks: Any = np.ma.getmaskarray(array) if np.ma.is_masked(array) else np.zeros((0, 0, 0), bool)
        empty = masks.all(axis=(1, 2))
        self._hidden: Any = masks[~empty].any(axis=0) if len(masks) else None
        if empty.any():  # as NaN, such a band is dropped like any other that is all nodata
            self._pixels = np.where(empty[:, None, None], np.float32("nan"), self._pixels)
        self.grid = Grid(array.shape[1:])
        self.dtype = self._pixels.dtype
        self.nodata: list[float | None] = [None] * len(array)
        self.tags: dict[str, str] = {}
        self.gaps = "" if self._hidden is None else "mask"
        self.bands = [Band(f"b{number + 1}") for number in range(len(array))]
        if len(array) in (3, 4) and array.dtype == np.uint8:
            self.bands[:3] = _RGB

    def read(
        self, positions: Sequence[int], window: Window, shape: Shape, smooth: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        pixels = self._pixels[:, *window.slices][list(positions)]
        hidden = None if self._hidden is None else self._hidden[window.slices]
        if shape == window.shape:
            return pixels, hidden
        nearest = np.ix_(*map(nearest_indices, window.shape, shape))
        resized = _resized(pixels, shape) if smooth else pixels[:, nearest[0], nearest[1]]
        return resized, None if hidden is None else hidden[nearest]


def _resized(pixels: np.ndarray, shape: Shape) -> np.ndarray:
    from PIL import Image

    method = Image.Resampling.BOX if shape[0] < pixels.shape[1] else Image.Resampling.BILINEAR
    bands = np.array(
        [Image.fromarray(band.astype(np.float32)).resize(shape[::-1], method) for band in pixels]
    )
    return (bands if pixels.dtype.kind == "f" else bands.round()).astype(pixels.dtype)


def missing_values(band: np.ndarray, nodata: float | None) -> np.ndarray | None:
    """Where a band is nodata or not a number; None if it cannot be."""
    if band.dtype.kind != "f":
        return None if nodata is None else band == nodata
    # Headers round the lowest float32, the usual nodata, so it seldom compares equal.
    unusable = ~(np.abs(band) < 3e38) if band.dtype.itemsize > 2 else ~np.isfinite(band)
    return unusable if nodata is None or abs(nodata) > 3e38 else unusable | (band == band.dtype.type(nodata))
