"""Building change between two dates: reading a date from a raster, and the result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.buildings.figures import plan_figure
from layermill.buildings.polygons.footprints import Footprints, is_mask, read_footprints
from layermill.buildings.register.dates import Date
from layermill.buildings.register.parcels import count_outside
from layermill.buildings.results import Buildings
from layermill.buildings.review import before_and_after
from layermill.errors import InputError
from layermill.gis.files import Provenance
from layermill.gis.notes import pass_over
from layermill.gis.ops.common_ground import MAPPED_LAYER, mapped_layer
from layermill.gis.raster.folders import IMAGE_SUFFIXES
from layermill.gis.raster.options import ReadOptions
from layermill.gis.raster.reader import inspect_raster
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer
from layermill.gis.vector.reader import VECTOR_SUFFIXES
from layermill.report.page import Card, Page
from layermill.report.result import Result

COLOURS = {
    "new": "#1a9850",
    "demolished": "#d73027",
    "altered": "#f5a300",
    "uncertain": "#c840e0",
    "unchanged": "#999999",
    "unobserved": "#7fb3e6",
}
#: How far outlines may differ by default without counting as altered.
TOLERANCE_M = 1.5
_CHANGES = ("new", "demolished", "altered")
_MOST_PICTURES = 200


@dataclass(frozen=True, repr=False)
class Change(Result):
    """Which buildings are new, demolished or altered. It saves as a GeoPackage with the layer ``change``.

    Attributes
    ----------
    features : GeoDataFrame
        One feature for each earlier building, and one for each that only the later date has. The field
        `change` is ``new``, ``demolished``, ``altered``, ``uncertain``, ``unchanged`` or ``unobserved``.
    earlier, later : Date
        The dates, aligned.
    has_parcels : bool
        Whether `parcel_id` comes from a layer of parcels.
    """

    title = "Building change"
    forms = (".gpkg",)

    features: gpd.GeoDataFrame
    earlier: Date
    later: Date
    provenance: Provenance
    has_parcels: bool = False

    @property
    def shift_m(self) -> tuple[float, float]:
        """How far east and north the later date was moved to fit the earlier one."""
        return self.later.shift_m

    @property
    def queue(self) -> gpd.GeoDataFrame:
        """The changes and then the uncertain features, each by falling `confidence` times `area_m2`."""
        listed = self.features[self.features["change"].isin([*_CHANGES, "uncertain"])]
        importance = listed["confidence"] * listed["area_m2"]
        return listed.iloc[np.lexsort((-importance, listed["change"] == "uncertain"))]

    @property
    def doubt(self) -> float:
        """The share of features that are to be reviewed."""
        return len(self.queue) / max(len(self.features), 1)

    def headline(self) -> dict[str, Any]:
        """Return the number of buildings of each kind, and the length of the shift."""
        counts = self.features["change"].value_counts()
        by_kind = {kind: int(counts.get(kind, 0)) for kind in COLOURS}
        shift = float(np.hypot(*self.shift_m)) / self.earlier.frame.scale
        grid = self.earlier.source.grid or self.later.source.grid
        units = "metres" if self.earlier.frame.crs else grid.units if grid else "map units"
        by_kind |= count_outside(self.features) if self.has_parcels else {}
        return {**by_kind, "shift_m": shift, "units": units}

    def layers(self) -> dict[str, Layer]:
        """Return the layer ``change``, coloured by kind, and any known ground that both dates cover."""
        fills = {kind: styles.fill(colour, colour, opacity=0.5) for kind, colour in COLOURS.items()}
        layers = {"change": Layer(self.features, styles.categorised("change", fills), "MultiPolygon")}
        covered = [date.placed.coverage for date in (self.earlier, self.later) if date.placed.coverage]
        if covered:
            common = shapely.intersection_all(covered).buffer(0)
            layers[MAPPED_LAYER] = mapped_layer(
                self.earlier.frame.out_of(common, self.features.crs), self.features.crs
            )
        return layers

    def picture(self) -> Any:
        """Return a figure of the outlines, coloured by kind."""
        shapes = self.features.geometry.to_numpy()
        by_colour = {colour: shapes[self.features["change"] == kind] for kind, colour in COLOURS.items()}
        return plan_figure(by_colour, north_up=self.features.crs is not None)

    def describe(self, page: Page) -> Page:
        """Add the counts, a plan and the review queue to a page, and return the page."""
        super().describe(page).legend(COLOURS).heading("Review queue")
        queue = self.queue
        shown = queue.head(_MOST_PICTURES)
        page.text(
            f"{len(shown)} of {len(queue)}, most important first. Before is on the left, after on the right."
        )
        shapes = self.earlier.frame.into(shown.geometry.to_numpy(), shown.crs)
        return page.gallery(
            Card(before_and_after(self.earlier, self.later, shape, COLOURS[row["change"]]), _caption(row))
            for shape, row in zip(shapes, shown.to_dict("records"), strict=True)
        )


def _caption(row: dict[Any, Any]) -> str:
    names = [name for name in ("reason", "before_id", "after_id", "parcel_id") if pd.notna(row.get(name))]
    details = [f"{name.replace('_', ' ')}: {row[name]}" for name in names]
    return ", ".join([f"{row['change']} ({row['confidence']:.2f})", *details])


def paired_files(before: Path, after: Path) -> dict[Path, Path]:
    """Pair the images or layers of two folders by name, in any letter case and of any extension."""
    earlier, later = _by_name(before), _by_name(after)
    unpaired = [
        file.name
        for own, other in ((earlier, later), (later, earlier))
        for name, file in own.items()
        if name not in other
    ]
    pairs = {file: earlier[name] for name, file in later.items() if name in earlier}
    if not pairs:
        raise InputError(f"{after}: no file is named like one in {before}. Give each pair one name.")
    pass_over("files", unpaired, "the other folder has none of that name")
    return pairs


def _by_name(folder: Path) -> dict[str, Path]:
    """Index a folder's dates. An image wins over a layer of its name, which is likely its labels."""
    files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    layers = [file for file in files if file.suffix.lower() in VECTOR_SUFFIXES]
    images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    dates = {file.stem.casefold(): file for file in [*layers, *images]}
    where = f"files in {folder.resolve().name}"
    namesakes = [file.name for file in [*layers, *images] if dates[file.stem.casefold()] != file]
    pass_over(where, namesakes, "another file of that name is used")
    stems = {name.partition(".")[0] for name in dates}  # which their sidecars share
    others = [file.name for file in files if file.name.casefold().partition(".")[0] not in stems]
    pass_over(where, others, "not an image or a layer", warn=False)
    return dates


def read_date(source: Any, run: Callable[..., Any], reading: ReadOptions) -> Footprints:
    """Read a date that is not a vector layer.

    Parameters
    ----------
    source : Buildings, path or array
        A result, a mask or an image.
    run : callable
        Finds the buildings in an image.
    reading : ReadOptions
        How to read the image.

    Returns
    -------
    Footprints
        With the image and the network's probabilities, unless the source is a mask.
    """
    if not isinstance(source, Buildings):
        raster = inspect_raster(source, **reading)
        if is_mask(raster):
            return read_footprints(source, reading.get("crs"))
        source = run(source)
    return replace(source.footprints, view=source.view, body=source.body, detected=True)
