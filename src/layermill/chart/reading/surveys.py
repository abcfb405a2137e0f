"""Surveys as tables, arrays and rasters."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj

from layermill.chart.features import Features
from layermill.chart.reading.conventions import (
    DEPTH_NAMES,
    Stated,
    check_count,
    interpreted,
    sign_in,
    unit_in,
)
from layermill.chart.reading.datums import datum_in, datum_of_crs, vertical_part
from layermill.errors import InputError, listing
from layermill.gis.grid import parse_crs
from layermill.gis.raster import Raster, inspect_raster
from layermill.gis.sources import open_dataset
from layermill.gis.tables import X_Y, column_key, in_degrees, read_table
from layermill.gis.tiles import tiles

# No column is called this, so that two candidates, such as `z` and `depth`, are never chosen between.
_ANY_DEPTH = "depth value"
_UNIT_COLUMN = {"unit": ("units", "uom", "depthunit", "depthunits", "单位")}


def survey(raw: Features, stated: Stated, heading: str = "", unit: str = "") -> Features:
    """Interpret a survey by its depth column's `heading`, its `unit`, and the vertical part of its CRS."""
    crs = raw.crs or parse_crs(stated.crs)
    axis = vertical.axis_info[0] if (vertical := vertical_part(crs)) else None
    positive = None if stated.positive else sign_in(heading)
    # Files often pair an upward axis with depths, or the reverse, so only a heading settles the sign.
    if axis and axis.direction == "up" and not (stated.positive or positive) and (raw.depth > 0).any():
        raise InputError(
            f"{raw.name}: its CRS says heights, so its positive values may be dry ground. "
            "Give --positive down (depths) or --positive up (heights)."
        )
    if len({unit_in(heading), unit_in(unit)} - {None}) > 1:
        raise InputError(f"{raw.name}: its depths are called '{heading}' but are in '{unit}'. Correct one.")
    if unit and not (unit_in(unit) or unit_in(heading) or stated.units):
        raise InputError(f"{raw.name}: its unit '{unit}' is not known. Give --units m, ft or fathom.")
    return interpreted(
        replace(raw, datum=raw.datum or datum_of_crs(crs) or datum_in(heading)),
        stated,
        positive=positive,
        unit=unit_in(heading) or unit_in(unit) or (unit_in(axis.unit_name) if axis else None),
    )


def read_array(points: np.ndarray, stated: Stated) -> Features:
    if points.ndim != 2 or points.shape[1] != 3 or not np.isfinite(points).all():
        raise InputError(f"An array of soundings has rows of finite x, y and z; this one is {points.shape}.")
    return survey(
        Features("the array", None, points[:, :2].astype(float), points[:, 2].astype(float)), stated
    )


def read_survey_table(path: Path, stated: Stated) -> Features:
    depth = stated.field or _ANY_DEPTH
    columns = {**X_Y, depth: () if stated.field else DEPTH_NAMES}
    table = read_table(
        path, columns, optional=_UNIT_COLUMN, numbers=columns, headerless=True, encoding=stated.encoding
    )
    headings, crs = table.attrs["headers"], parse_crs(stated.crs)
    if in_degrees(table) and not (crs and pyproj.CRS(crs).is_geographic):
        crs = 4326
    above = _lines_above(path, table.index[0] - 1, stated.encoding)
    units = table["unit"].dropna().unique().tolist() if "unit" in table else []
    if len({unit_in(unit) for unit in units}) > 1:
        raise InputError(f"{path}: its rows are in several units ({listing(units)}). Convert them to one.")
    raw = Features(
        str(path), crs, table[["x", "y"]].to_numpy(), table[depth].to_numpy(), datum=datum_in(" ".join(above))
    )
    if not (stated.units or unit_in(headings[depth]) or units):
        _check_title_for_units(path, above)
    called_depth = headings[depth] != _ANY_DEPTH and "depth" in headings[depth].casefold()
    if not (stated.positive or sign_in(headings[depth]) or called_depth):
        _check_title_for_heights(raw, above)
    return survey(raw, stated, headings[depth], units[0] if units else "")


def _lines_above(path: Path, count: int, encoding: str | None) -> list[str]:
    """The title and the header."""
    lines = pd.read_csv(
        path,
        sep="\0",
        names=["line"],
        nrows=count,
        dtype=str,
        skip_blank_lines=False,
        quoting=3,
        encoding=encoding,
    )
    return lines["line"].dropna().tolist()


def _check_title_for_units(path: Path, lines: list[str]) -> None:
    """A unit named above the data may be the depths', so metres cannot be assumed."""
    for line in lines:
        if any(unit_in(word) not in (None, "m") for word in line.replace(",", " ").split()):
            raise InputError(
                f"{path}: it says '{line[:80]}'. Give the depths' unit with --units m, ft or fathom, "
                "converting them first if it is another."
            )


def _check_title_for_heights(raw: Features, lines: list[str]) -> None:
    if (said := next(filter(sign_in, lines), None)) and (raw.depth > 0).any():
        raise InputError(
            f"{raw.name}: it says '{said[:80]}', so its positive values may be dry ground. "
            "Give --positive down (depths) or --positive up (heights)."
        )


def read_survey_raster(path: Path, stated: Stated) -> Features:
    raster = inspect_raster(path)
    band = _depth_band(raster, stated.field)
    with open_dataset(path) as dataset:
        unit = dataset.units[band] or ""
    xy, values = grid_nodes(raster.select([band]), stated.nodata)
    return survey(Features(str(path), raster.grid.crs, xy, values), stated, raster.bands[band].name, unit)


def _depth_band(raster: Raster, field: str | None) -> int:
    wanted = [column_key(field)] if field else DEPTH_NAMES
    named = [at for at, band in enumerate(raster.bands) if column_key(band.name) in wanted]
    if len(named) == 1 or len(raster.bands) == 1:
        return named[0] if named else 0
    names = listing(band.name for band in raster.bands)
    raise InputError(f"{raster.name}: name the band of depths with --field. Its bands are: {names}.")


def grid_nodes(raster: Raster, nodata: float | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The centre and value of each valid cell of a one-band raster."""
    if not raster.grid.georeferenced:
        raise InputError(f"{raster.name}: is not georeferenced, so it has no CRS. Place it in a GIS first.")
    check_count(np.prod(raster.shape, dtype=float) / 10, raster.name)
    xy, values, count = [], [], 0
    for image in map(raster.read, tiles(raster.shape)):
        rows, columns = np.nonzero(image.valid & (image.pixels[0] != nodata))
        check_count(count := count + len(rows), raster.name)
        xy.append(
            raster.grid.to_world(
                np.column_stack([columns + image.window.left, rows + image.window.top]) + 0.5
            )
        )
        values.append(image.values()[0, rows, columns])
    return np.vstack(xy), np.concatenate(values).astype(float)
