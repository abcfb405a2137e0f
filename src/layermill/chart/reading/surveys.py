"""Surveys as tables, arrays and rasters."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj

from layermill.chart.reading.conventions import Stated, check_count, check_stored
from layermill.chart.reading.depth_fields import uncertainty_of
from layermill.chart.reading.headings import (
    PLAINEST,
    is_uncertainty,
    may_be_depth,
    suggests_reduction,
    unit_named,
)
from layermill.chart.reading.netcdf import on_own_axes
from layermill.chart.reading.statements import (
    Statements,
    choose_depth_column,
    keyed_statements,
    raster_statements,
    settle,
)
from layermill.chart.source.features import Features
from layermill.chart.source.geometry import as_complex
from layermill.errors import InputError, listing
from layermill.gis.georef.grid import parse_crs
from layermill.gis.raster.image import Raster
from layermill.gis.raster.reader import inspect_raster
from layermill.gis.raster.sources import open_dataset
from layermill.gis.tiles import tiles
from layermill.gis.vector.tables import X_Y, column_key, in_degrees, read_table

_BARE = "depth value"  # no column is called this, so that two candidates are never chosen between
_NUMBERED_BAND = re.compile(r"(?i)(band|layer|b)[ _]?\d+")
_NUMBER = re.compile(r"-?\d+\.?\d*(?:[eE][-+]?\d+)?")
_SAYS_NOTHING = re.compile(r"(?i)[\W\d_]*(columns|fields|format|sep)?( are)?\W*")


def read_array(points: np.ndarray, stated: Stated) -> Features:
    """Read a survey from rows of x, y and z."""
    if points.ndim != 2 or points.shape[1] != 3 or not np.isfinite(points).all():
        raise InputError(f"An array of soundings has rows of finite x, y and z; this one is {points.shape}.")
    raw = Features("the array", None, points[:, :2].astype(float), points[:, 2].astype(float))
    return settle(raw, stated, "", Statements())


def read_survey_table(path: Path, stated: Stated) -> Features:
    """Read a survey from a text table, with or without headings."""
    column = stated.field or _BARE
    columns = {**X_Y, column: () if stated.field else PLAINEST}
    try:
        table = read_table(path, columns, numbers=columns, headerless=True, encoding=stated.encoding)
    except InputError as error:
        if stated.field:
            raise
        return read_survey_table(path, replace(stated, field=_longer_heading(path, stated, error)))
    if not stated.field and (heading := table.attrs["headers"][column]) != _BARE:
        _depth_column(table.rename(columns={column: heading}), path)
    return _survey_of_table(path, table, column, stated)


def _longer_heading(path: Path, stated: Stated, error: InputError) -> str:
    """Find a heading such as `depth_mllw`, where a table could not be read by the plainest ones."""
    try:
        table = read_table(path, X_Y, encoding=stated.encoding)
    except InputError:
        raise error from None
    if (heading := _depth_column(table, path)) is None:
        raise InputError(f"{path}: no column is called depth. Name one of {listing(table)} with `field`.")
    return heading


def _depth_column(table: pd.DataFrame, path: Path) -> str | None:
    others = table.drop(columns=list(X_Y))
    return choose_depth_column(others, filter(suggests_reduction, others), str(path))


def _survey_of_table(path: Path, table: pd.DataFrame, column: str, stated: Stated) -> Features:
    headings = table.attrs["headers"]
    crs = parse_crs(stated.crs)
    if in_degrees(table) and not (crs and pyproj.CRS(crs).is_geographic):
        crs = 4326
    heading = "" if headings[column] == _BARE else headings[column]
    prose = [line for line in table.attrs["title"] if not _SAYS_NOTHING.fullmatch(line)]
    if unit_named(headings["x"]) not in (None, "m"):  # where the positions are in feet, the depths may be too
        prose.append(headings["x"])
    raw = Features(
        str(path),
        crs,
        table[["x", "y"]].to_numpy(),
        table[column].to_numpy(),
        uncertainty=uncertainty_of(table) if stated.with_uncertainty else None,
    )
    return settle(raw, stated, heading, keyed_statements(table, heading) + Statements(prose=tuple(prose)))


def read_survey_raster(path: Path, stated: Stated) -> Features:
    """Read a survey from the centres of a raster's cells."""
    raster = inspect_raster(path)
    band = _depth_band(raster, stated.field)
    with open_dataset(path) as dataset:
        tags = dataset.tags(band + 1)
        heading = dataset.descriptions[band] or tags.get("NETCDF_VARNAME") or ""
        heading = "" if _NUMBERED_BAND.fullmatch(heading) else heading
        file_tags = dataset.tags()
        is_netcdf = dataset.driver == "netCDF"
        found = raster_statements(file_tags, tags, heading)
        found += Statements(units=(unit,) if (unit := dataset.units[band]) else ())
    # Where a variable has both a _FillValue and a missing_value, GDAL heeds only the first.
    missing = [float(number) for number in _NUMBER.findall(tags.get("missing_value", ""))]
    xy, values = grid_nodes(raster.select([band]), stated.nodata, *missing)
    uncertainty = uncertainty_band(raster, xy) if stated.with_uncertainty else None
    if is_netcdf:
        xy = on_own_axes(xy, path, raster.grid, file_tags)
    raw = Features(str(path), raster.grid.crs, xy, values, uncertainty=uncertainty)
    read = settle(raw, stated, heading, found)
    return replace(read, reading=replace(read.reading, field=heading or f"band {band + 1}"))


def _depth_band(raster: Raster, field: str | None) -> int:
    names = [band.name for band in raster.bands]
    if field:
        named = [
            at
            for at, name in enumerate(names)
            if column_key(name) == column_key(field) or field == str(at + 1)
        ]
    else:
        named = [at for at, name in enumerate(names) if may_be_depth(name)]
    if len(named) == 1 or len(names) == 1:
        return named[0] if named else 0
    raise InputError(f"{raster.name}: name the band of depths with `field`. Its bands are: {listing(names)}.")


def uncertainty_band(raster: Raster, xy: np.ndarray) -> np.ndarray | None:
    """Return the uncertainty at some of a raster's nodes, if it has such a band."""
    band = next((at for at, each in enumerate(raster.bands) if is_uncertainty(each.name)), None)
    if band is None:
        return None
    nodes, values = grid_nodes(raster.select([band]))
    by_node = pd.Series(values, as_complex(nodes))
    return by_node.reindex(as_complex(xy)).to_numpy()


def grid_nodes(raster: Raster, *nodata: float | None) -> tuple[np.ndarray, np.ndarray]:
    """The centre and value of each valid cell of a one-band raster."""
    if not raster.grid.georeferenced:
        raise InputError(f"{raster.name}: is not georeferenced, so it has no CRS. Place it in a GIS first.")
    check_count(np.prod(raster.shape, dtype=float) / 10, raster.name)
    xy = []
    values = []
    stored = []
    count = 0
    packed = raster.dtype.kind in "iu" or (raster.bands[0].scale, raster.bands[0].offset) != (1, 0)
    for image in map(raster.read, tiles(raster.shape)):
        is_marked = np.any([image.pixels[0] == mark for mark in nodata], axis=0)
        rows, columns = np.nonzero(image.valid & ~is_marked)
        check_count(count := count + len(rows), raster.name)
        xy.append(
            raster.grid.to_world(
                np.column_stack([columns + image.window.left, rows + image.window.top]) + 0.5
            )
        )
        values.append(image.values()[0, rows, columns])
        if packed:
            stored.append(np.unique(image.pixels[0, rows, columns]))
    if packed:
        check_stored(np.concatenate(stored), raster.name)
    return np.vstack(xy), np.concatenate(values).astype(float)
