"""Filling the outline or the tint around a point, and the ink in a box.

Lengths are in line widths. They and the tolerances are set by hand, not fitted.
"""

import numpy as np
import shapely

from layermill.gis.ops.components import label_array
from layermill.gis.ops.rasterize import shape_mask
from layermill.water.prompts.colours import cluster_of
from layermill.water.prompts.patch import Patch
from layermill.water.prompts.prompt import Prompt
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.morphology import box_mean, closed, dilated, eroded, soft_opening

# A tint differs from the paper by at least this much in some channel, and from itself by half of that lead.
_PALEST_TINT = 22
_TOLERANCE_RANGE = (14, 45)
_PAPER_TOLERANCE = 28
# A tint with this much texture is ruled or dotted, and is averaged over squares of this radius.
_SCREENED = 0.04
_SCREEN_RADIUS = 2
# An outline may have breaks of twice these radii.
_BREAKS = (0.5, 1.5, 3)
_WIDEST_OVERPRINT = 2
_WIDEST_LETTERING = 6
_NEATLINE = 3


def filled(patch: Patch, xy: np.ndarray, sheet: Sheet, *, must_close: bool) -> shapely.Geometry | None:
    """Flood the ground around a place in a patch, up to its outline or the end of its tint.

    Parameters
    ----------
    patch : Patch
        The ground that may be flooded.
    xy : array of 2
        The place, in the patch.
    sheet : Sheet
        The scan.
    must_close : bool
        Give up if the flood runs out of the patch. Bare paper must always be closed in.

    Returns
    -------
    shapely.Geometry or None
        The water on the sheet, with its outline and any lettering on it.
    """
    row, column = patch.cell(xy)
    rgb = patch.smooth
    if patch.texture(xy) > _SCREENED:
        rgb = np.stack([box_mean(band, round(_SCREEN_RADIUS * patch.line_width)) for band in rgb])
    colour = np.median(rgb[:, *patch.near(xy, patch.line_width).slices], axis=(1, 2)).astype(np.uint8)
    lead = np.abs(colour - sheet.palette.paper.astype(int)).max()
    is_tint = lead >= _PALEST_TINT
    tolerance = np.clip(lead // 2, *_TOLERANCE_RANGE) if is_tint else _PAPER_TOLERANCE
    colour = colour[:, None, None]
    alike = (np.maximum(rgb, colour) - np.minimum(rgb, colour)).max(axis=0) <= tolerance
    alike &= patch.valid
    # A tint runs on under a grid or a name, unless the same tint lies outside the outline too.
    grounds = [closed(alike, round(_WIDEST_OVERPRINT * patch.line_width)), alike] if is_tint else [alike]
    floods = []
    for ground in grounds:
        for line_widths in _BREAKS:
            flood = _flood(ground, row, column, round(line_widths * patch.line_width))
            if flood is None:
                break
            if not _runs_out(flood, patch, sheet, by_the_frame=not is_tint):
                return _with_outline(flood, patch)
            floods.append(flood)
    return _with_outline(floods[0], patch) if floods and is_tint and not must_close else None


def _flood(ground: np.ndarray, row: np.ndarray, column: np.ndarray, radius: int) -> np.ndarray | None:
    """The ground that a disc can reach from a pixel, or None if the disc does not fit near it."""
    ids = label_array(eroded(ground, radius)).ids
    near = ids[max(row - radius, 0) : row + radius + 1, max(column - radius, 0) : column + radius + 1]
    if not near.any():
        return None
    return dilated(ids == np.bincount(near[near > 0]).argmax(), radius + 1) & ground


def _runs_out(flood: np.ndarray, patch: Patch, sheet: Sheet, by_the_frame: bool) -> bool:
    """Whether a flood reaches a side at which the patch was cut from the map or, if asked, the map's edge."""
    if by_the_frame and (dilated(flood, round(_NEATLINE * patch.line_width)) & ~patch.valid).any():
        return True
    sides = (flood[0], flood[:, 0], flood[-1], flood[:, -1])
    scan_edges = (0, 0, *sheet.grid.shape)
    cuts = zip(sides, patch.window, scan_edges, strict=True)
    return any(side.any() and (by_the_frame or at != edge) for side, at, edge in cuts)


def _with_outline(flood: np.ndarray, patch: Patch) -> shapely.Geometry:
    is_line = patch.strength > 0.2
    rim = dilated(flood, 1) | (dilated(flood, round(patch.line_width) + 1) & is_line)
    return _without_narrow_holes(patch, rim)


def _without_narrow_holes(patch: Patch, mask: np.ndarray) -> shapely.Geometry:
    """The mask's polygons on the sheet. Wide holes are islands, and stay."""
    widest_px = _WIDEST_LETTERING * patch.line_width * patch.window.shape[0] / patch.shape[0]

    def is_island(ring: shapely.LinearRing) -> bool:
        return 2 * shapely.Polygon(ring).area / ring.length > widest_px

    parts = shapely.get_parts(patch.outlines(mask))
    return shapely.GeometryCollection(
        [shapely.Polygon(part.exterior, list(filter(is_island, part.interiors))) for part in parts]
    )


def ink_in_box(box: Prompt, sheet: Sheet) -> shapely.Geometry | None:
    """Return the polygons of the ink that a box holds most of, inside the box."""
    index = cluster_of(box, sheet)
    if index is None:
        return None
    patch = Patch.around(sheet, box.shape, 1)
    inside = patch.read(shape_mask([box.shape], sheet.grid.shape))
    ink = soft_opening(sheet.palette.pixels_in(sheet.palette.same_ink(index), patch.smooth), 1)
    return patch.outlines(closed(ink, round(_WIDEST_OVERPRINT * patch.line_width)) & inside)
