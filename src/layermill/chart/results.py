"""A finished chart, and its forms on disk."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from layermill.chart.audit.verdict import Audit
from layermill.chart.reading.cells import DANGER_KINDS
from layermill.chart.reading.layers import DATUM_TAG, SCALE_TAG
from layermill.chart.render import labels, palette
from layermill.chart.render.smoothing import faired
from layermill.chart.source.features import DANGER_QUALITY, QUALITY, Features, layer, shapes_of
from layermill.errors import LayermillError
from layermill.gis.files import PathLike, Provenance, check_output, writing
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer, write_layers
from layermill.report.figures import encode
from layermill.report.page import Page

SUFFIXES = (".gpkg", ".pdf", ".svg", ".png")
PNG_DPI = 300
MAX_PNG_PIXELS = 120e6


@dataclass(frozen=True)
class _Tagged(Provenance):
    """Also records what an audit needs to know of a chart."""

    chart: Features = Features()  # noqa: RUF009 (immutable)

    def tags(self) -> dict[str, str]:
        own = {
            SCALE_TAG: f"{self.chart.scale:.10g}",
            DATUM_TAG: self.chart.datum or "",
            "CHART_NOTICE": palette.NOTICE,
        }
        return super().tags() | own


@dataclass(frozen=True, repr=False)
class Chart:
    """A chart that has passed its `audit`. Each layer is a GeoDataFrame; depths are metres, positive down."""

    features: Features
    audit: Audit
    provenance: Provenance

    def _frame(self, frame: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
        return frame.reset_index(drop=True).set_crs(self.features.crs, allow_override=True)

    @cached_property
    def soundings(self) -> gpd.GeoDataFrame:
        depth, quality = self.features.depth, self.features.quality.reindex(range(len(self.features.depth)))
        text = np.array(labels.texts(depth), object)
        return self._frame(
            layer(shapely.points(self.features.xy), depth=depth, label=text, **_attributes(quality, QUALITY))
        )

    @cached_property
    def contours(self) -> gpd.GeoDataFrame:
        return self._frame(self.features.contours.assign(VALDCO=self.features.contours["depth"]))

    @cached_property
    def depth_areas(self) -> gpd.GeoDataFrame:
        areas = self.features.areas
        return self._frame(areas.assign(DRVAL1=areas["min_depth"], DRVAL2=areas["max_depth"]))

    @cached_property
    def land(self) -> gpd.GeoDataFrame:
        return self._frame(layer(shapely.get_parts(shapes_of(self.features.land))))

    @cached_property
    def dangers(self) -> gpd.GeoDataFrame:
        dangers, classes = (
            self.features.dangers,
            {kind: name for name, kind in DANGER_KINDS.items()} | {"islet": "LNDARE"},
        )
        own = {
            "kind": dangers["kind"],
            "depth": dangers["depth"],
            "s57_class": dangers["kind"].map(classes),
            "VALSOU": dangers["depth"],
        }
        return self._frame(layer(shapes_of(dangers), **own, **_attributes(dangers, DANGER_QUALITY)))

    @cached_property
    def unsurveyed(self) -> gpd.GeoDataFrame:
        return self._frame(self.features.unsurveyed)

    @property
    def findings(self) -> gpd.GeoDataFrame:
        return self.audit.findings

    @property
    def doubt(self) -> float:
        """The larger share of labels that overlap or are cut, where safety won over legibility."""
        found = self.audit.measures
        return max(found["labels_overlapping"], found["labels_cut"]) / max(found["soundings"], 1)

    def layers(self) -> dict[str, Layer]:
        """The GeoPackage's layers, from the bottom of the map to its top."""
        tints = {
            f"{depth:g}": styles.fill(tint)
            for depth, tint in palette.tints(self.features.areas["min_depth"]).items()
        }
        single = partial(styles.single, scale=self.features.scale)  # zooms like a paper chart
        level = styles.Label("depth", 6, palette.CONTOUR, along_line=True)
        return {
            "depth_areas": Layer(self.depth_areas, styles.categorised("min_depth", tints), "Polygon"),
            "unsurveyed": Layer(self.unsurveyed, styles.single(styles.fill(palette.UNSURVEYED)), "Polygon"),
            "land": Layer(self.land, styles.single(styles.fill(palette.LAND, palette.INK)), "Polygon"),
            "contours": Layer(self.contours, single(styles.line(palette.CONTOUR, 0.15), level), "LineString"),
            "dangers": Layer(
                self.dangers,
                single(styles.marker(palette.INK, 2, shape="cross"), styles.Label("depth", 6)),
                "Unknown",
            ),
            "soundings": Layer(
                self.soundings,
                single(styles.marker(palette.INK, 0), styles.Label("label", 8, italic=True)),
                "Point",
            ),
            "findings": self.audit.findings_layer(),
        }

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a GeoPackage, or a drawing true to scale as .pdf, .svg or .png."""
        path = check_output(path, SUFFIXES, overwrite=overwrite, inputs=self.provenance.inputs)
        with writing(path, self.provenance, overwrite=overwrite) as draft:
            if path.suffix.lower() == ".gpkg":
                self._write_layers(draft)
            else:
                self._draw(draft)

    def _tagged(self) -> Provenance:
        return _Tagged(self.provenance.verb, self.provenance.inputs, self.provenance.options, self.features)

    def _write_layers(self, path: Path) -> None:
        layers = self.layers()
        write_layers(path, layers, self._tagged(), overwrite=False)
        for name, audited in layers.items():
            written, depths = pyogrio.read_dataframe(path, layer=name), audited.features.filter(like="depth")
            same = (
                len(written) == len(depths)
                and shapely.equals_exact(shapes_of(written), shapes_of(audited.features)).all()
            )
            if not same or not np.array_equal(
                written[depths.columns].astype(float), depths.astype(float), equal_nan=True
            ):
                raise LayermillError(
                    f"{path.name}: layer '{name}' reads back other than it was audited, so no file is kept."
                )

    def _draw(self, path: Path) -> None:
        from layermill.chart.render.drawing import draw_sheet

        # The drawing's font has Latin, Greek and Cyrillic letters only.
        names = list(dict.fromkeys(source.name.partition(".")[0] for source in self.provenance.inputs))[:3]
        title = ", ".join(name for name in names if "" < max(name, default="") < "\u0500") or "Chart"
        figure = draw_sheet(self.audit.case.chart, self.audit.case.seabed.sheet, title)
        dpi = min(
            PNG_DPI,
            int(np.sqrt(MAX_PNG_PIXELS / figure.get_size_inches().prod())),
            int(60_000 / figure.get_size_inches().max()),
        )
        record = "; ".join(f"{name}={value}" for name, value in self._tagged().tags().items())
        figure.savefig(
            path, dpi=dpi, metadata={"Subject" if path.suffix.lower() == ".pdf" else "Description": record}
        )

    def summary(self) -> dict[str, Any]:
        seabed, audited = self.audit.case.seabed, self.audit.summary()
        del audited["vetoes_broken"]
        shown = {"datum": self.features.datum, "levels": np.unique(self.features.contours["depth"]).tolist()}
        gap = {} if seabed.max_gap_m is None else {"max_gap_m": seabed.max_gap_m}
        return {
            **audited,
            **shown,
            **gap,
            "dangers": len(self.features.dangers),
            "findings": len(self.findings),
        }

    def report(self) -> Page:
        return self.audit.report("Chart")

    def _repr_png_(self) -> bytes:
        from layermill.chart.figures import picture

        return encode(picture(faired(self.audit.case.chart)))


def _attributes(frame: pd.DataFrame, names: tuple[str, ...]) -> dict[str, Any]:
    return {
        name: frame[name].infer_objects() for name in names if name in frame and frame[name].notna().any()
    }
