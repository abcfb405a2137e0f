"""The results of segmenting: objects, their scale curve and their features."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from geopandas import GeoDataFrame

from layermill.gis.files import PathLike, Provenance, check_output
from layermill.gis.ops.polygons import concat_batches, polygon_batches
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane, load, looked_up
from layermill.gis.raster.geotiff import TIFF_SUFFIXES, RasterLayer, write_geotiff
from layermill.gis.raster.reader import Raster
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import streamed, write_layers
from layermill.landuse import figures
from layermill.landuse.classify.sieve import class_patches, without_slivers
from layermill.landuse.features.zonal import Extents, object_borders, object_extents, tally
from layermill.landuse.model import Model
from layermill.landuse.segmentation.esp import ScaleCurve
from layermill.landuse.segmentation.multiresolution import Hierarchy
from layermill.report.figures import encode
from layermill.report.page import Page, percent

if TYPE_CHECKING:
    from pandas import DataFrame

SEGMENTS_SUFFIXES = (*TIFF_SUFFIXES, ".gpkg")
FEATURES_SUFFIXES = (".gpkg", ".csv")


def _write_outlines(
    path: PathLike, layers: "dict[str, Iterator[GeoDataFrame]]", provenance: Provenance, overwrite: bool
) -> None:
    from layermill.gis.vector import styles
    from layermill.gis.vector.geopackage import streamed, write_layers

    style = styles.single(styles.fill("#ffe100", "#ffe100", opacity=0))
    parts = (part for name, frames in layers.items() for part in streamed(name, frames, style))
    write_layers(path, parts, provenance, overwrite=overwrite)


@dataclass(frozen=True, repr=False)
class Segments:
    """Objects at one or more nested levels, finest first. Ids start at 1; 0 is nodata."""

    raster: Raster
    hierarchy: Hierarchy
    provenance: Provenance
    runner: Runner
    curve: ScaleCurve | None = None

    @property
    def scales(self) -> tuple[float, ...]:
        return self.hierarchy.scales

    @property
    def ids(self) -> np.ndarray:
        """The finest level as an array."""
        return self.level(0)

    def level(self, level: int) -> np.ndarray:
        return load(self.hierarchy.ids(level))

    def polygons(self, level: int = 0) -> "GeoDataFrame":
        """One level's objects with `id`, `area_m2` and, if there is a coarser level, their `parent`."""
        from layermill.gis.ops.polygons import concat_batches

        return concat_batches(self._batches(level))

    def _batches(self, level: int) -> "Iterator[GeoDataFrame]":
        from layermill.gis.ops.polygons import polygon_batches

        columns = {"id": np.arange(1, self.hierarchy.count(level) + 1)}
        if level + 1 < len(self.scales):
            columns["parent"] = self.hierarchy.parents(level + 1, level)[1:]
        return polygon_batches(self.hierarchy.ids(level), self.raster.grid, columns, self.runner)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """A GeoTIFF with one band a level, or a GeoPackage with one layer a level."""
        check_output(path, SEGMENTS_SUFFIXES, overwrite=overwrite, inputs=self.provenance.inputs)
        if Path(path).suffix.lower() in TIFF_SUFFIXES:
            bands = {f"scale {scale:g}": self.hierarchy.ids(level) for level, scale in enumerate(self.scales)}
            write_geotiff(path, RasterLayer(bands, self.raster.grid, 0), self.provenance, overwrite=overwrite)
            return
        names = [f"objects_{scale:g}" for scale in self.scales] if len(self.scales) > 1 else ["objects"]
        _write_outlines(
            path, {name: self._batches(at) for at, name in enumerate(names)}, self.provenance, overwrite
        )

    def summary(self) -> dict[str, Any]:
        counts = map(self.hierarchy.count, range(len(self.scales)))
        levels = [
            {"scale": scale, "objects": count, "mean_pixels": self.hierarchy.pixels / count}
            for scale, count in zip(self.scales, counts, strict=True)
        ]
        return {"levels": levels}

    def report(self) -> Page:
        page = Page("Segmentation", self.provenance)
        page.table(["Scale", "Objects", "Mean pixels"], [[*row.values()] for row in self.summary()["levels"]])
        for level, scale in enumerate(self.scales):
            picture = figures.objects_picture(self.raster, self.hierarchy.ids(level))
            page.figure(picture, f"The middle of the image at scale {scale:g}.", photo=True)
        return figures.add_scale_curve(page, self.curve, self.scales) if self.curve else page

    def _repr_png_(self) -> bytes:
        return encode(figures.objects_picture(self.raster, self.hierarchy.ids()))


@dataclass(frozen=True, repr=False)
class Scales:
    """The ESP curve of an image."""

    curve: ScaleCurve
    provenance: Provenance

    @property
    def table(self) -> "DataFrame":
        from pandas import DataFrame

        columns = {**vars(self.curve), "rate_of_change": self.curve.rate_of_change}
        return DataFrame(columns).rename(columns={"scales": "scale"})

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """The curve as a table (.csv) or a plot (.png)."""
        from layermill.gis.files import writing
        from layermill.gis.vector.tables import write_table

        if check_output(path, (".csv", ".png"), overwrite=overwrite).suffix.lower() == ".csv":
            write_table(path, self.table, self.provenance, overwrite=overwrite)
            return
        with writing(path, self.provenance, overwrite=overwrite) as draft:
            draft.write_bytes(self._repr_png_())

    def summary(self) -> dict[str, Any]:
        peaks = self.table[np.isin(self.curve.scales, self.curve.candidates)]
        return {"estimate": self.curve.estimate, "candidates": peaks.to_dict("records")}

    def report(self) -> Page:
        page = Page("Scale estimation", self.provenance).facts({"estimated scale": self.curve.estimate})
        figures.add_scale_curve(page, self.curve, self.curve.candidates)
        header = ["Candidate scale", "Mean pixels", "Local variance", "Rate of change (%)"]
        return page.table(header, [[*row.values()] for row in self.summary()["candidates"]])

    def _repr_png_(self) -> bytes:
        return encode(figures.scale_figure(self.curve, self.curve.candidates))


@dataclass(frozen=True, repr=False)
class ObjectFeatures:
    """`table` has one row an object: its `id`, then its features."""

    raster: Raster
    ranks: Plane
    table: "DataFrame"
    missing_indices: list[str]
    provenance: Provenance
    runner: Runner

    @cached_property
    def polygons(self) -> "GeoDataFrame":
        from layermill.gis.ops.polygons import concat_batches

        return concat_batches(self._batches())

    def _batches(self) -> "Iterator[GeoDataFrame]":
        from layermill.gis.ops.polygons import value_batches

        columns = {name: values.to_numpy() for name, values in self.table.items()}
        return value_batches(self.ranks, self.raster.grid, columns, self.runner)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        from layermill.gis.vector.tables import write_table

        if check_output(path, FEATURES_SUFFIXES, overwrite=overwrite).suffix.lower() == ".csv":
            write_table(path, self.table, self.provenance, overwrite=overwrite)
        else:
            _write_outlines(path, {"objects": self._batches()}, self.provenance, overwrite)

    def summary(self) -> dict[str, Any]:
        counts = {"objects": len(self.table), "features": self.table.shape[1] - 1}
        return counts | {"indices_left_out": self.missing_indices, "units": self.raster.grid.units}

    def _repr_png_(self) -> bytes:
        return encode(figures.objects_picture(self.raster, self.ranks))


MAP_SUFFIXES = (*TIFF_SUFFIXES, ".gpkg")


@dataclass(frozen=True, repr=False)
class LandUse:
    """Classified objects. `ranks` gives each id's place in `model.classes` from 1; id 0 is nodata."""

    raster: Raster
    model: Model
    objects: Plane
    probabilities: np.ndarray
    ranks: np.ndarray
    provenance: Provenance
    runner: Runner

    @cached_property
    def _extents(self) -> Extents:
        return object_extents(self.objects, len(self.ranks) - 1)

    @cached_property
    def _borders(self) -> tuple[np.ndarray, np.ndarray]:
        return object_borders(self.objects, self.runner)

    def without_slivers(self, min_area_m2: float) -> "LandUse":
        areas = self._extents.counts * self.raster.grid.pixel_areas_m2(self._extents.centroids)
        return replace(self, ranks=without_slivers(self.ranks, areas, *self._borders, min_area_m2))

    @property
    def colours(self) -> list[str]:
        return figures.class_colours(self.model.classes)

    @property
    def object_confidence(self) -> np.ndarray:
        """The probability of each id's class."""
        return self.probabilities[np.arange(len(self.ranks)), self.ranks - 1] * (self.ranks > 0)

    @property
    def nodata(self) -> int:
        """0, unless that is a class."""
        codes = [kind.code for kind in self.model.classes]
        return (
            0
            if 0 not in codes
            else next(spare for spare in (255, 65535, max(codes) + 1) if spare > max(codes))
        )

    @property
    def _codes(self) -> Plane:
        codes = np.array([self.nodata, *(kind.code for kind in self.model.classes)])
        dtype = np.min_scalar_type(codes.max()) if codes.min() >= 0 else np.int32
        return looked_up(self.objects, codes.astype(dtype)[self.ranks])

    @property
    def codes(self) -> np.ndarray:
        """The class code of each pixel."""
        return load(self._codes)

    @property
    def confidence(self) -> np.ndarray:
        return load(looked_up(self.objects, self.object_confidence))

    @cached_property
    def polygons(self) -> GeoDataFrame:
        """One smoothed polygon for each patch of a class, with `class`, `confidence` and `area_m2`."""
        return concat_batches(self._batches())

    def _batches(self) -> Iterator[GeoDataFrame]:
        patch, pixels, classes = (
            class_patches(self.ranks, self._borders[0]),
            self._extents.counts,
            self.model.classes,
        )
        ranks = np.zeros(patch.max() + 1, np.intp)
        ranks[patch] = self.ranks
        confidence = np.bincount(patch, pixels * self.object_confidence)[1:] / np.bincount(patch, pixels)[1:]
        columns = {"class": np.array(self._values)[ranks[1:] - 1], "confidence": confidence.round(4)}
        columns["code"] = np.array([kind.code for kind in classes])[ranks[1:] - 1]
        return polygon_batches(looked_up(self.objects, patch), self.raster.grid, columns, self.runner)

    @property
    def _values(self) -> list[Any]:
        """Each class as the labels gave it: text or a number."""
        is_text = any(kind.is_text for kind in self.model.classes)
        return [kind.name if is_text else kind.code for kind in self.model.classes]

    @cached_property
    def areas(self) -> list[dict[str, Any]]:
        plane = looked_up(self.objects, self.ranks)
        areas = tally(plane, len(self.model.classes) + 1, self.raster.grid, self.runner)[1][1:]
        rows = zip(self.model.classes, areas, strict=True)
        return [
            {"class": k.name, "code": k.code, "area_m2": area, "share": area / areas.sum()}
            for k, area in rows
        ]

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """A GeoTIFF with its colours and names, or a GeoPackage that opens styled in QGIS."""
        check_output(path, MAP_SUFFIXES, overwrite=overwrite, inputs=self.provenance.inputs)
        if Path(path).suffix.lower() in TIFF_SUFFIXES:
            legend = {
                k.code: (k.name, colour) for k, colour in zip(self.model.classes, self.colours, strict=True)
            }
            layer = RasterLayer({"class": self._codes}, self.raster.grid, self.nodata, legend=legend)
            write_geotiff(path, layer, self.provenance, overwrite=overwrite)
        else:
            style = styles.categorised(
                "class", dict(zip(self._values, map(styles.fill, self.colours), strict=True))
            )
            write_layers(
                path,
                streamed("landuse", self._batches(), style, "Polygon"),
                self.provenance,
                overwrite=overwrite,
            )

    def summary(self) -> dict[str, Any]:
        mapped = {"objects": len(self.ranks) - 1, "units": self.raster.grid.units, "areas": self.areas}
        return self.model.summary() | mapped

    def picture(self) -> np.ndarray:
        return figures.class_picture(looked_up(self.objects, self.ranks), self.colours)

    def report(self) -> Page:
        page, ranks = Page("Land use", self.provenance), looked_up(self.objects, self.ranks)
        page.legend(
            {kind.name: colour for kind, colour in zip(self.model.classes, self.colours, strict=True)}
        )
        page.figure(self.picture(), "The map.").figure(
            figures.image_picture(self.raster), "The image.", photo=True
        )
        confidence = figures.confidence_picture(looked_up(self.objects, self.object_confidence), ranks)
        page.figure(
            confidence,
            "Confidence, from dark (none) to light (full). Label the dark places next.",
            photo=True,
        )
        rows = [(row["class"], row["code"], row["area_m2"], percent(row["share"])) for row in self.areas]
        page.heading("Areas").table(["Class", "Code", f"Square {self.raster.grid.units}", "Share"], rows)
        if "model" in self.provenance.options:
            page.text(
                "The accuracy below is the model's on the image that it learned from, not on this one.",
                warning=True,
            )
        return self.model.describe(page)

    def _repr_png_(self) -> bytes:
        return encode(self.picture())


def classified(
    model: Model, raster: Raster, hierarchy: Hierarchy, provenance: Provenance, runner: Runner
) -> LandUse:
    level, chances = model.learner.classify(raster, hierarchy, runner)
    ranks = np.insert(chances[1:].argmax(axis=1) + 1, 0, 0).astype(np.int32)
    return LandUse(raster, model, hierarchy.ids(level), chances, ranks, provenance, runner)
