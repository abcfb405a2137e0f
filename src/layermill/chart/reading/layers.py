"""Soundings, contours and the rest from a GeoPackage, a Shapefile or a GeoDataFrame."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from layermill.chart.reading.conventions import Stated, interpreted
from layermill.chart.reading.surveys import survey
from layermill.chart.reading.wording import DEPTH_NAMES, Notes, column_notes, datum_in, sign_in, unit_in
from layermill.chart.s57.catalogue import DANGER_KINDS, attribute_columns
from layermill.chart.source.features import QUALITY, Features, concat_layers, layer, shapes_of
from layermill.errors import InputError, listing
from layermill.gis.files import name_of
from layermill.gis.vector.reader import find_field, layer_names, read_vector
from layermill.gis.vector.tables import column_key

log = logging.getLogger(__name__)

Layers: TypeAlias = Path | gpd.GeoDataFrame | Mapping[str, gpd.GeoDataFrame]

SCALE_TAG = "CHART_SCALE"
DATUM_TAG = "CHART_DATUM"

_ROLES = {
    "soundings": ("soundings", "sounding", "soundg"),
    "contours": ("contours", "contour", "depthcontours", "depcnt"),
    "areas": ("depthareas", "depare", "drgare"),
    "land": ("land", "lndare"),
    "dangers": ("dangers", "rocks", "obstructions", "uwtroc", "wrecks", "obstrn", "marcul"),
    "unsurveyed": ("unsurveyed", "unsare"),
}
_S57_DEPTHS = ("valdco", "valsou", "drval1")


def read_layers(source: Layers, stated: Stated) -> Features:
    """Layers are known by name. In a file with no such names, points are soundings and lines contours."""
    name = name_of(source, "the GeoDataFrame")
    frames = _frames(source, stated)
    crs = next((frame.crs for _, frame in frames if frame.crs), None)
    found: dict[str, list[gpd.GeoDataFrame]] = {role: [] for role in _ROLES}
    headings: set[str] = set()
    notes: list[tuple[str, Notes]] = []
    in_z = False
    for title, frame in frames:
        frame = frame.to_crs(crs) if frame.crs else frame
        for role, part in _by_role(title, frame, name):
            made, heading = _converted(role, title, part, stated.field, name)
            found[role].append(made)
            headings |= {heading} if heading else set()
            in_z |= role in ("soundings", "contours") and heading is None
            if heading or role in ("soundings", "contours"):
                notes.append((heading or "Z", column_notes(part, heading or "")))
    layers: dict[str, Any] = {role: concat_layers(parts) for role, parts in found.items() if parts}
    if (soundings := layers.pop("soundings", None)) is not None:
        layers["xy"] = shapely.get_coordinates(shapes_of(soundings))
        layers["depth"] = soundings["depth"].to_numpy()
        layers["quality"] = pd.DataFrame(soundings.drop(columns=["depth", "geometry"]))
    tags = _tags(source, frames[0][0])
    raw = Features(name, crs, datum=tags.get(DATUM_TAG) or None, **layers)
    if SCALE_TAG in tags:
        return interpreted(replace(raw, scale=float(tags[SCALE_TAG])), stated, positive="down", unit="m")
    if not stated.positive and any(heading.casefold() in _S57_DEPTHS for heading in headings):
        stated = replace(stated, positive="down")
    heading = _one_heading(headings, name)
    if in_z and unit_in(heading) not in (None, stated.units or "m"):
        raise InputError(
            f"{name}: its Z values may not be in the unit of '{heading}'. If they are, give `units`."
        )
    return survey(raw, stated, heading, _joint_notes(notes, stated, name))


def _tags(source: Any, title: str) -> dict[str, str]:
    return (
        (pyogrio.read_info(source, layer=title)["dataset_metadata"] or {}) if isinstance(source, Path) else {}
    )


def _one_heading(headings: set[str], name: str) -> str:
    """A heading that speaks for all layers: they must agree on unit and sign."""
    if len({(unit_in(heading), sign_in(heading)) for heading in headings}) > 1:
        raise InputError(
            f"{name}: its depth fields ({listing(sorted(headings))}) may differ in unit or sign. Rename them."
        )
    return min(headings, default="")


def _joint_notes(layers: list[tuple[str, Notes]], stated: Stated, name: str) -> Notes:
    """One layer's unit field does not speak for a layer that has none."""
    units = tuple(dict.fromkeys(unit for _, notes in layers for unit in notes.units))
    silent = any(not (notes.units or unit_in(heading)) for heading, notes in layers)
    if silent and {*map(unit_in, units)} - {None, stated.units or "m"}:
        raise InputError(
            f"{name}: only some of its layers state a unit ({listing(units)}). If all share it, give `units`."
        )
    datums = (datum for heading, notes in layers for datum in (*notes.datums, datum_in(heading)) if datum)
    return Notes(units, tuple(datums))


def _role(title: str) -> str | None:
    """Return what a layer of this name holds, or None if the name is not known."""
    return next((role for role, names in _ROLES.items() if column_key(title) in names), None)


def _frames(source: Layers, stated: Stated) -> list[tuple[str, gpd.GeoDataFrame]]:
    """Read each layer that is to be used, with its name."""
    if isinstance(source, Mapping):
        return [(title, read_vector(frame)) for title, frame in source.items()]
    if not isinstance(source, Path):
        return [("", read_vector(source))]
    titles = layer_names(source)
    known = [title for title in titles if _role(title)]
    if stated.layer or not known:
        title = stated.layer if stated.layer or len(titles) != 1 else titles[0]
        return [(str(title), read_vector(source, layer=title, encoding=stated.encoding))]
    if unknown := [title for title in titles if title not in [*known, "findings"]]:
        _check_no_depths(source, unknown)
        log.warning("%s: layers left out, their names not being known: %s.", source, listing(unknown))
    return [(title, read_vector(source, layer=title, encoding=stated.encoding)) for title in known]


def _check_no_depths(source: Path, titles: list[str]) -> None:
    """A layer with depths may hold a shoal, so it is never just left out."""
    for title in titles:
        fields = map(column_key, pyogrio.read_info(source, layer=title)["fields"])
        if any(field.startswith(("depth", "sounding")) for field in fields):
            raise InputError(
                f"{source}: layer '{title}' has depths, but no name that says what they are. "
                "Name it soundings, contours or dangers, give it as a file of its own, or remove it."
            )


def _by_role(title: str, frame: gpd.GeoDataFrame, name: str) -> list[tuple[str, gpd.GeoDataFrame]]:
    """Split a layer into its points, lines and polygons, each with the role that it plays."""
    role = _role(title)
    dimension = shapely.get_dimensions(shapes_of(frame))
    if role == "dangers":
        return [(role, frame)] if len(frame) else []
    if role == "land":
        roles = ["dangers", "dangers", "land"]
    elif role is None and (dimension == 2).any() and _field(frame, ("min_depth", "DRVAL1")) is None:
        raise InputError(
            f"{name}: its polygons have no min_depth or DRVAL1. If they are land, name them 'land'."
        )
    else:
        roles = ["soundings", "contours", "unsurveyed" if role == "unsurveyed" else "areas"]
    return [(roles[each], frame[dimension == each]) for each in np.unique(dimension)]


def _field(frame: gpd.GeoDataFrame, names: Any) -> str | None:
    """Return the first of these columns that the layer has, in any case of letters."""
    columns = {str(column).casefold(): column for column in frame.columns}
    return next((columns[name.casefold()] for name in names if name.casefold() in columns), None)


def _depth_field(frame: gpd.GeoDataFrame, field: str | None, name: str) -> str | None:
    if field and (chosen := _field(frame, [field])):
        return chosen
    fields = [column for column in frame.columns if column_key(column) in (*DEPTH_NAMES, "level", "contour")]
    if len(fields) > 1:
        raise InputError(
            f"{name}: several fields could be the depth ({listing(fields)}). Choose with `field`."
        )
    return fields[0] if fields else _field(frame, _S57_DEPTHS[:2])


def _numbers(frame: gpd.GeoDataFrame, field: str | None, name: str, *, needed: bool) -> np.ndarray:
    """Return a field as numbers. Text is refused, and so are blanks if values are `needed`."""
    if field is None:
        return np.full(len(frame), np.nan)
    values = pd.to_numeric(frame[field], errors="coerce").to_numpy(float, na_value=np.nan)
    if (wrong := ~np.isfinite(values) & (needed | frame[field].notna().to_numpy())).any():
        raise InputError(
            f"{name}: field '{field}' holds '{frame[field][wrong].iloc[0]}', not a depth. Correct it."
        )
    return values


def _converted(
    role: str, title: str, frame: gpd.GeoDataFrame, field: str | None, name: str
) -> tuple[gpd.GeoDataFrame, str | None]:
    """A layer with our own fields, and the heading that its depths had."""
    if role in ("land", "unsurveyed"):
        return layer(shapely.force_2d(shapes_of(frame))), None
    if role == "areas":
        least = _field(frame, ("min_depth", "DRVAL1")) or find_field(frame, "min_depth", name)
        most = _numbers(frame, _field(frame, ("max_depth", "DRVAL2")), name, needed=False)
        shapes = shapely.force_2d(shapes_of(frame))
        return layer(shapes, min_depth=_numbers(frame, least, name, needed=True), max_depth=most), least
    heading = _depth_field(frame, field, name)
    quality = attribute_columns(frame.drop(columns="VALSOU", errors="ignore"))
    if role == "dangers":
        kind = "islet" if _role(title) == "land" else DANGER_KINDS.get(title.upper(), "obstruction")
        depth = _numbers(frame, None if kind == "islet" else heading, name, needed=False)
        made = layer(shapely.force_2d(shapes_of(frame)), kind=frame.get("kind", kind), depth=depth, **quality)
        classes = {kind: name for name, kind in DANGER_KINDS.items()}
        made["s57_class"] = made["kind"].map(classes).fillna("OBSTRN")
        return made, heading if np.isfinite(depth).any() else None
    shapes, owner = shapely.get_parts(shapes_of(frame), return_index=True)
    shapes_z = shapely.get_z(shapes if role == "soundings" else shapely.get_point(shapes, 0))
    if heading is None and (field or np.isnan(shapes_z).any()):
        find_field(frame, field or "depth", name)
    depth = shapes_z if heading is None else _numbers(frame, heading, name, needed=True)[owner]
    kept = {column: values.to_numpy()[owner] for column, values in quality.items() if column in QUALITY}
    return layer(shapely.force_2d(shapes), depth=depth, **(kept if role == "soundings" else {})), heading
