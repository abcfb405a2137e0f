"""The stores behind a raster: one file that GDAL opens, or one array. Each gives pixels and their gaps."""

import os
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.env import set_gdal_config
from rasterio.errors import RasterioError

from layermill.errors import InputError, one_line
from layermill.gis.files import existing, for_gdal
from layermill.gis.georef.grid import Grid, allowing_no_georeferencing
from layermill.gis.georef.placement import HEIGHT_TAG, ControlPoints, SensorModel
from layermill.gis.limits import MAX_BANDS, check_limit
from layermill.gis.planes import nearest_indices
from layermill.gis.raster.bands import Band, bad_bands, describe_bands
from layermill.gis.tiles import Shape, Window, sample_tiles

# GDAL would keep 5% of the computer's memory. A row of tiles is all that is ever read twice.
if "GDAL_CACHEMAX" not in os.environ:
    set_gdal_config("GDAL_CACHEMAX", 256 * 2**20)

# This shortcut reads a truncated PNG without complaint.
set_gdal_config("GDAL_PNG_WHOLE_IMAGE_OPTIM", "NO")
# Reading a .tar.gz would leave a .properties file beside it.
set_gdal_config("CPL_VSIL_GZIP_WRITE_PROPERTIES", "NO")

_ENVI_DATA_SUFFIXES = ("", ".img", ".dat", ".raw", ".bsq", ".bil", ".bip", ".bin")
_RGB = tuple(Band(colour, colour=colour) for colour in ("red", "green", "blue"))
_OPACITY = 3  # its row in a palette's table, after red, green and blue
# Headers round the lowest float32, the usual nodata, so it seldom compares equal. All near it is missing.
_FLOAT32_EXTREME = 3e38


class Source(Protocol):
    """Where some of a raster's bands are stored."""

    grid: Grid
    bands: list[Band]
    #: The positions of the bands that the file lists as unusable.
    bad_bands: frozenset[int]
    #: Each band's nodata value.
    nodata: list[float | None]
    dtype: Any
    #: Every file that is read, the main one first.
    paths: tuple[Path, ...]
    tags: dict[str, str]
    colormap: Any

    @property
    def gaps(self) -> str:
        """How missing pixels are marked beyond the nodata values, or an empty string if they are not."""

    def read(
        self, positions: Sequence[int], window: Window, shape: Shape, smooth: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Read bands and their mask, as `FileSource.read` does."""

    def close(self) -> object:
        """Give up any file handles until the next read."""


def gdal_address(path: Path, member: str | None = None) -> str:
    """Return what GDAL calls a file, or a `member` of a zip or tar archive."""
    if member is None:
        return str(for_gdal(path))
    system = "vsizip" if path.suffix.lower() == ".zip" else "vsitar"
    return f"/{system}/{{{for_gdal(path.absolute())}}}/{member}"


def open_dataset(path: Path, *arguments: Any, member: str | None = None, **options: Any) -> Any:
    """Call `rasterio.open`, with the path checked and no warning if the file has no georeferencing."""
    with allowing_no_georeferencing():
        return rasterio.open(gdal_address(path, member) if member else for_gdal(path), *arguments, **options)


def _data_file(path: Path) -> Path:
    """Find the data file of an ENVI header, which users often name and GDAL refuses. Other paths pass."""
    if path.suffix.lower() != ".hdr":
        return path
    for suffix in _ENVI_DATA_SUFFIXES:
        for spelling in (suffix, suffix.upper()):
            data = path.with_name(path.stem + spelling)
            if data.is_file():
                return data
    raise InputError(f"{path}: no ENVI data file lies beside this header. Name the data file instead.")


class FileSource:
    """The pixels of one raster file. Threads share its handle, and a pickled copy opens its own.

    Parameters
    ----------
    path : Path
        Any file that GDAL opens, or an ENVI header.
    expand_palette : bool
        Read a palette's colours as red, green and blue bands, in place of its codes.
    alone : bool
        The file holds all the image's bands, so nameless ones are b1, b2 and so on. Otherwise they are
        named after the file.
    nodata : float, optional
        An entry of an expanded palette to hide.
    member : str, optional
        The file's name within `path`, if that is an archive.
    """

    def __init__(
        self,
        path: Path,
        *,
        expand_palette: bool,
        alone: bool,
        nodata: float | None = None,
        member: str | None = None,
    ) -> None:
        self.path = _data_file(existing(path))
        self.member = member
        self._describe(expand_palette, alone, nodata, sidecars=member is None)

    def _describe(self, expand_palette: bool, alone: bool, nodata: float | None, *, sidecars: bool) -> None:
        self._lock = threading.Lock()
        dataset = self._dataset
        self._check_readable()
        self.paths = tuple(dict.fromkeys([self.path, *map(Path, dataset.files if sidecars else [])]))
        # These travel with a pickled copy, so that a resumed run can tell that a file has changed.
        statuses = (file.stat() for file in self.paths if file.exists())
        self._stamps = [(status.st_size, status.st_mtime_ns) for status in statuses]
        self.grid = grid_of(dataset, self.path)
        self.tags: dict[str, str] = dataset.tags()

        self._alpha = self._alpha_index()
        self._has_mask = dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]
        self._has_one_type = len(set(dataset.dtypes)) == 1
        self._indexes = [index for index in dataset.indexes if index != self._alpha]
        self.nodata: list[float | None] = self._without_alpha(dataset.nodatavals)
        self.dtype = np.result_type(*set(self._without_alpha(dataset.dtypes)))
        self.bands = describe_bands(
            dataset, {index: self._spare_name(index, alone) for index in self._indexes}
        )

        self.bad_bands = bad_bands(dataset)
        self.colormap = dataset.colormap(1) if dataset.colorinterp[0] == ColorInterp.palette else None
        self._palette = None
        if self.colormap and expand_palette:
            self._palette = _palette_table(self.colormap, hidden_entry=nodata)
            self.bands = list(_RGB)
            self.nodata = [None] * len(_RGB)
            self.dtype = self._palette.dtype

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
                return self._open()
        except RasterioError as error:
            problem = "cannot be opened as an image ({}). Check that it is a whole file, such as a GeoTIFF."
            raise self._failure(problem, error) from None

    def _open(self) -> Any:
        return open_dataset(self.path, member=self.member)

    def _failure(self, problem: str, error: Exception) -> InputError:
        """Make the error for a `problem`, whose braces take GDAL's own account of it."""
        return InputError(f"{self.path}: {problem.format(one_line(error))}")

    @property
    def gaps(self) -> str:
        """How this file marks missing pixels beyond its nodata values, or an empty string if it does not."""
        if self._palette is not None and not self._palette[_OPACITY, list(self.colormap or ())].all():
            return "palette entry"
        if self._alpha:
            return "alpha band"
        return "mask" if self._has_mask else ""

    def _without_alpha(self, of_each_band: Sequence[Any]) -> list[Any]:
        return [of_each_band[index - 1] for index in self._indexes]

    def _spare_name(self, index: int, alone: bool) -> str:
        if alone:
            return f"b{index}"
        return f"{self.path.stem}_{index}" if len(self._indexes) > 1 else self.path.stem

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
        if dataset.driver == "ENVI" and self.path.stat().st_size < _declared_envi_bytes(dataset):
            raise InputError(f"{self.path}: is truncated (shorter than its header says). Copy it again.")

    def _alpha_index(self) -> int | None:
        kinds = enumerate(self._dataset.colorinterp, 1)
        tagged = (index for index, kind in kinds if kind == ColorInterp.alpha)
        return next(filter(self._is_alpha, tagged), None)

    def _is_alpha(self, index: int) -> bool:
        """Tell whether a band that is tagged as alpha really is: mostly either off or fully on.

        Writers tag any fourth byte band as alpha, also near infrared.
        """
        if self._dataset.count == 1:
            return False
        windows = sample_tiles(self._dataset.shape, size=256, count=9)
        values = np.concatenate([self._fetch("read", index, window).ravel() for window in windows])
        shown = values[values > 0]
        return not shown.size or bool(np.mean(shown == shown.max()) > 0.5)

    def _fetch(
        self, method: str, indexes: Any, window: Window, shape: Shape | None = None, **more: Any
    ) -> Any:
        """Call the dataset's ``read`` or ``read_masks``, one thread at a time."""
        try:
            with self._lock:
                return getattr(self._dataset, method)(indexes, window=window.ranges, out_shape=shape, **more)
        except RasterioError as error:
            raise self._failure("is truncated or damaged ({}). Copy or download it again.", error) from None

    def read(
        self, positions: Sequence[int], window: Window, shape: Shape, smooth: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Read bands and their mask.

        Parameters
        ----------
        positions : sequence of int
            The bands, from 0.
        window : Window
            The pixels to read.
        shape : tuple of int
            The rows and columns to resample them to.
        smooth : bool
            Average or interpolate, in place of taking the nearest pixel.

        Returns
        -------
        pixels : ndarray of shape (bands, rows, columns)
            The stored values.
        hidden : ndarray of bool, or None
            True where a mask, an alpha band or the palette hides a pixel. Nodata values are not looked for.
        """
        hidden = self._hidden(window, shape)
        if self._palette is not None:
            colours = self._palette[:, self._fetch("read", 1, window, shape)]
            transparent = colours[_OPACITY] == 0
            return colours[list(positions)], transparent if hidden is None else transparent | hidden
        method = Resampling.nearest
        if smooth:
            method = Resampling.average if shape[0] < window.shape[0] else Resampling.bilinear
        indexes = [self._indexes[position] for position in positions]
        if self._has_one_type:
            return self._fetch("read", indexes, window, shape, resampling=method), hidden
        # rasterio reads bands together only if they are of one type.
        bands = [self._fetch("read", index, window, shape, resampling=method) for index in indexes]
        return np.stack(bands), hidden

    def _hidden(self, window: Window, shape: Shape) -> np.ndarray | None:
        if self._alpha:
            return self._fetch("read", self._alpha, window, shape) == 0
        if self._has_mask:
            return self._fetch("read_masks", 1, window, shape) == 0
        return None


def grid_of(dataset: Any, name: object) -> Grid:
    """Read a dataset's georeferencing: a transform if there is one, else control points, else RPCs."""
    gcps, gcp_crs = dataset.gcps
    if not dataset.transform.is_identity or not (gcps or dataset.rpcs):
        return Grid(dataset.shape, dataset.transform, dataset.crs or None)
    if len(gcps) >= 3:
        pixels = np.array([(point.col, point.row) for point in gcps], float)
        world = np.array([(point.x, point.y) for point in gcps], float)
        try:
            return Grid(
                dataset.shape, crs=gcp_crs or None, placement=ControlPoints(pixels, world, dataset.shape)
            )
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
    if dataset.rpcs:
        height_m = float(dataset.tags().get(HEIGHT_TAG, dataset.rpcs.height_off))
        model = SensorModel(dataset.rpcs, height_m)
        return Grid(dataset.shape, crs=rasterio.CRS.from_epsg(4326), placement=model)
    return Grid(dataset.shape)


def _declared_envi_bytes(dataset: Any) -> int:
    """Work out the size that an ENVI header gives its data file. A compressed one counts as 0."""
    header = dataset.tags(ns="ENVI")
    if header.get("file_compression", "0") != "0":
        return 0
    values = dataset.count * dataset.height * dataset.width
    return int(header.get("header_offset", 0)) + values * np.dtype(dataset.dtypes[0]).itemsize


def _palette_table(colormap: dict[int, tuple[int, ...]], hidden_entry: float | None) -> np.ndarray:
    """Lay a palette out with a column for each entry, and rows of red, green, blue and opacity."""
    entries = max(256, len(colormap))
    table = np.zeros((4, entries), np.uint8)
    table[:, list(colormap)] = np.array(list(colormap.values())).T
    table[_OPACITY, np.arange(entries) == hidden_entry] = 0
    return table


class ArraySource:
    """The pixels of an array, without georeferencing.

    Parameters
    ----------
    array : ndarray
        Of shape (rows, columns) or (bands, rows, columns). A picture may have its 3 or 4 bands last.
        The masked pixels of a masked array are missing.
    bands_first : bool
        The array is known to be (bands, rows, columns).
    """

    paths: tuple[Path, ...] = ()
    colormap: Any = None
    bad_bands: frozenset[int] = frozenset()

    def __init__(self, array: np.ndarray, *, bands_first: bool = False) -> None:
        array = array if bands_first else _bands_first(array)
        self._pixels = np.ma.getdata(array)
        if array.dtype == bool:
            self._pixels = self._pixels.view(np.uint8)
        self._hidden: Any = None
        if np.ma.is_masked(array):
            masks = np.ma.getmaskarray(array)
            is_empty: Any = masks.all(axis=(1, 2))
            self._hidden = masks[~is_empty].any(axis=0)
            if is_empty.any():  # as NaN, such a band is dropped like any other that is all nodata
                self._pixels = np.where(is_empty[:, None, None], np.float32("nan"), self._pixels)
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
        """Read bands and their mask, as `FileSource.read` does."""
        pixels = self._pixels[:, *window.slices][list(positions)]
        hidden = None if self._hidden is None else self._hidden[window.slices]
        if shape == window.shape:
            return pixels, hidden
        nearest = np.ix_(*map(nearest_indices, window.shape, shape))
        resized = _resized(pixels, shape) if smooth else pixels[:, nearest[0], nearest[1]]
        return resized, None if hidden is None else hidden[nearest]

    def close(self) -> None:
        """Do nothing, as an array has no file."""


def _bands_first(array: np.ndarray) -> np.ndarray:
    """View an image array as (bands, rows, columns), and refuse one that is no image."""
    if array.ndim not in (2, 3) or array.dtype.kind not in "buif" or not array.size:
        raise InputError(
            f"An image array holds numbers as (bands, rows, columns), not {array.dtype} {array.shape}."
        )
    if array.ndim == 2:
        return array[None]
    first, middle, last = array.shape
    if last in (3, 4) and first > 4:
        return np.moveaxis(array, 2, 0)
    if 4 * last < min(first, middle):
        raise InputError(
            f"An image array is (bands, rows, columns), but {array.shape} seems to have its bands last. "
            "Give numpy.moveaxis(array, 2, 0)."
        )
    return array


def _resized(pixels: np.ndarray, shape: Shape) -> np.ndarray:
    from PIL import Image

    method = Image.Resampling.BOX if shape[0] < pixels.shape[1] else Image.Resampling.BILINEAR
    bands = np.array(
        [Image.fromarray(band.astype(np.float32)).resize(shape[::-1], method) for band in pixels]
    )
    return (bands if pixels.dtype.kind == "f" else bands.round()).astype(pixels.dtype)


def missing_values(band: np.ndarray, nodata: float | None) -> np.ndarray | None:
    """Find where a band is nodata, infinite or not a number.

    Parameters
    ----------
    band : ndarray
        Stored values.
    nodata : float or None
        The value that marks missing pixels.

    Returns
    -------
    ndarray of bool, or None
        None for integers without a nodata value, which cannot be missing.
    """
    if band.dtype.kind != "f":
        return None if nodata is None else band == nodata
    is_float16 = band.dtype.itemsize == 2
    usable = np.isfinite(band) if is_float16 else np.abs(band) < _FLOAT32_EXTREME
    if nodata is None or abs(nodata) > _FLOAT32_EXTREME:
        return ~usable
    return ~usable | (band == band.dtype.type(nodata))
