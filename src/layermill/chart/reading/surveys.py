"""Surveys as tables, arrays and rasters."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyproj

from layermill.chart.reading import wording
from layermill.chart.reading.conventions import Stated, check_count, check_stored, interpreted
from layermill.chart.reading.datums import datum_of_crs, vertical_part
from layermill.chart.reading.wording import DEPTH_NAMES, Notes, column_notes, datum_in, sign_in, unit_in
from layermill.chart.source.features import Features
from layermill.errors import InputError, listing
from layermill.gis.georef.grid import parse_crs
from layermill.gis.raster.reader import Raster, inspect_raster
from layermill.gis.raster.sources import open_dataset
from layermill.gis.tiles import tiles
from layermill.gis.vector.tables import X_Y, column_key, in_degrees, read_table

# No column is called this, so that two candidates, such as `z` and `depth`, are never chosen between.
_ANY_DEPTH = "depth value"
_NO_NOTES = Notes()


def survey(raw: Features, stated: Stated, heading: str = "", notes: Notes = _NO_NOTES) -> Features:
    """Interpret a survey by its depths' `heading`, its `notes`, and the vertical part of its CRS."""
    crs = raw.crs or parse_crs(stated.crs)
    axis = vertical.axis_info[0] if (vertical := vertical_part(crs)) else None
    datum = _datum(raw.name, heading, notes)
    positive = sign_in(heading) or wording.sign_in_title("\n".join(notes.title), heading)
    if not (stated.positive or positive) and ((raw.depth > 0).any() or (raw.contours["depth"] > 0).any()):
        # Files often pair an upward axis with depths, or the reverse, so only words settle the sign.
        hint = "its CRS says heights" if axis and axis.direction == "up" else None
        if hint := hint or _hint_of_heights(heading, notes, datum):
            raise InputError(
                f"{raw.name}: {hint}, so its positive values may be dry ground. "
                "Give `positive='down'` (depths) or `positive='up'` (heights)."
            )
    if datum is None or wording.is_chart_datum(datum):
        datum = datum_of_crs(crs) or (None if datum == wording.ANY_CHART_DATUM else datum)
    return interpreted(
        replace(raw, datum=raw.datum or datum),
        stated,
        positive=None if stated.positive else positive,
        unit=_unit(raw.name, heading, notes, stated) or (unit_in(axis.unit_name) if axis else None),
    )


def _unit(name: str, heading: str, notes: Notes, stated: Stated) -> str | None:
    """Return the unit that a heading or the notes state, and refuse one that is in doubt."""
    if len(units := set(map(unit_in, notes.units))) > 1:
        raise InputError(
            f"{name}: its rows are in several units ({listing(notes.units)}). Convert them to one."
        )
    if len(units := {*units, unit_in(heading)} - {None}) > 1:
        raise InputError(
            f"{name}: its depths are called '{heading}' but are in '{notes.units[0]}'. Correct one."
        )
    if units or stated.units:
        return next(iter(units), None)
    if unknown := next(iter(notes.units), None) or wording.unknown_in(heading):
        raise InputError(f"{name}: its unit '{unknown}' is not known. Give `units`: m, ft or fathom.")
    if line := wording.doubt_of_metres(notes.title):
        raise InputError(
            f"{name}: it says '{line[:80]}'. Give the depths' unit with `units` (m, ft or fathom), "
            "converting them first if it is another."
        )
    return None


def _datum(name: str, heading: str, notes: Notes) -> str | None:
    """The title counts only if neither the heading nor a column names a datum."""
    datums = {*notes.datums, datum_in(heading) or ""} - {""}
    if len(datums) > 1 and all(map(wording.is_chart_datum, datums)):
        datums.discard(wording.ANY_CHART_DATUM)
    if len({column_key(datum) for datum in datums}) > 1:
        raise InputError(
            f"{name}: its depths are on several datums ({listing(sorted(datums))}). Reduce them to one."
        )
    return min(datums, default=None) or datum_in("\n".join(notes.title), heading)


def _hint_of_heights(heading: str, notes: Notes, datum: str | None) -> str | None:
    """Why a column that is not called depth may hold heights."""
    if wording.says_depths(heading, "\n".join(notes.title)):
        return None
    if line := next((line for line in notes.title if sign_in(line) == "up"), None):
        return f"it says '{line[:80]}'"
    return f"it is on {datum}" if datum and not wording.is_chart_datum(datum) else None


def read_array(points: np.ndarray, stated: Stated) -> Features:
    """Read a survey from rows of x, y and z."""
    if points.ndim != 2 or points.shape[1] != 3 or not np.isfinite(points).all():
        raise InputError(f"An array of soundings has rows of finite x, y and z; this one is {points.shape}.")
    return survey(
        Features("the array", None, points[:, :2].astype(float), points[:, 2].astype(float)), stated
    )


def read_survey_table(path: Path, stated: Stated) -> Features:
    """Read a survey from a text table, with or without headings."""
    depth = stated.field or _ANY_DEPTH
    columns = {**X_Y, depth: () if stated.field else DEPTH_NAMES}
    table = read_table(path, columns, numbers=columns, headerless=True, encoding=stated.encoding)
    headings = table.attrs["headers"]
    crs = parse_crs(stated.crs)
    if in_degrees(table) and not (crs and pyproj.CRS(crs).is_geographic):
        crs = 4326
    heading = "" if headings[depth] == _ANY_DEPTH else headings[depth]
    # Where the positions are in feet, the depths may be too.
    notes = replace(column_notes(table, heading), title=(*table.attrs["title"], headings["x"]))
    return survey(
        Features(str(path), crs, table[["x", "y"]].to_numpy(), table[depth].to_numpy()),
        stated,
        heading,
        notes,
    )


def read_survey_raster(path: Path, stated: Stated) -> Features:
    """Read a survey from the centres of a raster's cells."""
    raster = inspect_raster(path)
    band = _depth_band(raster, stated.field)
    with open_dataset(path) as dataset:
        notes = Notes(units=(unit,) if (unit := dataset.units[band]) else ())
    xy, values = grid_nodes(raster.select([band]), stated.nodata)
    return survey(Features(str(path), raster.grid.crs, xy, values), stated, raster.bands[band].name, notes)


def _depth_band(raster: Raster, field: str | None) -> int:
    wanted = [column_key(field)] if field else DEPTH_NAMES
    named = [at for at, band in enumerate(raster.bands) if column_key(band.name) in wanted]
    if len(named) == 1 or len(raster.bands) == 1:
        return named[0] if named else 0
    names = listing(band.name for band in raster.bands)
    raise InputError(f"{raster.name}: name the band of depths with `field`. Its bands are: {names}.")


def grid_nodes(raster: Raster, nodata: float | None = None) -> tuple[np.ndarray, np.ndarray]:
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
        rows, columns = np.nonzero(image.valid & (image.pixels[0] != nodata))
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
