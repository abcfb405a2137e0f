"""An open image, and a window of it in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from layermill.gis.files import name_of
from layermill.gis.georef.grid import Grid
from layermill.gis.planes import Computed, Plane, nearest_indices
from layermill.gis.raster.bands import Band, with_unique_names
from layermill.gis.raster.sources import Source, missing_values
from layermill.gis.raster.warped import on_grid_of
from layermill.gis.tiles import Shape, Window, sample_tiles, tiles

_USUAL_FILLS = (-9999, -32767, -32768, -99999)
_SAMPLE_PIXELS = 256**2
_FEWEST_SAMPLE_PIXELS = 1000
_STRIP_ROWS = 256


@dataclass(frozen=True)
class Image:
    """A window of a raster, in memory.

    Parameters
    ----------
    pixels : ndarray of shape (bands, rows, columns)
        The stored values, with 0 where there is no data.
    valid : ndarray of bool, of shape (rows, columns)
        True where there is data.
    window : Window
        The part of the raster that was read.
    bands : tuple of Band
        What each band is.
    """

    pixels: np.ndarray
    valid: np.ndarray
    window: Window
    bands: tuple[Band, ...]

    def values(self) -> np.ndarray:
        """Return the physical values as float32, with each band's scale and offset applied."""
        values = self.pixels.astype(np.float32)
        for plane, band in zip(values, self.bands, strict=True):
            if (band.scale, band.offset) != (1, 0):
                plane *= band.scale
                plane += band.offset
        return values


@dataclass(frozen=True)
class _Channel:
    """Where one band of a raster is stored."""

    source: Source
    position: int
    nodata: float | None


class _SourcePixels(NamedTuple):
    """What one source holds of a window. A mask is None where the source cannot have such gaps."""

    pixels: np.ndarray
    hidden: np.ndarray | None  # by the source's own mask
    missing: list[np.ndarray | None]  # for each band, where it is nodata


@dataclass(frozen=True)
class Raster:
    """An open image, as `open_raster` returns it.

    It reads by windows from any thread, and pickles without its files' pixels.

    Attributes
    ----------
    grid : Grid
        Its size and its place on the map.
    bands : tuple of Band
        The bands that are read.
    dropped : tuple of Band
        The bands that were left out, being all nodata or listed as bad.
    """

    grid: Grid
    bands: tuple[Band, ...]
    _channels: tuple[_Channel, ...]
    dropped: tuple[Band, ...] = ()
    _keep: tuple[Plane, ...] = ()
    _gain_and_bias: np.ndarray | None = None

    @property
    def shape(self) -> Shape:
        """The numbers of rows and columns."""
        return self.grid.shape

    @property
    def sources(self) -> list[Source]:
        """The files, mosaic or array that hold the bands."""
        return list(dict.fromkeys(channel.source for channel in self._channels))

    @property
    def paths(self) -> tuple[Path, ...]:
        """Every file that is read, sidecars included."""
        return tuple(path for source in self.sources for path in source.paths)

    @property
    def name(self) -> str:
        """What to call this image in a message."""
        return name_of([source.paths[:1] for source in self.sources], "the image")

    @property
    def dtype(self) -> np.dtype:
        """The type of the pixels that `read` returns."""
        stored = np.result_type(*(source.dtype for source in self.sources))
        return stored if self._gain_and_bias is None else np.dtype(np.float32)

    @property
    def nodata(self) -> list[float | None]:
        """Each band's nodata value."""
        return [channel.nodata for channel in self._channels]

    @property
    def valid(self) -> Plane:
        """True where there is data."""
        return Computed(self.shape, self._valid_in)

    def _valid_in(self, window: Window) -> np.ndarray:
        if self._has_own_gaps:
            return self.read(window).valid
        valid = np.ones(window.shape, bool)
        for keep in self._keep:
            valid &= keep[window.slices].astype(bool, copy=False)
        return valid

    @property
    def _has_own_gaps(self) -> bool:
        """Whether the stored pixels can be missing, so that only reading them tells."""
        return self._declares_nodata or any(
            source.gaps or source.dtype.kind == "f" for source in self.sources
        )

    @property
    def _declares_nodata(self) -> bool:
        return any(value is not None for value in self.nodata)

    def select(self, positions: Sequence[int]) -> "Raster":
        """Return this raster with only the bands at `positions`, counted from 0."""
        channels = tuple(self._channels[position] for position in positions)
        bands = tuple(self.bands[position] for position in positions)
        levels = None if self._gain_and_bias is None else self._gain_and_bias[:, list(positions)]
        return replace(self, bands=bands, _channels=channels, _gain_and_bias=levels)

    def rescaled(self, gain: np.ndarray, bias: np.ndarray, bands: Sequence[Band]) -> "Raster":
        """Return this raster with ``stored * gain + bias``, as float32, for its stored values.

        Parameters
        ----------
        gain, bias : ndarray
            One value for each band.
        bands : sequence of Band
            What the rescaled bands are.

        Returns
        -------
        Raster
        """
        return replace(self, bands=tuple(bands), _gain_and_bias=np.array([gain, bias], np.float32))

    def with_nodata(self, value: float) -> "Raster":
        """Return this raster with `value` as the nodata value of every band."""
        return replace(self, _channels=tuple(replace(channel, nodata=value) for channel in self._channels))

    def with_source(self, old: Source, new: Source) -> "Raster":
        """Return this raster with the bands of one source read from another that is like it."""
        channels = (replace(each, source=new) if each.source is old else each for each in self._channels)
        return replace(self, _channels=tuple(channels))

    def restricted(self, keep: Plane) -> "Raster":
        """Return this raster with pixels missing wherever the boolean plane `keep` is false."""
        return replace(self, _keep=(*self._keep, keep))

    def read(
        self, window: Window | None = None, shape: Shape | None = None, *, smooth: bool = False
    ) -> Image:
        """Read pixels into memory.

        Parameters
        ----------
        window : Window, optional
            The part to read. The default is the whole image.
        shape : tuple of int, optional
            The rows and columns to resample it to. The default is the window's own.
        smooth : bool
            Resample by averaging or interpolating, in place of taking the nearest pixel.

        Returns
        -------
        Image
            The pixels, and where they are valid. A gap in one band hides the pixel in all.
        """
        window = window or Window.whole(self.shape)
        shape = shape or window.shape
        parts = []
        valid = np.ones(shape, bool)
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
    ) -> Iterator[_SourcePixels]:
        """Read a window from each source. With `each_band`, a picture's bands have their own gaps."""
        for source, group in groupby(self._channels, lambda channel: channel.source):
            channels = list(group)
            pixels, hidden = source.read([channel.position for channel in channels], window, shape, smooth)
            missing = [
                missing_values(band, channel.nodata) for band, channel in zip(pixels, channels, strict=True)
            ]
            if not each_band and _is_picture(source) and channels[0].nodata in (0, 255):
                # Black and white are also real levels of one colour, so only all bands together are a gap.
                missing = [(pixels == channels[0].nodata).all(axis=0)]
            yield _SourcePixels(pixels, hidden, missing)

    @cached_property
    def sample(self) -> np.ndarray:
        """Stored values of up to about 100,000 valid pixels from all over the image, as (bands, pixels)."""
        # The data may be a sliver that a few tiles miss, so the search widens until enough is found.
        for windows in (sample_tiles(self.shape, size=256, count=16), tiles(self.shape)):
            pixel_count = sum(np.prod(window.shape) for window in windows)
            step = max(1, int(np.sqrt(pixel_count / _SAMPLE_PIXELS)))
            found = self._valid_pixels(windows, step)
            if found.shape[1] >= _FEWEST_SAMPLE_PIXELS or step == 1:
                break
        return found if found.size else self._valid_pixels(tiles(self.shape), step=1)

    def _valid_pixels(self, windows: Sequence[Window], step: int) -> np.ndarray:
        """Gather the valid pixels of every `step`-th row and column of some windows."""
        found = []
        for image in map(self.read, windows):
            valid = image.valid[::step, ::step]
            found.append(image.pixels[:, ::step, ::step][:, valid])
        return np.hstack(found)

    def without_empty_bands(self) -> "Raster":
        """Return this raster without the bands that are nodata everywhere. If all are, none is left."""
        empty = self._empty_bands()
        if not empty:
            return self
        if len(empty) < len(self.bands):  # a picture needs its colours, even one that is all black
            empty = [position for position in empty if not self._is_colour_of_picture(position)]
        return self._without(empty)

    def without_bad_bands(self) -> "Raster":
        """Return this raster without the bands that its files list as bad, unless that is all of them."""
        channels = enumerate(self._channels)
        bad = [at for at, channel in channels if channel.position in channel.source.bad_bands]
        return self._without(bad) if 0 < len(bad) < len(self.bands) else self

    def _without(self, positions: Sequence[int]) -> "Raster":
        kept = self.select([position for position in range(len(self.bands)) if position not in positions])
        return replace(kept, dropped=(*self.dropped, *(self.bands[position] for position in positions)))

    def _empty_bands(self) -> list[int]:
        """Find the bands that are nodata everywhere. Each is read only until it shows data."""
        may_be_empty = self.dtype.kind == "f" or self._declares_nodata
        empty = list(range(len(self.bands))) if may_be_empty else []
        for window in tiles(self.shape):
            if not empty:
                break
            parts = self.select(empty)._read_sources(window, window.shape, each_band=True)
            is_empty = [gaps is not None and gaps.all() for part in parts for gaps in part.missing]
            empty = list(compress(empty, is_empty))
        return empty

    def _is_colour_of_picture(self, position: int) -> bool:
        return bool(self.bands[position].colour) and _is_picture(self._channels[position].source)

    def undeclared_fill(self) -> int | None:
        """Find a value such as -9999 that marks missing pixels though no nodata is declared, or give None."""
        if self.dtype.kind not in "if" or self._declares_nodata:
            return None
        lowest = self.sample.min()
        if lowest not in _USUAL_FILLS:
            return None
        others = self.sample[self.sample != lowest]
        is_far_below = others.size and others.min() > lowest / 2  # a real depth has others near it
        return int(lowest) if is_far_below else None

    def has_data(self) -> bool:
        """Tell whether any pixel is valid."""
        return bool(self.bands) and any(self._valid_in(window).any() for window in tiles(self.shape))


def _is_picture(source: Source) -> bool:
    """Tell whether a source is a colour photo or scan, as against a stack of measurements."""
    coloured = source.dtype == np.uint8 or source.bands[0].colour is not None
    return len(source.bands) in (3, 4) and source.dtype.kind == "u" and coloured


def _resampled(plane: Plane, window: Window, shape: Shape) -> np.ndarray:
    """Resample a window of a plane by nearest neighbour, reading it in strips to bound memory."""
    if shape == window.shape:
        return plane[window.slices]
    rows = nearest_indices(window.shape[0], shape[0]) + window.top
    columns = nearest_indices(window.shape[1], shape[1])
    strip_count = max(1, min(len(rows), window.shape[0] // _STRIP_ROWS))
    strips = []
    for strip_rows in np.array_split(rows, strip_count):
        top = strip_rows[0]
        strip = plane[top : strip_rows[-1] + 1, window.left : window.right]
        strips.append(strip[np.ix_(strip_rows - top, columns)])
    return np.vstack(strips)


def stack_bands(sources: Sequence[Source], base: Source | None = None) -> Raster:
    """Stack the bands of several sources into one raster.

    Parameters
    ----------
    sources : sequence of Source
        Files, products, a mosaic or an array. Those on another grid are warped.
    base : Source, optional
        The one whose grid the raster takes. The default is the first.

    Returns
    -------
    Raster
        The bands in the order of their sources.
    """
    base = base or sources[0]
    aligned = [on_grid_of(base, source) for source in sources]
    channels = [
        _Channel(source, position, nodata)
        for source in aligned
        for position, nodata in enumerate(source.nodata)
    ]
    bands = with_unique_names([band for source in aligned for band in source.bands])
    return Raster(base.grid, tuple(bands), tuple(channels))
