"""The results of segmenting: objects, their scale curve and their features."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from layermill.gis.files import PathLike, Provenance, check_output
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane, load
from layermill.gis.raster.geotiff import TIFF_SUFFIXES, RasterLayer, write_geotiff
from layermill.gis.raster.reader import Raster
from layermill.landuse import figures
from layermill.landuse.esp import ScaleCurve
from layermill.landuse.segmentation import Hierarchy
from layermill.report.figures import encode
from layermill.report.page import Page

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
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
        from layermill.gis.ops.polygons import joined

        return joined(self._batches(level))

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
        from layermill.gis.ops.polygons import joined

        return joined(self._batches())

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
