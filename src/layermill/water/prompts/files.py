"""Prompts in a file. One file may serve a series of sheets, by the colours that it switches."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from layermill.errors import InputError, listing
from layermill.gis.files import PathLike, Provenance, check_output, name_of
from layermill.gis.georef.grid import Grid
from layermill.gis.vector.geopackage import Layer, write_layers
from layermill.gis.vector.reader import VectorLike, read_vector, shapes_on_grid
from layermill.water.prompts.colours import prompt_colours
from layermill.water.prompts.prompt import OTHER_LABELS, SHEET_WIDE, Kind, Prompt
from layermill.water.sheet.measurement import Sheet

_LABEL_FIELDS = ("label", "water", "class", "is_water")
_LABEL_OF_SPELLING = {
    **dict.fromkeys(("water", "river", "lake", "canal", "stream", "channel"), "water"),
    **dict.fromkeys(("1", "1.0", "true", "yes", "y"), "water"),
    **dict.fromkeys(("not water", "no water", "non water", "land", "other", "background"), "not water"),
    **dict.fromkeys(("0", "0.0", "false", "no", "n", "not"), "not water"),
    **{label: label for label in OTHER_LABELS},
    **{label.removesuffix("s"): label for label in OTHER_LABELS},
}


def read_prompts(
    source: VectorLike, *, layer: str | None = None, crs: Any = None, encoding: str | None = None
) -> gpd.GeoDataFrame:
    """Read prompts as a table with `label`, `kind`, `colour` and `source`. What is not stated is ""."""
    given = read_vector(source, layer=layer, prefer="prompts", crs=crs, encoding=encoding)
    given = given.rename(columns=lambda name: name if name == given.geometry.name else str(name).casefold())
    labels = _labels(given, name_of(source, "The prompts"))
    table = pd.DataFrame(given).reindex(columns=["kind", "colour", "source"]).astype("string")
    is_colour = table["colour"].str.fullmatch("#[0-9a-fA-F]{6}").fillna(False)
    table["colour"] = table["colour"].where(is_colour)
    table = table.fillna("").assign(label=labels)
    table["kind"] = table["kind"].str.strip().str.casefold().replace("color", "colour")
    table.loc[~names_ink(table), "colour"] = ""
    return gpd.GeoDataFrame(table, geometry=given.geometry.to_numpy(), crs=given.crs).reset_index(drop=True)


def names_ink(table: pd.DataFrame) -> pd.Series:
    """Return which rows say something of an ink everywhere, as `Prompt.names_ink` does."""
    return table["kind"].isin(SHEET_WIDE) | table["label"].isin(OTHER_LABELS)


def _labels(given: gpd.GeoDataFrame, name: str) -> list[str]:
    if not len(given):
        return []
    field = next((field for field in _LABEL_FIELDS if field in given), None)
    if field is None:
        raise InputError(
            f"{name}: has no field 'label'. Add one that says water or not water for each prompt."
        )
    if blank := given[field].isna().sum():
        raise InputError(
            f"{name}: '{field}' is empty for {blank} of the prompts. Fill in water or not water."
        )
    spellings = [_normalised(value) for value in given[field]]
    if unknown := set(spellings) - set(_LABEL_OF_SPELLING):
        raise InputError(
            f"{name}: '{field}' holds {listing(sorted(unknown))}. "
            f"Use water, not water, {listing(OTHER_LABELS)}."
        )
    return [_LABEL_OF_SPELLING[spelling] for spelling in spellings]


def _normalised(value: object) -> str:
    words = str(value).casefold().replace("_", " ").replace("-", " ").split()
    return " ".join(words)


def write_prompts(
    path: PathLike, prompts: Sequence[Prompt], sheet: Sheet, provenance: Provenance, *, overwrite: bool
) -> None:
    """Write one sheet's prompts to a GeoPackage that `read_prompts` reads."""
    check_output(path, (".gpkg",), overwrite=overwrite)
    fields = {
        "label": [prompt.label for prompt in prompts],
        "kind": [prompt.kind for prompt in prompts],
        "colour": prompt_colours(prompts, sheet),
        "source": [sheet.stem] * len(prompts),
    }
    shapes = sheet.grid.shapes_to_world(np.array([prompt.shape for prompt in prompts], object))
    table = gpd.GeoDataFrame(pd.DataFrame(fields, dtype="string"), geometry=shapes, crs=sheet.grid.crs)
    # The prompts that a run started from are not among these inputs, so they may be saved over.
    provenance = replace(provenance, inputs=sheet.whole.raster.paths)
    write_layers(path, {"prompts": Layer(table, kind="Unknown")}, provenance, overwrite=overwrite)


def shapes_on(table: gpd.GeoDataFrame, grid: Grid, stem: str) -> pd.Series:
    """Return the shapes, in pixels, of the rows that were drawn on the sheet with this grid and name."""
    shapes = shapes_on_grid(table, grid)
    if not grid.georeferenced:  # QGIS shows such an image with its rows negative
        shapes = shapely.transform(shapes, lambda xy: np.column_stack([xy[:, 0], np.abs(xy[:, 1])]))
    height, width = grid.shape
    named = np.array([source in ("", stem) or Path(source).stem == stem for source in table["source"]], bool)
    inside = shapely.intersects(shapes, shapely.box(0, 0, width, height))
    has_place = (table["kind"] != "cluster").to_numpy()
    return pd.Series(shapes, table.index, object)[named & inside & has_place]


def prompts_on(table: gpd.GeoDataFrame, sheet: Sheet) -> list[Prompt]:
    """Return this sheet's own prompts and, as switches, the colours that were marked on other sheets."""
    own = _own_prompts(table, sheet)
    others = table[(table["colour"] != "") & ~table.index.isin(list(own))]
    by_row = own | {row.Index: Prompt.of_colour(row.colour, row.label) for row in others.itertuples()}
    return [by_row[row] for row in sorted(by_row)]


def with_colours(table: gpd.GeoDataFrame, sheet: Sheet) -> gpd.GeoDataFrame:
    """Add the colours that the table's prompts pick on this sheet, so that they serve the other sheets."""
    own = _own_prompts(table, sheet)
    picked = dict(zip(own, prompt_colours(list(own.values()), sheet), strict=True))
    return table.assign(colour=[picked.get(row) or table["colour"][row] for row in table.index])


def own_rows(table: gpd.GeoDataFrame, sheet: Sheet) -> list[Any]:
    """Return the rows that were drawn on this sheet."""
    return list(_own_prompts(table, sheet))


def _own_prompts(table: gpd.GeoDataFrame, sheet: Sheet) -> dict[Any, Prompt]:
    """The prompts drawn on this sheet, by row. Coordinates without a CRS ignore a sheet index."""
    grid = sheet.grid if table.crs else sheet.whole.raster.grid
    return {
        row: Prompt(shape, table["label"][row], _kind(table["kind"][row], table.geometry[row]))
        for row, shape in shapes_on(table, grid, sheet.stem).items()
    }


def _kind(stated: str, shape: shapely.Geometry) -> Kind:
    if stated == "colour":
        return "colour"
    if (dimensions := shapely.get_dimensions(shape)) < 2:
        return "line" if dimensions else "point"
    is_upright_rectangle = shape.area > 0.999 * shape.envelope.area
    return "box" if stated == "box" or (is_upright_rectangle and stated != "polygon") else "polygon"
