"""Which symbol of the table each object gets, and which depth is written on it."""

from collections.abc import Mapping
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.chart.render.symbols import LEGENDS, SYMBOLS
from layermill.chart.s57.catalogue import DANGER_KINDS, STRUCTURE_KINDS, base_class
from layermill.chart.source.features import shapes_of
from layermill.chart.source.geometry import POINTS

_FORMS = ("", "_line", "_area")

# S-57's codes: water levels (WATLEV), then categories of wreck, obstruction and mooring, shapes and colours.
_DRY = (1, 2)
_COVERS = 4
_AWASH = 5
_SUBMERGED = 3
_HARMLESS_WRECK = 1
_SHOWING_WRECKS = (4, 5)
_FOUL_GROUND = 7
_MOORING_BUOY = 7
_BUOY_FORMS = {1: "conical", 2: "can"}
_COLOURS = {"3": "red", "4": "green", "6": "yellow"}

_CLASSES = {
    "limit": "ACHARE CTNARE DMPGRD MIPARE PRCARE RESARE SPLARE TSEZNE TSELNE TSSBND",
    "cable_or_pipeline": "CBLARE CBLSUB PIPARE PIPSOL",
    "fairway": "DWRTCL DWRTPT FAIRWY NAVLNE RECTRC",
    "overhead": "CBLOHD CONVYR PIPOHD",
    "bridge": "BRIDGE",
    "dredged": "DRGARE",
    "landmark": "LNDMRK",
    "light": "LIGHTS",
    "black_pillar_buoy": "LITFLT LITVES",
}
_SYMBOL_OF_CLASS = {acronym: name for name, acronyms in _CLASSES.items() for acronym in acronyms.split()}
_ATTRIBUTES = ("s57_class", "kind", "WATLEV", "CATWRK", "CATOBS", "CATMOR", "BOYSHP", "COLOUR")


def symbol_names(objects: gpd.GeoDataFrame) -> np.ndarray:
    """Name each object's entry in `SYMBOLS`.

    Parameters
    ----------
    objects : GeoDataFrame
        Dangers, structures or others, with their `s57_class` or `kind` and any S-57 attributes.

    Returns
    -------
    ndarray
        The names. One is empty where the object is not drawn, such as a zone of survey quality.
    """
    table = pd.DataFrame(objects).reindex(columns=_ATTRIBUTES).assign(depth=written_depths(objects))
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    dimensions = shapely.get_dimensions(shapes_of(objects))
    names = [
        _name(row, dimension) if dimension >= 0 else ""
        for row, dimension in zip(rows, dimensions, strict=True)
    ]
    return np.array([name if name in SYMBOLS else "" for name in names], object)


def written_depths(objects: gpd.GeoDataFrame) -> np.ndarray:
    """Return each danger's depth and each dredged area's, and NaN for the other objects."""
    table = pd.DataFrame(objects).reindex(columns=["s57_class", "depth", "VALSOU", "DRVAL1"])
    dredged = table["DRVAL1"].where(table["s57_class"] == "DRGARE").astype(float)
    return table["depth"].astype(float).fillna(table["VALSOU"].astype(float)).fillna(dredged).to_numpy()


def shows_depth(names: np.ndarray) -> np.ndarray:
    """Tell which symbols go with a depth, if one is known. That of a rock awash says it already."""
    return np.isin(names, [*LEGENDS, "danger_line", "danger_area", "marine_farm_area", "dredged_area"])


def _name(row: Mapping[Any, Any], dimension: int) -> str:
    acronym = base_class(row["s57_class"] or "")
    kind = row["kind"] or DANGER_KINDS.get(acronym) or STRUCTURE_KINDS.get(acronym)
    if kind in ("islet", "marine_farm"):
        return kind + _FORMS[dimension]
    if kind is not None and kind not in (*STRUCTURE_KINDS.values(), "drying"):
        return _point_danger(kind, row) if dimension == POINTS else "danger" + _FORMS[dimension]
    if kind is not None:
        return _structure(kind, row, dimension)
    if acronym.startswith(("BOY", "BCN")):
        colour = _COLOURS.get(str(row["COLOUR"]).split(",")[0], "black")
        form = _BUOY_FORMS.get(row["BOYSHP"], "pillar")
        return f"{colour}_beacon" if acronym.startswith("BCN") else f"{colour}_{form}_buoy"
    return _SYMBOL_OF_CLASS.get(acronym, "") + _FORMS[dimension]


def _point_danger(kind: str, row: Mapping[Any, Any]) -> str:
    level = row["WATLEV"]
    depth = row["depth"]
    if kind == "rock" and (depth == 0 or (depth is None and level == _AWASH)):
        return "rock_awash"
    if depth is not None:
        return f"sounded_{kind}" if kind in ("rock", "wreck") else "sounded_obstruction"
    if kind == "rock":
        return "islet" if level in _DRY else "drying_rock" if level == _COVERS else "submerged_rock"
    if kind == "wreck":
        if level in (*_DRY, _COVERS, _AWASH) or row["CATWRK"] in _SHOWING_WRECKS:
            return "visible_wreck"
        return "sunken_wreck" if row["CATWRK"] == _HARMLESS_WRECK else "dangerous_wreck"
    return "foul_ground" if row["CATOBS"] == _FOUL_GROUND else "obstruction"


def _structure(kind: str, row: Mapping[Any, Any], dimension: int) -> str:
    if dimension != POINTS:
        is_open = kind in ("fishing_facility", "log_pond", "oil_barrier", "drying")
        covers = is_open or row["WATLEV"] in (_SUBMERGED, _COVERS, _AWASH)
        return ("covering_structure" if covers else "structure") + _FORMS[dimension]
    if kind == "mooring":
        return "mooring_buoy" if row["CATMOR"] == _MOORING_BUOY else "dolphin"
    return {"platform": "platform", "pile": "pile", "hulk": "visible_wreck"}.get(kind, "dolphin")
