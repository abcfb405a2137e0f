"""The water found on one sheet. It can be corrected, drawn and saved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import numpy as np
import shapely

from layermill.errors import OptionError
from layermill.gis.files import PathLike, Provenance, check_output
from layermill.gis.georef.grid import Grid
from layermill.gis.georef.placement import ControlPoints
from layermill.gis.ops.components import label_components
from layermill.gis.ops.polygons import concat_batches, polygon_batches
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane, load
from layermill.gis.raster.geotiff import TIFF_SUFFIXES, RasterLayer, write_geotiff
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer, write_layers
from layermill.report.figures import encode
from layermill.water import figures
from layermill.water.mask.components import Cleaned, as_prompted, cleaned
from layermill.water.mask.evidence import cluster_mask, first_mask, gather_evidence
from layermill.water.mask.prompts import Prompt, water_clusters, write_prompts
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.palette import Cluster, hex_colour
from layermill.water.vector.river_network import Network, build_network

if TYPE_CHECKING:
    from layermill.report.page import Page
    from layermill.water.model import Model

SUFFIXES = (".gpkg", *TIFF_SUFFIXES)


@dataclass(frozen=True, eq=False, repr=False)
class Water:
    """`plane` is the mask, by windows. The vector layers are made when first asked for.

    `corrected` and `switched` return a new result without measuring or clustering the sheet again.
    """

    sheet: Sheet
    method: str
    prompts: tuple[Prompt, ...]
    provenance: Provenance
    runner: Runner = field(default_factory=Runner)
    model: "Model | None" = None
    also: Mapping[str, Sequence[int]] = field(default_factory=dict)
    _last_inked: dict[bytes, tuple[Plane, Plane]] = field(default_factory=dict)

    @cached_property
    def _chosen(self) -> np.ndarray:
        blue = self.sheet.palette.blue
        # The paper keeps two clusters, water and faded water.
        automatic = blue & (np.arange(len(blue)) < 2) if self.method == "paper" else blue
        return water_clusters(self.prompts, self.sheet, automatic)

    @cached_property
    def _found(self) -> Cleaned:
        sheet, runner = self.sheet, self.runner
        if self.method == "paper":
            found = Cleaned(cluster_mask(sheet, self._chosen, runner, raw=True))
        else:
            found = cleaned(*self._inked(), sheet.line_width, self.prompts, runner)
        if self.model is not None:
            found = found._replace(mask=self.model.predict(sheet, found.mask, self.prompts, runner))
        mapped = sheet.picture.raster.valid
        return found._replace(mask=as_prompted(found.mask, self.prompts, mapped, sheet.line_width, runner))

    def _inked(self) -> tuple[Plane, Plane]:
        """The first mask and the evidence. Corrections that leave the clusters alone share them."""
        if (inked := self._last_inked.get(key := self._chosen.tobytes())) is None:
            evidence = gather_evidence(self.sheet, self._chosen, self.runner)
            inked = first_mask(evidence, self.sheet.line_width, self.runner), evidence
            self._last_inked.clear()
            self._last_inked[key] = inked
        return inked

    def computed(self) -> "Water":
        """This result, with its mask worked out now."""
        _ = self._found
        return self

    @property
    def grid(self) -> Grid:
        return self.sheet.grid

    @property
    def plane(self) -> Plane:
        return self._found.mask

    @property
    def mask(self) -> np.ndarray:
        return load(self.plane)

    @property
    def clusters(self) -> list[Cluster]:
        return self.sheet.palette.swatches(self._chosen)

    def corrected(self, prompts: Sequence[Prompt]) -> "Water":
        """The result for these prompts in place of the present ones."""
        return replace(self, prompts=tuple(prompts)).computed()

    def switched(self, cluster: int, *, water: bool) -> "Water":
        """The result with the cluster of this number taken as water, or not. The switch is a prompt."""
        switch = Prompt.switch(self.sheet, cluster_index(self.sheet, cluster), water=water)
        return self.corrected(
            [*(prompt for prompt in self.prompts if prompt.colour != switch.colour), switch]
        )

    def save_prompts(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the prompts and switches to a GeoPackage that `prompts=` reads."""
        write_prompts(path, self.prompts, self.sheet, self.provenance, overwrite=overwrite)

    def save_tiles(self, folder: PathLike, *, overwrite: bool = False) -> int:
        """Add this sheet's training tiles to a folder that `train` reads, and return their number."""
        from layermill.water.mask.training_tiles import write_tiles

        return write_tiles(self, folder, overwrite=overwrite)

    @cached_property
    def network(self) -> Network:
        return build_network(self.plane, self.sheet.extent, self.sheet.line_width, self.runner)

    @cached_property
    def _placed(self) -> tuple[gpd.GeoDataFrame, gpd.GeoDataFrame]:
        return self.network.placed(self.grid, self._found.rings)

    @property
    def water_bodies(self) -> gpd.GeoDataFrame:
        return self._placed[0]

    @property
    def waterways(self) -> gpd.GeoDataFrame:
        return self._placed[1]

    def cluster_layer(self, *numbers: int) -> gpd.GeoDataFrame:
        """The polygons of any clusters, such as the contours' or the roads'."""
        chosen = np.isin(np.arange(len(self._chosen)), [cluster_index(self.sheet, n) for n in numbers])
        mask = cluster_mask(self.sheet, chosen, self.runner, raw=self.method == "paper")
        return concat_batches(
            polygon_batches(label_components(mask, self.runner).ids, self.grid, {}, self.runner)
        )

    def layers(self) -> dict[str, Layer]:
        layers = {
            "water_bodies": Layer(self.water_bodies, figures.BODY_STYLE, "Polygon"),
            "waterways": Layer(self.waterways, figures.WATERWAY_STYLE, "LineString"),
        }
        for name, numbers in self.also.items():
            style = styles.single(styles.fill(self.clusters[numbers[0] - 1].colour))
            layers[name] = Layer(self.cluster_layer(*numbers), style, "Polygon")
        return layers

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the layers to a `.gpkg`, or the mask to a `.tif`."""
        path = check_output(path, SUFFIXES, overwrite=overwrite, inputs=self.provenance.inputs)
        if path.suffix.lower() == ".gpkg":
            write_layers(path, self.layers(), self.provenance, overwrite=overwrite)
            return
        if self.also:
            raise OptionError(f"{path}: a mask holds only water. Write a .gpkg to get the `also` layers.")
        valid = self.sheet.whole.raster.valid
        layer = RasterLayer({"water": self.plane}, self.grid, valid=valid, legend=figures.MASK_LEGEND)
        write_geotiff(path, layer, self.provenance, overwrite=overwrite)

    @property
    def doubt(self) -> float:
        """From 0 to 1: the share of the water's outline that lies in scraps, or 1 if there is no water."""
        outline = shapely.length(self.network.bodies["shape"].to_numpy())
        scraps = (outline < 80 * self.sheet.line_width) & (self.network.bodies["kind"] != "lake").to_numpy()
        return round(float(outline[scraps].sum() / outline.sum()), 3) if len(outline) else 1.0

    def summary(self) -> dict[str, Any]:
        bodies, placement = self.water_bodies, self.grid.placement
        summary = {
            "method": self.method if self.model is None else "model",
            "units": self.grid.units,
            "frame_found": self.sheet.frame is not None,
            "paper": hex_colour(self.sheet.palette.paper),
            "line_width_px": self.sheet.line_width,
            "water_clusters": [cluster.number for cluster in self.clusters if cluster.water],
            "water_bodies": len(bodies),
            "lakes": int((bodies["kind"] == "lake").sum()),
            "water_area_m2": float(bodies["area_m2"].sum()),
            "waterways": len(self.waterways),
            "waterway_length_m": float(self.waterways["length_m"].sum()),
        }
        if isinstance(placement, ControlPoints):
            misses = placement.residuals_px()
            summary |= {"placed_by": placement.description, "residual_px": float(np.sqrt(np.mean(misses**2)))}
            summary |= {"control_point_residuals_px": misses.round(2).tolist()[:100]}
        return summary

    def report(self) -> "Page":
        return figures.water_page(self)

    def _repr_png_(self) -> bytes:
        return encode(figures.overlay(self))


def cluster_index(sheet: Sheet, number: int) -> int:
    count = len(sheet.palette.shares)
    if not 1 <= number <= count:
        raise OptionError(
            f"{sheet.name} has no cluster {number}. Its clusters are 1 to {count}: see `report`."
        )
    return int(number) - 1
