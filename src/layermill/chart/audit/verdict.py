"""The audit: every veto and measure of a chart against its source."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import shapely

from layermill.chart.audit import measures
from layermill.chart.audit.comparison import Comparison, findings
from layermill.chart.audit.vetoes import VETOES
from layermill.chart.render.palette import FINDING, NOTICE
from layermill.chart.source.features import Features, layer, shapes_of, stacked
from layermill.chart.source.seabed import Seabed, on_sheet
from layermill.errors import listing
from layermill.gis.files import PathLike, Provenance, check_output
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer, write_layers
from layermill.report.figures import encode
from layermill.report.page import Page, percent


@dataclass(frozen=True, repr=False)
class Audit:
    """`findings` has a feature for each fault, with its `kind`, `detail` and whether it is a `veto`."""

    case: Comparison
    findings: gpd.GeoDataFrame
    measures: dict[str, Any]
    provenance: Provenance

    @property
    def vetoes(self) -> dict[str, int]:
        """How many times each veto is broken."""
        return {veto.__name__: int((self.findings["kind"] == veto.__name__).sum()) for veto in VETOES}

    @property
    def passed(self) -> bool:
        return not self.findings["veto"].any()

    @property
    def faults(self) -> str:
        return listing(f"{name.replace('_', ' ')} ({count})" for name, count in self.vetoes.items() if count)

    def summary(self) -> dict[str, Any]:
        return {
            "scale": round(self.case.seabed.sheet.scale),
            "passed": self.passed,
            **self.measures,
            "vetoes_broken": self.vetoes,
        }

    def findings_layer(self) -> Layer:
        """Findings as points, which one style can draw. `extent_wkt` keeps the shape of an area or line."""
        shapes = shapes_of(self.findings)
        extents = shapely.to_wkt(shapes, rounding_precision=8)
        extents[shapely.get_dimensions(shapes) == 0] = None
        points = self.findings.assign(extent_wkt=extents.astype(object)).set_geometry(
            gpd.GeoSeries(shapely.point_on_surface(shapes), crs=self.findings.crs)
        )
        symbols = {kind: styles.marker(FINDING, 1.0, shape="diamond") for kind in self.findings["kind"]}
        symbols |= {kind: styles.marker("#e00000", 2.5) for kind in self.vetoes}
        return Layer(points, styles.categorised("kind", symbols), "Point")

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        check_output(path, (".gpkg",), overwrite=overwrite, inputs=self.provenance.inputs)
        write_layers(Path(path), {"findings": self.findings_layer()}, self.provenance, overwrite=overwrite)

    def report(self, title: str = "Chart audit") -> Page:
        from layermill.chart.figures import before_and_after

        found = self.measures
        page = Page(title, self.provenance).text(NOTICE, warning=True)
        page.text(
            "No veto is broken." if self.passed else f"Vetoes are broken: {self.faults}.",
            warning=not self.passed,
        )
        page.facts(
            {
                "Scale": f"1:{self.case.seabed.sheet.scale:,.0f}",
                "Soundings": f"{found['soundings']:,} of {found['source_soundings']:,}",
                "Contour vertices": f"{found['contour_vertices']:,}",
                "Water shoaled": percent(found["water_shoaled"]),
                "Representativeness": percent(found["representativeness"]),
                "Depth assurance": percent(found["assurance"]),
                "Shoal bias (m)": found["shoal_bias_m"],
                "Coordination": percent(found["coordination"]),
                "Labels overlapping": found["labels_overlapping"],
                "Labels cut": found["labels_cut"],
            }
        )
        before, after = before_and_after(self.case, self._places_on_sheet())
        page.heading("Before").figure(
            before, "The source at the chart's scale, with its figures shrunk to fit."
        )
        page.heading("After").figure(after, "The chart. Rings mark the findings, red where a veto is broken.")
        page.heading("Vetoes").table(
            ["Veto", "Times broken"], ((name.replace("_", " "), count) for name, count in self.vetoes.items())
        )
        places = shapely.get_coordinates(shapely.point_on_surface(shapes_of(self.findings)))
        rows = [
            (kind.replace("_", " "), detail, f"{x:.8g}, {y:.8g}")
            for kind, detail, (x, y) in zip(
                self.findings["kind"][:200], self.findings["detail"], places, strict=False
            )
        ]
        return page.heading("Findings").table(
            ["Kind", "Detail", "Position"], rows, f"{len(rows)} of {len(places)}."
        )

    def _places_on_sheet(self) -> gpd.GeoDataFrame:
        sheet = self.case.seabed.sheet
        points = shapely.transform(
            shapely.point_on_surface(shapes_of(self.findings)), partial(sheet.place, crs=sheet.crs)
        )
        return layer(points, veto=self.findings["veto"])

    def _repr_png_(self) -> bytes:
        from layermill.chart.figures import picture

        return encode(picture(self.case.chart, self._places_on_sheet()))


def examine(chart: Features, seabed: Seabed, provenance: Provenance) -> Audit:
    """Audit a chart, given in its own CRS as it is or would be written."""
    placed = on_sheet(chart, seabed.sheet)
    areas = placed.areas.sort_values("min_depth", kind="stable", ignore_index=True)
    case = Comparison(replace(placed, areas=areas), seabed)
    legibility, zones = measures.Legibility(case), seabed.features.other_datums
    notes = {
        **legibility.findings(),
        "shoaler_than_its_area": findings(
            shapely.points(seabed.features.xy[seabed.silted]),
            "{:g} m is shoaler than its area in the source",
            seabed.depth[seabed.silted],
        ),
        "other_datum": findings(shapes_of(zones), "the source gives depths here from {}", zones["datum"]),
    }
    found = stacked(
        [
            *(veto(case).assign(kind=veto.__name__, veto=True) for veto in VETOES),
            *(rows.assign(kind=kind, veto=False) for kind, rows in notes.items()),
        ]
    )
    on_ground = gpd.GeoSeries(
        shapely.transform(shapes_of(found), seabed.sheet.to_ground), crs=seabed.sheet.crs
    )
    figures = {
        "soundings": len(legibility.shown),
        "source_soundings": len(seabed.depth),
        "contour_vertices": measures.contour_vertices(placed.contours, seabed.water),
        "source_contour_vertices": measures.contour_vertices(seabed.features.contours, seabed.water),
        "labels_overlapping": int(legibility.overlapping.sum()),
        "labels_cut": int(legibility.cut.sum()),
        "deepened_length_cm": measures.deepened_length_cm(case),
        "water_shoaled": measures.water_shoaled(case),
        **measures.accuracy(case),
        "coordination": legibility.coordination(),
    }
    return Audit(
        case, gpd.GeoDataFrame(found[["kind", "veto", "detail"]], geometry=on_ground), figures, provenance
    )
