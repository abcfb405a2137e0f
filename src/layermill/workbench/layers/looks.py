"""How features are drawn: by the QGIS style that their file carries, or else plainly."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyogrio

from layermill.chart.render.qgis import SYMBOL_FIELD
from layermill.chart.render.symbols import SYMBOLS, Symbol
from layermill.gis.vector.styles import distinct_colours

_MOST_CLASSES = 40
_RING_PX = 30
_GPS_PENS = {"GPS": "#1f6fb4", "GPS conflict": "#d1242f"}
_PIXELS_A_MM = 3.8
_CHART_PIXELS_A_MM = 4.6  # the widest symbol then just fits in a tile's margin


@dataclass(frozen=True)
class Pen:
    """`colour` fills areas and markers and draws lines. `size` is a marker's width in screen pixels."""

    colour: str
    fill: float = 0.25
    outline: str | None = None
    width: float = 1.5
    size: float = 9.0
    rings: tuple[np.ndarray, ...] = ()  # a marker's own shape in pixels, in place of a disc
    dashes: tuple[float, float] | None = None  # in line widths
    hollow: bool = False  # a marker is a ring, through which what it marks stays legible


@dataclass(frozen=True)
class Look:
    """The pens by their name in the legend, each feature's place among them (-1 hides it), and its text."""

    pens: Mapping[str, Pen]
    kinds: np.ndarray
    texts: np.ndarray | None = None

    def hollow(self) -> "Look":
        """Return this look with rings for markers and bare outlines for areas."""
        pens = {
            name: replace(pen, fill=0, outline=pen.colour, size=_RING_PX, hollow=True, width=2)
            for name, pen in self.pens.items()
        }
        return Look(pens, self.kinds)


def depth_field(names: Iterable[Any]) -> Any:
    """Return the field that holds depths, in any letter case, or None."""
    return next(
        (name for name in names if re.fullmatch(r"depth([_ (].*)?|z", str(name), re.IGNORECASE)), None
    )


def stored_styles(path: Path) -> dict[str, str]:
    """The QML of each layer of a GeoPackage."""
    if path.suffix.lower() != ".gpkg" or "layer_styles" not in pyogrio.list_layers(path)[:, 0]:
        return {}
    table = pyogrio.read_dataframe(path, layer="layer_styles", columns=["f_table_name", "styleQML"])
    return dict(zip(table["f_table_name"], table["styleQML"], strict=True))


def look_of(features: pd.DataFrame, name: str, style: str | None, colour: str) -> Look:
    """A style beyond single symbols and categories of a field counts as none."""
    if "gps_conflict" in features and name != "inferred":
        conflicts = features["gps_conflict"].astype(str).str.lower().isin(["true", "1", "1.0"])
        return Look({text: Pen(each) for text, each in _GPS_PENS.items()}, conflicts.to_numpy(int))
    try:
        return _styled(features, name, ElementTree.fromstring(style or ""))
    except (ElementTree.ParseError, LookupError, ValueError):
        return _plain(features, name, colour)


def _plain(features: pd.DataFrame, name: str, colour: str) -> Look:
    fields = {str(field).casefold(): features[field] for field in features}
    depths = depth_field(features)
    texts = None if depths is None else _texts(features[depths])
    classes = next((fields[field] for field in ("class", "label", "status") if field in fields), None)
    if classes is None or not 0 < classes.nunique() <= _MOST_CLASSES:
        pen = Pen(colour, outline=colour, size=9 if texts is None else 0)
        return Look({name: pen}, np.zeros(len(features), int), texts)
    kinds, names = pd.factorize(classes.astype("string").fillna("no class"), sort=True)
    colours = distinct_colours(len(names))
    return Look({str(n): Pen(c, 0.5, c) for n, c in zip(names, colours, strict=True)}, kinds, texts)


def _styled(features: pd.DataFrame, name: str, root: ElementTree.Element) -> Look:
    renderer = root.findall("renderer-v2")[0]
    pens = {symbol.get("name"): _pen(symbol) for symbol in renderer.findall("symbols/symbol")}
    field = next((text.get("fieldName") for text in root.iter("text-style")), None)
    texts = _texts(features[field]) if field in features else None
    if renderer.get("attr") not in features:
        return Look({name: pens["0"]}, np.zeros(len(features), int), texts)
    values = _texts(features[renderer.get("attr")])
    if renderer.get("attr") == SYMBOL_FIELD and set(values) <= {"", *SYMBOLS}:
        return _chart_look(values, texts)
    shown = set(values)
    named = {
        c.attrib["value"]: pens[c.get("symbol")] for c in renderer.iter("category") if c.get("value") in shown
    }
    kinds = pd.Index(list(named)).get_indexer(values)
    if features[renderer.get("attr")].dtype.kind == "f":  # bare numbers would say nothing
        named = {f"{renderer.get('attr')} {value}": pen for value, pen in named.items()}
    if (kinds < 0).any():
        named, kinds = {**named, "(other)": Pen("#888888")}, np.where(kinds < 0, len(named), kinds)
    return Look(named, kinds, texts)


def _chart_look(names: np.ndarray, texts: np.ndarray | None) -> Look:
    """Draw a chart's objects from the table of chart symbols. Those without a symbol are hidden."""
    used = [name for name in SYMBOLS if name in names]
    pens = {name.replace("_", " "): _chart_pen(SYMBOLS[name]) for name in used}
    return Look(pens, pd.Index(used).get_indexer(names), texts)


def _chart_pen(symbol: Symbol) -> Pen:
    return Pen(
        colour=symbol.fill or symbol.colour,
        fill=float(symbol.fill is not None),
        outline=symbol.colour,
        width=max(symbol.width_mm * _CHART_PIXELS_A_MM, 1.0),
        rings=tuple(ring * _CHART_PIXELS_A_MM for ring in symbol.rings),
        dashes=symbol.dashes,
    )


def _pen(symbol: ElementTree.Element) -> Pen:
    options = {
        option.get("name"): option.get("value", "") for option in symbol.findall("layer/Option/Option")
    }
    colour, opacity = _colour(options.get("color") or options["line_color"])
    outline = _colour(options["outline_color"])[0] if options.get("outline_style") == "solid" else None
    width = max(float(options.get("line_width", 0)) * _PIXELS_A_MM, 1.2)
    return Pen(colour, opacity, outline, width, float(options.get("size", 2)) * _PIXELS_A_MM)


def _colour(text: str) -> tuple[str, float]:
    red, green, blue, alpha = map(int, text.split(",")[:4])
    return "#" + bytes([red, green, blue]).hex(), alpha / 255


def _texts(values: pd.Series) -> np.ndarray:
    words = values.map("{:g}".format, na_action="ignore") if values.dtype.kind == "f" else values
    return words.astype("string").fillna("").to_numpy(object)
