"""QGIS layer styles (QML). They are built as XML elements, so users' text stays text."""

import colorsys
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

_DISTINCT = (
    *("#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#edc948", "#76b7b2", "#9c755f"),
    *("#ff9da7", "#8cd17d", "#a0cbe8", "#b6992d", "#d37295", "#499894", "#ffbe7d", "#79706e"),
)
_OTHER = "#888888"
_AROUND_POINT, _OVER_POINT, _ALONG_LINE = "012"  # QGIS's numbers for where a label goes


def distinct_colours(count: int) -> list[str]:
    """Choose `count` colours that are easy to tell apart, as ``#rrggbb``."""
    colours = list(_DISTINCT[:count])
    for index in range(count - len(colours)):
        hue = index * 0.618 % 1  # golden-section steps never come back to a hue
        brightness = 0.9 - index % 3 * 0.2
        rgb = colorsys.hsv_to_rgb(hue, 0.6, brightness)
        colours.append("#" + bytes(round(255 * part) for part in rgb).hex())
    return colours


@dataclass(frozen=True)
class Symbol:
    """How to draw a feature: `kind` is fill, line or marker, and `properties` are QGIS's own."""

    kind: str
    properties: Mapping[str, str]


def _rgba(colour: str, opacity: float = 1.0) -> str:
    return ",".join(map(str, [*bytes.fromhex(colour[1:]), round(255 * opacity)]))


def fill(colour: str, outline: str | None = None, *, opacity: float = 1.0, outline_mm: float = 0.2) -> Symbol:
    """Make a symbol for polygons.

    Parameters
    ----------
    colour : str
        The inside, as ``#rrggbb``.
    outline : str, optional
        The outline's colour. The default is no outline.
    opacity : float
        Of the inside, from 0 to 1.
    outline_mm : float
        The outline's width in millimetres.

    Returns
    -------
    Symbol
    """
    edge = {"outline_color": _rgba(outline or colour), "outline_style": "solid" if outline else "no"}
    return Symbol("fill", {"color": _rgba(colour, opacity), "outline_width": str(outline_mm), **edge})


def line(colour: str, width_mm: float = 0.3, *, dashed: bool = False) -> Symbol:
    """Make a symbol for lines, solid or `dashed`, in a ``#rrggbb`` colour."""
    pattern = "dash" if dashed else "solid"
    return Symbol("line", {"line_color": _rgba(colour), "line_width": str(width_mm), "line_style": pattern})


def marker(colour: str, size_mm: float = 2.0, *, shape: str = "circle") -> Symbol:
    """Make a symbol for points, in a ``#rrggbb`` colour. `shape` is the name of a QGIS simple marker."""
    return Symbol("marker", {"name": shape, "color": _rgba(colour), "size": str(size_mm)})


@dataclass(frozen=True)
class Label:
    """Text on each feature.

    Parameters
    ----------
    expression : str
        QGIS code, such as a field's name. It must never hold users' text.
    size_pt : float
        The font size in points.
    colour : str
        As ``#rrggbb``.
    italic : bool
        Slant the text.
    along_line : bool
        Lay the text along a line feature.
    """

    expression: str
    size_pt: float = 8.0
    colour: str = "#000000"
    italic: bool = False
    along_line: bool = False


def single(symbol: Symbol, label: Label | None = None, *, scale: float | None = None) -> str:
    """Make a style that draws every feature alike.

    Parameters
    ----------
    symbol : Symbol
        How to draw them.
    label : Label, optional
        The text on each.
    scale : float, optional
        The map scale's denominator at which sizes are true. They then zoom with the map.

    Returns
    -------
    str
        QML.
    """
    renderer = Element("renderer-v2", type="singleSymbol")
    if scale is not None:
        renderer.set("referencescale", f"{scale:.0f}")
    return _document(renderer, [symbol], label)


def categorised(field: str, symbols: Mapping[Any, Symbol], label: Label | None = None) -> str:
    """Make a style with a symbol for each value of a field, and a grey one for any other.

    Parameters
    ----------
    field : str
        The field's name.
    symbols : mapping
        Each value's `Symbol`, all of one kind.
    label : Label, optional
        The text on each feature.

    Returns
    -------
    str
        QML.
    """
    shown = [(str(value), str(value), symbol) for value, symbol in symbols.items()]
    if shown:
        greys = {grey.kind: grey for grey in (fill(_OTHER), line(_OTHER), marker(_OTHER))}
        shown.append(("", "(other)", greys[shown[0][2].kind]))
    renderer = Element("renderer-v2", type="categorizedSymbol", attr=field)
    categories = SubElement(renderer, "categories")
    for number, (value, name, _) in enumerate(shown):
        SubElement(categories, "category", value=value, label=name, symbol=str(number), render="true")
    return _document(renderer, [symbol for *_, symbol in shown], label)


def _document(renderer: Element, symbols: Sequence[Symbol], label: Label | None) -> str:
    root = Element("qgis", version="3.22.0", styleCategories="Symbology|Labeling|Rendering")
    root.set("symbologyReferenceScale", renderer.get("referencescale", "-1"))  # QGIS wants it in both places
    root.append(renderer)
    listed = SubElement(renderer, "symbols")
    for number, symbol in enumerate(symbols):
        element = SubElement(listed, "symbol", name=str(number), type=symbol.kind, alpha="1")
        layer = SubElement(element, "layer", {"class": f"Simple{symbol.kind.title()}", "enabled": "1"})
        options = SubElement(layer, "Option", type="Map")
        for name, value in symbol.properties.items():
            SubElement(options, "Option", name=name, value=value, type="QString")
    if label is not None:
        root.set("labelsEnabled", "1")
        root.append(_labelling(label, symbols[0]))
    # XML cannot hold control characters, and one would void the whole style.
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "", tostring(root, "unicode"))


def _labelling(label: Label, symbol: Symbol) -> Element:
    labelling = Element("labeling", type="simple")
    settings = SubElement(labelling, "settings")
    font = {"fontSize": str(label.size_pt), "fontItalic": str(int(label.italic)), "fontWeight": "50"}
    text = {"fieldName": label.expression, "isExpression": "1", "textColor": _rgba(label.colour)}
    SubElement(settings, "text-style", font | text, textOpacity="1")
    marker_mm = float(symbol.properties.get("size", 0))
    place = _AROUND_POINT if marker_mm else _OVER_POINT
    if label.along_line:
        place = _ALONG_LINE
    where = {"placement": place, "dist": str(marker_mm / 2), "distUnits": "MM"}
    SubElement(settings, "placement", where, quadOffset="4", placementFlags="1")
    # QGIS drops labels that collide, and a point's label may be a shoal's only depth.
    SubElement(settings, "rendering", drawLabels="1", displayAll=str(int(symbol.kind == "marker")))
    return labelling
