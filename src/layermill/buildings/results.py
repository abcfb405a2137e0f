"""The buildings found in one image."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from layermill.buildings import figures
from layermill.buildings.imagery.view import View
from layermill.buildings.net.targets import CELL_PIXELS
from layermill.buildings.polygons.footprints import LAYER, MAPPED_LAYER, Footprints, patches
from layermill.buildings.training.scenes import frame_of
from layermill.errors import OptionError
from layermill.gis.files import PathLike, Provenance, check_output
from layermill.gis.georef.ground import areas_m2
from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.planes import Computed, Plane
from layermill.gis.raster.geotiff import TIFF_SUFFIXES, RasterLayer, write_geotiff
from layermill.gis.tiles import Window, tiles
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer, write_layers
from layermill.report.figures import encode
from layermill.report.page import Card, Page

SUFFIXES = (".gpkg", *TIFF_SUFFIXES)
MIN_CONFIDENCE = 0.75
#: Below this, a building is worth a look.
SURE_FROM = 0.85


def check_confidence(level: float) -> float:
    if not 0 <= level <= 1:
        raise OptionError(f"`min_confidence` lies between 0 and 1, not at {level}.")
    return level


@dataclass(frozen=True, eq=False, repr=False)
class Buildings:
    """All candidates, of which `kept` marks those that count. A candidate's position is its id, from 0.

    `outlines` are in the pixels of `view`, and `body` is the network's building map, at half that size.
    """

    view: View
    outlines: np.ndarray
    confidence: np.ndarray
    kept: np.ndarray
    body: Plane
    provenance: Provenance
    warnings: list[str] = field(default_factory=list)

    @property
    def paths(self) -> tuple[Any, ...]:
        return self.provenance.inputs

    def __len__(self) -> int:
        return int(self.kept.sum())

    def select(
        self, min_confidence: float = MIN_CONFIDENCE, *, accept: Any = (), reject: Any = ()
    ) -> "Buildings":
        """The candidates at another threshold, plus the ids in `accept`, less those in `reject`."""
        kept = self.confidence >= check_confidence(min_confidence)
        kept[list(accept)], kept[list(reject)] = True, False
        options = {**self.provenance.options, "min_confidence": min_confidence}
        return replace(self, kept=kept, provenance=replace(self.provenance, options=options))

    def to_world(self, shapes: Any) -> Any:
        return self.view.grid.shapes_to_world(self.view.to_image(shapes))

    @cached_property
    def candidates(self) -> gpd.GeoDataFrame:
        """Every candidate, however doubtful, indexed by id."""
        shapes, crs = self.to_world(self.outlines), self.view.grid.crs
        fields = {"confidence": self.confidence, "area_m2": areas_m2(shapes, crs)}
        return gpd.GeoDataFrame(fields, geometry=gpd.GeoSeries(shapes, crs=crs))

    @property
    def buildings(self) -> gpd.GeoDataFrame:
        return self.candidates[self.kept]

    @cached_property
    def mapped_area(self) -> Any:
        """The ground that had data, in the image's CRS."""
        area = frame_of(self.view)
        if not all(self.body[window.slices].all() for window in tiles(self.body.shape)):
            cells = patches(
                Computed(self.body.shape, lambda window: self.body[window.slices] > 0), smooth=True
            )
            area &= shapely.transform(shapely.union_all(cells), lambda xy: xy * CELL_PIXELS)
        return self.to_world(shapely.segmentize(area, max(self.view.shape) / 16))

    @property
    def footprints(self) -> Footprints:
        return Footprints(self.buildings, self.mapped_area, self.view.picture.raster.name, self.view.grid)

    @property
    def mask(self) -> Plane:
        """True within a footprint, on the image's grid. `mask[:, :]` is the array."""
        return shape_mask(self.view.to_image(self.outlines[self.kept]), self.view.grid.shape)

    @property
    def doubt(self) -> float:
        """The share of buildings that are worth a look, or 1 if the image does not suit the model."""
        unsure = np.count_nonzero(self.confidence[self.kept] < SURE_FROM)
        return 1.0 if self.warnings else unsure / max(len(self), 1)

    def summary(self) -> dict[str, Any]:
        return {
            "buildings": len(self),
            "worth_a_look": int(np.count_nonzero(self.confidence[self.kept] < SURE_FROM)),
            "area_m2": float(self.buildings["area_m2"].sum()),
            "units": self.view.grid.units,
            **({"warnings": self.warnings} if self.warnings else {}),
        }

    def layers(self) -> dict[str, Layer]:
        mapped = gpd.GeoDataFrame(
            geometry=[shapely.multipolygons(shapely.get_parts(self.mapped_area))], crs=self.view.grid.crs
        )
        return {
            LAYER: Layer(
                self.buildings.reset_index(drop=True),
                styles.single(styles.fill(figures.FOUND, "#7a3d00", opacity=0.35)),
                "Polygon",
            ),
            MAPPED_LAYER: Layer(
                mapped, styles.single(styles.fill("#ffffff", "#666666", opacity=0)), "MultiPolygon"
            ),
        }

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write polygons to a `.gpkg`, or a mask on the image's grid to a `.tif`."""
        path = check_output(path, SUFFIXES, overwrite=overwrite, inputs=self.provenance.inputs)
        if path.suffix.lower() == ".gpkg":
            write_layers(path, self.layers(), self.provenance, overwrite=overwrite)
            return
        layer = RasterLayer({"building": self.mask}, self.view.grid, valid=self.view.picture.raster.valid)
        write_geotiff(path, layer, self.provenance, overwrite=overwrite)

    def save_labels(self, path: PathLike, *, accept: Any, reject: Any = (), overwrite: bool = False) -> None:
        """Write reviewed candidates as labels for `train`. Rejected ones teach that no building is there."""
        check_output(path, (".gpkg",), overwrite=overwrite, inputs=self.provenance.inputs)
        status = dict.fromkeys(accept, "accepted") | dict.fromkeys(reject, "rejected")
        reviewed = self.candidates.loc[list(status), ["geometry"]].assign(status=list(status.values()))
        layer = Layer(reviewed.reset_index(drop=True), kind="Polygon")
        write_layers(path, {LAYER: layer}, self.provenance, overwrite=overwrite)

    def _coloured(self) -> dict[str, np.ndarray]:
        sure = self.confidence >= SURE_FROM
        return {
            figures.FOUND: self.outlines[self.kept & sure],
            figures.DOUBTFUL: self.outlines[self.kept & ~sure],
        }

    def report(self) -> Page:
        page, coloured = Page("Buildings", self.provenance), self._coloured()
        page.facts({name.replace("_", " "): v for name, v in self.summary().items() if name != "warnings"})
        for warning in self.warnings:
            page.text(warning, warning=True)
        page.legend({"sure": figures.FOUND, f"worth a look (confidence under {SURE_FROM})": figures.DOUBTFUL})
        page.figure(figures.overview(self.view, coloured), photo=True)
        doubtful = [at for at in np.argsort(self.confidence, kind="stable") if self.kept[at]][:12]
        page.heading("The most doubtful buildings")
        return page.gallery(self._card(at) for at in doubtful)

    def _card(self, at: int) -> Card:
        x, y = map(int, self.outlines[at].centroid.coords[0])
        window = Window(y, x, y, x).grown(64, self.view.shape)
        picture = figures.close_up(self.view, {figures.DOUBTFUL: self.outlines[[at]]}, window)
        return Card(picture, f"confidence {self.confidence[at]:.2f}")

    def _repr_png_(self) -> bytes:
        return encode(figures.overview(self.view, self._coloured(), 1000))
