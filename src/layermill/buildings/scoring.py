"""Found footprints against true ones."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from layermill.buildings.figures import FOUND, TRUE, plan_figure
from layermill.buildings.polygons.footprints import (
    repaired,
)
from layermill.buildings.polygons.metrics import Tally
from layermill.errors import InputError
from layermill.gis.files import PathLike, Provenance, check_output, to_json, writing
from layermill.gis.vector.tables import read_table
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
