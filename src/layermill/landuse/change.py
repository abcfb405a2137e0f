"""Land-use change: what each pixel was, and what it became."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from geopandas import GeoDataFrame
from pandas import DataFrame

from layermill.gis.files import Provenance
from layermill.gis.georef.grid import Grid
from layermill.gis.ops.common_ground import CommonGround
from layermill.gis.ops.components import label_components
from layermill.gis.ops.polygons import concat_batches, packed_polygons
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane, load, looked_up
from layermill.gis.raster.geotiff import TIFF_SUFFIXES, RasterLayer
from layermill.gis.tiles import Window
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer, Parts, streamed
from layermill.gis.vector.packed import PackedFeatures
from layermill.landuse import figures
from layermill.landuse.features.zonal import tally
from layermill.landuse.results import mapped_area_layer
from layermill.learn.classes import LabelClass
from layermill.learn.scores import Confusion
from layermill.report.page import Page, percent
from layermill.report.result import Result

#: The class, on both dates, of ground where images can neither show a change nor rule it out.
UNCERTAIN = "uncertain"
NO_CHANGE = "no change"

_UNCHANGED_COLOUR = "#f4f4f4"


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

    It saves as a GeoPackage with the layers ``change``, ``uncertain`` (from images) and ``mapped_area`` and
    the table ``from_to``, as that table in a CSV, or as a GeoTIFF with a code for each transition.

    Attributes
    ----------
    transitions : Transitions
        Each pixel's transition, and their totals.
    classes : list of LabelClass
        The classes of either date.
    grid : Grid
        The grid on which the dates were compared.
    from_images : bool
        Whether images were compared. The last class is then `UNCERTAIN`.
    """

    title = "Land-use change"
    forms = (".gpkg", ".csv", ".xlsx", *TIFF_SUFFIXES)

    transitions: Transitions
    classes: list[LabelClass]
    grid: Grid
    provenance: Provenance
    runner: Runner
    from_images: bool = False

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

    @cached_property
    def uncertain(self) -> GeoDataFrame:
        """The patches where a change can be neither shown nor ruled out. Two maps give none."""
        return concat_batches(self._uncertain_batches())

    @property
    def codes(self) -> np.ndarray:
        """Each pixel's code in the GeoTIFF: 0 if a date is missing, 1 for no change, then `legend`."""
        return load(self.raster_layer().bands["change"])

    @property
    def legend(self) -> dict[int, str]:
        """What each of `codes` stands for, such as "forest to water"."""
        return dict(self.raster_layer().class_names)

    def headline(self) -> dict[str, Any]:
        """Return the shares of the ground that changed and that is uncertain, and the rows of `table`."""
        return {
            "changed_share": self._changed_share,
            "uncertain_share": self._uncertain_share,
            "units": self.grid.units,
            "from_to": self.table.to_dict("records"),
        }

    def to_table(self) -> DataFrame:
        """Return `table`."""
        return self.table

    def layers(self) -> Parts:
        """Yield the layer ``change``, coloured by the new class, the other layers and the table."""
        fills = {name: styles.fill(colour) for name, colour in self._colours.items()}
        yield from streamed(
            "change", self._polygon_batches(), styles.categorised("to_class", fills), "Polygon"
        )
        if self.from_images:
            yield from streamed(
                UNCERTAIN, self._uncertain_batches(), styles.single(fills[UNCERTAIN]), "Polygon"
            )
        yield from mapped_area_layer(self.transitions.codes, self.grid, self.runner)
        yield "from_to", Layer(self.table)

    def raster_layer(self) -> RasterLayer:
        """Return a code for no change, and one for each transition that occurs, in its new class's colour."""
        names = list(self._colours)
        codes = np.ones(len(names) ** 2 + 1, np.int32)
        codes[0] = 0
        legend = {1: (NO_CHANGE, _UNCHANGED_COLOUR)}
        occurring = self.transitions.pixels.counts.ravel() > 0
        for code, transition in enumerate(np.flatnonzero(self._shown[1:] & occurring), 2):
            before, after = (names[position] for position in divmod(transition, len(names)))
            legend[code] = (f"{before} to {after}" if before != after else UNCERTAIN, self._colours[after])
            codes[transition + 1] = code
        plane = looked_up(self.transitions.codes, codes.astype(np.min_scalar_type(codes.max())))
        return RasterLayer({"change": plane}, self.grid, 0, legend=legend)

    def picture(self) -> np.ndarray:
        """Return the changed ground in the colour of its new class."""
        new_ranks = np.where(self._shown, (np.arange(len(self._shown)) - 1) % len(self.classes) + 1, 0)
        colours = list(self._colours.values())
        return figures.class_picture(looked_up(self.transitions.codes, new_ranks), colours)

    def describe(self, page: Page) -> Page:
        """Add the picture and the transition matrix to a page, and return the page."""
        areas = self.transitions.areas_m2
        page.facts({"changed": percent(self._changed_share)})
        if self.from_images:
            page.facts({UNCERTAIN: percent(self._uncertain_share)})
        else:
            advice = (
                "An error in either map also shows as change. Compare the images, with labels, to avoid that."
            )
            page.text(advice, warning=True)
        page.legend(self._colours)
        page.figure(self.picture(), "Changed ground, in the colour of its new class.")
        return page.confusion(areas.counts, areas.classes, f"Square {self.grid.units}.", corner="from ↓ to →")

    @property
    def _changed_share(self) -> float:
        areas = self.transitions.areas_m2.counts
        return float(areas[~np.eye(len(areas), dtype=bool)].sum() / areas.sum())

    @property
    def _uncertain_share(self) -> float | None:
        areas = self.transitions.areas_m2.counts
        return float(areas[-1, -1] / areas.sum()) if self.from_images else None

    @property
    def _is_uncertain(self) -> np.ndarray:
        """A look-up table by transition code."""
        last = len(self.classes) ** 2
        return (np.arange(last + 1) == last) & self.from_images

    @property
    def _shown(self) -> np.ndarray:
        return (self._changed_codes > 0) | self._is_uncertain

    def _uncertain_batches(self) -> Iterator[PackedFeatures]:
        patches = label_components(looked_up(self.transitions.codes, self._is_uncertain), self.runner)
        return packed_polygons(patches.ids, self.grid, {}, self.runner)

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

    def _polygon_batches(self) -> Iterator[PackedFeatures]:
        patches = label_components(looked_up(self.transitions.codes, self._changed_codes), self.runner)
        before, after = np.divmod(patches.values[1:] - 1, len(self.classes))
        return packed_polygons(patches.ids, self.grid, self._class_fields(before, after), self.runner)
