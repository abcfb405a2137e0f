"""`change`: which buildings are new, demolished or altered between two dates."""

import logging
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, Unpack

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.buildings.colours import in_given_order
from layermill.buildings.dates import Date, likeness, registered
from layermill.buildings.extraction import run
from layermill.buildings.figures import plan_figure
from layermill.buildings.footprints import (
    Footprints,
    Plan,
    area_on,
    check_meeting,
    is_mask,
    layer_for,
    read_footprints,
)
from layermill.buildings.measures import overlaps
from layermill.buildings.model import ModelLike
from layermill.buildings.result import Buildings
from layermill.errors import InputError, OptionError
from layermill.gis.files import PathLike, Provenance, check_output
from layermill.gis.georef.ground import areas_m2
from layermill.gis.parallel.runner import Progress
from layermill.gis.raster.reader import ReadOptions, inspect_raster
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer, write_layers
from layermill.gis.vector.reader import is_vector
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


def change(
    before: Any,
    after: Any,
    *,
    model: ModelLike = None,
    tolerance: float = TOLERANCE_M,
    resolution: float | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    device: str = "auto",
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **reading: Unpack[ReadOptions],
) -> Changes:
    """Compare two dates, each an image, a layer of footprints, a mask or a `Buildings`.

    One shift of up to 10 m between them is found and removed. Beyond that, outlines may differ by
    `tolerance` metres without counting as altered.
    """
    if not 0 <= tolerance < np.inf:
        raise OptionError(f"`tolerance` is a distance in metres, not {tolerance}.")
    running: dict[str, Any] = {"device": device, "jobs": jobs, "executor": executor, "progress": progress}

    def opened(source: Any, other: Any) -> tuple[Footprints, Buildings | None]:
        if (
            not isinstance(source, Buildings)
            and not is_vector(source)
            and not is_mask(raster := inspect_raster(source, **reading))
        ):
            raster = in_given_order(raster, reading.get("bands"))
            source = run(raster, model=model, resolution=resolution, **running)
        footprints = read_footprints(
            source, layer=layer_for(source, other, layer), crs=reading.get("crs"), encoding=encoding
        )
        return footprints, source if isinstance(source, Buildings) else None

    sides = opened(before, after), opened(after, before)
    plan = Plan.shared_by(sides[0][0], sides[1][0], _unit_m(sides, resolution))
    earlier, later = (_limited(Date(*side, plan), reading.get("area")) for side in sides)
    if not all(date.placed.seen is not None for date in (earlier, later)):
        log.info(
            "A layer does not say which ground it covers, so it is taken to cover all. `area` limits that."
        )
    check_meeting(earlier.placed, later.placed)
    later = registered(earlier, later)
    provenance = Provenance.of(
        "buildings change", before, after, model=model, tolerance=tolerance, resolution=resolution, **reading
    )
    return Changes(_features(earlier, later, tolerance), later.shift_m, provenance)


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
