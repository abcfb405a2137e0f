"""The one vector writer."""

import sqlite3
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import pyogrio

from layermill.errors import one_line
from layermill.gis.files import PathLike, Provenance, writing
from layermill.gis.vector.overwriting import STYLE_TABLE, UsersLayers, layer_mark
from layermill.gis.vector.packed import BulkTable, PackedFeatures
from layermill.gis.vector.reader import GDAL_ERRORS


@dataclass(frozen=True)
class Layer:
    """A vector layer to write.

    Parameters
    ----------
    features : GeoDataFrame
        Its shapes and fields.
    style : str, optional
        How QGIS draws it, as QML from `styles`.
    kind : str, optional
        Its geometry type, such as ``'Polygon'``, which an empty layer cannot show.
    """

    features: gpd.GeoDataFrame
    style: str | None = None
    kind: str | None = None


@dataclass(frozen=True)
class PackedLayer:
    """A batch of a `Layer` that is ready to be written in bulk."""

    packed: PackedFeatures
    style: str | None
    kind: str

    @property
    def features(self) -> gpd.GeoDataFrame:
        """Its shapes and fields."""
        return self.packed.frame().reset_index(drop=True)


Parts = Iterable[tuple[str, Layer | PackedLayer]]


def write_layers(
    path: PathLike, layers: Mapping[str, Layer] | Parts, provenance: Provenance, *, overwrite: bool
) -> None:
    """Write a GeoPackage whose layers open styled in QGIS.

    Parameters
    ----------
    path : path
        The file to write.
    layers : mapping, or iterable of (str, Layer)
        The layers by name. Pairs are streamed, and a name that comes again adds features to its layer.
    provenance : Provenance
        The call to record in the file.
    overwrite : bool
        Whether an existing file may be written into. Its layers from layermill go, and the user's stay.
    """
    with writing(path, provenance, overwrite=overwrite) as draft:
        _write_all(draft, UsersLayers(Path(path), draft), layers, provenance.tags())


def place_written(content: bytes, path: Path, draft: Path) -> None:
    """Make a draft of `path` from the bytes that `write_layers` wrote, keeping the user's layers."""
    kept = UsersLayers(path, draft)
    if not draft.exists():
        draft.write_bytes(content)
        return
    with _as_file(content) as written:
        tags = pyogrio.read_info(written, layer=0)["dataset_metadata"]
    _write_all(draft, kept, written_layers(content), tags)


@contextmanager
def _as_file(content: bytes) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="layermill-") as folder:
        path = Path(folder, "layers.gpkg")  # GDAL wants the extension
        path.write_bytes(content)
        yield path


def _write_all(
    draft: Path, kept: UsersLayers, layers: Mapping[str, Layer] | Parts, tags: dict[str, str]
) -> None:
    styles: dict[str, str | None] = {}
    in_bulk: dict[str, BulkTable] = {}
    for name, layer in layers.items() if isinstance(layers, Mapping) else layers:
        if name not in styles:
            kept.make_way_for(name)
            _create(draft, name, layer, tags)
            styles[name] = layer.style
        elif isinstance(layer, Layer):
            _write(layer.features, draft, name, geometry_type=layer.kind, append=True)
        if isinstance(layer, PackedLayer):
            if name not in in_bulk:
                in_bulk[name] = BulkTable(draft, name)
            in_bulk[name].extend(layer.packed)
    for table in in_bulk.values():
        table.finish()
    if rows := [_style_row(name, style) for name, style in styles.items() if style]:
        _write(pd.DataFrame(rows), draft, STYLE_TABLE, append=True)
    _check_indexes(draft, styles)


def _create(draft: Path, name: str, layer: Layer | PackedLayer, tags: dict[str, str]) -> None:
    """Make a layer with its first features, or an empty one for those that are packed."""
    features = layer.features if isinstance(layer, Layer) else layer.packed.frame(slice(0))
    marks = {"dataset_metadata": tags, "layer_metadata": layer_mark(name)}
    version = {} if draft.exists() else {"VERSION": "1.3"}
    _write(features, draft, name, geometry_type=layer.kind, dataset_options=version, **marks)


def _check_indexes(path: Path, layers: Iterable[str]) -> None:
    """Fail if a spatial index is missing. GDAL builds them last, and lets a full disk pass in silence."""
    unindexed = (
        "SELECT table_name FROM gpkg_geometry_columns "
        "WHERE 'rtree_' || table_name || '_' || column_name NOT IN (SELECT name FROM sqlite_master)"
    )
    with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as database:
        if {name for (name,) in database.execute(unindexed)}.isdisjoint(layers):
            return
    raise OSError("it does not read back whole")


def streamed(
    name: str, batches: Iterable[gpd.GeoDataFrame | PackedFeatures], style: str | None, kind: str
) -> Parts:
    """Turn batches of features into the parts of one layer that `write_layers` writes in bulk.

    The features have two dimensions, and fields other than numbers become text. See `Layer` for the rest.
    """
    for batch in batches:
        packed = batch if isinstance(batch, PackedFeatures) else PackedFeatures.of(batch)
        yield name, PackedLayer(packed, style, kind)


def _write(frame: pd.DataFrame, path: Path, layer: str, **options: Any) -> None:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.write_dataframe(frame, path, layer=layer, driver="GPKG", **options)
    except GDAL_ERRORS as error:
        raise OSError(one_line(error)) from error


def written_layers(content: bytes) -> dict[str, Layer]:
    """Read the layers and their styles back from the bytes of a file that `write_layers` wrote."""
    with _as_file(content) as path:
        kinds = dict(pyogrio.list_layers(path))
        frames = {name: pyogrio.read_dataframe(path, layer=name) for name in kinds}
    rows = frames.pop(STYLE_TABLE, None)
    styles = {} if rows is None else dict(zip(rows["f_table_name"], rows["styleQML"], strict=True))
    return {name: Layer(frame, styles.get(name), kinds[name]) for name, frame in frames.items()}


def _style_row(layer: str, style: str) -> dict[str, Any]:
    return {
        "f_table_catalog": "",
        "f_table_schema": "",
        "f_table_name": layer,
        "f_geometry_column": "geom",
        "styleName": layer,
        "styleQML": style,
        "styleSLD": "",
        "useAsDefault": True,
        "description": "",
        "owner": "",
        "ui": "",
        "update_time": "",
    }
