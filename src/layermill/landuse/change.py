"""Land-use change: what each pixel was, and what it became."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from geopandas import GeoDataFrame
from pandas import DataFrame

from layermill.gis.files import Provenance
from layermill.gis.georef.grid import Grid
from layermill.gis.ops.common_ground import CommonGround
from layermill.gis.ops.components import label_components
from layermill.gis.ops.polygons import concat_batches, polygon_batches
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane, looked_up
from layermill.gis.tiles import Window
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer, Parts, streamed
from layermill.landuse import figures
from layermill.landuse.features.zonal import tally
from layermill.learn.labels import LabelClass
from layermill.learn.scores import Confusion
from layermill.report.page import Page, percent
from layermill.report.result import Result


@dataclass(frozen=True)
class Transitions:
    """The transition matrix between two dates, and where each transition lies.

    Attributes
    ----------
    codes : Plane
        ``1 + before * len(classes) + after``, with classes counted from 0. It is 0 where a date is missing.
    pixels, areas_m2 : Confusion
        The size of each transition, as ``[from, to]``.
    """

    codes: Plane
    pixels: Confusion
    areas_m2: Confusion


def find_transitions(ground: CommonGround, classes: list[LabelClass], runner: Runner) -> Transitions:
    """Cross-tabulate two dates.

    Parameters
    ----------
    ground : CommonGround
        The earlier and the later map, as `read_maps` gives them.
    classes : list of LabelClass
        The classes that their codes stand for.
    runner : Runner
        Gives the threads and reports progress.

    Returns
    -------
    Transitions
        Each pixel's transition, and their totals.
    """
    names = tuple(kind.name for kind in classes)
    count = len(names)

    def transition_codes(window: Window) -> np.ndarray:
        before = ground.first[window.slices].astype(np.int32)
        after = ground.second[window.slices]
        return np.where((before > 0) & (after > 0), (before - 1) * count + after, 0).astype(np.int32)

    def matrix(by_code: np.ndarray) -> Confusion:
        return Confusion(by_code[1:].reshape(count, count), names)

    codes = Computed(ground.grid.shape, transition_codes)
    pixels, areas_m2 = tally(codes, count * count + 1, ground.grid, runner)
    return Transitions(codes, matrix(pixels), matrix(areas_m2))


@dataclass(frozen=True, repr=False)
class Change(Result):
    """What each class became, over the ground that both dates cover.

    It saves as a GeoPackage with the layer ``change`` and the table ``from_to``, or as that table in a CSV.

    Attributes
    ----------
    transitions : Transitions
        Each pixel's transition, and their totals.
    classes : list of LabelClass
        The classes of either date.
    grid : Grid
        The grid on which the dates were compared.
    """

    title = "Land-use change"
    forms = (".gpkg", ".csv")

    transitions: Transitions
    classes: list[LabelClass]
    grid: Grid
    provenance: Provenance
    runner: Runner

    @cached_property
    def table(self) -> DataFrame:
        """One row for each pair of classes that occurs: `from_class`, `to_class` and `area_m2`."""
        before, after = np.nonzero(self.transitions.pixels.counts)
        areas_m2 = self.transitions.areas_m2.counts[before, after]
        return DataFrame(self._class_fields(before, after) | {"area_m2": areas_m2})

    @cached_property
    def polygons(self) -> GeoDataFrame:
        """The patches that changed class, with the same fields as `table`."""
        return concat_batches(self._polygon_batches())

    def headline(self) -> dict[str, Any]:
        """Return the share of the ground that changed, and the rows of `table`."""
        return {
            "changed_share": self._changed_share,
            "units": self.grid.units,
            "from_to": self.table.to_dict("records"),
        }

    def to_table(self) -> DataFrame:
        """Return `table`."""
        return self.table

    def layers(self) -> Parts:
        """Return the layer ``change``, coloured by the new class, and the table ``from_to``."""
        fills = {name: styles.fill(colour) for name, colour in self._colours.items()}
        patches = streamed(
            "change", self._polygon_batches(), styles.categorised("to_class", fills), "Polygon"
        )
        return chain(patches, [("from_to", Layer(self.table))])

    def picture(self) -> np.ndarray:
        """Return the changed ground in the colour of its new class."""
        changed = self._changed_codes
        new_ranks = np.where(changed > 0, (changed - 1) % len(self.classes) + 1, 0)
        colours = list(self._colours.values())
        return figures.class_picture(looked_up(self.transitions.codes, new_ranks), colours)

    def describe(self, page: Page) -> Page:
        """Add the picture and the transition matrix to a page, and return the page."""
        areas = self.transitions.areas_m2
        page.facts({"changed": percent(self._changed_share)})
        page.text("An error in either map also shows as change.", warning=True)
        page.legend(self._colours)
        page.figure(self.picture(), "Changed ground, in the colour of its new class.")
        return page.confusion(areas.counts, areas.classes, f"Square {self.grid.units}.", corner="from ↓ to →")

    @property
    def _changed_share(self) -> float:
        return 1 - self.transitions.areas_m2.accuracy

    @property
    def _changed_codes(self) -> np.ndarray:
        """A look-up table that keeps each transition's code, or gives 0 where the class stayed."""
        count = len(self.classes)
        codes = np.arange(1, count * count + 1, dtype=np.int32).reshape(count, count)
        np.fill_diagonal(codes, 0)
        return np.insert(codes.ravel(), 0, 0)

    @property
    def _colours(self) -> dict[str, str]:
        names = [kind.name for kind in self.classes]
        return dict(zip(names, figures.class_colours(self.classes), strict=True))

    def _class_fields(self, before: np.ndarray, after: np.ndarray) -> dict[str, Any]:
        names = np.array([kind.name for kind in self.classes])
        return {"from_class": names[before], "to_class": names[after]}

    def _polygon_batches(self) -> Iterator[GeoDataFrame]:
        patches = label_components(looked_up(self.transitions.codes, self._changed_codes), self.runner)
        before, after = np.divmod(patches.values[1:] - 1, len(self.classes))
        return polygon_batches(patches.ids, self.grid, self._class_fields(before, after), self.runner)
