"""What `info` says of the sources that only charts have: S-57 cells, BAG and S-102."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyogrio

from layermill.chart.reading.cells import read_cell
from layermill.chart.reading.conventions import Stated
from layermill.chart.reading.exchange_sets import Cell, Unusable, updated
from layermill.chart.reading.hdf import read_hdf
from layermill.chart.reading.sources import reading_facts
from layermill.chart.source.features import Features
from layermill.errors import InputError, one_line
from layermill.gis.vector.reader import GDAL_ERRORS

_CELL_FACTS = {"scale": "DSPM_CSCL", "edition": "DSID_EDTN", "update": "DSID_UPDN", "issued": "DSID_ISDT"}


def describe_cells(cells: Sequence[Cell | Unusable]) -> dict[str, Any]:
    """Return what each cell says of itself. Only charting it finds damage further in."""
    rows = []
    problems = [cell.fault for cell in cells if isinstance(cell, Unusable)]
    for cell in (cell for cell in cells if isinstance(cell, Cell)):
        try:
            with updated(cell) as address:
                header = pyogrio.read_dataframe(address, layer="DSID", read_geometry=False).iloc[0]
        except (*GDAL_ERRORS, IndexError) as error:
            problems.append(f"{cell.name}: is encrypted or damaged ({one_line(error)}).")
            continue
        facts = {name: header[field] for name, field in _CELL_FACTS.items()}
        rows.append({"cell": Path(cell.name).stem, **facts})
    return {"kind": "S-57 cells", "cells": rows} | ({"problems": problems} if problems else {})


def describe_cell(cell: Cell) -> dict[str, Any]:
    """Return what one cell says of itself, and what a chart would take from it."""
    facts = describe_cells([cell])
    del facts["kind"]
    try:
        read = read_cell(cell)
    except InputError as error:
        return facts | {"problems": [str(error)]}
    counts = {name: len(getattr(read, name)) for name in ("contours", "dangers", "structures", "others")}
    return facts | {"depths": [_depths(read) | counts]}


def hdf_kind(path: Path) -> str | None:
    """Return 'BAG' or 'S-102' for such a survey, and None for any other file."""
    if not (path.is_file() and h5py.is_hdf5(path)):
        return None
    try:
        with h5py.File(path) as file:
            return "BAG" if "BAG_root" in file else "S-102" if "BathymetryCoverage" in file else None
    except OSError:
        return None  # the raster reader names the damage


def describe_hdf(path: Path, crs: Any) -> dict[str, Any]:
    """Return the extent and the depths of each coverage of a BAG or an S-102 file."""
    try:
        surveys = read_hdf(path, Stated(crs=crs))
    except InputError as error:
        return {"problems": [str(error)]}
    xy = np.vstack([bound(survey.xy, axis=0) for survey in surveys for bound in (np.min, np.max)])
    return {
        "crs": surveys[0].crs,
        "bounds": [*xy.min(axis=0).tolist(), *xy.max(axis=0).tolist()],
        "depths": list(map(_depths, surveys)),
    }


def _depths(source: Features) -> dict[str, Any]:
    facts = reading_facts(source)
    limits = [float(source.depth.min()), float(source.depth.max())] if len(source.depth) else [None, None]
    return {
        "soundings": len(source.depth),
        "shoalest_m": limits[0],
        "deepest_m": limits[1],
        **{name: facts[name] for name in ("field", "unit", "positive")},
        "datum": source.reading.datum,
    }
