"""Georeferencing that is not a plain transform: control points and RPCs."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import GCPTransformer, RPCTransformer, from_gcps

from layermill.errors import InputError
from layermill.gis.georef.residuals import SPLINE_FROM_POINTS, held_out_misses_px, rms
from layermill.gis.tiles import Shape

#: Where an output notes the ground height that its RPCs were used with.
HEIGHT_TAG = "LAYERMILL_HEIGHT_M"

_EXACT_PX = 0.1
#: A spline must bring the leave-one-out error below this share of the affine fit's.
_SPLINE_GAIN = 0.8
#: It may swell or shrink a pixel by this factor,
_MOST_AREA_RATIO = 2
#: and leave the affine fit by so many times as much as it does at any control point.
_MOST_DEPARTURE = 4
_PROBES_A_SIDE = 33


def fit_affine(source: np.ndarray, target: np.ndarray) -> Affine:
    """Fit an affine transform by least squares, as GDAL does for control points.

    Parameters
    ----------
    source, target : ndarray
        Matching (n, 2) points. Three of `source` must not lie in a line.

    Returns
    -------
    Affine
        The transform that takes `source` nearest to `target`.
    """
    return from_gcps(_as_gcps(source, target))


def apply_affine(transform: Affine, points: np.ndarray) -> np.ndarray:
    """Return (n, 2) points after a transform."""
    a, b, c, d, e, f = transform[:6]
    x, y = points.T
    return np.column_stack([a * x + b * y + c, d * x + e * y + f])


def _as_gcps(pixels: np.ndarray, world: np.ndarray) -> list[GroundControlPoint]:
    pairs = zip(pixels.tolist(), world.tolist(), strict=True)
    return [GroundControlPoint(row, column, x, y, 0.0) for (column, row), (x, y) in pairs]


def _forward(transformer: Any, pixels: np.ndarray) -> np.ndarray:
    with transformer:
        return np.column_stack(transformer.xy(pixels[:, 1], pixels[:, 0], offset="ul"))


def _backward(transformer: Any, xy: np.ndarray) -> np.ndarray:
    with transformer:
        rows, columns = transformer.rowcol(xy[:, 0], xy[:, 1], op=np.positive)  # without rounding
    return np.column_stack([columns, rows])


def _lie_in_a_line(points: np.ndarray) -> bool:
    return len(points) < 3 or bool(np.linalg.matrix_rank(points - points[0]) < 2)


@dataclass(frozen=True, eq=False)
class ControlPoints:
    """Pixels tied to map positions, by an affine fit or a thin-plate spline.

    The spline is taken only if it predicts points that are left out clearly better than the affine fit, and
    if it neither folds nor runs away anywhere on the image.

    Attributes
    ----------
    pixels : ndarray
        (n, 2) columns and rows.
    world : ndarray
        (n, 2) map positions of the same points.
    shape : tuple of int, optional
        The image's rows and columns. The default is as far as the points reach.
    """

    pixels: np.ndarray
    world: np.ndarray
    shape: Shape | None = None

    def __post_init__(self) -> None:
        if _lie_in_a_line(self.pixels):
            raise InputError("Control points place an image only if three or more are not in a line.")
        if _lie_in_a_line(self.world):
            raise InputError("The control points' map positions lie in one line. Correct them.")
        pairs = np.hstack([self.pixels, self.world])
        distinct_counts = {len(np.unique(rows, axis=0)) for rows in (self.pixels, self.world, pairs)}
        if len(self.pixels) >= SPLINE_FROM_POINTS and len(distinct_counts) > 1:
            raise InputError("Two control points share a pixel or a map position, but not both. Remove one.")

    @cached_property
    def is_curved(self) -> bool:
        """Whether the fit is a spline."""
        if len(np.unique(self.pixels, axis=0)) < SPLINE_FROM_POINTS:
            return False
        by_affine, by_spline = (
            rms(held_out_misses_px(self.pixels, self.world, each)) for each in (False, True)
        )
        return by_affine > _EXACT_PX and by_spline < _SPLINE_GAIN * by_affine and self._spline_is_tame()

    def _spline_is_tame(self) -> bool:
        """Check the spline against the affine fit, on a lattice over the image and at each point."""
        size = self.pixels.max(axis=0) if self.shape is None else np.array(self.shape[::-1])
        steps = np.linspace(0, 1, _PROBES_A_SIDE)
        lattice = np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2) * size
        probes = np.vstack([lattice, self.pixels])
        here, across, down = (
            apply_affine(~self._affine, self._by_spline(probes + step)) for step in ((0, 0), (1, 0), (0, 1))
        )
        area_ratios = np.linalg.det(np.stack([across - here, down - here], axis=1))
        departures = np.linalg.norm(here - probes, axis=1)
        runs_away = departures.max() > _MOST_DEPARTURE * departures[len(lattice) :].max()
        return bool(
            (np.abs(np.log(area_ratios.clip(1e-9))) < np.log(_MOST_AREA_RATIO)).all() and not runs_away
        )

    @cached_property
    def _affine(self) -> Affine:
        return fit_affine(self.pixels, self.world)

    def _by_spline(self, pixels: np.ndarray) -> np.ndarray:
        return _forward(GCPTransformer(self.gcps, tps=True), pixels)

    @property
    def description(self) -> str:
        """The number of points and the kind of fit, for messages."""
        fit = "thin-plate spline" if self.is_curved else "affine fit"
        return f"{len(self.pixels)} control points, {fit}"

    @cached_property
    def gcps(self) -> list[GroundControlPoint]:
        """The points as rasterio takes them."""
        return _as_gcps(self.pixels, self.world)

    def to_world(self, pixels: np.ndarray) -> np.ndarray:
        """Return the map positions of (n, 2) pixel coordinates."""
        return self._by_spline(pixels) if self.is_curved else apply_affine(self._affine, pixels)

    def to_pixels(self, xy: np.ndarray) -> np.ndarray:
        """Return the pixel coordinates of (n, 2) map positions."""
        if self.is_curved:
            return _backward(GCPTransformer(self.gcps, tps=True), xy)
        return apply_affine(~self._affine, xy)

    def to_pixels_as_drawn(self, xy: np.ndarray) -> np.ndarray:
        """Return the pixels at (n, 2) map positions by GDAL's polynomial, with which QGIS draws the image."""
        return _backward(GCPTransformer(self.gcps), xy)

    def residuals_px(self) -> np.ndarray:
        """Return how far the fit misses each point when it is made without that point, or else NaN."""
        return held_out_misses_px(self.pixels, self.world, self.is_curved)


@dataclass(frozen=True, eq=False)
class SensorModel:
    """A satellite image's rational polynomial coefficients (RPCs), with the ground that they look at.

    Attributes
    ----------
    rpcs : RPC
        The coefficients as delivered.
    height_m : float
        The ground's height, wherever no DEM gives one.
    dem : str, optional
        The path of a raster of heights in metres.
    offset_px : ndarray
        The bias, as (column, row), that control points have shown.
    """

    rpcs: RPC
    height_m: float
    dem: str | None = None
    offset_px: np.ndarray = field(default_factory=lambda: np.zeros(2))

    is_curved = True

    @property
    def description(self) -> str:
        """Where the heights come from, for messages."""
        return f"RPCs, {'heights from the DEM' if self.dem else f'ground at {self.height_m:g} m'}"

    def _transformer(self) -> RPCTransformer:
        ground = {"RPC_HEIGHT": self.height_m}
        terrain = {"RPC_DEM": self.dem, "RPC_DEM_MISSING_VALUE": self.height_m}
        return RPCTransformer(self.rpcs, RPC_PIXEL_ERROR_THRESHOLD=0.001, **(terrain if self.dem else ground))

    def to_world(self, pixels: np.ndarray) -> np.ndarray:
        """Return the longitudes and latitudes of (n, 2) pixel coordinates."""
        return _forward(self._transformer(), pixels + self.offset_px)

    def to_pixels(self, xy: np.ndarray) -> np.ndarray:
        """Return the pixel coordinates of (n, 2) longitudes and latitudes."""
        return _backward(self._transformer(), xy) - self.offset_px

    def to_pixels_as_drawn(self, xy: np.ndarray) -> np.ndarray:
        """Return the pixels at (n, 2) positions at the RPCs' mean height, at which QGIS draws the image."""
        return SensorModel(self.rpcs, self.rpcs.height_off).to_pixels(xy)

    def refined(self, pixels: np.ndarray, degrees: np.ndarray) -> "SensorModel":
        """Remove the mean miss at control points, which is most of a satellite's pointing error."""
        misses_px = self.to_pixels(degrees) - pixels
        return replace(self, offset_px=self.offset_px + misses_px.mean(axis=0))

    def sees_as(self, other: "SensorModel") -> bool:
        """Whether both describe one image's pixels, whatever height and refinement each was given."""

        def numbers(rpcs: RPC) -> np.ndarray:
            return np.hstack([value for name, value in sorted(rpcs.to_dict().items()) if "err" not in name])

        ours, theirs = ([numbers(model.rpcs), numbers(model.shifted_rpcs())] for model in (self, other))
        return any(np.allclose(one, two, rtol=1e-9, atol=1e-12) for one in ours for two in theirs)

    def shifted_rpcs(self) -> RPC:
        """Return RPCs that include the offset, for an output's header."""
        column, row = self.offset_px
        moved = {"samp_off": self.rpcs.samp_off - column, "line_off": self.rpcs.line_off - row}
        return RPC(**self.rpcs.to_dict() | moved)


Placement = ControlPoints | SensorModel
