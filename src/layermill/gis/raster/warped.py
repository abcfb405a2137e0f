"""A layer of an image that lies on another grid, seen on the image's."""

import logging
from collections.abc import Sequence
from functools import partial

import numpy as np
from affine import Affine

from layermill.errors import InputError
from layermill.gis.georef.grid import Grid
from layermill.gis.georef.placement import SensorModel, apply_affine
from layermill.gis.notes import note
from layermill.gis.ops.warp import PixelMapping, between_grids, source_positions
from layermill.gis.raster.sources import Source, missing_values
from layermill.gis.tiles import Shape, Window

log = logging.getLogger(__name__)

#: Files that share less than this are more likely neighbouring tiles than layers of one image.
_LEAST_COVER = 0.25
_NEARLY_WHOLE = 0.95
_PROBES_A_SIDE = 40


def finest(sources: Sequence[Source]) -> Source:
    """Return the first of the sources that has the smallest pixels."""
    if len({source.grid.shape for source in sources}) == 1:
        return sources[0]
    return min(sources, key=lambda source: float(f"{source.grid.resolution_m:.2g}"))


def on_grid_of(base: Source, layer: Source) -> Source:
    """Return a layer on the grid of `base`, warping it and saying so if it lies on another.

    Raises
    ------
    InputError
        If either has no georeferencing, or if the layer covers little of `base`.
    """
    if layer is base or _same_pixels(base.grid, layer.grid):
        return layer
    problem = f"{layer.paths[0]}: is not on the grid of {base.paths[0]}"
    if not (base.grid.georeferenced and layer.grid.georeferenced):
        raise InputError(
            f"{problem}, and one has no georeferencing. Georeference both, or match their sizes."
        )
    if bool(base.grid.crs) != bool(layer.grid.crs):
        raise InputError(f"{problem}, and only one states its CRS. Give the other its CRS.")
    warped = WarpedSource(layer, base.grid)
    cover = warped.cover()
    if cover < _LEAST_COVER:
        raise InputError(
            f"{problem}, and covers {cover:.0%} of it, so they are not layers of one image. "
            "Name the smaller one first or, if they are adjoining tiles, add `mosaic=True`."
        )
    name = layer.bands[0].name if len(layer.bands) == 1 else layer.paths[0].name
    if note("warped", layer=name, pixel_size=layer.grid.resolution_m, share_covered=round(cover, 3)):
        message = f"{name} is warped onto the grid of {base.paths[0].name}, and covers {cover:.0%}."
        if cover > _NEARLY_WHOLE:
            log.info("%s", message)
        else:
            log.warning("%s The rest is missing. If they are adjoining tiles, add `mosaic=True`.", message)
    return warped


def _same_pixels(first: Grid, second: Grid) -> bool:
    if isinstance(first.placement, SensorModel) and isinstance(second.placement, SensorModel):
        return first.shape == second.shape  # each band file of a satellite product has RPCs of its own
    return first.matches(second)


class WarpedSource:
    """A source's pixels on another grid. Ground beyond the source is missing.

    Integers are taken from the nearest pixel, since they may be codes, and floats are interpolated.
    A source that is at least twice as fine is averaged first.

    Parameters
    ----------
    source : Source
        What is warped.
    grid : Grid
        The grid to see it on.
    """

    gaps = "beyond a layer"

    def __init__(self, source: Source, grid: Grid) -> None:
        self._source = source
        self._mapping = between_grids(grid, source.grid)
        self.grid = grid
        self.bands = source.bands
        self.bad_bands = source.bad_bands
        self.nodata = source.nodata
        self.dtype = source.dtype
        self.paths = source.paths
        self.tags = source.tags
        self.colormap = source.colormap

    def close(self) -> None:
        """Give up the source's file handles until the next read."""
        self._source.close()

    def cover(self) -> float:
        """Return the share of the grid that the source covers."""
        steps = (np.arange(_PROBES_A_SIDE) + 0.5) / _PROBES_A_SIDE
        probes = np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2) * self.grid.shape[::-1]
        return float(self._is_inside(*self._to_source(probes).T).mean())

    def read(
        self, positions: Sequence[int], window: Window, shape: Shape, smooth: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Read bands and their mask, as `FileSource.read` does."""
        columns, rows = self._centres_in_source(window, shape)
        inside = self._is_inside(columns, rows)
        if not inside.any():
            return np.zeros((len(positions), *shape), self.dtype), ~inside
        height, width = self._source.grid.shape
        columns = columns.clip(0, width - 0.5)
        rows = rows.clip(0, height - 0.5)
        block = self._block_size(window, shape)
        under = _whole_blocks(columns, rows, block, (height, width))
        reduced = -(-under.shape[0] // block), -(-under.shape[1] // block)
        values, hidden = self._source.read(positions, under, reduced, smooth=block > 1)
        columns = (columns - under.left) * (reduced[1] / under.shape[1])
        rows = (rows - under.top) * (reduced[0] / under.shape[0])
        nearest = rows.astype(np.intp) * reduced[1] + columns.astype(np.intp)
        warped = values.reshape(len(values), -1).take(nearest, axis=1)
        if self.dtype.kind == "f":
            for band, stored, position in zip(warped, values, positions, strict=True):
                _interpolate(band, stored, self.nodata[position], hidden, columns, rows)
        return warped, ~inside if hidden is None else ~inside | hidden.take(nearest)

    def _to_source(self, pixels: np.ndarray) -> np.ndarray:
        mapping = self._mapping
        return apply_affine(mapping, pixels) if isinstance(mapping, Affine) else mapping(pixels)

    def _is_inside(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        height, width = self._source.grid.shape
        return ((columns >= 0) & (columns < width)) & ((rows >= 0) & (rows < height))

    def _centres_in_source(self, window: Window, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        """Return the source's columns and rows under a window's pixels. They broadcast to `shape`."""
        step = Affine.scale(window.shape[1] / shape[1], window.shape[0] / shape[0])
        to_grid = Affine.translation(window.left, window.top) @ step
        if isinstance(self._mapping, Affine):  # it neither rotates nor shears
            a, _, c, _, e, f = (self._mapping @ to_grid)[:6]
            return a * (np.arange(shape[1])[None] + 0.5) + c, e * (np.arange(shape[0])[:, None] + 0.5) + f
        if shape == window.shape:
            columns, rows = source_positions(self._mapping, window)
        else:
            columns, rows = source_positions(partial(_chained, to_grid, self._mapping), Window.whole(shape))
        return columns, rows

    def _block_size(self, window: Window, shape: Shape) -> int:
        """Return how many of the source's pixels lie along one that is read, and at least 1."""
        centre = np.array(self.grid.shape[::-1]) / 2
        here, *beside = self._to_source(centre + np.array([(0, 0), (1, 0), (0, 1)]))
        shortest_step = np.linalg.norm(beside - here, axis=1).min()
        return max(1, int(shortest_step * window.shape[0] / shape[0] + 0.01))


def _chained(first: Affine, then: PixelMapping, pixels: np.ndarray) -> np.ndarray:
    return then(apply_affine(first, pixels))


def _whole_blocks(columns: np.ndarray, rows: np.ndarray, block: int, shape: Shape) -> Window:
    """Return the window of blocks under some positions, with one more all round for interpolating."""
    top, left = (int(low) // block * block for low in (rows.min(), columns.min()))
    bottom, right = ((int(high) // block + 1) * block for high in (rows.max(), columns.max()))
    return Window(top, left, bottom, right).grown(block, shape)


def _interpolate(
    band: np.ndarray,
    stored: np.ndarray,
    nodata: float | None,
    hidden: np.ndarray | None,
    columns: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Replace a band's nearest values by bilinear ones, except beside a gap."""
    from scipy.ndimage import map_coordinates

    values = stored.astype(np.float64)
    for gaps in (missing_values(stored, nodata), hidden):
        if gaps is not None:
            values[gaps] = np.nan
    smooth = map_coordinates(values, np.broadcast_arrays(rows - 0.5, columns - 0.5), order=1, mode="nearest")
    np.copyto(band, smooth, where=np.isfinite(smooth))
