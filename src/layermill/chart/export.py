"""Write a chart as an S-57 cell, and keep it only if it passes its checks as it reads back."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from layermill.chart.audit.checks import check_chart
from layermill.chart.audit.comparison import solid
from layermill.chart.reading.cells import read_cell
from layermill.chart.reading.exchange_sets import Cell
from layermill.chart.s57.contents import cell_objects
from layermill.chart.s57.encoding import Header, encode_cell, in_cell_order
from layermill.chart.s57.validation import broken_rules
from layermill.chart.source.depths import TOLERANCE_M, round_shoal
from layermill.chart.source.features import Features, concat_layers, shapes_of
from layermill.chart.source.geometry import POLYGONS, buffer_union, make_valid, shoalest_per_cell, union
from layermill.chart.source.overlay import explode
from layermill.chart.source.seabed import Seabed, merge_sources
from layermill.errors import LayermillError, listing

log = logging.getLogger(__name__)

#: The size that the ENC product specification allows a cell.
MAX_ENC_BYTES = 5_000_000

_ATTEMPTS = 5
_APART_MM = 3.0
_CLEARANCE_MM = 0.1


def write_cell(path: Path, chart: Features, seabed: Seabed, comment: str) -> None:
    """Write a base cell.

    Parameters
    ----------
    path : Path
        The file, which the caller discards if this raises.
    chart : Features
        The chart, in its own CRS.
    seabed : Seabed
        Its source, against which the cell is audited.
    comment : str
        What the cell says of its making.
    """
    header = Header(path.name, seabed.sheet.scale, chart.datum, chart.height_datum, comment)
    chart = _with_safe_dredged_areas(chart, seabed)
    for _ in range(_ATTEMPTS):
        objects = in_cell_order(cell_objects(chart))
        path.write_bytes(encode_cell(objects, header))
        if faults := broken_rules(path, objects):
            break
        comparison, findings, _ = check_chart(read_cell(Cell(path, None, 0)), seabed)
        faults = findings[findings["veto"]].drop_duplicates("kind")["detail"].tolist()
        failing = np.flatnonzero(comparison.tests.fails_triangle | comparison.tests.fails_edge)
        if not len(failing):
            break
        chart = _also_showing(chart, seabed, failing)
    if faults:
        raise LayermillError(
            f"{path.name}: the cell fails its checks, so none is written: {listing(faults, most=3)}. "
            "Write a .gpkg instead."
        )
    if path.stat().st_size > MAX_ENC_BYTES:
        log.warning("%s: is over the 5 MB that an ENC may have. Cut it up with `area`.", path.name)


def _with_safe_dredged_areas(chart: Features, seabed: Seabed) -> Features:
    """In a cell, a dredged area replaces the depth area. So it stays only where no source is shoaler."""
    is_dredged = chart.others["s57_class"] == "DRGARE"
    if not is_dredged.any():
        return chart
    source = seabed.features.areas
    others = seabed.features.others
    dredged = others[others["s57_class"] == "DRGARE"]
    dredged = dredged.assign(DRVAL1=dredged.get("DRVAL1", np.nan)).dropna(subset="DRVAL1")
    shapes = make_valid(shapes_of(dredged))
    tree = shapely.STRtree(shapes_of(source))
    for at, depth in enumerate(dredged["DRVAL1"]):
        beneath = source.iloc[tree.query(shapes[at], "intersects")]
        as_deep = union(shapes_of(beneath[beneath["min_depth"] > depth - TOLERANCE_M]))
        shoaler, _ = solid([shapes[at] - as_deep])
        if len(shoaler):  # a survey's outermost soundings lie on its very edge
            shapes[at] -= buffer_union(shoaler, _CLEARANCE_MM, join_style="mitre")
    if lost := int((shapely.area(shapes) == 0).sum()):
        log.warning("The cell leaves out %d dredged areas, where a source gives less water.", lost)
    safe = explode(dredged, shapely.transform(shapes, seabed.sheet.to_ground), POLYGONS)
    return replace(chart, others=concat_layers([chart.others[~is_dredged], safe]))


def _also_showing(chart: Features, seabed: Seabed, failing: np.ndarray) -> Features:
    """Rounding to the cell's grid can flip a triangle, and leave a sounding shoaler than all its corners."""
    source = seabed.features
    added = source.take_soundings(
        failing[shoalest_per_cell(source.xy[failing], source.depth[failing], _APART_MM)]
    )
    soundings = Features(
        xy=seabed.sheet.to_ground(added.xy), depth=round_shoal(added.depth), quality=added.quality
    )
    return merge_sources([chart, soundings])
