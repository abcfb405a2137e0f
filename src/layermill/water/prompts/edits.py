"""Local prompts as edits to a sheet's classes. Each sees what the earlier ones did, and the later wins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import shapely

from layermill.gis.ops.rasterize import Rasterized
from layermill.gis.planes import Computed, Plane
from layermill.gis.tiles import Window
from layermill.water.net.unet import AREA, DASHED, MARSH, OTHER, STREAM
from layermill.water.prompts.erasing import feature_at
from layermill.water.prompts.filling import filled, ink_in_box
from layermill.water.prompts.patch import Patch
from layermill.water.prompts.prompt import Prompt
from layermill.water.prompts.tracing import Trace, follow_line, snap_px, trace_line
from layermill.water.sheet.ink import InkLevel
from layermill.water.sheet.measurement import Sheet

# How far a click reaches, in line widths: for a pond, along a line, and for a large lake.
_POND_REACH = 25
_LINE_REACH = 150
_LAKE_REACH = 400
_ERASER_RADIUS = 3
_SHORTEST_LINE = 6
# A line is this many times as strong as the screen that it lies on.
_ABOVE_TEXTURE = 3


class Edit(NamedTuple):
    """Polygons in pixels, and the class that they get."""

    shape: shapely.Geometry
    new_class: int


def is_wet(classes: np.ndarray) -> np.ndarray:
    """Return which of the network's classes are water."""
    return (classes != OTHER) & (classes != MARSH)


@dataclass(frozen=True)
class Edited:
    """A sheet's classes after some local prompts.

    Attributes
    ----------
    sheet : Sheet
        The scan.
    found : Plane
        Each pixel's class before any prompt.
    levels, tracing_levels : Plane
        How surely the network takes each pixel for water, which guides points and lines in turn.
    prompts : tuple of Prompt
        The prompts so far.
    edits : tuple of list of Edit
        What each of them did, which may be nothing.
    """

    sheet: Sheet
    found: Plane
    levels: Plane
    tracing_levels: Plane
    prompts: tuple[Prompt, ...] = ()
    edits: tuple[list[Edit], ...] = ()

    def following(self, prompts: Sequence[Prompt]) -> Self:
        """Return the result of other prompts. Those that both lists start with are not redone."""
        pairs = enumerate(zip(self.prompts, prompts, strict=False))
        shared = next((at for at, (old, new) in pairs if old != new), min(len(self.prompts), len(prompts)))
        edited = replace(self, prompts=self.prompts[:shared], edits=self.edits[:shared])
        for prompt in prompts[shared:]:
            edits = (*edited.edits, edited.edits_of(prompt))
            edited = replace(edited, prompts=(*edited.prompts, prompt), edits=edits)
        return edited

    @cached_property
    def _painted(self) -> Plane:
        """The last class that each pixel was given, plus 1."""
        edits = [edit for made in self.edits for edit in made]
        shapes, edit = shapely.get_parts(np.array([each.shape for each in edits], object), return_index=True)
        values = np.array([each.new_class + 1 for each in edits], np.uint8)
        return Rasterized(self.sheet.grid.shape, shapes, values[edit])

    @property
    def classes(self) -> Plane:
        """Each pixel's class, as `unet.CLASSES` numbers them."""
        return Computed(self.found.shape, self._classes_in) if any(self.edits) else self.found

    @property
    def water(self) -> Plane:
        """True on water."""
        classes = self.classes
        return Computed(classes.shape, lambda window: is_wet(classes[window.slices]))

    @property
    def touched(self) -> Plane:
        """True where a prompt has decided."""
        return Computed(self.found.shape, lambda window: self._painted[window.slices] > 0)

    def _classes_in(self, window: Window) -> np.ndarray:
        found = self.found[window.slices]
        painted = self._painted[window.slices]
        if not painted.any():
            return found
        return np.where(painted > 0, painted - 1, found) * self.sheet.picture.raster.valid[window.slices]

    def edits_of(self, prompt: Prompt) -> list[Edit]:
        """Work out what one more prompt would do."""
        parts = shapely.get_parts(prompt.shape)
        on_scan = parts[shapely.intersects(parts, self.sheet.extent)]
        act = self._added if prompt.water else self._removed
        return [edit for part in on_scan for edit in act(replace(prompt, shape=part)) if edit.shape]

    def _removed(self, prompt: Prompt) -> list[Edit]:
        if prompt.kind == "point":
            return [Edit(feature_at(prompt.shape, self.classes, self.sheet), OTHER)]
        radius = _ERASER_RADIUS * self.sheet.line_width
        return [Edit(prompt.shape.buffer(radius) if prompt.kind == "line" else prompt.shape, OTHER)]

    def _added(self, prompt: Prompt) -> list[Edit]:
        match prompt.kind:
            case "point":
                return self._clicked(prompt.shape)
            case "line":
                traces = trace_line(self.sheet, self.tracing_levels, shapely.get_coordinates(prompt.shape))
                return [_stream(trace) for trace in traces]
            case "box":
                return [Edit(ink_in_box(prompt, self.sheet), STREAM)]
            case _:
                return [Edit(prompt.shape, AREA)]

    def _clicked(self, point: shapely.Point) -> list[Edit]:
        """The line under a point, else the pond around it, else a line beside it, else the lake around it."""
        near = Patch.around(self.sheet, point, _POND_REACH)
        xy = near.from_sheet(shapely.get_coordinates(point)[0])
        stroke = near.nearest_stroke(xy, snap_px(near), near.read(self.levels) >= InkLevel.FAINT)
        if stroke is not None and near.strength[near.cell(stroke)] < _ABOVE_TEXTURE * near.texture(xy):
            stroke = None  # it is part of a tint
        is_on_line = (
            stroke is not None and near.strength[near.cell(xy)] > near.strength[near.cell(stroke)] / 2
        )
        if not is_on_line and (pond := filled(near, xy, self.sheet, must_close=True)):
            return [Edit(pond, AREA)]
        if stroke is not None and (line := self._followed(point, near.to_sheet(stroke))):
            return line
        for reach in (_LINE_REACH, _LAKE_REACH):
            wide = Patch.around(self.sheet, point, reach)
            xy = wide.from_sheet(shapely.get_coordinates(point)[0])
            if lake := filled(wide, xy, self.sheet, must_close=reach < _LAKE_REACH):
                return [Edit(lake, AREA)]
        return []

    def _followed(self, point: shapely.Point, start: np.ndarray) -> list[Edit]:
        patch = Patch.around(self.sheet, point, _LINE_REACH)
        trace = follow_line(patch, patch.from_sheet(start), patch.read(self.levels), patch.read(self.water))
        is_line = shapely.linestrings(trace.xy).length >= _SHORTEST_LINE * self.sheet.line_width
        return [_stream(trace)] if is_line else []


def _stream(trace: Trace) -> Edit:
    return Edit(trace.outline, DASHED if trace.is_dashed else STREAM)
