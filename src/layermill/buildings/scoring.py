"""Found footprints against true ones: as two layers, or as two SpaceNet tables."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from layermill.buildings.figures import FOUND, TRUE, plan_figure
from layermill.buildings.polygons.footprints import Footprints
from layermill.buildings.polygons.metrics import Tally
from layermill.errors import InputError
from layermill.gis.files import Provenance, to_json, writing
from layermill.gis.ops.common_ground import LocalFrame, check_overlap, repaired
from layermill.gis.parallel.runner import Runner
from layermill.gis.vector.tables import read_table
from layermill.report.page import Page
from layermill.report.result import Result

#: SpaceNet ignores polygons under 20 pixels. In metres we take its pixels of 0.3 m.
SMALLEST_PIXELS = 20.0
SMALLEST_M2 = 1.8
#: The width of the band inside each outline that boundary IoU compares.
BAND_PIXELS = 3.0
BAND_M = 1.0

_SPACENET_COLUMNS = {"image": ("imageid",), "polygon": ("polygonwktpix",)}
_CITY_SCORES = ("f1", "matched", "extra", "missed")


@dataclass(frozen=True, repr=False)
class Score(Result):
    """How well found footprints agree with true ones. It saves as JSON.

    Attributes
    ----------
    tally : Tally
        The counts behind all scores, pooled.
    units : str
        What distances are measured in: metres, map units or pixels.
    found, truth : ndarray
        The polygons that were compared. Of SpaceNet tables, they are those of the first chip.
    cities : dict of Tally
        For SpaceNet tables, each city's counts.
    """

    title = "Building scores"
    forms = (".json",)

    tally: Tally
    units: str
    provenance: Provenance
    found: np.ndarray
    truth: np.ndarray
    cities: dict[str, Tally] = field(default_factory=dict)

    def headline(self) -> dict[str, Any]:
        """Return the scores by building, by area and by outline, and those of each city."""
        summary: dict[str, Any] = {**self.tally.scores(), "units": self.units}
        if self.cities:
            rows = [_city_row(city, tally) for city, tally in self.cities.items()]
            summary["mean_f1_of_cities"] = float(np.mean([row["f1"] for row in rows]))
            summary["cities"] = rows
        return summary

    def picture(self) -> Any:
        """Return a figure of the true and the found outlines."""
        return plan_figure({TRUE: self.truth, FOUND: self.found}, north_up=self.units != "pixels")

    def describe(self, page: Page) -> Page:
        """Add the scores, the figure and its legend to a page, and return the page."""
        super().describe(page).legend({"true": TRUE, "found": FOUND})
        return page.text(
            f"F1 counts buildings matched one to one at an IoU above 0.5. PoLiS is in {self.units}."
        )

    def write(self, path: Path, overwrite: bool) -> None:
        """Write the summary as JSON, with what made it under the key ``made``."""
        with writing(path, self.provenance, overwrite=overwrite) as draft:
            draft.write_text(to_json(self.headline() | {"made": self.provenance.tags()}, indent=2), "utf-8")


def _city_row(city: str, tally: Tally) -> dict[str, Any]:
    scores = tally.scores()
    return {"city": city, **{name: scores[name] for name in _CITY_SCORES}}


def score_footprints(
    found: Footprints, truth: Footprints, area: Any, crs: Any, provenance: Provenance, runner: Runner
) -> Score:
    """Score two sets of footprints on the ground that both cover.

    Parameters
    ----------
    found, truth : Footprints
        Each in its own CRS.
    area : path, GeoDataFrame or None
        Polygons to keep to.
    crs : str, CRS or None
        The CRS of an area that states none.
    provenance : Provenance
        What the result records.
    runner : Runner
        Gives the threads.

    Returns
    -------
    Score
        In metres, if the footprints have a CRS.
    """
    frame = LocalFrame.shared_by(found, truth)
    sides = frame.place(found), frame.place(truth)
    check_overlap(*sides)
    limits = [side.coverage for side in sides if side.coverage is not None]
    if area is not None:
        limits.append(frame.area(area, crs))
    units = "metres" if frame.crs else next((side.grid.units for side in sides if side.grid), "map units")
    smallest = SMALLEST_PIXELS if units == "pixels" else SMALLEST_M2
    band = BAND_PIXELS if units == "pixels" else BAND_M
    found_shapes, true_shapes = (_at_least(_clipped(side.shapes, limits), smallest) for side in sides)
    if area is not None and not len(found_shapes) + len(true_shapes):
        raise InputError(
            f"{truth.name}: neither it nor {found.name} has a building inside `area`. Check the area."
        )
    tally = Tally.of(found_shapes, true_shapes, band, runner)
    return Score(tally, units, provenance, found_shapes, true_shapes)


def _clipped(shapes: np.ndarray, limits: list[Any]) -> np.ndarray:
    shapes = shapes.copy()
    for limit in limits:
        shapely.prepare(limit)
        crossing = ~shapely.contains(limit, shapes)
        inside = shapely.intersection(shapes[crossing], limit)
        shapes[crossing] = shapely.buffer(inside, 0)  # drops the points and lines where they only touch
    return shapes


def _at_least(shapes: np.ndarray, smallest: float) -> np.ndarray:
    return shapes[shapely.area(shapes) >= smallest]


def score_spacenet_tables(result: Path, truth: Path, encoding: str | None, provenance: Provenance) -> Score:
    """Score one SpaceNet table against another, chip by chip, as the challenge did.

    Parameters
    ----------
    result, truth : Path
        Tables with the columns ImageId and PolygonWKT_Pix.
    encoding : str or None
        The encoding of their text.
    provenance : Provenance
        What the result records.

    Returns
    -------
    Score
        In pixels, pooled and for each city.
    """
    found = _spacenet_chips(result, encoding)
    true = _spacenet_chips(truth, encoding)
    in_both = found.keys() & true.keys()
    if not in_both:
        raise InputError(f"{truth}: has no ImageId in common with {result}. Check that they are of one set.")
    nothing = np.empty(0, object)
    by_city = defaultdict(list)
    for chip in sorted(found.keys() | true.keys()):
        city = chip.rpartition("_img")[0] or "all"
        by_city[city].append(Tally.of(found.get(chip, nothing), true.get(chip, nothing), BAND_PIXELS))
    cities = {city: reduce(add, tallies) for city, tallies in by_city.items()}
    shown = min(in_both)
    return Score(reduce(add, cities.values()), "pixels", provenance, found[shown], true[shown], cities)


def _spacenet_chips(path: Path, encoding: str | None) -> dict[str, np.ndarray]:
    table = read_table(path, _SPACENET_COLUMNS, encoding=encoding)
    shapes = shapely.from_wkt(table["polygon"].fillna("").to_numpy(object), on_invalid="ignore")
    unreadable = table.index[shapely.is_missing(shapes)]
    if len(unreadable):
        raise InputError(f"{path}: line {unreadable[0]} holds no WKT polygon. Mend or remove it.")
    shapes = repaired(shapely.force_2d(shapes))
    rows_by_chip = table.groupby("image").indices
    return {str(chip): _at_least(shapes[rows], SMALLEST_PIXELS) for chip, rows in rows_by_chip.items()}
