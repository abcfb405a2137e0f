"""Seventeen measures of each object's shape, in the style of eCognition's. docs/papers/landuse.md has them.

An object's axes are the eigenvectors of the covariance of its pixel centres. ε is the distance from its
centroid in units of the ellipse that has its area and its axes' ratio.
"""

from typing import NamedTuple

import numpy as np

from layermill.gis.georef.grid import Grid
from layermill.gis.kernels import inline, kernel
from layermill.gis.parallel.runner import Runner
from layermill.landuse.features.zonal import Extents

_PIXEL_VARIANCE = 1 / 12  # that of a unit square; it keeps the ellipse of a line or a single pixel finite
_PLACED_AT_ONCE = 20_000
_TOLERANCE = 1e-9


class Shapes(NamedTuple):
    """What the measures need from the pixels. Each field has one value an object, in pixels."""

    major_variance: np.ndarray
    minor_variance: np.ndarray
    angle: np.ndarray  # of the major axis, in radians from the rows
    along_major: np.ndarray  # the sides of the enclosing rectangle
    along_minor: np.ndarray
    horizontal_edges: np.ndarray  # the pixel edges of the border
    vertical_edges: np.ndarray
    in_ellipse: np.ndarray  # the pixels inside the ellipse and the rectangle of the object's area
    in_rectangle: np.ndarray
    nearest_outside: np.ndarray  # the least ε outside the object, and the greatest inside
    furthest_inside: np.ndarray


_FIELD_COUNT = len(Shapes._fields)

#: The names of what `geometry_features` measures.
GEOMETRY = (
    *("pixels", "area_m2", "volume", "border_length_m", "length_m", "width_m", "length_width", "asymmetry"),
    *("border_index", "compactness", "density", "shape_index", "elliptic_fit", "enclosed_ellipse_radius"),
    *("enclosing_ellipse_radius", "roundness", "rectangular_fit"),
)


def geometry_features(shapes: Shapes, extents: Extents, grid: Grid, runner: Runner) -> dict[str, np.ndarray]:
    """Work out the seventeen measures.

    Parameters
    ----------
    shapes : Shapes
        From `measure_shapes`, for the objects from id 1 up.
    extents : Extents
        Where the objects lie.
    grid : Grid
        It gives the size of a pixel on the ground.
    runner : Runner
        Its threads work out those sizes.

    Returns
    -------
    dict of ndarray
        Each measure by name. Those with a unit in their name are on the ground, and ratios are in pixels.
    """
    count = extents.counts[1:]
    centroids = np.array_split(extents.centroids[1:], len(count) // _PLACED_AT_ONCE + 1)
    steps_m = np.concatenate(list(runner.pipeline(grid.pixel_steps_m, centroids)))
    across_m = steps_m[:, 0]
    down_m = steps_m[:, 1]
    cosine = np.cos(shapes.angle)[:, None]
    sine = np.sin(shapes.angle)[:, None]
    major_m = shapes.along_major * _lengths(cosine * across_m + sine * down_m)
    minor_m = shapes.along_minor * _lengths(cosine * down_m - sine * across_m)
    length_m = np.maximum(major_m, minor_m)
    width_m = np.minimum(major_m, minor_m)
    border = shapes.horizontal_edges + shapes.vertical_edges
    border_m = shapes.horizontal_edges * _lengths(across_m) + shapes.vertical_edges * _lengths(down_m)
    variance = shapes.major_variance + shapes.minor_variance
    return {
        "pixels": count,
        "area_m2": count * np.abs(np.linalg.det(steps_m)),
        "volume": count,  # in voxels, of an image that is one voxel deep
        "border_length_m": border_m,
        "length_m": length_m,
        "width_m": width_m,
        "length_width": length_m / width_m,
        "asymmetry": (shapes.major_variance - shapes.minor_variance) / np.maximum(variance, _TOLERANCE),
        "border_index": border / (2 * (shapes.along_major + shapes.along_minor)),
        "compactness": shapes.along_major * shapes.along_minor / count,
        "density": np.sqrt(count) / (1 + np.sqrt(variance)),
        "shape_index": border / (4 * np.sqrt(count)),
        "elliptic_fit": np.maximum(2 * shapes.in_ellipse / count - 1, 0),
        "enclosed_ellipse_radius": shapes.nearest_outside,
        "enclosing_ellipse_radius": shapes.furthest_inside,
        "roundness": np.maximum(shapes.furthest_inside - shapes.nearest_outside, 0),
        "rectangular_fit": shapes.in_rectangle / count,
    }


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.hypot(vectors[:, 0], vectors[:, 1])


@kernel
def measure_shapes(ids: np.ndarray, pixels: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Measure whole objects.

    Parameters
    ----------
    ids, pixels, starts : ndarray
        The fields of `ObjectPixels`.

    Returns
    -------
    ndarray
        One row for each object, whose columns are the fields of `Shapes`.
    """
    table = np.empty((len(starts) - 1, _FIELD_COUNT))
    for owner in range(len(table)):
        own_pixels = pixels[starts[owner] : starts[owner + 1]]
        axes = _principal_axes(own_pixels)
        ellipse = _equivalent_ellipse(axes, len(own_pixels))
        along_major, along_minor = _enclosing_rectangle(own_pixels, axes)
        in_ellipse, in_rectangle, furthest = _fits(own_pixels, axes, ellipse, along_major / along_minor)
        horizontal, vertical, nearest = _border(ids, own_pixels, axes, ellipse)
        fields = (
            axes.major_variance,
            axes.minor_variance,
            np.arctan2(axes.sine, axes.cosine),
            along_major,
            along_minor,
            horizontal,
            vertical,
            in_ellipse,
            in_rectangle,
            np.sqrt(nearest),
            np.sqrt(furthest),
        )
        for field, value in enumerate(fields):
            table[owner, field] = value
    return table


class _Axes(NamedTuple):
    """An object's centroid, the direction of its major axis, and the variance along each axis."""

    row: float
    column: float
    cosine: float
    sine: float
    major_variance: float
    minor_variance: float


class _Ellipse(NamedTuple):
    """1/a² and 1/b², for the semi-axes a and b."""

    major_factor: float
    minor_factor: float


@inline
def _principal_axes(pixels: np.ndarray) -> _Axes:
    count = len(pixels)
    row = column = 0.0
    for index in range(count):
        row += pixels[index, 0]
        column += pixels[index, 1]
    row /= count
    column /= count
    xx = yy = xy = 0.0
    for index in range(count):
        y = pixels[index, 0] - row
        x = pixels[index, 1] - column
        xx += x * x
        yy += y * y
        xy += x * y
    # The eigenvalues of a 2 x 2 covariance lie on either side of their mean.
    mean = (xx + yy) / 2 / count
    half_gap = np.hypot((xx - yy) / 2, xy) / count
    angle = np.arctan2(2 * xy, xx - yy) / 2 if half_gap > _TOLERANCE else 0.0
    return _Axes(row, column, np.cos(angle), np.sin(angle), mean + half_gap, max(mean - half_gap, 0.0))


@inline
def _equivalent_ellipse(axes: _Axes, area: int) -> _Ellipse:
    elongation = np.sqrt((axes.major_variance + _PIXEL_VARIANCE) / (axes.minor_variance + _PIXEL_VARIANCE))
    return _Ellipse(np.pi / area / elongation, np.pi / area * elongation)


@inline
def _project(axes: _Axes, row: int, column: int) -> tuple[float, float]:
    """Return how far a pixel lies from the centroid along the major axis and along the minor one."""
    y = row - axes.row
    x = column - axes.column
    return x * axes.cosine + y * axes.sine, y * axes.cosine - x * axes.sine


@inline
def _epsilon_squared(axes: _Axes, ellipse: _Ellipse, row: int, column: int) -> float:
    major, minor = _project(axes, row, column)
    return major * major * ellipse.major_factor + minor * minor * ellipse.minor_factor


@inline
def _enclosing_rectangle(pixels: np.ndarray, axes: _Axes) -> tuple[float, float]:
    """Return the sides, along the major and the minor axis, of the rectangle that encloses the pixels."""
    major_low = major_high = minor_low = minor_high = 0.0
    for index in range(len(pixels)):
        major, minor = _project(axes, pixels[index, 0], pixels[index, 1])
        major_low = min(major_low, major)
        major_high = max(major_high, major)
        minor_low = min(minor_low, minor)
        minor_high = max(minor_high, minor)
    return major_high - major_low + 1, minor_high - minor_low + 1


@inline
def _fits(
    pixels: np.ndarray, axes: _Axes, ellipse: _Ellipse, side_ratio: float
) -> tuple[float, float, float]:
    """Count the pixels inside the ellipse and the rectangle of the object's area, and find the largest ε²."""
    half_length = np.sqrt(len(pixels) * side_ratio) / 2
    half_width = np.sqrt(len(pixels) / side_ratio) / 2
    in_ellipse = in_rectangle = furthest = 0.0
    for index in range(len(pixels)):
        major, minor = _project(axes, pixels[index, 0], pixels[index, 1])
        distance = _epsilon_squared(axes, ellipse, pixels[index, 0], pixels[index, 1])
        in_ellipse += distance <= 1
        in_rectangle += (abs(major) <= half_length + _TOLERANCE) & (abs(minor) <= half_width + _TOLERANCE)
        furthest = max(furthest, distance)
    return in_ellipse, in_rectangle, furthest


@inline
def _border(
    ids: np.ndarray, pixels: np.ndarray, axes: _Axes, ellipse: _Ellipse
) -> tuple[float, float, float]:
    """Count the border's horizontal and vertical pixel edges, and find the least ε² just outside it."""
    owner = ids[pixels[0, 0], pixels[0, 1]]
    horizontal = vertical = 0
    nearest = np.inf
    for index in range(len(pixels)):
        row = pixels[index, 0]
        column = pixels[index, 1]
        above_or_below = int(ids[row - 1, column] != owner) + int(ids[row + 1, column] != owner)
        beside = int(ids[row, column - 1] != owner) + int(ids[row, column + 1] != owner)
        horizontal += above_or_below
        vertical += beside
        if above_or_below + beside:
            for y in range(row - 1, row + 2):
                for x in range(column - 1, column + 2):
                    distance = _epsilon_squared(axes, ellipse, y, x)
                    nearest = min(nearest, distance if ids[y, x] != owner else np.inf)
    holds_centroid = ids[int(axes.row + 0.5), int(axes.column + 0.5)] == owner
    return float(horizontal), float(vertical), nearest if holds_centroid else 0.0
