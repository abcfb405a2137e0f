"""Finding labelled examples in the layouts that people keep them in. No pixel is read here."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import shapely

from layermill.buildings.polygons.footprints import LAYER, mask_patches, repaired
from layermill.errors import InputError, listing, one_line
from layermill.gis.files import existing, name_of, paths_in
from layermill.gis.raster.folders import IMAGE_SUFFIXES, image_files, is_batch
from layermill.gis.raster.reader import Raster, open_raster
from layermill.gis.vector.reader import VECTOR_SUFFIXES, is_vector, read_vector, shapes_on_grid

_MASK_FOLDERS = ("masks", "mask", "labels", "label", "gt")


@dataclass(frozen=True)
class Marks:
    """Shapes in an image's pixels: buildings, ground said to hold none, and ground that is unknown."""

    buildings: np.ndarray
    rejected: Sequence[Any] = ()
    unknown: Sequence[Any] = ()
    repaired: int = 0


@dataclass(frozen=True)
class Example:
    """An image and how to get its marks. `complete` says that every building in it is marked."""

    image: Any
    labels: Any
    marks: Callable[[Raster], Marks]
    complete: bool


def find_examples(source: Any, labels: Any = None, **reading: Any) -> list[Example]:
    """The examples in images with `labels`, or in folders. `reading` is how to read vector labels."""
    in_folder = any(path.is_dir() and not is_vector(path) for path in paths_in(labels))
    if isinstance(source, Raster | np.ndarray) and (in_folder or _is_coco(labels)):
        raise InputError(
            f"{name_of(labels)}: labels images by file name, so it cannot label a mosaic, band files or an "
            "array. Give one layer of footprints, or one mask."
        )
    if labels is not None and _is_coco(labels):
        return _coco(Path(labels), image_files(source))
    if labels is not None:
        images = (
            image_files(source)
            if is_batch(source)
            else paths_in(source)[:1]
            if isinstance(source, list | tuple)
            else [source]
        )
        if in_folder:
            return [_paired(image, _by_stem(Path(labels)), reading) for image in images]
        if is_vector(labels):
            marks = partial(_vector_marks, read_vector(labels, prefer=LAYER, **reading))
            return [Example(image, labels, marks, complete=False) for image in images]
        return [Example(image, labels, partial(_mask_marks, labels), complete=True) for image in images]
    if not paths_in(source) or isinstance(source, Raster):
        raise InputError("The image has no labels. Give them with `labels`.")
    return [example for path in paths_in(source) for example in _beside(existing(path), reading)]


def _beside(path: Path, reading: dict[str, Any]) -> list[Example]:
    if not path.is_dir():
        return [_paired(path, _by_stem(path.parent, VECTOR_SUFFIXES), reading)]
    images = image_files(path / "images" if (path / "images").is_dir() else path)
    for name in _MASK_FOLDERS:
        if (path / name).is_dir():
            partners = _by_stem(path / name)
            return [_paired(image, partners, reading) for image in images]
    partners = _by_stem(path, VECTOR_SUFFIXES)
    if not any(image.stem in partners for image in images):
        for file in sorted(path.glob("*.json"), key=lambda file: len(file.name)):
            if _is_coco(file):
                return _coco(file, images)
    return [_paired(image, partners, reading) for image in images]


def _by_stem(folder: Path, suffixes: Sequence[str] = (*VECTOR_SUFFIXES, *IMAGE_SUFFIXES)) -> dict[str, Path]:
    """A folder's files by name. Of two with one name, the earlier suffix wins."""
    files = [file for file in folder.iterdir() if file.suffix.lower() in suffixes]
    return {f.stem: f for f in sorted(files, key=lambda f: suffixes.index(f.suffix.lower()), reverse=True)}


def _paired(image: Any, partners: dict[str, Path], reading: dict[str, Any]) -> Example:
    if (labels := partners.get(Path(image).stem)) is None:
        raise InputError(
            f"{image}: has no labels. Put {Path(image).stem}.geojson or .gpkg beside it, keep folders called "
            "images and masks, add a COCO annotation.json, or give `labels`."
        )
    if not is_vector(labels):
        return Example(image, labels, partial(_mask_marks, labels), complete=True)
    return Example(
        image,
        labels,
        lambda raster: _vector_marks(read_vector(labels, prefer=LAYER, **reading), raster),
        complete=False,
    )


def _vector_marks(frame: gpd.GeoDataFrame, raster: Raster) -> Marks:
    shapes = shapes_on_grid(frame, raster.grid)
    here = shapely.intersects(shapes, shapely.box(0, 0, *raster.shape[::-1]))
    rejected = (
        (frame["status"] == "rejected").to_numpy(bool, na_value=False)
        if "status" in frame
        else np.zeros(len(frame), bool)
    )
    invalid = ~frame.geometry.is_valid.to_numpy()
    collapsed = invalid & shapely.is_empty(shapes)  # kept, to be counted among the skipped
    return Marks(
        shapes[(here | collapsed) & ~rejected],
        list(shapes[here & rejected]),
        repaired=int((invalid & here).sum()),
    )


def _mask_marks(source: Any, raster: Raster) -> Marks:
    mask = open_raster(source, nodata=-1)  # masks often call their background nodata
    placed = mask.grid.georeferenced and raster.grid.georeferenced
    if not (mask.grid.matches(raster.grid) if placed else mask.shape == raster.shape):
        raise InputError(
            f"{name_of(source)}: is not on the grid of {raster.name}. Give a mask of the same pixels."
        )
    return Marks(mask_patches(mask))


def _is_coco(labels: Any) -> bool:
    """COCO and GeoJSON may share a suffix, but GeoJSON names its features at the start."""
    if not any(path.suffix.lower() == ".json" for path in paths_in(labels)):
        return False
    with existing(labels).open("rb") as file:
        return b'"Feature' not in file.read(4096)


def _coco(path: Path, files: Sequence[Path]) -> list[Example]:
    by_name, outlines = {file.name: file for file in files}, defaultdict(list)
    try:
        coco = json.loads(path.read_bytes())
        buildings = {
            kind["id"] for kind in coco.get("categories", ()) if "building" in str(kind["name"]).lower()
        }
        for note in coco["annotations"]:
            if not buildings or note["category_id"] in buildings:
                outlines[note["image_id"]].append(_coco_outline(note))
        named = {entry["id"]: Path(entry["file_name"]).name for entry in coco["images"]}
        sizes = {
            entry["id"]: (entry["height"], entry["width"]) for entry in coco["images"] if "height" in entry
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path}: is not a COCO annotation file ({type(error).__name__}: {one_line(error)}). "
            "It needs images, and annotations with a segmentation."
        ) from error
    if len(named) == len(files) == 1:
        by_name = dict.fromkeys(named.values(), files[0])
    if not (present := {key: by_name[name] for key, name in named.items() if name in by_name}):
        raise InputError(f"{path}: names none of the images given. It names: {listing(named.values(), 3)}.")
    return [
        Example(image, path, partial(_coco_marks, outlines[key], sizes.get(key), path), complete=True)
        for key, image in present.items()
    ]


def _coco_outline(note: dict[str, Any]) -> tuple[list[np.ndarray], bool]:
    """An annotation's rings, and whether it is one building. A run-length crowd gives only its box."""
    segmentation = note["segmentation"]
    if isinstance(segmentation, dict):
        x, y, width, height = map(float, note["bbox"])
        return [shapely.get_coordinates(shapely.box(x, y, x + width, y + height))], False
    rings = segmentation if not segmentation or isinstance(segmentation[0], list) else [segmentation]
    arrays = [np.array(ring, np.float32).reshape(-1, 2) for ring in rings]
    if not all((np.abs(ring) < 1e9).all() for ring in arrays):
        raise ValueError("a coordinate is not a pixel position")
    return arrays, not note.get("iscrowd")


def _coco_marks(
    outlines: list[tuple[list[np.ndarray], bool]], shape: Any, path: Path, raster: Raster
) -> Marks:
    if shape not in (None, raster.shape):
        raise InputError(
            f"{raster.name}: is not of the size that {path} states. Give the images it was made for."
        )
    pieces = [(ring, single) for rings, single in outlines for ring in rings]
    shapes = np.array([shapely.Polygon(ring if len(ring) > 2 else None) for ring, _ in pieces], object)
    single, invalid = np.array([single for _, single in pieces], bool), ~shapely.is_valid(shapes)
    shapes = repaired(shapes)
    return Marks(shapes[single], unknown=list(shapes[~single]), repaired=int(invalid.sum()))
