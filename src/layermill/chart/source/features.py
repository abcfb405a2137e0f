"""What a source or a chart holds. One type serves on the ground and on the sheet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

#: The S-57 attributes that travel with a sounding.
QUALITY = ("QUASOU", "TECSOU", "SOUACC", "EXPSOU", "STATUS", "SORDAT", "SORIND")

#: The layers whose rows are S-57 objects, each with its `s57_class` and attributes.
OBJECT_LAYERS = ("dangers", "structures", "others")
SHAPE_LAYERS = ("contours", "areas", "land", "unsurveyed", "other_datums", *OBJECT_LAYERS)

_SAMPLES_PER_LAYER = 2000


def layer(shapes: Any = (), **columns: Any) -> gpd.GeoDataFrame:
    """Make a layer without a CRS. Columns are matched to shapes by position, whatever their index."""
    plain = {name: np.asarray(values) if np.ndim(values) else values for name, values in columns.items()}
    geometry = gpd.array.from_shapely(np.asarray(shapes, object))
    return gpd.GeoDataFrame(pd.DataFrame(plain, index=range(len(geometry))), geometry=geometry)


def shapes_of(frame: gpd.GeoDataFrame) -> np.ndarray:
    """Return a layer's geometries as a new array."""
    return np.array(frame.geometry.array, object)


def with_geometry(frame: gpd.GeoDataFrame, shapes: np.ndarray) -> gpd.GeoDataFrame:
    """Return a layer with the same rows and other geometries."""
    return frame.assign(geometry=gpd.array.from_shapely(shapes))


def concat_layers(frames: Sequence[gpd.GeoDataFrame]) -> gpd.GeoDataFrame:
    """Join the rows of layers. Empty ones are left out, since they would change the columns' types."""
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)


def _objects(**columns: Any) -> gpd.GeoDataFrame:
    return layer(s57_class=np.array([], str), **columns)


@dataclass(frozen=True)
class Reading:
    """How a source's values became depths.

    Attributes
    ----------
    field, unit, positive : str
        Where the values were, their unit and their direction.
    datum : str or None
        The datum that the source states.
    shift_m : float
        What was added to reach the chart's datum.
    assumed : tuple of str
        Which of unit and sign neither the source nor an option stated.
    left_out : tuple of str
        The layers that were not used.
    cell : Cell or None
        The S-57 cell that was read, if the source is one.
    """

    field: str = "depth"
    unit: str = "m"
    positive: str = "down"
    datum: str | None = None
    shift_m: float = 0.0
    assumed: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    cell: Any = None


@dataclass(frozen=True)
class Features:
    """The layers of a source or a chart.

    Attributes
    ----------
    name : str
        What to call it in a message.
    crs : CRS
        The horizontal CRS on the ground. The layers themselves carry none.
    xy, depth : ndarray
        The soundings. They are plain arrays, since there may be millions.
    quality : DataFrame
        S-57 attributes by index in `xy`. Only soundings with attributes have a row.
    contours : GeoDataFrame
        Lines with their `depth`.
    areas : GeoDataFrame
        Depth areas with their `min_depth` and `max_depth`.
    land, unsurveyed : GeoDataFrame
        Polygons.
    dangers : GeoDataFrame
        Rocks, wrecks, obstructions, marine farms and islets, with their `kind` and a `depth` that may be NaN.
    structures : GeoDataFrame
        Whatever else stands or floats in the water, or covers and uncovers, with its `kind`.
    others : GeoDataFrame
        Every other object, such as aids, bridges, cables and dredged areas. Like dangers and structures,
        they are points, lines or polygons with an `s57_class` and a column for each S-57 attribute in use.
    other_datums : GeoDataFrame
        Zones whose depths are from another `datum`, such as behind a dam.
    datum : str or None
        The vertical datum, if it is stated.
    scale : float or None
        The denominator of the compilation scale, if it is stated.
    uncertainty : ndarray or None
        That of each sounding in metres, if the source has it and it was asked for.
    height_datum : int or None
        The S-57 code of the datum of heights and clearances.
    reading : Reading
        How the source was read.
    """

    name: str = "the data"
    crs: Any = None
    xy: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    depth: np.ndarray = field(default_factory=lambda: np.empty(0))
    quality: pd.DataFrame = field(default_factory=pd.DataFrame)
    contours: gpd.GeoDataFrame = field(default_factory=lambda: layer(depth=[]))
    areas: gpd.GeoDataFrame = field(default_factory=lambda: layer(min_depth=[], max_depth=[]))
    land: gpd.GeoDataFrame = field(default_factory=layer)
    dangers: gpd.GeoDataFrame = field(default_factory=lambda: _objects(kind=np.array([], str), depth=[]))
    structures: gpd.GeoDataFrame = field(default_factory=lambda: _objects(kind=np.array([], str)))
    others: gpd.GeoDataFrame = field(default_factory=_objects)
    unsurveyed: gpd.GeoDataFrame = field(default_factory=layer)
    other_datums: gpd.GeoDataFrame = field(default_factory=lambda: layer(datum=[]))
    datum: str | None = None
    scale: float | None = None
    uncertainty: np.ndarray | None = None
    height_datum: int | None = None
    reading: Reading = field(default_factory=Reading)

    def map_coordinates(self, transform: Callable[[np.ndarray], np.ndarray]) -> "Features":
        """Return these features with `transform` applied to all (n, 2) coordinates."""
        shapes = [shapes_of(getattr(self, name)) for name in SHAPE_LAYERS]
        moved = shapely.transform(np.concatenate(shapes), transform)  # setting up a projection is slow
        by_layer = np.split(moved, np.cumsum([len(own) for own in shapes[:-1]]))
        frames: dict[str, Any] = {
            name: with_geometry(getattr(self, name), own)
            for name, own in zip(SHAPE_LAYERS, by_layer, strict=True)
        }
        return replace(self, xy=transform(self.xy), **frames)

    def map_depths(self, convert: Callable[[Any], Any]) -> "Features":
        """Return these features with `convert` applied to every depth."""
        limits = convert(self.areas[["min_depth", "max_depth"]].to_numpy(float))
        least, most = limits.T
        swapped = least > most  # by a change of sign

        def converted(objects: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
            names = objects.columns.intersection(["depth", "DRVAL1", "DRVAL2"])
            return objects.assign(**{name: convert(objects[name].to_numpy(float)) for name in names})

        return replace(
            self,
            depth=convert(self.depth),
            contours=self.contours.assign(depth=convert(self.contours["depth"].to_numpy(float))),
            dangers=converted(self.dangers),
            structures=converted(self.structures),
            others=converted(self.others),
            areas=self.areas.assign(
                min_depth=np.where(swapped, most, least), max_depth=np.where(swapped, least, most)
            ),
        )

    def take_soundings(self, chosen: np.ndarray) -> "Features":
        """Return these features with only the soundings at the indices `chosen`."""
        quality = self.quality.reindex(chosen).reset_index(drop=True) if len(self.quality) else self.quality
        uncertainty = None if self.uncertainty is None else self.uncertainty[chosen]
        return replace(
            self, xy=self.xy[chosen], depth=self.depth[chosen], quality=quality, uncertainty=uncertainty
        )

    def sample_coordinates(self) -> np.ndarray:
        """Return a few thousand coordinates from all over each layer."""
        vertices = [shapely.get_coordinates(shapes_of(getattr(self, name))) for name in SHAPE_LAYERS]
        samples = []
        for xy in (self.xy, *vertices):
            stride = max(1, len(xy) // _SAMPLES_PER_LAYER)
            samples.append(xy[::stride])
        return np.vstack(samples)
