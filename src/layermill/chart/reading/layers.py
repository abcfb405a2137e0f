"""Soundings, contours and the rest from a GeoPackage, GeoParquet, a Shapefile or a GeoDataFrame."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from layermill.chart.reading.conventions import Stated, interpreted
from layermill.chart.reading.depth_fields import depths_of, field_named, numbers_in, uncertainty_of
from layermill.chart.reading.headings import may_be_depth, read_heading, unit_named
from layermill.chart.reading.objects import sort_objects
from layermill.chart.reading.statements import Statements, keyed_statements, settle
from layermill.chart.s57.catalogue import DANGER_KINDS, attribute_columns, base_class, classes
from layermill.chart.source.features import OBJECT_LAYERS, QUALITY, Features, concat_layers, layer, shapes_of
from layermill.chart.source.geometry import LINES, POLYGONS
from layermill.errors import InputError, listing
from layermill.gis.files import existing, name_of
from layermill.gis.ops.common_ground import MAPPED_LAYER
from layermill.gis.vector.geoparquet import read_geoparquet
from layermill.gis.vector.reader import find_field, layer_names, read_vector
from layermill.gis.vector.tables import column_key

Layers: TypeAlias = Path | gpd.GeoDataFrame | Mapping[str, gpd.GeoDataFrame]

SCALE_TAG = "CHART_SCALE"
DATUM_TAG = "CHART_DATUM"

_ROLES = {
    "soundings": ("soundings", "sounding", "soundg"),
    "contours": ("contours", "contour", "depthcontours", "depcnt"),
    "areas": ("depthareas", "depare"),
    "land": ("land", "lndare"),
    "dangers": ("dangers", "rocks", "obstructions", "uwtroc", "wrecks", "obstrn", "marcul"),
    "unsurveyed": ("unsurveyed", "unsare"),
    "objects": ("structures", "others"),
}
_BESIDE_DEPTH_AREAS = ("unsurveyed", "land", "contours", "others", "structures", "dangers", "soundings")
_NOT_SOURCES = ("findings", MAPPED_LAYER)
_S57_DEPTHS = ("valdco", "valsou", "drval1")


@dataclass
class _Gathered:
    """The layers read so far, by their names in `Features`, and what each says of its depths."""

    name: str
    stated: Stated
    layers: dict[str, list[gpd.GeoDataFrame]] = field(default_factory=dict)
    said: list[tuple[str, Statements]] = field(default_factory=list)  # the heading "" stands for Z

    def add(self, role: str, made: gpd.GeoDataFrame) -> None:
        self.layers.setdefault(role, []).append(made)

    def hear(self, frame: gpd.GeoDataFrame, heading: str) -> None:
        self.said.append((heading, keyed_statements(frame, heading)))


def read_layers(source: Layers, stated: Stated) -> Features:
    """Read vector layers, by their names. Without such names, points are soundings and lines contours."""
    name = name_of(source, "the GeoDataFrame")
    frames, left_out = _frames(source, stated)
    crs = next((frame.crs for _, frame in frames if frame.crs), None)
    tags = _tags(source, frames[0][0])
    is_ours = SCALE_TAG in tags
    gathered = _Gathered(name, replace(stated, field="depth") if is_ours else stated)
    for title, frame in frames:
        _gather(gathered, title, frame.to_crs(crs) if frame.crs else frame)
    layers: dict[str, Any] = {role: concat_layers(parts) for role, parts in gathered.layers.items()}
    if (soundings := layers.pop("soundings", None)) is not None:
        layers["xy"] = shapely.get_coordinates(shapes_of(soundings))
        layers["depth"] = soundings["depth"].to_numpy()
        layers["quality"] = pd.DataFrame(soundings.filter(QUALITY))
        layers["uncertainty"] = soundings["uncertainty"].to_numpy() if "uncertainty" in soundings else None
    raw = Features(name, crs, datum=tags.get(DATUM_TAG) or None, **layers)
    if is_ours:
        raw = replace(raw, scale=float(tags[SCALE_TAG]))
        read = interpreted(raw, stated, field="depth", positive="down", unit="m")
    else:
        read = settle(raw, stated, *_joint_statements(gathered))
    return replace(read, reading=replace(read.reading, left_out=left_out))


def _tags(source: Any, title: str) -> dict[str, str]:
    if not isinstance(source, Path):
        return {}
    if _is_parquet(source):
        return read_geoparquet(source).attrs
    return pyogrio.read_info(source, layer=title)["dataset_metadata"] or {}


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".geoparquet")


def _parquet_layers(path: Path) -> list[tuple[str, gpd.GeoDataFrame]]:
    """A chart's own file holds its depth areas. Without the files beside it, it would lack its dangers."""
    frame = read_geoparquet(path)
    if SCALE_TAG not in frame.attrs:
        return [(path.stem, read_vector(path))]
    if "min_depth" not in frame:
        raise InputError(f"{path}: is one layer of a chart. Name the chart's main file, which has the rest.")
    beside = {title: path.with_suffix(f".{title}{path.suffix}") for title in _BESIDE_DEPTH_AREAS}
    return [
        ("depth_areas", frame),
        *((title, read_geoparquet(existing(file))) for title, file in beside.items()),
    ]


def _joint_statements(gathered: _Gathered) -> tuple[str, Statements]:
    """Return a heading and statements that speak for all layers, which must agree on unit and sign."""
    name = gathered.name
    given = gathered.stated.units or "m"
    headings = {heading: read_heading(heading) for heading, _ in gathered.said if heading}
    if len({(said.unit or given, said.positive == "up") for said in headings.values()}) > 1:
        raise InputError(
            f"{name}: its depth fields ({listing(sorted(headings))}) may differ in unit or sign. Rename them."
        )
    heading = max(headings, key=lambda each: bool(headings[each].unit), default="")
    if any(not own for own, _ in gathered.said) and read_heading(heading).unit not in (None, given):
        raise InputError(
            f"{name}: its Z values may not be in the unit of '{heading}'. If they are, give `units`."
        )
    joint = sum((found for _, found in gathered.said), Statements())
    silent = any(not (found.units or read_heading(own).unit) for own, found in gathered.said)
    if silent and {*map(unit_named, joint.units)} - {None, given}:
        raise InputError(
            f"{name}: only some of its layers state a unit ({listing(joint.units)}). "
            "If all share it, give `units`."
        )
    return heading, joint + Statements(
        datums=tuple(said.datum for said in headings.values() if said.datum),
        directions=("down",) if any(each.casefold() in _S57_DEPTHS for each in headings) else (),
        prose=tuple(each for each, said in headings.items() if each != heading and not said.is_plain),
    )


def _role(title: str) -> str | None:
    """Return what a layer of this name holds, or None if the name is not known."""
    own = next((role for role, names in _ROLES.items() if column_key(title) in names), None)
    return own or ("objects" if base_class(title) in classes() else None)


def _frames(source: Layers, stated: Stated) -> tuple[list[tuple[str, gpd.GeoDataFrame]], tuple[str, ...]]:
    """Read each layer that is to be used, with its name. Also returns the names of the others."""
    if isinstance(source, Mapping):
        used = [title for title in source if title not in _NOT_SOURCES]
        return [(title, read_vector(source[title])) for title in used], ()
    if not isinstance(source, Path):
        return [("", read_vector(source))], ()
    if _is_parquet(source):
        return _parquet_layers(source), ()
    titles = [title for title in layer_names(source) if title not in _NOT_SOURCES]
    about = {} if stated.layer else {title: pyogrio.read_info(source, layer=title) for title in titles}
    known = [title for title in about if _role(title) or "s57_class" in about[title]["fields"]]
    if not known:
        title = stated.layer if stated.layer or len(titles) != 1 else titles[0]
        return [(str(title), read_vector(source, layer=title, encoding=stated.encoding))], ()
    unknown = tuple(title for title in titles if title not in known)
    for title in unknown:  # a layer with depths may hold a shoal, so it is never just left out
        if any(map(may_be_depth, about[title]["fields"])) or str(about[title]["geometry_type"]).endswith("Z"):
            raise InputError(
                f"{source}: layer '{title}' has depths, but no name that says what they are. "
                "Name it soundings, contours or dangers, give it as a file of its own, or remove it."
            )
    return [(title, read_vector(source, layer=title, encoding=stated.encoding)) for title in known], unknown


def _gather(gathered: _Gathered, title: str, frame: gpd.GeoDataFrame) -> None:
    """Add a layer's points, lines and polygons, each in the role that it plays."""
    role = _role(title) or ("objects" if "s57_class" in frame else None)
    if frame.empty:
        return
    if role in ("objects", "dangers"):
        gather = _gather_objects if role == "objects" else _gather_dangers
        gather(gathered, title, frame)
        return
    is_polygon = shapely.get_dimensions(shapes_of(frame)) == POLYGONS
    rest = frame[~is_polygon]
    if is_polygon.any():
        _gather_polygons(gathered, role, frame[is_polygon])
    if role == "land" and len(rest):
        gathered.add("dangers", layer(_flat(rest), kind="islet", depth=np.nan, s57_class="LNDARE"))
    elif len(rest):
        for _, part in rest.groupby(shapely.get_dimensions(shapes_of(rest))):
            _gather_depths(gathered, part)


def _flat(frame: gpd.GeoDataFrame) -> np.ndarray:
    return shapely.force_2d(shapes_of(frame))


def _attributes(frame: gpd.GeoDataFrame) -> dict[str, Any]:
    """Return a layer's S-57 attributes in the form that a cell gives them."""
    columns = attribute_columns(frame).items()
    return {
        name: values.astype(float if values.dtype == "Int64" else values.dtype) for name, values in columns
    }


def _gather_objects(gathered: _Gathered, title: str, frame: gpd.GeoDataFrame) -> None:
    """Add S-57 objects. A chart's own depth areas and land already allow for those that it lists."""
    is_listed = "s57_class" in frame
    if not is_listed and base_class(title) not in classes():
        raise InputError(
            f"{gathered.name}: layer '{title}' has no field s57_class to say what it holds. "
            "Add one, such as SLCONS for a pier, or name the layer dangers."
        )
    objects = layer(_flat(frame), s57_class=frame.get("s57_class", base_class(title)), **_attributes(frame))
    if unknown := set(objects["s57_class"]) - set(classes()):
        raise InputError(f"{gathered.name}: {listing(unknown)} in '{title}' is no S-57 class. Correct it.")
    for role, made in sort_objects(objects).items():
        if role in OBJECT_LAYERS or not is_listed:
            gathered.add(role, made)


def _gather_dangers(gathered: _Gathered, title: str, frame: gpd.GeoDataFrame) -> None:
    depth, heading = depths_of(frame, gathered.stated.field, gathered.name, needed=False)
    kind = frame.get("kind", "rock" if title == "rocks" else DANGER_KINDS.get(title.upper(), "obstruction"))
    made = layer(_flat(frame), kind=kind, depth=depth, **_attributes(frame)).drop(
        columns="VALSOU", errors="ignore"
    )
    implied = made["kind"].map({kind: name for name, kind in DANGER_KINDS.items()}).fillna("OBSTRN")
    own = frame.reset_index(drop=True).get("s57_class", implied)
    gathered.add("dangers", made.assign(s57_class=own.where(own.notna(), implied)))
    if np.isfinite(depth).any():
        gathered.hear(frame, heading)


def _gather_polygons(gathered: _Gathered, role: str | None, frame: gpd.GeoDataFrame) -> None:
    name = gathered.name
    if role in ("land", "unsurveyed"):
        gathered.add(role, layer(_flat(frame), **_attributes(frame.filter(["OBJNAM", "NOBJNM"]))))
        return
    least = field_named(frame, "min_depth", "DRVAL1")
    if role is None and least is None:
        raise InputError(
            f"{name}: its polygons have no min_depth or DRVAL1. If they are land, name them 'land'."
        )
    least = least or find_field(frame, "min_depth", name)
    most = numbers_in(frame, field_named(frame, "max_depth", "DRVAL2"), name, needed=False)
    gathered.add("areas", layer(_flat(frame), min_depth=numbers_in(frame, least, name), max_depth=most))
    gathered.hear(frame, "DRVAL1" if least.casefold() == "drval1" else least)


def _gather_depths(gathered: _Gathered, frame: gpd.GeoDataFrame) -> None:
    """Add points as soundings, and lines as contours. Where Z varies along them, lines are ship's tracks."""
    depth, heading = depths_of(frame, gathered.stated.field, gathered.name)
    gathered.hear(frame, heading)
    parts, row = shapely.get_parts(shapes_of(frame), return_index=True)
    xyz, part = shapely.get_coordinates(parts, include_z=True, return_index=True)
    first_z = xyz[np.searchsorted(part, np.arange(len(parts))), 2]
    is_level = bool(heading) or np.allclose(xyz[:, 2], first_z[part], rtol=0, atol=1e-3)
    if shapely.get_dimensions(parts[0]) == LINES and is_level:
        gathered.add("contours", layer(shapely.force_2d(parts), depth=depth[row] if heading else first_z))
        return
    row = row[part]
    columns = {name: values.to_numpy()[row] for name, values in _attributes(frame.filter(QUALITY)).items()}
    if gathered.stated.with_uncertainty and (uncertainty := uncertainty_of(frame)) is not None:
        columns["uncertainty"] = uncertainty[row]
    depth = depth[row] if heading else xyz[:, 2]
    gathered.add("soundings", layer(shapely.points(xyz[:, :2]), depth=depth, **columns))
