"""Writing into a GeoPackage that exists: layermill's own layers go, and all else stays."""

import sqlite3
from contextlib import closing
from pathlib import Path

from layermill.errors import InputError
from layermill.gis.files import VERB_TAG
from layermill.gis.vector.sql import quoted

#: The metadata item that marks a layer as layermill's.
LAYER_TAG = "LAYERMILL_LAYER"
STYLE_TABLE = "layer_styles"

_SQLITE_HEADER = b"SQLite format 3\0"
_BOOKKEEPING_PREFIXES = ("gpkg_", "rtree_", "sqlite_", STYLE_TABLE)
#: The tables that refer to a layer, and the column in which they name it.
_REGISTERS = {
    "gpkg_geometry_columns": "table_name",
    "gpkg_data_columns": "table_name",
    "gpkg_extensions": "table_name",
    "gpkg_metadata_reference": "table_name",
    "gpkg_ogr_contents": "table_name",
    "gpkg_contents": "table_name",
    STYLE_TABLE: "f_table_name",
}


class UsersLayers:
    """What the user keeps in a GeoPackage, copied into the draft that will take its place.

    Parameters
    ----------
    path : Path
        The output. If it is not there, or holds nothing of the user's, no draft is made.
    draft : Path
        The file in which the new layers will be written.
    """

    def __init__(self, path: Path, draft: Path) -> None:
        self._path = path
        self._draft = draft
        self._names: set[str] = set()
        self._marks_layers = True
        if _is_database(path):
            try:
                self._copy()
            except sqlite3.Error as error:
                raise InputError(
                    f"{path}: its other layers cannot be kept ({error}). Close it in other programs, "
                    "or choose another name."
                ) from error

    def _copy(self) -> None:
        with closing(sqlite3.connect(self._path)) as existing:
            tables = _tables(existing)
            own = _marked_layers(existing, tables)
            # Version 0.1.0 marked the file, but not its layers.
            if _marks_only_the_file(existing, tables):
                self._marks_layers = False
                own = _styled_by_layermill(existing, tables)
            others = {name for name in tables - own if not name.startswith(_BOOKKEEPING_PREFIXES)}
            self._names = {name.casefold() for name in others}
            if not others:
                return
            with closing(sqlite3.connect(self._draft)) as copy:
                existing.backup(copy)  # with the edits that QGIS still holds in its log
                copy.execute("PRAGMA journal_mode = DELETE")
                for name in own:
                    _drop(copy, name, tables)
                copy.commit()

    def make_way_for(self, layer: str) -> None:
        """Refuse a new layer whose name one of the user's has."""
        if layer.casefold() not in self._names:
            return
        if self._marks_layers:
            raise InputError(
                f"{self._path}: has a layer '{layer}' that layermill did not write, and so does not replace. "
                "Rename that layer, or choose another file."
            )
        with closing(sqlite3.connect(self._draft)) as copy:
            _drop(copy, layer, _tables(copy))
            copy.commit()


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _tables(database: sqlite3.Connection) -> set[str]:
    return _column(database, "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")


def _column(database: sqlite3.Connection, query: str, *parameters: str) -> set[str]:
    return {value for (value,) in database.execute(query, parameters)}


def _marked_layers(database: sqlite3.Connection, tables: set[str]) -> set[str]:
    """A layer that the user has copied or renamed still has the mark, but with another layer's name."""
    if "gpkg_metadata_reference" not in tables:
        return set()
    query = (
        "SELECT table_name FROM gpkg_metadata_reference JOIN gpkg_metadata ON id = md_file_id "
        "WHERE instr(metadata, ? || lower(hex(table_name)) || '<')"
    )
    return _column(database, query, f'{LAYER_TAG}">') & tables


def layer_mark(name: str) -> dict[str, str]:
    """Return the metadata that marks a layer as layermill's. Hexadecimal needs no escaping in XML."""
    return {LAYER_TAG: name.encode().hex()}


def _marks_only_the_file(database: sqlite3.Connection, tables: set[str]) -> bool:
    """Tell whether layermill has marked the file, and none of its layers under any name."""
    texts = (
        "".join(_column(database, "SELECT metadata FROM gpkg_metadata")) if "gpkg_metadata" in tables else ""
    )
    return VERB_TAG in texts and LAYER_TAG not in texts


def _styled_by_layermill(database: sqlite3.Connection, tables: set[str]) -> set[str]:
    """QGIS gives each style that it saves a time, and layermill gives none."""
    if STYLE_TABLE not in tables:
        return set()
    return _column(database, f"SELECT f_table_name FROM {STYLE_TABLE} WHERE update_time = ''") & tables


def _drop(database: sqlite3.Connection, layer: str, tables: set[str]) -> None:
    for table in (layer, f"rtree_{layer}_geom"):
        database.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
    if "gpkg_metadata_reference" in tables:
        references = "SELECT md_file_id FROM gpkg_metadata_reference WHERE table_name = ?"
        database.execute(f"DELETE FROM gpkg_metadata WHERE id IN ({references})", [layer])
    for register in tables & _REGISTERS.keys():
        database.execute(f"DELETE FROM {register} WHERE {_REGISTERS[register]} = ?", [layer])
