"""The buildings found in one image."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.buildings import figures
from layermill.buildings.imagery.view import View
from layermill.buildings.model import MIN_CONFIDENCE
from layermill.buildings.net.targets import CELL_PIXELS
from layermill.buildings.polygons.footprints import LAYER, Footprints, patches
from layermill.buildings.polygons.masks import mask_of
from layermill.buildings.register.parcels import Parcels, count_outside
from layermill.errors import OptionError, listing
from layermill.gis.files import PathLike, Provenance, check_output
from layermill.gis.ops.common_ground import MAPPED_LAYER, mapped_layer
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane
from layermill.gis.raster.geotiff import TIFF_SUFFIXES, RasterLayer
from layermill.gis.tiles import Window, tiles
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer, Parts, streamed, write_layers
from layermill.gis.vector.stored_shapes import StoredShapes
from layermill.report.page import Card, Page
from layermill.report.result import Result

#: Below this confidence, a building is worth a look.
SURE_FROM = 0.85
_BATCH_BYTES = 2**20  # of stored outlines, whose copies take some twenty times as much
_CLOSE_UPS = 12
_CLOSE_UP_MARGIN_PIXELS = 64


def check_confidence(min_confidence: float) -> None:
    """Raise `OptionError` unless a threshold lies between 0 and 1."""
    if not 0 <= min_confidence <= 1:
        raise OptionError(f"`min_confidence` lies between 0 and 1, not at {min_confidence}.")


@dataclass(frozen=True, eq=False, repr=False)
class Buildings(Result):
    """The buildings in one image, with the candidates that were too doubtful to count.

    `buildings` is the GeoDataFrame. `save` writes polygons to a ``.gpkg``, or a mask to a ``.tif``.

    Attributes
    ----------
    view : View
        The image as the network saw it.
    stored_outlines : StoredShapes
        All candidates, in the view's pixels. A candidate's position is its id, from 0.
    confidence : ndarray
        The mean building probability within each candidate, adjusted for its size.
    area_m2 : ndarray
        The area of each candidate on the ground.
    kept : ndarray of bool
        Which candidates count as buildings.
    body : Plane
        The building probability from 1 to 255, or 0 without data, at half the view's resolution.
    provenance : Provenance
        The inputs and options that made this result.
    warnings : list of str
        Why the image may not suit the model.
    parcels : Parcels, optional
        They give each candidate its `parcel_id`.
    jobs : int, optional
        The most threads that draw the mask as it is saved.
    """

    title = "Buildings"
    forms = (".gpkg", *TIFF_SUFFIXES)

    view: View
    stored_outlines: StoredShapes
    confidence: np.ndarray
    area_m2: np.ndarray
    kept: np.ndarray
    body: Plane
    provenance: Provenance
    warnings: list[str] = field(default_factory=list)
    parcels: Parcels | None = None
    jobs: int | None = None

    def __len__(self) -> int:
        return int(self.kept.sum())

    def select(
        self,
        min_confidence: float = MIN_CONFIDENCE,
        *,
        accept: Iterable[int] = (),
        reject: Iterable[int] = (),
    ) -> "Buildings":
        """Choose again which candidates count, without running the network.

        Parameters
        ----------
        min_confidence : float
            The least confidence of a building, from 0 to 1.
        accept, reject : iterable of int
            The ids of candidates that count, or do not, whatever their confidence.

        Returns
        -------
        Buildings
        """
        check_confidence(min_confidence)
        kept = self.confidence >= min_confidence
        kept[list(accept)] = True
        kept[list(reject)] = False
        options = {**self.provenance.options, "min_confidence": min_confidence}
        return replace(self, kept=kept, provenance=replace(self.provenance, options=options))

    @cached_property
    def outlines(self) -> np.ndarray:
        """The polygons of all candidates as one array, in the view's pixels."""
        return self.stored_outlines.load()

    @cached_property
    def candidates(self) -> gpd.GeoDataFrame:
        """Every candidate, however doubtful, indexed by id, with its `confidence` and `area_m2`."""
        return self._features(self._fields, self.outlines)

    @cached_property
    def _fields(self) -> pd.DataFrame:
        """`candidates` without their shapes, of which only a batch is held at a time."""
        fields = pd.DataFrame({"confidence": self.confidence, "area_m2": self.area_m2})
        if not self.parcels:
            return fields
        batches = (
            self._features(fields.iloc[ids], outlines)
            for ids, outlines in self.stored_outlines.batches(_BATCH_BYTES)
        )
        return pd.concat(self.parcels.joined(batch).drop(columns="geometry") for batch in batches)

    def _features(self, fields: pd.DataFrame, outlines: np.ndarray) -> gpd.GeoDataFrame:
        return gpd.GeoDataFrame(fields.copy(), geometry=self.view.to_world(outlines), crs=self.view.grid.crs)

    def _building_batches(self) -> Iterator[gpd.GeoDataFrame]:
        for ids, outlines in self.stored_outlines.batches(_BATCH_BYTES):
            kept = self.kept[ids]
            yield self._features(self._fields.iloc[ids][kept], outlines[kept])

    @property
    def buildings(self) -> gpd.GeoDataFrame:
        """The candidates that count, in the image's CRS."""
        return self.candidates[self.kept]

    @cached_property
    def mapped_area(self) -> shapely.Geometry:
        """The ground that had data, in the image's CRS."""
        area = self.view.frame
        has_data = Computed(self.body.shape, lambda window: self.body[window.slices] > 0)
        if not all(has_data[window.slices].all() for window in tiles(self.body.shape)):
            cells = shapely.union_all(patches(has_data, smooth=True))
            area &= shapely.transform(cells, lambda xy: xy * CELL_PIXELS)
        # Added vertices let the straight sides bend with the georeferencing.
        return self.view.to_world(shapely.segmentize(area, max(self.view.shape) / 16))

    @property
    def footprints(self) -> Footprints:
        """The buildings and the mapped area, as `score` and `change` take them."""
        return Footprints(self.buildings, self.mapped_area, self.view.picture.raster.name, self.view.grid)

    @property
    def mask(self) -> Plane:
        """True within a footprint, on the image's grid. ``mask[:, :]`` is the array."""
        return mask_of(self.stored_outlines, self.kept, self.view)

    @property
    def doubt(self) -> float:
        """The share of buildings that are worth a look, or 1 if the image does not suit the model."""
        return 1.0 if self.warnings else int(self._doubtful.sum()) / max(len(self), 1)

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files that this result was made from."""
        return self.provenance.inputs

    def headline(self) -> dict[str, Any]:
        """Return the number of buildings, how many are worth a look, and their total area."""
        summary = {
            "buildings": len(self),
            "worth_a_look": int(self._doubtful.sum()),
            "area_m2": float(self.area_m2[self.kept].sum()),
            "units": self.view.grid.units,
        }
        if self.parcels:
            summary |= count_outside(self._fields[self.kept])
        if self.warnings:
            summary["warnings"] = self.warnings
        return summary

    def layers(self) -> Parts:
        """Yield the layer `buildings` a batch at a time, and then `mapped_area`."""
        orange = styles.single(styles.fill(figures.FOUND, "#7a3d00", opacity=0.35))
        yield from streamed(LAYER, self._building_batches(), orange, "Polygon")
        yield MAPPED_LAYER, mapped_layer(self.mapped_area, self.view.grid.crs)

    def raster_layer(self) -> RasterLayer:
        """Return the mask on the image's grid, with the image's missing pixels masked."""
        valid = self.view.picture.raster.valid
        return RasterLayer({"building": self.mask}, self.view.grid, valid=valid, runner=Runner(self.jobs))

    def save_labels(
        self, path: PathLike, *, accept: Iterable[int], reject: Iterable[int] = (), overwrite: bool = False
    ) -> None:
        """Write reviewed candidates as labels for `train`.

        Parameters
        ----------
        path : path
            The GeoPackage to write.
        accept, reject : iterable of int
            The ids of candidates that are buildings, and of those where there is none.
        overwrite : bool
            Replace the file if it exists.
        """
        check_output(path, (".gpkg",), overwrite=overwrite, inputs=self.provenance.inputs)
        status = dict.fromkeys(accept, "accepted") | dict.fromkeys(reject, "rejected")
        if unknown := [number for number in status if not 0 <= number < len(self.outlines)]:
            raise OptionError(f"No candidate has the id {listing(unknown)}. Use the index of `candidates`.")
        reviewed = self._features(
            pd.DataFrame({"status": list(status.values())}), self.outlines[list(status)]
        )
        layer = Layer(reviewed, kind="Polygon")
        write_layers(path, {LAYER: layer}, self.provenance, overwrite=overwrite)

    def picture(self) -> np.ndarray:
        """Draw the outlines on the image."""
        return figures.overview(self.view, self._outlines_by_colour(), longest=1000)

    def describe(self, page: Page) -> Page:
        """Add the summary, an overview and close-ups of the most doubtful buildings to a page."""
        summary = self.headline()
        summary.pop("warnings", None)
        page.facts({name.replace("_", " "): value for name, value in summary.items()})
        for warning in self.warnings:
            page.text(warning, warning=True)
        page.legend({"sure": figures.FOUND, f"worth a look (confidence under {SURE_FROM})": figures.DOUBTFUL})
        page.figure(figures.overview(self.view, self._outlines_by_colour()), photo=True)
        by_confidence = np.argsort(self.confidence, kind="stable")
        most_doubtful = by_confidence[self.kept[by_confidence]][:_CLOSE_UPS]
        page.heading("The most doubtful buildings")
        return page.gallery(map(self._close_up, most_doubtful))

    @property
    def _doubtful(self) -> np.ndarray:
        return self.kept & (self.confidence < SURE_FROM)

    def _outlines_by_colour(self) -> dict[str, np.ndarray]:
        return {
            figures.FOUND: self.outlines[self.kept & ~self._doubtful],
            figures.DOUBTFUL: self.outlines[self._doubtful],
        }

    def _close_up(self, candidate: int) -> Card:
        x, y = map(int, self.outlines[candidate].centroid.coords[0])
        window = Window(y, x, y, x).grown(_CLOSE_UP_MARGIN_PIXELS, self.view.shape)
        picture = figures.close_up(self.view, {figures.DOUBTFUL: self.outlines[[candidate]]}, window)
        return Card(picture, f"confidence {self.confidence[candidate]:.2f}")
