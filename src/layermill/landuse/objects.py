"""What `segment`, `scales` and `features` return: objects, their scale curve and their measurements.

geopandas is imported on demand, since it doubles the time of a small segmentation.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from layermill.gis.files import Provenance
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane, load
from layermill.gis.raster.geotiff import TIFF_SUFFIXES, RasterLayer
from layermill.gis.raster.image import Raster
from layermill.gis.vector import styles
from layermill.landuse import figures
from layermill.landuse.results import mapped_area_layer
from layermill.landuse.segmentation.esp import ScaleCurve
from layermill.landuse.segmentation.hierarchy import Hierarchy
from layermill.report.page import Page
from layermill.report.result import Result

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from layermill.gis.vector.geopackage import Parts
    from layermill.gis.vector.packed import PackedFeatures
    from layermill.landuse.features.parcels import Parcels


def _outline_style() -> str:
    """Draw yellow outlines, through which the image shows."""
    return styles.single(styles.fill("#ffe100", "#ffe100", opacity=0))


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

    def _batches(self, level: int) -> "Iterator[PackedFeatures]":
        from layermill.gis.ops.polygons import packed_polygons

        columns = {"id": np.arange(1, self.hierarchy.count(level) + 1)}
        if level + 1 < len(self.scales):
            columns["parent"] = self.hierarchy.parents(level + 1, level)[1:]
        return packed_polygons(self.hierarchy.ids(level), self.raster.grid, columns, self.runner)

    def raster_layer(self) -> RasterLayer:
        """Return one band of ids for each level."""
        bands = {f"scale {scale:g}": self.hierarchy.ids(level) for level, scale in enumerate(self.scales)}
        return RasterLayer(bands, self.raster.grid, 0, runner=self.runner)

    def layers(self) -> "Parts":
        """Yield one layer of outlines for each level, then "mapped_area"."""
        from layermill.gis.vector.geopackage import streamed

        for level, scale in enumerate(self.scales):
            name = f"objects_{scale:g}" if len(self.scales) > 1 else "objects"
            yield from streamed(name, self._batches(level), _outline_style(), "Polygon")
        yield from mapped_area_layer(self.hierarchy.ids(), self.raster.grid, self.runner)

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
    forms = (".csv", ".xlsx", ".png")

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
        Each pixel's object, counted from 1.
    table : DataFrame
        One row for each object: its `id` or a parcel's own fields, then its features.
    missing_indices : list of str
        The indices for which the image lacks the bands.
    parcels : Parcels or None
        The objects' polygons, if they were given.
    """

    title = "Object features"
    forms = (".gpkg", ".csv", ".xlsx")

    raster: Raster
    ranks: Plane
    table: "DataFrame"
    missing_indices: list[str]
    provenance: Provenance
    runner: Runner
    parcels: "Parcels | None" = None

    @cached_property
    def polygons(self) -> "GeoDataFrame":
        """The table with each object's outline."""
        from layermill.gis.ops.polygons import concat_batches

        if self.parcels:
            return self.table.set_geometry(self.parcels.features.geometry).reset_index(drop=True)
        _, batches = self._batches()
        return concat_batches(batches)

    def _batches(self) -> "tuple[str, Iterator[PackedFeatures]]":
        from layermill.gis.ops.polygons import value_batches

        columns = {name: values.to_numpy() for name, values in self.table.items()}
        return value_batches(self.ranks, self.raster.grid, columns, self.runner)

    def to_table(self) -> "DataFrame":
        """Return `table`."""
        return self.table

    def layers(self) -> "Parts":
        """Yield the layers "objects" and "mapped_area"."""
        from layermill.gis.vector.geopackage import Layer, streamed

        if self.parcels:
            yield "objects", Layer(self.polygons, _outline_style())
        else:
            kind, batches = self._batches()
            yield from streamed("objects", batches, _outline_style(), kind)
        yield from mapped_area_layer(self.ranks, self.raster.grid, self.runner)

    def headline(self) -> dict[str, Any]:
        """Return the numbers of objects and features, and the indices that were left out."""
        given = len(self.parcels.fields) if self.parcels else 1
        counts = {"objects": len(self.table), "features": self.table.shape[1] - given}
        return counts | {"indices_left_out": self.missing_indices, "units": self.raster.grid.units}

    def picture(self) -> np.ndarray:
        """Return the middle of the image with its objects outlined."""
        return figures.objects_picture(self.raster, self.ranks)
