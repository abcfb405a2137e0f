"""The one label reader: polygons, points, a table of points or a raster, as classes on an image's grid."""

import logging
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import shapely

from layermill.errors import InputError, listing
from layermill.gis.files import name_of
from layermill.gis.georef.grid import Grid
from layermill.gis.ops.rasterize import Rasterized
from layermill.gis.ops.warp import on_grid
from layermill.gis.planes import Computed, Plane
from layermill.gis.raster.codes import read_codes
from layermill.gis.raster.reader import RasterLike, inspect_raster
from layermill.gis.tiles import Shape, Window
from layermill.gis.vector.reader import VectorLike, find_field, is_vector, read_vector, shapes_on_grid

log = logging.getLogger(__name__)

LabelsLike: TypeAlias = VectorLike | RasterLike

MAX_CLASSES = 255
#: In a plane of labels: claimed by two classes.
CONFLICT = -1

_USUAL_FIELDS = ("class", "classname", "class_name", "label", "landuse", "landcover", "类别", "地类")


@dataclass(frozen=True)
class LabelClass:
    """Integer labels keep their code and are named by it. Text labels are numbered from 1 in sorted order."""

    code: int
    name: str
    colour: str | None = None

    @property
    def is_text(self) -> bool:
        return self.name != str(self.code)


@dataclass(frozen=True)
class Labels:
    """`plane` holds 1 for `classes[0]`, 2 for `classes[1]`, ..., 0 where unlabelled, or `CONFLICT`."""

    plane: Plane
    classes: tuple[LabelClass, ...]
    name: str
    off_image: int = 0  # features
    without_class: int = 0  # features
    has_codes: bool = True  # as a raster does


def read_labels(
    source: LabelsLike,
    grid: Grid,
    *,
    field: str | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    crs: Any = None,
) -> Labels:
    """Labels in any CRS, on `grid`. Those that state no CRS are in `crs`, or else in the grid's."""
    name = name_of(source, "The labels")
    if not is_vector(source):
        if (bands := len(inspect_raster(source, expand_palette=False).bands)) > 1:
            raise InputError(f"{name}: has {bands} bands. A label raster has one band of class codes.")
        found = read_codes(source, most=MAX_CLASSES, crs=crs)
        named = [
            LabelClass(c, found.names.get(c, str(c)), found.colours.get(c)) for c in found.codes.tolist()
        ]
        return Labels(on_grid(found.ranks, found.grid, grid, name), tuple(named), name)
    frame = read_vector(source, layer=layer, prefer="landuse", crs=crs, encoding=encoding)
    return rasterize_labels(frame, grid, name, field)


def rasterize_labels(frame: pd.DataFrame, grid: Grid, name: str, field: str | None = None) -> Labels:
    """Return the labels of a layer that has been read, on `grid`. `name` is for messages."""
    if frame.empty:
        raise InputError(f"{name}: holds no features. Draw some labelled polygons or points.")
    column = find_field(frame, field, name) if field else _class_field(frame, name)
    ranks, classes = _ranked(frame[column], name)
    shapes = shapes_on_grid(frame, grid)
    on_image = shapely.intersects(shapes, shapely.box(0, 0, grid.shape[1], grid.shape[0]))
    if not on_image.any():
        fix = (
            "Check that it is the right file" if frame.crs and grid.crs else "Give the missing CRS with `crs`"
        )
        raise InputError(f"{name}: none of its {len(frame)} features lies on the image. {fix}.")
    usable = on_image & (ranks > 0)
    plane = _burned(shapes[usable], ranks[usable], grid.shape)
    return Labels(plane, classes, name, int((~on_image).sum()), int((ranks == 0).sum()), has_codes=False)


def _class_field(frame: pd.DataFrame, name: str) -> str:
    fields = [field for field in frame.columns if frame[field].dtype.name != "geometry"]
    if not fields:
        raise InputError(f"{name}: has no field for the class. Add one called 'class'.")
    usual = [field for wanted in _USUAL_FIELDS for field in fields if str(field).casefold() == wanted]
    if usual or len(fields) == 1:
        return (usual or fields)[0]
    raise InputError(f"{name}: which field holds the class? Choose one with `field`: {listing(fields, 30)}.")


def _ranked(values: pd.Series, name: str) -> tuple[np.ndarray, tuple[LabelClass, ...]]:
    """Each feature's rank among the classes from 1, or 0 if it has no class, and the classes."""
    texts = values.astype("string").str.strip().str.normalize("NFC").replace("", None)
    # Scores match classes in any letter case, so training does too. The commonest spelling names each.
    keys = texts.str.normalize("NFKC").str.casefold()
    spellings = texts.groupby(keys).value_counts().sort_values(kind="stable").index
    texts = keys.map(dict(list(spellings))).astype("string")
    numbers = pd.to_numeric(texts, errors="coerce")
    whole = (
        numbers.count() == texts.count()
        and (numbers.dropna() % 1 == 0).all()
        and not (numbers.abs() > 2e9).any()
    )
    ranks, distinct = pd.factorize(numbers if whole else texts, sort=True)
    if len(distinct) > MAX_CLASSES:
        raise InputError(
            f"{name}: field '{values.name}' has {len(distinct)} values, past the limit of {MAX_CLASSES} "
            "classes. Choose the class field with `field`."
        )
    if whole:
        return ranks + 1, tuple(LabelClass(int(code), str(int(code))) for code in distinct)
    return ranks + 1, tuple(LabelClass(code, text) for code, text in enumerate(distinct, 1))


def _burned(shapes: np.ndarray, ranks: np.ndarray, shape: Shape) -> Plane:
    # A polygon smaller than a pixel may hold no pixel centre, so it counts as a point.
    tiny = (shapely.get_dimensions(shapes) == 2) & (shapely.area(shapes) < 1)
    shapes = np.where(tiny, shapely.point_on_surface(shapes), shapes)
    order = np.argsort(ranks, kind="stable")
    highest, lowest = (
        Rasterized(shape, shapes[at], ranks[at].astype(np.int32)) for at in (order, order[::-1])
    )

    def burn(window: Window) -> np.ndarray:
        top = highest[window.slices]
        return np.where(top == lowest[window.slices], top, CONFLICT) if top.any() else top

    return Computed(shape, burn)


def joint_classes(first: Labels, second: Labels) -> tuple[list[LabelClass], np.ndarray, np.ndarray]:
    """The classes of two maps, and tables from each map's ranks to the joint ones (`CONFLICT` to 0).

    Classes match by name in any letter case. Between rasters, numbered ones match named ones by code.
    """
    sides = first.classes, second.classes
    named = [any(kind.is_text for kind in side) for side in sides]
    by_code = first.has_codes and second.has_codes and named[0] != named[1]
    keys = [[kind.code if by_code else kind.name.casefold() for kind in side] for side in sides]
    kinds = [dict(zip(*pair, strict=True)) for pair in zip(keys, sides, strict=True)]
    joint = kinds[0] | kinds[1] if named == [False, True] else kinds[1] | kinds[0]
    if all(sides) and not kinds[0].keys() & kinds[1].keys():
        have = [f"{side.name} has {listing(kind.name for kind in side.classes)}" for side in (first, second)]
        raise InputError(f"No class is in both: {have[0]}, and {have[1]}. Choose a matching `field`.")
    if by_code:
        log.warning(
            "Classes were matched by code: %s.", listing(f"{k.code} = {k.name}" for k in joint.values())
        )
    if lone := kinds[0].keys() ^ kinds[1].keys():
        log.info("Classes on one side only: %s.", listing(sorted(joint[key].name for key in lone)))
    order = sorted(joint, key=lambda key: (joint[key].code, joint[key].name))
    tables = [np.array([0, *(order.index(key) + 1 for key in side), 0], np.int32) for side in keys]
    return [joint[key] for key in order], tables[0], tables[1]
