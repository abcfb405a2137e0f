"""Prompts that switch an ink on or off on the whole sheet, and on the other sheets of its series."""

from collections.abc import Sequence

import numpy as np
import shapely

from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.tiles import Window
from layermill.report.figures import rgb_of
from layermill.water.prompts.prompt import OTHER_LABELS, Prompt
from layermill.water.sheet.ink import descreened
from layermill.water.sheet.measurement import Sheet, sample_windows
from layermill.water.sheet.palette import hex_colour

#: What the prompts say of a cluster.
OFF, UNSAID, ON = -1, 0, 1


def switch(sheet: Sheet, index: int, *, water: bool) -> Prompt:
    """Make the prompt that switches the cluster at `index` in a sheet's palette on or off."""
    return Prompt.of_colour(_colour_of(sheet, index), "water" if water else "not water")


def _colour_of(sheet: Sheet, index: int) -> str:
    return hex_colour(255 * sheet.palette.relative[index])


def cluster_of(prompt: Prompt, sheet: Sheet) -> int | None:
    """Find the cluster that a prompt means: blue if there is much, else the most over-represented ink."""
    palette = sheet.palette
    if prompt.kind == "cluster":
        return palette.closest(rgb_of(str(prompt.colour)) / 255)
    has_area = prompt.shape.area > 0
    counts = _clusters_under(prompt.shape.buffer(0.5 if has_area else sheet.line_width), sheet)
    shares = counts / max(counts.sum(), 1)
    if shares[palette.blue].sum() > (0.25 if prompt.water else 0.5):
        return int(np.argmax(shares * palette.blue))
    is_paper = palette.bare | (palette.shares > 0.4)
    excess = np.where(is_paper, 0, shares - palette.shares)
    if not has_area:  # on a line, its blurred edges outnumber its own colour
        excess *= np.linalg.norm(1 - palette.relative, axis=1) ** 2
    best = int(excess.argmax())
    return best if excess[best] > 0 and shares[best] > 0.03 else None


def _clusters_under(shape: shapely.Geometry, sheet: Sheet) -> np.ndarray:
    """How many pixels of each cluster lie under a shape. A large shape is sampled."""
    left, top, right, bottom = (int(bound) for bound in shape.bounds)
    bounds = Window(top, left, bottom, right).grown(3, sheet.grid.shape)
    inside = shape_mask([shape], sheet.grid.shape)
    counts = np.zeros(len(sheet.palette.shares))
    for window in sample_windows(bounds, side=256, count=16):
        rgb, _ = sheet.whole.planes(window)  # legends lie outside the frame
        clusters = sheet.palette.classify(descreened(rgb, sheet.line_width))
        counts += np.bincount(clusters[inside[window.slices]], minlength=len(counts))
    return counts


def switches(prompts: Sequence[Prompt], sheet: Sheet) -> np.ndarray:
    """Return `ON`, `OFF` or `UNSAID` for each cluster. Of two prompts on one cluster, the later wins."""
    palette = sheet.palette
    said = np.full(len(palette.shares), UNSAID, np.int8)
    for prompt in prompts:
        if prompt.names_ink and (index := cluster_of(prompt, sheet)) is not None:
            said[_clusters_named(prompt, index, sheet)] = ON if prompt.water else OFF
    return said


def _clusters_named(prompt: Prompt, index: int, sheet: Sheet) -> np.ndarray:
    palette = sheet.palette
    if prompt.label in OTHER_LABELS:
        # Striking out one blue name must not strike out the rivers that share its ink.
        main_ink = palette.same_ink(int(np.argmax(palette.shares * palette.blue)))
        return palette.same_ink(index) & palette.blue & ~main_ink
    return np.arange(len(palette.shares)) == index if prompt.kind == "cluster" else palette.same_ink(index)


def prompt_colours(prompts: Sequence[Prompt], sheet: Sheet) -> list[str]:
    """Return the colour that each prompt names, or "" for a prompt that is only about its place."""

    def colour(prompt: Prompt) -> str:
        index = cluster_of(prompt, sheet) if prompt.names_ink else None
        return "" if index is None else _colour_of(sheet, index)

    return [prompt.colour or colour(prompt) for prompt in prompts]


def as_switches(prompts: Sequence[Prompt], sheet: Sheet) -> list[Prompt]:
    """Return what these prompts say about colours, as switches for another sheet."""
    named = zip(prompts, prompt_colours(prompts, sheet), strict=True)
    return [Prompt.of_colour(colour, prompt.label) for prompt, colour in named if colour]
