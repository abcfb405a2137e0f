"""What `run` returns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import ArrayLike

from layermill.errors import OptionError
from layermill.gis.files import PathLike, Provenance, to_json
from layermill.gis.georef.grid import Grid
from layermill.gis.ops.common_ground import MAPPED_LAYER, mapped_layer
from layermill.gis.ops.components import label_components
from layermill.gis.ops.polygons import concat_batches, polygon_batches
from layermill.gis.parallel.runner import Runner
from layermill.gis.planes import Computed, Plane, load
from layermill.gis.raster.geotiff import TIFF_SUFFIXES, RasterLayer
from layermill.gis.tiles import tiles
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer, Parts, streamed
from layermill.gis.vector.stored_shapes import StoredFeatures
from layermill.report.page import Page
from layermill.report.result import Result
from layermill.water import figures
from layermill.water.finding import Finder
from layermill.water.mask.doubt import Doubt, assess
from layermill.water.mask.extraction import cluster_mask
from layermill.water.mask.reading import RELIABLE_TAG, outlines_of
from layermill.water.mask.training_tiles import LabelledSheet, write_tiles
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
from layermill.water.sheet.planes import TILE
from layermill.water.vector.river_network import (
    TASK_BYTES,
    Network,
    StoredNetwork,
    bodies_on,
    to_world,
    waterways_on,
)

_PLACES_IN_REPORT = 4
# Above this doubt, what is found in black is mostly wrong.
_MOSTLY_WRONG = 0.3
_FOUND_IN_BLACK = (
    "the streams found in black are probably mostly wrong. "
    "Trace them with lines in `prompts`, and give `black=False` to start from a clean sheet."
)
_BLUE_IN_ONE_PLACE = (
    "it has blue in one place only, which may be a stamp. If its streams are in black, they were missed: "
    "give `black=True`."
)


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
        return self._stored_network.load()

    @cached_property
    def water_bodies(self) -> gpd.GeoDataFrame:
        """The water's polygons."""
        return self._stored_bodies.load()

    @cached_property
    def waterways(self) -> gpd.GeoDataFrame:
        """The water's centrelines."""
        return self._stored_waterways.load()

    @cached_property
    def _stored_network(self) -> StoredNetwork:
        return StoredNetwork.of(self.plane, self.sheet.extent, self.sheet.line_width, self.runner)

    @cached_property
    def _stored_bodies(self) -> StoredFeatures:
        return self._placed(self._stored_network.bodies, bodies_on, self.finder.evidence.flagged(BARE))

    @cached_property
    def _stored_waterways(self) -> StoredFeatures:
        return self._placed(self._stored_network.waterways, waterways_on, self._of_class(unet.DASHED))

    def _placed(
        self, table: StoredFeatures, place: Callable[..., gpd.GeoDataFrame], plane: Plane
    ) -> StoredFeatures:
        task = partial(place, self.grid, plane, self.sheet.line_width)
        return StoredFeatures(self.runner.pipeline(task, table.batches(TASK_BYTES)), self.grid.crs)

    @property
    def wetland_plane(self) -> Plane:
        """True on wetland, to be read by windows."""
        return self._of_class(unet.MARSH)

    @cached_property
    def wetlands(self) -> gpd.GeoDataFrame:
        """The wetlands' polygons."""
        return self._stored_wetlands.load()

    @cached_property
    def _stored_wetlands(self) -> StoredFeatures:
        return StoredFeatures(self._patches(self.wetland_plane), self.grid.crs)

    def _of_class(self, wanted: int) -> Plane:
        classes = self.edited.classes
        return Computed(classes.shape, lambda window: classes[window.slices] == wanted)

    def _patches(self, mask: Plane) -> Iterator[gpd.GeoDataFrame]:
        return polygon_batches(label_components(mask, self.runner).ids, self.grid, {}, self.runner)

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
        """False if much of what was found in black is in doubt, or if black streams may have been missed."""
        return self.warning is None

    @property
    def warning(self) -> str | None:
        """Why the result is not reliable, and what to do, if it is not."""
        if self.sheet.lacks_blue:
            return _FOUND_IN_BLACK if self.doubt > _MOSTLY_WRONG else None
        is_left_to_blue = not (self.finder.black or self.finder.model or self.prompts)
        return _BLUE_IN_ONE_PLACE if self.sheet.is_blue_rare and is_left_to_blue else None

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
        traces = trace_line(self.sheet, self.finder.tracing_levels, np.asarray(vertices, float))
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
        return concat_batches(self._cluster_patches(numbers))

    def _cluster_patches(self, numbers: Sequence[int]) -> Iterator[gpd.GeoDataFrame]:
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

    def layers(self) -> Parts:
        """Yield, by batches, the water, the wetlands, the places to check, the mapped area and `also`."""
        yield from streamed("water_bodies", self._stored_bodies.batches(), figures.BODY_STYLE, "Polygon")
        yield from streamed(
            "waterways", self._stored_waterways.batches(), figures.WATERWAY_STYLE, "LineString"
        )
        yield from streamed("wetlands", self._stored_wetlands.batches(), figures.WETLAND_STYLE, "Polygon")
        yield "places_to_check", Layer(self.places_to_check, figures.PLACE_STYLE, "Polygon")
        mapped = self.grid.shapes_to_world(self._mapped())
        yield MAPPED_LAYER, mapped_layer(mapped, self.grid.crs, reliable=self.is_reliable)
        for name, numbers in self.also.items():
            style = styles.single(styles.fill(self.clusters[numbers[0] - 1].colour))
            yield from streamed(name, self._cluster_patches(numbers), style, "Polygon")

    def _mapped(self) -> np.ndarray:
        valid = self.sheet.whole.raster.valid
        if all(self.runner.pipeline(lambda tile: valid[tile.slices].all(), tiles(valid.shape, TILE))):
            return np.array([self.sheet.extent])
        return outlines_of(self.sheet.picture.raster.valid, self.runner)

    def raster_layer(self) -> RasterLayer:
        """Return the mask, with all that lies outside the map masked, and a tag for `is_reliable`."""
        if self.also:
            raise OptionError("A mask holds only water. Write a .gpkg to get the layers that `also` names.")
        valid = self.sheet.picture.raster.valid
        tags = {RELIABLE_TAG: to_json(self.is_reliable)}
        return RasterLayer(
            {"water": self.plane}, self.grid, valid=valid, legend=figures.MASK_LEGEND, tags=tags
        )

    def headline(self) -> dict[str, Any]:
        """Return what was measured on the sheet, and the water's counts, area and length."""
        bodies = self._stored_bodies.fields
        waterways = self._stored_waterways.fields
        lengths = waterways["length_m"]
        return {
            "method": self.finder.method if self.finder.model is None else "model",
            "units": self.grid.units,
            "frame_found": self.sheet.frame is not None,
            "paper": hex_colour(self.sheet.palette.paper),
            "line_width_px": self.sheet.line_width,
            "black": self.finder.black,
            "water_clusters": [cluster.number for cluster in self.clusters if cluster.water],
            "water_bodies": len(bodies),
            "lakes": int((bodies["kind"] == "lake").sum()),
            "water_area_m2": float(bodies["area_m2"].sum()),
            "waterways": len(waterways),
            "waterway_length_m": float(lengths.sum()),
            "intermittent_length_m": float(lengths[waterways["intermittent"]].sum()),
            "wetland_area_m2": float(self._stored_wetlands.fields["area_m2"].sum()),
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
        if not facts["water_bodies"]:
            page.text("No water was found. If the sheet has some, trace it with prompts.", warning=True)
        elif self.warning:
            page.text(f"This result is not reliable: {self.warning.replace('`', '')}", warning=True)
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
