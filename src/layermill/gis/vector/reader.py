"""The one vector reader."""

import codecs
import os
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any, TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError, FeatureError
from rasterio.env import get_gdal_config

from layermill.errors import InputError, OptionError, listing, one_line
from layermill.gis.files import PathLike, existing, for_gdal, name_of, paths_in
from layermill.gis.georef.grid import Grid, parse_crs
from layermill.gis.limits import MAX_FEATURES, MAX_VERTICES, check_limit, check_size
from layermill.gis.notes import pass_over
from layermill.gis.vector.geoparquet import read_geoparquet
from layermill.gis.vector.tables import X_Y, in_degrees, is_table, read_table

VectorLike: TypeAlias = PathLike | gpd.GeoDataFrame | gpd.GeoSeries | shapely.Geometry

_PARQUET_SUFFIXES = (".parquet", ".geoparquet")
VECTOR_SUFFIXES = (
    *(".gpkg", ".shp", ".geojson", ".geojsonl", ".json", ".kml", ".kmz", ".fgb", ".gml", ".zip", ".gdb"),
    *(".sqlite", ".tab", ".mif", ".gpx", ".dxf", ".000", *_PARQUET_SUFFIXES),
)
#: Any bytes decode as this, one character each, for when only the geometry is wanted.
ANY_ENCODING = "ISO-8859-1"
GDAL_ERRORS = (DataSourceError, DataLayerError, FeatureError)

_ZIPPED_LAYER_SUFFIXES = (".shp", ".gpkg", ".geojson", ".kml", ".fgb", ".gdb")
_UNICODE_DRIVERS = ("GPKG", "SQLite", "FlatGeobuf", "OpenFileGDB", "KML", "LIBKML", "GML", "GPX", "S57")
_SHP_LENGTH = slice(24, 28)  # the header's bytes that give the file's length, in 16-bit words
_DBF_CODE_PAGE = slice(29, 30)
_FARTHEST_PX = 1e9  # beyond this, a projection has failed
_TEXT_PARTS = (".cpg", ".dbf")
# A .dbf's code page byte for none, and for "ANSI", which means whatever its author's Windows used.
_OPEN_CODE_PAGES = (b"\x00", b"\x57")

# GDAL 3.12 leaves an .aux.xml beside each GeoPackage with metadata that it reads. Rasters need such
# sidecars, so they are switched off only where pyogrio has a GDAL of its own.
if pyogrio.get_gdal_config_option("GDAL_PAM_ENABLED") is None:
    pyogrio.set_gdal_config_options({"GDAL_PAM_ENABLED": False})
    if get_gdal_config("GDAL_PAM_ENABLED") is not None:
        pyogrio.set_gdal_config_options({"GDAL_PAM_ENABLED": None})


@dataclass(frozen=True)
class OneLayer:
    """A path that stands for one layer of its file.

    Parameters
    ----------
    path : Path
        The file.
    layer : str
        The layer's name.
    """

    path: Path
    layer: str

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    def absolute(self) -> "OneLayer":
        """Return the same layer, by an absolute path."""
        return OneLayer(self.path.absolute(), self.layer)


def is_vector(source: object) -> bool:
    """Whether a source holds shapes (or a table of points) rather than pixels."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        return (path.suffix.lower() in VECTOR_SUFFIXES and not _is_zip_of_rasters(path)) or is_table(source)
    return isinstance(source, gpd.GeoDataFrame | gpd.GeoSeries | shapely.Geometry)


def _zipped_files(path: Path) -> list[PurePosixPath]:
    """List the visible files of a zip. Any other file, and a damaged zip, has none."""
    if path.suffix.lower() != ".zip" or not zipfile.is_zipfile(path):
        return []
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return [file for name in archive.namelist() if not (file := PurePosixPath(name)).name.startswith(".")]
    return []


def _is_zip_of_rasters(path: Path) -> bool:
    """A satellite product may hold a footprint as GML or JSON beside its bands."""
    suffixes = {file.suffix.lower() for file in _zipped_files(path)}
    return bool(suffixes & {".tif", ".tiff", ".jp2"}) and not suffixes & {".shp", ".gpkg", ".000"}


def _gdal_address(path: PathLike) -> Path | str:
    """GDAL looks only at the top of a zip, and people zip the folder that holds their layer."""
    checked = for_gdal(path, vector=True)
    if checked.suffix.lower() == ".zip" and checked.is_file() and not zipfile.is_zipfile(checked):
        raise InputError(f"{path}: is truncated or damaged. Download it again.")
    layers = [file for file in _zipped_files(checked) if file.suffix.lower() in _ZIPPED_LAYER_SUFFIXES]
    datasets = list(dict.fromkeys(file.parent if _is_shp(file) else file for file in layers))
    if not datasets or PurePosixPath() in datasets:
        return checked
    if len(datasets) > 1:
        raise InputError(f"{path}: holds several datasets ({listing(datasets)}). Unzip it, and name one.")
    return f"/vsizip/{checked.absolute().as_posix()}/{datasets[0]}"


def layer_names(path: PathLike) -> list[str]:
    """The layers of a file that have geometry."""
    if isinstance(path, OneLayer):
        return [path.layer]
    check_size(existing(path))
    if Path(path).suffix.lower() in _PARQUET_SUFFIXES:
        return [Path(path).stem]
    try:
        return [name for name, kind in pyogrio.list_layers(_gdal_address(path)) if kind is not None]
    except GDAL_ERRORS as error:
        raise _unreadable(path, error) from error


def _unreadable(path: PathLike, error: Exception) -> InputError:
    return InputError(
        f"{path}: cannot be read as a vector layer ({one_line(error)}). Check that it is a whole "
        "GeoPackage, Shapefile, GeoJSON or KML file."
    )


def read_vector(
    source: VectorLike,
    *,
    layer: str | None = None,
    prefer: str | None = None,
    crs: Any = None,
    encoding: str | None = None,
) -> gpd.GeoDataFrame:
    """Read one vector layer.

    Parameters
    ----------
    source : path, GeoDataFrame, GeoSeries or geometry
        Any vector file that GDAL reads. A table with x and y columns gives points.
    layer : str, optional
        The layer to read. A file with several needs it, unless one is called `prefer`.
    prefer : str, optional
        The layer to take if the file has it and `layer` is not given.
    crs : str or CRS, optional
        The CRS of data that states none.
    encoding : str, optional
        The text encoding of a table or Shapefile. The default is what the file states, or else UTF-8.

    Returns
    -------
    GeoDataFrame
        The features that have a geometry.
    """
    if isinstance(source, shapely.Geometry):
        frame = gpd.GeoDataFrame(geometry=[source])
    elif isinstance(source, gpd.GeoSeries):
        frame = gpd.GeoDataFrame(geometry=source)
    elif isinstance(source, gpd.GeoDataFrame):
        frame = source
    elif is_table(existing(source)):
        frame = _read_points(source, crs, encoding)
    elif Path(source).suffix.lower() in _PARQUET_SUFFIXES:
        check_size(Path(source))
        frame = read_geoparquet(Path(source))
    else:
        frame = _read_layer(Path(source), _choose_layer(source, layer, prefer), encoding)
    if frame.crs is None and crs is not None:
        frame = frame.set_crs(parse_crs(crs))
    shapes = frame.geometry.to_numpy()
    check_limit(
        name_of(source), shapely.get_num_coordinates(shapes).sum(dtype=float), MAX_VERTICES, "vertices"
    )
    has_no_shape = shapely.is_missing(shapes) | shapely.is_empty(shapes)
    pass_over(features_of(source), feature_numbers(frame, has_no_shape), "no geometry")
    return frame[~has_no_shape]


def feature_numbers(frame: pd.DataFrame | pd.Series, chosen: np.ndarray) -> pd.Index:
    """Name some features by their place in the layer as it was read, from 1, or else by their index."""
    index = frame.index[chosen]
    return index + 1 if index.dtype.kind == "i" else index


def features_of(source: object) -> str:
    """Say whose features a note is about."""
    paths = paths_in(source)
    return f"features of {paths[0].name}" if paths else "features"


def read_area(area: VectorLike, *, crs: Any = None) -> gpd.GeoDataFrame:
    """Read just the polygons of a layer, whatever its text's encoding. `crs` serves if it states none."""
    shapes = read_vector(area, crs=crs, encoding=ANY_ENCODING).geometry
    is_polygon = shapely.get_dimensions(shapes.to_numpy()) == 2
    if not is_polygon.any():
        raise InputError(f"{name_of(area, 'The area')}: holds no polygon. Draw the area as polygons.")
    pass_over(features_of(area), feature_numbers(shapes, ~is_polygon), "not a polygon")
    return gpd.GeoDataFrame(geometry=shapes[is_polygon])


def read_table_points(path: PathLike, *, crs: Any, encoding: str | None) -> gpd.GeoDataFrame:
    """Read a table's points. Three bare numbers a row are x, y and z, as a survey has them."""
    try:
        return read_vector(path, crs=crs, encoding=encoding)
    except InputError as error:
        columns = {**X_Y, "z": ()}
        try:
            table = read_table(path, columns, numbers=columns, headerless=True, encoding=encoding)
        except InputError:
            raise error from None
        if table.attrs["headers"]["y"] != "y":
            raise
    return gpd.GeoDataFrame(
        table[["z"]], geometry=gpd.points_from_xy(table["x"], table["y"]), crs=parse_crs(crs)
    )


def _read_points(path: PathLike, crs: Any, encoding: str | None) -> gpd.GeoDataFrame:
    table = read_table(path, X_Y, numbers=X_Y, encoding=encoding)
    if in_degrees(table) and table["y"].abs().max() > 90:
        raise InputError(f"{path}: a latitude is beyond 90 degrees. Swap the columns, or call them x and y.")
    stated = parse_crs(crs)
    degrees = stated if stated and stated.is_geographic else 4326
    points = gpd.points_from_xy(table["x"], table["y"], crs=degrees if in_degrees(table) else None)
    return gpd.GeoDataFrame(table.drop(columns=["x", "y"]), geometry=points)


def _choose_layer(path: PathLike, layer: str | None, prefer: str | None) -> str:
    names = layer_names(path)
    if layer in names or (layer is None and prefer in names):
        return str(layer or prefer)
    if len(names) == 1 and layer is None:
        return names[0]
    if not names:
        raise InputError(f"{path}: cannot be read, or has no layer with shapes. Check that it is whole.")
    problem = f"has no layer '{layer}'" if layer else f"has {len(names)} layers"
    raise InputError(f"{path}: {problem}. Choose one of these with `layer`: {listing(names)}.")


def _read_layer(path: Path, layer: str, encoding: str | None) -> gpd.GeoDataFrame:
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError as error:
        raise OptionError(
            f"`encoding` must be a known one, such as utf-8 or gbk, not '{encoding}'."
        ) from error
    try:
        address = _gdal_address(path)
        stated = pyogrio.read_info(
            address, layer=layer, encoding=ANY_ENCODING if encoding or _is_shp(path) else None
        )
        check_limit(path, stated["features"], MAX_FEATURES, "features")
        # GDAL's names for encodings differ between systems, so Python decodes the bytes.
        as_bytes = _needs_decoding(path, stated, encoding)
        frame = pyogrio.read_dataframe(
            address, layer=layer, encoding=ANY_ENCODING if as_bytes else None, on_invalid="fix"
        )
        frame = _decoded(frame, encoding or "utf-8") if as_bytes else frame
    except UnicodeError as error:
        raise InputError(
            f"{path}: its text is not {encoding or 'UTF-8'}. Name its encoding with `encoding`, such as gbk."
        ) from error
    except GDAL_ERRORS as error:
        raise _unreadable(path, error) from error
    if _is_cut_short(path, stated, len(frame)):
        raise InputError(f"{path}: is truncated (shorter than its header says). Copy it again.")
    return frame.set_crs(None, allow_override=True) if _crs_is_unstated(frame, stated["driver"]) else frame


def _is_shp(path: PurePath) -> bool:
    return path.suffix.lower() == ".shp"


def _is_cut_short(path: Path, stated: dict[str, Any], count: int) -> bool:
    """Tell whether a Shapefile or FlatGeobuf is truncated. GDAL reads the `count` features there are."""
    if stated["driver"] != "ESRI Shapefile" or path.is_dir():
        return stated["driver"] == "FlatGeobuf" and count < stated["features"]
    if _is_shp(path) or not zipfile.is_zipfile(path):
        return _is_shp(path) and path.stat().st_size < _declared_size(path.open("rb"))
    try:
        with zipfile.ZipFile(path) as archive:
            return any(
                member.file_size < _declared_size(archive.open(member))
                for member in archive.infolist()
                if _is_shp(name := Path(member.filename)) and not name.name.startswith(".")
            )
    except NotImplementedError:  # a compression that only GDAL knows
        return count < stated["features"]
    except (zipfile.BadZipFile, zlib.error) as error:
        raise _unreadable(path, error) from error


def _declared_size(shapes: IO[bytes]) -> int:
    with shapes:
        header = shapes.read(_SHP_LENGTH.stop)
    return 2 * int.from_bytes(header[_SHP_LENGTH], "big")


def _needs_decoding(path: Path, stated: dict[str, Any], encoding: str | None) -> bool:
    """Whether a file leaves its text's encoding open. GDAL would take Latin-1; UTF-8 fails loudly."""
    if stated["driver"] in _UNICODE_DRIVERS:
        return False
    if encoding is not None or not _is_shp(path):
        return encoding is not None or stated["encoding"] == ANY_ENCODING
    beside = {part: path.with_suffix(part.upper() if path.suffix.isupper() else part) for part in _TEXT_PARTS}
    if beside[".cpg"].exists() or not beside[".dbf"].exists():
        return False
    with beside[".dbf"].open("rb") as table:
        return table.read(_DBF_CODE_PAGE.stop)[_DBF_CODE_PAGE] in _OPEN_CODE_PAGES


def _decoded(frame: gpd.GeoDataFrame, encoding: str) -> gpd.GeoDataFrame:
    def decode(value: Any) -> Any:
        return value.encode(ANY_ENCODING).decode(encoding) if isinstance(value, str) else value

    for name in frame.select_dtypes(include=["object", "string"]):
        frame[name] = frame[name].map(decode)
    return frame.rename(columns=decode)


def _crs_is_unstated(frame: gpd.GeoDataFrame, driver: str) -> bool:
    """Tell whether a layer's CRS is only a GeoPackage's placeholder, or degrees assumed of GeoJSON."""
    if frame.crs is None or frame.crs.name.startswith("Undefined"):
        return True
    is_default = driver.startswith("GeoJSON") and frame.crs.to_epsg() in (4326, 4979)
    return is_default and bool((abs(frame.total_bounds) > (360, 90.5, 360, 90.5)).any())


def find_field(frame: pd.DataFrame, field: str, source: object) -> str:
    """Find the column called `field`, in any letter case. `source` names the layer in the message."""
    names = [name for name in frame.columns if frame[name].dtype.name != "geometry"]
    for name in [field] if field in names else names:
        if str(name).casefold() == field.casefold():
            return name
    raise InputError(f"{name_of(source)}: has no field '{field}'. Its fields are: {listing(names, 30)}.")


def shapes_on_grid(frame: gpd.GeoDataFrame, grid: Grid) -> Any:
    """Convert a layer's geometries to a grid's pixel coordinates.

    Parameters
    ----------
    frame : GeoDataFrame
        The layer. Without a CRS, it is taken to be in the grid's.
    grid : Grid
        The image's grid.

    Returns
    -------
    ndarray of shapely geometries
        One for each feature, flat and valid. Those that cannot be placed are empty.
    """
    shapes = grid.shapes_to_pixels(shapely.force_2d(frame.geometry.to_numpy()), frame.crs)
    if not grid.georeferenced and len(shapes) and (shapely.bounds(shapes)[:, 1::2].mean(axis=1) < 0).all():
        shapes = shapely.transform(shapes, lambda xy: xy * (1, -1))  # QGIS hangs such an image below y = 0
    unplaced = ~(abs(shapely.bounds(shapes)) < _FARTHEST_PX).all(axis=1)
    shapes[unplaced] = shapely.Point()
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    return shapes
