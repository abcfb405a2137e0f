"""COCO annotation files: polygons, run-length masks and bare boxes."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from layermill.buildings.polygons.footprints import patches
from layermill.errors import InputError, one_line
from layermill.gis.limits import MAX_PIXELS
from layermill.gis.notes import pass_over

_BUILDING_WORDS = ("building", "house", "roof", "footprint", "garage", "shed", "barn", "建筑", "房")


class CocoImage(NamedTuple):
    """One image's annotations, as the file gives them."""

    name: str
    shape: tuple[int, int] | None
    outlined: list[dict[str, Any]]
    #: Bare boxes, and crowds of buildings that were not told apart. Their ground counts neither way.
    vague: list[dict[str, Any]]


def read_coco(path: Path) -> list[CocoImage]:
    """Gather each image's buildings, and tell of the annotations that are not used."""
    try:
        return _images(json.loads(path.read_bytes()), path.name)
    except _MALFORMED as error:
        raise _not_coco(path, error) from error


def shapes_of(annotations: list[dict[str, Any]], path: Path) -> np.ndarray:
    """Return the polygons of some annotations in pixels. They may be invalid."""
    try:
        return np.array([shape for each in annotations for shape in _shapes(each)], object)
    except _MALFORMED as error:
        raise _not_coco(path, error) from error


_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)


def _not_coco(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path}: is not a COCO annotation file ({type(error).__name__}: {one_line(error)}). "
        "It needs images, and annotations with a segmentation."
    )


def _is_building(category: dict[str, Any]) -> bool:
    names = f"{category['name']} {category.get('supercategory', '')}".casefold()
    return any(word in names for word in _BUILDING_WORDS)


def _images(coco: dict[str, Any], file_name: str) -> list[CocoImage]:
    used = {annotation.get("category_id") for annotation in coco["annotations"]}
    categories = [category for category in coco.get("categories", ()) if category["id"] in used]
    others = {category["id"]: category["name"] for category in categories if not _is_building(category)}
    if len(others) == len(categories):  # none is called a building, so all are taken for kinds of one
        others = {}
    pass_over(f"categories of {file_name}", others.values(), "not buildings, so taught as background")

    outlined: dict[Any, list[dict[str, Any]]] = defaultdict(list)
    vague: dict[Any, list[dict[str, Any]]] = defaultdict(list)
    for annotation in coco["annotations"]:
        if annotation.get("category_id") not in others:
            is_outlined = annotation.get("segmentation") and not annotation.get("iscrowd")
            (outlined if is_outlined else vague)[annotation["image_id"]].append(annotation)
    vague_ids = [annotation.get("id") for group in vague.values() for annotation in group]
    pass_over(f"annotations of {file_name}", vague_ids, "only a box or a crowd, whose ground is left out")
    if vague and not outlined:
        raise ValueError("it has only boxes or crowds")

    images = {}
    for entry in coco["images"]:
        shape = (entry["height"], entry["width"]) if "height" in entry else None
        name = Path(entry["file_name"].replace("\\", "/")).name
        images[entry["id"]] = CocoImage(name, shape, outlined[entry["id"]], vague[entry["id"]])
    return list(images.values())


def _shapes(annotation: dict[str, Any]) -> list[shapely.Geometry]:
    segmentation = annotation.get("segmentation")
    if not segmentation:
        x, y, width, height = map(float, annotation["bbox"])
        return [shapely.box(x, y, x + width, y + height)]
    if isinstance(segmentation, dict):
        return list(patches(run_length_mask(segmentation["counts"], *segmentation["size"])))
    if not isinstance(segmentation[0], list):
        segmentation = [segmentation]
    rings = [np.array(ring, np.float32).reshape(-1, 2) for ring in segmentation]
    if not all((np.abs(xy) < 1e9).all() for xy in rings):
        raise ValueError("a coordinate is not a pixel position")
    return [shapely.Polygon(xy if len(xy) > 2 else None) for xy in rings]


def run_length_mask(counts: list[int] | str, rows: int, columns: int) -> np.ndarray:
    """Decode runs that go down the columns, and are background and building in turn."""
    runs = _unpacked(counts) if isinstance(counts, str) else counts
    if sum(runs) != rows * columns or rows * columns > MAX_PIXELS:
        raise ValueError("a run-length mask does not fill its size")
    return np.ascontiguousarray(np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(columns, rows).T)


def _unpacked(text: str) -> list[int]:
    """Read signed numbers of five bits a character. From the fourth on, each adds to the last but one."""
    runs: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - ord("0")
        value |= (bits & 0b11111) << shift
        shift += 5
        if not bits & 0b100000:  # the number's last character, whose top bit is the sign
            value -= (1 << shift) if bits & 0b10000 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
