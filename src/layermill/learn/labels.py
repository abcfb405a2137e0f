"""The one label reader: polygons, points, a table of points or a raster, as classes on an image's grid."""

import logging
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import shapely

from layermill.errors import InputError, listing
from layermill.gis.files import name_of
from layermill.gis.georef.grid import Grid
from layermill.gis.notes import pass_over
from layermill.gis.ops.rasterize import Rasterized
from layermill.gis.ops.warp import on_grid
from layermill.gis.planes import Computed, Plane
from layermill.gis.raster.codes import read_codes
from layermill.gis.raster.reader import RasterLike, inspect_raster
from layermill.gis.tiles import Shape, Window
from layermill.gis.vector.reader import (
    VectorLike,
    feature_numbers,
    find_field,
    is_vector,
    read_vector,
    shapes_on_grid,
)
from layermill.learn.classes import CONFLICT, LabelClass, Labels

log = logging.getLogger(__name__)

LabelsLike: TypeAlias = VectorLike | RasterLike

MAX_CLASSES = 255

_MAX_CODE = 2e9  # about the most that 32 bits hold
_USUAL_FIELDS = ("class", "classname", "class_name", "label", "landuse", "landcover", "类别", "地类")


def read_labels(
    source: LabelsLike,
    grid: Grid,
    *,
    field: str | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    crs: Any = None,
) -> Labels:
    """Read labels in any CRS onto an image's grid.

    Parameters
    ----------
    source : path, GeoDataFrame or array
        Polygons, points, a table of points, or a raster of class codes.
    grid : Grid
        The image's grid.
    field : str, optional
        The field that holds the class. By default it is the only one, or one with a usual name.
    layer : str, optional
        The layer to read from a file that has several.
    encoding : str, optional
        The text encoding of a table or Shapefile.
    crs : str or CRS, optional
        The CRS of labels that state none. The default is the grid's.

    Returns
    -------
    Labels
        The classes, and each pixel's class.
    """
    name = name_of(source, "The labels")
    if not is_vector(source):
        if (bands := len(inspect_raster(source, expand_palette=False).bands)) > 1:
            raise InputError(f"{name}: has {bands} bands. A label raster has one band of class codes.")
        found = read_codes(source, most=MAX_CLASSES, crs=crs)
        named = [
            LabelClass(code, found.names.get(code, str(code)), found.colours.get(code))
            for code in found.codes.tolist()
        ]
        return Labels(on_grid(found.ranks, found.grid, grid, name), tuple(named), name)
    frame = read_vector(source, layer=layer, prefer="landuse", crs=crs, encoding=encoding)
    return rasterize_labels(frame, grid, name, field)


def rasterize_labels(frame: pd.DataFrame, grid: Grid, name: str, field: str | None = None) -> Labels:
    """Return the labels of a layer that has been read, on `grid`. `name` is for messages."""
    if frame.empty:
        raise InputError(f"{name}: holds no features. Draw some labelled polygons or points.")
    column = find_field(frame, field, name) if field else _class_field(frame, name)
    ranks, classes = _rank_classes(frame[column], name)
    shapes = shapes_on_grid(frame, grid)
    on_image = shapely.intersects(shapes, shapely.box(0, 0, grid.shape[1], grid.shape[0]))
    if not on_image.any():
        fix = (
            "Check that it is the right file" if frame.crs and grid.crs else "Give the missing CRS with `crs`"
        )
        raise InputError(f"{name}: none of its {len(frame)} features lies on the image. {fix}.")
    usable = on_image & (ranks > 0)
    what = f"features of {Path(name).name}"
    pass_over(what, feature_numbers(frame, ~on_image), "off the image")
    pass_over(what, feature_numbers(frame, on_image & (ranks == 0)), "no class")
    plane = _rasterize_ranks(shapes[usable], ranks[usable], grid.shape)
    return Labels(plane, classes, name, int((~on_image).sum()), int((ranks == 0).sum()), has_codes=False)


def _class_field(frame: pd.DataFrame, name: str) -> str:
    fields = [field for field in frame.columns if frame[field].dtype.name != "geometry"]
    if not fields:
        raise InputError(f"{name}: has no field for the class. Add one called 'class'.")
    usual = [field for wanted in _USUAL_FIELDS for field in fields if str(field).casefold() == wanted]
    if usual or len(fields) == 1:
        return (usual or fields)[0]
    raise InputError(f"{name}: which field holds the class? Choose one with `field`: {listing(fields, 30)}.")


def _rank_classes(values: pd.Series, name: str) -> tuple[np.ndarray, tuple[LabelClass, ...]]:
    """Return each feature's rank among the classes from 1, or 0 if it has no class, and the classes."""
    texts = values.astype("string").str.strip().str.normalize("NFC").replace("", None)
    # Scores match classes in any letter case, so training does too. The commonest spelling names each.
    keys = texts.str.normalize("NFKC").str.casefold()
    spellings = texts.groupby(keys).value_counts().sort_values(kind="stable").index
    texts = keys.map(dict(list(spellings))).astype("string")
    numbers = pd.to_numeric(texts, errors="coerce")
    whole = (
        numbers.count() == texts.count()
        and (numbers.dropna() % 1 == 0).all()
        and not (numbers.abs() > _MAX_CODE).any()
    )
    # In a national scheme, 0701 is a name as much as a number, and 01 and 001 are two classes.
    is_padded = texts.str.fullmatch(r"0\d+").fillna(False).to_numpy(bool)
    whole = whole and texts[is_padded].nunique() == numbers[is_padded].nunique()
    ranks, distinct = pd.factorize(numbers if whole else texts, sort=True)
    if len(distinct) > MAX_CLASSES:
        raise InputError(
            f"{name}: field '{values.name}' has {len(distinct)} values, past the limit of {MAX_CLASSES} "
            "classes. Choose the class field with `field`."
        )
    if whole:
        names = dict(zip(numbers[is_padded], texts[is_padded], strict=True))
        return ranks + 1, tuple(LabelClass(int(code), names.get(code, str(int(code)))) for code in distinct)
    return ranks + 1, tuple(LabelClass(code, text) for code, text in enumerate(distinct, 1))


def _rasterize_ranks(shapes: np.ndarray, ranks: np.ndarray, shape: Shape) -> Plane:
    """Rasterize with the highest and with the lowest class on top. Where the two differ, classes overlap."""
    # A polygon smaller than a pixel may hold no pixel centre, so it counts as a point.
    tiny = (shapely.get_dimensions(shapes) == 2) & (shapely.area(shapes) < 1)
    shapes = np.where(tiny, shapely.point_on_surface(shapes), shapes)
    order = np.argsort(ranks, kind="stable")
    highest, lowest = (
        Rasterized(shape, shapes[at], ranks[at].astype(np.int32)) for at in (order, order[::-1])
    )

    def ranks_in(window: Window) -> np.ndarray:
        top = highest[window.slices]
        return np.where(top == lowest[window.slices], top, CONFLICT) if top.any() else top

    return Computed(shape, ranks_in)


def joint_classes(first: Labels, second: Labels) -> tuple[list[LabelClass], np.ndarray, np.ndarray]:
    """Match the classes of two maps.

    Classes match by name in any letter case. Between rasters, numbered ones match named ones by code.

    Parameters
    ----------
    first, second : Labels
        The two maps.

    Returns
    -------
    classes : list of LabelClass
        The classes of either map, in order of code.
    first_table, second_table : ndarray
        Indexed by a map's plane, they give positions in `classes` from 1. `CONFLICT` becomes 0.
    """
    first_is_named = any(label.is_text for label in first.classes)
    second_is_named = any(label.is_text for label in second.classes)
    by_code = first.has_codes and second.has_codes and first_is_named != second_is_named

    def key_of(label: LabelClass) -> int | str:
        if by_code:
            return label.code
        # A spreadsheet drops the zero of 0701, so a name that is just its code matches that number.
        return str(label.code) if label.name.lstrip("0") == str(label.code) else label.name.casefold()

    in_first = {key_of(label): label for label in first.classes}
    in_second = {key_of(label): label for label in second.classes}
    if in_first and in_second and in_first.keys().isdisjoint(in_second):
        first_names = listing(label.name for label in first.classes)
        second_names = listing(label.name for label in second.classes)
        raise InputError(
            f"No class is in both: {first.name} has {first_names}, and {second.name} has {second_names}. "
            "Choose a matching `field`."
        )
    # The first map names a shared class, unless only the second has names.
    joint = in_first | in_second if second_is_named and not first_is_named else in_second | in_first
    if by_code:
        matched = listing(f"{label.code} = {label.name}" for label in joint.values())
        log.warning("Classes were matched by code: %s.", matched)
    if unmatched := in_first.keys() ^ in_second.keys():
        log.info("Classes on one side only: %s.", listing(sorted(joint[key].name for key in unmatched)))
    order = sorted(joint, key=lambda key: (joint[key].code, joint[key].name))

    def lookup_table(labels: Labels) -> np.ndarray:
        ranks = [order.index(key_of(label)) + 1 for label in labels.classes]
        return np.array([0, *ranks, 0], np.int32)

    return [joint[key] for key in order], lookup_table(first), lookup_table(second)
