"""The QGIS style of each layer of a chart. Sizes are true at the chart's scale, and zoom like paper."""

import base64
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np

from layermill.chart.render import labels, palette
from layermill.chart.render.portrayal import shows_depth, symbol_names, written_depths
from layermill.chart.render.symbols import DOTTED, SYMBOLS, Symbol
from layermill.gis.vector import styles
from layermill.gis.vector.geopackage import Layer

#: The field that names each object's entry in the table of symbols.
SYMBOL_FIELD = "symbol"

_FIGURES = styles.Label("label", 8, italic=True)
_FRAME_MM = 6.0  # the side of a square that holds any point symbol


def depth_area_style(min_depths: np.ndarray) -> str:
    """Tint each depth area by its least depth."""
    tints = palette.tints(min_depths)
    return styles.categorised("min_depth", {f"{depth:g}": styles.fill(tint) for depth, tint in tints.items()})


def plain_styles(scale: float | None) -> dict[str, str]:
    """Return the styles of the layers whose features are all drawn alike."""
    level = styles.Label("depth", 6, palette.CONTOUR, along_line=True)
    return {
        "unsurveyed": styles.single(styles.fill(palette.UNSURVEYED)),
        "land": styles.single(styles.fill(palette.LAND, palette.INK)),
        "contours": styles.single(styles.line(palette.CONTOUR, 0.15), level, scale=scale),
        "soundings": styles.single(styles.marker(palette.INK, 0), _FIGURES, scale=scale),
    }


def object_layer(objects: gpd.GeoDataFrame, scale: float | None) -> Layer:
    """Give objects the fields `symbol` and `label`, and a style that draws them from the table."""
    names = symbol_names(objects)
    depth = written_depths(objects)
    written = shows_depth(names) & ~np.isnan(depth)
    text = np.full(len(objects), "", object)
    text[written] = labels.texts(depth[written])
    return Layer(
        objects.assign(**{SYMBOL_FIELD: names, "label": text}), _object_style(names, scale), "Unknown"
    )


def _object_style(names: np.ndarray, scale: float | None) -> str:
    """QGIS opens a layer of mixed geometry as one for each type, and in each the matching symbols draw."""
    used = {"no_symbol": styles.marker(palette.INK, 0)}  # of no size, so that depths are centred
    used |= {name: _qgis_symbol(symbol) for name, symbol in SYMBOLS.items() if name in names}
    root = ElementTree.fromstring(styles.categorised(SYMBOL_FIELD, used, _FIGURES))
    for category in root.iterfind(".//category[@value='']"):
        category.set("render", "false")
    for rendering in root.iter("rendering"):  # or a limit's area keeps all contours within it unlabelled
        rendering.set("obstacle", "0")
    for layer in root.iter("layer"):
        if any(option.get("value", "").startswith("base64:") for option in layer.iter("Option")):
            layer.set("class", "SvgMarker")
    if scale is not None:
        root.set("symbologyReferenceScale", f"{scale:.0f}")
        root.findall("renderer-v2")[0].set("referencescale", f"{scale:.0f}")
    return ElementTree.tostring(root, "unicode")


def _qgis_symbol(symbol: Symbol) -> styles.Symbol:
    pattern = "solid" if symbol.dashes is None else "dot" if symbol.dashes == DOTTED else "dash"
    if symbol.dimension == 0:
        plain = styles.marker(symbol.colour, _FRAME_MM)
        own = {"name": "base64:" + base64.b64encode(_svg(symbol).encode()).decode()}
    elif symbol.dimension == 1:
        plain = styles.line(symbol.colour, symbol.width_mm)
        own = {"line_style": pattern}
    else:
        opacity = float(symbol.fill is not None)
        plain = styles.fill(
            symbol.fill or symbol.colour, symbol.colour, opacity=opacity, outline_mm=symbol.width_mm
        )
        own = {"outline_style": pattern}
    return styles.Symbol(plain.kind, {**plain.properties, **own})


def _svg(symbol: Symbol) -> str:
    path = "".join("M" + " ".join(f"{x:.2f},{-y:.2f}" for x, y in ring) + "Z" for ring in symbol.rings)
    frame = f"{-_FRAME_MM / 2:g} {-_FRAME_MM / 2:g} {_FRAME_MM:g} {_FRAME_MM:g}"
    shape = f'<path fill="{symbol.colour}" d="{path}"/>'
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{frame}">{shape}</svg>'
