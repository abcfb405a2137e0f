"""How water is drawn: QGIS styles, overlays and report pages."""

from typing import TYPE_CHECKING

import numpy as np
import shapely
from PIL import Image, ImageDraw

from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.tiles import Window, overview_shape
from layermill.gis.vector import styles
from layermill.report.figures import rgb_of, side_by_side, tinted
from layermill.report.page import Card, Page, percent
from layermill.water.sheet.ink import descreened
from layermill.water.sheet.planes import strongest

if TYPE_CHECKING:
    from layermill.water.results import Water

KIND_COLOURS = {"lake": "#00b4d8", "river": "#1f5fff", "channel": "#0a2a9a"}
BODY_STYLE = styles.categorised("kind", {k: styles.fill(c, opacity=0.6) for k, c in KIND_COLOURS.items()})
WATERWAY_STYLE = styles.categorised(
    "kind",
    {
        kind: styles.line("#06204f", 0.25 if kind == "channel" else 0.5, dashed=kind == "lake")
        for kind in KIND_COLOURS
    },
)
MASK_LEGEND = {0: ("other", "#ffffff"), 1: ("water", KIND_COLOURS["river"])}

_CLOSE_UP = 400


def overlay(water: "Water", longest: int = 1400) -> np.ndarray:
    """The whole scan with its water in blue and its frame in orange."""
    scan = water.sheet.whole.overview(longest)
    picture = Image.fromarray(
        tinted(scan, strongest(water.plane, scan.shape[:2]), KIND_COLOURS["river"], 0.75)
    )
    if water.sheet.frame is not None:
        corners = water.sheet.frame * picture.width / water.grid.shape[1]
        ImageDraw.Draw(picture).polygon(corners.ravel().tolist(), outline="#ff7a00", width=2)
    return np.asarray(picture)


def close_up(water: "Water", window: Window) -> np.ndarray:
    """A window at full size, with each kind of water in its colour and the centrelines in yellow."""
    picture, (bodies, waterways) = water.sheet.whole.read(window)[0], water.network
    for kind, colour in KIND_COLOURS.items():
        shapes = bodies["shape"][bodies["kind"] == kind].to_numpy()
        picture = tinted(picture, shape_mask(shapes, water.grid.shape)[window.slices], colour, 0.6)
    drawn = Image.fromarray(picture)
    lines = waterways["shape"].to_numpy()
    for line in lines[
        shapely.intersects(lines, shapely.box(window.left, window.top, window.right, window.bottom))
    ]:
        ImageDraw.Draw(drawn).line(
            (shapely.get_coordinates(line) - (window.left, window.top)).ravel().tolist(), "#ffe100"
        )
    return np.asarray(drawn)


def _busiest(water: "Water", count: int) -> list[Window]:
    """The windows with most outline in them."""
    xy = shapely.get_coordinates(water.network.bodies["shape"].to_numpy())
    cells, sizes = np.unique(xy.astype(int) // _CLOSE_UP * _CLOSE_UP, axis=0, return_counts=True)
    return [
        Window(top, left, top + _CLOSE_UP, left + _CLOSE_UP).overlap(Window.whole(water.grid.shape))
        for left, top in cells[np.argsort(-sizes)[:count]].tolist()
    ]


def _cluster_cards(water: "Water") -> list[Card]:
    """Where each cluster lies. Pixels are picked, not averaged, so that they keep their colours."""
    sheet = water.sheet
    planes, valid = sheet.picture.planes(shape=overview_shape(water.grid.shape, 2100), smooth=False)
    clusters = sheet.palette.classify(planes if water.method == "paper" else descreened(planes, 1))
    cards = []
    for cluster in water.clusters:
        present = Image.fromarray(((clusters == cluster.number - 1) & valid).astype(np.float32))
        density = (
            np.asarray(present.resize(overview_shape(valid.shape, 420)[::-1], Image.Resampling.BOX)) ** 0.5
        )
        ink = rgb_of(cluster.colour)
        backdrop = 255 if ink.mean() < 170 else 40
        picture = (backdrop + density[..., None] * (ink.astype(float) - backdrop)).astype(np.uint8)
        cards.append(
            Card(picture, f"{cluster.number}: {cluster.role}, {percent(cluster.share)}", cluster.water)
        )
    return cards


def water_page(water: "Water") -> Page:
    summary = water.summary()
    page = Page(f"Water on {water.sheet.stem}", water.provenance)
    page.facts(
        {key.replace("_", " "): value for key, value in summary.items() if not isinstance(value, list)}
    )
    if not len(water.water_bodies):
        page.text("No water was found. If the sheet has some, mark it with `prompts`.", warning=True)
    page.figure(overlay(water), "Water in blue; the map frame, if one was found, in orange.", photo=True)
    page.heading("At full size").legend(KIND_COLOURS | {"centreline": "#ffe100"})
    for window in _busiest(water, 3):
        pair = side_by_side(water.sheet.whole.read(window)[0], close_up(water, window))
        page.figure(pair, f"From column {window.left}, row {window.top}.", photo=True)
    page.heading("Colour clusters")
    page.text("Marked clusters are taken as water. Choose others with `water_clusters` or `prompts`.")
    page.legend({f"{c.number}: {c.role}{' (taken)' if c.water else ''}": c.colour for c in water.clusters})
    page.gallery(_cluster_cards(water))
    if "control_point_residuals_px" in summary:
        page.heading("Control points")
        page.table(["point", "residual, pixels"], enumerate(summary["control_point_residuals_px"], 1))
    return page
