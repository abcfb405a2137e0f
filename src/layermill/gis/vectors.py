"""The one vector reader."""

from pathlib import Path
from typing import Any, TypeAlias

import geopandas as gpd
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError, FeatureError

from layermill.errors import InputError, OptionError, listing, one_line
from layermill.gis.files import PathLike, existing, name_of
from layermill.gis.grid import Grid, parse_crs
from layermill.gis.limits import MAX_FEATURES, MAX_VERTICES, check_archive, check_limit
from layermill.gis.tables import X_Y, column_key, is_table, read_table

VectorLike: TypeAlias = PathLike | gpd.GeoDataFrame | gpd.GeoSeries | shapely.Geometry

VECTOR_SUFFIXES = (
    *(".gpkg", ".shp", ".geojson", ".geojsonl", ".json", ".kml", ".kmz", ".fgb", ".gml", ".zip", ".gdb"),
    *(".sqlite", ".tab", ".mif", ".gpx", ".dxf", ".000"),
)
#: Any bytes decode as this, for when only the geometry is wanted.
ANY_ENCODING = "latin-1"
GDAL_ERRORS = (DataSourceError, DataLayerError, FeatureError)


def is_vector(source: object) -> bool:
    """Whether a source holds shapes (or a table of points) rather than pixels."""
    if isinstance(source, str | Path):
        return Path(source).suffix.lower() in VECTOR_SUFFIXES or is_table(source)
    return isinstance(source, gpd.GeoDataFrame | gpd.GeoSeries | shapely.Geometry)


def layer_names(path: PathLike) -> list[str]:
    """The layers of a file that have geometry."""
    check_archive(existing(path))
    try:
        return [name for name, kind in pyogrio.list_layers(path) if kind is not None]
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
    """One layer, without features that have no geometry. A table with x and y columns gives points.

    A file with several layers needs `layer`, unless one is called `prefer`. `crs` serves for data
    that states none.
    """
    if isinstance(source, shapely.Geometry):
        frame = gpd.GeoDataFrame(geometry=[source])
    elif isinstance(source, gpd.GeoSeries):
        frame = gpd.GeoDataFrame(geometry=source)
    elif isinstance(source, gpd.GeoDataFrame):
        frame = source
    elif is_table(existing(source)):
        frame = _read_points(source, crs, encoding)
    else:
        frame = _read_layer(Path(source), _choose_layer(source, layer, prefer), encoding)
    if frame.crs is None and crs is not None:
        frame = frame.set_crs(parse_crs(crs))
    shapes = frame.geometry.to_numpy()
    check_limit(
        name_of(source), shapely.get_num_coordinates(shapes).sum(dtype=float), MAX_VERTICES, "vertices"
    )
    return frame[~(shapely.is_missing(shapes) | shapely.is_empty(shapes))]


def _read_points(path: PathLike, crs: Any, encoding: str | None) -> gpd.GeoDataFrame:
    table = read_table(path, X_Y, numbers=X_Y, encoding=encoding)
    in_degrees = column_key(table.attrs["headers"]["y"]) in ("lat", "latitude", "纬度")
    if in_degrees and table["y"].abs().max() > 90:
        raise InputError(f"{path}: a latitude is beyond 90 degrees. Swap the columns, or call them x and y.")
    stated = parse_crs(crs)
    degrees = stated if stated and stated.is_geographic else 4326
    points = gpd.points_from_xy(table["x"], table["y"], crs=degrees if in_degrees else None)
    return gpd.GeoDataFrame(table.drop(columns=["x", "y"]), geometry=points)


def _choose_layer(path: PathLike, layer: str | None, prefer: str | None) -> str:
    names = layer_names(path)
    if layer in names or (layer is None and prefer in names):
        return str(layer or prefer)
    if len(names) == 1 and layer is None:
        return names[0]
    problem = f"has no layer '{layer}'" if layer else f"has {len(names)} layers"
    raise InputError(f"{path}: {problem}. Choose one with --layer: {listing(names)}.")


def _read_layer(path: Path, layer: str, encoding: str | None) -> gpd.GeoDataFrame:
    try:
        stated = pyogrio.read_info(path, layer=layer)
        check_limit(path, stated["features"], MAX_FEATURES, "features")
        # Latin-1 is GDAL's guess for a Shapefile that states nothing. UTF-8 fails loudly when wrong.
        unstated = encoding is None and stated["encoding"] == "ISO-8859-1"
        frame = pyogrio.read_dataframe(path, layer=layer, encoding=encoding, force_2d=False, on_invalid="fix")
        return _recoded(frame) if unstated else frame
    except UnicodeError as error:
        raise InputError(
            f"{path}: its text is not {encoding or 'UTF-8'}. Name its --encoding (such as gbk)."
        ) from error
    except LookupError as error:
        raise OptionError(f"--encoding {encoding} is not known. Try utf-8, gbk or cp1252.") from error
    except GDAL_ERRORS as error:
        raise _unreadable(path, error) from error


def _recoded(frame: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    def as_utf8(value: Any) -> Any:
        return value.encode("latin-1").decode() if isinstance(value, str) else value

    for name in frame.select_dtypes(include=["object", "string"]):
        frame[name] = frame[name].map(as_utf8)
    return frame.rename(columns=as_utf8)


def find_field(frame: pd.DataFrame, field: str, source: object) -> str:
    """The column called `field`, in any letter case."""
    names = [name for name in frame.columns if frame[name].dtype.name != "geometry"]
    for name in [field] if field in names else names:
        if str(name).casefold() == field.casefold():
            return name
    raise InputError(f"{name_of(source)}: has no field '{field}'. Its fields are: {listing(names, 30)}.")


def shapes_on_grid(frame: gpd.GeoDataFrame, grid: Grid) -> Any:
    """A layer's geometries in a grid's pixel coordinates, repaired. Those that cannot be placed are empty.

    A layer without a CRS is taken to be in the grid's.
    """
    shapes = grid.shapes_to_pixels(shapely.force_2d(frame.geometry.to_numpy()), frame.crs)
    if not grid.georeferenced and len(shapes) and (shapely.bounds(shapes)[:, 1::2].mean(axis=1) < 0).all():
        shapes = shapely.transform(shapes, lambda xy: xy * (1, -1))  # QGIS hangs such an image below y = 0
    unplaced = ~(abs(shapely.bounds(shapes)) < 1e9).all(axis=1)
    shapes[unplaced] = shapely.Point()
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    return shapes
