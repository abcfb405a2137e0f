"""What a new survey changes: the result of `compare`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import geopandas as gpd
import numpy as np
import shapely

from layermill.chart.render import palette
from layermill.chart.resurvey.differences import KINDS, Resurvey, differences
from layermill.chart.source.features import Features, shapes_of
from layermill.chart.source.geometry import OUTWARD, shoalest_per_cell, union
from layermill.chart.source.seabed import on_sheet
from layermill.chart.source.sheet import Sheet
from layermill.errors import InputError, listing
from layermill.gis.files import Provenance
from layermill.gis.ops.common_ground import MAPPED_LAYER, mapped_layer
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer
from layermill.report.page import Page
from layermill.report.result import Result

_COLOURS = dict(zip(KINDS, ("#e00000", "#0050d0", "#e08a00"), strict=True))
_MARGIN_MM = 15
_COVER_CELL_MM = 2.0
_COVER_GAP_MM = 10.0
_LISTED = 200
_NUMBERED = 20


@dataclass(frozen=True, repr=False)
class Differences(Result):
    """A new survey held against a chart. `save` writes the findings as a GeoPackage, or a .png of them.

    Attributes
    ----------
    findings : GeoDataFrame
        Points in the chart's CRS, by `kind` (shoaler, deeper or flier) and `rank`.
    provenance : Provenance
        What it was made from.
    """

    title: ClassVar[str] = "Chart and survey compared"
    forms: ClassVar[tuple[str, ...]] = (".gpkg", ".png")

    resurveys: Sequence[Resurvey]
    on_sheet: gpd.GeoDataFrame
    sheet: Sheet
    provenance: Provenance

    @classmethod
    def of(cls, chart: Features, surveys: Sequence[Features], scale: float, provenance: Provenance) -> Self:
        """Compare a chart with surveys on its datum, each in its own CRS."""
        sheet = Sheet.around(chart.sample_coordinates(), chart.crs, scale)
        placed = on_sheet(chart, sheet)
        resurveys = [Resurvey(placed, on_sheet(survey, sheet)) for survey in surveys if len(survey.depth)]
        if not any(resurvey.is_charted.any() for resurvey in resurveys):
            raise InputError(
                f"{listing(survey.name for survey in surveys)}: no sounding lies in the water of "
                f"{chart.name}. Check `crs`, and that these are the right files."
            )
        return cls(resurveys, differences(resurveys), sheet, provenance)

    @cached_property
    def findings(self) -> gpd.GeoDataFrame:
        """Where the survey and the chart differ, in the chart's CRS."""
        return self.on_sheet.set_geometry(self.sheet.series(shapes_of(self.on_sheet)))

    @cached_property
    def _cover(self) -> Any:
        """The ground that was compared, to the nearest few millimetres on the sheet."""
        xy = np.vstack([each.survey.xy[each.is_charted] for each in self.resurveys])
        xy = xy[shoalest_per_cell(xy, np.zeros(len(xy)), _COVER_CELL_MM)]
        corner = np.floor(xy / _COVER_CELL_MM) * _COVER_CELL_MM
        corner = corner[np.lexsort(corner.T)]
        # One box stands for each run of cells in a row, which leaves far fewer to merge.
        along, across = np.diff(corner, axis=0).T
        is_break = (across != 0) | (along > _COVER_CELL_MM + _COVER_GAP_MM)
        first = corner[np.append(True, is_break)]
        last = corner[np.append(is_break, True)]
        reach = _COVER_GAP_MM / 2
        grown = union(shapely.box(*(first - reach).T, *(last + _COVER_CELL_MM + reach).T))
        return shapely.buffer(grown, -reach, join_style="mitre")

    def layers(self) -> dict[str, Layer]:
        symbols = {kind: styles.marker(colour, 2.5) for kind, colour in _COLOURS.items()}
        style = styles.categorised("kind", symbols, styles.Label("depth", 8))
        return {
            MAPPED_LAYER: mapped_layer(self.sheet.series([self._cover])),
            "findings": Layer(self.findings, style, "Point"),
        }

    def headline(self) -> dict[str, Any]:
        counts = self.findings["kind"].value_counts()
        worst = self.findings[self.findings["kind"] == "shoaler"][:5]
        worst = worst[["rank", "depth", "charted_depth", "possible_flier"]].assign(
            position=[f"{point.x:.9g}, {point.y:.9g}" for point in worst.geometry]
        )
        return {
            "soundings_compared": sum(int(each.is_charted.sum()) for each in self.resurveys),
            "soundings_outside_charted_water": sum(int((~each.is_charted).sum()) for each in self.resurveys),
            "shoaler": int(counts.get("shoaler", 0)),
            "deeper": int(counts.get("deeper", 0)),
            "fliers": int(counts.get("flier", 0)),
            "worst_shoals": worst.to_dict("records"),
        }

    def picture(self) -> Any:
        from layermill.chart.figures import picture

        bounds = shapely.bounds(self._cover) + _MARGIN_MM * OUTWARD
        figure = picture(self.resurveys[0].chart, bounds=bounds)
        axes = figure.axes[0]
        for ring in shapely.get_rings(shapely.get_parts(self._cover)):
            axes.plot(*shapely.get_coordinates(ring).T, color=palette.FINDING, lw=0.6, ls="--", zorder=20)
        for kind, rows in self.on_sheet.groupby("kind"):
            x, y = shapely.get_coordinates(shapes_of(rows)).T
            size = 130 if kind == "flier" else 70
            axes.scatter(x, y, size, facecolors="none", edgecolors=_COLOURS[kind], zorder=21, label=kind)
        for shoal in self.on_sheet[self.on_sheet["kind"] == "shoaler"][:_NUMBERED].itertuples():
            text = f"  {shoal.rank}: {shoal.depth:.1f} m"
            style: dict[str, Any] = {"color": _COLOURS["shoaler"], "size": 7, "weight": "bold", "zorder": 22}
            axes.text(shoal.geometry.x, shoal.geometry.y, text, va="bottom", **style)
        if len(self.on_sheet):
            axes.legend(loc="lower right", fontsize=7).set_zorder(23)
        return figure

    def describe(self, page: Page) -> Page:
        page = super().describe(page.text(palette.NOTICE, warning=True))
        columns = ["kind", "rank", "depth", "charted_depth", "uncertainty_m", "soundings", "possible_flier"]
        listed = self.findings[:_LISTED]
        rows = listed[columns].assign(position=[f"{point.x:.9g}, {point.y:.9g}" for point in listed.geometry])
        header = [name.replace("_", " ").capitalize() for name in rows]
        return page.heading("Findings").table(
            header, rows.to_numpy(), f"{len(rows)} of {len(self.findings)}."
        )
