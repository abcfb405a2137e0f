"""What the verbs return: objects, their scale curve, their features, and the map.

geopandas is imported on demand, since it doubles the time of a small segmentation.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from layermill.gis.files import Provenance
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane, load, looked_up
from layermill.gis.raster.geotiff import TIFF_SUFFIXES, RasterLayer
from layermill.gis.raster.reader import Raster
from layermill.gis.vector import styles
from layermill.landuse import figures
from layermill.landuse.features.zonal import Borders, Extents, object_borders, object_extents, tally
from layermill.landuse.segmentation.esp import ScaleCurve
from layermill.landuse.segmentation.hierarchy import Hierarchy
from layermill.report.page import Page, percent
from layermill.report.result import Result

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from layermill.gis.vector.geopackage import Parts
    from layermill.landuse.model import Model


def _outline_layer(name: str, batches: "Iterator[GeoDataFrame]") -> "Parts":
    """Make a layer of yellow outlines, through which the image shows."""
    from layermill.gis.vector.geopackage import streamed

    return streamed(name, batches, styles.single(styles.fill("#ffe100", "#ffe100", opacity=0)))


@dataclass(frozen=True, repr=False)
class Segments(Result):
    """Objects at one or more nested levels. Levels count from 0, the finest. Ids start at 1; 0 is nodata.

    Attributes
    ----------
    raster : Raster
        The image.
    hierarchy : Hierarchy
        The objects of all levels.
    curve : ScaleCurve or None
        The ESP curve, unless the scales were given.
    """

    title = "Segmentation"
    forms = (*TIFF_SUFFIXES, ".gpkg")

    raster: Raster
    hierarchy: Hierarchy
    provenance: Provenance
    runner: Runner
    curve: ScaleCurve | None = None

    @property
    def scales(self) -> tuple[float, ...]:
        """The scale parameter of each level."""
        return self.hierarchy.scales

    @property
    def ids(self) -> np.ndarray:
        """Each pixel's object id at the finest level."""
        return self.level(0)

    def level(self, level: int) -> np.ndarray:
        """Return each pixel's object id at a level."""
        return load(self.hierarchy.ids(level))

    def polygons(self, level: int = 0) -> "GeoDataFrame":
        """Return a level's objects with `id`, `area_m2` and, if there is a coarser level, `parent`."""
        from layermill.gis.ops.polygons import concat_batches

        return concat_batches(self._batches(level))

    def _batches(self, level: int) -> "Iterator[GeoDataFrame]":
        from layermill.gis.ops.polygons import polygon_batches

        columns = {"id": np.arange(1, self.hierarchy.count(level) + 1)}
        if level + 1 < len(self.scales):
            columns["parent"] = self.hierarchy.parents(level + 1, level)[1:]
        return polygon_batches(self.hierarchy.ids(level), self.raster.grid, columns, self.runner)

    def raster_layer(self) -> RasterLayer:
        """Return one band of ids for each level."""
        bands = {f"scale {scale:g}": self.hierarchy.ids(level) for level, scale in enumerate(self.scales)}
        return RasterLayer(bands, self.raster.grid, 0)

    def layers(self) -> "Parts":
        """Yield one layer of outlines for each level."""
        for level, scale in enumerate(self.scales):
            name = f"objects_{scale:g}" if len(self.scales) > 1 else "objects"
            yield from _outline_layer(name, self._batches(level))

    def headline(self) -> dict[str, Any]:
        """Return each level's scale, number of objects and their mean size."""
        levels = []
        for level, scale in enumerate(self.scales):
            count = self.hierarchy.count(level)
            levels.append({"scale": scale, "objects": count, "mean_pixels": self.hierarchy.pixels / count})
        return {"levels": levels}

    def picture(self) -> np.ndarray:
        """Return the middle of the image with its finest objects outlined."""
        return figures.objects_picture(self.raster, self.hierarchy.ids())

    def describe(self, page: Page) -> Page:
        """Add the table of levels, a picture of each, and the ESP curve."""
        page.table(
            ["Scale", "Objects", "Mean pixels"], [list(row.values()) for row in self.headline()["levels"]]
        )
        for level, scale in enumerate(self.scales):
            picture = figures.objects_picture(self.raster, self.hierarchy.ids(level))
            page.figure(picture, f"The middle of the image at scale {scale:g}.", photo=True)
        return figures.add_scale_curve(page, self.curve, self.scales) if self.curve else page


@dataclass(frozen=True, repr=False)
class Scales(Result):
    """The ESP curve of an image.

    Attributes
    ----------
    curve : ScaleCurve
        The curve, with its `candidates` and its `estimate`.
    """

    title = "Scale estimation"
    forms = (".csv", ".png")

    curve: ScaleCurve
    provenance: Provenance

    @property
    def table(self) -> "DataFrame":
        """One row for each `scale`, with `object_px`, `local_variance` and `rate_of_change`."""
        from pandas import DataFrame

        columns = {**vars(self.curve), "rate_of_change": self.curve.rate_of_change}
        return DataFrame(columns).rename(columns={"scales": "scale"})

    def to_table(self) -> "DataFrame":
        """Return `table`."""
        return self.table

    def headline(self) -> dict[str, Any]:
        """Return the estimated scale, and the rows of the candidates."""
        peaks = self.table[np.isin(self.curve.scales, self.curve.candidates)]
        return {"estimate": self.curve.estimate, "candidates": peaks.to_dict("records")}

    def picture(self) -> "Figure":
        """Return the plot of the curve."""
        return figures.scale_figure(self.curve, self.curve.candidates)

    def describe(self, page: Page) -> Page:
        """Add the estimate, the plot and the table of candidates."""
        page.facts({"estimated scale": self.curve.estimate})
        figures.add_scale_curve(page, self.curve, self.curve.candidates)
        header = ["Candidate scale", "Mean pixels", "Local variance", "Rate of change (%)"]
        return page.table(header, [list(row.values()) for row in self.headline()["candidates"]])


@dataclass(frozen=True, repr=False)
class ObjectFeatures(Result):
    """The measurements of one level's objects.

    Attributes
    ----------
    ranks : Plane
        Each pixel's row of `table`, counted from 1.
    table : DataFrame
        One row for each object: its `id`, then its features.
    missing_indices : list of str
        The indices for which the image lacks the bands.
    """

    title = "Object features"
    forms = (".gpkg", ".csv")

    raster: Raster
    ranks: Plane
    table: "DataFrame"
    missing_indices: list[str]
    provenance: Provenance
    runner: Runner

    @cached_property
    def polygons(self) -> "GeoDataFrame":
        """The table with each object's outline."""
        from layermill.gis.ops.polygons import concat_batches

        return concat_batches(self._batches())

    def _batches(self) -> "Iterator[GeoDataFrame]":
        from layermill.gis.ops.polygons import value_batches

        columns = {name: values.to_numpy() for name, values in self.table.items()}
        return value_batches(self.ranks, self.raster.grid, columns, self.runner)

    def to_table(self) -> "DataFrame":
        """Return `table`."""
        return self.table

    def layers(self) -> "Parts":
        """Return the layer "objects"."""
        return _outline_layer("objects", self._batches())

    def headline(self) -> dict[str, Any]:
        """Return the numbers of objects and features, and the indices that were left out."""
        counts = {"objects": len(self.table), "features": self.table.shape[1] - 1}
        return counts | {"indices_left_out": self.missing_indices, "units": self.raster.grid.units}

    def picture(self) -> np.ndarray:
        """Return the middle of the image with its objects outlined."""
        return figures.objects_picture(self.raster, self.ranks)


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
        Each id's class, as its position in ``model.classes`` counted from 1.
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

    @classmethod
    def classify(
        cls, model: "Model", raster: Raster, hierarchy: Hierarchy, provenance: Provenance, runner: Runner
    ) -> "LandUse":
        """Give each object the class that the model finds most probable."""
        level, probabilities = model.learner.predict_objects(raster, hierarchy, runner)
        ranks = probabilities.argmax(axis=1).astype(np.int32) + 1
        ranks[0] = 0
        return cls(raster, model, hierarchy.ids(level), probabilities, ranks, provenance, runner)

    def sieved(self, min_area_m2: float) -> "LandUse":
        """Return the map in which each patch under this area has joined a neighbour."""
        from layermill.landuse.classify.sieve import sieve

        areas_m2 = self._extents.counts * self.raster.grid.pixel_areas_m2(self._extents.centroids)
        return replace(self, ranks=sieve(self.ranks, areas_m2, self._borders, min_area_m2))

    @property
    def colours(self) -> list[str]:
        """The colour of each class, as "#rrggbb"."""
        return figures.class_colours(self.model.classes)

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
        """One smoothed polygon for each patch of a class, with `class`, `confidence` and `area_m2`."""
        from layermill.gis.ops.polygons import concat_batches

        return concat_batches(self._batches())

    @cached_property
    def areas(self) -> list[dict[str, Any]]:
        """One row for each class, with `class`, `code`, `area_m2` and its `share` of the map."""
        _, areas_m2 = tally(self._rank_plane, len(self.model.classes) + 1, self.raster.grid, self.runner)
        areas_m2 = areas_m2[1:]
        return [
            {"class": each.name, "code": each.code, "area_m2": area, "share": area / areas_m2.sum()}
            for each, area in zip(self.model.classes, areas_m2, strict=True)
        ]

    def raster_layer(self) -> RasterLayer:
        """Return the class codes, with their names and colours."""
        coloured = zip(self.model.classes, self.colours, strict=True)
        legend = {each.code: (each.name, colour) for each, colour in coloured}
        return RasterLayer({"class": self._code_plane}, self.raster.grid, self.nodata, legend=legend)

    def layers(self) -> "Parts":
        """Return the layer "landuse", coloured by class."""
        from layermill.gis.vector.geopackage import streamed

        coloured = zip(self._class_values, self.colours, strict=True)
        style = styles.categorised("class", {value: styles.fill(colour) for value, colour in coloured})
        return streamed("landuse", self._batches(), style, "Polygon")

    def headline(self) -> dict[str, Any]:
        """Return the model's summary, the number of objects and the area of each class."""
        mapped = {"objects": len(self.ranks) - 1, "units": self.raster.grid.units, "areas": self.areas}
        return self.model.summary() | mapped

    def picture(self) -> np.ndarray:
        """Return the map in its colours."""
        return figures.class_picture(self._rank_plane, self.colours)

    def describe(self, page: Page) -> Page:
        """Add the map, the image, the confidence, the areas and the model's accuracy."""
        page.legend(
            {each.name: colour for each, colour in zip(self.model.classes, self.colours, strict=True)}
        )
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
        if "model" in self.provenance.options:
            caveat = "The accuracy below is the model's on the image that it learned from, not on this one."
            page.text(caveat, warning=True)
        return self.model.describe(page)

    @cached_property
    def _extents(self) -> Extents:
        return object_extents(self.objects, len(self.ranks) - 1)

    @cached_property
    def _borders(self) -> Borders:
        return object_borders(self.objects, self.runner)

    @property
    def _class_codes(self) -> list[int]:
        return [each.code for each in self.model.classes]

    @property
    def _class_values(self) -> list[Any]:
        """Each class as the labels gave it: text or a number."""
        if any(each.is_text for each in self.model.classes):
            return [each.name for each in self.model.classes]
        return self._class_codes

    @property
    def _rank_plane(self) -> Plane:
        return looked_up(self.objects, self.ranks)

    @property
    def _code_plane(self) -> Plane:
        codes = np.array([self.nodata, *self._class_codes])
        dtype = np.min_scalar_type(codes.max()) if codes.min() >= 0 else np.int32
        return looked_up(self.objects, codes.astype(dtype)[self.ranks])

    def _batches(self) -> "Iterator[GeoDataFrame]":
        from layermill.gis.ops.polygons import polygon_batches
        from layermill.landuse.classify.sieve import class_patches

        patch_of_object, patch_ranks = class_patches(self.ranks, self._borders)
        pixels = self._extents.counts
        summed_confidence = np.bincount(patch_of_object, pixels * self.object_confidence)[1:]
        confidence = summed_confidence / np.bincount(patch_of_object, pixels)[1:]
        class_indices = patch_ranks[1:] - 1
        columns = {
            "class": np.array(self._class_values)[class_indices],
            "confidence": confidence.round(4),
            "code": np.array(self._class_codes)[class_indices],
        }
        return polygon_batches(
            looked_up(self.objects, patch_of_object), self.raster.grid, columns, self.runner
        )
