"""What a source or a chart holds. One type serves on the ground and on the sheet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

#: The S-57 attributes that travel with a sounding or a danger.
QUALITY = ("QUASOU", "TECSOU", "SOUACC", "EXPSOU", "STATUS", "SORDAT", "SORIND")
DANGER_QUALITY = (*QUALITY, "WATLEV", "CATWRK", "CATOBS", "OBJNAM")

SHAPE_LAYERS = ("contours", "areas", "land", "dangers", "unsurveyed", "other_datums")


def layer(shapes: Any = (), **columns: Any) -> gpd.GeoDataFrame:
    plain = {name: np.asarray(values) if np.ndim(values) else values for name, values in columns.items()}
    geometry = gpd.array.from_shapely(np.asarray(shapes, object))
    return gpd.GeoDataFrame(pd.DataFrame(plain, index=range(len(geometry))), geometry=geometry)


def shapes_of(frame: gpd.GeoDataFrame) -> np.ndarray:
    return np.array(frame.geometry.array, object)


def stacked(frames: Sequence[gpd.GeoDataFrame]) -> gpd.GeoDataFrame:
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)


@dataclass(frozen=True)
class Features:
    """Soundings as arrays, since there may be millions, and the other layers as frames without a CRS.

    `quality` is indexed by position in `xy`, and has rows only for soundings with attributes.
    """

    name: str = "the data"
    crs: Any = None
    xy: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    depth: np.ndarray = field(default_factory=lambda: np.empty(0))
    quality: pd.DataFrame = field(default_factory=pd.DataFrame)
    contours: gpd.GeoDataFrame = field(default_factory=lambda: layer(depth=[]))
    areas: gpd.GeoDataFrame = field(default_factory=lambda: layer(min_depth=[], max_depth=[]))
    land: gpd.GeoDataFrame = field(default_factory=layer)
    dangers: gpd.GeoDataFrame = field(default_factory=lambda: layer(kind=np.array([], str), depth=[]))
    unsurveyed: gpd.GeoDataFrame = field(default_factory=layer)
    other_datums: gpd.GeoDataFrame = field(default_factory=lambda: layer(datum=[]))  # such as behind a dam
    datum: str | None = None
    scale: float | None = None

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "Features":
        """These features with `move` applied to all (n, 2) coordinates."""
        frames: dict[str, Any] = {name: getattr(self, name) for name in SHAPE_LAYERS}
        for name, frame in frames.items():
            shapes = shapely.transform(shapes_of(frame), move)
            frames[name] = frame.assign(geometry=gpd.array.from_shapely(shapes))
        return replace(self, xy=move(self.xy), **frames)

    def with_depths(self, convert: Callable[[Any], Any]) -> "Features":
        """These features with `convert` applied to every depth."""
        limits = convert(self.areas[["min_depth", "max_depth"]].to_numpy(float))
        limits = np.where(limits[:, :1] > limits[:, 1:], limits[:, ::-1], limits)
        return replace(
            self,
            depth=convert(self.depth),
            contours=self.contours.assign(depth=convert(self.contours["depth"].to_numpy(float))),
            dangers=self.dangers.assign(depth=convert(self.dangers["depth"].to_numpy(float))),
            areas=self.areas.assign(min_depth=limits[:, 0], max_depth=limits[:, 1]),
        )

    def with_soundings(self, chosen: np.ndarray) -> "Features":
        """These features with only the soundings at the positions `chosen`."""
        quality = self.quality.reindex(chosen).reset_index(drop=True) if len(self.quality) else self.quality
        return replace(self, xy=self.xy[chosen], depth=self.depth[chosen], quality=quality)

    def outline_points(self) -> np.ndarray:
        """A sample of coordinates from all over these features."""
        points = [self.xy, *(shapely.get_coordinates(shapes_of(getattr(self, n))) for n in SHAPE_LAYERS)]
        return np.vstack([xy[:: max(1, len(xy) // 2000)] for xy in points])
