"""The one raster reader: any files or array in, windows of pixels with their mask, grid and bands out."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import groupby
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np

from layermill.errors import InputError, listing
from layermill.gis.files import OPTIONS_TAG, PathLike, name_of
from layermill.gis.georef.grid import Grid
from layermill.gis.georef.placement import HEIGHT_TAG, SensorModel
from layermill.gis.limits import MAX_BANDS, MAX_PIXELS, check_limit
from layermill.gis.planes import Computed, Plane, nearest_indices
from layermill.gis.raster.bands import Band, BandChoice, choose_bands, with_unique_names
from layermill.gis.raster.folders import open_files
from layermill.gis.raster.georeferencing import placed
from layermill.gis.raster.mosaics import MosaicSource
from layermill.gis.raster.sources import ArraySource, FileSource, missing_values
from layermill.gis.tiles import Shape, Window, sample_tiles, tiles

log = logging.getLogger(__name__)

_USUAL_FILLS = (-9999, -32767, -32768, -99999)

Source = FileSource | ArraySource | MosaicSource


class ReadOptions(TypedDict, total=False):
    """How to read an image. Every verb that takes one accepts these."""

    bands: BandChoice | None  # which bands, in which order, and what to call them
    mosaic: bool  # several files are adjoining tiles, not bands
    nodata: float | None  # the stored value of missing pixels, in place of what the file declares
    crs: Any  # the CRS of an image that states none
    area: Any  # polygons outside which pixels count as missing
    gcps: PathLike | None  # a QGIS `.points` file that places the image, or refines its RPCs
    height: float | None  # the ground's height in metres, for RPCs
    dem: PathLike | None  # a height raster, for RPCs


@dataclass(frozen=True)
class Image:
    """A window of a raster. `pixels` is (bands, rows, columns) as stored, with 0 where not `valid`."""

    pixels: np.ndarray
    valid: np.ndarray
    window: Window
    bands: tuple[Band, ...]

    def values(self) -> np.ndarray:
        """Physical values as float32: scale and offset applied."""
        values = self.pixels.astype(np.float32)
        for plane, band in zip(values, self.bands, strict=True):
            if (band.scale, band.offset) != (1, 0):
                plane *= band.scale
                plane += band.offset
        return values


@dataclass(frozen=True)
class _Channel:
    source: Source
    position: int
    nodata: float | None


@dataclass(frozen=True)
class Raster:
    """An open image. It reads by windows from any thread, and pickles without its files' pixels."""

    grid: Grid
    bands: tuple[Band, ...]
    _channels: tuple[_Channel, ...]
    dropped: tuple[Band, ...] = ()
    _keep: tuple[Plane, ...] = ()
    _gain_and_bias: np.ndarray | None = None

    @property
    def shape(self) -> Shape:
        return self.grid.shape

    @property
    def sources(self) -> list[Source]:
        return list(dict.fromkeys(channel.source for channel in self._channels))

    @property
    def paths(self) -> tuple[Path, ...]:
        """Every file that is read, sidecars included."""
        return tuple(path for source in self.sources for path in source.paths)

    @property
    def name(self) -> str:
        return name_of([source.paths[:1] for source in self.sources], "the image")

    @property
    def dtype(self) -> np.dtype:
        stored = np.result_type(*(source.dtype for source in self.sources))
        return stored if self._gain_and_bias is None else np.dtype(np.float32)

    @property
    def nodata(self) -> list[float | None]:
        return [channel.nodata for channel in self._channels]

    @property
    def valid(self) -> Plane:
        """True where there is data."""
        return Computed(self.shape, self._valid_in)

    def _valid_in(self, window: Window) -> np.ndarray:
        if self._has_own_gaps:
            return self.read(window).valid
        return reduce(
            np.logical_and, (keep[window.slices] for keep in self._keep), np.ones(window.shape, bool)
        )

    @property
    def _has_own_gaps(self) -> bool:
        """Whether the stored pixels can be missing, so that only reading them tells."""
        declared = any(value is not None for value in self.nodata)
        return declared or any(source.gaps or source.dtype.kind == "f" for source in self.sources)

    def select(self, positions: Sequence[int]) -> "Raster":
        """The bands at `positions`, counted from 0."""
        channels = tuple(self._channels[position] for position in positions)
        bands = tuple(self.bands[position] for position in positions)
        levels = None if self._gain_and_bias is None else self._gain_and_bias[:, list(positions)]
        return replace(self, bands=bands, _channels=channels, _gain_and_bias=levels)

    def rescaled(self, gain: np.ndarray, bias: np.ndarray, bands: Sequence[Band]) -> "Raster":
        """This raster with `stored * gain + bias` for its stored values, band by band, called `bands`."""
        return replace(self, bands=tuple(bands), _gain_and_bias=np.array([gain, bias], np.float32))

    def with_nodata(self, value: float) -> "Raster":
        return replace(self, _channels=tuple(replace(channel, nodata=value) for channel in self._channels))

    def restricted(self, keep: Plane) -> "Raster":
        """This raster with pixels missing wherever the boolean plane `keep` is false."""
        return replace(self, _keep=(*self._keep, keep))

    def read(
        self, window: Window | None = None, shape: Shape | None = None, *, smooth: bool = False
    ) -> Image:
        """A window (by default everything), resampled to `shape` by nearest neighbour or `smooth`ly."""
        window = window or Window.whole(self.shape)
        shape = shape or window.shape
        parts, valid = [], np.ones(shape, bool)
        for pixels, hidden, missing in self._read_sources(window, shape, smooth):
            parts.append(pixels)
            for gaps in (hidden, *missing):
                if gaps is not None:
                    valid &= ~gaps
        for keep in self._keep:
            valid &= _resampled(keep, window, shape)
        pixels = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if self._gain_and_bias is not None:
            gain, bias = self._gain_and_bias[..., None, None]
            pixels = np.multiply(np.where(valid, pixels, 0), gain, dtype=np.float32) + bias
        if not valid.all():
            np.copyto(pixels, 0, where=~valid)
        return Image(pixels, valid, window, self.bands)

    def _read_sources(
        self, window: Window, shape: Shape, smooth: bool = False, each_band: bool = False
    ) -> Iterator[tuple[np.ndarray, np.ndarray | None, list[np.ndarray | None]]]:
        """For each source: its pixels, where its mask hides them, and where each band is nodata."""
        for source, group in groupby(self._channels, lambda channel: channel.source):
            channels = list(group)
            pixels, hidden = source.read([channel.position for channel in channels], window, shape, smooth)
            missing = [
                missing_values(band, channel.nodata) for band, channel in zip(pixels, channels, strict=True)
            ]
            if not each_band and _is_picture(source) and channels[0].nodata in (0, 255):
                # Black and white are also real levels of one colour, so only all bands together are a gap.
                missing = [(pixels == channels[0].nodata).all(axis=0)]
            yield pixels, hidden, missing

    @cached_property
    def sample(self) -> np.ndarray:
        """Stored values of up to about 100,000 valid pixels from all over the image, as (bands, n)."""
        for windows in (sample_tiles(self.shape, 256, 16), tiles(self.shape)):
            step = max(1, int(np.sqrt(sum(np.prod(window.shape) for window in windows) / 65536)))
            images = map(self.read, windows)
            found = np.hstack([i.pixels[:, ::step, ::step][:, i.valid[::step, ::step]] for i in images])
            if found.shape[1] >= 1000 or step == 1:
                break
        if found.size:
            return found
        return np.hstack([image.pixels[:, image.valid] for image in map(self.read, tiles(self.shape))])

    def without_empty_bands(self) -> "Raster":
        """Drop the bands that are nodata everywhere. If all are, none is left."""
        may_be_empty = self.dtype.kind == "f" or any(value is not None for value in self.nodata)
        empty = list(range(len(self.bands))) if may_be_empty else []
        for window in tiles(self.shape):
            if not empty:
                return self
            parts = self.select(empty)._read_sources(window, window.shape, each_band=True)
            gaps = [band for _, _, missing in parts for band in missing]
            empty = [at for at, gap in zip(empty, gaps, strict=True) if gap is not None and gap.all()]
        if len(empty) < len(self.bands):  # a picture needs its colours, even one that is all black
            empty = [
                at for at in empty if not (self.bands[at].colour and _is_picture(self._channels[at].source))
            ]
        kept = self.select([at for at in range(len(self.bands)) if at not in empty])
        return replace(kept, dropped=(*self.dropped, *(self.bands[at] for at in empty)))

    def undeclared_fill(self) -> int | None:
        """A usual mark for missing pixels that no nodata value declares, if it lies far below all else."""
        if self.dtype.kind not in "if" or any(value is not None for value in self.nodata):
            return None
        lowest = self.sample.min()
        rest = self.sample[self.sample != lowest]
        return int(lowest) if lowest in _USUAL_FILLS and rest.size and rest.min() > lowest / 2 else None

    def has_data(self) -> bool:
        return bool(self.bands) and any(self._valid_in(window).any() for window in tiles(self.shape))


RasterLike = PathLike | Sequence[PathLike] | np.ndarray | Raster


def _is_picture(source: Source) -> bool:
    coloured = source.dtype == np.uint8 or source.bands[0].colour is not None
    return len(source.bands) in (3, 4) and source.dtype.kind == "u" and coloured


def _resampled(plane: Plane, window: Window, shape: Shape) -> np.ndarray:
    if shape == window.shape:
        return plane[window.slices]
    rows, columns = map(nearest_indices, window.shape, shape)
    strips = np.array_split(rows + window.top, max(1, min(len(rows), window.shape[0] // 256)))
    across = slice(window.left, window.right)
    return np.vstack([plane[s[0] : s[-1] + 1, across][np.ix_(s - s[0], columns)] for s in strips])


def open_raster(image: RasterLike, **options: Unpack[ReadOptions]) -> Raster:
    """Open a file, the band files of one grid (a list or a folder), or an array.

    Bands that are all nodata are dropped and listed. An image with no valid pixel is refused.
    """
    whole = inspect_raster(image, **options)
    raster = whole if image is whole else whole.without_empty_bands()
    if not raster.has_data():
        fix = "that `area` lies on the image" if options.get("area") is not None else "the file and `nodata`"
        raise InputError(f"{whole.name}: every pixel is nodata. Check {fix}.")
    if raster is not whole and raster.dropped:
        log.info("Bands left out, being all nodata: %s.", listing(band.name for band in raster.dropped))
    if image is whole:
        return raster
    if options.get("height") is None and not options.get("dem"):
        _warn_of_height(raster)
    if options.get("nodata") is None and (fill := raster.undeclared_fill()) is not None:
        log.warning("%s declares no nodata, so %d is taken for it. `nodata=nan` keeps it.", raster.name, fill)
        return raster.with_nodata(fill).without_empty_bands()
    return raster


def _warn_of_height(raster: Raster) -> None:
    """A result knows the height that it was made at, but not the DEM."""
    tags, model = raster.sources[0].tags, raster.grid.placement
    if isinstance(model, SensorModel) and (
        HEIGHT_TAG not in tags or "dem" in json.loads(tags.get(OPTIONS_TAG, "{}"))
    ):
        log.warning(
            "%s is placed by %s. Give `height` or `dem` if that is wrong.", raster.name, model.description
        )


def inspect_raster(
    image: RasterLike, *, expand_palette: bool = True, **options: Unpack[ReadOptions]
) -> Raster:
    """Open an image without looking for empty bands. Unexpanded, a palette gives its codes."""
    if unknown := options.keys() - ReadOptions.__annotations__.keys():
        raise TypeError(f"Unknown options: {listing(unknown)}.")
    raster = image if isinstance(image, Raster) else stack_bands(_sources(image, expand_palette, options))
    check_limit(raster.name, np.prod(raster.shape, dtype=float), MAX_PIXELS, "pixels")
    check_limit(raster.name, len(raster.bands), MAX_BANDS, "bands")
    if options.get("bands") is not None:
        chosen = choose_bands(raster.bands, options["bands"], raster.name)
        raster = replace(raster.select(list(chosen)), bands=tuple(with_unique_names(list(chosen.values()))))
    # An expanded palette has hidden that entry already, and its colours are not stored values.
    if (nodata := options.get("nodata")) is not None and not (expand_palette and raster.sources[0].colormap):
        raster = raster.with_nodata(nodata)
    placing: Any = {name: options.get(name) for name in ("crs", "gcps", "height", "dem")}
    if (grid := placed(raster.grid, raster.name, **placing)) is not raster.grid:
        raster = replace(raster, grid=grid)
    if options.get("area") is not None:
        from layermill.gis.ops.rasterize import area_mask

        raster = raster.restricted(area_mask(options["area"], raster.grid, crs=options.get("crs")))
    return raster


def _sources(
    image: PathLike | Sequence[PathLike] | np.ndarray, expand_palette: bool, options: ReadOptions
) -> Sequence[Source]:
    if isinstance(image, np.ndarray):
        return [ArraySource(image)]
    mosaic = bool(options.get("mosaic"))
    files = open_files(image, mosaic=mosaic, expand_palette=expand_palette, nodata=options.get("nodata"))
    return [MosaicSource(files)] if mosaic else files


def stack_bands(sources: Sequence[Source]) -> Raster:
    """The bands of sources on one grid, as one raster."""
    first = sources[0]
    for other in sources[1:]:
        # Each band file of a satellite product has RPCs of its own, for the same pixels.
        both_rpcs = all(isinstance(source.grid.placement, SensorModel) for source in (first, other))
        if not (first.grid.shape == other.grid.shape if both_rpcs else first.grid.matches(other.grid)):
            raise InputError(
                f"{other.paths[0]}: is not on the grid of {first.paths[0]}, so they are not bands of one "
                "image. Resample them to one grid or, if they are adjoining tiles, add `mosaic=True`."
            )
    channels = [_Channel(s, at, nodata) for s in sources for at, nodata in enumerate(s.nodata)]
    bands = with_unique_names([band for source in sources for band in source.bands])
    return Raster(first.grid, tuple(bands), tuple(channels))
