"""The two HDF5 survey formats: BAG, which holds heights, and S-102, which holds depths."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from layermill.chart.reading.conventions import Stated, check_count, interpreted
from layermill.chart.reading.datums import datum_name, datum_of_code, datum_of_crs
from layermill.chart.reading.surveys import grid_nodes, uncertainty_band
from layermill.chart.source.features import Features
from layermill.chart.source.geometry import repeat_with_rank
from layermill.errors import InputError, one_line
from layermill.gis.georef.grid import Grid
from layermill.gis.raster.reader import inspect_raster

_NO_DATA = 1_000_000
_UPWARD_AXIS = 6499  # the EPSG code by which an S-102 file may declare heights
_REGULAR_GRIDS = (2, 9)  # its codes for a plain grid, and for one whose nodes refer to metadata


def read_hdf(path: Path, stated: Stated) -> list[Features]:
    """Read a BAG as one survey, or an S-102 file as one for each coverage."""
    try:
        with h5py.File(path) as file:
            return [_bag(path, file["BAG_root"], stated)] if "BAG_root" in file else _s102(path, file, stated)
    except (OSError, LookupError) as error:
        raise InputError(
            f"{path}: is not a whole BAG or S-102 file ({one_line(error)}). Download it again."
        ) from error


def _bag(path: Path, root: Any, stated: Stated) -> Features:
    raster = inspect_raster(path)
    if "varres_refinements" in root:
        xy, nodes = _refined_nodes(root, raster.grid)
        heights = nodes["depth"].astype(float)
        uncertainty = nodes["depth_uncrt"] if stated.with_uncertainty else None
    else:
        xy, heights = grid_nodes(raster.select([0]))
        uncertainty = uncertainty_band(raster, xy) if stated.with_uncertainty else None
    datum = datum_of_crs(raster.grid.crs) or _datum_in_xml(root)
    raw = Features(str(path), raster.grid.crs, xy, heights, datum=datum)
    if uncertainty is not None:
        raw = replace(raw, uncertainty=_known(uncertainty))
    raw = raw.take_soundings(np.flatnonzero(np.abs(heights) < _NO_DATA))
    return interpreted(raw, stated, field="elevation", positive="up", unit="m")


def _datum_in_xml(root: Any) -> str | None:
    """Before version 1.5 a BAG names its datum in an element of its own, which GDAL does not report."""
    xml = root["metadata"][:].tobytes().decode(errors="replace")
    element = re.search(r"(?s)<(?:\w+:)?verticalDatum>(.*?)</(?:\w+:)?verticalDatum>", xml)
    return datum_name(re.sub(r"<[^>]*>", " ", element[1]).strip()) if element else None


def _known(uncertainty: np.ndarray) -> np.ndarray:
    """Both formats mark an unknown uncertainty by zero or by their fill."""
    return np.where((uncertainty > 0) & (uncertainty < _NO_DATA), uncertainty, np.nan)


def _refined_nodes(root: Any, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return every node of a variable-resolution BAG, and its record. The overview would hide shoals."""
    check_count(root["varres_refinements"].size, root.file.filename)
    layout = root["varres_metadata"][:]
    rows, columns = np.nonzero((layout["dimensions_x"] > 0) & (layout["dimensions_y"] > 0))
    cells = layout[rows, columns]
    counts = cells["dimensions_x"].astype(int) * cells["dimensions_y"]
    check_count(counts.sum(), root.file.filename)
    # The file's rows run from the south, the grid's from the north.
    south_west = grid.to_world(np.column_stack([columns, grid.shape[0] - rows]))
    _, node = repeat_with_rank(counts)
    cells = np.repeat(cells, counts)
    north, east = np.divmod(node, cells["dimensions_x"])
    offsets = np.column_stack(
        [
            cells["sw_corner_x"] + east * cells["resolution_x"],
            cells["sw_corner_y"] + north * cells["resolution_y"],
        ]
    )
    return np.repeat(south_west, counts, axis=0) + offsets, root["varres_refinements"][:].ravel()[
        cells["index"] + node
    ]


def _s102(path: Path, file: Any, stated: Stated) -> list[Features]:
    """One survey for each coverage instance that has depths, since each may have its own datum."""
    code = int(file.attrs.get("horizontalCRS", file.attrs.get("horizontalDatumValue", -1)))
    coverage = file["BathymetryCoverage"]
    surveys = []
    for instance in (member for member in coverage.values() if isinstance(member, h5py.Group)):
        xy, nodes = _s102_nodes(path, instance, {**coverage.attrs, **instance.attrs})
        if len(nodes):
            datum = datum_of_code(instance.attrs.get("verticalDatum", file.attrs.get("verticalDatum")))
            raw = Features(
                str(path), code if code > 0 else None, xy, nodes["depth"].astype(float), datum=datum
            )
            if stated.with_uncertainty and "uncertainty" in (nodes.dtype.names or ()):
                raw = replace(raw, uncertainty=_known(nodes["uncertainty"]))
            surveys.append(
                interpreted(
                    raw, stated, field="depth", positive=_s102_sign(raw, file.attrs, stated), unit="m"
                )
            )
    if not surveys:
        raise InputError(f"{path}: holds no depths. Check that it is the right file.")
    return surveys


def _s102_nodes(path: Path, instance: Any, layout: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Rows run north from the origin, which is a node. Any other order would put shoals in wrong places."""
    values = instance["Group_001" if "Group_001" in instance else "Group.001"]["values"]
    shape = layout.get("numPointsLatitudinal"), layout.get("numPointsLongitudinal")
    if (
        layout.get("dataCodingFormat", 2) not in _REGULAR_GRIDS
        or "-" in str(layout.get("sequencingRule.scanDirection", ""))
        or re.search("[1-9]", str(layout.get("startSequence", "")))
        or values.ndim != 2
        or (None not in shape and shape != values.shape)
        or "depth" not in (values.dtype.names or ())
    ):
        raise InputError(
            f"{path}: its values are not a grid of depths in rows from the south-west corner, as S-102 "
            "prescribes. Export it as a GeoTIFF."
        )
    check_count(values.size, path)
    nodes = values[:]
    rows, columns = np.nonzero(np.abs(nodes["depth"]) < _NO_DATA)
    x = float(layout["gridOriginLongitude"]) + columns * float(layout["gridSpacingLongitudinal"])
    y = float(layout["gridOriginLatitude"]) + rows * float(layout["gridSpacingLatitudinal"])
    return np.column_stack([x, y]), nodes[rows, columns]


def _s102_sign(raw: Features, header: Any, stated: Stated) -> str:
    """Edition 2.0 calls its heights depths. Later ones hold depths, unless their axis points up."""
    if header.get("verticalCS") == _UPWARD_AXIS:
        return stated.positive or "up"
    if not re.search(r"S-?102\.2(\.0|(?!\.))", str(header.get("productSpecification", ""))):
        return "down"
    if not stated.positive and (raw.depth > 0).any():
        raise InputError(
            f"{raw.name}: in S-102 edition 2.0 positive values are dry ground, and in later ones water. "
            "Give `positive='up'` (heights) or `positive='down'` (depths)."
        )
    return stated.positive or "up"
