"""What `auto` knows of a pixel: its spectrum, and the colour and texture of the ground around it."""

from typing import NamedTuple

import numpy as np

from layermill.gis.kernels import inline, kernel
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.reader import Raster
from layermill.gis.tiles import Window, by_tile
from layermill.landuse.features.components import Spectra

# A neighbourhood is 5 x 5 pixels with Gaussian weights, which lie 1 px apart (near) or 3 (wide).
_STEPS = (1, 3)
_TAPS = np.exp(-(np.arange(-2, 3) ** 2) / 4.5).astype(np.float32)
_REACH_PX = 2 * max(_STEPS) + 1
_TEXTURED, _FEW, _SMOOTH = 3, 10, 24


class Evidence(NamedTuple):
    """The (pixels, features) that each member of a `Panel` is shown."""

    colour: np.ndarray
    texture: np.ndarray
    context: np.ndarray
    denoised: np.ndarray
    spectrum: np.ndarray

    @classmethod
    def of(cls, raster: Raster, spectra: Spectra, rows: np.ndarray, columns: np.ndarray) -> "Evidence":
        """For valid pixels that lie within about a tile of each other, best row by row."""
        box = Window(int(rows.min()), int(columns.min()), int(rows.max()) + 1, int(columns.max()) + 1)
        image = raster.read(box.grown(_REACH_PX, raster.shape))
        rows, columns = rows - image.window.top, columns - image.window.left
        principal, smooth, shape = (view.T for view in spectra.views(image.pixels[:, rows, columns]))
        colour = np.hstack([principal[:, :_FEW], smooth[:, :_FEW], shape[:, :_FEW]])
        near, wide = _surroundings(image.pixels, image.valid, spectra, rows, columns)
        spectrum, texture = np.hstack([principal, shape]), np.hstack([colour, near.texture, wide.texture])
        context = [near.smooth[:, :_FEW], near.shape, wide.smooth[:, :_FEW], wide.shape]
        denoised = np.hstack([spectrum, smooth, near.smooth])
        return cls(colour, texture, np.hstack([texture, *context]), denoised, spectrum)

    @classmethod
    def anywhere(
        cls, raster: Raster, spectra: Spectra, rows: np.ndarray, columns: np.ndarray, runner: Runner
    ) -> "Evidence":
        groups = [inside for _, inside in by_tile(raster.shape, rows, columns)]
        parts = runner.local.map(
            lambda at: cls.of(raster, spectra, rows[at], columns[at]), groups, "Reading samples"
        )
        return cls(*map(np.concatenate, zip(*parts, strict=True))).take(np.argsort(np.concatenate(groups)))

    def transplant(self, moved: np.ndarray, hosts: np.ndarray) -> None:
        """Show the trees some pixels in the surroundings of others."""
        for view in (self.texture, self.context):
            view[moved, self.colour.shape[1] :] = view[hosts, self.colour.shape[1] :]

    def take(self, rows: np.ndarray) -> "Evidence":
        return Evidence(*(view[rows] for view in self))


class _Surroundings(NamedTuple):
    """Means of the smooth and the shape components, and the grain and deviation of the principal ones."""

    smooth: np.ndarray
    shape: np.ndarray
    texture: np.ndarray


def _surroundings(
    pixels: np.ndarray, valid: np.ndarray, spectra: Spectra, rows: np.ndarray, columns: np.ndarray
) -> list[_Surroundings]:
    views = spectra.first(_TEXTURED, _SMOOTH, _FEW).views(pixels.reshape(len(pixels), -1))
    principal, smooth, shape = (view.reshape(-1, *valid.shape) for view in views)
    framed = np.pad(np.where(valid, principal, np.nan), ((0, 0), (1, 1), (1, 1)), constant_values=np.nan)
    counted = valid[None].astype(np.float32, order="C")
    parts, found = [smooth, shape, principal, principal**2, _grain(framed), counted], []
    if not valid.all():
        parts = [part * counted for part in parts]
    for step in _STEPS:
        *sums, weights = (_local_sums(part, rows, columns, step) for part in parts)
        smooth, shape, principal, squares, grain = (each / weights for each in sums)
        deviations = np.sqrt(np.maximum(squares - principal**2, 0))
        # Logarithms, at about the size of the components beside them.
        found.append(
            _Surroundings(smooth, shape, np.hstack([1.5 * np.log(grain + 0.02), np.log(deviations + 0.05)]))
        )
    return found


@inline
def _lesser_step(value: np.float32, one: np.float32, other: np.float32) -> np.float32:
    """NaN is a neighbour that is missing."""
    step = np.fmin(abs(value - one), abs(value - other))
    return step if step > 0 else np.float32(0)


@kernel
def _grain(framed: np.ndarray) -> np.ndarray:
    """How much each pixel differs from its neighbours, for planes with a frame of NaN around them.

    Of two opposite neighbours the more alike counts, so that the edge of a field is not grain.
    """
    grain = np.empty((len(framed), framed.shape[1] - 2, framed.shape[2] - 2), np.float32)
    for plane in range(len(grain)):
        for row in range(grain.shape[1]):
            above, level, below = framed[plane, row], framed[plane, row + 1], framed[plane, row + 2]
            for column in range(grain.shape[2]):
                down = _lesser_step(level[column + 1], above[column + 1], below[column + 1])
                grain[plane, row, column] = down + _lesser_step(
                    level[column + 1], level[column], level[column + 2]
                )
    return grain


@kernel
def _local_sums(planes: np.ndarray, rows: np.ndarray, columns: np.ndarray, step: int) -> np.ndarray:
    """The (n, planes) weighted sums over each neighbourhood. Pixels in one row share the work."""
    count, height, width = planes.shape
    sums, line = np.empty((len(rows), count), np.float32), np.zeros(width + 4 * step, np.float32)
    start, inside = 0, line[2 * step : 2 * step + width]
    for stop in range(1, len(rows) + 1):
        if stop < len(rows) and rows[stop] == rows[start]:
            continue
        for plane in range(count):
            inside[:] = 0
            for tap in range(len(_TAPS)):
                row = rows[start] + (tap - 2) * step
                for column in range(width if 0 <= row < height else 0):
                    inside[column] += _TAPS[tap] * planes[plane, row, column]
            for at in range(start, stop):
                total = np.float32(0)
                for tap in range(len(_TAPS)):
                    total += _TAPS[tap] * line[np.uint32(columns[at] + tap * step)]
                sums[np.uint32(at), plane] = total
        start = stop
    return sums
