"""Building change between two dates: reading a date from a raster, and the result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import geopandas as gpd
import numpy as np

from layermill.buildings.figures import plan_figure
from layermill.buildings.imagery.bands import in_given_order
from layermill.buildings.polygons.footprints import Footprints, is_mask, read_footprints
from layermill.buildings.results import Buildings
from layermill.gis.files import Provenance
from layermill.gis.raster.reader import ReadOptions, inspect_raster
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer
from layermill.report.page import Page
from layermill.report.result import Result

COLOURS = {
    "new": "#1a9850",
    "demolished": "#d73027",
    "altered": "#f5a300",
    "unchanged": "#999999",
    "unobserved": "#7fb3e6",
}
#: How far outlines may differ by default without counting as altered.
TOLERANCE_M = 1.5


@dataclass(frozen=True, repr=False)
class Change(Result):
    """Which buildings are new, demolished or altered. It saves as a GeoPackage with the layer ``change``.

    Attributes
    ----------
    features : GeoDataFrame
        One feature for each earlier building, and one for each that only the later date has. The field
        `change` is ``new``, ``demolished``, ``altered``, ``unchanged`` or ``unobserved``.
    shift_m : tuple of float
        How far east and north the later date was moved to fit the earlier one.
    """

    title = "Building change"
    forms = (".gpkg",)

    features: gpd.GeoDataFrame
    shift_m: tuple[float, float]
    provenance: Provenance

    def headline(self) -> dict[str, Any]:
        """Return the number of buildings of each kind, and the length of the shift."""
        counts = self.features["change"].value_counts()
        by_kind = {kind: int(counts.get(kind, 0)) for kind in COLOURS}
        return {**by_kind, "shift_m": float(np.hypot(*self.shift_m))}

    def layers(self) -> dict[str, Layer]:
        """Return the layer ``change``, coloured by kind."""
        fills = {kind: styles.fill(colour, colour, opacity=0.5) for kind, colour in COLOURS.items()}
        return {"change": Layer(self.features, styles.categorised("change", fills), "MultiPolygon")}

    def picture(self) -> Any:
        """Return a figure of the outlines, coloured by kind."""
        shapes = self.features.geometry.to_numpy()
        by_colour = {colour: shapes[self.features["change"] == kind] for kind, colour in COLOURS.items()}
        return plan_figure(by_colour, north_up=self.features.crs is not None)

    def describe(self, page: Page) -> Page:
        """Add the counts, the figure and its legend to a page, and return the page."""
        return super().describe(page).legend(COLOURS)


def read_date(source: Any, run: Callable[..., Any], reading: ReadOptions) -> Footprints:
    """Read a date that is not a vector layer.

    Parameters
    ----------
    source : Buildings, path or array
        A result, a mask or an image.
    run : callable
        Finds the buildings in an open image.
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
        source = run(in_given_order(raster, reading.get("bands")))
    return replace(source.footprints, view=source.view, body=source.body)
