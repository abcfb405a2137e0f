"""Features on the map. They are drawn here and sent as tiles, so their number does not slow the browser."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.path import Path as Stroke
from matplotlib.transforms import Affine2D
from PIL import Image

from layermill.workbench.layers.looks import Look, Pen, depth_field
from layermill.workbench.layers.painter import SIDE, Finding, Painter, Tile, rgba

_MARGIN = 18
# Agg refuses a path that touches too many cells.
_VERTICES_A_STROKE = 200_000
_LABEL_CELL = np.array([32, 16])
_MOST_LABEL_CHARACTERS = 40


class Shapes:
    """Geometries in the frame's pixels, with the vertices of all their parts in one array."""

    def __init__(self, geometries: np.ndarray) -> None:
        self.geometries = geometries
        parts, self.owners = shapely.get_parts(geometries, return_index=True)
        while (shapely.get_type_id(parts) > 3).any():  # collections within collections
            parts, within = shapely.get_parts(parts, return_index=True)
            self.owners = self.owners[within]
        self.parts, self.dimensions = shapely.orient_polygons(parts), shapely.get_dimensions(parts)
        self.index = shapely.STRtree(self.parts)
        self.xy = shapely.get_coordinates(self.parts)
        self.counts = shapely.get_num_coordinates(self.parts)
        self.starts = np.cumsum(self.counts) - self.counts
        self.opens = np.zeros(len(self.xy) + 1, bool)
        self.opens[self.starts] = True
        holed = np.flatnonzero(shapely.get_num_interior_rings(self.parts) > 0)
        rings = shapely.get_rings(self.parts[holed])
        sizes = shapely.get_num_coordinates(rings)
        self.opens[self.vertices(holed)[np.cumsum(sizes) - sizes]] = True

    def touching(self, shape: shapely.Geometry) -> np.ndarray:
        """The rows of the geometries that intersect a shape."""
        return np.unique(self.owners[self.index.query(shape, "intersects")])

    def vertices(self, parts: np.ndarray) -> np.ndarray:
        """Where in `xy` these parts' vertices lie."""
        counts = self.counts[parts]
        return np.repeat(self.starts[parts] - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())

    def stroke(self, parts: np.ndarray, tile: Tile) -> Stroke:
        """The parts in the tile's pixels, less each vertex that shares a pixel with the one before."""
        at = self.vertices(parts)
        xy, opens = (self.xy[at] - tile.bounds()[:2]) / tile.step, self.opens[at]
        cells = np.floor(xy)
        kept = opens | self.opens[at + 1]
        kept[1:] |= (cells[1:, 0] != cells[:-1, 0]) | (cells[1:, 1] != cells[:-1, 1])
        kept[-1] = True
        stroke = Stroke(xy[kept], np.where(opens[kept], Stroke.MOVETO, Stroke.LINETO))
        stroke.should_simplify = False
        return stroke


class Features(Painter):
    """Shapes with a look. `table` has their attributes, and `photos` where the picture of each may lie."""

    def __init__(
        self,
        shapes: Shapes,
        look: Look,
        table: pd.DataFrame | None = None,
        photos: Sequence[tuple[Path, ...]] = (),
    ) -> None:
        left, top, right, bottom = shapely.total_bounds(shapes.parts).tolist() if len(shapes.xy) else [0] * 4
        super().__init__((left, top, right, bottom), {name: pen.colour for name, pen in look.pens.items()})
        self.shapes, self.look, self.table, self._photos = shapes, look, table, photos
        self.has_labels = look.texts is not None

    def _near(self, tile: Tile, margin: float) -> np.ndarray:
        parts = np.sort(self.shapes.index.query(shapely.box(*tile.bounds(margin))))
        return parts[self.look.kinds[self.shapes.owners[parts]] >= 0]

    def paint(self, tile: Tile) -> Image.Image | None:
        shapes, parts = self.shapes, self._near(tile, _MARGIN)
        if not len(parts):
            return None
        canvas, pens = RendererAgg(SIDE, SIDE, 72), list(self.look.pens.values())
        groups = (2 - shapes.dimensions[parts]) * len(pens) + self.look.kinds[shapes.owners[parts]]
        for group in np.unique(groups):
            alike = parts[groups == group]
            for some in np.array_split(
                alike, min(shapes.counts[alike].sum() // _VERTICES_A_STROKE + 1, len(alike))
            ):
                _draw(canvas, shapes.stroke(some, tile), pens[group % len(pens)], shapes.dimensions[some[0]])
        return Image.fromarray(np.array(canvas.buffer_rgba()))

    def labels(self, tile: Tile) -> list[tuple[float, float, str, bool]]:
        """At most one text in each small cell of the screen: of soundings, the shoalest."""
        shapes, parts = self.shapes, self._near(tile, 0)
        if self.look.texts is None:
            return []
        middles = shapes.starts[parts] + shapes.counts[parts] // 2
        xy, owners = (shapes.xy[middles] - tile.bounds()[:2]) / tile.step, shapes.owners[parts]
        inside = np.flatnonzero(((xy >= 0) & (xy < SIDE)).all(axis=1) & (self.look.texts[owners] != ""))
        # Never hide a shoal behind deeper water.
        if self.table is not None and (field := depth_field(self.table)) is not None:
            depths = pd.to_numeric(self.table[field].iloc[owners[inside]], errors="coerce")
            inside = inside[np.argsort(depths.to_numpy(float, na_value=np.nan), kind="stable")]
        firsts = np.unique(xy[inside] // _LABEL_CELL @ [1, SIDE], return_index=True)[1]
        placed: list[int] = []
        for at in inside[np.sort(firsts)]:
            if not (np.abs(xy[placed] - xy[at]) < _LABEL_CELL * 0.7).all(axis=1).any():
                placed.append(at)
        texts = [text[:_MOST_LABEL_CHARACTERS] for text in self.look.texts[owners[placed]]]
        across, down = xy[placed].round(1).T.tolist()
        return list(zip(across, down, texts, (shapes.dimensions[parts[placed]] == 0).tolist(), strict=True))

    def nearest(self, x: float, y: float, reach: float) -> list[int]:
        """The rows of the drawn features under a click, or else nearest to it within `reach`."""
        click = shapely.Point(x, y)
        parts = self.shapes.index.query(click, "dwithin", reach)
        parts = parts[self.look.kinds[self.shapes.owners[parts]] >= 0]
        distances = shapely.distance(self.shapes.parts[parts], click)
        # Markers less than a screen pixel or two apart look like one.
        is_nearest = distances <= distances.min(initial=np.inf) + reach / 4 * (
            self.shapes.dimensions[parts] == 0
        )
        order = np.argsort(distances[is_nearest], kind="stable")
        return list(dict.fromkeys(self.shapes.owners[parts[is_nearest][order]].tolist()))

    def finding(self, row: int) -> Finding:
        attributes = (
            {} if self.table is None else {name: values.iloc[row] for name, values in self.table.items()}
        )
        return Finding(attributes, self.shapes.geometries[row], self._photos[row] if self._photos else ())

    def identify(self, x: float, y: float, reach: float) -> list[Finding]:
        return [] if self.table is None else list(map(self.finding, self.nearest(x, y, reach)))


def _draw(canvas: RendererAgg, stroke: Stroke, pen: Pen, dimensions: int) -> None:
    def shade(colour: str, opacity: float = 1.0) -> Any:
        return tuple(part / 255 for part in rgba(colour, opacity))

    context, downwards = canvas.new_gc(), Affine2D().scale(1, -1).translate(0, SIDE)
    context.set_snap(False)
    context.set_foreground(shade((pen.outline or pen.colour) if dimensions else "#ffffff"), isRGBA=True)
    context.set_linewidth(pen.width if dimensions < 2 or pen.outline else 0)
    if pen.dashes:
        context.set_capstyle("round")
        context.set_dashes(0, [pen.width * length for length in pen.dashes])
    if dimensions:
        canvas.draw_path(
            context, stroke, downwards, shade(pen.colour, pen.fill) if dimensions == 2 and pen.fill else None
        )
    elif pen.hollow:
        context.set_foreground(shade(pen.colour), isRGBA=True)
        canvas.draw_markers(context, Stroke.unit_circle(), Affine2D().scale(pen.size / 2), stroke, downwards)
    elif pen.rings:
        context.set_linewidth(0)
        marker = Stroke.make_compound_path(*(Stroke(ring, closed=True) for ring in pen.rings))
        canvas.draw_markers(context, marker, Affine2D(), stroke, downwards, shade(pen.colour))
    elif pen.size:
        size = Affine2D().scale(pen.size / 2)
        canvas.draw_markers(context, Stroke.unit_circle(), size, stroke, downwards, shade(pen.colour))
