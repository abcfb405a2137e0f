"""A labelled scene: pixels, footprints, and the ground on which the labels can be believed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from layermill.buildings.imagery.view import View
from layermill.gis.ops.rasterize import Rasterized, shape_mask
from layermill.gis.tiles import Window

#: A scene of up to so many pixels is held in memory; a larger one is read chip by chip.
HELD_PIXELS = 8_000_000


@dataclass(frozen=True, eq=False)
class Scene:
    """`polygons` are single polygons and `ground` is any area, all in the view's pixels."""

    view: View
    polygons: np.ndarray
    ground: Any

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree(self.polygons)

    @cached_property
    def _known(self) -> Rasterized:
        return shape_mask([part for part in shapely.get_parts(self.ground) if part.area], self.view.shape)

    @cached_property
    def _held(self) -> np.ndarray | None:
        return self._read(Window.whole(self.view.shape)) if np.prod(self.view.shape) <= HELD_PIXELS else None

    @cached_property
    def anchors(self) -> tuple[np.ndarray, np.ndarray]:
        """Points to centre chips on: one in each building, and some all over the ground."""
        if self.ground.is_empty:
            return (np.array([self.view.shape[::-1]]) / 2,) * 2
        shapely.prepare(self.ground)
        left, top, right, bottom = self.ground.bounds
        scattered = np.random.default_rng(0).uniform((left, top), (right, bottom), (4000, 2))
        scattered = np.vstack([scattered, shapely.get_coordinates(self.ground.representative_point())])
        built = shapely.get_coordinates(shapely.point_on_surface(self.polygons))
        built, scattered = (xy[shapely.intersects_xy(self.ground, xy)] for xy in (built, scattered))
        return built if len(built) else scattered, scattered

    @property
    def building_count(self) -> int:
        """How many polygons reach onto the ground."""
        return len(self._index.query(self.ground, "intersects"))

    def polygons_in(self, window: Window) -> np.ndarray:
        return self.polygons[
            self._index.query(shapely.box(window.left, window.top, window.right, window.bottom))
        ]

    def read(self, window: Window) -> np.ndarray:
        """uint8 (rows, columns, 4): red, green, blue, and 255 where the labels count."""
        return self._read(window) if self._held is None else self._held[window.slices]

    def _read(self, window: Window) -> np.ndarray:
        rgb, valid = self.view.read(window)
        return np.dstack([rgb, (valid & self._known[window.slices]) * np.uint8(255)])


def frame_of(view: View) -> shapely.Polygon:
    return shapely.box(0, 0, view.shape[1], view.shape[0])
