"""Which buildings are new, demolished or altered between two dates."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy import ndimage

from layermill.buildings.figures import plan_figure
from layermill.buildings.net.targets import CELL_PIXELS
from layermill.buildings.polygons.footprints import (
    Footprints,
    Plan,
    area_on,
)
from layermill.buildings.polygons.metrics import overlaps
from layermill.buildings.results import Buildings
from layermill.errors import InputError
from layermill.gis.files import PathLike, Provenance, check_output
from layermill.gis.georef.ground import areas_m2
from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.tiles import Window
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer, write_layers
from layermill.report.figures import encode
from layermill.report.page import Page

log = logging.getLogger(__name__)

COLOURS = {
    "new": "#1a9850",
    "demolished": "#d73027",
    "altered": "#f5a300",
    "unchanged": "#999999",
    "unobserved": "#7fb3e6",
}
TOLERANCE_M = 1.5
_SAME_FROM = 0.25  # the share of a building that the other date must cover, for it to be there too
_ALTERED_SHARE, _ALTERED_M2 = 0.2, 12.0
_SURE_FROM = 0.5
_BARE_PIXEL_M = 0.25
_ALIKE_FROM = 0.6


@dataclass(frozen=True, repr=False)
class Changes:
    """One feature for each earlier building, and one for each that only the later date has."""

    features: gpd.GeoDataFrame
    shift_m: tuple[float, float]
    provenance: Provenance

    def summary(self) -> dict[str, Any]:
        counts = self.features["change"].value_counts()
        return {
            **{kind: int(counts.get(kind, 0)) for kind in COLOURS},
            "shift_m": float(np.hypot(*self.shift_m)),
        }

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        check_output(path, (".gpkg",), overwrite=overwrite, inputs=self.provenance.inputs)
        style = styles.categorised(
            "change", {kind: styles.fill(c, c, opacity=0.5) for kind, c in COLOURS.items()}
        )
        write_layers(
            path,
            {"change": Layer(self.features, style, "MultiPolygon")},
            self.provenance,
            overwrite=overwrite,
        )

    def _figure(self) -> Any:
        shapes = {
            colour: self.features.geometry.to_numpy()[self.features["change"] == kind]
            for kind, colour in COLOURS.items()
        }
        return plan_figure(shapes, north_up=self.features.crs is not None)

    def report(self) -> Page:
        page = Page("Building change", self.provenance)
        page.facts({name.replace("_", " "): value for name, value in self.summary().items()})
        return page.legend(COLOURS).figure(self._figure())

    def _repr_png_(self) -> bytes:
        return encode(self._figure())


def _unit_m(sides: Any, resolution: float | None) -> float:
    """The metres in one unit of coordinates that have no CRS."""
    bare = [
        (footprints.grid, image)
        for footprints, image in sides
        if footprints.grid and not footprints.grid.georeferenced
    ]
    if len({grid.shape for grid, _ in bare}) > 1:
        raise InputError(f"{sides[1][0].name}: differs in size from {sides[0][0].name}. Georeference both.")
    return (resolution or _BARE_PIXEL_M) if bare else 1.0


def _limited(date: Date, area: Any) -> Date:
    """The date as having seen only the ground within `area`."""
    if area is None:
        return date
    within = date.plan.out_of(area_on(date.plan, area), date.source.crs)
    seen = within if date.source.seen is None else within & date.source.seen
    return replace(date, source=replace(date.source, seen=seen))


def _losses(own: Date, other: Date, tolerance: float) -> pd.DataFrame:
    """For each building of one date: whether the other saw its ground, and what of it the other lacks.

    Ground is compared, not single buildings, so that a row drawn once as one and once as three is unchanged.
    """
    shapes, areas = own.shapes, shapely.area(own.shapes)
    one, partner, shared = overlaps(shapes, other.shapes)
    cover = np.bincount(one, shared, len(shapes)) / areas
    seen, whole = other.sees(shapes), cover < _SAME_FROM
    lost, sureness = shapes.copy(), np.zeros(len(shapes))
    partly = np.flatnonzero(seen & ~whole & (cover < 1 - _ALTERED_SHARE))
    for at in partly:
        near = other.shapes[partner[slice(*np.searchsorted(one, [at, at + 1]))]]
        lost[at] = shapes[at] - shapely.union_all(near).buffer(tolerance, join_style="mitre")
    marked = seen & whole
    marked[partly] = shapely.area(lost[partly]) >= np.maximum(_ALTERED_M2, _ALTERED_SHARE * areas[partly])
    sureness[marked] = own.presence(lost[marked], listed=True) - other.presence(lost[marked], listed=False)
    for at in np.flatnonzero(sureness >= _SURE_FROM):
        if likeness(own, other, lost[at]) >= _ALIKE_FROM:
            sureness[at] = 0  # the network wavered where the pictures are the same
    closest = np.full(len(shapes), -1)
    closest[one[np.argsort(shared)]] = partner[np.argsort(shared)]
    return pd.DataFrame(
        {"seen": seen, "whole": whole, "sureness": sureness, "closest": np.where(whole, -1, closest)}
    )


def _features(earlier: Date, later: Date, tolerance: float) -> gpd.GeoDataFrame:
    lost, gained = _losses(earlier, later, tolerance), _losses(later, earlier, tolerance)
    crs, shapes = earlier.source.crs, earlier.source.shapes.copy()
    later_shapes, successors = earlier.plan.out_of(later.shapes, crs), gained.groupby("closest").indices
    old, new = _fates(lost, gained), _arrivals(gained)
    for at in successors.keys() & set(np.flatnonzero(old["change"] == "altered")):
        shapes[at] = shapely.union_all(later_shapes[successors[at]])
    shapes = np.concatenate([shapes, later_shapes[new.index]])
    old = _own_fields(earlier.source).join(old).assign(before_id=earlier.source.features.index)
    new = new.assign(after_id=later.source.features.index[new.index])
    table = pd.concat([_nullable(old), _nullable(new)], ignore_index=True).assign(
        area_m2=areas_m2(shapes, crs)
    )
    table["confidence"] = table["confidence"].round(3).mask(table["change"].isin(["unchanged", "unobserved"]))
    multiple = [
        shapely.MultiPolygon([part for part in shapely.get_parts(shape) if part.area]) for shape in shapes
    ]
    return gpd.GeoDataFrame(table, geometry=gpd.GeoSeries(multiple, crs=crs))


def _fates(lost: pd.DataFrame, gained: pd.DataFrame) -> pd.DataFrame:
    """What became of each earlier building. It is altered if it lost a part, or its successor gained one."""
    growth = gained.groupby("closest")["sureness"].max().reindex(lost.index, fill_value=0)
    sureness = np.maximum(lost["sureness"], growth)
    gone = lost["whole"] & (lost["sureness"] >= _SURE_FROM)
    kinds = np.select(
        [~lost["seen"], gone, sureness >= _SURE_FROM], ["unobserved", "demolished", "altered"], "unchanged"
    )
    return pd.DataFrame({"change": kinds, "confidence": sureness})


def _arrivals(gained: pd.DataFrame) -> pd.DataFrame:
    """The later buildings that stand where the earlier date lists none."""
    only = gained[gained["whole"]]
    kinds = np.select([~only["seen"], only["sureness"] >= _SURE_FROM], ["unobserved", "new"], "unchanged")
    return pd.DataFrame({"change": kinds, "confidence": only["sureness"]})


def _nullable(table: pd.DataFrame) -> pd.DataFrame:
    """Integers that stay exact, and booleans that stay booleans, beside rows that lack them."""
    return table.astype(
        {
            name: {"i": "Int64", "b": "boolean"}[kind.kind]
            for name, kind in table.dtypes.items()
            if kind.kind in "ib"
        }
    )


def _own_fields(footprints: Footprints) -> pd.DataFrame:
    """A layer's attributes. Those whose names the output needs for itself become `before_NAME`."""
    table = pd.DataFrame(footprints.features.drop(columns=footprints.features.geometry.name)).reset_index(
        drop=True
    )
    taken = ("change", "confidence", "area_m2", "before_id", "after_id", "fid", "geom", "geometry")
    return table.rename(columns=lambda name: f"before_{name}" if str(name).lower() in taken else name)


LARGEST_SHIFT_M = 10.0
_VOTE_M = 0.75
_MOST_VOTERS = 2000


@dataclass(frozen=True)
class Date:
    """`source` is in its own CRS. `image` is there if it came from one. `shift_m` moves it on the plan."""

    source: Footprints
    image: Buildings | None
    plan: Plan
    shift_m: tuple[float, float] = (0.0, 0.0)

    @cached_property
    def placed(self) -> Footprints:
        return self.source.moved(
            lambda shapes: shapely.transform(
                self.plan.into(shapes, self.source.crs), lambda xy: xy + self.shift_m
            )
        )

    @property
    def shapes(self) -> np.ndarray:
        return self.placed.shapes

    def sees(self, shapes: np.ndarray) -> np.ndarray:
        """Whether nearly all of each shape lies on ground that this date covers."""
        if self.placed.seen is None:
            return np.ones(len(shapes), bool)
        shapely.prepare(self.placed.seen)
        seen = shapely.contains(self.placed.seen, shapes)
        seen[~seen] = shapely.area(
            shapely.intersection(shapes[~seen], self.placed.seen)
        ) >= 0.8 * shapely.area(shapes[~seen])
        return seen

    def in_view(self, shapes: Any, image: Buildings) -> Any:
        world = self.plan.out_of(shapely.transform(shapes, lambda xy: xy - self.shift_m), self.source.crs)
        return image.view.from_image(image.view.grid.shapes_to_pixels(world))

    def presence(self, shapes: np.ndarray, *, listed: bool) -> np.ndarray:
        """From 0 to 1, how surely a building stands in each shape. A layer is taken at its word, `listed`."""
        if self.image is None:
            return np.full(len(shapes), float(listed))
        body, means = self.image.body, []
        for shape in shapely.transform(self.in_view(shapes, self.image), lambda xy: xy / CELL_PIXELS):
            cells = _around(shape.bounds, body.shape).slices
            values = body[cells][shape_mask([shape], (body.shape[0], body.shape[1]))[cells]]
            means.append(values[values > 0].mean() / 255 if values.any() else 0.5)
        return np.array(means)

    def edges_at(self, points: np.ndarray, image: Buildings) -> np.ndarray:
        """The image's edge strength at (rows, columns, 2) points of the plan; NaN near missing data."""
        xy = shapely.get_coordinates(self.in_view(shapely.multipoints(points.reshape(-1, 2)), image))
        window = _around((*xy.min(axis=0), *xy.max(axis=0)), image.view.shape)
        if 0 in window.shape:
            return np.full(points.shape[:2], np.nan)
        rgb, valid = image.view.read(window)
        edges = np.sqrt(ndimage.gaussian_gradient_magnitude(np.where(valid, rgb.mean(axis=2), np.nan), 1.5))
        places = (xy - (window.left + 0.5, window.top + 0.5)).T[::-1]
        return ndimage.map_coordinates(edges, places, order=1, cval=np.nan).reshape(points.shape[:2])


def _around(bounds: tuple[float, ...], limit: tuple[int, ...]) -> Window:
    left, top, right, bottom = map(int, bounds)
    return Window(top, left, bottom, right).grown(2, limit)


def registered(before: Date, after: Date) -> Date:
    """`after`, shifted by the offset on which most pairs of like buildings agree, if enough of them do."""
    from scipy.spatial import KDTree

    first, second = before.shapes[:: len(before.shapes) // _MOST_VOTERS + 1], after.shapes
    centres = shapely.centroid(first), shapely.centroid(second)
    one, other = shapely.STRtree(centres[1]).query(centres[0], "dwithin", LARGEST_SHIFT_M)
    alike = np.abs(np.log(shapely.area(first)[one] / shapely.area(second)[other])) < 0.25
    offsets = shapely.get_coordinates(centres[0][one[alike]]) - shapely.get_coordinates(
        centres[1][other[alike]]
    )
    if len(offsets) < 3:
        return after
    peak = offsets[KDTree(offsets).query_ball_point(offsets, _VOTE_M, return_length=True).argmax()]
    agreeing = offsets[np.hypot(*(offsets - peak).T) <= 1.5 * _VOTE_M]
    if len(agreeing) < max(3, 0.08 * len(offsets)):
        return after
    return replace(after, shift_m=tuple(np.median(agreeing, axis=0).tolist()))


def likeness(before: Date, after: Date, shape: Any) -> float:
    """How well two images' edges correlate around a shape, at the best small shift; 0 without images."""
    from skimage.feature import match_template

    if before.image is None or after.image is None:
        return 0.0
    left, top, right, bottom = shape.buffer(3).bounds
    step = max(0.5, (right - left) / 100, (bottom - top) / 100)
    points = np.dstack(np.meshgrid(np.arange(left, right, step), np.arange(top, bottom, step)))
    first, second = before.edges_at(points, before.image), after.edges_at(points, after.image)
    if (missing := np.isnan(first + second)).all():
        return 0.0
    first, second = (np.where(missing, 0, edges - edges[~missing].mean()) for edges in (first, second))
    return float(match_template(second, first[2:-2, 2:-2]).max())
