"""The two HDF5 survey formats: BAG, which holds heights, and S-102, which holds depths."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from layermill.chart.features import Features
from layermill.chart.reading.conventions import Stated, check_count, interpreted
from layermill.chart.reading.datums import datum_of_code, datum_of_crs
from layermill.chart.reading.surveys import grid_nodes
from layermill.errors import InputError, one_line
from layermill.gis.grid import Grid
from layermill.gis.raster import inspect_raster

_NO_DATA = 1_000_000
_UPWARD_AXIS = 6499  # the EPSG code by which an S-102 file may declare heights


def read_hdf(path: Path, stated: Stated) -> list[Features]:
    try:
        with h5py.File(path) as file:
            return [_bag(path, file["BAG_root"], stated)] if "BAG_root" in file else _s102(path, file, stated)
    except (OSError, LookupError) as error:
        raise InputError(
            f"{path}: is not a whole BAG or S-102 file ({one_line(error)}). Download it again."
        ) from error


def _bag(path: Path, root: Any, stated: Stated) -> Features:
    raster = inspect_raster(path).select([0])
    xy, heights = _refined_nodes(root, raster.grid) if "varres_refinements" in root else grid_nodes(raster)
    valid = np.abs(heights) < _NO_DATA
    raw = Features(str(path), raster.grid.crs, xy[valid], heights[valid], datum=datum_of_crs(raster.grid.crs))
    return interpreted(raw, stated, positive="up", unit="m")


def _refined_nodes(root: Any, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Every node of a variable-resolution BAG. Its overview would hide shoals, and resampling moves them."""
    check_count(root["varres_refinements"].size, root.file.filename)
    layout = root["varres_metadata"][:]
    rows, columns = np.nonzero((layout["dimensions_x"] > 0) & (layout["dimensions_y"] > 0))
    cells = layout[rows, columns]
    counts = cells["dimensions_x"].astype(int) * cells["dimensions_y"]
    check_count(counts.sum(), root.file.filename)
    # The file's rows run from the south, the grid's from the north.
    south_west = grid.to_world(np.column_stack([columns, grid.shape[0] - rows]))
    node = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    cells = np.repeat(cells, counts)
    north, east = np.divmod(node, cells["dimensions_x"])
    offsets = np.column_stack(
        [
            cells["sw_corner_x"] + east * cells["resolution_x"],
            cells["sw_corner_y"] + north * cells["resolution_y"],
        ]
    )
    heights = root["varres_refinements"].fields("depth")[:].ravel()[cells["index"] + node]
    return np.repeat(south_west, counts, axis=0) + offsets, heights.astype(float)


def _s102(path: Path, file: Any, stated: Stated) -> list[Features]:
    """One survey for each coverage instance, since each may have its own datum."""
    code = int(file.attrs.get("horizontalCRS", file.attrs.get("horizontalDatumValue", -1)))
    positive = (stated.positive or "up") if file.attrs.get("verticalCS") == _UPWARD_AXIS else "down"
    surveys = []
    for instance in file["BathymetryCoverage"].values():
        if not isinstance(instance, h5py.Group):
            continue
        values = instance["Group_001" if "Group_001" in instance else "Group.001"]["values"]
        check_count(values.size, path)
        depths = values.fields("depth")[:]
        rows, columns = np.nonzero(np.abs(depths) < _NO_DATA)
        place = instance.attrs
        x = float(place["gridOriginLongitude"]) + columns * float(place["gridSpacingLongitudinal"])
        y = float(place["gridOriginLatitude"]) + rows * float(place["gridSpacingLatitudinal"])
        datum = datum_of_code(place.get("verticalDatum", file.attrs.get("verticalDatum")))
        raw = Features(
            str(path),
            code if code > 0 else None,
            np.column_stack([x, y]),
            depths[rows, columns].astype(float),
            datum=datum,
        )
        surveys.append(interpreted(raw, stated, positive=positive, unit="m"))
    return surveys
