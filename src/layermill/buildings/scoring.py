"""`score`: found footprints against true ones."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from layermill.buildings.figures import FOUND, TRUE, plan_figure
from layermill.buildings.footprints import Plan, area_on, check_meeting, layer_for, read_footprints, repaired
from layermill.buildings.measures import Tally
from layermill.errors import InputError, OptionError
from layermill.gis.files import PathLike, Provenance, check_output, paths_in, to_json, writing
from layermill.gis.vector.tables import TABLE_SUFFIXES, read_table
from layermill.report.figures import encode
from layermill.report.page import Page

#: SpaceNet ignores polygons under 20 pixels. In metres we take its pixels of 0.3 m.
SMALLEST_PIXELS, SMALLEST_M2 = 20.0, 1.8
BAND_PIXELS, BAND_M = 3.0, 1.0

_SPACENET_COLUMNS = {"image": ("imageid",), "polygon": ("polygonwktpix",)}


@dataclass(frozen=True, repr=False)
class Scores:
    """`tally` pools everything. SpaceNet tables also have one for each of their `cities`."""

    tally: Tally
    units: str
    provenance: Provenance
    found: np.ndarray
    truth: np.ndarray
    cities: dict[str, Tally] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        scores: dict[str, Any] = {**self.tally.scores(), "units": self.units}
        if self.cities:
            shown = ("f1", "matched", "extra", "missed")
            rows: list[dict[str, Any]] = [
                {"city": city, **{k: t.scores()[k] for k in shown}} for city, t in self.cities.items()
            ]
            scores |= {"mean_f1_of_cities": float(np.mean([row["f1"] for row in rows])), "cities": rows}
        return scores

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        check_output(path, (".json",), overwrite=overwrite, inputs=self.provenance.inputs)
        with writing(path, self.provenance, overwrite=overwrite) as draft:
            draft.write_text(to_json(self.summary() | {"made": self.provenance.tags()}, indent=2), "utf-8")

    def _figure(self) -> Any:
        return plan_figure({TRUE: self.truth, FOUND: self.found}, north_up=self.units != "pixels")

    def report(self) -> Page:
        page = Page("Building scores", self.provenance)
        page.facts({name.replace("_", " "): value for name, value in self.tally.scores().items()})
        page.text(f"F1 counts buildings matched one to one at an IoU above 0.5. PoLiS is in {self.units}.")
        return page.legend({"true": TRUE, "found": FOUND}).figure(self._figure())

    def _repr_png_(self) -> bytes:
        return encode(self._figure())


def score(
    result: Any,
    truth: Any,
    *,
    area: Any = None,
    layer: str | None = None,
    crs: Any = None,
    encoding: str | None = None,
    gcps: PathLike | None = None,
    height: float | None = None,
    dem: PathLike | None = None,
) -> Scores:
    """Score footprints: a `Buildings`, a layer, a mask, or a SpaceNet table against another.

    Both sides are cut to the ground that both cover, where that is known, and to `area`. `gcps`, `height`
    and `dem` place a result that is a mask.
    """
    placing: dict[str, Any] = {"gcps": gcps, "height": height, "dem": dem}
    provenance = Provenance.of("buildings score", result, truth, area=area, layer=layer, **placing)
    tables = [any(p.suffix.lower() in TABLE_SUFFIXES for p in paths_in(side)) for side in (result, truth)]
    if any(tables):
        if not all(tables) or area is not None:
            raise OptionError("A SpaceNet table is scored against another such table, and without `area`.")
        return _score_tables(Path(result), Path(truth), encoding, provenance)
    found = read_footprints(
        result, layer=layer_for(result, truth, layer), crs=crs, encoding=encoding, **placing
    )
    true = read_footprints(truth, layer=layer_for(truth, result, layer), crs=crs, encoding=encoding)
    plan = Plan.shared_by(found, true)
    found, true = plan.place(found), plan.place(true)
    limits = [side.seen for side in (found, true) if side.seen is not None]
    check_meeting(found, true)
    if area is not None:
        limits.append(area_on(plan, area, crs))
    units = "metres" if plan.crs else next((s.grid.units for s in (found, true) if s.grid), "map units")
    smallest, band = (SMALLEST_PIXELS, BAND_PIXELS) if units == "pixels" else (SMALLEST_M2, BAND_M)
    shapes, true_shapes = (_clipped(side.shapes, limits, smallest) for side in (found, true))
    if area is not None and not len(shapes) + len(true_shapes):
        raise InputError(
            f"{true.name}: neither it nor {found.name} has a building inside `area`. Check the area."
        )
    return Scores(Tally.of(shapes, true_shapes, band), units, provenance, shapes, true_shapes)


def _clipped(shapes: np.ndarray, limits: list[Any], smallest: float) -> np.ndarray:
    shapes = shapes.copy()
    for limit in limits:
        shapely.prepare(limit)
        crossing = ~shapely.contains(limit, shapes)
        shapes[crossing] = shapely.buffer(shapely.intersection(shapes[crossing], limit), 0)
    return shapes[shapely.area(shapes) >= smallest]


def _spacenet_chips(path: Path, encoding: str | None) -> dict[str, np.ndarray]:
    table = read_table(path, _SPACENET_COLUMNS, encoding=encoding)
    shapes = shapely.from_wkt(table["polygon"].fillna("").to_numpy(object), on_invalid="ignore")
    if (unreadable := shapely.is_missing(shapes)).any():
        raise InputError(
            f"{path}: line {table.index[unreadable][0]} holds no WKT polygon. Mend or remove it."
        )
    shapes = repaired(shapely.force_2d(shapes))
    return {
        str(chip): _clipped(shapes[rows], [], SMALLEST_PIXELS)
        for chip, rows in table.groupby("image").indices.items()
    }


def _score_tables(result: Path, truth: Path, encoding: str | None, provenance: Provenance) -> Scores:
    found, true = _spacenet_chips(result, encoding), _spacenet_chips(truth, encoding)
    if not found.keys() & true.keys():
        raise InputError(f"{truth}: has no ImageId in common with {result}. Check that they are of one set.")
    by_city, none = defaultdict(list), np.empty(0, object)
    for chip in sorted(found.keys() | true.keys()):
        by_city[chip.rpartition("_img")[0] or "all"].append(
            Tally.of(found.get(chip, none), true.get(chip, none), BAND_PIXELS)
        )
    cities = {city: reduce(add, tallies) for city, tallies in by_city.items()}
    shown = min(found.keys() & true.keys())
    return Scores(reduce(add, cities.values()), "pixels", provenance, found[shown], true[shown], cities)
