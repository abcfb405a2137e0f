"""What `run` returns: the map.

geopandas is imported on demand, since it doubles the time of a small segmentation.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from layermill.gis.files import Provenance
from layermill.gis.georef.grid import Grid
from layermill.gis.notes import note
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane, load, looked_up, new_plane
from layermill.gis.raster.geotiff import TIFF_SUFFIXES, RasterLayer
from layermill.gis.raster.image import Raster
from layermill.gis.tiles import Window, spans, tiles
from layermill.gis.vector import styles
from layermill.landuse import figures
from layermill.landuse.features.zonal import (
    add_rows,
    object_borders,
    object_extents,
    renumber,
    sum_rows,
    tally,
)
from layermill.landuse.segmentation.hierarchy import Hierarchy
from layermill.report.page import Page, percent
from layermill.report.result import Result

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from layermill.gis.vector.geopackage import Parts
    from layermill.gis.vector.packed import PackedFeatures
    from layermill.landuse.features.parcels import Parcels
    from layermill.landuse.model import Model
    from layermill.learn.classes import LabelClass


_EDGES_A_SIDE = 16
_OBJECTS_AT_ONCE = 2**17


def mapped_area_layer(ids: Plane, grid: Grid, runner: Runner) -> "Parts":
    """Yield the layer that records the ground which a result covers: wherever `ids` is not 0."""
    import shapely

    from layermill.gis.ops.common_ground import MAPPED_LAYER, mapped_layer
    from layermill.gis.ops.components import label_components
    from layermill.gis.ops.polygonize import polygonize

    parts = label_components(Computed(grid.shape, lambda window: ids[window.slices] != 0), runner)
    outline = shapely.multipolygons(polygonize(parts.ids, smooth=False, runner=runner))
    # Control points, RPCs and a change of CRS all bend a long straight side.
    placed = grid.shapes_to_world(shapely.segmentize(outline, max(grid.shape) / _EDGES_A_SIDE))
    yield MAPPED_LAYER, mapped_layer(placed, grid.crs)


@dataclass(frozen=True, repr=False)
class LandUse(Result):
    """A land-use map: objects, each with a class.

    Attributes
    ----------
    model : Model
        The model that classified them.
    objects : Plane
        Each pixel's object id. 0 is nodata.
    probabilities : ndarray of shape (ids, classes)
        The probability of each class, for each id.
    ranks : ndarray
        Each id's class, as its position in `classes` counted from 1.
    classes : tuple of LabelClass
        The model's classes, then any that its rules add.
    parcels : Parcels or None
        The objects' polygons, if they were given.
    seen : ndarray or None
        By id, the share of each parcel that the image shows.
    """

    title = "Land use"
    forms = (*TIFF_SUFFIXES, ".gpkg")

    raster: Raster
    model: "Model"
    objects: Plane
    probabilities: np.ndarray
    ranks: np.ndarray
    provenance: Provenance
    runner: Runner
    classes: "tuple[LabelClass, ...]"
    parcels: "Parcels | None" = None
    seen: np.ndarray | None = None

    @classmethod
    def classify(
        cls, model: "Model", raster: Raster, hierarchy: Hierarchy, provenance: Provenance, runner: Runner
    ) -> "LandUse":
        """Give each object the class that the model finds most probable."""
        level, probabilities = model.learner.predict_objects(raster, hierarchy, runner)
        parts = (probabilities[span] for span in spans(len(probabilities), _OBJECTS_AT_ONCE))
        ranks = np.concatenate(list(runner.pipeline(partial(np.argmax, axis=1), parts)), dtype=np.int32) + 1
        ranks[0] = 0
        return cls(
            raster, model, hierarchy.ids(level), probabilities, ranks, provenance, runner, model.classes
        )

    def by_parcel(self, parcels: "Parcels") -> "LandUse":
        """Return the map whose objects are these parcels, each with its mean probabilities."""
        probabilities, seen = parcels.pooled(self.objects, self.probabilities)
        ranks = np.where(seen > 0, probabilities.argmax(axis=1) + 1, 0).astype(np.int32)
        objects = new_plane(self.raster.shape, np.int32)
        for tile in tiles(self.raster.shape):
            objects[tile.slices] = parcels.ids[tile.slices] * (self.objects[tile.slices] > 0)
        return replace(
            self, objects=objects, probabilities=probabilities, ranks=ranks, parcels=parcels, seen=seen
        )

    def with_rules(self) -> "LandUse":
        """Return the map after the model's rules. An object that one moves takes its confidence along."""
        from layermill.landuse.rules.applying import RuleSubjects, check_rules

        classes = check_rules(self.model.rules, self.classes, self.raster, self.parcels)
        names = [each.name for each in classes]
        subjects = RuleSubjects(
            self.raster, self.objects, self.object_confidence, names, self.parcels, self.runner
        )
        ranks = self.ranks
        for rule in self.model.rules:
            earlier = ranks
            ranks = subjects.reclassified(rule, earlier)
            moved_m2 = float(subjects.areas_m2[ranks != earlier].sum())
            note("rules_applied", rule=rule.text, objects=int(np.sum(ranks != earlier)), area_m2=moved_m2)
        probabilities = np.pad(self.probabilities, ((0, 0), (0, len(classes) - len(self.classes))))
        moved = np.flatnonzero(ranks != self.ranks)
        probabilities[moved, self.ranks[moved] - 1] = 0
        probabilities[moved, ranks[moved] - 1] += self.object_confidence[moved]
        return replace(self, classes=classes, probabilities=probabilities, ranks=ranks)

    def sieved(self, min_area_m2: float) -> "LandUse":
        """Return the map in which each patch under this area has joined a neighbour."""
        from layermill.landuse.classify.sieve import sieve

        extents = object_extents(self.objects, len(self.ranks) - 1)
        areas_m2 = extents.counts * self.raster.grid.pixel_areas_m2(extents.centroids)
        borders = object_borders(self.objects, self.runner)
        return replace(self, ranks=sieve(self.ranks, areas_m2, borders, min_area_m2))

    @property
    def colours(self) -> list[str]:
        """The colour of each class, as "#rrggbb"."""
        return figures.class_colours(self.classes)

    @property
    def nodata(self) -> int:
        """The code of missing pixels: 0, unless that is a class."""
        if 0 not in self._class_codes:
            return 0
        highest = max(self._class_codes)
        return next(spare for spare in (255, 65535, highest + 1) if spare > highest)

    @property
    def codes(self) -> np.ndarray:
        """The class code of each pixel."""
        return load(self._code_plane)

    @property
    def object_confidence(self) -> np.ndarray:
        """The probability of each id's class."""
        ids = np.arange(len(self.ranks))
        return self.probabilities[ids, self.ranks - 1] * (self.ranks > 0)

    @property
    def confidence(self) -> np.ndarray:
        """The probability of each pixel's class."""
        return load(looked_up(self.objects, self.object_confidence))

    @cached_property
    def polygons(self) -> "GeoDataFrame":
        """Each parcel, or else each smoothed patch of a class, with `class`, `confidence` and `area_m2`."""
        from layermill.gis.ops.polygons import concat_batches

        return self._parcel_frame(self.parcels) if self.parcels else concat_batches(self._batches())

    @cached_property
    def areas(self) -> list[dict[str, Any]]:
        """One row for each class, with `class`, `code`, `area_m2` and its `share` of the map."""
        _, areas_m2 = tally(self._rank_plane, len(self.classes) + 1, self.raster.grid, self.runner)
        areas_m2 = areas_m2[1:]
        return [
            {"class": each.name, "code": each.code, "area_m2": area, "share": area / areas_m2.sum()}
            for each, area in zip(self.classes, areas_m2, strict=True)
        ]

    def raster_layer(self) -> RasterLayer:
        """Return the class codes, with their names and colours."""
        coloured = zip(self.classes, self.colours, strict=True)
        legend = {each.code: (each.name, colour) for each, colour in coloured}
        return RasterLayer(
            {"class": self._code_plane}, self.raster.grid, self.nodata, legend=legend, runner=self.runner
        )

    def layers(self) -> "Parts":
        """Yield the layer "landuse", coloured by class, and "mapped_area"."""
        from layermill.gis.vector.geopackage import Layer, streamed

        coloured = zip(self._class_values, self.colours, strict=True)
        style = styles.categorised("class", {value: styles.fill(colour) for value, colour in coloured})
        if self.parcels:
            yield "landuse", Layer(self.polygons, style)
        else:
            yield from streamed("landuse", self._batches(), style, "Polygon")
        yield from mapped_area_layer(self.objects, self.raster.grid, self.runner)

    def headline(self) -> dict[str, Any]:
        """Return the model's summary, the number of objects and the area of each class."""
        mapped = {"objects": len(self.ranks) - 1, "units": self.raster.grid.units, "areas": self.areas}
        return self._model_here.headline() | mapped

    def picture(self) -> np.ndarray:
        """Return the map in its colours."""
        return figures.class_picture(self._rank_plane, self.colours)

    def describe(self, page: Page) -> Page:
        """Add the map, the image, the confidence, the areas and the model's accuracy."""
        page.legend({each.name: colour for each, colour in zip(self.classes, self.colours, strict=True)})
        over_image = figures.map_picture(self.raster, self._rank_plane, self.colours)
        page.figure(over_image, "The map over the image.", photo=True)
        page.figure(figures.image_picture(self.raster), "The image.", photo=True)
        confidence = figures.confidence_picture(
            looked_up(self.objects, self.object_confidence), self._rank_plane
        )
        caption = "Confidence, from dark (none) to light (full). Label the dark places next."
        page.figure(confidence, caption, photo=True)
        unit, size = figures.area_unit(self.raster.grid.units)
        rows = [
            (row["class"], row["code"], row["area_m2"] / size, percent(row["share"])) for row in self.areas
        ]
        caption = "As mapped. `landuse sample` and `landuse score` adjust them for the map's errors."
        page.heading("Areas").table(["Class", "Code", f"Area ({unit})", "Share"], rows, caption)
        return self._model_here.describe(page)

    @property
    def _model_here(self) -> "Model":
        """The model, less its validation if that was measured in another run."""
        return self.model.elsewhere() if "model" in self.provenance.options else self.model

    @property
    def _class_codes(self) -> list[int]:
        return [each.code for each in self.classes]

    @property
    def _class_values(self) -> list[Any]:
        """Each class as the labels gave it: text or a number."""
        if any(each.is_text for each in self.classes):
            return [each.name for each in self.classes]
        return self._class_codes

    @property
    def _rank_plane(self) -> Plane:
        return looked_up(self.objects, self.ranks)

    @property
    def _code_plane(self) -> Plane:
        codes = np.array([self.nodata, *self._class_codes])
        dtype = np.min_scalar_type(codes.max()) if codes.min() >= 0 else np.int32
        return looked_up(self.objects, codes.astype(dtype)[self.ranks])

    def _parcel_frame(self, parcels: "Parcels") -> "GeoDataFrame":
        """A parcel that the image does not show keeps its row, with no class."""
        from pandas import array

        positions = self.ranks[1:] - 1
        columns = {
            "class": array(self._class_values).take(positions, allow_fill=True),
            "confidence": np.where(positions < 0, np.nan, self.object_confidence[1:].round(4)),
            "code": array(self._class_codes).take(positions, allow_fill=True),
            "seen_share": np.round(self.seen, 3)[1:],  # type: ignore[arg-type]
        }
        return parcels.with_fields(columns).reset_index(drop=True)

    def _batches(self) -> "Iterator[PackedFeatures]":
        from layermill.gis.ops.components import label_components
        from layermill.gis.ops.polygons import packed_polygons

        patches = label_components(self._rank_plane, self.runner)
        confidence = self._summed_confidence(patches.ids, patches.count)[1:] / patches.sizes[1:]
        class_indices = patches.values[1:] - 1
        columns = {
            "class": np.array(self._class_values)[class_indices],
            "confidence": confidence.round(4),
            "code": np.array(self._class_codes)[class_indices],
        }
        return packed_polygons(patches.ids, self.raster.grid, columns, self.runner)

    def _summed_confidence(self, patches: Plane, count: int) -> np.ndarray:
        """Add up the confidence of the pixels in each patch. They are numbered from 1 to `count`."""

        def sum_tile(tile: Window) -> tuple[np.ndarray, np.ndarray]:
            local_ids, present, _, _ = renumber(patches[tile.slices])
            return sum_rows(confidence[tile.slices].reshape(-1, 1), local_ids.ravel(), len(present)), present

        confidence = looked_up(self.objects, self.object_confidence)
        sums = np.zeros((count + 1, 1))
        for tile_sums, present in self.runner.pipeline(sum_tile, tiles(patches.shape)):
            add_rows(sums, tile_sums, present)
        return sums[:, 0]
