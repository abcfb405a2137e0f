"""The features of single pixels, for `auto`: the spectrum, and the colour and texture of the ground around.

The constants were chosen on validation folds of the benchmark scenes (docs/figures.md).
"""

from typing import NamedTuple

import numpy as np

from layermill.gis.kernels import in_place, inline
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.image import Raster
from layermill.gis.tiles import Window, by_tile
from layermill.landuse.features.components import Components

# A neighbourhood is 5 x 5 pixels with Gaussian weights. They lie side by side, or spread out.
_RADIUS = 2
_SIGMA = 1.5
_TAPS = np.exp(-(np.arange(-_RADIUS, _RADIUS + 1) ** 2) / (2 * _SIGMA**2)).astype(np.float32)
_NEAR_SPACING_PX = 1
_WIDE_SPACING_PX = 3
_MARGIN_PX = _RADIUS * _WIDE_SPACING_PX + 1

# How many components give texture, are shown to the trees, and are averaged to take out noise.
_TEXTURE_COMPONENTS = 3
_TREE_COMPONENTS = 10
_AVERAGED_MNF_COMPONENTS = 24

# Texture is a logarithm, since it spans orders of magnitude. The floors keep flat ground finite, and the
# gain makes it vary about as much as the components, whose deviations are near 1.
_ROUGHNESS_FLOOR = 0.02
_ROUGHNESS_GAIN = 1.5
_DEVIATION_FLOOR = 0.05


class PixelFeatures(NamedTuple):
    """Five tables of (pixels, features), one for each classifier of the ensemble.

    `in_tile` gives them in Fortran order, which the classifiers read fastest.

    Attributes
    ----------
    colour : ndarray
        The first ten components of each sort.
    texture : ndarray
        `colour`, then the roughness and deviation in both neighbourhoods.
    context : ndarray
        `texture`, then the mean components in both neighbourhoods.
    denoised : ndarray
        All components, then the mean MNF components in the near neighbourhood.
    spectrum : ndarray
        The principal components, then the normalised ones.
    """

    colour: np.ndarray
    texture: np.ndarray
    context: np.ndarray
    denoised: np.ndarray
    spectrum: np.ndarray

    @classmethod
    def in_tile(
        cls, raster: Raster, components: Components, rows: np.ndarray, columns: np.ndarray
    ) -> "PixelFeatures":
        """Measure pixels that lie within about a tile of each other.

        Parameters
        ----------
        raster : Raster
            The image.
        components : Components
            The transforms of its bands.
        rows, columns : ndarray
            Valid pixels. It is fastest if they come row by row.

        Returns
        -------
        PixelFeatures
        """
        image = raster.read(Window.around(rows, columns).grown(_MARGIN_PX, raster.shape))
        rows = np.subtract(rows, image.window.top, dtype=np.int64)
        columns = np.subtract(columns, image.window.left, dtype=np.int64)
        principal, mnf, normalised = (part.T for part in components.transform(image.pixels[:, rows, columns]))
        planes = _planes(image.pixels, image.valid, components)
        near = _neighbourhoods(planes, rows, columns, _NEAR_SPACING_PX)
        wide = _neighbourhoods(planes, rows, columns, _WIDE_SPACING_PX)

        first = np.s_[:, :_TREE_COMPONENTS]
        colour = np.hstack([principal[first], mnf[first], normalised[first]])
        texture = np.hstack([colour, near.texture, wide.texture])
        context = np.hstack([texture, near.mnf[first], near.normalised, wide.mnf[first], wide.normalised])
        spectrum = np.hstack([principal, normalised])
        denoised = np.hstack([spectrum, mnf, near.mnf])
        return cls(colour, texture, context, denoised, spectrum)

    @classmethod
    def anywhere(
        cls, raster: Raster, components: Components, rows: np.ndarray, columns: np.ndarray, runner: Runner
    ) -> "PixelFeatures":
        """Do as `in_tile` for pixels all over the image, a tile at a time on the runner's threads."""

        def measure(group: np.ndarray) -> PixelFeatures:
            return cls.in_tile(raster, components, rows[group], columns[group])

        groups = [indices for _, indices in by_tile(raster.shape, rows, columns)]
        parts = runner.local.map(measure, groups, "Reading samples")
        in_tile_order = cls(*(np.concatenate(tables) for tables in zip(*parts, strict=True)))
        return in_tile_order.take(np.argsort(np.concatenate(groups)))

    def take(self, indices: np.ndarray) -> "PixelFeatures":
        """Return a copy of the features of some of the pixels."""
        return PixelFeatures(*(table[indices] for table in self))

    def swap_surroundings(self, targets: np.ndarray, sources: np.ndarray) -> None:
        """Give some pixels the surroundings of others in the tables that the trees see, as augmentation."""
        own_columns = self.colour.shape[1]
        for table in (self.texture, self.context):
            table[targets, own_columns:] = table[sources, own_columns:]


class _Planes(NamedTuple):
    """What is averaged over neighbourhoods. Each is (planes, rows, columns), and 0 on nodata."""

    mnf: np.ndarray
    normalised: np.ndarray
    principal: np.ndarray
    principal_squared: np.ndarray
    roughness: np.ndarray
    valid: np.ndarray


class _Neighbourhoods(NamedTuple):
    """The mean components around each pixel, and the texture there. Each is (pixels, features)."""

    mnf: np.ndarray
    normalised: np.ndarray
    texture: np.ndarray


def _planes(pixels: np.ndarray, valid: np.ndarray, components: Components) -> _Planes:
    needed = components.first(_TEXTURE_COMPONENTS, _AVERAGED_MNF_COMPONENTS, _TREE_COMPONENTS)
    flat = needed.transform(pixels.reshape(len(pixels), -1))
    principal, mnf, normalised = (part.reshape(-1, *valid.shape) for part in flat)
    framed = np.pad(np.where(valid, principal, np.nan), ((0, 0), (1, 1), (1, 1)), constant_values=np.nan)
    mask = valid[None].astype(np.float32, order="C")
    roughness = np.empty(principal.shape, np.float32)
    _measure_roughness(framed, roughness)
    planes = _Planes(mnf, normalised, principal, principal**2, roughness, mask)
    return planes if valid.all() else _Planes(*(plane * mask for plane in planes))


def _neighbourhoods(planes: _Planes, rows: np.ndarray, columns: np.ndarray, spacing: int) -> _Neighbourhoods:
    weights = _weighted_sums(planes.valid, rows, columns, spacing)

    def means(values: np.ndarray) -> np.ndarray:
        return _weighted_sums(values, rows, columns, spacing) / weights

    variances = np.maximum(means(planes.principal_squared) - means(planes.principal) ** 2, 0)
    log_deviations = np.log(np.sqrt(variances) + _DEVIATION_FLOOR)
    log_roughness = _ROUGHNESS_GAIN * np.log(means(planes.roughness) + _ROUGHNESS_FLOOR)
    texture = np.hstack([log_roughness, log_deviations])
    return _Neighbourhoods(means(planes.mnf), means(planes.normalised), texture)


@inline
def _lesser_step(value: np.float32, one: np.float32, other: np.float32) -> np.float32:
    """Return the difference from the more alike of two neighbours. A missing neighbour is NaN."""
    step = np.fmin(abs(value - one), abs(value - other))
    return step if step > 0 else np.float32(0)


@in_place
def _measure_roughness(framed: np.ndarray, roughness: np.ndarray) -> None:
    """Measure how much each pixel differs from its neighbours, in planes with a frame of NaN around them.

    Of two opposite neighbours the more alike counts, so that the edge of a smooth field is not rough.
    """
    for plane in range(len(roughness)):
        for row in range(roughness.shape[1]):
            above = framed[plane, row]
            middle = framed[plane, row + 1]
            below = framed[plane, row + 2]
            for column in range(roughness.shape[2]):
                value = middle[column + 1]
                vertical = _lesser_step(value, above[column + 1], below[column + 1])
                horizontal = _lesser_step(value, middle[column], middle[column + 2])
                roughness[plane, row, column] = vertical + horizontal


def _weighted_sums(planes: np.ndarray, rows: np.ndarray, columns: np.ndarray, spacing: int) -> np.ndarray:
    """Return the (pixels, planes) Gaussian sums around some pixels."""
    sums = np.empty((len(planes), len(rows)), np.float32)
    padded_line = np.zeros(planes.shape[2] + 2 * _RADIUS * spacing, np.float32)
    _filter_at(planes, rows, columns, spacing, _TAPS, padded_line, sums)
    return sums.T


@in_place
def _filter_at(
    planes: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    spacing: int,
    taps: np.ndarray,
    padded_line: np.ndarray,
    sums: np.ndarray,
) -> None:
    """The filter is separable, so successive pixels of one row share its vertical pass."""
    line = padded_line[_RADIUS * spacing :]
    for plane in range(len(planes)):
        row = -1
        for pixel in range(len(rows)):
            if rows[pixel] != row:
                row = rows[pixel]
                _vertical_pass(planes, plane, row, spacing, taps, line)
            total = np.float32(0)
            for tap in range(2 * _RADIUS + 1):
                total += taps[tap] * padded_line[np.uint32(columns[pixel] + tap * spacing)]
            sums[plane, pixel] = total


@inline
def _vertical_pass(
    planes: np.ndarray, plane: int, centre_row: int, spacing: int, taps: np.ndarray, line: np.ndarray
) -> None:
    """Fill `line` with the weighted sum of one plane's rows around `centre_row`."""
    _, height, width = planes.shape
    for column in range(width):
        line[column] = 0
    for tap in range(len(taps)):
        row = centre_row + (tap - _RADIUS) * spacing
        weight = taps[tap]
        if 0 <= row < height:
            for column in range(width):
                line[column] += weight * planes[plane, row, column]
