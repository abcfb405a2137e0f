"""The records of an S-57 base cell, edition 3.1, as the ENC product specification orders them."""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.chart.s57.catalogue import (
    DATUM_COMMENT,
    DATUM_NAMES,
    FLOATING,
    LOCAL_DATUM,
    UNKNOWN,
    attribute_columns,
    attributes,
    classes,
)
from layermill.chart.s57.contents import COORDINATE_FACTOR, DEPTH_FACTOR
from layermill.chart.s57.iso8211 import END_OF_FIELD, END_OF_UNIT, Field, data_record, descriptive_record
from layermill.chart.s57.topology import Topology, build_topology
from layermill.chart.source.features import shapes_of
from layermill.chart.source.geometry import LINES, POINTS, POLYGONS

#: The classes that tile a cell, which S-57 calls group 1.
SKIN_CLASSES = ("DEPARE", "DRGARE", "LNDARE", "UNSARE", *FLOATING)

#: The producer's code. It is no office's, since the cell is not official.
AGENCY = 65_535

# Record names, by S-57 part 3, table 2.2.
_DATA_SET, _PARAMETERS, _FEATURE, _ISOLATED_NODE, _CONNECTED_NODE, _EDGE = 10, 20, 100, 110, 120, 130
_NULL = 255
_FORWARD, _REVERSE = 1, 2
_EXTERIOR, _INTERIOR, _AT_DATA_LIMIT = 1, 2, 3
_SHOWN = 2
_FIRST_VERSION = _INSERT = 1

# The navigational purpose is one more than the number of these scales that the cell's is larger than.
_PURPOSE_SCALES = (1_500_000, 350_000, 90_000, 22_000, 4000)
# Attributes that must be there, even if their value is not known.
_MANDATORY = {
    "DEPARE": ("DRVAL1", "DRVAL2"),
    "DRGARE": ("DRVAL1",),
    **dict.fromkeys(("UWTROC", "OBSTRN", "WRECKS", "MARCUL"), ("VALSOU", "WATLEV")),
}


@dataclass(frozen=True)
class Header:
    """What a cell says of itself. `height_datum` is an S-57 code."""

    name: str
    scale: float
    datum: str | None
    height_datum: int | None
    comment: str


def in_cell_order(objects: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Put meta objects first, and collections last."""
    rank = _groups(objects).map({"M": 0, "C": 2}).fillna(1)
    return objects.iloc[np.argsort(rank.to_numpy(), kind="stable")].reset_index(drop=True)


def _groups(objects: gpd.GeoDataFrame) -> pd.Series:
    return objects["s57_class"].map(lambda name: classes()[name].group)


def encode_cell(objects: gpd.GeoDataFrame, header: Header) -> bytes:
    """Return the content of a base cell that holds objects from `cell_objects`, `in_cell_order`."""
    shapes = shapely.orient_polygons(shapes_of(objects), exterior_cw=True)
    is_limit = (objects["s57_class"] == "M_COVR") & (objects["CATCOV"] == 1)
    spatial = _Spatial.of(shapes, is_limit.to_numpy())
    columns = pd.DataFrame(attribute_columns(objects), objects.index).assign(LNAM=_identifiers(objects))
    rows = [_as_texts(row) for row in _filled_values(columns)]
    is_unicode = any(_needs_unicode(row) for row in rows)
    written = set(columns["LNAM"])
    features = [
        [
            *_identity(number, name, shape, row["LNAM"]),
            *_attribute_fields(name, row, is_unicode),
            *_relation_fields(row, written),
            *spatial.pointer_fields(number),
        ]
        for number, (name, shape, row) in enumerate(zip(objects["s57_class"], shapes, rows, strict=True))
    ]
    meta, collections = (int((_groups(objects) == group).sum()) for group in "MC")
    counts = (meta, 0, len(objects) - meta - collections, collections, *spatial.counts, 0)
    records = [
        _identification(header, counts, is_unicode),
        _parameters(header),
        *spatial.records(),
        *features,
    ]
    numbered = (data_record(number, fields) for number, fields in enumerate(records, 1))
    return descriptive_record(national_is_unicode=is_unicode) + b"".join(numbered)


def _field(tag: str, *parts: bytes) -> Field:
    return tag, b"".join(parts) + END_OF_FIELD


def _text(value: str, encoding: str = "latin-1") -> bytes:
    printable = "".join(" " if letter < " " else letter for letter in value)
    return (printable + END_OF_UNIT.decode()).encode(encoding, "replace")


def _identification(header: Header, counts: tuple[int, ...], is_unicode: bool) -> list[Field]:
    purpose = 1 + sum(header.scale < scale for scale in _PURPOSE_SCALES)
    today = f"{datetime.now(UTC):%Y%m%d}".encode()
    is_new = is_enc = is_new_cell_profile = 1
    chain_node = 2
    return [
        _field(
            "DSID",
            struct.pack("<BIBB", _DATA_SET, 1, is_new, purpose),
            *map(_text, (header.name, "1", "0")),  # the first edition, without updates
            today + today + b"03.1",
            struct.pack("<B", is_enc),
            *map(_text, ("", "2.0")),
            struct.pack("<BH", is_new_cell_profile, AGENCY),
            _text(header.comment, "ascii"),
        ),
        _field("DSSI", struct.pack("<3B8I", chain_node, 1, 2 if is_unicode else 1, *counts)),
    ]


def _parameters(header: Header) -> list[Field]:
    codes = {name: code for code, name in DATUM_NAMES.items()}
    datum = codes.get((header.datum or "").removesuffix(" (chart datum)"))
    wgs_84 = 2
    metres = degrees = 1
    values = (wgs_84, header.height_datum or LOCAL_DATUM, datum or LOCAL_DATUM, round(header.scale))
    units = (metres, metres, metres, degrees, COORDINATE_FACTOR, DEPTH_FACTOR)
    comment = "" if datum else f"{DATUM_COMMENT} {header.datum or ''}"
    return [
        _field("DSPM", struct.pack("<BI3BI4B2I", _PARAMETERS, 1, *values, *units), _text(comment, "ascii"))
    ]


@dataclass(frozen=True)
class _Spatial:
    """The nodes and edges that hold all objects' shapes, and each object's pointers to them."""

    isolated: list[np.ndarray]
    topology: Topology
    pointers: list[bytes]

    @classmethod
    def of(cls, shapes: np.ndarray, is_limit: np.ndarray) -> "_Spatial":
        """`is_limit` marks the polygons whose edges are the limit of the cell's data."""
        dimension = shapely.get_dimensions(shapes)
        pointers = [b""] * len(shapes)
        isolated: dict[bytes, tuple[int, np.ndarray]] = {}  # objects in one place share a node
        for at in np.flatnonzero(dimension == POINTS):
            points = shapely.get_coordinates(shapes[at], include_z=shapes[at].has_z)
            node, _ = isolated.setdefault(points.tobytes(), (len(isolated), points))
            pointers[at] = struct.pack("<BI3B", _ISOLATED_NODE, node + 1, _NULL, _NULL, _NULL)

        polygons = np.flatnonzero(dimension == POLYGONS)
        rings, polygon = shapely.get_rings(shapes[polygons], return_index=True)
        lines = np.flatnonzero(dimension == LINES)
        owners = np.concatenate([polygons[polygon], lines])
        usages = [*np.where(np.diff(polygon, prepend=-1) > 0, _EXTERIOR, _INTERIOR), *[_NULL] * len(lines)]
        topology = build_topology(np.concatenate([rings, shapes[lines]]))
        limit = {
            edge for at, path in zip(owners, topology.paths, strict=True) if is_limit[at] for edge, _ in path
        }
        for at, usage, path in zip(owners, usages, topology.paths, strict=True):
            pointers[at] += b"".join(
                _edge_pointer(edge, forward, usage, edge in limit) for edge, forward in path
            )
        return cls([points for _, points in isolated.values()], topology, pointers)

    @property
    def counts(self) -> tuple[int, int, int]:
        return len(self.isolated), len(self.topology.nodes), len(self.topology.edges)

    def pointer_fields(self, number: int) -> list[Field]:
        return [_field("FSPT", self.pointers[number])] if self.pointers[number] else []

    def records(self) -> Iterator[list[Field]]:
        """Yield the soundings, the other isolated nodes, the connected nodes and the edges."""
        for number, points in sorted(enumerate(self.isolated), key=lambda node: -node[1].shape[1]):
            yield [_vector(_ISOLATED_NODE, number), _coordinates(points)]
        for number, xy in enumerate(self.topology.nodes):
            yield [_vector(_CONNECTED_NODE, number), _coordinates(xy[None])]
        for number, (ends, xy) in enumerate(zip(self.topology.ends, self.topology.edges, strict=True)):
            nodes = (
                struct.pack("<BI4B", _CONNECTED_NODE, node + 1, _NULL, _NULL, which_end, _NULL)
                for which_end, node in enumerate(ends, 1)
            )
            between = [_coordinates(xy[1:-1])] if len(xy) > 2 else []
            yield [_vector(_EDGE, number), _field("VRPT", *nodes), *between]


def _edge_pointer(edge: int, is_forward: bool, usage: int, is_at_limit: bool) -> bytes:
    if is_at_limit and usage == _EXTERIOR:
        usage = _AT_DATA_LIMIT
    mask = _NULL if usage == _AT_DATA_LIMIT else _SHOWN
    return struct.pack("<BI3B", _EDGE, edge + 1, _FORWARD if is_forward else _REVERSE, usage, mask)


def _vector(kind: int, number: int) -> Field:
    return _field("VRID", struct.pack("<BIHB", kind, number + 1, _FIRST_VERSION, _INSERT))


def _coordinates(points: np.ndarray) -> Field:
    """Latitude comes first."""
    has_depth = points.shape[1] == 3
    ordered = points[:, [1, 0, 2] if has_depth else [1, 0]]
    return _field("SG3D" if has_depth else "SG2D", ordered.astype("<i4").tobytes())


def _identifiers(objects: gpd.GeoDataFrame) -> list[str]:
    """Keep each object's identifier. New objects, and further parts of one, get their own."""
    own = objects.reindex(columns=["LNAM"])["LNAM"].astype("string").fillna("")
    is_kept = own.str.fullmatch("[0-9A-F]{16}") & ~own.duplicated()
    taken = set(own)
    fresh = (name for serial in range(1, 2**32) if (name := f"{AGENCY:04X}{serial:08X}0001") not in taken)
    return [name if kept else next(fresh) for name, kept in zip(own, is_kept, strict=True)]


def _packed_identifier(name: str) -> bytes:
    return struct.pack("<HIH", int(name[:4], 16), int(name[4:12], 16), int(name[12:], 16))


def _identity(number: int, name: str, shape: Any, identifier: str) -> list[Field]:
    dimension = shapely.get_dimensions(shape)
    primitive = _NULL if shape is None else dimension + 1
    group = 1 if dimension == POLYGONS and name in SKIN_CLASSES else 2
    values = (_FEATURE, number + 1, primitive, group, classes()[name].code, _FIRST_VERSION, _INSERT)
    return [_field("FRID", struct.pack("<BIBBHHB", *values)), _field("FOID", _packed_identifier(identifier))]


def _filled_values(columns: pd.DataFrame) -> list[dict[str, Any]]:
    """Return each row's values by name. Nearly all are blank, and those are left out."""
    rows: dict[Any, dict[str, Any]] = {number: {} for number in columns.index}
    for name, column in columns.items():
        for number, value in column.dropna().to_dict().items():
            rows[number][name] = value
    return list(rows.values())


def _as_texts(row: Mapping[Any, Any]) -> dict[str, str]:
    """Return an object's values as text. A name that Latin-1 cannot spell is a national one too."""
    texts = {
        name: np.format_float_positional(value, 7, trim="-") if isinstance(value, float) else str(value)
        for name, value in row.items()
    }
    for name, national in (("OBJNAM", "NOBJNM"), ("INFORM", "NINFOM")):
        if max(texts.get(name) or " ") > "\xff":
            texts.setdefault(national, texts[name])
    return texts


def _needs_unicode(row: Mapping[str, str]) -> bool:
    return any(max(text or " ") > "\xff" for text in row.values())


def _attribute_fields(name: str, row: Mapping[str, str], is_unicode: bool) -> list[Field]:
    """Return the attributes that the class may have, with the national ones in a field of their own."""
    unknown = (*_MANDATORY.get(name, ()), *row.get(UNKNOWN, "").split(","))
    values = dict.fromkeys(unknown, "") | dict(row)
    national_encoding = "utf-16-le" if is_unicode else "latin-1"
    plain = national = b""
    for acronym in sorted(classes()[name].attributes.intersection(values)):
        attribute = attributes()[acronym]
        label = struct.pack("<H", attribute.code)
        if attribute.is_national:
            national += label + _text(values[acronym], national_encoding)
        else:
            plain += label + _text(values[acronym])
    fields = [_field("ATTF", plain)] if plain else []
    return fields + (
        [("NATF", national + END_OF_FIELD.decode().encode(national_encoding))] if national else []
    )


def _relation_fields(row: Mapping[str, str], written: set[str]) -> list[Field]:
    """Point to those of an object's slaves and peers that are in the cell."""
    pairs = zip(row.get("LNAM_REFS", "").split(","), row.get("FFPT_RIND", "").split(","), strict=False)
    pointers = [
        _packed_identifier(name) + bytes([int(role)]) + END_OF_UNIT for name, role in pairs if name in written
    ]
    return [_field("FFPT", *pointers)] if pointers else []
