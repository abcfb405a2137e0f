"""The user's corrections: points, boxes and polygons marked water or not, and clusters switched on or off."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.errors import InputError, listing
from layermill.gis.files import PathLike, Provenance, check_output, name_of
from layermill.gis.georef.grid import Grid
from layermill.gis.ops.rasterize import shape_mask
from layermill.gis.tiles import Window, sample_tiles
from layermill.gis.vector.geopackage import Layer, write_layers
from layermill.gis.vector.reader import VectorLike, read_vector, shapes_on_grid
from layermill.report.figures import rgb_of
from layermill.water.sheet.ink import descreened
from layermill.water.sheet.measurement import Sheet
from layermill.water.sheet.palette import hex_colour

#: The paper's labels for what is not water.
OTHER_LABELS = ("stamps", "lettering", "contours", "roads", "settlements")

_YES = ("water", "1", "1.0", "true", "yes", "y", "river", "lake", "canal", "stream", "channel")
_NO = (
    "not water",
    "no water",
    "non water",
    "not",
    "0",
    "0.0",
    "false",
    "no",
    "n",
    "land",
    "other",
    "background",
)
_MARKS = {
    **dict.fromkeys(_YES, "water"),
    **dict.fromkeys(_NO, "not water"),
    **{spelling: label for label in OTHER_LABELS for spelling in (label, label.removesuffix("s"))},
}
_MARK_FIELDS = ("label", "water", "class", "is_water")

Kind = Literal["point", "box", "polygon", "cluster"]


@dataclass(frozen=True)
class Prompt:
    """A mark on a sheet, in pixels (column, row). `label` is water, not water or one of `OTHER_LABELS`.

    A point or a box stands for the ink under it. A polygon also says exactly where. A `cluster` prompt
    has no place, and switches the cluster of its `colour`, which is `#rrggbb` as if on white paper.
    """

    shape: shapely.Geometry
    label: str = "water"
    kind: Kind = "point"
    colour: str | None = None

    @classmethod
    def point(cls, column: float, row: float, *, water: bool = True) -> "Prompt":
        return cls(shapely.Point(column, row), _label(water))

    @classmethod
    def box(cls, left: float, top: float, right: float, bottom: float, *, water: bool = True) -> "Prompt":
        return cls(shapely.box(left, top, right, bottom), _label(water), "box")

    @classmethod
    def polygon(cls, shape: shapely.Geometry, *, water: bool = True) -> "Prompt":
        return cls(shapely.make_valid(shape, method="structure"), _label(water), "polygon")

    @classmethod
    def switch(cls, sheet: Sheet, index: int, *, water: bool) -> "Prompt":
        return cls(shapely.Point(0, 0), _label(water), "cluster", _colour_of(sheet, index))

    @property
    def water(self) -> bool:
        return self.label == "water"


def _label(water: bool) -> str:
    return "water" if water else "not water"


def _colour_of(sheet: Sheet, index: int) -> str:
    return hex_colour(255 * sheet.palette.relative[index])


def shapes_of(prompts: Sequence[Prompt], kinds: Sequence[Kind], *, water: bool) -> list[shapely.Geometry]:
    return [prompt.shape for prompt in prompts if prompt.kind in kinds and prompt.water == water]


def cluster_of(prompt: Prompt, sheet: Sheet) -> int | None:
    """The cluster that a prompt stands for: the ink that is most over-represented under it."""
    palette = sheet.palette
    if prompt.kind == "cluster":
        return palette.closest(rgb_of(str(prompt.colour)) / 255)
    counts = _clusters_under(prompt.shape.buffer(sheet.line_width if prompt.kind == "point" else 0.5), sheet)
    shares = counts / max(counts.sum(), 1)
    if shares[palette.blue].sum() > (0.25 if prompt.water else 0.5):
        return int(np.argmax(shares * palette.blue))
    excess = np.where(palette.bare | (palette.shares > 0.4), 0, shares - palette.shares)
    if prompt.kind == "point":  # on a line, its blurred edges outnumber its own colour
        excess *= np.linalg.norm(1 - palette.relative, axis=1) ** 2
    return int(excess.argmax()) if excess.max() > 0 and shares[excess.argmax()] > 0.03 else None


def _clusters_under(shape: shapely.Geometry, sheet: Sheet) -> np.ndarray:
    left, top, right, bottom = (int(bound) for bound in shape.bounds)
    bounds, inside = (
        Window(top, left, bottom, right).grown(3, sheet.grid.shape),
        shape_mask([shape], sheet.grid.shape),
    )
    counts = np.zeros(len(sheet.palette.shares))
    for part in sample_tiles(bounds.shape, 256, 16):
        window = Window(*np.add(part, bounds[:2] * 2).tolist())
        rgb = sheet.whole.planes(window)[0]  # legends lie outside the frame
        clusters = sheet.palette.classify(descreened(rgb, sheet.line_width))
        counts += np.bincount(clusters[inside[window.slices]], minlength=len(counts))
    return counts


def water_clusters(prompts: Sequence[Prompt], sheet: Sheet, automatic: np.ndarray) -> np.ndarray:
    """Which clusters are water once the prompts have had their say. Switches have the last word."""
    palette, water = sheet.palette, automatic.copy()
    named = [(prompt, at) for prompt in prompts if (at := cluster_of(prompt, sheet)) is not None]
    marks = [(prompt, at) for prompt, at in named if prompt.kind != "cluster"]
    claimed = np.isin(np.arange(len(water)), [at for prompt, at in marks if prompt.water])
    for at in np.flatnonzero(claimed & ~palette.blue).tolist():
        water |= palette.same_ink(at)
    # Striking out one pond or marsh must not strike out the rivers that share its ink.
    water_is_not_blue = claimed.any() and not (claimed & palette.blue).any()
    main = palette.same_ink(int(np.argmax(palette.shares * automatic))) & (not water_is_not_blue)
    spared = np.any([main, *map(palette.same_ink, np.flatnonzero(claimed).tolist())], axis=0)
    for prompt, at in marks:
        if prompt.label in OTHER_LABELS or (water_is_not_blue and prompt.kind == "point"):
            water &= spared | ~palette.same_ink(at)
    for prompt, at in named:
        water[at] = prompt.water if prompt.kind == "cluster" else water[at]
    return water


def read_prompts(
    source: VectorLike, *, layer: str | None = None, crs: Any = None, encoding: str | None = None
) -> gpd.GeoDataFrame:
    """A prompts file as a table with `label`, `kind`, `colour` and `source`."""
    given = read_vector(source, layer=layer, prefer="prompts", crs=crs, encoding=encoding)
    given = given.rename(columns=lambda name: name if name == given.geometry.name else str(name).casefold())
    name, field = name_of(source, "The prompts"), next((f for f in _MARK_FIELDS if f in given), None)
    if field is None and len(given):
        raise InputError(
            f"{name}: has no field 'label'. Add one that says water or not water for each prompt."
        )
    if field is not None and (blank := given[field].isna().sum()):
        raise InputError(
            f"{name}: '{field}' is empty for {blank} of the prompts. Fill in water or not water."
        )
    marks = (
        []
        if field is None
        else [" ".join(str(m).casefold().replace("_", " ").replace("-", " ").split()) for m in given[field]]
    )
    if unknown := set(marks) - set(_MARKS):
        raise InputError(
            f"{name}: '{field}' holds {listing(sorted(unknown))}. "
            f"Use water, not water, {listing(OTHER_LABELS)}."
        )
    table = pd.DataFrame(given).reindex(columns=["kind", "colour", "source"]).astype("string")
    table["colour"] = table["colour"].where(table["colour"].str.fullmatch("#[0-9a-fA-F]{6}").fillna(False))
    table = table.fillna("").assign(label=[_MARKS[mark] for mark in marks])
    return gpd.GeoDataFrame(table, geometry=given.geometry.to_numpy(), crs=given.crs).reset_index(drop=True)


def lying_on(table: gpd.GeoDataFrame, grid: Grid, stem: str) -> pd.Series:
    """The shapes, in pixels, of the rows that were drawn on this sheet."""
    shapes = shapes_on_grid(table, grid)
    if not grid.georeferenced:  # QGIS shows such an image with its rows negative
        shapes = shapely.transform(shapes, lambda xy: np.column_stack([xy[:, 0], np.abs(xy[:, 1])]))
    named = np.array([source in ("", stem) or Path(source).stem == stem for source in table["source"]], bool)
    inside = shapely.intersects(shapes, shapely.box(0, 0, *grid.shape[::-1]))
    return pd.Series(shapes, table.index, object)[named & inside & (table["kind"] != "cluster").to_numpy()]


def _placed(table: gpd.GeoDataFrame, sheet: Sheet) -> dict[Any, Prompt]:
    grid = sheet.grid if table.crs else sheet.whole.raster.grid
    return {
        row: Prompt(shape, table["label"][row], _kind(table["kind"][row], table.geometry[row]))
        for row, shape in lying_on(table, grid, sheet.stem).items()
    }


def _kind(stated: str, shape: shapely.Geometry) -> Kind:
    if shapely.get_dimensions(shape) < 2:
        return "point"
    upright = shape.area > 0.999 * shape.envelope.area
    return "box" if stated == "box" or (upright and stated != "polygon") else "polygon"


def prompts_on(table: gpd.GeoDataFrame, sheet: Sheet) -> list[Prompt]:
    """This sheet's own prompts, and as switches the colours that were marked on other sheets."""
    own = _placed(table, sheet)
    others = table[(table["colour"] != "") & ~table.index.isin(list(own))]
    switches = [Prompt(shapely.Point(0, 0), row.label, "cluster", row.colour) for row in others.itertuples()]
    return [*own.values(), *switches]


def with_colours(table: gpd.GeoDataFrame, sheet: Sheet) -> gpd.GeoDataFrame:
    """The table with the colours that its prompts chose on this sheet, so that they serve the series."""
    own = _placed(table, sheet)
    taught = dict(zip(own, _taught(list(own.values()), sheet), strict=True))
    return table.assign(colour=[taught.get(row) or table["colour"][row] for row in table.index])


def _taught(prompts: Sequence[Prompt], sheet: Sheet) -> list[str]:
    """Each prompt's colour, if its cluster ends up as the prompt says; else it is only about its place."""
    water = water_clusters(prompts, sheet, sheet.palette.blue)
    return [
        prompt.colour or ("" if at is None or water[at] != prompt.water else _colour_of(sheet, at))
        for prompt, at in ((prompt, cluster_of(prompt, sheet)) for prompt in prompts)
    ]


def as_switches(prompts: Sequence[Prompt], sheet: Sheet) -> list[Prompt]:
    """What these prompts say about colours, for another sheet."""
    colours = zip(prompts, _taught(prompts, sheet), strict=True)
    return [
        Prompt(shapely.Point(0, 0), prompt.label, "cluster", colour) for prompt, colour in colours if colour
    ]


def write_prompts(
    path: PathLike, prompts: Sequence[Prompt], sheet: Sheet, provenance: Provenance, *, overwrite: bool
) -> None:
    """Write the GeoPackage that `prompts` reads."""
    check_output(path, (".gpkg",), overwrite=overwrite)
    fields = {"label": [p.label for p in prompts], "kind": [p.kind for p in prompts]}
    fields |= {"colour": _taught(prompts, sheet), "source": [sheet.stem] * len(prompts)}
    shapes = sheet.grid.shapes_to_world(np.array([prompt.shape for prompt in prompts], object))
    table = gpd.GeoDataFrame(pd.DataFrame(fields, dtype="string"), geometry=shapes, crs=sheet.grid.crs)
    # A session may save over the prompts that it started from.
    made = replace(provenance, inputs=sheet.whole.raster.paths)
    write_layers(path, {"prompts": Layer(table, kind="Unknown")}, made, overwrite=overwrite)
