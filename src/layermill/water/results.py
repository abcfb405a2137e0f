"""What `run` and `label` return."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import numpy as np
import shapely

from layermill.errors import OptionError
from layermill.gis.files import PathLike, Provenance
from layermill.gis.georef.grid import Grid
from layermill.gis.georef.placement import ControlPoints
from layermill.gis.ops.components import label_components
from layermill.gis.ops.polygons import concat_batches, polygon_batches
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Plane, load
from layermill.gis.raster.geotiff import TIFF_SUFFIXES, RasterLayer
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer
from layermill.report.batches import Batch
from layermill.report.page import Page
from layermill.report.result import Result
from layermill.water import figures
from layermill.water.mask.components import WaterMask
from layermill.water.mask.extraction import LevelCache, cluster_mask, colour_mask, finish_mask
from layermill.water.mask.training_tiles import LABELLED_BY, LabelledSheet, write_tiles
from layermill.water.prompts.files import write_prompts
from layermill.water.prompts.prompt import Prompt, water_clusters
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.palette import Cluster, hex_colour
from layermill.water.vector.river_network import Network, build_network

if TYPE_CHECKING:
    from layermill.water.model import Model

# The paper keeps two clusters: water and faded water.
_PAPER_CLUSTERS = 2
# A river or channel whose outline is shorter than this many line widths is a scrap.
_SCRAP_OUTLINE = 80
_MOST_RESIDUALS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Water(Result):
    """The water found on one sheet.

    `save` writes the layers to a ``.gpkg``, or the mask to a ``.tif``. `corrected` and `switched` return
    a new result without measuring the sheet again.

    Attributes
    ----------
    mask : bool array
        True on water, on the scan's grid.
    water_bodies : GeoDataFrame
        Polygons with `kind` (lake, river or channel), `symbol` and `area_m2`.
    waterways : GeoDataFrame
        Connected centrelines with `kind`, `width_m` and `length_m`.
    clusters : list of Cluster
        The sheet's colours, and which of them are taken as water.
    prompts : tuple of Prompt
        The corrections that were applied.
    doubt : float
        From 0 to 1: how much this result needs a look.
    """

    forms = (".gpkg", *TIFF_SUFFIXES)

    sheet: Sheet
    method: str
    prompts: tuple[Prompt, ...]
    provenance: Provenance
    runner: Runner = field(default_factory=Runner)
    model: "Model | None" = None
    device: str = "auto"
    also: Mapping[str, Sequence[int]] = field(default_factory=dict)
    # A corrected copy shares this with its original.
    _level_cache: LevelCache = field(default_factory=dict)

    @cached_property
    def _water_clusters(self) -> np.ndarray:
        automatic = self.sheet.palette.blue.copy()
        if self.method == "paper":
            automatic[_PAPER_CLUSTERS:] = False
        return water_clusters(self.prompts, self.sheet, automatic)

    @cached_property
    def _found(self) -> WaterMask:
        if self.method == "paper":
            found = WaterMask(cluster_mask(self.sheet, self._water_clusters, self.runner, descreen=False))
        else:
            found = colour_mask(
                self.sheet, self._water_clusters, self.prompts, self.runner, self._level_cache
            )
        plane = found.plane
        if self.model is not None:
            plane = self.model.predict(self.sheet, plane, self.prompts, self.device, self.runner)
        return WaterMask(finish_mask(plane, self.sheet, self.prompts, self.runner), found.ring_lakes)

    def computed(self) -> "Water":
        """Work out the mask now rather than when it is first used, and return this result."""
        _ = self._found
        return self

    @property
    def grid(self) -> Grid:
        """The scan's size and place."""
        return self.sheet.grid

    @property
    def plane(self) -> Plane:
        """The mask, to be read by windows."""
        return self._found.plane

    @property
    def mask(self) -> np.ndarray:
        """The whole mask as an array."""
        return load(self.plane)

    @property
    def clusters(self) -> list[Cluster]:
        """The sheet's colour clusters, bluest first."""
        return self.sheet.palette.swatches(self._water_clusters)

    @cached_property
    def network(self) -> Network:
        """The polygons and centrelines in pixel coordinates."""
        return build_network(self.plane, self.sheet.extent, self.sheet.line_width, self.runner)

    @cached_property
    def water_bodies(self) -> gpd.GeoDataFrame:
        """The water's polygons."""
        return self.network.bodies_on(self.grid, self._found.ring_lakes)

    @cached_property
    def waterways(self) -> gpd.GeoDataFrame:
        """The water's centrelines."""
        return self.network.waterways_on(self.grid)

    @property
    def doubt(self) -> float:
        """The share of the water's outline that lies in short scraps, or 1 if there is no water."""
        bodies = self.network.bodies
        if not len(bodies):
            return 1.0
        outlines = shapely.length(bodies["shape"].to_numpy())
        is_scrap = (outlines < _SCRAP_OUTLINE * self.sheet.line_width) & (bodies["kind"] != "lake").to_numpy()
        return round(float(outlines[is_scrap].sum() / outlines.sum()), 3)

    def corrected(self, prompts: Sequence[Prompt]) -> "Water":
        """Find the water again with other prompts.

        Parameters
        ----------
        prompts : sequence of Prompt
            They replace the present ones.

        Returns
        -------
        Water
            A new result.
        """
        return replace(self, prompts=tuple(prompts)).computed()

    def switched(self, cluster: int, *, water: bool) -> "Water":
        """Find the water again with one colour cluster switched on or off.

        Parameters
        ----------
        cluster : int
            Its number in `clusters`.
        water : bool
            Whether to take it as water.

        Returns
        -------
        Water
            A new result, which has the switch among its `prompts`.
        """
        switch = Prompt.switch(self.sheet, self.sheet.cluster_index(cluster), water=water)
        others = [prompt for prompt in self.prompts if prompt.colour != switch.colour]
        return self.corrected([*others, switch])

    def cluster_layer(self, *numbers: int) -> gpd.GeoDataFrame:
        """Vectorise any colour clusters, such as those of the contours or the roads.

        Parameters
        ----------
        *numbers : int
            Their numbers in `clusters`.

        Returns
        -------
        GeoDataFrame
            One polygon for each connected patch.
        """
        selected = np.zeros(len(self._water_clusters), bool)
        selected[[self.sheet.cluster_index(number) for number in numbers]] = True
        mask = cluster_mask(self.sheet, selected, self.runner, descreen=self.method != "paper")
        patches = label_components(mask, self.runner)
        return concat_batches(polygon_batches(patches.ids, self.grid, {}, self.runner))

    def save_prompts(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the prompts and switches, for ``run(prompts=...)`` to read.

        Parameters
        ----------
        path : path
            A ``.gpkg`` file.
        overwrite : bool
            Replace the prompts in it if it exists.
        """
        write_prompts(path, self.prompts, self.sheet, self.provenance, overwrite=overwrite)

    def save_tiles(self, folder: PathLike, *, overwrite: bool = False, name: str | None = None) -> int:
        """Add this sheet's training tiles to a folder that `train` reads.

        Parameters
        ----------
        folder : path
            It gets ``images/``, ``masks/`` and ``tiles.csv``.
        overwrite : bool
            Replace this sheet's tiles if they exist, with any corrections in them.
        name : str, optional
            What the tiles' names start with. The default is the scan's name.

        Returns
        -------
        int
            The number of tiles.
        """
        labelled = LabelledSheet(self.sheet, self.plane, self.network.bodies, self.prompts)
        name = name or self.sheet.stem
        return write_tiles(labelled, name, Path(folder), self.provenance, self.runner, overwrite)

    def layers(self) -> dict[str, Layer]:
        """Return `water_bodies`, `waterways` and the `also` layers, with their styles."""
        layers = {
            "water_bodies": Layer(self.water_bodies, figures.BODY_STYLE, "Polygon"),
            "waterways": Layer(self.waterways, figures.WATERWAY_STYLE, "LineString"),
        }
        for name, numbers in self.also.items():
            colour = self.clusters[numbers[0] - 1].colour
            layers[name] = Layer(self.cluster_layer(*numbers), styles.single(styles.fill(colour)), "Polygon")
        return layers

    def raster_layer(self) -> RasterLayer:
        """Return the mask, with the scan's missing pixels masked."""
        if self.also:
            raise OptionError("A mask holds only water. Write a .gpkg to get the layers that `also` names.")
        valid = self.sheet.whole.raster.valid
        return RasterLayer({"water": self.plane}, self.grid, valid=valid, legend=figures.MASK_LEGEND)

    def headline(self) -> dict[str, Any]:
        """Return what was measured on the sheet, and the water's counts, area and length."""
        summary = {
            "method": self.method if self.model is None else "model",
            "units": self.grid.units,
            "frame_found": self.sheet.frame is not None,
            "paper": hex_colour(self.sheet.palette.paper),
            "line_width_px": self.sheet.line_width,
            "water_clusters": [cluster.number for cluster in self.clusters if cluster.water],
            "water_bodies": len(self.water_bodies),
            "lakes": int((self.water_bodies["kind"] == "lake").sum()),
            "water_area_m2": float(self.water_bodies["area_m2"].sum()),
            "waterways": len(self.waterways),
            "waterway_length_m": float(self.waterways["length_m"].sum()),
        }
        placement = self.grid.placement
        if isinstance(placement, ControlPoints):
            residuals = placement.residuals_px()
            summary |= {
                "placed_by": placement.description,
                "residual_px": float(np.sqrt(np.mean(residuals**2))),
                "control_point_residuals_px": residuals[:_MOST_RESIDUALS].round(2).tolist(),
            }
        return summary

    @property
    def title(self) -> str:  # type: ignore[override]
        """The heading of the report."""
        return f"Water on {self.sheet.stem}"

    def picture(self) -> np.ndarray:
        """Draw the water in blue over the whole scan."""
        return figures.overlay(self.sheet, self.plane)

    def describe(self, page: Page) -> Page:
        """Add the summary, the overlay, close-ups, the colour clusters and any control points to a page."""
        summary = self.headline()
        facts = {name: value for name, value in summary.items() if not isinstance(value, list)}
        page.facts({name.replace("_", " "): value for name, value in facts.items()})
        if not len(self.water_bodies):
            page.text("No water was found. If the sheet has some, mark it with prompts.", warning=True)
        page.figure(self.picture(), "Water in blue; the map frame, if one was found, in orange.", photo=True)

        page.heading("At full size").legend(figures.KIND_COLOURS | {"centreline": figures.CENTRELINE_COLOUR})
        for window in figures.busiest_windows(self.sheet, self.network, count=3):
            caption = f"From column {window.left}, row {window.top}."
            page.figure(figures.close_up(self.sheet, self.network, window), caption, photo=True)

        page.heading("Colour clusters")
        page.text("Marked clusters are taken as water. To choose others, give their numbers or prompts.")
        page.legend({_legend_entry(cluster): cluster.colour for cluster in self.clusters})
        page.gallery(figures.cluster_cards(self.sheet, self.clusters, descreen=self.method != "paper"))

        if "control_point_residuals_px" in summary:
            page.heading("Control points")
            page.table(["point", "residual, pixels"], enumerate(summary["control_point_residuals_px"], 1))
        return page


def _legend_entry(cluster: Cluster) -> str:
    return f"{cluster.number}: {cluster.role}{' (taken)' if cluster.water else ''}"


@dataclass(frozen=True, repr=False)
class Labels:
    """Model-labelled training tiles, which are cut when they are saved.

    Attributes
    ----------
    found : Water or Batch of Water
        The water that labels them.
    """

    found: Water | Batch[Water]

    def save(self, folder: PathLike, *, overwrite: bool = False) -> dict[str, Any]:
        """Write the tiles of every sheet.

        Parameters
        ----------
        folder : path
            It gets ``images/``, ``masks/`` and ``tiles.csv``. Tiles of other sheets in it stay.
        overwrite : bool
            Replace tiles that exist, with any corrections in them.

        Returns
        -------
        dict
            The numbers of `sheets` and `tiles` written, and the names of the scans that `failed`.
        """
        found = self.found
        sheets: Iterable[tuple[str, Water]] = (
            found if isinstance(found, Batch) else [(found.sheet.stem, found)]
        )
        counts = [water.save_tiles(folder, overwrite=overwrite, name=name) for name, water in sheets]
        failed = list(found.failures) if isinstance(found, Batch) else []
        return {"sheets": len(counts), "tiles": sum(counts), "labels": LABELLED_BY, "failed": failed}
