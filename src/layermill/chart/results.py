"""What the verbs return: a chart, and its audit."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Self

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from layermill import __version__
from layermill.chart.audit.checks import check_chart
from layermill.chart.audit.comparison import Comparison
from layermill.chart.audit.measures import explain_shortfall
from layermill.chart.audit.vetoes import VETOES
from layermill.chart.export import write_cell
from layermill.chart.reading.layers import DATUM_TAG, SCALE_TAG
from layermill.chart.render import labels, palette, qgis
from layermill.chart.s57.catalogue import DANGER_KINDS, attribute_columns
from layermill.chart.source.features import Features, layer, shapes_of
from layermill.chart.source.geometry import inner_points, polygon_at
from layermill.chart.source.seabed import Seabed
from layermill.errors import LayermillError, listing
from layermill.gis.files import Provenance, writing
from layermill.gis.ops.common_ground import MAPPED_LAYER, mapped_layer
from layermill.gis.parallel.pool import using_threads
from layermill.gis.parallel.runner import Runner
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer, place_written, write_layers
from layermill.gis.vector.geoparquet import write_geoparquet
from layermill.report.page import Page, percent
from layermill.report.result import Result

PNG_DPI = 300
MAX_PNG_PIXELS = 120e6
MAX_PNG_SIDE_PX = 60_000  # matplotlib draws none larger than 2**16

_FINDINGS_IN_A_REPORT = 200


@dataclass(frozen=True)
class _Tagged(Provenance):
    """Also records what an audit needs to know of a chart."""

    chart: Features = field(kw_only=True)

    def tags(self) -> dict[str, str]:
        own = {
            SCALE_TAG: f"{self.chart.scale:.10g}",
            DATUM_TAG: self.chart.datum or "",
            "CHART_NOTICE": palette.NOTICE,
        }
        return super().tags() | own


@dataclass(frozen=True, repr=False)
class Audit(Result):
    """A chart checked against its source. `save` writes the findings as a GeoPackage.

    Attributes
    ----------
    comparison : Comparison
        The chart laid over its source, on the sheet.
    findings : GeoDataFrame
        A feature for each fault, with its `kind`, its `detail` and whether it breaks a `veto`.
    measures : dict
        How true and how legible the chart is, such as its `assurance` and `labels_cut`.
    provenance : Provenance
        What it was made from.
    """

    title: ClassVar[str] = "Chart audit"
    forms: ClassVar[tuple[str, ...]] = (".gpkg",)

    comparison: Comparison
    findings: gpd.GeoDataFrame
    measures: dict[str, Any]
    provenance: Provenance

    @classmethod
    def of(cls, chart: Features, seabed: Seabed, provenance: Provenance) -> Self:
        """Audit a chart, given in its own CRS as it is or would be written."""
        return cls(*check_chart(chart, seabed), provenance)

    @property
    def vetoes(self) -> dict[str, int]:
        """How many times each veto is broken."""
        return {veto.__name__: int((self.findings["kind"] == veto.__name__).sum()) for veto in VETOES}

    @property
    def passed(self) -> bool:
        """Whether no veto is broken."""
        return not self.findings["veto"].any()

    @property
    def faults(self) -> str:
        """The broken vetoes and their counts, in words."""
        return listing(f"{name.replace('_', ' ')} ({count})" for name, count in self.vetoes.items() if count)

    def headline(self) -> dict[str, Any]:
        return {
            "scale": round(self.comparison.seabed.sheet.scale),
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
        symbols = {
            kind: styles.marker(palette.FINDING, 1.0, shape="diamond") for kind in self.findings["kind"]
        }
        symbols |= {kind: styles.marker(palette.VETO, 2.5) for kind in self.vetoes}
        return Layer(points, styles.categorised("kind", symbols), "Point")

    def layers(self) -> dict[str, Layer]:
        comparison = self.comparison
        return {
            MAPPED_LAYER: mapped_layer(comparison.seabed.sheet.series([comparison.extent])),
            "findings": self.findings_layer(),
        }

    def describe(self, page: Page) -> Page:
        from layermill.chart.figures import before_and_after

        found = self.measures
        page.text(palette.NOTICE, warning=True)
        page.text(
            "No veto is broken." if self.passed else f"Vetoes are broken: {self.faults}.",
            warning=not self.passed,
        )
        page.facts(
            {
                "Scale": f"1:{self.comparison.seabed.sheet.scale:,.0f}",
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
        before, after = before_and_after(self.comparison, self._places_on_sheet())
        page.heading("Before").figure(
            before, "The source at the chart's scale, with its figures shrunk to fit."
        )
        page.heading("After").figure(after, "The chart. Rings mark the findings, red where a veto is broken.")
        page.heading("Vetoes").table(
            ["Veto", "Times broken"], ((name.replace("_", " "), count) for name, count in self.vetoes.items())
        )
        listed = self.findings[:_FINDINGS_IN_A_REPORT]
        positions = [f"{x:.8g}, {y:.8g}" for x, y in inner_points(shapes_of(listed))]
        kinds = [kind.replace("_", " ") for kind in listed["kind"]]
        rows = list(zip(kinds, listed["detail"], positions, strict=True))
        page.heading("Findings")
        return page.table(["Kind", "Detail", "Position"], rows, f"{len(rows)} of {len(self.findings)}.")

    def _places_on_sheet(self) -> gpd.GeoDataFrame:
        sheet = self.comparison.seabed.sheet
        points = shapely.transform(
            shapely.point_on_surface(shapes_of(self.findings)), partial(sheet.from_ground, crs=sheet.crs)
        )
        return layer(points, veto=self.findings["veto"])

    def picture(self) -> Any:
        from layermill.chart.figures import picture

        return picture(self.comparison.chart, self._places_on_sheet())


@dataclass(frozen=True, repr=False)
class Chart(Result):
    """A chart that has passed its audit. Depths are metres, positive down.

    `save` writes a GeoPackage, GeoParquet, an S-57 cell (.000), or a drawing to scale (.pdf, .svg or .png).

    Attributes
    ----------
    soundings, contours, depth_areas, land, dangers, structures, others, unsurveyed, findings : GeoDataFrame
        The layers, in the first source's CRS.
    audit : Audit
        Its check against the source.
    provenance : Provenance
        What it was made from.
    jobs : int or None
        The most threads that saving uses.
    """

    title: ClassVar[str] = "Chart"
    forms: ClassVar[tuple[str, ...]] = (".gpkg", ".000", ".pdf", ".svg", ".png")

    features: Features
    audit: Audit
    provenance: Provenance
    jobs: int | None = None

    def _frame(self, frame: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
        return frame.reset_index(drop=True).set_crs(self.features.crs, allow_override=True)

    @cached_property
    def soundings(self) -> gpd.GeoDataFrame:
        """The chosen soundings: points with `depth` in metres, positive down."""
        depth = self.features.depth
        quality = self.features.quality.reindex(range(len(depth)))
        text = np.array(labels.texts(depth), object)
        points = layer(shapely.points(self.features.xy), depth=depth, label=text)
        return self._frame(points.assign(**attribute_columns(quality)))

    @cached_property
    def contours(self) -> gpd.GeoDataFrame:
        """The depth contours: lines with `depth` in metres."""
        return self._frame(self.features.contours.assign(VALDCO=self.features.contours["depth"]))

    @cached_property
    def depth_areas(self) -> gpd.GeoDataFrame:
        """Polygons with `min_depth` and `max_depth` in metres."""
        areas = self.features.areas
        return self._frame(areas.assign(DRVAL1=areas["min_depth"], DRVAL2=areas["max_depth"]))

    @cached_property
    def land(self) -> gpd.GeoDataFrame:
        """The land's polygons."""
        parts = shapely.get_parts(shapes_of(self.features.land))
        seabed = self.audit.comparison.seabed
        named = seabed.features.land.filter(["OBJNAM", "NOBJNM", "geometry"])
        named = named[named.drop(columns="geometry").notna().any(axis=1)]
        named = named.iloc[np.argsort(-shapely.area(shapes_of(named)))]  # where islands merge, the largest
        part = polygon_at(parts, seabed.sheet.to_ground(inner_points(shapes_of(named))))
        names = pd.DataFrame(attribute_columns(named)).set_axis(part) if len(named) else pd.DataFrame()
        return self._frame(layer(parts).join(names[~names.index.duplicated()]))

    @cached_property
    def dangers(self) -> gpd.GeoDataFrame:
        """Rocks, wrecks and obstructions, with their `kind` and any `depth` in metres."""
        dangers = self.features.dangers
        classes = {kind: name for name, kind in DANGER_KINDS.items()}
        own = dangers.reindex(columns=["s57_class"])["s57_class"]
        named = own.where(own.notna(), dangers["kind"].map(classes).fillna("OBSTRN"))
        shown = self._objects(dangers.assign(s57_class=named), "kind", "depth")
        return shown.assign(VALSOU=shown["depth"])

    @cached_property
    def structures(self) -> gpd.GeoDataFrame:
        """Whatever else stands or floats in the water, with its `kind`."""
        return self._objects(self.features.structures, "kind")

    @cached_property
    def others(self) -> gpd.GeoDataFrame:
        """Every other object of the source, with its `s57_class` and attributes."""
        return self._objects(self.features.others)

    def _objects(self, objects: gpd.GeoDataFrame, *own: str) -> gpd.GeoDataFrame:
        """Return S-57 objects with the columns `own`, their class and the attributes in use."""
        columns = {name: objects[name] for name in (*own, "s57_class")} | attribute_columns(objects)
        return self._frame(gpd.GeoDataFrame(columns, geometry=objects.geometry))

    @cached_property
    def unsurveyed(self) -> gpd.GeoDataFrame:
        """The water whose depth no source gives."""
        return self._frame(self.features.unsurveyed)

    @property
    def findings(self) -> gpd.GeoDataFrame:
        """What the audit found."""
        return self.audit.findings

    @property
    def doubt(self) -> float:
        """The larger share of labels that overlap or are cut, where safety won over legibility."""
        found = self.audit.measures
        return max(found["labels_overlapping"], found["labels_cut"]) / max(found["soundings"], 1)

    def layers(self) -> dict[str, Layer]:
        """The GeoPackage's layers, from the bottom of the map to its top."""
        scale = self.features.scale
        plain = qgis.plain_styles(scale)
        tints = qgis.depth_area_style(self.features.areas["min_depth"].to_numpy())
        return {
            "depth_areas": Layer(self.depth_areas, tints, "Polygon"),
            "unsurveyed": Layer(self.unsurveyed, plain["unsurveyed"], "Polygon"),
            "land": Layer(self.land, plain["land"], "Polygon"),
            "contours": Layer(self.contours, plain["contours"], "LineString"),
            "others": qgis.object_layer(self.others, scale),
            "structures": qgis.object_layer(self.structures, scale),
            "dangers": qgis.object_layer(self.dangers, scale),
            "soundings": Layer(self.soundings, plain["soundings"], "Point"),
            **self.audit.layers(),
        }

    def write(self, path: Path, overwrite: bool) -> None:
        if path.suffix.lower() == ".parquet":
            frames = {name: [each.features] for name, each in self.layers().items()}
            write_geoparquet(path, frames, self._tagged(), overwrite=overwrite)
            return
        with writing(path, self.provenance, overwrite=overwrite) as draft:
            match path.suffix.lower():
                case ".gpkg":
                    place_written(self._checked_layers(draft.with_name(f"checked-{draft.name}")), path, draft)
                case ".000":
                    comment = f"{palette.NOTICE} Made by layermill {__version__} from {self._sheet_title()}."
                    chart = replace(self.features, land=self.land.set_crs(None, allow_override=True))
                    with using_threads(Runner(self.jobs)):
                        write_cell(draft, chart, self.audit.comparison.seabed, comment)
                case _:
                    self._draw(draft)

    def _tagged(self) -> Provenance:
        return _Tagged(**vars(self.provenance), chart=self.features)

    def _checked_layers(self, path: Path) -> bytes:
        """Return a GeoPackage of the layers, once it has read back from `path` as it was audited."""
        layers = self.layers()
        write_layers(path, layers, self._tagged(), overwrite=False)
        for name, audited in layers.items():
            if not _reads_back(path, name, audited.features):
                raise LayermillError(
                    f"Layer '{name}' reads back other than it was audited, so no file is kept."
                )
        content = path.read_bytes()
        path.unlink()
        return content

    def _draw(self, path: Path) -> None:
        from layermill.chart.render.page import draw_sheet

        comparison = self.audit.comparison
        figure = draw_sheet(comparison.chart, comparison.seabed.sheet, self._sheet_title())
        size_in = figure.get_size_inches()
        dpi = int(min(PNG_DPI, np.sqrt(MAX_PNG_PIXELS / size_in.prod()), MAX_PNG_SIDE_PX / size_in.max()))
        record = "; ".join(f"{name}={value}" for name, value in self._tagged().tags().items())
        key = "Subject" if path.suffix.lower() == ".pdf" else "Description"
        figure.savefig(path, dpi=dpi, metadata={key: record})

    def _sheet_title(self) -> str:
        """Name the first three sources. The drawing's font has Latin, Greek and Cyrillic letters only."""
        aids = Provenance.of("", **(dict(self.provenance.options) | {"supersede": None})).inputs
        sources = (path for path in self.provenance.inputs if path not in aids)
        names = list(dict.fromkeys(source.name.partition(".")[0] for source in sources))
        printable = [name for name in names[:3] if name and max(name) < "\u0500"]
        return ", ".join(printable) or "Chart"

    def headline(self) -> dict[str, Any]:
        seabed = self.audit.comparison.seabed
        audited = self.audit.headline()
        del audited["vetoes_broken"]
        shown = {"datum": self.features.datum, "levels": np.unique(self.features.contours["depth"]).tolist()}
        gap = {} if seabed.max_gap_m is None else {"max_gap_m": seabed.max_gap_m}
        return {
            **audited,
            **shown,
            **gap,
            **self._shortfall,
            "assumed": self._assumed,
            "unsurveyed_share": self._unsurveyed_share,
            "dangers": len(self.features.dangers),
            "structures": len(self.features.structures),
            "other_objects": len(self.features.others),
            "findings": len(self.findings),
        }

    @property
    def _assumed(self) -> str:
        """What any source left unsaid of its depths. As one text, it also reaches a batch's summary."""
        readings = self.provenance.notes.get("depths_read", [])
        return ", ".join(dict.fromkeys(what for reading in readings for what in reading["assumed"]))

    @property
    def _unsurveyed_share(self) -> float:
        """The share of the chart's water whose depth no source gives."""
        unsurveyed = shapely.area(shapes_of(self.features.unsurveyed)).sum()
        water = unsurveyed + shapely.area(shapes_of(self.features.areas)).sum()
        return float(unsurveyed / water) if water else 0.0

    @cached_property
    def _shortfall(self) -> dict[str, str]:
        """Why the assurance that was asked for is not reached, if it is not."""
        asked = float(self.provenance.options.get("assurance", 0))
        reached = self.audit.measures["assurance"]
        if not reached < asked:
            return {}
        return {"assurance_shortfall": explain_shortfall(self.audit.comparison, asked, reached)}

    def describe(self, page: Page) -> Page:
        for reason in self._shortfall.values():
            page.text(reason)
        return self.audit.describe(page)

    def picture(self) -> Any:
        from layermill.chart.figures import picture

        return picture(self.audit.comparison.chart)


def _reads_back(path: Path, name: str, audited: gpd.GeoDataFrame) -> bool:
    """Tell whether a file's layer has exactly the audited shapes and depths."""
    columns = [column for column in audited.columns if "depth" in column]
    _, _, shapes, depths = pyogrio.raw.read(path, layer=name, columns=columns)
    if (
        len(shapes) != len(audited)
        or not shapely.equals_exact(shapely.from_wkb(shapes), shapes_of(audited)).all()
    ):
        return False
    return all(
        np.array_equal(written.astype(float), audited[column].to_numpy(float), equal_nan=True)
        for column, written in zip(columns, depths, strict=True)
    )
