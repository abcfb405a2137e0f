"""Seventeen measures of each object's shape, in the style of eCognition's. docs/papers/landuse.md has them.

An object's axes are the eigenvectors of the covariance of its pixel centres. ε is the distance from its
centroid in units of the ellipse that has its area and its axes' ratio.
"""

from typing import NamedTuple

import numpy as np

from layermill.gis.georef.grid import Grid
from layermill.gis.kernels import inline, kernel
from layermill.landuse.features.zonal import Extents

_PIXEL_VARIANCE = 1 / 12  # keeps the ellipse of a line or a single pixel finite
_TOLERANCE = 1e-9


class Outlines(NamedTuple):
    """What the measures need from the pixels, in pixels. Each field has one value an object."""

    major_variance: np.ndarray
    minor_variance: np.ndarray
    angle: np.ndarray
    along_major: np.ndarray
    along_minor: np.ndarray
    level_edges: np.ndarray
    upright_edges: np.ndarray
    in_ellipse: np.ndarray
    in_rectangle: np.ndarray
    nearest_outside: np.ndarray
    furthest_inside: np.ndarray


_FIELDS = len(Outlines._fields)


class _Axes(NamedTuple):
    row: float
    column: float
    cosine: float
    sine: float
    major_variance: float
    minor_variance: float


@inline
def _axes(pixels: np.ndarray) -> _Axes:
    count, row, column = len(pixels), 0.0, 0.0
    for at in range(count):
        row, column = row + pixels[at, 0], column + pixels[at, 1]
    row, column, xx, yy, xy = row / count, column / count, 0.0, 0.0, 0.0
    for at in range(count):
        y, x = pixels[at, 0] - row, pixels[at, 1] - column
        xx, yy, xy = xx + x * x, yy + y * y, xy + x * y
    middle, reach = (xx + yy) / 2 / count, np.hypot((xx - yy) / 2, xy) / count
    angle = np.arctan2(2 * xy, xx - yy) / 2 if reach > _TOLERANCE else 0.0
    return _Axes(row, column, np.cos(angle), np.sin(angle), middle + reach, max(middle - reach, 0.0))


@inline
def _project(axes: _Axes, row: int, column: int) -> tuple[float, float]:
    y, x = row - axes.row, column - axes.column
    return x * axes.cosine + y * axes.sine, y * axes.cosine - x * axes.sine


@inline
def _epsilon_squared(axes: _Axes, row: int, column: int, ellipse: tuple[float, float]) -> float:
    p, q = _project(axes, row, column)
    return p * p * ellipse[0] + q * q * ellipse[1]


@inline
def _sides(pixels: np.ndarray, axes: _Axes) -> tuple[float, float]:
    """The sides of the enclosing rectangle along the axes."""
    low_p = high_p = low_q = high_q = 0.0
    for at in range(len(pixels)):
        p, q = _project(axes, pixels[at, 0], pixels[at, 1])
        low_p, high_p, low_q, high_q = min(low_p, p), max(high_p, p), min(low_q, q), max(high_q, q)
    return high_p - low_p + 1, high_q - low_q + 1


@inline
def _fits(
    pixels: np.ndarray, axes: _Axes, ellipse: tuple[float, float], ratio: float
) -> tuple[float, float, float]:
    """The pixels inside the ellipse and the rectangle of the object's area, and the largest ε²."""
    half_p, half_q = np.sqrt(len(pixels) * ratio) / 2, np.sqrt(len(pixels) / ratio) / 2
    in_ellipse = in_rectangle = furthest = 0.0
    for at in range(len(pixels)):
        p, q = _project(axes, pixels[at, 0], pixels[at, 1])
        distance = _epsilon_squared(axes, pixels[at, 0], pixels[at, 1], ellipse)
        in_ellipse += distance <= 1
        in_rectangle += (abs(p) <= half_p + _TOLERANCE) & (abs(q) <= half_q + _TOLERANCE)
        furthest = max(furthest, distance)
    return in_ellipse, in_rectangle, furthest


@inline
def _border(
    ids: np.ndarray, pixels: np.ndarray, axes: _Axes, ellipse: tuple[float, float]
) -> tuple[float, float, float]:
    """The level and upright pixel edges of the border, and the least ε² just outside it."""
    owner, level, upright, nearest = ids[pixels[0, 0], pixels[0, 1]], 0, 0, np.inf
    for at in range(len(pixels)):
        row, column = pixels[at, 0], pixels[at, 1]
        open_level = int(ids[row - 1, column] != owner) + int(ids[row + 1, column] != owner)
        open_upright = int(ids[row, column - 1] != owner) + int(ids[row, column + 1] != owner)
        level, upright = level + open_level, upright + open_upright
        for near in range(9 if open_level + open_upright else 0):
            y, x = row + near // 3 - 1, column + near % 3 - 1
            nearest = min(nearest, _epsilon_squared(axes, y, x, ellipse) if ids[y, x] != owner else np.inf)
    holds_centroid = ids[int(axes.row + 0.5), int(axes.column + 0.5)] == owner
    return float(level), float(upright), nearest if holds_centroid else 0.0


@kernel
def outlines(ids: np.ndarray, pixels: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """One row of the fields of `Outlines` for each object of `Members`."""
    found = np.empty((len(starts) - 1, _FIELDS))
    for owner in range(len(found)):
        own = pixels[starts[owner] : starts[owner + 1]]
        axes = _axes(own)
        stretch = np.sqrt((axes.major_variance + _PIXEL_VARIANCE) / (axes.minor_variance + _PIXEL_VARIANCE))
        ellipse = (np.pi / len(own) / stretch, np.pi / len(own) * stretch)  # 1/a², 1/b²
        along_major, along_minor = _sides(own, axes)
        in_ellipse, in_rectangle, furthest = _fits(own, axes, ellipse, along_major / along_minor)
        level, upright, nearest = _border(ids, own, axes, ellipse)
        spread = (axes.major_variance, axes.minor_variance, np.arctan2(axes.sine, axes.cosine))
        size = (along_major, along_minor, level, upright)
        for at, value in enumerate(
            spread + size + (in_ellipse, in_rectangle, np.sqrt(nearest), np.sqrt(furthest))
        ):
            found[owner, at] = value
    return found


def geometry(found: Outlines, extents: Extents, grid: Grid) -> dict[str, np.ndarray]:
    """The seventeen measures. Ratios are in pixels; names with a unit are on the ground."""
    count, steps = extents.counts[1:], grid.pixel_steps_m(extents.centroids[1:])
    across, down = steps[:, 0], steps[:, 1]
    cosine, sine = np.cos(found.angle)[:, None], np.sin(found.angle)[:, None]
    major_m = found.along_major * np.hypot(*(cosine * across + sine * down).T)
    minor_m = found.along_minor * np.hypot(*(cosine * down - sine * across).T)
    length_m, width_m = np.maximum(major_m, minor_m), np.minimum(major_m, minor_m)
    border, variance = found.level_edges + found.upright_edges, found.major_variance + found.minor_variance
    return {
        "pixels": count,
        "area_m2": count * np.abs(np.linalg.det(steps)),
        "volume": count,  # in voxels, of an image that is one voxel deep
        "border_length_m": found.level_edges * np.hypot(*across.T) + found.upright_edges * np.hypot(*down.T),
        "length_m": length_m,
        "width_m": width_m,
        "length_width": length_m / width_m,
        "asymmetry": (found.major_variance - found.minor_variance) / np.maximum(variance, _TOLERANCE),
        "border_index": border / (2 * (found.along_major + found.along_minor)),
        "compactness": found.along_major * found.along_minor / count,
        "density": np.sqrt(count) / (1 + np.sqrt(variance)),
        "shape_index": border / (4 * np.sqrt(count)),
        "elliptic_fit": np.maximum(2 * found.in_ellipse / count - 1, 0),
        "enclosed_ellipse_radius": found.nearest_outside,
        "enclosing_ellipse_radius": found.furthest_inside,
        "roundness": np.maximum(found.furthest_inside - found.nearest_outside, 0),
        "rectangular_fit": found.in_rectangle / count,
    }
