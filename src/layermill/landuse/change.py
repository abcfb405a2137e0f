"""The one comparison of two dates on one grid: what each pixel was, and what it became."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from geopandas import GeoDataFrame
from pandas import DataFrame

from layermill.gis.files import PathLike, Provenance, check_output
from layermill.gis.georef.grid import Grid
from layermill.gis.ops.components import label_components
from layermill.gis.ops.polygons import concat_batches, polygon_batches
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane, looked_up
from layermill.gis.tiles import Window
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer, streamed, write_layers
from layermill.gis.vector.tables import write_table
from layermill.landuse import figures
from layermill.landuse.features.zonal import tally
from layermill.learn.labels import LabelClass
from layermill.learn.scores import Confusion
from layermill.report.figures import encode
from layermill.report.page import Page, percent


@dataclass(frozen=True)
class Transitions:
    """`codes` is `1 + before * len(classes) + after`, or 0 where a date is missing. Tables are [from, to]."""

    codes: Plane
    pixels: Confusion
    areas_m2: Confusion


def compare(
    before: Plane, after: Plane, classes: Sequence[Any], grid: Grid, runner: Runner | None = None
) -> Transitions:
    """Compare two planes that hold 1 for `classes[0]`, 2 for `classes[1]`, ... and 0 for missing."""
    size = len(classes)

    def code(window: Window) -> np.ndarray:
        old, new = before[window.slices].astype(np.int32), after[window.slices]
        return np.where((old > 0) & (new > 0), (old - 1) * size + new, 0).astype(np.int32)

    codes = Computed(before.shape, code)
    tables = tally(codes, size * size + 1, grid, runner)
    return Transitions(codes, *(Confusion(table[1:].reshape(size, size), tuple(classes)) for table in tables))


CHANGE_SUFFIXES = (".gpkg", ".csv")


@dataclass(frozen=True, repr=False)
class Change:
    """What each class became, over the ground that both dates cover."""

    transitions: Transitions
    classes: list[LabelClass]
    grid: Grid
    provenance: Provenance
    runner: Runner

    @cached_property
    def table(self) -> DataFrame:
        """One row for each pair of classes that occurs: `from_class`, `to_class`, `area_m2`."""
        areas, names = self.transitions.areas_m2.counts, np.array([kind.name for kind in self.classes])
        old, new = np.nonzero(self.transitions.pixels.counts)
        return DataFrame({"from_class": names[old], "to_class": names[new], "area_m2": areas[old, new]})

    @property
    def _changed(self) -> np.ndarray:
        """For each transition's code, itself, or 0 where the class stayed."""
        codes = np.arange(len(self.classes) ** 2 + 1, dtype=np.int32)
        codes[1 :: len(self.classes) + 1] = 0
        return codes

    @cached_property
    def polygons(self) -> GeoDataFrame:
        """The patches that changed class."""
        return concat_batches(self._batches())

    def _batches(self) -> Iterator[GeoDataFrame]:
        patches = label_components(looked_up(self.transitions.codes, self._changed), self.runner)
        names = np.array([kind.name for kind in self.classes])
        old, new = np.divmod(patches.values[1:] - 1, len(names))
        columns = {"from_class": names[old], "to_class": names[new]}
        return polygon_batches(patches.ids, self.grid, columns, self.runner)

    @property
    def _colours(self) -> dict[Any, str]:
        return dict(
            zip((kind.name for kind in self.classes), figures.class_colours(self.classes), strict=True)
        )

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """A GeoPackage with the layer `change` and the table `from_to`, or that table alone as CSV."""
        if check_output(path, CHANGE_SUFFIXES, overwrite=overwrite).suffix.lower() == ".csv":
            write_table(Path(path), self.table, self.provenance, overwrite=overwrite)
            return
        style = styles.categorised(
            "to_class", {name: styles.fill(colour) for name, colour in self._colours.items()}
        )
        layers = chain(
            streamed("change", self._batches(), style, "Polygon"), [("from_to", Layer(self.table))]
        )
        write_layers(path, layers, self.provenance, overwrite=overwrite)

    def summary(self) -> dict[str, Any]:
        share = 1 - self.transitions.areas_m2.accuracy
        return {"changed_share": share, "units": self.grid.units, "from_to": self.table.to_dict("records")}

    def picture(self) -> np.ndarray:
        """Changed ground in the colour of its new class."""
        new_ranks = np.where(self._changed > 0, (self._changed - 1) % len(self.classes) + 1, 0)
        return figures.class_picture(
            looked_up(self.transitions.codes, new_ranks), list(self._colours.values())
        )

    def report(self) -> Page:
        areas = self.transitions.areas_m2
        page = Page("Land-use change", self.provenance).facts({"changed": percent(1 - areas.accuracy)})
        page.text("An error in either map also shows as change.", warning=True).legend(self._colours)
        page.figure(self.picture(), "Changed ground, in the colour of its new class.")
        return page.confusion(areas.counts, areas.classes, f"Square {self.grid.units}.", corner="from ↓ to →")

    def _repr_png_(self) -> bytes:
        return encode(self.picture())
