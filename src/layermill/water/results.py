"""What `run` and `label` return."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import ArrayLike

from layermill.errors import OptionError
from layermill.gis.files import PathLike, Provenance
from layermill.gis.georef.grid import Grid
from layermill.gis.ops.common_ground import MAPPED_LAYER, mapped_layer
from layermill.gis.ops.components import label_components
from layermill.gis.ops.polygons import concat_batches, polygon_batches
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane, load
from layermill.gis.raster.geotiff import TIFF_SUFFIXES, RasterLayer
from layermill.gis.tiles import tiles
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer
from layermill.report.batches import Batch
from layermill.report.page import Page
from layermill.report.result import Result
from layermill.water import figures
from layermill.water.finding import Finder
from layermill.water.mask.doubt import Doubt, assess
from layermill.water.mask.extraction import cluster_mask
from layermill.water.mask.reading import outlines_of
from layermill.water.mask.training_tiles import LABELLED_BY, LabelledSheet, write_tiles
from layermill.water.net import unet
from layermill.water.net.evidence import BARE
from layermill.water.prompts.colours import switch, switches
from layermill.water.prompts.edits import Edited
from layermill.water.prompts.files import write_prompts
from layermill.water.prompts.patch import window_around
from layermill.water.prompts.prompt import Prompt
from layermill.water.prompts.tracing import trace_line
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.palette import Cluster, hex_colour
from layermill.water.vector.river_network import Network, build_network, to_world

_PLACES_IN_REPORT = 4
# Above this doubt, what is found in black is mostly wrong.
_MOSTLY_WRONG = 0.35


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
        Connected centrelines with `kind`, `intermittent`, `width_m` and `length_m`.
    wetlands : GeoDataFrame
        Polygons of marsh with `area_m2`. They are no part of `mask`.
    clusters : list of Cluster
        The sheet's colours, and which of them are taken as water.
    prompts : tuple of Prompt
        The corrections that were applied.
    doubt : float
        From 0 to 1: how much this result needs a look.
    places_to_check : GeoDataFrame
        Squares with a `reason` and their own `doubt`, worst first.
    """

    forms = (".gpkg", *TIFF_SUFFIXES)

    # A corrected copy shares this with its original.
    finder: Finder
    prompts: tuple[Prompt, ...]
    provenance: Provenance
    also: Mapping[str, Sequence[int]] = field(default_factory=dict)

    @property
    def sheet(self) -> Sheet:
        """The scan and its measurements."""
        return self.finder.sheet

    @property
    def runner(self) -> Runner:
        """Threads and progress."""
        return self.finder.runner

    @cached_property
    def edited(self) -> Edited:
        """Each pixel's class, and what each local prompt did."""
        return self.finder.edited(self.prompts)

    def computed(self) -> "Water":
        """Work out the mask now rather than when it is first used, and return this result."""
        _ = self.edited
        return self

    @property
    def grid(self) -> Grid:
        """The scan's size and place."""
        return self.sheet.grid

    @property
    def plane(self) -> Plane:
        """The mask, to be read by windows."""
        return self.edited.water

    @property
    def mask(self) -> np.ndarray:
        """The whole mask as an array."""
        return load(self.plane)

    @property
    def clusters(self) -> list[Cluster]:
        """The sheet's colour clusters, bluest first."""
        return self.sheet.palette.swatches(self.finder.water_clusters(switches(self.prompts, self.sheet)))

    @cached_property
    def network(self) -> Network:
        """The polygons and centrelines in pixel coordinates."""
        return build_network(self.plane, self.sheet.extent, self.sheet.line_width, self.runner)

    @cached_property
    def water_bodies(self) -> gpd.GeoDataFrame:
        """The water's polygons."""
        bare = self.finder.evidence.flagged(BARE)
        return self.network.bodies_on(self.grid, bare, self.sheet.line_width)

    @cached_property
    def waterways(self) -> gpd.GeoDataFrame:
        """The water's centrelines."""
        return self.network.waterways_on(self.grid, self._of_class(unet.DASHED), self.sheet.line_width)

    @property
    def wetland_plane(self) -> Plane:
        """True on wetland, to be read by windows."""
        return self._of_class(unet.MARSH)

    @cached_property
    def wetlands(self) -> gpd.GeoDataFrame:
        """The wetlands' polygons."""
        return self._patches(self.wetland_plane)

    def _of_class(self, wanted: int) -> Plane:
        classes = self.edited.classes
        return Computed(classes.shape, lambda window: classes[window.slices] == wanted)

    def _patches(self, mask: Plane) -> gpd.GeoDataFrame:
        return concat_batches(
            polygon_batches(label_components(mask, self.runner).ids, self.grid, {}, self.runner)
        )

    @cached_property
    def _doubt(self) -> Doubt:
        finder = self.finder
        return assess(self.edited, finder.evidence, self.runner, black=finder.black)

    @property
    def doubt(self) -> float:
        """The share of the water's course where the network is unsure or disagrees with colour. 1 if dry."""
        return self._doubt.share

    @property
    def is_reliable(self) -> bool:
        """False if the sheet has no blue, and too much of what was found in black is in doubt."""
        return not self.sheet.lacks_blue or self.doubt <= _MOSTLY_WRONG

    @property
    def places_to_check(self) -> gpd.GeoDataFrame:
        """The squares that hold most of the doubt."""
        places = self._doubt.places
        squares = to_world(places["shape"].to_numpy(), self.grid)
        fields = {"reason": places["reason"].astype("string"), "doubt": places["doubt"].astype(float)}
        return gpd.GeoDataFrame(fields, geometry=squares, crs=self.grid.crs)

    def corrected(self, prompts: Sequence[Prompt]) -> "Water":
        """Find the water again with other prompts.

        Parameters
        ----------
        prompts : sequence of Prompt
            They replace the present ones. If they begin with those, only the new ones are worked out.

        Returns
        -------
        Water
            A new result.
        """
        return replace(self, prompts=tuple(prompts)).computed()

    def traced(self, vertices: ArrayLike) -> shapely.LineString:
        """Preview the course that `Prompt.line` would take, without changing anything.

        Each stretch depends only on its two ends, so a live preview needs only the last two vertices.

        Parameters
        ----------
        vertices : array of (n, 2)
            Two or more (column, row) places on a printed line, in pixels.

        Returns
        -------
        shapely.LineString
            The line along the ink, in pixels.
        """
        traces = trace_line(self.sheet, self.finder.evidence.levels, np.asarray(vertices, float))
        return shapely.LineString(np.concatenate([trace.xy for trace in traces])).simplify(0.3)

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
        prompt = switch(self.sheet, self.sheet.cluster_index(cluster), water=water)
        others = [other for other in self.prompts if other.colour != prompt.colour]
        return self.corrected([*others, prompt])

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
        selected = np.zeros(len(self.sheet.palette.shares), bool)
        selected[[self.sheet.cluster_index(number) for number in numbers]] = True
        return self._patches(
            cluster_mask(self.sheet, selected, self.runner, descreen=self.finder.method != "paper")
        )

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
        labelled = LabelledSheet(self.sheet, self.edited, self.network.bodies, self.prompts)
        name = name or self.sheet.stem
        return write_tiles(labelled, name, Path(folder), self.provenance, self.runner, overwrite)

    def layers(self) -> dict[str, Layer]:
        """Return the water, the wetlands, the places to check, the mapped area and the `also` layers."""
        layers = {
            "water_bodies": Layer(self.water_bodies, figures.BODY_STYLE, "Polygon"),
            "waterways": Layer(self.waterways, figures.WATERWAY_STYLE, "LineString"),
            "wetlands": Layer(self.wetlands, figures.WETLAND_STYLE, "Polygon"),
            "places_to_check": Layer(self.places_to_check, figures.PLACE_STYLE, "Polygon"),
            MAPPED_LAYER: mapped_layer(
                self.grid.shapes_to_world(self._mapped()), self.grid.crs, reliable=self.is_reliable
            ),
        }
        for name, numbers in self.also.items():
            colour = self.clusters[numbers[0] - 1].colour
            layers[name] = Layer(self.cluster_layer(*numbers), styles.single(styles.fill(colour)), "Polygon")
        return layers

    def _mapped(self) -> np.ndarray:
        valid = self.sheet.whole.raster.valid
        if all(valid[tile.slices].all() for tile in tiles(valid.shape)):
            return np.array([self.sheet.extent])
        return outlines_of(self.sheet.picture.raster.valid, self.runner)

    def raster_layer(self) -> RasterLayer:
        """Return the mask, with all that lies outside the map masked."""
        if self.also:
            raise OptionError("A mask holds only water. Write a .gpkg to get the layers that `also` names.")
        valid = self.sheet.picture.raster.valid
        return RasterLayer({"water": self.plane}, self.grid, valid=valid, legend=figures.MASK_LEGEND)

    def headline(self) -> dict[str, Any]:
        """Return what was measured on the sheet, and the water's counts, area and length."""
        lengths = self.waterways["length_m"]
        return {
            "method": self.finder.method if self.finder.model is None else "model",
            "units": self.grid.units,
            "frame_found": self.sheet.frame is not None,
            "paper": hex_colour(self.sheet.palette.paper),
            "line_width_px": self.sheet.line_width,
            "black": self.finder.black,
            "water_clusters": [cluster.number for cluster in self.clusters if cluster.water],
            "water_bodies": len(self.water_bodies),
            "lakes": int((self.water_bodies["kind"] == "lake").sum()),
            "water_area_m2": float(self.water_bodies["area_m2"].sum()),
            "waterways": len(self.waterways),
            "waterway_length_m": float(lengths.sum()),
            "intermittent_length_m": float(lengths[self.waterways["intermittent"]].sum()),
            "wetland_area_m2": float(self.wetlands["area_m2"].sum()),
            "doubt": self.doubt,
            "reliable": self.is_reliable,
            "places_to_check": len(self._doubt.places),
        }

    @property
    def title(self) -> str:  # type: ignore[override]
        """The heading of the report."""
        return f"Water on {self.sheet.stem}"

    def picture(self) -> np.ndarray:
        """Draw the water in blue and the wetlands in green over the whole scan."""
        return figures.overlay(self.sheet, self.plane, self.wetland_plane)

    def describe(self, page: Page) -> Page:
        """Add the summary, the overlay, close-ups, the places to check and the colour clusters to a page."""
        facts = {name: value for name, value in self.headline().items() if not isinstance(value, list)}
        page.facts({name.replace("_", " "): value for name, value in facts.items()})
        if not len(self.water_bodies):
            page.text("No water was found. If the sheet has some, trace it with prompts.", warning=True)
        elif not self.is_reliable:
            page.text("The streams found in black are probably mostly wrong. Trace them.", warning=True)
        page.figure(self.picture(), "Water is blue, wetland green and the map frame orange.", photo=True)

        page.heading("At full size").legend(figures.KIND_COLOURS | {"centreline": figures.CENTRELINE_COLOUR})
        for window in figures.busiest_windows(self.sheet, self.network, count=3):
            caption = f"From column {window.left}, row {window.top}."
            page.figure(figures.close_up(self.sheet, self.network, window), caption, photo=True)

        if len(places := self._doubt.places):
            page.heading("Places to check")
            for place in places[:_PLACES_IN_REPORT].itertuples():
                window = window_around(place.shape, 0, self.grid.shape)
                caption = f"From column {window.left}, row {window.top}: {place.reason}."
                page.figure(figures.close_up(self.sheet, self.network, window), caption, photo=True)

        page.heading("Colour clusters")
        page.text("Marked clusters are water's inks. To choose others, give their numbers or colour prompts.")
        page.legend({_legend_entry(cluster): cluster.colour for cluster in self.clusters})
        page.gallery(figures.cluster_cards(self.sheet, self.clusters, descreen=self.finder.method != "paper"))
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
