"""Georeferencing that is not a plain transform: control points and RPCs."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import GCPTransformer, RPCTransformer

from layermill.errors import InputError

# A spline through few points bends wildly between them, and hides their errors.
SPLINE_FROM_POINTS = 10
#: Where an output notes the ground height that its RPCs were used with.
HEIGHT_TAG = "LAYERMILL_HEIGHT_M"


def _forward(transformer: Any, pixels: np.ndarray, heights: Any = None) -> np.ndarray:
    with transformer:
        return np.column_stack(transformer.xy(pixels[:, 1], pixels[:, 0], zs=heights, offset="ul"))


def _backward(transformer: Any, xy: np.ndarray, heights: Any = None) -> np.ndarray:
    with transformer:
        rows, columns = transformer.rowcol(xy[:, 0], xy[:, 1], zs=heights, op=np.positive)
    return np.column_stack([columns, rows])


def _fit_affine(source: np.ndarray, target: np.ndarray, points: np.ndarray) -> np.ndarray:
    centre = source.mean(axis=0)
    matrix = np.linalg.lstsq(source - centre, target - target.mean(axis=0))[0]
    return (points - centre) @ matrix + target.mean(axis=0)


@dataclass(frozen=True, eq=False)
class ControlPoints:
    """Pixels (column, row) tied to map positions: an affine fit for a few, a thin-plate spline for many."""

    pixels: np.ndarray
    world: np.ndarray

    def __post_init__(self) -> None:
        if len(self.pixels) < 3 or np.linalg.matrix_rank(self.pixels - self.pixels[0]) < 2:
            raise InputError("Control points place an image only if three or more are not in a line.")
        if np.linalg.matrix_rank(self.world - self.world[0]) < 2:
            raise InputError("The control points' map positions lie in one line. Correct them.")
        distinct = [
            len(np.unique(xy, axis=0)) for xy in (self.pixels, self.world, np.c_[self.pixels, self.world])
        ]
        if len(self.pixels) >= SPLINE_FROM_POINTS and len(set(distinct)) > 1:
            raise InputError("Two control points share a pixel or a map position, but not both. Remove one.")

    @property
    def description(self) -> str:
        fit = "thin-plate spline" if len(self.pixels) >= SPLINE_FROM_POINTS else "affine fit"
        return f"{len(self.pixels)} control points, {fit}"

    @cached_property
    def gcps(self) -> list[GroundControlPoint]:
        pairs = zip(self.pixels.tolist(), self.world.tolist(), strict=True)
        return [GroundControlPoint(row, column, x, y, 0.0) for (column, row), (x, y) in pairs]

    def to_world(self, pixels: np.ndarray) -> np.ndarray:
        if len(self.pixels) < SPLINE_FROM_POINTS:
            return _fit_affine(self.pixels, self.world, pixels)
        return _forward(GCPTransformer(self.gcps, tps=True), pixels)

    def to_pixels(self, xy: np.ndarray) -> np.ndarray:
        if len(self.pixels) < SPLINE_FROM_POINTS:
            return _fit_affine(self.to_world(self.pixels), self.pixels, xy)
        return _backward(GCPTransformer(self.gcps, tps=True), xy)

    def residuals_px(self) -> np.ndarray:
        """How far each point lies from the best affine fit. A spline would pass through them all."""
        return np.hypot(*(_fit_affine(self.world, self.pixels, self.world) - self.pixels).T)


@dataclass(frozen=True, eq=False)
class SensorModel:
    """RPCs with the ground's height, or a DEM, and the pixel offset that control points call for."""

    rpcs: RPC
    height_m: float
    dem: str | None = None
    offset_px: np.ndarray = field(default_factory=lambda: np.zeros(2))

    @property
    def description(self) -> str:
        return f"RPCs, {'heights from the DEM' if self.dem else f'ground at {self.height_m:g} m'}"

    def _transformer(self) -> RPCTransformer:
        ground = {"RPC_HEIGHT": self.height_m}
        terrain = {"RPC_DEM": self.dem, "RPC_DEM_MISSING_VALUE": self.height_m}
        return RPCTransformer(self.rpcs, RPC_PIXEL_ERROR_THRESHOLD=0.001, **(terrain if self.dem else ground))

    def to_world(self, pixels: np.ndarray) -> np.ndarray:
        return _forward(self._transformer(), pixels + self.offset_px)

    def to_pixels(self, xy: np.ndarray) -> np.ndarray:
        return _backward(self._transformer(), xy) - self.offset_px

    def refined(self, pixels: np.ndarray, degrees: np.ndarray) -> "SensorModel":
        """Remove the mean miss at control points, which is most of a satellite's pointing error."""
        return replace(self, offset_px=self.offset_px + (self.to_pixels(degrees) - pixels).mean(axis=0))

    def sees_as(self, other: "SensorModel") -> bool:
        """Whether both describe one image's pixels, whatever height and refinement each was given."""

        def numbers(rpcs: RPC) -> np.ndarray:
            return np.hstack([value for name, value in sorted(rpcs.to_dict().items()) if "err" not in name])

        ours, theirs = ([numbers(model.rpcs), numbers(model.shifted_rpcs())] for model in (self, other))
        return any(np.allclose(one, two, rtol=1e-9, atol=1e-12) for one in ours for two in theirs)

    def shifted_rpcs(self) -> RPC:
        column, row = self.offset_px
        moved = {"samp_off": self.rpcs.samp_off - column, "line_off": self.rpcs.line_off - row}
        return RPC(**self.rpcs.to_dict() | moved)


Placement = ControlPoints | SensorModel
