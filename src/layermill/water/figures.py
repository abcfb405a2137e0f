"""How water is drawn: QGIS styles, overlays, close-ups and maps of the colour clusters."""

from collections.abc import Sequence

import numpy as np
import shapely
from PIL import Image, ImageDraw

from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.planes import Plane
from layermill.gis.tiles import Window, overview_shape
from layermill.gis.vector import styles
from layermill.report.figures import rgb_of, side_by_side, tinted
from layermill.report.page import Card, percent
from layermill.water.sheet.ink import descreened
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.palette import Cluster
from layermill.water.sheet.planes import strongest
from layermill.water.vector.river_network import Network

KIND_COLOURS = {"lake": "#00b4d8", "river": "#1f5fff", "channel": "#0a2a9a"}
CENTRELINE_COLOUR = "#ffe100"
WETLAND_COLOUR = "#1fa85a"
FRAME_COLOUR = "#ff7a00"

BODY_STYLE = styles.categorised(
    "kind", {kind: styles.fill(colour, opacity=0.6) for kind, colour in KIND_COLOURS.items()}
)
WATERWAY_STYLE = styles.categorised(
    "kind",
    {
        kind: styles.line("#06204f", 0.25 if kind == "channel" else 0.5, dashed=kind == "lake")
        for kind in KIND_COLOURS
    },
)
WETLAND_STYLE = styles.single(styles.fill(WETLAND_COLOUR, opacity=0.4))
PLACE_STYLE = styles.single(styles.fill("#ffffff", FRAME_COLOUR, opacity=0, outline_mm=0.5))
MASK_LEGEND = {0: ("other", "#ffffff"), 1: ("water", KIND_COLOURS["river"])}

_OVERLAY_PX = 1400
_CLOSE_UP_PX = 400
_CARD_PX = 420
_SAMPLES_PER_CARD_PX = 5


def overlay(sheet: Sheet, mask: Plane, wetland: Plane) -> np.ndarray:
    """Draw the whole scan with its water in blue, its wetland in green and its frame in orange."""
    scan = sheet.whole.overview(_OVERLAY_PX)
    scan = tinted(scan, strongest(wetland, scan.shape[:2]), WETLAND_COLOUR, 0.5)
    picture = Image.fromarray(tinted(scan, strongest(mask, scan.shape[:2]), KIND_COLOURS["river"], 0.75))
    if sheet.frame is not None:
        corners = sheet.frame * picture.width / sheet.grid.shape[1]
        ImageDraw.Draw(picture).polygon(corners.ravel().tolist(), outline=FRAME_COLOUR, width=2)
    return np.asarray(picture)


def busiest_windows(sheet: Sheet, network: Network, count: int) -> list[Window]:
    """Choose the windows for close-ups: those that hold most of the shores' vertices."""
    xy = shapely.get_coordinates(network.bodies["shape"].to_numpy())
    corners, vertices = np.unique(xy.astype(int) // _CLOSE_UP_PX * _CLOSE_UP_PX, axis=0, return_counts=True)
    whole = Window.whole(sheet.grid.shape)
    return [
        Window(top, left, top + _CLOSE_UP_PX, left + _CLOSE_UP_PX).overlap(whole)
        for left, top in corners[np.argsort(-vertices)[:count]].tolist()
    ]


def close_up(sheet: Sheet, network: Network, window: Window) -> np.ndarray:
    """Draw a window at full size, beside a copy with its water in colour by kind and its centrelines."""
    scan, _ = sheet.whole.read(window)
    coloured = scan
    for kind, colour in KIND_COLOURS.items():
        shapes = network.bodies["shape"][network.bodies["kind"] == kind].to_numpy()
        coloured = tinted(coloured, shape_mask(shapes, sheet.grid.shape)[window.slices], colour, 0.6)
    picture = Image.fromarray(coloured)
    lines = network.waterways["shape"].to_numpy()
    bounds = shapely.box(window.left, window.top, window.right, window.bottom)
    for line in lines[shapely.intersects(lines, bounds)]:
        xy = shapely.get_coordinates(line) - (window.left, window.top)
        ImageDraw.Draw(picture).line(xy.ravel().tolist(), CENTRELINE_COLOUR)
    return side_by_side(scan, np.asarray(picture))


def cluster_cards(sheet: Sheet, clusters: Sequence[Cluster], *, descreen: bool) -> list[Card]:
    """Map where each cluster lies. Pixels are sampled, not averaged, so that they keep their colours."""
    shape = overview_shape(sheet.grid.shape, _SAMPLES_PER_CARD_PX * _CARD_PX)
    rgb, valid = sheet.picture.planes(shape=shape, smooth=False)
    numbers = sheet.palette.classify(descreened(rgb, 1) if descreen else rgb) + 1
    return [
        Card(
            _density_map((numbers == cluster.number) & valid, rgb_of(cluster.colour)),
            f"{cluster.number}: {cluster.role}, {percent(cluster.share)}",
            cluster.water,
        )
        for cluster in clusters
    ]


def _density_map(present: np.ndarray, ink: np.ndarray) -> np.ndarray:
    """A small picture of a mask in the ink's colour: on white, or for a pale ink on dark grey."""
    height, width = overview_shape(present.shape, _CARD_PX)
    density = Image.fromarray(present.astype(np.float32)).resize((width, height), Image.Resampling.BOX)
    opacity = np.asarray(density)[..., None] ** 0.5  # the root keeps thin lines visible
    backdrop = 255 if ink.mean() < 170 else 40
    return (backdrop + opacity * (ink.astype(float) - backdrop)).astype(np.uint8)
